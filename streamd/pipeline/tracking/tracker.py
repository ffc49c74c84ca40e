"""Sparse keypoint tracking over consecutive frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from streamd.core.arrays import FloatArray, Image
from streamd.core.polygons import Polygon, rasterize_polygons
from streamd.pipeline.tracking.keypoint_detection import detect_new_keypoints
from streamd.pipeline.tracking.resampler import FrameResampler, Pyramid
from streamd.pipeline.tracking.tracks import (
    CELL_SIZE_LOG2,
    TRACK_DTYPE,
    Tracks,
    rescale_tracks,
    update_tracks,
)

MAX_TRACK_COUNT = 900
MAX_NEW_TRACK_COUNT = 260
"""Per detection, unless half the table is free: a new track costs more than an established one."""
DETECTION_INTERVAL_S = 0.119
CROWDED_MOVING_COUNT = MAX_TRACK_COUNT // 2
"""While this many tracks move, every second detection is skipped: it would add little."""
IDLE_INTERVAL_S = 0.23
"""Detection interval while there are no tracks. It also makes slow motion easier to detect."""

_IDENTITY = np.eye(3)


def compute_next_due_time(due_s: float, time_s: float, interval_s: float) -> float:
    """Return the next due time of a task that was due at `due_s` and ran at `time_s`.

    The schedule keeps its phase, so the mean period is `interval_s` at any frame rate.
    """
    return (due_s if 0 <= time_s - due_s < interval_s else time_s) + interval_s


class KeypointTracker:
    """Maintain a table of keypoint tracks, in the pixels of `resampler`.

    Nothing is tracked inside `masks`. Track ids count up from `first_id`.
    """

    def __init__(
        self, resampler: FrameResampler, masks: Sequence[Polygon] = (), first_id: int = 0
    ) -> None:
        self.resampler = resampler
        self.next_id = first_id
        self.matched_moving_count = 0
        """How many of the previous frame's moving tracks were matched in the latest frame."""
        self._masks = masks
        self._mask = _rasterize_masks(masks, resampler)
        self._table = np.zeros(MAX_TRACK_COUNT, TRACK_DTYPE)
        self._count = 0
        self._pyramid: Pyramid | None = None
        self._time_s = 0.0
        self._detection_image: Image | None = None
        self._next_detection_s = -np.inf
        self._motion_since_detection = _IDENTITY

    def reset(self) -> None:
        """Drop all tracks, because the next frame does not continue the last one."""
        self._count = self.matched_moving_count = 0
        self._pyramid = self._detection_image = None

    def replace_resampler(self, resampler: FrameResampler, luma: Image) -> Tracks:
        """Continue at the resolution of `resampler`; return the converted tracks.

        `luma` is the frame that was last passed to `track_frame`.
        """
        pyramid = resampler.build_pyramid(luma)
        self._count = rescale_tracks(
            self._table[: self._count],
            resampler.width / self.resampler.width,
            resampler.height / self.resampler.height,
            pyramid[0],
        )
        self.resampler, self._mask = resampler, _rasterize_masks(self._masks, resampler)
        self._pyramid = pyramid
        self._detection_image, self._motion_since_detection = pyramid[0], _IDENTITY
        return self._table[: self._count]

    def track_frame(
        self, time_s: float, luma: Image, luma_motion: FloatArray | None, body_widths_px: FloatArray
    ) -> tuple[Tracks, Image | None]:
        """Update the tracks with the frame `luma` at `time_s`.

        `luma_motion` is the camera's (2, 3) transform since the last frame, or None, and
        `body_widths_px` a body's width at each row. Returns the tracks, oldest first and valid
        until the next call, and the resampled image, or None if it was not needed.
        """
        motion = _IDENTITY
        if luma_motion is not None:
            motion = self.resampler.convert_motion(luma_motion)
            self._motion_since_detection = motion.dot(self._motion_since_detection)
        is_crowded = self.matched_moving_count >= CROWDED_MOVING_COUNT
        due_s = self._next_detection_s + is_crowded * DETECTION_INTERVAL_S
        is_detection_due = self._detection_image is None or time_s >= due_s
        if not (self._count or is_detection_due):
            return self._table[:0], None

        pyramid = self.resampler.build_pyramid(luma)
        image = pyramid[0]
        if self._pyramid is not None:
            active_tracks, dt_s = self._table[: self._count], time_s - self._time_s
            self._count, self.matched_moving_count = update_tracks(
                active_tracks,
                self._pyramid,
                pyramid,
                dt_s,
                motion,
                self._mask,
                body_widths_px,
                self.resampler.resolution.max_verify_residual_ratio,
            )
        if is_detection_due:
            self._detect_keypoints(time_s, image, body_widths_px)
        self._pyramid, self._time_s = pyramid if self._count else None, time_s
        return self._table[: self._count], image

    def _detect_keypoints(self, time_s: float, image: Image, body_widths_px: FloatArray) -> None:
        if self._detection_image is not None:
            previous_count, motion = self._count, self._motion_since_detection
            inverse_motion = (
                motion
                if motion is _IDENTITY
                else np.asarray(cv2.invertAffineTransform(motion[:2]), np.float64)
            )
            table = self._table[: max(previous_count + MAX_NEW_TRACK_COUNT, MAX_TRACK_COUNT // 2)]
            self._count = detect_new_keypoints(
                table,
                previous_count,
                self.next_id,
                image,
                self._detection_image,
                inverse_motion,
                self._mask,
                body_widths_px,
            )
            self.next_id += self._count - previous_count
        is_idle = self._detection_image is not None and not self._count
        interval_s = IDLE_INTERVAL_S if is_idle else DETECTION_INTERVAL_S
        self._next_detection_s = compute_next_due_time(self._next_detection_s, time_s, interval_s)
        self._detection_image, self._motion_since_detection = image, _IDENTITY


def _rasterize_masks(masks: Sequence[Polygon], resampler: FrameResampler) -> Image:
    shape = [-(-side >> CELL_SIZE_LOG2) for side in (resampler.height, resampler.width)]
    return rasterize_polygons(masks, *shape).astype(np.uint8)
