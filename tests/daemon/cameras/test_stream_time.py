"""A camera's measurements after a burst of packets, on a simulated monotonic clock."""

import time
from itertools import count
from types import SimpleNamespace

from streamd.daemon.cameras import admission, lifecycle, runner
from streamd.daemon.cameras.clock import to_steady_time
from streamd.daemon.cameras.counters import CameraCounters
from streamd.daemon.cameras.messages import CameraAssignment
from streamd.daemon.cameras.services import CameraServices
from streamd.daemon.config.schema import Config
from streamd.simulation.scenes import make_scene
from streamd.simulation.sources import simulate_scene
from streamd.video.decoding.live import LiveDecoder, ReceivedPacket
from streamd.video.faults import ENDED, SourceError

FPS = 8


def test_burst_and_reconnect_leave_camera_measuring_at_the_right_time(monkeypatch):
    clock = SimpleNamespace(now_s=time.monotonic(), time=time.time)
    clock.monotonic = lambda: clock.now_s
    for module in (runner, admission, lifecycle):
        monkeypatch.setattr(module, "time", clock)
    config = Config.model_validate({"cameras": {"gate": "sim://flow"}})
    decoder, sequence_numbers = LiveDecoder(), count()
    inline_scheduler = SimpleNamespace(add_task=lambda task: task())

    def send_packets(camera, payloads, frame_count, interval_s):
        for _ in range(frame_count):
            clock.now_s += interval_s
            times_s = clock.now_s, to_steady_time(clock.now_s)
            camera._on_packet(
                ReceivedPacket(next(payloads), True, *times_s, next(sequence_numbers), decoder)
            )
            camera.tick()
        return camera.output.latest_frame.measurements.time_s - to_steady_time(clock.now_s)

    services = CameraServices(SimpleNamespace(send=lambda *_: None), inline_scheduler)
    assignment = CameraAssignment("gate", config.cameras["gate"], CameraCounters())
    camera = runner.CameraRunner(assignment, services)
    payloads = simulate_scene(make_scene("flow", 0), FPS)
    send_packets(camera, payloads, 22 * FPS, interval_s=0.001)
    assert 2 < send_packets(camera, payloads, FPS, 1 / FPS) < 2.6
    assert camera.counters.dropped > 18 * FPS

    camera._on_offline(SourceError(*ENDED))
    clock.now_s += 10
    camera.tick()
    payloads = simulate_scene(make_scene("flow", 1), FPS)
    assert abs(send_packets(camera, payloads, 4 * FPS, 1 / FPS)) < 0.2
    assert camera.get_status().is_measuring
    assert camera.counters.failures == 0
    services.clip_writer.close()
