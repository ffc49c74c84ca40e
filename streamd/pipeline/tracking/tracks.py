"""The track table, and its update from one frame to the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamd.core.arrays import BoolArray, FloatArray, Image, IntArray
from streamd.core.jit import jit_inline, jit_nogil
from streamd.core.patch import PATCH_SIDE_PX, copy_patch, load_patch, sample_patch
from streamd.pipeline.tracking.lucas_kanade import (
    PATCH_CENTER_PX,
    compute_variance,
    is_patch_in_bounds,
    track_point,
)
from streamd.pipeline.tracking.resampler import Pyramid

# Lengths are in tracking pixels. Velocities are per second, with camera motion removed.
TRACK_DTYPE = np.dtype(
    [
        ("id", np.int64),
        ("step_count", np.int64),
        ("x", np.float64),
        ("y", np.float64),
        ("age_s", np.float64),
        ("fast_vx", np.float64),
        ("fast_vy", np.float64),
        ("slow_vx", np.float64),
        ("slow_vy", np.float64),
        ("displacement_x", np.float64),
        ("displacement_y", np.float64),
        ("template", np.uint8, (PATCH_SIDE_PX, PATCH_SIDE_PX)),
        ("template_offset_x", np.float64),
        ("template_offset_y", np.float64),
        ("unverified_dx", np.float64),
        ("unverified_dy", np.float64),
        ("idle_s", np.float64),
        ("vx", np.float64),
        ("vy", np.float64),
        ("moving", np.bool_),
    ],
    align=True,
)
type Tracks = NDArray[np.void]

FAST_TIME_CONSTANT_S = 0.12
"""Smoothing of a walking person's velocity. It lags as much as a window of twice this length."""
SLOW_TIME_CONSTANT_S = 0.5
"""Smoothing for a shuffling person, whose sway exceeds their progress over short times."""
WALKING_WIDTHS_PER_S, WALKING_PX_PER_S = 1.0, 14.0
"""The fast velocity is used from walking speed on. Of each pair of limits, in body widths and in
pixels, the greater applies.
"""
MIN_SPEED_WIDTHS_PER_S = 0.1
MIN_SPEED_PX_PER_S = 0.8
VERIFY_DISTANCE_WIDTHS = 0.1
"""A track is verified against its template each time it has moved this far."""
VERIFY_DISTANCE_PX = 1.2
MIN_DISPLACEMENT_PX = 2.4
"""Net displacement of a moving track. Sway, or one camera or codec jolt, stays below it."""
MIN_MOVING_AGE_S = 0.19
MAX_RESIDUAL = 0.4
"""At REFERENCE_DT_S. It grows with the time step, since a body's appearance changes more."""
STOPPED_SPEED_RATIO = 0.25
"""A track has stopped when its fast speed is below this fraction of its slow speed."""
MAX_IDLE_S = 2.5
_DEDUPLICATION_CELL_LOG2 = 2
"""Only the oldest track in each cell of 4×4 pixels survives."""
CELL_SIZE_LOG2 = 1
"""Masks and the keypoint exclusion mask have one cell per 2×2 pixels."""
MAX_RESIDUAL_DT_S = 0.12
"""The residual limit stops growing at this time step."""
REFERENCE_DT_S = 0.04
"""The time step at 25 frames per second."""
GATE_MIN_RADIUS_PX = 1.0
"""Constant part of the radius around the prediction within which a match must lie."""
GATE_STEP_RATIO = 1.1
"""Part of that radius that is proportional to the predicted step."""
GATE_WIDTHS_PER_S = 1.5
"""Part of that radius that allows for a change of velocity."""
MIN_MOVING_STEP_COUNT = 2
"""A moving track has been matched in at least this many frames."""
MAX_SLOW_TO_FAST_RATIO = 2
"""In the test for motion, the slow speed counts up to this multiple of the fast speed."""
BACKGROUND_IDLE_S = 0.1
"""A track that is idle for longer and nearly static is on the background."""
BACKGROUND_SPEED_RATIO = 0.7
"""Nearly static means below this fraction of the minimum speed."""
STOP_TEST_SPEED_RATIO = 3
"""Only tracks above this multiple of the minimum speed are tested for stopping."""


