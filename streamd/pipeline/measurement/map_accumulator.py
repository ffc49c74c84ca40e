"""Accumulation of frame measurements into map slices."""

import math
from dataclasses import dataclass

import numpy as np

from streamd.core.arrays import FloatArray
from streamd.core.jit import jit_with_gil
from streamd.core.map_slice import COLUMNS, ROWS, MapPlane, MapSlice
from streamd.core.measurement import FrameMeasurements
from streamd.core.status import MeasurementStatus

SLICE_DURATION_S = 60
"""Slices are cut at multiples of this time, so that they aggregate into whole hours."""
MAX_FRAME_WEIGHT_S = 1.0
"""A frame is weighted by the time since the previous one, capped so that an outage adds little."""


@dataclass(slots=True)
class _DensityRun:
    """Consecutive frames with one `density_map`, which is added only when the run ends."""

    density_map: FloatArray
    earlier_sums: FloatArray | float
    duration_s: float = 0.0

    def compute_sums(self) -> FloatArray:
        return self.earlier_sums + self.density_map * self.duration_s


@dataclass(slots=True)
class _PartialSlice:
    view_id: int
    start_s: float
    end_s: float
    aspect: float
    sums: FloatArray
    """(ROWS, COLUMNS, planes), so that a body touches one or two cache lines."""
    measured_s: float = 0.0
    density_s: float = 0.0
    density_run: _DensityRun | None = None


class MapAccumulator:
    """Sum presence, heading, φ and density per grid cell, one slice at a time."""

    def __init__(self) -> None:
        self._partial: _PartialSlice | None = None
        self._previous_s = math.inf

    def add(self, frame_measurements: FrameMeasurements) -> MapSlice | None:
        """Add one frame; return the previous slice if this frame is the first after its end."""
        time_s, status = frame_measurements.time_s, frame_measurements.measurements[0].status
        dt_s = min(max(time_s - self._previous_s, 0.0), MAX_FRAME_WEIGHT_S)
        self._previous_s = time_s
        is_measured = status not in (MeasurementStatus.UNRELIABLE, MeasurementStatus.OFFLINE)
        finished = None
        if self._partial and (
            time_s // SLICE_DURATION_S != self._partial.start_s // SLICE_DURATION_S
            or (is_measured and frame_measurements.view_id != self._partial.view_id)
        ):
            finished = self.flush()
        if not is_measured:
            return finished
        if self._partial is None:
            self._partial = _PartialSlice(
                frame_measurements.view_id,
                time_s,
                time_s,
                frame_measurements.aspect,
                np.zeros((ROWS, COLUMNS, len(MapPlane))),
            )
        partial, bodies = self._partial, frame_measurements.moving_bodies
        partial.end_s = max(partial.end_s, time_s)
        partial.measured_s += dt_s
        if (density_map := frame_measurements.density_map) is not None:
            run = partial.density_run
            if run is None or run.density_map is not density_map:
                earlier_sums = run.compute_sums() if run else 0.0
                run = partial.density_run = _DensityRun(density_map, earlier_sums)
            run.duration_s += dt_s
            partial.density_s += dt_s
        if len(bodies.ids):
            columns = (
                bodies.image_positions,
                bodies.image_velocities,
                bodies.individual_collectiveness,
            )
            if (rows := bodies.is_person) is not None:
                columns = columns[0][rows], columns[1][rows], columns[2][rows]
            _accumulate_bodies(
                partial.sums,
                *columns,
                frame_measurements.aspect,
                dt_s,
                status is MeasurementStatus.OK,
            )
        return finished

    def copy_current_slice(self) -> MapSlice | None:
        """Return a copy of the unfinished slice. Thread-safe."""
        partial = self._partial
        if partial is None:
            return None
        sums = partial.sums.transpose(2, 0, 1).copy()
        return MapSlice(
            partial.view_id,
            partial.start_s,
            partial.end_s,
            partial.measured_s,
            partial.aspect,
            sums,
            partial.density_run.compute_sums() if partial.density_run else None,
            partial.density_s,
        )

    def flush(self) -> MapSlice | None:
        """End the slice early and return it, at the end of a recording or before shutdown."""
        finished, self._partial = self.copy_current_slice(), None
        return finished


@jit_with_gil
def _accumulate_bodies(
    sums: FloatArray,
    xy: FloatArray,
    velocities: FloatArray,
    phi: FloatArray,
    aspect: float,
    dt_s: float,
    is_crowd: bool,
) -> None:
    for i in range(len(xy)):
        vx, vy = velocities[i, 0] * aspect, velocities[i, 1]
        speed = math.sqrt(vx * vx + vy * vy)
        if not (0 <= xy[i, 0] <= 1 and 0 <= xy[i, 1] <= 1 and 0 < speed < math.inf):
            continue
        row, column = min(int(xy[i, 1] * ROWS), ROWS - 1), min(int(xy[i, 0] * COLUMNS), COLUMNS - 1)
        cos, sin = vx / speed, vy / speed
        sums[row, column, MapPlane.PRESENCE.value] += dt_s
        sums[row, column, MapPlane.COS.value] += dt_s * cos
        sums[row, column, MapPlane.SIN.value] += dt_s * sin
        sums[row, column, MapPlane.COS_DOUBLE.value] += dt_s * (cos * cos - sin * sin)
        sums[row, column, MapPlane.SIN_DOUBLE.value] += dt_s * 2 * sin * cos
        if is_crowd and math.isfinite(phi[i]):
            sums[row, column, MapPlane.CROWD_PRESENCE.value] += dt_s
            sums[row, column, MapPlane.PHI.value] += dt_s * phi[i]
