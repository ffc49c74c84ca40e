"""The real HTTP server and store, in front of fake cameras whose state a test controls."""

import asyncio
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import httpx
import numpy as np
from websockets.sync.client import connect

from streamd.core.event import EventState
from streamd.core.measurement import FrameMeasurements, Measurement, MovingBodies
from streamd.core.points import SpeedUnit
from streamd.core.privacy import PrivacyMode
from streamd.core.status import MeasurementStatus
from streamd.daemon.cameras.live import LiveCamera, LiveFrame
from streamd.daemon.config.access import AccessSettings
from streamd.daemon.config.run_options import RunOptions
from streamd.daemon.config.schema import Config
from streamd.daemon.notifications.settings import NotifySettings
from streamd.daemon.storage.settings import StoreSettings
from streamd.daemon.storage.store import Store
from streamd.daemon.web.server import serve_http
from streamd.pipeline.settings import SceneSettings
from testkit.storage_factories import make_event

TOKENS = {role: f"{role}-token-0123456789" for role in ("admin", "operator", "viewer", "metrics")}
PHI = 0.73
ZONES = {"stairs": [(0.1, 0.1), (0.5, 0.1), (0.5, 0.6)]}


def make_bearer_header(role):
    """Return the Authorization header for the token of `role`."""
    return {"Authorization": f"Bearer {TOKENS[role]}"}


