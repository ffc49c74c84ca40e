"""Tell the tracks of people from those of vehicles, shadows and fixtures, by their heads."""

import logging

import numpy as np

from streamd.behavior.person_tracking.foreground import ForegroundFrame
from streamd.behavior.person_tracking.heads import HeadDetector
from streamd.behavior.person_tracking.silhouettes import SilhouetteDetector
from streamd.core.arrays import FloatArray, IntArray

logger = logging.getLogger(__name__)

HEAD_COUNT, CHANGED_FRACTION, SURROUNDING_FRACTION = range(3)
"""Evidence columns: the network's count at the silhouette's head, NaN in a frame with no count; the
fraction of the silhouette that differs from the background; and the foreground fraction beside it.
"""
MIN_DISPLACEMENT_M = 1.0
"""A track that moves less is stationary."""
MIN_WALKER_HEAD_COUNT = 0.4
"""An isolated track needs half of this, because the network undercounts distant people."""
MAX_ISOLATED_FRACTION = 0.075
"""A silhouette with less foreground beside it is an object of a person's size, and no vehicle."""
MIN_STATIONARY_DURATION_S = 3.0
MIN_STATIONARY_HEAD_COUNT, MIN_MOTIONLESS_HEAD_COUNT = 0.5, 0.92
"""A post can resemble a head, so an object that never changes needs the higher count."""
MIN_CHANGED_FRACTION = 0.02


def measure_evidence(
    frame: ForegroundFrame,
    foot_positions: IntArray,
    detector: SilhouetteDetector,
    head_detector: HeadDetector,
) -> FloatArray:
    """Return an evidence row for each of `foot_positions`; NaN unless `frame` has a count."""
    evidence = np.full((len(foot_positions), 3), np.nan)
    if frame.head_density is None:
        return evidence
    evidence[:, HEAD_COUNT] = head_detector.count_heads(frame.head_density, foot_positions)
    for row, foot_position in zip(evidence, foot_positions, strict=True):
        rows, columns = box = detector.get_box(foot_position)
        width, area = columns.stop - columns.start, frame.changed[box].size
        widened = frame.foreground[rows, max(columns.start - width, 0) : columns.stop + width]
        row[CHANGED_FRACTION] = frame.changed[box].sum() / area
        row[SURROUNDING_FRACTION] = (widened.sum() - frame.foreground[box].sum()) / (2 * area)
    return evidence


def select_people(tracks: list[tuple[FloatArray, FloatArray]]) -> list[FloatArray]:
    """Return the paths of those `tracks` that are people.

    Each track is its path, with rows of time, x and y, and its rows from `measure_evidence`.
    """
    tracks = [
        (path, counted)
        for path, evidence in tracks
        if len(counted := evidence[np.isfinite(evidence[:, HEAD_COUNT])])
    ]
    min_head_count = _compute_min_head_count(
        [evidence for path, evidence in tracks if _has_moved(path)]
    )
    paths, headless_count = [], 0
    for path, evidence in tracks:
        if not _has_moved(path):
            if _is_standing_person(path, evidence):
                paths.append(path)
        elif evidence[:, HEAD_COUNT].mean() >= min_head_count / (1 + _is_isolated(evidence)):
            paths.append(path)
        else:
            headless_count += 1
    if headless_count:
        logger.info("%d moving tracks have no head, and were discarded", headless_count)
    return paths


def _has_moved(path: FloatArray) -> bool:
    return bool(np.hypot(*(path[:, 1:] - path[0, 1:]).T).max() >= MIN_DISPLACEMENT_M)


def _is_isolated(evidence: FloatArray) -> bool:
    return bool(np.median(evidence[:, SURROUNDING_FRACTION]) < MAX_ISOLATED_FRACTION)


def _compute_min_head_count(moving_evidence: list[FloatArray]) -> float:
    """Lower `MIN_WALKER_HEAD_COUNT` in a view where the network misses even isolated walkers."""
    isolated_counts = [
        count
        for evidence in moving_evidence
        if _is_isolated(evidence)
        for count in evidence[:, HEAD_COUNT]
    ]
    if not isolated_counts:
        return MIN_WALKER_HEAD_COUNT
    typical_count = float(np.percentile(isolated_counts, 75))
    return float(np.interp(typical_count, (0.2, 0.7), (0.0, MIN_WALKER_HEAD_COUNT)))


def _is_standing_person(path: FloatArray, evidence: FloatArray) -> bool:
    has_changed = np.median(evidence[:, CHANGED_FRACTION]) >= MIN_CHANGED_FRACTION
    min_head_count = MIN_STATIONARY_HEAD_COUNT if has_changed else MIN_MOTIONLESS_HEAD_COUNT
    return bool(
        np.ptp(path[:, 0]) >= MIN_STATIONARY_DURATION_S
        and evidence[:, HEAD_COUNT].mean() >= min_head_count
    )
