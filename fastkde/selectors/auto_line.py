"""The default rule in one dimension: least-squares cross-validation that leaves a rule of thumb only on evidence.

The criterion is a weighted sum over the histogram of pair distances, so one histogram serves a dozen widths. To it is
added a multiple of the standard error of its difference from the rule of thumb's.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastkde_kernels.lags import LAGS, pair_histogram

from ..arrays import Floats, for_kernel
from ..inputs import Rows, spaced_indices, weights_for_kernel
from ..sums.folded import images_near
from .normal import normal_factor
from .sample import NORMAL_IQR, TWIN_RANK, TWIN_SHARE, Sample, Width

_WIDTHS = 32 * 2 ** (-np.arange(12) / 4)  # in bins. The next histogram's bins are an eighth as long.
_LEVELS = 20
_HEAVIEST_CELL = 2.0**-12  # of a summary's cells. One that weighs more holds a single heavy value.
_CAUTION = 1.25  # standard errors, and more in a small sample, whose criterion has heavy tails
_SMALL = 35


class _Values(NamedTuple):
    x: Floats  # distinct and ascending
    weights: Floats | None
    total: float
    tied: float  # the share of pairs at distance 0 that rounding explains
    noise: float  # 1 / the effective size
    step: float  # of the rounding, or 0


def _normal(x: Floats | float, variance: Floats | float) -> Floats:
    return np.asarray(np.exp(-0.5 * x**2 / variance) / np.sqrt(2 * math.pi * variance))


@functools.cache
def _kernels() -> tuple[Floats, Floats]:
    """The Gaussians of variance 2h² and h² at each lag, less the variance that sharing between bins adds."""
    lags, variances = np.arange(LAGS, dtype=float), _WIDTHS[:, None] ** 2
    return _normal(lags, 2 * variances - 1 / 3), _normal(lags, variances - 1 / 3)


def _near_twins(x: Floats) -> float:
    """A gap below which values are copies but for their last digits, if many are. Otherwise 0."""
    if len(x) < 32:
        return 0.0
    starts = spaced_indices(len(x) - TWIN_RANK, 512)
    gaps, limit = (
        x[starts + 1] - x[starts],
        TWIN_SHARE * float(np.sort(x[starts + TWIN_RANK] - x[starts])[len(starts) // 2]),
    )
    return limit if np.count_nonzero((gaps > 0) & (gaps < limit)) > len(starts) / 10 else 0.0


def _distinct(sample: Sample, x: Floats, weights: Floats | None) -> _Values:
    """Ties are evidence of density only as far as the values one step away bear them out. The rest is noise."""
    near = _near_twins(x)
    new = x[1:] > x[:-1] + near if near else x[1:] != x[:-1]
    if new.all() and sample.size <= len(x):
        return _Values(x, weights, len(x) if weights is None else 1.0, 0.0, 1 / sample.size, 0.0)
    firsts = np.flatnonzero(np.r_[True, new])
    shares = np.diff(np.r_[firsts, len(x)]) / len(x) if weights is None else np.add.reduceat(weights, firsts)
    x = x[firsts]
    gaps = np.diff(x)
    if sample.binned:
        shares = np.minimum(shares, _HEAVIEST_CELL)
        return _Values(x, shares, 1.0, max(0.0, np.sum(shares**2) - 1 / sample.size), 1 / sample.size, 0.0)
    step = float(np.median(gaps))
    beside = np.sum(shares[1:] * shares[:-1] * (np.abs(gaps - step) < 0.1 * step))
    # A few heavy values, such as a cap or a code for zero, say nothing about the noise in the rest.
    squares = shares**2
    tied = max(0.0, min(beside, squares.sum() - 1 / sample.size))
    excess = np.minimum(squares, 25 * np.median(squares)).sum() - beside if beside < squares.sum() / 2 else 0.0
    return _Values(x, _capped(shares), 1.0, tied, max(excess, 1 / sample.size), step)


def _capped(shares: Floats) -> Floats:
    """A heavy value pairs with those beside it in no more than a few times their own weight."""
    return np.asarray(np.minimum(shares, 8 * np.maximum(np.r_[0, shares[:-1]], np.r_[shares[1:], 0])))


def _histogram(x: Floats, weights: Floats | None, bin_width: float) -> Floats:
    lags = np.zeros(LAGS)
    pair_histogram(for_kernel(x), weights_for_kernel(weights), 1 / bin_width, lags)
    return lags


def _pairs(sample: Sample, values: _Values, bin_width: float) -> Floats:
    """The share of the pairs at each lag, with those between a sample and an image."""
    x, weights = values.x, values.weights
    lags = _histogram(x, weights, bin_width)
    if sample.domain is not None:
        rows = Rows(x[:, None], x[:1], x[-1:])
        images = images_near(sample.domain, rows, rows, np.ones((1, 1)), np.asarray(LAGS * bin_width))
        assert images is not None
        # A value on a wall would tie with its own image.
        images = images.take(np.flatnonzero(np.abs(images.points[:, 0] - x[images.owners]) > values.step / 2))
        near = np.flatnonzero(np.minimum(x - sample.domain.low, sample.domain.high - x) < LAGS * bin_width)
        for sign, where, owners in (
            (1, np.r_[x[near], images.points[:, 0]], np.r_[near, images.owners]),
            (-1, x[near], near),
            (-1, images.points[:, 0], images.owners),
        ):
            order = np.argsort(where, kind="stable")
            lags += sign / 2 * _histogram(where[order], None if weights is None else weights[owners[order]], bin_width)
    lags /= values.total**2
    lags[:2] += values.tied * np.array([2, 1]) / 3  # as the sharing between bins spreads other pairs
    return lags


def _standard_errors(widths: Floats, anchor: float, roughness: float, noise: float) -> Floats:
    """Of the criterion at each width less that at `anchor`, from the pairs' own variance."""
    variances = np.array(
        [2 * widths**2, widths**2, np.full_like(widths, 2 * anchor**2), np.full_like(widths, anchor**2)]
    )
    signs = np.array([1, -2, -1, 2])
    square = np.einsum("i,j,ijk->k", signs, signs, _normal(0.0, variances[:, None] + variances))
    return np.asarray(noise * np.sqrt(2 * roughness * np.maximum(square, 0)))


