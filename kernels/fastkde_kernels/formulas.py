"""The arithmetic that the CPU and the GPU share.

These are plain functions that call nothing but builtins, so each back end can compile them for its own numbers.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

Number = Any  # a float, or on the CPU a vector of them

# The first two windows reach everywhere, the next two are 1 on their support, and the rest taper to 0 at its edge.
GAUSSIAN, EXPONENTIAL, HYPERCUBE, TOPHAT, EPANECHNIKOV, BIWEIGHT, TRIWEIGHT, TRIANGULAR, TRICUBE, COSINE = range(10)
EUCLIDEAN, MANHATTAN, CHEBYSHEV = range(3)


def _coefficients(function: Callable[[Any], Any], degree: int, low: float, high: float) -> tuple[float, ...]:
    """The polynomial through `function` at Chebyshev points, highest power first."""
    return tuple(Chebyshev.interpolate(function, degree, (low, high)).convert(kind=Polynomial).coef[::-1].tolist())


def _exp2_coefficients(degree: int) -> tuple[float, ...]:
    # Fitting (2^f − 1)/f makes 2^0 exactly 1.
    return (*_coefficients(lambda f: np.expm1(f * math.log(2)) / f, degree - 1, 0.0, 1.0), 1.0)


# 2^f on [0, 1], with relative errors under 1e-5, 1e-8 and 2e-15.
EXP2_COARSE, EXP2_MEDIUM, EXP2_FINE = (_exp2_coefficients(degree) for degree in (4, 6, 10))

# Adding this to a whole number leaves it, plus the exponent's bias, in the lowest bits.
ROUND64 = 1.5 * 2.0**52 + 1023
# Sums are kept times 2^shift. The shift starts above any decay, and falls when a term would pass 2^HEADROOM.
FIRST_SHIFT, HEADROOM = 1e306, 32.0

# cos(πr/2) / (1 − r²) as a polynomial in r². With the zero divided out, the edge keeps its relative accuracy.
_C7, _C6, _C5, _C4, _C3, _C2, _C1, _C0 = _coefficients(
    lambda square: np.sinc((1 - np.sqrt(square)) / 2) * np.pi / 2 / (1 + np.sqrt(square)), 7, 0.0, 1.0
)


def horner(coefficients: tuple[float, ...], x: Number) -> Number:
    value = x * coefficients[0] + coefficients[1]
    for i in range(2, len(coefficients)):
        value = value * x + coefficients[i]
    return value


def decay(window: int, square: Number) -> Number:
    """−log₂ K for the two unbounded windows, given the squared distance in the units of `Window.unit`."""
    return square if window == GAUSSIAN else math.sqrt(square)


def compact_shape(window: int, square: Number) -> Number:
    """K inside the support of a compact window, given r² ≤ 1."""
    gap = 1.0 - square
    if window == EPANECHNIKOV:
        return gap
    if window <= TOPHAT:
        return square * 0.0 + 1.0
    if window == BIWEIGHT:
        return gap * gap
    if window == TRIWEIGHT:
        return gap * gap * gap
    if window == COSINE:
        high = ((_C7 * square + _C6) * square + _C5) * square + _C4
        return gap * ((((high * square + _C3) * square + _C2) * square + _C1) * square + _C0)
    radius = math.sqrt(square)
    if window == TRIANGULAR:
        return 1.0 - radius
    gap = 1.0 - radius * square
    return gap * gap * gap


def support_edge(window: int, size: Number) -> Number:
    """The largest r² that counts, given the rounding of coordinates whose magnitudes add up to `size`.

    A sample exactly on the edge then counts in a flat window, and adds exactly 0 to a tapered one.
    """
    rounding = size * 2.0**-50
    return 1.0 + rounding if window <= TOPHAT else 1.0 - rounding


def extend_distance(metric: int, so_far: Number, difference: Number) -> Number:
    """Take one more axis into a distance. The Euclidean distance stays squared."""
    if metric == EUCLIDEAN:
        return so_far + difference * difference
    if metric == MANHATTAN:
        return so_far + abs(difference)
    return max(so_far, abs(difference))


def define_add_product(fma: Callable[[Number, Number, Number], Number]) -> Callable[..., tuple[Number, Number]]:
    """Build the two-float step of whitening on a back end's fused multiply-add."""

    def add_product(high: Number, low: Number, factor: Number, x: Number, origin: Number) -> tuple[Number, Number]:
        """(high + low) + factor·(x − origin) as two floats, with the rounding of each step carried in the second."""
        difference = x - origin
        taken = difference - x
        lost = (x - (difference - taken)) - (origin + taken)
        product = fma(factor, difference, 0.0)  # Not `*`, which a compiler may fuse with the sum below.
        total = high + product
        added = total - high
        rounding = (high - (total - added)) + (product - added)
        return total, low + rounding + fma(factor, difference, -product) + factor * lost

    return add_product
