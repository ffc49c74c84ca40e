from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from streamd.core.status import UnreliableReason
from streamd.pipeline.counting import counter
from streamd.pipeline.counting.counter import PeopleCounter
from streamd.pipeline.settings import SceneSettings
from testkit.measurement import make_grid_positions, make_keypoint_observation
from testkit.people_accuracy import make_exact_count

LUMA = np.zeros((36, 64), np.uint8)


class ManualExecutor:
    """Runs a submitted call when the test says so."""

    def __init__(self):
        self.jobs, self.is_busy = [], False

    def submit(self, function, *arguments):
        self.jobs.append((Future(), function, arguments))
        return self.jobs[-1][0]

    def finish_job(self):
        future, function, arguments = self.jobs[-1]
        future.set_result(function(*arguments))


@pytest.fixture(autouse=True)
def fake_network(monkeypatch):
    heads = [[0.25, 0.5], [0.75, 0.5]]
    network = SimpleNamespace(count_frame=lambda _, time_s: make_exact_count(time_s, heads, 0.05))
    monkeypatch.setattr(counter, "load_network", lambda _: network)


def update_counter(people_counter, time_s, point_count=0, speed=0.1, **fields):
    positions = make_grid_positions(point_count, 1, step=0.001)
    observation = make_keypoint_observation(positions, (speed, 0), time_s, **fields)
    return people_counter.update(LUMA, observation)


def list_count_times(seconds, get_point_count, get_speed=lambda _: 0.1):
    people_counter = PeopleCounter(SceneSettings(), None)
    times_s = np.arange(seconds * 10) / 10
    counts = [update_counter(people_counter, t, get_point_count(t), get_speed(t)) for t in times_s]
    return sorted({count.time_s for count in counts})


def test_counts_are_periodic_and_immediate_on_a_sudden_change():
    assert list_count_times(14, lambda _: 50) == [0, 5, 10]
    assert list_count_times(14, lambda t: 50 * (t >= 7)) == [0, 5, 7, 12]
    assert list_count_times(14, lambda _: 50, lambda t: 0.1 + 0.2 * (t >= 8)) == [0, 5, 8, 13]


def test_empty_view_is_counted_less_often_until_anything_moves(monkeypatch):
    network = SimpleNamespace(
        count_frame=lambda _, time_s: make_exact_count(time_s, np.zeros((0, 2)), 0.05)
    )
    monkeypatch.setattr(counter, "load_network", lambda _: network)
    assert list_count_times(33, lambda t: 2 * (t >= 26)) == [0, 10, 20, 26, 31]


def test_constant_change_stays_within_the_budget():
    assert 24 < len(list_count_times(120, lambda t: 200 * (int(t) % 2))) <= 4 + 120 / 4.5


def test_masked_people_and_unreliable_frames_are_not_counted():
    people_counter = PeopleCounter(
        SceneSettings(masks=[[[0, 0], [0.9, 0], [0, 1.0], [0, 0.9]]]), None
    )
    assert update_counter(people_counter, 0, unreliable_reason=UnreliableReason.DARK) is None
    assert update_counter(people_counter, 1).total == pytest.approx(1)


def test_executor_never_blocks_and_holds_one_job():
    executor = ManualExecutor()
    people_counter = PeopleCounter(SceneSettings(), executor)
    assert [update_counter(people_counter, time_s) for time_s in range(12)] == [None] * 12
    assert len(executor.jobs) == 1
    executor.finish_job()
    assert update_counter(people_counter, 12).time_s == 0
    assert update_counter(people_counter, 31) is None


def test_cancelled_count_is_retried():
    executor = ManualExecutor()
    people_counter = PeopleCounter(SceneSettings(), executor)
    update_counter(people_counter, 0)
    executor.jobs[0][0].cancel()
    assert update_counter(people_counter, 1) is None
    executor.finish_job()
    assert update_counter(people_counter, 1.1).time_s == 1


def test_count_of_the_previous_view_is_discarded():
    executor = ManualExecutor()
    people_counter = PeopleCounter(SceneSettings(), executor)
    update_counter(people_counter, 0)
    executor.finish_job()
    assert update_counter(people_counter, 0.1, view_id=1) is None
    assert len(executor.jobs) == 2


@pytest.mark.parametrize(
    ("busy_until_s", "change_s", "expected_s"), [(7, 99, 7), (99, 99, 10), (99, 2, 2), (99, 6, 6)]
)
def test_busy_executor_defers_only_periodic_counts(busy_until_s, change_s, expected_s):
    executor = ManualExecutor()
    people_counter = PeopleCounter(SceneSettings(), executor)
    update_counter(people_counter, 0, 50)
    executor.finish_job()
    for time_s in range(1, 12):
        executor.is_busy = time_s < busy_until_s
        update_counter(people_counter, time_s, 200 if time_s >= change_s else 50)
    assert [arguments[1] for _, _, arguments in executor.jobs] == [0, expected_s]
