from dataclasses import replace

import numpy as np
import pytest

from streamd.behavior import PerceptionSettings, compare, learn, simulate_like, split_by_entry
from streamd.behavior.agents.crowd import AgentCrowd
from streamd.behavior.agents.plans import NO_PLANNER
from streamd.behavior.agents.spawns import extract_spawns
from streamd.behavior.perception import state
from testkit.rule_based_crowds import make_tracks

WALK = np.linspace(0, 12, 26)
WALK_WITH_STOP = np.concatenate([WALK[:8], np.full(60, WALK[8]), WALK[8:]])


@pytest.fixture(scope="module")
def tracks_with_stops():
    """Every fourth person stops for 24 s at x = 3.84 m."""
    rng = np.random.default_rng(0)
    paths = [WALK if index % 4 else WALK_WITH_STOP for index in range(40)]
    return make_tracks(
        *((40 * index, path + 1j * rng.uniform(-1, 1)) for index, path in enumerate(paths))
    )


def compute_plans(model, tracks, exclude_own_routes=False):
    crowd = AgentCrowd(model.behavior, np.random.default_rng(0))
    agents = crowd.prepare_states(extract_spawns(tracks), exclude_own_routes=exclude_own_routes)
    waypoints = agents[:, state.PLAN : state.HISTORY_BUFFER].copy().view(complex)
    return agents[:, state.PLAN_DURATION], waypoints


def test_plans_reproduce_the_usual_stop(tracks_with_stops):
    training, test = split_by_entry(tracks_with_stops)
    model = learn(training)
    error_m = compare(test, simulate_like(model, test)).distance_m
    unplanned = simulate_like(replace(model, planner=NO_PLANNER), test)
    assert error_m < 0.6
    assert error_m < 0.7 * compare(test, unplanned).distance_m


def test_plan_is_straight_without_similar_tracks(model):
    path = 500 + 500j + WALK * (0.6 + 0.8j)
    durations_s, waypoints = compute_plans(model, make_tracks((0, path)))
    assert durations_s[0] == pytest.approx(10, rel=0.02)
    np.testing.assert_allclose(waypoints[0], np.linspace(path[0], path[-1], 32), atol=0.1)


def test_own_track_is_excluded_from_a_replayed_plan():
    detour = WALK + 3j * np.sin(np.pi * WALK / 12) ** 2
    tracks = make_tracks((0, detour), *((20 * index, WALK + 30j) for index in range(1, 12)))
    model = learn(tracks)
    included, excluded = (
        compute_plans(model, tracks, exclude)[1][0].imag.max() for exclude in (False, True)
    )
    assert excluded < 0.6
    assert included > 2.5


@pytest.mark.parametrize("seed", range(3))
def test_plans_of_random_spawns_are_finite_and_start_at_the_entry(model, seed):
    rng = np.random.default_rng(seed)
    steps = rng.normal(size=(50, 6, 2)) @ [1, 1j] * rng.choice([0, 0.01, 0.5, 2], (50, 1))
    durations_s, waypoints = compute_plans(
        model, make_tracks(*((0, row) for row in steps.cumsum(1)))
    )
    assert (durations_s > 0).all()
    assert np.isfinite(waypoints).all()
    np.testing.assert_allclose(waypoints[:, 0], steps[:, 0], atol=1e-9)


@pytest.mark.parametrize(
    "options", [{"plain": True}, {"settings": PerceptionSettings(stimuli=("own", "pace", "route"))}]
)
def test_no_plans_without_the_stimuli_that_they_use(train_test_split, options):
    assert not len(learn(train_test_split[1], **options).planner.exemplars)
