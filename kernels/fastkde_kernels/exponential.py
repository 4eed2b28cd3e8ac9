"""2^x on vectors: a polynomial for the fraction, and the whole part written into the exponent bits."""

import math

from . import formulas
from .formulas import EXP2_COARSE, EXP2_FINE, EXP2_MEDIUM, ROUND64
from .jit import inline
from .simd import HAS_AVX512, Vector, avx512_fraction, avx512_scale, to_exponent, to_float32, to_float64

SINGLE, MEDIUM, FINE = range(3)  # Relative errors under 2e-5, 1e-8 and 2e-15.

_horner = inline(formulas.horner)
_ROUND32 = 1.5 * 2.0**23 + 127  # as ROUND64


def _with_avx512(x: Vector, coefficients: tuple[float, ...], lowest: float, rounder: float) -> Vector:
    return avx512_scale(_horner(coefficients, avx512_fraction(x)), x)


def _portably(x: Vector, coefficients: tuple[float, ...], lowest: float, rounder: float) -> Vector:
    x = max(x, lowest)
    whole = math.floor(x)
    return _horner(coefficients, x - whole) * to_exponent(whole + rounder)


_exp2 = inline(_with_avx512 if HAS_AVX512 else _portably)


@inline
def exp2(x: Vector, precision: int) -> Vector:
    """2^x for x up to 1023 (127 at `SINGLE`). It is exactly 0 below the normal range."""
    if precision == SINGLE:
        return to_float64(_exp2(to_float32(x), EXP2_COARSE, -127.0, _ROUND32))
    if precision == MEDIUM:
        return _exp2(x, EXP2_MEDIUM, -1023.0, ROUND64)
    return _exp2(x, EXP2_FINE, -1023.0, ROUND64)
