"""The distribution function of correlated standard normals, at many points at once."""

import itertools
import math

import numpy as np
from scipy.special import ndtr

from ..arrays import Floats

_MOST_AXES = 5  # Beyond this, quasi-Monte Carlo is quicker than the recursion.


def normal_cdf(z: Floats, correlation: Floats, tolerance: float) -> Floats:
    """For `z` of shape (d, count).

    By Plackett's identity, the derivative by one correlation is that pair's density times the distribution function
    of the other variables given the pair. It is integrated from independence to `correlation`.
    """
    d = len(correlation)
    total = np.asarray(ndtr(z).prod(axis=0))
    pairs = [(i, j) for i, j in itertools.combinations(range(d), 2) if correlation[i, j]]
    if not pairs:
        return total
    if d > _MOST_AXES:
        from scipy.stats import multivariate_normal

        return np.atleast_1d(multivariate_normal(cov=correlation, seed=0).cdf(z.T))
    for share, weight in zip(*_quadrature(np.linalg.eigvalsh(correlation)[0], tolerance), strict=True):
        between = share * correlation + (1 - share) * np.eye(d)
        for i, j in pairs:
            rho, rest = between[i, j], [axis for axis in range(d) if axis not in (i, j)]
            term = np.exp(-0.5 * (z[i] ** 2 + (z[j] - rho * z[i]) ** 2 / (1 - rho * rho)))
            if rest:
                across = between[np.ix_([i, j], rest)]
                slopes = np.linalg.solve([[1, rho], [rho, 1]], across).T
                covariance = between[np.ix_(rest, rest)] - slopes @ across
                scales = np.sqrt(covariance.diagonal())[:, None]
                term *= normal_cdf((z[rest] - slopes @ z[[i, j]]) / scales, covariance / scales / scales.T, tolerance)
            total += term * (weight * correlation[i, j] / (2 * math.pi * math.sqrt(1 - rho * rho)))
    return total


def _quadrature(smallest: float, tolerance: float) -> tuple[Floats, Floats]:
    """On [0, 1], in panels that shrink towards the singularity just beyond 1, which the smallest eigenvalue places."""
    edges = np.r_[1 - 0.25 ** np.arange(max(1, math.ceil(math.log(smallest / 2, 0.25)))), 1]
    nodes, weights = np.polynomial.legendre.leggauss(math.ceil(-math.log(tolerance) / 2))
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()
