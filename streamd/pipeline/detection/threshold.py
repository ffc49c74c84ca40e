"""Debouncing and hysteresis for a value that is compared with an absolute limit."""

from collections.abc import Callable
from dataclasses import dataclass, field

from streamd.pipeline.detection.sample import Change, ZoneSample
from streamd.pipeline.detection.statistics import Cusum

CLEAR_RATIO = 0.9
"""Hysteresis: a change clears below this fraction of its limit."""
CLEAR_DELAY_S = 5.0


@dataclass(slots=True)
class ThresholdMonitor:
    """Hold a Change while the ratio of a value to its limit is above 1. It has no baseline."""

    cusum: Cusum = field(default_factory=Cusum)
    change: Change | None = None

    @property
    def is_pending(self) -> bool:
        """Whether the limit has been exceeded, but not yet for the debounce time."""
        return self.cusum.evidence > 0

    def update(
        self,
        sample: ZoneSample,
        ratio: float,
        debounce_s: float,
        create_change: Callable[[float], Change],
        clear_delay_s: float = CLEAR_DELAY_S,
    ) -> None:
        """Call `create_change(onset_s)` once `ratio` has exceeded 1 for a net `debounce_s`."""
        if self.change:
            is_exceeded = ratio > CLEAR_RATIO
            if not self.change.update_and_check_active(is_exceeded, sample.dt_s, clear_delay_s):
                self.change = None
        elif self.cusum.add_excess(compute_vote(ratio), sample.time_s, sample.dt_s) >= debounce_s:
            self.change = create_change(self.cusum.onset_s)
            self.cusum = Cusum()


def compute_vote(ratio: float) -> float:
    """Return the evidence per second that a `ratio` to a limit adds toward its debounce time."""
    return 1.0 if ratio > 1 else -1.0
