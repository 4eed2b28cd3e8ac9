"""The k-th distance among candidates that another search has listed."""

import math

from .formulas import EUCLIDEAN
from .jit import Floats, Ints, kernel
from .kth import Goal, extend
from .selection import select


@kernel
def kth_listed(goal: Goal, samples: Floats, queries: Floats, candidates: Ints, scratch: Floats, radii: Floats) -> None:
    """Rows are points. A candidate of −1 is none. `scratch` has three rows, each SLACK longer than a list."""
    listed = candidates.shape[1]
    for i in range(len(queries)):
        for first in range(0, listed, 4):
            # Four chains at once, each in the tree's order of axes, so that both give the same bits.
            a, b = candidates[i, first], candidates[i, min(first + 1, listed - 1)]
            c, e = candidates[i, min(first + 2, listed - 1)], candidates[i, min(first + 3, listed - 1)]
            to_a = to_b = to_c = to_e = 0.0
            for axis in range(goal.d):
                q = queries[i, axis]
                to_a, to_b = extend(goal, to_a, samples[a, axis] - q), extend(goal, to_b, samples[b, axis] - q)
                to_c, to_e = extend(goal, to_c, samples[c, axis] - q), extend(goal, to_e, samples[e, axis] - q)
            scratch[0, first], scratch[0, first + 1], scratch[0, first + 2], scratch[0, first + 3] = (
                to_a,
                to_b,
                to_c,
                to_e,
            )
        for j in range(listed):
            if candidates[i, j] < 0:
                scratch[0, j] = math.inf
        distance = select(scratch[0], 0, listed, goal.k - 1, scratch[1])
        radii[i] = math.sqrt(distance) if goal.metric == EUCLIDEAN else distance
