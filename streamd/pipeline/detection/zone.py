"""The detectors of one zone, and their precedence."""

from copy import deepcopy
from dataclasses import dataclass, field

from streamd.core.event import EventKind
from streamd.pipeline.detection.counterflow import CounterflowDetector
from streamd.pipeline.detection.crowded import CrowdedDetector
from streamd.pipeline.detection.order import OrderChangeDetector, OrderPhase
from streamd.pipeline.detection.recurrence import RecurrenceFilter
from streamd.pipeline.detection.registry import EventRegistry
from streamd.pipeline.detection.reporting import ChangeReporter
from streamd.pipeline.detection.rules import ZoneRules
from streamd.pipeline.detection.sample import Change, Outline, Region, ZoneSample
from streamd.pipeline.detection.stall import StallDetector, StallPhase
from streamd.pipeline.detection.surge import SurgeDetector, SurgePhase
from streamd.pipeline.detection.turbulence import TurbulenceDetector

PENDING_SURGE_DEFER_S, PENDING_STALL_DEFER_S = 1.5, 20.0
"""How long a change of Φ is withheld while it may be part of a surge, or of a jam."""
OPEN_EVENT_DEFER_S = 10.0
"""How long it is withheld while one of those is open, since it may be that event's end."""
ONSET_DURATION_S = 20.0
"""For this long after a surge or a jam is detected, a change of Φ is part of it."""
OTHER_MOTION_TTL_S = 30.0
"""How long the baselines of a zone's motion that is not people outlast that motion."""


@dataclass(slots=True)
class ZoneMonitor:
    """Run one zone's detectors, and report their changes."""

    name: str
    outline: Outline
    surge: SurgeDetector = field(default_factory=SurgeDetector)
    stall: StallDetector = field(default_factory=StallDetector)
    order: OrderChangeDetector = field(default_factory=OrderChangeDetector)
    crowded: CrowdedDetector = field(default_factory=CrowdedDetector)
    turbulence: TurbulenceDetector = field(default_factory=TurbulenceDetector)
    counterflow: CounterflowDetector = field(default_factory=CounterflowDetector)
    suppressed_surge: SurgeDetector | None = None
    """Examines all motion while some is not people, to record the surges that it would raise."""
    other_motion_age_s: float = 0.0
    """The time since the zone last had motion that is not people."""
    recurrence: RecurrenceFilter = field(default_factory=RecurrenceFilter)

    @property
    def changes(self) -> tuple[Change | None, ...]:
        """The current change of each detector."""
        suppressed = self.suppressed_surge.change if self.suppressed_surge else None
        return (
            self.surge.change,
            self.stall.change,
            self.order.change,
            *self.crowded.changes,
            self.turbulence.monitor.change,
            self.counterflow.monitor.change,
            suppressed if suppressed and suppressed.suppressed_reason else None,
        )

    def update(
        self, sample: ZoneSample, slow_sample: ZoneSample | None, registry: EventRegistry
    ) -> None:
        """Process `sample`, and record in `registry` the changes of the kinds that are enabled.

        Only `surge` needs every sample. The other detectors run when there is a `slow_sample`,
        which is `sample` with the `dt_s` since the previous one. A jam is not learned as the surge
        baseline, nor a run as the free speed.
        """
        previous_changes = self.changes
        self.surge.update(sample, is_jammed=self.stall.phase is StallPhase.JAMMED)
        if slow_sample:
            self.stall.update(slow_sample, is_running=self.surge.phase is SurgePhase.RUNNING)
            self._update_order(slow_sample)
            self._update_suppressed_surge(slow_sample)
            self.crowded.update(slow_sample, self.outline)
            self.turbulence.update(slow_sample, self.outline)
            self.counterflow.update(slow_sample)
        changes = self.changes
        if not (any(previous_changes) or any(changes)):
            return
        reporter = ChangeReporter(sample, registry, self.recurrence, self._compute_bounding_box())
        for previous, change in zip(previous_changes, changes, strict=True):
            if previous and previous is not change:
                reporter.close_change(previous)
            if change and change.kind in sample.rules.kinds:
                reporter.report_change(change)

    def drop_changes_without_limit(self, rules: ZoneRules) -> list[Change]:
        """Drop and return the current changes whose optional limit `rules` no longer has."""
        changes = []
        for monitor, limit in (
            (self.crowded.head_count, rules.count_limit),
            (self.crowded.occupancy, rules.occupancy_limit),
            (self.counterflow.monitor, rules.allowed_heading_deg),
        ):
            if monitor.change and limit is None:
                changes.append(monitor.change)
                monitor.change = None
        return changes

    def handle_gap(self) -> None:
        """Drop the short-term baselines on which no current change depends."""
        self.order.handle_gap()
        self.stall.handle_gap()

    def _update_order(self, sample: ZoneSample) -> None:
        """Apply the precedence between detectors, so that one change in a crowd makes one event.

        1. A run or a jam also moves Φ. Order changes are dropped while one starts, ends or changes
           its speed, and deferred while one is pending or steady. A disabled kind does neither.
        2. A slowdown that was reported as `disordering` needs more evidence to be a jam too.
        """
        kinds, defer_s = sample.rules.kinds, 0.0
        for change in (self.surge.change, self.stall.change):
            if change and change.kind in kinds:
                is_in_transition = change.age_s < ONSET_DURATION_S or change.below_threshold_s
                if is_in_transition or self.stall.is_speed_changing:
                    self.order.reset_baselines()
                    return
                defer_s = OPEN_EVENT_DEFER_S
        if EventKind.SURGE in kinds and self.surge.phase is SurgePhase.PENDING:
            defer_s = max(defer_s, PENDING_SURGE_DEFER_S)
        if EventKind.STALL in kinds and self.stall.phase is StallPhase.PENDING:
            defer_s = max(defer_s, PENDING_STALL_DEFER_S)
        was_changing = self.order.phase is OrderPhase.CHANGING
        self.order.update(sample, defer_s)

        change = self.order.change
        if not was_changing and change and change.kind is EventKind.DISORDERING:
            self.stall.handle_disordering()

    def _update_suppressed_surge(self, sample: ZoneSample) -> None:
        has_other_motion, detector = sample.other_mask.any(), self.suppressed_surge
        if detector is None:
            if not has_other_motion:
                return
            detector = self.suppressed_surge = deepcopy(self.surge)
            detector.change = None
        self.other_motion_age_s = 0.0 if has_other_motion else self.other_motion_age_s + sample.dt_s
        if self.other_motion_age_s > OTHER_MOTION_TTL_S:
            self.suppressed_surge = None
            return
        detector.update(sample.select_all_motion(), is_jammed=self.stall.phase is StallPhase.JAMMED)
        change = detector.change
        if not change or change.suppressed_reason or self.surge.phase is not SurgePhase.IDLE:
            return
        is_fast = sample.bodies.speeds >= detector.smoothed_speed
        if (is_fast & sample.other_mask).sum() > (is_fast & sample.person_mask).sum():
            is_person = sample.bodies.is_person
            is_recognized = is_person is None or is_person[is_fast & sample.other_mask].mean() > 0.5
            change.suppressed_reason = (
                "the motion is that of one rigid object, such as a vehicle"
                if is_recognized
                else "no people are recognized where the motion is"
            )
            change.summary = f"Fast motion raised no alarm, because {change.suppressed_reason}."

    def _compute_bounding_box(self) -> Region:
        xs, ys = zip(*self.outline or [(0.0, 0.0), (1.0, 1.0)], strict=True)
        return min(xs), min(ys), max(xs), max(ys)
