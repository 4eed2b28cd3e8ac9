"""`parzen` and `kernel_sum`."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, beside
from ..bandwidth import whitener
from ..devices import run_on
from ..grid import Grid
from ..inputs import as_points, as_rows, check_choice, check_result_fits
from ..selectors import resolve
from ..windows import Shape, UserWindow, Window, as_window
from . import weights as weighting
from .dispatch import solve
from .problem import TIGHTEST, Problem


def parzen(
    samples: ArrayLike,
    points: ArrayLike | Grid | None,
    bandwidth: ArrayLike | str = "auto",
    *,
    kernel: str | Shape = "gaussian",
    weights: ArrayLike | None = None,
    log: bool = False,
    rtol: float = 1e-6,
    method: str = "auto",
    device: str | None = None,
) -> Any:
    """The Parzen density, p(x) = Σ wᵢ φ(H^(−1/2)(x − xᵢ)) / √det H.

    Parameters
    ----------
    samples : array-like of shape (n, d), or (n,) in one dimension
    points : array-like of shape (m, d) or (m,), Grid, or None
        Where to evaluate. None gives the leave-one-out density at each sample.
    bandwidth : number, array-like of shape (d,) or (d, d), or str
        In the data's units: h means H = h²I, a vector means H = diag(h²), and a matrix is H itself. A string names
        a rule of `select_bandwidth`.
    kernel : str or callable
        "gaussian", "exponential", "hypercube", "tophat", "epanechnikov", "biweight", "triweight", "triangular",
        "tricube", "cosine", or a non-negative vectorised function of the radius.
    weights : array-like of shape (n,), optional
        Non-negative. They are normalised to sum 1.
    log : bool
        Return log p(x), which stays finite where p(x) underflows.
    rtol : float
        The error is at most rtol · p(x), or rtol in the logarithm. For a density on a Grid it is at most
        rtol · (p(x) + the peak of one average sample's window). From 1e-12 to 1e-2, or 0 for the full sum.
    method : {"auto", "direct", "tree", "lattice"}
    device : {None, "cpu", "cuda"}
        None runs where the input lies.

    Returns
    -------
    float64 array of shape (m,), `points.shape` for a Grid, or (n,) for None
    """
    window = checked_options(kernel, rtol, method)

    def compute(on_gpu: bool) -> Array:
        rows = as_rows(samples, "samples", on_gpu)
        queries = as_points(points, rows, on_gpu)
        weighted = weighting.for_density(rows, weights, on_gpu)
        d = len(rows.low)
        matrix, log_determinant = whitener(resolve(bandwidth, weighted, window), d, window)
        total = weighted.samples.size if weighted.weights is None else float(weighted.weights.sum())
        left_out = weighted.left_out(rows.size) if points is None else None
        share = None if left_out is None else weighting.others_share(weighted, left_out)
        problem = Problem(
            weighted.samples,
            weighted.weights,
            queries,
            window,
            matrix * window.unit,
            float(rtol),
            log_scale=np.array([log_determinant - window.log_mass(d) - math.log(total)]),
            log=bool(log),
            floor_share=1 / rows.size if isinstance(queries, Grid) and not log else 0.0,
            left_out=left_out,
        )
        density = solve(problem, method, on_gpu)[:, 0]
        if share is not None and log:
            density -= np.log(beside(density, share))
        elif share is not None:
            density /= beside(density, share)
        return density.reshape(queries.shape)

    return run_on(device, (samples, points, weights), compute)


def kernel_sum(
    samples: ArrayLike,
    points: ArrayLike | Grid | None,
    bandwidth: ArrayLike | str,
    *,
    kernel: str | Shape = "gaussian",
    weights: ArrayLike | None = None,
    rtol: float = 1e-6,
    method: str = "auto",
    device: str | None = None,
) -> Any:
    """Σ wᵢ K(H^(−1/2)(x − xᵢ)), with K(0) = 1 and nothing normalised.

    The parameters are those of `parzen`, except that `weights` may be signed and may have shape (n, c), and that
    the error bound has |wᵢ| for wᵢ. A bandwidth chosen by name does not depend on the weights.

    Returns
    -------
    float64 array, shaped as for `parzen`, with a last axis of length c if `weights` has one
    """
    window = checked_options(kernel, rtol, method)
    peak = window.shape(np.zeros(1))[0] if isinstance(window, UserWindow) else 1.0
    if peak == 0:
        raise ValueError("kernel is 0 at r = 0, so kernel_sum cannot scale it to K(0) = 1; use parzen.")

    def compute(on_gpu: bool) -> Array:
        rows = as_rows(samples, "samples", on_gpu)
        queries = as_points(points, rows, on_gpu)
        weighted, signed = weighting.for_sum(rows, weights, on_gpu)
        check_result_fits(queries.size * len(weighted.log_scale))
        width = resolve(bandwidth, weighting.for_density(rows, None, on_gpu), window)
        problem = Problem(
            weighted.samples,
            weighted.weights,
            queries,
            window,
            whitener(width, len(rows.low), window).matrix * window.unit,
            float(rtol),
            log_scale=weighted.log_scale - math.log(peak),
            floor_share=1 / rows.size if isinstance(queries, Grid) else 0.0,
            left_out=weighted.left_out(rows.size) if points is None else None,
        )
        sums = solve(problem, method, on_gpu)
        if signed:
            sums, negative = sums[:, : -len(signed)].copy(), sums[:, -len(signed) :]
            sums[:, signed] -= negative
        return sums.reshape(queries.shape + (() if weights is None else tuple(np.shape(weights))[1:]))

    return run_on(device, (samples, points, weights), compute)


def checked_options(kernel: str | Shape, rtol: float, method: str) -> Window:
    check_choice(method, "method", ("auto", "direct", "tree", "lattice"))
    if not isinstance(rtol, numbers.Real) or not (rtol == 0 or TIGHTEST <= rtol <= 1e-2):
        raise ValueError(
            f"rtol={rtol!r} is out of range; pass a number from {TIGHTEST} to 0.01, or 0 for the full sum."
        )
    return as_window(kernel)
