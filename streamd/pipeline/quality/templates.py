"""Template extraction and alignment, invariant to brightness and contrast.

Points are complex numbers x + iy in pixels, with the origin at the image's top left corner.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamd.core.arrays import Image
from streamd.core.jit import jit_simd_nogil
from streamd.core.patch import PATCH_SIDE_PX, sample_patch, store_patch

type Float32Array = NDArray[np.float32]

TEMPLATE_SIDE_PX = 16
TEMPLATE_AREA_PX = TEMPLATE_SIDE_PX * TEMPLATE_SIDE_PX
TEMPLATE_PLANE_COUNT = 3
"""A template holds its pixels, at zero mean and unit norm, and two filters that map a residual to a
step along x and y (inverse compositional Lucas-Kanade).
"""
_HALF_SIDE_PX = TEMPLATE_SIDE_PX // 2
MIN_ALIGNMENT_CORRELATION = 0.2
"""Alignment is abandoned below this normalized correlation."""
MAX_STEP_PX = 1.5
"""Largest update in one iteration."""
CONVERGENCE_STEP_PX = 0.15
"""Alignment has converged when an update is smaller than this."""


@jit_simd_nogil
def clamp_template_center(image: Image, center: complex) -> complex:
    """Return the point nearest to `center` at which a template lies wholly inside `image`."""
    x = min(max(center.real, _HALF_SIDE_PX + 2.0), image.shape[1] - _HALF_SIDE_PX - 2.0)
    y = min(max(center.imag, _HALF_SIDE_PX + 2.0), image.shape[0] - _HALF_SIDE_PX - 2.0)
    return complex(x, y)


@jit_simd_nogil
def extract_template(image: Image, center: complex, template: Float32Array) -> float:
    """Fill `template` from the pixels of `image` around `center`.

    Returns the RMS gradient along the weakest direction, in luma levels per pixel, or 0 if the
    template is unusable.
    """
    pixels, gradient_x, gradient_y = template[0], template[1], template[2]
    if not _sample_bilinear(image, center, pixels):
        return 0.0
    # One flat loop vectorizes. The border is cleared afterwards.
    half, side = np.float32(0.5), TEMPLATE_SIDE_PX
    for i in range(side, TEMPLATE_AREA_PX - side):
        gradient_x[i] = half * (pixels[i + 1] - pixels[i - 1])
        gradient_y[i] = half * (pixels[i + side] - pixels[i - side])
    for i in range(side):
        for border in (i, TEMPLATE_AREA_PX - 1 - i, i * side, i * side + side - 1):
            gradient_x[border] = gradient_y[border] = 0
    norm = _subtract_mean(pixels)
    if norm < 1:
        return 0.0
    # Project out brightness and contrast changes, so that they cause no translation.
    _subtract_mean(gradient_x)
    _subtract_mean(gradient_y)
    inverse_norm = np.float32(1 / norm)
    projection_x = _dot(gradient_x, pixels) * inverse_norm
    projection_y = _dot(gradient_y, pixels) * inverse_norm
    for j in range(TEMPLATE_AREA_PX):
        pixels[j] *= inverse_norm
        gradient_x[j] -= projection_x * pixels[j]
        gradient_y[j] -= projection_y * pixels[j]
    xx = _dot(gradient_x, gradient_x)
    xy = _dot(gradient_x, gradient_y)
    yy = _dot(gradient_y, gradient_y)
    min_eigenvalue = (xx + yy) / 2 - math.sqrt(((xx - yy) / 2) ** 2 + xy * xy)
    if min_eigenvalue < 1:
        return 0.0
    scale = np.float32(norm / (xx * yy - xy * xy))
    for j in range(TEMPLATE_AREA_PX):
        pixel_gradient_x, pixel_gradient_y = gradient_x[j], gradient_y[j]
        gradient_x[j] = scale * (yy * pixel_gradient_x - xy * pixel_gradient_y)
        gradient_y[j] = scale * (xx * pixel_gradient_y - xy * pixel_gradient_x)
    return math.sqrt(min_eigenvalue / TEMPLATE_AREA_PX)


@jit_simd_nogil
def align_template(
    image: Image,
    position: complex,
    template: Float32Array,
    max_iterations: int,
    scratch: Float32Array,
) -> tuple[complex, float]:
    """Align `template` to `image`, starting at `position`, in at most `max_iterations`.

    Returns the final position and the normalized correlation there, which is 0 if the alignment did
    not converge. `scratch` is a buffer of TEMPLATE_AREA_PX values.
    """
    for _ in range(max_iterations):
        if not _sample_bilinear(image, position, scratch):
            break
        norm = _subtract_mean(scratch)
        dot_product = float(_dot(scratch, template[0]))
        if dot_product < MIN_ALIGNMENT_CORRELATION * norm + 1:
            break
        step = complex(_dot(scratch, template[1]), _dot(scratch, template[2])) / dot_product
        step_px = math.sqrt(step.real**2 + step.imag**2)
        position -= step * min(1.0, MAX_STEP_PX / max(step_px, 1e-6))
        if step_px < CONVERGENCE_STEP_PX:
            return position, dot_product / norm
    return position, 0.0


@jit_simd_nogil
def _sample_bilinear(image: Image, center: complex, pixels: Float32Array) -> bool:
    left, top = center.real - _HALF_SIDE_PX, center.imag - _HALF_SIDE_PX
    if not (
        0 <= left < image.shape[1] - TEMPLATE_SIDE_PX
        and 0 <= top < image.shape[0] - TEMPLATE_SIDE_PX - 1
    ):
        return False
    for y in range(0, TEMPLATE_SIDE_PX, PATCH_SIDE_PX):
        for x in range(0, TEMPLATE_SIDE_PX, PATCH_SIDE_PX):
            patch = sample_patch(image, left + x, top + y)
            store_patch(pixels, y * TEMPLATE_SIDE_PX + x, TEMPLATE_SIDE_PX, patch)
    return True


@jit_simd_nogil
def _subtract_mean(values: Float32Array) -> float:
    """Subtract the mean from `values` in place, and return their norm afterwards."""
    total = np.float32(0)
    for i in range(TEMPLATE_AREA_PX):
        total += values[i]
    mean = total / np.float32(TEMPLATE_AREA_PX)
    for i in range(TEMPLATE_AREA_PX):
        values[i] -= mean
    return math.sqrt(_dot(values, values))


@jit_simd_nogil
def _dot(a: Float32Array, b: Float32Array) -> np.float32:
    total = np.float32(0)
    for i in range(TEMPLATE_AREA_PX):
        total += a[i] * b[i]
    return total
