"""The exact k-th distance through FAISS, which lists candidates in float32 for float64 to decide among."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from fastkde_kernels.formulas import CHEBYSHEV, EUCLIDEAN, MANHATTAN
from fastkde_kernels.kth_listed import kth_listed
from fastkde_kernels.selection import SLACK

from .. import threads
from ..arrays import Floats
from ..inputs import CHUNK_VALUES, Rows, spaced_indices
from .search import NORMS
from .tree import TreeSearch

FAISS_METRICS = {EUCLIDEAN: faiss.METRIC_L2, MANHATTAN: faiss.METRIC_L1, CHEBYSHEV: faiss.METRIC_Linf}
SHRINK = 2.0**-440  # from the frame's units to those of float32, where the largest squares must not overflow
_EPS32 = 2.0**-24
_LISTED = 2**21  # candidates in one task
_TASK_WORK = 2**34  # n × m × d in one task


@contextlib.contextmanager
def one_faiss_thread() -> Iterator[None]:
    """For this thread alone. OpenMP's own threads would compete with the pool, and hang in a forked child."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


class FaissSearch(TreeSearch):
    """Queries whose answers cannot be certified, and ties, go to the tree."""

    @functools.cached_property
    def centre(self) -> Floats:
        some = self.samples.values[spaced_indices(self.samples.size, 255)]
        return np.asarray(np.median(some.astype(np.float64), axis=0))

    def single(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Centred in float64, because FAISS expands |x − y|² and an offset would swamp it."""
        out, scale = np.empty(values.shape, np.float32), self.frame.matrix[0, 0] * SHRINK

        def convert(chunk: slice) -> None:
            np.multiply(values[chunk] - self.centre, scale, out=out[chunk], casting="same_kind")

        threads.run(convert, threads.chunks(len(values), CHUNK_VALUES / 8 / values.shape[1]))
        return out

    @functools.cached_property
    def copies(self) -> tuple[NDArray[np.float32], Floats]:
        return self.single(self.samples.values), self.scaled(self.samples.values)

    def kth(self, points: Rows) -> Floats:
        (single, double), queries = self.copies, self.single(points.values)
        n, d = single.shape
        listed = min(n, self.k + 8 + self.k // 16)
        radii, certain = np.empty(points.size), np.empty(points.size, bool)

        def search(chunk: slice) -> None:
            with one_faiss_thread():
                distances, candidates = faiss.knn(queries[chunk], single, listed, metric=FAISS_METRICS[self.metric])
            scratch = np.empty((3, listed + SLACK))
            kth_listed(self.goal, double, self.scaled(points.values[chunk]), candidates, scratch, radii[chunk])
            certain[chunk] = (listed == n) | (self._seen_at_most(queries[chunk], radii[chunk]) < distances[:, -1])

        size = min(_LISTED / listed, max(256, _TASK_WORK / n / d), -(-points.size // threads.count()))
        threads.run(search, threads.chunks(points.size, size))
        if len(redo := np.flatnonzero(~certain | np.isinf(radii))):
            radii[redo] = super().kth(points.take(redo))
        return radii

    def _seen_at_most(self, queries: NDArray[np.float32], radii: Floats) -> Floats:
        """The most that FAISS can report for a sample within each radius. If it listed one further, it missed none.

        Such a sample's norm is at most the query's plus the radius, so far outliers do not loosen the bound.
        """
        power = 2 if self.metric == EUCLIDEAN else 1
        radii = radii * SHRINK
        norms = 2 * np.linalg.norm(queries.astype(np.float64), NORMS[self.metric], axis=1) + radii
        return np.asarray(radii**power + (queries.shape[1] + 8) * (_EPS32 * norms**power + 2.0**-126))
