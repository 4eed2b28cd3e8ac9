"""Weighted samples, with the statistics and the Gaussian pair sums that the selectors need."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .. import threads
from ..arrays import Floats, to_host
from ..domain import Domain
from ..inputs import CHUNK_VALUES, Rows, as_rows, check_choice, spaced_indices
from ..normals import Moments, moments_of
from ..sums.folded import solve_folded
from ..sums.problem import Moment, Problem
from ..sums.weights import Weighted, others_share
from ..windows import WINDOWS

NORMAL_IQR = 1.349
TWIN_RANK, TWIN_SHARE = 16, 3e-4  # Rows are twins within this share of the usual distance to that neighbour.
_GAUSSIAN = WINDOWS["gaussian"]


class Width(NamedTuple):
    """H = scales · shape · scales. Keeping the data's units apart keeps every digit."""

    scales: Floats
    shape: Floats


class FlatDataError(ValueError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)

    def __str__(self) -> str:
        return "no bandwidth can be chosen: {}; {}, or pass a bandwidth.".format(*self.args)


def count_weight(weighted: Weighted, weight_type: str) -> float | None:
    """The share of the total weight that one count has, or None if the weights are not counts."""
    check_choice(weight_type, "weight_type", ("importance", "counts"))
    if weight_type == "importance" or weighted.weights is None:
        return None
    counts: Any = weighted.given()
    if (counts % 1).any():
        raise ValueError("weight_type='counts' needs whole-number weights; use 'importance' for others.")
    return 1 / float(counts.sum())


def quantiles(x: Floats, weights: Floats | None, copy: float | None, shares: Any) -> Floats:
    """Of ascending values, as `np.quantile` gives them for equal weights. `copy` is the weight of one count."""
    if weights is None:
        ranks = (len(x) - 1) * np.asarray(shares)
        below = x[ranks.astype(int)]
        return np.asarray(below + (x[np.ceil(ranks).astype(int)] - below) * (ranks % 1))
    # Each sample stands at the middle of its weight. Counts fill the span between their first and last copies.
    ends, half = np.cumsum(weights), (weights if copy is None else copy) / 2
    places = np.maximum.accumulate(np.column_stack([ends - weights + half, ends - half]).ravel())
    return np.asarray(np.interp(places[0] + (places[-1] - places[0]) * np.asarray(shares), places, np.repeat(x, 2)))


