"""The k-th distance in one dimension, where the k nearest samples are a run of the sorted ones."""

from .jit import Floats, kernel
from .simd import item, local

_TOGETHER = 32  # Bisections advance in step, so that their cache misses overlap.


@kernel
def kth_sorted(x: Floats, queries: Floats, k: int, radii: Floats) -> None:
    """The run starts at the first sample that is no further than the sample after the run."""
    starts = local(_TOGETHER, 0)
    for first in range(0, len(queries), _TOGETHER):
        count = min(_TOGETHER, len(queries) - first)
        starts[:] = 0
        candidates = len(x) - k + 1
        while candidates > 1:
            half = candidates // 2
            for i in range(count):
                q, last = item(queries, first + i), item(starts, i) + half - 1
                starts[i] += half * (q - item(x, last) > item(x, last + k) - q)
            candidates -= half
        for i in range(count):
            q = queries[first + i]
            radii[first + i] = max(q - x[starts[i]], x[starts[i] + k - 1] - q)
