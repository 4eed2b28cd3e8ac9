"""The three stages of the Gaussian lattice: spread, filter and gather.

A lattice is a flat array in C order. A point in cell c of an axis touches nodes c to c + len(taps) − 1, with weights
that are polynomials in its offset from the middle of the cell. `place` and `axes` are as in `cells`.
"""

from typing import NamedTuple

from .cells import FRACTIONS, LOCATED_SIZE, NODE, ROW, RUN, STRIDE, locate
from .jit import Floats, Ints, inline, kernel
from .simd import (
    PACKET,
    WIDTH,
    Lanes,
    Vector,
    bits_of,
    first_lanes,
    item,
    load,
    load_repeated,
    local,
    prefetch,
    splat,
    split,
    store,
    store_where,
    sum_of,
    tile,
)

_MOST_TAPS = 16
_TAPS_SIZE = 3 * _MOST_TAPS
_PANEL = WIDTH * PACKET


@inline
def _taps_at(polynomials: Floats, first: int, fraction: float, count: int, lanes: Lanes) -> Vector:
    """From `count` rows of coefficients. Odd and even powers go apart, which halves the chain of dependent steps."""
    width, square = len(lanes), splat(fraction, lanes) * fraction
    even, odd = (
        load(polynomials, first + (count - 2) * width, lanes),
        load(polynomials, first + (count - 1) * width, lanes),
    )
    for power in range(count - 4, -1, -2):
        even = even * square + load(polynomials, first + power * width, lanes)
        odd = odd * square + load(polynomials, first + (power + 1) * width, lanes)
    return odd * fraction + even


@inline
def _store_taps(polynomials: Floats, located: Floats, i: int, axes: int, taps: Lanes, values: Floats) -> None:
    for axis in range(axes):
        fraction = item(located, FRACTIONS + axis * STRIDE + i)
        store(values, axis * _MOST_TAPS, _taps_at(polynomials, 0, fraction, len(taps), taps))


@inline
def _strides(place: Floats, d: int, count: int) -> tuple[int, int]:
    """Between the planes and between the rows of a lattice."""
    row = int(place[d + 2, d - 1]) + count - 1
    return row * (int(place[d + 2, d - 2]) + count - 1), row


class Spreader(NamedTuple):
    """Stores that straddle cache lines are slow, so the last axis may be written as a longer run that starts on one."""

    place: Floats
    polynomials: Floats
    shifted: Floats  # (shifts, powers, len(run)): the same polynomials, moved along by each distance into a line
    axes: Lanes
    taps: Lanes
    run: Lanes


@kernel
def spread(rows: Floats, weights: Floats, spreader: Spreader, slab: Floats, base: int) -> None:
    """Add the rows to `slab`, the part of a lattice from node `base` on. No weights at all stand for ones."""
    place, polynomials, shifted, axes, taps, run = spreader
    d, count = len(axes), len(taps)
    plane, row = _strides(place, d, count)
    located, values = local(LOCATED_SIZE, 0.0), local(_TAPS_SIZE, 0.0)
    for start in range(0, len(rows), RUN):
        for i in range(locate(rows, start, place, axes, 1, count - 1, located)):
            prefetch(rows, (start + RUN + i) * d)
            _store_taps(polynomials, located, i, d - 1, taps, values)
            node = int(item(located, NODE + i)) - base
            shift = node & (len(shifted) - 1)
            fraction = item(located, FRACTIONS + (d - 1) * STRIDE + i)
            last = _taps_at(shifted, shift * count * len(run), fraction, count, run)
            if len(weights):
                last *= item(weights, int(item(located, ROW + i)))
            for a in range(count if d > 2 else 1):
                sheet = last * item(values, a) if d > 2 else last
                for b in range(count if d > 1 else 1):
                    at = node - shift + a * plane + b * row
                    line = sheet * item(values, (d - 2) * _MOST_TAPS + b) if d > 1 else sheet
                    store(slab, at, load(slab, at, run) + line, run)


@kernel
def spread_moments(moments: Floats, polynomials: Floats, taps: Lanes, lattice: Floats) -> None:
    """In one dimension the taps of all samples in a cell follow from the power sums of their offsets."""
    count = len(taps)
    for cell in range(len(moments) // count):
        total = load(lattice, cell, taps)
        for power in range(count):
            total += load(polynomials, power * count, taps) * item(moments, cell * count + power)
        store(lattice, cell, total, taps)


@kernel
def gather(
    lattice: Floats,
    rows: Floats,
    place: Floats,
    polynomials: Floats,
    axes: Lanes,
    taps: Lanes,
    lowest: float,
    out: Floats,
) -> None:
    """Write the sum, or `lowest` if that is more, at each row that lies inside the lattice."""
    d, count = len(axes), len(taps)
    plane, row = _strides(place, d, count)
    located, values = local(LOCATED_SIZE, 0.0), local(_TAPS_SIZE, 0.0)
    for start in range(0, len(rows), RUN):
        for i in range(locate(rows, start, place, axes, 1, count - 1, located)):
            _store_taps(polynomials, located, i, d, taps, values)
            node = int(item(located, NODE + i))
            prefetch(rows, (start + RUN + i) * d)
            total = load(lattice, node, taps) if d == 1 else splat(0.0, taps)
            for a in range(count if d > 2 else d - 1):
                even = odd = splat(0.0, taps)
                for b in range(0, count, 2):
                    at, tap = node + a * plane + b * row, (d - 2) * _MOST_TAPS + b
                    even += load(lattice, at, taps) * item(values, tap)
                    odd += load(lattice, at + row, taps) * item(values, tap + 1)
                total += (even + odd) * (item(values, a) if d > 2 else 1.0)
            out[int(item(located, ROW + i))] = max(sum_of(total * load(values, (d - 1) * _MOST_TAPS, taps)), lowest)


@kernel
def filter_axis(
    source: Floats, band: Floats, starts: Ints, counts: Ints, first: int, last: int, target: Floats
) -> None:
    """target[r, i] = Σₖ source[k, r] · band(i, k), for the panels of WIDTH values of r from `first` to `last`.

    The memory of `source` goes on for WIDTH more values.
    """
    length, across = source.shape
    targets = target.shape[1]
    for r in range(first * WIDTH, last * WIDTH, WIDTH):
        # Most of a lattice is empty, so find where this panel is not.
        low, high = 0, length
        while low < high and not bits_of(
            (load(source, low * across + r, WIDTH) != 0.0) & first_lanes(across - r, WIDTH)
        ):
            low += 1
        while low < high and not bits_of(load(source, (high - 1) * across + r, WIDTH) != 0.0):
            high -= 1
        for block in range(len(starts)):
            start = starts[block]
            pattern = (block if len(band) > 1 else 0) * band.shape[1] - start
            total = splat(0.0, _PANEL)
            for k in range(max(start, low), min(start + counts[block], high)):
                weights = tile(load(band, (pattern + k) * PACKET, PACKET), WIDTH)
                total += load_repeated(source, k * across + r, WIDTH, PACKET) * weights
            lines, live = split(total, WIDTH), first_lanes(targets - block * PACKET, PACKET)
            for j in range(WIDTH):
                if r + j < across:
                    store_where(target, (r + j) * targets + block * PACKET, lines[j], live)
