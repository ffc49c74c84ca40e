import signal
import socket
import subprocess
import sys
import time

from testkit.daemon_process import DaemonProcess
from testkit.prerequisites import find_free_port, wait_until

LEFT_HALF = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]


def test_reload_adds_updates_and_removes_cameras_and_refuses_invalid_config(tmp_path):
    flow = {"source": "sim://flow", "fps": 12}
    cameras = {"unchanged": flow, "zoned": flow, "removed": f"rtsp://127.0.0.1:{find_free_port()}/"}
    with DaemonProcess(tmp_path, config={"cameras": cameras}) as daemon:
        wait_until(lambda: daemon.get_metric("streamd_detector_armed") == 2, 60)
        frame_count = daemon.get_metric("streamd_frames_total", camera="unchanged")

        cameras = {"unchanged": flow, "zoned": flow | {"zones": {"left": LEFT_HALF}}, "new": flow}
        daemon.write_config({"cameras": cameras})
        wait_until(lambda: daemon.get_metric("streamd_collectiveness", camera="zoned", zone="left"))
        metrics = daemon.scrape_metrics()
        assert metrics.sum_values("streamd_camera_up", camera="removed") is None
        assert metrics.sum_values("streamd_frames_total", camera="unchanged") > frame_count
        # Relearning would take seconds, and this is the first frame with the new zone.
        assert metrics.sum_values("streamd_detector_armed", camera="zoned", zone="all") == 1
        assert metrics.sum_values("streamd_detector_armed", camera="unchanged") == 1
        wait_until(lambda: daemon.get_metric("streamd_collectiveness", camera="new"))
        assert daemon.log.count('"Online"') == 3

        for invalid_config, reason in (
            ("cameras:\n  unchanged:\n    sorce: x\n", "yaml:3: "),
            ("", "no cameras"),
        ):
            daemon.write_config(invalid_config)
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda reason=reason: reason in daemon.log)
            assert daemon.get_metric("streamd_config_last_reload_successful") == 0
            assert len(daemon.scrape_metrics().list_values("streamd_camera_up")) == 3

        daemon.write_config({"cameras": {"unchanged": f"rtsp://127.0.0.1:{find_free_port()}/"}})
        wait_until(lambda: daemon.scrape_metrics().list_values("streamd_camera_up") == [0])
        assert daemon.get_metric("streamd_config_last_reload_successful") == 1


def test_daemon_without_cameras_starts_and_reloads_tokens_and_cameras(tmp_path):
    old_token, new_token = "old-token-0123456789abcdef", "new-token-0123456789abcdef"
    config = {"cameras": {}, "tokens": {"admin": old_token}}
    with DaemonProcess(tmp_path, config=config, token=old_token) as daemon:
        wait_until(lambda: f"no cameras yet. Add one at {daemon.url}" in daemon.log)
        assert daemon.http.get("/api/cameras").is_success

        tokens = {"tokens": {"admin": new_token}}
        daemon.write_config({"cameras": {"gate": {"source": "sim://flow", "fps": 8}}} | tokens)
        wait_until(lambda: daemon.http.get("/api/cameras").status_code == 401)
        daemon.http.headers["Authorization"] = f"Bearer {new_token}"
        wait_until(lambda: daemon.get_metric("streamd_people", camera="gate"), 60)
        metrics = daemon.scrape_metrics()
        assert metrics.sum_values("streamd_head_counts_total", outcome="completed") > 0
        assert metrics.sum_values("streamd_config_last_reload_successful") == 1

        daemon.write_config({"cameras": {}} | tokens)
        wait_until(lambda: daemon.get_metric("streamd_camera_up") is None)


def test_zone_edited_through_api_is_saved_and_measured(tmp_path):
    config = "# Gates\ncameras:\n  gate:\n    source: ${SOURCE}\n"
    with DaemonProcess(tmp_path, config=config, env={"SOURCE": "sim://flow"}) as daemon:
        response = daemon.http.patch("/api/cameras/gate/scene", json={"zones": {"left": LEFT_HALF}})
        assert response.json()["saved"]
        assert daemon.config_file.read_text().startswith(config)
        wait_until(lambda: daemon.get_metric("streamd_collectiveness", zone="left"))


# Blocks a worker, as a hung library call would, while the file `hang` exists.
BLOCKING_WORKER_SCRIPT = """
import pathlib, time
from streamd import cli
from streamd.daemon.workers import manager
from streamd.daemon.cameras.pipeline_runner import PipelineRunner
manager.HEARTBEAT_TIMEOUT_S = 3.0
report_offline = PipelineRunner.report_offline
def block_then_report(*arguments):
    while pathlib.Path("hang").exists():
        time.sleep(0.1)
    report_offline(*arguments)
PipelineRunner.report_offline = block_then_report
cli.main()
"""


def test_systemd_notifications_and_watchdog_follow_progress(tmp_path):
    address = f"streamd-test-{find_free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0{address}")
        notify_socket.setblocking(False)
        messages = []

        def receive_messages():
            try:
                while True:
                    messages.extend(notify_socket.recv(4096).decode().splitlines())
            except BlockingIOError:
                return messages

        env = {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "1500000"}
        config = {"cameras": {"down": f"rtsp://127.0.0.1:{find_free_port()}/"}}
        program = [sys.executable, "-c", BLOCKING_WORKER_SCRIPT]
        with DaemonProcess(tmp_path, config=config, env=env, program=program) as daemon:
            # A long first compilation may have filled the socket; a reload says READY again.
            receive_messages().clear()
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(lambda: "RELOADING=1" in receive_messages() and messages[-1] == "WATCHDOG=1")
            wait_until(lambda: "READY=1" in receive_messages()[messages.index("RELOADING=1") :])

            (tmp_path / "hang").touch()
            wait_until(
                lambda: receive_messages() and daemon.http.get("/healthz").status_code == 503
            )
            receive_messages().clear()
            time.sleep(1.5)
            assert receive_messages() == []
            (tmp_path / "hang").unlink()
            wait_until(lambda: "WATCHDOG=1" in receive_messages())
            assert daemon.stop() == 0
            assert "STOPPING=1" in receive_messages()


def test_second_daemon_on_same_data_directory_is_refused(tmp_path):
    with DaemonProcess(tmp_path, "sim://flow") as daemon:
        command = [sys.executable, "-m", "streamd", "run", "sim://flow", "--data-dir"]
        result = subprocess.run([*command, daemon.data_dir], capture_output=True, text=True)
    assert result.returncode == 2
    assert "another streamd is using" in result.stderr
