"""One running camera: a reader thread, a bounded packet queue, and analysis in time slices."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from streamd.core.event import Event
from streamd.core.status import UnreliableReason
from streamd.daemon.cameras.admission import FrameAdmission
from streamd.daemon.cameras.clock import to_steady_time
from streamd.daemon.cameras.lifecycle import CameraState, CameraStatus, Trigger, get_next_state
from streamd.daemon.cameras.live import STALE_AFTER_S, make_offline_frame
from streamd.daemon.cameras.messages import CameraAssignment, CameraReport, MainProcess
from streamd.daemon.cameras.output import CameraOutput
from streamd.daemon.cameras.pipeline_runner import PipelineRunner
from streamd.daemon.cameras.scheduler import SerialTaskQueue
from streamd.daemon.cameras.services import CameraServices
from streamd.daemon.cameras.supervisor import SourceSupervisor
from streamd.daemon.config.schema import CameraConfig
from streamd.video.clips.recorder import ClipRecorder
from streamd.video.decoding.live import ReceivedPacket
from streamd.video.faults import SourceError

logger = logging.getLogger(__name__)

TICK_INTERVAL_S = 0.5
MAX_QUEUED_PACKETS = 256
READER_RESTART_DELAY_S = 5.0
"""Delay before replacing a reader thread that crashed or could not be started."""
_GAP_REPORT_INTERVAL_S = 0.9
"""Minimum interval between status reports while no frame is being measured."""
_STALLED_CAUSE = "the video has stopped"
_SETUP_ERROR_CAUSE = "an internal error prevents its analysis from starting; see the log"
_READER_ERROR_CAUSE = "an internal error stopped its reader; see the log"
_CONNECTED_STATES = (CameraState.WAITING, CameraState.MEASURING, CameraState.FAILED)
_FAILED_STATES = (CameraState.FAILED, CameraState.SETUP_FAILED)


@dataclass(frozen=True, slots=True)
class _Tick:
    queued_s: float
    """Monotonic time, which precedes the arrival of every packet that is queued after it."""


@dataclass(frozen=True, slots=True)
class _ConnectionLost:
    cause: str
    queued_s: float


type _Message = ReceivedPacket | _ConnectionLost | _Tick


class CameraRunner:
    """Connects one camera's source to its pipeline.

    Public methods are called on the worker's analysis thread. An exception in setting up or
    running the camera is logged, counted and reported as a fault of this camera, never raised.
    """

    def __init__(self, assignment: CameraAssignment, services: CameraServices) -> None:
        self.name, self.config = assignment.name, assignment.config
        self.counters = assignment.counters
        self.state = CameraState.OFFLINE
        self._last_heartbeat_s = time.monotonic()
        self._last_packet_s = -math.inf
        self._last_result_s = time.monotonic()
        self._stream_time_updated_s = time.monotonic()
        self._stream_time_s = to_steady_time(self._stream_time_updated_s)
        """The latest steady time given to the pipeline, and the corresponding monotonic time."""
        self._reader_restart_s = math.inf
        self._offline_cause: str | None = assignment.offline_cause
        self._state_lock = threading.Lock()
        self._main_process, self._clip_writer = services.main_process, services.clip_writer
        self._queue = SerialTaskQueue(
            services.scheduler, self._handle_message, self.counters.add_cpu_time
        )
        settings = self.config.analysis
        self._recorder = ClipRecorder(self._clip_writer, settings.pictures)
        self._supervisor: SourceSupervisor | None = None
        self._admission = FrameAdmission(self.counters)
        initial_frame = make_offline_frame(settings, assignment.offline_cause)
        self.output = CameraOutput(initial_frame, services.image_executor)
        self.pipeline_runner = PipelineRunner(assignment, self.output, services, self._request_clip)
        with self._contain_errors(Trigger.SETUP_ERROR):
            self.pipeline_runner.configure(settings)

    @property
    def is_suspended(self) -> bool:
        return self.state is CameraState.SUSPENDED

    @property
    def lag_s(self) -> float:
        """Time that the latest packet spent in the queue; 0 unless the camera is up."""
        return self._admission.lag_s if self.get_status().is_up else 0.0

    def get_status(self) -> CameraStatus:
        """Return the camera's health, which holds for `STALE_AFTER_S` after a packet or result."""
        state = self.state
        return CameraStatus(
            self._last_heartbeat_s,
            self._last_packet_s + STALE_AFTER_S if state in _CONNECTED_STATES else -math.inf,
            self._last_result_s + STALE_AFTER_S if state is CameraState.MEASURING else -math.inf,
            self.is_suspended,
        )

    def build_report(self) -> CameraReport:
        """Return the camera's state, and its measurements since the previous call."""
        return CameraReport(
            self.get_status(),
            self.counters,
            self.pipeline_runner.list_armed_zones(),
            self.output.summarize_latest_frame(),
            self.output.latest_frame.get_color_image is not None,
            self.output.drain_history(),
        )

    def start(self, delay_s: float) -> None:
        """Connect to the source, now or at the first tick after `delay_s`."""
        if delay_s:
            self._reader_restart_s = time.monotonic() + delay_s
        else:
            self._connect()

    def tick(self) -> None:
        """Check for timeouts and retry what has failed. Call every `TICK_INTERVAL_S`."""
        if time.monotonic() >= self._reader_restart_s:
            self._reconnect()
        if len(self._queue) < 2 * MAX_QUEUED_PACKETS:
            self._queue.put(_Tick(time.monotonic()))

    def suspend(self) -> None:
        """Disconnect, because even reading packets only to drop them takes CPU from the others."""
        self._transition(Trigger.SUSPEND)
        self._disconnect()

    def resume(self) -> None:
        """Reconnect after `suspend`. A camera that was online gets `STALE_AFTER_S` to answer."""
        if self._offline_cause is None:
            self._last_packet_s = time.monotonic()
        self._transition(Trigger.RESUME)
        self._connect()

    def configure(self, config: CameraConfig) -> None:
        """Apply a reloaded `config`, reconnecting only if its source settings changed."""
        previous_config, self.config = self.config, config
        self.pipeline_runner.privacy_mode = config.analysis.pictures
        if previous_config.analysis.pictures is not config.analysis.pictures:
            previous_recorder = self._recorder
            self._recorder = ClipRecorder(self._clip_writer, config.analysis.pictures)
            with self._contain_errors(Trigger.PROCESSING_ERROR):
                previous_recorder.flush_pending_clips()
        if previous_config.analysis != config.analysis:
            self._queue.put(_Tick(time.monotonic()))
        if previous_config.source != config.source:
            self._reconnect()

    def stop(self) -> None:
        """Disconnect and save the pipeline's state."""
        self._transition(Trigger.STOP)
        self._disconnect()
        with self._contain_errors(Trigger.PROCESSING_ERROR):
            self.pipeline_runner.close()

    def _transition(self, trigger: Trigger) -> None:
        with self._state_lock:
            self.state = get_next_state(self.state, trigger)

    @contextmanager
    def _contain_errors(self, trigger: Trigger) -> Iterator[None]:
        """Turn an exception into `trigger`, so that it does not end the worker."""
        try:
            yield
        except Exception:
            self.counters.failures += 1
            if self.state not in _FAILED_STATES:
                logger.exception("Analysis failed", extra={"camera": self.name})
            self._transition(trigger)

    @contextmanager
    def _contain_reader_errors(self) -> Iterator[None]:
        """Turn an exception into a lost connection, and schedule a new reader."""
        try:
            yield
        except Exception:
            logger.exception("Reader failed", extra={"camera": self.name})
            self.counters.failures += 1
            self._reader_restart_s = time.monotonic() + READER_RESTART_DELAY_S
            self._queue.put(_ConnectionLost(_READER_ERROR_CAUSE, time.monotonic()))

    def _connect(self) -> None:
        self._reader_restart_s = math.inf
        if self._supervisor:
            self._admission.mark_discontinuity()
        with self._contain_reader_errors():
            self._supervisor = SourceSupervisor(
                self.config.source, self._on_packet, self._on_offline
            )
            run_reader = partial(self._run_reader, self._supervisor)
            threading.Thread(target=run_reader, name=f"read {self.name}", daemon=True).start()

    def _disconnect(self) -> None:
        if self._supervisor:
            self._supervisor.stop()
        with self._contain_errors(Trigger.PROCESSING_ERROR):
            self._recorder.flush_pending_clips()

    def _reconnect(self) -> None:
        if self.state not in (CameraState.SUSPENDED, CameraState.STOPPED):
            self._disconnect()
            self._connect()

    # The following methods run on the reader thread.

    def _run_reader(self, supervisor: SourceSupervisor) -> None:
        with self._contain_reader_errors():
            supervisor.run()

    def _on_packet(self, packet: ReceivedPacket) -> None:
        self._last_packet_s = packet.arrival_s
        self._recorder.add(packet)
        if len(self._queue) >= MAX_QUEUED_PACKETS:
            self._admission.discard_packet(packet)
            self._mark_online()
        else:
            self.counters.queued += packet.has_frame
            self._queue.put(packet)

    def _on_offline(self, error: SourceError) -> None:
        self._recorder.flush_pending_clips()
        self.counters.reconnects += 1
        self._queue.put(_ConnectionLost(str(error), time.monotonic()))

    # The following methods run on the analysis thread. The reader calls `_mark_online` too.

    def _handle_message(self, message: _Message) -> None:
        if self.state is not CameraState.STOPPED:
            with self._contain_errors(Trigger.PROCESSING_ERROR):
                self._dispatch_message(message)

    def _dispatch_message(self, message: _Message) -> None:
        match message:
            case ReceivedPacket():
                self._process_packet(message)
            case _ConnectionLost(cause, queued_s):
                self._mark_offline(cause, queued_s)
            case _Tick(queued_s):
                self._process_tick(queued_s)

    def _process_tick(self, queued_s: float) -> None:
        # A failing camera is not a stuck worker, so the heartbeat precedes anything that can raise.
        self._last_heartbeat_s = time.monotonic()
        settings = self.config.analysis
        if self.state in _FAILED_STATES or settings != self.pipeline_runner.settings:
            with self._contain_errors(Trigger.SETUP_ERROR):
                self.pipeline_runner.configure(settings)
                self._transition(Trigger.PIPELINE_BUILT)
        expects_frames = self.state is CameraState.MEASURING and not self._admission.is_shedding
        timeout_s = STALE_AFTER_S if expects_frames else _GAP_REPORT_INTERVAL_S
        if time.monotonic() - self._last_result_s >= timeout_s:
            self._report_measurement_gap(queued_s)

    def _process_packet(self, packet: ReceivedPacket) -> None:
        if self.state in _FAILED_STATES:
            self._admission.shed_packet(packet)
            return
        self._mark_online()
        if self.is_suspended:
            self._admission.shed_packet(packet)
            return
        for frame in self._admission.admit_packet(packet):
            if 0 <= self._stream_time_s - frame.time_s < STALE_AFTER_S:
                # A gap report has a later timestamp, and the pipeline's time must not go back.
                # Further reports must not advance it, or the frames would never catch up.
                self._stream_time_updated_s = packet.arrival_s
                self._admission.skip_frame(frame)
                continue
            self._stream_time_s, self._stream_time_updated_s = frame.time_s, packet.arrival_s
            if self.pipeline_runner.process_frame(frame, packet.time_s):
                self._last_result_s = time.monotonic()
                self._transition(Trigger.FRAME_MEASURED)
                self.counters.record_analyzed_frame(packet, self._last_result_s)
            else:
                self.counters.repeated += 1

    def _mark_online(self) -> None:
        if self._offline_cause is not None:
            self._offline_cause = None
            fields = {"camera": self.name, "source": self.config.source.redacted_source}
            logger.info("Online", extra=fields)
        if self.state is CameraState.OFFLINE:
            self._transition(Trigger.PACKET_RECEIVED)

    def _mark_offline(self, cause: str, lost_s: float) -> None:
        if cause != self._offline_cause:
            logger.warning("Offline", extra={"camera": self.name, "cause": cause})
        self._offline_cause, self._last_packet_s = cause, -math.inf
        self._transition(Trigger.CONNECTION_LOST)
        self._report_measurement_gap(lost_s)

    def _report_measurement_gap(self, monotonic_s: float) -> None:
        """Tell the pipeline why there is no frame at `monotonic_s`."""
        # The timestamp is extrapolated from the last frame, to stay on the stream's clock.
        elapsed_s = max(monotonic_s - self._stream_time_updated_s, 0.0)
        self._stream_time_s = time_s = self._stream_time_s + elapsed_s
        self._stream_time_updated_s += elapsed_s
        self._last_result_s = time.monotonic()
        self._transition(Trigger.MEASUREMENT_TIMEOUT)
        if self.is_suspended:
            self.pipeline_runner.report_unreliable(time_s, UnreliableReason.OVERLOADED)
        elif self.state is CameraState.SETUP_FAILED:
            self.pipeline_runner.report_offline(time_s, _SETUP_ERROR_CAUSE)
        elif not self.get_status().is_up:
            self.pipeline_runner.report_offline(time_s, self._offline_cause or _STALLED_CAUSE)
        else:
            reason = (
                UnreliableReason.OVERLOADED
                if self._admission.is_shedding
                else UnreliableReason.STARTING
            )
            self.pipeline_runner.report_unreliable(time_s, reason)

    def _request_clip(self, event: Event) -> None:
        arguments = self.name, event.id, self.config.analysis.pictures
        self._recorder.request_clip(
            self._stream_time_s,
            lambda clip: self._main_process.send(MainProcess.attach_clip, *arguments, clip),
        )
