"""Detection of trains, escalators and other rigid objects among the moving bodies."""

import math
from dataclasses import dataclass, field

import numpy as np

from streamd.collective.neighbors import nearest_neighbours
from streamd.core.arrays import BoolArray, FloatArray
from streamd.core.jit import jit_nogil, jit_with_gil
from streamd.core.measurement import FrameMeasurements
from streamd.pipeline.detection.speeds import SPEED_THRESHOLDS

GRID_SHAPE = ROWS, COLUMNS = 15, 20
MIN_PATH_DWELL_S = 0.6
"""A cell is part of the crowd's paths from this decayed dwell time."""
DWELL_TIME_CONSTANT_S = 60.0
WARM_UP_S = 2.0
SLOW_OBJECT_DWELL_RATE = 0.06
"""A slow object adds dwell time at this rate, so an escalator becomes a path and a train not."""
VEHICLE_TIMEOUT_S = 2.0

MIN_RIGID_COUNT = 8
MIN_RIGID_FRACTION = 0.5
"""The number, and the fraction of off-path bodies, that must pass the rigidity test."""
RIGID_TOLERANCE = 0.05
NEIGHBOR_COUNT, MIN_MATCHING_NEIGHBORS = 5, 3
"""A body passes if enough neighbors match its velocity within that fraction of its speed."""
EXTENSION_TOLERANCE = 2 * RIGID_TOLERANCE
"""For adding other bodies to a detected object."""
MAX_TESTED_COUNT = 200
MAX_REFERENCE_VELOCITIES = 16

# A small vehicle, such as a cart, among the people on their own paths.
MIN_SMALL_OBJECT_COUNT = 3
SMALL_OBJECT_RADIUS = 0.35
"""In image heights, around its fastest body."""
SMALL_OBJECT_TOLERANCE = 0.25
"""Of that body's speed. Perspective spreads the velocities of a near object."""


@dataclass(slots=True)
class RigidObjectDetector:
    """Find bodies that move with one velocity, outside the paths that the crowd has used."""

    dwell_time_s: FloatArray = field(default_factory=lambda: np.zeros(GRID_SHAPE))
    observed_s: float = 0.0
    missed_s: float = 0.0
    is_vehicle: bool = False
    """The current object has exceeded walking speed."""

    def find_object(self, frame_measurements: FrameMeasurements, dt_s: float) -> BoolArray | None:
        """Advance by `dt_s`; return the mask of moving bodies on a rigid object, or None."""
        bodies = frame_measurements.moving_bodies
        positions = np.ascontiguousarray(bodies.image_positions)
        self.observed_s += dt_s if len(positions) else 0.0
        off_path_mask = _compute_off_path_mask(self.dwell_time_s, positions)
        object_mask, increments_s = None, np.full(len(positions), dt_s)
        if self.observed_s > WARM_UP_S and np.count_nonzero(off_path_mask) >= MIN_RIGID_COUNT:
            object_mask = _find_rigid_bodies(frame_measurements, off_path_mask)
        if object_mask is not None:
            self.missed_s = 0.0
            run_speed = SPEED_THRESHOLDS[frame_measurements.speed_unit].sudden_run
            is_vehicle = 0 < run_speed < float(np.median(bodies.speeds[object_mask]))
            self.is_vehicle |= is_vehicle
            increments_s[object_mask] *= 0.0 if is_vehicle else SLOW_OBJECT_DWELL_RATE
        elif self.is_vehicle:
            self.missed_s += dt_s
            self.is_vehicle = self.missed_s <= VEHICLE_TIMEOUT_S
        _add_dwell_time(
            self.dwell_time_s, positions, increments_s, math.exp(-dt_s / DWELL_TIME_CONSTANT_S)
        )
        return object_mask


