"""Takes a memory map in blocks through an engine that would otherwise copy all of it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import threads
from ..arrays import Floats
from ..inputs import STREAMED_VALUES, is_streamed
from ..progress import tracked
from .problem import Problem
from .weights import scaled


def is_needed(problem: Problem) -> bool:
    plain = not (problem.moments or problem.relative) and problem.sample_widths is None
    return plain and is_streamed(problem.samples)


def solve(problem: Problem, engine: Callable[[Problem], Floats]) -> Floats:
    """The blocks' sums add, and so do their error bounds."""
    total = np.full((problem.m, problem.columns), -math.inf if problem.log else 0.0)
    for block in tracked(threads.chunks(problem.n, STREAMED_VALUES // max(problem.d, problem.columns)), "summing"):
        part = replace(problem, samples=problem.samples.take(block), memory=None, ahead=False)
        if problem.weights is not None:
            part = replace(part, weights=problem.weights[block])
        if problem.left_out is not None:
            mine = (problem.left_out >= block.start) & (problem.left_out < block.stop)
            part = replace(part, left_out=np.where(mine, problem.left_out - block.start, -1))
        elif part.weights is not None:
            if not (largest := part.weights.max(axis=0).astype(np.float64)).any():
                continue
            samples, weights, log_scale, _ = scaled(part.samples, part.weights, largest)
            part = replace(part, samples=samples, weights=weights, log_scale=problem.log_scale + log_scale)
        (np.logaddexp if problem.log else np.add)(total, engine(part), out=total)
    return total
