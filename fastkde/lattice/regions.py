"""Boxes of queries that can be halved, each with an estimate of the work that it holds.

The estimates come from fixed subsamples. They decide only how fast the answer comes.
"""

import abc
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import tables, threads
from ..arrays import Floats, is_on_gpu, to_host
from ..bandwidth import is_diagonal
from ..grid import Grid
from ..inputs import Rows, spaced_indices
from ..sums import pairs
from ..sums.problem import EPS, Problem
from ..windows import WINDOWS

NEIGHBOURHOOD = 6.0  # in bandwidths: about as far as an exact engine must look
_SUBSAMPLE = 1024


class Extent(NamedTuple):
    """A box, in bandwidths from any origin, that is sure to hold some rows."""

    rows: Rows
    matrix: Floats
    measured: tuple[Floats, Floats] | None  # from `rows.low`

    @classmethod
    def of(cls, rows: Rows, matrix: Floats) -> Extent:
        """Turning a 3-D box and boxing it again can treble its volume, so there the rows are measured afresh."""
        if len(matrix) < 3 or is_diagonal(matrix) or is_on_gpu(rows.values):
            return cls(rows, matrix, None)

        def measure(chunk: slice) -> tuple[Floats, Floats]:
            table = tables.pack(rows.values[chunk], tables.Frame(rows.low, matrix))[:, : chunk.stop - chunk.start]
            return table.min(axis=1), table.max(axis=1)

        lows, highs = zip(*threads.run(measure, threads.chunks(rows.size, 2**15)), strict=True)
        return cls(rows, matrix, (np.min(lows, axis=0), np.max(highs, axis=0)))

    def seen_from(self, origin: Floats) -> tuple[Floats, Floats]:
        ends = self.matrix * (np.array([self.rows.low, self.rows.high]) - origin)[:, None]
        low, high = ends.min(axis=0), ends.max(axis=0)
        low, high = (low - 8 * EPS * np.abs(low)).sum(axis=1), (high + 8 * EPS * np.abs(high)).sum(axis=1)
        if self.measured is None:
            return low, high
        moved, rounding = ends[0].sum(axis=1), 16 * EPS * np.abs(ends).sum(axis=(0, 2))
        return np.maximum(low, self.measured[0] + moved - rounding), np.minimum(
            high, self.measured[1] + moved + rounding
        )


@dataclass
class Survey:
    """The samples of a problem, as the regions see them."""

    problem: Problem

    @functools.cached_property
    def matrix(self) -> Floats:
        """Into bandwidths."""
        return self.problem.matrix / self.problem.window.unit

    @functools.cached_property
    def subsample(self) -> Floats:
        return _subsample(self.problem.samples, 0.0)

    @property
    def each(self) -> float:
        """How many samples each one in the subsample stands for."""
        return self.problem.n / len(self.subsample)

    @functools.cached_property
    def samples(self) -> Extent:
        return Extent.of(self.problem.samples, self.matrix)

    def samples_in(self, origin: Floats, low: Floats, high: Floats) -> float:
        positions = (self.subsample - origin) @ self.matrix.T
        return float(((positions >= low) & (positions <= high)).all(axis=1).sum() * self.each)


def _subsample(rows: Rows, phase: float) -> Floats:
    return to_host(rows.values[spaced_indices(rows.size, _SUBSAMPLE, phase)]).astype(np.float64)


class Region(abc.ABC):
    origin: Floats  # in the data's units, near enough for coordinates in the box to keep their digits
    low: Floats  # the box, in bandwidths from the origin
    high: Floats
    queries: float

    @abc.abstractmethod
    def pairs(self) -> float:
        """How many pairs of a query and a sample lie within NEIGHBOURHOOD of each other."""

    @abc.abstractmethod
    def halves(self) -> list[Region]:
        """Cut at the middle of the longest side, which soon parts outliers and far clusters from the rest."""


