"""Chooses a bandwidth from the samples. Each rule finds the Gaussian's, which is then rescaled for the window."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkde_kernels.formulas import HYPERCUBE

from ..arrays import Floats, is_lazy
from ..blocks import Blocks, MappedBlocks
from ..domain import Domain, as_domain
from ..inputs import STREAMED_VALUES, Rows, as_rows, check_choice, is_streamed
from ..normals import moments_of, shrunk
from ..progress import progress
from ..sums.weights import Weighted, for_density
from ..windows import Shape, Window, as_window
from . import auto_line, auto_matrix, normal, plugin, validation
from .sample import FlatDataError, Sample, Width
from .summary import census_of, domain_of, on_summary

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
    window = as_window(kernel)
    if is_lazy(samples) or is_lazy(weights):
        from ..lazy.blocks import DaskBlocks

        blocks = DaskBlocks(samples, weights)
        census = census_for(rule, blocks, weight_type)
        domain = domain_of(blocks, census, bounds, period)
        return select_in_blocks(rule, blocks, window, weight_type, domain, census).compute()
    weighted = for_density(as_rows(samples, "samples", False), weights, False, streaming=bounds is None)
    return resolve(rule, weighted, window, weight_type, as_domain(bounds, period, weighted.samples))


def resolve(
    bandwidth: Any, weighted: Weighted, window: Window, weight_type: str = "importance", domain: Domain | None = None
) -> Any:
    """What the rule of that name chooses, or else `bandwidth` itself."""
    if not isinstance(bandwidth, str):
        return bandwidth
    if is_streamed(weighted.samples):
        return select_in_blocks(
            bandwidth, MappedBlocks(weighted.samples.values, weighted.given()), window, weight_type, domain
        )
    check_choice(bandwidth, "bandwidth", RULES)
    return _choose(bandwidth, window, Sample.of(weighted, weight_type, domain))


def census_for(bandwidth: Any, blocks: Blocks, weight_type: str) -> Any:
    return census_of(
        blocks, weight_type, with_moments=isinstance(bandwidth, str) and bandwidth in ("scott", "silverman", "normal")
    )


def select_in_blocks(
    rule: str, blocks: Blocks, window: Window, weight_type: str = "importance", domain: Any = None, census: Any = None
) -> Any:
    """The bandwidth, or with Dask a promise of it."""
    check_choice(rule, "bandwidth", RULES)
    census = census_for(rule, blocks, weight_type) if census is None else census
    rows = auto_matrix.SIZE_ROWS if rule == "auto" else STREAMED_VALUES // 2 // blocks.d
    return on_summary(blocks, census, functools.partial(_choose, rule, window), rows, weight_type, domain)


def _choose(rule: str, window: Window, sample: Sample) -> Any:
    sample.check_varied()
    with progress(f"bandwidth by {rule}") as advance:
        scales, shape = RULES[rule](replace(sample, advance=advance))
    if sample.stands_for and rule != "auto":  # That one carries its own result to the whole.
        scales = scales * (sample.size / sample.stands_for) ** (1 / (sample.d + 4))
        scales = np.maximum(scales, sample.steps) if rule.endswith("cv") else scales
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
