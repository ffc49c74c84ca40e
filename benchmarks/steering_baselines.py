"""Baseline steering models, straight walking and two from JuPedSim, and their tuning.

Each receives the same `AgentSpawns` as a learned model.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from streamd.behavior.agents.spawns import AgentSpawns, extract_spawns
from streamd.behavior.evaluation.comparison import Comparison, compare
from streamd.behavior.samples import DEFAULT_STEP_S
from streamd.trajectories.trajectories import Trajectories

try:
    import jupedsim as jps
except ModuleNotFoundError:
    raise SystemExit(
        "This benchmark needs JuPedSim (the `bench` extra), which has no build for Python 3.15 "
        "yet: run it on Python 3.14."
    ) from None

SUBSTEPS = 8
MAX_DWELL_TIME_S = 240


def simulate_straight(spawns: AgentSpawns, speed_factor: float) -> Trajectories:
    rows = []
    for index in range(len(spawns)):
        displacement = spawns.goals[index] - spawns.positions[index]
        travel_time_s = np.hypot(*displacement) / max(
            spawns.preferred_speeds[index] * speed_factor, 1e-9
        )
        times = (
            np.arange(round(min(travel_time_s, MAX_DWELL_TIME_S) / DEFAULT_STEP_S) + 1)
            * DEFAULT_STEP_S
        )
        points = (
            spawns.positions[index] + displacement * (times / max(travel_time_s, 1e-9))[:, None]
        )
        person_id = spawns.ids[index]
        rows += zip(spawns.times_s[index] + times, [person_id] * len(times), *points.T, strict=True)
    return _to_trajectories(rows)


def simulate_social_force(spawns, speed_factor, reaction_s, strength, range_m, radius_m):
    def make_agent(velocity, **shared_parameters):
        return jps.SocialForceModelAgentParameters(
            velocity=velocity,
            orientation=(1, 0),
            reaction_time=reaction_s,
            agent_scale=strength,
            force_distance=range_m,
            radius=radius_m,
            **shared_parameters,
        )

    # The default contact forces are for crushes, and need a far shorter time step.
    model = jps.SocialForceModel(body_force=2000, friction=0)
    return _run_jupedsim(model, make_agent, spawns, speed_factor)


def simulate_collision_free_speed(spawns, speed_factor, time_gap_s, strength, range_m, radius_m):
    def make_agent(velocity, **shared_parameters):
        return jps.CollisionFreeSpeedModelAgentParameters(
            time_gap=time_gap_s, radius=radius_m, **shared_parameters
        )

    model = jps.CollisionFreeSpeedModel(
        strength_neighbor_repulsion=strength, range_neighbor_repulsion=range_m
    )
    return _run_jupedsim(model, make_agent, spawns, speed_factor)


SPEED_FACTORS = (1.0, 0.9, 0.94, 0.97, 1.03)
PARAMETER_GRIDS = {
    simulate_straight: [SPEED_FACTORS],
    simulate_social_force: [
        SPEED_FACTORS,
        (1.0, 0.5, 1.5, 2.0, 3.0),
        (100, 3, 10, 30, 400, 2000),
        (0.2, 0.08, 0.4),
        (0.2, 0.15, 0.25),
    ],
    simulate_collision_free_speed: [
        SPEED_FACTORS,
        (0.3, 0.1, 1.0),
        (3.0, 1.0, 8.0),
        (0.1, 0.05, 0.2),
        (0.15, 0.1, 0.2),
    ],
}
"""The values tried for each parameter; the first is where the search starts."""


def tune_parameters(baseline: Callable, training: Trajectories) -> list[tuple[float, ...]]:
    """Return the best parameters for distance and for mismatch, by coordinate descent."""
    spawns = extract_spawns(training)

    @cache
    def score_parameters(parameters: tuple[float, ...]) -> Comparison:
        return compare(training, baseline(spawns, *parameters))

    best_parameters = []
    for metric in ("distance_m", "mismatch"):
        best = tuple(values[0] for values in PARAMETER_GRIDS[baseline])
        for index, values in reversed(list(enumerate(PARAMETER_GRIDS[baseline]))):
            options = [(*best[:index], value, *best[index + 1 :]) for value in values]
            best = min(
                options,
                key=lambda option, name=metric: getattr(score_parameters(option), name),
            )
        best_parameters.append(best)
    return best_parameters


def _run_jupedsim(model, make_agent, spawns: AgentSpawns, speed_factor: float) -> Trajectories:
    corners = np.concatenate([spawns.positions, spawns.goals])
    (min_x, min_y), (max_x, max_y) = corners.min(axis=0) - 100, corners.max(axis=0) + 100
    ground = [(min_x, min_y), (max_x, min_y), (max_x, max_y), (min_x, max_y)]
    simulation = jps.Simulation(model=model, geometry=ground, dt=DEFAULT_STEP_S / SUBSTEPS)
    stage = simulation.add_direct_steering_stage()
    shared_parameters = {
        "stage_id": stage,
        "journey_id": simulation.add_journey(jps.JourneyDescription([stage])),
    }
    rows, active_agents, spawned_count, time_s = [], {}, 0, -np.inf
    while active_agents or spawned_count < len(spawns):
        time_s = (
            time_s + DEFAULT_STEP_S if active_agents else max(spawns.times_s[spawned_count], time_s)
        )
        while (
            spawned_count < len(spawns)
            and spawns.times_s[spawned_count] < time_s + DEFAULT_STEP_S / 100
        ):
            preferred_speed = spawns.preferred_speeds[spawned_count] * speed_factor
            agent_parameters = make_agent(
                tuple(spawns.velocities[spawned_count]),
                desired_speed=preferred_speed,
                **shared_parameters,
            )
            agent_id = _add_at_free_position(
                simulation, agent_parameters, spawns.positions[spawned_count]
            )
            simulation.agent(agent_id).target = tuple(spawns.goals[spawned_count])
            active_agents[agent_id] = (
                spawned_count,
                complex(*spawns.goals[spawned_count]),
                time_s,
                np.inf,
            )
            spawned_count += 1
        for body in list(simulation.agents()):
            index, goal, spawn_time_s, previous_distance = active_agents[body.id]
            rows.append((time_s, spawns.ids[index], *body.position))
            goal_distance = abs(complex(*body.position) - goal)
            active_agents[body.id] = index, goal, spawn_time_s, goal_distance
            # Passing the goal counts as arriving: a sluggish model would otherwise circle it.
            reached = (
                goal_distance < max(0.1, spawns.preferred_speeds[index] * DEFAULT_STEP_S / 2)
                or previous_distance < goal_distance < 1.5
            )
            if reached or time_s - spawn_time_s > MAX_DWELL_TIME_S:
                simulation.mark_agent_for_removal(body.id)
                del active_agents[body.id]
        simulation.iterate(SUBSTEPS)
    return _to_trajectories(rows)


def _add_at_free_position(simulation, agent_parameters, position) -> int:
    """JuPedSim rejects overlapping agents, so search a spiral around `position` for a free one."""
    for attempt in range(1000):
        candidate = tuple(
            position + 0.05 * np.sqrt(attempt) * np.array([np.cos(attempt), np.sin(attempt)])
        )
        if not list(simulation.agents_in_range(candidate, 2 * agent_parameters.radius + 0.01)):
            agent_parameters.position = candidate
            return simulation.add_agent(agent_parameters)
    raise RuntimeError(f"no room to enter at {position}")


def _to_trajectories(rows: list[tuple[float, ...]]) -> Trajectories:
    table = np.array(rows)
    table = table[np.lexsort((table[:, 0], table[:, 1]))]
    return Trajectories(table[:, 0], table[:, 1].astype(np.int64), table[:, 2:])
