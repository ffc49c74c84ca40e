"""Validation and conversion of the arguments of the collectiveness functions."""

import math
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamd.core.arrays import FloatArray
from streamd.errors import InputError

type IndexArray = NDArray[np.uint32]
"""Unsigned, so that Numba emits no check for negative indices."""


def to_motion_arrays(positions: ArrayLike, velocities: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Convert `positions` and `velocities` to float arrays of one shape, or raise InputError."""
    position_array = to_vector_array("positions", positions)
    velocity_array = to_vector_array("velocities", velocities)
    if position_array.shape != velocity_array.shape:
        raise InputError(
            f"positions and velocities must have the same shape, not {position_array.shape} and "
            f"{velocity_array.shape}"
        )
    return position_array, velocity_array


def resolve_k_and_z(n: int, k: int, z: float) -> tuple[int, float]:
    """Validate `k` and `z`, and return the effective K and z for `n` points.

    With n ≤ k, K is reduced and z raised so that zK, and thus the scale of Φ, is unchanged.
    """
    k = to_positive_int("k", k)
    if not (z > 0 and z * k < 1 and z < 1 / k):
        raise InputError(
            f"z must be above 0 and below 1/K = {1 / k:g} for the sum over paths to converge, "
            f"not {z:g}; the paper uses 0.5/K = {0.5 / k:g}"
        )
    if n > k:
        return k, float(z)
    return max(n - 1, 0), float(z * k / max(n - 1, 1))


def compute_merging_threshold(alpha: float, z: float, zk: float) -> float:
    """Return κ of the paper's section 5 for `alpha`, `z` and the product `zk`."""
    if not 0 < alpha < math.inf:
        raise InputError(f"alpha must be above 0, not {alpha:g}; the paper uses 0.4 to 0.8")
    return float(alpha * z / (1 - zk))


def to_vector_array(name: str, values: ArrayLike) -> FloatArray:
    """Convert `values` to a C-ordered (n, 2) or (n, 3) float64 array; errors mention `name`.

    A single memory layout means that each kernel is compiled once.
    """
    try:
        vectors = np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if vectors.shape == (0,):
        return np.empty((0, 2))
    if vectors.ndim != 2 or vectors.shape[1] not in (2, 3):
        raise InputError(f"{name} must have shape (n, 2) or (n, 3), not {vectors.shape}")
    return vectors if vectors.flags.behaved else vectors.copy()


def require_finite(name: str, vectors: FloatArray) -> None:
    """Raise InputError, with `name` and the row, if `vectors` holds NaN or infinity."""
    finite = np.isfinite(vectors).all(axis=1)
    if not finite.all():
        raise InputError(f"{name} must be finite, but row {finite.argmin()} has NaN or infinity")


def to_positive_int(name: str, value: int) -> int:
    """Return `value` as an int, or raise InputError with `name` unless it is an integer ≥ 1."""
    if not isinstance(value, (int, Integral)) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)
