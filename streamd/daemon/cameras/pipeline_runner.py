"""Runs one camera's pipeline, and passes each result to the main process."""

import logging
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from streamd.core.arrays import Image
from streamd.core.event import Event, EventState
from streamd.core.map_slice import MapSlice
from streamd.core.status import UnreliableReason
from streamd.daemon.cameras import pipeline_time
from streamd.daemon.cameras.clock import to_steady_time
from streamd.daemon.cameras.live import LiveFrame
from streamd.daemon.cameras.messages import CameraAssignment, MainProcess
from streamd.daemon.cameras.output import CameraOutput
from streamd.daemon.cameras.services import CameraServices
from streamd.daemon.storage.media import Snapshot
from streamd.pipeline.analysis_settings import AnalysisSettings
from streamd.pipeline.pipeline import Pipeline, PipelineResult
from streamd.pipeline.settings import SceneSettings
from streamd.pipeline.similarity.descriptor import MotionRecorder
from streamd.video.overlay.draw import draw_overlay
from streamd.video.overlay.encode import encode_jpeg
from streamd.video.overlay.privacy import apply_privacy_mode
from streamd.video.packets import SourceFrame

logger = logging.getLogger(__name__)

STATE_SAVE_INTERVAL_S = 15.0
SNAPSHOT_WIDTH_PX = 960
DESCRIPTOR_WINDOW_S = 10.0
"""An event's similarity descriptor covers this time before its detection."""


