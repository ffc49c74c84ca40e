"""Projection of image points and velocities onto the ground plane."""

import math
from dataclasses import dataclass

import numpy as np

from streamd.core.arrays import FloatArray
from streamd.core.jit import jit_inline, jit_with_gil


@dataclass(frozen=True, slots=True, eq=False)
class Homography:
    """A projective mapping from image coordinates to meters on the ground."""

    matrix: FloatArray
    """(3, 3), signed so that the homogeneous divisor is positive below the horizon."""
    min_divisor: float = 0.0
    """Points whose divisor does not exceed this are too near the horizon, and map to NaN."""

    def to_ground(self, image_positions: FloatArray) -> FloatArray:
        """Map (n, 2) `image_positions` to meters; NaN near and above the horizon."""
        return self.motion_to_ground(image_positions, np.zeros_like(image_positions))[0]

    def motion_to_ground(
        self, image_positions: FloatArray, image_velocities: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Map (n, 2) `image_positions` and `image_velocities` (per second) to meters and m/s."""
        return _project_motion(
            self.matrix, self.min_divisor, _as_rows(image_positions), _as_rows(image_velocities)
        )

    def compute_speeds(
        self, image_positions: FloatArray, image_velocities: FloatArray
    ) -> FloatArray:
        """Return the (n,) m/s of C-contiguous (n, 2) `image_positions` and `image_velocities`."""
        return _compute_speeds(self.matrix, self.min_divisor, image_positions, image_velocities)


def _as_rows(points: FloatArray) -> FloatArray:
    return np.ascontiguousarray(points, dtype=np.float64).reshape(-1, 2)


@jit_inline
def project_row(
    matrix: FloatArray, min_divisor: float, xy: FloatArray, xy_rates: FloatArray, row: int
) -> tuple[float, float, float, float]:
    """Return x, y and their rates for `row` of `xy` and `xy_rates`, as `motion_to_ground` does."""
    x, y, x_rate, y_rate = xy[row, 0], xy[row, 1], xy_rates[row, 0], xy_rates[row, 1]
    divisor = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
    scale = 1 / divisor if divisor > min_divisor else math.nan
    ground_x = (matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]) * scale
    ground_y = (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]) * scale
    # Velocities follow from the quotient rule.
    divisor_rate = matrix[2, 0] * x_rate + matrix[2, 1] * y_rate
    return (
        ground_x,
        ground_y,
        (matrix[0, 0] * x_rate + matrix[0, 1] * y_rate - ground_x * divisor_rate) * scale,
        (matrix[1, 0] * x_rate + matrix[1, 1] * y_rate - ground_y * divisor_rate) * scale,
    )


@jit_with_gil
def _project_motion(
    matrix: FloatArray, min_divisor: float, xy: FloatArray, xy_rates: FloatArray
) -> tuple[FloatArray, FloatArray]:
    positions, velocities = np.empty(xy.shape), np.empty(xy.shape)
    for i in range(len(xy)):
        positions[i, 0], positions[i, 1], velocities[i, 0], velocities[i, 1] = project_row(
            matrix, min_divisor, xy, xy_rates, i
        )
    return positions, velocities


@jit_with_gil
def _compute_speeds(
    matrix: FloatArray, min_divisor: float, xy: FloatArray, xy_rates: FloatArray
) -> FloatArray:
    speeds = np.empty(len(xy))
    for i in range(len(xy)):
        _, _, vx, vy = project_row(matrix, min_divisor, xy, xy_rates, i)
        speeds[i] = math.sqrt(vx * vx + vy * vy)
    return speeds
