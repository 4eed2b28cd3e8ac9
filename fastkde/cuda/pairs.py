"""The direct engine on the GPU."""

import math
from typing import Any

import numpy as np

from fastkde_kernels import formulas
from fastkde_kernels.cuda.pair_sums import sum_scan
from fastkde_kernels.cuda.scan import TILE

from .. import threads
from ..arrays import Array, beside, to_host
from ..inputs import Rows, spaced_indices
from ..sums.problem import Problem
from ..tables import Frame
from . import tables
from .interop import xp

_COLUMNS = 4  # of weights in one launch
_EPS32 = 2.0**-24


def direct(problem: Problem) -> Array:
    """Every pair: in float32 for the queries where its error bound meets the tolerance, and otherwise in float64."""
    frame = problem.frame()
    block = min(2**22, tables.CHUNK_VALUES // (frame.axes + 2 * problem.columns))
    return problem.in_blocks(block, lambda part: beside(problem.home, _solve_block(part, frame)))


def _solve_block(problem: Problem, frame: Frame) -> Array:
    if problem.rtol < 1e-4 or problem.window.compact:  # A compact window's edge needs float64.
        return problem.finish(*_sums(problem, frame, np.float64))
    assert isinstance(problem.points, Rows)
    centre = np.median(to_host(problem.points.take(spaced_indices(problem.m, 255)).values).astype(np.float64), axis=0)
    centred = Frame(centre, problem.matrix)
    if max(problem.reach(centre, problem.points), problem.reach(centre, problem.samples)) > 1e18:
        return problem.finish(*_sums(problem, frame, np.float64))
    sums, shifts = _sums(problem, centred, np.float32)
    redo = xp.flatnonzero(~_float32_suffices(problem, centred, sums))
    if len(redo):
        sums[redo], shifts[redo] = _sums(problem.at(redo), frame, np.float64)
    return problem.finish(sums, shifts)


def _float32_suffices(problem: Problem, frame: Frame, sums: Array) -> Array:
    """By Jensen's inequality, the terms' weighted mean decay is at most log₂(total weight / sum)."""
    assert isinstance(problem.points, Rows)
    squares = tables.pack(problem.points.values, frame, np.float64).reshape(problem.d, -1) ** 2
    size = xp.sqrt(squares.sum(axis=0))
    totals = xp.asarray(problem.total_weights())
    shares = xp.where(totals > 0, sums / xp.maximum(totals, 1e-300), 1.0).min(axis=1) + problem.floor_share
    decay = xp.maximum(-xp.log2(xp.maximum(shares, 1e-300)), 0.0)
    # A coordinate of the query is off by EPS32·size, and one of a sample at distance r by EPS32·(size + r).
    moved = 4 * size * xp.sqrt(decay) if problem.window.code == formulas.GAUSSIAN else 2 * size
    error = _EPS32 * (math.log(2) * (moved + (problem.d + 6) * decay) + TILE + 8)
    return (error < 0.98 * problem.rtol) & (decay < 64)


def _sums(problem: Problem, frame: Frame, real: Any) -> tuple[Array, Array]:
    """The sums, of shape (m, columns), and their shifts."""
    assert isinstance(problem.points, Rows)
    window, m = problem.window, problem.m
    queries = tables.pack(problem.points.values, frame, real)
    floating = real is np.float64 and not window.compact
    shifts = xp.full(m, formulas.FIRST_SHIFT if floating else 0.0)
    first = shifts.copy()
    if window.compact:
        size = 0 if frame.two_floats else xp.abs(queries.reshape(-1, m)).sum(axis=0)
        first[:] = formulas.support_edge(window.code, size + problem.d)
    sums = xp.zeros((problem.columns, m))
    for chunk in tables.sample_chunks(problem.n, m, problem.d):
        for group in threads.chunks(problem.columns, _COLUMNS):
            columns = group.stop - group.start
            leave_out = problem.left_out is not None
            scan = sum_scan(window.code, problem.d, columns, real, problem.rtol < 1e-7, frame.two_floats, leave_out)
            start = xp.zeros((scan.layout.slots, m))
            start[columns] = first
            if leave_out:
                start[columns + 1] = xp.asarray(problem.left_out) - chunk.start
            weights = [1.0] if problem.weights is None else list(problem.weights[chunk, group].T)
            table = tables.pack(problem.samples.values[chunk], frame, real, weights, TILE)
            finish = tables.run_scan(scan, table, queries, start)
            parts = finish[:, :columns]
            if floating:
                lowest = xp.minimum(shifts, finish[:, columns].min(axis=0))
                sums *= xp.exp2(lowest - shifts)
                parts, shifts = parts * xp.exp2(lowest - finish[:, columns])[:, None], lowest
            sums[group] += parts.sum(axis=0)
    return xp.ascontiguousarray(sums.T), shifts
