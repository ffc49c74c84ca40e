"""The pipeline from a frame or an observation to measurements and events. It does no I/O."""

from typing import Any

from streamd.core.event import Event
from streamd.core.frame import Frame
from streamd.core.map_slice import MapSlice
from streamd.core.measurement import FrameMeasurements
from streamd.core.points import Observation, PeopleCount
from streamd.core.record import record
from streamd.core.saved_state import StateSchema
from streamd.core.status import MeasurementStatus, UnreliableReason
from streamd.pipeline.counting.counter import PeopleCounter, SharedExecutor
from streamd.pipeline.detection.detector import EventDetector
from streamd.pipeline.detection.settings import AlertSettings
from streamd.pipeline.measurement.map_accumulator import MapAccumulator
from streamd.pipeline.measurement.measurer import CrowdMeasurer
from streamd.pipeline.settings import SceneSettings, Subject
from streamd.pipeline.tracking.extractor import MotionExtractor


@record
class PipelineResult:
    """The pipeline's output for one frame."""

    frame_measurements: FrameMeasurements
    events: list[Event]
    map_slice: MapSlice | None
    """A slice of the collective map, when one has just been finished."""


class _PipelineState(StateSchema):
    """The saved state of the three stages, each with its own schema and version."""

    observer: dict[str, Any]
    meter: dict[str, Any]
    detector: dict[str, Any]


class Pipeline:
    """Motion extraction, measurement, event detection and map accumulation for one camera."""

    def __init__(
        self,
        camera: str,
        scene: SceneSettings,
        alerts: AlertSettings,
        executor: SharedExecutor | None = None,
    ) -> None:
        """People are counted on `executor`, or without one inline, which is deterministic."""
        self._scene, self._executor = scene, executor
        self._counter: PeopleCounter | None = None
        self._count: PeopleCount | None = None
        self._motion_extractor = MotionExtractor(scene)
        self._measurer = CrowdMeasurer(scene)
        calibration_key = (
            scene.model_dump_json(include={"calibration", "camera_height", "subject"})
            if scene.calibration
            else ""
        )
        self.detector = EventDetector(camera, alerts, scene.zones, calibration_key)
        self.map_accumulator = MapAccumulator()

    def process_frame(self, frame: Frame) -> PipelineResult | None:
        """Run all stages on `frame`; return None if it duplicates the previous frame."""
        observation = self._motion_extractor.process_frame(frame)
        if observation is None:
            return None
        if self._scene.subject is Subject.PEOPLE:
            observation = observation.replace_count(self._update_count(frame, observation))
        return self.process_observation(observation)

    def process_observation(self, observation: Observation) -> PipelineResult:
        """Run the stages after motion extraction on `observation`."""
        return self._build_result(self._measurer.measure(observation))

    def report_offline(self, time_s: float, cause: str) -> PipelineResult:
        """Record that the camera is offline at `time_s`; `cause` goes into the event summary."""
        return self._build_result(
            self._measurer.report_unmeasured(time_s, MeasurementStatus.OFFLINE), cause
        )

    def report_unreliable(self, time_s: float, reason: UnreliableReason) -> PipelineResult:
        """Record that the camera is connected at `time_s` but cannot be measured, for `reason`."""
        return self._build_result(
            self._measurer.report_unmeasured(time_s, MeasurementStatus.UNRELIABLE, reason)
        )

    def dump_state(self) -> dict[str, Any]:
        """Return the learned scene state and the open events as JSON values."""
        return _PipelineState(
            observer=self._motion_extractor.dump_state(),
            meter=self._measurer.dump_state(),
            detector=self.detector.dump_state(),
        ).model_dump()

    def load_state(self, state: dict[str, Any]) -> None:
        """Load the output of `dump_state`; raise InputError if `state` is invalid or newer."""
        stages = _PipelineState.parse_state(state, "pipeline state")
        self._motion_extractor.load_state(stages.observer)
        self._measurer.load_state(stages.meter)
        self.detector.load_state(stages.detector)

    def _update_count(self, frame: Frame, observation: Observation) -> PeopleCount | None:
        if self._counter is None:
            self._counter = PeopleCounter(self._scene, self._executor)
        count = self._counter.update(frame.luma, observation)
        if count is not None and count is not self._count:
            self._motion_extractor.report_count(count.total, count.mean_width)
        self._count = count
        return count

    def _build_result(
        self, measured: FrameMeasurements, cause: str | None = None
    ) -> PipelineResult:
        return PipelineResult(
            measured, self.detector.update(measured, cause), self.map_accumulator.add(measured)
        )
