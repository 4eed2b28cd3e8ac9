"""`knn_density` and `kth_distance`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastkde_kernels.formulas import CHEBYSHEV, EUCLIDEAN, MANHATTAN

from ..arrays import Array, in_blocks, is_lazy
from ..devices import check_device, run_on
from ..grid import Grid
from ..inputs import Rows, as_count, as_queries, as_rows, box_of, check_choice, check_column_order, rows_of
from ..tables import Frame
from ..windows import log_ball_volume
from .dispatch import engine_for
from .search import Search, Shell

METRICS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "chebyshev": CHEBYSHEV}


class Request(NamedTuple):
    k: int | None
    metric: str
    method: str
    device: str | None
    memory: dict[Any, Search] | None = None  # the searches that earlier calls on the same samples have built

    def check(self) -> None:
        check_choice(self.metric, "metric", METRICS)
        check_choice(self.method, "method", ("auto", "tree", "faiss", "approximate"))
        check_device(self.device)
        if self.k is not None:
            as_count(self.k, "k")


def checked_rank(k: int | None, n: int, left_out: bool) -> int:
    rank = math.isqrt(n) if k is None else int(k)
    if rank > n - left_out:
        raise ValueError(f"k={k} is out of range; pass a k from 1 to {n - left_out}, the number of neighbours.")
    return rank


def kth_distance(
    samples: ArrayLike,
    points: ArrayLike | Grid | None,
    k: int,
    *,
    metric: str = "euclidean",
    method: str = "auto",
    device: str | None = None,
) -> Any:
    """The distance from each point to its k-th nearest sample, as float64 arithmetic gives it.

    Parameters
    ----------
    samples : array-like of shape (n, d), or (n,) in one dimension
    points : array-like of shape (m, d) or (m,), Grid, or None
        Where to evaluate. None gives the distance from each sample to the k-th nearest of the others.
    k : int
        From 1 to n, or to n − 1 when `points` is None.
    metric : {"euclidean", "manhattan", "chebyshev"}
    method : {"auto", "tree", "faiss", "approximate"}
        All are exact but "approximate", which may overestimate a distance.
    device : {None, "cpu", "cuda"}
        None runs where the input lies.

    Returns
    -------
    float64 array of shape (m,), `points.shape` for a Grid, or (n,) for None
    """
    if k is None:
        raise TypeError("k must be a whole number, not None.")

    check_column_order(samples, points)
    if is_lazy(samples) or is_lazy(points):
        return _lazily(samples, points, Request(k, metric, method, device), None)

    def distances(search: Search, rows: Rows) -> Array:
        return search.kth(rows) / search.frame.matrix[0, 0]

    return _evaluate(samples, points, Request(k, metric, method, device), distances, resolves_ties=False)


def knn_density(
    samples: ArrayLike,
    points: ArrayLike | Grid | None,
    k: int | None = None,
    *,
    metric: str = "euclidean",
    log: bool = False,
    method: str = "auto",
    device: str | None = None,
) -> Any:
    """The kₙ-nearest-neighbour density, p(x) = k / (n · V(r_k)).

    V(r_k) is the volume of the ball that reaches the k-th nearest sample. Where r_k is 0 or that sample is a repeated
    row, k becomes the count within r_k and the radius moves midway to the next larger distance, which keeps the
    estimate finite on rounded data.

    The parameters and the result's shape are those of `kth_distance`. The default k is ⌊√n⌋, and `log` returns
    log p(x).
    """
    return density(samples, points, Request(k, metric, method, device), log)


def density(samples: Any, points: Any, request: Request, log: bool) -> Any:
    check_column_order(samples, points)
    if is_lazy(samples) or is_lazy(points):
        return _lazily(samples, points, request, bool(log))

    def from_balls(search: Search, rows: Rows) -> Array:
        counts, radii = _balls(search, rows)
        radii /= search.frame.matrix[0, 0]
        return ball_density(counts, radii, search.samples.size, len(rows.low), request.metric, points is None, log)

    return _evaluate(samples, points, request, from_balls, resolves_ties=True)


def _lazily(samples: Any, points: Any, request: Request, log: bool | None) -> Any:
    from ..lazy.neighbors import evaluate

    return evaluate(samples, points, request, log)


def ball_density(counts: Array, radii: Array, n: int, d: int, metric: str, left_out: bool, log: bool) -> Array:
    if not radii.all():
        raise ValueError("samples are all equal to one of the points, where the density is infinite; use parzen.")
    logs = np.log(radii)
    logs *= -d
    logs += np.log((counts - left_out) / (n - left_out)) - _log_unit_volume(METRICS[metric], d)
    with np.errstate(over="ignore"):
        return logs if log else np.exp(logs, out=logs)


def widened_at_ties(k: int, radii: Array, shell: Shell) -> tuple[Array, Array]:
    """The count and the radius that each density is made from."""
    tied = shell.repeated | (radii == 0)
    return np.where(tied, shell.within, k), np.where(
        tied & np.isfinite(shell.beyond), (radii + shell.beyond) / 2, radii
    )


def _balls(search: Search, rows: Rows) -> tuple[Array, Array]:
    radii = search.kth(rows)
    which: Any = slice(None)
    if not search.has_repeats and not len(which := np.flatnonzero(radii == 0)):
        return search.k, radii
    counts = np.full_like(radii, search.k)
    counts[which], radii[which] = widened_at_ties(search.k, radii[which], search.shell(rows.take(which), radii[which]))
    return counts, radii


def _log_unit_volume(metric: int, d: int) -> float:
    if metric == EUCLIDEAN:
        return log_ball_volume(d)
    return d * math.log(2) - (math.lgamma(d + 1) if metric == MANHATTAN else 0)


def _evaluate(
    samples: Any,
    points: Any,
    request: Request,
    result: Callable[[Search, Rows], Array],
    resolves_ties: bool,
) -> Any:
    request.check()
    metric = METRICS[request.metric]

    def compute(on_gpu: bool) -> Array:
        rows = as_rows(samples, "samples", on_gpu)
        queries = as_queries(points, rows, on_gpu)
        # A sample is its own nearest neighbour, so leaving it out means going one further.
        left_out = points is None
        rank, frame = checked_rank(request.k, rows.size, left_out), frame_for(rows, queries)
        engine = engine_for(request.method, on_gpu, rows, queries, frame, rank, metric)
        memory = {} if request.memory is None else request.memory
        search = memory.get(engine)
        if search is None or search.frame.matrix[0, 0] != frame.matrix[0, 0]:
            expected = queries.size if request.memory is None else rows.size // 8
            search = memory[engine] = engine(rows, frame, rank + left_out, metric, expected, resolves_ties)
        size = min(search.block, 2**23 // len(rows.low))
        return in_blocks(queries.size, size, lambda block: result(search, rows_of(queries, block))).reshape(
            queries.shape
        )

    return run_on(request.device, (samples, points), compute)


def frame_for(samples: Rows, points: Rows | Grid) -> Frame:
    """Scale by a power of two, which changes no digit, so that squares neither overflow nor underflow."""
    # The headroom gives most calls on the same samples the same frame.
    exponent = max(_exponent(samples) + 4, _exponent(points))
    d = len(samples.low)
    return Frame(np.zeros(d), np.eye(d) * math.ldexp(1.0, min(1000, 490 - exponent)))


def _exponent(points: Rows | Grid) -> int:
    return math.frexp(np.abs(box_of(points)).max() or 5e-324)[1]
