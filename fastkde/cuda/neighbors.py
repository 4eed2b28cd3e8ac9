"""The k-th distance on the GPU, by selection among the distances. No list of neighbours is ever made."""

import numpy as np

from fastkde_kernels.cuda import kth
from fastkde_kernels.cuda.kth import BELOW, HIGH, LARGEST, LEAST, MOST
from fastkde_kernels.cuda.runtime import SIMULATED
from fastkde_kernels.formulas import EUCLIDEAN

from ..arrays import Array, beside
from ..inputs import Rows
from ..neighbors.search import Search, Shell
from . import tables
from .interop import xp

POOL = 16 if SIMULATED else 2048  # distances that a query keeps from one scan
_GROWTH = 16  # from one thinned scan to the next


class GpuSearch(Search):
    block = 2**17

    def kth(self, points: Rows) -> Array:
        """Scans of ever more of the samples narrow each bracket, so that one full scan usually settles it."""
        state = xp.zeros((MOST + 1, points.size))
        state[HIGH] = state[MOST] = LARGEST
        strides = [1]
        while self.samples.size > POOL * strides[-1]:
            strides.append(strides[-1] * _GROWTH + 1)  # Odd, so as not to follow the usual periods in data.
        for stride in reversed(strides):
            self._narrow(state, points, stride)
        while len(unsettled := xp.flatnonzero(state[LEAST] < state[MOST])):
            part = xp.ascontiguousarray(state[:, unsettled])
            self._narrow(part, points.take(unsettled), 1)
            state[:, unsettled] = part
        return beside(points.values, self._radii(state[LEAST]))

    def _narrow(self, state: Array, points: Rows, stride: int) -> None:
        values = self.samples.values[::stride]
        pool, counts = xp.empty((points.size, min(POOL, len(values)))), xp.zeros(points.size, np.int64)
        queries = tables.pack(points.values, self.frame, np.float64)
        scan = kth.bracket_scan(values.shape[1], self.metric, self.resolves_ties)
        state[BELOW] = 0
        scans = tables.scan_chunks(scan, values, self.frame, [], queries, state[: HIGH + 1], pool, counts)
        state[BELOW] = sum(finish[:, BELOW].sum(axis=0) for finish in scans)
        kth.narrow.launch_for(points.size, state, pool, counts, self.k, len(values) / self.samples.size)

    def shell(self, points: Rows, radii: Array) -> Shell:
        start = xp.zeros((kth.REPEATED + 1, points.size))
        start[kth.RADIUS], start[kth.BEYOND] = xp.asarray(radii), np.inf
        within, _, beyond, repeated = start.copy()
        repeats = self.repeats if self.repeats is not None else np.zeros(self.samples.size, bool)
        queries = tables.pack(points.values, self.frame, np.float64)
        scan = kth.shell_scan(len(points.low), self.metric)
        for finish in tables.scan_chunks(scan, self.samples.values, self.frame, [repeats], queries, start):
            within += finish[:, kth.WITHIN].sum(axis=0)
            repeated += finish[:, kth.REPEATED].sum(axis=0)
            beyond = xp.minimum(beyond, finish[:, kth.BEYOND].min(axis=0))
        return Shell(*(beside(radii, part) for part in (within, self._radii(beyond), repeated > 0)))

    def _radii(self, distances: Array) -> Array:
        return xp.sqrt(distances) if self.metric == EUCLIDEAN else distances
