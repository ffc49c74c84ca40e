"""A steady clock for the cameras, and its offset from the system clock.

Packets, clips and pipelines are timed by the steady clock, so a step of the system clock changes no
interval and no baseline. The offset is added to each result as it leaves the pipeline.
"""

import logging
import time

logger = logging.getLogger(__name__)

MIN_STEP_S = 1.0
"""Smaller steps of the system clock accumulate until their sum exceeds this."""
_MAX_READ_DURATION_S = 0.1
_EPOCH_S = time.time() - time.monotonic()


def to_steady_time(monotonic_s: float) -> float:
    """Convert `monotonic_s` to steady time, which equals Unix time until the system clock steps."""
    return monotonic_s + _EPOCH_S


class ClockMonitor:
    """Detects steps of the system clock."""

    def __init__(self) -> None:
        self.offset_s = 0.0
        """Unix time minus steady time."""
        self.step_counts = {"forward": 0, "backward": 0}

    def update(self) -> bool:
        """Compare the two clocks, and return whether the system clock has stepped."""
        before_s, unix_s, after_s = time.monotonic(), time.time(), time.monotonic()
        step_s = unix_s - to_steady_time(before_s) - self.offset_s
        # A preemption between the readings would look like a step.
        if abs(step_s) > MIN_STEP_S and after_s - before_s < _MAX_READ_DURATION_S:
            self.offset_s += step_s
            self.step_counts["forward" if step_s > 0 else "backward"] += 1
            logger.warning("The system clock stepped", extra={"seconds": round(step_s, 1)})
            return True
        return False
