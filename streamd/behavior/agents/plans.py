"""Plans: where an agent is expected to be at each time, given only its spawn.

Steering is fitted one step at a time, and its errors accumulate over a walk. A plan is predicted
for the whole walk at once, from the real tracks that resemble the spawn, and limits that drift.
"""

import numpy as np

from streamd.behavior.agents.motion_priors import MAX_DWELL_TIME_S
from streamd.behavior.kinematics import compute_mean_speeds
from streamd.behavior.perception import state
from streamd.behavior.perception.geometry import ComplexArray
from streamd.behavior.perception.routes import EXCLUSION_WINDOW_S
from streamd.behavior.perception.state import WAYPOINT_COUNT
from streamd.behavior.samples import ResampledTracks
from streamd.core.arrays import FloatArray, IntArray
from streamd.core.complex_math import magnitude
from streamd.core.jit import jit_nogil

MAX_EXEMPLARS = 1000
SPEED, DURATION, ENTRY_TIME, WAYPOINTS = range(4)
EXEMPLAR_COLUMN_COUNT = WAYPOINTS + 2 * WAYPOINT_COUNT
"""Mean speed, duration, entry time, and x and y at equal time intervals."""
MATCH_COUNT = 12
"""A plan combines this many exemplars, and the straight path."""
STRAIGHT_PATH_WEIGHT = 0.0025
"""Relative to an exemplar identical to the spawn. It prevails if no exemplar is similar."""
REVERSED_WEIGHT = 0.8
MEDIAN_SMOOTHING_M = 0.5
"""Candidate positions within this distance of each other are averaged rather than outvoted."""
PLAN_GAIN = 0.2
"""The plan's fraction of an agent's next velocity. Steering supplies the remainder."""
MIN_RETURN_TIME_S, RETURN_TIME_FRACTION = 3.0, 0.05
"""The plan's velocity cancels an offset in this time, or this fraction of its duration if more."""
MAX_OFFSET_M = 3.0
_LAST_WAYPOINT = WAYPOINT_COUNT - 1


