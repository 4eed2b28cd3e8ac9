"""The lattice engine, for the Gaussian in one to three dimensions, on either device."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from .. import threads
from ..arrays import Array, beside
from ..bandwidth import is_diagonal, root_of
from ..domain import Domain
from ..grid import Grid
from ..inputs import Rows
from ..planner import Costs
from ..progress import tracked
from ..sums.problem import ROUNDING_SHARE, Moment, Problem
from .layout import Band, Box, band_to_grid, band_to_lattice
from .patches import Patch, Planner
from .regions import AllPoints, GridRegion, Survey
from .taps import Taps

_MOST_KEPT = 2**25  # nodes that a fitted estimator holds on to
_AHEAD_MARGIN = 3.0  # in bandwidths around the samples
_IMAGE_REACH = 20.0  # in bandwidths, from end to end
_TRACKED = 2**25  # samples in one step of a progress bar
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
        and not problem.moments
        and (problem.d == 1 or max(points.shape) <= _LONGEST_AXIS)
    ):
        return _Run(problem, stages, exact, forced).on_grid(points)
    return problem.in_blocks(_block(problem, stages), lambda part: _Run(part, stages, exact, forced).at_points())


def solve_folded(problem: Problem, stages: Stages, exact: Callable[[Problem], Array], domain: Domain) -> Array:
    """The sums over the images of scattered queries too, under a diagonal bandwidth, for samples inside the domain."""
    problem.frame()
    return problem.in_blocks(_block(problem, stages), lambda part: _Run(part, stages, exact, False, domain).at_points())


def _block(problem: Problem, stages: Stages) -> int:
    size = stages.COSTS.most_nodes if isinstance(problem.points, Grid) else max(problem.n, stages.COSTS.most_nodes)
    return max(2**16, size // max(problem.d, problem.outputs))


def _at_samples(problem: Problem) -> Problem:
    """A lattice for calls to come is laid out for queries that lie as the samples do."""
    values, low, high = problem.samples
    margin = _AHEAD_MARGIN * problem.window.unit * root_of(problem.matrix)[1]
    return replace(problem, points=Rows(values, low - margin, high + margin))


def _identity(*boxes: Box) -> tuple[bytes, ...]:
    return tuple(array.tobytes() for box in boxes for array in (box.place, box.polynomials))


class _Run:
    def __init__(
        self,
        problem: Problem,
        stages: Stages,
        exact: Callable[[Problem], Array],
        forced: bool,
        domain: Domain | None = None,
    ) -> None:
        self.problem, self.stages, self.exact, self.domain = problem, stages, exact, domain
        # The taps' error is at most tolerance · (sum + floor · total weight). With no floor in the promise, a sum must
        # outweigh that term, so it is put far below one sample.
        self.floored = bool(problem.floor_share) and problem.left_out is None
        tolerance = problem.rtol * (1 - ROUNDING_SHARE if self.floored else 0.4)
        floor = problem.floor_share if self.floored else 2.0**-9 / problem.n
        survey, self.images = Survey(_at_samples(problem) if problem.ahead else problem), 1.0
        if domain is not None:  # Each image within reach brings its own share of the floor.
            lengths = (domain.high - domain.low) * survey.matrix.diagonal()
            self.images = float(np.prod(np.where(domain.folded, 2 + _IMAGE_REACH / lengths, 1)))
        self.planner = Planner(
            survey, stages.COSTS, tolerance, floor / self.images, forced, domain is not None and domain.periodic
        )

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
            lattices = part.recall("grid", _identity(box), lambda: list(self._spread(box)))
            columns = [functools.reduce(self.stages.filter_axis, bands, lattice) for lattice in lattices]
            sums = columns[0][:, None] if len(columns) == 1 else np.stack(columns, axis=1)
            np.maximum(sums, 0.0, out=sums)
        sums = beside(part.home, sums)
        return part.finish(sums) if part.floor_share else self._certified(part, sums)

    def at_points(self) -> Array:
        problem = self.problem

        def plan() -> list[Patch]:
            points = self.planner.survey.problem.points
            assert isinstance(points, Rows)
            return [patch for patch in self.planner.cover(AllPoints(self.planner.survey, points)) if patch.taps]

        options = problem.rtol, problem.floor_share, problem.degree, self.domain is None
        patches = problem.recall(("plan", options), None, plan) if problem.ahead else plan()
        if not patches:
            return self.exact(problem)
        # A patch around all queries omits only those out of every sample's reach, whose sums are within the floor.
        outside = 0.0 if isinstance(patches[0].region, AllPoints) and not problem.ahead else -1.0
        return self._certified(problem, self._gathered(problem, patches, outside))

    def _gathered(self, problem: Problem, patches: list[Patch], outside: float) -> Array:
        assert isinstance(problem.points, Rows)
        boxes = [self._boxes(patch) for patch in patches]
        lattices: Any = (self._filtered(patch, *pair) for patch, pair in zip(patches, boxes, strict=True))
        nodes = problem.outputs * sum(math.prod(target.shape) for _, target in boxes)
        if problem.memory is not None and nodes <= _MOST_KEPT:
            identity = _identity(*itertools.chain(*boxes)), problem.moments
            name = "points", problem.ahead, bool(problem.floor_share), bool(problem.moments), self.domain is None
            lattices = problem.recall(name, identity, partial(list, map(list, lattices)))
        sums = np.full_like(problem.home, outside, np.float64, "C", shape=(problem.outputs, problem.m))
        for (_, target), outputs in zip(boxes, lattices, strict=True):
            for output, lattice in outputs:
                box = target if output < problem.columns else target._replace(lowest=-math.inf)
                self.stages.gather(lattice, problem.points.values, box, sums[output])
        return sums.T if problem.moments else np.ascontiguousarray(sums.T)

    def _boxes(self, patch: Patch) -> tuple[Box, Box]:
        region, taps, sources, targets = patch
        assert taps is not None and taps.gather is not None
        around = partial(Box.around, region.origin, self.planner.survey.matrix)
        return around(*sources, taps.step, taps.spread), around(*targets, taps.step, taps.gather)

    def _spread(self, box: Box) -> Iterator[Array]:
        """A lattice for each column of weights."""
        for weights in self.problem.weight_columns():
            lattice = None
            for batch in tracked(threads.chunks(self.problem.n, min(self.problem.batch, _TRACKED)), "spreading"):
                part = self.stages.spread(
                    self.problem.samples.values[batch], None if weights is None else weights[batch], box
                )
                lattice = part if lattice is None else np.add(lattice, part, out=lattice)
            yield lattice

    def _filtered(self, patch: Patch, source: Box, target: Box) -> Iterator[tuple[int, Array]]:
        """Each output's number and lattice. Outputs with the same powers on the first axes share those filters."""
        problem = self.problem
        assert patch.taps is not None
        wanted = [Moment(column, ()) for column in range(problem.columns)] + list(problem.moments)
        along = partial(self._filter, patch.taps, source, target)
        for column, lattice in enumerate(self._spread(source)):
            outputs = {i: moment.axes for i, moment in enumerate(wanted) if moment.column == column}
            yield from _onwards(along, lattice, range(problem.d), outputs)

    def _filter(self, taps: Taps, source: Box, target: Box, lattice: Array, axis: int, power: int) -> Array:
        """Along one axis. A target node also takes what its images would."""
        result = self.stages.filter_axis(lattice, band_to_lattice(taps, source, target, axis, power))
        if self.domain is None or not self.domain.folded[axis]:
            return result
        origin, scale = source.place[-3, axis], self.planner.survey.matrix[axis, axis]
        nodes = (target.first_node(axis) + np.arange(target.shape[axis])) * taps.step
        ends = (source.first_node(axis) + np.array([0, source.shape[axis]])) * taps.step + [-taps.cutoff, taps.cutoff]
        for pivot, sign, shift in self.domain.maps(axis, *(origin + ends / scale)):
            images = sign * nodes + scale * ((1 - sign) * (pivot - origin) + shift)
            if len(near := np.flatnonzero((images >= ends[0]) & (images <= ends[1]))):
                run, order = slice(near[0], near[-1] + 1), slice(None, None, int(sign))
                band = band_to_grid(taps, source, axis, images[run][order], power)
                extra = self.stages.filter_axis(lattice, band._replace(values=band.values * sign**power))
                result.reshape(-1, len(nodes))[:, run] += extra.reshape(-1, len(near))[:, order]
        return result

    def _certified(self, problem: Problem, sums: Array) -> Array:
        """Finish the sums whose error bound meets the promise, and redo the others. A negative sum is a missing one."""
        least = beside(sums, np.zeros(problem.columns))
        if not self.floored:
            # The promise holds if error·sum + tolerance·floor·total ≤ allowed·(sum − own weight).
            tolerance, allowed = self.planner.tolerance, 0.98 * problem.rtol
            error = tolerance + ROUNDING_SHARE * problem.rtol
            least += beside(
                sums, tolerance * self.planner.floor * self.images * problem.total_weights() / (allowed - error)
            )
            if problem.left_out is not None:
                own = 1.0 if problem.weights is None else beside(sums, problem.own_weights())
                least = least + own * (error / (allowed - error))
                sums[:, : problem.columns] -= own
        return problem.finish_or_redo(sums, least, self.exact)


def _onwards(
    along: Callable[[Array, int, int], Array], lattice: Array, axes: range, outputs: dict[int, tuple[int, ...]]
) -> Iterator[tuple[int, Array]]:
    """Not a closure: one that calls itself is a reference cycle, and would keep the samples alive after the call."""
    if not axes:
        yield from ((output, lattice) for output in outputs)
        return
    for power in sorted({moment.count(axes[0]) for moment in outputs.values()}):
        alike = {output: moment for output, moment in outputs.items() if moment.count(axes[0]) == power}
        yield from _onwards(along, along(lattice, axes[0], power), axes[1:], alike)
