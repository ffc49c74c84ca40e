"""People in video: the counts, combined with the tracked bodies and the ground plane."""

import math

import numpy as np

from streamd.core.arrays import BoolArray, FloatArray
from streamd.core.homography import Homography
from streamd.core.points import Observation, PeopleCount
from streamd.pipeline.geometry.ground_grid import GroundGrid
from streamd.pipeline.geometry.ground_plane import GroundPlane
from streamd.pipeline.geometry.plane_estimator import (
    MAX_WALKERS_PER_FRAME,
    PlaneEstimator,
    PlaneEstimatorState,
)
from streamd.pipeline.geometry.zones import ZoneGeometry
from streamd.pipeline.measurement.bodies import Bodies
from streamd.pipeline.measurement.calibration_check import CalibrationCheck
from streamd.pipeline.measurement.clutter import ClutterFilter
from streamd.pipeline.measurement.counted_view import CountedView
from streamd.pipeline.measurement.density import (
    FrameDensity,
    ZoneDensity,
    bound_peak_density,
)
from streamd.pipeline.measurement.recognition import (
    MIN_NEARBY_PEOPLE,
    RecognitionMap,
    match_bodies,
)
from streamd.pipeline.settings import SceneSettings

UPDATE_INTERVAL_S = 0.39
"""The count is carried, and the zones are summed, at this interval."""
SETTLED_WALKER_UPDATE_COUNT, SETTLED_WALKER_STRIDE = 20, 4
"""After this many updates with a full sample of walkers, only every n-th one is sampled."""
MAX_MATCH_AGE_S = 1.0
"""Bodies are not extrapolated further back than this to be matched with a count."""
SEARCH_RADIUS_M = 0.5
MIN_SEARCH_RADIUS_CELLS = 2.0
"""The network blurs a head over about this radius."""
MIN_UPRIGHT_ELONGATION = 1.7
MAX_FREE_PEAK_DENSITY = 1.5
"""People/m² up to which people walk at their own pace."""
NOMINAL_VIEW_HEIGHT_M = 10.0
"""The scale until anyone has been counted, when the density is 0 at any scale."""


