"""Detection of new keypoints, at corners in the regions of the image that changed."""

import numpy as np
from numpy.typing import NDArray

from streamd.core.arrays import FloatArray, Image, IntArray
from streamd.core.jit import jit_inline, jit_nogil
from streamd.core.patch import PATCH_SIDE_PX, load_patch, sample_patch
from streamd.pipeline.tracking.lucas_kanade import (
    MIN_CORNER_STRENGTH,
    PATCH_CENTER_PX,
    compute_corner_strength,
    compute_variance,
    is_detail_centered,
    is_patch_in_bounds,
)
from streamd.pipeline.tracking.tracks import CELL_SIZE_LOG2, Tracks, apply_affine, store_template

STRIDE_PX = 4
MIN_SPACING_PX = 3.0
MIN_SPACING_WIDTHS = 0.3
"""Distance between keypoints, in body widths."""
MIN_CHANGE_VARIANCE = 3.0
"""Variance of a patch's difference from the earlier image, in luma levels squared."""
MIN_CHANGE_NOISE_RATIO = 3.0
MIN_CHANGE_CONTRAST_RATIO = 0.02
"""Relative to the patch's own variance, because coding makes sharp edges flicker."""
PRIOR_CELL_LOG2 = 3
"""A new track starts with the velocity of a moving one within 2³ pixels, to acquire runners."""
_PERMUTATION_PRIME = 1_000_039
"""Multiples of a prime visit every cell once, scattered over the image."""
NOISE_STRIDE_PX = 3 * STRIDE_PX
"""Spacing of the patches from which the noise is estimated."""
NOISE_HISTOGRAM_SIZE = 60
"""Caps the noise estimate, in luma levels squared."""
MIN_NEW_CORNER_STRENGTH = 2 * MIN_CORNER_STRENGTH
"""Hysteresis: a new keypoint needs a stronger corner than an existing one."""


