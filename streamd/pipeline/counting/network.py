"""The counting network, run through OpenCV's dnn module."""

import math
import threading
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from streamd.core.arrays import FloatArray, Image
from streamd.core.points import PeopleCount
from streamd.errors import InputError

BUILT_IN_MODEL = Path(__file__).with_name("people.onnx")
SIDE_MULTIPLE_PX = 32
FRAME_PIXELS = 640 * 352
"""Video frames are resized to this area, which fixes the cost of a count."""
MAX_ZOOM = 1.7
MAX_STILL_PIXELS = 2048 * 1536
"""Larger still images are reduced to this area, which bounds the network's memory."""
NOISE_WINDOW_CELLS, MIN_WINDOW_PEOPLE = (5, 5), 0.05
"""A cell whose window holds fewer people is zeroed: over a whole image, such noise adds up."""
_MAX_LOG_WIDTH_PX = 8.0


class CountingNetwork:
    """The ONNX model at `path`. Thread-safe: calls take turns on one set of buffers."""

    def __init__(self, path: Path) -> None:
        """Raise InputError if `path` is unreadable or does not map luma to two channels."""
        self._path, self._lock = path, threading.Lock()
        try:
            self._network = cv2.dnn.readNetFromONNX(np.fromfile(path, np.uint8))
            maps = self._run_model(np.zeros((2 * SIDE_MULTIPLE_PX,) * 2, np.uint8))
        except OSError as error:
            raise InputError(f"cannot read the counting model {path}: {error.strerror}") from None
        except cv2.error as error:
            raise InputError(
                f"the counting model {path} is not an ONNX file that OpenCV can run on an input of "
                "shape (1, 1, height, width)"
            ) from error
        if maps.ndim != 4 or maps.shape[:2] != (1, 2):
            raise InputError(
                f"the counting model {path} has an output of shape {maps.shape}; "
                "expected (1, 2, rows, columns)"
            )

    def count_frame(self, luma: Image, time_s: float) -> PeopleCount:
        """Count the people in the video frame `luma`, taken at `time_s`."""
        return self._count_resized(luma, min(math.sqrt(FRAME_PIXELS / luma.size), MAX_ZOOM), time_s)

    def count_still(self, luma: Image) -> PeopleCount:
        """Count the people in the still image `luma`, at its own resolution."""
        return self._count_resized(luma, min(math.sqrt(MAX_STILL_PIXELS / luma.size), 1.0), 0.0)

    def _count_resized(self, luma: Image, zoom: float, time_s: float) -> PeopleCount:
        height, width = (
            max(round(side * zoom / SIDE_MULTIPLE_PX), 1) * SIDE_MULTIPLE_PX for side in luma.shape
        )
        interpolation = cv2.INTER_AREA if zoom < 0.75 else cv2.INTER_LINEAR
        resized = cv2.resize(luma, (width, height), interpolation=interpolation)
        maps = self._run_model(np.asarray(resized, np.uint8))[0]
        if not np.isfinite(maps).all():
            raise InputError(f"the counting model {self._path} returned NaN or infinity")
        # Rounding stretches the two axes differently, so use their geometric mean.
        height_px = math.sqrt(height * width * luma.shape[0] / luma.shape[1])
        log_widths = maps[1].clip(0, _MAX_LOG_WIDTH_PX) - math.log(height_px)
        cell_counts = maps[0].clip(min=0)
        window_counts = cv2.boxFilter(cell_counts, -1, NOISE_WINDOW_CELLS, normalize=False)
        return PeopleCount(time_s, cell_counts * (window_counts >= MIN_WINDOW_PEOPLE), log_widths)

    def _run_model(self, luma: Image) -> FloatArray:
        with self._lock:
            self._network.setInput(luma[None, None] / np.float32(255))
            return np.array(self._network.forward(), np.float64)


def load_network(path: Path | None = None) -> CountingNetwork:
    """Return the process's shared network for `path`, or the built-in one for None."""
    path = path or BUILT_IN_MODEL
    with _CACHE_LOCK:
        return _load_cached(path, path.stat().st_mtime_ns if path.is_file() else 0)


_CACHE_LOCK = threading.Lock()


@lru_cache(maxsize=8)
def _load_cached(path: Path, modified_ns: int) -> CountingNetwork:
    """`modified_ns` is part of the key, so that a replaced file is read again."""
    return CountingNetwork(path)
