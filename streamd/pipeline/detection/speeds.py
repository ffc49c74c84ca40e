"""Statistics of a zone's velocities that only the detectors need."""

import math
from dataclasses import dataclass

import numpy as np

from streamd.core.arrays import BoolArray, FloatArray, IntArray
from streamd.core.jit import jit_with_gil
from streamd.core.points import SpeedUnit
from streamd.pipeline.detection.sample import ZoneSample


@dataclass(frozen=True, slots=True)
class SpeedThresholds:
    """Speed limits in one SpeedUnit. A limit of 0 is disabled."""

    standing: float
    sudden_run: float
    """The minimum running speed for people who were much slower a moment ago."""
    run: float
    """The minimum running speed otherwise."""
    absolute_run: float
    """Many people above this speed are a surge, whatever the baselines are."""
    subgroup_ratio: float
    """The fastest quarter of a large crowd determines its speed when faster by this factor."""


SPEED_THRESHOLDS = {
    SpeedUnit.METERS: SpeedThresholds(
        standing=0.3, sudden_run=1.7, run=1.9, absolute_run=2.3, subgroup_ratio=1.3
    ),
    SpeedUnit.BODY_WIDTHS: SpeedThresholds(
        standing=0.2, sudden_run=1.5, run=2.7, absolute_run=4.5, subgroup_ratio=2.2
    ),
    SpeedUnit.INPUT_UNITS: SpeedThresholds(
        standing=0.0, sudden_run=0.0, run=0.0, absolute_run=0.0, subgroup_ratio=1.6
    ),
}
"""A trajectory file's own unit has an unknown scale, so only ratios apply to it."""

RUN_SENSITIVITY_EXPONENT = 0.2
"""The running speeds are divided by the sensitivity to this power."""
MIN_RUNNER_COUNT = 4
"""Fewer people are not a crowd, whatever their speed."""
MIN_SUBGROUP_COUNT = 8
MAX_COMPARED_COUNT = 64
"""The people compared with earlier frames are subsampled to this number."""
NEIGHBOR_COUNT = 5
FALLBACK_SPEED_RANGE = 20
"""In an unknown unit, the standing speed is the highest speed divided by this."""


def compute_robust_speed(sorted_speeds: FloatArray, thresholds: SpeedThresholds) -> float:
    """Return a speed between the geometric mean and the upper quartile of `sorted_speeds`.

    The mean distinguishes a running crowd from a few runners, and the quartile rises sooner.
    """
    count = len(sorted_speeds)
    if not count or not sorted_speeds[-1]:
        return 0.0
    mean = math.exp(_compute_mean_log(sorted_speeds, _get_speed_floor(sorted_speeds, thresholds)))
    quarter_count = count // 4
    quartile = float(sorted_speeds[-min(max(quarter_count, MIN_RUNNER_COUNT), (count + 1) // 2)])
    robust_speed = math.sqrt(mean * max(quartile, mean))
    if quarter_count < MIN_SUBGROUP_COUNT:
        return robust_speed
    # Bystanders must not mask a large subgroup that runs.
    return max(robust_speed, quartile / thresholds.subgroup_ratio)


def compute_local_speedup(sample: ZoneSample, thresholds: SpeedThresholds) -> float:
    """Return the mean log ratio of speeds in `sample` to earlier speeds at the same positions."""
    bodies, history = sample.bodies, sample.earlier_bodies
    if (pairs := _find_earlier_neighbors(sample, sample.person_mask)) is None:
        return 0.0
    rows, neighbors = pairs
    earlier_speeds = np.concatenate([earlier.speeds for earlier in history])[neighbors.ravel()]
    floor = _get_speed_floor(sample.sorted_speeds, thresholds)
    return _compute_mean_log(bodies.speeds[rows], floor) - _compute_mean_log(earlier_speeds, floor)


def estimate_meters_per_unit(sample: ZoneSample) -> float | None:
    """Return the median ratio of estimated ground speeds to speeds; None unless it is estimated."""
    bodies = sample.bodies
    if bodies.ground_speeds is None or not sample.measurement.scale_estimated:
        return None
    mask = sample.person_mask & (bodies.ground_speeds > 0) & (bodies.speeds > 0)
    ratios = bodies.ground_speeds[mask] / bodies.speeds[mask]
    return float(np.median(ratios)) if len(ratios) else None


def compute_steadiness(sample: ZoneSample, mask: BoolArray) -> float | None:
    """Return the correlation of the velocities in `mask` with earlier ones at the same positions.

    It is near 1 in any steady flow, curved or two-way, and near 0 where people are pushed back and
    forth. None means that there is nothing to compare.
    """
    if (pairs := _find_earlier_neighbors(sample, mask)) is None:
        return None
    rows, neighbors = pairs
    to_complex = np.array([sample.frame_measurements.aspect, 1j])
    earlier = np.concatenate([bodies.image_velocities for bodies in sample.earlier_bodies])
    velocities = sample.bodies.image_velocities[rows] @ to_complex
    products = velocities.conj()[:, None] * (earlier[neighbors] @ to_complex)
    total = float(np.abs(products).sum())
    return float(products.real.sum()) / total if total else None


def _find_earlier_neighbors(
    sample: ZoneSample, mask: BoolArray
) -> tuple[IntArray, IntArray] | None:
    """Return a subsample of the rows in `mask`, and each one's nearest rows in earlier frames."""
    history, rows = sample.earlier_bodies, np.flatnonzero(mask)
    if not len(rows) or sum(len(earlier.speeds) for earlier in history) < NEIGHBOR_COUNT:
        return None
    rows = rows[:: 1 + len(rows) // MAX_COMPARED_COUNT]
    to_complex = np.array([sample.frame_measurements.aspect, 1j])
    earlier_positions = np.concatenate([earlier.image_positions for earlier in history])
    positions = sample.bodies.image_positions[rows] @ to_complex
    distances = np.abs(positions[:, None] - earlier_positions @ to_complex)
    return rows, distances.argpartition(NEIGHBOR_COUNT - 1)[:, :NEIGHBOR_COUNT]


def compute_axial_alignment(sample: ZoneSample, mask: BoolArray | bool = True) -> float:
    """Return the nematic order of the people in `sample` that `mask` selects.

    It is 1 for one stream or two opposite ones, and near 0 for uniformly distributed headings.
    """
    velocities = sample.bodies.image_velocities[sample.person_mask & mask]
    resultant = _sum_doubled_headings(velocities, sample.frame_measurements.aspect)
    return resultant / max(len(velocities), 1)


def _get_speed_floor(sorted_speeds: FloatArray, thresholds: SpeedThresholds) -> float:
    return thresholds.standing or float(sorted_speeds[-1]) / FALLBACK_SPEED_RANGE


@jit_with_gil
def _compute_mean_log(values: FloatArray, floor: float) -> float:
    total = 0.0
    for value in values:
        total += np.log(max(value, floor))
    return total / len(values)


@jit_with_gil
def _sum_doubled_headings(velocities: FloatArray, aspect: float) -> float:
    """Return the length of the sum of unit vectors at twice the angle of each velocity."""
    cos = sin = 0.0
    for index in range(len(velocities)):
        x, y = velocities[index, 0] * aspect, velocities[index, 1]
        if x or y:
            cos += (x * x - y * y) / (x * x + y * y)
            sin += 2 * x * y / (x * x + y * y)
    return math.hypot(cos, sin)