def select(sample: Sample) -> Width:
    x, weights = sample.ascending(sample.rows.values[:, 0].astype(np.float64))
    periodic = sample.domain is not None and sample.domain.periodic[0]
    _, deviation, quartiles = sample.spreads[:, 0] if periodic else sample.spread_of(x, weights)
    values = _distinct(sample, x, weights)
    # The quartiles guard against outliers, with an allowance for their own noise.
    scale = min(deviation, (1 + 2 / math.sqrt(sample.size)) * quartiles / NORMAL_IQR or math.inf)
    top, floor = 1.08 * normal_factor(sample.size, 1) * scale, values.step
    (wide, narrow), caution = _kernels(), _CAUTION * (1 + _SMALL * values.noise)
    losses = np.zeros(0)
    for level in range(_LEVELS):
        bin_width = 8.0**-level / _WIDTHS[0]  # in units of `top`, as are the widths and losses
        pairs = _pairs(sample, values, bin_width * top)
        squared = wide @ pairs + values.noise * _normal(0.0, 2 * _WIDTHS**2)
        losses = np.r_[losses, (squared - 2 * narrow @ pairs / sample.others) / bin_width]
        widths = 2 ** (-np.arange(len(losses)) / 4)
        allowed = losses[: max(1, int((widths * top >= floor / 1.5).sum()))]
        roughness = max(-allowed.min(), 0.0)
        cautious = allowed + caution * _standard_errors(widths[: len(allowed)], widths[1], roughness, values.noise)
        best = int(cautious.argmin())
        if best < len(losses) - 6 or len(allowed) < len(losses):
            break
    offset = 0.0
    if 0 < best < len(cautious) - 1:
        before, at, after = cautious[best - 1 : best + 2]
        offset = (before - after) / (2 * (before - 2 * at + after))
    return Width(np.array([max(top * 2 ** (-(best + offset) / 4), floor)]), np.ones((1, 1)))
