"""Hands a neighbour search to the engine that the caller or the planner chooses."""

from functools import partial

import numpy as np

from fastkde_kernels.tree import START, STOP

from .. import planner, tables
from ..grid import Grid
from ..inputs import Rows, rows_of, spaced_indices
from ..tables import Frame
from .search import NORMS, Search
from .tree import SortedSearch, TreeSearch


def engine_for(
    method: str, on_gpu: bool, samples: Rows, points: Rows | Grid, frame: Frame, k: int, metric: int
) -> type[Search]:
    """FAISS and CUDA are imported when first needed."""
    if on_gpu:
        if method != "auto":
            raise ValueError(f"method={method!r} runs on the CPU alone; use method='auto', or device='cpu'.")
        from ..cuda.neighbors import GpuSearch

        return GpuSearch
    d = len(samples.low)
    if method in ("auto", "approximate"):
        plan = partial(planner.neighbour_engine, samples.size, points.size, d, k, metric, method == "approximate")
        if (method := plan(1.0)) == "faiss":
            method = plan(_visited_share(samples, points, frame, k, metric))
    if method == "faiss":
        from .flat import FaissSearch

        return FaissSearch
    if method == "approximate":
        from .inverted import ApproximateSearch

        return ApproximateSearch
    return SortedSearch if d == 1 else TreeSearch


def _visited_share(samples: Rows, points: Rows | Grid, frame: Frame, k: int, metric: int) -> float:
    """How much of a tree a query must visit, as a few queries find on a subsample."""
    some = samples.take(spaced_indices(samples.size, 1024))
    pilots = rows_of(points, spaced_indices(points.size, 16, phase=0.5))
    search = TreeSearch(some, frame, 1 + k * (some.size - 1) // samples.size, metric, pilots.size, False)
    radii, (_, nodes, boxes) = search.kth(pilots), search.tree
    leaves = tables.is_leaf(nodes)
    queries = search.scaled(pilots.values)[:, None]
    gaps = np.linalg.norm(queries - np.clip(queries, boxes[leaves, 0], boxes[leaves, 1]), NORMS[metric], axis=2)
    return float(np.mean((gaps <= radii[:, None]) @ (nodes[leaves, STOP] - nodes[leaves, START])) / some.size)
