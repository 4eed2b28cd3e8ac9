"""2^x on vectors: a polynomial for the fraction, and the whole part written into the exponent bits."""

import numpy as np

from . import formulas
from .formulas import ROUND64
from .jit import inline
from .simd import Vector, to_exponent, to_float32, to_float64

SINGLE, MEDIUM, FINE = range(3)  # Relative errors under 2e-5, 1e-8 and 2e-15.

_horner = inline(formulas.horner)
_COARSE = formulas.EXP2_COARSE
_MEDIUM = formulas.EXP2_MEDIUM
_FINE = formulas.EXP2_FINE
_ROUND32 = np.float32(1.5 * 2.0**23 + 127)  # as ROUND64


@inline
def exp2(x: Vector, precision: int) -> Vector:
    """2^x for x up to 1023 (127 at `SINGLE`). It is exactly 0 below the normal range."""
    if precision == SINGLE:
        short = max(to_float32(x), -127.0)
        rounded32 = short + _ROUND32
        return to_float64(_horner(_COARSE, short - (rounded32 - _ROUND32)) * to_exponent(rounded32))
    x = max(x, -1023.0)
    rounded = x + ROUND64
    fraction = x - (rounded - ROUND64)
    if precision == MEDIUM:
        return _horner(_MEDIUM, fraction) * to_exponent(rounded)
    return _horner(_FINE, fraction) * to_exponent(rounded)
