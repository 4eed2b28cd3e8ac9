"""The lattice engine, for the Gaussian in one to three dimensions, on either device."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from .. import threads
from ..arrays import Array, beside
from ..bandwidth import is_diagonal
from ..grid import Grid
from ..inputs import Rows
from ..planner import Costs
from ..sums.problem import ROUNDING_SHARE, Problem
from .layout import Band, Box, band_to_grid, band_to_lattice
from .patches import Patch, Planner
from .regions import AllPoints, GridRegion, Survey

_LONGEST_AXIS = 2**14  # Beyond this the band of an axis outgrows the lattice, and the nodes go as points.


class Stages(Protocol):
    """What a device supplies. Lattices are flat arrays in C order."""

    COSTS: Costs

    def spread(self, values: Array, weights: Array | None, box: Box) -> Array:
        """Add each sample's taps to a new lattice. Samples outside the box are dropped."""

    def filter_axis(self, source: Array, band: Band) -> Array:
        """Filter the first axis and make it the last, so that d calls restore the order."""

    def gather(self, lattice: Array, values: Array, box: Box, out: Array) -> None:
        """Write the sums, which are not negative, for the queries inside the box."""


def solve(problem: Problem, stages: Stages, exact: Callable[[Problem], Array], forced: bool) -> Array:
    """`exact` takes the queries that no lattice covers, and those whose sums are too small for its error bound."""
    problem.frame()  # Refuses data that is too wide.
    points = problem.points
    if (
        isinstance(points, Grid)
        and is_diagonal(problem.matrix)
        and (problem.d == 1 or max(points.shape) <= _LONGEST_AXIS)
    ):
        return _Run(problem, stages, exact, forced).on_grid(points)
    size = stages.COSTS.most_nodes if isinstance(points, Grid) else max(problem.n, stages.COSTS.most_nodes)
    return problem.in_blocks(size // problem.d, lambda part: _Run(part, stages, exact, forced).at_points())


class _Run:
    def __init__(self, problem: Problem, stages: Stages, exact: Callable[[Problem], Array], forced: bool) -> None:
        self.problem, self.stages, self.exact = problem, stages, exact
        # The taps' error is at most tolerance · (sum + floor · total weight). With no floor in the promise, a sum must
        # outweigh that term, so it is put far below one sample.
        tolerance = problem.rtol * (1 - ROUNDING_SHARE if problem.floor_share else 0.4)
        floor = problem.floor_share or 2.0**-9 / problem.n
        self.planner = Planner(Survey(problem), stages.COSTS, tolerance, floor, forced)

    def on_grid(self, grid: Grid) -> Array:
        problem = self.problem
        whole = GridRegion(self.planner.survey, grid, tuple(slice(0, size) for size in grid.shape))
        patches = self.planner.cover(whole)
        if len(patches) == 1:
            return self._grid_patch(patches[0])
        result = np.empty_like(problem.home, np.float64, "C", shape=(*grid.shape, problem.columns))
        for patch in patches:
            assert isinstance(patch.region, GridRegion)
            result[patch.region.block] = beside(result, self._grid_patch(patch)).reshape(*patch.region.shape, -1)
        return result.reshape(-1, problem.columns)

    def _grid_patch(self, patch: Patch) -> Array:
        region, taps = patch.region, patch.taps
        assert isinstance(region, GridRegion)
        part = replace(self.problem, points=Grid(*region.axes))
        if taps is None:
            return self.exact(part)
        if taps.gather is not None:
            sums = self._gathered(part.at(slice(None)), [patch], outside=0.0)
        else:
            box = Box.around(region.origin, self.planner.survey.matrix, *patch.sources, taps.step, taps.spread)
            bands = [band_to_grid(taps, box, axis, positions) for axis, positions in enumerate(region.positions)]
            columns = [self._filtered(weights, box, bands) for weights in part.weight_columns()]
            sums = columns[0][:, None] if len(columns) == 1 else np.stack(columns, axis=1)
            np.maximum(sums, 0.0, out=sums)
        sums = beside(part.home, sums)
        return part.finish(sums) if part.floor_share else self._certified(part, sums)

    def at_points(self) -> Array:
        problem = self.problem
        assert isinstance(problem.points, Rows)
        everything = AllPoints(self.planner.survey, problem.points)
        patches = [patch for patch in self.planner.cover(everything) if patch.taps]
        if not patches:
            return self.exact(problem)
        # A patch around all queries omits only those out of every sample's reach, whose sums are within the floor.
        outside = 0.0 if patches[0].region is everything else -1.0
        return self._certified(problem, self._gathered(problem, patches, outside))

    def _gathered(self, problem: Problem, patches: list[Patch], outside: float) -> Array:
        assert isinstance(problem.points, Rows)
        matrix = self.planner.survey.matrix
        sums = np.full_like(problem.home, outside, np.float64, "C", shape=(problem.columns, problem.m))
        for region, taps, sources, targets in patches:
            assert taps is not None and taps.gather is not None
            source = Box.around(region.origin, matrix, *sources, taps.step, taps.spread)
            target = Box.around(region.origin, matrix, *targets, taps.step, taps.gather)
            bands = [band_to_lattice(taps, source, target, axis) for axis in range(problem.d)]
            for out, weights in zip(sums, problem.weight_columns(), strict=True):
                self.stages.gather(self._filtered(weights, source, bands), problem.points.values, target, out)
        return np.ascontiguousarray(sums.T)

    def _filtered(self, weights: Array | None, box: Box, bands: list[Band]) -> Array:
        lattice = None
        for batch in threads.chunks(self.problem.n, self.problem.batch):
            part = self.stages.spread(
                self.problem.samples.values[batch], None if weights is None else weights[batch], box
            )
            lattice = part if lattice is None else np.add(lattice, part, out=lattice)
        for band in bands:
            lattice = self.stages.filter_axis(lattice, band)
        return lattice

    def _certified(self, problem: Problem, sums: Array) -> Array:
        """Finish the sums whose error bound meets the promise, and redo the others. A negative sum is a missing one."""
        least = beside(sums, np.zeros(problem.columns))
        if not problem.floor_share:
            # The promise holds if error·sum + tolerance·floor·total ≤ allowed·(sum − own weight).
            tolerance, allowed = self.planner.tolerance, 0.98 * problem.rtol
            error = tolerance + ROUNDING_SHARE * problem.rtol
            least += beside(sums, tolerance * self.planner.floor * problem.total_weights() / (allowed - error))
            if problem.left_out is not None:
                own = 1.0 if problem.weights is None else beside(sums, problem.own_weights())
                least = least + own * (error / (allowed - error))
                sums -= own
        return problem.finish_or_redo(sums, least, self.exact)
