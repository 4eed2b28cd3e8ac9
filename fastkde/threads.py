"""One thread pool for all compiled loops.

The loops release the GIL and take short chunks of work. Unlike Numba's own threading layers, that survives a fork and
concurrent callers, and lets Ctrl-C through.
"""

import functools
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numba

Task = TypeVar("Task")
Result = TypeVar("Result")


def count() -> int:
    """The cores that this process may use, or `NUMBA_NUM_THREADS`."""
    return int(numba.config.NUMBA_NUM_THREADS)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, count() - 1), thread_name_prefix="fastkde")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`function` of each task, in order. The calling thread works too, so a busy pool delays nothing."""
    if len(tasks) < 2 or count() == 1:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = deque(enumerate(tasks))

    def work() -> None:
        try:
            while True:
                try:
                    index, task = waiting.popleft()
                except IndexError:
                    return
                results[index] = function(task)
        finally:
            waiting.clear()  # After an error or Ctrl-C, the other threads stop at their next task.

    helpers = [_pool().submit(work) for _ in range(min(count(), len(tasks)) - 1)]
    try:
        work()
    finally:
        helpers = [helper for helper in helpers if not helper.cancel()]
        wait(helpers)
    for helper in helpers:
        helper.result()
    return results


def chunks(total: int, longest: float) -> list[slice]:
    """Cut `range(total)` into equal slices of at most `longest`."""
    pieces = -(-total // max(1, int(longest)))
    return [slice(total * i // pieces, total * (i + 1) // pieces) for i in range(pieces)]


def shares(total: int, shortest: float, each: int = 1) -> list[slice]:
    """Cut `range(total)` into `each` slices for every thread, or fewer where they would be under `shortest`."""
    pieces = max(1, min(count() * each, int(total // max(1, shortest))))
    return chunks(total, -(-total // pieces))
