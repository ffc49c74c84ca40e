"""Grouping of keypoints into bodies, so that each person counts once."""

import numpy as np

from streamd.collective.merging import count_labels
from streamd.core.arrays import BoolArray, FloatArray, IntArray
from streamd.core.jit import jit_inline, jit_simd_with_gil, jit_with_gil
from streamd.core.points import Observation, SpeedUnit
from streamd.core.record import record

BASE_RADIUS_WIDTHS = 0.9
"""The grouping radius of a round body, in body widths."""
RADIUS_X_PER_ELONGATION, RADIUS_Y_PER_ELONGATION = 0.3, 1.6
"""Body widths added to the radii for each unit of elongation above 1."""

_MAX_DISTANCE = 1024
"""The squared grouping radius, in the fixed-point unit of squared distances."""
_LIMB_DISTANCE = _MAX_DISTANCE // 4
"""Half the grouping radius, squared."""
_MAX_ROW_FRACTION = 0.999
"""Keeps the interpolation of body widths within the array."""
_SCAN_BLOCK_SIZE = 32
"""Leaders are scanned in whole blocks, so that the vectorized loop has no scalar remainder."""


@record
class Bodies:
    """The mean position and velocity of each group of keypoints, one row per body."""

    ids: IntArray
    image_positions: FloatArray
    image_velocities: FloatArray
    positions: FloatArray
    velocities: FloatArray
    speeds: FloatArray
    keypoint_counts: FloatArray
    body_indices: IntArray
    """(keypoints,) the index of the body of each keypoint, or -1."""
    from_keypoints: bool
    """False when each point is one individual."""

    def select(self, mask: BoolArray) -> Bodies:
        """Return the bodies that `mask` selects."""
        # Index -1, for a keypoint without a body, selects the appended entry.
        new_indices = np.append(np.where(mask, np.cumsum(mask) - 1, -1), -1)
        return Bodies(
            self.ids[mask],
            self.image_positions[mask],
            self.image_velocities[mask],
            self.positions[mask],
            self.velocities[mask],
            self.speeds[mask],
            self.keypoint_counts[mask],
            new_indices[self.body_indices],
            self.from_keypoints,
        )


NO_BODIES = Bodies(
    ids=np.zeros(0, np.int64),
    image_positions=np.zeros((0, 2)),
    image_velocities=np.zeros((0, 2)),
    positions=np.zeros((0, 2)),
    velocities=np.zeros((0, 2)),
    speeds=np.zeros(0),
    keypoint_counts=np.zeros(0),
    body_indices=np.zeros(0, np.int64),
    from_keypoints=False,
)


def compute_grouping_radii(elongation: float) -> tuple[float, float]:
    """Return the x and y grouping radii, in body widths, for bodies of this `elongation`.

    The size of an upright body is underestimated, since its trunk tracks better than its limbs.
    """
    return (
        BASE_RADIUS_WIDTHS + RADIUS_X_PER_ELONGATION * (elongation - 1),
        BASE_RADIUS_WIDTHS + RADIUS_Y_PER_ELONGATION * (elongation - 1),
    )


def group_keypoints(observation: Observation, mask: BoolArray) -> Bodies:
    """Group the points of `observation` that `mask` selects. Individuals are not merged."""
    points, scale = observation.points, observation.body_scale
    if scale is None:
        body_indices = np.where(mask, np.cumsum(mask) - 1, -1)
    else:
        body_indices = _assign_body_indices(
            points.image_positions,
            points.image_velocities,
            mask,
            scale.row_widths,
            *compute_grouping_radii(scale.elongation),
            observation.aspect,
        )
    sizes = points.body_sizes if points.speed_unit is SpeedUnit.BODY_WIDTHS else None
    ids, means, speeds, keypoint_counts = _average_by_body(
        body_indices,
        points.ids,
        points.image_positions,
        points.image_velocities,
        points.positions,
        points.velocities,
        np.ones(len(body_indices)) if sizes is None else sizes,
    )
    return Bodies(
        ids,
        means[0],
        means[1],
        means[2],
        means[3],
        speeds,
        keypoint_counts,
        body_indices,
        scale is not None,
    )


