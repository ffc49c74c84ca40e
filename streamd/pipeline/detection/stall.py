"""Detection of congestion in a dense flow (`stall`)."""

from dataclasses import dataclass, field
from enum import Enum, auto

from streamd.core.event import EventKind
from streamd.core.points import SpeedUnit
from streamd.core.status import MeasurementStatus
from streamd.pipeline.detection.sample import Change, ZoneSample
from streamd.pipeline.detection.sensitivity import SensitivitySweep
from streamd.pipeline.detection.speeds import SPEED_THRESHOLDS, compute_axial_alignment
from streamd.pipeline.detection.statistics import Cusum, DecayingQuantile, compute_alpha

# What counts as a dense flow.
MIN_DENSE_COUNT = 20
MIN_LEARNING_COUNT = MIN_DENSE_COUNT / 2
MIN_COUNTED_PEOPLE = MIN_DENSE_COUNT / 2
"""With fewer, the occupancy is that of weather or shadows, not of people who have stopped."""
MIN_FLOW_COLLECTIVENESS, MIN_FLOW_AXIAL_ALIGNMENT = 0.45, 0.5
"""A flow is collective, or runs along one axis: in a two-way corridor Φ is as low as 0.3."""
MIN_PACKED_DENSITY = 2.0
"""In people/m². A crowd this dense on average counts as a flow whatever its headings are."""
MIN_JAM_PEAK_DENSITY = 3.0
"""In people/m². A crowd that is locally this dense has not thinned out, however many have left."""
MAX_SCATTERED_PEAK_DENSITY = 0.5
"""In people/m². Under this, even the closest people are about a meter from anyone else."""
MIN_FLOW_SPEED_RATIO = 0.5
"""Of the standing speed, since a packed crowd flows at a shuffle."""
MAX_FLOW_SCORE = 1.5
FLOW_REFERENCE_TTL_S = 120.0
"""The time does not run while the crowd remains in view and is slow."""
RUN_SPEED_FRACTION = 0.85
"""A median speed above this fraction of `absolute_run` is not learned as the free speed."""
RUN_HOLD_OFF_S = 5.0
"""Nor is the deceleration during this time after a run."""
SETTLED_FRACTION = 0.8
"""Nothing is learned while the smoothed count is under this fraction of the current one."""
FREE_SPEED_QUANTILE = 0.9
"""High, so that the free speed does not follow a slowly forming jam down."""
OCCUPANCY_PER_PERSON_QUANTILE = 0.5

# Exponential smoothing.
FAST_TIME_CONSTANT_S = 1.0
SLOW_TIME_CONSTANT_S = 15.0
FLOW_SCORE_TIME_CONSTANT_S = 2.0

# Speed limits. Ratios are relative to the free speed.
HALTED_SPEED_RATIO, JAMMED_SPEED_RATIO, SLOWING_SPEED_RATIO = 0.15, 0.43, 0.75
PACKED_JAMMED_SPEED_RATIO = 0.48
"""Replaces JAMMED_SPEED_RATIO above MIN_JAM_PEAK_DENSITY, where the density confirms the jam."""
PENDING_SPEED_RATIO = JAMMED_SPEED_RATIO + 0.1
STANDSTILL_SPEED_RATIO = 0.1
"""Below this, the summary reports a standstill."""
MAX_JAMMED_SPEED_M_PER_S = 0.6

# Person counts. Fractions are relative to the reference flow's count.
MIN_RETAINED_FRACTION = 0.85
"""A flow that keeps fewer people is thinning out, not jamming."""
COUNT_DROP_FRACTION = 0.75
"""With fewer moving bodies, people who have stopped are estimated from the occupancy."""
OCCUPANCY_TOLERANCE = 0.25
"""The fraction of the moving count that is subtracted from that estimate, since it is noisy."""
DRAINED_FRACTION = 0.5

# Evidence: the deficit of the speed ratio, integrated over seconds.
EVIDENCE_THRESHOLD_S = 0.25
MAX_EXCESS = 0.1

# Clearing. Factors multiply the speed limit of a jam.
CLEAR_SPEED_FACTOR = 1.4
DRAINED_CLEAR_SPEED_FACTOR = 0.8
"""Applies once most people have left, since the rest may be strolling."""
CLEAR_DELAY_S = 5.0


class StallPhase(Enum):
    """The state of a StallDetector."""

    IDLE = auto()
    PENDING = auto()
    """A flow has slowed without thinning out, and may be about to jam."""
    JAMMED = auto()


