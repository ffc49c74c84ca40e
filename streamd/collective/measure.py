"""φ, Φ, the order parameter and clusters, from positions and velocities."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from streamd.collective.graph import build_graph, solve_path_sums
from streamd.collective.merging import count_labels, label_clusters, merge_clusters
from streamd.collective.neighbors import search_neighbors
from streamd.collective.validation import (
    IndexArray,
    compute_merging_threshold,
    require_finite,
    resolve_k_and_z,
    to_motion_arrays,
    to_positive_int,
)
from streamd.core.arrays import FloatArray, IntArray
from streamd.core.jit import jit_nogil, jit_with_gil

PHI_TOLERANCE = 5e-7
"""Guaranteed error of φ: absolute, or relative to its upper bound where that is below 1."""
BOUND_TOLERANCE = 1e-2
"""Relative error of the φ of |W|, which only bounds the search for clusters."""
MAX_ITERATIVE_ZK = 0.98
"""Above this zK, sparse factorization is faster than iteration."""


@dataclass(frozen=True, slots=True)
class Collectiveness:
    """The result of `collectiveness`."""

    crowd: float
    """Φ: the mean of φ, and 0 without points."""
    individual: FloatArray
    """φ of each point."""
    order: float
    """v: the length of the mean heading. A point that stands still counts, with no heading."""
    labels: IntArray
    """Each point's cluster, from 0 in order of first appearance; -1 for an outlier."""
    bound: float
    """zK / (1 − zK): the φ of a perfectly aligned crowd. It is 1 by default."""

    @property
    def normalised(self) -> float:
        """Φ over its bound: within [0, 1], or [−1, 1] with signed weights."""
        return min(self.crowd / self.bound, 1.0)

    @property
    def clusters(self) -> int:
        """The number of clusters."""
        return count_labels(self.labels)


def collectiveness(
    positions: ArrayLike,
    velocities: ArrayLike,
    k: int = 20,
    z: float = 0.025,
    alpha: float = 0.6,
    min_cluster: int = 10,
    signed: bool = False,
) -> Collectiveness:
    """Measure one instant of a crowd from `positions` and `velocities`, (n, 2) or (n, 3) each.

    Each point is compared with its `k` nearest neighbors, and a path of length l has weight `z` to
    the power l. A higher `alpha` splits clusters sooner, and points in clusters smaller than
    `min_cluster` are outliers. With `signed`, opposed neighbors have negative weights, as in the
    authors' program; by default they have weight 0, as in their paper's Eq. 1.
    """
    position_array, velocity_array = to_motion_arrays(positions, velocities)
    solver = CollectivenessSolver(k, z, alpha, signed)
    return solver.measure(
        position_array, velocity_array, to_positive_int("min_cluster", min_cluster)
    )


class CollectivenessSolver:
    """`collectiveness` for repeated calls: `k`, `z`, `alpha` and `signed` are validated once."""

    def __init__(self, k: int, z: float, alpha: float, signed: bool) -> None:
        self._k = to_positive_int("k", k)
        self._z = resolve_k_and_z(self._k + 1, k, z)[1]
        self._zk = float(z * k)
        self._bound = self._zk / (1 - self._zk)
        self._alpha, self._signed = alpha, bool(signed)
        self._threshold = compute_merging_threshold(alpha, self._z, self._zk)

    def measure(
        self, positions: FloatArray, velocities: FloatArray, min_cluster: int
    ) -> Collectiveness:
        """Measure `positions` and `velocities`: C-ordered float64 arrays of one valid shape."""
        if not _are_finite(positions, velocities):
            require_finite("positions", positions)
            require_finite("velocities", velocities)
        n, bound, signed = len(positions), self._bound, self._signed
        if n < 2:
            labels = np.full(n, 0 if min_cluster == 1 else -1)
            return Collectiveness(0.0, np.zeros(n), float(velocities.any()), labels, bound)
        k, z, threshold = self._k, self._z, self._threshold
        if n <= k:
            k, z = resolve_k_and_z(n, k, z)
            threshold = compute_merging_threshold(self._alpha, z, self._zk)
        min_cluster = min(min_cluster, n + 1)
        rows, neighbor_indices = search_neighbors(positions, k, velocities)
        # Allocated here because NumPy requests huge pages and Numba does not. Page faults would add
        # a fifth to the time for a large crowd.
        edge_buffers = np.empty((2, n * k))
        if self._zk > MAX_ITERATIVE_ZK:
            from streamd.collective import sparse_solver  # SciPy is slow to load.

            graph = build_graph(rows, neighbor_indices, velocities, z, signed, edge_buffers[0])
            sums, component_ids = sparse_solver.solve_by_factorization(graph, threshold)
            labels = label_clusters(rows, component_ids, min_cluster)
            individual = sums[np.argsort(rows)]
            return Collectiveness(float(sums.mean()), individual, graph.order, labels, bound)
        crowd, individual, order, labels = _solve_iteratively(
            rows,
            neighbor_indices,
            velocities,
            z,
            bound,
            threshold,
            min_cluster,
            signed,
            edge_buffers,
        )
        return Collectiveness(crowd, individual, order, labels, bound)


@jit_with_gil
def _are_finite(positions: FloatArray, velocities: FloatArray) -> bool:
    finite = True
    for i in range(len(positions)):
        for axis in range(positions.shape[1]):
            finite &= np.isfinite(positions[i, axis]) & np.isfinite(velocities[i, axis])
    return finite


@jit_nogil
def _solve_iteratively(
    rows: IndexArray,
    neighbor_indices: IndexArray,
    velocities: FloatArray,
    z: float,
    bound: float,
    threshold: float,
    min_cluster: int,
    signed: bool,
    edge_buffers: FloatArray,
) -> tuple[float, FloatArray, float, IntArray]:
    graph = build_graph(rows, neighbor_indices, velocities, z, signed, edge_buffers[0])
    tolerance = PHI_TOLERANCE * min(bound, 1.0)
    sums = phi_bounds = solve_path_sums(graph.starts, graph.targets, graph.weights, tolerance)
    individual = np.empty(len(sums))
    total = 0.0
    for i in range(len(sums)):
        individual[rows[i]] = phi = min(sums[i], bound)
        total += phi
    if signed:
        tolerance = BOUND_TOLERANCE * bound
        absolute_weights = edge_buffers[1]
        for edge in range(len(graph.weights)):
            absolute_weights[edge] = abs(graph.weights[edge])
        phi_bounds = solve_path_sums(graph.starts, graph.targets, absolute_weights, tolerance)
    for i in range(len(phi_bounds)):
        phi_bounds[i] += tolerance
    component_ids = merge_clusters(graph, phi_bounds, z, threshold, signed, edge_buffers[1])
    labels = label_clusters(rows, component_ids, min_cluster)
    return total / len(sums), individual, graph.order, labels