@jit_inline
def interpolate_body_width(row_widths: FloatArray, y: float) -> float:
    """Return the width that `BodyScale.row_widths` gives at the image fraction `y`."""
    row = min(max(y, 0.0), _MAX_ROW_FRACTION) * (len(row_widths) - 1)
    upper = int(row)
    return float(row_widths[upper] + (row_widths[upper + 1] - row_widths[upper]) * (row - upper))


@jit_simd_with_gil
def _assign_body_indices(
    image_positions: FloatArray,
    image_velocities: FloatArray,
    mask: BoolArray,
    widths: FloatArray,
    radius_x: float,
    radius_y: float,
    aspect: float,
) -> IntArray:
    """Return each point's body index, or -1, by leader clustering.

    Earlier points become leaders: they are the oldest tracks, which lie on trunks, not on limbs.
    With at most a thousand points, a SIMD scan of all leaders is faster than a spatial index.
    """
    point_count = len(image_positions)
    body_indices, leaders = np.empty(point_count, np.int64), np.empty(point_count, np.int64)
    columns = np.empty((3, point_count + _SCAN_BLOCK_SIZE), np.float32)
    leader_x, leader_y, distance_scales = columns[0], columns[1], columns[2]
    for body in range(len(leader_x)):
        leader_x[body] = leader_y[body] = distance_scales[body] = _MAX_DISTANCE
    count = 0
    for i in range(len(image_positions)):
        body_indices[i] = -1
        if not mask[i]:
            continue
        x = np.float32(image_positions[i, 0] * aspect)
        y = np.float32(image_positions[i, 1] * radius_x / radius_y)
        # With the distance in the high bits and the body in the low, one minimum finds both.
        nearest = np.int32(_MAX_DISTANCE << 16)
        for body in range(-(-count // _SCAN_BLOCK_SIZE) * _SCAN_BLOCK_SIZE):
            dx, dy = leader_x[body] - x, leader_y[body] - y
            distance = (dx * dx + dy * dy) * distance_scales[body]
            quantized_distance = np.int32(min(distance, np.float32(_MAX_DISTANCE)))
            nearest = min(nearest, np.int32(quantized_distance << 16 | body))
        if nearest >> 16 < _MAX_DISTANCE:
            leader = leaders[nearest & 0xFFFF]
            product_x = image_velocities[i, 0] * image_velocities[leader, 0] * aspect**2
            if product_x + image_velocities[i, 1] * image_velocities[leader, 1] > 0:
                body_indices[i] = nearest & 0xFFFF
            # A point with the opposite direction is a limb if close, else another person.
            if body_indices[i] >= 0 or nearest >> 16 < _LIMB_DISTANCE:
                continue
        width = interpolate_body_width(widths, image_positions[i, 1])
        body_indices[i], leaders[count] = count, i
        leader_x[count], leader_y[count] = x, y
        distance_scales[count] = _MAX_DISTANCE / (radius_x * width) ** 2
        count += 1
    return body_indices


@jit_with_gil
def _average_by_body(
    body_indices: IntArray,
    ids: IntArray,
    image_positions: FloatArray,
    image_velocities: FloatArray,
    positions: FloatArray,
    velocities: FloatArray,
    sizes: FloatArray,
) -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
    count = count_labels(body_indices)
    body_ids, means = np.empty(count, np.int64), np.zeros((4, count, 2))
    speeds, keypoint_counts, total_sizes = np.empty(count), np.zeros(count), np.zeros(count)
    for i in range(len(body_indices) - 1, -1, -1):
        body = body_indices[i]
        if body >= 0:
            body_ids[body] = ids[i]
            keypoint_counts[body] += 1
            total_sizes[body] += sizes[i]
            for axis in range(2):
                means[0, body, axis] += image_positions[i, axis]
                means[1, body, axis] += image_velocities[i, axis]
                means[2, body, axis] += positions[i, axis]
                means[3, body, axis] += velocities[i, axis]
    for body in range(count):
        speeds[body] = np.sqrt(means[3, body, 0] ** 2 + means[3, body, 1] ** 2) / total_sizes[body]
        for quantity in range(4):
            for axis in range(2):
                means[quantity, body, axis] /= keypoint_counts[body]
    return body_ids, means, speeds, keypoint_counts
