"""The k-th distance in float32, among the samples of the cells that each query probes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .formulas import EUCLIDEAN
from .jit import Floats, Ints, inline, kernel
from .kth import Goal, extend
from .selection import keep_below_rank
from .simd import WIDTH, Vector, bits_of, compress, count_of, item, load, splat, split, store, to_float32, to_float64

TILE = 4 * WIDTH


class Cells(NamedTuple):
    tiles: NDArray[np.float32]  # (tiles, d, TILE), in order of their cells, each cell padded with infinity
    starts: Ints  # the first tile of each cell, and then their number


@inline
def _offer(goal: Goal, distances: Vector, query: int, pools: Floats, bounds: Floats) -> None:
    """`bounds` has each query's upper bound, and how many smaller distances are in its pool."""
    high = bounds[query, 0]
    if bits_of(distances < high):
        fill = int(bounds[query, 1])
        for part in split(to_float64(distances), 4):
            store(pools, query * pools.shape[1] + fill, compress(part, part < high))
            fill += count_of(part < high)
        if fill >= goal.k + goal.room:
            bounds[query, 0], fill = keep_below_rank(pools[query], fill, goal.k - 1, pools[-2])
        bounds[query, 1] = fill


@kernel
def kth_in_cells(
    goal: Goal, cells: Cells, queries: NDArray[np.float32], visitors: Ints, ends: Ints, pools: Floats, bounds: Floats
) -> None:
    """`visitors` lists the queries of one cell after another, up to its entry in `ends`. Answers go to bounds[:, 0].

    A tile meets all of its visitors, four at a time, while it is in the cache. `pools` has two spare rows.
    """
    d, first = goal.d, 0
    for cell in range(len(ends)):
        last = ends[cell] - 1
        for tile in range(cells.starts[cell], cells.starts[cell + 1]):
            for i in range(first, last + 1, 4):
                a, b, c, e = (
                    visitors[i],
                    visitors[min(i + 1, last)],
                    visitors[min(i + 2, last)],
                    visitors[min(i + 3, last)],
                )
                to_a = to_b = to_c = to_e = to_float32(splat(0.0, TILE))
                for axis in range(d):
                    x = load(cells.tiles, (tile * d + axis) * TILE, TILE)
                    to_a = extend(goal, to_a, x - item(queries, a * d + axis))
                    to_b = extend(goal, to_b, x - item(queries, b * d + axis))
                    to_c = extend(goal, to_c, x - item(queries, c * d + axis))
                    to_e = extend(goal, to_e, x - item(queries, e * d + axis))
                for j in range(min(4, last + 1 - i)):
                    _offer(goal, (to_a, to_b, to_c, to_e)[j], visitors[i + j], pools, bounds)
        first = last + 1
    for query in range(len(queries)):
        if bounds[query, 1] >= goal.k:
            bounds[query, 0] = keep_below_rank(pools[query], int(bounds[query, 1]), goal.k - 1, pools[-2])[0]
        if goal.metric == EUCLIDEAN:
            bounds[query, 0] = math.sqrt(bounds[query, 0])
