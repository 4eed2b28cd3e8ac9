"""Where a density lives: between walls, around a circle, or on the whole line, axis by axis."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats
from .inputs import Rows

MOST_IMAGES = 2**22  # of one point


class Domain(NamedTuple):
    low: Floats  # −∞ for an open side. On a periodic axis, the two ends are those of one turn.
    high: Floats
    periodic: NDArray[np.bool_]

    @property
    def folded(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.low) | np.isfinite(self.high))

    @property
    def walled(self) -> NDArray[np.bool_]:
        return self.folded & ~self.periodic

    def on_axes(self, axes: Any) -> Domain:
        return Domain(*(part[axes] for part in self))

    def wrapped(self, rows: Rows) -> Rows:
        """With each periodic coordinate brought into its turn."""
        axes = self.periodic & ((rows.low < self.low) | (rows.high > self.high))
        if not axes.any():
            return rows
        values = rows.values.astype(np.float64)
        for axis in np.flatnonzero(axes).tolist():
            values[:, axis] = self.fold(axis, values[:, axis])
        return Rows(values, np.where(axes, self.low, rows.low), np.where(axes, self.high, rows.high))

    def fold(self, axis: int, x: Floats) -> Floats:
        """The coordinates inside the domain of which `x` are images."""
        low, high = self.low[axis], self.high[axis]
        length = high - low
        if math.isinf(length):
            return np.where(x < low, low + (low - x), np.where(x > high, high - (x - high), x))
        if self.periodic[axis]:
            folded = low + np.mod(np.mod(x, length) - low, length)
        else:
            folded = low + np.abs(np.mod(x - low + length, 2 * length) - length)
        return np.where((x < low) | (x > high), np.clip(folded, low, high), x)

    def maps(self, axis: int, first: float, last: float) -> Iterator[tuple[float, float, float]]:
        """Each (pivot, sign, shift) for which pivot + sign·(x − pivot) + shift can be an image from `first` to `last`.

        The identity is not among them.
        """
        low, high = float(self.low[axis]), float(self.high[axis])
        length = high - low
        if math.isinf(length):
            yield from ((wall, -1.0, 0.0) for wall in (low, high) if math.isfinite(wall))
            return
        if (last - first) / length > MOST_IMAGES:
            raise too_many_images()
        for turn in range(math.floor((first - low) / length), math.floor((last - low) / length) + 1):
            if turn % 2 and not self.periodic[axis]:
                yield (high, -1.0, (turn - 1) * length) if turn > 0 else (low, -1.0, (turn + 1) * length)
            elif turn:
                yield 0.0, 1.0, turn * length


def too_many_images() -> ValueError:
    return ValueError(
        f"bounds or period give a point over {MOST_IMAGES:,} images within the window's reach; "
        "use a smaller bandwidth, or fold fewer axes."
    )


def as_domain(bounds: Any, period: Any, samples: Rows) -> Domain | None:
    """None if no axis is folded."""
    if bounds is None and period is None:
        return None
    d = len(samples.low)
    low, high = walls_of(bounds, d)
    lengths = _periods(period, d)
    periodic = np.isfinite(lengths)
    if (periodic & (np.isfinite(low) | np.isfinite(high))).any():
        raise ValueError("bounds and period are both set on one axis; give one for each axis, with None for the other.")
    if (outside := (samples.low < low) | (samples.high > high)).any():
        axis = outside.argmax()
        raise ValueError(
            f"samples runs from {samples.low[axis]:g} to {samples.high[axis]:g} in column {axis}, outside the bounds "
            f"({low[axis]:g}, {high[axis]:g}); drop those rows, or widen the bounds."
        )
    centred = (samples.low < 0) & (np.maximum(-samples.low, samples.high) <= lengths / 2)
    low = np.where(periodic, np.where(centred, -lengths / 2, 0.0), low)
    domain = Domain(low, np.where(periodic, np.where(centred, lengths / 2, lengths), high), periodic)
    return domain if domain.folded.any() else None


def _is_pair(bounds: Any) -> bool:
    return len(bounds) == 2 and not any(map(np.ndim, bounds))


def walls_of(bounds: Any, d: int) -> Floats:
    refusal = (
        f"bounds={bounds!r} is not understood; pass (lo, hi) with lo < hi, or {d} such pair(s), with None if open."
    )
    try:
        pairs = [bounds] * d if bounds is None or _is_pair(bounds) else list(bounds)
        ends = [(None, None) if pair is None else pair for pair in pairs]
        walls = np.array([(-math.inf if lo is None else lo, math.inf if hi is None else hi) for lo, hi in ends], float)
    except (TypeError, ValueError) as error:
        raise ValueError(refusal) from error
    if walls.shape != (d, 2) or not (walls[:, 0] < walls[:, 1]).all():
        raise ValueError(refusal)
    return walls.T


def _periods(period: Any, d: int) -> Floats:
    refusal = f"period={period!r} is not understood; pass a positive number, or {d} of them with None for no period."
    try:
        lengths = np.array([math.inf if p is None else p for p in (period if np.ndim(period) else [period] * d)], float)
    except (TypeError, ValueError) as error:
        raise ValueError(refusal) from error
    if lengths.shape != (d,) or not (lengths > 0).all():
        raise ValueError(refusal)
    return lengths
