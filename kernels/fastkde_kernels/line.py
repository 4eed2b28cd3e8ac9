"""Sums in one dimension that take linear time: power sums in bins, running power sums, and a recursion."""

import math

from .cells import RUN, column
from .jit import Floats, inline, kernel
from .simd import WIDTH, Lanes, Vector, item, lane_numbers, load, local, prefetch, splat, store, sum_of, where

_LINE = (0,)
_REANCHOR = 32.0


@inline
def _powers(x: float, weight: float, lanes: Lanes) -> Vector:
    """weight · (1, x, x², …), from the binary digits of the exponents."""
    result, square, exponents = splat(weight, lanes), splat(x, lanes), lane_numbers(lanes)
    for digit in range(2 + (len(lanes) > 4) + (len(lanes) > 8)):
        halved = exponents * (0.5 / (1 << digit))
        result = where(halved - math.floor(halved) >= 0.5, result * square, result)
        square *= square
    return result


@kernel
def bin_moments(rows: Floats, weights: Floats, place: Floats, cuts: Floats, lanes: Lanes, moments: Floats) -> None:
    """Add the powers of each row's offset from the middle of its cell to its bin. No weights at all stand for ones.

    `place` is as in `cells`. `cuts` are the offsets that divide a cell into bins. The last bin takes the rows outside.
    """
    scale, origin, offset, cells = place[0, 0], place[1, 0], place[2, 0], place[3, 0]
    bins, fractions = local(RUN, 0.0), local(RUN, 0.0)
    for start in range(0, len(rows), RUN):
        count = min(RUN, len(rows) - start)
        for i in range(0, count, WIDTH):
            t = (column(rows, start + i, 0, _LINE) - origin) * scale + offset
            inside, fraction = (t >= 0.0) & (t < cells), t - math.floor(t) - 0.5
            index = math.floor(t) * (len(cuts) + 1)
            for cut in range(len(cuts)):
                index = where(fraction >= item(cuts, cut), index + 1.0, index)
            store(bins, i, where(inside, index * len(lanes), len(moments) - len(lanes)))
            store(fractions, i, where(inside, fraction, 0.0))
        for i in range(count):
            prefetch(rows, start + 2 * RUN + i)  # Memory would otherwise idle through this loop.
            at, weight = int(item(bins, i)), item(weights, start + i) if len(weights) else 1.0
            store(moments, at, load(moments, at, lanes) + _powers(item(fractions, i), weight, lanes), lanes)


@inline
def _shifted(taylor: Floats, side: int, position: float, lanes: Lanes) -> Vector:
    """The window on one side of a query at `position`, as a polynomial in the sample's position."""
    count = len(lanes)
    coefficients = splat(0.0, lanes)
    for power in range(count - 1, -1, -1):
        coefficients = coefficients * position + load(taylor, (side * count + power) * count, lanes)
    return coefficients


@inline
def _first_within(x: Floats, q: float, scale: float, edge: float) -> int:
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if (q - x[middle]) * scale > edge else (low, middle)
    return low


@kernel
def running_moments(
    x: Floats, weights: Floats, q: Floats, scale: float, edge: float, taylor: Floats, lanes: Lanes, out: Floats
) -> None:
    """A polynomial window at ascending queries, from prefix sums of powers at its two edges and its middle.

    The sums start afresh, about a new origin, after each bandwidth of queries. `out[i]` receives the sum, the weight
    that went through the prefix sums, which bounds their rounding, and the number of samples in the window.
    """
    count = len(lanes)
    sums, errors, ends = local(48, 0.0), local(48, 0.0), local(3, 0)
    origin = 0.0
    for i in range(len(q)):
        if i == 0 or (q[i] - origin) * scale > 0.5:
            origin = q[i] + 0.5 / scale
            ends[:] = _first_within(x, q[i], scale, edge)
            sums[:] = 0.0
            errors[:] = 0.0
        for mark in range(3):
            limit = math.nextafter(-edge, -2.0) if mark == 0 else edge * (mark - 1)
            source = mark - 1 if mark and ends[mark - 1] > ends[mark] else mark  # Catch up with the mark behind.
            j, total, error = ends[source], load(sums, source * count, lanes), load(errors, source * count, lanes)
            while j < len(x) and (item(x, j) - q[i]) * scale <= limit:
                term = _powers((item(x, j) - origin) * scale, item(weights, j) if len(weights) else 1.0, lanes) - error
                total, error = total + term, ((total + term) - total) - term  # Kahan's summation
                j += 1
            ends[mark] = j
            store(sums, mark * count, total, lanes)
            store(errors, mark * count, error, lanes)
        position = (q[i] - origin) * scale
        left, middle, right = load(sums, 0, lanes), load(sums, count, lanes), load(sums, 2 * count, lanes)
        both = _shifted(taylor, 0, position, lanes) * (middle - left)
        both += _shifted(taylor, 1, position, lanes) * (right - middle)
        out[i, 0], out[i, 1], out[i, 2] = sum_of(both), sums[2 * count], ends[2] - ends[0]


@kernel
def decaying_sums(x: Floats, weights: Floats, q: Floats, scale: float, sums: Floats, decays: Floats) -> None:
    """Σ w · 2^−|scale·(q − x)| over the samples on one side of each query, as sums · 2^−decays.

    Both arrays ascend. A positive scale takes x ≤ q and a negative one x > q. Terms are measured from an anchor that
    moves only now and then, because a factor for every sample would compound its rounding.
    """
    n, m, forward = len(x), len(q), scale > 0
    total = error = 0.0
    taken, anchor = 0, -math.inf * scale
    for step in range(m):
        i = step if forward else m - 1 - step
        while taken < n:
            j = taken if forward else n - 1 - taken
            if (x[j] <= q[i]) != forward:
                break
            height = (x[j] - anchor) * scale
            if height > _REANCHOR:
                total, error, anchor, height = (total - error) * 2.0**-height, 0.0, x[j], 0.0
            term = 2.0**height * (weights[j] if len(weights) else 1.0) - error
            total, error = total + term, ((total + term) - total) - term
            taken += 1
        sums[i], decays[i] = total, (q[i] - anchor) * scale
