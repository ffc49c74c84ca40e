"""Associate per-frame detections into one track per person.

Confident matches between consecutive frames form tracklets, which are then merged across occlusions
by their motion and color histograms.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from streamd.behavior.person_tracking.silhouettes import PERSON_WIDTH_M
from streamd.core.arrays import FloatArray

MAX_MISSED_S = 0.35
MAX_OCCLUSION_S = 3.0
MOTION_FIT_WINDOW_S = 1.0
MIN_TRACKLET_LENGTH = 3
COLOR_WEIGHT = 1.5


@dataclass(frozen=True, slots=True)
class Detections:
    """The people detected in one frame."""

    time_s: float
    foot_positions_px: FloatArray
    widths_px: FloatArray
    colors: FloatArray
    """Square roots of color histograms: a dot product is the Bhattacharyya coefficient, 0 to 1."""
    evidence: FloatArray
    """Per detection, the measurements that `verification` uses. Association only retains them."""


@dataclass(slots=True)
class Track:
    """One person's detections in time order. Positions are complex numbers, in pixels."""

    times_s: list[float] = field(default_factory=list)
    foot_positions_px: list[complex] = field(default_factory=list)
    evidence: list[FloatArray] = field(default_factory=list)
    width_px: float = 0.0
    color_sum: FloatArray = field(default_factory=lambda: np.zeros(1))

    def add_detection(self, detections: Detections, index: int) -> None:
        """Append element `index` of `detections`."""
        self.times_s.append(detections.time_s)
        self.foot_positions_px.append(complex(*detections.foot_positions_px[index]))
        self.evidence.append(detections.evidence[index])
        self.width_px = detections.widths_px[index]
        self.color_sum = self.color_sum + detections.colors[index]

    @property
    def mean_color(self) -> FloatArray:
        return self.color_sum / (float(np.linalg.norm(self.color_sum)) + 1e-9)

    def fit_end_motion(self, at_end: bool) -> tuple[complex, complex]:
        """Fit position and velocity at the last (`at_end`) or first detection."""
        window = slice(-12, None) if at_end else slice(12)
        times = np.array(self.times_s[window]) - self.times_s[-1 if at_end else 0]
        positions = np.array(self.foot_positions_px[window])[abs(times) <= MOTION_FIT_WINDOW_S]
        times = times[abs(times) <= MOTION_FIT_WINDOW_S]
        centered_times = times - times.mean()
        velocity = centered_times @ positions / (centered_times @ centered_times + 0.003)
        return positions.mean() - velocity * times.mean(), velocity


class TrackAssociator:
    """Builds tracks from the detections of consecutive frames."""

    def __init__(self) -> None:
        self._active_tracks: list[Track] = []
        self._tracklets: list[Track] = []
        self._previous_s = -np.inf

    def add_frame(self, detections: Detections) -> None:
        """Match `detections` to the active tracks, and start a track for each unmatched one."""
        oldest_s = min(
            detections.time_s - MAX_MISSED_S, max(self._previous_s, detections.time_s - 1)
        )
        self._store_tracklets(
            [track for track in self._active_tracks if track.times_s[-1] < oldest_s]
        )
        self._active_tracks = [
            track for track in self._active_tracks if track.times_s[-1] >= oldest_s
        ]
        self._previous_s = detections.time_s
        costs = np.empty((len(self._active_tracks), len(detections.foot_positions_px)))
        for row, track in zip(costs, self._active_tracks, strict=True):
            position, velocity = track.fit_end_motion(at_end=True)
            gap_s = detections.time_s - track.times_s[-1]
            error_m = (
                abs(detections.foot_positions_px @ [1, 1j] - position - velocity * gap_s)
                * PERSON_WIDTH_M
                / track.width_px
            )
            # A new track's velocity is unknown, so its gate allows running in any direction.
            gate_radius_m = 0.4 + gap_s * (1.5 if len(track.times_s) > 2 else 3.5)
            row[:] = error_m / gate_radius_m + COLOR_WEIGHT * (
                1 - detections.colors @ track.mean_color
            )
        matches = dict(_solve_assignment(costs.T, 1.2))
        for index in range(len(detections.foot_positions_px)):
            if index not in matches:
                self._active_tracks.append(Track())
            self._active_tracks[matches.get(index, -1)].add_detection(detections, index)

    def finish_tracks(self) -> list[Track]:
        """Return the merged tracks. Call it once, after the last frame."""
        self._store_tracklets(self._active_tracks)
        return _merge_tracklets(sorted(self._tracklets, key=lambda tracklet: tracklet.times_s[0]))

    def _store_tracklets(self, tracks: list[Track]) -> None:
        self._tracklets += [track for track in tracks if len(track.times_s) >= MIN_TRACKLET_LENGTH]


def _solve_assignment(costs: FloatArray, max_cost: float) -> list[tuple[int, int]]:
    rows, columns = linear_sum_assignment(np.minimum(costs, max_cost))
    return [
        (row, column)
        for row, column in zip(rows, columns, strict=True)
        if costs[row, column] < max_cost
    ]


def _merge_tracklets(tracklets: list[Track]) -> list[Track]:
    starts_s = np.array([tracklet.times_s[0] for tracklet in tracklets])
    start_motions = [tracklet.fit_end_motion(at_end=False) for tracklet in tracklets]
    candidates = []
    for earlier, tracklet in enumerate(tracklets):
        end_position, end_velocity = tracklet.fit_end_motion(at_end=True)
        end_s = tracklet.times_s[-1]
        for later in range(*starts_s.searchsorted([end_s + 1e-9, end_s + MAX_OCCLUSION_S])):
            (start_position, start_velocity), gap_s = start_motions[later], starts_s[later] - end_s
            error_px = abs(
                end_position + (end_velocity + start_velocity) / 2 * gap_s - start_position
            )
            velocity_change_px = abs(end_velocity - start_velocity)
            motion_cost = (
                (error_px / (0.6 + 0.5 * gap_s) + velocity_change_px / 8)
                * PERSON_WIDTH_M
                / tracklet.width_px
            )
            color_distance = 1 - tracklet.mean_color @ tracklets[later].mean_color
            candidates.append(
                (motion_cost + 2 * COLOR_WEIGHT * color_distance + gap_s / 10, earlier, later)
            )
    successors: dict[int, int] = {}
    merged_indices = set()
    for cost, earlier, later in sorted(candidates):
        if cost < 1.6 and earlier not in successors and later not in merged_indices:
            successors[earlier] = later
            merged_indices.add(later)
    for earlier in sorted(successors, reverse=True):
        tracklets[earlier].times_s += tracklets[successors[earlier]].times_s
        tracklets[earlier].foot_positions_px += tracklets[successors[earlier]].foot_positions_px
        tracklets[earlier].evidence += tracklets[successors[earlier]].evidence
    return [tracklet for index, tracklet in enumerate(tracklets) if index not in merged_indices]
