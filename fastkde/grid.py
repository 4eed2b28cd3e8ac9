"""A rectilinear grid of query points."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import as_floats


class Grid:
    """Every combination of one coordinate from each axis.

    A result on a grid has the grid's `shape`, and its axis j is variable j. An axis may be unevenly spaced and in
    any order, and need not cover the samples.

    Parameters
    ----------
    *axes : array-like of shape (mⱼ,)
        The coordinates along each variable.
    """

    def __init__(self, *axes: ArrayLike) -> None:
        if not axes:
            raise ValueError("Grid needs at least one axis, as in Grid(np.linspace(0, 1, 100)).")
        self.axes: tuple[NDArray[np.float64], ...] = tuple(as_floats(axis, "a Grid axis").copy() for axis in axes)
        for axis in self.axes:
            if axis.ndim != 1 or not axis.size:
                raise ValueError(
                    f"a Grid axis has shape {axis.shape}; pass one non-empty 1-D array for each variable, "
                    "as in Grid(xs, ys)."
                )
            axis.flags.writeable = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def nodes(self, which: slice | NDArray[Any] = slice(None)) -> NDArray[np.float64]:
        """The coordinates, of shape (m, d), of the nodes at the positions `which` of a flattened result."""
        flat = np.arange(*which.indices(self.size)) if isinstance(which, slice) else which
        indices = np.unravel_index(flat, self.shape)
        return np.stack([axis[index] for axis, index in zip(self.axes, indices, strict=True)], axis=1)

    def __repr__(self) -> str:
        return f"Grid({', '.join(f'<{len(axis)} from {axis[0]:g} to {axis[-1]:g}>' for axis in self.axes)})"


def unevenness(axis: NDArray[np.float64]) -> float:
    """How far the nodes of an ascending axis lie from even spacing, in steps."""
    steps = (axis - axis[0]) * ((len(axis) - 1) / (axis[-1] - axis[0]))
    return float(np.abs(steps - np.arange(len(axis))).max())


def is_even(axis: NDArray[np.float64]) -> bool:
    """Whether an ascending axis is evenly spaced, but for rounding."""
    if len(axis) < 2:
        return False
    return bool(unevenness(axis) <= min(1e-6, 2.0**-49 * len(axis) * (np.abs(axis).max() / (axis[-1] - axis[0]))))
