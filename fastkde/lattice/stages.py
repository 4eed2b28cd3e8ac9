"""The stages of the Gaussian lattice on the CPU, as `engine.Stages` describes them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels import cells
from fastkde_kernels import lattice as kernels
from fastkde_kernels.simd import WIDTH

from .. import planner, threads
from ..arrays import Floats, aligned, for_kernel
from ..inputs import kernel_chunks
from ..sums.line import binned_moments
from .layout import Band, Box

COSTS = planner.CPU
_CACHED_NODES = 2**18  # A larger lattice is visited block by block.
_LINE = 8  # nodes in a cache line
_NO_ROWS, _NO_ORDER = np.empty((0, 0)), np.empty(0, np.int64)


class _Grouped(NamedTuple):
    """The rows inside a box, in order of their blocks."""

    rows: Floats
    order: NDArray[np.int64]
    plane_ends: NDArray[np.int64]  # where the rows of each plane of blocks end


def _group(values: NDArray[Any], box: Box) -> _Grouped:
    axes, blocks = (0,) * len(box.shape), (box.place[-1] // cells.BLOCK + 1).astype(np.int64)
    shares = threads.shares(len(values), max(2**15, blocks.prod()))
    slots = np.zeros((len(shares), blocks.prod()), np.int64)

    def deal(grouped: Floats, order: NDArray[np.int64]) -> None:
        def one(i: int) -> None:
            for first, rows, _ in kernel_chunks(values, None, shares[i]):
                cells.deal(rows, first, box.place, axes, slots[i], grouped, order)

        threads.run(one, range(len(shares)))

    deal(_NO_ROWS, _NO_ORDER)
    ends = slots.T.cumsum().reshape(-1, len(shares))
    slots[:] = ends.T - slots
    grouped = _Grouped(
        np.empty((ends[-1, -1], len(axes))), np.empty(ends[-1, -1], np.int64), ends.reshape(blocks[0], -1)[:, -1]
    )
    deal(grouped.rows, grouped.order)
    return grouped


def _zeros(size: int) -> Floats:
    """With room for the loops to run past the end."""
    return aligned(size + _LINE, np.zeros)[:size]


def _spreader(box: Box) -> kernels.Spreader:
    """Whole cache lines pay where the taps fill as much of them as they can."""
    shifts, run = (_LINE, box.taps + _LINE) if box.taps % _LINE == 0 and WIDTH == _LINE else (1, box.taps)
    shifted = aligned(shifts * box.taps * run, np.zeros).reshape(shifts, box.taps, run)
    for shift in range(shifts):
        shifted[shift, :, shift : shift + box.taps] = box.polynomials
    return kernels.Spreader(box.place, box.polynomials, shifted, (0,) * len(box.shape), (0,) * box.taps, (0,) * run)


def spread(values: NDArray[Any], weights: Floats | None, box: Box) -> Floats:
    axes, taps, size = (0,) * len(box.shape), (0,) * box.taps, math.prod(box.shape)
    if len(axes) == 1 and size * box.taps < min(len(values), _CACHED_NODES):
        lattice = _zeros(size)
        kernels.spread_moments(
            binned_moments(values, weights, box.place, np.empty(0), box.taps), box.polynomials, taps, lattice
        )
        return lattice
    spreader = _spreader(box)

    def into_slab(values: NDArray[Any], weights: Floats | None, share: slice, nodes: slice) -> Floats:
        slab = _zeros(nodes.stop - nodes.start)
        for _, rows, masses in kernel_chunks(values, weights, share):
            kernels.spread(rows, masses, spreader, slab, nodes.start)
        return slab

    if size <= _CACHED_NODES * (4 if len(axes) < 3 else 1 / 16):
        shares = threads.shares(len(values), max(2**13, size / 16))
        lattice, *others = threads.run(lambda share: into_slab(values, weights, share, slice(0, size)), shares)
        for other in others:
            lattice += other
        return lattice

    # Each thread takes an equal run of the sorted rows, and a slab that spans just their planes.
    lattice, plane = _zeros(size), size // box.shape[0]
    for batch in threads.chunks(len(values), COSTS.batch):
        rows, order, plane_ends = _group(values[batch], box)
        masses = None if weights is None else weights[batch][order]
        shares = threads.shares(len(rows), max(2**12, len(rows) * plane * (cells.BLOCK + box.taps) / COSTS.most_nodes))
        spans = [np.searchsorted(plane_ends, [share.start, share.stop - 1], "right") * cells.BLOCK for share in shares]
        nodes = [slice(first * plane, min(size, (last + cells.BLOCK + box.taps - 1) * plane)) for first, last in spans]
        tasks = [(rows, masses, *task) for task in zip(shares, nodes, strict=True)]
        for part, slab in zip(nodes, threads.run(lambda task: into_slab(*task), tasks), strict=True):
            _add(lattice[part], slab)
    return lattice


def _add(total: Floats, part: Floats) -> None:
    threads.run(lambda share: np.add(total[share], part[share], out=total[share]), threads.shares(len(total), 2**17))


def filter_axis(source: Floats, band: Band) -> Floats:
    across = len(source) // band.sources
    target = aligned(across * band.targets + WIDTH)[:-WIDTH]
    arguments = source.reshape(-1, across), band.values, band.starts, band.counts
    panels = threads.shares(-(-across // WIDTH), 2**21 / WIDTH / band.targets / band.values.shape[1], each=8)
    threads.run(
        lambda share: kernels.filter_axis(*arguments, share.start, share.stop, target.reshape(across, -1)), panels
    )
    return target


def gather(lattice: Floats, values: NDArray[Any], box: Box, out: Floats) -> None:
    axes, taps = (0,) * len(box.shape), (0,) * box.taps

    def in_place(share: slice) -> None:
        kernels.gather(
            lattice, for_kernel(values[share]), box.place, box.polynomials, axes, taps, box.lowest, out[share]
        )

    def by_blocks(task: tuple[Floats, NDArray[np.int64], Floats]) -> None:
        rows, order, part = task
        sums = np.empty(len(rows))
        kernels.gather(lattice, for_kernel(rows), box.place, box.polynomials, axes, taps, box.lowest, sums)
        part[order] = sums

    if len(lattice) <= _CACHED_NODES * (16 if len(axes) < 3 else 0.5):
        threads.run(in_place, threads.chunks(len(values), 2**16))
        return
    for batch in threads.chunks(len(values), COSTS.batch):
        rows, order, _ = _group(values[batch], box)
        threads.run(by_blocks, [(rows[share], order[share], out[batch]) for share in threads.chunks(len(rows), 2**15)])
