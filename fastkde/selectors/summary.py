"""A stand-in of bounded size for samples that come in blocks.

Up to two million values it is the samples themselves. Above that, in one dimension it is the centroids of very fine
cells, and in more it is an even subsample. The count, the box and the covariance are always those of the whole.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..blocks import Block, Blocks, log_weight, no_samples
from ..domain import Domain, as_domain
from ..inputs import STREAMED_VALUES, Rows, as_rows, spaced_indices
from ..normals import Moments, moments_of
from ..sums.weights import for_density
from .sample import Sample, count_weight

_QUANTILES, _EVEN_CELLS = 2**16, 2**15


class _Survey(NamedTuple):
    """Of the rows of one block that have weight."""

    box: Rows  # with no values
    rows: int
    log_weight: float
    squares: float  # the sum of their squared shares of that weight
    moments: Moments | None


class Census(NamedTuple):
    box: Rows  # with no values
    starts: Any  # of each block's rows that have weight, and then their number
    log_weight: float
    size: float  # Kish's
    moments: Moments | None


def _survey(block: Block, weight_type: str, with_moments: bool) -> _Survey | None:
    if (weighted := block.weighted()) is None:
        return None
    count_weight(weighted, weight_type)
    rows, shares = (
        weighted.samples,
        None if weighted.weights is None else weighted.weights[:, 0] / weighted.weights.sum(),
    )
    squares = 1 / rows.size if shares is None else float(np.einsum("i,i", shares, shares))
    moments = moments_of(rows, shares) if with_moments else None
    return _Survey(
        rows._replace(values=np.empty((0, len(rows.low)))), rows.size, log_weight(weighted), squares, moments
    )


def _census(surveys: list[_Survey | None]) -> Census:
    found = [survey for survey in surveys if survey is not None]
    if not found:
        raise no_samples()
    boxes, _, logs, squares, parts = zip(*found, strict=True)
    total = float(np.logaddexp.reduce(logs))
    shares, moments = np.exp(np.array(logs) - total), None
    if parts[0] is not None:
        means, covariances = (np.concatenate([part[field] for part in parts]) for field in (1, 2))
        offsets = means - means[0] - shares @ (means - means[0])
        moments = Moments(
            np.ones(1),
            means[:1] - offsets[0],
            (np.tensordot(shares, covariances, 1) + offsets.T * shares @ offsets)[None],
        )
    box = Rows(boxes[0].values, np.min([box.low for box in boxes], axis=0), np.max([box.high for box in boxes], axis=0))
    starts = np.cumsum([0, *(survey.rows if survey else 0 for survey in surveys)])
    return Census(box, starts, total, 1 / float(shares**2 @ squares), moments)


def census_of(blocks: Blocks, weight_type: str = "importance", with_moments: bool = False) -> Any:
    return blocks.call(_census, blocks.each(_survey, weight_type, with_moments))


def domain_of(blocks: Blocks, census: Any, bounds: Any, period: Any) -> Any:
    return blocks.call(lambda census: as_domain(bounds, period, census.box), census)


def _positions(census: Census, wanted: int) -> Any:
    count = int(census.starts[-1])
    return spaced_indices(count, count if count * len(census.box.low) <= STREAMED_VALUES else wanted)


def _pick(block: Block, census: Census, positions: Any) -> tuple[Floats, Floats | None] | None:
    first, last = census.starts[block.place : block.place + 2]
    mine = positions[slice(*np.searchsorted(positions, [first, last]))] - first
    if not len(mine):
        return None
    if block.weights is None:
        return block.values[mine], None
    mine = np.flatnonzero(block.weights)[mine]
    return block.values[mine], np.ravel(block.weights)[mine].astype(np.float64)


def _joined(parts: list[Any]) -> tuple[Floats, Floats | None]:
    values, weights = zip(*filter(None, parts), strict=True)
    return np.concatenate(values), None if weights[0] is None else np.concatenate(weights)


def _edges(census: Census, picked: tuple[Floats, Any], domain: Domain | None) -> Floats | None:
    """Cells of equal count resolve every cluster, and cells of equal width resolve the tails."""
    values = picked[0]
    if values.shape[1] > 1 or len(values) == census.starts[-1]:
        return None
    box = census.box if domain is None else domain.wrapped(census.box)
    x = np.sort(values[:, 0].astype(np.float64) if domain is None else domain.fold(0, values[:, 0].astype(np.float64)))
    return np.unique(np.r_[x[:: max(1, len(x) // _QUANTILES)], np.linspace(box.low[0], box.high[0], _EVEN_CELLS)])


def _binned(block: Block, census: Census, edges: Floats | None, domain: Domain | None) -> Floats | None:
    """For each cell: its share of the weight, that times its mean offset from its edge, and the share off the edge."""
    if edges is None or (weighted := block.weighted()) is None:
        return None
    x, weights = (weighted.samples if domain is None else domain.wrapped(weighted.samples)).values[:, 0], None
    if weighted.weights is None:
        x = np.sort(x).astype(np.float64, copy=False)
    else:
        order = np.argsort(x)
        x, weights = x[order].astype(np.float64, copy=False), weighted.weights[order, 0]
    firsts = np.searchsorted(x, edges)
    counts = np.diff(np.r_[firsts, len(x)])
    cells, used = np.zeros((3, len(edges))), counts > 0
    x -= np.repeat(edges, counts)
    cells[0, used] = counts[used] if weights is None else np.add.reduceat(weights, firsts[used])
    cells[1, used] = np.add.reduceat(x if weights is None else x * weights, firsts[used])
    cells[2] = cells[0] * (cells[1] > 0)
    return np.asarray(cells * math.exp(weighted.log_scale[0] - census.log_weight))


def _added(first: Floats | None, second: Floats | None) -> Floats | None:
    return second if first is None else first if second is None else first + second


def _stand_in(census: Census, picked: Any, edges: Any, cells: Any, weight_type: str, domain: Domain | None) -> Sample:
    size = math.exp(census.log_weight) if weight_type == "counts" else census.size
    if edges is None:
        sample = Sample.of(for_density(as_rows(picked[0], "samples", False), picked[1], False), weight_type, domain)
        if sample.rows.size == census.starts[-1]:
            return sample
        box = census.box if domain is None else domain.wrapped(census.box)
        sample = replace(sample, rows=box._replace(values=sample.rows.values), stands_for=size)
    else:
        shares, offsets, spread = cells[:, cells[0] > 0]
        rows = as_rows(edges[cells[0] > 0] + offsets / shares, "samples", False)
        sample = Sample(rows, shares / shares.sum(), 1 / size, domain, binned=bool(spread.sum() > 0.5))
    cyclic = domain is not None and domain.periodic.any()
    return replace(sample, moments=None if cyclic else census.moments)


def on_summary(
    blocks: Blocks, census: Any, use: Callable[[Sample], Any], rows: int, weight_type: str, domain: Any = None
) -> Any:
    """`use` of the stand-in. A subsample has `rows` rows."""
    positions = blocks.call(_positions, census, rows if blocks.d > 1 else 2**20)
    picked = blocks.call(_joined, blocks.each(_pick, census, positions))
    edges = blocks.call(_edges, census, picked, domain)
    cells = blocks.merged(_added, _binned, census, edges, domain) if blocks.d == 1 else None
    return blocks.call(use, blocks.call(_stand_in, census, picked, edges, cells, weight_type, domain))
