"""Estimation of the ground plane from people's apparent size and walking speed.

Each candidate camera has a focal length and a tilt. The likeliest make walking speed independent
of position and heading, and agree with the growth of apparent size down the image. The camera's
height then follows from the apparent size, corrected by the speed of people who walk freely.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamd.core.arrays import FloatArray
from streamd.core.homography import Homography
from streamd.core.points import PeopleCount
from streamd.core.saved_state import StateSchema, make_grid_codec
from streamd.pipeline.geometry.ground_plane import (
    BODY_HEIGHT_M,
    HEAD_HEIGHT_M,
    GroundPlane,
    build_ground_plane,
    compute_focal_length_cost,
    list_focal_lengths,
)

REFERENCE_WIDTH_M = 0.5
"""The length whose apparent size the counting network gives."""
MIN_PEOPLE = 0.5
MAX_SIZE_WEIGHT = 20_000.0
MAX_SPEED_WEIGHT = 50_000.0
"""Old samples decay by weight, not by time, so that an empty night loses nothing."""
GROWTH_DEVIATION = 0.03
"""The error of the relative size one standard deviation of rows away from the mean row."""
MIN_RELATIVE_SIZE = 0.25
"""Ground where people look smaller than this fraction of their mean size has no scale."""
MIN_ON_PLANE_SIZE = 0.9
"""Down to this fraction of the size that the plane predicts, the difference is noise."""
MIN_AREA_FACTOR = 0.4
MIN_SHAPE = 0.02
"""The lowest sine of the angle at which a candidate is taken to look down on a person."""
MIN_HEIGHT_ABOVE_HEADS_M = 0.3
MAX_WALKERS_PER_FRAME = 24
SPEED_SAMPLES_PER_OBSERVATION = 5.0
MAX_SPEED_OBSERVATIONS = 100.0
"""Speed samples are correlated, so they count as fewer independent observations."""
MIN_LOG_SPEED_VARIANCE = 0.05
WALKING_SPEED_M_PER_S = 1.3
WALKING_SPEED_SHARE = 0.5
"""The weight of free walking speed, against apparent size, in the scale."""
WALKING_SPEED_DEVIATION = 0.6
"""That weight falls off over this log ratio to the walking speed: such people stroll or run."""
HALF_WEIGHT_SAMPLES = 30.0
"""Free walkers reach half that weight with this many samples."""

_FOCAL_LENGTHS, _TILTS = (
    axis.ravel() for axis in np.meshgrid(list_focal_lengths(12), np.geomspace(0.1, np.pi / 2, 24))
)
"""The candidates, in image widths and in radians below the horizontal."""
_PRIOR_COSTS = compute_focal_length_cost(_FOCAL_LENGTHS)


@dataclass(frozen=True, slots=True)
class CameraEstimate:
    """An upright pinhole camera. Rows are in image heights below the center."""

    aspect: float
    focal_length: float
    """In image heights."""
    tilt: float
    height_m: float
    mean_row: float
    """The mean row of people's heads."""

    def compute_head_scales(self, rows: FloatArray | float) -> FloatArray:
        """Return the image heights that one meter spans at heads in `rows`."""
        min_shape = MIN_RELATIVE_SIZE * self._mean_shape
        shapes = np.maximum(_compute_shapes(self.focal_length, self.tilt, rows), min_shape)
        scales: FloatArray = shapes * self.focal_length / (self.height_m - HEAD_HEIGHT_M)
        return scales

    def compute_area_factors(self, count: PeopleCount) -> FloatArray:
        """Return, for each cell of `count`, its area on the plane over the area its people suggest.

        People who look smaller than the plane predicts are further away, on a stand or a slope, and
        would otherwise make a false peak of density.
        """
        row_count = len(count.log_widths)
        scales = self.compute_head_scales((np.arange(row_count) + 0.5) / row_count - 0.5)
        size_ratios = np.exp(count.log_widths) / (REFERENCE_WIDTH_M * scales[:, None])
        factors: FloatArray = ((size_ratios / MIN_ON_PLANE_SIZE) ** 2).clip(MIN_AREA_FACTOR, 1)
        return factors

    def build_plane(self) -> GroundPlane:
        """Return the planes, in meters from the point under the camera."""
        sine, cosine, focal_length = math.sin(self.tilt), math.cos(self.tilt), self.focal_length
        to_rays = np.array([[self.aspect, 0, -self.aspect / 2], [0, 1, -0.5], [0, 0, focal_length]])
        to_floor = np.array([[1, 0, 0], [0, -sine, cosine], [0, cosine, sine]])
        matrix = np.diag([self.height_m, self.height_m, 1]) @ to_floor @ to_rays
        floor = Homography(matrix / (focal_length * self._mean_shape), MIN_RELATIVE_SIZE)
        return build_ground_plane(floor, np.zeros(2), self.height_m, is_estimated=True)

    @property
    def _mean_shape(self) -> float:
        return float(_compute_shapes(self.focal_length, self.tilt, self.mean_row))


def _compute_shapes(
    focal_length: FloatArray | float, tilt: FloatArray | float, rows: FloatArray | float
) -> FloatArray:
    """Return the apparent size at `rows`, times the camera's height over its `focal_length`."""
    shapes: FloatArray = np.maximum(np.sin(tilt) + np.cos(tilt) * rows / focal_length, MIN_SHAPE)
    return shapes


_SpeedMoments = Annotated[FloatArray, *make_grid_codec((3, len(_TILTS)))]
"""Per candidate: the sums of 1, log speed and its square."""


class PlaneEstimatorState(StateSchema):
    size_moments: tuple[float, float, float, float, float]
    upright_moments: _SpeedMoments
    free_moments: _SpeedMoments


