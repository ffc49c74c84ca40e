"""The event detector's learned state, and the schema of its saved form.

The field names of the `_Stored*` models are the stored keys, and never follow a Python rename. A
field maps to the runtime attribute of the same name, or to the one that `_Attribute` gives.
"""

from collections import deque
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, ClassVar

from streamd.core.arrays import FloatArray
from streamd.core.event import Event, EventKind, EventState, Severity
from streamd.core.points import SpeedUnit
from streamd.core.saved_state import StateSchema, VersionedState, make_grid_codec
from streamd.errors import InputError
from streamd.pipeline.detection.camera_faults import CameraFaultDetector, FaultDebouncer
from streamd.pipeline.detection.counterflow import CounterflowDetector
from streamd.pipeline.detection.crowded import CrowdedDetector
from streamd.pipeline.detection.order import OrderChangeDetector, ShiftTest
from streamd.pipeline.detection.recurrence import PastChange, RecurrenceFilter
from streamd.pipeline.detection.rigid_objects import GRID_SHAPE, RigidObjectDetector
from streamd.pipeline.detection.running import AbsoluteRunTest
from streamd.pipeline.detection.sample import Change, Region
from streamd.pipeline.detection.sensitivity import SensitivitySweep
from streamd.pipeline.detection.stall import FreeFlowReference, StallDetector
from streamd.pipeline.detection.state_migrations import MIGRATIONS
from streamd.pipeline.detection.statistics import Cusum, DecayingQuantile, RollingMedian
from streamd.pipeline.detection.surge import SurgeDetector
from streamd.pipeline.detection.threshold import ThresholdMonitor
from streamd.pipeline.detection.turbulence import TurbulenceDetector
from streamd.pipeline.detection.zone import ZoneMonitor


@dataclass(slots=True)
class DetectorState:
    """All that an EventDetector has learned about one camera."""

    camera: CameraFaultDetector = field(default_factory=CameraFaultDetector)
    zones: dict[str, ZoneMonitor] = field(default_factory=dict)
    rigid_objects: RigidObjectDetector = field(default_factory=RigidObjectDetector)
    view_id: int | None = None
    speed_unit: SpeedUnit | None = None
    calibration_key: str | None = None
    last_reliable_s: float | None = None
    """The time of the last reliable measurement."""


def dump_detector_state(state: DetectorState, open_events: tuple[Event, ...]) -> dict[str, Any]:
    """Return `state` and `open_events` as JSON values."""
    return _SavedDetector(
        version=_SavedDetector.VERSION,
        memory=_convert_to_stored(state),
        events=_convert_to_stored(list(open_events)),
    ).to_json()


def load_detector_state(saved_state: dict[str, Any]) -> tuple[DetectorState, list[Event]]:
    """Invert `dump_detector_state`; raise InputError if `saved_state` is invalid or newer."""
    for version, migrate_state in MIGRATIONS.items():
        if saved_state.get("version") == version:
            try:
                saved_state = migrate_state(saved_state)
            except (AttributeError, KeyError, OverflowError, TypeError) as error:
                raise InputError(
                    f"The saved alert state of version {version} is invalid: {error!r}"
                ) from error
    saved = _SavedDetector.parse_state(saved_state, "alert state")
    return _convert_to_runtime(saved.memory), _convert_to_runtime(saved.events)


@dataclass(frozen=True, slots=True)
class _Attribute:
    """Field metadata: the name of the runtime attribute, where it differs from the stored key."""

    name: str


