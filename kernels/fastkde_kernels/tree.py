"""Builds a kd-tree by reordering the columns of a table in place.

Nodes split by value, so equal samples always share a leaf. A leaf that holds nothing else is `FLAT`, and may have
any size.
"""

import math
from typing import NamedTuple

from .jit import Floats, Ints, inline, kernel, subroutine
from .selection import select
from .simd import (
    WIDTH,
    compress,
    count_of,
    first_lanes,
    item,
    load,
    local,
    max_of,
    min_of,
    splat,
    store,
    store_where,
    where,
)

START, STOP, CHILD = range(3)  # The columns of `Tree.nodes`. The second child follows the first.
LEAF, FLAT = 0, -1  # In place of a child.
MAX_DEPTH = 256
_EXACT = 256  # Nodes up to this size split at an exact rank.
_SELECT_SCRATCH = 4 * _EXACT


class Tree(NamedTuple):
    table: Floats  # (variables, samples and padding), with the coordinates first
    nodes: Ints  # (nodes, 3); the root is node 0, and children come after their parents
    boxes: Floats  # (nodes, 2, axes): the lowest and highest coordinates


@subroutine
def _fit_box(tree: Tree, node: int) -> None:
    table, start, stop = tree.table, tree.nodes[node, START], tree.nodes[node, STOP]
    for axis in range(tree.boxes.shape[2]):
        row = axis * table.shape[1]
        low = high = splat(item(table, row + start), WIDTH)
        for i in range(start, stop, WIDTH):
            x = load(table, row + i, WIDTH)
            live = first_lanes(stop - i, WIDTH)
            low = where(live, min(x, low), low)
            high = where(live, max(x, high), high)
        tree.boxes[node, 0, axis] = min_of(low)
        tree.boxes[node, 1, axis] = max_of(high)


@inline
def _partition_row(table: Floats, row: int, key: int, pivot: float, start: int, stop: int, spare: Floats) -> int:
    """Move the entries whose key is below `pivot` to the front, keeping their order. Returns where they end."""
    left = right = start
    whole = stop - (stop - start) % WIDTH
    for i in range(start, whole, WIDTH):
        x = load(table, row + i, WIDTH)
        below = load(table, key + i, WIDTH) < pivot
        store(table, row + left, compress(x, below))
        store(spare, right, compress(x, ~below))
        left += count_of(below)
        right += WIDTH - count_of(below)
    for i in range(whole, stop):
        x = item(table, row + i)
        is_below = item(table, key + i) < pivot
        store(table, row + left, splat(x, 1))
        store(spare, right, splat(x, 1))
        left += is_below
        right += 1 - is_below
    for i in range(left, stop, WIDTH):
        store_where(table, row + i, load(spare, start + i - left, WIDTH), first_lanes(stop - i, WIDTH))
    return left


@inline
def _choose_pivot(table: Floats, key: int, start: int, stop: int, leaf_size: int) -> float:
    """A value near the median. In a small node it leaves a whole number of full leaves below it."""
    scratch = local(_SELECT_SCRATCH, 0.0)
    count = stop - start
    rank = (count + leaf_size - 1) // leaf_size // 2 * leaf_size
    if count > _EXACT:
        sample = local(_EXACT, 0.0)
        size = 23 if count < 64 * _EXACT else 191
        for i in range(size):
            # The golden ratio's multiples fall evenly, and do not lock on to any period in the data.
            sample[i] = item(table, key + start + int((i * 0.6180339887498949 - int(i * 0.6180339887498949)) * count))
        return select(sample, 0, size, size // 2, scratch)
    return select(table[0], key + start, count, rank, scratch)


@inline
def _split(tree: Tree, node: int, axis: int, child: int, leaf_size: int, spare: Floats) -> None:
    table, nodes = tree.table, tree.nodes
    start, stop, stride = nodes[node, START], nodes[node, STOP], table.shape[1]
    pivot = _choose_pivot(table, axis * stride, start, stop, leaf_size)
    if pivot == tree.boxes[node, 0, axis]:
        pivot = math.nextafter(pivot, math.inf)
    middle = start
    for step in range(len(table)):
        row = axis + 1 + step  # The key's own row goes last.
        row -= len(table) * (row >= len(table))
        middle = _partition_row(table, row * stride, axis * stride, pivot, start, stop, spare)
    nodes[node, CHILD] = child
    nodes[child, START], nodes[child, STOP] = start, middle
    nodes[child + 1, START], nodes[child + 1, STOP] = middle, stop


@kernel
def grow(tree: Tree, root: int, free: int, limit: int, leaf_size: int, spare: Floats) -> None:
    """Split `root` and its descendants, with nodes `free` to `limit`. `spare` is as long as a row of the table."""
    nodes, boxes = tree.nodes, tree.boxes
    stack = local(MAX_DEPTH, 0)
    depths = local(MAX_DEPTH, 0)
    stack[0], depths[0], height = root, 0, 1
    while height:
        height -= 1
        node, depth = stack[height], depths[height]
        _fit_box(tree, node)
        widest, extent = 0, 0.0
        for axis in range(boxes.shape[2]):
            if boxes[node, 1, axis] - boxes[node, 0, axis] > extent:
                widest, extent = axis, boxes[node, 1, axis] - boxes[node, 0, axis]
        nodes[node, CHILD] = LEAF if extent > 0 else FLAT
        count = nodes[node, STOP] - nodes[node, START]
        # Ties can make many small leaves. If nodes run short, the remaining leaves all grow a little.
        affordable = count * (limit - free) >= 2 * (nodes[root, STOP] - nodes[node, START])
        if extent > 0 and count > leaf_size and affordable and depth < MAX_DEPTH // 2:
            _split(tree, node, widest, free, leaf_size, spare)
            stack[height], stack[height + 1] = free + 1, free
            depths[height] = depths[height + 1] = depth + 1
            height += 2
            free += 2
