"""Engines for one dimension whose time does not depend on the width of the window.

Power sums cancel, so each result comes with a bound on its rounding. Those that it does not vouch for go to `exact`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels import line as kernels
from fastkde_kernels.formulas import TOPHAT, support_edge

from .. import threads
from ..arrays import Floats, aligned, for_kernel
from ..grid import Grid, unevenness
from ..inputs import Rows, kernel_chunks, weights_for_kernel
from ..windows import Window
from .problem import EPS, Problem

Engine = Callable[[Problem], Floats]
_BLOCK = 2**21  # queries at a time


@functools.cache
def _taylor(window: Window, tail: bool = False) -> Floats:
    """T[j, k], such that K(a + b) = Σ T[j, k] aʲ bᵏ inside the window. Its size is a multiple of four."""
    assert window.degree is not None
    size, terms = window.degree // 4 * 4 + 4, window.polynomial(tail).coef
    coefficients = np.r_[terms, np.zeros(2 * size - len(terms))]
    return np.array([[coefficients[j + k] * math.comb(j + k, k) for k in range(size)] for j in range(size)])


def binned_moments(values: NDArray[Any], weights: Floats | None, place: Floats, cuts: Floats, powers: int) -> Floats:
    """Flat, of shape (cells, len(cuts) + 1, powers)."""
    size = int(place[3, 0]) * (len(cuts) + 1) * powers

    def accumulate(share: slice) -> Floats:
        moments = aligned(size + powers, np.zeros)
        for _, rows, masses in kernel_chunks(values, weights, share):
            kernels.bin_moments(rows, masses, place, cuts, (0,) * powers, moments)
        return moments[:size]

    return functools.reduce(np.add, threads.run(accumulate, threads.shares(len(values), max(2**16, size))))


def on_even_grid(problem: Problem, exact: Engine) -> Floats:
    """A compact window, from power sums in bins. The bins end where any node's window does, so none is cut."""
    assert isinstance(problem.points, Grid)
    axis, window, taylor = problem.points.axes[0], problem.window, _taylor(problem.window)
    step = (axis[-1] - axis[0]) / (len(axis) - 1)
    radius = 1 / (problem.matrix[0, 0] * step)  # in steps, as are all lengths below
    margin = math.ceil(radius) + 1
    blur = unevenness(axis) + 4 * EPS * (len(axis) + 2 * margin)
    edge = radius + (blur if window.code <= TOPHAT else -blur)
    cuts = np.sort([edge % 1, -edge % 1]) - 0.5
    place = np.array([[1 / step], [axis[0]], [margin], [len(axis) - 1 + 2 * margin]])

    centres = np.arange(-margin, margin) + 0.5
    bounds = np.array([-0.5, *cuts, 0.5])
    inside = np.abs(centres[:, None] + (bounds[1:] + bounds[:-1]) / 2) < edge
    powers = np.arange(len(taylor))
    expansion = (np.abs(centres[:, None]) / radius) ** powers @ taylor * (np.sign(centres)[:, None] / radius) ** powers
    sizes = np.abs(expansion) @ 0.5**powers
    rounding = (
        inside
        * ((problem.n * sizes + 8 * np.abs(taylor).sum()) * EPS + 3 * blur / radius * bool(window.degree))[:, None]
    )

    sums, errors = np.zeros((2, problem.m, problem.columns))
    for column, weights in enumerate(problem.weight_columns()):
        moments = binned_moments(problem.samples.values, weights, place, cuts, len(taylor)).reshape(-1, 3, len(taylor))
        for part in range(3):
            errors[:, column] += np.correlate(moments[:, part, 0], rounding[:, part])
            for power in range((window.degree or 0) + 1):
                sums[:, column] += np.correlate(moments[:, part, power], expansion[:, power] * inside[:, part])
    return _vouched(problem, sums, errors, exact)


def ascending(problem: Problem) -> tuple[Floats, list[Floats]]:
    x = np.asarray(problem.samples.values[:, 0], np.float64)
    if problem.weights is None:
        return for_kernel(np.sort(x)), [weights_for_kernel(None)]
    order = np.argsort(x)
    return for_kernel(x[order]), [for_kernel(column[order]) for column in problem.weight_columns()]


