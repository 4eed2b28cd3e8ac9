"""Random draws from a Parzen estimate."""

import numpy as np

from fastkde_kernels.formulas import EXPONENTIAL, GAUSSIAN, HYPERCUBE

from ..arrays import Floats
from ..bandwidth import root_of
from ..windows import Window
from .model import Parzen


def draw(model: Parzen, count: int, rng: np.random.Generator) -> Floats:
    n = model.samples.size
    picked = rng.integers(n, size=count) if model.weights is None else rng.choice(n, count, p=model.shares)
    noise = _from_window(model.window, count, model.d, rng) @ root_of(model.whitener.matrix)[0].T
    if model.factors is not None:
        noise *= model.factors[picked, None]
    noise += model.samples.values[picked]
    if model.domain is not None:
        for axis in np.flatnonzero(model.domain.folded).tolist():
            noise[:, axis] = model.domain.fold(axis, noise[:, axis])
    return noise


def _from_window(window: Window, count: int, d: int, rng: np.random.Generator) -> Floats:
    if window.code == HYPERCUBE:
        return rng.uniform(-0.5, 0.5, (count, d))
    normal = rng.standard_normal((count, d))
    if window.code == GAUSSIAN:
        return normal
    if window.code == EXPONENTIAL:
        radii = rng.standard_gamma(d, count)
    else:
        nodes, masses = window.radial_distribution(d)
        radii = np.interp(rng.random(count), masses, nodes)
    return np.asarray(normal * (radii / np.linalg.norm(normal, axis=1))[:, None])