class GridRegion(Region):
    """A block of a grid whose axes ascend, under a diagonal bandwidth."""

    def __init__(self, survey: Survey, grid: Grid, block: tuple[slice, ...]) -> None:
        self.survey, self.grid, self.block = survey, grid, block
        self.axes = [axis[part] for axis, part in zip(grid.axes, block, strict=True)]
        self.origin = np.array([axis[len(axis) // 2] for axis in self.axes])
        scales = survey.matrix.diagonal()
        self.positions = [(axis - x) * scale for axis, x, scale in zip(self.axes, self.origin, scales, strict=True)]
        self.low, self.high = np.array([(axis[0], axis[-1]) for axis in self.positions]).T
        self.shape = tuple(map(len, self.axes))
        self.queries = float(np.prod(self.shape))

    def pairs(self) -> float:
        samples = (self.survey.subsample - self.origin) @ self.survey.matrix
        spans = [
            np.searchsorted(axis, x + NEIGHBOURHOOD) - np.searchsorted(axis, x - NEIGHBOURHOOD)
            for axis, x in zip(self.positions, samples.T, strict=True)
        ]
        return float(np.prod(spans, axis=0, dtype=float).sum() * self.survey.each)

    def halves(self) -> list[Region]:
        axis = int(np.argmax(self.high - self.low))
        part = self.block[axis]
        middle = part.start + int(np.searchsorted(self.positions[axis], (self.low[axis] + self.high[axis]) / 2))
        if not part.start < middle < part.stop:
            return []
        sides = slice(part.start, middle), slice(middle, part.stop)
        return [
            GridRegion(self.survey, self.grid, (*self.block[:axis], side, *self.block[axis + 1 :])) for side in sides
        ]


class AllPoints(Region):
    """The box of all scattered queries. It costs nothing to make, and most calls look no further."""

    def __init__(self, survey: Survey, points: Rows) -> None:
        self.survey, self.points, self.queries = survey, points, points.size
        self.origin = points.low / 2 + points.high / 2
        self.extent = Extent.of(points, survey.matrix)
        self.low, self.high = self.extent.seen_from(self.origin)

    @functools.cached_property
    def _bulk(self) -> SomePoints:
        survey, points = self.survey, _subsample(self.points, 0.5)
        near = Problem(
            survey.problem.samples._replace(values=survey.subsample),
            None,
            self.points._replace(values=points),
            WINDOWS["tophat"],
            survey.matrix / NEIGHBOURHOOD,
            survey.problem.rtol,
            log_scale=np.zeros(1),
        )
        each = self.queries / len(points)
        origin = np.sort(points, axis=0)[len(points) // 2]
        limits = self.extent.seen_from(origin)
        return SomePoints(survey, points, pairs.direct(near)[:, 0] * survey.each * each, each, origin, limits)

    def pairs(self) -> float:
        return self._bulk.pairs()

    def halves(self) -> list[Region]:
        return [self._bulk]


class SomePoints(Region):
    """A padded box around part of a subsample of the queries. Those that fall in no box go to an exact engine."""

    def __init__(
        self,
        survey: Survey,
        points: Floats,
        neighbours: Floats,
        each: float,
        origin: Floats,
        limits: tuple[Floats, Floats],
    ) -> None:
        self.survey, self.points, self.neighbours, self.each = survey, points, neighbours, each
        self.queries = each * len(points)
        self.origin = points[len(points) // 2]
        moved = survey.matrix @ (origin - self.origin)
        self.limits = limits[0] + moved, limits[1] + moved
        self.positions = (points - self.origin) @ survey.matrix.T
        self.first, self.last = self.positions.min(axis=0), self.positions.max(axis=0)
        padding = (self.last - self.first) / 5 + 1
        self.low = np.clip(self.limits[0], self.first - padding, self.first)
        self.high = np.clip(self.limits[1], self.last, self.last + padding)

    def pairs(self) -> float:
        return float(self.neighbours.sum())

    def halves(self) -> list[Region]:
        axis = int(np.argmax(self.last - self.first))
        middle = (self.first[axis] + self.last[axis]) / 2
        below = self.positions[:, axis] < middle
        if not below.any():
            return []
        on_axis = np.arange(len(self.origin)) == axis
        low, high = self.limits
        sides = (below, (low, np.where(on_axis, middle, high))), (~below, (np.where(on_axis, middle, low), high))
        return [
            SomePoints(self.survey, self.points[side], self.neighbours[side], self.each, self.origin, limits)
            for side, limits in sides
        ]
