"""A count's map, moved along with the tracked bodies until the next count."""

import numpy as np

from streamd.core.arrays import BoolArray, FloatArray, IntArray
from streamd.core.jit import jit_inline, jit_with_gil
from streamd.core.points import PeopleCount
from streamd.core.polygons import compute_cell_centers
from streamd.pipeline.geometry.ground_grid import find_cell_indices
from streamd.pipeline.measurement.recognition import BodyMatches, match_bodies

MIN_PARTICLE_PEOPLE = 1e-3
"""Cells with fewer people stay in place, which saves time on an almost empty map."""
ENTRY_TIME_S = 0.8
"""A body that was outside the image this long ago is entering; one that will be is leaving."""


class CarriedCount:
    """The people of `count` as weighted particles."""

    def __init__(self, count: PeopleCount) -> None:
        self.time_s = count.time_s
        self.cell_counts = count.cell_counts
        """(rows, columns) people per cell at `time_s`."""
        self.moving_counts: FloatArray = np.zeros(count.cell_counts.size)
        """The flat part of `cell_counts` that bodies carry."""
        flat_counts = count.cell_counts.ravel()
        is_particle = flat_counts >= MIN_PARTICLE_PEOPLE
        self._residual_counts = np.where(is_particle, 0.0, flat_counts)
        self._positions = compute_cell_centers(*count.cell_counts.shape)[is_particle]
        self._weights = flat_counts[is_particle]
        self._still_total: float | None = None
        self._is_leaving: BoolArray = np.zeros(len(self._weights), np.bool_)

    def advance(
        self,
        time_s: float,
        heads: FloatArray,
        velocities: FloatArray,
        radii: FloatArray,
        people_per_body: FloatArray,
    ) -> None:
        """Move each particle with its nearest body up to `time_s`, and add those who entered.

        `heads`, `velocities` and search `radii` are (n, 2) in image fractions, at `time_s`.
        """
        dt_s, self.time_s = time_s - self.time_s, time_s
        shape = self.cell_counts.shape
        matches = match_bodies(self.cell_counts, heads - velocities * dt_s, radii)
        self._positions, self._weights, self._is_leaving, is_moving = _move_particles(
            self._positions,
            self._weights,
            self._is_leaving,
            matches.nearest_bodies[find_cell_indices(self._positions, *shape)],
            heads,
            velocities,
            dt_s,
            people_per_body - matches.carried_people,
            self._compute_capacity(matches, people_per_body),
        )
        cell_indices, size = find_cell_indices(self._positions, *shape), self.cell_counts.size
        counts = np.bincount(cell_indices, self._weights, size) + self._residual_counts
        self.cell_counts = counts.reshape(shape)
        moving_counts = np.bincount(cell_indices, self._weights * is_moving, size)
        self.moving_counts = moving_counts.astype(np.float64, copy=False)

    def _compute_capacity(self, matches: BodyMatches, people_per_body: FloatArray) -> float:
        """Return how many people the bodies can still account for.

        Without this limit, particles that fall behind a fast stream would inflate the total.
        """
        total = float(self.cell_counts.sum())
        if self._still_total is None:
            self._still_total = total - float(matches.carried_people.sum())
        return self._still_total + float(people_per_body.sum()) - total


@jit_with_gil
def _move_particles(
    positions: FloatArray,
    weights: FloatArray,
    was_leaving: BoolArray,
    carriers: IntArray,
    heads: FloatArray,
    velocities: FloatArray,
    dt_s: float,
    deficits: FloatArray,
    capacity: float,
) -> tuple[FloatArray, FloatArray, BoolArray, BoolArray]:
    """Return the new particles' positions and weights, and which are leaving and which moving.

    `carriers` holds each particle's body, or -1. `deficits` are the people that each body lacks.
    Those of entering bodies become particles, up to `capacity` people in all.
    """
    max_count, count = len(weights) + len(heads), 0
    new_positions, new_weights = np.empty((max_count, 2)), np.empty(max_count)
    is_leaving, is_moving = np.empty(max_count, np.bool_), np.empty(max_count, np.bool_)
    for i in range(len(weights)):
        body, x, y = carriers[i], positions[i, 0], positions[i, 1]
        if body >= 0:
            x, y = x + velocities[body, 0] * dt_s, y + velocities[body, 1] * dt_s
        # A track ends at the image's edge, before all of its particles are outside.
        if _is_in_image(x, y) and not (was_leaving[i] and body < 0):
            new_positions[count, 0], new_positions[count, 1], new_weights[count] = x, y, weights[i]
            is_leaving[count] = body >= 0 and not _is_in_view(heads, velocities, body, ENTRY_TIME_S)
            is_moving[count] = body >= 0
            count += 1
    kept_count, net_deficit, total_deficit = count, 0.0, 0.0
    for body in range(len(heads)):
        x, y = heads[body, 0], heads[body, 1]
        if _is_in_image(x, y) and not _is_in_view(heads, velocities, body, -ENTRY_TIME_S):
            net_deficit += deficits[body]
            if deficits[body] > 0:
                new_positions[count, 0], new_positions[count, 1] = x, y
                new_weights[count], is_leaving[count], is_moving[count] = (
                    deficits[body],
                    False,
                    True,
                )
                total_deficit += deficits[body]
                count += 1
    # Some bodies carry more than the mean, so only the net deficit is people who are new.
    new_total = min(net_deficit, capacity)
    count = count if new_total > 0 else kept_count
    for i in range(kept_count, count):
        new_weights[i] *= new_total / max(total_deficit, MIN_PARTICLE_PEOPLE)
    return new_positions[:count], new_weights[:count], is_leaving[:count], is_moving[:count]


@jit_inline
def _is_in_view(heads: FloatArray, velocities: FloatArray, body: int, offset_s: float) -> bool:
    """Whether `body` is in the image `offset_s` seconds from now."""
    return _is_in_image(
        heads[body, 0] + velocities[body, 0] * offset_s,
        heads[body, 1] + velocities[body, 1] * offset_s,
    )


@jit_inline
def _is_in_image(x: float, y: float) -> bool:
    return abs(x - 0.5) <= 0.5 and abs(y - 0.5) <= 0.5
