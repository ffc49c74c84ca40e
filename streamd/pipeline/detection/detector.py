"""The event detector of one camera."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamd.core.event import Event, EventState
from streamd.core.measurement import FrameMeasurements
from streamd.core.status import MeasurementStatus
from streamd.pipeline.detection.registry import EventRegistry
from streamd.pipeline.detection.rigid_objects import RigidObjectDetector, find_small_vehicle
from streamd.pipeline.detection.rules import ZoneRules, resolve_zone_rules
from streamd.pipeline.detection.sample import ZoneSample
from streamd.pipeline.detection.settings import AlertSettings
from streamd.pipeline.detection.state import DetectorState, dump_detector_state, load_detector_state
from streamd.pipeline.detection.zone import ZoneMonitor

TICKS_PER_S = 10
"""One frame per tick is examined, so that a higher frame rate costs no more."""
TICK_TOLERANCE = 1e-4
"""In ticks: keeps rounding from moving a frame on a tick boundary into the previous tick."""
SLOW_INTERVAL_S = 0.195
"""The minimum time between the runs of every detector but `surge`: two ticks, less jitter."""
MAX_TICK_S = 1.0
"""The most time for which one frame counts as evidence."""
MAX_RIGID_FRACTION = 0.15
"""A rigid object with more of a zone's moving bodies makes the zone's measurement unusable."""
UNKNOWN_STATE_DELAY_S = 2.0
"""Open events become `unknown` once frames have been unreliable for this long."""
MAX_GAP_S = 300.0
"""After a longer gap, the crowd in view is not the one that the short-term baselines describe."""
HISTORY_INTERVAL_S, HISTORY_LENGTH = 0.5, 6
MIN_HISTORY_AGE_S, MAX_HISTORY_AGE_S = 0.8, 3.0
"""Earlier frames are kept at that interval, and compared with while their age is in this range."""


class EventDetector:
    """Turn the measurements of one camera into event revisions."""

    def __init__(
        self,
        camera: str,
        settings: AlertSettings,
        outlines: Mapping[str, Sequence[Sequence[float]]] | None = None,
        calibration_key: str = "",
    ) -> None:
        """Detect the events that `settings` enables for the camera named `camera`.

        `outlines` holds the zones' polygons. A zone whose polygon differs from the one in a loaded
        state is learned anew, and so are all zones if `calibration_key` differs from the saved one.
        """
        self._camera = camera
        self._calibration_key = calibration_key
        self._settings = settings
        self._outlines = {
            name: [(x, y) for x, y in vertices] for name, vertices in (outlines or {}).items()
        }
        self._rules: dict[str, ZoneRules] = {}
        self._state = DetectorState()
        self._registry = EventRegistry(camera)
        self._time_s: float | None = None
        self._tick = -math.inf
        self._status: MeasurementStatus | None = None
        self._is_reliable = False
        self._history: deque[FrameMeasurements] = deque(maxlen=HISTORY_LENGTH)
        self._slow_dt_s = 0.0

    def update(
        self, frame_measurements: FrameMeasurements, cause: str | None = None
    ) -> list[Event]:
        """Process one frame, and return new event revisions. `cause` is why a camera is offline."""
        now_s, full_frame = frame_measurements.time_s, frame_measurements.measurements[0]
        tick = math.floor(now_s * TICKS_PER_S + TICK_TOLERANCE)
        if tick == self._tick and full_frame.status is self._status:
            return []
        dt_s = 0.0 if self._time_s is None else max(now_s - self._time_s, 0.0)
        self._time_s, self._tick, self._status = now_s, tick, full_frame.status
        if not self._rules:
            self._reconcile_zones(frame_measurements)
        was_reliable = self._is_reliable
        self._is_reliable = full_frame.status not in (
            MeasurementStatus.UNRELIABLE,
            MeasurementStatus.OFFLINE,
        )
        if self._is_reliable:
            self._handle_discontinuity(frame_measurements)
        self._state.camera.update(self._registry, self._settings, full_frame, now_s, dt_s, cause)
        if self._is_reliable:
            max_dt_s = MAX_TICK_S if was_reliable else 1 / TICKS_PER_S
            self._update_zones(frame_measurements, min(dt_s, max_dt_s))
        elif (
            full_frame.status is MeasurementStatus.OFFLINE
            or self._compute_gap_s(now_s) >= UNKNOWN_STATE_DELAY_S
        ):
            self._mark_events_unknown()
        return self._registry.drain_revisions()

    def is_armed(self, zone: str) -> bool:
        """Return whether `zone` has a baseline and the latest frame was reliable."""
        monitor = self._state.zones.get(zone)
        return self._is_reliable and monitor is not None and monitor.surge.is_armed

    @property
    def open_events(self) -> tuple[Event, ...]:
        """The events that have not ended, with state `open` or `unknown`."""
        return self._registry.open_events

    def dump_state(self) -> dict[str, Any]:
        """Return the baselines, routines and open events as JSON values."""
        return dump_detector_state(self._state, self._registry.open_events)

    def load_state(self, state: dict[str, Any]) -> None:
        """Load the output of `dump_state`; raise InputError if `state` is invalid or newer."""
        self._state, events = load_detector_state(state)
        self._registry = EventRegistry(self._camera, events)
        self._rules, self._time_s, self._tick, self._is_reliable = {}, None, -math.inf, False

    def _reconcile_zones(self, frame_measurements: FrameMeasurements) -> None:
        """Reconcile the loaded state with the current zones and settings."""
        settings, loaded_zones, zones = self._settings, self._state.zones, {}
        for name in (measurement.zone for measurement in frame_measurements.measurements):
            self._rules[name] = resolve_zone_rules(settings, name)
            outline = self._outlines.get(name, [])
            is_unchanged = name in loaded_zones and loaded_zones[name].outline == outline
            zones[name] = loaded_zones[name] if is_unchanged else ZoneMonitor(name, outline)
        self._state.zones = zones
        for event in self._registry.open_events:
            is_crowd = event.kind.is_crowd
            kinds = settings.get_kinds(event.zone) if is_crowd else settings.kinds
            if is_crowd and (
                event.zone not in zones or zones[event.zone] is not loaded_zones.get(event.zone)
            ):
                self._registry.close_as_unknown(
                    event, frame_measurements.time_s, "its zone was changed or removed"
                )
            elif event.kind not in kinds:
                self._registry.close_as_unknown(
                    event, frame_measurements.time_s, "its kind was turned off"
                )
        for name, zone in zones.items():
            for change in zone.drop_changes_without_limit(self._rules[name]):
                if stale_event := self._registry.get_event_by_id(change.event_id):
                    self._registry.close_as_unknown(
                        stale_event, frame_measurements.time_s, "its limit was removed"
                    )

    def _handle_discontinuity(self, frame_measurements: FrameMeasurements) -> None:
        state, now_s = self._state, frame_measurements.time_s
        has_moved = state.view_id not in (None, frame_measurements.view_id)
        has_new_unit = state.speed_unit not in (None, frame_measurements.speed_unit)
        if has_moved or has_new_unit or state.calibration_key not in (None, self._calibration_key):
            self._mark_events_unknown()
            reason = "the camera moved" if has_moved else "the calibration changed"
            for event in self._registry.open_events:
                if event.kind.is_crowd:
                    self._registry.close_as_unknown(event, now_s, reason)
            state.zones = {
                name: ZoneMonitor(name, zone.outline) for name, zone in state.zones.items()
            }
            state.rigid_objects = RigidObjectDetector()
            if has_moved:
                state.camera.handle_view_change(self._registry, self._settings, now_s)
        elif self._compute_gap_s(now_s) > MAX_GAP_S:
            for zone in state.zones.values():
                zone.handle_gap()
        state.view_id, state.speed_unit = frame_measurements.view_id, frame_measurements.speed_unit
        state.calibration_key, state.last_reliable_s = self._calibration_key, now_s

    def _update_zones(self, frame_measurements: FrameMeasurements, dt_s: float) -> None:
        now_s = frame_measurements.time_s
        if not self._history or abs(now_s - self._history[-1].time_s) >= HISTORY_INTERVAL_S:
            self._history.append(frame_measurements)
        earlier_bodies = [
            past.moving_bodies
            for past in self._history
            if MIN_HISTORY_AGE_S <= now_s - past.time_s <= MAX_HISTORY_AGE_S
        ]
        self._slow_dt_s += dt_s
        slow_dt_s = self._slow_dt_s if self._slow_dt_s >= SLOW_INTERVAL_S else 0.0
        self._slow_dt_s -= slow_dt_s
        rigid_objects, object_mask = self._state.rigid_objects, None
        # In trajectories every point is an individual, and simulated ones may all have one speed.
        if frame_measurements.from_video and (slow_dt_s or rigid_objects.is_vehicle):
            object_mask = rigid_objects.find_object(frame_measurements, slow_dt_s)
        is_person = frame_measurements.moving_bodies.is_person
        # A slow object is not excluded: it cannot cause a surge, and it may be people.
        has_large_vehicle = object_mask is not None and rigid_objects.is_vehicle
        vehicle_mask = object_mask if has_large_vehicle else find_small_vehicle(frame_measurements)
        if vehicle_mask is not None:
            is_person = ~vehicle_mask if is_person is None else is_person & ~vehicle_mask
        for measurement, zone_mask in zip(
            frame_measurements.measurements, frame_measurements.zone_membership, strict=True
        ):
            has_rigid_object = object_mask is not None and bool(
                np.count_nonzero(zone_mask & object_mask)
                > MAX_RIGID_FRACTION * np.count_nonzero(zone_mask)
            )
            person_mask = zone_mask if is_person is None else zone_mask & is_person
            speeds = frame_measurements.moving_bodies.speeds[person_mask]
            speeds.sort()
            sample = ZoneSample(
                frame_measurements,
                earlier_bodies,
                measurement,
                dt_s,
                self._rules[measurement.zone],
                person_mask,
                zone_mask ^ person_mask,
                speeds,
                has_vehicle=has_rigid_object and rigid_objects.is_vehicle,
                has_rigid_object=has_rigid_object,
            )
            slow_sample = sample._replace(dt_s=slow_dt_s) if slow_dt_s else None
            self._state.zones[measurement.zone].update(sample, slow_sample, self._registry)

    def _compute_gap_s(self, now_s: float) -> float:
        last_reliable_s = self._state.last_reliable_s
        return 0.0 if last_reliable_s is None else abs(now_s - last_reliable_s)

    def _mark_events_unknown(self) -> None:
        for event in self._registry.open_events:
            if event.kind.is_crowd:
                self._registry.revise_event(event, state=EventState.UNKNOWN)
