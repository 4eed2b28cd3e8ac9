"""Chooses a bandwidth from the samples. Each rule finds the Gaussian's, which is then rescaled for the window."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkde_kernels.formulas import HYPERCUBE

from ..arrays import Floats
from ..domain import Domain, as_domain
from ..inputs import Rows, as_rows, check_choice
from ..normals import moments_of, shrunk
from ..progress import progress
from ..sums.weights import Weighted, for_density
from ..windows import Shape, Window, as_window
from . import auto_line, auto_matrix, normal, plugin, validation
from .sample import FlatDataError, Sample, Width

RULES: dict[str, Callable[[Sample], Width]] = {
    "auto": lambda sample: (auto_line if sample.d == 1 else auto_matrix).select(sample),
    "scott": normal.scott,
    "silverman": normal.silverman,
    "normal": normal.reference,
    "sj": plugin.sheather_jones,
    "plugin": plugin.two_stage,
    "lscv": validation.least_squares,
    "mlcv": validation.likelihood,
}


def select_bandwidth(
    samples: ArrayLike,
    rule: str = "auto",
    *,
    kernel: str | Shape = "gaussian",
    weights: ArrayLike | None = None,
    weight_type: str = "importance",
    bounds: Any = None,
    period: Any = None,
) -> Any:
    """The bandwidth that a rule chooses: h in one dimension, and otherwise H.

    Parameters
    ----------
    samples : array-like of shape (n, d), or (n,) in one dimension
    rule : {"auto", "scott", "silverman", "normal", "sj", "plugin", "lscv", "mlcv"}
        "sj" serves one dimension, and "plugin" up to three.
    kernel : str or callable
        The result is scaled so that every window smooths as much as the Gaussian would.
    weights : array-like of shape (n,), optional
    weight_type : {"importance", "counts"}
        Importance weights count as Kish's effective size, (Σw)² / Σw². Counts stand for repeated rows.
    bounds, period
        As for `KDE`.

    Returns
    -------
    float, or float64 array of shape (d, d)
    """
    check_choice(rule, "rule", RULES)
    window, weighted = as_window(kernel), for_density(as_rows(samples, "samples", False), weights, False)
    return resolve(rule, weighted, window, weight_type, as_domain(bounds, period, weighted.samples))


def resolve(
    bandwidth: Any, weighted: Weighted, window: Window, weight_type: str = "importance", domain: Domain | None = None
) -> Any:
    """What the rule of that name chooses, or else `bandwidth` itself."""
    if not isinstance(bandwidth, str):
        return bandwidth
    check_choice(bandwidth, "bandwidth", RULES)
    with progress(f"bandwidth by {bandwidth}") as advance:
        sample = Sample.of(weighted, weight_type, domain, advance)
        sample.check_varied()
        scales, shape = RULES[bandwidth](sample)
    if sample.d == 1:
        return float(scales[0] / window.deviation(1) * np.sqrt(shape[0, 0]))
    return _for_window(Width(scales, shape), window)


def select_leniently(
    rule: Any, rows: Rows, weights: Floats | None, window: Window, variances: Floats | None = None
) -> Floats:
    """H, in one dimension too. Flat data gets the normal rule, on its covariance shrunk towards `variances`."""
    try:
        width = resolve(rule, for_density(rows, weights, False), window)
        return np.asarray(width if np.ndim(width) else [[width**2]])
    except FlatDataError:
        moments, d = moments_of(rows, weights), len(rows.low)
    covariance = shrunk(moments.covariances[0], moments.variances if variances is None else variances)
    size = Sample(rows, None if weights is None else weights / weights.sum()).size
    return _for_window(Width(np.full(d, normal.normal_factor(size, d)), covariance), window)


def _for_window(width: Width, window: Window) -> Floats:
    d, shape = len(width.scales), width.shape
    scales = width.scales / window.deviation(d)
    if window.code == HYPERCUBE:  # The cube keeps the volume of the tilted window, and stands upright.
        widths = np.sqrt(shape.diagonal())
        shrink = np.exp(np.linalg.slogdet(shape / widths / widths[:, None])[1] / d)
        shape = np.diag(shape.diagonal() * shrink)
    return np.asarray((shape + shape.T) / 2 * np.outer(scales, scales))
