"""Detection of an abrupt rise or fall of Φ (`ordering` and `disordering`)."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from streamd.core.event import EventKind
from streamd.pipeline.detection.sample import Change, ZoneSample
from streamd.pipeline.detection.sensitivity import SensitivitySweep
from streamd.pipeline.detection.statistics import (
    MEDIAN_LAG_S,
    WARM_UP_S,
    Cusum,
    DecayingQuantile,
    RollingMedian,
    compute_alpha,
)

MIN_PERSON_COUNT = 15
RESET_AFTER_S = 10.0
"""After this long without a crowd, the next crowd is not compared with the previous one."""
COUNT_TIME_CONSTANT_S = 15.0
PHI_TIME_CONSTANT_S = 0.5

# The margin by which Φ must differ from its baseline, in units of Φ.
MIN_MARGIN = 0.14
SAMPLING_NOISE = 1.8
"""Divided by the square root of the person count: the random variation of Φ in a steady crowd."""
NOISE_FACTOR, MAX_NOISE_MARGIN = 5.0, 0.35
"""The margin is at least this multiple of the measured noise level, up to the maximum."""
ESTABLISHED_BASELINE_S = 10.0
"""With less data, the margin widens as the baseline's standard error does. Φ drifts for seconds
at a time in an ordinary crowd, so a few seconds are about one independent sample."""
NOISE_QUANTILE = 0.5
"""The median, so that real changes do not inflate the noise level."""
NOISE_FLOOR = 1e-3
MAX_EXCESS = 0.2
ONSET_SHIFT_DIVISOR = 5
"""A change's onset is when Φ had covered its total shift divided by this."""

# Clearing.
MIN_PROGRESS = 0.02
SETTLE_TIME_S = 5.0
"""A change is complete when Φ has not progressed by MIN_PROGRESS for this long."""
SETTLED_WINDOW_S = SETTLE_TIME_S - 1
"""The data that forms the new baseline after a complete change."""
REVERT_SHIFT_DIVISOR = 3
CLEAR_DELAY_S = 2.0
"""A change has reverted when its shift is under the peak over the divisor for this long."""


class OrderPhase(Enum):
    """The state of an OrderChangeDetector."""

    IDLE = auto()
    DEFERRED = auto()
    """A change of Φ is detected but withheld, since it may be part of a surge or a jam."""
    CHANGING = auto()


@dataclass(slots=True)
class ShiftTest:
    """A two-sided CUSUM of Φ against one rolling baseline."""

    baseline: RollingMedian
    margin_factor: float
    evidence_threshold_s: float
    """In Φ integrated over seconds."""
    rise: Cusum = field(default_factory=Cusum)
    fall: Cusum = field(default_factory=Cusum)


def _create_shift_tests() -> list[ShiftTest]:
    """Return the short-term test, then the long-term one."""
    return [
        ShiftTest(RollingMedian(window_s=20.0), margin_factor=1.0, evidence_threshold_s=0.08),
        ShiftTest(RollingMedian(window_s=80.0), margin_factor=1.2, evidence_threshold_s=0.4),
    ]


