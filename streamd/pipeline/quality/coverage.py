"""The coverage grid: the fraction of each cell that people cover, moving or static."""

import math

import cv2
import numpy as np

from streamd.core.arrays import FloatArray, Image
from streamd.pipeline.quality.background_model import (
    MAX_FOREGROUND_TTL_S,
    MIN_STATIC_S,
    BackgroundModel,
    create_background_model,
    estimate_gain_and_noise,
    fill_with_temporal_mode,
    measure_crowd_gradient,
    rasterize_body_masks,
    suppress_ghost_blobs,
    update_background,
)

COVERAGE_COLUMNS, COVERAGE_ROWS = 40, 30
BUSY_INTERVAL_S = 0.19
IDLE_INTERVAL_S = 0.95
GHOST_CHECK_INTERVAL_S = 0.55
BOOTSTRAP_S = 4.0
MAX_RESTORED_AGE_S = 300.0
MIN_GAIN_CHANGE_RATIO = 0.02
"""Smaller changes are left to the model's own learning, since their errors would accumulate."""

_CLOSING_KERNEL = np.ones((3, 3), np.uint8)
MAX_DT_S = 1.0
"""Upper limit on the time step."""
CROWD_GRADIENT_ALPHA = 0.1
"""Weight of one update in the mean crowd gradient."""
BOOTSTRAP_IMAGE_COUNTS = (3, 5, 7, 10, 14, 19)
"""The temporal mode is recomputed when this many images have been collected."""
MIN_RESTORED_COVERAGE = 64
"""Restored coverage above this, out of 255, is foreground."""
INPAINT_WINDOW_PX = (31, 31)
"""The background under restored foreground is the mean of the free pixels in this window."""