@dataclass(frozen=True)
class Sample:
    rows: Rows
    weights: Floats | None  # positive, with sum 1
    copy: float | None = None  # the weight of one count; None if each row is one observation
    domain: Domain | None = None
    advance: Callable[[], object] = lambda: None  # is called after each pair sum
    # For a stand-in for more samples:
    stands_for: float | None = None  # their effective number, if this is a subsample
    binned: bool = False  # whether its equal rows stand for values that differ
    moments: Moments | None = None  # of them all

    @classmethod
    def of(cls, weighted: Weighted, weight_type: str, domain: Domain | None) -> Sample:
        rows = weighted.samples._replace(values=to_host(weighted.samples.values))
        rows = rows if domain is None else domain.wrapped(rows)
        weights = None if weighted.weights is None else to_host(weighted.weights[:, 0] / weighted.weights.sum())
        return cls(rows, weights, count_weight(weighted, weight_type), domain)

    @property
    def d(self) -> int:
        return len(self.rows.low)

    @functools.cached_property
    def size(self) -> float:
        """The effective number of observations."""
        if self.weights is None:
            return self.rows.size
        return float(round(1 / self.copy) if self.copy else 1 / (self.weights @ self.weights))

    def mean(self, values: Floats) -> Any:
        return values.mean(axis=0) if self.weights is None else self.weights @ values

    def thinned(self, count: int) -> Sample:
        """At most `count` observations. Counts give what their repeated rows would."""
        if self.copy:
            assert self.weights is not None
            picked = np.searchsorted(
                np.rint(self.weights / self.copy).cumsum(), spaced_indices(int(self.size), count), "right"
            )
            return replace(self, rows=self.rows.take(picked), weights=None, copy=None)
        if self.rows.size <= count:
            return self
        if self.weights is None:
            return replace(self, rows=self.rows.take(spaced_indices(self.rows.size, count)))
        # Rows are drawn in proportion to their weight, so that none of the heavy ones is missed.
        marks = (spaced_indices(count << 20, count) + 0.5) / (count << 20)
        picked, draws = np.unique(np.searchsorted(self.weights.cumsum()[:-1], marks), return_counts=True)
        return replace(self, rows=self.rows.take(picked), weights=draws / count)

    def column(self, axis: int) -> Floats:
        """A new array. A periodic axis is cut opposite the samples' circular mean."""
        x = self.rows.values[:, axis].astype(np.float64)
        if self.domain is not None and self.domain.periodic[axis]:
            period = self.domain.high[axis] - self.domain.low[axis]
            middle = np.angle(self.mean(np.exp(x * (2j * math.pi / period)))) * period / (2 * math.pi)
            x -= period * np.rint((x - middle) / period)
        return np.asarray(x)

    def ascending(self, x: Floats) -> tuple[Floats, Floats | None]:
        """It may sort `x` in place."""
        if self.weights is None:
            x.sort()
            return x, None
        order = np.argsort(x)
        return x[order], self.weights[order]

    def spread_of(self, x: Floats, weights: Floats | None) -> tuple[float, float, float]:
        """The median, standard deviation and interquartile range of ascending values."""
        lower, middle, upper = quantiles(x, weights, self.copy, (0.25, 0.5, 0.75)).tolist()
        extent, moments = float(x[-1] - x[0]), np.zeros(2)
        if extent == 0:
            return middle, 0.0, 0.0
        for chunk in threads.chunks(len(x), 2**15):
            z = x[chunk] - middle
            z /= extent  # Squares of the data's own units could overflow.
            weighted = z if weights is None else z * weights[chunk]
            moments += weighted.sum(), np.einsum("i,i", weighted, z)
        mean, square = moments / (len(x) if weights is None else 1)
        return middle, extent * math.sqrt((square - mean * mean) / self.others), upper - lower

    @functools.cached_property
    def others(self) -> float:
        """The chance that two draws are different observations: 1 − 1/size."""
        if self.weights is None or self.copy or self.size > 2:
            return 1 - 1 / self.size
        return float(2 * self.weights[1:] @ np.cumsum(self.weights)[:-1])

    @functools.cached_property
    def spreads(self) -> Floats:
        """Three rows: `spread_of` each axis."""

        def measure(axes: slice) -> list[tuple[float, float, float]]:
            return [self.spread_of(*self.ascending(self.column(axis))) for axis in range(self.d)[axes]]

        parts = threads.run(measure, threads.shares(self.d, CHUNK_VALUES / self.rows.size))
        spreads = np.array([spread for part in parts for spread in part]).T
        if self.moments is not None:
            spreads[1] = self.deviations
        self.check_varied(spreads[1] > 0)
        return np.asarray(spreads)

    def scales(self, normal_iqr: float = NORMAL_IQR) -> Floats:
        """The smaller of two estimates of each standard deviation, of those that are positive."""
        _, deviations, ranges = self.spreads
        return np.asarray(np.where(ranges > 0, np.minimum(deviations, ranges / normal_iqr), deviations))

    def check_varied(self, varied: Any = True) -> None:
        if self.rows.size == 1:
            raise FlatDataError("there is only 1 sample", "add more")
        if not (varied := varied & (self.rows.low < self.rows.high)).all():
            raise FlatDataError(f"column {varied.argmin()} of samples is constant", "drop it")

    def standardised(self, scales: Floats) -> Floats:
        return np.column_stack([(self.column(j) - self.spreads[0, j]) / scales[j] for j in range(self.d)])

    def check_full_rank(self) -> None:
        """Refuse samples that lie in a hyperplane, to within the rounding of their dtype and offset."""
        if self.d == 1:
            return
        if self.rows.size <= self.d:
            raise FlatDataError(
                f"there are only {self.rows.size} samples in {self.d} dimensions", "put one in each row"
            )
        values, middles, scales = self.rows.values, self.spreads[0], self.scales()
        precision = float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0.0
        noise = min(1e-3, max(1e-7, 2 * precision * (1 + np.abs(middles / scales).max())))
        gram = np.zeros((self.d + 1, self.d + 1))
        for chunk in threads.chunks(len(values), max(4 * self.d, 4096 // self.d)):
            rows = np.column_stack([(values[chunk] - middles) / scales, np.ones(chunk.stop - chunk.start)])
            rows /= np.abs(rows).max(axis=1, keepdims=True)  # An outlier on the diagonal must not hide the other rows.
            gram += rows.T @ rows
            if np.linalg.eigvalsh(gram)[0] > noise**2 * chunk.stop:
                return
        raise FlatDataError("the columns of samples are collinear", "drop one")

    def covariance(self, z: Floats) -> Floats:
        z = z - self.mean(z)
        return np.asarray((z.T @ z / len(z) if self.weights is None else z.T * self.weights @ z) / self.others)

    @functools.cached_property
    def _scatter(self) -> tuple[Floats, Floats]:
        """Units, and in them the covariance with the divisor n."""
        if self.moments is not None:
            return np.ones(self.d), self.moments.pooled
        extents = self.rows.high - self.rows.low
        if (self.domain is None or not self.domain.periodic.any()) and np.abs(np.log10(extents)).max() < 100:
            return np.ones(self.d), moments_of(self.rows, self.weights).pooled
        return extents, self.covariance(self.standardised(extents)) * self.others

    @property
    def deviations(self) -> Floats:
        units, covariance = self._scatter
        others = 1 - 1 / self.stands_for if self.stands_for and self.moments is not None else self.others
        return np.asarray(units * np.sqrt(covariance.diagonal() / others))

    @functools.cached_property
    def correlation(self) -> Floats:
        if self.d == 1:
            return np.ones((1, 1))
        scales = np.sqrt(self._scatter[1].diagonal())
        correlation = self._scatter[1] / scales / scales[:, None]
        if self.rows.size <= self.d or np.linalg.eigvalsh(correlation)[0] < 1e-5:
            self.check_full_rank()
        if np.linalg.eigvalsh(correlation)[0] < self.d * 2.0**-48:
            raise FlatDataError("the columns of samples are collinear, or an outlier makes them so", "use 'auto'")
        return correlation

    @functools.cached_property
    def steps(self) -> Floats:
        """On each axis that has ties, the median gap between distinct values. On the others, 0."""
        repeated = self.copy is not None and self.size > self.rows.size
        gaps = (np.diff(np.sort(column.astype(np.float64))) for column in self.rows.values.T)
        return np.array([np.median(gap[gap > 0]) if repeated or not gap.all() else 0.0 for gap in gaps])

    def pair_sums(self, scales: Floats, whitener: Floats, moments: Any, rtol: float, leave_out: bool = False) -> Floats:
        """At each row: the log of the Gaussian estimate, in units of `scales`, and then its local moments.

        `whitener` acts on those units too. `moments` are tuples of axes.
        """
        samples, weights, left_out, share = self._without_one if leave_out else (self.rows, self.weights, None, 1.0)
        total = samples.size if weights is None else weights.sum()
        log_scale = np.linalg.slogdet(whitener)[1] - _GAUSSIAN.log_mass(self.d) - math.log(total)
        problem = Problem(
            samples,
            None if weights is None else weights[:, None],
            self.rows,
            _GAUSSIAN,
            np.ascontiguousarray(whitener / scales * _GAUSSIAN.unit),
            rtol,
            np.array([log_scale]),
            log=True,
            left_out=left_out,
            moments=tuple(Moment(0, axes) for axes in moments),
        )
        result = solve_folded(problem, self.domain)
        result[:, 0] -= np.log(share)
        self.advance()
        return np.asarray(result)

    @functools.cached_property
    def _without_one(self) -> tuple[Rows, Floats | None, Any, Any]:
        """The samples, their weights, the one that each row leaves out, and the share of the weight that remains."""
        left_out = np.arange(self.rows.size)
        if self.weights is None:
            return self.rows, None, left_out, self.others
        if not self.copy:
            weighted = Weighted(self.rows, self.weights[:, None], np.zeros(1))
            return self.rows, self.weights, left_out, others_share(weighted, left_out)
        # One copy of each row stands apart from the rest of them.
        more = self.weights > 1.5 * self.copy
        rows = as_rows(np.concatenate([self.rows.values, self.rows.values[more]]), "samples", False)
        return rows, np.r_[np.full(self.rows.size, self.copy), self.weights[more] - self.copy], left_out, self.others
