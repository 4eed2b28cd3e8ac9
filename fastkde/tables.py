"""Copies rows into the tables that the CPU loops read, and builds trees on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels import rows as row_kernels
from fastkde_kernels.selection import SLACK
from fastkde_kernels.tree import CHILD, LEAF, START, STOP, Tree, grow

from . import threads
from .arrays import Floats, aligned, for_kernel
from .inputs import CHUNK_VALUES

_NODES_PER_LEAF = 4
_SMALLEST_SHARE = 2**13  # samples in a subtree that is worth a task of its own
_LARGEST_SHARE = 2**23  # values in one, which bounds the wait for Ctrl-C


class Frame(NamedTuple):
    """The coordinates matrix·(x − origin), held in one float or in two."""

    origin: Floats
    matrix: Floats
    two_floats: bool = False

    @property
    def axes(self) -> int:
        return len(self.origin) * (1 + self.two_floats)


def pack(values: NDArray[Any], frame: Frame, extras: Sequence[Any] = ()) -> Floats:
    """A table of the coordinates, then one row for each of `extras`: a number, a vector, or `range(count)`."""
    count, d = values.shape
    # An odd number of cache lines between rows keeps them out of each other's cache sets.
    stride = ((count + SLACK + 7) // 8 | 1) * 8
    table = aligned((frame.axes + len(extras)) * stride).reshape(-1, stride)
    table[:, count:] = 0

    def fill(chunk: slice) -> None:
        row_kernels.whiten(for_kernel(values[chunk]), frame.origin, frame.matrix, frame.two_floats, table, chunk.start)
        for row, extra in enumerate(extras, frame.axes):
            if isinstance(extra, range):
                table[row, chunk] = np.arange(chunk.start, chunk.stop)
            else:
                table[row, chunk] = extra if isinstance(extra, float) else extra[chunk]

    threads.run(fill, threads.chunks(count, CHUNK_VALUES / d))
    return table


def single_leaf(table: Floats, count: int, axes: int) -> Tree:
    """A tree that prunes nothing. A root's box is never read."""
    return Tree(table, np.array([[0, count, LEAF]]), np.empty((1, 2, axes)))


def build_tree(table: Floats, count: int, axes: int, leaf_size: int) -> Tree:
    """Reorder the table into a kd-tree over its first `axes` rows."""
    levels = min((4 * threads.count() - 1).bit_length(), (count // _SMALLEST_SHARE).bit_length())
    levels = max(levels, (count * len(table) // _LARGEST_SHARE).bit_length())
    capacity = _NODES_PER_LEAF * count // leaf_size + 8 * 2**levels
    tree = Tree(table, np.zeros((capacity, 3), np.int64), np.empty((capacity, 2, axes)))
    nodes, spare = tree.nodes, np.empty(table.shape[1])
    nodes[0, STOP] = count

    def grow_all(tasks: list[tuple[int, int, int]]) -> None:
        threads.run(lambda task: grow(tree, *task, leaf_size, spare), tasks)

    # The top levels split one node to a task. Each subtree below them then has its own range of nodes.
    roots, free = [0], 1
    for _ in range(levels):
        grow_all([(root, free + 2 * i, free + 2 * i + 2) for i, root in enumerate(roots)])
        free += 2 * len(roots)
        roots = [int(child) + side for child in nodes[roots, CHILD] if child > 0 for side in (0, 1)]
    tasks = []
    for root in roots:
        share = _NODES_PER_LEAF * int(nodes[root, STOP] - nodes[root, START]) // leaf_size + 4
        tasks.append((root, free, free + share))
        free += share
    grow_all(tasks)
    return tree


def is_leaf(nodes: NDArray[np.int64]) -> NDArray[np.bool_]:
    return (nodes[:, CHILD] <= 0) & (nodes[:, STOP] > 0)


def leaves_of(tree: Tree) -> NDArray[np.int64]:
    """The rows of `tree.nodes` that are leaves, in the table's order."""
    leaves = tree.nodes[is_leaf(tree.nodes)]
    return leaves[np.argsort(leaves[:, START])]


def runs_as_leaves(count: int, length: int) -> NDArray[np.int64]:
    """Leaves that take the table as it comes."""
    return np.array([[start, min(start + length, count), LEAF] for start in range(0, count, length)])
