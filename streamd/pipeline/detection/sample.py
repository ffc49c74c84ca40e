"""The input and the output of a zone's detectors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamd.core.arrays import BoolArray, FloatArray
from streamd.core.event import EventKind, Severity
from streamd.core.measurement import FrameMeasurements, Measurement, MovingBodies
from streamd.pipeline.detection.rules import ZoneRules

type Outline = list[tuple[float, float]]
"""A zone's polygon; empty for the full-frame zone."""
type Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the image."""

REGION_QUANTILES = (0.04, 0.96)
"""The quantiles of the positions that bound a region, which excludes outliers."""
REGION_PADDING = 0.02
"""In fractions of the image."""


class ZoneSample(NamedTuple):
    """One zone at one detector tick."""

    frame_measurements: FrameMeasurements
    earlier_bodies: Sequence[MovingBodies]
    """The moving bodies of the full frame, about one to three seconds ago."""
    measurement: Measurement
    dt_s: float
    rules: ZoneRules
    person_mask: BoolArray
    """The frame's moving bodies that are in the zone and are attributed to people."""
    other_mask: BoolArray
    """Those in the zone that are not: weather, shadows or a vehicle."""
    sorted_speeds: FloatArray
    """The speeds of those bodies, ascending."""
    has_vehicle: bool
    """A rigid object that is faster than walking makes `measurement` unusable."""
    has_rigid_object: bool
    """A rigid object of any speed does. A slow one may also be people in step."""

    @property
    def time_s(self) -> float:
        """The time of the frame."""
        return self.frame_measurements.time_s

    @property
    def bodies(self) -> MovingBodies:
        """The moving bodies of the full frame, which `person_mask` indexes."""
        return self.frame_measurements.moving_bodies

    @property
    def from_video(self) -> bool:
        """Whether the bodies are grouped keypoints, not individuals."""
        return self.frame_measurements.from_video

    @property
    def median_speed(self) -> float:
        """The median of `sorted_speeds`, or 0 if it is empty."""
        count = len(self.sorted_speeds)
        return float(self.sorted_speeds[count // 2]) if count else 0.0

    @property
    def scale_note(self) -> str:
        """The text that a summary in meters ends with."""
        return " (the scale is estimated, not calibrated)" * self.measurement.scale_estimated

    def select_all_motion(self) -> ZoneSample:
        """Return this sample as it would be if all of the zone's bodies were people."""
        if not self.other_mask.any():
            return self
        mask = self.person_mask | self.other_mask
        return self._replace(person_mask=mask, sorted_speeds=np.sort(self.bodies.speeds[mask]))

    def compute_region(self, mask: BoolArray) -> Region | None:
        """Return the bounding box of the zone's people that `mask` selects, or None if none."""
        positions = self.bodies.image_positions[self.person_mask & mask]
        if not len(positions):
            return None
        minimum, maximum = np.quantile(positions, REGION_QUANTILES, axis=0)
        box = np.append(minimum - REGION_PADDING, maximum + REGION_PADDING).clip(0, 1).round(3)
        return float(box[0]), float(box[1]), float(box[2]), float(box[3])


@dataclass(slots=True)
class Change:
    """A departure from a baseline or a limit. Its detector keeps it until it has cleared."""

    kind: EventKind
    onset_s: float
    before: dict[str, float]
    after: dict[str, float]
    region: Region | None
    summary: str
    features: dict[str, float] = field(default_factory=dict)
    """Peak magnitudes, for routines, escalation and tuning. The keys are stored."""
    below_threshold_s: float = 0.0
    """For how long the condition has been false."""
    age_s: float = 0.0
    severity: Severity | None = None
    """Replaces the severity of `kind`."""
    suppressed_reason: str | None = None
    min_sensitivity: float | None = None
    event_id: str | None = None
    notified_features: dict[str, float] = field(default_factory=dict)
    notified_age_s: float = 0.0
    """`features` and `age_s` when the event was opened or last escalated."""

    def update_and_check_active(
        self, condition_met: bool, dt_s: float, clear_delay_s: float
    ) -> bool:
        """Advance by `dt_s`; return False once `condition_met` is false for `clear_delay_s`."""
        self.age_s += dt_s
        self.below_threshold_s = 0.0 if condition_met else self.below_threshold_s + dt_s
        return self.below_threshold_s < clear_delay_s

    def record_extent(self, sample: ZoneSample, person_count: float) -> None:
        """Update the features that every routine is compared by: people, duration and density."""
        self.update_peak_features({"people": person_count, "duration_s": self.age_s})
        if (density := sample.measurement.peak_density) is not None:
            self.update_peak_features({"density": density})

    def update_peak_features(self, features: dict[str, float]) -> None:
        """Raise each stored feature to at least its value in `features`."""
        for name, value in features.items():
            self.features[name] = max(self.features.get(name, value), value)
