"""Chooses a bandwidth from the samples."""

import math
from typing import Any

import numpy as np

from . import threads
from .arrays import Array, Floats, beside, to_host
from .inputs import CHUNK_VALUES, Rows, as_rows, check_choice
from .windows import Window, as_window

_NORMAL_IQR = 1.349


def select(rule: str, samples: Rows, weights: Array | None, window: Window) -> Floats:
    """The normal-reference rule, hⱼ = min(sdⱼ, IQRⱼ/1.349) · (4 / ((d + 2) n))^(1/(d + 4)), rescaled for the window.

    `weights` are positive, and n is then Kish's effective size.
    """
    check_choice(rule, "bandwidth", ("auto",))
    n, d = samples.values.shape
    if weights is not None:
        weights = beside(samples.values, weights / weights.sum())
    size = n if weights is None else 1 / float(weights @ weights)

    def spreads(axes: slice) -> list[tuple[float, float]]:
        return [_spread(samples.values[:, axis], weights) for axis in range(d)[axes]]

    parts = threads.run(spreads, threads.shares(d, CHUNK_VALUES / n))
    middles, spread = np.array([pair for part in parts for pair in part]).T
    if not spread.all():
        raise ValueError(
            f"bandwidth={rule!r} cannot be chosen: column {spread.argmin()} of samples is constant; "
            "drop it, or pass a number."
        )
    if d > 1 and _collinear(samples.values, middles, spread):
        raise ValueError(
            f"bandwidth={rule!r} cannot be chosen: the columns of samples are collinear; drop one, or pass a number."
        )
    return np.asarray(spread * ((4 / (d + 2) / size) ** (1 / (d + 4)) / window.deviation(d)))


def _spread(column: Array, weights: Array | None) -> tuple[float, float]:
    """The median, and the smaller of the two estimates of the standard deviation that are positive."""
    n = len(column)
    x = column.astype(np.float64)
    if weights is None:
        x.sort()
        ranks = [(n - 1) * share for share in (0.25, 0.5, 0.75)]
    else:
        order = np.argsort(x)
        x, weights = x[order], weights[order]
        # Each sample stands at the middle of its weight, which for equal weights gives the ranks above.
        places = to_host(np.cumsum(weights) - weights / 2)
        ranks = np.interp(
            places[0] + (places[-1] - places[0]) * np.array([0.25, 0.5, 0.75]), places, np.arange(n)
        ).tolist()
    lower, middle, upper = (
        float(x[int(rank)] + (x[math.ceil(rank)] - x[int(rank)]) * (rank - int(rank))) for rank in ranks
    )
    extent = float(x[-1] - x[0])
    if extent == 0:
        return middle, 0.0
    x -= middle
    x /= extent  # Squares of the data's own units could overflow.
    x -= x.sum() / n if weights is None else (x * weights).sum()
    x *= x
    if weights is None:
        variance = x.sum() / (n - 1)
    else:
        variance = (x * weights).sum() / (2 * (weights[1:] * np.cumsum(weights)[:-1]).sum())  # 1 − Σw², stably
    deviation = extent * math.sqrt(variance)
    return middle, min(deviation, (upper - lower) / _NORMAL_IQR) if upper > lower else deviation


def _collinear(values: Array, middles: Floats, spread: Floats) -> bool:
    """Whether the samples lie in a hyperplane, to within the rounding of their dtype and offset."""
    n, d = values.shape
    precision = float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0.0
    noise = min(1e-3, max(1e-7, 2 * precision * (1 + np.abs(middles / spread).max())))
    gram = np.zeros((d + 1, d + 1))
    for chunk in threads.chunks(n, max(4 * d, 4096 // d)):
        rows = np.column_stack([(to_host(values[chunk]) - middles) / spread, np.ones(chunk.stop - chunk.start)])
        rows /= np.abs(rows).max(axis=1, keepdims=True)  # An outlier on the diagonal must not hide the other rows.
        gram += rows.T @ rows
        if np.linalg.eigvalsh(gram)[0] > noise**2 * chunk.stop:
            return False
    return True


def select_bandwidth(samples: Any, rule: str = "auto", *, kernel: str = "gaussian") -> Any:
    widths = select(rule, as_rows(samples, "samples", False), None, as_window(kernel))
    return float(widths[0]) if len(widths) == 1 else np.diag(widths**2)
