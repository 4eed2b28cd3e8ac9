"""Hands a neighbour search to the engine that the caller or the planner chooses."""

from typing import Any

from .search import Search


def search_for(method: str, on_gpu: bool, *arguments: Any) -> Search:
    if on_gpu:
        if method != "auto":
            raise ValueError(f"method={method!r} runs on the CPU alone; use method='auto', or device='cpu'.")
        from ..cuda.neighbors import GpuSearch

        return GpuSearch(*arguments)
    raise NotImplementedError
