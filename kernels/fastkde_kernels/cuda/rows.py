"""One pass over input rows on the GPU: their range, and their copy into a table."""

import math
from typing import Any

import numpy as np

from .. import formulas
from .runtime import Kernel, cuda, device, fma

_add_product = device(formulas.define_add_product(fma))


def _column_range(rows: Any, low: Any, high: Any) -> None:
    """Each thread takes the range of every len(low)-th row of one column. NaN in `low` marks a value not finite."""
    part, axis = divmod(cuda.grid(1), rows.shape[1])
    if part < len(low):
        least, most, check = math.inf, -math.inf, 0.0
        for row in range(part, len(rows), len(low)):
            x = np.float64(rows[row, axis])
            least, most, check = min(least, x), max(most, x), check + (x - x)
        low[part, axis], high[part, axis] = least + check, most


def _whiten(rows: Any, origin: Any, matrix: Any, two_floats: bool, table: Any) -> None:
    """As on the CPU. The columns past the last row lie at infinity, where they count for nothing."""
    i, d = cuda.grid(1), rows.shape[1]
    if i < table.shape[1]:
        for axis in range(d):
            high = low = 0.0
            if i < len(rows):
                for source in range(d):
                    if matrix[axis, source] != 0.0:
                        high, low = _add_product(
                            high, low, matrix[axis, source], np.float64(rows[i, source]), origin[source]
                        )
            else:
                high = math.inf
            table[axis, i] = high
            if two_floats:
                table[d + axis, i] = low


column_range = Kernel.of(_column_range, threads=64)
whiten = Kernel.of(_whiten, threads=128)
