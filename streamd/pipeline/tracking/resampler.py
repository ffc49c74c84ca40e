"""Resampling of every frame to the tracking resolution, and its Gaussian pyramid.

A patch then covers the same part of the scene at any source resolution, and spans more than one
codec block. At full resolution, a low bitrate biases speeds downwards.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from streamd.core.arrays import FloatArray, Image, IntArray
from streamd.core.jit import intrinsic, jit_inline, jit_nogil
from streamd.core.patch import LUMA_ARRAY_TYPE, emit_row_pointers
from streamd.core.vector_ir import emit_shuffle
from streamd.pipeline.tracking.resolution import TrackingResolution

BLUR_SIGMA_PX = 0.66
TAP_COUNT = 6


type Pyramid = tuple[Image, Image, Image]
"""An image at full, half and quarter size."""


TILE_SIDE_PX = 16
_TILE_SHAPE = (TILE_SIDE_PX, TILE_SIDE_PX)


class FrameResampler:
    """Resample luma images of `shape` (height, width) to about the area of `resolution`."""

    def __init__(
        self, shape: tuple[int, ...], resolution: TrackingResolution = TrackingResolution.STANDARD
    ) -> None:
        self.luma_shape = height, width = shape
        self.resolution = resolution
        downscale = float(np.sqrt(height * width / resolution.area_px))
        if resolution is TrackingResolution.FINE:
            downscale = max(downscale, 1.0)
        self.width = max(round(width / downscale), 1)
        self.height = max(round(height / downscale), 1)
        self._vertical_filter = _build_filter(height, self.height)
        self._horizontal_filter = _build_filter(width, self.width)
        self._scales = self.width / width, self.height / height

    def build_pyramid(self, luma: Image) -> Pyramid:
        """Resample `luma` and return the result's pyramid."""
        return _resample_to_pyramid(luma, *self._vertical_filter, *self._horizontal_filter)

    def convert_motion(self, luma_motion: FloatArray) -> FloatArray:
        """Convert the (2, 3) affine `luma_motion` to a (3, 3) matrix in tracking pixels."""
        scale_x, scale_y = self._scales
        (xx, xy, x), (yx, yy, y) = luma_motion.tolist()
        xy, yx = xy * scale_x / scale_y, yx * scale_y / scale_x
        # Both grids have their pixel centers at integers, which offsets the origin.
        origin_x, origin_y = (scale_x - 1) / 2, (scale_y - 1) / 2
        x = scale_x * x + origin_x - xx * origin_x - xy * origin_y
        y = scale_y * y + origin_y - yx * origin_x - yy * origin_y
        return np.array([[xx, xy, x], [yx, yy, y], [0.0, 0.0, 1.0]])


def _build_filter(source_size: int, target_size: int) -> tuple[IntArray, Image]:
    """Return each target row's source rows and their Gaussian weights, in units of 1/128."""
    downscale = source_size / target_size
    centers = (np.arange(target_size)[:, None] + 0.5) * downscale - 0.5
    rows = np.floor(centers).astype(np.int64) + np.arange(TAP_COUNT) - (TAP_COUNT // 2 - 1)
    weights = np.exp(-0.5 * ((rows - centers) / max(BLUR_SIGMA_PX * downscale, 0.5)) ** 2)
    cumulative_weights = np.rint(128 * weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True))
    return rows.clip(0, source_size - 1), np.diff(cumulative_weights, prepend=0).astype(np.uint8)


@jit_nogil
def _resample_to_pyramid(
    luma: Image, rows: IntArray, row_weights: Image, columns: IntArray, column_weights: Image
) -> Pyramid:
    """Filter both axes by rows, transposing in between: rows are 8 times faster than columns."""
    narrowed = _blend_rows(
        transpose_image(_blend_rows(luma, rows, row_weights)), columns, column_weights
    )
    return build_pyramid(transpose_image(narrowed))


@jit_nogil
def _blend_rows(image: Image, rows: IntArray, weights: Image) -> Image:
    blended = np.empty((len(rows), image.shape[1]), np.uint8)
    _blend_into(blended, image, rows, weights)
    return blended


