"""The direct and tree engines on the CPU."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels import pair_sums
from fastkde_kernels.exponential import FINE, MEDIUM, SINGLE
from fastkde_kernels.formulas import GAUSSIAN
from fastkde_kernels.pair_sums import EXPANDED, PLAIN, TWO_FLOATS, Extras, Recipe, Recipes
from fastkde_kernels.simd import PACKET
from fastkde_kernels.tree import Tree

from .. import planner, tables, threads
from ..arrays import Floats, aligned
from ..inputs import Rows
from ..tables import Frame
from .problem import EPS, TIGHTEST, Moment, Problem

_BLOCK_VALUES = 2**23  # Queries go through in blocks of about this many coordinates and sums.
_TASK_NANOSECONDS = (1e5, 1e8)  # long enough to be worth a thread, short enough for Ctrl-C


def direct(problem: Problem) -> Floats:
    """Every pair."""
    return _solve(problem, prune=False)


def tree(problem: Problem) -> Floats:
    """Every pair that the tolerance needs."""
    return _solve(problem, prune=True)


def precision_for(problem: Problem) -> int:
    if problem.rtol < 1e-7 or problem.n * problem.m < 2**16:
        return FINE
    # float32 drops the terms below 2^−127 of the nearest sample's, which is safe only if that one has weight.
    return SINGLE if problem.rtol >= 1e-4 and (problem.weights is None or problem.weights.min() > 1e-15) else MEDIUM


def _recipes(problem: Problem, frame: Frame) -> Recipes:
    form, twin_square = TWO_FLOATS if frame.two_floats else PLAIN, 0.0
    if form == PLAIN and problem.window.code == GAUSSIAN and problem.d > 2 and not problem.needs_pairs:
        reach = problem.reach(frame.origin, problem.points) + problem.reach(frame.origin, problem.samples)
        rounding = (problem.d + 4) * EPS * reach**2
        if rounding < problem.rtol / 32:
            form, twin_square = EXPANDED, rounding
    totals = problem.total_weights()
    floor = float(totals.min()) * problem.floor_share
    twin_square = -1.0 if problem.left_out is None else twin_square
    quick = Recipe(
        problem.window.code, problem.d, form, precision_for(problem), False, 0.7 * problem.rtol, floor, twin_square
    )
    if problem.window.compact or (floor and form != TWO_FLOATS):
        return Recipes(quick, quick, 0.0)
    careful = quick._replace(floating=not floor)
    deepest = 60.0 if quick.precision == SINGLE else 600.0  # well above the decay at which terms are dropped
    if form == TWO_FLOATS and problem.window.code == GAUSSIAN:
        # By Jensen's inequality a sum of 2^−r² of the total weight comes from about r away, or nearer. There the
        # rounding of one float moves the exponent by r times as much.
        rounding = (problem.d + 1) * EPS * (problem.reach(frame.origin, problem.points) + 13)
        radius = (problem.rtol / 4 or TIGHTEST / 2) / (2 * math.log(2) * rounding)
        if radius > 4:
            quick, deepest = quick._replace(form=PLAIN), min(deepest, radius**2)
    return Recipes(quick, careful, float(totals.max()) * 2.0**-deepest)


def _pack(recipe: Recipe, rows: Rows, frame: Frame, extras: list[object]) -> Floats:
    if recipe.form != EXPANDED:
        return tables.pack(rows.values, frame, extras)
    table = tables.pack(rows.values, frame, [0.0, *extras])
    np.einsum("ij,ij->j", table[: recipe.d], table[: recipe.d], out=table[recipe.d])
    return table


class _Samples(NamedTuple):
    tree: Tree
    node_weights: Floats
    node_scales: Floats | None  # if the kernel needs its `Extras`


def _scales(widths: Floats | None) -> Floats | float:
    return 1.0 if widths is None else widths**-2.0


def _prepared(problem: Problem, recipe: Recipe, frame: Frame, prune: bool, extras: bool) -> _Samples:
    weights = [1.0] if problem.weights is None else list(problem.weights.T)
    table = _pack(recipe, problem.samples, frame, [*[_scales(problem.sample_widths)] * extras, *weights])
    if not prune:
        tree = tables.single_leaf(table, problem.n, frame.axes)
        return _Samples(tree, np.empty((1, problem.columns)), np.ones(1) if extras else None)
    leaf_size = planner.sum_leaf_size(problem.n, problem.n if problem.ahead else problem.m, problem.d)
    # The samples' scales are one more axis of the tree, so that each box bounds them too.
    scaled = problem.sample_widths is not None
    tree = tables.build_tree(table, problem.n, frame.axes + scaled, leaf_size)
    node_weights = np.empty((len(tree.nodes), problem.columns))
    pair_sums.weigh_nodes(tree, node_weights)
    node_scales = tree.boxes[:, 0, -1].copy() if scaled else np.ones(len(tree.nodes))
    return _Samples(tree, node_weights, node_scales if extras else None)


def _solve(problem: Problem, prune: bool) -> Floats:
    frame = problem.frame()
    recipes, extras = _recipes(problem, frame), problem.needs_pairs or bool(problem.moments)
    build = partial(_prepared, problem, recipes.quick, frame, prune, extras)
    samples = (
        problem.recall(("pairs", recipes.quick.form, frame.axes, prune, extras), None, build)
        if problem.ahead
        else build()
    )
    block = _BLOCK_VALUES // (frame.axes + problem.outputs + 2 + extras * problem.d)
    return np.asarray(problem.in_blocks(block, lambda part: _solve_block(part, recipes, frame, samples)))


def _chained(moments: tuple[Moment, ...]) -> tuple[list[Moment], NDArray[np.int64]]:
    """The moments with those that they are built from, and the kernel's recipe for each."""
    parents = {Moment(column, axes[:end]) for column, axes in moments for end in range(1, len(axes))}
    chain = sorted(parents | set(moments), key=lambda moment: (moment not in parents, len(moment.axes), moment))
    places = {moment: place for place, moment in enumerate(chain)}
    steps = [(places.get(Moment(column, axes[:-1]), -1 - column), axes[-1]) for column, axes in chain]
    return chain, np.array(steps, np.int64).reshape(-1, 2)


