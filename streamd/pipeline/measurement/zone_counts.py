"""Per-zone counts and speed, and the status that follows from them."""

import math
from typing import NamedTuple

import numpy as np

from streamd.core.arrays import BoolArray, FloatArray
from streamd.core.jit import jit_inline, jit_with_gil
from streamd.core.status import MeasurementStatus
from streamd.pipeline.measurement.bodies import Bodies

SPEED_CAP_RATIO = 4.0
"""In video, a zone's speed is the mean of speeds capped at this multiple of their median. The
median itself varies with the frame rate where some people stride and others shuffle."""

CROWD_ENTER_COUNT = 5.0
CROWD_EXIT_COUNT = 3.8
"""Hysteresis limits on the number of people that make a crowd."""
MIN_MOVING_COUNT = 3
"""Moving bodies that the current frame needs for status `ok`, whatever the smoothed count."""
COUNT_TIME_CONSTANT_S = 0.5
MIN_PRESENCE = 0.5
"""People, counted or as covered area, from which a zone is not empty."""
MIN_MOVING_FRACTION = 0.1
"""A crowd in which a smaller fraction moves is standing."""
MAX_STANDING_MOVING_FRACTION = 0.5
"""With too few moving bodies for `ok`, a crowd is standing if they are under this fraction."""

_POINTS, _BODIES, _MOVING, _EFFECTIVE, _SPEED, _SALIENT, _CLASSIFIED = range(7)
"""Columns of the array that `_accumulate_counts` returns."""


class ZoneCounts(NamedTuple):
    """One zone's totals in one frame."""

    point_count: int
    body_count: int
    moving_count: int
    effective_body_count: float
    """Kish's effective size, weighted by keypoints: a foot or a reflection counts for less."""
    speed: float | None
    salient_fraction: float | None


EMPTY_COUNTS = ZoneCounts(0, 0, 0, 0.0, None, None)


def compute_zone_counts(
    point_membership: BoolArray,
    body_membership: BoolArray,
    bodies: Bodies,
    min_moving_speed: float,
    salient_mask: BoolArray,
    classified_mask: BoolArray,
) -> list[ZoneCounts]:
    """Return the totals of each zone.

    Args:
        point_membership: (zones, keypoints) mask.
        body_membership: (zones, bodies) mask.
        bodies: The grouped keypoints.
        min_moving_speed: A body counts as moving above this speed, in the unit of its speed.
        salient_mask: (bodies,) those that move against the learned flow.
        classified_mask: (bodies,) those in a cell whose flow has been learned.
    """
    rows = _accumulate_counts(
        point_membership,
        body_membership,
        bodies.speeds,
        bodies.keypoint_counts,
        bodies.from_keypoints,
        min_moving_speed,
        salient_mask,
        classified_mask,
    )
    return [
        ZoneCounts(
            int(points),
            int(count),
            int(moving),
            effective_count,
            speed if count else None,
            salient / count if classified else None,
        )
        for points, count, moving, effective_count, speed, salient, classified in rows.tolist()
    ]


@jit_with_gil
def _accumulate_counts(
    point_membership: BoolArray,
    body_membership: BoolArray,
    speeds: FloatArray,
    keypoint_counts: FloatArray,
    from_keypoints: bool,
    min_moving_speed: float,
    salient_mask: BoolArray,
    classified_mask: BoolArray,
) -> FloatArray:
    rows, zone_speeds = np.zeros((len(body_membership), _CLASSIFIED + 1)), np.empty(len(speeds))
    for zone in range(len(body_membership)):
        row, count, weight_sum, squared_weight_sum = rows[zone], 0, 0.0, 0.0
        point_count = 0
        for i in range(point_membership.shape[1]):
            point_count += point_membership[zone, i]
        row[_POINTS] = point_count
        for i in range(len(speeds)):
            if body_membership[zone, i]:
                zone_speeds[count] = speeds[i]
                count += 1
                weight_sum += keypoint_counts[i]
                squared_weight_sum += keypoint_counts[i] ** 2
                row[_MOVING] += speeds[i] > min_moving_speed
                row[_SALIENT] += salient_mask[i]
                row[_CLASSIFIED] += classified_mask[i]
        if count:
            median = _compute_median(zone_speeds[:count])
            capped_sum = 0.0
            for speed in zone_speeds[:count]:
                capped_sum += min(speed, SPEED_CAP_RATIO * median)
            row[_BODIES] = count
            row[_EFFECTIVE] = weight_sum**2 / squared_weight_sum
            row[_SPEED] = capped_sum / count if from_keypoints else median
    return rows


