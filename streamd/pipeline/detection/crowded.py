"""Detection of density, head count or occupancy that stays above its limit (`crowded`)."""

from dataclasses import dataclass, field
from functools import lru_cache

import cv2
import numpy as np

from streamd.core.arrays import BoolArray
from streamd.core.event import EventKind, Severity
from streamd.core.polygons import Polygon, rasterize_polygons
from streamd.pipeline.detection.sample import Change, Outline, Region, ZoneSample
from streamd.pipeline.detection.threshold import ThresholdMonitor

DEBOUNCE_S = 5.0
COUNT_DEBOUNCE_S = 6.0
"""Longer than the interval between counts in video, so that one wrong count raises nothing."""
HOT_SPOT_EDGE_RATIO = 0.6
"""Cells over the density limit belong to one hot spot if this fraction of it connects them."""
HOT_SPOT_INTERVAL_S = 1.0


@dataclass(slots=True)
class CrowdedDetector:
    """Compare a zone with its limits. Each limit has its own event, so none hides another."""

    warning: ThresholdMonitor = field(default_factory=ThresholdMonitor)
    critical: ThresholdMonitor = field(default_factory=ThresholdMonitor)
    head_count: ThresholdMonitor = field(default_factory=ThresholdMonitor)
    occupancy: ThresholdMonitor = field(default_factory=ThresholdMonitor)
    prior_occupancy: float | None = None

    @property
    def changes(self) -> tuple[Change | None, ...]:
        """The current change of each limit."""
        return (
            self.warning.change,
            self.critical.change,
            self.head_count.change,
            self.occupancy.change,
        )

    def update(self, sample: ZoneSample, outline: Outline) -> None:
        """Process `sample` of the zone with `outline`. A value that is None changes no state."""
        rules = sample.rules
        _update_density(self.critical, sample, outline, rules.density_critical, Severity.CRITICAL)
        # A crowd that is first seen above both limits raises only the critical event.
        if self.warning.change or not self.critical.change:
            _update_density(self.warning, sample, outline, rules.density_warning, Severity.WARNING)
        if (warning := self.warning.change) and self.critical.change:
            # The critical event reports any further rise, so the warning does not escalate too.
            warning.notified_features["density"] = warning.features["density"]
        self._update_head_count(sample, rules.count_limit)
        self._update_occupancy(sample, rules.occupancy_limit)

    def _update_head_count(self, sample: ZoneSample, limit: int | None) -> None:
        people = sample.measurement.people
        if limit is None or people is None:
            return

        def create_change(onset_s: float) -> Change:
            count_text = f"about {people:.0f}" if sample.from_video else f"{people:.0f}"
            summary = f"The zone holds {count_text} people, over its limit of {limit}."
            return Change(EventKind.CROWDED, onset_s, {}, {}, None, summary)

        self.head_count.update(sample, people / limit, COUNT_DEBOUNCE_S, create_change)
        if change := self.head_count.change:
            change.update_peak_features({"people": people})

    def _update_occupancy(self, sample: ZoneSample, limit: float | None) -> None:
        occupancy, prior = sample.measurement.occupancy, self.prior_occupancy
        if limit is None or occupancy is None:
            return

        def create_change(onset_s: float) -> Change:
            before = {} if prior is None else {"occupancy": prior}
            summary = f"People cover {occupancy:.0%} of the zone, over its limit of {limit:.0%}."
            return Change(EventKind.CROWDED, onset_s, before, {}, None, summary)

        self.occupancy.update(sample, occupancy / limit, DEBOUNCE_S, create_change)
        if change := self.occupancy.change:
            change.update_peak_features({"occupancy": occupancy})
            change.after["occupancy"] = change.features["occupancy"]
        elif not self.occupancy.is_pending:
            self.prior_occupancy = occupancy


def _update_density(
    monitor: ThresholdMonitor,
    sample: ZoneSample,
    outline: Outline,
    limit: float,
    severity: Severity,
) -> None:
    density = sample.measurement.peak_density
    if density is None:
        return

    def create_change(onset_s: float) -> Change:
        summary = (
            f"The crowd is packed at {density:.1f} people/m², over the limit of {limit:g}"
            f"{sample.scale_note}."
        )
        _, region = find_hot_spots(sample, outline, limit)
        return Change(EventKind.CROWDED, onset_s, {}, {}, region, summary, severity=severity)

    monitor.update(sample, density / limit, COUNT_DEBOUNCE_S, create_change)
    if change := monitor.change:
        change.update_peak_features({"density": density})
        if change.age_s % HOT_SPOT_INTERVAL_S < sample.dt_s:
            spot_count, region = find_hot_spots(sample, outline, limit)
            if spot_count > change.features.get("hot_spots", 0):
                change.features["hot_spots"], change.region = spot_count, region


def find_hot_spots(sample: ZoneSample, outline: Outline, limit: float) -> tuple[int, Region | None]:
    """Return how many separate areas in `outline` exceed the density `limit`, and their bounds."""
    density_map = sample.frame_measurements.density_map
    if density_map is None:
        return 1, None
    row_count, column_count = density_map.shape
    density_map = density_map * _rasterize_outline(tuple(outline), row_count, column_count)
    rows, columns = np.nonzero(density_map >= min(limit, density_map.max()))
    _, labels = cv2.connectedComponents(
        (density_map >= HOT_SPOT_EDGE_RATIO * limit).astype(np.uint8)
    )
    return len(np.unique(labels[rows, columns])), (
        round(int(columns.min()) / column_count, 3),
        round(int(rows.min()) / row_count, 3),
        round((int(columns.max()) + 1) / column_count, 3),
        round((int(rows.max()) + 1) / row_count, 3),
    )


@lru_cache(maxsize=64)
def _rasterize_outline(outline: Polygon, row_count: int, column_count: int) -> BoolArray:
    if not outline:
        return np.ones((row_count, column_count), np.bool_)
    return rasterize_polygons([outline], row_count, column_count, all_touched=True)
