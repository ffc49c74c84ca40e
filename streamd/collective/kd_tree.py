"""A k-d tree with midpoint splits, which never separates coincident points."""

import math
from typing import NamedTuple

import numpy as np

from streamd.collective.validation import IndexArray
from streamd.core.arrays import FloatArray
from streamd.core.jit import jit_nogil

LEAF_SIZE = 32
START, STOP, CHILD, PARENT = range(4)


class Tree(NamedTuple):
    order: IndexArray
    """The input row of each point. Points are in tree order: near in memory if near in space."""
    points: FloatArray
    """(3, n), scaled to within ±1. The third coordinate of flat input is 0."""
    nodes: IndexArray
    """(nodes, 4): the range of points, the first of two children (0 in a leaf), and the parent."""
    boxes: FloatArray
    """(nodes, 6): the lowest and the highest corner."""


@jit_nogil
def build_tree(positions: FloatArray) -> Tree:
    """Build a tree over (n, 2) or (n, 3) finite `positions`."""
    n, dimensions = positions.shape
    max_coordinate = 1e-300
    for i in range(n):
        for axis in range(dimensions):
            max_coordinate = max(max_coordinate, abs(positions[i, axis]))
    # A power of two keeps ties exact, and squared distances from overflowing.
    scale = math.ldexp(1.0, -math.frexp(max_coordinate)[1])
    order = np.empty(n, np.uint32)
    points = np.zeros((3, n))
    for i in range(n):
        order[i] = i
        for axis in range(dimensions):
            points[axis, i] = positions[i, axis] * scale

    nodes = np.empty((2 * n, 4), np.uint32)
    boxes = np.empty((2 * n, 6))
    node_stack = np.empty(n + 1, np.uint32)
    destinations = np.empty(n, np.uint32)
    scratch = np.empty(n)
    nodes[0, START], nodes[0, STOP], nodes[0, PARENT] = 0, n, 0
    node_stack[0], stack_size, node_count = 0, 1, 1
    while stack_size:
        stack_size -= 1
        node = node_stack[stack_size]
        start, stop = nodes[node, START], nodes[node, STOP]
        nodes[node, CHILD] = 0
        split_axis, width = 0, 0.0
        boxes[node, 2] = boxes[node, 5] = 0.0
        for axis in range(dimensions):
            low = high = points[axis, start]
            for i in range(start, stop):
                low, high = min(low, points[axis, i]), max(high, points[axis, i])
            boxes[node, axis], boxes[node, 3 + axis] = low, high
            if high - low > width:
                split_axis, width = axis, high - low
        if stop - start <= LEAF_SIZE or width == 0:
            continue
        split_value = boxes[node, split_axis] + width / 2
        if split_value >= boxes[node, 3 + split_axis]:
            split_value = boxes[node, split_axis]

        # A stable partition: coincident points stay in input order, which breaks their ties.
        middle = np.int64(start)
        for i in range(start, stop):
            middle += points[split_axis, i] <= split_value
        left, right = np.int64(start), middle
        for i in range(start, stop):
            is_left = points[split_axis, i] <= split_value
            destinations[i] = right + is_left * (left - right)
            left += is_left
            right += 1 - is_left
        for axis in range(dimensions):
            for i in range(start, stop):
                scratch[destinations[i]] = points[axis, i]
            for i in range(start, stop):
                points[axis, i] = scratch[i]
        for i in range(start, stop):
            scratch[destinations[i]] = order[i]
        for i in range(start, stop):
            order[i] = np.uint32(scratch[i])

        nodes[node, CHILD] = node_count
        nodes[node_count, START] = start
        nodes[node_count, STOP] = middle
        nodes[node_count, PARENT] = node
        nodes[node_count + 1, START], nodes[node_count + 1, STOP] = middle, stop
        nodes[node_count + 1, PARENT] = node
        node_stack[stack_size], node_stack[stack_size + 1] = node_count + 1, node_count
        stack_size += 2
        node_count += 2
    return Tree(order, points, nodes[:node_count], boxes[:node_count])
