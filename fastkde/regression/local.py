"""A weighted least-squares polynomial about each query, from the kernel sum's centred moments.

Most fits are well conditioned and take the fastest engine. The others are redone more and more exactly, and at last
pair by pair about their own centre of mass. Only then may one be called singular.
"""

import functools
import itertools
import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastkde_kernels.formulas import EXPONENTIAL, GAUSSIAN

from .. import threads
from ..arrays import Floats, in_blocks
from ..inputs import Rows
from ..neighbors.api import kth_distance
from ..sums.dispatch import solve
from ..sums.problem import Moment, Problem
from ..windows import Window

Axes = tuple[int, ...]  # a monomial, as the ascending axes of its factors
MOST_MOMENTS = 20_000
_TOLERANCES = (1e-9, 1e-12)
_EXACT = 1e-60
_ERROR = 1e-7  # of a fit, in ranges of y
_MARGIN = 1e6  # by which a pivot must exceed the error of the moments
_COLLINEAR, _WEIGHTLESS = 1e-10, 1e-20  # A smaller pivot is singular: beside its own term, or in bandwidths.


def monomials(d: int, degree: int) -> list[Axes]:
    return [axes for k in range(degree + 1) for axes in itertools.combinations_with_replacement(range(d), k)]


class Targets(NamedTuple):
    """The sum's weights, and then those times each output mapped to [1, 2], so that all columns are alike in size."""

    columns: Floats
    low: Floats
    ranges: Floats

    @classmethod
    def of(cls, y: Rows, weights: Floats | None) -> Targets:
        ranges = np.where(y.high > y.low, y.high - y.low, 1.0)
        columns = np.ones((1 + len(ranges), y.size))
        columns[1:] += ((y.values - y.low) / ranges).T
        columns *= 0.5 if weights is None else weights * (0.5 / weights.max())
        return cls(columns.T, y.low, ranges)


class Fits(NamedTuple):
    values: Floats  # (m, outputs), and NaN where the window is empty
    leverages: Floats  # the pull of a sample at the query, for each unit of its weight
    variances: Floats  # of the fit, if a sample's is 1 / its weight


