"""Convert a decoded frame to an upright image with square pixels, at the analysis resolution."""

import threading
from dataclasses import dataclass
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from streamd.core.arrays import Image
from streamd.core.frame import MAX_WORKING_PIXELS
from streamd.video.decoding.downscale import MAX_FACTOR, downscale_plane

_PLANAR_LUMA_FORMATS = {"gray", "nv12", "nv21", "nv16"} | {
    f"yuv{full}{sampling}p" for full in ("", "j") for sampling in (410, 411, 420, 422, 440, 444)
}
_ROTATE_CODES = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


class _Reformatters(threading.local):
    """One reformatter per thread and output format: each is costly to create and not
    thread-safe.
    """

    def __init__(self) -> None:
        self.by_format = {"gray": VideoReformatter(), "bgr24": VideoReformatter()}


_reformatters = _Reformatters()


@dataclass(frozen=True, slots=True)
class FrameGeometry:
    """A frame's coded size in pixels, its pixel aspect ratio and its display rotation."""

    width: int
    height: int
    pixel_aspect: float
    quarter_turns: int
    """The display rotation, counterclockwise."""

    @property
    def square_size(self) -> tuple[int, int]:
        """The size with square pixels, before rotation. It is stretched, so no detail is lost."""
        if self.pixel_aspect >= 1:
            return round(self.width * self.pixel_aspect), self.height
        return self.width, round(self.height / self.pixel_aspect)

    @property
    def upright_size(self) -> tuple[int, int]:
        """The size with square pixels, after rotation."""
        width, height = self.square_size
        return (height, width) if self.quarter_turns % 2 else (width, height)

    @property
    def working_size(self) -> tuple[int, int]:
        """`square_size` divided by the least integer that brings it within `MAX_WORKING_PIXELS`."""
        width, height = self.square_size
        factor = 1
        while (width // factor) * (height // factor) > MAX_WORKING_PIXELS:
            factor += 1
        return max(width // factor, 1), max(height // factor, 1)


@dataclass(slots=True)
class DecodedPixels:
    """The `FramePixels` of a decoded `frame`, which a GPU may have scaled from `geometry`."""

    frame: av.VideoFrame
    geometry: FrameGeometry

    @property
    def size(self) -> tuple[int, int]:
        """The upright width and height, with square pixels."""
        return self.geometry.upright_size

    def to_bgr(self, max_width: int) -> Image:
        """Return an upright BGR image at most `max_width` pixels wide."""
        scale = min(1.0, max_width / self.geometry.upright_size[0])
        width, height = (max(round(side * scale), 1) for side in self.geometry.square_size)
        return self._rotate_upright(self._convert("bgr24", width, height))

    def to_luma(self) -> Image:
        """Return the upright grayscale image at the analysis resolution."""
        width, height = self.geometry.working_size
        if self.frame.format.name not in _PLANAR_LUMA_FORMATS:
            return self._rotate_upright(self._convert("gray", width, height))
        plane = self.frame.planes[0]
        rows = np.ndarray((plane.height, plane.line_size), np.uint8, memoryview(plane))
        factor_x = min(max(plane.width // width, 1), MAX_FACTOR)
        factor_y = min(max(plane.height // height, 1), MAX_FACTOR)
        if factor_x == factor_y == 1:
            luma = rows[:, : plane.width].copy()
        elif factor_x == factor_y == 2:
            cropped = rows[: plane.height & ~1, : plane.width & ~1]
            luma = cast(
                Image, cv2.resize(cropped, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            )
        else:
            luma = downscale_plane(rows, plane.width, factor_x, factor_y)
        if luma.shape != (height, width):
            luma = cast(Image, cv2.resize(luma, (width, height), interpolation=cv2.INTER_CUBIC))
        return self._rotate_upright(luma)

    def _convert(self, pixel_format: str, width: int, height: int) -> Image:
        converted = _reformatters.by_format[pixel_format].reformat(
            self.frame, width, height, pixel_format, interpolation="AREA", threads=1
        )
        return np.array(converted.to_ndarray(), np.uint8, order="C")

    def _rotate_upright(self, image: Image) -> Image:
        quarter_turns = self.geometry.quarter_turns
        return (
            cast(Image, cv2.rotate(image, _ROTATE_CODES[quarter_turns])) if quarter_turns else image
        )
