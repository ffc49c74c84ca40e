"""Per-camera counters since the daemon started. A worker reports copies of them."""

from bisect import bisect_left
from collections import Counter, defaultdict
from functools import cache, partial
from itertools import accumulate

from streamd.core.event import EventKind, Severity
from streamd.pipeline.pipeline import PipelineResult
from streamd.video.decoding.live import ReceivedPacket

COLLECTIVENESS_BOUNDS = tuple(index / 20 for index in range(1, 21))
DELAY_BOUNDS_S = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1.0, 2.5, 5.0)


class Histogram:
    """A histogram with bucket upper `bounds`, for one writer and so without a per-frame lock."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        """Add `value` to its bucket and to `total`."""
        self._counts[bisect_left(self._bounds, value)] += 1
        self.total += value

    def get_cumulative_buckets(self) -> list[tuple[str, int]]:
        """Return (upper bound, cumulative count) pairs in Prometheus' form."""
        return list(zip(_format_bounds(self._bounds), accumulate(self._counts), strict=True))


@cache
def _format_bounds(bounds: tuple[float, ...]) -> tuple[str, ...]:
    return *map(str, bounds), "+Inf"


class CameraCounters:
    """Frame counts by outcome, CPU time, histograms and event counts of one camera."""

    def __init__(self) -> None:
        self.queued = 0
        self.decoded = 0
        self.analyzed = 0
        self.repeated = 0
        self.skipped = 0
        """Frames that were dequeued too late to be analyzed."""
        self.discarded = 0
        """Frames that the full queue rejected. Written by the reader thread."""
        self.undecodable = 0
        """Frames that were corrupt or preceded the first keyframe."""
        self.reconnects = 0
        self.failures = 0
        self.cpu_s = 0.0
        self.analysis_ratio: float | None = None
        """The fraction of recent frames that were not dropped; None if there were no frames."""
        self.cpu_cores = 0.0
        self.queued_per_s = self.decoded_per_s = 0.0
        self._previous_totals = (0.0, 0, 0, 0, 0)
        self.delay_histogram = Histogram(DELAY_BOUNDS_S)
        self.collectiveness: defaultdict[str, Histogram] = defaultdict(
            partial(Histogram, COLLECTIVENESS_BOUNDS)
        )
        self.events: Counter[tuple[str, EventKind]] = Counter()
        self.routine_events: Counter[tuple[str, EventKind]] = Counter()
        self.suppressed_events: Counter[str] = Counter()

    @property
    def dropped(self) -> int:
        """The number of frames lost to overload."""
        return self.skipped + self.discarded

    def add_cpu_time(self, cpu_s: float) -> None:
        """Add `cpu_s` seconds of worker CPU time."""
        self.cpu_s += cpu_s

    def update_rates(self, elapsed_s: float) -> None:
        """Recompute the rates over the `elapsed_s` seconds since the previous call."""
        totals = (
            self.cpu_s,
            self.analyzed + self.repeated,
            self.dropped,
            self.queued,
            self.decoded,
        )
        deltas = [new - old for new, old in zip(totals, self._previous_totals, strict=True)]
        cpu_s, processed, dropped, queued, decoded = deltas
        self._previous_totals = totals
        self.cpu_cores = cpu_s / elapsed_s
        self.queued_per_s, self.decoded_per_s = queued / elapsed_s, decoded / elapsed_s
        self.analysis_ratio = processed / (processed + dropped) if processed + dropped else None

    def record_analyzed_frame(self, packet: ReceivedPacket, measured_s: float) -> None:
        """Count a frame of `packet` whose measurement finished at monotonic time `measured_s`."""
        self.analyzed += 1
        self.delay_histogram.observe(measured_s - packet.arrival_s)

    def record_result(self, result: PipelineResult) -> None:
        """Add the collectiveness values and the new events of `result`."""
        for measurement in result.frame_measurements.measurements:
            if measurement.collectiveness is not None:
                self.collectiveness[measurement.zone].observe(min(measurement.collectiveness, 1.0))
        for event in result.events:
            if event.revision == 0:
                self.events[event.zone, event.kind] += 1
                self.routine_events[event.zone, event.kind] += event.severity is Severity.ROUTINE
                self.suppressed_events[event.zone] += event.suppressed_reason is not None
