"""Dask arrays, on the threaded scheduler and on a cluster of processes."""

import os
import pickle
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fastkde
from fastkde import KDE, Grid, KNNDensity, kernel_sum, knn_density, kth_distance, parzen, reference, select_bandwidth
from fastkde.lazy import neighbors
from fastkde.lazy.blocks import DaskBlocks
from support import METRICS, assert_within, clusters

SIZES = (130, 0, 1, 69, 100)
X, Q = clusters(300, 2), 3 * clusters(25, 2, seed=2)
WEIGHTS = np.random.default_rng(0).random(300) * (np.arange(300) < 200) * (np.arange(300) % 7 > 0)
GRID = Grid(np.linspace(-6, 6, 9), np.linspace(-6, 6, 8))


def uneven(values, sizes=SIZES):
    return da.from_array(values, (sizes, *[1] * (values.ndim - 1)))


def unknown(values):
    array = uneven(values).rechunk({1: -1} if values.ndim > 1 else {})
    return array[uneven(np.ones(len(values), bool))]


@pytest.mark.parametrize("chunked", [uneven, unknown])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("points", [Q, GRID, None], ids=["points", "grid", "leave-one-out"])
@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
def test_sums(kernel, points, weights, chunked):
    options = {"kernel": kernel, "weights": None if weights is None else chunked(weights)}
    truth = reference.parzen(X, points, 0.2, kernel=kernel, weights=weights, log=True)
    logs = parzen(chunked(X), points, 0.2, log=True, **options)
    assert isinstance(logs, da.Array)
    assert_within(logs.compute(), truth, 1e-6)
    floor = 4 / len(X) if points is GRID else 1e-300
    assert_within(parzen(chunked(X), points, 0.2, **options).compute(), np.exp(truth), 1e-6 * (np.exp(truth) + floor))
    columns = np.c_[np.ones(300), np.arange(300) - 99.5]
    sums = kernel_sum(chunked(X), points, 0.5, kernel=kernel, weights=chunked(columns), rtol=0).compute()
    assert sums == pytest.approx(reference.kernel_sum(X, points, 0.5, kernel=kernel, weights=columns), abs=1e-9)


