"""An approximate k-th distance: FAISS clusters the samples into cells, and a query looks in its nearest cells alone."""

import functools
import math
from typing import Any, NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from fastkde_kernels.kth import pool_length
from fastkde_kernels.kth_cells import TILE, Cells, kth_in_cells

from .. import threads
from ..arrays import Floats, aligned
from ..inputs import Rows, spaced_indices
from .flat import FAISS_METRICS, SHRINK, FaissSearch, one_faiss_thread
from .tree import TreeSearch

_PILOTS = 96
_MEDIAN_ERROR = 0.003  # of the pilots' distances
_POOL_VALUES = 2**22  # in one task
_TRAINING_PER_CELL = 32


class _Index(NamedTuple):
    quantiser: Any  # a flat FAISS index of the cells' centres
    cells: Cells


class ApproximateSearch(FaissSearch):
    def _nearest_cells(self, quantiser: Any, rows: NDArray[np.float32], count: int) -> NDArray[np.int64]:
        def search(chunk: slice) -> Any:
            with one_faiss_thread():
                return quantiser.search(rows[chunk], count)[1]

        return np.concatenate(threads.run(search, threads.chunks(len(rows), 2**14)))

    @functools.cached_property
    def index(self) -> _Index:
        samples = self.single(self.samples.values)
        n, d = samples.shape
        # Assigning the samples costs n·cells, and searching about queries·n/√cells.
        count = int(min(max(16, 0.6 * self.queries ** (2 / 3)), 2 * math.sqrt(n)))
        means = faiss.Kmeans(d, count, niter=5, seed=0, min_points_per_centroid=1)
        with one_faiss_thread():
            means.train(samples[spaced_indices(n, _TRAINING_PER_CELL * count)])
        quantiser = faiss.IndexFlat(d, FAISS_METRICS[self.metric])
        quantiser.add(means.centroids)
        homes = self._nearest_cells(quantiser, samples, 1)[:, 0]
        sizes = np.bincount(homes, minlength=count)
        members = np.split(np.argsort(homes.astype(np.min_scalar_type(count)), kind="stable"), np.cumsum(sizes))
        starts = np.r_[0, np.cumsum(-(-sizes // TILE))]
        tiles = aligned(starts[-1] * d * TILE // 2).view(np.float32).reshape(-1, d, TILE)

        def fill(cell: int) -> None:
            mine = tiles[starts[cell] : starts[cell + 1]]
            rows = samples.take(np.resize(members[cell], len(mine) * TILE), axis=0)
            rows[sizes[cell] :] = np.inf
            mine[:] = rows.reshape(-1, TILE, d).transpose(0, 2, 1)

        threads.run(fill, range(count))
        return _Index(quantiser, Cells(tiles, starts))

    def _probe(self, queries: NDArray[np.float32], probes: int) -> Floats:
        quantiser, cells = self.index
        nearest = self._nearest_cells(quantiser, queries, probes)
        order, radii = np.argsort(nearest[:, 0], kind="stable"), np.empty(len(queries))

        def search(chunk: slice) -> None:
            mine = order[chunk]
            visited = nearest[mine].ravel()
            visitors, ends = np.argsort(visited) // probes, np.cumsum(np.bincount(visited, minlength=quantiser.ntotal))
            pools, bounds = np.empty((len(mine) + 2, pool_length(self.goal))), np.tile([np.inf, 0], (len(mine), 1))
            kth_in_cells(self.goal, cells, queries[mine], visitors, ends, pools, bounds)
            radii[mine] = bounds[:, 0]

        size = min(_POOL_VALUES / pool_length(self.goal), 2048, -(-len(queries) // threads.count()))
        threads.run(search, threads.chunks(len(queries), size))
        return radii

    def _probes_needed(self, queries: NDArray[np.float32]) -> int:
        """The fewest cells that meet the aim on some pilots, which are also searched in full."""
        pilots, count = queries[spaced_indices(len(queries), _PILOTS)], self.index.quantiser.ntotal
        truth, probes = self._probe(pilots, count), math.ceil(4 * count * self.k / self.samples.size)
        while probes < count and np.mean(self._probe(pilots, probes) <= truth * (1 + _MEDIAN_ERROR)) < 0.6:
            probes = math.ceil(1.3 * probes)
        return int(min(probes, count))

    def kth(self, points: Rows) -> Floats:
        if self.has_repeats:  # The rule for ties needs the exact edge.
            return super().kth(points)
        queries = self.single(points.values)
        radii = self._probe(queries, self._probes_needed(queries))
        # Redo those whose cells held too few samples, and those whose distances are lost in float32.
        redo = np.flatnonzero(np.isinf(radii) | (radii < 1e-4 * np.abs(queries).sum(axis=1) + 1e-15))
        radii /= SHRINK
        if len(redo):
            radii[redo] = TreeSearch.kth(self, points.take(redo))
        return radii
