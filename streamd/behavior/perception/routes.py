"""The route field: how real people with a similar goal and speed moved near each position."""

import math

import numpy as np

from streamd.behavior.kinematics import compute_mean_speeds
from streamd.behavior.perception import state
from streamd.behavior.perception import stimulus_layout as layout
from streamd.behavior.samples import ResampledTracks
from streamd.core.arrays import FloatArray, IntArray
from streamd.core.complex_math import magnitude
from streamd.core.jit import jit_simd_nogil

MAX_ROUTE_SAMPLES = 30_000
ROUTE_COLUMN_COUNT = 9
"""x, y, goal x, goal y, preferred speed, entry time, reversed flag, and deviation (2 columns)."""
INFLUENCE_RADIUS_M = 2.0
VELOCITY_HORIZON_S = 1.6
EXCLUSION_WINDOW_S = 8.0
"""During training, ignore the samples of people who entered within this time of the agent. They
would leak its own track or a companion's.
"""
_ROW_STRIDE = 1 << 31
_NO_REPLAY_TIME_S = 1e30


def compute_route_samples(samples: ResampledTracks) -> FloatArray:
    """Return each sample's deviation from walking straight to the goal at the preferred speed.

    Every track is also added time-reversed, as a separate stimulus, because an obstacle is avoided
    in both directions. The result has `ROUTE_COLUMN_COUNT` columns.
    """
    points = samples.positions @ [1, 1j]
    segment_indices = samples.segment_indices
    rows = np.arange(len(samples.segment_indices))
    preferred_speed = compute_mean_speeds(samples)[segment_indices]
    horizon_steps = max(1, round(VELOCITY_HORIZON_S / samples.step_s))
    entry_times_s = samples.times_s[samples.first_rows][segment_indices]
    route_samples = []
    for is_reversed, goal_rows in enumerate(
        [samples.last_rows[segment_indices], samples.first_rows[segment_indices]]
    ):
        steps = np.clip(goal_rows - rows, -horizon_steps, horizon_steps)
        velocity = (points[rows + steps] - points) / (np.maximum(abs(steps), 1) * samples.step_s)
        goal_frame_velocity = velocity * np.exp(-1j * np.angle(points[goal_rows] - points))
        deviation = (goal_frame_velocity - preferred_speed) / np.maximum(preferred_speed, 0.5)
        columns = [
            preferred_speed,
            entry_times_s,
            np.full(len(rows), is_reversed),
            deviation.real,
            deviation.imag,
        ]
        route_samples.append(
            np.column_stack([samples.positions, samples.positions[goal_rows], *columns])
        )
        route_samples[-1] = route_samples[-1][steps != 0]
    all_samples = np.concatenate(route_samples)
    return all_samples[:: len(all_samples) // MAX_ROUTE_SAMPLES + 1].round(3)


class RouteField:
    """Route samples, indexed by a uniform grid with cells of `INFLUENCE_RADIUS_M`."""

    def __init__(self, route_samples: FloatArray) -> None:
        cell_keys = _compute_cell_keys(route_samples)
        order = np.argsort(cell_keys, kind="stable")
        self.route_samples, self._cell_keys = route_samples[order], cell_keys[order]
        self._columns = np.ascontiguousarray(self.route_samples.T)

    def write_stimuli(
        self, agents: FloatArray, replay_time_s: float, step_s: float, stimuli: FloatArray
    ) -> None:
        """Write the route columns of `stimuli` for `agents`.

        `replay_time_s` is the time in the training recording, or NaN outside it.
        """
        index_ranges = self._cell_keys.searchsorted(
            _compute_cell_keys(agents)[:, None] + _NEIGHBOR_KEY_RANGES
        )
        now_s = _NO_REPLAY_TIME_S if math.isnan(replay_time_s) else replay_time_s
        _write_route_stimuli(
            agents,
            self._columns,
            index_ranges,
            now_s - agents[:, state.STEP_COUNT] * step_s,
            stimuli,
        )


def _compute_cell_keys(rows: FloatArray) -> IntArray:
    return np.floor(rows[:, :2] / INFLUENCE_RADIUS_M).astype(np.int64) @ np.array(
        [_ROW_STRIDE, 1], np.int64
    )


_NEIGHBOR_KEY_RANGES = np.array([row * _ROW_STRIDE + end for row in (-1, 0, 1) for end in (-1, 2)])


@jit_simd_nogil
def _write_route_stimuli(
    agents: FloatArray,
    columns: FloatArray,
    index_ranges: IntArray,
    entry_times_s: FloatArray,
    stimuli: FloatArray,
) -> None:
    for i in range(len(agents)):
        agent = agents[i]
        x = agent[state.X]
        y = agent[state.Y]
        goal_x = agent[state.GOAL_X]
        goal_y = agent[state.GOAL_Y]
        preferred_speed = agent[state.PREFERRED_SPEED]
        goal_scale = 1 / (0.5 + 0.3 * magnitude(complex(goal_x - x, goal_y - y))) ** 2
        speed_scale = 1 / (0.1 + 0.3 * preferred_speed) ** 2
        entry_time_s = entry_times_s[i]
        # The initial weights shrink the estimate toward zero where samples are sparse.
        forward_weight = reverse_weight = 1.0
        forward_along = forward_lateral = reverse_along = reverse_lateral = 0.0
        for range_index in range(0, 6, 2):
            # Unsigned indices and no branches, so that the loop vectorizes.
            for j in range(
                np.uint64(index_ranges[i, range_index]), np.uint64(index_ranges[i, range_index + 1])
            ):
                proximity = (
                    1
                    - ((columns[0, j] - x) ** 2 + (columns[1, j] - y) ** 2) / INFLUENCE_RADIUS_M**2
                )
                proximity = max(proximity, 0.0) * (
                    abs(columns[5, j] - entry_time_s) >= EXCLUSION_WINDOW_S
                )
                goal_mismatch = (
                    (columns[2, j] - goal_x) ** 2 + (columns[3, j] - goal_y) ** 2
                ) * goal_scale
                speed_mismatch = (columns[4, j] - preferred_speed) ** 2 * speed_scale
                weight = (proximity / ((1 + goal_mismatch) * (1 + speed_mismatch))) ** 2
                reverse_part = weight * (columns[6, j] != 0)
                forward_part = weight - reverse_part
                forward_weight += forward_part
                forward_along += forward_part * columns[7, j]
                forward_lateral += forward_part * columns[8, j]
                reverse_weight += reverse_part
                reverse_along += reverse_part * columns[7, j]
                reverse_lateral += reverse_part * columns[8, j]
        forward = complex(forward_along, forward_lateral)
        reverse = complex(reverse_along, reverse_lateral)
        angle = stimuli[i, layout.GOAL + 1]
        to_agent_frame = complex(np.cos(angle), np.sin(angle)) * max(
            agent[state.PREFERRED_SPEED], 0.5
        )
        forward = forward * to_agent_frame * (1 / forward_weight)
        reverse = reverse * to_agent_frame * (1 / reverse_weight)
        stimuli[i, layout.ROUTE], stimuli[i, layout.ROUTE + 1] = forward.real, forward.imag
        stimuli[i, layout.ROUTE + 2], stimuli[i, layout.ROUTE + 3] = reverse.real, reverse.imag
