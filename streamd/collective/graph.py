"""The matrix zW as adjacency lists, and the path sums that give φ."""

from typing import NamedTuple

import numpy as np

from streamd.collective.neighbors import is_moving
from streamd.collective.validation import IndexArray
from streamd.core.arrays import FloatArray
from streamd.core.jit import jit_nogil, jit_simd_nogil

MIN_POSITIVE_FLOAT = 5e-324


class Graph(NamedTuple):
    """A CSR matrix without explicit zeros. Points are numbered in k-d tree order."""

    rows: IndexArray
    """The input row of each point."""
    starts: IndexArray
    targets: IndexArray
    weights: FloatArray
    order: float
    """The length of the mean heading."""


@jit_nogil
def build_graph(
    rows: IndexArray,
    neighbor_indices: IndexArray,
    velocities: FloatArray,
    z: float,
    signed: bool,
    weights: FloatArray,
) -> Graph:
    """Build zW of Eq. 1 from the `rows` and `neighbor_indices` of `search_neighbors`.

    A weight is `z` times the cosine between two `velocities`; negative ones are retained only if
    `signed`. `weights` is a buffer of n × K values. `neighbor_indices` is overwritten.
    """
    n, k = neighbor_indices.shape
    is_3d = velocities.shape[1] == 3
    headings = np.empty((n, 3))
    sum_x = sum_y = sum_z = 0.0
    for i in range(n):
        row = rows[i]
        vx, vy, vz = velocities[row, 0], velocities[row, 1], velocities[row, 2] if is_3d else 0.0
        # Dividing first keeps the squares in range. A zero velocity stays zero: no weight.
        max_component = max(max(abs(vx), abs(vy)), max(abs(vz), MIN_POSITIVE_FLOAT))
        vx, vy, vz = vx / max_component, vy / max_component, vz / max_component
        scale = 1 / np.sqrt(max(vx * vx + vy * vy + vz * vz, 1.0))
        headings[i, 0], headings[i, 1], headings[i, 2] = vx * scale, vy * scale, vz * scale
        sum_x, sum_y, sum_z = sum_x + vx * scale, sum_y + vy * scale, sum_z + vz * scale
    starts = np.empty(n + 1, np.uint32)
    targets = neighbor_indices.ravel()
    starts[0] = edge_count = 0
    for i in range(n):
        scaled_x, scaled_y, scaled_z = z * headings[i, 0], z * headings[i, 1], z * headings[i, 2]
        if is_moving(velocities, rows[i]):
            for slot in range(k):
                j = neighbor_indices[i, slot]
                weight = scaled_x * headings[j, 0] + scaled_y * headings[j, 1]
                if is_3d:
                    weight += scaled_z * headings[j, 2]
                targets[np.uint64(edge_count)], weights[np.uint64(edge_count)] = j, weight
                edge_count += (weight > 0) | (signed & (weight < 0))
        starts[i + 1] = edge_count
    order = min(float(np.sqrt(sum_x * sum_x + sum_y * sum_y + sum_z * sum_z)) / n, 1.0)
    return Graph(rows, starts, targets[:edge_count], weights[:edge_count], order)


@jit_simd_nogil
def solve_path_sums(
    starts: IndexArray, targets: IndexArray, weights: FloatArray, tolerance: float
) -> FloatArray:
    """Solve 1 + φ = 1 + zW(1 + φ) for φ to within `tolerance`, by over-relaxed Gauss-Seidel.

    `starts`, `targets` and `weights` are zW in CSR form.
    """
    n = len(starts) - 1
    x = np.empty(n)
    contraction_rate = 0.0
    for i in range(n):
        total = absolute_sum = 0.0
        for edge in range(starts[i], starts[i + 1]):
            total += weights[edge]
            absolute_sum += abs(weights[edge])
        contraction_rate = max(contraction_rate, absolute_sum)
        # This initial value is exact where a point's neighbors have the same row sum as it has.
        x[i] = 1 / (1 - total)
    # Below 2 / (1 + contraction_rate), which guarantees convergence.
    relaxation = 1 + 0.4 * contraction_rate * (1 - contraction_rate)
    max_residual_ratio = contraction_rate * relaxation + relaxation - 1
    while True:
        max_change = 0.0
        for i in range(n):
            total = 1.0
            for edge in range(starts[i], starts[i + 1]):
                total += weights[edge] * x[targets[edge]]
            max_change = max(max_change, abs(total - x[i]))
            x[i] += relaxation * (total - x[i])
        if max_change * max_residual_ratio <= tolerance * (1 - contraction_rate):
            break
    for i in range(n):
        x[i] -= 1
    return x
