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
        sums = np.zeros((part.m, part.outputs))
        for chunk in threads.chunks(part.n, _PAIRS):
            x = samples[:, None, chunk]
            gaps = (x[:d] - queries[:d]) + (x[d:] - queries[d:])
            squares = (gaps**2).sum(axis=0)
            if part.sample_widths is not None:
                squares /= part.sample_widths[chunk] ** 2
            if part.query_widths is not None:
                squares /= part.query_widths[:, None] ** 2
            # Rounding the radius to 15 digits lets a sample exactly on an edge at r = 1 land there.
            radii = np.sqrt(np.where(np.abs(squares - 1) < 1e-15, 1.0, squares))
            terms = part.window.shape(radii.ravel()).reshape(radii.shape) ** (1 + part.squared)
            if part.left_out is not None:
                terms = np.where(part.left_out[:, None] == np.arange(chunk.start, chunk.stop), 0.0, terms)
            weights = np.ones((chunk.stop - chunk.start, 1)) if part.weights is None else part.weights[chunk]
            sums[:, : part.columns] += terms @ weights
            if part.centres is not None:
                gaps -= part.centres.T[..., None]
            for output, (column, axes) in enumerate(part.moments, part.columns):
                sums[:, output] += terms * gaps[list(axes)].prod(axis=0) @ weights[:, column]
        return np.asarray(part.finish(sums))

    return np.asarray(problem.in_blocks(max(1, _PAIRS // problem.n), solve))
