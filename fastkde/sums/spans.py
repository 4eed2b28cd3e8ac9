"""A compact window in one dimension, with moments or with a width for each query, from prefix sums of powers.

Queries of about one width and one place share an origin, so that the powers cancel little. Groups that are too small
to pay for their prefix sums, and sums that their rounding could spoil, go to `exact`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels.formulas import TOPHAT

from .. import threads
from ..arrays import Floats
from ..inputs import Rows
from .line import Engine, ascending
from .problem import EPS, Problem

_GROUPS = 4  # in a radius, and in an octave of radii
_CHUNK = 2**14  # samples whose powers are held at a time
_RUN = 128


def solve(problem: Problem, exact: Engine) -> Floats:
    problem = problem.at(slice(None))
    assert isinstance(problem.points, Rows)
    x, columns = problem.recall("sorted", None, lambda: ascending(problem))
    q = np.asarray(problem.points.values[:, 0], np.float64)
    radii = (np.ones(len(q)) if problem.query_widths is None else problem.query_widths) / problem.matrix[0, 0]
    octaves = np.floor(np.log2(radii) * _GROUPS)
    cells = np.floor((q - x[0]) * _GROUPS / 2 ** (octaves / _GROUPS))
    order = np.lexsort([cells, octaves])
    ends = np.r_[0, 1 + np.flatnonzero((np.diff(cells[order]) != 0) | (np.diff(octaves[order]) != 0)), len(q)]
    leaders = order[ends[:-1]]
    near = np.searchsorted(x, q[leaders] + radii[leaders]) - np.searchsorted(x, q[leaders] - radii[leaders])
    pays = np.flatnonzero(near * np.diff(ends) > 2e6 + 800 * near)
    sums, least = np.zeros((problem.m, problem.outputs)), np.full((problem.m, problem.columns), math.inf)

    def answer(group: int) -> None:
        mine = order[ends[group] : ends[group + 1]]
        sums[mine], errors = _group(problem, x, columns, q[mine], radii[mine])
        least[mine] = errors / problem.rtol + 1e-300

    threads.run(answer, pays.tolist())
    if problem.left_out is not None:
        sums[:, : problem.columns] -= problem.own_weights()
    return np.asarray(problem.finish_or_redo(sums, least, exact))


def _group(problem: Problem, x: Floats, columns: list[Floats], q: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """The unscaled outputs, and a bound on the rounding in each column's."""
    shape, origin, unit = problem.window.polynomial().coef, q.min() / 2 + q.max() / 2, radii.max()
    near = slice(np.searchsorted(x, q.min() - 1.001 * unit), np.searchsorted(x, q.max() + 1.001 * unit, "right"))
    t, q, radii = (x[near] - origin) / unit, (q - origin) / unit, radii / unit
    edges = radii + 16 * EPS * (problem.window.code <= TOPHAT)
    marks = np.array([np.searchsorted(t, q - edges), np.searchsorted(t, q), np.searchsorted(t, q + edges, "right")])
    count = len(shape) + problem.degree
    prefixes = np.stack([_prefix_sums(t, weights[near], count, marks) for weights in columns], axis=1)
    sides = np.diff(prefixes, axis=2)  # (power, column, side, query)
    for done in range(1, count):  # Pascal's triangle moves the powers from the origin to each query.
        sides[done:] -= q * sides[done - 1 : -1]
    powers = np.arange(len(shape))[:, None, None]
    window = shape[:, None, None] * (np.array([[-1.0], [1.0]]) / radii) ** powers
    bandwidths = unit * problem.matrix[0, 0] / problem.window.unit
    wanted = [(column, 0) for column in range(problem.columns)] + [
        (column, len(axes)) for column, axes in problem.moments
    ]
    outputs = [(window * sides[k : k + len(shape), column]).sum(axis=(0, 1)) * bandwidths**k for column, k in wanted]
    growth = np.polynomial.polynomial.polyval((1.001 + 2 * np.abs(q).max()) / radii.min(), np.abs(shape))
    rounding = 2 * EPS * (_RUN + _CHUNK / _RUN + len(t) / _CHUNK + 3 * count)
    return np.transpose(outputs), np.asarray(prefixes[0, :, 2].T * growth * rounding)


def _prefix_sums(t: Floats, weights: Floats, count: int, marks: NDArray[np.int64]) -> Floats:
    """Σ w tᵖ over the samples before each mark, for p below `count`. Summing in runs bounds the rounding."""
    result, before = np.zeros((count, *marks.shape)), np.zeros((count, 1))
    for start in range(0, len(t), _CHUNK):
        part = t[start : start + _CHUNK]
        terms = np.zeros((count, -(-len(part) // _RUN), _RUN))
        flat = terms.reshape(count, -1)[:, : len(part)]
        flat[0] = weights[start : start + _CHUNK] if len(weights) else 1.0
        for power in range(1, count):
            np.multiply(flat[power - 1], part, out=flat[power])
        totals = terms.sum(axis=2)
        runs = np.cumsum(np.hstack([np.zeros((count, 1)), totals]), axis=1)
        np.cumsum(terms, axis=2, out=terms)
        inside = (marks > start) & (marks <= start + len(part))
        last = marks[inside] - 1 - start
        result[:, inside] = before + (runs[:, last // _RUN] + flat[:, last])
        before += runs[:, -1:]
    return result
