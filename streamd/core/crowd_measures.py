"""Density, pressure and line crossings, shared by the live pipeline and the offline statistics."""

from bisect import bisect_left

import numpy as np

from streamd.core.arrays import FloatArray, IntArray
from streamd.core.jit import jit_inline, jit_nogil, jit_simd_nogil

KERNEL_RADIUS_M = 1.0
"""R of the Gaussian kernel in Helbing, Johansson and Al-Abideen (2007)."""
KERNEL_AREA_M2 = np.pi * KERNEL_RADIUS_M**2
_CUTOFF_M = 3 * KERNEL_RADIUS_M
"""The kernel holds 0.01% of its mass beyond this distance."""
LEVELS_OF_SERVICE = "ABCDEF"
LEVEL_MAX_DENSITIES = tuple(1 / area_m2 for area_m2 in (3.25, 2.32, 1.39, 0.93, 0.46))
"""People/m² at which Fruin's walkway levels A to E end."""


def classify_level_of_service(density: float) -> str:
    """Return Fruin's walkway level, "A" to "F", for `density` in people/m²."""
    return LEVELS_OF_SERVICE[bisect_left(LEVEL_MAX_DENSITIES, density)]


def compute_polygon_area(vertices: FloatArray) -> float:
    """Return the area of the simple polygon with the (n, 2) `vertices`."""
    points = (vertices - vertices[0]) @ [1, 1j]
    return float(abs((points.conj() * np.roll(points, -1)).imag.sum()) / 2)


def compute_density_and_pressure(
    positions: FloatArray, velocities: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the local density (people/m²) and crowd pressure (1/s²) at each of `positions`.

    `positions` (m) and `velocities` (m/s) are (n, 2), and row i stands for `weights[i]` people.
    Density is the sum of exp(−d²/R²)/(πR²) over people, and pressure is that density times the
    variance of their velocities under the same kernel.
    """
    order = positions[:, 0].argsort(kind="stable")
    return _sum_kernels(order, positions, velocities, weights)


@jit_simd_nogil
def _sum_kernels(
    order: IntArray, positions: FloatArray, velocities: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Sweep along x, in which `order` sorts the rows, over those within the cutoff of each."""
    count = len(order)
    columns = np.empty((6, count))
    x, y, weight = columns[0], columns[1], columns[2]
    weighted_vx, weighted_vy, weighted_square = columns[3], columns[4], columns[5]
    for rank in range(count):
        row = order[rank]
        vx, vy = velocities[row, 0], velocities[row, 1]
        x[rank], y[rank], weight[rank] = positions[row, 0], positions[row, 1], weights[row]
        weighted_vx[rank], weighted_vy[rank] = weights[row] * vx, weights[row] * vy
        weighted_square[rank] = weights[row] * (vx * vx + vy * vy)
    density, pressure = np.empty(count), np.empty(count)
    start = stop = 0
    for rank in range(count):
        while start < rank and x[start] < x[rank] - _CUTOFF_M:
            start += 1
        while stop < count and x[stop] <= x[rank] + _CUTOFF_M:
            stop += 1
        total = sum_vx = sum_vy = square_sum = 0.0
        for other in range(np.uint64(start), np.uint64(stop)):
            kernel = _evaluate_kernel((x[other] - x[rank]) ** 2 + (y[other] - y[rank]) ** 2)
            total += kernel * weight[other]
            sum_vx += kernel * weighted_vx[other]
            sum_vy += kernel * weighted_vy[other]
            square_sum += kernel * weighted_square[other]
        scatter = square_sum - (sum_vx**2 + sum_vy**2) / total if total > 0 else 0.0
        density[order[rank]] = total / KERNEL_AREA_M2
        pressure[order[rank]] = max(scatter, 0.0) / KERNEL_AREA_M2
    return density, pressure


@jit_inline
def _evaluate_kernel(squared_distance_m2: float) -> float:
    """Return exp(−d²/R²) to within 1e-7, or 0 beyond the cutoff. `np.exp` would not vectorize."""
    t = squared_distance_m2 * (-1 / (32 * KERNEL_RADIUS_M**2))
    root = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120)))))
    return root**32 if squared_distance_m2 <= _CUTOFF_M**2 else 0.0


@jit_nogil
def find_line_crossings(
    starts: FloatArray, ends: FloatArray, line: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Test each step from `starts` to `ends`, both (n, 2), against the (2, 2) segment `line`.

    Returns each step's direction and the fraction of the step at which it crosses (NaN if it does
    not). The direction is 0 for no crossing, and 1 for one towards the side where
    (line[1] − line[0]) × (point − line[0]) is positive: the line's right where y points down, and
    its left where y points up. A point on the line counts as on the other side, so that a pause
    there is counted once.
    """
    directions, fractions = np.zeros(len(starts), np.int64), np.full(len(starts), np.nan)
    line_x, line_y = line[1, 0] - line[0, 0], line[1, 1] - line[0, 1]
    for row in range(len(starts)):
        start_x, start_y = starts[row, 0] - line[0, 0], starts[row, 1] - line[0, 1]
        end_x, end_y = ends[row, 0] - line[0, 0], ends[row, 1] - line[0, 1]
        start_side = line_x * start_y - line_y * start_x
        end_side = line_x * end_y - line_y * end_x
        if (start_side > 0) != (end_side > 0):
            fraction = start_side / (start_side - end_side)
            x, y = start_x + fraction * (end_x - start_x), start_y + fraction * (end_y - start_y)
            if 0 <= x * line_x + y * line_y <= line_x**2 + line_y**2:
                directions[row], fractions[row] = (1 if end_side > 0 else -1), fraction
    return directions, fractions
