"""One thread pool for all compiled loops.

The loops release the GIL and take short chunks of work. Unlike Numba's own threading layers, that survives a fork and
concurrent callers, and lets Ctrl-C through.
"""

import contextlib
import functools
import numbers
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any


class set_num_threads:
    """Set how many threads a call may use, for the whole process. None restores the default.

    As a context manager, it sets the number back on leaving. The default is the least of the cores that affinity and
    container limits allow, `OMP_NUM_THREADS` and `NUMBA_NUM_THREADS`.
    """

    _chosen: int | None = None

    def __init__(self, n: int | None) -> None:
        if n is not None and (not isinstance(n, numbers.Integral) or n < 1):
            raise ValueError(f"n={n!r} is not a number of threads; pass a whole number of at least 1, or None.")
        self._before, set_num_threads._chosen = set_num_threads._chosen, n and int(n)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        set_num_threads._chosen = self._before


_limit: ContextVar[int | None] = ContextVar("fastkde_threads", default=None)


@contextlib.contextmanager
def limited(n: int) -> Iterator[None]:
    """For calls from this thread alone."""
    token = _limit.set(n)
    try:
        yield
    finally:
        _limit.reset(token)


def count() -> int:
    """How many threads a call may use."""
    return _limit.get() or set_num_threads._chosen or _default()


@functools.cache
def _default() -> int:
    from joblib import cpu_count

    limits = (os.environ.get(name, "").partition(",")[0].strip() for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    return min([cpu_count(), *(int(limit) for limit in limits if limit.isdecimal() and int(limit))])


@functools.lru_cache(maxsize=1)
def _pool(helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(helpers, thread_name_prefix="fastkde")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_default.cache_clear)


def run[Task, Result](function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`function` of each task, in order. The calling thread works too, so a busy pool delays nothing."""
    if len(tasks) < 2 or (workers := count()) == 1:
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

    helpers = [
        _pool(max(workers, set_num_threads._chosen or _default()) - 1).submit(work)
        for _ in range(min(workers, len(tasks)) - 1)
    ]
    try:
        work()
    finally:
        # After an error nobody waits: a task that is under way writes only to memory that it keeps alive.
        helpers = [helper for helper in helpers if not helper.cancel()]
    for helper in helpers:
        helper.result()
    return results


def chunks(total: int, longest: float) -> list[slice]:
    """Cut `range(total)` into equal slices of at most `longest`."""
    pieces = -(-total // max(1, int(longest)))
    return [slice(total * i // pieces, total * (i + 1) // pieces) for i in range(pieces)]


def shares(total: int, shortest: float, each: int = 1) -> list[slice]:
    """Cut `range(total)` into `each` slices for every thread, or fewer where they would be under `shortest`."""
    most = int(total // max(1, shortest))
    pieces = 1 if most < 2 else min(count() * each, most)
    return chunks(total, -(-total // pieces))
