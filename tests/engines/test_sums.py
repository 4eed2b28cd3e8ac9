"""Every engine for sums against the reference."""

import numpy as np
import pytest

from fastkde import Grid
from support import (
    GAUSSIAN_METHODS,
    PAIR_METHODS,
    WINDOWS,
    check_kernel_sum,
    check_parzen,
    clusters,
    not_simulated,
    sized,
)

N, M = sized(1500, 40), sized(150, 5)
TOLERANCES = sized([1e-2, 1e-4, 1e-6, 1e-9, 1e-12, 0], [1e-4, 1e-6, 1e-12])


def queries(d):
    """Half from the data's own distribution, and half reaching far into the tails."""
    points = clusters(M, d, seed=2)
    points[::2] *= 3
    return points


def grid_over(samples, nodes):
    return Grid(*(np.linspace(column.min() - 1, column.max() + 0.5, nodes + j) for j, column in enumerate(samples.T)))


def full_matrix(d):
    mixing = np.eye(d) + 0.4 * np.random.default_rng(3).normal(size=(d, d))
    return 0.5 * mixing @ mixing.T


@pytest.mark.parametrize("method", PAIR_METHODS)
@pytest.mark.parametrize("d", [1, 2, 3, 6])
@pytest.mark.parametrize("kernel", WINDOWS)
def test_windows_at_points(kernel, d, method):
    for rtol in TOLERANCES if kernel in ("gaussian", "exponential") else [1e-2, 1e-6, 1e-10]:
        check_parzen(clusters(N, d), queries(d), 0.4 * d, kernel=kernel, rtol=rtol, method=method, log=rtol != 1e-6)


@pytest.mark.parametrize("method", PAIR_METHODS)
@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("kernel", WINDOWS)
def test_windows_on_grids(kernel, d, method):
    samples = clusters(N, d)
    grid = grid_over(samples, sized([300, 20, 7][d - 1], 2))
    check_parzen(samples, grid, np.linspace(0.7, 1.3, d), kernel=kernel, method=method)
    check_parzen(samples, grid, 0.9, kernel=kernel, method=method, log=True)


@pytest.mark.parametrize("rtol", TOLERANCES)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_lattice(d, rtol):
    samples = clusters(sized(N, 12), d) * sized(1, 0.1)
    check_parzen(samples, grid_over(samples, sized([300, 20, 7][d - 1], 2)), 0.5, rtol=rtol, method="lattice")
    if d < sized(4, 3):
        check_parzen(samples, queries(d) * sized(1, 0.1), 0.5, rtol=rtol, method="lattice", log=True)


@not_simulated
@pytest.mark.parametrize("d", [1, 2, 3])
def test_lattice_on_ties_where_its_errors_cannot_cancel(d):
    samples = np.full((20_000, d), 0.013)
    samples[0], samples[1] = -1, 1
    check_parzen(samples, Grid(np.linspace(-1, 1, 101), *[[0.0, 0.1]] * (d - 1)), 0.1, method="lattice")
    check_parzen(samples, np.outer(np.linspace(-1, 1, 101), np.full(d, d**-0.5)), 0.1, method="lattice")


@pytest.mark.parametrize("method", GAUSSIAN_METHODS)
@pytest.mark.parametrize("d", sized([2, 3], [2]))
def test_full_matrix(d, method):
    samples = clusters(N, d) * sized(1, 0.1)
    check_parzen(samples, queries(d) * sized(1, 0.1), full_matrix(d), method=method, log=True)
    check_parzen(samples, grid_over(samples, sized(8, 2)), full_matrix(d), method=method)


@pytest.mark.parametrize("method", PAIR_METHODS)
@pytest.mark.parametrize("kernel", ["hypercube", "epanechnikov", "exponential"])
def test_full_matrix_with_other_windows(kernel, method):
    check_parzen(clusters(N, 3), queries(3), 4 * full_matrix(3), kernel=kernel, method=method)


@pytest.mark.parametrize("method", PAIR_METHODS)
@pytest.mark.parametrize("d", sized([8, 33, 700], [9]))
def test_high_dimensions(d, method):
    samples = clusters(sized(400, 20), d)
    for rtol in (1e-3, 1e-6, 1e-12):
        check_parzen(samples, clusters(sized(70, 3), d, seed=2), 0.7, method=method, log=True, rtol=rtol)
    check_parzen(np.concatenate([samples, samples[:9]])[sized(0, 17) :], None, 0.7, method=method, log=True)


