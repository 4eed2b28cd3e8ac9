"""Plug-in rules, which estimate ψᵣ = ∫ f⁽ʳ⁾ f with a pilot bandwidth and minimise the asymptotic error."""

import itertools
import math

import numpy as np
from numpy.polynomial.hermite_e import herme2poly

from ..arrays import Floats
from .normal import normal_factor
from .sample import Sample, Width

Axes = tuple[int, ...]  # a derivative, as the ascending axes along which it is taken
_RTOL = 1e-8
_ROOT_PI = math.sqrt(math.pi)
# In two dimensions, Hpi in R's ks sets its second pilot from other ψ₆ than the published ones. Agreeing needs the same.
_SIXTH_IN_KS = {
    (0,) * (6 - ones) + (1,) * ones: (0,) * (6 - read) + (1,) * read for ones, read in ((0, 0), (2, 1), (4, 1), (6, 2))
}


def _derivatives(d: int, order: int) -> list[Axes]:
    return list(itertools.combinations_with_replacement(range(d), order))


def _hermite(axes: Axes, d: int) -> dict[Axes, float]:
    """The monomials, with their coefficients, that a derivative of even order puts before the unit Gaussian."""
    factors = [enumerate(herme2poly(np.eye(axes.count(axis) + 1)[-1])) for axis in range(d)]
    terms = {}
    for chosen in itertools.product(*factors):
        if coefficient := math.prod(value for _, value in chosen):
            terms[tuple(axis for axis, (power, _) in enumerate(chosen) for _ in range(power))] = coefficient
    return terms


def _functionals(sample: Sample, scales: Floats, sphering: Floats, g: float, wanted: list[Axes]) -> dict[Axes, float]:
    """ψ of the sphered data, at the pilot bandwidth g."""
    polynomials = {axes: _hermite(axes, sample.d) for axes in wanted}
    moments = sorted({axes for terms in polynomials.values() for axes in terms if axes})
    sums = sample.pair_sums(scales, sphering / g, moments, _RTOL)
    density = np.exp(sums[:, 0] - np.linalg.slogdet(sphering)[1])
    sums[:, 0] = 1
    sums *= density[:, None]
    means = dict(zip([(), *moments], sample.mean(sums), strict=True))
    return {
        axes: float(sum(value * means[term] for term, value in terms.items())) / g ** len(axes)
        for axes, terms in polynomials.items()
    }


def _psi(sample: Sample, order: int, g: float) -> float:
    """In one dimension, and in units of the sample's scale."""
    return _functionals(sample, sample.scales(), np.ones((1, 1)), g, [(0,) * order])[(0,) * order]


def sheather_jones(sample: Sample) -> Width:
    """The largest root of h = (2√π n ψ₄(g(h)))^(−1/5). Tied data has spurious ones near 0."""
    from scipy.optimize import brentq

    if sample.d > 1:
        raise ValueError("bandwidth 'sj' serves one dimension; use 'plugin' or 'auto'.")
    n = sample.size
    pilot = 1.357 * (-_psi(sample, 4, 1.24 * n ** (-1 / 7)) / _psi(sample, 6, 1.23 * n ** (-1 / 9))) ** (1 / 7)

    def excess(h: float) -> float:
        return float((2 * _ROOT_PI * n * _psi(sample, 4, pilot * h ** (5 / 7)) / sample.others) ** -0.2 - h)

    h = 1.144 * n**-0.2
    step = 1.25 if (rising := excess(h) > 0) else 0.8
    # Folded data that is nearly uniform has no root, and is then smoothed as widely as its domain.
    longest = math.inf if sample.domain is None else (sample.domain.high - sample.domain.low)[0] / sample.scales()[0]
    while (excess(h * step) > 0) == rising:
        h *= step
        if pilot * h ** (5 / 7) > longest / 2 and rising:
            return Width(h * sample.scales(), np.ones((1, 1)))
    return Width(brentq(excess, h, h * step, xtol=1e-9 * h) * sample.scales(), np.ones((1, 1)))


