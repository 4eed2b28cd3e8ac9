"""Hands a neighbour search to the engine that the caller or the planner chooses."""

from .. import planner
from .search import Search


def engine_for(method: str, on_gpu: bool, n: int, m: int, d: int, k: int, metric: int) -> type[Search]:
    """Engines are imported when first needed, FAISS and CUDA above all."""
    if on_gpu:
        if method != "auto":
            raise ValueError(f"method={method!r} runs on the CPU alone; use method='auto', or device='cpu'.")
        from ..cuda.neighbors import GpuSearch

        return GpuSearch
    if method == "auto":
        method = planner.neighbour_engine(n, m, d, k, metric)
    if method == "faiss":
        from .flat import FaissSearch

        return FaissSearch
    if method == "approximate":
        from .inverted import ApproximateSearch

        return ApproximateSearch
    from .tree import SortedSearch, TreeSearch

    return SortedSearch if d == 1 else TreeSearch
