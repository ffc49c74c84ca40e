"""Numba kernels that compute each agent's stimuli from the states of all agents."""

import numpy as np

from streamd.behavior.perception import state
from streamd.behavior.perception import stimulus_layout as layout
from streamd.behavior.perception.geometry import (
    ComplexArray,
    compute_enclosing_radius,
    find_closest_wall_point,
)
from streamd.core.arrays import FloatArray, IntArray
from streamd.core.complex_math import magnitude
from streamd.core.jit import jit_nogil

MIN_PASSING_DISTANCE_M = 0.7
"""A smaller predicted distance at closest approach counts as a collision course."""
OWN_HISTORY_COLUMN_COUNT = 5
"""A look-back slot holds speed, acceleration, turn rate, vx and vy, then the arc values."""


@jit_nogil
def write_stimuli(
    agents: FloatArray,
    pairs: IntArray,
    arc_edges: FloatArray,
    radius: float,
    walls: FloatArray,
    step_s: float,
    stimuli: FloatArray,
) -> None:
    """Fill the zeroed `stimuli` array, and append this step to each agent's look-back buffer.

    `pairs` holds the indices of the `agents` within `radius` meters of each other, `arc_edges` the
    arc boundaries in radians, and `walls` rows of x1, y1, x2, y2.
    """
    count = len(agents)
    neighbor_offsets = np.zeros(count + 2, np.int64)
    for pair in range(len(pairs)):
        for side in range(2):
            neighbor_offsets[pairs[pair, side] + 2] += 1
    for i in range(count):
        neighbor_offsets[i + 2] += neighbor_offsets[i + 1]
    neighbor_indices = np.empty(2 * len(pairs), np.int64)
    for pair in range(len(pairs)):
        for side in range(2):
            i = pairs[pair, side]
            neighbor_indices[neighbor_offsets[i + 1]] = pairs[pair, 1 - side]
            neighbor_offsets[i + 1] += 1
    offsets, relative_velocities = np.empty(count, np.complex128), np.empty(count, np.complex128)
    arc_members, arc_indices = np.empty(count, np.complex128), np.empty(count, np.int64)
    for i in range(count):
        agent = agents[i]
        row = stimuli[i]
        neighbors = neighbor_indices[neighbor_offsets[i] : neighbor_offsets[i + 1]]
        to_agent_frame = complex(np.cos(agent[state.HEADING]), -np.sin(agent[state.HEADING]))
        for k in range(len(neighbors)):
            neighbor = agents[neighbors[k]]
            offsets[k] = (
                complex(neighbor[state.X] - agent[state.X], neighbor[state.Y] - agent[state.Y])
                * to_agent_frame
            )
            relative_velocities[k] = (
                complex(neighbor[state.VX] - agent[state.VX], neighbor[state.VY] - agent[state.VY])
                * to_agent_frame
            )
        _write_own_stimuli(agent, to_agent_frame, step_s, row)
        _write_closest_and_collision(offsets[: len(neighbors)], relative_velocities, radius, row)
        _write_companions(agents, i, neighbors, offsets, relative_velocities, to_agent_frame, row)
        _write_arcs(
            offsets[: len(neighbors)],
            relative_velocities,
            arc_edges,
            radius,
            arc_members,
            arc_indices,
            row,
        )
        _write_obstacle(complex(agent[state.X], agent[state.Y]), to_agent_frame, walls, radius, row)
        _update_look_back(agent, to_agent_frame, step_s, row)


@jit_nogil
def _add_vector(row: FloatArray, column: int, vector: complex) -> None:
    row[column] += vector.real
    row[column + 1] += vector.imag


@jit_nogil
def _get_goal_offset(agent: FloatArray) -> complex:
    return complex(agent[state.GOAL_X] - agent[state.X], agent[state.GOAL_Y] - agent[state.Y])


