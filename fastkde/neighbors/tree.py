"""The k-th distance on a kd-tree, and in one dimension on the sorted samples."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels import kth as kernels
from fastkde_kernels.kth_sorted import kth_sorted
from fastkde_kernels.simd import PACKET
from fastkde_kernels.tree import Tree

from .. import planner, tables, threads
from ..arrays import Floats, aligned
from ..inputs import Rows
from .search import Search, Shell

_TASK_WORK = 2**30  # coordinate differences in a task if nothing is pruned, which bounds the wait for Ctrl-C


class TreeSearch(Search):
    @functools.cached_property
    def goal(self) -> kernels.Goal:
        return kernels.goal_for(self.k, self.metric, len(self.samples.low))

    @functools.cached_property
    def tree(self) -> Tree:
        n, d = self.samples.values.shape
        table = tables.pack(self.samples.values, self.frame, [] if self.repeats is None else [self.repeats])
        return tables.build_tree(table, n, d, planner.neighbour_leaf_size(n, self.queries, d, self.k))

    def _for_leaves(self, points: Rows, answer: Callable[[Tree, Floats, NDArray[np.int64], Floats], Any]) -> None:
        """Call `answer(tree, queries, leaves, scratch)` on runs of nearby queries."""
        tree, d = self.tree, self.goal.d
        queries = tables.pack(points.values, self.frame, [range(points.size)])
        leaves = tables.leaves_of(tables.build_tree(queries, points.size, d, PACKET))
        visited = min(self.samples.size, (self.k + 32) * 3.0 ** min(d, 20)) * d * PACKET
        per_task = min(_TASK_WORK / visited, max(2**18 / visited, len(leaves) / 16 / threads.count()))
        threads.run(lambda run: answer(tree, queries, leaves[run], aligned(d * PACKET)), threads.chunks(len(leaves), per_task))

    def kth(self, points: Rows) -> Floats:
        goal, radii = self.goal, np.empty(points.size)
        shape = goal.lanes + 2, kernels.pool_length(goal)
        self._for_leaves(points, lambda *task: kernels.kth_in_leaves(goal, *task, np.empty(shape), radii))
        return radii

    def shell(self, points: Rows, radii: Floats) -> Shell:
        out = np.empty((3, points.size))
        self._for_leaves(points, lambda *task: kernels.shells_in_leaves(self.goal, *task, radii, out))
        return Shell(out[0], out[1], (out[2] > 0) & self.has_repeats)


class SortedSearch(TreeSearch):
    def _scaled(self, rows: Rows) -> Floats:
        return np.multiply(rows.values[:, 0], self.frame.matrix[0, 0], dtype=np.float64)

    @functools.cached_property
    def ascending(self) -> Floats:
        x = self._scaled(self.samples)
        x.sort()
        return x

    @property
    def has_repeats(self) -> bool:
        return bool((self.ascending[1:] == self.ascending[:-1]).any())

    def kth(self, points: Rows) -> Floats:
        x, queries, radii = self.ascending, self._scaled(points), np.empty(points.size)
        threads.run(lambda share: kth_sorted(x, queries[share], self.k, radii[share]), threads.shares(len(radii), 2**12))
        return radii