@dataclass(frozen=True)
class LocalPolynomial:
    samples: Rows
    targets: Targets
    window: Window
    degree: int
    matrix: Floats  # into bandwidths. With a span, each query scales it to reach its neighbours.
    span: float | None = None
    memory: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @functools.cached_property
    def terms(self) -> list[Axes]:
        return monomials(len(self.matrix), self.degree)

    @functools.cached_property
    def _products(self) -> tuple[list[Axes], Any]:
        """The monomials in the Gram matrix, and the place of each entry among them."""
        products = monomials(len(self.matrix), 2 * self.degree)
        places = {axes: place for place, axes in enumerate(products)}
        return products, np.array([[places[tuple(sorted(a + b))] for b in self.terms] for a in self.terms])

    def fit_at(self, points: Rows, errors: bool = False, left_out: Any = None) -> Fits:
        """The leverages and variances are computed only with `errors`."""

        def block(which: slice) -> Floats:
            return self._block(points.take(which), None if left_out is None else left_out[which], errors)

        size = 2**23 // (len(self.terms) * (len(self.terms) + self.targets.columns.shape[1]) + 4)
        table = in_blocks(points.size, max(1, size), block)
        return Fits((table[:, 2:] - 1) * self.targets.ranges + self.targets.low, table[:, 0], table[:, 1])

    def _block(self, points: Rows, left_out: Any, errors: bool) -> Floats:
        columns = self.targets.columns
        moments = [Moment(0, axes) for axes in self._products[0][1:]]
        moments += [Moment(column, axes) for column in range(1, columns.shape[1]) for axes in self.terms[1:]]
        problem = Problem(
            self.samples,
            columns,
            points,
            self.window,
            self.matrix * self.window.unit,
            _TOLERANCES[0],
            np.zeros(columns.shape[1]),
            log=True,
            left_out=left_out,
            moments=tuple(moments),
            relative=True,
        )
        if self.span is None:
            ahead = left_out is None and 128 * points.size < self.samples.size
            return self._solved(replace(problem, memory=self.memory if ahead else None, ahead=ahead), errors)
        radii = self._radii(points)
        table = self._solved(_with_radii(problem, radii), errors)
        if len(empty := np.flatnonzero(np.isnan(table[:, 2]))):  # All the neighbours are tied, on the window's edge.
            table[empty] = self._solved(_with_radii(problem.at(empty), radii[empty] * (1 + 1e-4)), errors)
        return table

    def _radii(self, points: Rows) -> Floats:
        """The distance to the last neighbour within the span, as in R's loess."""
        assert self.span is not None
        n, origin = self.samples.size, self.samples.values[0]
        samples, queries = ((rows.values - origin) @ self.matrix.T for rows in (self.samples, points))
        radii = kth_distance(samples, queries, min(n, max(1, int(n * self.span + 1e-5)))) * math.sqrt(max(1, self.span))
        # That neighbour lies on the edge, where rounding must not decide whether it counts.
        radii *= self.window.unit * (1 + 1e-11) if self.window.degree == 0 else 1 - 1e-11
        return np.asarray(np.where(radii > 0, radii, 1e-13 * np.ptp(samples) or 1.0))

    def _solved(self, problem: Problem, errors: bool) -> Floats:
        """A row for each query: its leverage, its variance and its values."""
        table, pending = np.empty((problem.m, 1 + problem.columns)), np.arange(problem.m)
        has_shortcut = problem.d <= 3 if self.window.code == GAUSSIAN else problem.d == 1 and self.window.compact
        tolerances = _TOLERANCES if has_shortcut else _TOLERANCES[1:]
        for rtol in tolerances if self.degree else _TOLERANCES[:1]:
            if rtol < _TOLERANCES[0] and len(pending) < min(problem.m, 64):
                break
            part = replace(problem if len(pending) == problem.m else problem.at(pending), rtol=rtol)
            table[pending], sound, centres = self._attempt(part, errors)
            pending, centres = pending[~sound], centres[~sound]
            if not len(pending):
                return table
        table[pending] = self._attempt(replace(problem.at(pending), rtol=_EXACT, centres=centres), errors)[0]
        return table

    def _attempt(self, problem: Problem, errors: bool) -> tuple[Floats, Any, Floats]:
        """The table, which of its rows can be trusted, and each query's centre of mass."""
        sums, (products, places) = solve(problem, "auto", False).T, self._products
        columns, degrees = problem.columns, np.array([len(axes) for axes in self.terms])
        widths = np.ones(problem.m) if problem.query_widths is None else problem.query_widths
        scales = widths ** degrees[:, None]  # of each term, to bring it into the query's own bandwidths

        def gram_of(moments: Floats) -> Floats:
            return np.asarray(np.vstack([np.ones(problem.m), moments])[places] / scales / scales[:, None])

        gram = gram_of(sums[columns : columns + len(products) - 1])
        sizes = np.einsum("iim->im", gram).copy()
        if problem.centres is None:
            exact = self.window.compact and problem.rtol < _TOLERANCES[0]
            at_query = np.eye(len(degrees))[0][:, None] + np.zeros(problem.m)
            least = _MARGIN * np.maximum(1e-14 * sizes, problem.rtol * np.maximum(sizes, 1) * (not exact))
        else:
            at_query = np.array([(-problem.centres[:, list(axes)]).prod(axis=1) for axes in self.terms]) / scales
            least = np.maximum(_COLLINEAR * sizes, _WEIGHTLESS * np.minimum(self._extents(problem), 1) / scales**2)
        weights, sound = _solve_nested(gram, at_query, least, degrees)

        if problem.centres is None:  # An extrapolation magnifies the moments' error by the size of its weights.
            sound &= (np.abs(weights) * least).sum(axis=0) < _MARGIN * _ERROR

        table = np.zeros((problem.m, 1 + columns))
        empty = np.isinf(sums[0])
        moments = sums[columns + len(products) - 1 :].reshape(columns - 1, -1, problem.m)
        fitted = weights[0] * sums[1:columns] + np.einsum("pm,cpm->cm", weights[1:] / scales[1:], moments)
        table[:, 2:] = np.where(empty, np.nan, fitted).T
        if errors:
            log_total = np.where(empty, 0, sums[0])
            log_square, *squares = self._squared_sums(problem)
            most = -math.log(self.targets.columns[:, 0].min())  # Far out, rounding could take the ratio past this.
            peak = self.window.log_shape(np.zeros(1))[0]
            table[:, 0] = (weights * at_query).sum(axis=0) * np.exp(np.minimum(peak - log_total, 600))
            table[:, 1] = np.einsum("im,ijm,jm->m", weights, gram_of(np.reshape(squares, (-1, problem.m))), weights)
            table[:, 1] *= np.where(empty, np.nan, np.exp(np.minimum(log_square - 2 * log_total, most)))
        return table, sound | empty, sums[columns : columns + problem.d].T

    def _extents(self, problem: Problem) -> Floats:
        """The square of each term's range over the samples, which is small along a direction that is barely weighed."""
        extents = np.abs(problem.matrix / self.window.unit) @ (self.samples.high - self.samples.low)
        return np.array([[np.prod(np.minimum(extents[list(axes)], 1) ** 2)] for axes in self.terms])

    def _squared_sums(self, problem: Problem) -> Floats:
        """The log of Σ wK², and then its moments. The square of an unbounded window is a narrower one."""
        narrower = {GAUSSIAN: math.sqrt(2), EXPONENTIAL: 2.0}.get(self.window.code, 1.0)
        moments = problem.moments[: len(self._products[0]) - 1]
        squared = replace(
            problem,
            weights=self.targets.columns[:, :1],
            log_scale=np.zeros(1),
            matrix=problem.matrix * narrower,
            squared=narrower == 1,
            moments=moments,
            centres=None if problem.centres is None else problem.centres * narrower,
            memory=None,
            ahead=False,
        )
        return np.asarray(solve(squared, "auto", False) / [1, *(narrower ** len(moment.axes) for moment in moments)]).T


