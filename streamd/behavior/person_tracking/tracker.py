"""Track people in a video, and return their trajectories in meters."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from streamd.behavior.person_tracking.association import Detections, Track, TrackAssociator
from streamd.behavior.person_tracking.foreground import (
    ForegroundFrame,
    extract_foreground,
    subsample_frames,
)
from streamd.behavior.person_tracking.heads import HeadDetector
from streamd.behavior.person_tracking.silhouettes import GroundMapping, SilhouetteDetector
from streamd.behavior.person_tracking.verification import measure_evidence, select_people
from streamd.core.arrays import FloatArray
from streamd.core.frame import Frame
from streamd.core.polygons import Polygon, rasterize_polygons
from streamd.errors import InputError
from streamd.pipeline.counting.network import load_network
from streamd.trajectories.trajectories import Trajectories

logger = logging.getLogger(__name__)

MIN_TRACK_DURATION_S = 1.0
MEDIAN_WINDOW_S, SMOOTHING_S = 0.7, 0.3
"""A median filter removes the jumps that a partial occlusion causes, before Gaussian smoothing."""
MAX_FOREGROUND_FRACTION = 0.35
"""A frame with more foreground is skipped: the camera moved, or the crowd is too dense."""
_COLOR_BIN_COUNT = 6


def track(
    frames: Iterable[Frame],
    to_ground: GroundMapping,
    masks: Sequence[Polygon] = (),
    counting_model: Path | None = None,
) -> Trajectories:
    """Return one trajectory per person in the `frames` of a fixed camera.

    `to_ground` maps fractions of the image to meters. `masks` are polygons to ignore, also in
    fractions of the image. `counting_model` is an ONNX file that replaces the built-in network.
    """
    images = subsample_frames(frames)
    if (first_image := next(images, None)) is None:
        raise InputError("the video has no undamaged frame")
    height, width = first_image[1].shape[:2]
    valid_mask = (~rasterize_polygons(masks, height, width, all_touched=True)).astype(np.uint8)
    detector = SilhouetteDetector((height, width), to_ground, valid_mask)
    head_detector = HeadDetector(load_network(counting_model), detector)
    associator, times, skipped_count = TrackAssociator(), [], 0
    for frame in extract_foreground(chain([first_image], images), head_detector):
        times.append(frame.time_s)
        if np.count_nonzero(frame.changed & valid_mask) > MAX_FOREGROUND_FRACTION * valid_mask.size:
            skipped_count += 1
        else:
            frame = replace(frame, foreground=frame.foreground & valid_mask)
            associator.add_frame(_detect_people(frame, detector, head_detector))
    cause = "the camera moves, the light changes or the crowd is too dense"
    if skipped_count > len(times) / 2:
        raise InputError(f"most of the image is foreground: {cause} to track individuals")
    if skipped_count:
        logger.warning("%d of %d frames were skipped: %s", skipped_count, len(times), cause)
    frame_times_s = np.array(times)
    paths = select_people(
        [
            (path, np.array(pixel_track.evidence))
            for pixel_track in associator.finish_tracks()
            if len(path := _project_track(pixel_track, frame_times_s, (width, height), to_ground))
        ]
    )
    if not paths:
        raise InputError(f"no person was detected for {MIN_TRACK_DURATION_S:g} s or more")
    rows = np.concatenate(paths)
    ids = np.repeat(np.arange(1, len(paths) + 1), [len(path) for path in paths])
    return Trajectories(rows[:, 0], ids, rows[:, 1:])


def _detect_people(
    frame: ForegroundFrame, detector: SilhouetteDetector, head_detector: HeadDetector
) -> Detections:
    foot_positions = detector.detect_people(frame.foreground)
    widths = detector.sizes[foot_positions[:, 1], foot_positions[:, 0], 0]
    # The position of someone who is cut off by a side of the image is biased.
    center_px = frame.image.shape[1] / 2
    is_inside = abs(foot_positions[:, 0] + 0.5 - center_px) + widths / 2 < center_px
    foot_positions, widths = foot_positions[is_inside], widths[is_inside]
    colors = np.empty((len(foot_positions), 2 * _COLOR_BIN_COUNT**3))
    for row, foot_position in zip(colors, foot_positions, strict=True):
        box = detector.get_box(foot_position)
        image, mask = frame.image[box], frame.foreground[box]
        half_height = max(len(image) // 2, 1)
        row[:] = np.ravel(
            [
                cv2.calcHist(
                    [image[half]], [0, 1, 2], mask[half], [_COLOR_BIN_COUNT] * 3, [0, 256] * 3
                )
                for half in (slice(half_height), slice(-half_height, None))
            ]
        )
    colors = np.sqrt(colors / np.maximum(colors.sum(axis=1, keepdims=True), 1))
    evidence = measure_evidence(frame, foot_positions, detector, head_detector)
    return Detections(
        frame.time_s, foot_positions.astype(np.float64) + 0.5, widths, colors, evidence
    )


def _project_track(
    track: Track, frame_times_s: FloatArray, size: tuple[int, int], to_ground: GroundMapping
) -> FloatArray:
    """Return smoothed rows of time, x and y with gaps interpolated; no rows for a brief track."""
    times = frame_times_s[
        slice(*frame_times_s.searchsorted([track.times_s[0], track.times_s[-1] + 1e-9]))
    ]
    step_s = float(np.median(np.diff(times)))
    foot_positions = np.array(track.foot_positions_px)
    ground = to_ground(np.column_stack([foot_positions.real, foot_positions.imag]) / size)
    if len(ground) * step_s < MIN_TRACK_DURATION_S or not np.isfinite(ground).all():
        return np.empty((0, 3))
    filled = np.column_stack([np.interp(times, track.times_s, values) for values in ground.T])
    window_length = 2 * int(MEDIAN_WINDOW_S / step_s / 2) + 1
    filled = median_filter(filled, (window_length, 1), mode="nearest")
    pad = int(4 * SMOOTHING_S / step_s) + 1
    padded = np.pad(filled, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
    return np.column_stack([times, gaussian_filter1d(padded, SMOOTHING_S / step_s, 0)[pad:-pad]])
