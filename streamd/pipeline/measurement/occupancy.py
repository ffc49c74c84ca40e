"""The fraction of each zone that people cover, and the equivalent number of people."""

import numpy as np

from streamd.core.arrays import FloatArray, Image
from streamd.core.points import BodyScale, Observation
from streamd.pipeline.geometry.zones import ZoneGeometry
from streamd.pipeline.measurement.bodies import compute_grouping_radii

BODY_AREA_FACTOR = 1.4
"""The area of one person with their shadow, divided by the product of the grouping radii."""


class ZoneOccupancyEstimator:
    """Sum the coverage grid over `zones`. The result is cached while the grid is unchanged."""

    def __init__(self, zones: ZoneGeometry) -> None:
        self._zones = zones
        self._cell_fractions: FloatArray = np.zeros((0, 0, 0))
        self._areas: list[float] = []
        self._weights: FloatArray = np.zeros((0, 0))
        """(2 × zones, cells): each coverage level's part in the covered cells, then the people."""
        self._scale: BodyScale | None = None
        self._aspect = 0.0
        self._coverage: Image | None = None
        self._unmeasured: list[tuple[float | None, float]] = [(None, 0.0)] * len(zones.names)
        self._cached = self._unmeasured

    def measure(self, observation: Observation) -> list[tuple[float | None, float]]:
        """Return each zone's covered fraction, or None, and its covered area in people."""
        coverage = observation.coverage
        if coverage is None:
            return self._unmeasured
        if coverage is not self._coverage:
            self._coverage, self._cached = coverage, self._sum_coverage(coverage, observation)
        return self._cached

    def _sum_coverage(
        self, coverage: Image, observation: Observation
    ) -> list[tuple[float | None, float]]:
        is_new_grid = self._cell_fractions.shape[1:] != coverage.shape
        if is_new_grid:
            self._cell_fractions = self._zones.compute_cell_fractions(*coverage.shape)
            self._areas = self._cell_fractions.sum(axis=(1, 2)).tolist()
        scale, aspect = observation.body_scale, observation.aspect
        if is_new_grid or scale is not self._scale or aspect != self._aspect:
            self._scale, self._aspect = scale, aspect
            self._weights = self._compute_weights(scale, aspect)
        sums = self._weights.dot(coverage.ravel()).tolist()
        return [
            (min(sums[zone] / area, 1.0) if area else None, sums[len(self._areas) + zone])
            for zone, area in enumerate(self._areas)
        ]

    def _compute_weights(self, scale: BodyScale | None, aspect: float) -> FloatArray:
        _, rows, columns = self._cell_fractions.shape
        people_per_cell = np.zeros(rows)
        if scale is not None:
            widths = scale.row_widths[np.arange(rows) * len(scale.row_widths) // rows]
            radius_x, radius_y = compute_grouping_radii(scale.elongation)
            body_areas = BODY_AREA_FACTOR * radius_x * radius_y * widths**2
            people_per_cell = aspect / (rows * columns) / body_areas
        terms = [self._cell_fractions, self._cell_fractions * people_per_cell[:, None]]
        return np.concatenate(terms).reshape(-1, rows * columns) / 255
