"""Online statistics for change detection: short-term and long-term baselines, and CUSUM."""

import math
from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, field
from itertools import accumulate

WARM_UP_S = 2.0
"""A baseline is available after this much data."""

MEDIAN_LAG_S = 1.5
"""The newest samples are excluded from the median, so that a change is not its own baseline."""
SAMPLES_PER_WINDOW = 80
SAMPLES_PER_REFRESH = 4

HISTOGRAM_TIME_CONSTANT_S = 1800.0
HISTOGRAM_LOG_BIN_WIDTH = 0.04
MIN_BIN_WEIGHT_S = 1e-3
"""Lighter bins are dropped."""
REFRESH_DIVISOR, MAX_REFRESH_INTERVAL_S = 20, 10.0
"""The quantile is recomputed after `total_s / REFRESH_DIVISOR` seconds, up to the maximum."""


@dataclass(slots=True)
class RollingMedian:
    """The median over the last `window_s` seconds of data."""

    window_s: float
    samples: deque[tuple[float, float]] = field(default_factory=deque)
    """(clock_s, value), oldest first."""
    clock_s: float = 0.0
    """The sum of all `dt_s`. It does not advance while there is no data."""
    refreshed_s: float = 0.0
    level: float | None = None
    """The median; None during warm-up."""

    def add_sample(self, value: float, dt_s: float) -> None:
        """Advance by `dt_s` seconds, and store `value` unless this interval has a sample."""
        self.clock_s += dt_s
        interval_s = self.window_s / SAMPLES_PER_WINDOW
        if self.samples and self.clock_s // interval_s == self.samples[-1][0] // interval_s:
            return
        self.samples.append((self.clock_s, value))
        is_due = self.clock_s - self.refreshed_s >= SAMPLES_PER_REFRESH * interval_s
        if self.level is None or is_due:
            self._refresh_median(MEDIAN_LAG_S)

    def truncate_window(self, duration_s: float) -> None:
        """Keep only the last `duration_s` seconds, and make their median the level."""
        self._drop_samples_before(self.clock_s - duration_s)
        self._refresh_median(0.0)

    def compute_time_beyond(self, threshold: float, level: float) -> float:
        """Return for how many seconds the samples have been past `threshold`, away from `level`."""
        crossed_s = self.clock_s
        for sample_s, value in reversed(self.samples):
            if (value - threshold) * (threshold - level) <= 0:
                break
            crossed_s = sample_s
        return self.clock_s - crossed_s

    def clear(self) -> None:
        """Drop all samples and the level."""
        self.samples.clear()
        self.level = None

    def _drop_samples_before(self, clock_s: float) -> None:
        while self.samples and self.samples[0][0] < clock_s:
            self.samples.popleft()

    def _refresh_median(self, lag_s: float) -> None:
        self.refreshed_s = self.clock_s
        self._drop_samples_before(self.clock_s - self.window_s)
        if not self.samples:
            return
        cutoff_s = max(self.clock_s - lag_s, self.samples[0][0] + WARM_UP_S)
        if cutoff_s <= self.clock_s:
            values = sorted([value for sample_s, value in self.samples if sample_s <= cutoff_s])
            self.level = values[len(values) // 2]


@dataclass(slots=True)
class DecayingQuantile:
    """One `quantile` of a positive value, from an exponentially decaying log-scale histogram."""

    quantile: float
    weights_s: dict[int, float] = field(default_factory=dict)
    """Decayed seconds of data, by bin index."""
    since_refresh_s: float = 0.0
    total_s: float = 0.0
    level: float | None = None
    """The quantile's value; None during warm-up."""

    def add_sample(self, value: float, dt_s: float) -> None:
        """Add `value` with a weight of `dt_s` seconds."""
        index = round(math.log(value) / HISTOGRAM_LOG_BIN_WIDTH)
        self.weights_s[index] = self.weights_s.get(index, 0.0) + dt_s
        self.total_s += dt_s
        self.since_refresh_s += dt_s
        refresh_interval_s = min(self.total_s / REFRESH_DIVISOR, MAX_REFRESH_INTERVAL_S)
        if self.total_s >= WARM_UP_S and self.since_refresh_s >= refresh_interval_s:
            self._refresh_quantile()

    def _refresh_quantile(self) -> None:
        decay = math.exp(-self.since_refresh_s / HISTOGRAM_TIME_CONSTANT_S)
        self.since_refresh_s = 0.0
        self.weights_s = {
            index: weight_s * decay
            for index, weight_s in sorted(self.weights_s.items())
            if weight_s > MIN_BIN_WEIGHT_S
        }
        cumulative_s = list(accumulate(self.weights_s.values()))
        index = list(self.weights_s)[bisect_left(cumulative_s, self.quantile * cumulative_s[-1])]
        self.level = math.exp(index * HISTOGRAM_LOG_BIN_WIDTH)


@dataclass(slots=True)
class Cusum:
    """Page's cumulative sum, weighted by time so that it is independent of the frame rate."""

    evidence: float = 0.0
    """The time integral of the excess over a limit, clamped at zero."""
    onset_s: float = 0.0
    """When `evidence` was last zero: the estimated start of a change."""

    def add_excess(self, excess: float, now_s: float, dt_s: float) -> float:
        """Integrate `excess` over the `dt_s` seconds before `now_s`, and return `evidence`."""
        if not self.evidence:
            self.onset_s = now_s - dt_s
        self.evidence = max(self.evidence + excess * dt_s, 0.0)
        return self.evidence


def compute_alpha(dt_s: float, time_constant_s: float) -> float:
    """Return the weight of a `dt_s` step in an exponential mean with `time_constant_s`."""
    return -math.expm1(-dt_s / time_constant_s)
