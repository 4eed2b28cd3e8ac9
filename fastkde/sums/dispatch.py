"""Hands a sum to the engine that the caller or the planner chooses."""

from dataclasses import replace

import numpy as np

from fastkde_kernels.formulas import GAUSSIAN

from .. import planner
from ..arrays import Array, beside
from ..grid import Grid
from ..windows import UserWindow
from . import custom, pairs
from .problem import Problem


def check_method(problem: Problem, method: str, on_gpu: bool) -> None:
    if isinstance(problem.window, UserWindow):
        if on_gpu:
            raise ValueError("kernel is a Python function, which cannot run on the GPU; pass device='cpu'.")
        if method not in ("auto", "direct"):
            raise ValueError(f"method={method!r} needs a window by name; a function is summed with method='direct'.")
    if method == "lattice" and (problem.window.code != GAUSSIAN or problem.d > 3):
        raise ValueError("method='lattice' serves the Gaussian in 1 to 3 dimensions; use method='auto'.")
    if method == "tree" and on_gpu:
        raise ValueError("method='tree' runs on the CPU alone; use method='auto', or device='cpu'.")


def solve(problem: Problem, method: str, on_gpu: bool) -> Array:
    check_method(problem, method, on_gpu)
    if isinstance(problem.window, UserWindow):
        return custom.direct(problem)
    if isinstance(problem.points, Grid) and any((axis[1:] <= axis[:-1]).any() for axis in problem.points.axes):
        return _on_unordered_grid(problem, problem.points, method, on_gpu)
    forced = method != "auto"
    if not forced:
        method = planner.sum_engine(problem.n, problem.m, problem.d, problem.window, problem.rtol, on_gpu)
    if method == "lattice" and problem.rtol == 0:
        method = "direct"
    if on_gpu:
        from ..cuda import lattice as gpu_stages
        from ..cuda import pairs as gpu_pairs
        from ..lattice import engine

        return engine.solve(problem, gpu_stages, gpu_pairs.direct, forced) if method == "lattice" else gpu_pairs.direct(problem)
    if method == "lattice":
        from ..lattice import engine, stages

        return engine.solve(problem, stages, pairs.tree, forced)
    return pairs.tree(problem) if method == "tree" else pairs.direct(problem)


def _on_unordered_grid(problem: Problem, grid: Grid, method: str, on_gpu: bool) -> Array:
    """The engines take axes that ascend."""
    axes, positions = zip(*(np.unique(axis, return_inverse=True) for axis in grid.axes), strict=True)
    ordered = Grid(*axes)
    result = solve(replace(problem, points=ordered), method, on_gpu).reshape(*ordered.shape, -1)
    return result[tuple(beside(result, index) for index in np.ix_(*positions))].reshape(grid.size, -1)