@jit_inline
def apply_affine(motion: FloatArray, x: float, y: float) -> tuple[float, float]:
    """Apply the affine matrix `motion` to the point (`x`, `y`)."""
    return (
        motion[0, 0] * x + motion[0, 1] * y + motion[0, 2],
        motion[1, 0] * x + motion[1, 1] * y + motion[1, 2],
    )


@jit_nogil
def update_tracks(
    tracks: Tracks,
    previous: Pyramid,
    current: Pyramid,
    dt_s: float,
    motion: FloatArray,
    mask: Image,
    body_widths_px: FloatArray,
    max_verify_ratio: float,
) -> tuple[int, int]:
    """Track each of `tracks` from `previous` to `current`, and compact the survivors in order.

    `dt_s` is the time between the pyramids and `motion` the camera's (3, 3) transform. Tracks that
    enter a nonzero cell of `mask` are dropped. `body_widths_px` has one entry per image row.
    `max_verify_ratio` is `TrackingResolution.max_verify_residual_ratio`.

    Returns the survivor count, and how many moving tracks were matched, even if they stopped.
    """
    # Separate passes let the processor overlap the work on consecutive tracks.
    steps, is_matched = np.empty((len(tracks), 3)), np.empty(len(tracks), np.bool_)
    _match_patches(tracks, previous, current, dt_s, motion, steps)
    image, unverified_indices = current[0], np.empty(len(tracks), np.int64)
    unverified_count = _apply_steps(
        tracks, steps, image, dt_s, motion, body_widths_px, is_matched, unverified_indices
    )
    for i in unverified_indices[:unverified_count]:
        is_matched[i] = _verify_displacement(tracks[i], image, max_verify_ratio)
    # Tracks drift towards the strongest nearby corner, where one track is enough.
    cell_log2 = _DEDUPLICATION_CELL_LOG2
    occupied_cells = np.zeros(
        ((image.shape[0] >> cell_log2) + 1, (image.shape[1] >> cell_log2) + 1), np.bool_
    )
    return _compact_survivors(tracks, is_matched, dt_s, mask, body_widths_px, occupied_cells)


@jit_inline
def _match_patches(
    tracks: Tracks,
    previous: Pyramid,
    current: Pyramid,
    dt_s: float,
    motion: FloatArray,
    steps: FloatArray,
) -> None:
    """Write each track's displacement in the image and its residual to the (n, 3) `steps`."""
    for i in range(len(tracks)):
        track = tracks[i]
        static_x, static_y = apply_affine(motion, track["x"], track["y"])
        steps[i, 0], steps[i, 1], steps[i, 2] = track_point(
            previous,
            current,
            track["x"],
            track["y"],
            static_x - track["x"] + track["fast_vx"] * dt_s,
            static_y - track["y"] + track["fast_vy"] * dt_s,
            track["step_count"] > 0,
        )


