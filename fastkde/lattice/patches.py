"""Covers the queries with patches: dense lattices where they pay, and an exact engine elsewhere."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import planner
from ..arrays import Floats
from ..planner import Costs
from ..sums.problem import EPS
from .regions import GridRegion, Region, Survey
from .taps import COUNTS, Taps, design

_FINEST = 48  # A region that holds less than 1/this of the work is not cut further.
_DEEPEST = 200


class Patch(NamedTuple):
    region: Region
    taps: Taps | None  # None leaves the region to an exact engine.
    sources: tuple[Floats, Floats] = (np.zeros(0), np.zeros(0))  # the box of the samples that matter
    targets: tuple[Floats, Floats] = (np.zeros(0), np.zeros(0))  # the box of the queries that can be served


class _Option(NamedTuple):
    cost: float
    patch: Patch
    node_cost: float = math.inf  # the part of the cost that grows with the box
    fits: bool = True  # in memory


@dataclass
class Planner:
    survey: Survey
    costs: Costs
    tolerance: float  # of the taps, over all axes
    floor: float
    forced: bool  # whether to use a lattice wherever one is possible
    wraps: Any = False  # for each axis, whether a sample at one end reaches the queries at the other

    def cover(self, region: Region) -> list[Patch]:
        whole = self._lattice(region, self.survey.problem.n)
        least = self.costs.exact(self.survey.problem, region.queries, pairs=0) + self.costs.setup(self.survey.problem)
        least = max(least, 3 * self.costs.call)  # A closer look would cost as much.
        if (
            whole.fits
            and whole.node_cost < max(whole.cost / 2, 2 * self.costs.call)
            and (self.forced or whole.cost < least)
        ):
            return [whole.patch]
        # Each part of a grid costs a visit however small it is, so that cannot count as work to be cut.
        fixed = self.costs.visit(self.survey.problem) if isinstance(region, GridRegion) else 0.0
        return self._cover(region, fixed + self._exact_cost(region) / _FINEST, 0)[1]

    def _exact_cost(self, region: Region) -> float:
        return self.costs.exact(
            self.survey.problem, region.queries, region.pairs(), alone=isinstance(region, GridRegion)
        )

    def _cover(self, region: Region, smallest: float, depth: int) -> tuple[float, list[Patch]]:
        exact = self._exact_cost(region)
        best = exact * (1e6 if self.forced else 1), [Patch(region, None)]
        if best[0] <= self.costs.visit(self.survey.problem) or (depth and not region.pairs()):
            return best
        lattice = self._lattice(region)
        if lattice.fits and lattice.cost < best[0]:
            best = lattice.cost, [lattice.patch]
        too_large = not lattice.fits and lattice.cost < best[0] and (exact > smallest or not self.forced)
        too_empty = (
            lattice.node_cost > max(best[0] / 2, 8 * self.costs.call) and exact > smallest and region.pairs() > 0
        )
        if (too_large or too_empty) and depth < _DEEPEST:
            parts = [self._cover(half, smallest, depth + 1) for half in region.halves()]
            if parts and (total := sum(cost for cost, _ in parts)) < best[0]:
                best = total, [patch for _, patches in parts for patch in patches]
        return best

    def _lattice(self, region: Region, samples: float | None = None) -> _Option:
        """The cheapest lattice. More taps cost more for each point, but allow a longer step."""
        problem = self.survey.problem
        # On a line, a band for every node would cost more than gathering at them.
        on_grid = isinstance(region, GridRegion) and problem.d > 1
        low, high = self.survey.samples.seen_from(region.origin)
        most_nodes = self.costs.most_nodes + min(
            self.costs.most_nodes, problem.d * (problem.n + problem.m * (not on_grid))
        )
        best = _Option(math.inf, Patch(region, None), fits=False)
        for count in COUNTS:
            taps = design(count, self.tolerance / problem.d, self.floor, not on_grid, problem.degree)
            if taps is None:
                continue
            reach = np.where(self.wraps, math.inf, taps.reach)
            sources = np.maximum(low, region.low - reach), np.minimum(high, region.high + reach)
            targets = np.maximum(region.low, low - reach), np.minimum(region.high, high + reach)
            # Rounding moves a point by EPS times its distance from the origin.
            if (sources[0] > sources[1]).any() or 32 * EPS * np.abs(sources).max() > problem.rtol:
                break
            if samples is None:
                samples = self.survey.samples_in(region.origin, *sources)
            nodes = ((sources[1] - sources[0]) / taps.step + count).tolist()
            spans = ((targets[1] - targets[0]) / taps.step + count).tolist()
            shape = region.shape if isinstance(region, GridRegion) and on_grid else None
            node_cost, largest = planner.filter_cost(self.costs, nodes, spans, shape, 2 * taps.cutoff / taps.step)
            node_cost += self.costs.clearing(math.prod(nodes)) * math.ceil(
                problem.n / min(problem.batch, self.costs.batch)
            )
            points = samples + (0 if on_grid else region.queries)
            cost = self.costs.visit(problem) + node_cost + points * self.costs.taps(problem.d, count, math.prod(nodes))
            option = _Option(cost, Patch(region, taps, sources, targets), node_cost, largest <= most_nodes)
            if (not option.fits, option.cost) < (not best.fits, best.cost):
                best = option
            if option.fits and node_cost < cost / 64:
                break
        return best
