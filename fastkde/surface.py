"""The surface on which two weighted Gaussians are equal, and what kind of conic it is."""

from typing import NamedTuple

import numpy as np

from .arrays import Floats
from .normals import Normals


class Surface(NamedTuple):
    """xᵀAx + bᵀx + c = 0. The left side is positive where the first class wins.

    In 2-D, `kind` is "line", "circle", "ellipse", "parabola", "hyperbola", "line pair", "point", "empty" or
    "everywhere". Otherwise it is "plane" or "quadric".
    """

    A: Floats
    b: Floats
    c: float
    kind: str


def surface_between(pair: Normals) -> Surface:
    # The kind is read midway between the means and in units of the mean covariance, so that units cannot change it.
    origin = pair.means[0] / 2 + pair.means[1] / 2
    root = np.linalg.cholesky(pair.covariances.mean(axis=0))
    _, whiteners, log_peaks, _ = pair.for_kernel()
    precisions = whiteners.transpose(0, 2, 1) @ whiteners
    pulls = np.einsum("kij,kj->ki", precisions, pair.means - origin)
    heights = log_peaks - np.einsum("ki,ki->k", pulls, pair.means - origin) / 2
    quadratic, linear, constant = (precisions[1] - precisions[0]) / 2, pulls[0] - pulls[1], heights[0] - heights[1]

    # What is known of the parameters is limited by the rounding of data at this offset.
    tolerance = 1e-10 + 2.0**-48 * np.abs(np.linalg.solve(root, origin)).max()
    values, vectors = np.linalg.eigh(root.T @ quadratic @ root)
    values[np.abs(values) < tolerance] = 0
    slopes = vectors.T @ root.T @ linear
    slopes[np.abs(slopes) < tolerance * (1 + np.abs(pulls @ root).max())] = 0
    quadratic = quadratic if values.any() else np.zeros_like(quadratic)
    if len(origin) == 2:
        size = 1 + np.abs(heights - log_peaks).sum()
        roundness = (
            np.abs(quadratic - np.trace(quadratic) / 2 * np.eye(2)).max() <= tolerance * np.abs(precisions).max()
        )
        kind = _conic(values, slopes, constant, tolerance, size, bool(roundness))
    else:
        kind = "quadric" if values.any() else "plane"
    shifted = float(constant + origin @ (quadratic @ origin - linear))
    return Surface(quadratic, linear - 2 * quadratic @ origin, shifted, kind)


def _conic(values: Floats, slopes: Floats, constant: float, tolerance: float, size: float, is_round: bool) -> str:
    """Of Σ values · u² + slopes · u + constant = 0, by completing the squares."""
    curved = values != 0
    if slopes[~curved].any():
        return "parabola" if curved.any() else "line"
    completed = slopes[curved] ** 2 / (4 * values[curved])
    level = completed.sum() - constant
    if abs(level) <= tolerance * (size + np.abs(completed).sum()):
        return "line pair" if values.prod() < 0 else ("everywhere", "line", "point")[curved.sum()]
    if values.prod() < 0:
        return "hyperbola"
    if level * values.sum() <= 0:
        return "empty"
    return "line pair" if not curved.all() else "circle" if is_round else "ellipse"
