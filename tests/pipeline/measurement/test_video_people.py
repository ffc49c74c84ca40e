"""Exact keypoints and counts, which test the measurement apart from the tracker and the network."""

import json

import numpy as np
import pytest

from streamd.core.status import MeasurementStatus
from streamd.pipeline.measurement.measurer import CrowdMeasurer
from streamd.pipeline.settings import SceneSettings
from testkit.measurement import make_grid_positions, make_keypoint_observation
from testkit.people_accuracy import make_exact_count

WIDTH = 0.025
"""Of a body, in the square image: the view is 20 m wide."""
FPS = 10
LEFT = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
RIGHT = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
NOBODY = np.zeros((0, 2))
PACKED = make_grid_positions(16, 16, left=0.1, top=0.3, step=0.02)
WALKERS = make_grid_positions(3, 6, left=0.15, top=0.2, step=0.12)


def measure_scene(moving, counted, velocity=(0.065, 0), seconds=3, measurer=None, **settings):
    """Count `counted` once, and move the bodies `moving` at `velocity`."""
    measurer = measurer or CrowdMeasurer(SceneSettings(**settings))
    count = None if counted is None else make_exact_count(0.0, counted, WIDTH)
    for time_s in np.arange(seconds * FPS) / FPS:
        positions = moving + np.multiply(velocity, time_s)
        is_visible = (np.abs(positions - 0.5) < 0.5).all(axis=1)
        velocities = np.broadcast_to(velocity, positions.shape)[is_visible]
        measured = measurer.measure(
            make_keypoint_observation(positions[is_visible], velocities, time_s, WIDTH, count=count)
        )
    return measured


def make_calibration(side_m):
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    return [{"picture": xy, "ground": (side_m * xy[0], side_m * xy[1])} for xy in corners]


def test_crowd_at_rest_is_standing_with_an_estimated_density():
    full_frame, left, right = measure_scene(
        NOBODY, PACKED, zones={"left": LEFT, "right": RIGHT}
    ).measurements
    assert (left.status, right.status) == (MeasurementStatus.STANDING, MeasurementStatus.EMPTY)
    assert (full_frame.people, left.people, right.people) == pytest.approx((256, 256, 0))
    assert full_frame.peak_density == pytest.approx(6.25, rel=0.2)
    assert (full_frame.scale_estimated, full_frame.pressure) == (True, 0)


def test_calibration_gives_the_true_density():
    measured = measure_scene(NOBODY, PACKED, calibration=make_calibration(20))
    (full_frame,) = measured.measurements
    assert (full_frame.density, full_frame.level_of_service) == (pytest.approx(0.64), "C")
    assert full_frame.peak_density == pytest.approx(6.25, rel=0.07)
    assert measured.density_map.max() == pytest.approx(6.25, rel=0.07)
    assert (full_frame.scale_estimated, measured.calibration_warning) == (False, None)


def test_given_area_replaces_the_estimated_scale():
    outline = [[0.05, 0.25], [0.45, 0.25], [0.45, 0.65], [0.05, 0.65]]
    _, pen = measure_scene(
        NOBODY, PACKED, zones={"pen": outline}, zone_areas={"pen": 2 * 8 * 8}
    ).measurements
    assert (pen.density, pen.scale_estimated) == (pytest.approx(2, rel=0.03), False)
    _, estimated = measure_scene(NOBODY, PACKED, zones={"pen": outline}).measurements
    assert pen.peak_density == pytest.approx(
        estimated.peak_density * pen.density / estimated.density
    )


@pytest.mark.parametrize("side_m", [0.2, 2000])
def test_calibration_in_another_unit_is_refused(side_m):
    measured = measure_scene(NOBODY, PACKED, calibration=make_calibration(side_m))
    assert "m wide, so density is estimated" in measured.calibration_warning
    assert measured.measurements[0].scale_estimated
    assert measured.measurements[0].peak_density == pytest.approx(6.25, rel=0.2)


def test_tracker_carries_people_between_zones():
    _, left, right = measure_scene(
        WALKERS, WALKERS, (0.1, 0), 4.5, zones={"left": LEFT, "right": RIGHT}
    ).measurements
    assert (left.people, right.people) == pytest.approx((0, 18), abs=2)


