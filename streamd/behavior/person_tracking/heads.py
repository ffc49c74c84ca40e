"""Relate the counting network's head density to the silhouettes of a calibrated camera."""

import cv2
import numpy as np
from scipy.ndimage import center_of_mass

from streamd.behavior.person_tracking.silhouettes import MAX_DETECTIONS, SilhouetteDetector
from streamd.core.arrays import BoolArray, FloatArray, Image, IntArray
from streamd.pipeline.counting.network import CountingNetwork

HEAD_DEPTH_WIDTHS = 0.25
"""The center of the head lies this many body widths below the top of the silhouette."""
MIN_HEAD_COUNT = 0.45
"""A peak of the density that sums to this many people is a head."""
HEAD_RADIUS_WIDTHS = 0.6
MAX_HEAD_OFFSET_WIDTHS = (1.0, 1.5)
"""Density counts toward a silhouette within this horizontal and vertical distance of its head."""


class HeadDetector:
    """Runs `network` on one camera's images, with the body sizes of `silhouettes`."""

    def __init__(self, network: CountingNetwork, silhouettes: SilhouetteDetector) -> None:
        self._network, self._silhouettes = network, silhouettes
        self._widths_px, above_px, _ = np.moveaxis(silhouettes.sizes, -1, 0)
        foot_rows = np.arange(len(above_px))[:, None] + 0.5
        self._head_rows = np.where(
            silhouettes.usable_mask,
            foot_rows - above_px + HEAD_DEPTH_WIDTHS * self._widths_px,
            np.inf,
        )
        """For the feet at each pixel, the image row of the head."""

    def compute_density(self, image: Image) -> FloatArray:
        """Return the people per cell of a grid over the BGR `image`, at their heads."""
        luma = np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.uint8)
        return self._network.count_frame(luma, 0.0).cell_counts

    def rasterize_people(self, density: FloatArray) -> BoolArray:
        """Return a mask of the image that covers the silhouette below each head in `density`."""
        mask = np.zeros(self._head_rows.shape, np.bool_)
        cell_size_px = np.divide(mask.shape, density.shape)
        remaining = density.copy()
        for _ in range(2 * MAX_DETECTIONS):
            peak = np.unravel_index(remaining.argmax(), density.shape)
            if remaining[peak] < MIN_HEAD_COUNT / 25:
                break
            foot_position = self._find_foot_position((np.array(peak) + 0.5) * cell_size_px)
            width_px = 0 if foot_position is None else self._widths_px[tuple(foot_position[::-1])]
            radius = max(1, round(HEAD_RADIUS_WIDTHS * width_px / cell_size_px[1]))
            window = tuple(slice(max(index - radius, 0), index + radius + 1) for index in peak)
            cells = remaining[window]
            if (count := cells.sum()) >= MIN_HEAD_COUNT:
                centroid = np.add(center_of_mass(cells), np.maximum(np.array(peak) - radius, 0))
                head_px = (centroid + 0.5) * cell_size_px
                if (foot_position := self._find_foot_position(head_px)) is not None:
                    mask[self._silhouettes.get_box(foot_position)] = True
            # Whatever exceeds one person belongs to an adjacent head.
            cells *= max(0.0, 1 - 1 / count)
        return mask

    def count_heads(self, density: FloatArray, foot_positions: IntArray) -> FloatArray:
        """Return how much of `density` belongs to each silhouette at `foot_positions`, 0 to 1."""
        if not len(foot_positions):
            return np.empty(0)
        columns, rows = foot_positions.T
        cell_size_px = np.divide(self._head_rows.shape, density.shape)[::-1]
        heads_px = np.column_stack([columns + 0.5, self._head_rows[rows, columns]])
        radii_px = self._widths_px[rows, columns, None] * MAX_HEAD_OFFSET_WIDTHS + cell_size_px / 2
        is_occupied = density > 1e-3
        cells_px = (np.argwhere(is_occupied)[:, ::-1] + 0.5) * cell_size_px
        distances = np.linalg.norm((cells_px[:, None] - heads_px) / radii_px, axis=2)
        counts = density[is_occupied] * (distances.min(axis=1) < 1)
        return np.minimum(np.bincount(distances.argmin(axis=1), counts, len(heads_px)), 1.0)

    def _find_foot_position(self, head_px: FloatArray) -> IntArray | None:
        """Return the column and row of the feet below the (row, column) `head_px`, if in view."""
        column = int(head_px[1])
        errors_px = abs(self._head_rows[:, column] - head_px[0])
        row = errors_px.argmin()
        return (
            np.array([column, row]) if errors_px[row] < self._widths_px[row, column] / 2 else None
        )
