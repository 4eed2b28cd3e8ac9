"""The k-th distance over Dask blocks, with traffic that does not grow with k.

The blocks count their samples within a few trial radii of each query, which narrows a bracket on its distance. After a
fixed number of rounds they list what is left inside it. The rounds only save work: the answer is exact without them.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..blocks import Block, no_samples
from ..inputs import Rows, rows_of
from ..neighbors import api
from ..neighbors.search import NORMS, Shell
from ..neighbors.tree import SortedSearch, TreeSearch
from .blocks import DaskBlocks, Queries, merge_all

_ROUNDS = 8
_LISTED = 8  # A bracket that holds no more samples than this is not narrowed.


@dataclass(frozen=True)
class _Local:
    """One block's search, for one block of queries. Distances here are in the data's units."""

    search: TreeSearch
    queries: Rows

    @property
    def scale(self) -> float:
        return float(self.search.frame.matrix[0, 0])

    def kth(self, k: int) -> Floats:
        return self.search.with_rank(k).kth(self.queries) / self.scale

    def shell(self, which: Any, radii: Floats) -> Shell:
        within, beyond, repeated = self.search.shell(self.queries.take(which), radii * self.scale)
        return Shell(within, beyond / self.scale, repeated)


class _Bracket(NamedTuple):
    """For each query, the k-th distance is at least `first` and at most `high`."""

    k: int
    low: Floats  # Fewer than k samples lie within it: `below` of them. `first` is the next distance.
    below: Floats
    first: Floats
    high: Floats  # `within` samples lie within it.
    within: Floats
    trials: Floats  # (3, m), and NaN where none is needed

    @property
    def is_open(self) -> Any:
        return (self.below < self.k - 1) & (self.first < self.high)


def _open(block: Block, queries: Any, k: int, request: api.Request, ties: bool) -> _Local | None:
    if (rows := block.rows()) is None or queries is None:
        return None
    engine = SortedSearch if len(rows.low) == 1 else TreeSearch
    search = engine(
        rows, api.frame_for(rows, queries), min(k, rows.size), api.METRICS[request.metric], queries.size, ties
    )
    return _Local(search, rows_of(queries, slice(None)))


def _rank(count: int, k: int | None, left_out: bool) -> int:
    if not count:
        raise no_samples()
    return api.checked_rank(k, count, left_out) + left_out


def _hints(local: _Local | None, k: int, count: int) -> Floats | None:
    """Each block's distance at its fair share of k lies on one side of the answer or the other."""
    if local is None:
        return None
    size = local.search.samples.size
    fair = local.kth(-(-k * size // count))
    return np.array([fair, -fair, local.kth(k) if size >= k else np.full_like(fair, math.inf)])


def _least(first: Floats | None, second: Floats | None) -> Floats | None:
    return second if first is None else first if second is None else np.minimum(first, second)


def _start(hints: Floats | None, k: int, count: int) -> _Bracket | None:
    if hints is None:
        return None
    low, high = hints[0], np.minimum(-hints[1], hints[2])
    trials = np.array([np.nextafter(low, 0), low / 2 + high / 2, high])
    zeros = np.zeros(len(low))
    return _Bracket(k, zeros - 1, zeros, zeros, zeros + math.inf, zeros + count, trials)


def _count(local: _Local | None, trials: Floats | None) -> Floats | None:
    """For each trial that is needed: the count within it, and the next distance."""
    if local is None or trials is None or not len(which := np.flatnonzero(~np.isnan(trials[0]))):
        return None
    return np.array([local.shell(which, radii[which])[:2] for radii in trials])


def _combined(first: Floats | None, second: Floats | None) -> Floats | None:
    if first is None or second is None:
        return second if first is None else first
    return np.stack([first[:, 0] + second[:, 0], np.minimum(first[:, 1], second[:, 1])], axis=1)


def _narrowed(bracket: _Bracket | None, counts: Floats | None, d: int) -> _Bracket | None:
    if bracket is None or counts is None:
        return bracket
    k, trials, asked = bracket.k, bracket.trials, np.flatnonzero(~np.isnan(bracket.trials[0]))
    low, below, first, high, within = (field.copy() for field in bracket[1:6])
    for radii, (count, beyond) in zip(trials[:, asked], counts, strict=True):
        raised, lowered = (count < k) & (radii > low[asked]), (count >= k) & (radii < high[asked])
        low[asked[raised]], below[asked[raised]], first[asked[raised]] = radii[raised], count[raised], beyond[raised]
        high[asked[lowered]], within[asked[lowered]] = radii[lowered], count[lowered]
    bracket = _Bracket(k, low, below, first, high, within, np.full_like(trials, math.nan))
    wide = bracket.is_open & (within - below > _LISTED)
    # Two trials straddle the radius at which an even density would reach k, and the third halves the bracket.
    gap, rank, first, high = (within - below)[wide], (k - below)[wide], first[wide], high[wide]
    inner, share = (first / high) ** d, rank / gap
    spread = 1.5 * np.sqrt(share * (1 - share) / gap) + 1 / gap
    bracket.trials[:2, wide] = high * (inner + (1 - inner) * np.clip([share - spread, share + spread], 0, 1)) ** (1 / d)
    bracket.trials[2, wide] = np.where(first > high / 4, first / 2 + high / 2, np.sqrt(first) * np.sqrt(high))
    return bracket


def _trials(bracket: _Bracket | None) -> Floats | None:
    return None if bracket is None or np.isnan(bracket.trials[0]).all() else bracket.trials


def _list(local: _Local | None, bracket: _Bracket | None) -> list[Floats]:
    """Rows of query, distance and count, for the distances in the open brackets that could be the k-th."""
    if local is None or bracket is None or not len(which := np.flatnonzero(bracket.is_open)):
        return []
    start, radii, _ = local.shell(which, np.maximum(bracket.low[which], 0))
    start, radii = np.where(bracket.low[which] < 0, 0.0, [start, radii])
    seen, found = start, []
    while (going := (radii <= bracket.high[which]) & (seen - start < bracket.k - bracket.below[which])).any():
        which, start, seen, radii = which[going], start[going], seen[going], radii[going]
        within, beyond, _ = local.shell(which, radii)
        found.append(np.array([which, radii, within - seen]))
        seen, radii = within, beyond
    return found


def _selected(bracket: _Bracket | None, found: list[Floats]) -> Floats:
    if bracket is None:
        return np.empty(0)
    radii = bracket.first.copy()
    if found:
        listed = np.hstack(found)
        owners, distances, counts = listed[:, np.lexsort(listed[1::-1])]
        totals, which = np.cumsum(counts), np.flatnonzero(bracket.is_open)
        before = (totals - counts)[np.searchsorted(owners, which)]
        radii[which] = distances[np.searchsorted(totals, before + bracket.k - bracket.below[which])]
    return np.asarray(radii)


def _edge(local: _Local | None, radii: Floats) -> Floats | None:
    """For each ball: the count within, the next distance, and whether its edge has a repeated row, or any row."""
    if local is None:
        return None
    everyone = np.arange(len(radii))
    within, beyond, repeated = local.shell(everyone, radii)
    return np.array([within, beyond, repeated, within > local.shell(everyone, np.nextafter(radii, 0)).within])


def _edges(first: Floats | None, second: Floats | None) -> Floats | None:
    if first is None or second is None:
        return second if first is None else first
    return np.array([first[0] + second[0], np.minimum(first[1], second[1]), *(first[2:] + second[2:])])


def _doubtful(edge: Floats | None) -> Any:
    """The balls whose edges meet several blocks, which may hold the same row."""
    return np.zeros(0, np.int64) if edge is None else np.flatnonzero((edge[2] == 0) & (edge[3] > 1))


def _edge_rows(local: _Local | None, radii: Floats, doubtful: Any) -> list[Floats]:
    """The rows on those edges, each after its query's number."""
    from scipy.spatial import KDTree

    if local is None or not len(doubtful):
        return []
    samples, norm, found = local.search.samples.values.astype(np.float64), NORMS[local.search.metric], []
    tree = KDTree(samples, balanced_tree=False)
    on_edge = (
        local.shell(doubtful, radii[doubtful]).within - local.shell(doubtful, np.nextafter(radii[doubtful], 0)).within
    )
    for query, count in zip(doubtful[on_edge > 0], on_edge[on_edge > 0].astype(int), strict=True):
        point, radius = local.queries.values[query], radii[query]
        rows = samples[tree.query_ball_point(point, radius * (1 + 1e-14), norm)]
        misses = np.abs(np.linalg.norm(rows - point, norm, axis=1) - radius)
        found.append(np.column_stack([np.full(count, query), rows[np.argsort(misses)[:count]]]))
    return found


def _density(radii: Floats, edge: Any, rows: list[Floats], k: int, count: int, finish: Any) -> Floats:
    if edge is None:
        return radii
    repeated = edge[2] > 0
    if rows:
        distinct, copies = np.unique(np.concatenate(rows), axis=0, return_counts=True)
        repeated[distinct[copies > 1, 0].astype(int)] = True
    return np.asarray(finish(*api.widened_at_ties(k, radii, Shell(edge[0], edge[1], repeated)), count))


def evaluate(samples: Any, points: Any, request: api.Request, log: bool | None) -> Any:
    """The densities or their logs, or with `log` None the distances."""
    request.check()
    if request.device == "cuda":
        raise ValueError("the neighbours among Dask blocks are found on the CPU; pass device='cpu'.")
    blocks = DaskBlocks(samples)
    queries, call, results = Queries.of(points, blocks, blocks.d), blocks.call, []
    count: Any = sum(blocks.sizes)
    if math.isnan(count):
        count = call(sum, blocks.each(lambda block: len(block.values)))
        k = call(_rank, count, request.k, points is None)
    else:
        k = _rank(count, request.k, points is None)
    for part, shape in zip(queries.parts, queries.shapes, strict=True):
        searches = blocks.each(_open, part, k, request._replace(memory=None), log is not None)

        def gathered(merge: Any, function: Any, *arguments: Any, searches: list[Any] = searches) -> Any:
            return merge_all(merge, [call(function, search, *arguments) for search in searches])

        bracket = call(_start, gathered(_least, _hints, k, count), k, count)
        for _ in range(_ROUNDS):
            bracket = call(_narrowed, bracket, gathered(_combined, _count, call(_trials, bracket)), blocks.d)
        result = call(_selected, bracket, gathered(list.__add__, _list, bracket))
        if log is not None:
            edge = gathered(_edges, _edge, result)
            rows = gathered(list.__add__, _edge_rows, result, call(_doubtful, edge))
            finish = functools.partial(
                api.ball_density, d=blocks.d, metric=request.metric, left_out=points is None, log=log
            )
            result = call(_density, result, edge, rows, k, count, finish)
        results.append(call(np.reshape, result, shape if len(shape) > 1 else -1))
    return queries.assembled(results)
