"""Detection of duplicate frames and of an effective frame rate too low for tracking."""

import math
from collections import deque
from statistics import median_low

from streamd.pipeline.quality.frame_statistics import FrameStatistics

DUPLICATE_ENERGY_RATIO = 0.12
"""A frame is a duplicate if its change energy is below this fraction of the baseline."""
MIN_BASELINE_ENERGY = 0.05
"""In luma levels squared. With a lower baseline the scene is static and has no duplicates."""
MAX_DUPLICATE_RUN_S = 0.6
MAX_HISTORY_LENGTH = 64
MAX_FRAME_INTERVAL_S = 0.3
MAX_ISOLATED_UPDATE_INTERVAL_S = 2.5
"""Image updates further apart than this are not treated as a padded low-rate video."""
MIN_UPDATE_PIXEL_FRACTION = 0.006
"""An image update moves more than this fraction of the pixels, which a clock's digits do not."""
INTERVAL_MEDIAN_LENGTH = 3
"""The frame interval is the median of this many."""
MIN_ISOLATED_UPDATE_COUNT = 2
"""Consecutive isolated updates that indicate a padded low-rate video."""
BASELINE_WINDOW_S = 1.6
"""Length of the history of change energies."""
BASELINE_RANK = 3
"""The baseline is at most the energy with this rank, from the largest, in the window."""
ISOLATED_UPDATE_ENERGY_RATIO = 0.03
"""An update is isolated if the previous frame had less than this fraction of its energy."""


class DuplicateFrameDetector:
    """Compare each frame's change energy with that of recent frames."""

    def __init__(self) -> None:
        self._is_interval_long = False
        self._change_energies: deque[float] = deque(maxlen=MAX_HISTORY_LENGTH)
        self._change_times_s: deque[float] = deque(maxlen=MAX_HISTORY_LENGTH)
        self._intervals_s: deque[float] = deque(maxlen=INTERVAL_MEDIAN_LENGTH)
        self._baseline_energy = self._previous_energy = self._last_unique_dt_s = 0.0
        self._time_s = self._last_unique_s = self._last_update_s = -math.inf
        self._isolated_update_count = 0

    @property
    def is_frame_rate_low(self) -> bool:
        """Whether frames are too far apart to track, with or without duplicates between them."""
        return self._is_interval_long or (
            self._isolated_update_count >= MIN_ISOLATED_UPDATE_COUNT
            and self._time_s - self._last_update_s < MAX_ISOLATED_UPDATE_INTERVAL_S
        )

    def update_and_check_duplicate(
        self, time_s: float, frame_stats: FrameStatistics, restarted: bool
    ) -> bool:
        """Add the frame at `time_s`, and return whether `frame_stats` mark it as a duplicate.

        `restarted` means that the frame does not continue the previous one.
        """
        dt_s = time_s - self._time_s
        if not restarted and dt_s < math.inf:
            self._intervals_s.append(dt_s)
            if self._is_interval_long or dt_s > MAX_FRAME_INTERVAL_S:
                self._is_interval_long = median_low(self._intervals_s) > MAX_FRAME_INTERVAL_S
        self._time_s = time_s
        self._count_isolated_updates(time_s, frame_stats)
        baseline_energy = 0.0 if restarted else self._baseline_energy
        if 0 < dt_s < self._last_unique_dt_s:
            # Frames were dropped before the last unique one, which inflated its energy.
            baseline_energy *= (dt_s / self._last_unique_dt_s) ** 2
        is_unchanged = (
            baseline_energy > MIN_BASELINE_ENERGY
            and frame_stats.change_energy < DUPLICATE_ENERGY_RATIO * baseline_energy
        )
        if is_unchanged and time_s - self._last_unique_s < MAX_DUPLICATE_RUN_S:
            return True
        self._last_unique_s, self._last_unique_dt_s = time_s, min(dt_s, MAX_DUPLICATE_RUN_S)
        self._change_energies.append(
            0.0 if frame_stats.is_keyframe_refresh else frame_stats.change_energy
        )
        self._change_times_s.append(time_s)
        while self._change_times_s[0] < time_s - BASELINE_WINDOW_S:
            self._change_times_s.popleft()
            self._change_energies.popleft()
        # Ignore the largest changes: a clock tick must not make duplicates of the other frames.
        largest = sorted(self._change_energies)[-BASELINE_RANK:]
        self._baseline_energy = min(self._change_energies[-1], largest[0])
        return False

    def reset_baseline(self, *, reset_update_count: bool) -> None:
        """Discard camera or lighting changes, so that the frames after them are not duplicates."""
        self._change_energies.clear()
        self._change_times_s.clear()
        self._baseline_energy = 0.0
        if reset_update_count:
            self._isolated_update_count = 0

    def _count_isolated_updates(self, time_s: float, frame_stats: FrameStatistics) -> None:
        if frame_stats.moving_pixel_fraction > MIN_UPDATE_PIXEL_FRACTION:
            gap_s = time_s - self._last_update_s
            is_isolated = (
                self._previous_energy < ISOLATED_UPDATE_ENERGY_RATIO * frame_stats.change_energy
            )
            self._isolated_update_count = (
                self._isolated_update_count + 1
                if is_isolated and MAX_FRAME_INTERVAL_S < gap_s < MAX_ISOLATED_UPDATE_INTERVAL_S
                else 0
            )
            self._last_update_s = time_s
        self._previous_energy = frame_stats.change_energy
