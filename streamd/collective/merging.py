"""Collective Merging (Algorithm 1) without the matrix Z.

With A = zW, column j of I + Z is accumulated by propagating weight from j along reversed edges.
If `received` is the weight that has reached each point, and `residual` the part of it not yet
propagated, then

    Z(i, j) = received(i) ± max|residual| φ(i)
            = Σ A(i, m) received(m) ± max|residual| (φ(i) − Σ |A(i, m)|),

where φ is that of |W|. Propagation stops once the threshold lies outside that interval, and runs
only for pairs that are not yet in one cluster, so the clusters are exactly those of the inverse.
Eight nearby columns propagate together, one in each lane of a vector.
"""

import numpy as np

from streamd.collective.graph import Graph
from streamd.collective.simd import (
    LANE_COUNT,
    absolute,
    add_scaled,
    broadcast,
    compare_ge,
    compare_ne,
    count_trailing_zeros,
    load_vector,
    maximum,
    store_vector,
)
from streamd.collective.validation import IndexArray
from streamd.core.arrays import FloatArray, IntArray
from streamd.core.jit import jit_inline, jit_nogil, jit_with_gil

SHALLOW_ROUND_COUNT = 2
"""A shallow pass over every column runs first: each merge it finds saves a deep propagation."""
MIN_RESIDUAL_RATIO = 0.4
"""A round propagates only residuals of at least this fraction of the largest."""
RELATIVE_EPSILON = 1e-13


@jit_nogil
def merge_clusters(
    graph: Graph,
    phi_bounds: FloatArray,
    z: float,
    threshold: float,
    signed: bool,
    in_weights: FloatArray,
) -> IndexArray:
    """Return each point's weakly connected component of Z ≥ `threshold`, for `graph` = `z` W.

    `phi_bounds` are upper bounds on the φ of |W|. `signed` says that weights may be negative.
    `in_weights` is a buffer for the transposed weights.
    """
    _, starts, targets, weights, _ = graph
    n = len(phi_bounds)
    in_starts, sources = _transpose_csr(starts, targets, weights, in_weights)
    component_ids = np.empty(n, np.uint32)
    next_member = np.empty(n, np.uint32)
    sizes = np.empty(n, np.uint32)
    max_phi_bound = 0.0
    for i in range(n):
        component_ids[i], next_member[i], sizes[i] = i, i, 1
        max_phi_bound = max(max_phi_bound, phi_bounds[i])
    # Points that are not neighbors can reach only a low threshold.
    can_link_non_neighbors = z * max_phi_bound >= threshold
    is_resolved, is_visited = np.zeros(n, np.uint8), np.zeros(n, np.uint8)
    received, propagated = np.zeros(n * LANE_COUNT), np.zeros(n * LANE_COUNT)
    visited_points = np.empty(n + 1, np.uint32)
    lane_component_ids = np.zeros(LANE_COUNT)
    limit, zeros = broadcast(threshold), broadcast(0.0)
    negligible = broadcast(max(RELATIVE_EPSILON * threshold, 1e-300))

    for is_deep_pass in range(2):
        j = 0
        while j < n:
            lane_count = 0
            while j < n and lane_count < LANE_COUNT:
                if not is_resolved[j]:
                    can_merge = can_link_non_neighbors
                    for edge in range(in_starts[j], in_starts[j + 1]):
                        i = sources[edge]
                        can_reach_threshold = in_weights[edge] + z * phi_bounds[i] >= threshold
                        can_merge |= can_reach_threshold & (component_ids[i] != component_ids[j])
                    is_resolved[j] = not can_merge
                if not is_resolved[j]:
                    visited_points[lane_count] = j
                    is_visited[j] = 1
                    received[j * LANE_COUNT + lane_count] = 1.0
                    lane_component_ids[lane_count] = component_ids[j]
                    lane_count += 1
                j += 1

            visited_count, round_count, active_lanes = lane_count, 0, (1 << lane_count) - 1
            min_residual = negligible
            while active_lanes and (is_deep_pass or round_count < SHALLOW_ROUND_COUNT):
                for index in range(visited_count):
                    m = visited_points[index]
                    residual = add_scaled(
                        load_vector(received, m), -1.0, load_vector(propagated, m)
                    )
                    if compare_ge(absolute(residual), min_residual) & active_lanes:
                        store_vector(propagated, m, load_vector(received, m))
                        for edge in range(in_starts[m], in_starts[m + 1]):
                            visited_points[np.uint64(visited_count)] = i = sources[edge]
                            visited_count += 1 - is_visited[i]
                            is_visited[i] = 1
                            store_vector(
                                received,
                                i,
                                add_scaled(load_vector(received, i), in_weights[edge], residual),
                            )
                round_count += 1
                if round_count < SHALLOW_ROUND_COUNT:
                    continue
                max_residual = zeros
                for index in range(visited_count):
                    m = visited_points[index]
                    residual = add_scaled(
                        load_vector(received, m), -1.0, load_vector(propagated, m)
                    )
                    max_residual = maximum(max_residual, absolute(residual))
                min_residual = add_scaled(zeros, MIN_RESIDUAL_RATIO, max_residual)

                undecided_lanes = compare_ge(add_scaled(zeros, max_phi_bound, max_residual), limit)
                for index in range(visited_count):
                    i = visited_points[index]
                    other_component_lanes = compare_ne(
                        load_vector(lane_component_ids, 0), broadcast(component_ids[i])
                    )
                    upper_bound = add_scaled(load_vector(received, i), phi_bounds[i], max_residual)
                    candidate_lanes = (
                        active_lanes & other_component_lanes & compare_ge(upper_bound, limit)
                    )
                    if not candidate_lanes:
                        continue
                    estimate, tail = zeros, phi_bounds[i]
                    for edge in range(starts[i], starts[i + 1]):
                        weight = weights[edge]
                        estimate = add_scaled(
                            estimate, weight, load_vector(received, targets[edge])
                        )
                        tail -= abs(weight)
                    linked_lanes = candidate_lanes & compare_ge(
                        add_scaled(estimate, -tail * signed, max_residual), limit
                    )
                    possible_lanes = compare_ge(add_scaled(estimate, tail, max_residual), limit)
                    undecided_lanes |= candidate_lanes & possible_lanes & ~linked_lanes
                    if not linked_lanes:
                        continue
                    while linked_lanes:
                        _union_components(
                            component_ids,
                            next_member,
                            sizes,
                            component_ids[i],
                            component_ids[visited_points[count_trailing_zeros(linked_lanes)]],
                        )
                        linked_lanes &= linked_lanes - 1
                    for lane in range(lane_count):
                        lane_component_ids[lane] = component_ids[visited_points[lane]]
                active_lanes &= undecided_lanes & compare_ge(max_residual, negligible)

            for lane in range(lane_count):
                is_resolved[visited_points[lane]] = not active_lanes >> lane & 1
            for index in range(visited_count):
                m = visited_points[index]
                store_vector(received, m, zeros)
                store_vector(propagated, m, zeros)
                is_visited[m] = 0
    return component_ids


