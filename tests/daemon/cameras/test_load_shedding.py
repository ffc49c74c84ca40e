from itertools import pairwise
from types import SimpleNamespace

import pytest

from streamd.daemon.cameras.admission import MAX_FRAME_INTERVAL_S, FrameAdmission, FrameRateLimiter
from streamd.daemon.cameras.counters import CameraCounters
from streamd.daemon.cameras.load_shedding import LoadShedder


@pytest.mark.parametrize(
    ("fps", "lag_s", "decimation"),
    [(8, 0.35, 1), (25, 0.25, 2), (25, 0.35, 3), (60, 0.35, 8), (10, 0.9, 2), (25, 0.9, 5)],
)
def test_lag_lowers_frame_rate_within_max_frame_interval(fps, lag_s, decimation):
    times = [frame / fps for frame in range(240)]
    on_time_limiter, lagging_limiter = FrameRateLimiter(), FrameRateLimiter()
    assert all(on_time_limiter.admit_frame(time_s, lag_s=0.1) for time_s in times)
    admitted = [time_s for time_s in times if lagging_limiter.admit_frame(time_s, lag_s)]
    assert len(admitted) == len(times) // decimation
    assert (
        max(next_s - previous_s for previous_s, next_s in pairwise(admitted))
        <= MAX_FRAME_INTERVAL_S
    )


def test_lag_switches_loop_filter_off_with_hysteresis(monkeypatch):
    admission, now_s = FrameAdmission(CameraCounters()), 0.0
    monkeypatch.setattr(
        "streamd.daemon.cameras.admission.time", SimpleNamespace(monotonic=lambda: now_s)
    )
    skip_flags = []

    def decode(skip_loop_filter):
        skip_flags.append(skip_loop_filter)
        return []

    for now_s, lag_s in [(0, 0.3), (1, 0.5), (2, 0.1), (9, 0.3), (15, 0.1), (25, 0.1)]:
        packet = SimpleNamespace(arrival_s=now_s - lag_s, has_frame=True, decode=decode)
        list(admission.admit_packet(packet))
    assert skip_flags == [False, False, True, True, True, False]


def test_sustained_frame_skipping_switches_loop_filter_off(monkeypatch):
    admission, skip_flags = FrameAdmission(CameraCounters()), []
    clock = SimpleNamespace(monotonic=lambda: len(skip_flags) / 25 + 0.25)
    monkeypatch.setattr("streamd.daemon.cameras.admission.time", clock)

    def decode(skip_loop_filter):
        skip_flags.append(skip_loop_filter)
        return [SimpleNamespace(time_s=len(skip_flags) / 25, is_backlog=False, restarted=False)]

    for index in range(25):
        packet = SimpleNamespace(arrival_s=index / 25, has_frame=True, decode=decode)
        list(admission.admit_packet(packet))
    assert not any(skip_flags[:8])
    assert skip_flags[-1]


class FakeCamera(SimpleNamespace):
    def suspend(self):
        self.is_suspended = True

    def resume(self):
        self.is_suspended = False


class SimulatedHost:
    """Cameras that lag while more of them are running than the host's capacity."""

    def __init__(self, priorities):
        self.cameras = [
            FakeCamera(
                name=name,
                config=SimpleNamespace(priority=priority),
                counters=CameraCounters(),
                lag_s=0.0,
                is_suspended=False,
            )
            for name, priority in priorities.items()
        ]
        self.now_s = 0
        self.load_shedder = LoadShedder(self.now_s)

    def run(self, seconds, capacity, cores_per_camera=0.1):
        """Simulate `seconds`, and return the joined names of the suspended cameras for each."""
        history = []
        for _ in range(seconds):
            running = [camera for camera in self.cameras if not camera.is_suspended]
            for camera in running:
                camera.lag_s = 1.9 if len(running) > capacity else 0.0
                camera.counters.cpu_s += cores_per_camera
                camera.counters.analyzed += 25
                camera.counters.queued += 25
                camera.counters.decoded += 25 * min(capacity / len(running), 1)
            self.now_s += 1
            self.load_shedder.update(self.cameras, self.now_s)
            history.append("".join(camera.name for camera in self.cameras if camera.is_suspended))
        return history


def test_lowest_priorities_are_suspended_and_resumed():
    host = SimulatedHost({"a": 5, "b": -1, "c": 0, "d": 1})
    assert host.run(8, capacity=2)[-1] == "bc"
    assert list(dict.fromkeys(host.run(30, capacity=4))) == ["bc", "b", ""]


def test_resume_attempts_back_off_during_overload():
    history = SimulatedHost({"a": 1, "b": 0}).run(3600, capacity=1)
    assert 0 < history[1800:].count("") < 20


def test_brief_stall_or_saturated_camera_suspends_nothing():
    host = SimulatedHost({"a": 1, "b": 0})
    assert set(host.run(2, capacity=0) + host.run(5, capacity=2)) == {""}
    assert set(host.run(10, capacity=0, cores_per_camera=1.0)) == {""}


def test_intermittent_lag_still_suspends():
    host = SimulatedHost({"a": 1, "b": 0})
    history = [host.run(1, capacity)[0] for capacity in (1, 2, 2) * 5]
    assert history[-1] == "b"


def test_raising_priority_swaps_suspended_camera():
    host = SimulatedHost({"a": 1, "b": 0})
    assert host.run(5, capacity=1)[-1] == "b"
    host.cameras[1].config.priority = 2
    assert host.run(5, capacity=1)[-1] == "a"
