"""Detection of high pressure in a dense crowd (`turbulence`)."""

from dataclasses import dataclass, field

from streamd.core.event import EventKind
from streamd.pipeline.detection.crowded import find_hot_spots
from streamd.pipeline.detection.sample import Change, Outline, ZoneSample
from streamd.pipeline.detection.sensitivity import SensitivitySweep
from streamd.pipeline.detection.speeds import compute_steadiness
from streamd.pipeline.detection.threshold import CLEAR_RATIO, ThresholdMonitor, compute_vote
from streamd.pipeline.geometry.ground_grid import find_cell_indices

MIN_DENSITY = 5.0
"""In people/m². Below it, a calm two-way flow has a higher pressure than a crush."""
PRESSURE_LIMIT = 0.05
"""In 1/s², divided by the sensitivity. It applies to a local maximum, which exceeds the mean for
which Helbing, Johansson and Al-Abideen (2007) report turbulence from 0.02."""
DENSE_AREA_RATIO = 0.7
"""Steadiness is measured where the density map exceeds this fraction of MIN_DENSITY."""
MAX_STEADINESS = 0.5
"""A steady flow is not turbulent, although shear and tracking noise give it a high pressure."""
DEBOUNCE_S = 3.0
CLEAR_DELAY_S = 10.0
"""Shock waves come in bursts."""


@dataclass(slots=True)
class TurbulenceDetector:
    """Compare a zone's pressure and peak density with fixed limits."""

    monitor: ThresholdMonitor = field(default_factory=ThresholdMonitor)
    sweep: SensitivitySweep = field(default_factory=SensitivitySweep)

    def update(self, sample: ZoneSample, outline: Outline) -> None:
        """Process `sample` of the zone with `outline`."""
        density, pressure = sample.measurement.peak_density, sample.measurement.pressure or 0.0
        if density is None:
            return

        monitor, sensitivity = self.monitor, sample.rules.sensitivities[EventKind.TURBULENCE]

        def compute_ratio(step: float) -> float:
            return min(density / MIN_DENSITY, pressure * step / PRESSURE_LIMIT)

        if compute_ratio(sensitivity) > CLEAR_RATIO and _is_steady_flow(sample):
            pressure = 0.0

        def create_change(onset_s: float) -> Change:
            summary = (
                f"A crowd of {density:.1f} people/m² is being pushed about, at a pressure of"
                f" {pressure:.2f}/s²{sample.scale_note}."
            )
            _, region = find_hot_spots(sample, outline, MIN_DENSITY)
            return Change(EventKind.TURBULENCE, onset_s, {}, {}, region, summary)

        monitor.update(sample, compute_ratio(sensitivity), DEBOUNCE_S, create_change, CLEAR_DELAY_S)
        self.sweep.update(
            monitor.change,
            monitor.is_pending,
            lambda step: compute_vote(compute_ratio(step)) / DEBOUNCE_S,
            sensitivity,
            sample.dt_s,
        )
        if change := monitor.change:
            change.update_peak_features({"density": density, "pressure": pressure})
            change.after["pressure"] = change.features["pressure"]


def _is_steady_flow(sample: ZoneSample) -> bool:
    """Return whether the people in the zone's dense areas keep their earlier directions."""
    mask, density_map = sample.person_mask, sample.frame_measurements.density_map
    if density_map is not None:
        cells = find_cell_indices(sample.bodies.image_positions, *density_map.shape)
        mask = mask & (density_map.ravel()[cells] >= DENSE_AREA_RATIO * MIN_DENSITY)
    return (compute_steadiness(sample, mask) or 0.0) > MAX_STEADINESS
