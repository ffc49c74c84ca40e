"""Detect people by covering the foreground with as few life-size silhouettes as possible.

The calibration gives a person's apparent size at each pixel. That splits blobs of several people,
and rejects blobs that are too small.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from streamd.core.arrays import FloatArray, Image, IntArray
from streamd.core.jit import jit_nogil
from streamd.errors import InputError

GroundMapping = Callable[[FloatArray], FloatArray]
"""Maps (n, 2) fractions of the image's width and height to meters; NaN above the horizon."""
Boxes = NDArray[np.int32]

PERSON_HEIGHT_M, PERSON_WIDTH_M = 1.72, 0.5
"""A person is modeled as a cylinder, because their orientation is unknown."""
MIN_AREA_PX = 24
BACKGROUND_COST = 0.35
"""The penalty per background pixel in a silhouette. A newly covered foreground pixel gains 1."""
MIN_SCORE = 0.2
MAX_DETECTIONS = 200
LEFT, TOP, RIGHT, BOTTOM = range(4)


class SilhouetteDetector:
    """Greedily fits rectangular silhouettes to foreground masks of one camera."""

    def __init__(self, shape: tuple[int, int], to_ground: GroundMapping, valid_mask: Image) -> None:
        """Prepare for images of `shape`. Feet are detected only where `valid_mask` is not 0."""
        self.sizes = _compute_apparent_sizes(shape, to_ground)
        """Per pixel: a person's width, and their extent above and below the feet, in pixels."""
        width, above, below = np.moveaxis(self.sizes, -1, 0)
        area = width * (above + below)
        usable = (area >= MIN_AREA_PX) & (area < shape[0] * shape[1] / 4)
        if not usable.any():
            raise InputError(
                "by this calibration a person would be a few pixels, or fill the image: "
                "check that it is in meters and belongs to this video"
            )
        rows, columns = np.indices(shape) + 0.5
        boxes = np.stack([columns - width / 2, rows - above, columns + width / 2, rows + below], -1)
        usable &= valid_mask > 0
        self.usable_mask = usable
        """The pixels at which feet can be detected."""
        self._areas = np.where(usable, area, np.inf)
        clipped_boxes = np.nan_to_num(boxes).round().clip(0, [shape[1], shape[0]] * 2)
        self._boxes = (clipped_boxes * usable[..., None]).astype(np.int32)

    def detect_people(self, foreground: Image) -> IntArray:
        """Return the (people, 2) column and row of each person's feet in `foreground`."""
        return _fit_silhouettes(foreground, self._boxes, self._areas)

    def get_box(self, foot_position: IntArray) -> tuple[slice, slice]:
        """Return the row and column slices of the silhouette at `foot_position`."""
        left, top, right, bottom = self._boxes[foot_position[1], foot_position[0]]
        return slice(top, bottom), slice(left, right)


def _compute_apparent_sizes(shape: tuple[int, int], to_ground: GroundMapping) -> FloatArray:
    """Derive the view angle from the ground's foreshortening, and from it a person's size."""
    rows, columns = np.indices((shape[0] + 1, shape[1] + 1))
    fractions = np.column_stack([columns.ravel() / shape[1], rows.ravel() / shape[0]])
    ground = (to_ground(fractions) @ [1, 1j]).reshape(rows.shape)
    step_x, step_y = np.diff(ground, axis=1)[:-1], np.diff(ground, axis=0)[:, :-1]
    # The singular values of the local Jacobian, in meters per pixel.
    conformal, anticonformal = abs(step_x - 1j * step_y) / 2, abs(step_x + 1j * step_y) / 2
    max_scale, min_scale = conformal + anticonformal + 1e-12, abs(conformal - anticonformal) + 1e-12
    elevation_sine = min_scale / max_scale
    below = PERSON_WIDTH_M / 2 * elevation_sine
    above = PERSON_HEIGHT_M * np.sqrt(1 - elevation_sine**2) + below
    return np.stack([PERSON_WIDTH_M / min_scale, above / min_scale, below / min_scale], axis=-1)


