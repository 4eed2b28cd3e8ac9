"""A fitted Parzen estimate whose samples stay in Dask blocks. It is a mixture of the blocks' own estimates."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask
import numpy as np

from ..arrays import Floats, is_lazy, to_host
from ..blocks import Block, log_weight
from ..density.estimate import Estimate
from ..inputs import Rows
from ..selectors.sample import Sample, quantiles
from ..selectors.summary import census_of, on_summary
from .blocks import DaskBlocks, Queries, merge_all
from .sums import Share, count_for_floor, mean_of_shares, values_of

_OUTLINE_ROWS = 2**14


class Part(NamedTuple):
    model: Estimate
    log_weight: float


def _part(block: Block, outline: Estimate, count: float) -> Part | None:
    if (weighted := block.weighted()) is None:
        return None
    samples = weighted.samples if outline.domain is None else outline.domain.wrapped(weighted.samples)
    weights = None if weighted.weights is None else weighted.weights[:, 0]
    return Part(replace(outline, samples=samples, weights=weights, part_of=count), log_weight(weighted))


def _share(part: Part | None, queries: Any, method: Callable[[Estimate, Any], Any]) -> Share | None:
    return None if part is None or queries is None else Share(to_host(method(part.model, queries)), part.log_weight)


def _own_rows(part: Part | None) -> Rows | None:
    return None if part is None else part.model.samples


@dataclass(frozen=True)
class BlockParzen:
    blocks: DaskBlocks
    parts: list[Any]  # promises of a Part, or of None
    outline: Estimate  # with the window, the bandwidth and the domain, and any samples

    @classmethod
    def of(cls, samples: Any, weights: Any, outline: Estimate) -> BlockParzen:
        blocks = DaskBlocks(samples, weights)
        return cls(blocks, blocks.each(_part, outline, count_for_floor(blocks)), outline)

    @classmethod
    def around(cls, model: Estimate) -> BlockParzen:
        """An estimate in memory, to be asked at Dask points."""
        return cls(DaskBlocks(model.samples.values[:1]), [dask.delayed(Part(model, 0.0), traverse=False)], model)

    def _each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(part, *arguments)`, or None for a block with no weight."""
        return [
            self.blocks.call(lambda part, *rest: part and function(part, *rest), part, *arguments)
            for part in self.parts
        ]

    def _means(
        self, queries: list[Any], method: Callable[[Estimate, Any], Any], log: bool, columns: tuple[int, ...] = ()
    ) -> list[Any]:
        call, merge = self.blocks.call, functools.partial(mean_of_shares, log)
        return [
            call(values_of, merge_all(merge, [call(_share, part, some, method) for part in self.parts]), some, columns)
            for some in queries
        ]

    def _mean(
        self, points: Any, method: Callable[[Estimate, Any], Any], log: bool = False, columns: tuple[int, ...] = ()
    ) -> Any:
        """Lazy for Dask points, and otherwise computed."""
        queries = Queries.of(points, self.blocks, self.outline.d)
        result = queries.assembled(self._means(queries.parts, method, log, columns), columns)
        return result if is_lazy(points) else result.compute()

    def density(self, points: Any, log: bool, device: str | None = None) -> Any:
        return self._mean(points, lambda model, some: model.density(some, log, device), log)

    def gradient(self, points: Any) -> Any:
        return self._mean(points, Estimate.gradient, columns=(self.outline.d,))

    def cdf(self, points: Any) -> Any:
        return self._mean(points, Estimate.cdf)

    def _at_samples(self, log: bool) -> list[Any]:
        return self._means(self._each(_own_rows), lambda model, some: model.density(some, log), log)

    def _shares(self) -> Floats:
        logs = np.array(
            [-math.inf if log is None else log for log in dask.compute(*self._each(lambda part: part.log_weight))]
        )
        return np.asarray(np.exp(logs - np.logaddexp.reduce(logs)))

    def adaptive(self, device: str | None) -> BlockParzen:
        """The factors are kept on the workers, since each takes a pass over all blocks."""
        logs, call = dask.persist(*self._at_samples(log=True)), self.blocks.call
        means = [
            call(lambda part, own: part.model.shares @ own if part else 0.0, *pair)
            for pair in zip(self.parts, logs, strict=True)
        ]
        mean = float(self._shares() @ dask.compute(*means))

        def adapted(part: Part | None, own: Floats) -> Part | None:
            return part and part._replace(model=replace(part.model, factors=np.exp((mean - own) / 2)))

        return replace(self, parts=[call(adapted, *pair) for pair in zip(self.parts, logs, strict=True)])

    def marginal(self, axes: list[int]) -> BlockParzen:
        parts = self._each(lambda part: part._replace(model=part.model.marginal(axes)))
        return replace(self, parts=parts, outline=self.outline.marginal(axes))

    def conditional(self, axes: list[int], values: Floats) -> BlockParzen:
        def cut(part: Part) -> Part:
            there = part.model.marginal(axes).density(values[None], log=True)[0]
            return Part(part.model.conditional(axes, values), part.log_weight + there)

        return replace(self, parts=self._each(cut), outline=self.outline.conditional(axes, values))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        counts, seeds = rng.multinomial(count, self._shares()), rng.integers(2**63, size=len(self.parts))
        draws = [
            self.blocks.call(lambda part, *given: part.model.draw(*given), part, int(some), np.random.default_rng(seed))
            for part, some, seed in zip(self.parts, counts, seeds, strict=True)
            if some
        ]
        return rng.permutation(np.concatenate([np.empty((0, self.outline.d)), *dask.compute(*draws)]))

    def level(self, shares: Floats, copy: float | None, device: str | None) -> Any:
        def block(part: Part | None, densities: Floats, place: int, share: float) -> Block:
            weights = np.zeros(0) if part is None else part.model.shares * share
            return Block(place, densities[:, None], weights if copy is None else np.rint(weights / copy))

        def at_shares(sample: Sample) -> Floats:
            return quantiles(*sample.ascending(sample.column(0)), sample.copy, shares)

        given = zip(self.parts, self._at_samples(log=False), range(len(self.parts)), self._shares(), strict=True)
        blocks = self.blocks.holding([self.blocks.call(block, *each) for each in given], d=1)
        weight_type = "importance" if copy is None else "counts"
        return on_summary(blocks, census_of(blocks), at_shares, 0, weight_type).compute()

    @functools.cached_property
    def sketch(self) -> Estimate:
        """A few thousand samples and the whole box, from which to lay out a grid."""

        def thinned(part: Part, share: float) -> tuple[Rows, Floats, Floats]:
            model = part.model
            picked = np.searchsorted(
                np.cumsum(model.shares)[:-1], np.linspace(0, 1, 2 * int(share * _OUTLINE_ROWS + 1) + 1)[1::2]
            )
            factors = np.ones(len(picked)) if model.factors is None else model.factors[picked]
            return model.samples.take(picked), np.full(len(picked), max(share / len(picked), 1e-300)), factors

        tasks = [
            self.blocks.call(thinned, part, share)
            for part, share in zip(self.parts, self._shares(), strict=True)
            if share
        ]
        rows, weights, factors = zip(*dask.compute(*tasks), strict=True)
        low, high = np.min([each.low for each in rows], axis=0), np.max([each.high for each in rows], axis=0)
        samples = Rows(np.concatenate([each.values for each in rows]), low, high)
        return replace(self.outline, samples=samples, weights=np.concatenate(weights), factors=np.concatenate(factors))
