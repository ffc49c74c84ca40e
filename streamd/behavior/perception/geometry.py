"""Plane geometry for the Numba kernels. Points and vectors are complex numbers."""

import numpy as np
from numpy.typing import NDArray

from streamd.core.arrays import FloatArray
from streamd.core.complex_math import magnitude
from streamd.core.jit import jit_nogil

ComplexArray = NDArray[np.complex128]


@jit_nogil
def find_closest_wall_point(point: complex, wall: FloatArray) -> complex:
    """Return the point of the segment `wall` (x1, y1, x2, y2) that is closest to `point`."""
    start, direction = complex(wall[0], wall[1]), complex(wall[2] - wall[0], wall[3] - wall[1])
    fraction = ((point - start) * direction.conjugate()).real / max(
        magnitude(direction) ** 2, 1e-12
    )
    return start + direction * min(max(fraction, 0.0), 1.0)


@jit_nogil
def compute_enclosing_radius(points: ComplexArray) -> float:
    """Return the radius of the minimum enclosing circle of `points` (incremental algorithm)."""
    center, radius = points[0], 0.0
    for i in range(1, len(points)):
        if magnitude(points[i] - center) <= radius + 1e-9:
            continue
        center, radius = points[i], 0.0
        for j in range(i):
            if magnitude(points[j] - center) <= radius + 1e-9:
                continue
            center = (points[i] + points[j]) * 0.5
            radius = magnitude(points[i] - center)
            for k in range(j):
                if magnitude(points[k] - center) <= radius + 1e-9:
                    continue
                b, c = points[j] - points[i], points[k] - points[i]
                cross = (b.conjugate() * c).imag
                if abs(cross) > 1e-12:
                    offset = (magnitude(c) ** 2 * b - magnitude(b) ** 2 * c) * (0.5j / cross)
                    center, radius = points[i] + offset, magnitude(offset)
    return radius
