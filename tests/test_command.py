"""The `fastkde` command."""

import numpy as np
import pytest

from fastkde import Grid, reference
from fastkde.cli import demo, main
from support import assert_within, clusters


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", clusters(300, 2))
    return clusters(300, 2)


def output_of(*options):
    assert main(["x.npy", "-o", "out.npz", *options]) == 0
    with np.load("out.npz") as stored:
        return dict(stored)


def grid_of(stored):
    return Grid(*(stored[f"axis_{j}"] for j in range(stored["density"].ndim)))


def test_the_default_grid_holds_the_mass(samples):
    stored = output_of()
    assert set(stored) == {"format_version", "density", "axis_0", "axis_1", "log", "bandwidth", "kernel", "rtol"}
    assert stored["format_version"] == 1 and stored["density"].shape == (512, 512)
    assert np.trapezoid(np.trapezoid(stored["density"], stored["axis_1"]), stored["axis_0"]) == pytest.approx(1, 1e-4)


def test_options(samples):
    stored = output_of("-b", "0.5,2", "--kernel", "biweight", "-g", "9,5", "--log", "--rtol", "1e-9")
    assert_within(
        stored["density"], reference.parzen(samples, grid_of(stored), [0.5, 2], kernel="biweight", log=True), 1e-9
    )
    stored = output_of("-k", "7", "--metric", "manhattan", "-g", "6", "--method", "faiss")
    assert stored["density"] == pytest.approx(reference.knn_density(samples, grid_of(stored), 7, metric="manhattan"))
    assert output_of("--knn", "--leave-one-out")["density"] == pytest.approx(reference.knn_density(samples, None))
    assert output_of("-b", "1", "--points", "x.npy")["density"] == pytest.approx(reference.parzen(samples, samples, 1))


@pytest.mark.parametrize("far", [[1e5], [1e9] * 500, [-1e6] * 300 + [1e3] * 300])
def test_the_default_grid_resolves_the_bulk(far, samples):
    x = np.random.default_rng(0).normal(size=1000 + len(far)) + np.r_[np.zeros(1000), far]
    np.save("x.npy", x)
    stored = output_of("-b", "0.3", "-g", "300")
    assert stored["density"].max() == pytest.approx(0.39 * 1000 / len(x), rel=0.1)
    assert np.trapezoid(stored["density"], stored["axis_0"]) == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x.csv -o out.npz", "fastkde.parzen"),
        ("missing.npy -o out.npz", "No such file"),
        ("text.npy -o out.npz", "numpy.save"),
        ("x.npy", "-o must name"),
        ("x.npy -o x.npy", "-o must name"),
        ("x.npy -o no/out.npz", "folder that exists"),
        ("x.npy -o out.npz -b -1", "positive"),
        ("x.npy -o out.npz -k 999", "out of range"),
        ("x.npy -o out.npz -k 3 -b 1", "belong to the Parzen"),
        ("x.npy -o out.npz -g 1", "at least 2"),
        ("x.npy -o out.npz -g 1000000", "too large"),
        ("x.npy -o out.npz -g 100000000000", "too large"),
    ],
)
def test_a_failure_explains_itself_and_loses_nothing(arguments, message, samples, tmp_path, capsys):
    for name in ("x.csv", "text.npy", "out.npz"):
        (tmp_path / name).write_text("1,2,3,4,5,6,7,8")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_demonstration_reports_its_errors(monkeypatch, capsys):
    monkeypatch.setattr(demo, "SAMPLES", 20_000)
    assert main([]) == 0
    errors = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines() if "largest error" in line]
    assert len(errors) == 2 and max(errors) < 1e-6


def test_info(capsys):
    assert main(["info"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in (np.__version__, "threads", "vector width"))