@jit_nogil
def _fit_silhouettes(foreground: Image, boxes: Boxes, areas: FloatArray) -> IntArray:
    height, width = foreground.shape
    cover_counts = np.zeros((height, width), np.int32)
    integral, scores = np.zeros((height + 1, width + 1)), np.zeros((height, width))
    foot_positions, count = np.empty((MAX_DETECTIONS, 2), np.int64), 0
    _update_scores(
        foreground, cover_counts, boxes, areas, integral, scores, np.array([0, 0, width, height])
    )
    for _ in range(2):
        while count < MAX_DETECTIONS:
            y, x = divmod(np.argmax(scores), width)
            if scores[y, x] < MIN_SCORE:
                break
            foot_positions[count, 0], foot_positions[count, 1] = x, y
            count += 1
            _add_coverage(cover_counts, boxes[y, x], 1)
            _update_scores(
                foreground,
                cover_counts,
                boxes,
                areas,
                integral,
                scores,
                _get_search_window(boxes, x, y, 1.3),
            )
        # A blob's first silhouette straddles its people, so refit each with the others fixed.
        for index in range(count - 1, -1, -1):
            x, y = foot_positions[index, 0], foot_positions[index, 1]
            _add_coverage(cover_counts, boxes[y, x], -1)
            search_window = _get_search_window(boxes, x, y, 0.5)
            update_window = _get_search_window(boxes, x, y, 1.8)
            _update_scores(foreground, cover_counts, boxes, areas, integral, scores, search_window)
            best_score = -1.0
            for row in range(search_window[TOP], search_window[BOTTOM]):
                for column in range(search_window[LEFT], search_window[RIGHT]):
                    if scores[row, column] > best_score:
                        best_score, x, y = scores[row, column], column, row
            if best_score >= MIN_SCORE:
                foot_positions[index, 0], foot_positions[index, 1] = x, y
                _add_coverage(cover_counts, boxes[y, x], 1)
            else:
                count -= 1
                foot_positions[index, 0], foot_positions[index, 1] = (
                    foot_positions[count, 0],
                    foot_positions[count, 1],
                )
            _update_scores(foreground, cover_counts, boxes, areas, integral, scores, update_window)
    return foot_positions[:count]


@jit_nogil
def _add_coverage(cover_counts: Boxes, box: Boxes, increment: int) -> None:
    for row in range(box[TOP], box[BOTTOM]):
        for column in range(box[LEFT], box[RIGHT]):
            cover_counts[row, column] += increment


@jit_nogil
def _get_search_window(boxes: Boxes, x: int, y: int, box_multiple: float) -> IntArray:
    """Return the rectangle within `box_multiple` silhouette widths and heights of (x, y)."""
    box = boxes[y, x]
    margin_x = int((box[RIGHT] - box[LEFT]) * box_multiple)
    margin_y = int((box[BOTTOM] - box[TOP]) * box_multiple)
    right, bottom = min(x + margin_x + 2, boxes.shape[1]), min(y + margin_y + 2, boxes.shape[0])
    return np.array([max(x - margin_x - 1, 0), max(y - margin_y - 1, 0), right, bottom])


@jit_nogil
def _update_scores(
    foreground: Image,
    cover_counts: Boxes,
    boxes: Boxes,
    areas: FloatArray,
    integral: FloatArray,
    scores: FloatArray,
    window: IntArray,
) -> None:
    """Set `scores` within `window` to the gain per unit area of adding a silhouette there."""
    top, left, bottom, right = window[TOP], window[LEFT], window[BOTTOM], window[RIGHT]
    for y in range(window[TOP], window[BOTTOM]):
        for x in range(window[LEFT], window[RIGHT]):
            if boxes[y, x, RIGHT]:
                top, bottom = min(top, boxes[y, x, TOP]), max(bottom, boxes[y, x, BOTTOM])
                left, right = min(left, boxes[y, x, LEFT]), max(right, boxes[y, x, RIGHT])
    integral[top, left : right + 1] = 0
    for y in range(top, bottom):
        row_sum = integral[y + 1, left] = 0.0
        for x in range(left, right):
            if not cover_counts[y, x]:
                row_sum += 1.0 if foreground[y, x] else -BACKGROUND_COST
            integral[y + 1, x + 1] = integral[y, x + 1] + row_sum
    for y in range(window[TOP], window[BOTTOM]):
        for x in range(window[LEFT], window[RIGHT]):
            x0, y0 = boxes[y, x, LEFT], boxes[y, x, TOP]
            x1, y1 = boxes[y, x, RIGHT], boxes[y, x, BOTTOM]
            scores[y, x] = (
                integral[y1, x1] - integral[y0, x1] - integral[y1, x0] + integral[y0, x0]
            ) / areas[y, x]
