"""Matching of moving bodies with counted people, and what it has shown in each image region."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from streamd.core.arrays import BoolArray, FloatArray, IntArray
from streamd.core.jit import jit_with_gil
from streamd.pipeline.geometry.ground_grid import find_cell_indices

MIN_NEARBY_PEOPLE = 0.08
"""A body with this many counted people around its head is recognized."""
MIN_RECOGNIZED_FRACTION = 0.15
"""Where this fraction of bodies is recognized, all are people: the network missed the rest."""
REGION_ROWS, REGION_COLUMNS = 9, 12
REGION_SIGMA = 0.8
"""In regions: how far a body's evidence spreads."""
EVIDENCE_TIME_CONSTANT_S = 20.0
REGION_PRIOR_BODIES = 0.6
"""The weight of the full frame's means in each region."""
FRAME_PRIOR_BODIES = 0.5
"""The weight of the assumption that a body is one recognized person."""
CROWD_FLUX_EXCESS = 1.05
"""The tracked flux of a crowd over its true flux, as measured with true head positions."""


class BodyMatches(NamedTuple):
    """The relation of a count's cells to the search ellipses of n bodies."""

    nearest_bodies: IntArray
    """(cells,) the nearest body whose ellipse holds the cell, or -1."""
    nearby_people: FloatArray
    """(n,) the people in each ellipse."""
    carried_people: FloatArray
    """(n,) the people in the cells to which each body is nearest."""
    isolation: FloatArray
    """(n,) the fraction of each ellipse to which its own body is nearest."""


class _RegionMeans:
    """Running means of `term_count` values per body in each region, with a prior mean of 1."""

    def __init__(self, term_count: int) -> None:
        self._sums = np.zeros((REGION_ROWS, REGION_COLUMNS, 1 + term_count))
        self._time_s = -math.inf

    def update(self, time_s: float, image_positions: FloatArray, *terms: ArrayLike) -> FloatArray:
        """Add the (n,) `terms` of bodies at `image_positions`; return (terms, regions) means."""
        self._sums *= math.exp(-abs(time_s - self._time_s) / EVIDENCE_TIME_CONSTANT_S)
        self._time_s = time_s
        rows = np.column_stack([np.ones(len(image_positions)), *terms])
        np.add.at(self._sums.reshape(-1, rows.shape[1]), _find_regions(image_positions), rows)
        blurred = cv2.GaussianBlur(self._sums, (0, 0), REGION_SIGMA, borderType=cv2.BORDER_REFLECT)
        frame_sums = self._sums.sum(axis=(0, 1)) + FRAME_PRIOR_BODIES
        prior_sums = REGION_PRIOR_BODIES * frame_sums / frame_sums[0]
        sums = (np.reshape(blurred, (-1, rows.shape[1])) + prior_sums).T
        means: FloatArray = sums[1:] / sums[0]
        return means


class RecognitionMap:
    """Learn which regions' motion is people, and how many people a body stands for.

    Deciding by region, not by body, keeps the people whom the network misses among those it sees.
    """

    def __init__(self) -> None:
        self._means = _RegionMeans(term_count=3)
        self._is_people_region: BoolArray = np.ones(REGION_ROWS * REGION_COLUMNS, np.bool_)
        self._people_per_body: FloatArray = np.ones(REGION_ROWS * REGION_COLUMNS)
        self.has_only_people = True

    def add_evidence(
        self, time_s: float, image_positions: FloatArray, matches: BodyMatches
    ) -> None:
        """Add all bodies, at `image_positions`, with their `matches` to a new count."""
        is_recognized = matches.nearby_people >= MIN_NEARBY_PEOPLE
        fractions, people, isolation = self._means.update(
            time_s, image_positions, is_recognized, matches.carried_people, matches.isolation
        )
        self._is_people_region = fractions >= MIN_RECOGNIZED_FRACTION
        self.has_only_people = bool(self._is_people_region.all())
        # A body that moves on its own is a whole person, even where the network sees less.
        self._people_per_body = np.maximum(people / CROWD_FLUX_EXCESS, isolation)

    def is_in_people_region(self, image_positions: FloatArray) -> BoolArray:
        """Return whether all motion at each of (n, 2) `image_positions` counts as people."""
        return self._is_people_region[_find_regions(image_positions)]

    def get_people_per_body(self, image_positions: FloatArray) -> FloatArray:
        """Return the people that a person's body stands for at each of `image_positions`."""
        return self._people_per_body[_find_regions(image_positions)]


def _find_regions(image_positions: FloatArray) -> IntArray:
    return find_cell_indices(image_positions, REGION_ROWS, REGION_COLUMNS)


def match_bodies(cell_counts: FloatArray, heads: FloatArray, radii: FloatArray) -> BodyMatches:
    """Match the (rows, columns) `cell_counts` with ellipses of (n, 2) `heads` and `radii`."""
    return BodyMatches(*_match_ellipses(cell_counts, heads, radii))


@jit_with_gil
def _match_ellipses(
    cell_counts: FloatArray, heads: FloatArray, radii: FloatArray
) -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
    rows, columns = cell_counts.shape
    nearest_bodies, distances = np.full(rows * columns, -1), np.ones(rows * columns)
    nearby_people, carried_people = np.zeros(len(heads)), np.zeros(len(heads))
    ellipse_areas, isolation = np.zeros(len(heads)), np.zeros(len(heads))
    for body in range(len(heads)):
        x, y = heads[body, 0] * columns - 0.5, heads[body, 1] * rows - 0.5
        radius_x, radius_y = radii[body, 0] * columns, radii[body, 1] * rows
        for row in range(max(int(y - radius_y), 0), min(int(y + radius_y) + 1, rows)):
            for column in range(max(int(x - radius_x), 0), min(int(x + radius_x) + 1, columns)):
                distance = ((column - x) / radius_x) ** 2 + ((row - y) / radius_y) ** 2
                if distance < 1:
                    nearby_people[body] += cell_counts[row, column]
                    ellipse_areas[body] += 1
                    cell = row * columns + column
                    if distance < distances[cell]:
                        nearest_bodies[cell], distances[cell] = body, distance
    for cell in range(rows * columns):
        nearest = nearest_bodies[cell]
        if nearest >= 0:
            carried_people[nearest] += cell_counts[cell // columns, cell % columns]
            isolation[nearest] += 1 / ellipse_areas[nearest]
    return nearest_bodies, nearby_people, carried_people, isolation