@jit_nogil
def detect_new_keypoints(
    tracks: Tracks,
    count: int,
    next_id: int,
    image: Image,
    earlier_image: Image,
    to_earlier: FloatArray,
    mask: Image,
    body_widths_px: FloatArray,
) -> int:
    """Append new tracks to the first `count` of `tracks` until it is full; return the new count.

    Candidates are the patches of `image` that differ from `earlier_image`, after mapping through
    the affine `to_earlier`, outside the nonzero cells of `mask`. Ids start at `next_id`.
    `body_widths_px` has one entry per image row and sets the spacing.
    """
    height, width = image.shape
    exclusion_mask = mask.copy()
    velocity_prior_indices = np.full(
        ((height >> PRIOR_CELL_LOG2) + 2, (width >> PRIOR_CELL_LOG2) + 2), -1, np.int16
    )
    _mark_tracks(tracks[:count], body_widths_px, exclusion_mask, velocity_prior_indices)
    offset = 1 + next_id % STRIDE_PX
    noise = _estimate_noise(
        image, earlier_image, to_earlier, offset, np.zeros(NOISE_HISTOGRAM_SIZE, np.int64)
    )
    min_change = max(MIN_CHANGE_VARIANCE, MIN_CHANGE_NOISE_RATIO * noise)
    candidates = np.empty(image.size // STRIDE_PX**2 + 1, np.int64)
    candidate_count = _list_free_patches(image, exclusion_mask, offset, candidates)
    stride, index = _PERMUTATION_PRIME % max(candidate_count, 1), 0
    empty_track = np.zeros(1, tracks.dtype)[0]
    for _ in range(candidate_count):
        if count == len(tracks):
            break
        top, left = candidates[index] >> 16, candidates[index] & 0xFFFF
        index += stride - candidate_count * (index + stride >= candidate_count)
        change = _compute_change(image, earlier_image, to_earlier, left, top)
        if change <= min_change or change < MIN_CHANGE_CONTRAST_RATIO * compute_variance(
            load_patch(image, left, top)
        ):
            continue
        x, y = _find_best_corner(image, exclusion_mask, left, top)
        if x >= 0:
            _exclude_around(exclusion_mask, x, y, body_widths_px)
            tracks[count] = empty_track
            track = tracks[count]
            track["id"], track["x"], track["y"] = next_id, x, y
            half_cell_px = 1 << PRIOR_CELL_LOG2 - 1
            prior_index = velocity_prior_indices[
                int(y + half_cell_px) >> PRIOR_CELL_LOG2, int(x + half_cell_px) >> PRIOR_CELL_LOG2
            ]
            if prior_index >= 0:
                track["fast_vx"] = tracks[prior_index]["fast_vx"]
                track["fast_vy"] = tracks[prior_index]["fast_vy"]
            store_template(track, image)
            next_id, count = next_id + 1, count + 1
    return count


@jit_inline
def _mark_tracks(
    tracks: Tracks,
    body_widths_px: FloatArray,
    exclusion_mask: Image,
    prior_indices: NDArray[np.int16],
) -> None:
    """Exclude the area around `tracks`, and write the oldest moving ones to `prior_indices`."""
    for i in range(len(tracks) - 1, -1, -1):
        x, y = tracks[i]["x"], tracks[i]["y"]
        _exclude_around(exclusion_mask, x, y, body_widths_px)
        if tracks[i]["moving"]:
            row, column = int(y) >> PRIOR_CELL_LOG2, int(x) >> PRIOR_CELL_LOG2
            prior_indices[row, column] = prior_indices[row + 1, column] = i
            prior_indices[row, column + 1] = prior_indices[row + 1, column + 1] = i


@jit_inline
def _compute_change(
    image: Image, earlier_image: Image, to_earlier: FloatArray, left: int, top: int
) -> float:
    """Return the variance of a patch's difference from `earlier_image`, or 0 if it is outside."""
    x, y = apply_affine(to_earlier, float(left), float(top))
    if x == left and y == top:
        earlier_patch = load_patch(earlier_image, left, top)
    elif is_patch_in_bounds(earlier_image, x, y):
        earlier_patch = sample_patch(earlier_image, x, y)
    else:
        return 0.0
    return compute_variance(load_patch(image, left, top) - earlier_patch)


@jit_inline
def _estimate_noise(
    image: Image, earlier_image: Image, to_earlier: FloatArray, offset: int, histogram: IntArray
) -> float:
    """Return the changes' lower quartile, capped so that a dense crowd is not taken for noise."""
    sample_count = 0
    for top in range(offset, image.shape[0] - PATCH_SIDE_PX + 1, NOISE_STRIDE_PX):
        for left in range(offset, image.shape[1] - PATCH_SIDE_PX + 1, NOISE_STRIDE_PX):
            change = _compute_change(image, earlier_image, to_earlier, left, top)
            histogram[min(max(int(change), 0), len(histogram) - 1)] += 1
            sample_count += 1
    level, cumulative_count = 0, histogram[0]
    while 4 * cumulative_count < sample_count:
        level += 1
        cumulative_count += histogram[level]
    return float(level)


@jit_inline
def _list_free_patches(image: Image, exclusion_mask: Image, offset: int, corners: IntArray) -> int:
    """Write each free patch to `corners`, as top << 16 | left, and return their count."""
    count = 0
    for top in range(offset, image.shape[0] - PATCH_SIDE_PX + 1, STRIDE_PX):
        for left in range(offset, image.shape[1] - PATCH_SIDE_PX + 1, STRIDE_PX):
            corners[np.uint64(count)] = top << 16 | left
            count += _has_free_cell(exclusion_mask, left, top)
    return count


@jit_inline
def _has_free_cell(exclusion_mask: Image, left: int, top: int) -> bool:
    """Whether any patch that `_find_best_corner` would try is free, using a single branch."""
    row = top + int(PATCH_CENTER_PX) >> CELL_SIZE_LOG2
    column = left + int(PATCH_CENTER_PX) >> CELL_SIZE_LOG2
    upper, lower = exclusion_mask[np.uint64(row)], exclusion_mask[np.uint64(row + 1)]
    first, second = np.uint64(column), np.uint64(column + 1)
    return not upper[first] & upper[second] & lower[first] & lower[second]


@jit_inline
def _find_best_corner(
    image: Image, exclusion_mask: Image, left: int, top: int
) -> tuple[float, float]:
    """Return the center of the best free patch near (left, top), or (-1, -1) if there is none."""
    best_strength, best_x, best_y = MIN_NEW_CORNER_STRENGTH, -1.0, -1.0
    for patch_top in (top, top + STRIDE_PX // 2):
        for patch_left in (left, left + STRIDE_PX // 2):
            x, y = patch_left + PATCH_CENTER_PX, patch_top + PATCH_CENTER_PX
            if not is_patch_in_bounds(image, float(patch_left), float(patch_top)):
                continue
            if not exclusion_mask[int(y) >> CELL_SIZE_LOG2, int(x) >> CELL_SIZE_LOG2]:
                strength = compute_corner_strength(image, patch_left, patch_top)
                if strength > best_strength and is_detail_centered(image, patch_left, patch_top):
                    best_strength, best_x, best_y = strength, x, y
    return best_x, best_y


@jit_inline
def _exclude_around(exclusion_mask: Image, x: float, y: float, body_widths_px: FloatArray) -> None:
    radius_px = max(MIN_SPACING_PX, MIN_SPACING_WIDTHS * body_widths_px[int(y)])
    left, right = int(max(x - radius_px, 0)) >> CELL_SIZE_LOG2, int(x + radius_px) >> CELL_SIZE_LOG2
    top, bottom = int(max(y - radius_px, 0)) >> CELL_SIZE_LOG2, int(y + radius_px) >> CELL_SIZE_LOG2
    for row in range(top, min(bottom + 1, exclusion_mask.shape[0])):
        for column in range(left, min(right + 1, exclusion_mask.shape[1])):
            # An assignment would compile to a memset call, which is slower for a few cells.
            exclusion_mask[np.uint64(row), np.uint64(column)] |= 1
