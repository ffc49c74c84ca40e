"""A harness that drives an EventDetector with synthetic measurements."""

import json

import numpy as np

from streamd.core.measurement import FrameMeasurements, Measurement, MovingBodies
from streamd.core.points import SpeedUnit
from streamd.core.status import MeasurementStatus
from streamd.pipeline.detection.detector import EventDetector
from streamd.pipeline.detection.settings import AlertSettings

JAM = {"speed": 0.25, "bodies": 110, "occupancy": 0.36}
STANDING = {"status": MeasurementStatus.STANDING, "bodies": 0, "occupancy": 0.4}
OFFLINE = {"status": MeasurementStatus.OFFLINE}


class DetectorHarness:
    """An EventDetector with AlertSettings `settings`, and the event revisions it returned."""

    def __init__(
        self,
        fps=10,
        zone_names=("all",),
        unit=SpeedUnit.METERS,
        camera="gate",
        from_video=False,
        **settings,
    ):
        self.camera, self.fps, self.zone_names, self.unit = camera, fps, zone_names, unit
        self.detector = EventDetector(camera, AlertSettings(**settings))
        self.from_video = from_video or unit is SpeedUnit.BODY_WIDTHS
        self.rng = np.random.default_rng(0)
        self.time_s, self.view_id = 1000.0, 0
        self.revisions = []

    @property
    def events(self):
        """The latest revision of each event that is not suppressed."""
        return [event for event in self._latest_revisions if not event.suppressed_reason]

    @property
    def suppressed_events(self):
        return [event for event in self._latest_revisions if event.suppressed_reason]

    @property
    def event_severities(self):
        return [f"{event.severity} {event.kind}" for event in self.events]

    @property
    def _latest_revisions(self):
        return {event.id: event for event in self.revisions}.values()

    @property
    def event_transitions(self):
        """Each change of state of the events that are not suppressed."""
        states, transitions = {}, []
        for event in self.revisions:
            if states.get(event.id) != event.state and not event.suppressed_reason:
                transitions.append(f"{event.kind} {event.state}")
            states[event.id] = event.state
        return transitions

    def advance(self, seconds, cause=None, **crowd):
        """Feed `seconds` of frames with the `crowd` values. A (start, end) pair is a ramp."""
        frames = round(seconds * self.fps)
        for index in range(1, frames + 1):
            self.time_s += 1 / self.fps
            values = {
                name: np.interp(index, (0, frames), value) if isinstance(value, tuple) else value
                for name, value in crowd.items()
            }
            self.revisions += self.detector.update(self._make_frame_measurements(**values), cause)
        return self

    def restart(self, after_s=20.0, outlines=None, calibration_key="", **settings):
        """Replace the detector with a new one that loads its state, `after_s` seconds later."""
        state = json.loads(json.dumps(self.detector.dump_state(), allow_nan=False))
        self.detector = EventDetector(
            self.camera, AlertSettings(**settings), outlines, calibration_key
        )
        self.detector.load_state(state)
        self.time_s += after_s
        return self

    def _make_frame_measurements(
        self,
        status=MeasurementStatus.OK,
        reason=None,
        speed=1.2,
        bodies=100,
        phi=0.8,
        occupancy=0.3,
        spread=0.15,
        train_speed=0.0,
        opposing_count=0,
        runner_count=0,
        runner_extent=1.0,
        is_person=True,
        density_map=None,
        body_width_m=0.5,
        **measurement_values,
    ):
        """Place people in the lower half of the image, and train points at the top.

        The runners are three times as fast, and in a corner if `runner_extent` is well under 1.
        """
        is_measured = status not in (MeasurementStatus.OFFLINE, MeasurementStatus.UNRELIABLE)
        count, train_count = round(bodies) * is_measured, 150 * bool(train_speed)
        rng = self.rng
        speeds = np.append(speed * rng.lognormal(0, 0.12, count), np.full(train_count, train_speed))
        angles = np.append(rng.normal(0, spread, count), np.zeros(train_count))
        angles[:opposing_count] += np.pi
        positions = np.vstack(
            [rng.uniform((0.1, 0.5), 0.9, (count, 2)), rng.uniform(0, (1, 0.3), (train_count, 2))]
        )
        speeds[:runner_count] *= 3
        positions[:runner_count] = 1 - runner_extent * (1 - positions[:runner_count])
        total = count + train_count
        phi = phi + rng.normal(0, 0.015)
        meters_per_unit = {SpeedUnit.METERS: 1, SpeedUnit.BODY_WIDTHS: body_width_m}.get(self.unit)
        movers = MovingBodies(
            ids=np.arange(total),
            image_positions=positions,
            image_velocities=(speeds * [np.cos(angles), np.sin(angles)]).T / 20,
            speeds=speeds,
            individual_collectiveness=rng.normal(phi, 0.05, total),
            cluster_ids=np.zeros(total, np.int64),
            salient=np.zeros(total, bool),
            is_person=np.full(total, is_person),
            ground_speeds=speeds * meters_per_unit if meters_per_unit else None,
        )
        values = (
            {"occupancy": occupancy, "bodies": total, **measurement_values} if is_measured else {}
        )
        if total:
            values |= {"speed": float(np.median(speeds)), "collectiveness": phi}
        measurements = tuple(
            Measurement(zone, status, reason, **values) for zone in self.zone_names
        )
        membership = np.ones((len(self.zone_names), total), bool)
        return FrameMeasurements(
            self.time_s,
            1.0,
            self.view_id,
            self.unit,
            measurements,
            movers,
            membership,
            self.from_video,
            density_map=density_map,
        )