@jit_inline
def _compute_median(values: FloatArray) -> float:
    """Reorder `values` by quickselect, and return their median. `np.median` compiles slowly."""
    middle, start, stop = len(values) // 2, 0, len(values)
    while stop - start > 1:
        pivot = values[(start + stop) // 2]
        split = _partition_below(values, start, stop, pivot)
        if middle < split:
            stop = split
        elif split > start:
            start = split
        else:
            start = _partition_below(values, start, stop, np.nextafter(pivot, np.inf))
            if middle < start or start == split:
                break
    lower = values[middle] if len(values) % 2 else values[0]
    for i in range(middle):
        lower = max(lower, values[i])
    return float(lower + values[middle]) / 2


@jit_inline
def _partition_below(values: FloatArray, start: int, stop: int, limit: float) -> int:
    """Move the `values` below `limit` to the front of their range, without a branch."""
    split = start
    for i in range(start, stop):
        value = values[np.uint64(i)]
        values[np.uint64(i)], values[np.uint64(split)] = values[np.uint64(split)], value
        split += value < limit
    return split


class ZoneStatusFilter:
    """Derive a zone's status from noisy video counts, with smoothing and hysteresis."""

    def __init__(self) -> None:
        self._smoothed_count: float | None = None
        self._is_moving_crowd = self._is_present_crowd = False

    def update(
        self, dt_s: float, counts: ZoneCounts, present_count: float, moving_people: float = 0.0
    ) -> MeasurementStatus:
        """Advance by `dt_s` seconds, with `present_count` people in the zone.

        `moving_people` exceeds the number of bodies where each stands for several people.
        """
        # The effective count discounts bodies with few keypoints, unless they were counted.
        count = max(counts.effective_body_count, min(counts.body_count, moving_people))
        if self._smoothed_count is None:
            self._smoothed_count = count
        alpha = -math.expm1(-dt_s / COUNT_TIME_CONSTANT_S)
        self._smoothed_count += (count - self._smoothed_count) * alpha
        self._is_moving_crowd = _is_crowd(self._smoothed_count, self._is_moving_crowd)
        self._is_present_crowd = _is_crowd(present_count, self._is_present_crowd)
        moving_fraction = max(self._smoothed_count, moving_people) / max(present_count, 1.0)
        if (
            self._is_moving_crowd
            and counts.body_count >= MIN_MOVING_COUNT
            and moving_fraction >= MIN_MOVING_FRACTION
        ):
            return MeasurementStatus.OK
        if self._is_present_crowd and moving_fraction < MAX_STANDING_MOVING_FRACTION:
            return MeasurementStatus.STANDING
        return (
            MeasurementStatus.SPARSE
            if counts.body_count or present_count >= MIN_PRESENCE
            else MeasurementStatus.EMPTY
        )


class UnrecognizedMotionFilter:
    """Decide whether the bodies that are not people are enough to look like a crowd."""

    def __init__(self) -> None:
        self._smoothed_count, self._is_crowd = 0.0, False

    def update(self, dt_s: float, body_count: int) -> bool:
        """Advance by `dt_s` seconds, with `body_count` unrecognized bodies in the zone."""
        alpha = -math.expm1(-dt_s / COUNT_TIME_CONSTANT_S)
        self._smoothed_count += (body_count - self._smoothed_count) * alpha
        self._is_crowd = _is_crowd(self._smoothed_count, self._is_crowd)
        return self._is_crowd


def _is_crowd(count: float, was_crowd: bool) -> bool:
    return count >= (CROWD_EXIT_COUNT if was_crowd else CROWD_ENTER_COUNT)


def classify_individuals(counts: ZoneCounts) -> MeasurementStatus:
    """Return a zone's status from exact `counts`, as trajectories give them."""
    if counts.body_count < CROWD_ENTER_COUNT:
        return MeasurementStatus.SPARSE if counts.body_count else MeasurementStatus.EMPTY
    is_standing = counts.moving_count < MIN_MOVING_FRACTION * counts.body_count
    return MeasurementStatus.STANDING if is_standing else MeasurementStatus.OK
