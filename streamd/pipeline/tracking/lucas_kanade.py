"""Pyramidal Lucas-Kanade tracking of one patch, from a predicted displacement."""

import numpy as np

from streamd.core.arrays import Image
from streamd.core.jit import jit_inline
from streamd.core.patch import (
    PATCH_SIDE_PX,
    WINDOW_WEIGHT_SUM,
    Patch,
    apply_window,
    load_patch_with_differences,
    make_uniform_patch,
    sample_patch,
    sum_products,
)
from streamd.pipeline.tracking.resampler import Pyramid

PATCH_CENTER_PX = (PATCH_SIDE_PX - 1) / 2
MAX_ITERATIONS = 5
CONVERGENCE_STEP_PX = 0.2
MIN_CORNER_STRENGTH = 1.0
"""Mean squared gradient, in (luma levels per pixel)², needed along a patch's weakest direction."""
NOISE_VARIANCE = 12.0
"""In luma levels squared. Added to a patch's variance, so that low-contrast patches need not match
more closely than coding noise allows.
"""
MIN_CENTER_DETAIL_RATIO = 0.95
GOOD_RESIDUAL = 0.2
"""A residual, as a fraction of the template's variance, that needs no coarser search."""
LOST_RESIDUAL = 1e9
COARSE_RESIDUAL_RATIO = 0.7
"""A coarser match wins only with a residual below this fraction of the best so far."""
GOOD_RESIDUAL_WITHOUT_VELOCITY = GOOD_RESIDUAL / 4
"""GOOD_RESIDUAL for a new track, whose displacement is not predicted."""


@jit_inline
def is_patch_in_bounds(image: Image, left: float, top: float) -> bool:
    """Whether the patch at (`left`, `top`) and a 1 px margin are in `image`. False for NaN."""
    height, width = image.shape
    return bool(
        (left >= 1)
        & (top >= 1)
        & (left < width - PATCH_SIDE_PX - 1)
        & (top < height - PATCH_SIDE_PX - 1)
    )


@jit_inline
def _compute_covariance(first: Patch, second: Patch) -> float:
    """Return the weighted covariance of two results of `apply_window`."""
    uniform = apply_window(make_uniform_patch(255))
    inverse_energy = np.float32(1) / sum_products(uniform, uniform)
    mean_term = sum_products(first, uniform) * inverse_energy * sum_products(second, uniform)
    return float(sum_products(first, second) - mean_term) * (1 / WINDOW_WEIGHT_SUM)


@jit_inline
def compute_variance(patch: Patch) -> float:
    """Return the window-weighted variance of `patch`."""
    windowed = apply_window(patch)
    return _compute_covariance(windowed, windowed)


@jit_inline
def _compute_structure_tensor(windowed_x: Patch, windowed_y: Patch) -> tuple[float, float, float]:
    """Return the gradients' covariances (xx, xy, yy), given the windowed central differences.

    The mean gradient is left out, so that a brightness change causes no displacement.
    """
    return (
        _compute_covariance(windowed_x, windowed_x) / 4,
        _compute_covariance(windowed_x, windowed_y) / 4,
        _compute_covariance(windowed_y, windowed_y) / 4,
    )


@jit_inline
def _compute_min_eigenvalue(xx: float, xy: float, yy: float) -> float:
    return float((xx + yy - np.sqrt((xx - yy) ** 2 + 4 * xy * xy)) / 2)


@jit_inline
def compute_corner_strength(image: Image, left: int, top: int) -> float:
    """Return the Shi-Tomasi score of the in-bounds patch of `image` at (`left`, `top`)."""
    _, difference_x, difference_y = load_patch_with_differences(image, left, top)
    xx, xy, yy = _compute_structure_tensor(apply_window(difference_x), apply_window(difference_y))
    return _compute_min_eigenvalue(xx, xy, yy)


