import cv2
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamd.core.patch import (
    load_patch,
    load_patch_with_differences,
    make_uniform_patch,
    sample_patch,
    store_patch,
    sum_products,
)
from streamd.pipeline.tracking.lucas_kanade import LOST_RESIDUAL, track_point
from streamd.pipeline.tracking.resampler import FrameResampler, build_pyramid, transpose_image

_NOISE = np.random.default_rng(0).random((128, 128), np.float32)
_LAYERS = sum(cv2.GaussianBlur(_NOISE, (0, 0), blur) * blur**1.5 for blur in (1.5, 4, 8))
TEXTURE = cv2.normalize(_LAYERS, None, 30, 200, cv2.NORM_MINMAX, cv2.CV_8U)


@numba.njit
def evaluate_patch_expression(image, x, y):
    first, second = load_patch(image, x, y), load_patch(image, x + 3, y + 1)
    return sum_products(first - second, first + second - make_uniform_patch(2))


@numba.njit
def read_patches(image, x, y):
    patches = (*load_patch_with_differences(image, int(x), int(y)), sample_patch(image, x, y))
    pixels = np.empty(4 * 64, np.float32)
    for index, patch in enumerate(patches):
        store_patch(pixels, 64 * index, 8, patch)
    return pixels.reshape(4, 8, 8)


@numba.njit
def track_new_point(before, after, x, y, dx, dy):
    return track_point(before, after, x, y, dx, dy, False)


def translate_texture(dx, dy):
    matrix = np.array([[1.0, 0, dx], [0, 1, dy]])
    return cv2.warpAffine(TEXTURE, matrix, (128, 128), flags=cv2.INTER_CUBIC)


def test_patch_arithmetic_matches_numpy():
    first, second = TEXTURE[9:17, 5:13].astype(float), TEXTURE[10:18, 8:16].astype(float)
    expected = ((first - second) * (first + second - 2)).sum()
    assert evaluate_patch_expression(TEXTURE, 5, 9) == pytest.approx(expected)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(1, 20), st.floats(1, 20))
def test_differences_and_interpolation_match_numpy_at_full_contrast(x, y):
    image = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (32, 32))
    window = image[int(y) - 1 : int(y) + 9, int(x) - 1 : int(x) + 9].astype(float)
    center, difference_x, difference_y, sample = read_patches(image, x, y)
    assert np.array_equal(center, window[1:-1, 1:-1])
    assert np.array_equal(difference_x, window[1:-1, 2:] - window[1:-1, :-2])
    assert np.array_equal(difference_y, window[2:, 1:-1] - window[:-2, 1:-1])
    rows = window[1:, 1:-1] * (1 - x % 1) + window[1:, 2:] * (x % 1)
    # The horizontal weights are multiples of 1/128.
    assert sample == pytest.approx(rows[:-1] * (1 - y % 1) + rows[1:] * (y % 1), abs=1.1)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(-4, 4), st.floats(-4, 4), st.sampled_from([0.0, 20.0]), st.integers(0, 40))
def test_tracking_converges_despite_brightness_offset(dx, dy, guess, brightness_offset):
    before = build_pyramid(TEXTURE)
    after = build_pyramid(translate_texture(guess + dx, dy) + brightness_offset)
    positions = np.random.default_rng(0).uniform(30, 75, (25, 2))
    matches = np.array([track_new_point(before, after, x, y, guess, 0.0) for x, y in positions])
    assert np.median(np.hypot(matches[:, 0] - guess - dx, matches[:, 1] - dy)) < 0.15


@pytest.mark.parametrize(
    "start", [(-5, 60, 0, 0), (60, 127, 0, 0), (60, 60, 1e9, 0), (np.nan, 60, 0, 0)]
)
def test_out_of_bounds_point_is_lost(start):
    pyramid = build_pyramid(TEXTURE)
    assert track_new_point(pyramid, pyramid, *map(float, start))[2] == LOST_RESIDUAL


@pytest.mark.parametrize("shape", [(120, 160), (212, 320), (361, 639), (480, 640), (640, 360)])
def test_resampler_preserves_brightness_and_position(shape):
    resampler, luma = FrameResampler(shape), np.full(shape, 255, np.uint8)
    assert (resampler.build_pyramid(luma)[0] == 255).all()
    luma[40:70, 60:100] = 0
    moments = cv2.moments(255 - resampler.build_pyramid(luma)[0])
    center = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    assert center / (resampler.width, resampler.height) * shape[::-1] == pytest.approx(
        (80, 55), abs=0.1
    )


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([0, 254]))
def test_transpose_and_pyramid_match_opencv(height, width, min_luma):
    image = np.random.default_rng(width).integers(min_luma, 256, (height, width), np.uint8)
    assert np.array_equal(transpose_image(image), cv2.transpose(image))
    _, half, quarter = build_pyramid(image)
    assert np.array_equal(half, cv2.pyrDown(image))
    assert np.array_equal(quarter, cv2.pyrDown(half))
