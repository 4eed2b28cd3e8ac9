"""`parzen` and `kernel_sum`."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, beside, is_lazy
from ..bandwidth import whitener
from ..devices import check_device, run_on
from ..grid import Grid
from ..inputs import as_queries, as_rows, check_choice, check_column_order, check_result_fits
from ..selectors import resolve
from ..windows import Shape, UserWindow, Window, as_window
from . import weights as weighting
from .dispatch import solve
from .problem import TIGHTEST, Problem


class Options(NamedTuple):
    window: Window
    rtol: float
    method: str
    device: str | None
    total: float | None = None  # the number of samples in all, where a call sees one block of them

    @classmethod
    def checked(cls, kernel: str | Shape, rtol: float, method: str, device: str | None) -> Options:
        check_choice(method, "method", ("auto", "direct", "tree", "lattice"))
        check_device(device)
        if not isinstance(rtol, numbers.Real) or not (rtol == 0 or TIGHTEST <= rtol <= 1e-2):
            raise ValueError(
                f"rtol={rtol!r} is out of range; pass a number from {TIGHTEST} to 0.01, or 0 for the full sum."
            )
        return cls(as_window(kernel), float(rtol), method, device)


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
    options = Options.checked(kernel, rtol, method, device)
    check_column_order(samples, points)
    if any(map(is_lazy, (samples, points, weights))):
        from ..lazy import sums as lazy

        return lazy.parzen(samples, points, bandwidth, weights, options, bool(log))
    return density(samples, points, bandwidth, weights, options, bool(log))


def density(samples: Any, points: Any, bandwidth: Any, weights: Any, options: Options, log: bool) -> Any:
    window = options.window

    def compute(on_gpu: bool) -> Array:
        rows = as_rows(samples, "samples", on_gpu)
        queries = as_queries(points, rows, on_gpu)
        weighted = weighting.for_density(rows, weights, on_gpu, streaming=points is not None)
        d = len(rows.low)
        matrix, log_determinant = whitener(resolve(bandwidth, weighted, window), d, window)
        total = weighted.samples.size if weighted.weights is None else float(weighted.weights.sum(dtype=np.float64))
        left_out = weighted.left_out(rows.size) if points is None else None
        share = None if left_out is None else weighting.others_share(weighted, left_out)
        problem = Problem(
            weighted.samples,
            weighted.weights,
            queries,
            window,
            matrix * window.unit,
            options.rtol,
            log_scale=np.array([log_determinant - window.log_mass(d) - math.log(total)]),
            log=log,
            floor_share=1 / (options.total or rows.size) if isinstance(queries, Grid) and not log else 0.0,
            left_out=left_out,
        )
        values = solve(problem, options.method, on_gpu)[:, 0]
        if share is not None and log:
            values -= np.log(beside(values, share))
        elif share is not None:
            values /= beside(values, share)
        return values.reshape(queries.shape)

    return run_on(options.device, (samples, points, weights), compute)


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
    options = Options.checked(kernel, rtol, method, device)
    check_column_order(samples, points)
    if any(map(is_lazy, (samples, points, weights))):
        from ..lazy import sums as lazy

        return lazy.kernel_sum(samples, points, bandwidth, weights, options)
    return unnormalised(samples, points, bandwidth, weights, options)


def unnormalised(samples: Any, points: Any, bandwidth: Any, weights: Any, options: Options) -> Any:
    window = options.window
    peak = window.shape(np.zeros(1))[0] if isinstance(window, UserWindow) else 1.0
    if peak == 0:
        raise ValueError("kernel is 0 at r = 0, so kernel_sum cannot scale it to K(0) = 1; use parzen.")

    def compute(on_gpu: bool) -> Array:
        rows = as_rows(samples, "samples", on_gpu)
        queries = as_queries(points, rows, on_gpu)
        weighted, signed = weighting.for_sum(rows, weights, on_gpu)
        check_result_fits(queries.size * len(weighted.log_scale))
        width = resolve(bandwidth, weighting.for_density(rows, None, on_gpu), window)
        problem = Problem(
            weighted.samples,
            weighted.weights,
            queries,
            window,
            whitener(width, len(rows.low), window).matrix * window.unit,
            options.rtol * (weighting.TILT if signed else 1),
            log_scale=weighted.log_scale - math.log(peak),
            floor_share=1 / (options.total or rows.size) if isinstance(queries, Grid) else 0.0,
            left_out=weighted.left_out(rows.size) if points is None else None,
        )
        sums = solve(problem, options.method, on_gpu)
        if signed:
            sums, negative = sums[:, : -len(signed)].copy(), sums[:, -len(signed) :]
            sums[:, signed] = (sums[:, signed] - negative) / weighting.TILT
        return sums.reshape(queries.shape + (() if weights is None else tuple(np.shape(weights))[1:]))

    return run_on(options.device, (samples, points, weights), compute)