@pytest.mark.parametrize("lazy", ["x", "q", "w", "xq", "xw"])
def test_any_mix_of_numpy_and_dask(lazy):
    given = {"x": X, "q": Q, "w": WEIGHTS}
    chunked = {"x": unknown(X), "q": uneven(Q, (20, 0, 5)), "w": da.from_array(WEIGHTS, 77)}
    x, q, w = (chunked[name] if name in lazy else given[name] for name in "xqw")
    assert parzen(x, q, weights=w, log=True).compute() == pytest.approx(
        parzen(X, Q, weights=WEIGHTS, log=True), rel=1e-5
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("k", [1, 17, 299])
@pytest.mark.parametrize(
    "x", [X, X[np.argsort(X[:, 0])], X.round(), X[:, :1].round(1)], ids=["plain", "sorted", "ties", "line"]
)
def test_neighbours(x, k, metric):
    for points in (Q[:, : x.shape[1]].round(), None):
        lazy = kth_distance(uneven(x), points, k, metric=metric), knn_density(unknown(x), points, k, metric=metric)
        radii, densities = dask.compute(*lazy)
        assert (radii == kth_distance(x, points, k, metric=metric)).all()
        assert densities == pytest.approx(reference.knn_density(x, points, k, metric=metric), rel=1e-12)


def test_a_row_that_repeats_only_across_blocks():
    x = da.from_array(np.array([0, 1, 3, 1, 7.0]), 3)
    assert knn_density(x, Grid([-1]), 2).compute() == pytest.approx([3 / 5 / 6])


@pytest.mark.parametrize("ordered", [False, True])
def test_traffic_does_not_grow_with_k(ordered, monkeypatch):
    x, listed, select = clusters(60_000, 2), [], neighbors._selected
    x = x[np.argsort(x[:, 0])] if ordered else x
    monkeypatch.setattr(neighbors, "_selected", lambda bracket, found: listed.extend(found) or select(bracket, found))
    assert (
        kth_distance(da.from_array(x, (7500, 2)), x[::600], 9000).compute() == kth_distance(x, x[::600], 9000)
    ).all()
    assert sum(rows.shape[1] for rows in listed) < 100 * 16


@pytest.mark.parametrize("rule", ["auto", "scott", "plugin", "lscv"])
@pytest.mark.parametrize("d", [1, 2])
def test_selectors(d, rule):
    options = {"weight_type": "counts", "bounds": (-9, None)}
    chosen = select_bandwidth(unknown(X[:, :d]), rule, weights=unknown(np.ceil(3 * WEIGHTS)), **options)
    assert chosen == pytest.approx(select_bandwidth(X[:, :d], rule, weights=np.ceil(3 * WEIGHTS), **options))


@pytest.mark.parametrize("adaptive", [False, True])
def test_kde(adaptive):
    table, options = dd.from_pandas(pd.DataFrame(X, columns=["a", "b"]).assign(w=WEIGHTS), 4), {"adaptive": adaptive}
    ours = KDE(period=[None, 20], **options).fit(table[["a", "b"]], sample_weight=table.w)
    plain = KDE(period=[None, 20], **options).fit(X, sample_weight=WEIGHTS)
    for ask in (
        lambda model: model.bandwidth_,
        lambda model: model.pdf(GRID),
        lambda model: model.logpdf(uneven(X)),
        lambda model: model.score(unknown(X), sample_weight=WEIGHTS),
        lambda model: model.gradient(X[:5]),
        lambda model: model.cdf(X[:5]),
        lambda model: model.level([0.2, 0.9]),
        lambda model: model.marginal(0).ppf(0.3),
        lambda model: pickle.loads(pickle.dumps(model.conditional({1: 0.5}))).pdf([0, 1]),
    ):
        assert np.asarray(ask(ours)) == pytest.approx(np.asarray(ask(plain)), rel=1e-5, abs=1e-7)
    assert ours.feature_names_in_.tolist() == ["a", "b"] and ours.pdf(ours.grid(30)).max() > 0.1
    assert ours.sample(20_000, 0)[:, 0].mean() == pytest.approx(np.average(X[:, 0], weights=WEIGHTS), abs=0.06)


def test_knn_estimator():
    ours, plain = KNNDensity().fit(unknown(X)), KNNDensity().fit(X)
    assert ours.k_ == 17 and ours.pdf(ours.grid(5)) == pytest.approx(plain.pdf(ours.grid(5)))
    assert plain.logpdf(uneven(X)).compute() == pytest.approx(plain.logpdf(X))


@pytest.mark.parametrize(
    ("lazy", "message"),
    [
        (lambda: parzen(unknown(X), Q, 1, weights=unknown(0 * WEIGHTS)), "all zero"),
        (lambda: parzen(unknown(X), Q, 1, weights=unknown(-WEIGHTS)), "negative"),
        (lambda: parzen(unknown(X)[:, 0].map_blocks(lambda x: x[:0]), [0], 1), "empty"),
        (lambda: parzen(uneven(X[:1], (1, 0)), None, 1), "two samples"),
        (lambda: kth_distance(unknown(X), Q, 301), "range"),
    ],
)
def test_faults_in_the_values_surface_at_compute(lazy, message):
    result = lazy()
    with pytest.raises(ValueError, match=message):
        result.compute()


def test_on_a_cluster(tmp_path):
    x, grid = clusters(200_000, 2), Grid(*[np.linspace(-6, 6, 64)] * 2)
    samples, marker = da.from_array(x, (25_000, 2)), tmp_path / "killed"

    def fatal_once(block, block_id=None):
        if block_id[0] == 5 and not marker.exists():
            marker.touch()
            time.sleep(0.5)
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, processes=True, scheduler_kwargs={"dashboard": False}, **options) as cluster,
        Client(cluster),
    ):
        assert DaskBlocks(samples).call(fastkde.get_num_threads).compute() == 1
        assert select_bandwidth(samples) == pytest.approx(select_bandwidth(x), rel=1e-4)
        assert knn_density(samples, x[:500]).compute() == pytest.approx(knn_density(x, x[:500]), rel=1e-14)
        density = parzen(samples.map_blocks(fatal_once, meta=x[:0]), grid, 0.1).compute()
        assert marker.exists() and density == pytest.approx(parzen(x, grid, 0.1), rel=2e-6, abs=2e-10)
        with pytest.raises(ValueError, match="samples holds NaN"):
            parzen(da.where(samples == x[123_456, 0], np.nan, samples), grid, 0.1).compute()
