"""Per-zone measurement of an observation."""

from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from streamd.collective import Collectiveness
from streamd.collective.measure import CollectivenessSolver
from streamd.core.arrays import BoolArray, FloatArray
from streamd.core.crowd_measures import classify_level_of_service
from streamd.core.measurement import (
    DEFAULT_ASPECT,
    NO_MOVING_BODIES,
    FrameMeasurements,
    Measurement,
    MovingBodies,
)
from streamd.core.points import Observation, SpeedUnit
from streamd.core.saved_state import VersionedState, make_grid_codec
from streamd.core.status import MeasurementStatus, UnreliableReason
from streamd.pipeline.geometry.plane_estimator import PlaneEstimatorState
from streamd.pipeline.geometry.zones import ZoneGeometry
from streamd.pipeline.measurement.bodies import NO_BODIES, Bodies, group_keypoints
from streamd.pipeline.measurement.cluster_ids import ClusterIdTracker
from streamd.pipeline.measurement.occupancy import ZoneOccupancyEstimator
from streamd.pipeline.measurement.people import PeopleMeasurements, PeopleMeasurer
from streamd.pipeline.measurement.saliency import (
    FLOW_FIELD_SHAPE,
    classify_and_update_flow,
    create_flow_field,
)
from streamd.pipeline.measurement.zone_counts import (
    EMPTY_COUNTS,
    UnrecognizedMotionFilter,
    ZoneCounts,
    ZoneStatusFilter,
    classify_individuals,
    compute_zone_counts,
)
from streamd.pipeline.settings import SceneSettings

MIN_VIDEO_CLUSTER_SIZE = 4
MIN_TRAJECTORY_CLUSTER_SIZE = 10
"""Default minimum cluster sizes, in people."""
MAX_STANDING_SPEED_M_PER_S = 0.05


class _MeasurerState(VersionedState):
    """Version 2 adds `ground_plane`."""

    VERSION: ClassVar[int] = 2

    view_id: int
    aspect: float
    customs: Annotated[FloatArray, *make_grid_codec(FLOW_FIELD_SHAPE)]
    """The saliency flow field."""
    ground_plane: PlaneEstimatorState | None


