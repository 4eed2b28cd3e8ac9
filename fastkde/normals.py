"""Sets of Gaussians: their log-densities, and their moments from weighted rows."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels import gaussians as kernels

from . import threads
from .arrays import Floats, aligned, in_blocks
from .bandwidth import is_diagonal, whitener
from .grid import Grid
from .inputs import Rows, kernel_chunks, rows_of
from .windows import WINDOWS

_TASK_WORK = 2**27  # multiply-adds
_SINGULAR = 1e-10  # as an eigenvalue of the correlations, or as a share of the pooled variance
_SHRINKAGE = 0.5


class Moments(NamedTuple):
    totals: Floats  # (count,), of the weights
    means: Floats  # (count, d)
    covariances: Floats  # (count, d, d), with the totals as divisors

    @property
    def pooled(self) -> Floats:
        return np.asarray(np.tensordot(self.totals / self.totals.sum(), self.covariances, 1))

    @property
    def variances(self) -> Floats:
        """Pooled, and positive: a column that varies within no group borrows from between them, or from the others."""
        shares = self.totals / self.totals.sum()
        offsets = self.means - self.means[shares.argmax()]
        variances = self.pooled.diagonal()
        for stand_in in (shares @ (offsets - shares @ offsets) ** 2, None, 1.0):
            variances = np.where(variances > 0, variances, variances.max() if stand_in is None else stand_in)
        return variances


class Normals(NamedTuple):
    weights: Floats  # (count,)
    means: Floats  # (count, d)
    covariances: Floats  # (count, d, d), positive definite

    def for_kernel(self) -> kernels.Gaussians:
        d, window = self.means.shape[1], WINDOWS["gaussian"]
        matrices, logs = zip(*(whitener(covariance, d, window) for covariance in self.covariances), strict=True)
        with np.errstate(divide="ignore"):
            log_peaks = np.log(self.weights) + logs - window.log_mass(d)
        diagonal = all(map(is_diagonal, matrices))
        return kernels.Gaussians(np.array(self.means, np.float64, order="C"), np.array(matrices), log_peaks, diagonal)

    def log_densities(self, points: Rows | Grid) -> Floats:
        """Each times its weight, of shape (count, m)."""
        gaussians = self.for_kernel()

        def block(which: slice) -> Floats:
            each = np.empty((len(self.weights), which.stop - which.start))
            _visit(rows_of(points, which), gaussians, each=each)
            return each.T

        return np.asarray(in_blocks(points.size, 2**22 if isinstance(points, Grid) else points.size, block).T)

    def log_density(self, points: Rows | Grid) -> Floats:
        """Of the mixture."""
        gaussians = self.for_kernel()

        def block(which: slice) -> Floats:
            total = np.empty(which.stop - which.start)
            _visit(rows_of(points, which), gaussians, total=total)
            return total

        return np.asarray(in_blocks(points.size, 2**22, block)).reshape(points.shape)

    def expectation(self, rows: Rows, weights: Floats | None, diagonal: bool) -> tuple[float, Moments]:
        """The mean log-likelihood, and the moments of the rows as the mixture shares them out."""
        likelihood, moments = _visit(rows, self.for_kernel()._replace(diagonal=diagonal), weights, moments=True)
        return likelihood / moments.totals.sum(), moments

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        which = rng.choice(len(self.weights), count, p=self.weights)
        draws = rng.standard_normal((count, self.means.shape[1]))
        for k, covariance in enumerate(self.covariances):
            draws[which == k] = self.means[k] + draws[which == k] @ np.linalg.cholesky(covariance).T
        return draws

    def box(self, deviations: float) -> Floats:
        """The lowest and the highest corner that lie this far from any mean."""
        margins = deviations * np.sqrt(np.einsum("kii->ki", self.covariances))
        return np.array([(self.means - margins).min(axis=0), (self.means + margins).max(axis=0)])


def moments_of(rows: Rows, weights: Floats | None, members: NDArray[np.int64] | None = None, count: int = 1) -> Moments:
    """Of all rows, or of each of `count` groups. The first pass finds the means, and the second works about them."""
    d = len(rows.low)
    members = np.zeros(rows.size, np.int64) if members is None else members
    examples = np.zeros(count, np.int64)
    examples[members] = np.arange(rows.size)  # About one of its own rows, a constant column comes out exactly so.
    means = np.array(rows.values[examples], np.float64, order="C")
    for diagonal in (True, False):
        gaussians = kernels.Gaussians(means, np.zeros((count, 0, d)), np.zeros(count), diagonal)
        moments = _visit(rows, gaussians, weights, members, moments=True)[1]
        means = moments.means
    return moments


def _visit(
    rows: Rows,
    gaussians: kernels.Gaussians,
    weights: Floats | None = None,
    members: Any = None,
    each: Floats | None = None,
    total: Floats | None = None,
    moments: bool = False,
) -> tuple[float, Moments]:
    count, d = gaussians.means.shape
    members = np.zeros(0, np.int64) if members is None else np.ascontiguousarray(members, np.int64)
    outputs = np.empty((0, 0)) if each is None else each, np.empty(0) if total is None else total
    row_work = count * (d * (2 if gaussians.diagonal else d) + 30)

    def task(share: slice) -> tuple[float, Floats]:
        out = kernels.Outputs(*outputs, np.zeros((count * moments, d + 1, d + 1)))
        work, likelihood = aligned(kernels.work_size(count, d)), 0.0
        for start in range(share.start, share.stop, max(1, _TASK_WORK // row_work)):
            piece = slice(start, min(share.stop, start + max(1, _TASK_WORK // row_work)))
            for first, chunk, masses in kernel_chunks(rows.values, weights, piece):
                likelihood += kernels.visit(
                    chunk, masses, members[first : first + len(chunk)], first, gaussians, out, work
                )
        return likelihood, out.moments

    likelihoods, parts = zip(*threads.run(task, threads.shares(rows.size, 2**20 / row_work)), strict=True)
    sums = np.sum(parts, axis=0)
    totals = sums[:, 0, 0].copy()
    sums /= np.maximum(totals, 1e-300)[:, None, None]
    shifts, lower = sums[:, 1:, 0], sums[:, 1:, 1:]
    covariances = lower + np.tril(lower, -1).transpose(0, 2, 1) - shifts[:, :, None] * shifts[:, None]
    covariances *= np.eye(d) if gaussians.diagonal else 1
    return math.fsum(likelihoods), Moments(totals, gaussians.means[: len(sums)] + shifts, covariances)


def constrained(moments: Moments, covariance_type: str) -> Floats:
    """The maximum-likelihood covariances of a type, as full matrices."""
    covariances, d = moments.covariances, moments.means.shape[1]
    if covariance_type == "tied":
        return np.broadcast_to(moments.pooled, covariances.shape).copy()
    if covariance_type == "spherical":
        return np.asarray(np.einsum("kii->k", covariances)[:, None, None] / d * np.eye(d))
    return covariances * np.eye(d) if covariance_type == "diag" else covariances


def is_singular(covariance: Floats, variances: Floats) -> bool:
    """`variances` set the scale on each axis."""
    if (covariance.diagonal() <= _SINGULAR**2 * variances).any():
        return True
    scales = np.sqrt(covariance.diagonal())
    return bool(np.linalg.eigvalsh(covariance / scales / scales[:, None])[0] < _SINGULAR / 1000)


def floored(covariance: Floats, variances: Floats) -> Floats:
    """A singular covariance gains just enough, relative to `variances`, to have a density."""
    if not is_singular(covariance, variances):
        return covariance
    return np.asarray(covariance + _SINGULAR * np.diag(np.maximum(variances, covariance.diagonal())))


def shrunk(covariance: Floats, variances: Floats) -> Floats:
    """A singular covariance moves halfway to the diagonal of `variances`, so that a class can still generalise."""
    if not is_singular(covariance, variances):
        return covariance
    return floored((1 - _SHRINKAGE) * covariance + _SHRINKAGE * np.diag(variances), variances)
