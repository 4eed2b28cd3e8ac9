"""Designs the weights that move a sample onto its nearest lattice nodes, and measures their error.

In units of the bandwidth, with K(u) = exp(−u²/2), nodes yⱼ and a slightly narrower Gaussian G,

    K(q − x) ≈ Σⱼ aⱼ(x) G(q − yⱼ).

The taps aⱼ are fitted by least squares as polynomials in x. For scattered queries G is split the same way once more.
The step is the longest at which the error along one axis is at most tolerance · (K + floor), at every distance.
A moment (x − q)ᵏ K is a sum of derivatives of K, so it needs only the same derivatives of the filter.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from ..arrays import Array, Floats

COUNTS = (4, 8, 12, 16)
_FRACTIONS = np.linspace(-0.5, 0.5, 17)
_MARGIN = 0.9  # for the error between the points at which it is measured


class Taps(NamedTuple):
    step: float
    spread: Floats  # (powers, taps): polynomials in the offset from the middle of a cell, lowest power first
    gather: Floats | None  # the same for queries, if they are scattered
    variance: float  # of the filter between the two
    cutoff: float  # where the filter is cut to zero
    reach: float  # Samples further than this from a query are within the floor.

    def filter(self, distances: Array, power: int = 0) -> Floats:
        """From a source to a target `distances` above it, for the moment of that `power`."""
        values = np.where(np.abs(distances) <= self.cutoff, np.exp(distances**2 * (-0.5 / self.variance)), 0.0)
        if power:
            scale = self.variance**-0.5
            derivatives = hermite_e.poly2herme(np.eye(power + 1)[power]) * scale ** np.arange(power + 1)
            values *= hermite_e.hermeval(-scale * distances, derivatives)
        return values


def _nodes(count: int, step: float) -> Floats:
    return (np.arange(count) - (count - 1) / 2) * step


def _fit(count: int, step: float, wide: float, narrow: float, floor: float, reach: float) -> Floats:
    """Taps that make a Gaussian of variance `wide` from Gaussians of variance `narrow`."""
    q = np.linspace(-reach, reach, 96)[:, None]
    fractions = np.cos(np.pi * (np.arange(count) + 0.5) / count) / 2
    scale = 1 / (np.exp(-0.5 * q**2 / wide) + floor)
    basis = np.exp(-0.5 * (q - _nodes(count, step)) ** 2 / narrow) * scale
    wanted = np.exp(-0.5 * (q - step * fractions) ** 2 / wide) * scale
    norms = np.linalg.norm(basis, axis=0)
    values = np.linalg.lstsq(basis / norms, wanted, rcond=1e-16)[0] / norms[:, None]
    return np.ascontiguousarray(np.linalg.solve(np.vander(fractions, increasing=True), values.T))


def _with_step(count: int, step: float, tolerance: float, floor: float, scattered: bool) -> Taps:
    share = count * step**2 / 12.2  # the variance of the taps, close to that of a B-spline as wide
    depth = -2 * math.log(tolerance * floor / 4)
    reach, variance = math.sqrt(depth), 1 - share * (1 + scattered)
    spread = _fit(count, step, 1.0, 1 - share, floor, reach)
    gather = _fit(count, step, 1 - share, variance, floor, reach) if scattered else None
    return Taps(step, spread, gather, variance, reach * math.sqrt(variance), reach)


def worst_error(taps: Taps, floor: float, power: int = 0, fractions: Floats = _FRACTIONS) -> float:
    """The largest |error| / ((K + floor)(2 + distance)^power) along one axis, with an allowance for rounding."""
    count, step = len(taps.spread), taps.step
    powers = np.vander(fractions, count, increasing=True)
    nodes, weights = _nodes(count, step), powers @ taps.spread
    cells = np.arange(math.ceil(taps.reach / step) + count + 1) * step  # The error is even in the distance.
    offsets = step * fractions
    if taps.gather is None:
        filtered = taps.filter((cells[:, None] + offsets)[..., None] - nodes, power)
    else:
        filtered = powers @ taps.gather @ taps.filter(cells[:, None, None] + nodes[:, None] - nodes, power)
    distances = offsets - (cells[:, None] + offsets)[..., None]
    exact = np.exp(-0.5 * distances**2)
    error = np.abs(filtered @ weights.T - exact * distances**power) + 2.0**-51 * np.abs(filtered) @ np.abs(weights.T)
    return float((error / (exact + floor) / (2 + np.abs(distances)) ** power).max())


@functools.cache
def _design(count: int, tolerance: float, floor: float, scattered: bool, degree: int) -> Taps | None:
    best, short, long = None, 0.01, math.sqrt(0.85 * 12.2 / count / (1 + scattered))
    for _ in range(8):
        taps = _with_step(count, (short + long) / 2, tolerance, floor, scattered)
        if all(worst_error(taps, floor, power) <= _MARGIN * tolerance for power in range(degree + 1)):
            best, short = taps, taps.step
        else:
            long = taps.step
    return best


def design(count: int, tolerance: float, floor: float, scattered: bool, degree: int = 0) -> Taps | None:
    """None if so few taps cannot do it. The request is rounded down, so that similar calls share a design."""
    tolerance = 2.0 ** (math.floor(4 * math.log2(tolerance)) / 4)
    return _design(count, tolerance, 4.0 ** math.floor(math.log(floor, 4)), scattered, degree)
