"""Worker processes of a real daemon: their number, their crashes and their end."""

import os
import signal
import sys

import psutil

from testkit.daemon_process import DaemonProcess
from testkit.prerequisites import find_free_port, wait_until

FLOW = {"source": "sim://flow", "fps": 8, "alerts": {"camera_grace_seconds": 1}}
# Every frame of the camera `faulty` causes a segmentation fault.
SEGFAULT_SCRIPT = """
import ctypes, resource
from streamd import cli
from streamd.daemon.cameras.runner import CameraRunner
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
process_packet = CameraRunner._process_packet
def process_or_crash(self, packet):
    ctypes.string_at(0) if self.name == "faulty" else process_packet(self, packet)
CameraRunner._process_packet = process_or_crash
cli.main()
"""


def count_frames(daemon, camera):
    return daemon.get_metric("streamd_frames_total", camera=camera, outcome="analyzed")


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_killed_worker_costs_only_its_cameras_and_keeps_their_events_and_counters(tmp_path):
    offline = FLOW | {"source": f"rtsp://127.0.0.1:{find_free_port()}/"}
    config = {"cameras": {"first": FLOW, "second": FLOW, "offline": offline}}
    with DaemonProcess(tmp_path, "--workers", "2", config=config) as daemon:
        (event,) = wait_until(lambda: daemon.list_events("offline", "camera_offline"), 60)
        wait_until(lambda: count_frames(daemon, "first") > 8, 60)
        assert daemon.http.get("/api/cameras/first/frame.jpg").is_success
        assert daemon.http.get("/api/cameras/first/map.png").is_success
        workers = daemon.list_workers()
        assert len(workers) == daemon.get_metric("streamd_workers") == 2
        main_cpu_s = sum(psutil.Process(daemon.process.pid).cpu_times()[:2])
        worker_cpu_s = sum(sum(worker.cpu_times()[:2]) for worker in workers)
        cpu_s = daemon.get_metric("process_cpu_seconds_total")
        assert cpu_s >= main_cpu_s + worker_cpu_s - 0.05
        frame_count = count_frames(daemon, "first")

        os.kill(workers[0].pid, signal.SIGKILL)
        wait_until(lambda: daemon.get_metric("streamd_worker_crashes_total") == 1)
        metrics = daemon.scrape_metrics()
        assert metrics.list_values("streamd_analysis_failures_total") == [1, 0, 1]
        assert metrics.sum_values("process_cpu_seconds_total") >= cpu_s
        assert count_frames(daemon, "first") >= frame_count
        wait_until(lambda: daemon.get_metric("streamd_collectiveness", camera="first"), 60)
        assert workers[1] in daemon.list_workers()
        wait_until(lambda: '"signal": "Killed"' in daemon.log)

        daemon.write_config({"cameras": {"offline": FLOW}})
        wait_until(lambda: daemon.list_events("offline", "camera_offline")[-1]["ended_seconds"], 60)
        ended_event = daemon.list_events("offline", "camera_offline")[-1]
        assert (ended_event["id"], ended_event["summary"]) == (event["id"], event["summary"])
        wait_until(lambda: len(daemon.list_workers()) == 1)

        children = psutil.Process(daemon.process.pid).children(recursive=True)
        daemon.list_workers()[0].suspend()
        daemon.kill()
        wait_until(lambda: not any(map(is_running, children)))


def test_camera_that_keeps_crashing_its_worker_is_isolated_and_reported(tmp_path):
    config = {"cameras": {"healthy": FLOW, "faulty": FLOW}}
    program = [sys.executable, "-c", SEGFAULT_SCRIPT]
    with DaemonProcess(tmp_path, "--workers", "1", config=config, program=program) as daemon:
        event = wait_until(lambda: daemon.list_events("faulty", "camera_offline"), 60)[-1]
        assert "worker process crashed" in event["summary"]
        wait_until(lambda: daemon.get_metric("streamd_worker_crashes_total") >= 4, 60)
        wait_until(lambda: daemon.get_metric("streamd_collectiveness", camera="healthy"), 60)
        assert daemon.get_metric("streamd_analysis_failures_total", camera="healthy") == 2
        assert daemon.http.get("/healthz").is_success
        assert daemon.stop() == 0
