"""The distribution function of a Parzen estimate, and its inverse."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastkde_kernels.formulas import GAUSSIAN

from ..arrays import Floats, in_blocks
from ..domain import Domain
from ..grid import Grid
from ..inputs import Rows, rows_of, spaced_indices
from ..sums.line import mass_below
from ..windows import UserWindow
from .mass_tree import mass_by_parts
from .model import Parzen


def cdf(model: Parzen, points: Rows | Grid) -> Floats:
    def block(which: slice) -> Floats:
        values = np.asarray(rows_of(points, which).values, np.float64)
        masses = _unfolded(model, values) if model.domain is None else _folded(model, model.domain, values)
        return np.clip(masses, 0, 1, out=masses)

    return np.asarray(in_blocks(points.size, 2**22 // model.d, block)).reshape(points.shape)


def _unfolded(model: Parzen, points: Floats) -> Floats:
    if model.window.code == GAUSSIAN or model.factors is not None or isinstance(model.window, UserWindow):
        return mass_by_parts(model, points)
    return mass_below(model.problem(model.samples), points[:, 0])


def _folded(model: Parzen, domain: Domain, points: Floats) -> Floats:
    """The box from the domain's lowest corner to a point has images, whose masses are signed sums over corners."""
    margins = model.margins(depth=36)
    first, last = model.samples.low - margins, model.samples.high + margins
    owners, signs, corners = np.arange(len(points)), np.ones(len(points)), points
    for axis in np.flatnonzero(domain.folded).tolist():
        parts, low = [], domain.low[axis]
        x = np.clip(corners[:, axis], low, domain.high[axis])
        for pivot, sign, shift in [(0.0, 1.0, 0.0), *domain.maps(axis, first[axis], last[axis])]:
            moving, fixed = (pivot + sign * (end - pivot) + shift for end in (x, low))
            meets = (moving < last[axis]) | (fixed < last[axis])
            for ends, direction in ((moving, sign), (fixed, -sign)):
                kept = np.flatnonzero(meets & (ends > first[axis]))
                moved = corners[kept]
                moved[:, axis] = np.minimum(ends[kept] if np.ndim(ends) else ends, last[axis])
                parts.append((owners[kept], direction * signs[kept], moved))
        owners, signs, corners = map(np.concatenate, zip(*parts, strict=True))
    if not len(owners):
        return np.zeros(len(points))
    return np.asarray(np.bincount(owners, signs * _unfolded(model, corners), len(points)), np.float64)


def ppf(model: Parzen, distribution: Callable[[Floats], Floats], shares: Floats) -> Floats:
    """The inverse of `distribution`, within the reach of `model`. Where that is flat, it is any point there."""
    from scipy.optimize.elementwise import find_root

    margin = model.margins(depth=745)[0] / (1 + 1e-6 * model.window.compact)
    low, high = model.samples.low[0] - margin, model.samples.high[0] + margin
    ends = [low, high] if model.window.compact else [-math.inf, math.inf]
    if model.domain is not None:
        if model.domain.periodic[0] and (low < model.domain.low[0] or high > model.domain.high[0]):
            low, high = ends = [-math.inf, math.inf]
        low, high, *ends = np.clip([low, high, *ends], model.domain.low[0], model.domain.high[0])

    def excess(x: Floats, share: Floats) -> Floats:
        inside = distribution(x.ravel()).reshape(x.shape)
        return np.where(x <= low, 0, np.where(x >= high, 1, inside)) - share

    result, interior = np.where(shares < 0.5, *ends), (shares > 0) & (shares < 1)
    if interior.any():
        precision: Any = {"xatol": 1e-3 * max(model.rtol, 1e-12) / model.whitener.matrix[0, 0], "fatol": 0.0}
        some = model.samples.values[spaced_indices(model.samples.size, 256), 0]
        nodes = np.unique(np.r_[low, np.clip(some, low, high), high])
        # A little slack keeps each root inside its bracket, though the values repeat only to the tolerance.
        masses, slack = np.maximum.accumulate(excess(nodes, np.zeros(1))), 4 * max(model.rtol, 1e-5)
        below, above = np.searchsorted(masses[1:-1], shares[interior] + [[-slack], [slack]])
        bracket = nodes[below], nodes[above + 1]
        result[interior] = find_root(excess, bracket, args=(shares[interior],), tolerances=precision).x
    return result