def by_sweep(problem: Problem, exact: Engine) -> Floats:
    """Any window but the Gaussian, in one pass over the sorted samples and queries."""
    problem.frame()  # Refuses data that is too wide.
    samples = problem.recall("sorted", None, lambda: ascending(problem))

    def solve(part: Problem) -> Floats:
        assert isinstance(part.points, Rows)
        q = np.asarray(part.points.values[:, 0], np.float64)
        order = np.argsort(q)
        parts = (_polynomial if part.window.compact else _exponential)(part, *samples, for_kernel(q[order]))
        sums, errors, extra = (np.empty_like(array) for array in parts)
        sums[order], errors[order], extra[order] = parts
        own = None if part.left_out is None else part.own_weights()
        if part.window.compact:
            sums -= 0 if own is None else own
            empty = extra == (0 if part.left_out is None else part.left_out >= 0)
            sums[empty] = errors[empty] = 0
            return _vouched(part, sums, errors, exact)
        if own is not None:
            sums -= own * np.exp2(np.minimum(extra, 64))[:, None]  # The shift is small wherever there is an own weight.
        return np.asarray(part.finish_or_redo(sums, errors / part.rtol, exact, shifts=extra))

    return np.asarray(problem.in_blocks(max(_BLOCK, problem.n // 8), solve))


def mass_below(problem: Problem, points: Floats) -> Floats:
    """The distribution function: the weight at or below each point, less and plus the tails that cross it."""
    x, columns = problem.recall("sorted", None, lambda: ascending(problem))
    order = np.argsort(points)
    q = for_kernel(points[order])
    below = np.searchsorted(x, q, "right")
    totals = below if problem.weights is None else np.r_[0, np.cumsum(columns[0])][below]
    if problem.window.compact:
        tails = _polynomial(problem, x, columns, q, tail=True)[0][:, 0]
    else:
        sums, decays = _decaying_sums(problem, x, columns, q)
        tails = np.diff((sums * np.exp2(-decays))[:, 0], axis=0)[0] / 2
    masses = np.empty(len(q))
    masses[order] = (totals + tails) / problem.total_weights()[0]
    return masses


def _polynomial(
    problem: Problem, x: Floats, columns: list[Floats], q: Floats, tail: bool = False
) -> tuple[Floats, Floats, Floats]:
    """The sums, their errors, and the number of samples in each window."""
    taylor = _taylor(problem.window, tail)
    signs = (-1.0) ** np.arange(len(taylor))
    sides = np.array([taylor * (-signs if tail else signs), taylor * signs[:, None]])  # K(q − x) and K(x − q)
    arguments = problem.matrix[0, 0], support_edge(problem.window.code, 1.0), sides, (0,) * len(taylor)
    out = np.empty((problem.columns, len(q), 3))

    def sweep(task: tuple[int, slice]) -> None:
        column, share = task
        kernels.running_moments(x, columns[column], q[share], *arguments, out[column, share])

    shares = threads.shares(len(q), max(1, 2**13 * len(q) / (len(q) + len(x))))
    threads.run(sweep, [(column, share) for column in range(problem.columns) for share in shares])
    # Queries lie within ½ of their origin, and samples within 1½.
    growth = 0.5 ** np.arange(len(taylor)) @ np.abs(taylor) @ 1.5 ** np.arange(len(taylor))
    return out[..., 0].T, out[..., 1].T * (6 * EPS * growth), out[0, :, 2]


def _decaying_sums(problem: Problem, x: Floats, columns: list[Floats], q: Floats) -> tuple[Floats, Floats]:
    """Over the samples at or below each query, and over those above it, as sums · 2^−decays."""
    sums, decays = np.empty((2, 2, problem.columns, len(q)))

    def sweep(task: tuple[int, int]) -> None:
        kernels.decaying_sums(
            x, columns[task[1]], q, problem.matrix[0, 0] * (1 - 2 * task[0]), sums[task], decays[task]
        )

    threads.run(sweep, list(np.ndindex(2, problem.columns)))
    return sums, decays


def _exponential(problem: Problem, x: Floats, columns: list[Floats], q: Floats) -> tuple[Floats, Floats, Floats]:
    """The sums, their errors, and their shifts."""
    sums, decays = _decaying_sums(problem, x, columns, q)
    shifts = np.floor(decays[:, 0].min(axis=0))
    total = (sums * np.exp2(shifts - decays)).sum(axis=0).T
    return total, total * (128 * EPS), shifts


def _vouched(problem: Problem, sums: Floats, errors: Floats, exact: Engine) -> Floats:
    least = errors * (1.1 / problem.rtol)
    if problem.floor_share:
        least -= problem.floor_share * problem.total_weights()
    return np.asarray(problem.finish_or_redo(np.maximum(sums, 0.0, out=sums), least, exact))