def _solve_block(problem: Problem, recipes: Recipes, frame: Frame, prepared: _Samples) -> Floats:
    assert isinstance(problem.points, Rows)
    m, (samples, node_weights, node_scales), unit = problem.m, prepared, problem.window.unit
    rows: list[object] = [] if problem.left_out is None else list(problem.own_weights().T)
    chain, steps = _chained(problem.moments)
    query_row = frame.axes + (recipes.quick.form == EXPANDED)
    if node_scales is not None:
        centres = [0.0] * problem.d if problem.centres is None else list(problem.centres.T * unit)
        rows = [_scales(problem.query_widths), *centres, *rows]
    queries = _pack(recipes.quick, problem.points, frame, [*rows, range(m)])
    packet_cost = PACKET * problem.n * planner.pair_nanoseconds(problem.d, problem.window, problem.outputs)
    packet_cost *= 8 if recipes.quick.form == TWO_FLOATS else 1
    shortest, longest = (max(1, int(duration / packet_cost)) for duration in _TASK_NANOSECONDS)
    if len(samples.nodes) > 1:
        leaves = tables.leaves_of(tables.build_tree(queries, m, frame.axes, PACKET))
        per_task = min(4 * longest, max(4 * shortest, len(leaves) / 16 / threads.count()))
    else:
        run = threads.shares(-(-m // PACKET), shortest, each=8)[0].stop
        leaves = tables.runs_as_leaves(m, PACKET * min(longest, run))
        per_task = 1
    sums, shifts = np.empty((m, problem.columns + len(chain))), np.empty(m)

    def evaluate(chunk: slice) -> None:
        work = aligned(pair_sums.work_size(problem.d, problem.columns))
        extras = None
        if node_scales is not None:
            extras = Extras(
                steps,
                int(steps[:, 0].max(initial=-1)) + 1,
                node_scales,
                query_row,
                problem.squared,
                aligned(pair_sums.extra_work_size(problem.d, len(chain))),
            )
        pair_sums.sum_leaves(recipes, samples, node_weights, queries, leaves[chunk], work, sums, shifts, extras)

    threads.run(evaluate, threads.chunks(len(leaves), per_task))
    if chain:
        places = {moment: place for place, moment in enumerate(chain, problem.columns)}
        sums = sums[:, [*range(problem.columns), *(places[moment] for moment in problem.moments)]]
        sums[:, problem.columns :] /= [unit ** len(moment.axes) for moment in problem.moments]
    return np.asarray(problem.finish(sums, shifts if shifts.any() else None))