class _StoredObject(StateSchema):
    """The stored form of the dataclass `runtime_type`."""

    runtime_type: ClassVar[type]
    attribute_names: ClassVar[dict[str, str]]
    """By stored key."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        cls.attribute_names = {
            key: next((item.name for item in info.metadata if isinstance(item, _Attribute)), key)
            for key, info in cls.model_fields.items()
        }
        runtime_names = {attribute.name for attribute in fields(cls.runtime_type)}
        if unmatched := runtime_names ^ set(cls.attribute_names.values()):
            raise TypeError(f"{cls.__name__} does not match its runtime type: {sorted(unmatched)}")
        _SCHEMAS[cls.runtime_type] = cls


_SCHEMAS: dict[type, type[_StoredObject]] = {}


def _convert_to_stored(value: Any) -> Any:
    if schema := _SCHEMAS.get(type(value)):
        names = schema.attribute_names
        return {key: _convert_to_stored(getattr(value, name)) for key, name in names.items()}
    if isinstance(value, dict):
        return {key: _convert_to_stored(item) for key, item in value.items()}
    return [_convert_to_stored(item) for item in value] if isinstance(value, list) else value


def _convert_to_runtime(value: Any) -> Any:
    if isinstance(value, _StoredObject):
        names = value.attribute_names
        return value.runtime_type(**{names[key]: _convert_to_runtime(item) for key, item in value})
    if isinstance(value, dict):
        return {key: _convert_to_runtime(item) for key, item in value.items()}
    return [_convert_to_runtime(item) for item in value] if isinstance(value, list) else value


class _StoredRollingMedian(_StoredObject):
    runtime_type = RollingMedian

    span_s: Annotated[float, _Attribute("window_s")]
    samples: deque[tuple[float, float]]
    clock_s: float
    refreshed_s: float
    level: float | None


class _StoredQuantile(_StoredObject):
    runtime_type = DecayingQuantile

    quantile: float
    weights: Annotated[dict[int, float], _Attribute("weights_s")]
    pending_s: Annotated[float, _Attribute("since_refresh_s")]
    seen_s: Annotated[float, _Attribute("total_s")]
    level: float | None


class _StoredCusum(_StoredObject):
    runtime_type = Cusum

    evidence: float
    since_s: Annotated[float, _Attribute("onset_s")]


class _StoredChange(_StoredObject):
    runtime_type = Change

    kind: EventKind
    onset_s: float
    before: dict[str, float]
    after: dict[str, float]
    region: Region | None
    summary: str
    traits: Annotated[dict[str, float], _Attribute("features")]
    fading_s: Annotated[float, _Attribute("below_threshold_s")]
    age_s: float
    severity: Severity | None
    suppressed_reason: str | None
    min_sensitivity: float | None
    event_id: str | None
    notified_features: dict[str, float]
    notified_age_s: float


class _StoredSweep(_StoredObject):
    runtime_type = SensitivitySweep

    evidence_by_step: list[float]
    min_sensitivity: float | None


class _StoredThreshold(_StoredObject):
    runtime_type = ThresholdMonitor

    cusum: _StoredCusum
    change: _StoredChange | None


class _StoredAbsoluteRun(_StoredObject):
    runtime_type = AbsoluteRunTest

    cusum: _StoredCusum
    calm_s: float


class _StoredSurge(_StoredObject):
    runtime_type = SurgeDetector

    recent: Annotated[_StoredRollingMedian, _Attribute("short_term")]
    usual: Annotated[_StoredQuantile, _Attribute("long_term")]
    cusum: _StoredCusum
    smoothed: Annotated[float, _Attribute("smoothed_speed")]
    speed: Annotated[float, _Attribute("prior_median_speed")]
    building: Annotated[bool, _Attribute("is_pending")]
    slowed_s: float
    absolute: _StoredAbsoluteRun
    sweep: _StoredSweep
    change: _StoredChange | None


class _StoredFlow(_StoredObject):
    runtime_type = FreeFlowReference

    time_s: float
    speed: float
    heads: Annotated[float, _Attribute("person_count")]
    age_s: float
    dissolved: Annotated[bool, _Attribute("is_disordered")]
    is_run: bool


class _StoredStall(_StoredObject):
    runtime_type = StallDetector

    free_speed: _StoredQuantile
    footprint: Annotated[_StoredQuantile, _Attribute("occupancy_per_person")]
    flow: Annotated[_StoredFlow | None, _Attribute("reference")]
    cusum: _StoredCusum
    speed: Annotated[float, _Attribute("smoothed_speed")]
    latest_speed: float
    lagging_speed: float
    heads: Annotated[float, _Attribute("person_count")]
    directed: Annotated[float, _Attribute("flow_score")]
    hold_off_s: float
    sweep: _StoredSweep
    change: _StoredChange | None


class _StoredShiftTest(_StoredObject):
    runtime_type = ShiftTest

    baseline: _StoredRollingMedian
    margin: Annotated[float, _Attribute("margin_factor")]
    evidence: Annotated[float, _Attribute("evidence_threshold_s")]
    rise: _StoredCusum
    fall: _StoredCusum


class _StoredOrder(_StoredObject):
    runtime_type = OrderChangeDetector

    scales: Annotated[list[_StoredShiftTest], _Attribute("shift_tests")]
    stray: Annotated[_StoredQuantile, _Attribute("noise_level")]
    bodies: Annotated[float, _Attribute("person_count")]
    smoothed: Annotated[float, _Attribute("smoothed_phi")]
    absent_s: Annotated[float, _Attribute("no_crowd_s")]
    still_s: Annotated[float, _Attribute("no_progress_s")]
    waited_s: Annotated[float, _Attribute("deferred_s")]
    sweep: _StoredSweep
    change: _StoredChange | None


class _StoredCrowded(_StoredObject):
    runtime_type = CrowdedDetector

    warning: _StoredThreshold
    critical: _StoredThreshold
    head_count: _StoredThreshold
    occupancy: _StoredThreshold
    before: Annotated[float | None, _Attribute("prior_occupancy")]


class _StoredTurbulence(_StoredObject):
    runtime_type = TurbulenceDetector

    monitor: _StoredThreshold
    sweep: _StoredSweep


class _StoredCounterflow(_StoredObject):
    runtime_type = CounterflowDetector

    monitor: _StoredThreshold
    sweep: _StoredSweep


class _StoredPastChange(_StoredObject):
    runtime_type = PastChange

    time_s: float
    place: Annotated[tuple[float, float] | None, _Attribute("center")]
    traits: Annotated[dict[str, float], _Attribute("features")]
    routine: Annotated[bool, _Attribute("was_recurring")]


class _StoredRecurrence(_StoredObject):
    runtime_type = RecurrenceFilter

    precedents: Annotated[dict[EventKind, list[_StoredPastChange]], _Attribute("past_changes")]


class _StoredZone(_StoredObject):
    runtime_type = ZoneMonitor

    name: str
    outline: list[tuple[float, float]]
    surge: _StoredSurge
    stall: _StoredStall
    order: _StoredOrder
    crowded: _StoredCrowded
    turbulence: _StoredTurbulence
    counterflow: _StoredCounterflow
    suppressed_surge: _StoredSurge | None
    other_motion_age_s: float
    routine: Annotated[_StoredRecurrence, _Attribute("recurrence")]


class _StoredFault(_StoredObject):
    runtime_type = FaultDebouncer

    since_s: Annotated[float | None, _Attribute("onset_s")]
    lasted_s: Annotated[float, _Attribute("faulty_s")]
    well_s: Annotated[float, _Attribute("healthy_s")]
    present: Annotated[bool, _Attribute("is_faulty")]


class _StoredCamera(_StoredObject):
    runtime_type = CameraFaultDetector

    offline: _StoredFault
    blind: Annotated[_StoredFault, _Attribute("unreliable")]
    settling_s: Annotated[float, _Attribute("settle_remaining_s")]


class _StoredRigidObjects(_StoredObject):
    runtime_type = RigidObjectDetector

    trodden_s: Annotated[FloatArray, *make_grid_codec(GRID_SHAPE), _Attribute("dwell_time_s")]
    watched_s: Annotated[float, _Attribute("observed_s")]
    missed_s: float
    fast: Annotated[bool, _Attribute("is_vehicle")]


class _StoredDetectorState(_StoredObject):
    runtime_type = DetectorState

    camera: _StoredCamera
    zones: dict[str, _StoredZone]
    vehicles: Annotated[_StoredRigidObjects, _Attribute("rigid_objects")]
    view_id: int | None
    speed_unit: SpeedUnit | None
    calibration_key: str | None
    watched_s: Annotated[float | None, _Attribute("last_reliable_s")]


class _StoredEvent(_StoredObject):
    runtime_type = Event

    id: str
    camera: str
    zone: str
    kind: EventKind
    severity: Severity
    state: EventState
    onset_seconds: float
    detected_seconds: float
    summary: str
    ended_seconds: float | None
    revision: int
    before: dict[str, float]
    after: dict[str, float]
    region: Region | None
    suppressed_reason: str | None
    proposed_routine: bool
    escalation_count: int
    evidence: dict[str, float]


class _SavedDetector(VersionedState):
    VERSION = 3

    memory: _StoredDetectorState
    events: list[_StoredEvent]
