"""Background subtraction against the temporal median of earlier and later frames.

The median omits the pixels where the counting network sees a person, so that people who stand
still remain foreground, and leave no ghost when they walk on.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from streamd.behavior.person_tracking.heads import HeadDetector
from streamd.core.arrays import BoolArray, FloatArray, Image
from streamd.core.frame import Frame

MAX_FPS = 10.0
LOOK_AHEAD_S = 20.0
BACKGROUND_SAMPLE_INTERVAL_S, BACKGROUND_SAMPLE_COUNT, BACKGROUND_UPDATE_INTERVAL_S = 1.5, 41, 10.0
COUNT_INTERVAL_S = 0.7
PERSON_MASK_WINDOW_S, MIN_PERSON_MASK_FRACTION = 1.7, 0.4
"""A pixel shows a person if this fraction of the counts within this time cover it. That bridges
the network's misses, and omits those who only pass.
"""
MIN_VISIBLE_FRACTION = 0.2
"""The background is unknown at a pixel that is free of people in fewer of the samples."""
_PERSON_MASK_COUNT = 4 * BACKGROUND_SAMPLE_COUNT
"""Enough to span the background samples at any frame rate."""
FOREGROUND_THRESHOLD = 22
"""In gray levels, in the color channel that differs most."""


@dataclass(frozen=True, slots=True)
class ForegroundFrame:
    """A BGR image and its foreground mask."""

    time_s: float
    image: Image
    foreground: Image
    """1 for foreground pixels, otherwise 0."""
    changed: Image
    """The same without the people who stand where the background is unknown."""
    head_density: FloatArray | None
    """The counting network's output, for one frame every `COUNT_INTERVAL_S`."""


def subsample_frames(frames: Iterable[Frame]) -> Iterator[tuple[float, Image]]:
    """Yield the time and BGR image of up to `MAX_FPS` of `frames` per second, all of one size."""
    size, next_time_s = None, -np.inf
    for frame in frames:
        if frame.time_s >= next_time_s and not frame.damaged:
            size, next_time_s = size or frame.luma.shape[::-1], frame.time_s + 0.9 / MAX_FPS
            yield frame.time_s, np.asarray(cv2.resize(frame.to_bgr(size[0]), size), np.uint8)


def extract_foreground(
    images: Iterable[tuple[float, Image]], head_detector: HeadDetector
) -> Iterator[ForegroundFrame]:
    """Yield a frame for each of the timed `images`, `LOOK_AHEAD_S` behind, in bounded memory."""
    model = _BackgroundModel()
    pending: deque[tuple[float, Image, FloatArray | None]] = deque()
    last_count_s = -np.inf
    for time_s, image in images:
        density = None
        if time_s >= last_count_s + 0.99 * COUNT_INTERVAL_S:
            density, last_count_s = head_detector.compute_density(image), time_s
            model.person_masks.append((time_s, head_detector.rasterize_people(density)))
        model.sample_image(time_s, image)
        pending.append((time_s, image, density))
        while pending[0][0] < time_s - LOOK_AHEAD_S:
            yield model.segment_image(*pending.popleft())
    while pending:
        yield model.segment_image(*pending.popleft())


class _BackgroundModel:
    """The median of the last `BACKGROUND_SAMPLE_COUNT` samples, outside their person masks."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, Image]] = deque(maxlen=BACKGROUND_SAMPLE_COUNT)
        self.person_masks: deque[tuple[float, BoolArray]] = deque(maxlen=_PERSON_MASK_COUNT)
        self._background, self._unknown_mask = np.empty(0, np.uint8), np.empty(0, np.bool_)
        self._last_sample_s = self._last_update_s = -np.inf

    def sample_image(self, time_s: float, image: Image) -> None:
        # Sample the first images more densely, in case the clip is short.
        interval_s = BACKGROUND_SAMPLE_INTERVAL_S * min(1, (len(self._samples) + 1) / 10)
        if time_s >= self._last_sample_s + interval_s:
            self._samples.append((time_s, image))
            self._last_sample_s = time_s

    def segment_image(
        self, time_s: float, image: Image, density: FloatArray | None
    ) -> ForegroundFrame:
        if time_s >= self._last_update_s + BACKGROUND_UPDATE_INTERVAL_S:
            self._update_background()
            self._last_update_s = time_s
        changed = _subtract_background(image, self._background)
        foreground = changed | (self._unknown_mask & self._get_person_mask(time_s))
        return ForegroundFrame(time_s, image, foreground, changed, density)

    def _get_person_mask(self, time_s: float) -> BoolArray:
        masks = [
            mask
            for count_time_s, mask in self.person_masks
            if abs(count_time_s - time_s) <= PERSON_MASK_WINDOW_S
        ]
        min_mask_count = math.ceil(MIN_PERSON_MASK_FRACTION * len(masks))
        return np.asarray(np.sum(masks, axis=0, dtype=np.uint8) >= min_mask_count)

    def _update_background(self) -> None:
        is_hidden = np.stack([self._get_person_mask(time_s) for time_s, _ in self._samples], -1)
        self._unknown_mask = is_hidden.mean(axis=-1) > 1 - MIN_VISIBLE_FRACTION
        is_hidden[self._unknown_mask] = False
        stack = np.stack([image for _, image in self._samples], axis=-1)
        # The hidden samples sort last, beyond the median of the others.
        np.copyto(stack, 255, where=is_hidden[:, :, None])
        stack.sort(axis=-1, kind="stable")
        median_indices = (~is_hidden).sum(axis=-1)[:, :, None, None] // 2
        self._background = np.take_along_axis(stack, median_indices, axis=-1)[..., 0]


def _subtract_background(image: Image, background: Image) -> Image:
    # Clouds and automatic exposure scale the brightness of the whole image.
    gain = float(np.median((image[::8, ::8] + 1.0) / (background[::8, ::8] + 1.0)))
    blue, green, red = cv2.split(cv2.absdiff(image, cv2.convertScaleAbs(background, alpha=gain)))
    return (cv2.max(cv2.max(blue, green), red) > FOREGROUND_THRESHOLD).view(np.uint8)