def test_people_who_enter_or_leave_between_counts_are_included():
    entering = WALKERS - (0.45, 0)
    (joined,) = measure_scene(np.vstack([WALKERS, entering]), WALKERS, (0.1, 0), 4).measurements
    (departed,) = measure_scene(WALKERS, WALKERS, (-0.1, 0), 5).measurements
    assert (joined.people, departed.people) == pytest.approx((36, 0), abs=4)


def test_motion_without_people_is_reported_but_not_measured():
    measured = measure_scene(WALKERS, NOBODY)
    (full_frame,) = measured.measurements
    assert (full_frame.status, full_frame.collectiveness) == (MeasurementStatus.EMPTY, None)
    assert (full_frame.people, full_frame.bodies, full_frame.unrecognized_motion) == (0, 0, True)
    assert measured.moving_bodies.is_person.tolist() == [False] * 18


@pytest.mark.parametrize("counted", [None, WALKERS[::4]])
def test_people_whom_the_count_misses_are_still_measured(counted):
    (full_frame,) = measure_scene(WALKERS, counted).measurements
    assert (full_frame.status, full_frame.bodies) == (MeasurementStatus.OK, 18)
    assert not full_frame.unrecognized_motion


def test_screen_beside_a_crowd_is_excluded():
    screen = make_grid_positions(5, 5, left=0.7, top=0.1)
    measurer = CrowdMeasurer(SceneSettings(zones={"left": LEFT, "right": RIGHT}))
    for _ in range(3):
        measured = measure_scene(np.vstack([WALKERS, screen]), WALKERS, (0, 0.02), 0.9, measurer)
    full_frame, left, right = measured.measurements
    assert (full_frame.bodies, left.status) == (18, MeasurementStatus.OK)
    assert (right.status, right.unrecognized_motion) == (MeasurementStatus.EMPTY, True)


def test_pressure_is_density_times_velocity_variance():
    moving = make_grid_positions(10, 10, left=0.1, top=0.3, step=0.032)
    velocities = np.c_[np.resize([0.025, -0.025], 100), np.zeros(100)]
    measured = measure_scene(moving, PACKED, velocities, 0.1, calibration=make_calibration(20))
    assert measured.measurements[0].pressure == pytest.approx(6.25 * 0.5**2, rel=0.1)


@pytest.mark.parametrize("people_per_body", [1, 3])
def test_line_counts_people_not_bodies(people_per_body):
    lines = {"across": [[0.55, 1], [0.55, 0]], "reversed": [[0.55, 0], [0.55, 0.5]]}
    counted = WALKERS.repeat(people_per_body, axis=0)
    across, half = measure_scene(WALKERS, counted, (0.1, 0), 4.5, lines=lines).lines
    assert (across.forward, across.backward) == (pytest.approx(len(counted), rel=0.1), 0)
    assert (half.forward, half.backward) == (0, pytest.approx(len(counted) / 2, rel=0.1))


def test_scale_survives_restart_and_version_1_state_loads():
    first, restarted = CrowdMeasurer(SceneSettings()), CrowdMeasurer(SceneSettings())
    measure_scene(WALKERS, WALKERS, measurer=first)
    state = json.loads(json.dumps(first.dump_state()))
    restarted.load_state(state)
    speeds = measure_scene(WALKERS, NOBODY, measurer=restarted).moving_bodies.ground_speeds
    assert speeds == pytest.approx(1.3, rel=0.15)

    version_1 = {key: state[key] for key in ("view_id", "aspect", "customs")} | {"version": 1}
    restarted.load_state(version_1)
    assert restarted.dump_state() == state | {"ground_plane": None}


def test_count_too_late_to_match_rejects_nobody():
    count, coverage = make_exact_count(0.0, WALKERS, WIDTH), np.full((30, 40), 30, np.uint8)
    observation = make_keypoint_observation(
        WALKERS, (0.065, 0), 2.0, WIDTH, count=count, coverage=coverage
    )
    (full_frame,) = CrowdMeasurer(SceneSettings()).measure(observation).measurements
    assert (full_frame.status, full_frame.bodies) == (MeasurementStatus.OK, len(WALKERS))
