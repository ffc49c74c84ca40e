"""The lowest sensitivity at which a change would still have been detected."""

from collections.abc import Callable
from dataclasses import dataclass, field

from streamd.pipeline.detection.sample import Change

SENSITIVITY_STEPS = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8)
"""The sensitivities that are evaluated, and that tuning offers."""


@dataclass(slots=True)
class SensitivitySweep:
    """Run a detector's CUSUM at each of SENSITIVITY_STEPS, during one change and its lead-up."""

    evidence_by_step: list[float] = field(default_factory=list)
    min_sensitivity: float | None = None
    """The lowest sensitivity whose evidence has reached the threshold."""

    def update(
        self,
        change: Change | None,
        is_pending: bool,
        compute_rate: Callable[[float], float],
        sensitivity: float,
        dt_s: float,
    ) -> None:
        """Advance by `dt_s` at each step below `sensitivity`, and set `change.min_sensitivity`.

        `compute_rate(step)` is the evidence per second, as a fraction of the detector's threshold.
        All evidence is dropped while there is no `change` and none `is_pending`.
        """
        if not (change or is_pending):
            self.evidence_by_step.clear()
            self.min_sensitivity = None
            return
        self.evidence_by_step = self.evidence_by_step or [0.0] * len(SENSITIVITY_STEPS)
        for index, step in enumerate(SENSITIVITY_STEPS):
            if step >= (self.min_sensitivity or sensitivity):
                break
            evidence = max(self.evidence_by_step[index] + compute_rate(step) * dt_s, 0.0)
            self.evidence_by_step[index] = evidence
            if evidence >= 1:
                self.min_sensitivity = step
        if change:
            change.min_sensitivity = self.min_sensitivity or sensitivity
