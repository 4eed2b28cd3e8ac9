"""`GaussianMixture`."""

import math
import numbers
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from ..arrays import Array, Floats
from ..grid import Grid
from ..inputs import Rows, as_count, check_choice
from ..normals import Moments, Normals, constrained, floored, moments_of, shrunk
from ..progress import progress
from ..selectors.sample import Sample
from .base import Pool, shares_of
from .clusters import k_means
from .parametric import NormalDensity
from .supervised import greatest, normalised


class _Run(NamedTuple):
    normals: Normals
    bounds: list[float]  # the mean log-likelihood before each step
    converged: bool


class GaussianMixture(NormalDensity):
    """p(x) = Σ πₖ N(x; μₖ, Σₖ), fitted by EM from k-means.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical"}
    n_init : int
        How many starts to try. The likeliest fit is kept.
    max_iter : int
    tol : float
        EM stops when the mean log-likelihood changes by less.
    random_state : anything that `numpy.random.default_rng` takes

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, converged_, n_iter_, lower_bound_, lower_bounds_
        As in scikit-learn's `GaussianMixture`.
    """

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        n_init: int = 1,
        max_iter: int = 100,
        tol: float = 1e-3,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """For samples of shape (n, d), or (n,) in one dimension."""
        check_choice(self.covariance_type, "covariance_type", ("full", "tied", "diag", "spherical"))
        count, starts, _ = (as_count(getattr(self, name), name) for name in ("n_components", "n_init", "max_iter"))
        if not (isinstance(self.tol, numbers.Real) and float(self.tol) >= 0):
            raise ValueError(f"tol={self.tol!r} is out of range; pass a number of at least 0.")
        every = self._samples(X)
        rows, shares = shares_of(sample_weight, every)
        if rows.size < count:
            raise ValueError(f"n_components={count} exceeds the {rows.size} sample(s); lower it.")
        seeds = np.random.default_rng(self.random_state).integers(2**31, size=starts)
        best = max(
            (self._climb(rows, shares, self._start(rows, shares, seed)) for seed in seeds),
            key=lambda run: run.bounds[-1],
        )
        if not best.converged:
            message = f"EM did not converge in {self.max_iter} steps; raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._record(X, every)
        self.converged_, self.n_iter_ = best.converged, len(best.bounds)
        self.lower_bounds_, self.lower_bound_ = best.bounds, best.bounds[-1]
        return self._keep(best.normals)

    def _keep(self, normals: Normals) -> Self:
        def compact(matrices: Floats) -> Floats:
            shapes = {"tied": matrices[0], "diag": np.einsum("kii->ki", matrices), "spherical": matrices[:, 0, 0]}
            return np.array(shapes.get(self.covariance_type, matrices))

        roots = normals.for_kernel().whiteners.transpose(0, 2, 1)
        self.weights_, self.means_, self._covariances = normals
        self.covariances_, self.precisions_cholesky_ = compact(normals.covariances), compact(roots)
        self.precisions_ = compact(roots @ roots.transpose(0, 2, 1))
        d = self.means_.shape[1]
        free = {"full": d * (d + 1) / 2, "tied": d * (d + 1) / 2 / len(roots), "diag": d, "spherical": 1}
        self._parameter_count: int = round(len(roots) * (1 + d + free[self.covariance_type]) - 1)
        return self

    def _fit_class(self, X: Array, weights: Floats | None, pool: Pool) -> Self:
        self.set_params(n_components=min(self.n_components, len(X))).fit(X, sample_weight=weights)
        rows, shares = shares_of(weights, self._samples(X))
        moments = self._normals.expectation(rows, shares, diagonal=False)[1]
        return self._keep(self._maximised(moments, shrunk, pool.variances))

    def _start(self, rows: Rows, shares: Floats | None, seed: int) -> Normals:
        """The moments of k-means' clusters, on a subsample."""
        some = Sample(rows, shares).thinned(max(2**14, 64 * self.n_components * len(rows.low)))
        variances = moments_of(some.rows, some.weights).variances
        scales = np.sqrt(variances.mean() if self.covariance_type == "spherical" else variances)
        centres = k_means(some.rows, some.weights, self.n_components, seed, scales)
        members = cdist((some.rows.values - centres[0]) / scales, (centres - centres[0]) / scales).argmin(axis=1)
        return self._maximised(moments_of(some.rows, some.weights, members, self.n_components))

    def _maximised(
        self, moments: Moments, mend: Callable[[Floats, Floats], Floats] = floored, variances: Floats | None = None
    ) -> Normals:
        """A component that collapses keeps a floor under its covariance, and one that is left empty keeps its place."""
        variances = moments.variances if variances is None else variances
        variances = np.full_like(variances, variances.mean()) if self.covariance_type == "spherical" else variances
        covariances = [mend(covariance, variances) for covariance in constrained(moments, self.covariance_type)]
        return Normals(moments.totals / moments.totals.sum(), moments.means, np.array(covariances))

    def _climb(self, rows: Rows, shares: Floats | None, normals: Normals) -> _Run:
        bounds, diagonal = [-math.inf], self.covariance_type in ("diag", "spherical")
        with progress("EM") as advance:
            for _ in range(self.max_iter):
                bound, moments = normals.expectation(rows, shares, diagonal)
                normals = self._maximised(moments)
                bounds.append(bound)
                advance()
                if abs(bound - bounds[-2]) < self.tol:
                    return _Run(normals, bounds[1:], True)
        return _Run(normals, bounds[1:], False)

    @property
    def _normals(self) -> Normals:
        return Normals(self.weights_, self.means_, self._covariances)

    def predict_proba(self, X: ArrayLike | Grid) -> Floats:
        """Each component's responsibility, along a last axis."""
        points = self._queries(X)
        return normalised(self._normals.log_densities(points), log=False).T.reshape(*points.shape, -1)

    def predict(self, X: ArrayLike | Grid) -> Any:
        """The likeliest component."""
        points = self._queries(X)
        return greatest(self._normals.log_densities(points)).reshape(points.shape)

    def fit_predict(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """−2 log-likelihood + parameters · log n. Lower is better. A weight counts as that many observations."""
        deviance, count = self._deviance(X, sample_weight)
        return deviance + self._parameter_count * math.log(count)

    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """−2 log-likelihood + 2 · parameters."""
        return self._deviance(X, sample_weight)[0] + 2 * self._parameter_count

    def _deviance(self, X: Any, weights: Any) -> tuple[float, float]:
        mean = self.score(X, sample_weight=weights)
        count = float(len(X) if weights is None else np.sum(weights))
        return -2 * mean * count, count
