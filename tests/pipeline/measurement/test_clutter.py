import numpy as np
import pytest

from streamd.pipeline.measurement.bodies import group_keypoints
from streamd.pipeline.measurement.clutter import ClutterFilter, find_streaks
from testkit.measurement import make_grid_positions, make_keypoint_observation

WIDTH = 0.02
PEOPLE = make_grid_positions(3, 4, left=0.1, top=0.1, step=0.1)
FLAKES_OVER_PEOPLE = PEOPLE[:3] + 0.05
FLAKES = make_grid_positions(4, 5, left=0.1, top=0.55, step=0.1)
WALKING, RUNNING, FALLING = (0.04, 0), (-0.2, 0), (0.02, 0.2)


def observe_groups(time_s, *groups, cell_coverage=150):
    """Return an observation of (positions, velocity) `groups`, in which people cover the top."""
    positions = np.vstack([positions for positions, _ in groups])
    velocities = np.vstack([np.broadcast_to(v, positions.shape) for positions, v in groups])
    coverage = np.zeros((30, 40), np.uint8)
    coverage[:13, :22] = cell_coverage
    observation = make_keypoint_observation(positions, velocities, time_s, WIDTH, coverage=coverage)
    return observation, group_keypoints(observation, np.ones(len(positions), bool))


def create_filter():
    clutter_filter = ClutterFilter()
    clutter_filter.add_count(*observe_groups(0.0, (PEOPLE, WALKING)), np.ones(len(PEOPLE), bool))
    return clutter_filter


@pytest.mark.parametrize("velocity", [WALKING, RUNNING])
def test_flakes_over_people_are_clutter_from_their_first_frame(velocity):
    scene = observe_groups(
        1.0, (PEOPLE, velocity), (FLAKES_OVER_PEOPLE, FALLING), (FLAKES, FALLING)
    )
    expected = [False] * len(PEOPLE) + [True] * (len(FLAKES_OVER_PEOPLE) + len(FLAKES))
    assert create_filter().find_clutter(*scene).tolist() == expected


def test_two_small_bodies_are_no_clutter():
    scene = observe_groups(1.0, (PEOPLE, WALKING), (FLAKES[:2], WALKING))
    assert create_filter().find_clutter(*scene) is None


def test_unrecognized_people_of_full_size_are_no_clutter():
    clutter_filter, scene = create_filter(), observe_groups(5.0, (PEOPLE, WALKING))
    clutter_filter.add_count(*scene, np.arange(len(PEOPLE)) < 2)
    assert clutter_filter.find_clutter(*scene) is None


def test_falling_coverage_of_recognized_people_is_no_clutter():
    clutter_filter = create_filter()
    for step, cell_coverage in enumerate(np.geomspace(150, 20, 20)):
        scene = observe_groups(step / 10, (PEOPLE, WALKING), cell_coverage=cell_coverage)
        assert clutter_filter.find_clutter(*scene) is None


def test_clutter_clears_after_it_has_gone():
    clutter_filter = create_filter()
    clutter_filter.find_clutter(*observe_groups(1.0, (PEOPLE, WALKING), (FLAKES, FALLING)))
    assert clutter_filter.has_clutter
    assert clutter_filter.find_clutter(*observe_groups(7.0, (PEOPLE, FALLING))) is None


@pytest.mark.parametrize(
    ("speed", "small_count", "large_count", "expected"),
    [(8, 3, 7, True), (3, 3, 7, False), (8, 2, 7, False), (8, 5, 95, False)],
)
def test_one_way_crowd_with_some_small_bodies_is_no_streak(
    speed, small_count, large_count, expected
):
    sizes = np.repeat([0.1, 1.0], [small_count, large_count])
    is_streak = find_streaks(np.full(len(sizes), speed * 1j), sizes, 5.0)
    assert is_streak.tolist() == [expected] * len(sizes)
