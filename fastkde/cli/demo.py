"""`fastkde` with no file: both estimators on ten million samples, checked against the reference."""

import math
import time
from collections.abc import Callable

import numpy as np

from .. import Grid, knn_density, parzen, reference, threads
from ..arrays import Floats

SAMPLES, NODES, BANDWIDTH, CHECKED = 10**7, 512, 0.05, 8


def clusters(count: int, d: int, seed: int = 0) -> Floats:
    """Five Gaussian clusters with standard deviations from 0.2 to 1, and centres drawn from N(0, 2²)."""
    centres = 2 * np.random.default_rng(1).normal(size=(5, d))
    rng = np.random.default_rng(seed)
    which = rng.integers(5, size=count)
    return np.asarray(centres[which] + np.array([1, 0.5, 0.3, 0.8, 0.2])[which, None] * rng.normal(size=(count, d)))


def _timed(name: str, estimate: Callable[[], Floats]) -> Floats:
    print(f"{name}: ", end="", flush=True)
    estimate()  # The first call in a new environment compiles.
    start = time.perf_counter()
    density = estimate()
    print(f"{time.perf_counter() - start:.3f} s", end="", flush=True)
    return density.ravel()


def run() -> None:
    samples, k = clusters(SAMPLES, 2), math.isqrt(SAMPLES)
    grid = Grid(*(np.linspace(column.min(), column.max(), NODES) for column in samples.T))
    print(f"{SAMPLES:,} samples in 2-D, a grid of {NODES} x {NODES}, {threads.count()} thread(s)")

    density = _timed(f"Parzen, h = {BANDWIDTH}", lambda: parzen(samples, grid, BANDWIDTH))
    checked = np.argsort(density)[np.linspace(0, grid.size - 1, CHECKED).astype(int)]  # from the tail to the peak
    truth = reference.parzen(samples, grid.nodes(checked), BANDWIDTH)
    one_peak = reference.parzen(samples[:1], samples[:1], BANDWIDTH) / SAMPLES
    print(f", largest error {(np.abs(density[checked] - truth) / (truth + one_peak)).max():.1e}")

    density = _timed(f"nearest neighbours, k = {k:,}", lambda: knn_density(samples, grid, k))
    truth = reference.knn_density(samples, grid.nodes(checked), k)
    print(f", largest error {np.abs(density[checked] / truth - 1).max():.1e}")
    print(f"The errors are relative to fastkde.reference, at {CHECKED} nodes from the tail to the peak.")
