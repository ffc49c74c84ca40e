from itertools import chain
from types import SimpleNamespace

import pytest

from streamd.daemon.workers.balancing import OVERLOAD_UPDATES, LoadBalancer, select_worker


def make_camera(cost=0.1, priority=0, open_events=()):
    counters = SimpleNamespace(cpu_cores=0.0, analysis_ratio=None)
    return SimpleNamespace(
        cost=cost, priority=priority, open_events=open_events, is_suspended=False, counters=counters
    )


def simulate_balancing(cameras_by_worker, seconds=300):
    """Give each worker one core, apply the moves, and return their number."""
    balancer, move_count = LoadBalancer(), 0
    for _ in range(seconds):
        for cameras in cameras_by_worker.values():
            scale = min(1 / sum(camera.cost for camera in cameras), 1)
            for camera in cameras:
                camera.counters.cpu_cores = camera.cost * scale
                camera.counters.analysis_ratio = max(2 * scale - 1, 0)
        if move := balancer.update(cameras_by_worker):
            for cameras in cameras_by_worker.values():
                cameras[:] = [camera for camera in cameras if camera is not move[0]]
            cameras_by_worker[move[1]].append(move[0])
            move_count += 1
    return move_count


def test_new_cameras_are_spread_by_load_and_priority():
    cameras_by_worker = {"a": [make_camera(priority=1)], "b": [make_camera()]}
    assert select_worker(cameras_by_worker, priority=1) == "b"
    cameras_by_worker["b"].append(make_camera())
    assert select_worker(cameras_by_worker, priority=1) == "a"
    for camera, cores in zip(chain(*cameras_by_worker.values()), (0.5, 0.1, 0.1), strict=True):
        camera.counters.cpu_cores, camera.counters.analysis_ratio = cores, 1.0
    assert select_worker(cameras_by_worker, priority=1) == "b"


@pytest.mark.parametrize(
    ("costs", "expected_move_count"),
    [
        (([0.3] * 4, [0.1] * 4), 1),
        (([0.1] * 14, [0.1]), 4),
        (([1.5, 0.1, 0.1], [0.1]), 2),
        (([0.3] * 3, [0.1]), 0),
        (([0.3] * 4, [0.3] * 3), 0),
        (([0.3] * 4, [0.3] * 5), 0),
    ],
)
def test_cameras_move_only_while_that_relieves_overload(costs, expected_move_count):
    cameras_by_worker = dict(enumerate(list(map(make_camera, group)) for group in costs))
    assert simulate_balancing(cameras_by_worker) == expected_move_count


def test_brief_overload_or_open_event_moves_nothing():
    cameras_by_worker = {"a": [make_camera(0.3) for _ in range(4)], "b": [make_camera()]}
    assert simulate_balancing(cameras_by_worker, OVERLOAD_UPDATES - 1) == 0
    for camera in cameras_by_worker["a"]:
        camera.open_events = ["surge"]
    assert simulate_balancing(cameras_by_worker) == 0