@dataclass(slots=True)
class FreeFlowReference:
    """The zone's state when it last carried a flow at close to its free speed."""

    time_s: float
    speed: float
    person_count: float
    age_s: float = 0.0
    is_disordered: bool = False
    """It lost its speed and its direction in one change, which was raised as `disordering`."""
    is_run: bool = False
    """People were running, so a slowdown to walking speed is no jam."""


@dataclass(slots=True)
class StallDetector:
    """Run a CUSUM on the ratio of the median speed to the free speed, while the count holds."""

    free_speed: DecayingQuantile = field(
        default_factory=lambda: DecayingQuantile(FREE_SPEED_QUANTILE)
    )
    occupancy_per_person: DecayingQuantile = field(
        default_factory=lambda: DecayingQuantile(OCCUPANCY_PER_PERSON_QUANTILE)
    )
    reference: FreeFlowReference | None = None
    cusum: Cusum = field(default_factory=Cusum)
    smoothed_speed: float = 0.0
    latest_speed: float = 0.0
    lagging_speed: float = 0.0
    """The median speed, smoothed with SLOW_TIME_CONSTANT_S."""
    person_count: float = 0.0
    """Smoothed, and including people who have stopped."""
    flow_score: float = 1.0
    """1 or more while the motion is collective or axial enough to be a flow."""
    hold_off_s: float = 0.0
    """The time until the free speed is learned again after a run."""
    sweep: SensitivitySweep = field(default_factory=SensitivitySweep)
    change: Change | None = None

    @property
    def phase(self) -> StallPhase:
        """The state after the latest sample."""
        if self.change:
            return StallPhase.JAMMED
        reference = self.reference
        if not reference or not self._has_retained_crowd(reference):
            return StallPhase.IDLE
        is_slowing = self.smoothed_speed < max(
            SLOWING_SPEED_RATIO * self.lagging_speed, PENDING_SPEED_RATIO * reference.speed
        )
        is_halted = self.latest_speed < HALTED_SPEED_RATIO * reference.speed
        return StallPhase.PENDING if is_slowing or is_halted else StallPhase.IDLE

    @property
    def is_speed_changing(self) -> bool:
        """Whether the median speed differs markedly from its recent mean."""
        slower, faster = sorted((self.smoothed_speed, self.lagging_speed))
        return slower < SLOWING_SPEED_RATIO * faster

    def handle_disordering(self) -> None:
        """Attribute a current slowdown to a `disordering` change that has just started."""
        if self.reference and self.latest_speed < SLOWING_SPEED_RATIO * self.reference.speed:
            self.reference.is_disordered = True

    def handle_gap(self) -> None:
        """Drop the reference flow after a long gap in the data, unless a jam depends on it."""
        if not self.change:
            self.reference = None

    def update(self, sample: ZoneSample, is_running: bool) -> None:
        """Process `sample`. The free speed is not learned while `is_running`."""
        if sample.has_vehicle:
            return
        speed, person_count = self._estimate_speed_and_count(sample)
        self._update_smoothing(speed, person_count, sample.dt_s)
        sensitivity = sample.rules.sensitivities[EventKind.STALL]

        def compute_excess(step: float) -> float:
            return self._compute_excess(sample, person_count, step)

        if self.change and self.reference:
            higher_speed = max(speed, self.smoothed_speed)
            self._update_change(self.change, self.reference, sample, higher_speed)
        else:
            self._age_reference(sample)
            self._update_reference(sample, is_running)
            self.cusum.add_excess(compute_excess(sensitivity), sample.time_s, sample.dt_s)
            if self.reference and self.cusum.evidence >= EVIDENCE_THRESHOLD_S:
                self.change, self.cusum = self._create_change(self.reference, sample), Cusum()
        self.sweep.update(
            self.change,
            self.cusum.evidence > 0,
            lambda step: compute_excess(step) / EVIDENCE_THRESHOLD_S,
            sensitivity,
            sample.dt_s,
        )

    def _compute_excess(self, sample: ZoneSample, person_count: float, sensitivity: float) -> float:
        reference = self.reference
        if not (
            reference and person_count >= MIN_DENSE_COUNT and self._has_retained_crowd(reference)
        ):
            return -MAX_EXCESS
        limit = _compute_jam_ratio(sample, reference.speed, sensitivity)
        has_accumulated = MIN_RETAINED_FRACTION * self.person_count >= reference.person_count
        # A crowd that mills about, or that has stopped running, is slow too, but is not packed.
        is_ambiguous = reference.is_run or (reference.is_disordered and not has_accumulated)
        if is_ambiguous and (sample.measurement.peak_density or 0.0) < MIN_PACKED_DENSITY:
            limit = min(limit, HALTED_SPEED_RATIO)
        return min(limit - self.smoothed_speed / reference.speed, MAX_EXCESS)

    def _has_retained_crowd(self, reference: FreeFlowReference) -> bool:
        return self.person_count >= MIN_RETAINED_FRACTION * reference.person_count

    def _is_slowed(self, reference: FreeFlowReference) -> bool:
        """Return whether the crowd of a walking `reference` is still in view, but slower."""
        return (
            not (reference.is_run or reference.is_disordered)
            and self.person_count >= MIN_DENSE_COUNT
            and self._has_retained_crowd(reference)
            and self.smoothed_speed < SLOWING_SPEED_RATIO * reference.speed
        )

    def _age_reference(self, sample: ZoneSample) -> None:
        if not (reference := self.reference):
            return
        if _has_jam_density(sample):
            reference.person_count = min(reference.person_count, self.person_count)
        if not self._is_slowed(reference):
            reference.age_s += sample.dt_s
            if reference.age_s > FLOW_REFERENCE_TTL_S and not self.cusum.evidence:
                self.reference = None

    def _estimate_speed_and_count(self, sample: ZoneSample) -> tuple[float, float]:
        """Return the median speed and the person count, including people who have stopped."""
        moving_count, occupancy = len(sample.sorted_speeds), sample.measurement.occupancy
        person_count, people = float(moving_count), sample.measurement.people
        count_dropped = self.change or (
            self.reference and moving_count < COUNT_DROP_FRACTION * self.reference.person_count
        )
        is_counted = people is None or people >= MIN_COUNTED_PEOPLE
        if occupancy and self.occupancy_per_person.level and count_dropped and is_counted:
            present_count = occupancy / self.occupancy_per_person.level
            person_count = max(person_count, present_count - OCCUPANCY_TOLERANCE * moving_count)
        elif sample.measurement.status is MeasurementStatus.STANDING and not _is_scattered(sample):
            person_count = max(person_count, self.person_count)
        if moving_count <= person_count / 2:
            return 0.0, person_count
        return float(sample.sorted_speeds[int(moving_count - person_count / 2)]), person_count

    def _update_smoothing(self, speed: float, person_count: float, dt_s: float) -> None:
        self.latest_speed = speed
        alpha = compute_alpha(dt_s, FAST_TIME_CONSTANT_S)
        if person_count:
            speed_alpha = alpha if self.person_count >= 1 else 1.0
            self.smoothed_speed += (speed - self.smoothed_speed) * speed_alpha
            lagging_alpha = compute_alpha(dt_s, SLOW_TIME_CONSTANT_S)
            self.lagging_speed += (speed - self.lagging_speed) * lagging_alpha
        self.person_count += (person_count - self.person_count) * alpha

    def _update_reference(self, sample: ZoneSample, is_running: bool) -> None:
        measurement, moving_count, dt_s = sample.measurement, len(sample.sorted_speeds), sample.dt_s
        thresholds = SPEED_THRESHOLDS[sample.frame_measurements.speed_unit]
        is_crowd = moving_count >= MIN_LEARNING_COUNT
        is_run = is_crowd and 0 < RUN_SPEED_FRACTION * thresholds.absolute_run < self.smoothed_speed
        self.hold_off_s = RUN_HOLD_OFF_S if is_run else max(self.hold_off_s - dt_s, 0.0)
        # The first second's speeds rest on a body size that has not converged yet.
        if (
            not is_crowd
            or self.cusum.evidence
            or self.person_count < SETTLED_FRACTION * moving_count
        ):
            return
        if self.smoothed_speed <= MIN_FLOW_SPEED_RATIO * thresholds.standing:
            return
        # A slowdown is never learned, so that the free speed cannot follow it down.
        if not (
            is_running or self.hold_off_s or (self.reference and self._is_slowed(self.reference))
        ):
            self.free_speed.add_sample(self.smoothed_speed, dt_s)
        flow_score = max(
            (measurement.collectiveness or 0.0) / MIN_FLOW_COLLECTIVENESS,
            compute_axial_alignment(sample) / MIN_FLOW_AXIAL_ALIGNMENT,
            (measurement.density or 0.0) / MIN_PACKED_DENSITY,
        )
        alpha = compute_alpha(dt_s, FLOW_SCORE_TIME_CONSTANT_S)
        self.flow_score += (min(flow_score, MAX_FLOW_SCORE) - self.flow_score) * alpha
        free_speed = self.free_speed.level or (thresholds.run if is_run else None)
        if not free_speed or self.smoothed_speed < SLOWING_SPEED_RATIO * free_speed:
            return
        if measurement.occupancy:
            self.occupancy_per_person.add_sample(measurement.occupancy / moving_count, dt_s)
        if self.flow_score >= 1:
            previous = self.reference
            # The count lags, so that people who remain after a flow ends are not taken for a jam.
            count = previous.person_count if previous else self.person_count
            count += (self.person_count - count) * compute_alpha(dt_s, SLOW_TIME_CONSTANT_S)
            is_slow = self.latest_speed < SLOWING_SPEED_RATIO * free_speed
            self.reference = FreeFlowReference(
                sample.time_s,
                free_speed,
                count,
                is_disordered=bool(previous and previous.is_disordered and is_slow),
                is_run=not self.free_speed.level,
            )

    def _update_change(
        self, change: Change, reference: FreeFlowReference, sample: ZoneSample, speed: float
    ) -> None:
        is_drained = self.person_count < reference.person_count * DRAINED_FRACTION
        factor = DRAINED_CLEAR_SPEED_FACTOR if is_drained else CLEAR_SPEED_FACTOR
        sensitivity = sample.rules.sensitivities[EventKind.STALL]
        jam_speed = _compute_jam_ratio(sample, reference.speed, sensitivity) * reference.speed
        is_slow = speed < factor * jam_speed
        min_count = min(reference.person_count, MIN_DENSE_COUNT) * DRAINED_FRACTION
        is_jammed = is_slow and self.person_count >= min_count
        if not change.update_and_check_active(is_jammed, sample.dt_s, CLEAR_DELAY_S):
            self.change = self.reference = None
        elif is_jammed:
            change.after["speed"] = min(change.after["speed"], self.smoothed_speed)
            change.after["bodies"] = max(change.after["bodies"], self.person_count)
            self._record_features(change, reference, sample)

    def _create_change(self, reference: FreeFlowReference, sample: ZoneSample) -> Change:
        ratio = self.smoothed_speed / reference.speed
        is_standstill = ratio < STANDSTILL_SPEED_RATIO
        speed_text = "a standstill" if is_standstill else f"{ratio:.0%} of its usual speed"
        clear_speed = CLEAR_SPEED_FACTOR * JAMMED_SPEED_RATIO * reference.speed
        change = Change(
            EventKind.STALL,
            reference.time_s,
            before={"speed": reference.speed, "bodies": reference.person_count},
            after={"speed": self.smoothed_speed, "bodies": self.person_count},
            region=sample.compute_region(sample.bodies.speeds < clear_speed),
            summary=f"A dense flow has jammed, slowing to {speed_text}.",
        )
        self._record_features(change, reference, sample)
        return change

    def _record_features(
        self, change: Change, reference: FreeFlowReference, sample: ZoneSample
    ) -> None:
        is_halted = self.smoothed_speed < STANDSTILL_SPEED_RATIO * reference.speed
        change.update_peak_features({"halted": float(is_halted)})
        change.record_extent(sample, self.person_count)


def _has_jam_density(sample: ZoneSample) -> bool:
    return (sample.measurement.peak_density or 0.0) >= MIN_JAM_PEAK_DENSITY


def _is_scattered(sample: ZoneSample) -> bool:
    """Return whether the people are too far apart for a jam, as when noise hides their tracks."""
    peak_density = sample.measurement.peak_density
    return peak_density is not None and peak_density < MAX_SCATTERED_PEAK_DENSITY


def _compute_jam_ratio(sample: ZoneSample, free_speed: float, sensitivity: float) -> float:
    """Return the fraction of `free_speed` below which a flow is jammed."""
    base_ratio = PACKED_JAMMED_SPEED_RATIO if _has_jam_density(sample) else JAMMED_SPEED_RATIO
    ratio: float = base_ratio ** (sensitivity**-0.5)
    if sample.frame_measurements.speed_unit is SpeedUnit.METERS:
        return ratio * min(1.0, MAX_JAMMED_SPEED_M_PER_S / (base_ratio * free_speed))
    return ratio