@jit_inline
def is_detail_centered(image: Image, left: int, top: int) -> bool:
    """Whether the patch's gradients are central. If not, it is mostly floor and will lag."""
    _, difference_x, difference_y = load_patch_with_differences(image, left, top)
    windowed_x, windowed_y = apply_window(difference_x), apply_window(difference_y)
    weighted_detail = sum_products(windowed_x, windowed_x) + sum_products(windowed_y, windowed_y)
    detail = sum_products(difference_x, difference_x) + sum_products(difference_y, difference_y)
    return bool(
        weighted_detail / WINDOW_WEIGHT_SUM >= MIN_CENTER_DETAIL_RATIO * detail / PATCH_SIDE_PX**2
    )


@jit_inline
def _refine_displacement(
    previous: Image, current: Image, x: float, y: float, dx: float, dy: float
) -> tuple[float, float, float]:
    """Refine the displacement (dx, dy) of the patch around (x, y); also return the residual."""
    if not is_patch_in_bounds(previous, x - PATCH_CENTER_PX + 0.5, y - PATCH_CENTER_PX + 0.5):
        return dx, dy, LOST_RESIDUAL
    left, top = int(x - PATCH_CENTER_PX + 0.5), int(y - PATCH_CENTER_PX + 0.5)
    template, difference_x, difference_y = load_patch_with_differences(previous, left, top)
    windowed_x, windowed_y = apply_window(difference_x), apply_window(difference_y)
    xx, xy, yy = _compute_structure_tensor(windowed_x, windowed_y)
    if _compute_min_eigenvalue(xx, xy, yy) < MIN_CORNER_STRENGTH:
        return dx, dy, LOST_RESIDUAL
    inverse_variance = 1 / (compute_variance(template) + NOISE_VARIANCE)
    inverse_determinant = 1 / (xx * yy - xy * xy)
    new_dx, new_dy = dx, dy
    for iteration in range(MAX_ITERATIONS):
        if not is_patch_in_bounds(current, left + new_dx, top + new_dy):
            break
        error = apply_window(template - sample_patch(current, left + new_dx, top + new_dy))
        error_x = _compute_covariance(error, windowed_x) / 2
        error_y = _compute_covariance(error, windowed_y) / 2
        step_x = (yy * error_x - xy * error_y) * inverse_determinant
        step_y = (xx * error_y - xy * error_x) * inverse_determinant
        new_dx, new_dy = new_dx + step_x, new_dy + step_y
        if step_x**2 + step_y**2 < CONVERGENCE_STEP_PX**2 or iteration == MAX_ITERATIONS - 1:
            explained_variance = step_x * error_x + step_y * error_y
            residual_variance = _compute_covariance(error, error) - explained_variance
            return new_dx, new_dy, residual_variance * inverse_variance
    return dx, dy, LOST_RESIDUAL


@jit_inline
def track_point(
    previous: Pyramid,
    current: Pyramid,
    x: float,
    y: float,
    dx: float,
    dy: float,
    has_velocity: bool,
) -> tuple[float, float, float]:
    """Track (`x`, `y`) from `previous` to `current`, starting at the displacement (`dx`, `dy`).

    Returns the displacement and its residual, which is LOST_RESIDUAL on failure. Coarse levels have
    a longer range but cover more floor than body, so they are tried only when the prediction fails,
    and the best match wins. Without `has_velocity` the match must be closer.
    """
    good_residual = GOOD_RESIDUAL if has_velocity else GOOD_RESIDUAL_WITHOUT_VELOCITY
    best = _refine_displacement(previous[0], current[0], x, y, dx, dy)
    # One flat loop: LLVM would unroll nested loops into five copies of the refinement.
    coarsest = level = 1
    match_dx, match_dy = dx, dy
    while best[2] >= good_residual and coarsest < len(previous):
        scale = 1 / (1 << level)
        level_dx, level_dy, residual = _refine_displacement(
            previous[level],
            current[level],
            x * scale,
            y * scale,
            match_dx * scale,
            match_dy * scale,
        )
        match_dx, match_dy = level_dx / scale, level_dy / scale
        if level == 0 and residual < COARSE_RESIDUAL_RATIO * best[2]:
            best = (match_dx, match_dy, residual)
        level -= 1
        if level < 0:
            coarsest = level = coarsest + 1
            match_dx, match_dy = dx, dy
    return best
