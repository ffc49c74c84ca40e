"""Decides which worker process runs a camera."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import Protocol

from streamd.daemon.cameras.counters import CameraCounters

OVERLOAD_ANALYSIS_RATIO = 0.97
"""A worker whose cameras analyze a smaller fraction of their frames, on average, is overloaded."""
OVERLOAD_UPDATES = 5
"""A camera is moved after this many consecutive updates that would move one from its worker."""


class PlacedCamera(Protocol):
    """The part of `CameraProxy` that balancing uses."""

    counters: CameraCounters

    @property
    def priority(self) -> int: ...

    @property
    def is_suspended(self) -> bool: ...

    @property
    def open_events(self) -> Sequence[object]: ...


def select_worker[W](cameras_by_worker: Mapping[W, Collection[PlacedCamera]], priority: int) -> W:
    """Return the worker for a new camera with `priority`.

    That is the least loaded one, where a camera without frames counts as an average one.
    Priorities are spread evenly, because each worker suspends only its own cameras.
    """
    all_cameras = chain.from_iterable(cameras_by_worker.values())
    mean_cores = fmean([*filter(None, map(_estimate_demand, all_cameras))] or [1.0])

    def estimate_load(worker: W) -> tuple[float, int]:
        cameras = cameras_by_worker[worker]
        cores = sum(_estimate_demand(camera) or mean_cores for camera in cameras)
        return cores, sum(camera.priority >= priority for camera in cameras)

    return min(cameras_by_worker, key=estimate_load)


class LoadBalancer:
    """Moves cameras from an overloaded worker to one that has capacity for them."""

    def __init__(self) -> None:
        self._overload_count = 0

    def update[W, C: PlacedCamera](
        self, cameras_by_worker: Mapping[W, Collection[C]]
    ) -> tuple[C, W] | None:
        """Return a camera to move and its new worker, or None. Call once a second."""
        move = _find_move(cameras_by_worker)
        self._overload_count = self._overload_count + 1 if move else 0
        if self._overload_count < OVERLOAD_UPDATES:
            return None
        self._overload_count = 0
        return move


def _find_move[W, C: PlacedCamera](
    cameras_by_worker: Mapping[W, Collection[C]],
) -> tuple[C, W] | None:
    loads = {
        worker: sum(camera.counters.cpu_cores for camera in cameras)
        for worker, cameras in cameras_by_worker.items()
    }
    overloaded = [worker for worker in loads if _is_overloaded(cameras_by_worker[worker])]
    target = min(loads.keys() - overloaded, key=loads.__getitem__, default=None)
    if target is None:
        return None
    for source in overloaded:
        # A move interrupts the video for a second or two, and would cut an event's clip short.
        # After it, the target must have less load than the source has now, so none is undone.
        spare_cores = loads[source] - loads[target]
        candidates = [
            camera
            for camera in cameras_by_worker[source]
            if not camera.open_events and 0 < _estimate_demand(camera) < spare_cores
        ]
        if candidates and len(cameras_by_worker[source]) > 1:
            camera = min(
                candidates,
                key=lambda other: (other.priority, abs(2 * _estimate_demand(other) - spare_cores)),
            )
            return camera, target
    return None


def _is_overloaded(cameras: Collection[PlacedCamera]) -> bool:
    ratios = [ratio for camera in cameras if (ratio := camera.counters.analysis_ratio) is not None]
    is_skipping = sum(ratios) < OVERLOAD_ANALYSIS_RATIO * len(ratios)
    return is_skipping or any(camera.is_suspended for camera in cameras)


def _estimate_demand(camera: PlacedCamera) -> float:
    """Return the cores for analyzing all frames of `camera`; 0 if it has no frames to tell by.

    Decoding, which is never skipped, is taken to be half the cost of a frame.
    """
    ratio = camera.counters.analysis_ratio
    return 0.0 if ratio is None else 2 * camera.counters.cpu_cores / (1 + ratio)
