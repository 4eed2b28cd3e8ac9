"""A Parzen estimate that keeps what its calls have built."""

import functools
import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..arrays import Array, Floats
from ..bandwidth import Whitener, root_of, whitener
from ..devices import run_on
from ..domain import Domain
from ..grid import Grid
from ..inputs import Rows, as_points, as_rows, check_result_fits
from ..sums.folded import images_near, solve_folded
from ..sums.problem import Moment, Problem
from ..windows import Window


@dataclass(frozen=True)
class Parzen:
    samples: Rows  # on the host
    weights: Floats | None  # (n,), positive and at most 1
    window: Window
    bandwidth: Any  # as `parzen` takes it
    rtol: float
    domain: Domain | None = None
    factors: Floats | None = None  # of each sample's bandwidth
    part_of: float | None = None  # the number of samples in an estimate of which this is one block
    memory: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @property
    def d(self) -> int:
        return len(self.samples.low)

    @functools.cached_property
    def whitener(self) -> Whitener:
        return whitener(self.bandwidth, self.d, self.window)

    @functools.cached_property
    def shares(self) -> Floats:
        """The weights, with sum 1."""
        return (
            np.full(self.samples.size, 1 / self.samples.size)
            if self.weights is None
            else self.weights / self.weights.sum()
        )

    @functools.cached_property
    def _sum(self) -> Problem:
        """At no points yet. Widths are counted from the narrowest."""
        (matrix, log_scale), weights, widths = self.whitener, self.weights, None
        log_scale -= self.window.log_mass(self.d) + math.log(self.samples.size if weights is None else weights.sum())
        if self.factors is not None:
            narrowest = float(self.factors.min())
            matrix, widths = matrix / narrowest, self.factors / narrowest
            logs = -self.d * np.log(self.factors) + (0 if weights is None else np.log(weights))
            weights, log_scale = np.exp(logs - logs.max()), log_scale + logs.max()
        columns = None if weights is None else weights[:, None]
        matrix = matrix * self.window.unit
        return Problem(
            self.samples,
            columns,
            self.samples,
            self.window,
            matrix,
            self.rtol,
            np.array([log_scale]),
            sample_widths=widths,
        )

    def problem(self, points: Rows | Grid, log: bool = False) -> Problem:
        """Few points share what is built for all later calls. Many get what suits them, as in `parzen`."""
        on_grid = isinstance(points, Grid)
        return replace(
            self._sum,
            points=points,
            log=log,
            floor_share=1 / (self.part_of or self.samples.size) if on_grid and not log else 0.0,
            memory=self.memory,
            ahead=not (on_grid or self.part_of) and 16 * points.size < self.samples.size,
        )

    def density(self, points: Any, log: bool, device: str | None = None) -> Any:
        def compute(on_gpu: bool) -> Array:
            queries = as_points(points, self.d, on_gpu and self.domain is None)
            problem = self.problem(queries, log)
            if on_gpu:
                if self.factors is not None:
                    raise ValueError("adaptive=True runs on the CPU alone; pass device='cpu'.")
                problem = replace(problem, memory=None, ahead=False)
            return solve_folded(problem, self.domain, on_gpu).reshape(queries.shape)

        return run_on(device, (points,), compute)

    def gradient(self, points: Any) -> Floats:
        """For the Gaussian, ∇p = p · H⁻¹ · the local mean of xᵢ − x."""
        points = as_points(points, self.d, False)
        check_result_fits(points.size * (self.d + 1))
        moments = tuple(Moment(0, (axis,)) for axis in range(self.d))
        problem = replace(self.problem(points), moments=moments)
        if problem.sample_widths is not None:
            assert problem.weights is not None
            weights = problem.weights / problem.sample_widths[:, None] ** 2
            problem = replace(problem, weights=weights, memory=self.memory.setdefault("gradient", {}))
        sums = solve_folded(problem, self.domain)
        matrix, gradient = problem.matrix / self.window.unit, np.zeros((self.d, points.size))
        for (row, axis), factor in np.ndenumerate(matrix):
            if factor:
                gradient[axis] += sums[:, 1 + row] * factor
        gradient *= sums[:, 0]
        return gradient.T.reshape(*points.shape, self.d)

    def adaptive(self, device: str | None) -> Self:
        """Abramson's rule: each width goes as the inverse root of this estimate at its sample."""
        logs = self.density(self.samples, log=True, device=device)
        return replace(self, factors=np.exp((self.shares @ logs - logs) / 2))

    def margins(self, depth: float) -> Floats:
        """Along each axis, the distance beyond which every sample's window is under e^−depth of its peak."""
        widest = 1.0 if self.factors is None else self.factors.max()
        return np.asarray(widest * self.window.reach(self.d, depth) * root_of(self.whitener.matrix)[1])

    def covariance(self) -> Floats:
        """H."""
        given = np.asarray(self.bandwidth, np.float64)
        return (given + given.T) / 2 if given.ndim == 2 else np.diag(np.broadcast_to(given, self.d) ** 2)

    def marginal(self, axes: list[int]) -> Self:
        values, low, high = self.samples
        samples = Rows(np.ascontiguousarray(values[:, axes]), low[axes], high[axes])
        return replace(self, samples=samples, bandwidth=self.covariance()[np.ix_(axes, axes)], domain=self._on(axes))

    def _on(self, axes: list[int]) -> Domain | None:
        return self.domain.on_axes(axes) if self.domain is not None and self.domain.folded[axes].any() else None

    def conditional(self, axes: list[int], values: Floats) -> Self:
        """Each Gaussian, cut at the given values, is a Gaussian with a new weight and a new centre."""
        given, rest = self.marginal(axes), [axis for axis in range(self.d) if axis not in axes]
        matrix, covariance = given.whitener.matrix, self.covariance()
        slopes = covariance[np.ix_(rest, axes)] @ matrix.T
        factors = np.ones(self.samples.size) if self.factors is None else self.factors
        places = given._with_images(values, factors.max())
        offsets = np.concatenate([(place - given.samples.values) @ matrix.T for place in places])
        factors = np.tile(factors, len(places))
        logs = np.tile(np.log(self.shares), len(places)) - (offsets**2).sum(axis=1) / (2 * factors**2)
        logs -= len(axes) * np.log(factors)
        weights = np.exp(logs - logs.max())
        kept = np.flatnonzero(weights)
        centres = self.samples.values[kept % self.samples.size][:, rest] + offsets[kept] @ slopes.T
        return replace(
            self,
            samples=as_rows(centres, "samples", False),
            weights=weights[kept],
            bandwidth=covariance[np.ix_(rest, rest)] - slopes @ slopes.T,
            domain=self._on(rest),
            factors=None if self.factors is None else factors[kept],
        )

    def _with_images(self, point: Floats, widest: float) -> Floats:
        """The point, and those of its images that add to the density there."""
        rows = Rows(point[None], point, point)
        if self.domain is None:
            return point[None]
        rows = self.domain.wrapped(rows)
        if (rows.values < self.domain.low).any() or (rows.values > self.domain.high).any():
            raise ValueError("conditional was given a value outside the bounds, where the density is 0.")
        nearest = (((rows.values - self.samples.values) @ self.whitener.matrix.T) ** 2).sum(axis=1).min()
        reach = np.asarray(widest * math.sqrt(nearest + 200))
        images = images_near(self.domain, rows, self.samples, root_of(self.whitener.matrix)[0], reach)
        assert images is not None
        return np.concatenate([rows.values, images.points])
