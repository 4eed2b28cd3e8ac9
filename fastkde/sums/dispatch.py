"""Hands a sum to the engine that the caller or the planner chooses. Engines are imported when first needed."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastkde_kernels.formulas import GAUSSIAN

from .. import planner
from ..arrays import Array, beside
from ..bandwidth import is_diagonal
from ..grid import Grid, is_even
from ..inputs import rows_of, spaced_indices
from ..windows import UserWindow
from . import custom, pairs, streamed
from .problem import Problem


def solve(problem: Problem, method: str, on_gpu: bool) -> Array:
    _check_method(problem, method, on_gpu)
    if isinstance(problem.window, UserWindow):
        return streamed.solve(problem, custom.direct) if streamed.is_needed(problem) else custom.direct(problem)
    if (
        isinstance(problem.points, Grid)
        and not problem.needs_pairs
        and any((axis[1:] <= axis[:-1]).any() for axis in problem.points.axes)
    ):
        return _on_unordered_grid(problem, problem.points, method, on_gpu)
    if method == "auto" or (method == "lattice" and problem.rtol == 0):
        return _planned(problem, on_gpu)
    return _run(problem, on_gpu, method, tried=frozenset(), forced=True)


def _check_method(problem: Problem, method: str, on_gpu: bool) -> None:
    if isinstance(problem.window, UserWindow):
        if on_gpu:
            raise ValueError("kernel is a Python function, which cannot run on the GPU; pass device='cpu'.")
        if method not in ("auto", "direct"):
            raise ValueError(f"method={method!r} needs a window by name; a function is summed with method='direct'.")
    if method == "lattice" and (problem.window.code != GAUSSIAN or problem.d > 3):
        raise ValueError("method='lattice' serves the Gaussian in 1 to 3 dimensions; use method='auto'.")
    if method == "tree" and on_gpu:
        raise ValueError("method='tree' runs on the CPU alone; use method='auto', or device='cpu'.")


def _planned(problem: Problem, on_gpu: bool, tried: frozenset[str] = frozenset()) -> Array:
    return _run(problem, on_gpu, engine_for(problem, on_gpu, tried), tried)


def engine_for(problem: Problem, on_gpu: bool, tried: frozenset[str] = frozenset()) -> str:
    sizes, weighted = (problem.n, problem.m, problem.d, problem.window), problem.weights is not None
    with np.errstate(over="ignore", invalid="ignore"):  # The engines refuse data that is this wide.
        extents = np.fmin(np.abs(problem.matrix) @ (problem.samples.high - problem.samples.low), 1e99).tolist()
    job = planner.Job(*sizes, problem.rtol, weighted, _grid_facts(problem), extents, ahead=problem.ahead)
    if problem.needs_pairs or problem.moments:
        by_powers = problem.sample_widths is None and problem.centres is None and not problem.squared
        if by_powers and "spans" not in tried and planner.wants_spans(job):
            return "spans"
        tried |= {"sweep", "lattice", "nearby"} if problem.needs_pairs else {"sweep"}
    elif (
        job.grid is None
        and not (on_gpu or tried or problem.ahead)
        and max(extents) < 1e99
        and planner.wants_pilot(*sizes)
    ):
        job = job._replace(near=_near_share(problem))
    return planner.sum_engine(job, on_gpu, tried)


def _near_share(problem: Problem) -> float:
    """Among a few samples and queries, the share of pairs whose term is over 2^−25."""
    some = problem.samples.values[spaced_indices(problem.n, 64)].astype(np.float64) @ problem.matrix.T
    pilots = rows_of(problem.points, spaced_indices(problem.m, 64, phase=0.5)).values @ problem.matrix.T
    with np.errstate(over="ignore"):
        return float(np.mean(sum((x - q[:, None]) ** 2 for x, q in zip(some.T, pilots.T, strict=True)) < 25))


def _grid_facts(problem: Problem) -> planner.GridFacts | None:
    grid = problem.points
    if not isinstance(grid, Grid) or problem.d > 3 or not is_diagonal(problem.matrix):
        return None
    if problem.needs_pairs or problem.moments:
        return None
    if not (problem.window.compact or (problem.floor_share and problem.rtol)):
        return None
    return planner.GridFacts(
        problem.nodes_in_window(), problem.d == 1 and is_even(grid.axes[0]), bool(problem.floor_share)
    )


def _run(problem: Problem, on_gpu: bool, engine: str, tried: frozenset[str], forced: bool = False) -> Array:
    # An engine that cannot vouch for some of its results hands those queries back to the planner.
    exact = partial(_planned, on_gpu=on_gpu, tried=tried | {engine})
    if engine == "lattice":
        from ..lattice.engine import solve as by_lattice

        if on_gpu:
            from ..cuda import lattice as gpu_stages

            return by_lattice(problem, gpu_stages, exact, forced)
        from ..lattice import stages

        return by_lattice(problem, stages, exact, forced)
    if on_gpu:
        from ..cuda.pairs import direct

        return direct(problem)
    if engine in ("direct", "tree", "sweep", "nearby") and streamed.is_needed(problem):
        return streamed.solve(problem, lambda block: _run(block, False, engine, tried, forced))
    if engine == "spans":
        from . import spans

        return spans.solve(problem, exact)
    if engine == "nearby":
        from . import nearby

        return nearby.solve(problem, exact)
    if engine in ("bins", "sweep"):
        from . import line

        return (line.on_even_grid if engine == "bins" else line.by_sweep)(problem, exact)
    if engine in ("scatter", "boxes"):
        from . import scatter

        return (scatter.scatter if engine == "scatter" else scatter.boxes)(problem)
    return (pairs.tree if engine == "tree" else pairs.direct)(problem)


def _on_unordered_grid(problem: Problem, grid: Grid, method: str, on_gpu: bool) -> Array:
    """The engines take axes that ascend."""
    axes, positions = zip(*(np.unique(axis, return_inverse=True) for axis in grid.axes), strict=True)
    ordered = Grid(*axes)
    result = solve(replace(problem, points=ordered), method, on_gpu).reshape(*ordered.shape, -1)
    return result[tuple(beside(result, index) for index in np.ix_(*positions))].reshape(grid.size, -1)
