"""A worker process: it reads, decodes and analyzes its cameras, and reports to the main process."""

import faulthandler
import os
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future

from streamd.core.map_slice import MapSlice
from streamd.daemon import heap
from streamd.daemon.cameras.admission import SKIP_LAG_S
from streamd.daemon.cameras.load_shedding import LoadShedder
from streamd.daemon.cameras.messages import CameraAssignment, MainProcess, WorkerReport
from streamd.daemon.cameras.output import RenderedFrame
from streamd.daemon.cameras.runner import TICK_INTERVAL_S, CameraRunner
from streamd.daemon.cameras.services import CameraServices
from streamd.daemon.config.schema import CameraConfig
from streamd.daemon.logs import MaskingFormatter
from streamd.daemon.workers import cpu
from streamd.daemon.workers.channel import Channel

REPORT_INTERVAL_S = 0.2
"""Measurements reach the main process in batches this far apart. Events are sent at once."""
_LOAD_SHEDDING_INTERVAL_S = 1.0
_GIL_SWITCH_INTERVAL_S = 0.05
"""Decoding releases the GIL for every frame, so forced switches would only add context switches."""


def run_worker(formatter: MaskingFormatter, connection: socket.socket) -> None:
    """Serve the main process over `connection`, and exit when that closes."""
    faulthandler.enable(all_threads=False)
    cpu.disable_wakeup_preemption()
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_S)
    services = CameraServices(Channel(connection))
    worker, scheduler = Worker(services, formatter), services.scheduler

    def serve_main_process() -> None:
        try:
            services.main_process.serve(worker, scheduler.add_urgent_task)
        finally:
            os._exit(0)

    threading.Thread(target=serve_main_process, name="receive", daemon=True).start()
    scheduler.add_periodic_task(worker.send_report, REPORT_INTERVAL_S)
    scheduler.add_periodic_task(worker.tick_cameras, TICK_INTERVAL_S)
    scheduler.add_periodic_task(worker.shed_load, _LOAD_SHEDDING_INTERVAL_S)
    scheduler.add_periodic_task(heap.trim_heap, heap.TRIM_INTERVAL_S)
    scheduler.run()


class Worker:
    """The cameras of one worker process. Every method runs on its analysis thread."""

    def __init__(self, services: CameraServices, formatter: MaskingFormatter) -> None:
        self._services, self._formatter = services, formatter
        self._cameras: dict[str, CameraRunner] = {}
        self._load_shedder = LoadShedder(time.monotonic())

    def add_secrets(self, secrets: Iterable[str]) -> None:
        """Mask `secrets` in this process's log."""
        self._formatter.add_secrets(secrets)

    def set_clock_offset(self, offset_s: float) -> None:
        """Date results by `offset_s`, which is Unix time minus steady time."""
        self._services.clock_offset_s = offset_s

    def set_affinity(self, cores: set[int]) -> None:
        """Run only on `cores`."""
        cpu.set_process_affinity(cores)

    def add_camera(self, assignment: CameraAssignment) -> None:
        """Build the pipeline of `assignment`, and connect to its source."""
        self._cameras[assignment.name] = camera = CameraRunner(assignment, self._services)
        camera.start(assignment.connect_delay_s)

    def configure_camera(self, name: str, config: CameraConfig) -> None:
        """Apply a reloaded `config` to camera `name`."""
        self._cameras[name].configure(config)

    def remove_cameras(self, names: Iterable[str]) -> None:
        """Stop the cameras `names`, and send their state and their last results."""
        for name in names:
            self._cameras[name].stop()
        self.send_report()
        for name in names:
            del self._cameras[name]

    def request_frame(
        self, name: str, previous_s: float | None, max_width: int
    ) -> Future[RenderedFrame] | None:
        """See `CameraOutput.request_frame`. Return None if camera `name` has been removed."""
        camera = self._cameras.get(name)
        return camera.output.request_frame(previous_s, max_width) if camera else None

    def copy_partial_map_slice(self, name: str) -> MapSlice | None:
        """Return the map slice that camera `name` is accumulating."""
        camera = self._cameras.get(name)
        return camera.pipeline_runner.copy_partial_map_slice() if camera else None

    def finish_clips(self) -> None:
        """Wait briefly for the queued clips, before the process exits."""
        self._services.clip_writer.close()
        self.send_report()

    def send_report(self) -> None:
        """Send the state of every camera, and its measurements since the previous report."""
        services = self._services
        counts, clips = services.count_executor, services.clip_writer
        totals = Counter[str]()
        totals.update(
            cpu_ms=round(1000 * time.process_time()),
            head_count_cpu_ms=round(1000 * counts.cpu_s),
            head_counts_completed=counts.completed_count,
            head_counts_failed=counts.failed_count,
            head_counts_dropped=counts.dropped_count,
            clips_made=clips.made,
            clips_failed=clips.failed,
        )
        cameras = {name: camera.build_report() for name, camera in self._cameras.items()}
        report = WorkerReport(os.getpid(), totals, counts.queued_count, cameras)
        services.main_process.send(MainProcess.apply_report, report)

    def tick_cameras(self) -> None:
        """Let every camera check its timeouts."""
        for camera in self._cameras.values():
            camera.tick()

    def shed_load(self) -> None:
        """Suspend or resume cameras according to their lag, and count less often if they lag."""
        cameras = self._cameras.values()
        self._load_shedder.update(cameras, time.monotonic())
        self._services.count_executor.is_overloaded = any(
            camera.lag_s > SKIP_LAG_S for camera in cameras
        )