@jit_inline
def _blend_into(blended: Image, image: Image, rows: IntArray, weights: Image) -> None:
    for row in range(len(rows)):
        a, b, c = image[rows[row, 0]], image[rows[row, 1]], image[rows[row, 2]]
        d, e, f = image[rows[row, 3]], image[rows[row, 4]], image[rows[row, 5]]
        wa, wb, wc = weights[row, 0], weights[row, 1], weights[row, 2]
        wd, we, wf = weights[row, 3], weights[row, 4], weights[row, 5]
        target = blended[row]
        for i in range(len(target)):
            total = a[i] * wa + b[i] * wb + c[i] * wc + d[i] * wd + e[i] * we + f[i] * wf
            target[i] = np.uint16(total + 64) >> 7


@jit_nogil
def build_pyramid(image: Image) -> Pyramid:
    """Downsample `image` twice, with the same result as `cv2.pyrDown`."""
    half = _pyr_down(image)
    return image, half, _pyr_down(half)


@jit_nogil
def _pyr_down(image: Image) -> Image:
    half = np.empty(((image.shape[0] + 1) // 2, (image.shape[1] + 1) // 2), np.uint8)
    line = np.zeros(2 * half.shape[1] + 4, np.uint16)
    _pyr_down_into(half, image, line, line.view(np.uint32))
    return half


@jit_inline
def _pyr_down_into(
    half: Image, image: Image, line: NDArray[np.uint16], pairs: NDArray[np.uint32]
) -> None:
    """Write the downsampled `image` to `half`.

    `line` buffers one vertically smoothed row with its margins. `pairs` is a 32-bit view of it,
    through which the stride-2 horizontal pass vectorizes.
    """
    height, width = image.shape
    for y in range(len(half)):
        a, b = image[_reflect_index(2 * y - 2, height)], image[_reflect_index(2 * y - 1, height)]
        d, e = image[_reflect_index(2 * y + 1, height)], image[_reflect_index(2 * y + 2, height)]
        c, row = image[2 * y], half[y]
        for x in range(width):
            line[x + 2] = a[x] + 4 * (b[x] + d[x]) + 6 * c[x] + e[x]
        for x in (-2, -1, width, width + 1):
            line[x + 2] = line[_reflect_index(x, width) + 2]
        for x in range(len(row)):
            left, middle, right = pairs[x], pairs[x + 1], pairs[x + 2]
            total = left + 4 * ((left >> 16) + (middle >> 16)) + 6 * middle + right
            row[x] = np.uint16(total + 128) >> 8


@jit_inline
def _reflect_index(index: int, size: int) -> int:
    """Map `index`, at most 2 outside [0, `size`), as `cv2.BORDER_REFLECT_101` does."""
    reflected = abs(index)
    return min(abs(min(reflected, 2 * size - 2 - reflected)), size - 1)


@jit_nogil
def transpose_image(image: Image) -> Image:
    """Transpose `image` within a kernel: calling OpenCV between kernels would wait for the GIL."""
    result = np.empty(image.shape[::-1], np.uint8)
    _transpose_into(result, image)
    return result


@jit_inline
def _transpose_into(result: Image, image: Image) -> None:
    height, width = image.shape
    if min(height, width) < TILE_SIDE_PX:
        for y in range(height):
            for x in range(width):
                result[x, y] = image[y, x]
        return
    # The last tile of a row or a column overlaps the one before.
    for top in range(0, height, TILE_SIDE_PX):
        for left in range(0, width, TILE_SIDE_PX):
            _transpose_tile(
                result, image, min(left, width - TILE_SIDE_PX), min(top, height - TILE_SIDE_PX)
            )


@intrinsic
def _transpose_tile(_typing: Any, _result: Any, _image: Any, _left: Any, _top: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        result, image, left, top = arguments
        row_pointers = emit_row_pointers(context, builder, image, left, top, *_TILE_SHAPE)
        rows = [builder.load(row_pointer, align=1) for row_pointer in row_pointers]
        # Interleaving the upper and lower rows log2(16) = 4 times transposes the tile.
        half = TILE_SIDE_PX // 2
        interleave = [lane // 2 + lane % 2 * TILE_SIDE_PX for lane in range(TILE_SIDE_PX)]
        for _ in range(4):
            rows = [
                emit_shuffle(
                    builder, rows[i], rows[i + half], [lane + lane_offset for lane in interleave]
                )
                for i in range(half)
                for lane_offset in (0, half)
            ]
        row_pointers = emit_row_pointers(context, builder, result, top, left, *_TILE_SHAPE)
        for row, row_pointer in zip(rows, row_pointers, strict=True):
            builder.store(row, row_pointer, align=1)

    return types.none(LUMA_ARRAY_TYPE, LUMA_ARRAY_TYPE, types.intp, types.intp), generate
