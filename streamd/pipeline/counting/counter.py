"""Scheduling of one camera's counts: periodically, and at once on a sudden change."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol

import cv2

from streamd.core.arrays import Image
from streamd.core.points import Observation, PeopleCount
from streamd.core.polygons import rasterize_polygons
from streamd.core.status import UnreliableReason
from streamd.pipeline.counting.network import load_network
from streamd.pipeline.settings import SceneSettings

COUNT_INTERVAL_S = 5.0
MAX_INTERVAL_S = 10.0
"""While nobody was counted and nothing moves, or while the executor stays busy."""
MAX_EMPTY_COUNT = 0.5
TOKEN_INTERVAL_S = 4.5
MAX_TOKENS = 4.0
"""A token bucket limits all counts to one per TOKEN_INTERVAL_S, in bursts of this many."""
MIN_INTERVAL_S = 0.5
MAX_COUNT_AGE_S = 30.0
"""An older count is discarded, and all motion is then measured."""
CHANGE_RATIO = 1.8
"""A sudden change multiplies or divides the keypoint count, or multiplies the speed, by this."""
POINT_COUNT_OFFSET = 10
"""Added to both keypoint counts of the ratio, so that one person is no sudden change."""

_COUNTABLE_REASONS = (None, UnreliableReason.FROZEN)


class SharedExecutor(Protocol):
    """Runs the counts of several cameras in the background."""

    @property
    def is_busy(self) -> bool:
        """Whether a count that is only periodic should be deferred."""

    def submit(
        self, fn: Callable[[Image, float], PeopleCount], luma: Image, time_s: float, /
    ) -> Future[PeopleCount]: ...


class PeopleCounter:
    """Count the people outside the masks of `scene` on `executor`, or inline if that is None."""

    def __init__(self, scene: SceneSettings, executor: SharedExecutor | None) -> None:
        self._network, self._executor = load_network(scene.counting_model), executor
        self._masks = scene.masks
        self._pending: Future[PeopleCount] | None = None
        self._count: PeopleCount | None = None
        self._was_cancelled = self._is_empty = False
        self._view_id = 0
        self._started_s = -math.inf
        self._tokens = MAX_TOKENS
        self._point_count, self._speed = 0, 0.0

    def update(self, luma: Image, observation: Observation) -> PeopleCount | None:
        """Start a count of `luma` if one is due, and return the latest count of this view."""
        time_s = observation.time_s
        if observation.view_id != self._view_id or time_s < self._started_s:
            if self._pending is not None:
                self._pending.cancel()
            self._view_id, self._started_s = observation.view_id, -math.inf
            self._pending = self._count = None
        if self._pending is not None and self._pending.done():
            finished, self._pending = self._pending, None
            self._was_cancelled = finished.cancelled()
            if not self._was_cancelled:
                self._accept_count(finished.result())
        if self._pending is None and self._is_due(observation):
            self._start_count(luma, observation)
        if self._count is not None and time_s - self._count.time_s > MAX_COUNT_AGE_S:
            self._count = None
        return self._count

    def _is_due(self, observation: Observation) -> bool:
        elapsed_s = observation.time_s - self._started_s
        if observation.unreliable_reason not in _COUNTABLE_REASONS or elapsed_s < MIN_INTERVAL_S:
            return False
        point_count = len(observation.points.ids)
        if elapsed_s >= MAX_INTERVAL_S or self._was_cancelled:
            return True
        if elapsed_s >= COUNT_INTERVAL_S and not (self._executor and self._executor.is_busy):
            return point_count > 0 or not self._is_empty
        if observation.unreliable_reason or self._tokens + elapsed_s / TOKEN_INTERVAL_S < 1:
            return False
        ratio = (point_count + POINT_COUNT_OFFSET) / (self._point_count + POINT_COUNT_OFFSET)
        return max(ratio, 1 / ratio) >= CHANGE_RATIO or (
            min(point_count, self._point_count) >= POINT_COUNT_OFFSET
            and _compute_mean_speed(observation) >= CHANGE_RATIO * self._speed
        )

    def _start_count(self, luma: Image, observation: Observation) -> None:
        time_s = observation.time_s
        refill = (time_s - self._started_s) / TOKEN_INTERVAL_S
        self._tokens = max(min(self._tokens + refill, MAX_TOKENS) - 1, 0.0)
        self._started_s = time_s
        self._point_count = len(observation.points.ids)
        self._speed = _compute_mean_speed(observation)
        if self._executor is None:
            self._accept_count(self._count_unmasked(luma, time_s))
        else:
            self._pending = self._executor.submit(self._count_unmasked, luma.copy(), time_s)

    def _accept_count(self, count: PeopleCount) -> None:
        self._count, self._is_empty = count, count.total < MAX_EMPTY_COUNT

    def _count_unmasked(self, luma: Image, time_s: float) -> PeopleCount:
        count = self._network.count_frame(luma, time_s)
        count.cell_counts[rasterize_polygons(self._masks, *count.cell_counts.shape)] = 0
        return count


def _compute_mean_speed(observation: Observation) -> float:
    """Return the mean absolute velocity component, which is cheaper than the mean norm."""
    velocities = observation.points.image_velocities
    return cv2.norm(velocities, cv2.NORM_L1) / velocities.size if velocities.size else 0.0
