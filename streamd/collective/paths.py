"""Collectiveness by path length (Eqs. 3 and 4), and the truncated series (Property 6)."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from streamd.collective.graph import build_graph
from streamd.collective.neighbors import search_neighbors
from streamd.collective.validation import (
    require_finite,
    resolve_k_and_z,
    to_motion_arrays,
    to_positive_int,
)
from streamd.core.arrays import FloatArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_DENSE_SVD_SIZE = 64


@dataclass(frozen=True, slots=True)
class PathCollectiveness:
    """Row l − 1 is for paths of length l."""

    normalised: FloatArray
    """(lengths, n): φ_l / K^l, which is at most 1 however long the path."""
    k: int
    """The K that was used: at most n − 1."""

    @property
    def individual(self) -> FloatArray:
        """φ_l."""
        powers = float(self.k) ** np.arange(1, len(self.normalised) + 1)
        return self.normalised * powers[:, None]

    @property
    def crowd(self) -> FloatArray:
        """Φ_l."""
        means: FloatArray = self.individual.sum(axis=1) / max(self.normalised.shape[1], 1)
        return means


@dataclass(frozen=True, slots=True)
class TruncatedSeries:
    crowd: float
    individual: FloatArray
    error_bound: float
    """Bound on the error of each φ and of Φ: (zK)^(terms + 1) / (1 − zK)."""
    matrix_error_bound: float
    """Property 6's bound on the 2-norm of Z's error. Infinite if zσ(W) ≥ 1, where it is void."""


def weight_matrix(
    positions: ArrayLike, velocities: ArrayLike, k: int = 20, signed: bool = False
) -> csr_array:
    """Return W of Eq. 1 as a SciPy sparse array. The arguments are those of `collectiveness`."""
    from scipy.sparse import csr_array  # Slow to load, and not needed by `collectiveness`.

    position_array, velocity_array = to_motion_arrays(positions, velocities)
    require_finite("positions", position_array)
    require_finite("velocities", velocity_array)
    n, k = len(position_array), min(to_positive_int("k", k), len(position_array) - 1)
    if k < 1:
        return csr_array((n, n))
    rows, neighbor_indices = search_neighbors(position_array, k, velocity_array)
    graph = build_graph(rows, neighbor_indices, velocity_array, 1.0, bool(signed), np.empty(n * k))
    sources = np.repeat(graph.rows, np.diff(graph.starts))
    return csr_array((graph.weights, (sources, graph.rows[graph.targets])), shape=(n, n))


def path_collectiveness(
    positions: ArrayLike,
    velocities: ArrayLike,
    lengths: int = 30,
    k: int = 20,
    signed: bool = False,
) -> PathCollectiveness:
    """Return φ_l and Φ_l for l from 1 to `lengths`. Other arguments are as in `collectiveness`."""
    weights = weight_matrix(positions, velocities, k, signed)
    k = max(min(k, weights.shape[0] - 1), 1)
    return PathCollectiveness(
        _compute_power_row_sums(weights / k, to_positive_int("lengths", lengths)), k
    )


def truncated_series(
    positions: ArrayLike,
    velocities: ArrayLike,
    terms: int,
    k: int = 20,
    z: float = 0.025,
    signed: bool = False,
) -> TruncatedSeries:
    """Sum paths of at most `terms` edges. The other arguments are those of `collectiveness`."""
    weights = weight_matrix(positions, velocities, k, signed)
    _, effective_z = resolve_k_and_z(weights.shape[0], k, z)
    individual = _compute_power_row_sums(
        effective_z * weights, to_positive_int("terms", terms)
    ).sum(axis=0)
    return TruncatedSeries(
        crowd=float(individual.sum() / max(len(individual), 1)),
        individual=individual,
        error_bound=_compute_geometric_tail(z * k, terms),
        matrix_error_bound=_compute_geometric_tail(
            effective_z * _compute_spectral_norm(weights), terms
        ),
    )


def _compute_power_row_sums(matrix: csr_array, count: int) -> FloatArray:
    sums = np.ones((count + 1, matrix.shape[0]))
    for power in range(count):
        sums[power + 1] = matrix @ sums[power]
    return sums[1:]


def _compute_geometric_tail(rate: float, terms: int) -> float:
    return rate ** (terms + 1) / (1 - rate) if rate < 1 else math.inf


def _compute_spectral_norm(matrix: csr_array) -> float:
    from scipy.sparse.linalg import svds

    if not matrix.nnz:
        return 0.0
    if matrix.shape[0] <= _MAX_DENSE_SVD_SIZE:
        return float(np.linalg.norm(matrix.toarray(), 2))
    start = np.random.default_rng(0).random(matrix.shape[0])
    return float(svds(matrix, k=1, v0=start, return_singular_vectors=False)[0])
