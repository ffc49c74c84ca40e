"""Detection of a crowd that starts to run (`surge`)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from streamd.core.event import EventKind
from streamd.core.status import MeasurementStatus
from streamd.pipeline.detection import running
from streamd.pipeline.detection.sample import Change, ZoneSample
from streamd.pipeline.detection.sensitivity import SensitivitySweep
from streamd.pipeline.detection.speeds import (
    MIN_RUNNER_COUNT,
    RUN_SENSITIVITY_EXPONENT,
    SPEED_THRESHOLDS,
    compute_axial_alignment,
    compute_local_speedup,
    compute_robust_speed,
    estimate_meters_per_unit,
)
from streamd.pipeline.detection.statistics import (
    Cusum,
    DecayingQuantile,
    RollingMedian,
    compute_alpha,
)

# Baselines and smoothing.
SHORT_TERM_WINDOW_S = 20.0
LONG_TERM_QUANTILE = 0.9
ROBUST_SPEED_TIME_CONSTANT_S = 0.3
MEDIAN_SPEED_TIME_CONSTANT_S = 3.0
MAX_LEARNED_RUN_FRACTION = 0.9
"""A pending surge above this fraction of the running speed stays out of the long-term baseline."""
RUN_END_S = 3.0
"""A baseline at running speed is dropped once the crowd has been much slower for this long."""
MIN_ESTABLISHED_S = 60.0
"""A long-term baseline with less data may describe one episode, not the scene."""

# Limits. Margins, noise and excess are natural logarithms of speed ratios.
SHORT_TERM_MARGIN = math.log(1.5)
LONG_TERM_MARGIN, SUDDEN_LONG_TERM_MARGIN = math.log(1.35), math.log(1.15)
SAMPLING_NOISE = 2.0
"""Divided by the square root of the person count: the random variation of the robust speed."""
SPEEDUP_NOISE_FRACTION = 0.25
"""The fraction of that variation that is subtracted from the local speedup."""
SUDDEN_SPEEDUP_RANGE = math.log(1.2), math.log(1.7)
"""Over this range of the local speedup, the limits are interpolated from gradual to sudden."""
EARLY_EXIT_EXCESS = -0.1
"""At or below this excess over the short-term limit, the costlier limits are not evaluated."""
MIN_ESTIMATED_RUN_M_PER_S = 0.75
"""Thin objects shrink the body width. A real run passes this limit with a third of its speed."""
PENDING_RUN_FRACTION = 0.7
"""A surge is pending above this fraction of the `sudden_run` speed."""

# Evidence: the excess integrated over seconds.
EVIDENCE_THRESHOLD_S = 0.036
MAX_EXCESS = 0.2
FULL_WEIGHT_COUNT = 14
"""Fewer bodies add evidence more slowly: they may be one walker and the edge of a train."""
MIN_SPARSE_DELAY_S = 1.5
"""The minimum time to an alarm while the zone's status is `sparse`."""
COARSE_INTERVAL_S, MIN_COARSE_SAMPLES = 0.165, 2.5
"""Video frames further apart give noisy speeds, so an alarm takes three of them."""

# Clearing.
CLEAR_BASELINE_RATIO = 1.25
CLEAR_RUN_FRACTION = 0.85
"""A run continues above both that multiple of the baseline and this fraction of `sudden_run`."""
CLEAR_DELAY_S = 3.0
REBASELINE_AFTER_S = 60.0
"""A run under the absolute limit that lasts this long ends, and becomes the baseline."""

# Features.
RUNNER_SPEED_FRACTION = 0.8
"""People above this fraction of the smoothed robust speed count as runners."""


class SurgePhase(Enum):
    """The state of a SurgeDetector."""

    IDLE = auto()
    PENDING = auto()
    """The crowd has accelerated to a run or nearly so, but the evidence is not yet sufficient."""
    RUNNING = auto()


