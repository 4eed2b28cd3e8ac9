"""`KernelRegression` and `RBFRegression`."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fastkde import Grid, KernelRegression, RBFRegression, reference
from support import WINDOWS, clusters

LINE = np.arange(10.0)


def noisy(x, seed=0):
    return np.sin(x).sum(axis=1) + 0.2 * np.random.default_rng(seed).normal(size=len(x))


@pytest.fixture(params=["faithful.waiting_on_eruptions", "bone.female", "bone.male"])
def from_r(request, data_folder, r_values):
    file, _, part = request.param.partition(".")
    table = pd.read_csv(data_folder / f"{file}.csv")
    columns = table[["eruptions", "waiting"]] if file == "faithful" else table[table.gender == part][["age", "spnbmd"]]
    return *columns.to_numpy(float).T, r_values[request.param]


@pytest.mark.parametrize(("degree", "key"), [(0, "local_constant"), (1, "local_linear"), (2, "local_quadratic")])
def test_local_fits_match_r(degree, key, from_r):
    x, y, entries = from_r
    fit = KernelRegression(entries["inputs"]["h"], degree=degree).fit(x, y).predict(entries["inputs"]["pts"])
    assert fit == pytest.approx(entries[key]["value"], abs=1e-9 * np.ptp(y))


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("span", [0.3, 0.75])
def test_spans_match_loess(span, degree, from_r):
    x, y, entries = from_r
    model, key = (
        KernelRegression(kernel="tricube", degree=degree, span=span).fit(x, y),
        f"loess_span{span}_degree{degree}",
    )
    fit, errors = model.predict(entries["inputs"]["pts"], return_std=True)
    assert fit == pytest.approx(entries[key]["value"], abs=1e-9 * np.ptp(y))
    if f"{key}_stats" in entries:
        assert errors == pytest.approx(entries[f"{key}_stats"]["value"]["se_fit"], rel=1e-8)


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("kernel", [*WINDOWS, lambda r: 1 / (1 + r**2) ** 3])
def test_every_window_with_weights_outputs_and_errors(kernel, degree):
    x, weights = clusters(150, 2) / 3, np.random.default_rng(1).uniform(0.5, 2, 150)
    y, options = np.c_[noisy(x), 1e6 * noisy(x, 1)], {"kernel": kernel, "degree": degree}
    fit, errors = KernelRegression([3, 4], **options).fit(x, y, weights).predict(x[:20], return_std=True)
    smoother = reference.local_polynomial(x, np.eye(150), x, [3, 4], weights=weights, **options)
    assert fit / [1, 1e6] == pytest.approx(smoother[:20] @ y / [1, 1e6], abs=1e-7)
    variances = (smoother**2 / weights).sum(axis=1)
    noise = weights @ (y - smoother @ y) ** 2 / (150 - 2 * np.trace(smoother) + weights @ variances)
    assert errors == pytest.approx(np.sqrt(variances[:20, None] * noise), rel=1e-6)


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize(("d", "h"), [(1, 0.1), (1, 50), (2, 0.3), (3, 0.6)])
def test_a_large_sample_at_an_offset(d, h, degree):
    x = clusters(20_000, d) + 1e9
    y, grid = noisy(x - 1e9), Grid(*np.linspace(x.min(0), x.max(0), round(3000 ** (1 / d))).T)
    model, checked = KernelRegression(h, degree=degree).fit(x, y + 1e3), np.arange(0, grid.size, 211)
    truth = reference.local_polynomial(x, y, grid.nodes(checked), h, degree=degree)
    assert model.predict(grid).ravel()[checked] - 1e3 == pytest.approx(truth, rel=1e-6, abs=1e-6)
    assert model.predict(grid.nodes(checked)) - 1e3 == pytest.approx(truth, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("structure", [np.eye(3), np.diag([1, 0.01, 0]), np.outer([1, 2, 0], [1, 2, 0])])
@pytest.mark.parametrize("size", [{"bandwidth": 0.8}, {"span": 0.4, "kernel": "tricube"}])
def test_structure(size, structure, degree):
    x, options = clusters(400, 3), {"degree": degree, "structure": structure, **size}
    fit = KernelRegression(**options).fit(x, noisy(x)).predict(x[:30])
    assert fit == pytest.approx(reference.local_polynomial(x, noisy(x), x[:30], **options), abs=1e-7)


@pytest.mark.parametrize("kernel", ["tricube", "tophat", "cosine"])
@pytest.mark.parametrize("size", [{"span": 0.5}, {"bandwidth": 2.5}])
def test_wide_windows_on_a_line(size, kernel):
    x, options = clusters(40_000, 1) + 1e6, {"kernel": kernel, "degree": 2, **size}
    y, weights = noisy(x), np.random.default_rng(2).random(len(x))
    truth = reference.local_polynomial(x, y, x[:12], weights=weights, **options)
    assert KernelRegression(**options).fit(x, y, weights).predict(x)[:12] == pytest.approx(truth, abs=1e-7)


def test_far_from_the_data():
    assert KernelRegression(1, degree=0).fit(LINE, 2 * LINE + 100).predict([60, 1e6]) == pytest.approx([118, 118])
    linear = KernelRegression(1).fit(LINE, 2 * LINE + 100)
    assert linear.predict(Grid([-30, 20, 40, 1e3])) == pytest.approx([40, 140, 180, 118])


def test_large_units():
    assert KernelRegression(1e9).fit(1e9 * LINE, 2 * LINE + 100).predict([0]) == pytest.approx([100], abs=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_tied_neighbourhoods(kernel, degree):
    model = KernelRegression(kernel=kernel, degree=degree, span=0.3).fit(np.repeat([0, 1], 10), np.arange(20))
    assert model.predict([0, 1, 0.5]) == pytest.approx([4.5, 14.5, 9.5])


def test_an_empty_window_warns_once():
    model = KernelRegression(1.5, "epanechnikov").fit(LINE, LINE)
    with pytest.warns(UserWarning, match="2 of 4 points") as caught:
        assert model.predict([-5, 10, 4.2, 20]) == pytest.approx([np.nan, 9, 4.2, np.nan], nan_ok=True)
    assert len(caught) == 1


def left_out_error(x, y, bandwidth, **options):
    return np.mean((reference.local_polynomial(x, y, None, bandwidth, **options) - y) ** 2)


def test_cross_validation_passes_a_local_minimum():
    x = np.linspace(0, 1, 12)
    chosen = KernelRegression().fit(x, np.sin(12 * x)).bandwidth_
    errors = [left_out_error(x, np.sin(12 * x), h) for h in (chosen, *np.geomspace(0.03, 5, 100))]
    assert chosen < 0.1 and errors[0] <= min(errors) * (1 + 1e-6)


@pytest.mark.parametrize(("d", "degree"), [(1, 0), (1, 1), (1, 2), (2, 0), (2, 1)])
def test_cross_validation_finds_the_least_error(d, degree):
    x = np.random.default_rng(3).uniform(0, 6, (120, d))
    y = noisy(x * [1, 0.3][:d])
    widths = Grid(*[np.geomspace(0.15, 9, 40 if d == 1 else 9)] * d).nodes()
    chosen = left_out_error(x, y, KernelRegression(degree=degree).fit(x, y).bandwidth_, degree=degree)
    assert chosen <= min(left_out_error(x, y, h, degree=degree) for h in widths) * (1 + 1e-6)


@pytest.mark.parametrize("estimator", [KernelRegression(), KernelRegression("scott"), RBFRegression(9)], ids=repr)
def test_flat_columns(estimator):
    x = clusters(200, 1)
    plain = estimator.fit(x, noisy(x)).predict(x)
    model = pickle.loads(pickle.dumps(estimator.fit(np.c_[x * 0 + 7, x], noisy(x))))
    assert model.predict(np.c_[x * 0, x]) == pytest.approx(plain, abs=1e-6)
    assert np.isfinite(estimator.fit(np.c_[x, 2 * x], noisy(x)).predict(np.c_[x, 2 * x])).all()
    assert estimator.fit(np.ones((4, 2)), [1, 2, 3, 6]).predict([[0, 9]]) == pytest.approx([3])


def test_cross_validation_is_not_misled_by_copies():
    x = clusters(300, 1)
    plain = KernelRegression().fit(x, noisy(x)).bandwidth_
    assert KernelRegression().fit(np.tile(x, (2, 1)), np.tile(noisy(x), 2)).bandwidth_ == pytest.approx(plain, rel=1e-3)


def test_cross_validation_in_more_dimensions_finds_the_axes_that_matter():
    x = np.random.default_rng(0).normal(size=(2000, 5))
    widths = np.sqrt(KernelRegression().fit(x, noisy(2 * x[:, :1])).bandwidth_.diagonal())
    assert widths[0] < 0.3 and widths[1:].min() > 5 * widths[0]


def test_radial_bases_at_an_offset_in_y():
    x = clusters(300, 1)
    plain = RBFRegression(20).fit(x, noisy(x)).predict(x)
    assert RBFRegression(20).fit(x, noisy(x) + 1e9).predict(x) - 1e9 == pytest.approx(plain, abs=1e-4)


def test_plot(axes):
    x = clusters(300, 1)
    ax = KernelRegression().fit(pd.DataFrame({"age": x[:, 0]}), noisy(x)).plot(axes())
    assert ax.get_xlabel() == "age" and len(ax.lines) == 1 and len(ax.collections) == 2


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("kernel", WINDOWS)
def test_radial_bases(kernel, normalize):
    x, weights, options = clusters(3000, 2) / 4, np.arange(3000) % 3, {"kernel": kernel, "normalize": normalize}
    model = RBFRegression(x[:12], 4, alpha=1e-4, **options).fit(x, noisy(x), weights)
    basis = reference.radial_basis(x, x[:12], 4, **options)
    assert model.transform(x) == pytest.approx(basis, abs=1e-12)
    gram = basis.T * weights @ basis
    coefficients = np.linalg.solve(gram + 1e-4 * gram.diagonal().mean() * np.eye(12), basis.T * weights @ noisy(x))
    assert model.predict(x) == pytest.approx(basis @ coefficients, abs=1e-8)


def test_radial_bases_by_default():
    x = clusters(200_000, 1) + 1e9
    y = noisy(x - 1e9)
    RBFRegression().fit(x[:99], y[:99])
    tracemalloc.start()
    model = RBFRegression().fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 200_000 * 50 / 3
    assert np.std(model.predict(x) - np.sin(x[:, 0] - 1e9)) < 0.01
    assert model.transform([0.0]).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (KernelRegression(degree=3), "degree"),
        (KernelRegression(span=0), "span"),
        (KernelRegression(1, span=0.5), "one of them"),
        (KernelRegression(structure=[[1, 2], [2, 1]]), "semidefinite"),
        (KernelRegression([1, 2], structure=np.eye(2)), "number"),
        (KernelRegression("best"), "bandwidth"),
        (RBFRegression(0), "n_centers"),
        (RBFRegression(alpha=-1), "alpha"),
    ],
)
def test_bad_options(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(clusters(20, 2), np.arange(20))
