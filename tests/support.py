"""Data, and the accuracy promise as assertions."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastkde
from fastkde import Grid, reference
from fastkde.cli.demo import clusters as clusters

ROOT = Path(__file__).parent.parent
DEVICE = os.environ.get("FASTKDE_TEST_DEVICE", "cpu")
SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
WINDOWS = [
    "gaussian",
    "exponential",
    "hypercube",
    "tophat",
    "epanechnikov",
    "biweight",
    "triweight",
    "triangular",
    "tricube",
    "cosine",
]
METRICS = ["euclidean", "manhattan", "chebyshev"]
PAIR_METHODS = ["direct", "tree", "auto"] if DEVICE == "cpu" else ["direct"]
GAUSSIAN_METHODS = [*PAIR_METHODS, "lattice"]
NEIGHBOUR_METHODS = ["tree", "faiss", "auto"] if DEVICE == "cpu" else ["auto"]
ROUNDING = 2e-13  # what the promise allows at rtol=0, for the reference's rounding and ours

cpu_only = pytest.mark.skipif(DEVICE != "cpu", reason="concerns the CPU")
not_simulated = pytest.mark.skipif(SIMULATED, reason="too large for the simulator")


def environment(**variables):
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("", "kernels", "tests"))
    return {**os.environ, "PYTHONPATH": paths, **variables}


def python(*arguments, **variables):
    """What a new interpreter prints."""
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment(**variables), capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def sized(full, simulated):
    return simulated if SIMULATED else full


def assert_within(result, truth, allowed):
    assert result.shape == truth.shape and result.dtype == np.float64
    with np.errstate(invalid="ignore"):
        bad = ~((result == truth) | (np.abs(result - truth) <= allowed) & np.isfinite(truth))
    assert not bad.any(), f"{bad.sum()} values are off, such as {result[bad][0]!r} for {truth[bad][0]!r}"


def check_parzen(samples, points, bandwidth, *, rtol=1e-6, method="auto", log=False, **options):
    result = fastkde.parzen(samples, points, bandwidth, rtol=rtol, method=method, log=log, device=DEVICE, **options)
    logs = reference.parzen(samples, points, bandwidth, log=True, **options)
    rounding = 2e-15 * np.abs(np.nan_to_num(logs, neginf=0))
    if log:
        assert_within(result, logs, (rtol or ROUNDING) + rounding)
        return result
    truth, floor = np.exp(logs), 0.0
    if isinstance(points, Grid):
        origin = np.zeros((1, len(points.axes)))
        floor = reference.parzen(origin, origin, bandwidth, kernel=options.get("kernel", "gaussian"))[0] / len(samples)
    assert (result >= 0).all()
    assert_within(result, truth, (rtol or ROUNDING) * (truth + floor) + rounding * truth + 1e-307)
    if options.get("kernel", "gaussian") not in ("gaussian", "exponential"):
        assert not result[logs == -np.inf].any()
    return result


def check_kernel_sum(samples, points, bandwidth, weights, *, rtol=1e-6, method="auto", **options):
    result = fastkde.kernel_sum(
        samples, points, bandwidth, weights=weights, rtol=rtol, method=method, device=DEVICE, **options
    )
    truth = reference.kernel_sum(samples, points, bandwidth, weights=weights, **options)
    scale = reference.kernel_sum(samples, points, bandwidth, weights=np.abs(weights), **options)
    floor = np.abs(weights).mean(axis=0) if isinstance(points, Grid) else 0
    assert_within(result, truth, (rtol or ROUNDING) * (scale + floor) + 1e-307)


def check_neighbours(samples, points, k, *, method="auto", metric="euclidean", density=True):
    radii = fastkde.kth_distance(samples, points, k, method=method, metric=metric, device=DEVICE)
    truth = reference.kth_distance(samples, points, k, metric=metric)
    assert_within(radii, truth, 4e-15 * truth)
    if density:
        logs = fastkde.knn_density(samples, points, k, method=method, metric=metric, log=True, device=DEVICE)
        assert_within(logs, reference.knn_density(samples, points, k, metric=metric, log=True), 1e-11)
