"""The width and height of the body at a point, from the image's local autocorrelation."""

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from streamd.core.arrays import FloatArray, Image, IntArray
from streamd.core.jit import jit_inline, jit_nogil
from streamd.core.patch import (
    PATCH_SIDE_PX,
    load_patch,
    make_uniform_patch,
    sum_products,
)

DOWNSCALE_RATIO = 0.8
"""Extents are measured at this fraction of the tracking resolution."""
SHADE_WINDOW_PX = 31
OUTLINE_WINDOW_PER_LAG = 16
MAX_OUTLINE_LAG_RATIO = 4.0
"""An outline lag above this multiple of the mean shade lag belongs to a group."""
HALF_RESPONSE_LUMA = 15.0
"""The luma difference that the lookup tables map to half their range."""
CORRELATION_THRESHOLD = 0.3
LAGS_PX = (1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48)
EXTENT_PER_LAG = (1.45, 1.8)
"""For x and y. A uniform box's autocorrelation falls to 0.3 at a lag of 0.7 of its extent."""

_ZERO_LEVEL = 128
_HALF_WINDOW_PX = 3 * PATCH_SIDE_PX // 2
_MARGIN_PX = LAGS_PX[-1] + _HALF_WINDOW_PX + 1
_DIFFERENCES = np.arange(256.0) - _ZERO_LEVEL
_MAGNITUDE_LUT = np.rint(127 * _DIFFERENCES**2 / (_DIFFERENCES**2 + HALF_RESPONSE_LUMA**2)).astype(
    np.uint8
)
_SIGNED_LUT = (_ZERO_LEVEL + np.sign(_DIFFERENCES) * _MAGNITUDE_LUT).astype(np.uint8)
FOREGROUND_BLUR_PX = (5, 5)
"""Shading counts within this window of the foreground."""
FOREGROUND_SATURATION = 63
"""The blurred foreground response, out of 127, from which shading counts in full."""


def downscale_image(image: Image) -> Image:
    size = [max(round(side * DOWNSCALE_RATIO), 1) for side in image.shape[::-1]]
    return np.asarray(cv2.resize(image, size), np.uint8)


def measure_extents(
    image: Image, mean_image: NDArray[np.float32], positions: FloatArray
) -> FloatArray:
    """Return (n, 2) body widths and heights, in image heights.

    `positions` are (n, 2) fractions of `image`, and `mean_image` is its temporal mean.
    """
    height, width = image.shape
    pixels = np.ascontiguousarray(positions.clip(0, 1) * (width, height), np.int64) + _MARGIN_PX
    foreground = cv2.LUT(_subtract_images(image, cv2.convertScaleAbs(mean_image)), _MAGNITUDE_LUT)
    # In a dense crowd only shading separates bodies, while an isolated body is best measured by its
    # outline.
    # Walls and curbs correlate at any lag, so shading counts only near the foreground.
    shade_limit = np.minimum(cv2.blur(foreground, FOREGROUND_BLUR_PX), FOREGROUND_SATURATION) * 2
    shade_image = cv2.LUT(_high_pass_filter(image, SHADE_WINDOW_PX), _SIGNED_LUT).clip(
        _ZERO_LEVEL - shade_limit, _ZERO_LEVEL + shade_limit
    )
    shade_lags = _measure_lags(_pad_image(shade_image), pixels)
    mean_shade_lag = float(np.exp(np.log(shade_lags).mean()))
    window_px = int(OUTLINE_WINDOW_PER_LAG * mean_shade_lag) | 1
    # A position that a body has left also differs from the mean, but not from the floor around it.
    outline_image = np.minimum(
        foreground, cv2.LUT(_high_pass_filter(image, window_px), _MAGNITUDE_LUT)
    )
    outline_lags = _measure_lags(_pad_image(_high_pass_filter(outline_image, window_px)), pixels)
    lags = np.maximum(shade_lags, np.minimum(outline_lags, MAX_OUTLINE_LAG_RATIO * mean_shade_lag))
    extents: FloatArray = lags * EXTENT_PER_LAG / height
    return extents


def _pad_image(signal: MatLike) -> Image:
    margins = (_MARGIN_PX,) * 4
    return np.asarray(
        cv2.copyMakeBorder(signal, *margins, cv2.BORDER_CONSTANT, value=[_ZERO_LEVEL])
    )


def _subtract_images(first: MatLike, second: MatLike) -> Image:
    return np.asarray(cv2.addWeighted(first, 1, second, -1, _ZERO_LEVEL), np.uint8)


def _high_pass_filter(image: MatLike, window_px: int) -> Image:
    return _subtract_images(image, cv2.blur(image, (window_px, window_px)))


@jit_nogil
def _measure_lags(signal: Image, positions: IntArray) -> FloatArray:
    """Return the (n, 2) x and y lags at which the autocorrelation falls to the threshold."""
    lags = np.empty((len(positions), 2))
    for i in range(len(positions)):
        for axis in range(2):
            lags[i, axis] = _measure_lag(signal, positions[i, 0], positions[i, 1], axis)
    return lags


@jit_inline
def _measure_lag(signal: Image, x: int, y: int, axis: int) -> float:
    last_lag, last_correlation = 0, 1.0
    zero = make_uniform_patch(_ZERO_LEVEL)
    for lag in LAGS_PX:
        dx, dy = lag * (1 - axis), lag * axis
        energy, product_sum = 1e-6, 0.0
        for top in range(y - _HALF_WINDOW_PX, y + _HALF_WINDOW_PX, PATCH_SIDE_PX):
            for left in range(x - _HALF_WINDOW_PX, x + _HALF_WINDOW_PX, PATCH_SIDE_PX):
                patch = load_patch(signal, left, top) - zero
                shifted_sum = load_patch(signal, left + dx, top + dy) + load_patch(
                    signal, left - dx, top - dy
                )
                energy += 2 * sum_products(patch, patch)
                product_sum += sum_products(patch, shifted_sum - zero - zero)
        correlation = product_sum / energy
        if correlation < CORRELATION_THRESHOLD:
            return float(
                lag
                - (lag - last_lag)
                * (CORRELATION_THRESHOLD - correlation)
                / (last_correlation - correlation)
            )
        last_lag, last_correlation = lag, correlation
    return float(last_lag)
