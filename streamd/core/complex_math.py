"""Kernel helpers for 2D vectors that are held as complex numbers."""

import math

from streamd.core.jit import jit_inline


@jit_inline
def magnitude(vector: complex) -> float:
    """Return `abs(vector)`, without the slow overflow guard of `hypot`."""
    return math.sqrt(vector.real * vector.real + vector.imag * vector.imag)