def make_checkerboard(width):
    """Return a fine gray checkerboard: any color comes from the overlay, and blur is measurable."""
    width = min(width, 480)
    rows, columns = np.indices((width * 9 // 16, width)) // 4
    return np.dstack([((rows + columns) % 2 * 120 + 60).astype(np.uint8)] * 3)


def make_frame_measurements(time_s, zones, status, reason, **overrides):
    count = 40 if status is MeasurementStatus.OK else 0
    ids = np.arange(count)
    positions = np.column_stack(((ids * 0.137 + 0.1 * time_s) % 1, 0.2 + 0.015 * ids))
    velocities = np.tile((0.1, 0.0), (count, 1))
    moving_bodies = MovingBodies(
        ids, positions, velocities, np.ones(count), np.full(count, PHI), ids % 3 - 1, ids == 5
    )
    values = {"collectiveness": PHI, "speed": 1.2, "bodies": count, "clusters": 2} if count else {}
    measurements = tuple(Measurement(zone, status, reason, **values | overrides) for zone in zones)
    membership = np.ones((len(zones), count), bool)
    return FrameMeasurements(
        time_s, 16 / 9, 0, SpeedUnit.METERS, measurements, moving_bodies, membership
    )


class FakeCamera(LiveCamera):
    """A camera that shows the frames given to `publish_frame`."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._frame_event = asyncio.Event()

    def publish_frame(self, frame):
        self.latest_frame = frame
        self._loop.call_soon_threadsafe(self._frame_event.set)

    async def wait_for_next_frame(self, previous_frame, max_width):
        while self.latest_frame is previous_frame:
            self._frame_event.clear()
            await self._frame_event.wait()
        return self.latest_frame

    def get_partial_map_slice(self):
        return None


class FakeDaemon:
    """Implements the daemon API.

    `statuses`, `zone_values`, `frame_values`, `stalled_cameras` and `lag_s` control its cameras.
    """

    def __init__(self, store, groups, own_groups):
        self.store = store
        self.groups = groups
        self.own_groups = own_groups or list(groups)
        self.cameras = {}
        self.options = RunOptions()
        camera = {"source": "sim://flow", "zones": ZONES}
        self.config = Config(cameras={name: camera for names in groups.values() for name in names})
        self.config_error = None
        self.statuses = {}
        self.zone_values = {}
        """Fields of `Measurement` to override, by camera."""
        self.frame_values = {}
        """Fields of `FrameMeasurements` to override, by camera."""
        self.stalled_cameras = set()
        self.has_started = True
        self.make_image = make_checkerboard
        self.lag_s = 0.0
        self.client_stack = ExitStack()
        self.render_threads = []
        """The name of the thread on which each image was rendered."""

    def render_metrics(self):
        return b"streamd_camera_up 1\n"

    def is_healthy(self):
        return not self.stalled_cameras

    def is_ready(self):
        return self.has_started

    def is_quiet(self, camera):
        return False

    def use_config_file(self, path):
        """Read the cameras' settings from the file at `path`, and save changes to it."""
        self.options = RunOptions(path)
        self.config = self.options.load_config()

    async def reload_config(self):
        self.config = self.options.load_config()

    def emit_event(self, event_id="e1", time_s=None, descriptor=None, **changes):
        """Store and publish an event revision detected at `time_s`, with field `changes`."""
        emitted_event = make_event(event_id, time_s or time.time(), **changes)
        descriptors = {event_id: descriptor} if descriptor else {}
        self.store.record_events(
            emitted_event.camera, [emitted_event], descriptors=descriptors
        ).result()
        camera = self.cameras[emitted_event.camera]
        other_events = tuple(other for other in camera.open_events if other.id != event_id)
        open_events = (
            other_events
            if emitted_event.state is EventState.ENDED
            else (*other_events, emitted_event)
        )
        camera.open_events = open_events
        camera.publish_events([emitted_event], open_events)
        return emitted_event

    def set_timezone(self, name):
        notifications = NotifySettings(timezone=name)
        self.config = self.config.model_copy(update={"notifications": notifications})

    def set_privacy_mode(self, name, privacy_mode):
        self.cameras[name].privacy_mode = PrivacyMode(privacy_mode)
        self.store.configure(
            StoreSettings(), {key: camera.privacy_mode for key, camera in self.cameras.items()}
        )

    def create_client(self, role=None, **options):
        """Return an HTTP client authenticated as `role`. It is closed when the daemon stops."""
        headers = make_bearer_header(role) if role else {}
        client = httpx.Client(
            base_url=self.url,
            headers=headers,
            timeout=30,
            trust_env=False,
            **{"verify": False} | options,
        )
        self.client_stack.callback(client.close)
        return client

    def connect_websocket(self, path="/api/cameras/gate/live", **options):
        url = self.url.replace("http", "ws", 1) + path
        return connect(url, proxy=None, close_timeout=0.1, **{"max_queue": None} | options)

    def _render_color(self, width):
        self.render_threads.append(threading.current_thread().name)
        return self.make_image(width)

    def _make_live_frame(self, name, zones):
        status, reason = self.statuses.get(name, (MeasurementStatus.OK, None))
        zone_values = self.zone_values.get(name, {})
        measurements = make_frame_measurements(time.time(), zones, status, reason, **zone_values)
        measurements = replace(measurements, **self.frame_values.get(name, {}))
        if status is MeasurementStatus.OFFLINE:
            return LiveFrame(measurements, None, time.time(), "connection refused")
        return LiveFrame(measurements, self._render_color, time.time() - self.lag_s)

    async def _run(self, settings, directory, url_future):
        stop_event, loop = asyncio.Event(), asyncio.get_running_loop()
        self.call_on_loop = loop.call_soon_threadsafe
        self.stop = lambda: loop.is_closed() or self.call_on_loop(stop_event.set)
        scene = SceneSettings(zones=ZONES)
        for group in self.own_groups:
            for name in self.groups[group]:
                first_frame = self._make_live_frame(name, scene.zone_names)
                self.cameras[name] = FakeCamera(name, group, scene, PrivacyMode.CLEAR, first_frame)
        server = asyncio.create_task(
            serve_http(self, settings, directory, stop_event, url_future.set_result)
        )
        while not server.done():
            for name, camera in list(self.cameras.items()):
                if name not in self.stalled_cameras:
                    camera.publish_frame(self._make_live_frame(name, camera.scene.zone_names))
            await asyncio.wait([server], timeout=0.05)
        if url_future.done():
            server.result()
        else:
            url_future.set_exception(server.exception())


@contextmanager
def run_fake_daemon(directory, groups=None, own_groups=None, **access_settings):
    """Serve a FakeDaemon on a thread. `groups` maps each group to its camera names."""
    groups = groups or {"north": ["gate", "hall"]}
    settings = AccessSettings(**{"listen": "127.0.0.1:0"} | access_settings)
    privacy_modes = {name: PrivacyMode.CLEAR for names in groups.values() for name in names}
    with Store(directory, StoreSettings(), privacy_modes) as store:
        daemon, url_future = FakeDaemon(store, groups, own_groups), Future()
        daemon.access = settings
        run = daemon._run(settings, directory, url_future)
        daemon.thread = threading.Thread(target=asyncio.run, args=[run], name="loop", daemon=True)
        daemon.thread.start()
        daemon.url = url_future.result(60)
        try:
            yield daemon
        finally:
            daemon.client_stack.close()
            daemon.stop()
            daemon.thread.join(30)
