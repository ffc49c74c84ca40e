"""Closed-loop simulation of a crowd of agents."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from streamd.behavior.agents import dynamics
from streamd.behavior.agents.motion_priors import MotionPriors
from streamd.behavior.agents.plans import NO_PLANNER, Planner, blend_plan_actions
from streamd.behavior.agents.spawns import AgentSpawns
from streamd.behavior.kinematics import find_pairs_within
from streamd.behavior.perception import state
from streamd.behavior.perception.perceiver import Perception
from streamd.core.arrays import FloatArray
from streamd.trajectories.trajectories import Trajectories


@dataclass(frozen=True, slots=True)
class AgentBehavior:
    """The perception, policy, priors and planner that move an agent after it has spawned."""

    perception: Perception
    compute_actions: Callable[[FloatArray], FloatArray]
    """Maps rows of stimuli to rows of acceleration and turn rate."""
    priors: MotionPriors
    planner: Planner = NO_PLANNER


def make_initial_states(
    spawns: AgentSpawns, perception: Perception, priors: MotionPriors
) -> FloatArray:
    """Return a state row for each of `spawns`, with no sway assigned."""
    agents = perception.allocate_states(len(spawns))
    agents[:, state.POSITION], agents[:, state.VELOCITY] = spawns.positions, spawns.velocities
    agents[:, state.GOAL], agents[:, state.PREFERRED_SPEED] = spawns.goals, spawns.preferred_speeds
    goal_offset, velocity = (spawns.goals - spawns.positions) @ [1, 1j], spawns.velocities @ [1, 1j]
    agents[:, state.HEADING] = np.angle(np.where(abs(velocity) > 1e-6, velocity, goal_offset))
    agents[:, state.DWELL_TIME] = priors.estimate_dwell_times_s(
        spawns.preferred_speeds, abs(goal_offset)
    )
    return agents


class AgentCrowd:
    """The agents currently in a scene, as the state array `agents`."""

    def __init__(self, behavior: AgentBehavior, rng: np.random.Generator) -> None:
        self._behavior, self._rng = behavior, rng
        self._step_s = behavior.perception.settings.step_s
        self.agents = behavior.perception.allocate_states(0)

    @property
    def positions(self) -> FloatArray:
        """Body positions including sway, with shape (agents, 2), in meters."""
        return self.agents[:, state.POSITION] + self.agents[:, state.SWAY]

    def prepare_states(
        self, spawns: AgentSpawns, first_index: int = 0, exclude_own_routes: bool = False
    ) -> FloatArray:
        """Return state rows for `add_agents` from `spawns`, with ids from `first_index`.

        `exclude_own_routes` is as in `run_simulation`.
        """
        priors = self._behavior.priors
        agents = make_initial_states(spawns, self._behavior.perception, priors)
        agents[:, state.ID] = first_index + np.arange(len(agents))
        self._behavior.planner.write_plans(
            agents, np.where(exclude_own_routes, spawns.times_s, np.nan)
        )
        reference_tracks = priors.find_reference_tracks(spawns.preferred_speeds)
        sampled_indices = self._rng.integers(reference_tracks.shape[1], size=len(agents))
        reference_speeds, _, sway_starts, sway_lengths = reference_tracks[
            np.arange(len(agents)), sampled_indices
        ].T
        goal_direction = np.exp(1j * np.angle((spawns.goals - spawns.positions) @ [1, 1j]))
        rotation_scale = goal_direction * np.minimum(
            1, (spawns.preferred_speeds + 0.01) / (reference_speeds + 0.01)
        )
        agents[:, state.SWAY_START], agents[:, state.SWAY_LENGTH] = sway_starts, sway_lengths
        agents[:, state.SWAY_COS] = rotation_scale.real
        agents[:, state.SWAY_SIN] = rotation_scale.imag
        return agents

    def add_agents(self, agents: FloatArray, elapsed_s: FloatArray) -> None:
        """Add `agents` that spawned `elapsed_s` seconds ago, extrapolating their positions."""
        agents[:, state.POSITION] += agents[:, state.VELOCITY] * elapsed_s[:, None]
        self.agents = np.concatenate([self.agents, agents])

    def step(self, replay_time_s: float = np.nan) -> None:
        """Advance one step. `replay_time_s` is the time in the training recording, or NaN."""
        behavior, agents = self._behavior, self.agents
        stimuli = behavior.perception.compute_stimuli(agents, self._rng, replay_time_s)
        previous_states = agents[:, : state.PLAN].copy()
        actions = behavior.compute_actions(stimuli)
        blend_plan_actions(agents, actions, self._step_s)
        dynamics.apply_actions(agents, actions, behavior.priors.sway, self._step_s)
        if min_spacing := behavior.priors.min_spacing_m:
            dynamics.resolve_overlaps(
                agents, find_pairs_within(self.positions, 1.5 * min_spacing), min_spacing
            )
        dynamics.resolve_wall_collisions(agents, previous_states, behavior.perception.walls)
        dynamics.record_step(agents, previous_states, self._step_s)

    def remove_finished_agents(self) -> None:
        """Remove the agents that have reached their goals or timed out."""
        is_finished = dynamics.find_finished_agents(self.agents, self._step_s)
        if is_finished.any():
            self.agents = self.agents[~is_finished]


def run_simulation(
    behavior: AgentBehavior,
    spawns: AgentSpawns,
    seed: int,
    until_s: float = np.inf,
    exclude_own_routes: bool = False,
) -> Trajectories:
    """Simulate `spawns` with `behavior` and `seed` until all have left, or until `until_s`.

    Set `exclude_own_routes` when the spawns come from the training data, so that no agent's route
    stimuli or plan use its own real track.
    """
    rows = np.concatenate(
        [np.empty((0, 4)), *_iter_output_rows(behavior, spawns, seed, until_s, exclude_own_routes)]
    )
    ids = spawns.ids[rows[:, 1].astype(np.int64)]
    order = np.lexsort((rows[:, 0], ids))
    return Trajectories(rows[order, 0], ids[order], rows[order, 2:])


def _iter_output_rows(
    behavior: AgentBehavior,
    spawns: AgentSpawns,
    seed: int,
    until_s: float,
    exclude_own_routes: bool,
) -> Iterator[FloatArray]:
    """Yield arrays with the columns time, spawn index, x and y."""
    crowd = AgentCrowd(behavior, np.random.default_rng(seed))
    step_s = behavior.perception.settings.step_s
    pending_states = crowd.prepare_states(spawns, exclude_own_routes=exclude_own_routes)
    tolerance_s = step_s / 100
    spawned_count, origin_s, step_index, time_s = 0, 0.0, 0, -np.inf
    while len(crowd.agents) or spawned_count < len(spawns):
        if not len(crowd.agents) and spawns.times_s[spawned_count] > time_s:
            origin_s, step_index = spawns.times_s[spawned_count], 0
        if (time_s := origin_s + step_index * step_s) > until_s + tolerance_s:
            return
        due_count = int(spawns.times_s.searchsorted(time_s + tolerance_s))
        if due_count > spawned_count:
            new_indices = np.arange(spawned_count, due_count)
            elapsed_s = time_s - spawns.times_s[new_indices]
            yield np.column_stack(
                [spawns.times_s[new_indices], new_indices, spawns.positions[new_indices]]
            )[elapsed_s > tolerance_s]
            crowd.add_agents(pending_states[new_indices], elapsed_s)
            spawned_count = due_count
        block = np.empty((len(crowd.agents), 4))
        block[:, 0], block[:, 1], block[:, 2:] = time_s, crowd.agents[:, state.ID], crowd.positions
        yield block
        crowd.remove_finished_agents()
        if len(crowd.agents):
            crowd.step(time_s if exclude_own_routes else np.nan)
        step_index += 1
