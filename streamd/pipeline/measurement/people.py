"""Head counts, density and line crossings of one camera, from video or from trajectories."""

import numpy as np

from streamd.core.arrays import BoolArray, FloatArray
from streamd.core.homography import Homography
from streamd.core.measurement import LineMeasurement
from streamd.core.points import BodyScale, Observation, SpeedUnit
from streamd.core.record import record
from streamd.pipeline.geometry.ground_plane import GroundPlane, build_transfer
from streamd.pipeline.geometry.plane_estimator import PlaneEstimatorState
from streamd.pipeline.geometry.zones import ZoneGeometry
from streamd.pipeline.measurement.bodies import Bodies
from streamd.pipeline.measurement.density import FrameDensity, TrajectoryDensity, ZoneDensity
from streamd.pipeline.measurement.lines import LineCounter
from streamd.pipeline.measurement.video_people import VideoPeople
from streamd.pipeline.settings import SceneSettings, Subject

_IDENTITY = Homography(np.eye(3))


@record
class PeopleMeasurements:
    """The results for one frame."""

    people: Bodies
    """The moving bodies that are people."""
    membership: BoolArray
    """(zones, people) mask."""
    density: FrameDensity
    lines: tuple[LineMeasurement, ...]
    is_person: BoolArray | None = None
    ground_speeds: FloatArray | None = None
    """This and `is_person` have one entry for each of all bodies, as in `MovingBodies`."""
    has_only_people: bool = True
    """No motion in this view has recently been found to be something other than people."""


class PeopleMeasurer:
    """Measure the people in the `zones` and at the lines of `scene`."""

    def __init__(self, scene: SceneSettings, zones: ZoneGeometry) -> None:
        self._scene, self._zones = scene, zones
        self._trajectory_density = TrajectoryDensity(zones, scene.list_zone_areas())
        self._no_density = FrameDensity([ZoneDensity()] * len(zones.names))
        self.lines = LineCounter(scene.lines)
        self._video: VideoPeople | None = None
        self._initial_state: PlaneEstimatorState | None = None
        self._line_plane: GroundPlane | None = None
        self._to_feet = _IDENTITY
        self._line_lengths_m: FloatArray | None = None

    @property
    def calibration_warning(self) -> str | None:
        return self._video.calibration_warning if self._video else None

    def reset_view(self, state: PlaneEstimatorState | None = None) -> None:
        """Discard what was learned about the view, and continue from `state` if it is given."""
        self._video, self._initial_state = None, state

    def dump_state(self) -> PlaneEstimatorState | None:
        return self._video.estimator.dump_state() if self._video else self._initial_state

    def measure(
        self, observation: Observation, dt_s: float, bodies: Bodies, membership: BoolArray
    ) -> PeopleMeasurements:
        """Measure `bodies`, with their (zones, bodies) `membership`, `dt_s` after the last call."""
        if observation.body_scale is None:
            return self._measure_individuals(observation, dt_s, bodies, membership)
        if self._video is None:
            self._video = VideoPeople(
                self._scene, self._zones, observation.aspect, self._initial_state
            )
        video, people = self._video, bodies
        is_person = video.classify_bodies(observation, bodies)
        if is_person is not None:
            people, membership = bodies.select(is_person), membership[:, is_person]
        density = video.measure(
            observation.time_s, people, membership, observation.body_scale.elongation
        )
        return PeopleMeasurements(
            people,
            membership,
            density or self._no_density,
            self._measure_flux(video, people, observation.body_scale, observation.aspect, dt_s),
            is_person,
            video.compute_ground_speeds(bodies),
            video.has_only_people,
        )

    def _measure_individuals(
        self, observation: Observation, dt_s: float, bodies: Bodies, membership: BoolArray
    ) -> PeopleMeasurements:
        size_m, density = observation.view_size_m, self._no_density
        if self._scene.subject is Subject.PEOPLE:
            density = self._trajectory_density.measure(observation, bodies, membership)
        lines: tuple[LineMeasurement, ...] = ()
        if self.lines.names:
            self.lines.add_individuals(bodies.ids, bodies.image_positions, observation.time_s)
            vectors = self.lines.end_points[:, 1] - self.lines.end_points[:, 0]
            lines = self.lines.measure(dt_s, np.hypot(*(vectors * size_m).T) if size_m else None)
        is_metric = observation.points.speed_unit is SpeedUnit.METERS
        ground_speeds = bodies.speeds if is_metric else None
        return PeopleMeasurements(bodies, membership, density, lines, ground_speeds=ground_speeds)

    def _measure_flux(
        self, video: VideoPeople, people: Bodies, scale: BodyScale, aspect: float, dt_s: float
    ) -> tuple[LineMeasurement, ...]:
        if not self.lines.names:
            return ()
        if (plane := video.plane) is not None and plane is not self._line_plane:
            ends_m = plane.floor.to_ground(self.lines.end_points)
            self._line_plane, self._to_feet = plane, build_transfer(plane.bodies, plane.floor)
            self._line_lengths_m = np.hypot(*(ends_m[1::2] - ends_m[::2]).T)
        if len(people.ids):
            to_feet = _IDENTITY if plane is None else self._to_feet
            weights = video.get_people_per_body(people.image_positions)
            self.lines.add_flux(people, weights, to_feet, scale, aspect, dt_s)
        return self.lines.measure(dt_s, self._line_lengths_m if video.plane else None)
