"""Counting lines: exact crossings of individuals, and the flux of people in video."""

import math
from collections import deque
from collections.abc import Mapping

import numpy as np

from streamd.core.arrays import FloatArray, IntArray
from streamd.core.crowd_measures import find_line_crossings
from streamd.core.homography import Homography, project_row
from streamd.core.jit import jit_with_gil
from streamd.core.measurement import LineMeasurement
from streamd.core.points import BodyScale
from streamd.core.polygons import Line
from streamd.pipeline.measurement.bodies import Bodies, interpolate_body_width

BAND_RADIUS_WIDTHS = 0.8
"""In video, a line is a band that extends this many body widths to each side."""
FLOW_WINDOW_S = 60.0
MIN_FLOW_WINDOW_S = 10.0
"""The flow's divisor just after the start, so that the first crossing is no spike."""
SNAPSHOT_INTERVAL_S = 1.0
MAX_TRACK_GAP_S = 60.0
"""An individual's last position is kept this long, to count a crossing within a gap."""


class LineCounter:
    """Accumulate the crossings of `lines` in each direction."""

    def __init__(self, lines: Mapping[str, Line]) -> None:
        self.names = tuple(lines)
        self.end_points = np.array(list(lines.values()), np.float64).reshape(-1, 2, 2)
        """(lines, 2, 2) in image fractions."""
        self._totals = np.zeros((len(lines), 2))
        self._measured_s = 0.0
        self._snapshots = deque([(0.0, [0.0] * len(lines))])
        self._ids: IntArray = np.zeros(0, np.int64)
        self._positions, self._seen_s = np.zeros((0, 2)), np.zeros(0)

    def add_individuals(self, ids: IntArray, image_positions: FloatArray, time_s: float) -> None:
        """Count each of `ids` whose step to its row of `image_positions` crosses a line."""
        _, previous, current = np.intersect1d(self._ids, ids, return_indices=True)
        starts, ends = self._positions[previous], image_positions[current]
        for totals, line in zip(self._totals, self.end_points, strict=True):
            directions = find_line_crossings(starts, ends, line)[0]
            totals[:] += np.count_nonzero(directions > 0), np.count_nonzero(directions < 0)
        is_kept = time_s - self._seen_s < MAX_TRACK_GAP_S
        is_kept[previous] = False
        self._ids = np.concatenate([ids, self._ids[is_kept]])
        self._positions = np.concatenate([image_positions, self._positions[is_kept]])
        self._seen_s = np.concatenate([np.full(len(ids), time_s), self._seen_s[is_kept]])

    def add_flux(
        self,
        people: Bodies,
        weights: FloatArray,
        to_feet: Homography,
        scale: BodyScale,
        aspect: float,
        dt_s: float,
    ) -> None:
        """Add `weights[i]` people in proportion to the part of a line's band that body i crossed.

        A band needs no identities, so lost and regrouped tracks do not matter. `to_feet` maps
        `people` to their feet, which moved for `dt_s`. `scale` and `aspect` set the band's width.
        """
        _accumulate_flux(
            self._totals,
            self.end_points,
            people.image_positions,
            people.image_velocities,
            weights,
            to_feet.matrix,
            to_feet.min_divisor,
            scale.row_widths,
            aspect,
            dt_s,
        )

    def measure(self, dt_s: float, lengths_m: FloatArray | None) -> tuple[LineMeasurement, ...]:
        """Advance by `dt_s` of measured time. `lengths_m` has NaN for a line without a scale."""
        self._measured_s += dt_s
        totals, snapshots = self._totals.tolist(), self._snapshots
        if self._measured_s - snapshots[-1][0] >= SNAPSHOT_INTERVAL_S:
            snapshots.append((self._measured_s, [sum(directions) for directions in totals]))
        while len(snapshots) > 1 and self._measured_s - snapshots[1][0] >= FLOW_WINDOW_S:
            snapshots.popleft()
        start_s, start_counts = snapshots[0]
        window_s = max(self._measured_s - start_s, MIN_FLOW_WINDOW_S)
        measurements = []
        for line, (forward, backward) in enumerate(totals):
            flow = (forward + backward - start_counts[line]) * 60 / window_s
            length_m = math.nan if lengths_m is None else lengths_m.item(line)
            specific_flow = flow / length_m if length_m > 0 else None
            measurements.append(
                LineMeasurement(
                    self.names[line], round(forward), round(backward), flow, specific_flow
                )
            )
        return tuple(measurements)

    def report_unmeasured(self) -> tuple[LineMeasurement, ...]:
        """Return the totals without a flow."""
        return tuple(
            LineMeasurement(name, round(forward), round(backward))
            for name, (forward, backward) in zip(self.names, self._totals.tolist(), strict=True)
        )


@jit_with_gil
def _accumulate_flux(
    totals: FloatArray,
    end_points: FloatArray,
    positions: FloatArray,
    velocities: FloatArray,
    weights: FloatArray,
    to_feet: FloatArray,
    min_divisor: float,
    row_widths: FloatArray,
    aspect: float,
    dt_s: float,
) -> None:
    for i in range(len(positions)):
        foot_x, foot_y, vx, vy = project_row(to_feet, min_divisor, positions, velocities, i)
        # Lengths below are in units of the band's half-width.
        scale_y = 1 / (BAND_RADIUS_WIDTHS * interpolate_body_width(row_widths, positions[i, 1]))
        scale_x = scale_y * aspect
        for line in range(len(end_points)):
            start_x, start_y = end_points[line, 0, 0], end_points[line, 0, 1]
            line_x = (end_points[line, 1, 0] - start_x) * scale_x
            line_y = (end_points[line, 1, 1] - start_y) * scale_y
            x, y = (foot_x - start_x) * scale_x, (foot_y - start_y) * scale_y
            length = math.sqrt(line_x**2 + line_y**2)
            if not 0 <= x * line_x + y * line_y <= length**2:
                continue
            side = (line_x * y - line_y * x) / length
            step = (line_x * vy * scale_y - line_y * vx * scale_x) * dt_s / length
            crossed = (min(max(side, -1.0), 1.0) - min(max(side - step, -1.0), 1.0)) / 2
            totals[line, 0 if crossed > 0 else 1] += abs(crossed) * weights[i]
