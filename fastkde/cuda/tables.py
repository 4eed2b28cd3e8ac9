"""Moves rows to the GPU in chunks, and scans them against queries."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastkde_kernels.cuda import rows as row_kernels
from fastkde_kernels.cuda.runtime import SIMULATED
from fastkde_kernels.cuda.scan import THREADS, TILE, Scan

from .. import threads
from ..arrays import Array, Floats, is_on_gpu, to_host
from ..tables import Frame
from .interop import xp

CHUNK_VALUES = 2**26  # numbers of the input that are on the GPU at once, whatever its size
_LAUNCH_WORK = 2**41  # pairs × (d + 8) in one launch, a fraction of a second
_LONGEST_SUM = 2**20  # samples in one launch, which bounds the rounding of their sum
_BLOCKS_WANTED = 2 if SIMULATED else 8192  # Many rounds of blocks, so that the last round's idle time is small.


def upload(array: Array) -> Array:
    """Rows as kernels take them. Any array on the GPU will do as it is."""
    if is_on_gpu(array):
        return array
    return xp.array(np.ascontiguousarray(array, np.float32 if array.dtype == np.float32 else np.float64))


def column_range(values: Array) -> tuple[Floats, Floats]:
    count, d = values.shape
    low, high = xp.empty((2, min(count, max(1, 2**17 // d)), d))
    row_kernels.column_range.launch_for(low.size, values, low, high)
    return to_host(low.min(axis=0)), to_host(high.max(axis=0))


def pack(values: Array, frame: Frame, real: Any, extras: Sequence[Array] = (), multiple: int = 1) -> Array:
    """A flat table of the coordinates and `extras`, with its rows padded to a `multiple`."""
    count = len(values)
    table = xp.zeros((frame.axes + len(extras), -(-count // multiple) * multiple), real)
    origin, matrix = xp.array(frame.origin), xp.array(frame.matrix)
    row_kernels.whiten.launch_for(table.shape[1], upload(values), origin, matrix, frame.two_floats, table)
    for row, extra in enumerate(extras, frame.axes):
        table[row, :count] = xp.asarray(extra)
    return table.reshape(-1)


def sample_chunks(n: int, m: int, d: int) -> list[slice]:
    return threads.chunks(n, max(TILE, min(_LONGEST_SUM, CHUNK_VALUES / d, _LAUNCH_WORK / (m * (d + 8)))))


def run_scan(
    scan: Scan, samples: Array, queries: Array, start: Array, pool: Array = None, counts: Array = None
) -> Array:
    """Each query's slots after each share of the samples, of shape (shares, slots, m)."""
    layout = scan.layout
    groups = -(-start.shape[1] // (THREADS * layout.per_thread))
    tiles = len(samples) // (layout.d * (1 + layout.two_floats) + layout.extras) // TILE
    finish = xp.empty((max(1, min(-(-_BLOCKS_WANTED // groups), tiles // 2)), *start.shape))
    if pool is None:
        pool, counts = xp.empty((1, 1)), xp.empty(1, np.int64)
    scan.kernel.launch(groups * len(finish), samples, queries, start, finish, pool, counts)
    return finish


def scan_chunks(
    scan: Scan, values: Array, frame: Frame, extras: Sequence[Array], queries: Array, start: Array, *shared: Array
) -> Iterator[Array]:
    """`run_scan` on one chunk of the samples after another."""
    for chunk in sample_chunks(len(values), start.shape[1], values.shape[1]):
        table = pack(values[chunk], frame, scan.layout.real, [extra[chunk] for extra in extras], TILE)
        yield run_scan(scan, table, queries, start, *shared)
