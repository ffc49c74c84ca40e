import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamd import collectiveness
from streamd.core.measurement import Measurement
from streamd.core.status import MeasurementStatus, UnreliableReason
from streamd.pipeline.measurement.measurer import CrowdMeasurer
from streamd.pipeline.settings import SceneSettings
from testkit.measurement import (
    make_grid_positions,
    make_individual_observation,
    make_keypoint_observation,
)

LEFT = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
RIGHT = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]


def measure_zones(observation, **scene):
    return CrowdMeasurer(SceneSettings(**scene)).measure(observation).measurements


def make_coverage(fraction):
    coverage = np.zeros((20, 20), np.uint8)
    coverage[:, : round(20 * fraction)] = 255
    return coverage


@pytest.mark.parametrize("options", [{}, {"k": 8, "z": 0.1, "alpha": 0.4, "signed": True}])
def test_individuals_match_library_collectiveness(options):
    rng = np.random.default_rng(0)
    xy, velocities = rng.random((300, 2)), rng.normal((1, 0), 0.7, (300, 2))
    velocities[:60] = 0
    (full_frame,) = measure_zones(
        make_individual_observation(xy, velocities), collectiveness=options
    )
    expected = collectiveness(xy * 10, velocities, **options)
    assert (full_frame.points, full_frame.bodies, full_frame.clusters) == (
        300,
        300,
        expected.clusters,
    )
    assert full_frame.collectiveness == pytest.approx(expected.normalised)
    assert full_frame.order == pytest.approx(expected.order)
    assert full_frame.speed == pytest.approx(np.median(np.hypot(*velocities.T)))


@pytest.mark.parametrize(
    ("count", "speed", "status", "phi"),
    [
        (0, 1.0, MeasurementStatus.EMPTY, None),
        (1, 1.0, MeasurementStatus.SPARSE, None),
        (3, 1.0, MeasurementStatus.SPARSE, 1.0),
        (12, 1.0, MeasurementStatus.OK, 1.0),
        (12, 0.0, MeasurementStatus.STANDING, 0.0),
    ],
)
def test_individuals_have_phi_wherever_defined(count, speed, status, phi):
    (full_frame,) = measure_zones(
        make_individual_observation(make_grid_positions(count, 1), (speed, 0))
    )
    assert (full_frame.status, full_frame.collectiveness) == (status, pytest.approx(phi, abs=1e-5))


def test_phi_is_independent_of_keypoints_per_body():
    rng = np.random.default_rng(1)
    xy, image_velocities = make_grid_positions(12, 12, step=0.07), rng.normal(0, 0.05, (144, 2))
    (single,) = measure_zones(make_keypoint_observation(xy, image_velocities))
    counts = rng.integers(1, 9, 144)
    repeated_xy = xy.repeat(counts, axis=0) + rng.uniform(-0.008, 0.008, (counts.sum(), 2))
    (multiple,) = measure_zones(
        make_keypoint_observation(repeated_xy, image_velocities.repeat(counts, axis=0))
    )
    assert (multiple.points, multiple.bodies) == (counts.sum(), 144)
    assert multiple.collectiveness == pytest.approx(single.collectiveness, abs=0.01)
    assert multiple.speed == pytest.approx(np.hypot(*image_velocities.T).mean() / 0.03, rel=0.01)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0.01, 3), min_size=1, max_size=30))
def test_speed_of_individuals_is_their_median_despite_ties(speeds):
    velocities = np.outer(speeds, (1, 0))
    observation = make_individual_observation(make_grid_positions(len(speeds), 1), velocities)
    assert measure_zones(observation)[0].speed == pytest.approx(np.median(speeds))


def test_speed_is_robust_to_one_outlier():
    image_velocities = np.tile((0.03, 0.0), (30, 1))
    image_velocities[0] = 3.0, 0.0
    assert measure_zones(make_keypoint_observation(make_grid_positions(6, 5), image_velocities))[
        0
    ].speed == pytest.approx(1.1)


def test_opposite_keypoint_is_a_body_unless_close_enough_to_be_a_limb():
    xy, image_velocities = [[0.5, 0.5], [0.505, 0.5], [0.52, 0.5]], [[0.1, 0], [-0.1, 0], [-0.1, 0]]
    assert [
        measure_zones(make_keypoint_observation(xy[:n], image_velocities[:n]))[0].bodies
        for n in (2, 3)
    ] == [
        1,
        2,
    ]


def test_keypoints_on_three_tall_people_are_sparse():
    walkers = [make_grid_positions(3, 9, left, 0.3, 0.02) for left in (0.2, 0.5, 0.8)]
    (full_frame,) = measure_zones(
        make_keypoint_observation(np.vstack(walkers), (0.1, 0), width=0.06, elongation=3)
    )
    assert (full_frame.status, full_frame.points, full_frame.bodies) == (
        MeasurementStatus.SPARSE,
        81,
        3,
    )
    assert (full_frame.collectiveness, full_frame.order, full_frame.clusters) == (None, None, None)


