"""Detection of snow, rain, insects and webs in front of people, which a count cannot separate."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from streamd.core.arrays import BoolArray, FloatArray, Image, IntArray
from streamd.core.jit import jit_inline, jit_with_gil
from streamd.core.points import Observation
from streamd.pipeline.measurement.bodies import Bodies

WINDOW_RADIUS_X_WIDTHS, WINDOW_RADIUS_Y_WIDTHS = 1.3, 2.2
"""The x and y radii, in body widths, of the window in which a body's coverage is measured."""
INITIAL_COVERAGE = 0.5
"""Of a person's window, until anyone has been recognized."""
COVERAGE_TIME_CONSTANT_S = 5.0
"""For learning it from one recognized body; divided by their number."""
COUNT_WEIGHT_S = 1.0
"""The time for which the frame of a new count is learned."""
COUNT_DECAY = 0.7
"""The factor by which each count reduces the weight of the earlier ones."""

# Sizes are relative to a recognized person's coverage.
MIN_PERSON_SIZE = 0.3
MAX_UNRECOGNIZED_SIZE = 0.7
"""A body under this size that a count did not recognize has size 0 until the next count."""
MAX_AMBIENT_SIZE = 0.25
"""The limit on the image's mean coverage, which any body has by chance and which is subtracted."""
MIN_PEER_SIZE = 0.45
"""Bodies with one velocity are clutter if their mean size is under this."""

ENTER_FRACTION, EXIT_FRACTION = 0.18, 0.12
"""Hysteresis limits on the fraction of bodies to which recent counts have given size 0."""
MIN_SMALL_FRACTION, CLEAR_DELAY_S = 0.35, 5.0
"""For clutter that arrives between counts: the fraction of one frame's bodies that are under
MIN_PERSON_SIZE, and for how long the view then has clutter."""
PRIOR_BODY_COUNT = 5.0
"""Added to the denominator of both fractions, so that one or two small bodies are no clutter."""

# Streaks of rain or sleet. The limits on speed and fraction keep a one-way crowd from matching.
MIN_STREAK_WIDTHS_PER_S = 5.0
MAX_PEER_DIFFERENCE = 0.3
"""A body's peers have its velocity, within this fraction of its speed."""
MIN_SMALL_PEER_COUNT, MIN_SMALL_PEER_FRACTION = 3, 0.15

# The histogram of velocities.
SPEED_BIN_COUNT, HEADING_BIN_COUNT = 32, 20
MIN_LOG_SPEED, LOG_SPEED_BIN_WIDTH = -6.0, 0.25
"""Speeds are in image heights per second."""
HISTOGRAM_TIME_CONSTANT_S = 1.0


class _VelocityHistogram:
    """The decayed number of bodies and sum of their sizes, by log speed and heading."""

    def __init__(self) -> None:
        self._sums = np.zeros((SPEED_BIN_COUNT, HEADING_BIN_COUNT, 2))
        self._time_s = -math.inf

    def add_and_average(
        self, time_s: float, velocities: NDArray[np.complex128], sizes: FloatArray
    ) -> FloatArray:
        """Add (n,) `sizes` at `time_s`, and return the mean size around each of `velocities`."""
        log_speeds = np.log(np.abs(velocities).clip(min=math.exp(MIN_LOG_SPEED)))
        rows = ((log_speeds - MIN_LOG_SPEED) / LOG_SPEED_BIN_WIDTH).astype(np.int64)
        rows = rows.clip(max=SPEED_BIN_COUNT - 1)
        turns = np.angle(velocities) / math.tau + 1
        columns = (turns * HEADING_BIN_COUNT).astype(np.int64) % HEADING_BIN_COUNT
        self._sums *= math.exp(-abs(time_s - self._time_s) / HISTOGRAM_TIME_CONSTANT_S)
        self._time_s = time_s
        np.add.at(self._sums, (rows, columns), np.column_stack([np.ones(len(sizes)), sizes]))
        wrapped = cv2.copyMakeBorder(self._sums, 0, 0, 1, 1, cv2.BORDER_WRAP)
        counts, size_sums = cv2.GaussianBlur(wrapped, (3, 3), 0)[rows, columns + 1].T
        return np.asarray(size_sums / counts, np.float64)


