"""Cluster ids that are stable across frames."""

import numpy as np
from numpy.typing import NDArray

from streamd.collective.merging import count_labels
from streamd.core.arrays import FloatArray, IntArray
from streamd.core.jit import jit_inline, jit_nogil, jit_with_gil

ID_PERSISTENCE_S = 0.6
"""A point votes for its previous cluster this long, so a brief merge or dropout changes no id."""
_HASH_MULTIPLIER = 2654435761
"""Knuth's multiplicative hash."""


class ClusterIdTracker:
    """Give each cluster the id that most of its points had; after a split, the larger part wins."""

    def __init__(self) -> None:
        self._point_ids: IntArray = np.zeros(0, np.int64)
        self._voted_ids: IntArray = np.zeros(0, np.int64)
        self._mismatch_s: FloatArray = np.zeros(0)
        self._next_id = 0

    def assign_ids(
        self, point_ids: IntArray, body_indices: IntArray, labels: IntArray, dt_s: float
    ) -> IntArray:
        """Return each body's cluster id, or -1, `dt_s` seconds after the previous call.

        `point_ids` and `body_indices` have one entry per point, and `labels` one per body.
        """
        cluster_ids, self._voted_ids, self._mismatch_s, self._next_id = _assign_by_majority(
            self._point_ids,
            self._voted_ids,
            self._mismatch_s,
            point_ids,
            body_indices,
            labels,
            self._next_id,
            dt_s,
        )
        self._point_ids = point_ids
        return cluster_ids


@jit_nogil
def _look_up_votes(
    previous_point_ids: IntArray,
    previous_voted_ids: IntArray,
    previous_mismatch_s: FloatArray,
    point_ids: IntArray,
) -> tuple[IntArray, FloatArray]:
    # An open-addressing hash table: Numba's dictionaries are slow to compile.
    slots = _create_hash_table(len(previous_point_ids))
    for previous in range(len(previous_point_ids)):
        slots[_find_slot(slots, previous_point_ids, previous_point_ids[previous])] = previous
    voted_ids, mismatch_s = np.full(len(point_ids), -1), np.zeros(len(point_ids))
    for i in range(len(point_ids)):
        previous = slots[_find_slot(slots, previous_point_ids, point_ids[i])]
        if previous >= 0:
            voted_ids[i] = previous_voted_ids[previous]
            mismatch_s[i] = previous_mismatch_s[previous]
    return voted_ids, mismatch_s


@jit_nogil
def _create_hash_table(key_count: int) -> NDArray[np.int32]:
    size = 1
    while size <= 4 * key_count:
        size *= 2
    return np.full(size, -1, np.int32)


@jit_inline
def _find_slot(slots: NDArray[np.int32], keys: IntArray, key: int) -> int:
    slot = key * _HASH_MULTIPLIER >> 7 & len(slots) - 1
    while slots[slot] >= 0 and keys[slots[slot]] != key:
        slot = slot + 1 & len(slots) - 1
    return slot


@jit_with_gil
def _assign_by_majority(
    previous_point_ids: IntArray,
    previous_voted_ids: IntArray,
    previous_mismatch_s: FloatArray,
    point_ids: IntArray,
    body_indices: IntArray,
    labels: IntArray,
    next_id: int,
    dt_s: float,
) -> tuple[IntArray, IntArray, FloatArray, int]:
    """Return the bodies' cluster ids, the points' votes and mismatch times, and the next id."""
    voted_ids, mismatch_s = _look_up_votes(
        previous_point_ids, previous_voted_ids, previous_mismatch_s, point_ids
    )
    cluster_count = count_labels(labels)
    # The first pass is the Boyer-Moore majority vote; the second counts each candidate's votes.
    candidates = np.full(cluster_count, -1)
    margins, votes = np.zeros(cluster_count), np.zeros(cluster_count)
    for is_counting_pass in (False, True):
        for i in range(len(voted_ids)):
            label = labels[body_indices[i]] if body_indices[i] >= 0 else -1
            if label < 0 or voted_ids[i] < 0:
                continue
            if is_counting_pass:
                votes[label] += voted_ids[i] == candidates[label]
            else:
                if margins[label] == 0:
                    candidates[label] = voted_ids[i]
                margins[label] += 1 if voted_ids[i] == candidates[label] else -1

    winners = _create_hash_table(cluster_count)
    for label in range(cluster_count):
        slot = _find_slot(winners, candidates, candidates[label])
        if winners[slot] < 0 or votes[label] > votes[winners[slot]]:
            winners[slot] = label
    label_ids = candidates.copy()
    for label in range(cluster_count):
        if (
            label_ids[label] < 0
            or winners[_find_slot(winners, candidates, label_ids[label])] != label
        ):
            label_ids[label], next_id = next_id, next_id + 1

    cluster_ids = np.full(len(labels), -1)
    for body in range(len(labels)):
        if labels[body] >= 0:
            cluster_ids[body] = label_ids[labels[body]]
    for i in range(len(voted_ids)):
        cluster_id = cluster_ids[body_indices[i]] if body_indices[i] >= 0 else -1
        # The smaller part of a split must stop voting for the id that it lost.
        lost_split = cluster_id >= 0 and voted_ids[i] == candidates[labels[body_indices[i]]]
        if (
            cluster_id == voted_ids[i]
            or voted_ids[i] < 0
            or lost_split
            or mismatch_s[i] > ID_PERSISTENCE_S
        ):
            voted_ids[i], mismatch_s[i] = cluster_id, 0.0
        else:
            mismatch_s[i] += dt_s
    return cluster_ids, voted_ids, mismatch_s, next_id