def two_stage(sample: Sample) -> Width:
    if sample.d > 3:
        raise ValueError("bandwidth 'plugin' serves up to three dimensions; use 'auto'.")
    if sample.d > 1:
        return _matrix(sample)
    n = sample.size
    sixth = _psi(sample, 6, (2**5.5 / (7 * n)) ** (1 / 9))
    fourth = _psi(sample, 4, (-3 * math.sqrt(2 / math.pi) / (sixth * n)) ** (1 / 7))
    return Width((2 * _ROOT_PI * n * fourth) ** -0.2 * sample.scales(), np.ones((1, 1)))


def _at_zero(axes: Axes, d: int, variance: float = 1.0) -> float:
    """That derivative of a round normal density."""
    return float(_hermite(axes, d).get((), 0.0) / (2 * math.pi) ** (d / 2) / variance ** ((d + len(axes)) / 2))


def _pilot(order: int, higher: dict[Axes, float], d: int, n: float) -> float:
    """The one bandwidth that minimises the summed squared bias of all even ψ of this order (Duong and Hazelton)."""
    even = [axes for axes in _derivatives(d, order) if _at_zero(axes, d)]
    peaks = np.array([_at_zero(axes, d) for axes in even])
    biases = np.array([sum(higher[tuple(sorted((*axes, j, j)))] for j in range(d)) for axes in even])
    a, b, c = 2 * (order + d) * peaks @ peaks, (order + d - 2) * peaks @ biases, biases @ biases
    return float((n * (math.sqrt(b * b + 4 * a * c) - b) / (2 * a)) ** (-1 / (order + d + 2)))


def _matrix(sample: Sample) -> Width:
    from scipy.optimize import minimize

    d, n, scales = sample.d, sample.size, sample.deviations
    # A mirror image has the opposite correlation, so the window stands square to any wall.
    free = np.ones(d, bool) if sample.domain is None else ~sample.domain.walled
    coupled = np.outer(free, free) | np.eye(d, dtype=bool)
    # The pilots depend on which root spheres the data. This is the covariance's symmetric one, in units of `scales`.
    lower = np.linalg.cholesky(sample.correlation * coupled)
    left, _, right = np.linalg.svd(lower * (scales / scales.max())[:, None])
    root = lower @ (left @ right).T * coupled
    sphering = np.linalg.inv(root)
    psi = {axes: _at_zero(axes, d, 2.0) for axes in _derivatives(d, 8)}
    sixth = {axes: axes for axes in _derivatives(d, 6) if _at_zero(axes, d)}
    if d == 2 and sample.domain is None:
        sixth = _SIXTH_IN_KS
    psi = _functionals(sample, scales, sphering, _pilot(6, psi, d, n), list(sixth.values()))
    pilot = _pilot(4, {axes: psi[source] for axes, source in sixth.items()}, d, n)
    psi = _functionals(sample, scales, sphering, pilot, _derivatives(d, 4))
    curvature = np.array([psi[tuple(sorted(axes))] for axes in np.ndindex((d,) * 4)]).reshape(d * d, -1)
    entries, unit = np.tril(coupled), normal_factor(n, d)

    def factor(parameters: Floats) -> Floats:
        lower = np.zeros((d, d))
        lower[entries] = parameters
        return np.asarray(unit * (np.tril(lower, -1) + np.eye(d)) * np.exp(lower.diagonal()))

    def log_error(parameters: Floats) -> float:
        lower = factor(parameters)
        h = (lower @ lower.T).ravel()
        return math.log(1 / (n * (2 * _ROOT_PI) ** d * lower.diagonal().prod()) + h @ curvature @ h / 4)

    lower = root @ factor(minimize(log_error, np.zeros(entries.sum()), jac="3-point", tol=1e-8).x)
    return Width(scales, lower @ lower.T)
