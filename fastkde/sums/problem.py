"""The internal kernel sum, which every engine solves."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from fastkde_kernels.formulas import EXPONENTIAL, GAUSSIAN, support_edge

from .. import threads
from ..arrays import Array, Floats, beside, in_blocks
from ..grid import Grid
from ..inputs import Rows, box_of, rows_of, take
from ..tables import Frame
from ..windows import Window

EPS = 2.0**-52
ROUNDING_SHARE = 0.1  # of rtol, kept for the rounding of long sums
TIGHTEST = 1e-12  # the smallest positive rtol
_FARTHEST = 1e150  # in bandwidths; squared distances must not overflow


class Moment(NamedTuple):
    """One column's sum with each term times some components of xᵢ − q, in bandwidths, over the first column's sum."""

    column: int
    axes: tuple[int, ...]  # ascending


@dataclass(frozen=True)
class Problem:
    """exp(log_scale) · Σ wᵢ K(matrix·(q − xᵢ)) for each query q and each column of weights, or its logarithm.

    An engine returns an array of shape (m, columns), in which each sum S is within rtol·(S + floor) of the truth.
    Any `moments` follow as further columns. They are 0 where the sum is.
    """

    samples: Rows
    weights: Array | None  # (n, columns), from 0 to 1; None for one column of ones
    points: Rows | Grid
    window: Window
    matrix: Floats
    rtol: float
    log_scale: Floats  # (columns,)
    log: bool = False
    floor_share: float = 0.0  # The floor is this share of the column's total weight.
    left_out: Array | None = None  # for each query, the sample that is the query itself and does not count, or −1
    sample_widths: Floats | None = None  # Each multiplies the bandwidth, by at least 1.
    query_widths: Floats | None = None  # the same for each query; the moments do not depend on either
    squared: bool = False  # whether K² takes the place of a compact K, or of a user's
    moments: tuple[Moment, ...] = ()
    relative: bool = False  # whether the later columns are divided by the first too. Far out, their logs would cancel.
    centres: Floats | None = None  # (m, d): the moments are taken about these offsets from the queries
    memory: dict[Hashable, Any] | None = None  # what calls with the same samples, weights and bandwidth have built
    ahead: bool = False  # whether to build for calls to come, and not for these queries alone

    @property
    def n(self) -> int:
        return self.samples.size

    @property
    def m(self) -> int:
        return self.points.size

    @property
    def d(self) -> int:
        return len(self.matrix)

    @property
    def columns(self) -> int:
        return len(self.log_scale)

    @property
    def outputs(self) -> int:
        return self.columns + len(self.moments)

    @property
    def degree(self) -> int:
        return max((len(moment.axes) for moment in self.moments), default=0)

    @property
    def needs_pairs(self) -> bool:
        """Whether only the direct and tree engines can do it."""
        return self.squared or any(extra is not None for extra in (self.sample_widths, self.query_widths, self.centres))

    def recall[Kept](self, name: Hashable, identity: object, build: Callable[[], Kept]) -> Kept:
        """What `build` returns, from memory if the last of that `name` had this `identity`."""
        if self.memory is None:
            return build()
        entry = self.memory.get(name)
        if entry is None or entry[0] != identity:
            entry = self.memory[name] = identity, build()
        kept: Kept = entry[1]
        return kept

    @property
    def batch(self) -> int:
        """How many terms may be added one by one. Each addition rounds by up to EPS/2, and the batches add up too."""
        return max(int(ROUNDING_SHARE * self.rtol / EPS), math.isqrt(self.n))

    @property
    def radius(self) -> float:
        """In the window's units: its edge, or the distance beyond which all samples together are within the floor."""
        if self.window.compact:
            return math.sqrt(support_edge(self.window.code, self.d))
        decay = -math.log2(self.rtol * self.floor_share / 2)
        return math.sqrt(decay) if self.window.code == GAUSSIAN else decay

    def nodes_in_window(self) -> list[float]:
        """Along each axis of an ascending grid, at its median step, under a diagonal bandwidth."""
        assert isinstance(self.points, Grid)
        gaps = [np.sort(np.diff(axis[:4096])) for axis in self.points.axes]
        steps = [float(gap[len(gap) // 2]) if len(gap) else math.inf for gap in gaps]
        widths = (2 * self.radius / self.matrix.diagonal()).tolist()
        return [min(width / step, size) for width, step, size in zip(widths, steps, self.points.shape, strict=True)]

    @property
    def home(self) -> Array:
        """An array on the side where the result belongs: the queries' side, or for a grid the samples'."""
        return self.points.values if isinstance(self.points, Rows) else self.samples.values

    def weight_columns(self) -> list[Any]:
        return [None] if self.weights is None else list(self.weights.T)

    def total_weights(self) -> Floats:
        return np.array(
            [self.n if column is None else float(column.sum(dtype=np.float64)) for column in self.weight_columns()],
            float,
        )

    def own_weights(self) -> Array:
        """The weights that are left out, of shape (m, columns)."""
        assert self.left_out is not None
        if self.weights is None:
            return np.broadcast_to(beside(self.left_out, np.ones((1, 1))), (self.m, 1))
        return self.weights[self.left_out] * (self.left_out >= 0)[:, None]

    def at(self, which: Any) -> Problem:
        """The same sum at some of the queries."""
        per_query = {name: getattr(self, name) for name in ("left_out", "query_widths", "centres")}
        taken = {name: take(values, which) for name, values in per_query.items() if values is not None}
        return replace(self, points=rows_of(self.points, which), **taken)

    def reach(self, origin: Floats, points: Rows | Grid) -> float:
        """A bound on the distance from `origin` to `points`, in bandwidths."""
        low, high = box_of(points)
        with np.errstate(over="ignore", invalid="ignore"):
            return math.hypot(*(np.abs(self.matrix) * np.maximum(high - origin, origin - low)).sum(axis=1))

    def frame(self) -> Frame:
        """Whitened coordinates, in two floats where one would round by more than the tolerance allows."""
        low, high = box_of(self.samples if self.ahead else self.points)
        # At a compact window's edge nothing may be coarser than the input itself, so stay as near to 0 as the data.
        origin = low / 2 + high / 2 if self.window.code <= EXPONENTIAL else np.minimum(np.maximum(low, 0.0), high)
        reach = self.reach(origin, self.points)
        if not (reach < _FARTHEST and self.reach(origin, self.samples) < _FARTHEST):
            raise ValueError(f"bandwidth is too small: the data spans over {_FARTHEST} of it; use a larger one.")
        # A coordinate's rounding, EPS·reach, moves the exponent of a sample at distance r by r times as much.
        return Frame(origin, self.matrix, 32 * EPS * reach * max(reach, 64) > self.rtol)

    def finish(self, sums: Array, shifts: Array | None = None) -> Array:
        """The result, from the unscaled sums · 2^−shifts. It may overwrite `sums`."""
        if not (self.moments or self.relative):
            return self._scaled(sums, shifts)
        whole = 1 if self.relative else self.columns
        sums.T[whole:] /= np.where(sums[:, 0] > 0, sums[:, 0], math.inf)
        self._scaled(sums[:, :whole], shifts)
        return sums

    def _scaled(self, sums: Array, shifts: Array | None) -> Array:
        """In place."""
        log_scale = beside(sums, self.log_scale[: sums.shape[1]])
        if self.log:
            with np.errstate(divide="ignore"):
                np.log(sums, out=sums)
            sums += log_scale if shifts is None else log_scale - math.log(2) * shifts[:, None]
            return sums
        if shifts is None and np.abs(self.log_scale).max() < 600:
            sums *= np.exp(log_scale)
            return sums
        # The scale and the sum may each be out of range while their product is not.
        whole = np.rint(log_scale / math.log(2))
        sums *= np.exp(log_scale - whole * math.log(2))
        powers = whole if shifts is None else np.maximum(whole - shifts[:, None], -4096.0)
        with np.errstate(over="ignore"):
            return np.ldexp(sums, powers.astype(np.int32), out=sums)

    def in_blocks(self, size: int, solve: Callable[[Problem], Array]) -> Array:
        """Solve for `size` queries at a time, as rows."""
        return in_blocks(self.m, size, lambda block: solve(self.at(block)))

    def finish_or_redo(
        self, sums: Array, least: Array, exact: Callable[[Problem], Array], shifts: Array | None = None
    ) -> Array:
        """Finish the sums that are at least `least`, and ask `exact` for the other queries."""
        failed = sums[:, : self.columns] < least
        apart = self.columns > 1 and not (self.moments or self.relative)
        redo = np.flatnonzero(failed if self.columns == 1 else failed.all(axis=1) if apart else failed.any(axis=1))
        sums[failed if apart else redo] = 1.0
        result = self.finish(sums, shifts)
        # Where one column is faint, the others may be dense, and slow to sum pair by pair.
        for column in range(self.columns if apart else 0):
            if len(rows := np.flatnonzero(failed[:, column] & ~failed.all(axis=1))):
                only = slice(column, column + 1)
                alone = replace(
                    self.at(rows), weights=cast(Array, self.weights)[:, only], log_scale=self.log_scale[only]
                )
                result[rows, only] = beside(result, exact(replace(alone, memory=None, ahead=False)))
        for chunk in threads.chunks(len(redo), 2**22):
            result[redo[chunk]] = beside(result, exact(self.at(redo[chunk])))
        return result
