"""The direct sum for a window that the user wrote, in NumPy."""

import numpy as np

from .. import tables, threads
from ..arrays import Floats
from ..inputs import Rows
from .problem import Problem

_PAIRS = 2**16


def direct(problem: Problem) -> Floats:
    """The window is called from this thread alone, with 1-D arrays, so it need not be thread-safe."""
    frame, d = problem.frame()._replace(two_floats=True), problem.d
    samples = tables.pack(problem.samples.values, frame)

    def solve(part: Problem) -> Floats:
        assert isinstance(part.points, Rows)
        queries = tables.pack(part.points.values, frame)[:, : part.m, None]
        sums = np.zeros((part.m, part.columns))
        for chunk in threads.chunks(part.n, _PAIRS):
            x = samples[:, None, chunk]
            squares = sum(((queries[j] - x[j]) + (queries[d + j] - x[d + j])) ** 2 for j in range(d))
            # Rounding the radius to 15 digits lets a sample exactly on an edge at r = 1 land there.
            radii = np.sqrt(np.where(np.abs(squares - 1) < 1e-15, 1.0, squares))
            terms = part.window.shape(radii.ravel()).reshape(radii.shape)
            if part.left_out is not None:
                terms = np.where(part.left_out[:, None] == np.arange(chunk.start, chunk.stop), 0.0, terms)
            sums += terms.sum(axis=1, keepdims=True) if part.weights is None else terms @ part.weights[chunk]
        return np.asarray(part.finish(sums))

    return np.asarray(problem.in_blocks(max(1, _PAIRS // problem.n), solve))