@jit_nogil
def _write_own_stimuli(
    agent: FloatArray, to_agent_frame: complex, step_s: float, row: FloatArray
) -> None:
    row[layout.OWN] = magnitude(complex(agent[state.VX], agent[state.VY]))
    row[layout.OWN + 1], row[layout.OWN + 2] = agent[state.ACCELERATION], agent[state.TURN_RATE]
    goal = _get_goal_offset(agent) * to_agent_frame
    row[layout.GOAL], row[layout.GOAL + 1] = magnitude(goal), np.arctan2(goal.imag, goal.real)
    elapsed_s = agent[state.STEP_COUNT] * step_s
    row[layout.PACE], row[layout.PACE + 1] = agent[state.PREFERRED_SPEED], elapsed_s
    row[layout.PACE + 2] = agent[state.PREFERRED_SPEED] * elapsed_s - agent[state.DISTANCE_WALKED]
    row[layout.PACE + 3] = agent[state.DWELL_TIME] - elapsed_s


@jit_nogil
def _write_closest_and_collision(
    offsets: ComplexArray, relative_velocities: ComplexArray, radius: float, row: FloatArray
) -> None:
    closest = -1
    row[layout.CLOSEST], row[layout.COLLISION] = radius, layout.COLLISION_HORIZON_S
    for k in range(len(offsets)):
        if magnitude(offsets[k]) < row[layout.CLOSEST]:
            closest, row[layout.CLOSEST] = k, magnitude(offsets[k])
        approach_time_s = -(offsets[k] * relative_velocities[k].conjugate()).real / (
            magnitude(relative_velocities[k]) ** 2 + 1e-3
        )
        miss_vector = offsets[k] + relative_velocities[k] * approach_time_s
        if (
            0 < approach_time_s < layout.COLLISION_HORIZON_S
            and magnitude(miss_vector) < MIN_PASSING_DISTANCE_M
        ):
            row[layout.COLLISION] = min(row[layout.COLLISION], approach_time_s)
            urgency = (
                (MIN_PASSING_DISTANCE_M - magnitude(miss_vector))
                / (approach_time_s + 0.5)
                / (magnitude(miss_vector) + 0.05)
            )
            _add_vector(row, layout.COLLISION + 1, -miss_vector * urgency)
    if closest >= 0:
        _add_vector(row, layout.CLOSEST + 1, offsets[closest])
        _add_vector(row, layout.CLOSEST + 3, relative_velocities[closest])


@jit_nogil
def _write_companions(
    agents: FloatArray,
    i: int,
    neighbors: IntArray,
    offsets: ComplexArray,
    relative_velocities: ComplexArray,
    to_agent_frame: complex,
    row: FloatArray,
) -> None:
    """Write weighted means over neighbors with a similar position, goal and preferred speed."""
    agent = agents[i]
    desired_velocity = _get_goal_offset(agent) * (
        agent[state.PREFERRED_SPEED] / (magnitude(_get_goal_offset(agent)) + 0.1)
    )
    for k in range(len(neighbors)):
        neighbor = agents[neighbors[k]]
        goal_difference = complex(
            neighbor[state.GOAL_X] - agent[state.GOAL_X],
            neighbor[state.GOAL_Y] - agent[state.GOAL_Y],
        )
        dissimilarity = (
            (magnitude(goal_difference) / 2.0) ** 2
            + ((neighbor[state.PREFERRED_SPEED] - agent[state.PREFERRED_SPEED]) / 0.15) ** 2
            + (magnitude(offsets[k]) / 2.0) ** 2
        )
        if dissimilarity < 6:
            weight = np.exp(-dissimilarity)
            neighbor_desired_velocity = _get_goal_offset(neighbor) * (
                neighbor[state.PREFERRED_SPEED] / (magnitude(_get_goal_offset(neighbor)) + 0.1)
            )
            # Companions end at their goals, so the goal difference is their formation offset.
            row[layout.COMPANIONS] += weight
            _add_vector(
                row, layout.COMPANIONS + 1, (offsets[k] - goal_difference * to_agent_frame) * weight
            )
            _add_vector(row, layout.COMPANIONS + 3, relative_velocities[k] * weight)
            _add_vector(
                row,
                layout.COMPANIONS + 5,
                (neighbor_desired_velocity - desired_velocity) * to_agent_frame * weight,
            )
    for column in range(layout.COMPANIONS + 1, layout.COMPANIONS + 7):
        row[column] /= row[layout.COMPANIONS] + 0.3


