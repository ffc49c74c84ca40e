"""Exact K nearest neighbors. Of two equally distant points, the earlier row wins.

The points of a k-d tree leaf share one candidate list. Each point then searches for a radius that
contains just over K candidates, counting with SIMD instructions: unlike a heap, that has almost no
branches. All distances and radii in the kernels are squared.
"""

import numpy as np
from numpy.typing import ArrayLike

from streamd.collective.kd_tree import CHILD, LEAF_SIZE, PARENT, START, STOP, build_tree
from streamd.collective.simd import (
    BLOCK_SIZE,
    LANE_COUNT,
    add_squared_difference,
    broadcast,
    compare_block_le,
    count_set_bits,
    count_trailing_zeros,
    load_vector,
    reduce_block_min,
    store_vector,
)
from streamd.collective.validation import (
    IndexArray,
    require_finite,
    to_positive_int,
    to_vector_array,
)
from streamd.core.arrays import FloatArray, IntArray
from streamd.core.jit import jit_inline, jit_nogil

MAX_RADIUS_ITERATIONS = 64
"""After this many iterations, any radius that holds enough candidates is accepted."""


def nearest_neighbours(positions: ArrayLike, k: int) -> IntArray:
    """Return the rows of the `k` nearest neighbors of each of `positions`, nearest first.

    The result has shape (n, min(k, n - 1)).
    """
    points = to_vector_array("positions", positions)
    require_finite("positions", points)
    k = min(to_positive_int("k", k), len(points) - 1)
    if k < 1:
        return np.empty((len(points), 0), np.int64)
    order, neighbor_indices = search_neighbors(points, k, np.ones_like(points))
    rows = np.empty(neighbor_indices.shape, np.int64)
    rows[order] = order[neighbor_indices]
    distances = ((points[rows] - points[:, None]) ** 2).sum(axis=2)
    return np.take_along_axis(rows, np.lexsort((rows, distances)), axis=1)


