"""One pass over rows for a set of Gaussians: their log-densities, and the moments that EM needs.

Rows go through in tiles, one in each lane. Moments are taken about each Gaussian's present mean, so they lose no
digits to an offset.
"""

import math
from typing import NamedTuple

from .exponential import FINE, exp2
from .jit import Floats, Ints, inline, kernel
from .simd import PACKET, Vector, first_lanes, item, load, splat, store, store_where, sum_of, where

TILE = 4 * PACKET
_LOG2_E = 1 / math.log(2)


class Gaussians(NamedTuple):
    means: Floats  # (count, d)
    whiteners: Floats  # (count, d, d), lower triangular
    log_peaks: Floats  # (count,): the log of each one's weight times its density at its mean
    diagonal: bool


class Outputs(NamedTuple):
    """Those that are empty are not wanted."""

    each: Floats  # (count, all rows): the log of each weighted density
    total: Floats  # (all rows,): the log of their sum
    moments: Floats  # (count, d + 1, d + 1): the lower triangle of Σ responsibility · (1, x − mean)(1, x − mean)ᵀ


def work_size(count: int, d: int) -> int:
    return (2 * d + count + 2) * TILE


@inline
def _centre(gaussians: Gaussians, k: int, columns: Floats, offsets: Floats) -> None:
    for axis in range(gaussians.means.shape[1]):
        store(offsets, axis * TILE, load(columns, axis * TILE, TILE) - gaussians.means[k, axis])


@inline
def _log_density(gaussians: Gaussians, k: int, offsets: Floats) -> Vector:
    d, square = gaussians.means.shape[1], splat(0.0, TILE)
    for i in range(d):
        whitened = splat(0.0, TILE)
        for j in range(i if gaussians.diagonal else 0, i + 1):
            whitened += load(offsets, j * TILE, TILE) * item(gaussians.whiteners, (k * d + i) * d + j)
        square += whitened * whitened
    return square * -0.5 + gaussians.log_peaks[k]


@inline
def _add_moments(shares: Vector, offsets: Floats, diagonal: bool, moments: Floats) -> None:
    moments[0, 0] += sum_of(shares)
    for i in range(len(moments) - 1):
        weighted = shares * load(offsets, i * TILE, TILE)
        moments[i + 1, 0] += sum_of(weighted)
        for j in range(i if diagonal else 0, i + 1):
            moments[i + 1, j + 1] += sum_of(weighted * load(offsets, j * TILE, TILE))


@inline
def _mix(count: int, logs: Floats, totals: Floats, size: int) -> None:
    """Turn the logs into responsibilities, and write the log of each row's sum."""
    top, total = splat(-1e308, TILE), splat(1e-300, TILE)
    for k in range(count):
        top = max(top, load(logs, k * TILE, TILE))
    for k in range(count):
        term = exp2((load(logs, k * TILE, TILE) - top) * _LOG2_E, FINE)
        store(logs, k * TILE, term)
        total += term
    inverse = splat(1.0, TILE) / total
    for k in range(count):
        store(logs, k * TILE, load(logs, k * TILE, TILE) * inverse)
    store(totals, 0, total)
    for lane in range(size if count > 1 else 0):
        totals[lane] = math.log(totals[lane])
    store(totals, 0, load(totals, 0, TILE) + top if count > 1 else top)


@kernel
def visit(
    rows: Floats, weights: Floats, members: Ints, first: int, gaussians: Gaussians, out: Outputs, work: Floats
) -> float:
    """Returns the weighted log-likelihood of `rows`, which are all rows from `first` on. No weights mean ones.

    With `members`, each row belongs wholly to the Gaussian that it names, and only the moments are computed.
    """
    count, d = gaussians.means.shape
    columns, offsets, logs = work, work[d * TILE :], work[2 * d * TILE :]
    masses, totals = work[(2 * d + count) * TILE :], work[(2 * d + count + 1) * TILE :]
    likelihood = 0.0
    for start in range(0, len(rows), TILE):
        size = min(TILE, len(rows) - start)
        live = first_lanes(size, TILE)
        for lane in range(TILE):  # Spare lanes repeat the last row, with no weight.
            row = start + min(lane, size - 1)
            masses[lane] = (item(weights, row) if len(weights) else 1.0) * (lane < size)
            totals[lane] = item(members, row) if len(members) else 0.0
            for axis in range(d):
                store(columns, axis * TILE + lane, splat(item(rows, row * d + axis), 1))
        for k in range(count):
            if len(members):
                store(logs, k * TILE, where(load(totals, 0, TILE) == float(k), splat(1.0, TILE), 0.0))
                continue
            _centre(gaussians, k, columns, offsets)
            store(logs, k * TILE, _log_density(gaussians, k, offsets))
            if len(out.each):
                store_where(out.each, k * out.each.shape[1] + first + start, load(logs, k * TILE, TILE), live)
        if not len(members) and not len(out.each):
            _mix(count, logs, totals, size)
            likelihood += sum_of(load(totals, 0, TILE) * load(masses, 0, TILE))
        if len(out.total):
            store_where(out.total, first + start, load(totals, 0, TILE), live)
        for k in range(len(out.moments)):
            _centre(gaussians, k, columns, offsets)
            shares = load(logs, k * TILE, TILE) * load(masses, 0, TILE)
            _add_moments(shares, offsets, gaussians.diagonal, out.moments[k])
    return likelihood