@jit_nogil
def _write_arcs(
    offsets: ComplexArray,
    relative_velocities: ComplexArray,
    edges: FloatArray,
    radius: float,
    arc_members: ComplexArray,
    arc_indices: IntArray,
    row: FloatArray,
) -> None:
    for k in range(len(offsets)):
        angle = edges[0] + (np.arctan2(offsets[k].imag, offsets[k].real) - edges[0]) % (2 * np.pi)
        arc_indices[k] = 0
        while arc_indices[k] < len(edges) - 2 and angle >= edges[arc_indices[k] + 1]:
            arc_indices[k] += 1
    for arc in range(len(edges) - 1):
        first_column, count, weight_sum = layout.ARCS + arc * layout.ARC_COLUMN_COUNT, 0, 0.0
        for k in range(len(offsets)):
            if arc_indices[k] == arc:
                arc_members[count] = offsets[k]
                count += 1
                speed = magnitude(relative_velocities[k] + row[layout.OWN])
                weight = 1 / (magnitude(offsets[k]) + 0.1)
                weight_sum += weight
                row[first_column + 1] += speed
                _add_vector(row, first_column + 2, offsets[k])
                row[first_column + 4] += speed * weight
                _add_vector(row, first_column + 6, relative_velocities[k])
        if count:
            row[first_column] = count
            for column in (1, 2, 3, 6, 7):
                row[first_column + column] /= count
            row[first_column + 4] /= weight_sum
            arc_area = (edges[arc + 1] - edges[arc]) / 2 * radius**2
            row[first_column + 5] = (
                np.pi * compute_enclosing_radius(arc_members[:count]) ** 2 / arc_area
            )


@jit_nogil
def _write_obstacle(
    position: complex, to_agent_frame: complex, walls: FloatArray, radius: float, row: FloatArray
) -> None:
    row[layout.OBSTACLE], closest = radius, 0j
    for wall in range(len(walls)):
        offset = find_closest_wall_point(position, walls[wall]) - position
        if magnitude(offset) < row[layout.OBSTACLE]:
            row[layout.OBSTACLE], closest = magnitude(offset), offset
    _add_vector(row, layout.OBSTACLE + 1, closest * to_agent_frame)


@jit_nogil
def _update_look_back(
    agent: FloatArray, to_agent_frame: complex, step_s: float, row: FloatArray
) -> None:
    """Store this step, then write the history stimuli and arc averages over the window."""
    arc_column_count = len(row) - layout.ARCS
    slot_width = OWN_HISTORY_COLUMN_COUNT + arc_column_count
    slot_count = (len(agent) - state.HISTORY_BUFFER) // slot_width
    step_count = int(agent[state.STEP_COUNT])
    current_slot = state.HISTORY_BUFFER + step_count % slot_count * slot_width
    for offset in range(3):
        agent[current_slot + offset] = row[layout.OWN + offset]
    agent[current_slot + 3], agent[current_slot + 4] = agent[state.VX], agent[state.VY]
    for offset in range(arc_column_count):
        agent[current_slot + OWN_HISTORY_COLUMN_COUNT + offset] = row[layout.ARCS + offset]
        row[layout.ARCS + offset] = 0
    filled_slot_count, displacement = min(step_count + 1, slot_count), 0j
    for slot in range(
        state.HISTORY_BUFFER, state.HISTORY_BUFFER + filled_slot_count * slot_width, slot_width
    ):
        row[layout.HISTORY] += agent[slot] * step_s
        displacement += complex(agent[slot + 3], agent[slot + 4]) * step_s
        for offset in range(3):
            row[layout.HISTORY + 2 + 2 * offset] += agent[slot + offset] / filled_slot_count
            row[layout.HISTORY + 3 + 2 * offset] += agent[slot + offset] ** 2 / filled_slot_count
        for offset in range(arc_column_count):
            row[layout.ARCS + offset] += (
                agent[slot + OWN_HISTORY_COLUMN_COUNT + offset] / filled_slot_count
            )
    row[layout.HISTORY + 1] = magnitude(displacement)
    _add_vector(
        row, layout.HISTORY + 8, displacement * to_agent_frame * (1 / (filled_slot_count * step_s))
    )
    for mean_column in range(layout.HISTORY + 2, layout.HISTORY + 8, 2):
        row[mean_column + 1] = max(row[mean_column + 1] - row[mean_column] ** 2, 0.0)