class PlaneEstimator:
    """Accumulate sizes and velocities in an image of this `aspect`, from `state` if it is given."""

    def __init__(self, aspect: float, state: PlaneEstimatorState | None = None) -> None:
        self._aspect = aspect
        self._size_moments = np.array(state.size_moments) if state else np.zeros(5)
        """Sums over people of 1, row, row², scale and row × scale."""
        no_moments = np.zeros((3, len(_TILTS)))
        self._upright_moments = state.upright_moments if state else no_moments
        self._free_moments = state.free_moments if state else no_moments

    @property
    def observed_people(self) -> float:
        """The sum of all counts so far, up to MAX_SIZE_WEIGHT."""
        return float(self._size_moments[0])

    def add_count(self, count: PeopleCount) -> None:
        """Add the apparent sizes in `count`."""
        weights = count.cell_counts.sum(axis=1)
        scale_sums = (count.cell_counts * np.exp(count.log_widths)).sum(axis=1) / REFERENCE_WIDTH_M
        rows = (np.arange(len(weights)) + 0.5) / len(weights) - 0.5
        terms = [weights, weights * rows, weights * rows**2, scale_sums, scale_sums * rows]
        self._size_moments += np.sum(terms, axis=1)
        self._size_moments *= MAX_SIZE_WEIGHT / max(self._size_moments[0], MAX_SIZE_WEIGHT)

    def add_walkers(
        self,
        image_positions: FloatArray,
        image_velocities: FloatArray,
        keypoint_counts: FloatArray,
        *,
        is_upright: bool,
    ) -> None:
        """Add one frame's free walkers, with (n, 2) `image_positions` and `image_velocities`.

        Their speeds show the scale. They show perspective only if people are seen upright: from
        above, a slow region is a queue.
        """
        if not len(keypoint_counts):
            return
        sample = slice(None, None, -(-len(keypoint_counts) // MAX_WALKERS_PER_FRAME))
        x, y = ((image_positions[sample] - 0.5) * (self._aspect, 1)).T
        vx, vy = (image_velocities[sample] * (self._aspect, 1)).T
        focal_lengths, tilts = _FOCAL_LENGTHS[:, None] * self._aspect, _TILTS[:, None]
        shapes = _compute_shapes(focal_lengths, tilts, y)
        depth_speeds = vy / shapes**2
        lateral_speeds = vx / shapes - x * (np.cos(tilts) / focal_lengths) * depth_speeds
        log_speeds = np.log(lateral_speeds**2 + depth_speeds**2 + 1e-8) / 2
        weights = keypoint_counts[sample] / keypoint_counts[sample].mean()
        moments = np.array(
            [np.full(len(tilts), len(weights)), log_speeds @ weights, log_speeds**2 @ weights]
        )
        if is_upright:
            self._upright_moments = _add_with_decay(self._upright_moments, moments)
        self._free_moments = _add_with_decay(self._free_moments, moments)

    def fit_camera(self) -> CameraEstimate | None:
        """Return the posterior mean camera, or None before anyone has been counted."""
        if self.observed_people < MIN_PEOPLE:
            return None
        _, row, squared_row, scale, product = (self._size_moments / self.observed_people).tolist()
        focal_lengths = _FOCAL_LENGTHS * self._aspect
        shapes = _compute_shapes(focal_lengths, _TILTS, row)
        row_variance = max(squared_row - row**2, 1e-6)
        growth = (product / scale - row) / row_variance
        growth_errors = np.cos(_TILTS) / (focal_lengths * shapes) - growth
        costs = _PRIOR_COSTS + growth_errors**2 * row_variance / (2 * GROWTH_DEVIATION**2)
        if sample_count := self._upright_moments[0, 0]:
            _, means, mean_squares = self._upright_moments / sample_count
            observations = min(sample_count / SPEED_SAMPLES_PER_OBSERVATION, MAX_SPEED_OBSERVATIONS)
            costs += observations * np.log(mean_squares - means**2 + MIN_LOG_SPEED_VARIANCE) / 2
        posterior = np.exp(costs.min() - costs)
        posterior /= posterior.sum()
        focal_length, tilt = np.exp(np.log([focal_lengths, _TILTS]) @ posterior).tolist()
        above_heads_m = focal_length * float(_compute_shapes(focal_length, tilt, row)) / scale
        if sample_count := self._free_moments[0, 0]:
            above_bodies_m = focal_lengths * shapes / scale + HEAD_HEIGHT_M - BODY_HEIGHT_M
            log_speeds = self._free_moments[1] / sample_count + np.log(
                above_bodies_m / focal_lengths
            )
            log_ratio = log_speeds @ posterior - math.log(WALKING_SPEED_M_PER_S)
            share = WALKING_SPEED_SHARE * sample_count / (sample_count + HALF_WEIGHT_SAMPLES)
            share *= math.exp(-((log_ratio / WALKING_SPEED_DEVIATION) ** 2) / 2)
            above_heads_m *= math.exp(-share * log_ratio)
        height_m = max(above_heads_m, MIN_HEIGHT_ABOVE_HEADS_M) + HEAD_HEIGHT_M
        return CameraEstimate(self._aspect, focal_length, tilt, height_m, row)

    def dump_state(self) -> PlaneEstimatorState:
        return PlaneEstimatorState(
            size_moments=self._size_moments.tolist(),
            upright_moments=self._upright_moments,
            free_moments=self._free_moments,
        )


def _add_with_decay(sums: FloatArray, moments: FloatArray) -> FloatArray:
    total: FloatArray = sums * (MAX_SPEED_WEIGHT / max(sums[0, 0], MAX_SPEED_WEIGHT)) + moments
    return total