def _with_radii(problem: Problem, radii: Floats) -> Problem:
    return replace(problem, matrix=problem.matrix / radii.min(), query_widths=radii / radii.min())


def _solve_nested(gram: Floats, right: Floats, least: Floats, degrees: Any) -> tuple[Floats, Any]:
    """Solve each query's system at the highest degree whose pivots all exceed `least`, and say if it is the full one.

    The queries run along the last axis. The terms ascend in degree, so a lower degree is a leading block of the same
    elimination.
    """
    sound, solution = np.ones(right.shape, bool), right.copy()

    def eliminate(share: slice) -> None:
        matrix, vector, kept = gram[..., share], solution[:, share], sound[:, share]
        for j in range(len(matrix)):
            if j:
                kept[j] = kept[j - 1] & (matrix[j, j] > least[j, share])
            inverse = np.divide(1, matrix[j, j], out=np.zeros(kept.shape[1]), where=kept[j])
            matrix[j + 1 :, j] *= inverse
            matrix[j + 1 :, j + 1 :] -= matrix[j + 1 :, j, None] * matrix[j, j + 1 :]
            vector[j + 1 :] -= matrix[j + 1 :, j] * vector[j]
            vector[j] *= inverse
        vector *= kept[np.searchsorted(degrees, degrees, "right") - 1]
        for j in range(len(matrix) - 2, -1, -1):
            vector[j] -= (matrix[j + 1 :, j] * vector[j + 1 :]).sum(axis=0)

    threads.run(eliminate, threads.chunks(right.shape[1], max(32, 2**17 / len(gram) ** 2)))
    return solution, sound[-1]
