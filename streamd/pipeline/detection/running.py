"""The absolute test for `surge`: many people at running speed, whatever came before."""

import math
from dataclasses import dataclass, field

import numpy as np

from streamd.collective.neighbors import search_neighbors
from streamd.core.points import SpeedUnit
from streamd.pipeline.detection.sample import ZoneSample
from streamd.pipeline.detection.speeds import SPEED_THRESHOLDS
from streamd.pipeline.detection.statistics import Cusum
from streamd.pipeline.detection.threshold import compute_vote

MIN_RUNNER_COUNT = 12
MIN_RUNNER_FRACTION, MIN_VIDEO_RUNNER_FRACTION = 0.02, 0.3
"""Of the moving bodies, since tracking errors, and in video limbs, make some of them fast."""
GROUP_SIZE, MIN_GROUP_RUNNER_COUNT = 8, 6
"""A smaller fraction counts if each runner is among runners: that many of the nearest bodies."""
MAX_HUMAN_SPEED_M_PER_S = 10.0
DEBOUNCE_S = 1.0
CLEAR_SPEED_RATIO = 0.85
MIN_RELEVANT_RATIO = 0.75
"""Lower speeds are under the limit at every sensitivity, so they are not examined further."""

# An estimated scale can be wrong, unless it has been seen to give the zone a calm speed.
CALM_SPEED_RATIO, MIN_CALM_S = 0.6, 2.0
"""The zone has been calm after this long with few bodies over that fraction of the limit."""
UNVERIFIED_THRESHOLD_S = 2.0
"""Until then, the log of the speed over the limit is integrated over seconds up to this value."""


@dataclass(slots=True)
class AbsoluteRunTest:
    """Debounce the speed that many of a zone's people exceed against a fixed limit."""

    cusum: Cusum = field(default_factory=Cusum)
    """Its evidence is a fraction of the threshold."""
    calm_s: float = 0.0
    """For how long the zone has been empty or calm, up to MIN_CALM_S."""

    def update(self, sample: ZoneSample, run_ratio: float) -> bool:
        """Add `run_ratio`, a speed over its limit; return whether the run is confirmed."""
        if self.calm_s < MIN_CALM_S:
            speeds, rank = sample.sorted_speeds, _compute_rank(sample) // 2
            limit = SPEED_THRESHOLDS[sample.frame_measurements.speed_unit].absolute_run
            if len(speeds) < rank or speeds[-rank] < CALM_SPEED_RATIO * limit:
                self.calm_s += sample.dt_s
        rate = self.compute_rate(sample, run_ratio)
        return self.cusum.add_excess(rate, sample.time_s, sample.dt_s) >= 1

    def compute_rate(self, sample: ZoneSample, run_ratio: float) -> float:
        """Return the evidence per second that `run_ratio` adds."""
        is_calibrated = sample.frame_measurements.speed_unit is SpeedUnit.METERS
        if is_calibrated or self.calm_s >= MIN_CALM_S or not run_ratio:
            return compute_vote(run_ratio) / DEBOUNCE_S
        return math.log(run_ratio) / UNVERIFIED_THRESHOLD_S


def compute_run_ratio(sample: ZoneSample) -> float:
    """Return the speed that many people in `sample` exceed, over the limit at sensitivity 1.

    It is 0 if they are too few or far too slow, or if there is no scale in meters. Without a
    calibration, a body's ratio is the lower of those in body widths and in estimated meters.
    """
    bodies, speeds = sample.bodies, sample.sorted_speeds
    limit = SPEED_THRESHOLDS[sample.frame_measurements.speed_unit].absolute_run
    if (
        bodies.ground_speeds is None
        or len(speeds) < MIN_RUNNER_COUNT
        or speeds[-MIN_RUNNER_COUNT] < MIN_RELEVANT_RATIO * limit
    ):
        return 0.0
    mask = sample.person_mask & (bodies.ground_speeds < MAX_HUMAN_SPEED_M_PER_S)
    ground_ratios = bodies.ground_speeds / SPEED_THRESHOLDS[SpeedUnit.METERS].absolute_run
    ratios = np.minimum(bodies.speeds / limit, ground_ratios)[mask]
    sorted_ratios, rank = np.sort(ratios), _compute_rank(sample)
    ratio = float(sorted_ratios[-rank]) if rank <= len(ratios) else 0.0
    if len(ratios) < MIN_RUNNER_COUNT or sorted_ratios[-MIN_RUNNER_COUNT] <= max(ratio, 1):
        return ratio
    positions = bodies.image_positions[mask] * (sample.frame_measurements.aspect, 1)
    # Only faster bodies can raise the result. The search omits those given a velocity of zero.
    is_faster = ratios > ratio
    rows, neighbors = search_neighbors(positions, GROUP_SIZE - 1, np.outer(is_faster, (1.0, 1.0)))
    ratios, is_faster = ratios[rows], is_faster[rows]
    group_ratios = np.sort(ratios[neighbors[is_faster]], axis=1)[:, 1 - MIN_GROUP_RUNNER_COUNT]
    runner_ratios = np.sort(np.minimum(ratios[is_faster], group_ratios))
    return max(ratio, float(runner_ratios[-MIN_RUNNER_COUNT]))


def _compute_rank(sample: ZoneSample) -> int:
    """Return how many of the people in `sample` must run, wherever they are."""
    fraction = MIN_VIDEO_RUNNER_FRACTION if sample.from_video else MIN_RUNNER_FRACTION
    return max(MIN_RUNNER_COUNT, math.ceil(fraction * len(sample.sorted_speeds)))
