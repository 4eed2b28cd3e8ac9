"""The mass below each point, for the Gaussian and for samples with widths of their own.

The samples are halved until each part is cheap to do in one of two ways: pair by pair, or from a table. The table is
the part's density on an even grid, integrated and then interpolated by local polynomials.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from fastkde_kernels.formulas import GAUSSIAN

from .. import threads
from ..arrays import Floats
from ..bandwidth import root_of
from ..grid import Grid
from ..inputs import Rows, as_rows
from ..lattice import stages
from ..lattice.layout import Box
from .model import Parzen
from .normal_cdf import normal_cdf

_TAPS = 12
_MOST_NODES = 2**23
_PAIRS = 2**14  # at a time
_CHEAP = 5e5  # nanoseconds, as are all costs here: the overhead of one table


@functools.cache
def _lagrange() -> tuple[Floats, Floats]:
    """The interpolating polynomials on a cell, as `Box` takes them, and their integrals over it."""
    nodes = np.arange(_TAPS) - (_TAPS - 1) / 2
    others = [np.delete(nodes, i) for i in range(_TAPS)]
    polynomials = np.array(
        [np.poly(rest)[::-1] / np.prod(node - rest) for node, rest in zip(nodes, others, strict=True)]
    )
    powers = np.arange(_TAPS)
    return np.ascontiguousarray(polynomials.T), polynomials @ ((powers % 2 == 0) * 0.5**powers / (powers + 1))


def mass_by_parts(model: Parzen, points: Floats) -> Floats:
    masses = _mass(model, points)
    if model.d == 1 and not model.window.compact and len(tail := np.flatnonzero(points < model.samples.low)):
        # Below all samples the mass is tiny, and deserves its own digits where that is cheap.
        near = np.flatnonzero(model.samples.values <= model.samples.low + model.margins(depth=46))
        if len(tail) * len(near) <= 2**20:
            masses[tail] = _share(model, near) * _by_pairs(_part(model, near), points[tail])
    return masses


def _tolerance(model: Parzen) -> float:
    return max(model.rtol, 1e-12) / 4


def _part(model: Parzen, which: Any) -> Parzen:
    weights, factors = (None if values is None else values[which] for values in (model.weights, model.factors))
    samples = as_rows(model.samples.values[which], "samples", False)
    return replace(model, samples=samples, weights=weights, factors=factors)


def _share(model: Parzen, which: Any) -> float:
    return len(which) / model.samples.size if model.weights is None else float(model.shares[which].sum())


def _mass(model: Parzen, points: Floats) -> Floats:
    reach, (_, low, high) = model.margins(-math.log(_tolerance(model) / 10)), model.samples
    box = as_rows(points, "points", False)
    if (box.low <= low - reach).any() or (box.high >= high + reach).all():
        masses = np.array((points >= high + reach).all(axis=1), np.float64)
        if len(between := np.flatnonzero((points > low - reach).all(axis=1) & (masses == 0))):
            masses[between] = _mass_within(model, points[between], reach)
        return np.asarray(masses)
    return _mass_within(model, points, reach)


def _mass_within(model: Parzen, points: Floats, reach: Floats) -> Floats:
    values, low, high = model.samples
    n, m, d = model.samples.size, len(points), model.d
    pairs = n * (m + 8 * (d == 1)) * 15.0 * d**3  # A table is kept, and `ppf` comes back for more.
    nodes = float(np.prod((high - low + 2 * reach) / _steps(model) + _TAPS))
    sums = _CHEAP + (n + m) * 5 * 3.0**d
    tabled = model.window.code == GAUSSIAN and d <= 3 and model.rtol > 0
    table = sums + 40 * nodes if tabled and nodes <= _MOST_NODES else math.inf
    lengths = (high - low) / reach
    halved = (
        min(pairs, table) > 3 * sums
        and (d == 1 or (tabled and n > 8))
        and lengths.max() > (1 if math.isinf(table) else 6)
    )
    if not halved:
        return _by_pairs(model, points) if pairs <= table else _by_table(model, points, reach)
    axis = lengths.argmax()
    below = values[:, axis] <= min(low[axis] / 2 + high[axis] / 2, np.nextafter(high[axis], -math.inf))
    halves = np.flatnonzero(below), np.flatnonzero(~below)
    return np.asarray(sum(_share(model, half) * _mass(_part(model, half), points) for half in halves))


def _steps(model: Parzen) -> Floats:
    """Short enough to interpolate the narrowest Gaussian's integral along each axis."""
    narrowest = 1.0 if model.factors is None else model.factors.min()
    return np.asarray(
        narrowest
        * (4 * _tolerance(model) / model.d) ** (1 / _TAPS)
        / np.hypot.reduce(model.whitener.matrix, axis=0, initial=0.0)
    )


def _by_table(model: Parzen, points: Floats, reach: Floats) -> Floats:
    (polynomials, integrals), steps, (values, low, high) = _lagrange(), _steps(model), model.samples

    def tabulate() -> tuple[Box, Floats]:
        box = Box.around(low, np.diag(1 / steps), -reach / steps, (high - low + reach) / steps, 1.0, polynomials)
        # At a large offset the nodes would not be even.
        origin = np.where(np.abs(low) * 2.0**-40 > steps * _tolerance(model), low, 0.0)
        local = replace(model, samples=Rows(values - origin if origin.any() else values, low - origin, high - origin))
        axes = [
            low[j] - origin[j] + (box.first_node(j) + np.arange(size)) * steps[j] for j, size in enumerate(box.shape)
        ]
        table = replace(local, rtol=max(_tolerance(model), 1e-12), domain=None).density(Grid(*axes), log=False)
        for axis in range(model.d):
            table = ndimage.correlate1d(table, integrals * steps[axis], axis, mode="constant")
            np.cumsum(table, axis, out=table)
        return box, table.ravel() / table.flat[-1]

    if "cdf" not in model.memory:
        model.memory["cdf"] = tabulate()
    box, table = model.memory["cdf"]
    masses = np.zeros(len(points))
    stages.gather(table, points if model.d == 1 else np.minimum(points, high + reach), box, masses)
    return masses


def _by_pairs(model: Parzen, points: Floats) -> Floats:
    root, widths = root_of(model.whitener.matrix)
    correlation = root / widths[:, None] @ (root / widths[:, None]).T
    correlation[np.abs(correlation) < 1e-15] = 0
    tolerance, values, shares = _tolerance(model), model.samples.values, model.shares
    far = math.sqrt(-2 * math.log(tolerance / model.d))

    def below(z: Floats) -> Floats:
        if model.d == 1:
            return model.window.mass_below(z[0])
        masses = model.window.mass_below(z.min(axis=0))
        # A variable far above its mean is no condition, so the correlations matter only where two are not.
        doubtful = ((z < far).sum(axis=0) > 1) & (masses > tolerance)
        if doubtful.any():
            masses[doubtful] = normal_cdf(np.minimum(z[:, doubtful], 40), correlation, tolerance)
        return masses

    def block(queries: slice) -> Floats:
        total = np.zeros(queries.stop - queries.start)
        for chunk in threads.chunks(len(values), _PAIRS):
            z = np.subtract(points[queries].T[:, :, None], values[chunk].T[:, None], order="C") / widths[:, None, None]
            total += below(z if model.factors is None else z / model.factors[chunk]) @ shares[chunk]
        return total

    blocks = threads.chunks(len(points), _PAIRS / len(values))
    return np.concatenate([*map(block, blocks)] if model.window.code != GAUSSIAN else threads.run(block, blocks))
