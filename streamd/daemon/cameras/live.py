"""The latest state of one camera, as the web layer sees it."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from streamd.core.arrays import Image
from streamd.core.event import Event
from streamd.core.map_slice import MapSlice
from streamd.core.measurement import (
    DEFAULT_ASPECT,
    NO_MOVING_BODIES,
    FrameMeasurements,
    LineMeasurement,
    Measurement,
)
from streamd.core.privacy import PrivacyMode
from streamd.core.status import MeasurementStatus
from streamd.pipeline.settings import SceneSettings

STALE_AFTER_S = 3.0
"""Age at which the metrics and the API stop showing a measurement that no other has followed."""
CONNECTING_CAUSE = "connecting"
MAX_QUEUED_EVENTS = 256
"""A subscriber whose queue is this long loses its oldest event, which the store still has."""


@dataclass(frozen=True, slots=True)
class LiveFrame:
    """The measurements of one frame, with access to its image."""

    measurements: FrameMeasurements
    get_color_image: Callable[[int], Image] | None
    """Returns the measured frame as a color image of a given width. None if there is no frame."""
    received_s: float
    """Unix time at which the frame reached the daemon."""
    offline_cause: str | None = None
    """Why the camera is offline, as text for users."""


def make_offline_frame(scene: SceneSettings, cause: str = CONNECTING_CAUSE) -> LiveFrame:
    """Return a frame in which every zone of `scene` is offline now, because of `cause`."""
    now_s = time.time()
    measurements = FrameMeasurements(
        now_s,
        DEFAULT_ASPECT,
        view_id=0,
        speed_unit=scene.speed_unit,
        measurements=tuple(
            Measurement(zone, MeasurementStatus.OFFLINE) for zone in scene.zone_names
        ),
        moving_bodies=NO_MOVING_BODIES,
        zone_membership=np.zeros((len(scene.zone_names), 0), np.bool_),
        lines=tuple(LineMeasurement(line, 0, 0) for line in scene.lines),
    )
    return LiveFrame(measurements, None, now_s, cause)


class LiveCamera(ABC):
    """What the web layer sees of a camera, for as long as its name is in the config.

    `group`, `scene` and `privacy_mode` change on a reload. `removed` is set when the camera stops.
    """

    def __init__(
        self,
        name: str,
        group: str,
        scene: SceneSettings,
        privacy_mode: PrivacyMode,
        initial_frame: LiveFrame,
    ) -> None:
        self.name = name
        self.group = group
        self.scene = scene
        self.privacy_mode = privacy_mode
        self.latest_frame = initial_frame
        """The latest measurements, without moving bodies. Getting its image may block."""
        self.open_events: tuple[Event, ...] = ()
        self.armed_zones: frozenset[str] = frozenset()
        """The zones in which a change would raise an event."""
        self.removed = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._subscribers: set[asyncio.Queue[Event]] = set()

    @abstractmethod
    async def wait_for_next_frame(
        self, previous_frame: LiveFrame | None, max_width: int
    ) -> LiveFrame:
        """Return the latest frame once it is not `previous_frame`, skipping any in between.

        It has its moving bodies and, unless `max_width` is 0, an image at most that wide.
        """

    @abstractmethod
    def get_partial_map_slice(self) -> MapSlice | None:
        """Return the map slice that is still accumulating, which the store lacks. May block."""

    def publish_events(self, events: Sequence[Event], open_events: tuple[Event, ...]) -> None:
        """Send `events` to the subscribers, and replace `open_events`. Thread-safe."""
        self.open_events = open_events
        for event in events:
            self._loop.call_soon_threadsafe(self._broadcast_event, event)

    @contextmanager
    def subscribe_events(self) -> Iterator[asyncio.Queue[Event]]:
        """Provide a queue that receives this camera's event revisions until the context exits."""
        queue: asyncio.Queue[Event] = asyncio.Queue(MAX_QUEUED_EVENTS)
        self._subscribers.add(queue)
        try:
            yield queue
        finally:
            self._subscribers.remove(queue)

    def _broadcast_event(self, event: Event) -> None:
        for queue in self._subscribers:
            if queue.full():
                queue.get_nowait()
            queue.put_nowait(event)
