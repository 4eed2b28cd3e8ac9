"""A Gaussian sum at a few queries, over just the samples near them.

A lattice leaves over a handful of queries on the outskirts of the data. One cheap pass then saves building a tree.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels.cells import rows_in_marked_cells

from .. import threads
from ..arrays import Floats
from ..inputs import Rows, kernel_chunks
from .problem import Problem

_SIDES = {1: 2**16, 2: 2**9, 3: 2**6}
_CELLS = 3  # within the radius
_RADII = (10.0, 30.0)  # tried in turn. They are in the window's units, so each dropped term is below 2^−radius².


def solve(problem: Problem, exact: Callable[[Problem], Floats], radii: tuple[float, ...] = _RADII) -> Floats:
    """`exact` does the sums, and redoes over all samples any that the dropped ones could matter to."""
    problem = problem.at(slice(None))
    points = problem.points
    assert isinstance(points, Rows)
    origin, matrix = np.asarray(points.values[0], np.float64), problem.matrix * (_CELLS / radii[0] / 1.01)
    if problem.reach(origin, points) > 1e13:  # Rounding would blur the cells.
        return exact(problem)
    kept = _rows_near(problem, points, origin, matrix)
    if not 0 < len(kept) < problem.n / 2:
        return exact(problem)
    left_out = problem.left_out
    if left_out is not None:  # A query's own sample is always near it.
        left_out = np.where(left_out < 0, -1, np.searchsorted(kept, left_out))
    weights = None if problem.weights is None else problem.weights[kept]
    rtol = 0.9 * problem.rtol
    near = problem.samples.take(kept)
    result = exact(replace(problem, samples=near, weights=weights, left_out=left_out, rtol=rtol, memory=None))
    dropped = problem.total_weights()[None] * 2.0 ** -(radii[0] ** 2)
    whole = 1 if problem.relative else problem.columns
    failed = result[:, :whole] <= replace(problem, moments=()).finish(dropped / (problem.rtol - rtol))[:, :whole]
    if not problem.floor_share and len(redo := np.flatnonzero(failed.any(axis=1))):
        result[redo] = solve(problem.at(redo), exact, radii[1:]) if radii[1:] else exact(problem.at(redo))
    return result


def _rows_near(problem: Problem, points: Rows, origin: Floats, matrix: Floats) -> NDArray[np.int64]:
    d, side = problem.d, _SIDES[problem.d]
    offsets = np.array(list(itertools.product(range(-_CELLS, _CELLS + 1), repeat=d)))
    offsets = offsets[(np.maximum(np.abs(offsets) - 1, 0) ** 2).sum(axis=1) < _CELLS**2]
    cells = np.floor((points.values - origin) @ matrix.T).astype(np.int64)
    marks = np.zeros((side,) * d, np.uint8)
    marks[tuple((cells.T[:, :, None] + offsets.T[:, None]) & (side - 1))] = 1

    def listed(share: slice) -> list[NDArray[np.int64]]:
        parts = []
        for first, rows, _ in kernel_chunks(problem.samples.values, None, share):
            out = np.empty(len(rows))
            count = rows_in_marked_cells(rows, origin, matrix, side, (0,) * d, marks.reshape(-1), out)
            parts.append(first + out[:count].astype(np.int64))
        return parts

    return np.concatenate([part for parts in threads.run(listed, threads.chunks(problem.n, 2**17)) for part in parts])