@pytest.mark.parametrize(
    ("moving_count", "fraction", "status"),
    [
        (0, 0.0, MeasurementStatus.EMPTY),
        (0, 0.5, MeasurementStatus.STANDING),
        (2, 0.5, MeasurementStatus.STANDING),
        (10, 0.5, MeasurementStatus.STANDING),
        (10, 0.05, MeasurementStatus.OK),
        (2, 0.0, MeasurementStatus.SPARSE),
    ],
)
def test_status_accounts_for_standing_people(moving_count, fraction, status):
    (full_frame,) = measure_zones(
        make_keypoint_observation(
            make_grid_positions(moving_count, 1), (0.1, 0), coverage=make_coverage(fraction)
        )
    )
    assert (full_frame.status, full_frame.occupancy) == (status, pytest.approx(fraction))


def test_status_has_hysteresis():
    measurer = CrowdMeasurer(SceneSettings())
    counts = [6, 4, 5, 3, 5, 4] * 20 + [2] * 25
    statuses = [
        measurer.measure(
            make_keypoint_observation(make_grid_positions(count, 1), (0.1, 0), index / 25)
        )
        .measurements[0]
        .status
        for index, count in enumerate(counts)
    ]
    assert statuses == [MeasurementStatus.OK] * 120 + [MeasurementStatus.SPARSE] * 25


def test_zones_are_measured_independently():
    xy = make_grid_positions(18, 10, left=0.075)
    image_velocities = np.where(xy[:, :1] < 0.5, (0, 0.03), (0, -0.06))
    corner = [[0.9, 0.9], [1, 0.9], [1, 1]]
    full_frame, left, right, unvisited = measure_zones(
        make_keypoint_observation(xy, image_velocities, coverage=make_coverage(0.25)),
        zones={"left": LEFT, "right": RIGHT, "corner": corner},
    )
    assert (
        full_frame.order == pytest.approx(0)
        and full_frame.clusters == 2
        and full_frame.collectiveness < 0.95
    )
    for zone, speed, occupancy in ((left, 1, 0.5), (right, 2, 0)):
        assert (zone.status, zone.points, zone.clusters) == (MeasurementStatus.OK, 90, 1)
        assert (zone.collectiveness, zone.speed) == pytest.approx((1, speed), abs=1e-5)
        assert zone.occupancy == pytest.approx(occupancy)
    assert unvisited == Measurement(
        "corner", MeasurementStatus.EMPTY, points=0, bodies=0, occupancy=0
    )


def test_masked_individuals_are_excluded():
    xy = make_grid_positions(18, 10, left=0.075)
    observation = make_individual_observation(xy, np.where(xy[:, :1] < 0.5, (0, 1), (0, -1)))
    full_frame, hidden = measure_zones(observation, masks=[LEFT], zones={"hidden": LEFT})
    assert (full_frame.points, full_frame.order, hidden.status) == (
        90,
        pytest.approx(1),
        MeasurementStatus.EMPTY,
    )


def test_fully_masked_frame_is_empty():
    observation = make_keypoint_observation(
        make_grid_positions(9, 9), (0.1, 0), coverage=make_coverage(0.5)
    )
    assert measure_zones(observation, masks=[LEFT, RIGHT]) == (
        Measurement("all", MeasurementStatus.EMPTY, points=0, bodies=0),
    )


def test_unreliable_frame_has_reason_and_no_values():
    observation = make_keypoint_observation(
        make_grid_positions(9, 9), (0.1, 0), unreliable_reason=UnreliableReason.DAMAGED
    )
    assert measure_zones(observation, zones={"left": LEFT}) == (
        Measurement("all", MeasurementStatus.UNRELIABLE, UnreliableReason.DAMAGED),
        Measurement("left", MeasurementStatus.UNRELIABLE, UnreliableReason.DAMAGED),
    )


def train_measurer(velocities):
    """Return a measurer that has seen 20 s of people, cycling through `velocities`."""
    measurer = CrowdMeasurer(SceneSettings())
    for step in range(100):
        measurer.measure(
            make_individual_observation(
                make_grid_positions(18, 18), velocities[step % len(velocities)], step / 5
            )
        )
    return measurer


def measure_saliency(measurer, velocity, **fields):
    measured = measurer.measure(make_individual_observation([0.5, 0.5], velocity, 20.0, **fields))
    return bool(measured.moving_bodies.salient[0]), measured.measurements[0].salient_share


def test_only_counterflow_in_one_way_cell_is_salient():
    east, west, north = (1, 0), (-1, 0), (0, -1)
    assert measure_saliency(train_measurer([east]), west) == (True, 1.0)
    assert (
        measure_saliency(train_measurer([east]), east)
        == measure_saliency(train_measurer([east]), north)
        == (False, 0.0)
    )
    assert measure_saliency(train_measurer([east]), (-0.1, 0)) == (False, 0.0)
    assert measure_saliency(train_measurer([east, east, west]), west) == (False, 0.0)
    assert measure_saliency(CrowdMeasurer(SceneSettings()), west) == (False, None)


def test_flow_field_survives_restart_but_not_view_change():
    measurer = CrowdMeasurer(SceneSettings(zones={"left": LEFT}))
    measurer.load_state(json.loads(json.dumps(train_measurer([(1, 0)]).dump_state())))
    assert measure_saliency(measurer, (-1, 0)) == (True, 1.0)
    assert measure_saliency(measurer, (-1, 0), view_id=1) == (False, None)
