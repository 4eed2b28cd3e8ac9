"""`Gaussian`, `BayesianGaussian` and `Uniform`."""

import abc
import functools
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array, Floats, as_floats
from ..bandwidth import whitener
from ..covering import even_grid
from ..grid import Grid
from ..inputs import Rows, as_count, as_points, check_choice
from ..normals import Normals, constrained, floored, moments_of, shrunk
from ..sums.weights import for_density
from ..windows import WINDOWS
from .base import Density, Pool, shares_of


class NormalDensity(Density):
    """One Gaussian, or a mixture of them."""

    @property
    @abc.abstractmethod
    def _normals(self) -> Normals: ...

    def _density(self, points: Array | Grid, log: bool) -> Any:
        logs = self._normals.log_density(as_points(points, self.n_features_in_, False))
        with np.errstate(over="ignore"):
            return logs if log else np.exp(logs, out=logs)

    def grid(self, shape: Any = None) -> Grid:
        check_is_fitted(self)
        weights, means, covariances = self._normals
        margins = 5 * np.sqrt(np.einsum("kii->ki", covariances))
        return even_grid((means - margins)[weights > 0], (means + margins)[weights > 0], shape)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draws of shape (n_samples, d). `random_state` is anything that `numpy.random.default_rng` takes."""
        check_is_fitted(self)
        return self._normals.draw(as_count(n_samples, "n_samples", 0), np.random.default_rng(random_state))


class Gaussian(NormalDensity):
    """The maximum-likelihood normal density.

    Parameters
    ----------
    covariance_type : {"full", "diag", "spherical"}

    Attributes
    ----------
    mean_ : array of shape (d,)
    covariance_ : array of shape (d, d), with divisor n
        If it is singular, the density adds 1e-10 of each variance to it.
    """

    def __init__(self, covariance_type: str = "full") -> None:
        self.covariance_type = covariance_type

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """For samples of shape (n, d), or (n,) in one dimension."""
        check_choice(self.covariance_type, "covariance_type", ("full", "diag", "spherical"))
        rows = self._samples(X)
        moments = moments_of(*shares_of(sample_weight, rows))
        self._record(X, rows)
        self.mean_, self.covariance_ = moments.means[0], constrained(moments, self.covariance_type)[0]
        self._covariance = floored(self.covariance_, moments.variances)
        return self

    def _fit_class(self, X: Array, weights: Floats | None, pool: Pool) -> Self:
        self.fit(X, sample_weight=weights)
        self.covariance_ = self._covariance = shrunk(self.covariance_, pool.variances)
        return self

    @property
    def _normals(self) -> Normals:
        return Normals(np.ones(1), self.mean_[None], self._covariance[None])


class BayesianGaussian(NormalDensity):
    """A normal with a known covariance, and a normal prior on its mean. Its density is the predictive one.

    Parameters
    ----------
    covariance, prior_covariance : number, or array-like of shape (d,) or (d, d)
        A number stands for that multiple of I, and a vector for a diagonal.
    prior_mean : number, or array-like of shape (d,)

    Attributes
    ----------
    posterior_mean_ : array of shape (d,), the Bayes estimate of the mean under squared loss
    posterior_covariance_ : array of shape (d, d)
    n_samples_seen_ : float, the total weight
    """

    _per_axis = ("covariance", "prior_mean", "prior_covariance")

    def __init__(self, covariance: ArrayLike, prior_mean: ArrayLike, prior_covariance: ArrayLike) -> None:
        self.covariance = covariance
        self.prior_mean = prior_mean
        self.prior_covariance = prior_covariance

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Start from the prior. A weight counts as that many observations."""
        rows = self._samples([X] if np.isscalar(X) else X)
        d, prior_mean = len(rows.low), as_floats(self.prior_mean, "prior_mean")
        if prior_mean.shape not in ((), (d,)):
            raise ValueError(f"prior_mean has shape {prior_mean.shape}; pass a number, or {d} of them.")
        known, prior = (as_covariance(getattr(self, name), name, d) for name in ("covariance", "prior_covariance"))
        count, mean = _count_and_mean(rows, sample_weight)
        self._record(X, rows)
        self._settings = known, np.broadcast_to(prior_mean, d).copy(), prior
        return self._learn(count, mean)

    def partial_fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from more samples. Any sequence of calls equals one `fit` to them all."""
        if not hasattr(self, "posterior_mean_"):
            return self.fit(X, sample_weight=sample_weight)
        rows = self._queries(X)
        assert isinstance(rows, Rows)
        count, mean = _count_and_mean(rows, sample_weight)
        total = self.n_samples_seen_ + count
        return self._learn(total, self._sample_mean + (mean - self._sample_mean) * (count / total))

    def _learn(self, count: float, mean: Floats) -> Self:
        """These forms subtract no covariances, so they hold for a vague prior and for a sharp one."""
        known, prior_mean, prior = self._settings
        trust_in_prior = np.linalg.solve(prior + known / count, known / count).T
        covariance = trust_in_prior @ prior
        self.n_samples_seen_: float = count
        self._sample_mean: Floats = mean
        self.posterior_mean_ = mean + trust_in_prior @ (prior_mean - mean)
        self.posterior_covariance_ = (covariance + covariance.T) / 2
        return self

    def _fit_class(self, X: Array, weights: Floats | None, pool: Pool) -> Self:
        return self.fit(X, sample_weight=weights)

    @property
    def _normals(self) -> Normals:
        return Normals(np.ones(1), self.posterior_mean_[None], (self._settings[0] + self.posterior_covariance_)[None])


def _count_and_mean(rows: Rows, sample_weight: Any) -> tuple[float, Floats]:
    weighted = for_density(rows, sample_weight, False)
    moments = moments_of(weighted.samples, weighted.given())
    return float(moments.totals[0]), moments.means[0]


def as_covariance(value: Any, name: str, d: int) -> Floats:
    given = as_floats(value, name)
    matrix = np.diag(np.broadcast_to(given, d)) if given.shape in ((), (d,)) else given.copy()
    try:
        whitener(matrix.reshape(d, d), d, WINDOWS["gaussian"])
    except ValueError as error:
        raise ValueError(f"{name} must be a positive number, or a positive definite {d}×{d} matrix.") from error
    return matrix.reshape(d, d)


class Uniform(Density):
    """The maximum-likelihood uniform density: constant on the smallest box that holds the samples, edges included.

    Attributes
    ----------
    low_, high_ : arrays of shape (d,)
    """

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """For samples of shape (n, d), or (n,) in one dimension. Weights matter only where they are 0."""
        rows = self._samples(X)
        _, low, high = shares_of(sample_weight, rows)[0]
        if (low == high).any():
            raise ValueError(f"X has 1 sample value alone in column {(low == high).argmax()}; drop that column.")
        self._record(X, rows)
        self.low_, self.high_ = low, high
        return self

    def _fit_class(self, X: Array, weights: Floats | None, pool: Pool) -> Self:
        """A side of no length gets that of a uniform with the pooled variance."""
        low, high = X.min(axis=0), X.max(axis=0)
        margins = (low == high) * np.sqrt(3 * pool.variances)
        return self.fit(np.array([low - margins, high + margins]))

    def _density(self, points: Array | Grid, log: bool) -> Any:
        queries = as_points(points, self.n_features_in_, False)
        columns = np.ix_(*queries.axes) if isinstance(queries, Grid) else queries.values.T
        sides = ((x >= low) & (x <= high) for x, low, high in zip(columns, self.low_, self.high_, strict=True))
        inside, height = functools.reduce(np.logical_and, sides), -np.log(self.high_ - self.low_).sum()
        return np.where(inside, height, -np.inf) if log else inside * np.exp(height)

    def grid(self, shape: Any = None) -> Grid:
        check_is_fitted(self)
        margins = (self.high_ - self.low_) / 10
        return even_grid((self.low_ - margins)[None], (self.high_ + margins)[None], shape)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draws of shape (n_samples, d). `random_state` is anything that `numpy.random.default_rng` takes."""
        check_is_fitted(self)
        shape = as_count(n_samples, "n_samples", 0), len(self.low_)
        return np.random.default_rng(random_state).uniform(self.low_, self.high_, shape)
