"""Checks weights, and brings them to the form that the engines take."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Floats, as_real, beside, is_on_gpu
from ..inputs import Rows, as_rows, is_streamed

TILT = 0.875


class Weighted(NamedTuple):
    """The samples that have weight, with their weights as columns of numbers from 0 to 1."""

    samples: Rows
    weights: Array | None
    log_scale: Floats  # of each column, to restore the user's units
    kept: Array | None = None  # a mask of the samples that remain, if any went

    def given(self) -> Array | None:
        """The first column, in the caller's units."""
        if self.weights is None or not self.log_scale[0]:
            return None if self.weights is None else self.weights[:, 0]
        return np.ldexp(self.weights[:, 0], round(self.log_scale[0] / math.log(2)))

    def left_out(self, count: int) -> Array:
        """For each of the original samples, its index here, or −1."""
        if self.kept is None:
            return np.arange(count) if self.weights is None else beside(self.weights, np.arange(count))
        return np.where(self.kept, np.cumsum(self.kept) - 1, -1)


def _checked(weights: Any, n: int, on_gpu: bool) -> Rows:
    shape = as_real(weights, "weights").shape
    if len(shape) not in (1, 2) or shape[0] != n:
        raise ValueError(f"weights has shape {shape}, but there are {n} samples; pass one weight for each.")
    return as_rows(weights, "weights", on_gpu)


def scaled(samples: Rows, columns: Array, largest: Floats) -> Weighted:
    """Scale by powers of two, which is exact, and drop the samples that weigh nothing."""
    powers = np.frexp(largest)[1]
    columns = np.ldexp(columns.astype(np.float64, copy=False), beside(columns, -powers))
    log_scale = powers * math.log(2)
    kept = columns[:, 0] > 0 if len(largest) == 1 else columns.any(axis=1)
    if kept.all() or not largest.any():
        return Weighted(samples, columns, log_scale)
    return Weighted(
        as_rows(samples.take(kept).values, "samples", is_on_gpu(samples.values)), columns[kept], log_scale, kept
    )


def for_density(samples: Rows, weights: Any, on_gpu: bool, streaming: bool = False) -> Weighted:
    """With `streaming`, the weights of a large memory map stay as they are, zeros too, for each block to scale."""
    if weights is None:
        return Weighted(samples, None, np.zeros(1))
    checked = _checked(weights, samples.size, on_gpu)
    if len(checked.low) > 1:
        raise ValueError("weights must be one column for a density; kernel_sum takes several.")
    if checked.low[0] < 0:
        raise ValueError("weights holds a negative value; a density needs weights ≥ 0, and kernel_sum takes any.")
    if checked.high[0] == 0:
        raise ValueError("weights are all zero; at least one must be positive.")
    if streaming and not on_gpu and is_streamed(samples) and 1e-100 < checked.high[0] < 1e100:
        return Weighted(samples, checked.values, np.zeros(1))
    return scaled(samples, checked.values, checked.high)


def for_sum(samples: Rows, weights: Any, on_gpu: bool) -> tuple[Weighted, list[int]]:
    """Also lists the signed columns. Each becomes (|w| + TILT·w)/2, and (|w| − TILT·w)/2 follows the others.

    The positive and negative parts would do, but each would then be summed to digits that the result does not need.
    """
    if weights is None:
        return Weighted(samples, None, np.zeros(1)), []
    columns, low, high = _checked(weights, samples.size, on_gpu)
    signed = np.flatnonzero(low < 0).tolist()
    if signed:
        tilts = np.where(low < 0, TILT, 1.0)
        halves = np.concatenate([columns, -columns[:, signed].astype(np.float64)], axis=1) / 2
        columns = np.abs(halves) + halves * beside(halves, np.r_[tilts, tilts[signed]])
    largest = np.maximum(high, -low)
    return scaled(samples, columns, np.r_[largest, largest[signed]]), signed


def others_share(weighted: Weighted, left_out: Array) -> Array:
    """The share of the total weight that remains when each sample is left out."""
    n = weighted.samples.size
    if weighted.weights is None:
        return np.asarray((n - 1) / n)
    if n < 2:
        raise ValueError("points=None leaves one sample out, which needs at least two positive weights.")
    weights = weighted.weights[:, 0]
    total, heaviest = weights.sum(), int(weights.argmax())
    others = total - weights
    others[heaviest] = weights[:heaviest].sum() + weights[heaviest + 1 :].sum()  # Only this difference can cancel.
    return np.where(left_out >= 0, others[left_out] / total, 1.0)