@jit_nogil
def search_neighbors(
    positions: FloatArray, k: int, velocities: FloatArray
) -> tuple[IndexArray, IndexArray]:
    """Return the input rows in tree order, and (n, `k`) unsorted neighbor indices in that order.

    Needs finite `positions` and 0 < k < n. Rows with zero `velocities` are left uninitialized.
    """
    order, points, nodes, boxes = build_tree(positions)
    n, is_3d = len(order), positions.shape[1] == 3
    neighbor_indices = np.empty((n, k), np.uint32)
    candidates = np.empty(n + BLOCK_SIZE, np.uint32)
    candidate_points = np.empty((3, n + BLOCK_SIZE))
    xs, ys, zs = candidate_points[0], candidate_points[1], candidate_points[2]
    distances = np.empty(n + BLOCK_SIZE)
    masks = np.empty(n // BLOCK_SIZE + 1, np.int64)
    selected = np.empty(n + 1, np.uint32)
    negated_distances = np.empty(n + BLOCK_SIZE)
    node_stack = np.empty(len(nodes) + 1, np.uint32)
    gather_radius, radius = 0.0, np.inf
    for leaf in range(len(nodes)):
        if nodes[leaf, CHILD]:
            continue
        max_radius = _find_enclosing_diagonal(nodes, boxes, leaf, k + 1)
        gather_radius = min(max(gather_radius, max_radius / 64), max_radius)
        candidate_count = _gather_candidates(
            points, nodes, boxes, leaf, gather_radius, k, node_stack, candidates, candidate_points
        )
        leaf_radius = 0.0
        for i in range(nodes[leaf, START], nodes[leaf, STOP]):
            if not is_moving(velocities, order[i]):
                continue
            x, y, z = points[0, i], points[1, i], points[2, i]
            while True:
                for c in range(candidate_count // LANE_COUNT):
                    total = add_squared_difference(broadcast(0.0), load_vector(xs, c), x)
                    total = add_squared_difference(total, load_vector(ys, c), y)
                    if is_3d:
                        total = add_squared_difference(total, load_vector(zs, c), z)
                    store_vector(distances, c, total)
                radius, inside_count = _search_radius(
                    distances, candidate_count, k + 1, radius, gather_radius, masks
                )
                if inside_count > k:
                    break
                gather_radius = min(max(2 * gather_radius, 1e-300), max_radius)
                candidate_count = _gather_candidates(
                    points,
                    nodes,
                    boxes,
                    leaf,
                    gather_radius,
                    k,
                    node_stack,
                    candidates,
                    candidate_points,
                )
            _select_nearest(
                distances,
                candidate_count,
                masks,
                candidates,
                order,
                i,
                k,
                selected,
                negated_distances,
            )
            for slot in range(k):
                neighbor_indices[i, slot] = selected[slot]
            leaf_radius = max(leaf_radius, radius)
        if leaf_radius:
            gather_radius = 1.25 * leaf_radius
    return order, neighbor_indices


@jit_inline
def is_moving(velocities: FloatArray, row: int) -> bool:
    """Return whether `row` of the (n, 2) or (n, 3) `velocities` is not zero."""
    return bool((velocities[row, 0] != 0) | (velocities[row, 1] != 0) | (velocities[row, -1] != 0))


@jit_inline
def _find_enclosing_diagonal(nodes: IndexArray, boxes: FloatArray, node: int, count: int) -> float:
    """Return the squared diagonal of the smallest box above `node` that holds `count` points."""
    while nodes[node, STOP] - nodes[node, START] < count:
        node = np.int64(nodes[node, PARENT])  # type: ignore[assignment]
    diagonal = 0.0
    for axis in range(3):
        diagonal += (boxes[node, 3 + axis] - boxes[node, axis]) ** 2
    return diagonal


@jit_inline
def _gather_candidates(
    points: FloatArray,
    nodes: IndexArray,
    boxes: FloatArray,
    leaf: int,
    gather_radius: float,
    k: int,
    node_stack: IndexArray,
    candidates: IndexArray,
    candidate_points: FloatArray,
) -> int:
    """Collect the points within `gather_radius` of `leaf`; return their count, padded to blocks."""
    x0, y0, z0 = boxes[leaf, 0], boxes[leaf, 1], boxes[leaf, 2]
    x1, y1, z1 = boxes[leaf, 3], boxes[leaf, 4], boxes[leaf, 5]
    candidate_count, stack_size = 0, 1
    node_stack[0] = 0
    while stack_size:
        stack_size -= 1
        node = node_stack[stack_size]
        dx = max(boxes[node, 0] - x1, x0 - boxes[node, 3], 0.0)
        dy = max(boxes[node, 1] - y1, y0 - boxes[node, 4], 0.0)
        dz = max(boxes[node, 2] - z1, z0 - boxes[node, 5], 0.0)
        if dx * dx + dy * dy + dz * dz > gather_radius:
            continue
        child = nodes[node, CHILD]
        if child:
            node_stack[stack_size], node_stack[stack_size + 1] = child + 1, child
            stack_size += 2
            continue
        start = nodes[node, START]
        # Only coincident points overfill a leaf, and only the first k + 1 of those can win.
        stop = np.uint32(min(np.int64(nodes[node, STOP]), start + max(k + 1, LEAF_SIZE)))
        for i in range(start, stop):
            x, y, z = points[0, i], points[1, i], points[2, i]
            dx, dy, dz = x - min(max(x, x0), x1), y - min(max(y, y0), y1), z - min(max(z, z0), z1)
            slot = np.uint64(candidate_count)
            candidates[slot] = i
            candidate_points[0, slot] = x
            candidate_points[1, slot] = y
            candidate_points[2, slot] = z
            candidate_count += dx * dx + dy * dy + dz * dz <= gather_radius
    while candidate_count % BLOCK_SIZE:
        candidate_points[0, candidate_count] = np.inf
        candidate_points[1, candidate_count] = 0.0
        candidate_points[2, candidate_count] = 0.0
        candidate_count += 1
    return candidate_count


@jit_inline
def _search_radius(
    distances: FloatArray,
    candidate_count: int,
    target_count: int,
    initial_radius: float,
    gather_radius: float,
    masks: IntArray,
) -> tuple[float, int]:
    """Return a radius that holds `target_count` candidates or slightly more, and their count.

    `masks` receives one bit per candidate. The count is lower only if `gather_radius` holds fewer.
    """
    radius = min(initial_radius, gather_radius)
    low, high, allowed_excess = 0.0, np.inf, 1
    while True:
        inside_count = 0
        for block in range(candidate_count // BLOCK_SIZE):
            masks[block] = bits = compare_block_le(distances, block, radius)
            inside_count += count_set_bits(bits)
        if inside_count >= target_count:
            # Ties can make a close count impossible, so each iteration accepts more.
            if (
                inside_count <= target_count + allowed_excess
                or allowed_excess > MAX_RADIUS_ITERATIONS
            ):
                return radius, inside_count
            high = radius
        elif radius >= gather_radius:
            return radius, inside_count
        else:
            low = radius
        allowed_excess += 1
        radius *= (target_count + 0.6) / max(inside_count, 1)
        if not low < radius < high:
            radius = (low + high) / 2
        if allowed_excess > MAX_RADIUS_ITERATIONS:
            radius = high
        radius = min(radius, gather_radius)


@jit_inline
def _select_nearest(
    distances: FloatArray,
    candidate_count: int,
    masks: IntArray,
    candidates: IndexArray,
    order: IndexArray,
    point: int,
    k: int,
    selected: IndexArray,
    negated_distances: FloatArray,
) -> None:
    """Write the `k` nearest masked candidates, other than `point`, to the start of `selected`."""
    window_blocks = k // BLOCK_SIZE + 1
    for index in range(window_blocks * BLOCK_SIZE // LANE_COUNT):
        store_vector(negated_distances, index, broadcast(1.0))
    count = 0
    for block in range(candidate_count // BLOCK_SIZE):
        bits = masks[block]
        while bits:
            c = np.uint64(block * BLOCK_SIZE + count_trailing_zeros(bits))
            bits &= bits - 1
            selected[np.uint64(count)] = candidates[c]
            negated_distances[np.uint64(count)] = -distances[c]
            count += candidates[c] != point
    # The window holds more than k, so its farthest cannot be among the nearest.
    while count > k:
        negated_distances[count] = farthest = 1.0
        for block in range(window_blocks):
            farthest = min(farthest, reduce_block_min(negated_distances, block))
        evicted_slot, latest_row = 0, -1
        for block in range(window_blocks):
            bits = compare_block_le(negated_distances, block, farthest)
            while bits:
                slot = block * BLOCK_SIZE + count_trailing_zeros(bits)
                bits &= bits - 1
                if order[selected[slot]] > latest_row:
                    evicted_slot, latest_row = slot, order[selected[slot]]
        count -= 1
        selected[evicted_slot] = selected[count]
        negated_distances[evicted_slot] = negated_distances[count]
