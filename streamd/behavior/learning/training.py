"""Learn a behavior model from trajectories."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from streamd.behavior.agents.arrivals import learn_arrival_process
from streamd.behavior.agents.crowd import AgentBehavior, run_simulation
from streamd.behavior.agents.motion_priors import MotionPriors, learn_motion_priors
from streamd.behavior.agents.plans import NO_PLANNER, Planner, extract_exemplars
from streamd.behavior.agents.spawns import extract_segment_spawns
from streamd.behavior.distributions import compute_distributions, compute_mismatches
from streamd.behavior.learning.examples import Examples, extract_examples
from streamd.behavior.learning.model import Model
from streamd.behavior.learning.policy import fit_policy
from streamd.behavior.perception.obstacles import validate_walls
from streamd.behavior.perception.perceiver import Perception
from streamd.behavior.perception.routes import RouteField, compute_route_samples
from streamd.behavior.perception.settings import PerceptionSettings, Regressor
from streamd.behavior.perception.stimulus_layout import PAPER_GROUPS
from streamd.behavior.samples import ResampledTracks, resample_tracks
from streamd.core.arrays import FloatArray
from streamd.errors import InputError
from streamd.trajectories.trajectories import Trajectories

MIN_TRACKS = 10
MIN_TRACK_S = 2.0
PLAN_STIMULI = {"own", "goal", "pace", "route"}
"""A plan uses the information of these stimuli, so agents get one only if all are enabled."""
SWAY_GAINS = (0.0, 0.35, 0.5, 0.65, 0.8, 0.95, 1.1)
SWAY_CALIBRATION_AGENT_COUNT = 400


@dataclass(frozen=True, slots=True)
class TrainingSet:
    """A scene's resampled tracks, with the perception, priors and examples derived from them."""

    samples: ResampledTracks
    perception: Perception
    priors: MotionPriors
    examples: Examples


def build_training_set(
    tracks: Trajectories, settings: PerceptionSettings, walls: FloatArray | None, seed: int = 0
) -> TrainingSet:
    """Resample `tracks`, and extract their examples with `settings` and `walls`."""
    samples = resample_for_learning(tracks, settings.step_s)
    route_samples = compute_route_samples(samples)
    routes = RouteField(route_samples if "route" in settings.stimuli else route_samples[:0])
    perception = Perception(settings, validate_walls(walls), routes)
    priors = learn_motion_priors(samples)
    return TrainingSet(
        samples, perception, priors, extract_examples(samples, perception, priors, seed)
    )


def resample_for_learning(tracks: Trajectories, step_s: float) -> ResampledTracks:
    """Return the segments with three rows or more. Raises InputError if too few are long enough."""
    samples = resample_tracks(tracks, step_s)
    step_counts = samples.last_rows - samples.first_rows
    min_duration_s = max(MIN_TRACK_S, 2 * step_s)
    person_count = len(np.unique(tracks.ids))
    usable_count = np.sum(step_counts * step_s >= min_duration_s - 1e-9)
    if usable_count < MIN_TRACKS:
        cause = "too few tracks" if person_count < MIN_TRACKS else "the tracks are too short"
        raise InputError(
            f"{cause}: learning needs {MIN_TRACKS} that last {min_duration_s:g} s or more "
            f"without a gap, and {usable_count} of these {person_count} do"
        )
    return samples.select_segments(step_counts >= 2)


def learn(
    tracks: Trajectories,
    settings: PerceptionSettings | None = None,
    regressor: Regressor = "blend",
    walls: FloatArray | None = None,
    seed: int = 0,
    plain: bool = False,
) -> Model:
    """Learn a model from `tracks` in meters.

    `settings` configures the perception, and `regressor` the policy. `walls` has a row x1, y1, x2,
    y2 per obstacle. `seed` makes the result reproducible. `plain` selects the paper's method alone:
    a tree on the paper's stimuli, with no plans, sway or minimum spacing.
    """
    settings = settings or PerceptionSettings()
    if plain:
        stimuli = [group for group in settings.stimuli if group in PAPER_GROUPS]
        settings, regressor = settings.with_changes(stimuli=stimuli), "tree"
    training_set = build_training_set(tracks, settings, walls, seed)
    policy = fit_policy(training_set.examples, settings, regressor, seed)
    perception, priors, planner = training_set.perception, training_set.priors, NO_PLANNER
    if set(settings.stimuli) >= PLAN_STIMULI:
        planner = Planner(extract_exemplars(training_set.samples))
    if plain:
        priors = priors.disable_sway_and_spacing()
    else:
        behavior = AgentBehavior(perception, policy.compute_actions, priors, planner)
        priors = _calibrate_sway(behavior, training_set, seed)
    positions = training_set.samples.positions
    (min_x, min_y), (max_x, max_y) = positions.min(axis=0).tolist(), positions.max(axis=0).tolist()
    arrivals = learn_arrival_process(extract_segment_spawns(training_set.samples))
    return Model(perception, policy, priors, planner, arrivals, (min_x, min_y, max_x, max_y))


def example_table(
    tracks: Trajectories,
    settings: PerceptionSettings | None = None,
    walls: FloatArray | None = None,
) -> pd.DataFrame:
    """Return the examples of `tracks`: time, id, the enabled stimuli, acceleration and turn."""
    settings = settings or PerceptionSettings()
    training_set = build_training_set(tracks, settings, walls)
    samples, examples = training_set.samples, training_set.examples
    person_ids = tracks.format_id_cells(samples.ids[samples.segment_indices[examples.rows]])
    stimuli = zip(settings.columns.items(), examples.stimuli.T, strict=True)
    return pd.DataFrame(
        {"time": samples.times_s[examples.rows], "id": person_ids}
        | {name: values for (name, is_enabled), values in stimuli if is_enabled}
        | {"acceleration": examples.actions[:, 0], "turn": examples.actions[:, 1]}
    )


def _calibrate_sway(behavior: AgentBehavior, training_set: TrainingSet, seed: int) -> MotionPriors:
    """Choose the sway gain whose simulation best matches the real distributions.

    Steering produces some irregularity itself, so the remainder must be measured in closed loop.
    """
    samples = training_set.samples
    spawns = extract_segment_spawns(samples)[:SWAY_CALIBRATION_AGENT_COUNT]
    calibration_samples = samples.select_segments(np.isin(np.arange(len(samples.ids)), spawns.ids))
    real_distributions = compute_distributions(calibration_samples)
    until_s = calibration_samples.times_s.max()

    def measure_mismatch(priors: MotionPriors) -> float:
        simulated = run_simulation(
            replace(behavior, priors=priors), spawns, seed, until_s, exclude_own_routes=True
        )
        return sum(
            compute_mismatches(
                real_distributions,
                compute_distributions(resample_tracks(simulated, samples.step_s)),
            ).values()
        )

    return min(map(behavior.priors.scale_sway, SWAY_GAINS), key=measure_mismatch)
