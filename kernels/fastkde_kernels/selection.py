"""Order statistics of short buffers, with hardly a branch that depends on the data."""

import math

from .jit import Floats, inline, subroutine
from .simd import WIDTH, Vector, compress, count_of, first_lanes, item, load, min_of, splat, store, where

SLACK = 32  # A buffer has this much room beyond its contents.
_FEW = 16


@inline
def _select_by_counting(lanes: Vector, values: Floats, start: int, step: int, count: int, rank: int) -> float:
    """The smallest of `lanes` that more than `rank` of them do not exceed. `values` holds them too, `step` apart."""
    at_most = where(lanes == lanes, 0.0, 0.0)
    for i in range(count):
        at_most = where(lanes >= item(values, start + i * step), at_most + 1.0, at_most)
    return min_of(where(at_most > rank, lanes, math.inf))  # type: ignore[no-any-return]


@subroutine
def select(values: Floats, start: int, count: int, rank: int, scratch: Floats) -> float:
    """The value of `rank`, from 0, among `count` values from `start` on. They are left as they are.

    A quickselect whose partitions are vector compressions. `scratch` holds twice (count + SLACK).
    """
    half = count + SLACK
    while count > _FEW:
        # Aim a little past the rank, towards the middle, so that the smaller side usually holds it.
        step = count // 8
        aim = (8 * rank) // count
        lanes = splat(0.0, 8)
        for i in range(8):
            lanes = where(first_lanes(i, 8), lanes, item(values, start + i * step + step // 2))
        pivot = _select_by_counting(lanes, values, start + step // 2, step, 8, aim + (aim < 3) - (aim > 4))
        below = above = 0
        for i in range(0, count, WIDTH):
            x = load(values, start + i, WIDTH)
            live = first_lanes(count - i, WIDTH)
            store(scratch, below, compress(x, (x < pivot) & live))
            store(scratch, half + above, compress(x, (x > pivot) & live))
            below += count_of((x < pivot) & live)
            above += count_of((x > pivot) & live)
        if rank < below:
            start, count = 0, below
        elif rank >= count - above:
            start, rank, count = half, rank - (count - above), above
        else:
            return pivot
        values = scratch
    few = where(first_lanes(count, _FEW), load(values, start, _FEW), math.inf)
    return _select_by_counting(few, values, start, 1, count, rank)


@subroutine
def keep_below_rank(values: Floats, count: int, rank: int, scratch: Floats) -> tuple[float, int]:
    """The value of `rank`, and how many are smaller. Those move to the front."""
    limit, kept = select(values, 0, count, rank, scratch), 0
    for i in range(0, count, WIDTH):
        x = load(values, i, WIDTH)
        below = (x < limit) & first_lanes(count - i, WIDTH)
        store(values, kept, compress(x, below))
        kept += count_of(below)
    return limit, kept
