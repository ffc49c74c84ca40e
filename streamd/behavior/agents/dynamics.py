"""Integrate the agents' actions, and resolve collisions between agents and with walls."""

import numpy as np

from streamd.behavior.perception import state
from streamd.behavior.perception.geometry import find_closest_wall_point
from streamd.core.arrays import BoolArray, FloatArray, IntArray
from streamd.core.complex_math import magnitude
from streamd.core.jit import jit_nogil

MAX_SPEED_M_S = 12.0
WALL_CLEARANCE_M = 0.15
LOITERING_SPEED_M_S = 0.3
"""An agent with a lower preferred speed stays at its goal until its dwell time has elapsed."""
MAX_SWAY_DRIFT_M = 0.25
"""A constant-velocity run ends if it would move the body this much further from its path."""
_SEPARATION_PASSES = 4


@jit_nogil
def apply_actions(agents: FloatArray, actions: FloatArray, sway: FloatArray, step_s: float) -> None:
    """Advance `agents` in place by `step_s`, with `actions` rows of acceleration and turn rate.

    An agent's first step keeps its entry velocity. `sway` is `MotionPriors.sway`.
    """
    for i in range(len(agents)):
        agent = agents[i]
        speed, heading = magnitude(complex(agent[state.VX], agent[state.VY])), agent[state.HEADING]
        if agent[state.STEP_COUNT] > 0:
            speed = min(max(speed + actions[i, 0] * step_s, 0.0), MAX_SPEED_M_S)
            heading += actions[i, 1] * step_s
        agent[state.X] += speed * np.cos(heading) * step_s
        agent[state.Y] += speed * np.sin(heading) * step_s
        if len(sway) and agent[state.STEP_COUNT] > 0:
            displacement = complex(np.cos(heading), np.sin(heading)) * (speed * step_s)
            row = int(
                agent[state.SWAY_START] + (agent[state.STEP_COUNT] - 1) % agent[state.SWAY_LENGTH]
            )
            _update_sway(agent, sway[row], displacement, step_s)


@jit_nogil
def _update_sway(
    agent: FloatArray, sway_row: FloatArray, displacement: complex, step_s: float
) -> None:
    """Keep the body's velocity where `sway_row` did; otherwise approach its recorded offset."""
    offset = complex(agent[state.SWAY_X], agent[state.SWAY_Y])
    target_offset = complex(sway_row[0], sway_row[1]) * complex(
        agent[state.SWAY_COS], agent[state.SWAY_SIN]
    )
    constant_velocity_offset = (
        offset + complex(agent[state.BODY_VX], agent[state.BODY_VY]) * step_s - displacement
    )
    if (
        sway_row[3]
        and magnitude(constant_velocity_offset)
        < max(magnitude(target_offset), magnitude(offset) - MAX_SWAY_DRIFT_M) + MAX_SWAY_DRIFT_M
    ):
        offset = constant_velocity_offset
    else:
        offset += (target_offset - offset) * (1 / max(sway_row[2], 1.0))
    agent[state.SWAY_X], agent[state.SWAY_Y] = offset.real, offset.imag


@jit_nogil
def _get_body_position(agent: FloatArray) -> complex:
    return complex(agent[state.X] + agent[state.SWAY_X], agent[state.Y] + agent[state.SWAY_Y])


@jit_nogil
def _translate(agent: FloatArray, translation: complex) -> None:
    agent[state.X] += translation.real
    agent[state.Y] += translation.imag


@jit_nogil
def resolve_overlaps(agents: FloatArray, pairs: IntArray, min_spacing_m: float) -> None:
    """Move the `agents` of each index pair in `pairs` apart to `min_spacing_m`."""
    for _ in range(_SEPARATION_PASSES):
        for pair in range(len(pairs)):
            first, second = agents[pairs[pair, 0]], agents[pairs[pair, 1]]
            separation = _get_body_position(second) - _get_body_position(first) + 1e-9
            if magnitude(separation) < min_spacing_m:
                correction = separation * ((min_spacing_m / magnitude(separation) - 1) / 2)
                _translate(first, -correction)
                _translate(second, correction)


@jit_nogil
def resolve_wall_collisions(
    agents: FloatArray, previous_states: FloatArray, walls: FloatArray
) -> None:
    """Slide `agents` along the `walls` that they approach or cross from `previous_states`."""
    for i in range(len(agents)):
        start = _get_body_position(previous_states[i])
        for attempt in range(3):
            blocked = False
            for wall in range(len(walls)):
                # The wall lies behind the line through `closest_point` perpendicular to `normal`.
                closest_point = find_closest_wall_point(start, walls[wall])
                wall_distance, end = magnitude(start - closest_point), _get_body_position(agents[i])
                if (
                    wall_distance < 1e-9
                    or wall_distance > magnitude(end - start) + WALL_CLEARANCE_M
                ):
                    continue
                normal = (start - closest_point) * (1 / wall_distance)
                penetration = (
                    min(wall_distance, WALL_CLEARANCE_M)
                    - ((end - closest_point) * normal.conjugate()).real
                )
                if penetration > 1e-9:
                    blocked = True
                    _translate(agents[i], normal * penetration if attempt < 2 else start - end)
            if not blocked:
                break


@jit_nogil
def record_step(agents: FloatArray, previous_states: FloatArray, step_s: float) -> None:
    """Update the velocity, heading and action of `agents`, given their `previous_states`."""
    for i in range(len(agents)):
        agent, previous_state = agents[i], previous_states[i]
        velocity = complex(
            agent[state.X] - previous_state[state.X], agent[state.Y] - previous_state[state.Y]
        ) * (1 / step_s)
        agent[state.VX], agent[state.VY] = velocity.real, velocity.imag
        agent[state.ACCELERATION] = (
            magnitude(velocity)
            - magnitude(complex(previous_state[state.VX], previous_state[state.VY]))
        ) / step_s
        if magnitude(velocity) > 1e-6:
            agent[state.HEADING] = np.arctan2(velocity.imag, velocity.real)
        agent[state.TURN_RATE] = (
            (agent[state.HEADING] - previous_state[state.HEADING] + np.pi) % (2 * np.pi) - np.pi
        ) / step_s
        displacement = _get_body_position(agent) - _get_body_position(previous_state)
        agent[state.BODY_VX] = displacement.real / step_s
        agent[state.BODY_VY] = displacement.imag / step_s
        agent[state.DISTANCE_WALKED] += magnitude(displacement)
        agent[state.STEP_COUNT] += 1


@jit_nogil
def find_finished_agents(agents: FloatArray, step_s: float) -> BoolArray:
    """Return a mask of the `agents` that are at their closest to the goal, or have timed out."""
    is_finished = np.zeros(len(agents), np.bool_)
    for i in range(len(agents)):
        agent = agents[i]
        goal_offset = complex(
            agent[state.GOAL_X] - agent[state.X], agent[state.GOAL_Y] - agent[state.Y]
        )
        displacement = complex(agent[state.VX], agent[state.VY]) * step_s
        elapsed_s = agent[state.STEP_COUNT] * step_s
        is_near_goal = magnitude(goal_offset) < max(0.4, magnitude(displacement))
        if agent[state.PREFERRED_SPEED] < LOITERING_SPEED_M_S:
            arrived = is_near_goal and elapsed_s >= agent[state.DWELL_TIME]
        else:
            arrived = (
                is_near_goal
                and magnitude(goal_offset - displacement) >= magnitude(goal_offset)
                and elapsed_s >= agent[state.DWELL_TIME] / 2
            )
        is_finished[i] = arrived or elapsed_s > 3 * agent[state.DWELL_TIME] + 10
    return is_finished
