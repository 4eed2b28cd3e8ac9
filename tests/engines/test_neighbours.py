"""Every engine for neighbours against the reference."""

import numpy as np
import pytest

from fastkde import Grid
from support import METRICS, NEIGHBOUR_METHODS, check_neighbours, clusters, not_simulated, sized

N, M = sized(3000, 60), sized(100, 4)
pytestmark = pytest.mark.parametrize("method", NEIGHBOUR_METHODS)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", sized([1, 2, 3, 8, 40], [1, 5]))
def test_every_k(d, metric, method):
    points = clusters(M, d, seed=2)
    points[::5] *= 10
    for k in (1, 7, N // 10, N - 1, N):
        check_neighbours(clusters(N, d), points, k, method=method, metric=metric)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [1, 2, 4])
def test_rounded_data(d, metric, method):
    samples = clusters(N, d).round()
    for points in (samples[:M], (2 * clusters(M, d, seed=2)).round() / 2, clusters(M, d, seed=2)):
        for k in (1, N // 20):
            check_neighbours(samples, points, k, method=method, metric=metric)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_leave_one_out(d, decimals, method):
    samples = clusters(sized(700, 12), d).round(decimals)
    for k in (1, 5, len(samples) - 1):
        check_neighbours(samples, None, k, method=method)


def test_on_a_grid(method):
    check_neighbours(clusters(N, 2), Grid(np.linspace(3, -3, sized(9, 2)), [0, 0.1, 5]), 20, method=method)


@pytest.mark.parametrize("d", [1, 3])
def test_nearly_all_duplicates(d, method):
    samples = clusters(N, d)
    samples[N // 30 :] = samples[0]
    for k in (2, N // 2, N):
        check_neighbours(samples, samples[N // 30 - M // 2 :][:M], k, method=method)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_scales_and_offsets(scale, offset, method):
    check_neighbours(clusters(N, 3) * scale + offset, clusters(M, 3, seed=2) * scale + offset, 9, method=method)


def test_clusters_far_apart(method):
    samples, points = clusters(N, 6), clusters(M, 6, seed=2)
    samples[::2] += 1e9
    points[::2] += 1e9
    for k in (5, N // 2 + 3):
        check_neighbours(samples, points, k, method=method)


@not_simulated
@pytest.mark.parametrize("order", ["sorted", "periodic"])
def test_large_k_on_ordered_rows(order, method):
    samples = clusters(80_000, 2)
    if order == "sorted":
        samples = samples[np.argsort(samples[:, 0])]
    else:
        samples[::17] += 50
    for k in (3, 5000, 70_000):
        check_neighbours(samples, clusters(20, 2, seed=2), k, method=method)
