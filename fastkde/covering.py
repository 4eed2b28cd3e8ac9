"""The default grid for an estimate: even where that resolves it, and not stretched by outliers or empty gaps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import threads
from .arrays import Array, Floats, as_real, to_host
from .domain import Domain
from .grid import Grid
from .inputs import Rows, check_result_fits, spaced_indices

_TAIL = 0.005  # the most weight that is left off each end of an axis
_SUBSAMPLE = 2**14
_NODES_PER_PIECE = 16


def grid_shape(shape: Any, d: int) -> list[int]:
    """From one size for all axes, one for each, or None."""
    if shape is None:
        return [{1: 4096, 2: 512, 3: 128}.get(d, max(2, round(1e5 ** (1 / d))))] * d
    sizes = as_real(shape, "shape").ravel()
    if sizes.dtype.kind not in "iu" or len(sizes) not in (1, d) or sizes.min() < 2:
        raise ValueError(f"shape={shape!r} is not a grid's; pass a whole number of at least 2, or {d} of them.")
    return [int(size) for size in np.broadcast_to(sizes, d)]


def covering_grid(
    samples: Rows, weights: Array | None, deviations: Floats, margins: Floats, shape: Any, domain: Domain | None = None
) -> Grid:
    """The window has the standard `deviations` along the axes, and is negligible beyond `margins`."""
    axes, sizes = [], grid_shape(shape, len(samples.low))
    check_result_fits(math.prod(sizes))
    for axis, nodes in enumerate(sizes):
        pieces = covered_pieces(samples, weights, axis, deviations[axis], margins[axis], nodes)
        axes.append(nodes_over(pieces if domain is None else _folded(pieces, domain, axis), nodes))
    return Grid(*axes)


def _folded(pieces: list[tuple[float, float]], domain: Domain, axis: int) -> list[tuple[float, float]]:
    low, high = domain.low[axis], domain.high[axis]
    under, over = low - pieces[0][0], pieces[-1][1] - high
    if domain.periodic[axis] and max(under, over) > 0:
        return [(low, high)]
    # What crosses a wall comes back as far inside it.
    pieces = [*pieces, *[(low, low + under)] * int(under > 0), *[(high - over, high)] * int(over > 0)]
    return _merged(np.clip(pieces, low, high))


def _merged(pieces: Floats) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for first, last in sorted(pieces.tolist()):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        elif first < last:
            merged.append((first, last))
    return merged


def even_grid(lows: Floats, highs: Floats, shape: Any) -> Grid:
    """Over some boxes. It skips the gaps between them, if those would take most of the nodes."""
    axes, sizes = [], grid_shape(shape, lows.shape[1])
    check_result_fits(math.prod(sizes))
    for low, high, nodes in zip(lows.T, highs.T, sizes, strict=True):
        pieces = _merged(np.column_stack([low, high]))
        sparse = np.diff(pieces).sum() < (high.max() - low.min()) / 2 and len(pieces) <= nodes // _NODES_PER_PIECE
        axes.append(nodes_over(pieces if sparse else [(low.min(), high.max())], nodes))
    return Grid(*axes)


def bulk_grid(samples: Rows, nodes: int) -> Grid:
    """In one dimension, from the first sample to the last, but for far outliers."""
    if samples.low == samples.high:
        return Grid(samples.low)
    return Grid(nodes_over(covered_pieces(samples, None, 0, 0.0, 0.0, 2), nodes))


def neighbour_grid(samples: Rows, shape: Any) -> Grid:
    """A nearest-neighbour estimate has no window, so the scale comes from the middle half of the samples."""
    some = to_host(samples.values[spaced_indices(samples.size, _SUBSAMPLE)]).astype(np.float64)
    middle, whole = np.ptp(np.quantile(some, [0.25, 0.75], axis=0), axis=0), samples.high - samples.low
    scales = np.where(middle > 0, middle, np.where(whole > 0, whole, 1.0))
    return covering_grid(samples, None, scales / 20, scales / 4, shape)


def covered_pieces(
    samples: Rows, weights: Array | None, axis: int, deviation: float, margin: float, nodes: int
) -> list[tuple[float, float]]:
    """The intervals of one axis that get nodes."""
    low, high, resolved = samples.low[axis], samples.high[axis], deviation * (nodes - 1)
    if high - low + 2 * margin <= resolved:
        return [(low - margin, high + margin)]
    column = to_host(samples.values[:, axis])
    some = _subsample(column, None if weights is None else to_host(weights))
    first, last = some[int(_TAIL * len(some))], some[-1 - int(_TAIL * len(some))]
    fence = (last - first) / 2 + margin

    def bulk_ends(chunk: slice) -> tuple[float, float]:
        x = column[chunk].astype(np.float64)
        x = x[(x >= first - fence) & (x <= last + fence)]
        return x.min(initial=first), x.max(initial=last)

    ends = np.ravel(threads.run(bulk_ends, threads.chunks(len(column), 2**17))).tolist()
    if high - low + 2 * margin > 2 * (max(ends) - min(ends) + 2 * margin):
        low, high = min(ends), max(ends)

    # The estimate must vanish at both sides of a gap, or a quadrature would spread what is left of it across.
    some = np.r_[low, some[(some > low) & (some < high)], high]
    gaps, length, cuts = np.diff(some) - 4 * margin, high - low + 2 * margin, []
    for widest in np.argsort(-gaps)[: max(0, nodes // _NODES_PER_PIECE - 1)]:
        if length <= resolved or gaps[widest] < length / 4:
            break
        length -= gaps[widest]
        cuts.append(widest)
    ends = [end for cut in sorted(cuts) for end in (some[cut] + 2 * margin, some[cut + 1] - 2 * margin)]
    ends = [low - margin, *ends, high + margin]
    return list(zip(ends[::2], ends[1::2], strict=True))


def _subsample(column: NDArray[Any], weights: Floats | None) -> Floats:
    """Ascending values that each stand for the same weight."""
    if weights is None:
        return np.sort(column[spaced_indices(len(column), _SUBSAMPLE)].astype(np.float64))
    totals = np.cumsum(weights)
    picked = np.searchsorted(totals, (np.arange(_SUBSAMPLE) + 0.5) * (totals[-1] / _SUBSAMPLE))
    return np.sort(column[picked].astype(np.float64))


def nodes_over(pieces: Sequence[tuple[float, float]], nodes: int) -> Floats:
    """Even within each piece, with about the same step in all."""
    reached = np.cumsum([0, *(high - low for low, high in pieces)])
    counts = 2 + np.diff(np.rint(reached / reached[-1] * (nodes - 2 * len(pieces))).astype(int))
    return np.concatenate([np.linspace(*piece, count) for piece, count in zip(pieces, counts, strict=True)])