class VideoPeople:
    """Measure the people of one view of `scene`, starting from the learned `state` if given."""

    def __init__(
        self,
        scene: SceneSettings,
        zones: ZoneGeometry,
        aspect: float,
        state: PlaneEstimatorState | None = None,
    ) -> None:
        self._zones, self._aspect = zones, aspect
        self._given_areas_m2 = scene.list_zone_areas()
        self._calibrated_plane = scene.fit_ground_plane(aspect)
        self._check = CalibrationCheck(self._calibrated_plane) if self._calibrated_plane else None
        self.estimator = PlaneEstimator(aspect, state)
        self._recognition = RecognitionMap()
        self._clutter = ClutterFilter()
        self.plane: GroundPlane | None = self._calibrated_plane
        self._count: PeopleCount | None = None
        self._counted: CountedView | None = None
        self._density: FrameDensity | None = None
        self._updated_s = -math.inf
        self._crowded_update_count = 0

    @property
    def calibration_warning(self) -> str | None:
        return self._check.warning if self._check else None

    @property
    def has_only_people(self) -> bool:
        """Whether no motion has been found to be something other than people."""
        return self._recognition.has_only_people and not self._clutter.has_clutter

    def classify_bodies(self, observation: Observation, bodies: Bodies) -> BoolArray | None:
        """Take in a new count, if any. Return which of `bodies` are people, or None if all are."""
        count = observation.count
        if count is None:
            self._counted, self._density = None, None
            return None
        if self._counted is None or count is not self._count:
            self._count, self._counted = count, self._add_count(count, observation, bodies)
        if not len(bodies.ids):
            return None
        is_clutter = self._clutter.find_clutter(observation, bodies)
        if self._recognition.has_only_people:
            return None if is_clutter is None else ~is_clutter
        is_person = self._recognition.is_in_people_region(bodies.image_positions)
        heads, radii = self._counted.locate_heads(bodies.image_positions)
        nearby_people = match_bodies(self._counted.carried.cell_counts, heads, radii).nearby_people
        is_person |= nearby_people >= MIN_NEARBY_PEOPLE
        if is_clutter is not None:
            is_person &= ~is_clutter
        return None if is_person.all() else is_person

    def measure(
        self, time_s: float, people: Bodies, membership: BoolArray, elongation: float
    ) -> FrameDensity | None:
        """Return the zones' values, given the moving `people` and their zone `membership`.

        `elongation` is a body's apparent height over its width.
        """
        counted = self._counted
        if counted is None or 0 <= time_s - self._updated_s < UPDATE_INTERVAL_S:
            return self._density
        self._updated_s = time_s
        positions, velocities = people.image_positions, people.image_velocities
        # The slow end of a jam would be taken for the far end of the view.
        if counted.peaks[0] <= MAX_FREE_PEAK_DENSITY:
            self._sample_walkers(people, elongation)
        if self._check:
            self._check.add_speeds(people.speeds)
        heads, radii = counted.locate_heads(positions)
        counted.carried.time_s = max(counted.carried.time_s, time_s - MAX_MATCH_AGE_S)
        counted.carried.advance(
            time_s, heads, velocities, radii, self._recognition.get_people_per_body(positions)
        )
        self._density = FrameDensity(
            self._sum_zones(counted, counted.compute_pressures(people, heads, membership)),
            counted.density_map,
        )
        return self._density

    def compute_ground_speeds(self, bodies: Bodies) -> FloatArray | None:
        """Return the speeds of `bodies` in m/s, or None without a scale."""
        if self.plane is None:
            return None
        if not self.plane.is_estimated:
            return bodies.speeds
        return self.plane.bodies.compute_speeds(bodies.image_positions, bodies.image_velocities)

    def get_people_per_body(self, image_positions: FloatArray) -> FloatArray:
        """Return the number of people that each body at (n, 2) `image_positions` stands for."""
        return self._recognition.get_people_per_body(image_positions)

    def _sample_walkers(self, people: Bodies, elongation: float) -> None:
        if len(people.ids) >= MAX_WALKERS_PER_FRAME:
            count = self._crowded_update_count = self._crowded_update_count + 1
            if count > SETTLED_WALKER_UPDATE_COUNT and count % SETTLED_WALKER_STRIDE:
                return
        self.estimator.add_walkers(
            people.image_positions,
            people.image_velocities,
            people.keypoint_counts,
            is_upright=elongation >= MIN_UPRIGHT_ELONGATION,
        )

    def _add_count(
        self, count: PeopleCount, observation: Observation, bodies: Bodies
    ) -> CountedView:
        time_s, (rows, columns) = observation.time_s, count.cell_counts.shape
        self.estimator.add_count(count)
        camera = self.estimator.fit_camera()
        if self._check and camera:
            self._check.compare_sizes(camera, self.estimator.observed_people)
        estimated_plane = camera.build_plane() if camera else None
        is_calibrated = self._check is not None and not self._check.is_refused
        self.plane = self._calibrated_plane if is_calibrated else estimated_plane
        grid = GroundGrid((rows, columns), self.plane or self._make_nominal_plane(), self._zones)
        body_rows = (np.arange(rows).repeat(columns) + 0.5) / rows - 0.5
        scales = (
            camera.compute_head_scales(body_rows + grid.head_offsets[:, 1])
            if camera
            else np.full(rows * columns, 1 / NOMINAL_VIEW_HEIGHT_M)
        )
        radii = np.maximum(
            SEARCH_RADIUS_M * np.outer(scales, (1 / self._aspect, 1)),
            MIN_SEARCH_RADIUS_CELLS / np.array([columns, rows]),
        )
        area_factors = camera.compute_area_factors(count) if camera and not is_calibrated else 1.0
        # A body's keypoints may all be on its legs or on its head.
        counted = CountedView(count, grid, radii + np.abs(grid.head_offsets), area_factors)
        if (age_s := time_s - count.time_s) <= MAX_MATCH_AGE_S:
            positions = bodies.image_positions - bodies.image_velocities * age_s
            matches = match_bodies(count.cell_counts, *counted.locate_heads(positions))
            self._recognition.add_evidence(time_s, positions, matches)
            self._clutter.add_count(observation, bodies, matches.nearby_people >= MIN_NEARBY_PEOPLE)
        else:
            self._recognition, self._clutter = RecognitionMap(), ClutterFilter()
        self._updated_s = -math.inf
        return counted

    def _make_nominal_plane(self) -> GroundPlane:
        height_m = NOMINAL_VIEW_HEIGHT_M
        floor = Homography(np.diag([height_m * self._aspect, height_m, 1.0]))
        return GroundPlane(floor, floor, floor, is_estimated=True)

    def _sum_zones(self, counted: CountedView, pressures: FloatArray) -> list[ZoneDensity]:
        grid, carried = counted.grid, counted.carried
        cell_counts = carried.cell_counts.ravel()
        terms = np.array([cell_counts, cell_counts * grid.has_scale, carried.moving_counts])
        zones = []
        for zone, (people, scaled_people, moving_people) in enumerate(
            np.einsum("zc,tc->zt", grid.membership, terms).tolist()
        ):
            area_m2, given_area_m2 = float(counted.areas_m2[zone]), self._given_areas_m2[zone]
            peak_density, pressure = float(counted.peaks[zone]), float(pressures[zone])
            if given_area_m2:
                if grid.plane.is_estimated and area_m2:
                    # Pressure is a density times a squared speed, so it does not change with scale.
                    peak_density *= area_m2 / given_area_m2
                area_m2, scaled_people = given_area_m2, people
            if not area_m2:
                zones.append(ZoneDensity(people, moving_people=moving_people))
                continue
            density = scaled_people / area_m2
            zones.append(
                ZoneDensity(
                    people,
                    density,
                    bound_peak_density(peak_density, density, area_m2),
                    pressure,
                    grid.plane.is_estimated and not given_area_m2,
                    moving_people,
                )
            )
        return zones
