"""What a local fit's residuals tell: the best bandwidth, and the size of the noise."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from fastkde_kernels.formulas import GAUSSIAN

from ..arrays import Floats
from ..inputs import Rows, spaced_indices
from ..neighbors.api import kth_distance
from ..neighbors.repeats import first_of_equal_rows
from ..progress import progress
from ..selectors.validation import best_dips
from .local import LocalPolynomial

_MOST_AXES = 12  # that get a width each
_CALLS_PER_AXIS = 30
_MOST_WORK, _FEWEST_ROWS = 2**26, 2**10  # for one trial: pairs times the entries of a Gram matrix, and rows


def _is_linear(model: LocalPolynomial) -> bool:
    """In its time, as the samples grow."""
    return model.window.code == GAUSSIAN and len(model.matrix) <= 3 and model.span is None


def _checked_rows(model: LocalPolynomial) -> Any:
    """All rows, or where that would take too long an even subsample. Each is still fitted from all the samples."""
    n = model.samples.size
    return spaced_indices(
        n, 2**17 if _is_linear(model) else max(_FEWEST_ROWS, 4 * _MOST_WORK // len(model.terms) ** 2 // n)
    )


def noise_variance(model: LocalPolynomial, y: Floats) -> Floats:
    """For each output, at a weight of 1: the residual sum of squares, over its degrees of freedom."""
    rows = _checked_rows(model)
    fits, weights = model.fit_at(model.samples.take(rows), errors=True), model.targets.columns[rows, 0]
    freedom = np.nansum(1 - weights * (2 * fits.leverages - fits.variances))
    if freedom < 1e-6:
        raise ValueError("the fit passes through every sample, so the noise cannot be estimated; widen the window.")
    return np.asarray(weights @ np.nan_to_num(y[rows] - fits.values) ** 2 / freedom)


def without_copies(x: Rows, y: Rows, weights: Floats | None) -> tuple[Rows, Rows, Floats | None]:
    """Copies of a row predict each other perfectly, so they become one heavier row.

    Where other rows share an x too, the data is rounded, and equal rows may well be different observations.
    """
    places = first_of_equal_rows(x.values)
    distinct = np.count_nonzero(places == np.arange(x.size))
    if distinct == x.size:
        return x, y, weights
    totals = np.bincount(first_of_equal_rows(np.hstack([x.values, y.values])), weights)
    kept = np.flatnonzero(totals)
    return (
        (x, y, weights) if distinct < 0.9 * len(kept) else (x.take(kept), y.take(kept), totals[kept].astype(np.float64))
    )


def best_widths(model: LocalPolynomial, y: Floats, per_axis: bool) -> Floats:
    """The factors on the bandwidth along each axis of `model.matrix` that minimise the leave-one-out error."""
    n, d = model.samples.values.shape
    affordable = max(_FEWEST_ROWS, math.isqrt(_MOST_WORK // len(model.terms) ** 2))
    if not (per_axis and 1 < d <= _MOST_AXES) or _is_linear(model) or n <= affordable:
        return _search(model, y, per_axis)
    # Hundreds of trials set the proportions on a subsample, and a few dozen the size on all samples.
    some = spaced_indices(n, affordable)
    targets = model.targets._replace(columns=model.targets.columns[some])
    shape = _search(replace(model, samples=model.samples.take(some), targets=targets), y[some], per_axis)
    return np.asarray(shape * _search(replace(model, matrix=model.matrix / shape[:, None]), y, False, (-2.0, 0.5)))


def _search(model: LocalPolynomial, y: Floats, per_axis: bool, limits: tuple[float, float] | None = None) -> Floats:
    rows, d = _checked_rows(model), len(model.matrix)
    points, shares = model.samples.take(rows), model.targets.columns[rows, 0] / model.targets.columns[rows, 0].sum()
    mean = shares @ y[rows]
    unit = np.abs(y[rows] - mean).max()
    lowest, highest = limits or _range(model)
    if not unit or model.samples.size < 2:
        return np.full(d, math.exp(highest))

    with progress("bandwidth by cross-validation") as advance:

        def loss(logs: Any) -> float:
            matrix = model.matrix * np.exp(-np.broadcast_to(logs, d))[:, None]
            fitted = replace(model, matrix=matrix).fit_at(points, left_out=rows).values
            advance()
            errors = (np.where(np.isnan(fitted), mean, fitted) - y[rows]) / unit
            return math.log(shares @ (errors**2).sum(axis=1) + 1e-20)

        # A fast wave looks like noise until the window resolves it, so no rise in the error ends the scan.
        steps = (highest - lowest) / math.log(2) * (4 if model.samples.size <= 500 else 1.5)
        scan = np.linspace(highest, lowest, 2 + math.ceil(steps))
        losses = [loss(logs) for logs in scan]
        dips = [dip for dip in best_dips(losses) if losses[dip] < min(losses) + 20 / model.samples.size]
        if per_axis and 1 < d <= _MOST_AXES:
            fits = [_descend(loss, np.full(d, scan[dip]), lowest, highest) for dip in dips[:2]]
        else:
            fits = [_narrow(loss, scan[min(dip + 1, len(scan) - 1)], scan[max(dip - 1, 0)]) for dip in dips]
    best = min((losses[dips[0]], scan[dips[0]]), *fits, key=lambda fit: fit[0])[1]
    return np.asarray(np.exp(np.broadcast_to(best, d)))


def _range(model: LocalPolynomial) -> tuple[float, float]:
    """Two log factors: below one the fit rests on the nearest samples alone, and above the other it is global."""
    values, low, high = model.samples
    distinct = (values[np.unique(first_of_equal_rows(values))] - low) @ model.matrix.T
    if len(distinct) < 2:
        return 0.0, 0.0
    gaps = kth_distance(distinct, distinct[spaced_indices(len(distinct), 256)], 2)
    extent = float(np.linalg.norm(np.abs(model.matrix) @ (high - low)))
    d = len(low)
    narrowest = max(float(np.median(gaps)) / (5 * d**0.25), 1e-9 * extent) / model.window.deviation(d)
    return math.log(narrowest), math.log(4 * extent / model.window.deviation(d))


def _narrow(loss: Callable[[Any], float], low: float, high: float) -> tuple[float, Any]:
    from scipy.optimize import minimize_scalar

    fit = minimize_scalar(lambda step: loss(low + step), bounds=(0, high - low), options={"xatol": 3e-4})
    return float(fit.fun), low + fit.x


def _descend(loss: Callable[[Any], float], start: Floats, lowest: float, highest: float) -> tuple[float, Any]:
    from scipy.optimize import minimize

    options = {"eps": 1e-4, "ftol": 1e-8, "gtol": 1e-3, "maxfun": _CALLS_PER_AXIS * len(start), "maxls": 6}
    # One axis may need a far smaller width than all can share, and another may be of no use at all.
    limits = [(lowest - 5, highest + 3)] * len(start)
    fit = cast(Any, minimize)(lambda logs: 50 * loss(logs), start, method="L-BFGS-B", bounds=limits, options=options)
    return float(fit.fun) / 50, fit.x