def find_small_vehicle(frame_measurements: FrameMeasurements) -> BoolArray | None:
    """Return the mask of a few adjacent bodies with one velocity, if they alone are fast.

    In video, one cart is tracked as several bodies, and must not count as several runners.
    """
    bodies = frame_measurements.moving_bodies
    if not frame_measurements.from_video or len(bodies.speeds) <= 2 * MIN_SMALL_OBJECT_COUNT:
        return None
    fastest = bodies.speeds.argmax()
    top_speed = float(bodies.speeds[fastest])
    fast_count = int(np.count_nonzero(bodies.speeds > (1 - SMALL_OBJECT_TOLERANCE) * top_speed))
    if (
        not MIN_SMALL_OBJECT_COUNT <= fast_count <= min(MIN_RIGID_COUNT, len(bodies.speeds) / 2)
        or top_speed < SPEED_THRESHOLDS[frame_measurements.speed_unit].sudden_run
    ):
        return None
    to_complex = np.array([frame_measurements.aspect, 1j])
    positions, velocities = (
        bodies.image_positions @ to_complex,
        bodies.image_velocities @ to_complex,
    )
    mask: BoolArray = (np.abs(positions - positions[fastest]) < SMALL_OBJECT_RADIUS) & (
        np.abs(velocities - velocities[fastest]) < SMALL_OBJECT_TOLERANCE * abs(velocities[fastest])
    )
    min_count = max(MIN_SMALL_OBJECT_COUNT, fast_count - 1)
    return mask if min_count <= np.count_nonzero(mask) <= MIN_RIGID_COUNT else None


def _find_rigid_bodies(
    frame_measurements: FrameMeasurements, off_path_mask: BoolArray
) -> BoolArray | None:
    """If the bodies in `off_path_mask` move rigidly, return them and all with like velocity."""
    bodies = frame_measurements.moving_bodies
    velocities = (
        bodies.image_velocities[:, 0] * frame_measurements.aspect
        + 1j * bodies.image_velocities[:, 1]
    )
    tested = np.flatnonzero(off_path_mask)
    tested = tested[:: 1 + len(tested) // MAX_TESTED_COUNT]
    tested_velocities = velocities[tested, None]
    neighbors = tested[nearest_neighbours(bodies.image_positions[tested], NEIGHBOR_COUNT)]
    matches = np.abs(velocities[neighbors] - tested_velocities) < RIGID_TOLERANCE * np.abs(
        tested_velocities
    )
    rigid_mask = matches.sum(axis=1) >= MIN_MATCHING_NEIGHBORS
    if rigid_mask.sum() < max(MIN_RIGID_COUNT, len(tested) * MIN_RIGID_FRACTION):
        return None
    # The object's edges overlap the crowd's paths, and perspective spreads its velocities.
    references = tested_velocities[rigid_mask, 0][
        :: 1 + int(rigid_mask.sum()) // MAX_REFERENCE_VELOCITIES
    ]
    matches = np.abs(velocities[:, None] - references) < EXTENSION_TOLERANCE * np.abs(references)
    object_mask: BoolArray = off_path_mask | matches.any(axis=1)
    return object_mask


@jit_nogil
def _get_cell_index(positions: FloatArray, index: int) -> tuple[int, int]:
    row, column = int(positions[index, 1] * ROWS), int(positions[index, 0] * COLUMNS)
    return min(max(row, 0), ROWS - 1), min(max(column, 0), COLUMNS - 1)


@jit_with_gil
def _compute_off_path_mask(dwell_time_s: FloatArray, positions: FloatArray) -> BoolArray:
    off_path_mask = np.empty(len(positions), np.bool_)
    for index in range(len(positions)):
        off_path_mask[index] = dwell_time_s[_get_cell_index(positions, index)] < MIN_PATH_DWELL_S
    return off_path_mask


@jit_with_gil
def _add_dwell_time(
    dwell_time_s: FloatArray, positions: FloatArray, increments_s: FloatArray, decay: float
) -> None:
    cell_increments_s = np.zeros(GRID_SHAPE)
    for index in range(len(positions)):
        cell_increments_s[_get_cell_index(positions, index)] = increments_s[index]
    for row in range(ROWS):
        for column in range(COLUMNS):
            dwell_time_s[row, column] = (
                dwell_time_s[row, column] * decay + cell_increments_s[row, column]
            )
