"""Robust fit of one similarity transform to weighted point correspondences.

Points are complex numbers, so the transform is z -> rotation_scale * z + translation.
"""

import numpy as np
from numpy.typing import NDArray

from streamd.core.arrays import FloatArray
from streamd.core.complex_math import magnitude
from streamd.core.jit import jit_inline, jit_nogil

type ComplexArray = NDArray[np.complex128]

INLIER_TOLERANCE_PX = 0.35
INLIER_TOLERANCE_MOTION_RATIO = 0.04
"""Extra tolerance per pixel of motion, for lens distortion and rolling shutter."""
MIN_INLIER_COUNT = 6
MIN_SPREAD_DIAGONALS = 0.14
"""Least spread of the inliers, in image diagonals. A bus is rigid too, but local."""
MIN_MOTION_PX = 0.12
MAX_STATIC_WEIGHT_RATIO = 0.35
"""Reject the motion if static points outweigh this fraction of its inliers. Some are allowed
because captions stay fixed during a pan.
"""
IDENTITY_WEIGHT_FRACTION = 0.7
"""Skip the search over point pairs if the identity explains this fraction of the weight."""
REFIT_ITERATIONS = 2
"""Least-squares passes over the inliers."""
MIN_VARIANCE_PX2 = 2
"""Inliers with less positional variance do not determine rotation and scale."""


@jit_inline
def is_inlier(
    predicted: complex, observed: complex, rotation_scale: complex, translation: complex
) -> bool:
    """Whether the transform maps `predicted` to within the tolerance of `observed`."""
    transformed = rotation_scale * predicted + translation
    tolerance_px = INLIER_TOLERANCE_PX + INLIER_TOLERANCE_MOTION_RATIO * magnitude(
        transformed - predicted
    )
    return magnitude(observed - transformed) < tolerance_px


@jit_nogil
def fit_similarity_transform(
    predicted: ComplexArray,
    observed: ComplexArray,
    weights: FloatArray,
    min_inlier_weight: float,
    diagonal_px: float,
) -> tuple[complex, complex]:
    """Fit the transform that maps the (n,) points `predicted` to `observed`.

    Returns (rotation_scale, translation). That is the identity (1, 0) unless the inliers' `weights`
    sum to `min_inlier_weight` and they are spread over the image, whose diagonal is `diagonal_px`.
    """
    count = len(predicted)
    identity = complex(1, 0), complex(0, 0)
    if count < MIN_INLIER_COUNT:
        return identity
    rotation_scale, translation = identity
    best_weight = _sum_inlier_weights(predicted, observed, weights, rotation_scale, translation)
    total_weight = 0.0
    for weight in weights:
        total_weight += weight
    if best_weight < IDENTITY_WEIGHT_FRACTION * total_weight:
        for i in range(count):
            j = (i + count // 2 + i % 3) % count
            if magnitude(predicted[i] - predicted[j]) < MIN_SPREAD_DIAGONALS * diagonal_px:
                continue
            pair_rotation_scale = (observed[i] - observed[j]) / (predicted[i] - predicted[j])
            pair_translation = observed[i] - pair_rotation_scale * predicted[i]
            inlier_weight = _sum_inlier_weights(
                predicted, observed, weights, pair_rotation_scale, pair_translation
            )
            if inlier_weight > best_weight:
                best_weight = inlier_weight
                rotation_scale = pair_rotation_scale
                translation = pair_translation
    for _ in range(REFIT_ITERATIONS):
        rotation_scale, translation, spread_px = _refit_to_inliers(
            predicted, observed, weights, rotation_scale, translation
        )
        if spread_px < MIN_SPREAD_DIAGONALS * diagonal_px:
            return identity
    inlier_count = 0
    inlier_weight = static_weight = weighted_motion_px = 0.0
    for i in range(count):
        if is_inlier(predicted[i], observed[i], rotation_scale, translation):
            inlier_count += 1
            inlier_weight += weights[i]
            weighted_motion_px += weights[i] * magnitude(
                (rotation_scale - 1) * predicted[i] + translation
            )
        elif is_inlier(predicted[i], observed[i], identity[0], identity[1]):
            static_weight += weights[i]
    if (
        inlier_count < MIN_INLIER_COUNT
        or inlier_weight < min_inlier_weight
        or weighted_motion_px < MIN_MOTION_PX * inlier_weight
    ):
        return identity
    return (
        identity
        if static_weight > MAX_STATIC_WEIGHT_RATIO * inlier_weight
        else (rotation_scale, translation)
    )


@jit_nogil
def _sum_inlier_weights(
    predicted: ComplexArray,
    observed: ComplexArray,
    weights: FloatArray,
    rotation_scale: complex,
    translation: complex,
) -> float:
    total = 0.0
    for i in range(len(predicted)):
        if is_inlier(predicted[i], observed[i], rotation_scale, translation):
            total += weights[i]
    return total


@jit_nogil
def _refit_to_inliers(
    predicted: ComplexArray,
    observed: ComplexArray,
    weights: FloatArray,
    rotation_scale: complex,
    translation: complex,
) -> tuple[complex, complex, float]:
    """Refit to the inliers by weighted least squares; also return their RMS spread in pixels."""
    total = squares = 1e-12
    source = target = product = complex(0, 0)
    for i in range(len(predicted)):
        if is_inlier(predicted[i], observed[i], rotation_scale, translation):
            total += weights[i]
            source += weights[i] * predicted[i]
            target += weights[i] * observed[i]
            squares += weights[i] * magnitude(predicted[i]) ** 2
            product += weights[i] * observed[i] * predicted[i].conjugate()
    source, target = source / total, target / total
    variance = squares / total - magnitude(source) ** 2
    if variance < MIN_VARIANCE_PX2:
        return rotation_scale, translation, 0.0
    rotation_scale = (product / total - target * source.conjugate()) / variance
    return rotation_scale, target - rotation_scale * source, np.sqrt(variance)
