"""Memory maps are streamed: the same answers, with no copy of the whole."""

import tracemalloc

import numpy as np
import pytest

from fastkde import KDE, Grid, parzen, select_bandwidth
from fastkde.cli import main
from support import assert_within, clusters

N = 3_000_000


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mapped")

    def save(name, values):
        np.save(folder / name, values.astype(np.float64 if name == "1" else np.float32))
        return np.load(folder / f"{name}.npy", mmap_mode="r")

    weights = np.random.default_rng(0).integers(3, size=N) * (np.arange(N) > 0.6 * N)
    return {1: save("1", clusters(N, 1)), 2: save("2", clusters(N, 2)), "weights": save("weights", weights)}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "hypercube"])
@pytest.mark.parametrize("d", [1, 2])
def test_densities_match_those_in_memory(d, kernel, weighted, mapped):
    x, weights = mapped[d], mapped["weights"] if weighted else None
    in_memory = np.array(x), None if weights is None else np.array(weights)
    for points, log in ((Grid(*[np.linspace(-5, 5, 40)] * d), False), (4 * clusters(40, d, seed=2), True)):
        truth = parzen(in_memory[0], points, 0.1, kernel=kernel, weights=in_memory[1], log=log, rtol=1e-8)
        result = parzen(x, points, 0.1, kernel=kernel, weights=weights, log=log)
        assert_within(result, truth, 1e-6 * (1 if log else truth + 1e-5))


@pytest.mark.parametrize(
    ("d", "rule", "tolerance"),
    [
        (1, "scott", 1e-12),
        (1, "silverman", 1e-4),
        (1, "sj", 1e-3),
        (1, "auto", 1e-2),
        (1, "lscv", 2e-2),
        (2, "normal", 1e-12),
        (2, "auto", 1e-9),
        (2, "plugin", 0.2),
    ],
)
def test_selectors_match_those_in_memory(d, rule, tolerance, mapped):
    streamed, whole = (np.atleast_2d(select_bandwidth(x, rule)) for x in (mapped[d], np.array(mapped[d])))
    assert streamed == pytest.approx(whole, abs=tolerance * whole.max())


@pytest.mark.parametrize("weight_type", ["importance", "counts"])
@pytest.mark.parametrize("d", [1, 2])
def test_selectors_with_weights(d, weight_type, mapped):
    x, options = mapped[d], {"weights": mapped["weights"], "weight_type": weight_type}
    assert select_bandwidth(x, "scott", **options) == pytest.approx(select_bandwidth(np.array(x), "scott", **options))


def test_rounded_data_keeps_its_step(tmp_path):
    np.save(tmp_path / "x", np.random.default_rng(0).normal(0, 4, N).round().astype(np.int8))
    assert select_bandwidth(np.load(tmp_path / "x.npy", mmap_mode="r")) == pytest.approx(1)


@pytest.mark.parametrize("d", [1, 2])
def test_memory_does_not_grow_with_the_file(d, tmp_path):
    peaks, q = [], np.r_[clusters(999, d), np.full((1, d), 99.0)]
    for copies in (10, 10, 30):
        np.save(tmp_path / "x", np.tile(clusters(10**6 // d, d).astype(np.float32), (copies, 1)))
        x = np.load(tmp_path / "x.npy", mmap_mode="r")
        tracemalloc.start()
        assert main([str(tmp_path / "x.npy"), "-o", str(tmp_path / "p.npz")]) == 0
        assert np.isfinite(parzen(x, q, 0.1, weights=np.broadcast_to(2, len(x)), log=True)).all()
        assert KDE(0.1).fit(x).pdf(q[:9]).all()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        del x
    assert peaks[2] < peaks[1] + 4e7