class ClutterFilter:
    """Find bodies that are much smaller than a person, and those that move as they do.

    A flake that passes over a person has that person's size, but still has the other flakes'
    velocity. Runners keep their size whatever their velocity, and need no recent count.
    """

    def __init__(self) -> None:
        self.has_clutter = False
        """Whether many of the view's bodies have recently been too small to be people."""
        self._person_coverage = INITIAL_COVERAGE
        """It follows the recognized bodies between counts, since the background model drifts."""
        self._recognized_ids = self._unrecognized_ids = np.zeros(0, np.int64)
        """Sorted, and as of the last count. Only small bodies are among the unrecognized."""
        self._unrecognized_count = self._body_count = 0.0
        self._has_counted_clutter = False
        self._time_s = self._small_time_s = -math.inf
        self._histogram = _VelocityHistogram()

    def add_count(self, observation: Observation, bodies: Bodies, is_recognized: BoolArray) -> None:
        """Record which `bodies` of `observation` a new count has recognized as people."""
        self._recognized_ids = np.sort(bodies.ids[is_recognized])
        self._unrecognized_ids = np.zeros(0, np.int64)
        coverages = self._update_coverages(observation, bodies, COUNT_WEIGHT_S)
        is_small = coverages < MAX_UNRECOGNIZED_SIZE * self._person_coverage
        self._unrecognized_ids = np.sort(bodies.ids[is_small & ~is_recognized])
        self._unrecognized_count *= COUNT_DECAY
        self._unrecognized_count += len(self._unrecognized_ids)
        self._body_count = COUNT_DECAY * self._body_count + len(bodies.ids) + PRIOR_BODY_COUNT
        min_fraction = EXIT_FRACTION if self._has_counted_clutter else ENTER_FRACTION
        self._has_counted_clutter = self._unrecognized_count >= min_fraction * self._body_count

    def find_clutter(self, observation: Observation, bodies: Bodies) -> BoolArray | None:
        """Return the mask of the clutter among `bodies`, or None in a view without clutter.

        Before the first `add_count` it is None, since a person's coverage has not been checked.
        """
        if not self._body_count:
            return None
        time_s = observation.time_s
        dt_s, self._time_s = min(abs(time_s - self._time_s), COUNT_WEIGHT_S), time_s
        coverages = self._update_coverages(observation, bodies, dt_s)
        is_small = coverages < MIN_PERSON_SIZE * self._person_coverage
        # Clutter adds bodies. A loss of contrast makes the recognized ones small, and adds none.
        new_count = min(int(np.count_nonzero(is_small)), len(is_small) - len(self._recognized_ids))
        if new_count >= MIN_SMALL_FRACTION * (len(is_small) + PRIOR_BODY_COUNT):
            self._small_time_s = time_s
        is_arriving = abs(time_s - self._small_time_s) < CLEAR_DELAY_S
        self.has_clutter = self._has_counted_clutter or is_arriving
        if not self.has_clutter or observation.coverage is None or observation.body_scale is None:
            return None
        ambient = min(observation.coverage.mean() / 255, MAX_AMBIENT_SIZE * self._person_coverage)
        sizes = ((coverages - ambient) / (self._person_coverage - ambient)).clip(0, 1)
        velocities = bodies.image_velocities @ np.array([observation.aspect, 1j])
        mean_sizes = self._histogram.add_and_average(time_s, velocities, sizes)
        is_clutter: BoolArray = mean_sizes < MIN_PEER_SIZE
        min_speed = MIN_STREAK_WIDTHS_PER_S * float(observation.body_scale.row_widths.mean())
        return is_clutter | is_small | find_streaks(velocities, sizes, min_speed)

    def _update_coverages(
        self, observation: Observation, bodies: Bodies, dt_s: float
    ) -> FloatArray:
        """Return the coverage around each of `bodies`, and learn a person's for `dt_s` seconds."""
        if observation.coverage is None or observation.body_scale is None:
            return np.full(len(bodies.ids), self._person_coverage)
        coverages, recognized_sum, recognized_count = _average_windows(
            observation.coverage,
            bodies.image_positions,
            observation.body_scale.row_widths,
            observation.aspect,
            bodies.ids,
            self._recognized_ids,
            self._unrecognized_ids,
        )
        if recognized_sum:
            alpha = -math.expm1(-recognized_count * dt_s / COVERAGE_TIME_CONSTANT_S)
            mean = recognized_sum / recognized_count
            self._person_coverage += (mean - self._person_coverage) * alpha
        return coverages


