"""Inputs that break other density libraries, each with its right value."""

import math

import numpy as np
import pytest
from scipy.stats import norm

import fastkde
from fastkde import Grid, knn_density, kth_distance, parzen
from support import GAUSSIAN_METHODS, PAIR_METHODS, WINDOWS, check_parzen, clusters

Z = norm.ppf((np.arange(1000) + 0.5) / 1000)
gaussian_methods = pytest.mark.parametrize("method", GAUSSIAN_METHODS)
pair_methods = pytest.mark.parametrize("method", PAIR_METHODS)


@gaussian_methods
def test_tail_precision(method):
    samples = Grid(np.arange(10), np.arange(10)).nodes()
    assert parzen(samples, [[4.5, 4.5]], 0.05, log=True, method=method) == pytest.approx([-99.065288], abs=2e-6)


@gaussian_methods
def test_underflow(method):
    assert parzen([-1, 1], [100], 1, log=True, method=method) == pytest.approx([-4902.112086], abs=2e-6)
    assert parzen([-1, 1], [100], 1, method=method) == [0]


@pair_methods
def test_underflow_in_a_determinant(method):
    x, q = clusters(50, 60), clusters(4, 60, seed=2)
    for width in (1.0, np.eye(60)):
        small = parzen(x * 1e-6, q * 1e-6, width * 1e-6 ** max(1, np.ndim(width)), log=True, method=method)
        assert small - parzen(x, q, width, log=True, method=method) == pytest.approx(60 * math.log(1e6), abs=2e-6)


def test_an_outlier_leaves_the_peak():
    assert parzen(np.r_[Z, 1e5], Grid(np.linspace(-1, 1, 21))).max() == pytest.approx(0.39, abs=0.01)


@gaussian_methods
def test_grid_coarser_than_the_bandwidth(method):
    check_parzen(Z, Grid(np.linspace(0, 1, 16)), 0.01, method=method)


def test_collinear_data():
    for seed in range(20):
        a = np.random.default_rng(seed).normal(size=100)
        samples = np.column_stack([a, 3 * a + 0.1])
        with pytest.raises(ValueError, match="collinear"):
            parzen(samples, samples)
    check_parzen(samples, samples, 0.3)


def test_constant_data():
    with pytest.raises(ValueError, match="constant"):
        parzen([0.1] * 7, [0.1])
    assert parzen([0.1] * 7, [0.1], 0.5) == pytest.approx([norm.pdf(0) / 0.5])


def test_zero_interquartile_range():
    assert 0 < fastkde.select_bandwidth([1, 1, 1, 1, 2]) < 2


def test_zero_weights():
    weighted = parzen([0, 1, 2, 100, 200], [0, 1.5, 100], weights=[1, 1, 1, 0, 0], log=True)
    assert weighted == pytest.approx(parzen([0, 1, 2], [0, 1.5, 100], log=True), rel=1e-9)


@gaussian_methods
def test_weights_on_every_path(method):
    for points in ([0], Grid([0])):
        assert parzen([0, 10], points, 1, weights=[9, 1], method=method) == pytest.approx([0.359048], abs=1e-6)


@pair_methods
def test_outside_a_compact_window(method):
    density = parzen([0, 10], [0, 0.5, 5], 1, kernel="epanechnikov", method=method)
    assert density == pytest.approx([0.375, 0.28125, 0], abs=0, rel=1e-12)


@pair_methods
def test_on_the_edge_of_a_window(method):
    for points in ([4], Grid([4])):
        assert parzen(range(10), points, 2, kernel="hypercube", method=method) == pytest.approx([0.15])


@pytest.mark.parametrize("d", range(1, 7))
@pytest.mark.parametrize("kernel", WINDOWS)
def test_normalisers(kernel, d):
    nodes, weights = np.polynomial.legendre.leggauss(200)
    edge = {"gaussian": 12, "exponential": 60, "hypercube": 0.5}.get(kernel, 1)
    radii = (nodes + 1) * edge / 2
    surface = 2 * d * 2 ** (d - 1) if kernel == "hypercube" else 2 * math.pi ** (d / 2) / math.gamma(d / 2)
    density = parzen(np.zeros((1, d)), np.outer(radii, np.eye(d)[0]), 1.0, kernel=kernel)
    assert (density * surface * radii ** (d - 1)) @ weights * edge / 2 == pytest.approx(1, rel=1e-6)


def test_leaving_out_an_outlier_does_not_cancel():
    assert parzen([0, 0, 0, 10], None, 1)[-1] == pytest.approx(norm.pdf(10), rel=1e-6, abs=0)


def test_float32_search():
    x, q = clusters(2000, 16), clusters(10_000, 16, seed=2)
    assert kth_distance(x + 1e4, q + 1e4, 5, method="faiss") == pytest.approx(kth_distance(x, q, 5), rel=1e-10)


@pytest.mark.parametrize("method", ["tree", "faiss", "approximate"])
def test_duplicates_among_neighbours(method):
    samples = [0, 0, 0, 0, 0, 1, 2, 3]
    assert kth_distance(samples, [0], 3, method=method) == [0]
    assert knn_density(samples, [0], 3, method=method) == pytest.approx([0.625])
