"""Cross-validation: the global optimum over one width for each axis.

A scan of all widths together finds the basins, and a gradient method descends into the best of them. On an axis with
ties the criterion improves without end as the width goes to 0, so there the width is at least the rounding step.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Floats
from .normal import normal_factor
from .sample import Sample, Width

Criterion = Callable[[Floats, bool], tuple[float, Floats]]  # from log widths: the loss, and if asked its gradient
_BASINS = 3


def _log_densities(sample: Sample, logs: Floats, slopes: bool, leave_out: bool) -> tuple[Floats, Floats]:
    """At each row, with the derivatives by the log widths."""
    moments = [(axis, axis) for axis in range(sample.d)] * slopes
    rtol = 1e-8 if slopes or sample.rows.size > 2**13 else 1e-6
    sums = sample.pair_sums(sample.scales(), np.diag(np.exp(-logs)), moments, rtol, leave_out)
    return sums[:, 0], sums[:, 1:] - 1


def likelihood(sample: Sample) -> Width:
    def loss(logs: Floats, slopes: bool) -> tuple[float, Floats]:
        densities, derivatives = _log_densities(sample, logs, slopes, leave_out=True)
        return -float(sample.mean(densities)), -sample.mean(derivatives)

    return _global_optimum(sample, loss, unit=lambda best: 2 * sample.d)


def least_squares(sample: Sample) -> Width:
    """∫ p̂² − 2 · the mean of p̂₋ᵢ(xᵢ). The first term is the mean of an estimate √2 times as wide."""
    typical = sample.d * math.log(2 * math.sqrt(math.pi))
    own = sample.copy or (1 / sample.size if sample.weights is None else sample.weights)

    @functools.lru_cache(maxsize=4)  # A scan meets each width twice.
    def means(key: tuple[float, ...], slopes: bool, leave_out: bool) -> tuple[Floats, Floats]:
        """The mean density and its gradient: with each row left out if asked, and with it put back."""
        densities, derivatives = _log_densities(sample, np.array(key), slopes, leave_out)
        terms = np.exp(np.minimum(densities + typical, 600)) * np.vstack([np.ones(len(densities)), derivatives.T])
        peak = math.exp(min(sample.d * math.log(2) / 2 - sum(key), 600)) / sample.size
        return sample.mean(terms.T), sample.mean((terms * (1 - own)).T) + peak * np.r_[1, [-1] * sample.d * slopes]

    def loss(logs: Floats, slopes: bool) -> tuple[float, Floats]:
        wide, narrow = (tuple((logs + more).round(12)) for more in (math.log(2) / 2, 0))
        # A row's images would have to be put back with it.
        square = means(wide, slopes, True)[1] if sample.domain is None else means(wide, slopes, False)[0]
        total = square - 2 * means(narrow, slopes, True)[0]
        return float(total[0]), total[1:]

    return _global_optimum(sample, loss, unit=abs)


def best_dips(losses: Any) -> list[int]:
    """The places of a scan's few lowest local minima, the lowest first."""
    padded = np.r_[math.inf, losses, math.inf]
    dips = np.flatnonzero((padded[1:-1] <= padded[:-2]) & (padded[1:-1] < padded[2:]))
    return sorted(dips.tolist(), key=losses.__getitem__)[:_BASINS]


def _global_optimum(sample: Sample, loss: Criterion, unit: Callable[[float], float]) -> Width:
    """`unit` gives, from the best loss, a rise that no noise explains even in a small sample."""
    from scipy.optimize import minimize

    sample.check_full_rank()
    scales, start = sample.scales(), math.log(2 * normal_factor(sample.size, sample.d))
    lowest = np.log(np.maximum(sample.steps / scales, 1e-30))
    highest = np.log(4 * (sample.rows.high - sample.rows.low) / scales)
    if sample.domain is not None:
        highest = np.minimum(highest, np.log((sample.domain.high - sample.domain.low) / scales / sample.d))
    highest = np.maximum(highest, lowest)

    def scan(direction: float, patience: Callable[[list[float]], bool]) -> list[tuple[Floats, float]]:
        step, path = direction * math.log(2) / (4 if sample.rows.size <= 500 else 2), list[tuple[Floats, float]]()
        for turn in range(direction > 0, 1000):
            logs = np.clip(start + turn * step, lowest, highest)
            if path and (logs == path[-1][0]).all():
                if (logs == (highest if direction > 0 else lowest)).all():
                    break
                continue
            path.append((logs, loss(logs, False)[0]))
            if not patience([value for _, value in path]):
                break
        return path

    # Structure finer than the width acts as ties do, and lowers the loss at once. So a clear rise is final.
    margin = min(1.0, 200 / sample.size)
    down = scan(-1, lambda values: values[-1] <= min(values) + margin * unit(min(values)))
    up = scan(1, lambda values: min(values[-2:]) < down[0][1] and min(values[-2:]) == min(values))
    path = up[::-1] + down
    values = np.array([value for _, value in path])
    starts = [path[dip][0] for dip in best_dips(values)]
    if sample.d > 1:
        tied = sample.steps > 0
        corners = [tied, *np.diag(tied)[tied][:_BASINS]] if tied.sum() > 1 else [tied] * int(tied.any())
        starts += [np.where(corner, lowest, starts[0]) for corner in corners]

    # The loss flattens as the sample grows, and this brings its curvature back to about 1.
    size = unit(values.min()) * min(1.0, 10 * sample.size ** (-4 / (sample.d + 4)))

    def scaled(logs: Floats) -> tuple[float, Floats]:
        value, gradient = loss(logs, True)
        return (value - values.min()) / size, gradient / size

    limits = list(zip(lowest, highest, strict=True))
    options: Any = {"gtol": 1e-5, "ftol": 1e-8, "maxls": 8}
    fits = [minimize(scaled, logs, jac=True, method="L-BFGS-B", bounds=limits, options=options) for logs in starts]
    return Width(np.maximum(scales * np.exp(min(fits, key=lambda fit: fit.fun).x), sample.steps), np.eye(sample.d))