class PipelineRunner:
    """Owns one camera's pipeline and its side effects. Not thread-safe.

    Until `configure` first succeeds, a placeholder pipeline without zones stands in. It raises the
    camera events that `assignment` enables, and never overwrites the camera's saved state.

    Times are passed in as steady time, and published as Unix time.
    """

    def __init__(
        self,
        assignment: CameraAssignment,
        output: CameraOutput,
        services: CameraServices,
        request_clip: Callable[[Event], None],
    ) -> None:
        self.settings: AnalysisSettings | None = None
        """The settings of the current pipeline; None for the placeholder."""
        self.privacy_mode = assignment.config.analysis.pictures
        self._output = output
        self._name, self._counters = assignment.name, assignment.counters
        self._saved_state, self._stored_events = assignment.saved_state, assignment.open_events
        self._services, self._main_process = services, services.main_process
        self._time = pipeline_time.PipelineTime()
        self._request_clip = request_clip
        self._motion_recorder = MotionRecorder(DESCRIPTOR_WINDOW_S)
        self._untracked_events: tuple[Event, ...] | None = None
        """The open events of a previous run, while its pipeline cannot be built."""
        # Random phase, so that cameras that start together do not all save at the same time.
        self._last_save_s = time.monotonic() - random.uniform(0, STATE_SAVE_INTERVAL_S)
        camera_alerts = assignment.config.analysis.alerts.model_copy(update={"zones": {}})
        self._pipeline = Pipeline(self._name, SceneSettings(), camera_alerts)

    def configure(self, settings: AnalysisSettings) -> None:
        """Replace the pipeline with one built from `settings`, carrying over its learned state.

        If the new pipeline cannot be built, the exception propagates and the current one stays.
        """
        self._time.clock_offset_s = self._services.clock_offset_s
        try:
            pipeline = self._build_pipeline(settings)
        except Exception:
            if self.settings is None:
                self._mark_stored_events_unknown()
            raise
        previous_pipeline, self._pipeline, self.settings = self._pipeline, pipeline, settings
        had_untracked_events, self._untracked_events = bool(self._untracked_events), None
        self._saved_state, open_events = None, self._list_open_events()
        if had_untracked_events:
            self._save_state(list(open_events))
        self._main_process.send(MainProcess.adopt_open_events, self._name, open_events)
        self._flush_map(previous_pipeline)

    def process_frame(self, frame: SourceFrame, received_s: float) -> bool:
        """Measure `frame`, which was received at `received_s`; return False for a duplicate."""
        frame.time_s -= self._time.steady_offset_s
        if frame.observation:
            result: PipelineResult | None = self._pipeline.process_observation(
                replace(frame.observation, time_s=frame.time_s)
            )
        else:
            result = self._pipeline.process_frame(frame.to_frame())
        if result is not None:
            self._publish_result(result, frame.to_bgr, received_s)
        return result is not None

    def report_offline(self, time_s: float, cause: str) -> None:
        """Publish that the camera is offline at `time_s` because of `cause`."""
        result = self._pipeline.report_offline(time_s - self._time.steady_offset_s, cause)
        self._publish_result(result, None, to_steady_time(time.monotonic()), cause)

    def report_unreliable(self, time_s: float, reason: UnreliableReason) -> None:
        """Publish that nothing is measured at `time_s` because of `reason`."""
        result = self._pipeline.report_unreliable(time_s - self._time.steady_offset_s, reason)
        self._publish_result(result, None, to_steady_time(time.monotonic()))

    def list_armed_zones(self) -> frozenset[str]:
        """Return the zones in which a change would raise an event."""
        zone_names = self.settings.zone_names if self.settings else ()
        return frozenset(filter(self._pipeline.detector.is_armed, zone_names))

    def copy_partial_map_slice(self) -> MapSlice | None:
        """Return the map slice that is still accumulating."""
        return self._time.convert_map_slice(self._pipeline.map_accumulator.copy_current_slice())

    def close(self) -> None:
        """Pass the partial map slice and the pipeline's state to the store."""
        self._flush_map(self._pipeline)
        self._save_state([])

    def _build_pipeline(self, settings: AnalysisSettings) -> Pipeline:
        executor = self._services.count_executor
        pipeline = Pipeline(self._name, settings, settings.alerts, executor)
        try:
            state = self._pipeline.dump_state() if self.settings else self._load_stored_state()
            if state is not None:
                pipeline.load_state(state)
        except Exception:
            self._counters.failures += 1
            fields = {"camera": self._name}
            logger.exception("Cannot load the saved state; relearning the baselines", extra=fields)
            return Pipeline(self._name, settings, settings.alerts, executor)
        return pipeline

    def _load_stored_state(self) -> dict[str, Any] | None:
        state = self._saved_state and dict(self._saved_state)
        if state and (clock_state := state.pop(pipeline_time.STATE_KEY, None)):
            self._time.load_state(clock_state, to_steady_time(time.monotonic()))
        return state

    def _mark_stored_events_unknown(self) -> None:
        """Revise the events that a previous run left open, since the placeholder tracks none."""
        if self._untracked_events is not None:
            return
        self._untracked_events = tuple(
            replace(event, state=EventState.UNKNOWN) for event in self._stored_events
        )
        # The revision number stays, because the saved state continues from it.
        self._save_state(list(self._untracked_events))

    def _list_open_events(self) -> tuple[Event, ...]:
        tracked_events = map(self._time.convert_event, self._pipeline.detector.open_events)
        return (*tracked_events, *(self._untracked_events or ()))

    def _flush_map(self, pipeline: Pipeline) -> None:
        if map_slice := self._time.convert_map_slice(pipeline.map_accumulator.flush()):
            self._main_process.send(MainProcess.add_map_slice, self._name, map_slice)

    def _publish_result(
        self,
        result: PipelineResult,
        get_color_image: Callable[[int], Image] | None,
        received_s: float,
        offline_cause: str | None = None,
    ) -> None:
        clock_offset_s = self._services.clock_offset_s
        has_clock_stepped = clock_offset_s != self._time.clock_offset_s
        self._time.clock_offset_s = clock_offset_s
        self._motion_recorder.add_frame(result.frame_measurements)
        result = self._time.convert_result(result)
        live_frame = LiveFrame(
            result.frame_measurements, get_color_image, received_s + clock_offset_s, offline_cause
        )
        self._counters.record_result(result)
        if result.events or time.monotonic() - self._last_save_s > STATE_SAVE_INTERVAL_S:
            self._record_events(result.events, live_frame)
        if has_clock_stepped:
            # Open events are dated by the new clock, so that their durations stay right.
            self._save_state(list(self._list_open_events()))
        self._output.publish_frame(live_frame)
        if result.map_slice is not None:
            self._main_process.send(MainProcess.add_map_slice, self._name, result.map_slice)

    def _save_state(
        self,
        events: list[Event],
        snapshots: Mapping[str, Snapshot] | None = None,
        descriptors: Mapping[str, bytes] | None = None,
    ) -> None:
        """Save the pipeline's state, `events`, their media and notifications in one transaction."""
        self._last_save_s = time.monotonic()
        state = None
        if self.settings:
            clock_state = self._time.dump_state(to_steady_time(self._last_save_s))
            state = self._pipeline.dump_state() | {pipeline_time.STATE_KEY: clock_state}
        open_events = self._list_open_events()
        self._main_process.send(
            MainProcess.save_state, self._name, state, events, open_events, snapshots, descriptors
        )

    def _record_events(self, events: list[Event], live_frame: LiveFrame) -> None:
        new_events = [event for event in events if event.revision == 0 and event.kind.is_crowd]
        snapshots: dict[str, Snapshot] = {}
        descriptors: dict[str, bytes] = {}
        try:
            if new_events:
                snapshot = self._create_snapshot(live_frame)
                snapshots = {event.id: snapshot for event in new_events}
            for event in new_events:
                if descriptor := self._motion_recorder.compute_descriptor(event.zone):
                    descriptors[event.id] = descriptor
        except Exception:
            self._counters.failures += 1
            fields = {"camera": self._name}
            logger.exception("Saving an event without its snapshot or descriptor", extra=fields)
        self._save_state(events, snapshots, descriptors)
        for event in events:
            fields = {key: getattr(event, key) for key in ("camera", "zone", "kind", "state", "id")}
            logger.info(event.summary, extra=fields)
        for event in new_events:
            self._request_clip(event)

    def _create_snapshot(self, live_frame: LiveFrame) -> Snapshot:
        privacy_mode, measurements = self.privacy_mode, live_frame.measurements
        scene = self.settings or SceneSettings()
        image = apply_privacy_mode(
            live_frame.get_color_image, SNAPSHOT_WIDTH_PX, measurements.aspect, privacy_mode
        )
        image = draw_overlay(image, measurements, scene.zones, lines=scene.lines)
        return Snapshot(encode_jpeg(image), privacy_mode)
