"""Background features: templates that are retained while they fit the camera's motion.

Each cell of a grid holds one. A template on a pedestrian soon becomes an outlier and is replaced
elsewhere in its cell, so the features accumulate on the static background.
"""

from typing import NamedTuple

import numpy as np

from streamd.core.arrays import FloatArray
from streamd.core.jit import jit_nogil
from streamd.pipeline.quality.frame_statistics import Pyramid
from streamd.pipeline.quality.similarity_transform import (
    ComplexArray,
    fit_similarity_transform,
    is_inlier,
)
from streamd.pipeline.quality.templates import (
    TEMPLATE_AREA_PX,
    TEMPLATE_PLANE_COUNT,
    Float32Array,
    align_template,
    clamp_template_center,
    extract_template,
)

GRID_COLUMNS, GRID_ROWS = 8, 6
FEATURE_COUNT = GRID_COLUMNS * GRID_ROWS
LEVEL_COUNT = 3
MAX_ALIGNMENT_ITERATIONS = 4
MIN_GRADIENT_LUMA_PER_PX = 1.0
MIN_CORRELATION = 0.75
CONFIRMED_AGE_S = 0.25
"""A feature is confirmed after being an inlier for this long."""
MAX_INLIER_AGE_S = 3.0
MAX_MISSED_S = 1.0
"""How long a feature may be occluded before it is dropped, if it is at least as old."""
MAX_NEW_FEATURES_PER_FRAME = 6
_VACANT = -1.0
"""The `inlier_age_s` of a grid cell with no feature."""
NEW_FEATURE_WEIGHT_S = 0.05
"""A feature's weight in the fit is its inlier age plus this."""
_R2_STEP_X = 0.7548776662
"""The reciprocal of the plastic number."""
_R2_STEP_Y = 0.5698402910
"""The square of `_R2_STEP_X`."""
_CELL_START_STRIDE = 7
"""Coprime with FEATURE_COUNT, so that every cell comes first in turn."""
_CELL_STRIDE = 11
"""Coprime with FEATURE_COUNT, so that one pass visits every cell, in scattered order."""


class BackgroundFeatures(NamedTuple):
    """The arrays that `track_background_features` updates, with one row per grid cell."""

    templates: Float32Array
    offsets: ComplexArray
    """Offset of each level's template from the feature: coarse ones move inwards at a border."""
    reference_positions: ComplexArray
    """Position of each feature with the camera at its reference pose."""
    inlier_age_s: FloatArray
    missed_s: FloatArray


def create_background_features() -> BackgroundFeatures:
    return BackgroundFeatures(
        np.zeros((FEATURE_COUNT, LEVEL_COUNT, TEMPLATE_PLANE_COUNT, TEMPLATE_AREA_PX), np.float32),
        np.zeros((FEATURE_COUNT, LEVEL_COUNT), np.complex128),
        np.zeros(FEATURE_COUNT, np.complex128),
        np.full(FEATURE_COUNT, _VACANT),
        np.zeros(FEATURE_COUNT),
    )


