"""Finds the lattice cell of each point, and groups points by blocks of cells.

`place` is a (d + 3, d) array: the columns of the map from data to cells, the origin, the cell coordinate at the origin,
and the number of cells along each axis. `axes` is any tuple of length d, which fixes d at compile time.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .jit import Floats, Ints, inline, kernel
from .simd import (
    WIDTH,
    Lanes,
    Vector,
    compress,
    count_of,
    first_lanes,
    fma,
    item,
    lane_numbers,
    load,
    load_strided,
    local,
    splat,
    store,
    where,
)

RUN = 256  # points located at a time
STRIDE = RUN + WIDTH
NODE, ROW, FRACTIONS = 0, STRIDE, 2 * STRIDE  # where the parts of `located` begin
LOCATED_SIZE = 5 * STRIDE
BLOCK = 4  # cells along each axis of a block
_FRACTIONS_SIZE = 3 * WIDTH


@inline
def column(rows: Floats, first: int, axis: int, axes: Lanes) -> Vector:
    """One coordinate of WIDTH rows. Lanes past the last row hold NaN."""
    if first + WIDTH <= len(rows):
        return load_strided(rows, first * len(axes) + axis, axes, WIDTH)
    x = splat(math.nan, WIDTH)
    for lane in range(len(rows) - first):
        x = where(first_lanes(lane + 1, WIDTH) & ~first_lanes(lane, WIDTH), rows[first + lane, axis], x)
    return x


@inline
def locate(rows: Floats, start: int, place: Floats, axes: Lanes, block: int, margin: int, located: Floats) -> int:
    """List those of the next RUN rows that lie inside, and return how many they are.

    Each has its row, its offsets from the middle of its cell, and the flat index of its block in an array that has
    `margin` more entries along each axis than there are whole blocks.
    """
    d, kept = len(axes), 0
    fractions = local(_FRACTIONS_SIZE, 0.0)
    for first in range(start, min(start + RUN, len(rows)), WIDTH):
        inside, node = first_lanes(WIDTH, WIDTH), splat(0.0, WIDTH)
        for axis in range(d):
            t = splat(item(place, (d + 1) * d + axis), WIDTH)
            for source in range(d):
                x = column(rows, first, source, axes) - item(place, d * d + source)
                t = fma(x, item(place, source * d + axis), t)
            cells = item(place, (d + 2) * d + axis)
            inside &= (t >= 0.0) & (t < cells)
            node = node * (math.floor(cells * (1 / block)) + margin) + math.floor(t * (1 / block))
            store(fractions, axis * WIDTH, t - math.floor(t) - 0.5)
        store(located, NODE + kept, compress(node, inside))
        store(located, ROW + kept, compress(lane_numbers(WIDTH) + first, inside))
        for axis in range(d):
            store(located, FRACTIONS + axis * STRIDE + kept, compress(load(fractions, axis * WIDTH, WIDTH), inside))
        kept += count_of(inside)
    return kept


@kernel
def deal(rows: Floats, first_row: int, place: Floats, axes: Lanes, slots: Ints, grouped: Floats, order: Ints) -> None:
    """One pass of a counting sort by block. With nowhere to put the rows, it only counts them in `slots`."""
    located = local(LOCATED_SIZE, 0.0)
    for start in range(0, len(rows), RUN):
        for i in range(locate(rows, start, place, axes, BLOCK, 1, located)):
            block, row = int(item(located, NODE + i)), int(item(located, ROW + i))
            slot = item(slots, block)
            slots[block] = slot + 1
            if len(order):
                order[slot] = first_row + row
                store(grouped, slot * len(axes), load(rows, row * len(axes), axes), axes)


@kernel
def rows_in_marked_cells(
    rows: Floats, origin: Floats, matrix: Floats, side: int, axes: Lanes, marks: NDArray[np.uint8], out: Floats
) -> int:
    """List the rows whose cells are marked, in a table of `side` cells an axis that repeats without end."""
    d, kept = len(axes), 0
    cells = local(RUN, 0.0)
    for start in range(0, len(rows), RUN):
        count = min(RUN, len(rows) - start)
        for i in range(0, count, WIDTH):
            cell = splat(0.0, WIDTH)
            for axis in range(d):
                turns = splat(0.0, WIDTH)
                for source in range(d):
                    turns += (column(rows, start + i, source, axes) - item(origin, source)) * item(
                        matrix, axis * d + source
                    )
                turns *= 1 / side
                cell = cell * side + min(math.floor((turns - math.floor(turns)) * side), side - 1)
            store(cells, i, cell)
        for i in range(count):
            store(out, kept, splat(start + i, 1))
            kept += item(marks, int(item(cells, i)))
    return kept
