"""Detection of sustained movement against a zone's allowed heading (`counterflow`)."""

import math
from dataclasses import dataclass, field

import numpy as np

from streamd.core.arrays import BoolArray
from streamd.core.event import EventKind
from streamd.core.measurement import MovingBodies
from streamd.pipeline.detection.sample import Change, ZoneSample
from streamd.pipeline.detection.sensitivity import SensitivitySweep
from streamd.pipeline.detection.speeds import SPEED_THRESHOLDS
from streamd.pipeline.detection.threshold import ThresholdMonitor, compute_vote

MAX_COSINE = math.cos(math.radians(120))
"""A heading that differs less from the allowed one crosses the flow, and does not oppose it."""
MIN_SPEED_FRACTION = 0.3
"""Of the zone's median speed. A slower body is swaying or stepping aside."""
DEBOUNCE_S = 2.0
"""Divided by the sensitivity."""


@dataclass(slots=True)
class CounterflowDetector:
    """Find people who oppose the allowed heading now, and who also did a second or more ago."""

    monitor: ThresholdMonitor = field(default_factory=ThresholdMonitor)
    sweep: SensitivitySweep = field(default_factory=SensitivitySweep)

    def update(self, sample: ZoneSample) -> None:
        """Process `sample`."""
        heading_deg, monitor = sample.rules.allowed_heading_deg, self.monitor
        if heading_deg is None:
            return
        opposing_mask = _find_sustained_opposition(sample, math.radians(heading_deg))
        count = int(np.count_nonzero(opposing_mask))

        def create_change(onset_s: float) -> Change:
            subject = "Someone is" if count == 1 else "People are"
            summary = f"{subject} moving against the allowed heading of {heading_deg:g}°."
            region = sample.compute_region(opposing_mask)
            return Change(EventKind.COUNTERFLOW, onset_s, {}, {}, region, summary)

        sensitivity = sample.rules.sensitivities[EventKind.COUNTERFLOW]
        ratio = math.inf if count else 0.0
        monitor.update(sample, ratio, DEBOUNCE_S / sensitivity, create_change)
        self.sweep.update(
            monitor.change,
            monitor.is_pending,
            lambda step: compute_vote(ratio) * step / DEBOUNCE_S,
            sensitivity,
            sample.dt_s,
        )
        if change := monitor.change:
            change.update_peak_features({"people": count})


def _find_sustained_opposition(sample: ZoneSample, heading_rad: float) -> BoolArray:
    """Return the mask of the zone's people who oppose `heading_rad` now and in an earlier frame."""
    if not len(sample.sorted_speeds) or not sample.earlier_bodies:
        return np.zeros_like(sample.person_mask)
    min_speed = max(
        SPEED_THRESHOLDS[sample.frame_measurements.speed_unit].standing,
        MIN_SPEED_FRACTION * sample.median_speed,
    )
    rotation = np.array([sample.frame_measurements.aspect, 1j]) * np.exp(-1j * heading_rad)

    def find_opposing(bodies: MovingBodies) -> BoolArray:
        velocities = bodies.image_velocities @ rotation
        is_opposing: BoolArray = velocities.real < MAX_COSINE * np.abs(velocities)
        return is_opposing & (bodies.speeds > min_speed)

    mask = sample.person_mask & find_opposing(sample.bodies)
    if mask.any():
        earlier = sample.earlier_bodies[-1]
        mask &= np.isin(sample.bodies.ids, earlier.ids[find_opposing(earlier)])
    return mask
