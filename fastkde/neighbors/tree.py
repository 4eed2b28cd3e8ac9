"""The k-th distance on a kd-tree, and in one dimension on the sorted samples."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels import kth as kernels
from fastkde_kernels.kth_sorted import STRIDE, kth_sorted
from fastkde_kernels.simd import PACKET
from fastkde_kernels.tree import Tree

from .. import planner, tables, threads
from ..arrays import Floats, aligned
from ..inputs import Rows
from .search import Search, Shell

_TASK_WORK = 2**30  # coordinate differences in a task if nothing is pruned, which bounds the wait for Ctrl-C


class TreeSearch(Search):
    _shared: ClassVar[str] = "tree"

    @functools.cached_property
    def goal(self) -> kernels.Goal:
        return kernels.goal_for(self.k, self.metric, len(self.samples.low))

    @functools.cached_property
    def tree(self) -> Tree:
        n, d = self.samples.values.shape
        table = tables.pack(self.samples.values, self.frame, [] if self.repeats is None else [self.repeats])
        return tables.build_tree(table, n, d, planner.neighbour_leaf_size(self.k))

    def with_rank(self, k: int) -> Self:
        """The same search for another k, which shares what does not depend on it."""
        other = replace(self, k=k)
        vars(other)[self._shared] = getattr(self, self._shared)
        return other

    def scaled(self, values: NDArray[Any]) -> Floats:
        return np.asarray(np.multiply(values, self.frame.matrix[0, 0], dtype=np.float64, order="C"))

    def _for_leaves(self, points: Rows, answer: Callable[[Floats, NDArray[np.int64], Floats], Any]) -> None:
        """Call `answer(queries, leaves, scratch)` on runs of nearby queries."""
        d = self.tree.boxes.shape[2]  # This builds the tree, before any task needs it.
        queries = tables.pack(points.values, self.frame, [range(points.size)])
        leaves = tables.leaves_of(tables.build_tree(queries, points.size, d, PACKET))
        visited = min(self.samples.size, (self.k + 32) * 3.0 ** min(d, 20)) * d * PACKET
        per_task = min(_TASK_WORK / visited, max(2**18 / visited, len(leaves) / 16 / threads.count()))
        threads.run(
            lambda run: answer(queries, leaves[run], aligned(d * PACKET)), threads.chunks(len(leaves), per_task)
        )

    def kth(self, points: Rows) -> Floats:
        goal, radii = self.goal, np.empty(points.size)
        shape = goal.lanes + 2, kernels.pool_length(goal)

        def answer(queries: Floats, leaves: NDArray[np.int64], scratch: Floats) -> None:
            kernels.kth_in_leaves(goal, self.tree, queries, leaves, scratch, np.empty(shape), radii)

        self._for_leaves(points, answer)
        return radii

    def shell(self, points: Rows, radii: Floats) -> Shell:
        out = np.empty((3, points.size))

        def answer(queries: Floats, leaves: NDArray[np.int64], scratch: Floats) -> None:
            kernels.shells_in_leaves(self.goal, self.tree, queries, leaves, scratch, radii, out)

        self._for_leaves(points, answer)
        return Shell(out[0], out[1], (out[2] > 0) & self.has_repeats)


class SortedSearch(TreeSearch):
    _shared = "ascending"

    @functools.cached_property
    def ascending(self) -> Floats:
        x = self.scaled(self.samples.values[:, 0])
        x.sort()
        return x

    @functools.cached_property
    def outline(self) -> Floats:
        x = self.ascending
        return np.concatenate([x[STRIDE - 1 : len(x) - self.k : STRIDE], x[STRIDE - 1 + self.k :: STRIDE]])

    @functools.cached_property
    def has_repeats(self) -> bool:
        return bool((self.ascending[1:] == self.ascending[:-1]).any())

    def kth(self, points: Rows) -> Floats:
        x, queries, radii = self.ascending, self.scaled(points.values[:, 0]), np.empty(points.size)
        outline, shares = self.outline, threads.shares(len(radii), 2**12)
        threads.run(lambda share: kth_sorted(x, outline, queries[share], self.k, radii[share]), shares)
        return radii
