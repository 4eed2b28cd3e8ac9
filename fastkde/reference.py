"""The estimates in plain NumPy, straight from their definitions: slow, and short enough to check by eye.

Nothing here shares a formula or a constant with the fast code, and the input is not checked. Only a bandwidth
given by name comes from the library.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .grid import Grid
from .selectors import select_bandwidth

Floats = NDArray[np.float64]
Kernel = str | Callable[[Any], Any]

_COMPACT: dict[str, Callable[[Any], Any]] = {
    "hypercube": np.ones_like,
    "tophat": np.ones_like,
    "epanechnikov": lambda r: 1 - r**2,
    "biweight": lambda r: (1 - r**2) ** 2,
    "triweight": lambda r: (1 - r**2) ** 3,
    "triangular": lambda r: 1 - r,
    "tricube": lambda r: (1 - r**3) ** 3,
    "cosine": lambda r: np.sin(np.pi * (1 - r) / 2),
}
_POWERS = {  # (a, b) for the windows (1 − r^a)^b
    "tophat": (1, 0),
    "epanechnikov": (2, 1),
    "biweight": (2, 2),
    "triweight": (2, 3),
    "triangular": (1, 1),
    "tricube": (3, 3),
}
_ORDERS = {"euclidean": 2, "manhattan": 1, "chebyshev": math.inf}


def _rows(values: ArrayLike) -> Floats:
    array = np.atleast_1d(np.asarray(values, dtype=np.float64))
    return array.reshape(len(array), -1)


def _differences(x: Floats, points: Any) -> Iterator[tuple[Floats, Any]]:
    """For each query, its differences from the samples that count, and the index that picks those samples."""
    if points is None:
        for i in range(len(x)):
            others = np.arange(len(x)) != i
            yield x[i] - x[others], others
        return
    if isinstance(points, Grid):
        points = np.stack(np.meshgrid(*points.axes, indexing="ij"), axis=-1).reshape(-1, x.shape[1])
    for point in _rows(points):
        yield point - x, slice(None)


def _shaped(values: list[Any], points: Any) -> Floats:
    result = np.array(values, dtype=np.float64)
    return result.reshape(points.shape + result.shape[1:]) if isinstance(points, Grid) else result


def _root(bandwidth: ArrayLike, d: int, kernel: Kernel) -> Floats:
    """A matrix R with RRᵀ = H. It is the symmetric one where that matters."""
    h = np.asarray(bandwidth, dtype=np.float64)
    if h.ndim < 2:
        return np.diag(np.broadcast_to(h, d))
    if kernel != "hypercube":
        return np.asarray(np.linalg.cholesky(h), dtype=np.float64)
    values, vectors = np.linalg.eigh(h)
    return np.asarray(vectors * np.sqrt(values) @ vectors.T)


def _log_window(kernel: Kernel, root: Floats, differences: Floats) -> Any:
    diagonal = not (root - np.diag(root.diagonal())).any()
    u = differences / root.diagonal() if diagonal else np.linalg.solve(root, differences.T).T
    square = (u**2).sum(axis=1)
    r = 2 * np.abs(u).max(axis=1) if kernel == "hypercube" else np.sqrt(square)
    if kernel == "gaussian":
        return -square / 2
    if kernel == "exponential":
        return -r
    with np.errstate(divide="ignore"):
        return np.log(kernel(r) if callable(kernel) else np.where(r <= 1, _COMPACT[kernel](np.minimum(r, 1)), 0))


def _log_ball(order: float, d: int) -> float:
    return d * math.log(2 * math.gamma(1 + 1 / order)) - math.lgamma(1 + d / order)


def _log_integral(kernel: Kernel, d: int) -> float:
    """log ∫ K(u) du."""
    if kernel == "gaussian":
        return d / 2 * math.log(2 * math.pi)
    if kernel == "hypercube":
        return 0.0
    if kernel == "exponential":
        return _log_ball(2, d) + math.lgamma(d + 1)
    if isinstance(kernel, str) and kernel in _POWERS:
        a, b = _POWERS[kernel]
        return _log_ball(2, d) + sum(math.log(j / (j + d / a)) for j in range(1, b + 1))
    from scipy.integrate import quad

    shape = kernel if callable(kernel) else lambda r: _COMPACT["cosine"](np.minimum(r, 1))
    parts = [
        quad(lambda r: shape(np.array([r]))[0] * d * r ** (d - 1), a, b, epsabs=0, epsrel=1e-13, limit=500)[0]
        for a, b in ((0, 1), (1, math.inf))
    ]
    return _log_ball(2, d) + math.log(sum(parts))


def kernel_sum(
    samples: ArrayLike,
    points: Any,
    bandwidth: ArrayLike,
    *,
    kernel: Kernel = "gaussian",
    weights: ArrayLike | None = None,
) -> Floats:
    """Σ wᵢ K(x − xᵢ), with K(0) = 1."""
    x = _rows(samples)
    w = np.ones(len(x)) if weights is None else np.asarray(weights, dtype=np.float64)
    root = _root(bandwidth, x.shape[1], kernel)
    peak = _log_window(kernel, root, np.zeros((1, x.shape[1])))
    sums = [np.exp(_log_window(kernel, root, gaps) - peak) @ w[used] for gaps, used in _differences(x, points)]
    return _shaped(sums, points)


def parzen(
    samples: ArrayLike,
    points: Any,
    bandwidth: ArrayLike = "auto",
    *,
    kernel: Kernel = "gaussian",
    weights: ArrayLike | None = None,
    log: bool = False,
) -> Floats:
    """Σ wᵢ φ(H^(−1/2)(x − xᵢ)) / √det H, with the weights normalised to sum 1."""
    x = _rows(samples)
    n, d = x.shape
    w = np.ones(n) if weights is None else np.asarray(weights, dtype=np.float64)
    if isinstance(bandwidth, str):
        bandwidth = select_bandwidth(x, bandwidth, kernel=kernel, weights=weights)
    root = _root(bandwidth, d, kernel)
    logs = []
    with np.errstate(divide="ignore"):
        for gaps, used in _differences(x, points):
            terms = _log_window(kernel, root, gaps) + np.log(w[used] / w[used].sum())
            top = terms.max()
            logs.append(top + np.log(np.exp(terms - top).sum()) if top > -math.inf else top)
    log_determinant = math.fsum(np.log(np.abs(np.linalg.qr(root.T)[1].diagonal())))
    result = _shaped(logs, points) - _log_integral(kernel, d) - log_determinant
    return np.asarray(result if log else np.exp(result))


def kth_distance(samples: ArrayLike, points: Any, k: int, *, metric: str = "euclidean") -> Floats:
    """The distance from each point to its k-th nearest sample."""
    distances = (np.linalg.norm(gaps, _ORDERS[metric], axis=1) for gaps, _ in _differences(_rows(samples), points))
    return _shaped([np.partition(r, k - 1)[k - 1] for r in distances], points)


def knn_density(
    samples: ArrayLike, points: Any, k: int | None = None, *, metric: str = "euclidean", log: bool = False
) -> Floats:
    """k / (n · V(r_k)). Where r_k is 0 or reaches a repeated row, the ball ends midway to the next distance."""
    x = _rows(samples)
    k, d = k or math.isqrt(len(x)), x.shape[1]
    logs = []
    for gaps, used in _differences(x, points):
        r = np.linalg.norm(gaps, _ORDERS[metric], axis=1)
        count, radius = k, np.partition(r, k - 1)[k - 1]
        on_edge = x[used][r == radius]
        if radius == 0 or len(np.unique(on_edge, axis=0)) < len(on_edge):
            count = int((r <= radius).sum())
            radius = (radius + r[r > radius].min()) / 2 if count < len(r) else radius
        logs.append(math.log(count / len(r)) - _log_ball(_ORDERS[metric], d) - d * math.log(radius))
    result = _shaped(logs, points)
    return result if log else np.exp(result)


def local_polynomial(
    samples: ArrayLike,
    values: ArrayLike,
    points: Any,
    bandwidth: ArrayLike = 1.0,
    *,
    kernel: Kernel = "gaussian",
    degree: int = 1,
    span: float | None = None,
    structure: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Floats:
    """At each point, the constant term of the weighted least-squares polynomial about it. No fit may be singular."""
    x, y = _rows(samples), np.asarray(values, dtype=np.float64)
    w = np.ones(len(x)) if weights is None else np.asarray(weights, dtype=np.float64)
    d, fits = x.shape[1], []
    terms = [list(axes) for k in range(degree + 1) for axes in itertools.combinations_with_replacement(range(d), k)]
    for gaps, used in _differences(x, points):
        seen = gaps
        if structure is not None:
            seen = np.sqrt(np.maximum((gaps @ np.asarray(structure) * gaps).sum(axis=1, keepdims=True), 0))
        width = bandwidth if span is None else np.sort(np.linalg.norm(seen, axis=1))[int(span * len(x) + 1e-5) - 1]
        logs = _log_window(kernel, _root(width, seen.shape[1], kernel), seen)
        roots = np.sqrt(w[used] * np.exp(logs - logs.max()))
        design = np.column_stack([gaps[:, axes].prod(axis=1) for axes in terms])
        fits.append(np.linalg.pinv(design * roots[:, None])[0] * roots @ y[used])
    return _shaped(fits, points)


def radial_basis(
    points: Any, centres: ArrayLike, bandwidth: ArrayLike, *, kernel: Kernel = "gaussian", normalize: bool = True
) -> Floats:
    """K(x − ξⱼ) for each point and centre, divided if asked by its sum over the centres."""
    basis = kernel_sum(centres, points, bandwidth, kernel=kernel, weights=np.eye(len(_rows(centres))))
    return basis / basis.sum(axis=-1, keepdims=True) if normalize else basis


def posterior(
    samples: ArrayLike, labels: ArrayLike, points: Any, bandwidth: ArrayLike, *, kernel: Kernel = "gaussian"
) -> Floats:
    """P(j | x), from a Parzen estimate of each class and its share of the samples."""
    members = np.asarray(labels)[:, None] == np.unique(labels)
    sums = kernel_sum(samples, points, bandwidth, kernel=kernel, weights=members)
    return np.asarray(sums / sums.sum(axis=-1, keepdims=True))
