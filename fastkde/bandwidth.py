"""Turns a bandwidth into the linear map that makes the window round and of unit size."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastkde_kernels.formulas import GAUSSIAN, HYPERCUBE

from .arrays import Floats, as_floats
from .windows import Window

_SMALLEST = 1e-300


class Whitener(NamedTuple):
    matrix: Floats  # W, with WᵀW = H⁻¹
    log_determinant: float  # of W


def whitener(bandwidth: Any, d: int, window: Window) -> Whitener:
    """For a number h, a vector of d of them, or a matrix H."""
    if isinstance(bandwidth, Whitener):
        return bandwidth
    values = as_floats(bandwidth, "bandwidth")
    if values.shape == (d, d):
        return _matrix_whitener(values, window)
    if values.shape not in ((), (d,)):
        raise ValueError(f"bandwidth has shape {values.shape}; pass a number, {d} number(s) or a {d}×{d} matrix.")
    if values.min() < _SMALLEST:
        raise ValueError(f"bandwidth must be positive, and at least {_SMALLEST}; got {bandwidth!r}.")
    return Whitener(np.eye(d) / values, -float(np.log(values).sum()) * (d // values.size))


def _matrix_whitener(matrix: Floats, window: Window) -> Whitener:
    refusal = "bandwidth is a matrix that is not symmetric and positive definite; pass a covariance of full rank."
    if matrix.diagonal().min() <= 0:
        raise ValueError(refusal)
    # Factorising the correlations keeps every digit when the variables' units differ widely.
    scales = np.sqrt(matrix.diagonal())
    correlation = matrix / scales / scales[:, None]
    np.fill_diagonal(correlation, 1.0)
    if np.abs(correlation - correlation.T).max() > 1e-6:
        raise ValueError(refusal)
    correlation = (correlation + correlation.T) / 2
    if np.linalg.eigvalsh(correlation)[0] < len(matrix) * 2.0**-50:
        raise ValueError(refusal)
    inverse = np.tril(np.linalg.inv(np.linalg.cholesky(correlation))) / scales
    log_determinant = math.fsum(np.log(inverse.diagonal()))
    if window.code == HYPERCUBE and not is_diagonal(inverse):
        # A cube is not round, so it needs the symmetric root: the triangular one less its rotation.
        left, _, right = np.linalg.svd(inverse)
        inverse = (left @ right).T @ inverse
    return Whitener(inverse, log_determinant)


def root_of(matrix: Floats) -> tuple[Floats, Floats]:
    """From a whitener: a root R of H = RRᵀ, and √Hⱼⱼ."""
    scales = np.abs(matrix).max(axis=0)  # Inverting at unit scale keeps every digit.
    root = np.linalg.inv(matrix / scales) / scales[:, None]
    return root, np.hypot.reduce(root, axis=1, initial=0.0)


def axis_scales(bandwidth: Any, d: int, window: Window) -> tuple[Floats, Floats]:
    """Along each axis: the window's standard deviation, and the distance beyond which it has next to no mass."""
    root, widths = root_of(whitener(bandwidth, d, window).matrix)
    deviations = widths * window.deviation(d)
    if window.code == HYPERCUBE:
        return deviations, np.abs(root).sum(axis=1) / 2
    return deviations, widths if window.compact else deviations * (4 if window.code == GAUSSIAN else 7)


def is_diagonal(matrix: Floats) -> bool:
    return bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()))
