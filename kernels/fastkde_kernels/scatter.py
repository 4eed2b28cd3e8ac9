"""Adds each sample's window straight onto the nodes of a grid, under a diagonal bandwidth.

Row j of `axes` holds −∞, the ascending nodes of axis j, and then +∞ to its end. `shape` counts the nodes.
"""

import math
from typing import NamedTuple

from . import formulas
from .exponential import exp2
from .formulas import EXPONENTIAL, HYPERCUBE
from .jit import Floats, inline, kernel
from .simd import WIDTH, Lanes, fma, item, load, local, store, where

_decay = inline(formulas.decay)
_compact_shape = inline(formulas.compact_shape)


class Stencil(NamedTuple):
    precision: int
    edge: float  # the largest squared distance that is added
    axes: Floats
    scales: Floats  # from the data's units to the window's


@inline
def _nodes_below(axes: Floats, axis: int, count: int, value: float, density: float) -> int:
    """A guess that is right on an even axis, and a bisection where it is not."""
    row = axis * axes.shape[1]
    below = int(min(max((value - item(axes, row + 1)) * density + 1.0, 0.0), count))
    if item(axes, row + below) < value <= item(axes, row + below + 1):
        return below
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if item(axes, row + middle + 1) < value else (low, middle)
    return low


@inline
def _measure_axes(stencil: Stencil, shape: Lanes, measures: Floats) -> None:
    """The window's radius and the nodes per unit length, along each axis."""
    for axis in range(len(shape)):
        measures[axis] = math.sqrt(stencil.edge) / stencil.scales[axis] * (1 + 2.0**-51)
        span = stencil.axes[axis, shape[axis]] - stencil.axes[axis, 1]
        measures[3 + axis] = min((shape[axis] - 1) / span, 1e300) if span > 0 else 1.0


@inline
def _span(stencil: Stencil, shape: Lanes, measures: Floats, axis: int, x: float) -> tuple[int, int]:
    """The nodes within the window's radius of x."""
    radius, density = item(measures, axis), item(measures, 3 + axis)
    stop = _nodes_below(stencil.axes, axis, shape[axis], x + radius, density)
    stop += item(stencil.axes, axis * stencil.axes.shape[1] + stop + 1) == x + radius
    return _nodes_below(stencil.axes, axis, shape[axis], x - radius, density), stop


@kernel
def scatter(
    rows: Floats, weights: Floats, stencil: Stencil, shape: Lanes, code: Lanes, squares: Floats, out: Floats
) -> None:
    """No weights at all stand for ones. The window is len(code) − 1, which fixes it at compile time.

    `out` has three axes, the last padded to whole vectors. `squares` is scratch as long as a row of the stencil's axes.
    """
    d, window, axes, scales, edge = len(shape), len(code) - 1, stencil.axes, stencil.scales, stencil.edge
    measures = local(6, 0.0)
    _measure_axes(stencil, shape, measures)
    for i in range(len(rows)):
        weight = item(weights, i) if len(weights) else 1.0
        a0, a1 = _span(stencil, shape, measures, 0, rows[i, 0]) if d > 2 else (0, 1)
        b0, b1 = _span(stencil, shape, measures, d - 2, rows[i, d - 2]) if d > 1 else (0, 1)
        c0, c1 = _span(stencil, shape, measures, d - 1, rows[i, d - 1])
        if a0 >= a1 or c0 >= c1:
            continue
        for b in range(b0, b1 if d > 1 else 0, WIDTH):
            middle = (load(axes, (d - 2) * axes.shape[1] + 1 + b, WIDTH) - rows[i, d - 2]) * scales[d - 2]
            store(squares, b - b0, middle * middle)
        for c in range(c0 - c0 % WIDTH, c1, WIDTH):
            along = (load(axes, (d - 1) * axes.shape[1] + 1 + c, WIDTH) - rows[i, d - 1]) * scales[d - 1]
            for a in range(a0, a1):
                outer = (item(axes, 1 + a) - rows[i, 0]) * scales[0] if d > 2 else 0.0
                sheet = max(along * along, outer * outer) if window == HYPERCUBE else along * along + outer * outer
                at = (a * out.shape[1] + b0) * out.shape[2] + c
                for b in range(b1 - b0):
                    square = sheet if window == HYPERCUBE or d == 1 else sheet + item(squares, b)
                    if window <= EXPONENTIAL:
                        term = exp2(-_decay(window, square), stencil.precision)
                    else:
                        term = _compact_shape(window, square)
                    store(out, at, fma(where(square <= edge, term, 0.0), weight, load(out, at, WIDTH)))
                    at += out.shape[2]


@kernel
def mark_corners(rows: Floats, weights: Floats, stencil: Stencil, shape: Lanes, out: Floats) -> None:
    """Differences whose running sums along every axis give the hypercube. `out` has one more node along each."""
    d = len(shape)
    measures, ends = local(6, 0.0), local(6, 0)
    _measure_axes(stencil, shape, measures)
    for i in range(len(rows)):
        weight = item(weights, i) if len(weights) else 1.0
        for axis in range(d):
            ends[2 * axis], ends[2 * axis + 1] = _span(stencil, shape, measures, axis, rows[i, axis])
        for corner in range(1 << d):
            at, signed = 0, weight
            for axis in range(d):
                far = corner >> axis & 1
                at, signed = at * (shape[axis] + 1) + ends[2 * axis + far], -signed if far else signed
            store(out, at, load(out, at, 1) + signed)
