"""The stages of the Gaussian lattice on the GPU, as `fastkde.lattice.engine.Stages` describes them."""

import math

import numpy as np

from fastkde_kernels.cuda import lattice as kernels

from .. import planner, threads
from ..arrays import Array, beside
from ..lattice.layout import Band, Box
from . import tables
from .interop import xp

COSTS = planner.GPU


def spread(values: Array, weights: Array | None, box: Box) -> Array:
    lattice, place = xp.zeros(math.prod(box.shape)), xp.array(box.place)
    kernel = kernels.spread_kernel(len(box.shape), box.taps)
    for chunk in threads.chunks(len(values), tables.CHUNK_VALUES / 4):
        rows = tables.upload(values[chunk])
        keys = xp.empty(len(rows), np.int32)
        kernels.tile_keys.launch_for(len(rows), rows, place, kernels.SIDE + 1 - box.taps, keys)
        order = xp.argsort(keys)[int((keys < 0).sum()) :]
        masses = xp.empty(0) if weights is None else xp.ascontiguousarray(xp.asarray(weights[chunk]))
        if len(order):
            blocks = -(-len(order) // kernels.RUN)
            kernel.launch(blocks, rows, masses, keys, order, place, xp.array(box.polynomials), lattice)
    return lattice


def filter_axis(source: Array, band: Band) -> Array:
    source = source.reshape(band.sources, -1)
    target = xp.empty((source.shape[1], band.targets))
    kernels.filter_axis.launch_for(target.size, source, *map(xp.array, (band.values, band.starts, band.counts)), target)
    return target.reshape(-1)


def gather(lattice: Array, values: Array, box: Box, out: Array) -> None:
    kernel = kernels.gather_kernel(len(box.shape), box.taps)
    for chunk in threads.chunks(len(values), tables.CHUNK_VALUES / 4):
        part = xp.array(out[chunk])
        arguments = lattice, tables.upload(values[chunk]), xp.array(box.place), xp.array(box.polynomials), part
        kernel.launch_for(len(part), *arguments)
        out[chunk] = beside(out, part)