@dataclass(slots=True)
class SurgeDetector:
    """Run a CUSUM on the logarithm of the robust speed, against two baselines and a fixed limit."""

    short_term: RollingMedian = field(default_factory=lambda: RollingMedian(SHORT_TERM_WINDOW_S))
    """Of the log speed. It follows a gradual acceleration, which `long_term` does not."""
    long_term: DecayingQuantile = field(
        default_factory=lambda: DecayingQuantile(LONG_TERM_QUANTILE)
    )
    cusum: Cusum = field(default_factory=Cusum)
    smoothed_speed: float = 0.0
    prior_median_speed: float = 0.0
    """The smoothed median speed outside of runs, reported as the event's `before`."""
    is_pending: bool = False
    slowed_s: float = 0.0
    """For how long the crowd has been much slower than a baseline at running speed."""
    absolute: running.AbsoluteRunTest = field(default_factory=running.AbsoluteRunTest)
    sweep: SensitivitySweep = field(default_factory=SensitivitySweep)
    change: Change | None = None

    @property
    def phase(self) -> SurgePhase:
        """The state after the latest sample."""
        if self.change:
            return SurgePhase.RUNNING
        return SurgePhase.PENDING if self.is_pending else SurgePhase.IDLE

    @property
    def is_armed(self) -> bool:
        """Whether there is a baseline to compare with."""
        return self._get_log_baseline() < math.inf

    def update(self, sample: ZoneSample, is_jammed: bool) -> None:
        """Process `sample`. No baseline is learned while `is_jammed`."""
        thresholds = SPEED_THRESHOLDS[sample.frame_measurements.speed_unit]
        speed = compute_robust_speed(sample.sorted_speeds, thresholds)
        if not speed and sample.measurement.status is MeasurementStatus.STANDING:
            speed = thresholds.standing
        alpha = compute_alpha(sample.dt_s, ROBUST_SPEED_TIME_CONSTANT_S)
        self.smoothed_speed += (speed - self.smoothed_speed) * alpha
        sensitivity = sample.rules.sensitivities[EventKind.SURGE]
        compute_excess = self._prepare_relative_test(sample, speed, sensitivity)
        base_ratio = running.compute_run_ratio(sample)
        run_ratio = base_ratio * sensitivity**RUN_SENSITIVITY_EXPONENT
        if self.change:
            self.is_pending = False
            self._update_change(self.change, sample, speed, run_ratio)
        else:
            evidence = self.cusum.add_excess(
                compute_excess(sensitivity), sample.time_s, sample.dt_s
            )
            if self.absolute.update(sample, run_ratio) or evidence >= EVIDENCE_THRESHOLD_S:
                self.change = self._create_change(sample, speed, evidence >= EVIDENCE_THRESHOLD_S)
                self.cusum, self.absolute.cusum = Cusum(), Cusum()
            elif is_jammed:
                # When a jam clears, the return to the normal speed must not be a surge.
                self.short_term.clear()
            elif speed and not evidence:
                self._drop_running_baseline(sample, thresholds.run)
                self._update_baselines(sample, speed, thresholds.run)

        def compute_rate(step: float) -> float:
            absolute = self.absolute.compute_rate(
                sample, base_ratio * step**RUN_SENSITIVITY_EXPONENT
            )
            return max(compute_excess(step) / EVIDENCE_THRESHOLD_S, absolute)

        has_evidence = bool(self.cusum.evidence or self.absolute.cusum.evidence)
        self.sweep.update(self.change, has_evidence, compute_rate, sensitivity, sample.dt_s)

    def _get_log_baseline(self) -> float:
        short_term = math.inf if self.short_term.level is None else self.short_term.level
        return min(short_term, math.log(self.long_term.level or math.inf))

    def _update_baselines(self, sample: ZoneSample, speed: float, run_speed: float) -> None:
        person_count, dt_s = len(sample.sorted_speeds), sample.dt_s
        self.short_term.add_sample(math.log(speed), dt_s)
        alpha = compute_alpha(dt_s, MEDIAN_SPEED_TIME_CONSTANT_S) if self.prior_median_speed else 1
        self.prior_median_speed += (sample.median_speed - self.prior_median_speed) * alpha
        # A run that fell just short of an event must not mask the ones that follow it.
        is_near_run = self.is_pending and speed > MAX_LEARNED_RUN_FRACTION * run_speed
        if person_count >= MIN_RUNNER_COUNT and not is_near_run:
            self.long_term.add_sample(speed, dt_s)

    def _drop_running_baseline(self, sample: ZoneSample, run_speed: float) -> None:
        """Forget a run that was learned as normal, such as one in progress at startup."""
        level = self.short_term.level
        is_much_slower = (
            level is not None
            and math.exp(level) > run_speed
            and self.smoothed_speed < math.exp(level - SHORT_TERM_MARGIN)
        )
        self.slowed_s = self.slowed_s + sample.dt_s if is_much_slower else 0.0
        if self.slowed_s >= RUN_END_S:
            self.short_term.truncate_window(RUN_END_S)
            self.slowed_s = 0.0
            if self.long_term.total_s < MIN_ESTABLISHED_S:
                self.long_term = DecayingQuantile(LONG_TERM_QUANTILE)

    def _prepare_relative_test(
        self, sample: ZoneSample, speed: float, sensitivity: float
    ) -> Callable[[float], float]:
        """Set `is_pending`; return the log excess over all limits as a function of sensitivity."""
        speeds, self.is_pending = sample.sorted_speeds, False
        if len(speeds) < MIN_RUNNER_COUNT or not speeds[-MIN_RUNNER_COUNT] or not self.is_armed:
            return lambda _: -MAX_EXCESS
        log_speed = math.log(min(speed, speeds[-MIN_RUNNER_COUNT]))
        noise = SAMPLING_NOISE / math.sqrt(len(speeds))
        rise, margin = log_speed - self._get_log_baseline(), max(SHORT_TERM_MARGIN, noise)
        if rise - margin / sensitivity <= EARLY_EXIT_EXCESS:
            return lambda step: max(rise - margin / step, -MAX_EXCESS)
        thresholds = SPEED_THRESHOLDS[sample.frame_measurements.speed_unit]
        self.is_pending = (
            rise > margin / sensitivity and speed > PENDING_RUN_FRACTION * thresholds.sudden_run
        )
        # A faster group that enters the view also raises the speed, but with no local speedup.
        speedup = compute_local_speedup(sample, thresholds) - noise * SPEEDUP_NOISE_FRACTION
        suddenness = float(np.interp(speedup, SUDDEN_SPEEDUP_RANGE, (0, 1)))
        usual_speed, cap = self.long_term.level, _compute_excess_cap(sample)
        if meters_per_unit := estimate_meters_per_unit(sample):
            cap = min(cap, log_speed + math.log(meters_per_unit / MIN_ESTIMATED_RUN_M_PER_S))

        def compute_excess(step: float) -> float:
            excess = rise - margin / step
            if usual_speed:
                # A spell of fast motion in the long-term baseline cannot mask a sudden run.
                sudden_base = min(usual_speed, thresholds.run or math.inf)
                gradual_limit = math.log(usual_speed) + LONG_TERM_MARGIN / step
                sudden_limit = math.log(sudden_base) + SUDDEN_LONG_TERM_MARGIN / step
                log_limit = gradual_limit + suddenness * (sudden_limit - gradual_limit)
                excess = min(excess, log_speed - log_limit)
            if run := thresholds.run:
                log_limit = math.log(run) + suddenness * math.log(thresholds.sudden_run / run)
                sensitivity_offset = RUN_SENSITIVITY_EXPONENT * math.log(step)
                excess = min(excess, log_speed - log_limit + sensitivity_offset)
            return max(min(excess, cap), -MAX_EXCESS)

        return compute_excess

    def _update_change(
        self, change: Change, sample: ZoneSample, speed: float, run_ratio: float
    ) -> None:
        thresholds = SPEED_THRESHOLDS[sample.frame_measurements.speed_unit]
        sensitivity = sample.rules.sensitivities[EventKind.SURGE]
        clear_speed = CLEAR_RUN_FRACTION * thresholds.sudden_run
        clear_speed = max(
            clear_speed,
            math.exp(self._get_log_baseline()) * CLEAR_BASELINE_RATIO ** (1 / sensitivity),
        )
        are_many_running = run_ratio > running.CLEAR_SPEED_RATIO
        is_running = are_many_running or (
            speed > clear_speed and len(sample.sorted_speeds) >= MIN_RUNNER_COUNT
        )
        if not change.update_and_check_active(is_running, sample.dt_s, CLEAR_DELAY_S):
            self.change = None
        elif change.age_s >= REBASELINE_AFTER_S and is_running and not are_many_running:
            self.change, self.long_term = None, DecayingQuantile(self.long_term.quantile)
            self.short_term.clear()
        elif is_running:
            change.after["speed"] = max(change.after["speed"], sample.median_speed)
            self._record_features(change, sample)

    def _create_change(self, sample: ZoneSample, speed: float, is_relative: bool) -> Change:
        if is_relative:
            log_baseline = self._get_log_baseline()
            onset_s = self.cusum.onset_s - self.short_term.compute_time_beyond(
                log_baseline + SHORT_TERM_MARGIN / 2, log_baseline
            )
            baseline = math.exp(log_baseline)
            min_speed = math.sqrt(speed * baseline)
            summary = (
                f"The crowd broke into a run, at {speed / baseline:.1f} times its earlier pace."
            )
        else:
            onset_s, summary = self.absolute.cusum.onset_s, "Many people are running."
            min_speed = SPEED_THRESHOLDS[sample.frame_measurements.speed_unit].run
        change = Change(
            EventKind.SURGE,
            onset_s,
            before={"speed": self.prior_median_speed} if self.is_armed else {},
            after={"speed": sample.median_speed},
            region=sample.compute_region(sample.bodies.speeds >= min_speed),
            summary=summary,
        )
        self._record_features(change, sample)
        return change

    def _record_features(self, change: Change, sample: ZoneSample) -> None:
        """Record the runners' number, speed and spread, which tell a scatter from a rush."""
        run_speed = SPEED_THRESHOLDS[sample.frame_measurements.speed_unit].sudden_run
        min_speed = max(RUNNER_SPEED_FRACTION * self.smoothed_speed, run_speed)
        runner_mask = sample.bodies.speeds >= min_speed
        runner_count = int(np.count_nonzero(runner_mask & sample.person_mask))
        noise = 1 / math.sqrt(runner_count or 1)
        spread = max(1 - compute_axial_alignment(sample, runner_mask) - noise, 0.0)
        change.update_peak_features({"speed": self.smoothed_speed, "spread": spread})
        change.record_extent(sample, max(runner_count, MIN_RUNNER_COUNT))


def _compute_excess_cap(sample: ZoneSample) -> float:
    """Return the largest excess that `sample` may add, which is lower for noisier samples."""
    cap = MAX_EXCESS * min(len(sample.sorted_speeds) / FULL_WEIGHT_COUNT, 1.0) ** 2
    if sample.frame_measurements.from_video and sample.dt_s > COARSE_INTERVAL_S:
        cap = min(cap, EVIDENCE_THRESHOLD_S / (MIN_COARSE_SAMPLES * sample.dt_s))
    if sample.measurement.status is MeasurementStatus.SPARSE:
        cap = min(cap, EVIDENCE_THRESHOLD_S / MIN_SPARSE_DELAY_S)
    return cap
