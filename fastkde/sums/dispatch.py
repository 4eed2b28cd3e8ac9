"""Hands a sum to the engine that the planner chooses."""

from ..arrays import Array
from ..windows import UserWindow
from . import custom, pairs
from .problem import Problem


def solve(problem: Problem, method: str, on_gpu: bool) -> Array:
    if isinstance(problem.window, UserWindow):
        return custom.direct(problem)
    return pairs.tree(problem) if method == "tree" else pairs.direct(problem)