class ForegroundCoverageEstimator:
    """Estimate `coverage`, from 0 to 255 per cell, by background subtraction on thumbnails.

    `valid_mask` has the thumbnail's shape: 0 under a user's mask, 1 elsewhere.
    """

    def __init__(self, valid_mask: Image) -> None:
        self.coverage: Image | None = None
        self.coverage_time_s = 0.0
        self.crowd_gradient = 0.0
        self._valid_mask = valid_mask
        self._model: BackgroundModel | None = None
        self._time_s = self._last_ghost_check_s = -math.inf
        self._age_s = 0.0
        self._is_idle = self._is_stale = False
        self._bootstrap_images: list[Image] = []

    def restore_coverage(
        self, coverage: Image | None, crowd_gradient: float, coverage_time_s: float
    ) -> None:
        """Restore the `coverage` and `crowd_gradient` that were saved at `coverage_time_s`.

        The background model is an image, so it is never saved.
        """
        self.coverage = coverage
        self.crowd_gradient = crowd_gradient
        self.coverage_time_s = coverage_time_s

    def is_due(self, time_s: float, moving_point_count: int) -> bool:
        """Whether `update` should run at `time_s`: less often in an empty scene."""
        interval_s = (
            IDLE_INTERVAL_S if self._is_idle and not moving_point_count else BUSY_INTERVAL_S
        )
        return not 0 <= time_s - self._time_s < interval_s

    def invalidate_background(self) -> None:
        """Rebuild the background from the next thumbnail, retaining the current foreground."""
        self._is_stale, self._time_s = True, -math.inf

    def update(
        self,
        time_s: float,
        thumbnail: Image,
        positions: FloatArray,
        body_sizes: FloatArray,
        aspect: float,
    ) -> None:
        """Update `coverage` from the stabilized `thumbnail` at `time_s`.

        `positions` are the (n, 2) moving points in image fractions, and `body_sizes` their body
        widths in image heights. `aspect` is the frame's width over its height.
        """
        dt_s = min(
            abs(time_s - self._time_s), MAX_DT_S if self._time_s > -math.inf else BUSY_INTERVAL_S
        )
        if self._model is None:
            self._model = self._create_model(
                thumbnail, abs(time_s - self.coverage_time_s) < MAX_RESTORED_AGE_S
            )
        elif self._is_stale:
            self._model = self._rebuild_model(self._model, thumbnail)
        self._time_s, self.coverage_time_s, self._is_stale = time_s, time_s, False
        self._age_s += dt_s
        model = self._model
        self._bootstrap_model(model, thumbnail)

        gain, noise = estimate_gain_and_noise(
            thumbnail, model.level, model.static_s, model.foreground_ttl_s
        )
        if abs(gain - 1) > MIN_GAIN_CHANGE_RATIO:
            model.level[:] *= gain
            model.static_level[:] *= gain
        body_mask = np.zeros_like(thumbnail)
        if len(positions):
            rasterize_body_masks(
                positions, body_sizes, thumbnail.shape[1] / thumbnail.shape[0] / aspect, body_mask
            )
            gradient = measure_crowd_gradient(thumbnail, body_mask)
            self.crowd_gradient += (gradient - self.crowd_gradient) * (
                CROWD_GRADIENT_ALPHA if self.crowd_gradient else 1
            )
        foreground = update_background(
            thumbnail, body_mask, *model, noise, self._age_s > BOOTSTRAP_S, dt_s
        )
        self._is_idle = not cv2.hasNonZero(foreground)
        if not self._is_idle and abs(time_s - self._last_ghost_check_s) > GHOST_CHECK_INTERVAL_S:
            self._last_ghost_check_s = time_s
            static_foreground = (model.foreground_ttl_s > 0) & (model.static_s > MIN_STATIC_S)
            label_count, blob_labels = cv2.connectedComponents(
                static_foreground.view(np.uint8), connectivity=4
            )
            suppress_ghost_blobs(
                thumbnail,
                np.asarray(blob_labels, np.int32),
                label_count,
                model.level,
                model.is_known,
                model.static_s,
                model.foreground_ttl_s,
                noise,
                self.crowd_gradient,
            )
        closed = cv2.morphologyEx(foreground, cv2.MORPH_CLOSE, _CLOSING_KERNEL) * self._valid_mask
        cells = cv2.resize(closed, (COVERAGE_COLUMNS, COVERAGE_ROWS), interpolation=cv2.INTER_AREA)
        self.coverage = np.asarray(cells, np.uint8)

    def _bootstrap_model(self, model: BackgroundModel, thumbnail: Image) -> None:
        """Remove the people in the first image from the background, or they would leave ghosts."""
        if self._age_s > BOOTSTRAP_S:
            self._bootstrap_images = []
            return
        self._bootstrap_images.append(thumbnail)
        if len(self._bootstrap_images) in BOOTSTRAP_IMAGE_COUNTS:
            fill_with_temporal_mode(np.stack(self._bootstrap_images), model.is_known, model.level)

    def _create_model(self, thumbnail: Image, is_coverage_recent: bool) -> BackgroundModel:
        model = create_background_model(thumbnail)
        if is_coverage_recent and self.coverage is not None:
            occupied = cv2.resize(self.coverage, thumbnail.shape[::-1]) > MIN_RESTORED_COVERAGE
            free_weights = (~occupied).astype(np.float32) + 1e-4
            surrounding_level = cv2.blur(model.level * free_weights, INPAINT_WINDOW_PX) / cv2.blur(
                free_weights, INPAINT_WINDOW_PX
            )
            model.level[occupied] = surrounding_level[occupied]
            model.foreground_ttl_s[occupied] = MAX_FOREGROUND_TTL_S
        return model

    def _rebuild_model(self, old: BackgroundModel, thumbnail: Image) -> BackgroundModel:
        model = create_background_model(thumbnail)
        occupied = old.foreground_ttl_s > 0
        model.level[occupied] += (old.level - old.static_level)[occupied]
        model.foreground_ttl_s[occupied] = old.foreground_ttl_s[occupied]
        model.is_known[occupied] = old.is_known[occupied]
        model.static_s[occupied] = old.static_s[occupied]
        self._age_s, self._bootstrap_images = 0.0, []
        return model
