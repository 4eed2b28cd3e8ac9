"""The k-th distance in one dimension, where the k nearest samples are a run of the sorted ones.

The run starts at the first sample that is no further from the query than the sample after the run.
"""

from .jit import Floats, Ints, inline, kernel
from .simd import item, local

STRIDE = 32
_TOGETHER = 64  # Bisections advance in step, so that their cache misses overlap.


@inline
def _bisect(x: Floats, k: int, candidates: int, queries: Floats, starts: Ints) -> None:
    while candidates > 1:
        half = candidates // 2
        for i in range(len(queries)):
            q, last = item(queries, i), item(starts, i) + half - 1
            starts[i] += half * (q - item(x, last) > item(x, last + k) - q)
        candidates -= half


@kernel
def kth_sorted(x: Floats, outline: Floats, queries: Floats, k: int, radii: Floats) -> None:
    """`outline` is every STRIDE-th sample that a run can follow, and then the k-th after each. It stays in cache."""
    starts = local(_TOGETHER, 0)
    marks, candidates = len(outline) // 2, len(x) - k + 1
    for first in range(0, len(queries), _TOGETHER):
        some = queries[first : first + _TOGETHER]
        starts[:] = 0
        _bisect(outline, marks, marks + 1, some, starts)
        for i in range(len(some)):
            starts[i] = max(0, min(starts[i] * STRIDE, candidates - STRIDE))
        _bisect(x, k, min(STRIDE, candidates), some, starts)
        for i in range(len(some)):
            radii[first + i] = max(some[i] - x[starts[i]], x[starts[i] + k - 1] - some[i])