def extract_exemplars(samples: ResampledTracks) -> FloatArray:
    """Return an exemplar row for each segment of `samples`, subsampled to `MAX_EXEMPLARS`."""
    first_rows, last_rows = samples.first_rows, samples.last_rows
    segments = slice(None, None, (len(first_rows) - 1) // MAX_EXEMPLARS + 1)
    rows = np.linspace(first_rows[segments], last_rows[segments], WAYPOINT_COUNT, axis=1)
    waypoints = np.interp(rows, np.arange(len(samples.times_s)), samples.positions @ [1, 1j])
    return np.column_stack(
        [
            compute_mean_speeds(samples)[segments],
            (last_rows - first_rows)[segments] * samples.step_s,
            samples.times_s[first_rows[segments]],
            np.ascontiguousarray(waypoints).view(np.float64),
        ]
    ).round(3)


class Planner:
    """Predicts plans from `exemplars`, each of which is also used time-reversed."""

    def __init__(self, exemplars: FloatArray) -> None:
        """With no `exemplars`, agents get no plan, and steering alone moves them."""
        self.exemplars = exemplars
        paths = exemplars[:, WAYPOINTS::2] + 1j * exemplars[:, WAYPOINTS + 1 :: 2]
        self._paths = np.concatenate([paths, paths[:, ::-1]])
        self._attributes = np.tile(exemplars[:, :WAYPOINTS], (2, 1))

    def write_plans(self, agents: FloatArray, replay_times_s: FloatArray) -> None:
        """Write the plan columns of the initial states `agents`.

        `replay_times_s` holds each agent's entry time in the training recording, or NaN outside it.
        """
        if len(self.exemplars):
            _write_plans(agents, replay_times_s, self._paths, self._attributes)


NO_PLANNER = Planner(np.empty((0, EXEMPLAR_COLUMN_COUNT)))


@jit_nogil
def _write_plans(
    agents: FloatArray, replay_times_s: FloatArray, paths: ComplexArray, attributes: FloatArray
) -> None:
    candidates = np.empty((MATCH_COUNT + 1, WAYPOINT_COUNT), np.complex128)
    durations_s, points = np.empty(MATCH_COUNT + 1), np.empty(MATCH_COUNT + 1, np.complex128)
    for i in range(len(agents)):
        agent = agents[i]
        indices, weights = _match_exemplars(agent, replay_times_s[i], paths, attributes)
        start = complex(agent[state.X], agent[state.Y])
        goal = complex(agent[state.GOAL_X], agent[state.GOAL_Y])
        speed, mean_log_duration = agent[state.PREFERRED_SPEED], 0.0
        for k in range(MATCH_COUNT + 1):
            if k < MATCH_COUNT:
                # The exemplar's real length includes the detail that its waypoints omit.
                length_m = attributes[indices[k], SPEED] * attributes[indices[k], DURATION]
                length_m += _warp_path(paths[indices[k]], start, goal, candidates[k])
            else:
                for waypoint in range(WAYPOINT_COUNT):
                    candidates[k, waypoint] = start + (goal - start) * (waypoint / _LAST_WAYPOINT)
                length_m = 1.01 * magnitude(goal - start)
            durations_s[k] = min(max(length_m / max(speed, 0.01), 0.4), MAX_DWELL_TIME_S)
            _match_entry_velocity(candidates[k], agent, durations_s[k], length_m)
            mean_log_duration += weights[k] * np.log(durations_s[k])
        duration_s = agent[state.PLAN_DURATION] = np.exp(mean_log_duration)
        for waypoint in range(WAYPOINT_COUNT):
            for k in range(MATCH_COUNT + 1):
                points[k] = _interpolate_path(candidates[k], waypoint * duration_s / durations_s[k])
            median = _compute_geometric_median(points, weights)
            agent[state.PLAN + 2 * waypoint] = median.real
            agent[state.PLAN + 2 * waypoint + 1] = median.imag


@jit_nogil
def _match_exemplars(
    agent: FloatArray, replay_time_s: float, paths: ComplexArray, attributes: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the indices of the `paths` most similar to the spawn of `agent`, and their weights.

    The weights sum to 1, and have one more element, for the straight path.
    """
    start = complex(agent[state.X], agent[state.Y])
    goal = complex(agent[state.GOAL_X], agent[state.GOAL_Y])
    velocity, speed = complex(agent[state.VX], agent[state.VY]), agent[state.PREFERRED_SPEED]
    position_scale = (magnitude(goal - start) + 3) / 8
    velocity_scale = 0.25 + 0.3 * magnitude(velocity)
    indices, weights = np.zeros(MATCH_COUNT, np.int64), np.zeros(MATCH_COUNT + 1)
    for j in range(len(paths)):
        if abs(attributes[j, ENTRY_TIME] - replay_time_s) < EXCLUSION_WINDOW_S:
            continue
        entry_velocity = (paths[j, 1] - paths[j, 0]) * (_LAST_WAYPOINT / attributes[j, DURATION])
        squared_distance = (
            (magnitude(paths[j, 0] - start) / position_scale) ** 2
            + (magnitude(paths[j, _LAST_WAYPOINT] - goal) / position_scale) ** 2
            + (magnitude(entry_velocity - velocity) / velocity_scale) ** 2
            + (np.log((attributes[j, SPEED] + 0.1) / (speed + 0.1)) / 0.35) ** 2
        )
        weight = (1.0 if 2 * j < len(paths) else REVERSED_WEIGHT) / (1 + squared_distance / 3) ** 4
        # Insert into the matches, which are sorted by descending weight.
        rank = MATCH_COUNT - 1
        if weight > weights[rank]:
            while rank and weight > weights[rank - 1]:
                indices[rank], weights[rank] = indices[rank - 1], weights[rank - 1]
                rank -= 1
            indices[rank], weights[rank] = j, weight
    weights[MATCH_COUNT] = STRAIGHT_PATH_WEIGHT
    weights /= weights.sum()
    return indices, weights


@jit_nogil
def _warp_path(path: ComplexArray, start: complex, goal: complex, warped: ComplexArray) -> float:
    """Write `path` to `warped` with its ends moved to `start` and `goal`; return the added meters.

    The displacement is interpolated over arc length, so that a stop remains a stop.
    """
    length_m = 1e-6
    for k in range(_LAST_WAYPOINT):
        length_m += magnitude(path[k + 1] - path[k])
    start_offset, goal_offset = start - path[0], goal - path[_LAST_WAYPOINT]
    warped[0], progress, warped_length_m = start, 0.0, 0.0
    for k in range(1, WAYPOINT_COUNT):
        progress += (magnitude(path[k] - path[k - 1]) + 1e-6 / _LAST_WAYPOINT) / length_m
        warped[k] = path[k] + start_offset + (goal_offset - start_offset) * progress
        warped_length_m += magnitude(warped[k] - warped[k - 1])
    return warped_length_m - length_m


@jit_nogil
def _match_entry_velocity(
    path: ComplexArray, agent: FloatArray, duration_s: float, length_m: float
) -> None:
    """Deform `path` in place to start with the velocity of `agent`, keeping both end points."""
    interval_s = duration_s / _LAST_WAYPOINT
    excess = complex(agent[state.VX], agent[state.VY]) - (path[1] - path[0]) * (1 / interval_s)
    # A low mean speed usually includes a stop, and the entry velocity then persists for longer.
    persistence = 0.3 + 0.9 * np.exp(-((agent[state.PREFERRED_SPEED] / 0.6) ** 2))
    # The second rate limits the deformation to 40% of the path's length.
    decay_rate = 1 / (persistence * duration_s) + magnitude(excess) / (0.4 * abs(length_m) + 0.01)
    decay_per_waypoint, decay = np.exp(-interval_s * decay_rate), 1.0
    for k in range(1, WAYPOINT_COUNT):
        decay *= decay_per_waypoint
        path[k] += excess * ((1 - decay) / decay_rate * (1 - k / _LAST_WAYPOINT))


@jit_nogil
def _interpolate_path(path: ComplexArray, index: float) -> complex:
    """Return the point at the fractional `index` of `path`, or its last point beyond that."""
    index = min(index, _LAST_WAYPOINT)
    lower = min(int(index), _LAST_WAYPOINT - 1)
    return complex(path[lower] + (path[lower + 1] - path[lower]) * (index - lower))


@jit_nogil
def _compute_geometric_median(points: ComplexArray, weights: FloatArray) -> complex:
    """Take three Weiszfeld iterations from the mean of `points`. `weights` must sum to 1."""
    median = 0j
    for k in range(len(points)):
        median += points[k] * weights[k]
    for _ in range(3):
        point_sum, weight_sum = 0j, 0.0
        for k in range(len(points)):
            offset = points[k] - median
            weight = weights[k] / np.sqrt(offset.real**2 + offset.imag**2 + MEDIAN_SMOOTHING_M**2)
            point_sum += offset * weight
            weight_sum += weight
        median += point_sum * (1 / weight_sum)
    return median


@jit_nogil
def blend_plan_actions(agents: FloatArray, actions: FloatArray, step_s: float) -> None:
    """Bias the steering `actions` in place toward the plans of `agents`, while those last."""
    for i in range(len(agents)):
        agent = agents[i]
        elapsed_s, duration_s = agent[state.STEP_COUNT] * step_s, agent[state.PLAN_DURATION]
        if elapsed_s + step_s > duration_s:
            continue
        path = agent[state.PLAN : state.PLAN + 2 * WAYPOINT_COUNT].view(np.complex128)
        point = _interpolate_path(path, elapsed_s / duration_s * _LAST_WAYPOINT)
        next_point = _interpolate_path(path, (elapsed_s + step_s) / duration_s * _LAST_WAYPOINT)
        offset = point - complex(agent[state.X], agent[state.Y])
        return_time_s = max(MIN_RETURN_TIME_S, RETURN_TIME_FRACTION * duration_s)
        return_time_s *= max(1.0, magnitude(offset) / MAX_OFFSET_M)
        plan_velocity = (next_point - point) * (1 / step_s) + offset * (1 / return_time_s)
        # Both velocities are blended in the agent's frame of reference.
        heading, turn = agent[state.HEADING], actions[i, 1] * step_s
        speed = magnitude(complex(agent[state.VX], agent[state.VY]))
        velocity = complex(np.cos(turn), np.sin(turn)) * max(speed + actions[i, 0] * step_s, 0.0)
        plan_velocity *= complex(np.cos(heading), -np.sin(heading))
        velocity += (plan_velocity - velocity) * PLAN_GAIN
        actions[i, 0] = (magnitude(velocity) - speed) / step_s
        actions[i, 1] = np.arctan2(velocity.imag, velocity.real) / step_s
