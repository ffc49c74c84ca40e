"""A worker process as the main process sees it."""

import logging
import math
import socket
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from streamd.core.event import Event
from streamd.core.map_slice import MapSlice
from streamd.core.privacy import PrivacyMode
from streamd.daemon.cameras.messages import WorkerReport
from streamd.daemon.notifications.notifier import Notifier
from streamd.daemon.storage.media import MediaKind, Snapshot
from streamd.daemon.storage.store import Store
from streamd.daemon.workers.camera_proxy import CameraProxy
from streamd.daemon.workers.channel import Channel
from streamd.daemon.workers.worker import Worker

logger = logging.getLogger(__name__)

CRASH_CAUSE = "its worker process crashed; see the log"


class WorkerProxy:
    """Passes one worker's results to the store, the notifier and the cameras' proxies.

    It implements `MainProcess`, which documents the methods that its receiving thread runs.
    """

    def __init__(self, connection: socket.socket, store: Store, notifier: Notifier) -> None:
        self.channel = Channel[Worker](connection)
        self.cameras: dict[str, CameraProxy] = {}
        """Replaced, never mutated, so that other threads can iterate over it."""
        self.report = WorkerReport(0, Counter(), 0, {})
        """The latest report; its `pid` is 0 before the first."""
        self.started_s = time.monotonic()
        self.crashed_s = math.inf
        """Monotonic time at which its channel closed, after every message had been applied."""
        self.crash_count = 0
        """The number of its predecessors that crashed in quick succession."""
        self._store, self._notifier = store, notifier
        threading.Thread(target=self._receive_calls, name="receive", daemon=True).start()

    def apply_report(self, report: WorkerReport) -> None:
        self.report = report
        for name, camera_report in report.cameras.items():
            if camera := self.cameras.get(name):
                camera.apply_report(camera_report)
            for measurements in camera_report.history:
                self._store.add_measurements(name, measurements)

    def save_state(
        self,
        camera: str,
        state: dict[str, Any] | None,
        events: Sequence[Event],
        open_events: tuple[Event, ...],
        snapshots: Mapping[str, Snapshot] | None,
        descriptors: Mapping[str, bytes] | None,
    ) -> None:
        commit = self._store.record_events(
            camera, events, state, snapshots=snapshots, descriptors=descriptors
        )
        if events and (proxy := self.cameras.get(camera)):
            # Viewers see an event only after the commit, when a crash can no longer lose it.
            commit.add_done_callback(lambda _: proxy.publish_events(events, open_events))

    def adopt_open_events(self, camera: str, open_events: tuple[Event, ...]) -> None:
        if proxy := self.cameras.get(camera):
            proxy.open_events = open_events
        self._notifier.end_orphaned_events(camera, {event.id for event in open_events})

    def add_map_slice(self, camera: str, map_slice: MapSlice) -> None:
        self._store.maps.add(camera, map_slice)

    def attach_clip(
        self, camera: str, event_id: str, privacy_mode: PrivacyMode, clip: bytes
    ) -> None:
        self._store.media.attach(camera, event_id, MediaKind.CLIP, clip, privacy_mode)

    def _receive_calls(self) -> None:
        try:
            self.channel.serve(self, schedule=lambda call: call())
        finally:
            if cameras := self.cameras:
                fields = {"pid": self.report.pid, "cameras": ", ".join(cameras)}
                logger.error("A worker process crashed; restarting its cameras", extra=fields)
            for camera in cameras.values():
                camera.report_crash(CRASH_CAUSE)
            self.crashed_s = time.monotonic()
