"""Conversion of moving tracks to the units of the measurement stage."""

import numpy as np

from streamd.core.arrays import FloatArray, IntArray
from streamd.core.homography import Homography
from streamd.core.jit import jit_with_gil
from streamd.core.points import SpeedUnit, TrackedPoints
from streamd.pipeline.tracking.tracks import Tracks

BODY_WIDTH_M = 0.5
MIN_POINT_COUNT = 2
"""A single moving keypoint is coding noise, not a person."""

_EMPTY_VECTORS = np.zeros((0, 2))
EMPTY_POINTS = TrackedPoints(
    np.zeros(0, np.int64),
    _EMPTY_VECTORS,
    _EMPTY_VECTORS,
    _EMPTY_VECTORS,
    _EMPTY_VECTORS,
    np.zeros(0),
    SpeedUnit.BODY_WIDTHS,
)


def extract_moving_points(
    tracks: Tracks, width: int, height: int, body_widths_px: FloatArray
) -> TrackedPoints:
    """Return the moving `tracks` of a `width` × `height` image, given `body_widths_px` by row."""
    if not len(tracks):
        return EMPTY_POINTS
    ids, vectors, sizes = _gather_moving_tracks(tracks, width, height, body_widths_px)
    if len(ids) < MIN_POINT_COUNT:
        return EMPTY_POINTS
    return TrackedPoints(
        ids, vectors[0], vectors[1], vectors[2], vectors[3], sizes, SpeedUnit.BODY_WIDTHS
    )


def project_to_ground(points: TrackedPoints, homography: Homography) -> TrackedPoints:
    """Convert `points` to meters with `homography`, omitting those too near the horizon."""
    positions, velocities = homography.motion_to_ground(
        points.image_positions, points.image_velocities
    )
    valid_indices = np.flatnonzero(np.isfinite(positions[:, 0]))
    vectors = (points.image_positions, points.image_velocities, positions, velocities)
    image_positions, image_velocities, positions, velocities = (
        vector.take(valid_indices, axis=0) for vector in vectors
    )
    sizes = np.full(len(valid_indices), BODY_WIDTH_M)
    return TrackedPoints(
        points.ids[valid_indices],
        image_positions,
        image_velocities,
        positions,
        velocities,
        sizes,
        SpeedUnit.METERS,
    )


def extract_scale_samples(tracks: Tracks, width: int, height: int) -> FloatArray:
    """Return (n, 4) for the moving `tracks`: x and y as fractions, and velocity in heights/s."""
    velocities = tracks["slow_vx"] / height, tracks["slow_vy"] / height
    columns = [tracks["x"] / width, tracks["y"] / height, *velocities]
    return np.column_stack(columns).compress(tracks["moving"], axis=0)


@jit_with_gil
def _gather_moving_tracks(
    tracks: Tracks, width: int, height: int, body_widths_px: FloatArray
) -> tuple[IntArray, FloatArray, FloatArray]:
    # Listing the indices first avoids a branch that is hard to predict.
    indices, count = np.empty(len(tracks), np.int64), 0
    for i in range(len(tracks)):
        indices[np.uint64(count)] = i
        count += tracks[i]["moving"]
    ids, vectors, sizes = np.empty(count, np.int64), np.empty((4, count, 2)), np.empty(count)
    per_width, per_height = 1 / width, 1 / height
    middle_width = body_widths_px[height // 2] * per_height
    for index in range(count):
        track = tracks[np.uint64(indices[index])]
        x, y, vx, vy = track["x"] + 0.5, track["y"] + 0.5, track["vx"], track["vy"]
        body_width_px = body_widths_px[np.uint64(int(track["y"]))]
        ids[index], sizes[index] = track["id"], body_width_px * per_height
        vectors[0, index, 0], vectors[0, index, 1] = x * per_width, y * per_height
        vectors[1, index, 0], vectors[1, index, 1] = vx * per_width, vy * per_height
        vectors[2, index, 0], vectors[2, index, 1] = x * per_height, y * per_height
        # Perspective scales horizontal motion by a body's size, and motion in depth by its square.
        vectors[3, index, 0] = vx * per_height
        vectors[3, index, 1] = vy * middle_width / body_width_px
    return ids, vectors, sizes
