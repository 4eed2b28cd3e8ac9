"""Exact engines for a grid in one to three dimensions under a diagonal bandwidth, which visit each sample once."""

import math
from collections.abc import Callable

import numpy as np

from fastkde_kernels import scatter as kernels
from fastkde_kernels.simd import WIDTH

from .. import threads
from ..arrays import Floats, aligned
from ..grid import Grid
from ..inputs import kernel_chunks
from ..progress import tracked
from .pairs import precision_for
from .problem import EPS, Problem

_SLAB_NODES = 2**21
_ALL_SLABS = 2**24  # nodes in the slabs of all threads together
_TASK_PAIRS = 2**30


def _stencil(problem: Problem, axes: list[Floats]) -> kernels.Stencil:
    padded = np.full((problem.d, max(map(len, axes)) + WIDTH + 2), math.inf)
    padded[:, 0] = -math.inf
    for row, axis in zip(padded, axes, strict=True):
        row[1 : len(axis) + 1] = axis
    scales = problem.matrix.diagonal().copy()
    return kernels.Stencil(precision_for(problem), problem.radius**2, padded, scales)


def _by_slabs(problem: Problem, batch: float, fill: Callable[[list[Floats], Floats | None, slice], Floats]) -> Floats:
    """Add up `fill(axes, weights, rows)` over shares of the samples, for one slab of the grid after another."""
    assert isinstance(problem.points, Grid)
    problem.frame()  # Refuses data that is too wide.
    first, *others = problem.points.axes
    sums = np.zeros((*problem.points.shape, problem.columns))
    for planes in threads.chunks(len(first), _SLAB_NODES * len(first) / problem.m):
        axes, slab = [first[planes], *others], sums[planes]
        for rows in tracked(threads.chunks(problem.n, batch), "summing"):
            count = rows.stop - rows.start
            shares = threads.shares(count, max(2**10, count * slab[..., 0].size / _ALL_SLABS))
            for column, weights in enumerate(problem.weight_columns()):
                tasks = [(axes, weights, slice(rows.start + share.start, rows.start + share.stop)) for share in shares]
                for part in threads.run(lambda task: fill(*task), tasks):
                    slab[..., column] += part
    return np.asarray(problem.finish(sums.reshape(problem.m, -1)))


def scatter(problem: Problem) -> Floats:
    """Any window. One that is not compact needs a floor, below which its tail is cut."""

    def fill(axes: list[Floats], weights: Floats | None, rows: slice) -> Floats:
        shape, stencil = tuple(map(len, axes)), _stencil(problem, axes)
        # An odd number of vectors in a row keeps neighbouring rows in different cache sets.
        padded = (1, 1, *shape[:-1], (-(-shape[-1] // WIDTH) | 1) * WIDTH)[-3:]
        out = aligned(math.prod(padded), np.zeros).reshape(padded)
        code, squares = (0,) * (problem.window.code + 1), aligned(stencil.axes.shape[1])
        for _, values, masses in kernel_chunks(problem.samples.values, weights, rows):
            kernels.scatter(values, masses, stencil, shape, code, squares, out)
        return out[..., : shape[-1]].reshape(shape)

    return _by_slabs(
        problem, min(problem.batch, threads.count() * _TASK_PAIRS / (math.prod(problem.nodes_in_window()) + 100)), fill
    )


def boxes(problem: Problem) -> Floats:
    """The hypercube, by marking the corners of each sample's box and taking running sums."""

    def marked(axes: list[Floats], weights: Floats | None, values: Floats) -> Floats:
        shape, stencil = tuple(map(len, axes)), _stencil(problem, axes)
        out = np.zeros([size + 1 for size in shape])
        for _, rows, masses in kernel_chunks(values, weights, slice(0, len(values))):
            kernels.mark_corners(rows, masses, stencil, shape, out.reshape(-1))
        for axis in range(problem.d):
            np.cumsum(out, axis, out=out)
        return out[(slice(-1),) * problem.d]

    def fill(axes: list[Floats], weights: Floats | None, rows: slice) -> Floats:
        values = problem.samples.values[rows]
        if weights is None:
            return marked(axes, None, values)
        # Multiples of a quantum add and cancel exactly. Two rounds of them hold all that matters of the weights.
        total, rest = np.zeros(()), weights[rows].astype(np.float64)
        for _ in range(2):
            quantum = 8 * EPS * 2.0 ** max(-900, math.frexp(rest.sum())[1])
            whole = np.floor(rest / quantum) * quantum
            total, rest = total + marked(axes, whole, values), rest - whole
        return total

    return _by_slabs(problem, 2**22 * threads.count(), fill)
