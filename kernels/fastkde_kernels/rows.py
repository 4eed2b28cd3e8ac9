"""One pass over input rows: their range, and their copy into a table.

A table holds one variable in each row and one sample in each column, so that loops can load samples as vectors.
"""

import math

from . import formulas
from .jit import Floats, inline, kernel
from .simd import WIDTH, fma, item, load, store

_add_product = inline(formulas.define_add_product(fma))
RANGE_ROWS = 4 * WIDTH


@kernel
def widen_range(rows: Floats, lanes: Floats, low: Floats, high: Floats) -> None:
    """Widen `low` and `high` to hold the columns of `rows`. A value that is not finite turns `low` to NaN.

    `lanes` is scratch of shape (2, RANGE_ROWS · d). A run of RANGE_ROWS rows is a whole number of vectors for any d.
    """
    count, d = rows.shape
    run = RANGE_ROWS * d
    whole = count // RANGE_ROWS * run
    for lane in range(run):
        lanes[0, lane] = math.inf
        lanes[1, lane] = -math.inf
    for start in range(0, whole, run):
        for lane in range(0, run, RANGE_ROWS):
            x = load(rows, start + lane, RANGE_ROWS)
            # x − x is NaN for NaN and infinity, and `min` keeps its second argument when that is NaN.
            store(lanes, lane, min(x, load(lanes, lane, RANGE_ROWS)) + (x - x))
            store(lanes, run + lane, max(x, load(lanes, run + lane, RANGE_ROWS)))
    for row in range(RANGE_ROWS):
        for axis in range(d):
            least, most = lanes[0, row * d + axis], lanes[1, row * d + axis]
            if whole + row * d < rows.size:
                x = item(rows, whole + row * d + axis)
                least, most = (x if x < least else least) + (x - x), x if x > most else most
            if least < low[axis] or least != least:
                low[axis] = least
            if most > high[axis]:
                high[axis] = most


@kernel
def whiten(rows: Floats, origin: Floats, matrix: Floats, two_floats: bool, table: Floats, first: int) -> None:
    """Write matrix·(row − origin) into the columns of `table` from `first` on.

    With `two_floats`, the next d rows of the table receive what rounding took from the first d.
    """
    count, d = rows.shape
    for start in range(0, count, 256):
        size = min(256, count - start)
        for axis in range(d):
            high = table[axis, first + start :]
            low = table[axis + d * two_floats, first + start :]
            for i in range(size):
                high[i] = low[i] = 0.0
            for source in range(d):
                factor, centre = matrix[axis, source], origin[source]
                if factor == 0.0:
                    continue
                if two_floats:
                    for i in range(size):
                        x = item(rows, (start + i) * d + source)
                        high[i], low[i] = _add_product(high[i], low[i], factor, x, centre)
                else:
                    for i in range(size):
                        high[i] += factor * (item(rows, (start + i) * d + source) - centre)
