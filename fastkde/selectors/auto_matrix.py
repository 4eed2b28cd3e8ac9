"""The default rule in several dimensions: the matrix with the best leave-one-out likelihood, made robust.

Its shape comes from EM on a small subsample, and its size from a search on a larger one. Both discount the least likely
rows, which would let an outlier set the width. The size is then carried to the whole sample at the usual rate.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..inputs import spaced_indices
from ..neighbors.repeats import first_of_equal_rows
from .normal import normal_factor
from .sample import TWIN_RANK, TWIN_SHARE, FlatDataError, Sample, Width

_SHAPE_ROWS, SIZE_ROWS = 2**11, 2**14
_TAIL = 0.01
_PULL = 0.05  # the most that all rows in the tail together add to the local variance
_PRIOR_ROWS = 4  # for each dimension: how many rows the shape of the covariance counts for
_FULL_SHAPE = 12  # Above this many dimensions, EM stretches the window along each variable alone.
_EM_STEPS = 8
_RTOL = 1e-4


def select(sample: Sample) -> Width:
    large = sample.thinned(SIZE_ROWS)
    try:
        large.check_full_rank()
    except FlatDataError:  # Only rare rows, if any, leave the hyperplane.
        return Width(sample.deviations * normal_factor(sample.size, sample.d), sample.correlation)
    small, scales, d = large.thinned(_SHAPE_ROWS), large.scales(), sample.d
    floors = large.steps / scales
    covariance, outlying = _robust_covariance(large, scales)
    start, tail = _power(covariance, -0.5) / normal_factor(small.size, d), max(_TAIL, 2 * outlying)
    whitener = _shaped(_merged(small, start / scales), scales, _floored(start, floors), floors, tail)
    whitener = _sized(
        _merged(large, start / scales), scales, whitener * (large.size / small.size) ** (1 / (d + 4)), floors, tail
    )
    root = np.linalg.inv(
        _floored(whitener * max(1, (sample.stands_for or sample.size) / large.size) ** (1 / (d + 4)), floors)
    )
    return Width(scales, root @ root.T)


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.maximum(values, 1e-13 * values[-1]) ** exponent @ vectors.T)


def _robust_covariance(sample: Sample, scales: Floats) -> tuple[Floats, float]:
    """Outlying rows are drawn in towards the median, each along its own direction. Also gives their share."""
    z = sample.standardised(scales)
    norms = np.linalg.norm(z, axis=1)
    limit = max(2 * np.quantile(norms, 0.9), math.sqrt(sample.d))
    return sample.covariance(z * (limit / np.maximum(norms, limit))[:, None]), float(np.mean(norms > limit))


def _merged(sample: Sample, matrix: Floats) -> Sample:
    """A row's twins leave with it. Otherwise they would draw the width to 0."""
    from scipy.spatial.distance import cdist

    z = (sample.rows.values - sample.rows.values[0].astype(np.float64)) @ matrix.T
    cell = 0.0
    if len(z) >= 2 * TWIN_RANK:
        cell = TWIN_SHARE * np.median(np.partition(cdist(z[spaced_indices(len(z), 15)], z), TWIN_RANK)[:, TWIN_RANK])
    firsts = first_of_equal_rows(np.rint(z / cell) if cell else sample.rows.values)
    weights = np.bincount(firsts, sample.weights)
    kept = np.flatnonzero(weights)
    if len(kept) == sample.rows.size or len(kept) < 2:
        return sample
    return replace(sample, rows=sample.rows.take(kept), weights=weights[kept] / weights.sum())


def _floored(whitener: Floats, floors: Floats) -> Floats:
    """Widen the window until it holds the one with the standard deviations `floors`."""
    if not floors.any():
        return whitener
    vectors, excess, _ = np.linalg.svd(whitener * floors)
    return np.asarray(vectors / np.maximum(excess, 1) @ vectors.T @ whitener)


def _robust_means(sample: Sample, sums: Floats, tail: float) -> Floats:
    """Below the `tail` quantile, a row's log-density falls only logarithmically, and its moments count less."""
    rank, softness = min(math.ceil(tail * len(sums)), len(sums) - 1), _PULL / tail
    edge = np.partition(sums[:, 0], rank)[rank]
    depth = np.maximum(edge - sums[:, 0], 0) / softness
    sums[:, 0] = np.maximum(sums[:, 0], edge) - softness * np.log1p(depth)
    sums[:, 1:] /= 1 + depth[:, None]
    return np.asarray(sample.mean(sums))


def _shaped(sample: Sample, scales: Floats, whitener: Floats, floors: Floats, tail: float) -> Floats:
    """EM sets H to the local covariance of the pairs. Its steps are short, so they grow while they succeed."""
    d = sample.d
    moments = [(i, j) for i, j in itertools.combinations_with_replacement(range(d), 2) if i == j or d <= _FULL_SHAPE]
    root, prior = np.linalg.inv(whitener), _PRIOR_ROWS * d / sample.size

    def examine(whitener: Floats) -> tuple[float, Floats]:
        likelihood, *means = _robust_means(
            sample, sample.pair_sums(scales, whitener, moments, _RTOL, leave_out=True), tail
        )
        local, relative = np.zeros((d, d)), whitener @ root
        for (i, j), mean in zip(moments, means, strict=True):
            local[i, j] = local[j, i] = mean
        shape = relative @ relative.T * (d / (relative**2).sum())
        return likelihood + prior / 2 * np.linalg.slogdet(shape)[1], (local + prior * shape) / (1 + prior)

    (score, local), stride = examine(whitener), 1.0
    for _ in range(_EM_STEPS):
        longest = max(1.0, 1 / np.abs(np.log(np.maximum(np.linalg.eigvalsh(local), 1e-13))).max(initial=1e-9))
        stride = min(stride, longest)
        trial = _floored(_power(local, -stride / 2) @ whitener, floors)
        trial_score, trial_local = examine(trial)
        if trial_score > score:
            whitener, score, local, stride = trial, trial_score, trial_local, 2.5 * stride
        else:
            stride /= 2.5
    return whitener


def _sized(sample: Sample, scales: Floats, whitener: Floats, floors: Floats, tail: float) -> Floats:
    """Climb in steps of a quarter, and finish with a parabola."""

    def narrowed(steps: float) -> Floats:
        return _floored(whitener * 1.25**steps, floors)

    def likelihood(steps: int) -> float:
        return float(
            _robust_means(sample, sample.pair_sums(scales, narrowed(steps), (), _RTOL, leave_out=True), tail)[0]
        )

    at, scores = 0, {steps: likelihood(steps) for steps in (-1, 0, 1)}
    for direction in (1, -1):
        while scores[at + direction] > scores[at] + 1e-4 and -4 < at < 40:
            at += direction
            scores[at + direction] = likelihood(at + direction)
    bend = scores[at - 1] - 2 * scores[at] + scores[at + 1]
    return narrowed(at + (np.clip((scores[at - 1] - scores[at + 1]) / (2 * bend), -1, 1) if bend < -1e-9 else 0))
