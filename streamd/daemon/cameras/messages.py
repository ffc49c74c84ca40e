"""What a worker process and the main process tell each other about cameras."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from streamd.core.event import Event
from streamd.core.map_slice import MapSlice
from streamd.core.measurement import FrameMeasurements
from streamd.core.privacy import PrivacyMode
from streamd.daemon.cameras.counters import CameraCounters
from streamd.daemon.cameras.lifecycle import CameraStatus
from streamd.daemon.cameras.live import CONNECTING_CAUSE, LiveFrame
from streamd.daemon.config.schema import CameraConfig
from streamd.daemon.storage.media import Snapshot


@dataclass(frozen=True, slots=True)
class CameraAssignment:
    """Everything that a worker needs to start a camera, or to continue it after another worker."""

    name: str
    config: CameraConfig
    counters: CameraCounters
    saved_state: dict[str, Any] | None = None
    open_events: tuple[Event, ...] = ()
    """The camera's open events in the store."""
    offline_cause: str = CONNECTING_CAUSE
    """Shown until the first packet arrives."""
    connect_delay_s: float = 0.0


@dataclass(frozen=True, slots=True)
class CameraReport:
    """A camera's current state, and its results since the previous report."""

    status: CameraStatus
    counters: CameraCounters
    armed_zones: frozenset[str]
    latest_frame: LiveFrame
    """Without its image and its moving bodies."""
    has_image: bool
    history: list[FrameMeasurements]
    """The measurements of every frame, without moving bodies."""


@dataclass(frozen=True, slots=True)
class WorkerReport:
    """The periodic report of a worker."""

    pid: int
    totals: Counter[str]
    """Counters since the worker started, which the metrics sum over all workers."""
    queued_head_counts: int
    cameras: dict[str, CameraReport]


class MainProcess(Protocol):
    """The methods that a worker calls in the main process. `camera` is a camera's name."""

    def apply_report(self, report: WorkerReport) -> None:
        """Show the state in `report`, and add its measurements to the history."""

    def save_state(
        self,
        camera: str,
        state: dict[str, Any] | None,
        events: Sequence[Event],
        open_events: tuple[Event, ...],
        snapshots: Mapping[str, Snapshot] | None,
        descriptors: Mapping[str, bytes] | None,
    ) -> None:
        """Save the pipeline's `state`, `events`, their media and notifications in one transaction.

        If there are `events`, viewers then get them and the camera's `open_events`.
        """

    def adopt_open_events(self, camera: str, open_events: tuple[Event, ...]) -> None:
        """Show the `open_events` of a new pipeline, and end the camera's other open events."""

    def add_map_slice(self, camera: str, map_slice: MapSlice) -> None:
        """Store a finished `map_slice`."""

    def attach_clip(
        self, camera: str, event_id: str, privacy_mode: PrivacyMode, clip: bytes
    ) -> None:
        """Store the MP4 `clip` of an event, which was recorded under `privacy_mode`."""
