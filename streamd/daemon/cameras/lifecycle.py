"""A camera's life cycle: its states, and the one function that moves between them."""

import math
import time
from dataclasses import dataclass
from enum import Enum, auto


class CameraState(Enum):
    OFFLINE = auto()
    """No packet has arrived since the start, or since the connection was lost."""
    WAITING = auto()
    """Connected, but without a recent measurement."""
    MEASURING = auto()
    """Connected, and frames are being measured."""
    FAILED = auto()
    """Processing raised an exception. The next tick rebuilds the pipeline."""
    SETUP_FAILED = auto()
    """The pipeline could not be built. The camera is reported offline, and each tick retries."""
    SUSPENDED = auto()
    """Disconnected by the load shedder."""
    STOPPED = auto()
    """Removed from the config, or the daemon is exiting. This state is final."""


@dataclass(frozen=True, slots=True)
class CameraStatus:
    """A camera's health. It expires by the monotonic clock, also if its worker stops reporting."""

    last_heartbeat_s: float
    """When its worker last processed a tick for it."""
    up_until_s: float = -math.inf
    measuring_until_s: float = -math.inf
    is_suspended: bool = False

    @property
    def is_up(self) -> bool:
        """Whether the camera is set up and has recently sent a packet."""
        return time.monotonic() < self.up_until_s

    @property
    def is_measuring(self) -> bool:
        """Whether a frame was recently measured."""
        return time.monotonic() < self.measuring_until_s


class Trigger(Enum):
    PACKET_RECEIVED = auto()
    FRAME_MEASURED = auto()
    MEASUREMENT_TIMEOUT = auto()
    CONNECTION_LOST = auto()
    PROCESSING_ERROR = auto()
    SETUP_ERROR = auto()
    PIPELINE_BUILT = auto()
    SUSPEND = auto()
    RESUME = auto()
    STOP = auto()


def get_next_state(state: CameraState, trigger: Trigger) -> CameraState:
    """Return the state that follows `state` on `trigger`.

    A trigger that does not apply leaves the state unchanged. That is routine, because triggers
    come from two threads, and a queued frame may be measured after its camera was suspended.
    """
    match state, trigger:
        case (CameraState.STOPPED, _) | (_, Trigger.STOP):
            return CameraState.STOPPED
        case CameraState.SUSPENDED, Trigger.RESUME:
            return CameraState.WAITING
        case (CameraState.SUSPENDED, _) | (_, Trigger.SUSPEND):
            return CameraState.SUSPENDED
        case CameraState.FAILED | CameraState.SETUP_FAILED, Trigger.PIPELINE_BUILT:
            return CameraState.WAITING
        case (CameraState.SETUP_FAILED, _) | (_, Trigger.SETUP_ERROR):
            return CameraState.SETUP_FAILED
        case _, Trigger.PROCESSING_ERROR:
            return CameraState.FAILED
        case CameraState.OFFLINE, Trigger.PACKET_RECEIVED:
            return CameraState.WAITING
        case CameraState.WAITING, Trigger.FRAME_MEASURED:
            return CameraState.MEASURING
        case CameraState.MEASURING, Trigger.MEASUREMENT_TIMEOUT:
            return CameraState.WAITING
        case CameraState.WAITING | CameraState.MEASURING, Trigger.CONNECTION_LOST:
            return CameraState.OFFLINE
        case _:
            return state