@jit_nogil
def _transpose_csr(
    starts: IndexArray, targets: IndexArray, weights: FloatArray, in_weights: FloatArray
) -> tuple[IndexArray, IndexArray]:
    n = len(starts) - 1
    ends = np.zeros(n + 2, np.uint32)
    for j in targets:
        ends[np.uint64(j + 2)] += 1
    for i in range(n):
        ends[i + 2] += ends[i + 1]
    sources = np.empty(len(targets), np.uint32)
    for i in range(n):
        for edge in range(starts[i], starts[i + 1]):
            cursor_index = np.uint64(targets[edge] + 1)
            index = ends[cursor_index]
            ends[cursor_index] = index + 1
            sources[index], in_weights[index] = i, weights[edge]
    return ends, sources


@jit_inline
def _union_components(
    component_ids: IndexArray,
    next_member: IndexArray,
    sizes: IndexArray,
    target_id: int,
    source_id: int,
) -> None:
    """Relabel the smaller component, a circular list in `next_member`, so lookups are one load."""
    if target_id == source_id:
        return
    if sizes[target_id] < sizes[source_id]:
        target_id, source_id = source_id, target_id
    member = source_id
    for _ in range(sizes[source_id]):
        component_ids[member] = target_id
        member = next_member[member]
    next_member[target_id], next_member[source_id] = next_member[source_id], next_member[target_id]
    sizes[target_id] += sizes[source_id]


@jit_nogil
def label_clusters(rows: IndexArray, component_ids: IndexArray, min_cluster: int) -> IntArray:
    """Number the `component_ids` by first appearance in input order, given by `rows`.

    Components smaller than `min_cluster` are labeled -1.
    """
    n = len(rows)
    labels = np.empty(n, np.int64)
    sizes = np.zeros(n, np.uint32)
    for i in range(n):
        labels[rows[i]] = component_ids[i]
        sizes[component_ids[i]] += 1
    label_numbers = np.zeros(n, np.uint32)
    cluster_count = 0
    for row in range(n):
        component_id = labels[row]
        if sizes[component_id] >= min_cluster and label_numbers[component_id] == 0:
            cluster_count += 1
            label_numbers[component_id] = cluster_count
        labels[row] = np.int64(label_numbers[component_id]) - 1
    return labels


@jit_with_gil
def count_labels(labels: IntArray) -> int:
    """Return the number of clusters in `labels`, which count from 0 and use -1 for none."""
    count = 0
    for label in labels:
        count = max(count, label + 1)
    return count