@jit_nogil
def track_background_features(
    pyramid: Pyramid,
    templates: Float32Array,
    offsets: ComplexArray,
    reference_positions: ComplexArray,
    inlier_age_s: FloatArray,
    missed_s: FloatArray,
    rotation_scale: complex,
    translation: complex,
    dt_s: float,
    update_index: int,
    max_new_features: int,
    confirmed_only: bool,
    min_inlier_fraction: float,
) -> tuple[complex, complex, int]:
    """Match the features in `pyramid`, fit the camera's motion and replace lost features.

    The five arrays are the fields of `BackgroundFeatures`, updated in place. `rotation_scale` and
    `translation` are the pose `dt_s` seconds ago. `update_index` selects where up to
    `max_new_features` are sampled. With `confirmed_only`, younger features are left out of the fit,
    whose inliers must hold `min_inlier_fraction` of the total weight.

    Returns the rotation-scale and translation since that pose, and the confirmed inlier count.
    """
    scratch = np.empty(TEMPLATE_AREA_PX, np.float32)
    points = np.empty((4, FEATURE_COUNT), np.complex128)
    predicted, observed, match_predicted, match_observed = (
        points[0],
        points[1],
        points[2],
        points[3],
    )
    matched = np.zeros(FEATURE_COUNT, np.bool_)
    total_weight = static_weight = 0.0
    for i in range(FEATURE_COUNT):
        if inlier_age_s[i] == _VACANT:
            continue
        predicted[i] = rotation_scale * reference_positions[i] + translation
        observed[i], correlation = align_template(
            pyramid[0], predicted[i], templates[i, 0], MAX_ALIGNMENT_ITERATIONS, scratch
        )
        matched[i] = correlation > MIN_CORRELATION
        if missed_s[i] == 0 or matched[i]:
            total_weight += _compute_weight(inlier_age_s[i])
        if matched[i] and is_inlier(predicted[i], observed[i], complex(1, 0), complex(0, 0)):
            static_weight += _compute_weight(inlier_age_s[i])

    match_count = 0
    weights = np.empty(FEATURE_COUNT)
    for i in range(FEATURE_COUNT):
        is_eligible = inlier_age_s[i] >= (CONFIRMED_AGE_S if confirmed_only else 0.0)
        if (
            is_eligible
            and not matched[i]
            and static_weight < (1 - min_inlier_fraction) * total_weight
        ):
            observed[i], matched[i] = _search_coarse_to_fine(
                pyramid, predicted[i], templates[i], offsets[i], scratch
            )
        if is_eligible and matched[i]:
            match_predicted[match_count], match_observed[match_count] = predicted[i], observed[i]
            weights[match_count] = _compute_weight(inlier_age_s[i])
            match_count += 1
    diagonal_px = np.hypot(pyramid[0].shape[0], pyramid[0].shape[1])
    step_rotation_scale, step_translation = fit_similarity_transform(
        match_predicted[:match_count],
        match_observed[:match_count],
        weights[:match_count],
        min_inlier_fraction * total_weight,
        diagonal_px,
    )

    confirmed_count = 0
    for i in range(FEATURE_COUNT):
        if matched[i] and is_inlier(
            predicted[i], observed[i], step_rotation_scale, step_translation
        ):
            inlier_age_s[i], missed_s[i] = min(inlier_age_s[i] + dt_s, MAX_INLIER_AGE_S), 0.0
            confirmed_count += inlier_age_s[i] >= CONFIRMED_AGE_S
        elif inlier_age_s[i] != _VACANT:
            missed_s[i] += dt_s
            if missed_s[i] > min(inlier_age_s[i], MAX_MISSED_S):
                inlier_age_s[i] = _VACANT

    for offset in range(FEATURE_COUNT):
        i = (update_index * _CELL_START_STRIDE + offset * _CELL_STRIDE) % FEATURE_COUNT
        if inlier_age_s[i] == _VACANT and max_new_features > 0:
            max_new_features -= 1
            position = _sample_feature(pyramid, i, update_index, templates[i], offsets[i])
            if position != 0:
                reference_positions[i] = (
                    (position - step_translation) / step_rotation_scale - translation
                ) / rotation_scale
                inlier_age_s[i] = missed_s[i] = 0.0
    return step_rotation_scale, step_translation, confirmed_count


@jit_nogil
def _compute_weight(inlier_age_s: float) -> float:
    return NEW_FEATURE_WEIGHT_S + inlier_age_s


@jit_nogil
def _search_coarse_to_fine(
    pyramid: Pyramid,
    estimate: complex,
    templates: Float32Array,
    offsets: ComplexArray,
    scratch: Float32Array,
) -> tuple[complex, bool]:
    correlation = 0.0
    for level in range(LEVEL_COUNT - 1, -1, -1):
        scale = 1 << level
        start = (estimate + offsets[level]) / scale
        position, correlation = align_template(
            pyramid[level], start, templates[level], MAX_ALIGNMENT_ITERATIONS, scratch
        )
        if correlation > 0:
            estimate = position * scale - offsets[level]
    return estimate, correlation > MIN_CORRELATION


@jit_nogil
def _sample_feature(
    pyramid: Pyramid, cell: int, update_index: int, templates: Float32Array, offsets: ComplexArray
) -> complex:
    """Extract templates at the next point of the R2 low-discrepancy sequence within `cell`.

    Returns that point, or 0 if it has too little texture.
    """
    height, width = pyramid[0].shape
    x = (cell % GRID_COLUMNS + (update_index + cell) * _R2_STEP_X % 1) * width / GRID_COLUMNS
    y = (cell // GRID_COLUMNS + (update_index + cell) * _R2_STEP_Y % 1) * height / GRID_ROWS
    position = clamp_template_center(pyramid[0], complex(int(x), int(y)))
    if extract_template(pyramid[0], position, templates[0]) < MIN_GRADIENT_LUMA_PER_PX:
        return complex(0, 0)
    for level in range(1, LEVEL_COUNT):
        scale = 1 << level
        center = clamp_template_center(pyramid[level], position / scale)
        offsets[level] = center * scale - position
        if extract_template(pyramid[level], center, templates[level]) == 0:
            # Without pixels the template correlates with nothing, so its filters are never used.
            for i in range(TEMPLATE_AREA_PX):
                templates[level, 0, i] = 0
    return position
