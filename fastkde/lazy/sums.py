"""`parzen` and `kernel_sum` on Dask arrays. A density is the weighted mean of the blocks' own densities."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, to_host
from ..bandwidth import whitener
from ..blocks import Block, log_weight, no_samples
from ..inputs import Rows
from ..selectors import select_in_blocks
from ..sums import api
from ..sums.weights import others_share
from ..windows import Window
from .blocks import DaskBlocks, Queries, merge_all

_UNKNOWN_COUNT = 2.0**40  # stands for n in a grid's floor, where the chunks' sizes are not known


class Share(NamedTuple):
    """Values from some of the samples, and the log of those samples' weight: one number, or one for each query."""

    values: Floats
    log_weight: Any


def mean_of_shares(log: bool, first: Share | None, second: Share | None) -> Share | None:
    if first is None or second is None:
        return first or second
    total = np.logaddexp(first.log_weight, second.log_weight)
    parts = [share.log_weight - np.maximum(total, -1e300) for share in (first, second)]
    if log:
        return Share(np.logaddexp(first.values + parts[0], second.values + parts[1]), total)
    return Share(first.values * np.exp(parts[0]) + second.values * np.exp(parts[1]), total)


def values_of(share: Share | None, queries: Any, columns: tuple[int, ...] = ()) -> Floats:
    if queries is None:
        return np.empty((0, *columns))
    if share is None:
        raise no_samples()
    if np.min(share.log_weight) == -math.inf:
        raise ValueError("points=None leaves one sample out, which needs at least two samples that have weight.")
    return share.values


def _over_all(
    blocks: DaskBlocks,
    points: Any,
    share: Callable[..., Any],
    merge: Callable[..., Any],
    width: Any,
    columns: tuple[int, ...],
) -> Any:
    queries, results = Queries.of(points, blocks, blocks.d), []
    for place, part in enumerate(queries.parts):
        shares = blocks.each(share, part, place if points is None else None, width)
        results.append(blocks.call(values_of, merge_all(merge, shares), part, columns))
    return queries.assembled(results, columns)


def _width(bandwidth: Any, blocks: DaskBlocks, window: Window) -> Any:
    if isinstance(bandwidth, str):
        return select_in_blocks(bandwidth, blocks, window)
    whitener(bandwidth, blocks.d, window)
    return np.array(bandwidth, np.float64)


def count_for_floor(blocks: DaskBlocks) -> float:
    return _UNKNOWN_COUNT if math.isnan(sum(blocks.sizes)) else float(sum(blocks.sizes))


def parzen(samples: Any, points: Any, bandwidth: Any, weights: Any, options: api.Options, log: bool) -> Any:
    blocks = DaskBlocks(samples, weights)
    share = functools.partial(_density, options._replace(total=count_for_floor(blocks)), log)
    width = _width(bandwidth, blocks, options.window)
    return _over_all(blocks, points, share, functools.partial(mean_of_shares, log), width, ())


def _density(options: api.Options, log: bool, block: Block, queries: Any, own: int | None, width: Any) -> Share | None:
    if (weighted := block.weighted()) is None or queries is None:
        return None
    rows, total = Rows(block.values, weighted.samples.low, weighted.samples.high), log_weight(weighted)
    if weighted.kept is not None:
        rows = block.rows() or rows
    if own != block.place:
        return Share(to_host(api.density(rows, queries, width, block.weights, options, log)), total)
    left_out = weighted.left_out(rows.size)
    if weighted.samples.size == 1:  # Without its one sample, the block has no weight.
        return Share(
            to_host(api.density(rows, rows, width, block.weights, options, log)),
            np.where(left_out < 0, total, -math.inf),
        )
    values = to_host(api.density(rows, None, width, block.weights, options, log))
    return Share(values, total + np.log(others_share(weighted, left_out)))


def kernel_sum(samples: Any, points: Any, bandwidth: Any, weights: Any, options: api.Options) -> Any:
    blocks = DaskBlocks(samples, weights)
    share = functools.partial(_sum, options._replace(total=count_for_floor(blocks)))
    width = _width(bandwidth, DaskBlocks(samples) if isinstance(bandwidth, str) else blocks, options.window)
    return _over_all(blocks, points, share, _added, width, blocks.weight_shape)


def _sum(options: api.Options, block: Block, queries: Any, own: int | None, width: Any) -> Share | None:
    if (rows := block.rows()) is None or queries is None:
        return None
    if own == block.place and rows.size == 1:
        return Share(np.zeros(np.shape(block.weights) or 1), 0.0)
    return Share(
        to_host(api.unnormalised(rows, None if own == block.place else queries, width, block.weights, options)), 0.0
    )


def _added(first: Share | None, second: Share | None) -> Share | None:
    return first or second if first is None or second is None else Share(first.values + second.values, 0.0)


def weighted_mean(values: Any, weights: Any) -> float:
    """Of a Dask array."""

    def mean(block: Block) -> Share | None:
        if block.weights is None:
            return Share(block.values.mean(), math.log(len(block.values))) if len(block.values) else None
        if (weighted := block._replace(values=np.zeros_like(block.values)).weighted()) is None:
            return None
        kept = block.weights > 0
        return Share(np.average(block.values[kept, 0], weights=block.weights[kept]), log_weight(weighted))

    blocks = DaskBlocks(values, weights)
    return float(blocks.call(values_of, blocks.merged(functools.partial(mean_of_shares, False), mean), True).compute())
