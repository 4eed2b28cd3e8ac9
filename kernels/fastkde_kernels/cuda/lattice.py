"""The three stages of the Gaussian lattice on the GPU. `fastkde_kernels.lattice` describes the layout."""

import functools
import math
from typing import Any

import numpy as np

from .runtime import SIMULATED, Kernel, cuda, device

SIDE = 16  # A tile's samples touch SIDE nodes along each axis.
RUN = 1024  # sorted samples for each block
_BATCH = 32  # samples whose taps are in shared memory at once
_THREADS = SIDE if SIMULATED else SIDE * SIDE


@device
def _coordinate(rows: Any, i: int, axis: int, place: Any, d: int) -> Any:
    """Rows of `place` are the matrix's columns, the origin, the offset, and the number of cells."""
    t = place[d + 1, axis]
    for source in range(d):
        t = cuda.fma(place[source, axis], np.float64(rows[i, source]) - place[d, source], t)
    return t


@device
def _tap(polynomials: Any, tap: int, fraction: float, taps: int) -> Any:
    value = polynomials[taps - 1, tap]
    for power in range(taps - 2, -1, -1):
        value = value * fraction + polynomials[power, tap]
    return value


def _tile_keys(rows: Any, place: Any, tile: int, keys: Any) -> None:
    """Number the tile of each row, or give −1 outside the lattice."""
    i, d = cuda.grid(1), rows.shape[1]
    if i < len(rows):
        key = 0
        for axis in range(d):
            t, cells = _coordinate(rows, i, axis, place, d), place[d + 2, axis]
            key = key * (int(cells) // tile + 1) + int(t) // tile if key >= 0 and 0 <= t < cells else -1
        keys[i] = key


tile_keys = Kernel.of(_tile_keys, threads=128)


@functools.cache
def spread_kernel(d: int, taps: int) -> Kernel:
    """Takes the samples in order of their tiles, with their taps in shared memory.

    Each thread owns a few nodes of the current tile and sums them in registers, so the only atomic additions are
    those that hand over a finished tile. In one dimension the threads share out the samples instead.
    """
    tile = SIDE + 1 - taps
    groups = _THREADS // SIDE
    owned = SIDE ** (d - 1) // groups if d > 1 else 1

    @device
    def hand_over(totals: Any, corner: Any, place: Any, group: int, lane: int, lattice: Any) -> None:
        for k in range(owned):
            if totals[k] != 0:
                position = (k * groups + group) * SIDE + lane
                node = 0
                for axis in range(d):
                    within = (position >> 4 * (d - 1 - axis)) % SIDE
                    node = node * (int(place[d + 2, axis]) + taps - 1) + corner[axis] + within
                cuda.atomic.add(lattice, node, totals[k])
                totals[k] = 0.0

    def spread(rows: Any, weights: Any, keys: Any, order: Any, place: Any, polynomials: Any, lattice: Any) -> None:
        values = cuda.shared.array((_BATCH, d, SIDE), np.float64)
        coordinates = cuda.shared.array((_BATCH, d), np.float64)
        masses = cuda.shared.array(_BATCH, np.float64)
        tiles = cuda.shared.array(_BATCH, np.int32)
        totals = cuda.local.array(owned, np.float64)
        corner = cuda.local.array(d, np.int32)
        thread = cuda.threadIdx.x
        group, lane = divmod(thread, SIDE)
        for k in range(owned):
            totals[k] = 0.0
        current = -1
        stop = min(len(order), (cuda.blockIdx.x + 1) * RUN)
        for first in range(cuda.blockIdx.x * RUN, stop, _BATCH):
            count = min(_BATCH, stop - first)
            cuda.syncthreads()
            for job in range(thread, count * d, _THREADS):
                i, axis = divmod(job, d)
                row = order[first + i]
                coordinates[i, axis] = _coordinate(rows, row, axis, place, d)
                if axis == 0:
                    tiles[i], masses[i] = keys[row], weights[row] if len(weights) else 1.0
            cuda.syncthreads()
            for job in range(group, count * d, groups):
                i, axis = divmod(job, d)
                cell = math.floor(coordinates[i, axis])
                tap = lane - int(cell) % tile
                value = _tap(polynomials, tap, coordinates[i, axis] - cell - 0.5, taps) if 0 <= tap < taps else 0.0
                values[i, axis, lane] = value * masses[i] if axis == 0 else value
            cuda.syncthreads()
            for i in range(group if d == 1 else 0, count, groups if d == 1 else 1):
                if tiles[i] != current:
                    hand_over(totals, corner, place, group, lane, lattice)
                    current = tiles[i]
                    for axis in range(d):
                        corner[axis] = int(coordinates[i, axis]) // tile * tile
                for k in range(owned):
                    outer, middle = divmod(k * groups + group, SIDE)
                    term = values[i, d - 1, lane]
                    if d > 1:
                        term *= values[i, d - 2, middle]
                    totals[k] += term * values[i, 0, outer] if d > 2 else term
        hand_over(totals, corner, place, group, lane, lattice)

    return Kernel.of(spread, _THREADS)


def _filter_axis(source: Any, band: Any, starts: Any, counts: Any, target: Any) -> None:
    """target[r, i] = Σₖ source[k, r] · band(i, k), with one thread for each entry."""
    r, i = divmod(cuda.grid(1), target.shape[1])
    if r < len(target):
        block, lane = divmod(i, band.shape[2])
        start, pattern, total = starts[block], block % len(band), 0.0
        for k in range(max(start, 0), min(start + counts[block], len(source))):
            total += source[k, r] * band[pattern, k - start, lane]
        target[r, i] = total


filter_axis = Kernel.of(_filter_axis, threads=128)


@functools.cache
def gather_kernel(d: int, taps: int) -> Kernel:
    """One thread for each query. Those outside the lattice are left as they are."""
    outer, middle = taps if d > 2 else 1, taps if d > 1 else 1

    def gather(lattice: Any, rows: Any, place: Any, polynomials: Any, out: Any) -> None:
        i = cuda.grid(1)
        if i >= len(rows):
            return
        fractions = cuda.local.array(d, np.float64)
        last = cuda.local.array(taps, np.float64)
        node = 0
        for axis in range(d):
            t = _coordinate(rows, i, axis, place, d)
            if not 0 <= t < place[d + 2, axis]:
                return
            node = node * (int(place[d + 2, axis]) + taps - 1) + int(t)
            fractions[axis] = t - int(t) - 0.5
        for c in range(taps):
            last[c] = _tap(polynomials, c, fractions[d - 1], taps)
        row = int(place[d + 2, d - 1]) + taps - 1
        plane = row * (int(place[d + 2, max(d - 2, 0)]) + taps - 1)
        total = 0.0
        for b in range(middle):
            sheet = 0.0
            for a in range(outer):
                line = 0.0
                for c in range(taps):
                    line += last[c] * lattice[node + a * plane + b * row + c]
                sheet += line * _tap(polynomials, a, fractions[0], taps) if d > 2 else line
            total += sheet * _tap(polynomials, b, fractions[max(d - 2, 0)], taps) if d > 1 else sheet
        out[i] = max(total, 0.0)

    return Kernel.of(gather, threads=128)
