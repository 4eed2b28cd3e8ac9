"""The exact k-th distance through FAISS, which lists candidates in float32 for float64 to decide among."""

import contextlib
import functools
import itertools
import threading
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
_LISTED = 2**22  # candidates at once
_TASK_WORK = 2**33  # n × m × (d + 64) in one task
_BLOCK_VALUES = 2**21  # of the samples in one task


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
        listed = min(len(single), self.k + 8 + self.k // 16)
        radii, certain = np.empty(points.size), np.empty(points.size, bool)

        def decide(start: int, candidates: NDArray[np.int64], part: slice) -> None:
            chunk, scratch = slice(start + part.start, start + part.stop), np.empty((3, listed + SLACK))
            kth_listed(self.goal, double, self.scaled(points.values[chunk]), candidates[part], scratch, radii[chunk])

        for wave in threads.chunks(points.size, _LISTED / listed):
            furthest, candidates = self._list(queries[wave], listed)
            parts = threads.chunks(len(candidates), CHUNK_VALUES / listed / single.shape[1])
            threads.run(functools.partial(decide, wave.start, candidates), parts)
            certain[wave] = (listed == len(single)) | (self._seen_at_most(queries[wave], radii[wave]) < furthest)
        if len(redo := np.flatnonzero(~certain | np.isinf(radii))):
            radii[redo] = super().kth(points.take(redo))
        return radii

    def _list(self, queries: NDArray[np.float32], listed: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The distance of each query's furthest candidate as FAISS sees it, and the candidates.

        Tasks cut the samples too, so that one with many queries is still short enough for Ctrl-C.
        """
        samples, (m, d) = self.copies[0], queries.shape
        # With fewer queries than this FAISS forgoes its matrix product, which is three to eight times as fast.
        enough = faiss.cvar.distance_compute_blas_threshold // d + 1 if self.metric == EUCLIDEAN else 1
        pairs, least_rows = _TASK_WORK / (d + 64), min(len(samples), 128 * listed)  # Each block lists anew.
        most = pairs / least_rows  # queries in one task
        if 1 < enough < min(m, 3 * most):  # The matrix product does three times as many in that time.
            most *= 3
        parts = threads.chunks(m, min(2 * max(enough, 256) - 1, most))
        blocks = threads.chunks(len(samples), max(least_rows, min(pairs / parts[0].stop, _BLOCK_VALUES / d)))
        distances, candidates = np.full((m, listed), np.inf, np.float32), np.zeros((m, listed), np.int64)

        def search(task: tuple[slice, tuple[slice, threading.Lock]]) -> None:
            block, (part, merging) = task
            size = part.stop - part.start
            padded = np.resize(queries[part], (enough, d)) if size < enough < 3 * size else queries[part]
            with one_faiss_thread():
                seen, found = faiss.knn(padded, samples[block], listed, metric=FAISS_METRICS[self.metric])
            seen, found = seen[:size], found[:size] + block.start
            with merging:
                if len(blocks) > 1:
                    seen, found = np.c_[distances[part], seen], np.c_[candidates[part], found]
                    nearest = np.argpartition(seen, listed - 1)[:, :listed]
                    seen, found = np.take_along_axis(seen, nearest, 1), np.take_along_axis(found, nearest, 1)
                distances[part], candidates[part] = seen, found

        threads.run(search, list(itertools.product(blocks, [(part, threading.Lock()) for part in parts])))
        return distances[:, -1], candidates

    def _seen_at_most(self, queries: NDArray[np.float32], radii: Floats) -> Floats:
        """The most that FAISS can report for a sample within each radius. If it listed one further, it missed none.

        Such a sample's norm is at most the query's plus the radius, so far outliers do not loosen the bound.
        """
        power = 2 if self.metric == EUCLIDEAN else 1
        radii = radii * SHRINK
        norms = 2 * np.linalg.norm(queries.astype(np.float64), NORMS[self.metric], axis=1) + radii
        return np.asarray(radii**power + (queries.shape[1] + 8) * (_EPS32 * norms**power + 2.0**-126))
