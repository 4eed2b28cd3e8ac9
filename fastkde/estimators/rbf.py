"""`RBFRegression`."""

import functools
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastkde_kernels.formulas import HYPERCUBE

from .. import threads
from ..arrays import Floats, in_blocks
from ..bandwidth import whitener
from ..grid import Grid
from ..inputs import Rows, as_count, as_rows, check_result_fits, rows_of, spaced_indices
from ..neighbors.api import kth_distance
from ..selectors import select_leniently
from ..windows import Shape, UserWindow, Window, as_window
from .clusters import k_means
from .supervised import Regressor, on_columns, varying_columns

_FAR = 100  # ranges of y
_BLOCK_VALUES = 2**16  # of the basis at a time


class _Basis(NamedTuple):
    centres: Floats
    matrix: Floats
    window: Window
    normalize: bool

    def at(self, points: Floats) -> Floats:
        """A row of zeros where no window reaches."""
        queries, centres = ((rows - self.centres[0]) @ self.matrix.T for rows in (points, self.centres))
        logs = self.window.log_shape(
            cdist(centres, queries, "chebyshev" if self.window.code == HYPERCUBE else "euclidean").T
        )
        if not self.normalize:
            return np.exp(logs, out=logs)
        logs -= np.maximum(logs.max(axis=1, keepdims=True), -1e300)
        np.exp(logs, out=logs)
        logs *= 1 / np.maximum(logs.sum(axis=1, keepdims=True), 1)
        return logs

    @property
    def block(self) -> int:
        return max(256, _BLOCK_VALUES // len(self.centres))

    def run(self, function: Callable[[slice], Floats], count: int) -> list[Floats]:
        """On a share of the rows for each thread. A user's window need not be thread-safe."""
        return threads.run(
            function, threads.shares(count, count if isinstance(self.window, UserWindow) else 8 * self.block)
        )

    def least_squares(self, x: Floats, y: Floats, weights: Floats | None, alpha: float) -> tuple[Floats, float]:
        """The coefficients, and the degrees of freedom that they take."""

        def normal_equations(share: slice) -> Floats:
            total = np.zeros((len(self.centres), len(self.centres) + y.shape[1]))
            for start in range(share.start, share.stop, self.block):
                rows = slice(start, min(start + self.block, share.stop))
                basis = self.at(x[rows])
                weighted = basis.T if weights is None else basis.T * weights[rows]
                total += np.hstack([weighted @ basis, weighted @ y[rows]])
            return total

        gram, right = np.hsplit(functools.reduce(np.add, self.run(normal_equations, len(x))), [len(self.centres)])
        values, vectors = np.linalg.eigh(gram)
        ridged = values + alpha * gram.diagonal().mean()
        inverse = np.divide(1, ridged, out=np.zeros_like(ridged), where=ridged > 1e-15 * values[-1])
        return vectors * inverse @ (vectors.T @ right), float(values @ inverse)


class RBFRegression(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Regressor):  # type: ignore[misc]
    """Least squares on the basis hⱼ(x) = D(‖x − ξⱼ‖/λ) / Σₖ D(‖x − ξₖ‖/λ).

    Parameters
    ----------
    n_centers : int, or array-like of shape (M, d) or (M,)
        How many centres ξ to find by k-means, or the centres themselves.
    bandwidth : as for `parzen`
        λ. "auto" takes the multiple of the centres' spacing with the best generalised cross-validation score.
    kernel : as for `parzen`
    normalize : bool
        Whether to divide by the sum. Without that, the fit falls to 0 away from the centres.
    alpha : float
        The ridge, relative to the mean diagonal of the Gram matrix.

    Attributes
    ----------
    centers_ : array of shape (M, d)
    bandwidth_ : λ, or the vector or matrix that stands for it
    coef_ : array of shape (M,), or (outputs, M)
    """

    centers_: Floats
    coef_: Floats
    _settings: tuple[Floats, str | Shape, bool]

    def __init__(
        self,
        n_centers: int | ArrayLike = 50,
        bandwidth: ArrayLike | str = "auto",
        kernel: str | Shape = "gaussian",
        normalize: bool = True,
        alpha: float = 1e-8,
    ) -> None:
        self.n_centers = n_centers
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.normalize = normalize
        self.alpha = alpha

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """For X of shape (n, d) or (n,), and y of shape (n,) or (n, outputs)."""
        window = as_window(self.kernel)
        if not (isinstance(self.alpha, numbers.Real) and 0 <= float(self.alpha) < math.inf):
            raise ValueError(f"alpha={self.alpha!r} is out of range; pass a number of at least 0.")
        rows, targets, weights, flat = self._training(X, y, sample_weight)
        d, columns = len(rows.low), varying_columns(rows)
        # A basis that sums to 1 holds any constant exactly, so the ridge need not shrink a large offset.
        middles = targets.low / 2 + targets.high / 2
        offsets = middles * (np.abs(middles) > _FAR * (targets.high - targets.low)) * bool(self.normalize)
        targets = targets._replace(values=targets.values - offsets)
        if np.ndim(self.n_centers):
            centres = as_rows(self.n_centers, "n_centers", False, d).values.astype(np.float64)
        else:
            centres = k_means(rows, weights, as_count(self.n_centers, "n_centers"), seed=0)
        check_result_fits(len(centres) ** 2 * 4)
        used, width = np.isin(np.arange(d), columns), self.bandwidth
        if isinstance(width, str) and width == "auto":
            width = self._best_width(_Basis(centres, np.eye(d) * used, window, self.normalize), rows, targets, weights)
        elif isinstance(width, str):
            width = np.eye(d)
            width[np.ix_(columns, columns)] = select_leniently(
                self.bandwidth, on_columns(rows, columns), weights, window
            )
        basis = _Basis(centres, whitener(width, d, window).matrix * used, window, self.normalize)
        coefficients = basis.least_squares(rows.values, targets.values, weights, self.alpha)[0].T + offsets[:, None]
        self._record(X, rows)
        self.centers_, self.coef_ = centres, coefficients[0] if flat else coefficients
        self.bandwidth_ = np.array(width, np.float64)[()]
        self._flat_target, self._n_features_out = flat, len(centres)
        self._settings = basis.matrix, self.kernel, bool(self.normalize)
        return self

    def _best_width(self, basis: _Basis, rows: Rows, targets: Rows, weights: Floats | None) -> float:
        distinct, d = np.unique(basis.centres @ basis.matrix, axis=0), len(rows.low)
        spacing = np.median(kth_distance(distinct, None, 1)) if len(distinct) > 1 else np.max(rows.high - rows.low) or 1
        some = spaced_indices(rows.size, max(2000, 20 * len(distinct)))
        x, y, shares = rows.values[some], targets.values[some], None if weights is None else weights[some]

        def score(width: float) -> float:
            trial = basis._replace(matrix=basis.matrix / width)
            coefficients, freedom = trial.least_squares(x, y, shares, self.alpha)
            errors = in_blocks(len(x), trial.block, lambda block: trial.at(x[block]) @ coefficients - y[block])
            return float(np.average((errors**2).sum(axis=1), weights=shares)) / max(1 - freedom / len(x), 1e-9) ** 2

        widths = spacing / basis.window.deviation(d) * 2 ** np.arange(-1, 3.1, 0.5)
        # With nearly as many centres as samples, every width interpolates and the score says nothing.
        return float(widths[2] if 2 * len(distinct) > len(np.unique(x, axis=0)) else min(widths, key=score))

    def _through_basis(self, X: Any, outputs: int, use: Callable[[Floats], Floats]) -> tuple[Floats, Rows | Grid]:
        points, (matrix, kernel, normalize) = self._queries(X), self._settings
        check_result_fits(points.size * outputs)
        basis, result = _Basis(self.centers_, matrix, as_window(kernel), normalize), np.empty((points.size, outputs))

        def fill(share: slice) -> Floats:
            for start in range(share.start, share.stop, basis.block):
                rows = slice(start, min(start + basis.block, share.stop))
                result[rows] = use(basis.at(rows_of(points, rows).values))
            return result

        basis.run(fill, points.size)
        return result, points

    def transform(self, X: ArrayLike | Grid) -> Floats:
        """The basis, with a last axis of length M."""
        basis, points = self._through_basis(X, getattr(self, "_n_features_out", 0), lambda basis: basis)
        return basis.reshape(*points.shape, -1)

    def predict(self, X: ArrayLike | Grid) -> Floats:
        """The fit at points or on a `Grid`. With `normalize` it is NaN, with a warning, where no window reaches."""

        def combine(basis: Floats) -> Floats:
            reached = basis.any(axis=1, keepdims=True) | (not self._settings[2])
            return np.where(reached, basis @ np.atleast_2d(self.coef_).T, np.nan)

        values, points = self._through_basis(X, len(np.atleast_2d(getattr(self, "coef_", 0))), combine)
        self._warn_of_empty(values)
        return self._shaped(values, points)