@jit_inline
def _apply_steps(
    tracks: Tracks,
    steps: FloatArray,
    image: Image,
    dt_s: float,
    motion: FloatArray,
    body_widths_px: FloatArray,
    is_matched: BoolArray,
    unverified_indices: IntArray,
) -> int:
    """Move the tracks whose row of `steps` is plausible, and mark them in `is_matched`.

    Lists those that are due for verification in `unverified_indices`, and returns their count. It
    is due by distance, so that it is independent of the frame rate.
    """
    height, width = image.shape
    fast_alpha = -np.expm1(-dt_s / FAST_TIME_CONSTANT_S)
    slow_alpha = -np.expm1(-dt_s / SLOW_TIME_CONSTANT_S)
    max_residual = MAX_RESIDUAL * np.sqrt(min(dt_s, MAX_RESIDUAL_DT_S) / REFERENCE_DT_S)
    unverified_count = 0
    for i in range(len(tracks)):
        track, is_matched[i] = tracks[i], False
        x, y = track["x"] + steps[i, 0], track["y"] + steps[i, 1]
        if not (steps[i, 2] < max_residual and 0 <= x < width and 0 <= y < height):
            continue
        static_x, static_y = apply_affine(motion, track["x"], track["y"])
        dx, dy = x - static_x, y - static_y
        predicted_dx, predicted_dy = track["fast_vx"] * dt_s, track["fast_vy"] * dt_s
        body_width_px = body_widths_px[np.uint64(int(y))]
        gate_radius_px = (
            GATE_MIN_RADIUS_PX
            + GATE_STEP_RATIO * np.sqrt(predicted_dx**2 + predicted_dy**2)
            + GATE_WIDTHS_PER_S * body_width_px * dt_s
        )
        is_outside_gate = (dx - predicted_dx) ** 2 + (dy - predicted_dy) ** 2 > gate_radius_px**2
        if is_outside_gate and track["step_count"] > 0:
            continue
        track["x"], track["y"], is_matched[i] = x, y, True
        _update_velocities(track, dx, dy, dt_s, fast_alpha, slow_alpha)
        unverified_indices[np.uint64(unverified_count)] = i
        unverified_count += (
            track["unverified_dx"] ** 2 + track["unverified_dy"] ** 2
            >= max(VERIFY_DISTANCE_WIDTHS * body_width_px, VERIFY_DISTANCE_PX) ** 2
        )
    return unverified_count


@jit_inline
def _compact_survivors(
    tracks: Tracks,
    is_matched: BoolArray,
    dt_s: float,
    mask: Image,
    body_widths_px: FloatArray,
    occupied_cells: BoolArray,
) -> tuple[int, int]:
    survivor_count = matched_moving_count = 0
    for i in range(len(tracks)):
        if not is_matched[i]:
            continue
        track = tracks[i]
        column, row = int(track["x"]), int(track["y"])
        cell = row >> _DEDUPLICATION_CELL_LOG2, column >> _DEDUPLICATION_CELL_LOG2
        if mask[row >> CELL_SIZE_LOG2, column >> CELL_SIZE_LOG2] or occupied_cells[cell]:
            continue
        matched_moving_count += track["moving"]
        if _update_and_check_alive(track, dt_s, body_widths_px[row]):
            occupied_cells[cell] = True
            tracks[survivor_count] = track
            survivor_count += 1
    return survivor_count, matched_moving_count


@jit_nogil
def rescale_tracks(tracks: Tracks, scale_x: float, scale_y: float, image: Image) -> int:
    """Convert `tracks` to the pixels of `image`, which has `scale_x` and `scale_y` times as many.

    Compacts the tracks whose patch is still in bounds, and returns their count.
    """
    survivor_count = 0
    for i in range(len(tracks)):
        track = tracks[i]
        x, y = (track["x"] + 0.5) * scale_x - 0.5, (track["y"] + 0.5) * scale_y - 0.5
        if not is_patch_in_bounds(image, x - PATCH_CENTER_PX + 0.5, y - PATCH_CENTER_PX + 0.5):
            continue
        track["x"], track["y"] = x, y
        track["fast_vx"] *= scale_x
        track["fast_vy"] *= scale_y
        track["slow_vx"] *= scale_x
        track["slow_vy"] *= scale_y
        track["displacement_x"] *= scale_x
        track["displacement_y"] *= scale_y
        track["vx"] *= scale_x
        track["vy"] *= scale_y
        store_template(track, image)
        tracks[survivor_count] = track
        survivor_count += 1
    return survivor_count


@jit_inline
def store_template(track: Any, image: Image) -> None:
    """Copy the patch of `image` at `track`, which must be in bounds, into its template."""
    left, top = int(track["x"] - PATCH_CENTER_PX + 0.5), int(track["y"] - PATCH_CENTER_PX + 0.5)
    copy_patch(track["template"], image, left, top)
    track["template_offset_x"], track["template_offset_y"] = left - track["x"], top - track["y"]
    track["unverified_dx"] = track["unverified_dy"] = 0.0