@pytest.mark.parametrize("method", GAUSSIAN_METHODS)
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("decimals", [0, 9])
def test_leave_one_out(d, method, decimals):
    samples = clusters(sized(600, 14), d).round(decimals) * sized(1, 0.1)
    samples[0, 0] += sized(20, 20 if method == "direct" else 6)
    weights = 10 ** np.random.default_rng(4).uniform(-14, 0, len(samples))
    weights[1::7], weights[2] = 0, 1e12
    check_parzen(samples, None, 0.8, method=method, log=True)
    check_parzen(samples, None, 0.8, method=method, weights=weights)


@pytest.mark.parametrize("method", PAIR_METHODS)
@pytest.mark.parametrize("kernel", WINDOWS[1:])
def test_leave_one_out_with_other_windows(kernel, method):
    for d in (1, 2):
        samples = (4 * clusters(sized(600, 12), d)).round() / 4
        weights = 10 ** np.random.default_rng(4).uniform(-14, 0, len(samples))
        check_parzen(samples, None, 0.77, kernel=kernel, method=method)
        check_parzen(samples, None, 0.77, kernel=kernel, method=method, weights=weights, log=True)


@pytest.mark.parametrize(
    ("kernel", "method"),
    [*(("gaussian", method) for method in GAUSSIAN_METHODS), *((k, m) for k in WINDOWS[1:5] for m in PAIR_METHODS)],
)
@pytest.mark.parametrize("d", sized([1, 2], [1]))
def test_signed_weight_columns(d, kernel, method):
    samples = clusters(sized(500, 10), d)
    weights = np.random.default_rng(5).normal(size=(len(samples), 5)) * [1, 1e30, 1e-30, 0, 1]
    weights[:, 4] = samples[:, 0] > 1
    for points in (queries(d), grid_over(samples, sized(12, 3)), None):
        check_kernel_sum(samples, points, 0.6, weights, kernel=kernel, method=method)
    check_kernel_sum(samples, queries(d), 0.6, weights[:, 0], kernel=kernel, method=method, rtol=1e-3)


@pytest.mark.parametrize("method", GAUSSIAN_METHODS)
@pytest.mark.parametrize("rtol", sized([1e-3, 1e-6, 1e-11], [1e-3, 1e-11]))
@pytest.mark.parametrize("bandwidth", [0.3, [0.3, 0.7], full_matrix(2)], ids=["number", "vector", "matrix"])
def test_clusters_far_apart(bandwidth, rtol, method):
    samples, points = clusters(sized(N, 12), 2), clusters(M, 2, seed=2)
    samples[::2] += [1e9, -3e11]
    points[::2] += [1e9, -3e11]
    check_parzen(samples, points, bandwidth, rtol=rtol, method=method, log=True)
    axis = np.linspace(-2, 2, sized(6, 1))
    check_parzen(samples, Grid(np.r_[axis, axis + 1e9], np.r_[axis - 3e11, axis]), bandwidth, rtol=rtol, method=method)


@pytest.mark.parametrize("method", GAUSSIAN_METHODS)
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1e-200, 0), (1e200, -1e201)])
def test_scales_and_offsets(scale, offset, method):
    check_parzen(clusters(N, 1) * scale + offset, queries(1) * scale + offset, 0.2 * scale, method=method, log=True)


@pytest.mark.parametrize("method", GAUSSIAN_METHODS)
def test_grid_axes_in_any_order(method):
    grid = Grid([3.0, -1.0, 0.5, 0.5], np.geomspace(4, 0.01, sized(30, 2)))
    check_parzen(clusters(N, 2), grid, 1.0, method=method)


@pytest.mark.parametrize("method", PAIR_METHODS)
@pytest.mark.parametrize("kernel", ["hypercube", "tophat", "epanechnikov", "triangular"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_samples_exactly_on_the_edge(kernel, offset, method):
    rng = np.random.default_rng(6)
    for d in (1, 2):
        samples = offset + rng.integers(-40, 40, (sized(3000, 20), d)) * sized(1, 0.25)
        grid = Grid(*[offset + np.arange(-50, 50, sized([1, 5][d - 1], 40))] * d)
        for points in (grid, grid.nodes()):
            check_parzen(samples, points, 6 if kernel == "hypercube" else 7, kernel=kernel, method=method)
