"""The engines and paths that only the planner picks, and only for input too large to check in full."""

import tracemalloc

import numpy as np
import pytest

from fastkde import Grid, kernel_sum, knn_density, kth_distance, parzen, planner, reference
from fastkde.lattice.taps import COUNTS, design, worst_error
from support import METRICS, WINDOWS, assert_within, check_kernel_sum, check_parzen, clusters, cpu_only

pytestmark = cpu_only


@pytest.fixture
def prefer(monkeypatch):
    """Makes the planner try one engine first."""
    plan = planner.sum_engine

    def choose(name):
        monkeypatch.setattr(planner, "sum_engine", lambda job, gpu, tried: plan(job, gpu, tried) if tried else name)

    return choose


def even_grid(d):
    return Grid(*[np.linspace(-6, 5, [401, 23, 8][d - 1])] * d)


@pytest.mark.parametrize(
    ("engine", "kernel", "d"),
    [
        *(("scatter", kernel, d) for kernel in WINDOWS for d in (1, 2, 3)),
        *(("boxes", "hypercube", d) for d in (1, 2, 3)),
        *(("bins", kernel, 1) for kernel in WINDOWS[2:]),
        *(("sweep", kernel, 1) for kernel in WINDOWS[1:]),
    ],
)
def test_on_a_grid(engine, kernel, d, prefer):
    prefer(engine)
    weights = np.random.default_rng(0).normal(size=(700, 2)) * [1, 1e-20]
    for samples in (clusters(700, d), clusters(700, d).round(1)):
        check_parzen(samples, even_grid(d), 0.937, kernel=kernel)
        check_kernel_sum(samples, even_grid(d), 2.113, weights, kernel=kernel, rtol=1e-9)


@pytest.mark.parametrize("kernel", WINDOWS[1:])
@pytest.mark.parametrize("width", [0.013, 0.71, 30.1])
def test_sweep_at_points(kernel, width, prefer):
    prefer("sweep")
    samples, weights = clusters(900, 1).round(2) + 1e6, 10 ** np.random.default_rng(0).uniform(-12, 0, 900)
    check_parzen(samples, 3 * clusters(200, 1, seed=2) + 1e6, width, kernel=kernel, log=True)
    check_parzen(samples, None, width, kernel=kernel, weights=weights)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_few_queries_among_nearby_samples(d, prefer):
    prefer("nearby")
    points = np.outer([-9, 0.3, 5, 40], np.ones(d))
    check_parzen(clusters(5000, d), points, 0.02, log=True)
    check_parzen(clusters(5000, d), points, 0.02, log=True, weights=10 ** np.linspace(-200, 0, 5000))


@pytest.mark.parametrize("scattered", [False, True])
@pytest.mark.parametrize("tolerance", [3e-3, 3e-7, 3e-13])
def test_taps_meet_their_bound_between_the_points_of_design(tolerance, scattered):
    designs = [taps for count in COUNTS if (taps := design(count, tolerance, 4.0**-12, scattered))]
    assert designs
    for taps in designs:
        assert worst_error(taps, 4.0**-12, fractions=np.linspace(-0.5, 0.5, 71)) <= tolerance


LARGE = {
    "clusters": lambda rng, shape: clusters(*shape, seed=rng.integers(99)),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "far apart": lambda rng, shape: 0.1 * rng.normal(size=shape) + 1e9 * rng.integers(2, size=(shape[0], 1)),
    "duplicates": lambda rng, shape: np.where(rng.random((shape[0], 1)) < 0.99, 0.5, rng.normal(size=shape)),
}


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize(("d", "width"), [(1, 0.002), (2, 0.02), (3, 0.15)])
def test_large_input(d, width, name):
    rng = np.random.default_rng(0)
    samples, points = LARGE[name](rng, (150_000, d)), LARGE[name](rng, (150_000, d))
    logs = parzen(samples, points, width, log=True)
    checked = np.argsort(logs)[np.geomspace(1, len(logs), 12).astype(int) - 1]
    truth = reference.parzen(samples, points[checked], width, log=True)
    assert_within(logs[checked], truth, 1e-6 + 2e-15 * np.abs(truth))


@pytest.mark.parametrize("function", [parzen, knn_density])
@pytest.mark.parametrize("d", [1, 2, 3, 12])
def test_working_memory_is_bounded(function, d):
    samples = clusters(200_000 if d <= 3 else 20_000, d)
    function(samples[:99], samples[:99])
    tracemalloc.start()
    result = function(samples, samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 2 * samples.nbytes + result.nbytes + 256e6


@pytest.mark.parametrize("metric", METRICS)
def test_approximate_neighbours(metric):
    rng = np.random.default_rng(0)
    rows = 1e4 + np.tanh(rng.normal(size=(21_000, 5)) @ rng.normal(size=(5, 24)) / 2)
    samples, points = rows[:20_000], rows[20_000:]
    exact = kth_distance(samples, points, 50, metric=metric)
    excess = kth_distance(samples, points, 50, metric=metric, method="approximate") / exact - 1
    assert excess.any() and excess.min() > -1e-5 and np.median(excess) < 0.005
    assert not kth_distance(samples, samples[:600], 1, metric=metric, method="approximate").any()


@pytest.mark.parametrize(
    ("d", "clustered", "expected"), [(3, False, "tree"), (200, False, "faiss"), (70, True, "tree")]
)
def test_faiss_takes_over_where_a_tree_stops_pruning(d, clustered, expected, monkeypatch):
    chosen, plan = [], planner.neighbour_engine
    monkeypatch.setattr(planner, "neighbour_engine", lambda *sizes: chosen.append(plan(*sizes)) or chosen[-1])
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(11_000, d)) + clustered * 30 * rng.integers(50, size=(11_000, 1))
    radii = kth_distance(rows[1000:], rows[:1000], 10)
    assert chosen[-1] == expected
    assert radii[:5] == pytest.approx(reference.kth_distance(rows[1000:], rows[:5], 10), rel=1e-14)


def test_columns_that_are_faint_in_different_places():
    x = clusters(30_000, 2)
    weights = np.c_[x[:, 0] < -1, x[:, 0] > 1, np.sin(x[:, 1])]
    truth, size = (reference.kernel_sum(x, x[:30], 0.2, weights=w) for w in (weights, np.abs(weights)))
    assert_within(kernel_sum(x, x, 0.2, weights=weights)[:30], truth, 1e-6 * size)


@cpu_only
@pytest.mark.parametrize("metric", METRICS)
def test_faiss_merges_blocks_of_samples_and_pads_few_queries(metric):
    rows = np.random.default_rng(0).normal(size=(20_300, 256))
    radii = kth_distance(rows[300:], rows[:300], 3, metric=metric, method="faiss")
    assert radii[::60] == pytest.approx(reference.kth_distance(rows[300:], rows[:300:60], 3, metric=metric), rel=1e-14)