@jit_inline
def _verify_displacement(track: Any, image: Image, max_ratio: float) -> bool:
    """Whether the track's template matches better at its new position than at its old one.

    Noise, flicker and passing people displace a point on the floor, but not its appearance.
    """
    dx, dy = track["unverified_dx"], track["unverified_dy"]
    left, top = track["x"] + track["template_offset_x"], track["y"] + track["template_offset_y"]
    inside = is_patch_in_bounds(
        image, track["x"] - PATCH_CENTER_PX + 0.5, track["y"] - PATCH_CENTER_PX + 0.5
    )
    if not (
        inside
        and is_patch_in_bounds(image, left, top)
        and is_patch_in_bounds(image, left - dx, top - dy)
    ):
        return False
    template = load_patch(track["template"], 0, 0)
    residual_if_moved = compute_variance(template - sample_patch(image, left, top))
    residual_if_static = compute_variance(template - sample_patch(image, left - dx, top - dy))
    store_template(track, image)
    return bool(residual_if_moved < max_ratio * residual_if_static)


@jit_inline
def _update_velocities(
    track: Any, dx: float, dy: float, dt_s: float, fast_alpha: float, slow_alpha: float
) -> None:
    """Add a step of (dx, dy). The means decay by time, so they do not depend on the frame rate."""
    track["step_count"] += 1
    track["age_s"] += dt_s
    track["displacement_x"] += dx
    track["displacement_y"] += dy
    track["unverified_dx"] += dx
    track["unverified_dy"] += dy
    # A young track uses the cumulative mean until that is smoother than the exponential one.
    mean_alpha = dt_s / track["age_s"]
    fast_alpha, slow_alpha = max(fast_alpha, mean_alpha), max(slow_alpha, mean_alpha)
    vx, vy = dx * (1 / dt_s), dy * (1 / dt_s)
    track["fast_vx"] += (vx - track["fast_vx"]) * fast_alpha
    track["fast_vy"] += (vy - track["fast_vy"]) * fast_alpha
    track["slow_vx"] += (vx - track["slow_vx"]) * slow_alpha
    track["slow_vy"] += (vy - track["slow_vy"]) * slow_alpha


@jit_inline
def _update_and_check_alive(track: Any, dt_s: float, body_width_px: float) -> bool:
    """Set the track's output velocity and `moving` flag; return whether to retain it."""
    fast_speed = np.sqrt(track["fast_vx"] ** 2 + track["fast_vy"] ** 2)
    slow_speed = np.sqrt(track["slow_vx"] ** 2 + track["slow_vy"] ** 2)
    fast_weight = min(
        max(
            (fast_speed + slow_speed) / max(WALKING_WIDTHS_PER_S * body_width_px, WALKING_PX_PER_S)
            - 1,
            0.0,
        ),
        1.0,
    )
    track["vx"] = track["slow_vx"] + (track["fast_vx"] - track["slow_vx"]) * fast_weight
    track["vy"] = track["slow_vy"] + (track["fast_vy"] - track["slow_vy"]) * fast_weight

    min_speed = max(MIN_SPEED_WIDTHS_PER_S * body_width_px, MIN_SPEED_PX_PER_S)
    min_displacement_px = max(VERIFY_DISTANCE_WIDTHS * body_width_px, MIN_DISPLACEMENT_PX)
    track["moving"] = (
        (track["step_count"] >= MIN_MOVING_STEP_COUNT)
        & (track["age_s"] >= MIN_MOVING_AGE_S)
        & (track["displacement_x"] ** 2 + track["displacement_y"] ** 2 >= min_displacement_px**2)
        & (min(slow_speed, MAX_SLOW_TO_FAST_RATIO * fast_speed) >= min_speed)
    )
    track["idle_s"] = (track["idle_s"] + dt_s) * (not track["moving"])
    is_background = (track["idle_s"] > BACKGROUND_IDLE_S) & (
        slow_speed < BACKGROUND_SPEED_RATIO * min_speed
    )
    # After a track slips off a body or is jolted, its slow velocity would persist for a second.
    has_stopped = (slow_speed > STOP_TEST_SPEED_RATIO * min_speed) & (
        fast_speed < STOPPED_SPEED_RATIO * slow_speed
    )
    return bool((track["idle_s"] < MAX_IDLE_S) & (not is_background | has_stopped))
