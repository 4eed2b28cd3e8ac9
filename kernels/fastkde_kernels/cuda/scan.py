"""The loop over all pairs that the sums and the neighbour searches share.

A block stages a tile of samples in shared memory. Each thread holds several queries, forms their distances to a few
samples at a time in registers, and hands each distance to a visitor. Nothing of size n × m is ever stored.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import formulas
from ..formulas import EUCLIDEAN
from .runtime import SIMULATED, Kernel, cuda, device, fma

THREADS = 2 if SIMULATED else 128
TILE = 8 if SIMULATED else 128  # Tables of samples are padded to a multiple of this.
_STEP = 4  # samples in registers
_SHARED_BYTES = 40 * 1024
_ALIGNMENT = None if SIMULATED else 16  # for 16-byte loads

_extend_distance = device(formulas.extend_distance)


class Layout(NamedTuple):
    """What a scan is compiled for."""

    d: int
    metric: int
    slots: int  # numbers that each query carries through the scan
    sums: int  # The first slots are sums, taken tile by tile in `real` and totalled in float64.
    extras: int = 0  # rows of the sample table after the coordinates
    real: Any = np.float64
    two_floats: bool = False
    unfused: bool = False  # Round each square before adding it, as the CPU's neighbour search does.

    @property
    def per_thread(self) -> int:
        return 4 if self.slots <= 4 and not SIMULATED else 2


class Scan(NamedTuple):
    """Launch with (samples, queries, start, finish, pool, counts). The last two are for the visitor's own use.

    Tables are flat. Slots go from `start`, (slots, m), to `finish`, (splits, slots, m): where queries are few, the
    samples are split among several blocks.
    """

    layout: Layout
    kernel: Kernel


def _define_distances(layout: Layout) -> Callable[..., None]:
    d, metric, two_floats, per_thread = layout.d, layout.metric, layout.two_floats, layout.per_thread
    real, unfused = layout.real, layout.unfused and layout.metric == EUCLIDEAN

    @device
    def distances(source: Any, first: int, stride: int, queries: Any, m: int, mine: Any, out: Any) -> None:
        for q in range(per_thread):
            for s in range(_STEP):
                out[q, s] = real(0)
        for axis in range(d):
            for q in range(per_thread):
                for s in range(_STEP):
                    difference = queries[axis * m + mine[q]] - source[axis * stride + first + s]
                    if two_floats:
                        difference += queries[(d + axis) * m + mine[q]] - source[(d + axis) * stride + first + s]
                    if unfused and not SIMULATED:
                        out[q, s] += fma(difference, difference, real(0))
                    else:
                        out[q, s] = _extend_distance(metric, out[q, s], difference)

    return distances


def define_scan(layout: Layout, visit: Callable[..., None]) -> Scan:
    """`visit(slots, recent, q, distance, extras, s, sample, query, pool, counts)` sees each pair once.

    Row q of `slots` and of `recent` is the query's own, and column s of `extras` is the sample's.
    """
    real, slot_count, sums, per_thread = layout.real, layout.slots, layout.sums, layout.per_thread
    axes, extra_count = layout.d * (1 + layout.two_floats), layout.extras
    rows, extra_rows = axes + extra_count, max(1, extra_count)
    fitting = [size for size in (128, 64, 32, 16, 8) if size * rows * np.dtype(real).itemsize <= _SHARED_BYTES]
    staged = bool(fitting)  # In very many dimensions the samples are read through the cache instead.
    tile = min(TILE, max(fitting, default=TILE))
    shared_size = rows * tile if staged else 1
    distances = _define_distances(layout)

    def scan(samples: Any, queries: Any, start: Any, finish: Any, pool: Any, counts: Any) -> None:
        m, n, splits = start.shape[1], len(samples) // rows, len(finish)
        group, split = divmod(cuda.blockIdx.x, splits)
        thread = cuda.threadIdx.x
        base = group * THREADS * per_thread
        if base >= m:
            return
        shared = cuda.shared.array(shared_size, real, alignment=_ALIGNMENT)
        mine = cuda.local.array(per_thread, np.int32)
        slots = cuda.local.array((per_thread, slot_count), np.float64)
        recent = cuda.local.array((per_thread, sums), real)
        found = cuda.local.array((per_thread, _STEP), real)
        extras = cuda.local.array((extra_rows, _STEP), real)
        for q in range(per_thread):
            mine[q] = min(base + q * THREADS + thread, m - 1)
            for slot in range(slot_count):
                slots[q, slot] = start[slot, mine[q]]
        for first in range(split * tile, n, splits * tile):
            if staged:
                cuda.syncthreads()
                for i in range(thread, shared_size, THREADS):
                    shared[i] = samples[i // tile * n + first + i % tile]
                cuda.syncthreads()
            for q in range(per_thread):
                for slot in range(sums):
                    recent[q, slot] = real(0)
            for step in range(tile // _STEP):
                j = step * _STEP
                if staged:
                    distances(shared, j, tile, queries, m, mine, found)
                else:
                    distances(samples, first + j, n, queries, m, mine, found)
                for row in range(extra_count):
                    for s in range(_STEP):
                        at = axes + row
                        extras[row, s] = shared[at * tile + j + s] if staged else samples[at * n + first + j + s]
                for q in range(per_thread):
                    for s in range(_STEP):
                        query = base + q * THREADS + thread
                        visit(slots, recent, q, found[q, s], extras, s, first + j + s, query, pool, counts)
            for q in range(per_thread):
                for slot in range(sums):
                    slots[q, slot] += recent[q, slot]
        for q in range(per_thread):
            if base + q * THREADS + thread < m:
                for slot in range(slot_count):
                    finish[split, slot, mine[q]] = slots[q, slot]

    return Scan(layout, Kernel.of(scan, THREADS, fastmath=real is np.float32))
