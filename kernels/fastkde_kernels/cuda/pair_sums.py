"""Direct kernel sums on the GPU."""

import functools
import math
from typing import Any

import numpy as np

from .. import formulas
from ..formulas import CHEBYSHEV, EUCLIDEAN, EXPONENTIAL, HEADROOM, HYPERCUBE, ROUND64
from .runtime import device
from .scan import Layout, Scan, define_scan

_horner = device(formulas.horner)
_decay = device(formulas.decay)
_compact_shape = device(formulas.compact_shape)
_MEDIUM, _FINE = formulas.EXP2_MEDIUM, formulas.EXP2_FINE


@device
def _exp2(x: float, fine: bool) -> Any:
    """As on the CPU: the chip has no float64 exponential, and the library's is more exact than needed."""
    x = x if x > -1023.0 else -1023.0
    rounded = np.float64(math.floor(x) + ROUND64)
    fraction = x - math.floor(x)
    scale = np.int64(rounded.view(np.int64) << 52).view(np.float64)
    return scale * (_horner(_FINE, fraction) if fine else _horner(_MEDIUM, fraction))


@functools.cache
def sum_scan(window: int, d: int, columns: int, real: Any, fine: bool, two_floats: bool, leave_out: bool) -> Scan:
    """The slots are the sums, then the shift (for a compact window, its edge), then the sample to leave out.

    As on the CPU the sums are kept times 2^shift, which is a running log-sum-exp. In float32 the shift stays 0.
    """
    single, compact = real is np.float32, window > EXPONENTIAL

    @device
    def visit(
        slots: Any, recent: Any, q: int, distance: Any, weights: Any, s: int, sample: int, _: int, __: Any, ___: Any
    ) -> None:
        if leave_out and sample == int(slots[q, columns + 1]):
            return
        if compact:
            square = distance * distance if window == HYPERCUBE else distance
            term = _compact_shape(window, square) if square <= slots[q, columns] else 0.0
        elif single:
            term = math.exp2(-_decay(window, distance))
        else:
            decay = _decay(window, distance)
            if slots[q, columns] - decay > HEADROOM:
                shift = np.float64(math.floor(decay))
                factor = _exp2(shift - slots[q, columns], False)  # exact, for a whole number
                slots[q, columns] = shift
                for column in range(columns):
                    slots[q, column] *= factor
                    recent[q, column] *= factor
            term = _exp2(slots[q, columns] - decay, fine)
        for column in range(columns):
            recent[q, column] += term * weights[column, s]

    metric = CHEBYSHEV if window == HYPERCUBE else EUCLIDEAN
    return define_scan(Layout(d, metric, columns + 1 + leave_out, columns, columns, real, two_floats), visit)