class CrowdMeasurer:
    """Measure people, density, Φ, speed, clusters and saliency in each zone of `scene`."""

    def __init__(self, scene: SceneSettings) -> None:
        settings = scene.collectiveness
        self._min_cluster = settings.min_cluster
        self._solver = CollectivenessSolver(
            settings.k, settings.effective_z, settings.alpha, settings.signed
        )
        self._zones = ZoneGeometry(scene)
        self._no_membership = np.zeros((len(self._zones.names), 0), np.bool_)
        self._occupancy = ZoneOccupancyEstimator(self._zones)
        self._people = PeopleMeasurer(scene, self._zones)
        self._reset_filters()
        self._cluster_ids = ClusterIdTracker()
        self._flow_field = create_flow_field()
        self._time_s: float | None = None
        self._aspect, self._view_id = DEFAULT_ASPECT, 0
        self._speed_unit = scene.speed_unit

    def measure(self, observation: Observation) -> FrameMeasurements:
        """Measure `observation`. A change of view resets the learned flow field and scale."""
        if observation.view_id != self._view_id:
            self._flow_field = create_flow_field()
            self._people.reset_view()
        elif observation.aspect != self._aspect:
            self._people.reset_view(self._people.dump_state())
        self._aspect, self._view_id = observation.aspect, observation.view_id
        self._speed_unit = observation.points.speed_unit
        time_s = observation.time_s
        if observation.unreliable_reason:
            return self.report_unmeasured(
                time_s, MeasurementStatus.UNRELIABLE, observation.unreliable_reason
            )
        dt_s = 0.0 if self._time_s is None else max(time_s - self._time_s, 0.0)
        self._time_s = time_s

        bodies, membership, point_membership = NO_BODIES, self._no_membership, self._no_membership
        if len(observation.points.ids):
            point_membership = self._zones.compute_membership(observation.points.image_positions)
            bodies = group_keypoints(observation, point_membership[0])
            membership = self._zones.compute_membership(bodies.image_positions)
            membership[0] = True
        measured = self._people.measure(observation, dt_s, bodies, membership)
        if len(bodies.ids):
            moving_bodies, zone_counts, full_frame = self._measure_motion(
                observation, dt_s, bodies, measured, point_membership
            )
        else:
            moving_bodies, full_frame = NO_MOVING_BODIES, None
            zone_counts = [EMPTY_COUNTS] * len(self._zones.names)
        return FrameMeasurements(
            time_s,
            self._aspect,
            self._view_id,
            self._speed_unit,
            self._measure_zones(observation, dt_s, zone_counts, measured, membership, full_frame),
            moving_bodies,
            membership,
            bodies.from_keypoints,
            measured.lines,
            measured.density.density_map,
            self._people.calibration_warning,
        )

    def report_unmeasured(
        self, time_s: float, status: MeasurementStatus, reason: UnreliableReason | None = None
    ) -> FrameMeasurements:
        """Return measurements with `status` and `reason` but no values, and reset the smoothing."""
        self._time_s = None
        self._reset_filters()
        return FrameMeasurements(
            time_s,
            self._aspect,
            self._view_id,
            self._speed_unit,
            tuple(Measurement(name, status, reason) for name in self._zones.names),
            NO_MOVING_BODIES,
            self._no_membership,
            lines=self._people.lines.report_unmeasured(),
            calibration_warning=self._people.calibration_warning,
        )

    def dump_state(self) -> dict[str, Any]:
        """Return the learned flow field and ground plane, and their view, as JSON values."""
        return _MeasurerState(
            version=_MeasurerState.VERSION,
            view_id=self._view_id,
            aspect=self._aspect,
            customs=self._flow_field,
            ground_plane=self._people.dump_state(),
        ).to_json()

    def load_state(self, state: dict[str, Any]) -> None:
        """Load the output of `dump_state`; raise InputError if `state` is invalid or newer."""
        if state.get("version") == 1:
            state = state | {"version": 2, "ground_plane": None}
        saved = _MeasurerState.parse_state(state, "flow field")
        self._view_id, self._aspect, self._flow_field = saved.view_id, saved.aspect, saved.customs
        self._people.reset_view(saved.ground_plane)

    def _reset_filters(self) -> None:
        self._status_filters = [ZoneStatusFilter() for _ in self._zones.names]
        self._unrecognized_filters = [UnrecognizedMotionFilter() for _ in self._zones.names]

    def _measure_motion(
        self,
        observation: Observation,
        dt_s: float,
        bodies: Bodies,
        measured: PeopleMeasurements,
        point_membership: BoolArray,
    ) -> tuple[MovingBodies, list[ZoneCounts], Collectiveness]:
        people, is_person = measured.people, measured.is_person
        if is_person is not None:
            point_membership = point_membership & (people.body_indices >= 0)
        full_frame = self._compute_collectiveness(people, slice(None))
        salient_mask, classified_mask = classify_and_update_flow(
            self._flow_field, people.image_positions, people.image_velocities, self._aspect, dt_s
        )
        min_moving_speed = (
            MAX_STANDING_SPEED_M_PER_S if self._speed_unit is SpeedUnit.METERS else 0.0
        )
        zone_counts = compute_zone_counts(
            point_membership,
            measured.membership,
            people,
            min_moving_speed,
            salient_mask,
            classified_mask,
        )
        cluster_ids = self._cluster_ids.assign_ids(
            observation.points.ids, people.body_indices, full_frame.labels, dt_s
        )
        phi = full_frame.individual / full_frame.bound
        moving_bodies = MovingBodies(
            ids=bodies.ids,
            image_positions=bodies.image_positions,
            image_velocities=bodies.image_velocities,
            speeds=bodies.speeds,
            individual_collectiveness=_expand_rows(phi, is_person, 0.0),
            cluster_ids=_expand_rows(cluster_ids, is_person, -1),
            salient=_expand_rows(salient_mask, is_person, False),
            is_person=is_person,
            ground_speeds=measured.ground_speeds,
        )
        return moving_bodies, zone_counts, full_frame

    def _measure_zones(
        self,
        observation: Observation,
        dt_s: float,
        zone_counts: list[ZoneCounts],
        measured: PeopleMeasurements,
        body_membership: BoolArray,
        full_frame: Collectiveness | None,
    ) -> tuple[Measurement, ...]:
        measurements = []
        for zone, (occupancy, covered_count) in enumerate(self._occupancy.measure(observation)):
            counts, density = zone_counts[zone], measured.density.zones[zone]
            is_unrecognized = False
            if observation.body_scale is None:
                status = classify_individuals(counts)
                has_phi = counts.body_count > 1
            else:
                # The covered area stands in for people whom the network misses.
                present_count = max(density.people or 0.0, covered_count * measured.has_only_people)
                status = self._status_filters[zone].update(
                    dt_s, counts, present_count, density.moving_people
                )
                has_phi = status is MeasurementStatus.OK
                unrecognized_count = (
                    0
                    if measured.is_person is None
                    else int(np.count_nonzero(body_membership[zone])) - counts.body_count
                )
                is_unrecognized = self._unrecognized_filters[zone].update(dt_s, unrecognized_count)
            result = full_frame if has_phi else None
            if has_phi and zone:
                result = self._compute_collectiveness(measured.people, measured.membership[zone])
            measurements.append(
                Measurement(
                    zone=self._zones.names[zone],
                    status=status,
                    points=counts.point_count,
                    bodies=counts.body_count,
                    collectiveness=result.normalised if result else None,
                    order=result.order if result else None,
                    speed=counts.speed,
                    occupancy=occupancy,
                    clusters=result.clusters if result else None,
                    salient_share=counts.salient_fraction,
                    people=density.people,
                    density=density.density,
                    peak_density=density.peak_density,
                    pressure=density.pressure,
                    level_of_service=(
                        None
                        if density.density is None
                        else classify_level_of_service(density.density)
                    ),
                    scale_estimated=density.scale_estimated,
                    unrecognized_motion=is_unrecognized and not has_phi,
                )
            )
        return tuple(measurements)

    def _compute_collectiveness(self, bodies: Bodies, rows: BoolArray | slice) -> Collectiveness:
        default_min_cluster = (
            MIN_VIDEO_CLUSTER_SIZE if bodies.from_keypoints else MIN_TRAJECTORY_CLUSTER_SIZE
        )
        return self._solver.measure(
            bodies.positions[rows],
            bodies.velocities[rows],
            self._min_cluster or default_min_cluster,
        )


def _expand_rows[Value: np.generic](
    values: NDArray[Value], mask: BoolArray | None, default: float
) -> NDArray[Value]:
    """Return `values` at the rows that `mask` selects (all, if None), and `default` elsewhere."""
    if mask is None:
        return values
    expanded = np.full(len(mask), default, values.dtype)
    expanded[mask] = values
    return expanded
