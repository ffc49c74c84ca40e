"""Head count, density and pressure per zone, and their exact values for trajectories."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from streamd.core.arrays import BoolArray, FloatArray
from streamd.core.crowd_measures import (
    KERNEL_AREA_M2,
    KERNEL_RADIUS_M,
    compute_density_and_pressure,
)
from streamd.core.map_slice import COLUMNS, ROWS
from streamd.core.points import Observation
from streamd.pipeline.geometry.ground_grid import find_cell_indices
from streamd.pipeline.geometry.zones import ZoneGeometry
from streamd.pipeline.measurement.bodies import Bodies

DENSE_PART_RATIO, DENSE_PART_DENSITY = 0.85, 5.0
"""Pressure is taken where the local density reaches this fraction of the zone's peak, or this many
people/m². Elsewhere it would be that of walkers who pass each other or join a queue."""
MAP_INTERVAL_S = 0.5


class ZoneDensity(NamedTuple):
    """One zone's values, as in `Measurement`."""

    people: float | None = None
    density: float | None = None
    peak_density: float | None = None
    pressure: float | None = None
    scale_estimated: bool = False
    moving_people: float = 0.0
    """In video, the part of `people` that moving bodies carry."""


@dataclass(frozen=True, slots=True)
class FrameDensity:
    """The values of all zones, and the map of `FrameMeasurements.density_map`."""

    zones: list[ZoneDensity]
    density_map: FloatArray | None = None


def compute_zone_maxima(values: FloatArray, membership: BoolArray) -> FloatArray:
    """Return the highest of the (n,) `values` in each row of `membership`, or 0 for none."""
    maxima: FloatArray = (membership * values).max(axis=1, initial=0.0)
    return maxima


def compute_zone_pressures(
    densities: FloatArray, pressures: FloatArray, membership: BoolArray, peaks: FloatArray
) -> FloatArray:
    """Return each zone's highest local pressure among `densities` near its entry in `peaks`."""
    is_dense = densities >= np.minimum(DENSE_PART_RATIO * peaks, DENSE_PART_DENSITY)[:, None]
    return compute_zone_maxima(pressures, membership & is_dense)


def bound_peak_density(peak_density: float, density: float, area_m2: float) -> float:
    """Raise `peak_density` to the mean `density`: the kernel reads low between close walls.

    A zone whose `area_m2` is smaller than the kernel is exempt, since one person would fill it.
    """
    return max(peak_density, density) if area_m2 >= KERNEL_AREA_M2 else peak_density


class TrajectoryDensity:
    """Measure individuals exactly in `zones`, some of which have `given_areas_m2`."""

    def __init__(self, zones: ZoneGeometry, given_areas_m2: list[float | None]) -> None:
        self._zones, self._given_areas_m2 = zones, given_areas_m2
        self._density_map: FloatArray | None = None
        self._map_s = -math.inf

    def measure(
        self, observation: Observation, bodies: Bodies, membership: BoolArray
    ) -> FrameDensity:
        """Measure `bodies`, whose (zones, bodies) mask is `membership`."""
        counts: list[float] = membership.sum(axis=1, dtype=np.float64).tolist()
        if observation.view_size_m is None:
            return FrameDensity(
                [
                    ZoneDensity(people, people / area_m2, people / max(area_m2, KERNEL_AREA_M2))
                    if area_m2
                    else ZoneDensity(people)
                    for people, area_m2 in zip(counts, self._given_areas_m2, strict=True)
                ]
            )
        densities, local_pressures = compute_density_and_pressure(
            bodies.positions, bodies.velocities, np.ones(len(bodies.ids))
        )
        peaks = compute_zone_maxima(densities, membership)
        pressures = compute_zone_pressures(densities, local_pressures, membership, peaks)
        view_area_m2, zones = math.prod(observation.view_size_m), []
        for zone, people in enumerate(counts):
            area_m2 = self._given_areas_m2[zone] or self._zones.area_fractions[zone] * view_area_m2
            if not area_m2:
                zones.append(ZoneDensity(people))
                continue
            peak_density = bound_peak_density(float(peaks[zone]), people / area_m2, area_m2)
            zones.append(
                ZoneDensity(people, people / area_m2, peak_density, float(pressures[zone]))
            )
        if not 0 <= observation.time_s - self._map_s < MAP_INTERVAL_S:
            self._density_map = _compute_map(bodies.image_positions, *observation.view_size_m)
            self._map_s = observation.time_s
        return FrameDensity(zones, self._density_map)


def _compute_map(image_positions: FloatArray, width_m: float, height_m: float) -> FloatArray:
    cell_indices = find_cell_indices(image_positions, ROWS, COLUMNS)
    counts = np.bincount(cell_indices, minlength=ROWS * COLUMNS).reshape(ROWS, COLUMNS)
    sigma_m = KERNEL_RADIUS_M / math.sqrt(2)
    blurred = cv2.GaussianBlur(
        counts * (counts.size / (width_m * height_m)),
        (0, 0),
        sigmaX=COLUMNS * min(sigma_m / width_m, 1.0),
        sigmaY=ROWS * min(sigma_m / height_m, 1.0),
        borderType=cv2.BORDER_CONSTANT,
    )
    return np.asarray(blurred, np.float64)
