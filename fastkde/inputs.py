"""Checks the arguments that the public functions share."""

import math
import numbers
import os
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels.rows import RANGE_ROWS, widen_range

from . import threads
from .arrays import Array, Floats, as_real, for_kernel, is_mapped, is_on_gpu, to_host
from .grid import Grid

CHUNK_VALUES = 2**18  # of input, in a task that only reads or copies them
STREAMED_VALUES = 2**21  # in one block of a memory map
_CONVERTED_VALUES = 2**16
_UNINTERRUPTED_VALUES = 2**22  # in one compiled call, during which Ctrl-C waits
_NO_WEIGHTS = for_kernel(np.empty(0))


class Rows(NamedTuple):
    """Finite points, with a box that holds them."""

    values: Array  # (count, d), of any real dtype and memory order
    low: Floats
    high: Floats

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int]:
        """Of a result at these points, as for a Grid."""
        return (self.size,)

    def take(self, which: Any) -> Rows:
        return self._replace(values=take(self.values, which))


def is_streamed(rows: Rows) -> bool:
    """Whether they are too many to copy from their file."""
    return rows.values.size > STREAMED_VALUES and is_mapped(rows.values)


def take(array: Array, which: Any) -> Array:
    """`array[which]`, wherever the index lies."""
    return array[to_host(which) if is_on_gpu(which) and not is_on_gpu(array) else which]


def weights_for_kernel(weights: Floats | None) -> Floats:
    """The loops read no weights at all as ones."""
    return _NO_WEIGHTS if weights is None else for_kernel(weights)


def kernel_chunks(values: Array, weights: Floats | None, share: slice) -> Iterator[tuple[int, Floats, Floats]]:
    """The first index, rows and weights of each piece of a share. What needs converting comes in cache-sized pieces."""
    ready = values.dtype == np.float64 and values.flags.c_contiguous
    size = max(1, (_UNINTERRUPTED_VALUES if ready else _CONVERTED_VALUES) // values.shape[1])
    for start in range(share.start, share.stop, size):
        piece = slice(start, min(start + size, share.stop))
        yield start, for_kernel(values[piece]), weights_for_kernel(None if weights is None else weights[piece])


def _column_range(values: Array) -> tuple[Floats, Floats]:
    if is_on_gpu(values):
        from .cuda.tables import column_range

        return column_range(values)
    count, d = values.shape

    def scan(share: slice) -> Floats:
        lanes, box = np.empty((2, RANGE_ROWS * d)), np.empty((2, d))
        box[0], box[1] = math.inf, -math.inf
        for _, rows, _ in kernel_chunks(values, None, share):
            widen_range(rows, lanes, box[0], box[1])
        return box

    boxes = threads.run(scan, threads.shares(count, CHUNK_VALUES / d, each=1 + values.size // 2**26))
    return (boxes[0][0], boxes[0][1]) if len(boxes) == 1 else (np.min(boxes, axis=0)[0], np.max(boxes, axis=0)[1])


def check_shape(shape: tuple[int, ...], name: str, d: int | None = None) -> int:
    """Returns the number of columns."""
    if len(shape) > 2 or (not shape and d != 1):
        raise ValueError(f"{name} has shape {shape}; pass one row for each point, or a 1-D array in one dimension.")
    columns = shape[1] if len(shape) == 2 else 1
    if d not in (None, columns):
        raise ValueError(f"{name} has shape {shape}, but samples has {d} column(s); pass an array of shape (m, {d}).")
    return columns


def as_rows(value: Any, name: str, on_gpu: bool, d: int | None = None) -> Rows:
    """Samples, or with `d` the points that go with them."""
    if isinstance(value, Rows):
        return value
    values = as_real(value, name)
    if not on_gpu:
        values = to_host(values)
    values = values.reshape(len(values) if values.ndim else 1, check_shape(values.shape, name, d))
    if not values.size:
        raise ValueError(f"{name} is empty; pass at least one point.")
    low, high = _column_range(values)
    if not np.isfinite(low).all():
        raise ValueError(f"{name} holds NaN or infinity; drop or replace those rows.")
    return Rows(values, low, high)


def check_column_order(samples: Any, points: Any) -> None:
    """Columns are matched by position, so the same names in another order are a mistake."""
    theirs, ours = (list(getattr(table, "columns", ())) for table in (points, samples))
    if theirs != ours and set(theirs) == set(ours):
        raise ValueError(f"points has the columns of samples in another order; put them as {ours}.")


def as_queries(points: Any, samples: Rows, on_gpu: bool) -> Rows | Grid:
    """For leave-one-out they are the samples."""
    if points is not None:
        return as_points(points, len(samples.low), on_gpu)
    if samples.size < 2:
        raise ValueError("points=None leaves one sample out, which needs at least two samples.")
    return samples


def as_points(points: Any, d: int, on_gpu: bool) -> Rows | Grid:
    if not isinstance(points, Grid):
        return as_rows(points, "points", on_gpu, d)
    if len(points.axes) != d:
        raise ValueError(f"points is a Grid of {len(points.axes)} axes, but samples has {d} column(s); match them.")
    check_result_fits(points.size)
    return points


def check_result_fits(values: int) -> None:
    needed = 8 * values
    if needed < 2**27 or not hasattr(os, "sysconf"):
        return
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > memory:
        raise ValueError(
            f"the result is too large: it needs {needed // 10**9:,} GB of memory and this machine has "
            f"{memory / 1e9:.0f} GB; use a coarser grid, or evaluate the points in parts."
        )


def box_of(points: Rows | Grid) -> tuple[Floats, Floats]:
    if isinstance(points, Rows):
        return points.low, points.high
    return np.array([axis.min() for axis in points.axes]), np.array([axis.max() for axis in points.axes])


def rows_of(points: Rows | Grid, which: Any) -> Rows:
    """Some of the queries, by their positions in the flattened result."""
    if isinstance(points, Rows):
        return points.take(which)
    return Rows(points.nodes(to_host(which) if is_on_gpu(which) else which), *box_of(points))


def as_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}; convert it with int().")
    if int(value) < least:
        raise ValueError(f"{name}={value} is out of range; pass at least {least}.")
    return int(value)


def check_choice(value: object, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} is not known; choose from {', '.join(map(repr, choices))}.")


def spaced_indices(count: int, wanted: int, phase: float = 0.0) -> NDArray[np.int64]:
    """A fixed subsample: one index from each of `wanted` equal strata, placed so as to follow no period in the data."""
    if count <= wanted:
        return np.arange(count)
    strata = np.arange(wanted)
    return np.asarray((strata + (strata * 0.6180339887498949 + phase) % 1) * (count / wanted), np.int64)
