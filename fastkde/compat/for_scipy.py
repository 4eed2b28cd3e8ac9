"""`scipy.stats.gaussian_kde`, and a way to put it under seaborn and pandas."""

import contextlib
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.stats

from ..arrays import Floats
from ..bandwidth import Whitener
from ..sums.api import parzen
from .tolerance import rtol_for

_Original: Any = scipy.stats.gaussian_kde
_HOLDERS = ("scipy.stats", "seaborn._statistics", "seaborn._stats.density")  # pandas looks in the first at each call
_FEW_PAIRS = 2**13  # NumPy sums these before an engine is set up.


class gaussian_kde(_Original):  # type: ignore[misc]
    """`scipy.stats.gaussian_kde`, with `evaluate`, `pdf`, `logpdf` and `integrate_kde` on the fast engines."""

    def evaluate(self, points: Any) -> Any:
        columns = self._columns(points)
        return super().evaluate(points) if columns is None else _density(self, columns, self.cho_cov, log=False)

    __call__ = evaluate

    def logpdf(self, x: Any) -> Any:
        columns = self._columns(x)
        return super().logpdf(x) if columns is None else _density(self, columns, self.cho_cov, log=True)

    def integrate_kde(self, other: Any) -> Any:
        if other.d != self.d:
            return super().integrate_kde(other)
        root = np.linalg.cholesky((self.covariance + other.covariance).astype(np.float64))
        return _density(self, other.dataset, root, log=False) @ other.weights

    def marginal(self, dimensions: Any) -> gaussian_kde:
        marginal: gaussian_kde = super().marginal(dimensions)
        marginal.__class__ = gaussian_kde
        return marginal

    def _columns(self, points: Any) -> Floats | None:
        """None leaves to SciPy what it refuses, and what it does in extended precision."""
        columns = np.atleast_2d(np.asarray(points))
        columns = columns.T if columns.shape == (1, self.d) else columns
        if columns.dtype.kind not in "iuf" or max(columns.itemsize, self.covariance.itemsize) > 8:
            return None
        usual = columns.ndim == 2 and len(columns) == self.d and columns.size and np.isfinite(columns).all()
        return columns if usual else None


def _density(kde: Any, columns: Floats, root: Floats, log: bool) -> Any:
    """`root` is the lower Cholesky factor of the window's covariance."""
    samples, weights, inverse = kde.dataset, kde.weights, np.linalg.inv(root)
    pairs, log_determinant = len(weights) * columns.shape[1], -sum(map(math.log, np.abs(root.diagonal())))
    if pairs > _FEW_PAIRS:
        weights = None if (weights == weights[0]).all() else weights
        width: Any = Whitener(np.tril(inverse), log_determinant)
        return parzen(samples.T, columns.T, width, weights=weights, log=log, rtol=rtol_for(pairs))
    whitened = np.dot(inverse, np.subtract(columns[..., None], samples[:, None], dtype=float).reshape(len(root), -1))
    energies = np.einsum("ij,ij->j", whitened, whitened).reshape(-1, len(weights))
    if not weights.all():
        energies[:, weights == 0] = np.inf
    least = energies.min(axis=1, keepdims=True)
    logs = np.log(np.exp(0.5 * (least - energies)) @ weights) - 0.5 * least[:, 0]
    logs += log_determinant - len(root) / 2 * math.log(2 * math.pi)
    return logs if log else np.exp(logs)


@contextlib.contextmanager
def accelerate() -> Iterator[None]:
    """Within the block, `scipy.stats.gaussian_kde` is this class, for seaborn and pandas too, and in every thread."""
    before = {name: vars(sys.modules[name])["gaussian_kde"] for name in _HOLDERS if name in sys.modules}
    for name in before:
        vars(sys.modules[name])["gaussian_kde"] = gaussian_kde
    try:
        yield
    finally:
        for name in _HOLDERS:
            if name in sys.modules:  # If it was imported within the block, it took this class from SciPy.
                vars(sys.modules[name])["gaussian_kde"] = before.get(name, before["scipy.stats"])
