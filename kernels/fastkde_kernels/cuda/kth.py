"""The k-th distance on the GPU: count the distances below a bracket, keep those inside it, and narrow it."""

import functools
import math
from typing import Any

import numpy as np

from ..formulas import EUCLIDEAN
from .runtime import Kernel, cuda, device
from .scan import Layout, Scan, define_scan

LARGEST = float(np.finfo(np.float64).max)
# The rows of a search's state. The answer is known to lie from LEAST to MOST, and is sought from LOW to HIGH.
BELOW, LOW, HIGH, LEAST, MOST = range(5)
WITHIN, RADIUS, BEYOND, REPEATED = range(4)  # the slots of the shell scan


@device
def _keep(distance: float, query: int, pool: Any, counts: Any) -> None:
    """Once a query's row of the pool is full it is a reservoir: a fair sample, in whatever order the data lies."""
    if query < len(counts):
        slot = cuda.atomic.add(counts, query, 1)
        if slot >= pool.shape[1]:
            golden = slot * 0.6180339887498949
            slot = int((golden - math.floor(golden)) * (slot + 1))
        if slot < pool.shape[1]:
            pool[query, slot] = distance


@functools.cache
def bracket_scan(d: int, metric: int, unfused: bool) -> Scan:
    @device
    def visit(
        slots: Any, below: Any, q: int, distance: float, _: Any, __: int, ___: int, query: int, pool: Any, counts: Any
    ) -> None:
        if distance <= slots[q, HIGH]:
            if distance < slots[q, LOW]:
                below[q, BELOW] += 1.0
            else:
                _keep(distance, query, pool, counts)

    return define_scan(Layout(d, metric, slots=3, sums=1, unfused=unfused), visit)


@functools.cache
def shell_scan(d: int, metric: int) -> Scan:
    """Count the samples within each radius, find the next distance, and see whether a repeated row lies on the edge."""

    @device
    def visit(
        slots: Any, within: Any, q: int, distance: float, repeated: Any, s: int, _: int, __: int, ___: Any, ____: Any
    ) -> None:
        if distance < slots[q, BEYOND]:
            radius = math.sqrt(distance) if metric == EUCLIDEAN else distance
            if radius > slots[q, RADIUS]:
                slots[q, BEYOND] = distance
            else:
                within[q, WITHIN] += 1.0
                if radius == slots[q, RADIUS] and repeated[0, s]:
                    slots[q, REPEATED] = 1.0

    return define_scan(Layout(d, metric, slots=4, sums=1, extras=1, unfused=True), visit)


@device
def _select(pool: Any, query: int, count: int, rank: int) -> Any:
    """Hoare's selection, in place."""
    left, right = 0, count - 1
    while left < right:
        pivot, i, j = pool[query, rank], left, right
        while i <= j:
            while pool[query, i] < pivot:
                i += 1
            while pool[query, j] > pivot:
                j -= 1
            if i <= j:
                pool[query, i], pool[query, j] = pool[query, j], pool[query, i]
                i, j = i + 1, j - 1
        if j < rank:
            left = i
        if rank < i:
            right = j
    return pool[query, rank]


@device
def _step(x: float, places: int) -> Any:
    """The next float up or down from x ≥ 0."""
    return np.int64(np.float64(x).view(np.int64) + places).view(np.float64)


def _narrow(state: Any, pool: Any, counts: Any, k: int, share: float) -> None:
    """Set the next bracket after a scan of `share` of the samples. A search is over when LEAST equals MOST."""
    query = cuda.grid(1)
    if query >= len(counts):
        return
    low, high, inside = state[LOW, query], state[HIGH, query], counts[query]
    rank, kept = k * share - state[BELOW, query], min(inside, pool.shape[1])
    complete = share == 1
    if complete and rank < 1:
        state[MOST, query] = _step(low, -1)
    elif complete and rank > inside:
        state[LEAST, query] = _step(high, 1)
    elif complete and kept == inside:
        state[LEAST, query] = state[MOST, query] = _select(pool, query, kept, int(rank) - 1)
    elif complete:
        state[LEAST, query], state[MOST, query] = low, high
    new_low, new_high = state[LEAST, query], state[MOST, query]
    if kept and new_low < new_high and (not complete or 1 <= rank <= inside):
        # Four standard deviations of the rank, from thinning the samples and from thinning the bracket.
        thinned = kept / inside
        centre = rank * thinned
        doubt = 4 * math.sqrt((1 - share) * k * share * thinned**2 + (1 - thinned) * kept / 4) + 2
        if centre - doubt >= 0:
            new_low = _select(pool, query, kept, min(int(centre - doubt), kept - 1))
        if centre + doubt < kept:
            new_high = _select(pool, query, kept, max(int(centre + doubt), 0))
        if complete and new_low == low and new_high == high:  # Ties hold both ends, so try one value alone.
            new_low = new_high = _select(pool, query, kept, min(int(centre), kept - 1))
    state[LOW, query], state[HIGH, query] = new_low, new_high


narrow = Kernel.of(_narrow, threads=32)