@jit_with_gil
def find_streaks(
    velocities: NDArray[np.complex128], sizes: FloatArray, min_speed: float
) -> BoolArray:
    """Return which bodies are over `min_speed`, with many peers under MIN_PERSON_SIZE."""
    is_streak = np.zeros(len(sizes), np.bool_)
    for body in range(len(sizes)):
        speed, peer_count, small_count = abs(velocities[body]), 0, 0
        if speed <= min_speed:
            continue
        for other in range(len(sizes)):
            difference = velocities[body] - velocities[other]
            if difference.real**2 + difference.imag**2 < (MAX_PEER_DIFFERENCE * speed) ** 2:
                peer_count += 1
                small_count += sizes[other] < MIN_PERSON_SIZE
        min_small_count = max(MIN_SMALL_PEER_COUNT, MIN_SMALL_PEER_FRACTION * peer_count)
        is_streak[body] = small_count >= min_small_count
    return is_streak


@jit_inline
def _contains_value(sorted_values: IntArray, value: int) -> bool:
    """Bisect `sorted_values`. Loading a kernel that calls `np.searchsorted` imports SciPy."""
    low, high = 0, len(sorted_values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sorted_values[middle] < value else (low, middle)
    return bool(low < len(sorted_values) and sorted_values[low] == value)


@jit_with_gil
def _average_windows(
    coverage: Image,
    image_positions: FloatArray,
    row_widths: FloatArray,
    aspect: float,
    ids: IntArray,
    recognized_ids: IntArray,
    unrecognized_ids: IntArray,
) -> tuple[FloatArray, float, int]:
    """Return each body's mean `coverage` from 0 to 1, and its sum and count over `recognized_ids`.

    It is 0 for `unrecognized_ids`.
    """
    rows, columns = coverage.shape
    means, recognized_sum, recognized_count = np.zeros(len(ids)), 0.0, 0
    for body in range(len(ids)):
        if _contains_value(unrecognized_ids, ids[body]):
            continue
        x = min(max(image_positions[body, 0], 0.0), 1.0)
        y = min(max(image_positions[body, 1], 0.0), 1.0)
        width = row_widths[int(y * (len(row_widths) - 1) + 0.5)]
        radius_x, radius_y = WINDOW_RADIUS_X_WIDTHS * width / aspect, WINDOW_RADIUS_Y_WIDTHS * width
        left = min(max(int((x - radius_x) * columns + 0.5), 0), columns - 1)
        top = min(max(int((y - radius_y) * rows + 0.5), 0), rows - 1)
        right = min(max(int((x + radius_x) * columns + 0.5), left + 1), columns)
        bottom = min(max(int((y + radius_y) * rows + 0.5), top + 1), rows)
        total = 0
        for row in range(top, bottom):
            for column in range(left, right):
                total += coverage[row, column]
        means[body] = total / (255 * (bottom - top) * (right - left))
        if _contains_value(recognized_ids, ids[body]):
            recognized_sum += means[body]
            recognized_count += 1
    return means, recognized_sum, recognized_count