@dataclass(slots=True)
class OrderChangeDetector:
    """Test Φ for a level shift on two time scales."""

    shift_tests: list[ShiftTest] = field(default_factory=_create_shift_tests)
    noise_level: DecayingQuantile = field(default_factory=lambda: DecayingQuantile(NOISE_QUANTILE))
    """Of the distance between Φ and its short-term baseline."""
    person_count: float = 0.0
    smoothed_phi: float = 0.0
    no_crowd_s: float = 0.0
    no_progress_s: float = 0.0
    """For how long the current change has not grown."""
    deferred_s: float = 0.0
    sweep: SensitivitySweep = field(default_factory=SensitivitySweep)
    change: Change | None = None

    @property
    def phase(self) -> OrderPhase:
        """The state after the latest sample."""
        if self.change:
            return OrderPhase.CHANGING
        return OrderPhase.DEFERRED if self.deferred_s else OrderPhase.IDLE

    def reset_baselines(self) -> None:
        """Drop the baselines and any current change. The noise level is kept."""
        if self.shift_tests[0].baseline.samples:
            self.shift_tests, self.change = _create_shift_tests(), None
            self.person_count = self.deferred_s = 0.0

    def handle_gap(self) -> None:
        """Drop the baselines after a long gap in the data, unless a change depends on them."""
        if not self.change:
            self.reset_baselines()

    def update(self, sample: ZoneSample, defer_s: float) -> None:
        """Process `sample`. A detected change is withheld until it has lasted `defer_s` seconds."""
        phi, count, dt_s = sample.measurement.collectiveness, len(sample.sorted_speeds), sample.dt_s
        is_moving_crowd = count >= MIN_PERSON_COUNT and sample.measurement.speed
        if phi is None or not is_moving_crowd or sample.has_vehicle:
            self.no_crowd_s += dt_s
            self._clear_evidence()
            if self.no_crowd_s >= RESET_AFTER_S:
                self.reset_baselines()
            return
        self.no_crowd_s = 0.0
        if not self.person_count:
            self.person_count, self.smoothed_phi = count, phi
        count_alpha = compute_alpha(dt_s, COUNT_TIME_CONSTANT_S)
        self.person_count += (count - self.person_count) * count_alpha
        self.smoothed_phi += (phi - self.smoothed_phi) * compute_alpha(dt_s, PHI_TIME_CONSTANT_S)
        if self.change:
            self._update_change(self.change, sample)
        else:
            self._test_for_shift(sample, phi, defer_s)
        self._update_sweep(sample, phi)
        if self.phase is not OrderPhase.DEFERRED:
            for test in self.shift_tests:
                test.baseline.add_sample(phi, dt_s)

    def _compute_margin(self, sample: ZoneSample) -> float:
        """Return the margin at sensitivity 1. It is divided by the square root of any other."""
        sampling = SAMPLING_NOISE / math.sqrt(min(self.person_count, len(sample.sorted_speeds)))
        measured = min(NOISE_FACTOR * (self.noise_level.level or 0.0), MAX_NOISE_MARGIN)
        baseline_s = max(self.shift_tests[0].baseline.clock_s - MEDIAN_LAG_S, WARM_UP_S)
        uncertainty = math.sqrt(max(ESTABLISHED_BASELINE_S / baseline_s, 1.0))
        return max(MIN_MARGIN, sampling, measured) * uncertainty

    def _update_sweep(self, sample: ZoneSample, phi: float) -> None:
        change, threshold_s = self.change, self.shift_tests[0].evidence_threshold_s
        shift = abs(phi - change.before["collectiveness"]) if change else 0.0

        def compute_rate(step: float) -> float:
            excess = shift - self._compute_margin(sample) / math.sqrt(step)
            return min(excess, MAX_EXCESS) / threshold_s

        sensitivity = sample.rules.sensitivities[change.kind] if change else 1.0
        self.sweep.update(change, False, compute_rate, sensitivity, sample.dt_s)

    def _test_for_shift(self, sample: ZoneSample, phi: float, defer_s: float) -> None:
        now_s, dt_s, margin = sample.time_s, sample.dt_s, self._compute_margin(sample)
        alarm = None
        for test in self.shift_tests:
            if (level := test.baseline.level) is None:
                continue
            for cusum, shift, kind in (
                (test.rise, phi - level, EventKind.ORDERING),
                (test.fall, level - phi, EventKind.DISORDERING),
            ):
                limit = margin * test.margin_factor / math.sqrt(sample.rules.sensitivities[kind])
                excess = min(shift - limit, MAX_EXCESS)
                if cusum.add_excess(excess, now_s, dt_s) >= test.evidence_threshold_s:
                    cusum.evidence = test.evidence_threshold_s
                    alarm = alarm or (test.baseline, level, cusum.onset_s)
        if alarm is None:
            self.deferred_s = 0.0
            level = self.shift_tests[0].baseline.level
            if level is not None and abs(phi - level) < margin:
                self.noise_level.add_sample(abs(phi - level) + NOISE_FLOOR, dt_s)
            return
        baseline, level, onset_s = alarm
        if sample.has_rigid_object and phi > level:
            self.reset_baselines()  # An escalator has started, or a train is departing.
        elif self.deferred_s < defer_s:
            self.deferred_s += dt_s
        else:
            onset_phi = level + (phi - level) / ONSET_SHIFT_DIVISOR
            onset_s = min(onset_s, now_s - baseline.compute_time_beyond(onset_phi, level))
            self.change = _create_change(sample, level, phi, onset_s)
            self.deferred_s = self.no_progress_s = 0.0

    def _update_change(self, change: Change, sample: ZoneSample) -> None:
        dt_s = sample.dt_s
        before, after = change.before["collectiveness"], change.after["collectiveness"]
        sign, phi = 1 if change.kind is EventKind.ORDERING else -1, self.smoothed_phi
        self.no_progress_s += dt_s
        if sign * (phi - after) > MIN_PROGRESS:
            change.after["collectiveness"], self.no_progress_s = phi, 0.0
            change.update_peak_features({"signed_phi": sign * phi})
        is_shifted = sign * (phi - before) > abs(after - before) / REVERT_SHIFT_DIVISOR
        is_active = change.update_and_check_active(is_shifted, dt_s, CLEAR_DELAY_S)
        change.record_extent(sample, self.person_count)
        if not is_active or self.no_progress_s >= SETTLE_TIME_S:
            self.change = None
            for test in self.shift_tests:
                test.baseline.truncate_window(SETTLED_WINDOW_S if is_shifted else CLEAR_DELAY_S)
            self._clear_evidence()

    def _clear_evidence(self) -> None:
        self.deferred_s = 0.0
        for test in self.shift_tests:
            test.rise.evidence = test.fall.evidence = 0.0


def _create_change(sample: ZoneSample, baseline: float, phi: float, onset_s: float) -> Change:
    individual_phi = sample.bodies.individual_collectiveness
    is_rise = phi > baseline
    description = "began to move as one" if is_rise else "lost its common direction"
    return Change(
        EventKind.ORDERING if is_rise else EventKind.DISORDERING,
        onset_s,
        before={"collectiveness": baseline},
        after={"collectiveness": phi},
        region=sample.compute_region(individual_phi >= phi if is_rise else individual_phi <= phi),
        summary=f"The crowd {description}: collectiveness went from {baseline:.2f} to {phi:.2f}.",
        features={"signed_phi": phi if is_rise else -phi},
    )
