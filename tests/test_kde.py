"""`KDE` and `KNNDensity`."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastkde import KDE, Grid, KNNDensity, knn_density, reference, tables, windows
from fastkde.lattice import stages
from support import WINDOWS, assert_within, clusters

Z = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
H = np.array([[0.09, 0.05], [0.05, 0.06]])


def inside_unit_square(n, seed=0):
    return np.random.default_rng(seed).beta(0.7, 2, (n, 2))


def folded_reference(x, q, bandwidth, kinds, turns=3, **options):
    """On the unit square or line, with each axis open, walled below, walled on both sides, or periodic."""
    shifts = range(-turns, turns + 1)
    maps = {
        "open": [(1, 0)],
        "below": [(1, 0), (-1, 0)],
        "both": [(sign, 2 * shift) for sign in (1, -1) for shift in shifts],
        "period": [(1, shift) for shift in shifts],
    }
    images = (
        q * np.array(chosen)[:, 0] + np.array(chosen)[:, 1] for chosen in itertools.product(*map(maps.get, kinds))
    )
    return logsumexp([reference.parzen(x, image, bandwidth, log=True, **options) for image in images], axis=0)


def folding(kinds):
    bounds = [{"below": (0, None), "both": (0, 1)}.get(kind) for kind in kinds]
    return {"bounds": bounds, "period": [1 if kind == "period" else None for kind in kinds]}


KINDS = [("both", "both"), ("below", "period"), ("open", "both"), ("period", "period")]


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "tricube"])
@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_few_points_and_many_get_the_promise(d, kernel):
    x = clusters(40_000, d)
    q = np.r_[clusters(30, d, seed=2), 6 * clusters(10, d, seed=3)]
    truth, model = reference.parzen(x, q, 0.3, kernel=kernel, log=True), KDE(0.3, kernel).fit(x)
    for copies in (1, 10, 100):
        assert_within(model.logpdf(np.tile(q, (copies, 1)))[: len(q)], truth, 1e-6)


@pytest.mark.parametrize("estimator", [KDE(0.2), KDE(0.5, "epanechnikov"), KNNDensity()], ids=repr)
def test_later_calls_reuse_what_was_built_and_give_the_same_bits(estimator, monkeypatch):
    model, q = estimator.fit(clusters(50_000, 2)), clusters(200, 2, seed=2)
    first = model.pdf(q)
    model.pdf(q * 3)
    built, pack = [], tables.pack
    monkeypatch.setattr(stages, "spread", None)
    monkeypatch.setattr(tables, "pack", lambda values, *rest: built.append(len(values)) or pack(values, *rest))
    assert (model.pdf(q) == first).all() and model.pdf(q + 0.1).shape == (200,)
    assert max(built, default=0) <= 200


@pytest.mark.parametrize("kinds", KINDS)
@pytest.mark.parametrize(
    ("kernel", "bandwidth"),
    [("gaussian", H), ("gaussian", 0.004), ("epanechnikov", 4 * H), ("hypercube", H), ("exponential", 0.03)],
)
def test_folding_sums_over_the_images(kinds, kernel, bandwidth):
    x, grid = inside_unit_square(150), Grid(np.linspace(0, 1, 6), np.linspace(0, 1, 5))
    model = KDE(bandwidth, kernel, **folding(kinds)).fit(x)
    truth = folded_reference(x, grid.nodes(), bandwidth, kinds, kernel=kernel)
    assert_within(model.logpdf(grid.nodes()), truth, 1e-6)
    assert_within(model.pdf(grid.nodes()), np.exp(truth), 1e-6 * np.exp(truth) + 1e-300)
    floor = reference.parzen(x[:1], x[:1], bandwidth, kernel=kernel) / len(x)
    assert_within(model.pdf(grid).ravel(), np.exp(truth), 1e-6 * (np.exp(truth) + floor))


@pytest.mark.parametrize("kinds", KINDS)
@pytest.mark.parametrize("bandwidth", [H / 400, 0.01, [0.05, 0.4]])
def test_folding_a_large_sample(kinds, bandwidth):
    x = inside_unit_square(10_000) * 0.8 + [0, 0.2]
    q = np.r_[[[0, 0], [1, 0.01], [0.999, 1], [0.01, 0.02]], inside_unit_square(10_000, seed=1)]
    model, truth = KDE(bandwidth, **folding(kinds)).fit(x), folded_reference(x, q[:8], bandwidth, kinds)
    exact = KDE(bandwidth, rtol=0, **folding(kinds)).fit(x).gradient(q[:8])
    for m in (100, len(q)):
        assert_within(model.logpdf(q[:m])[:8], truth, 1e-6)
        assert_within(model.gradient(q[:m])[:8], exact, 1e-3 * np.exp(truth)[:, None] + 1e-6 * np.abs(exact) + 1e-300)


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("kinds", KINDS)
def test_a_folded_estimate_agrees_with_itself(kinds, adaptive):
    model = KDE(H / 4, adaptive=adaptive, **folding(kinds)).fit(inside_unit_square(100))
    grid = model.grid(301)
    density = model.pdf(grid)
    assert np.trapezoid(np.trapezoid(density, grid.axes[1]), grid.axes[0]) == pytest.approx(1, abs=2e-4)
    part = np.trapezoid(np.trapezoid(density[:151, :101], grid.axes[1][:101]), grid.axes[0][:151])
    corner = [grid.axes[0][150], grid.axes[1][100]]
    assert model.cdf([corner])[0] == pytest.approx(part, abs=2e-4)
    assert (model.sample(40_000, 0) <= corner).all(axis=1).mean() == pytest.approx(part, abs=0.01)
    assert model.marginal(0).pdf(grid.axes[0]) == pytest.approx(np.trapezoid(density, grid.axes[1]), abs=2e-3)
    cut = model.conditional({1: grid.axes[1][9]}).pdf(grid.axes[0])
    assert cut == pytest.approx(density[:, 9] / np.trapezoid(density[:, 9], grid.axes[0]), abs=2e-3)
    q, step = np.array([[0.03, 0.05], [0.5, 0.97]]), 1e-5 * np.eye(2)
    slopes = np.transpose([(model.pdf(q + move) - model.pdf(q - move)) / 2e-5 for move in step])
    assert model.gradient(q) == pytest.approx(slopes, rel=1e-3, abs=1e-5)


def test_boundaries():
    model = KDE(bounds=(0, 1)).fit((np.arange(1000) + 0.5) / 1000)
    assert model.pdf([-0.1, 0, 1, 1.1]) == pytest.approx([0, 1, 1, 0], abs=1e-6)
    assert model.cdf([-1, 0, 0.3, 1, 2]) == pytest.approx([0, 0, 0.3, 1, 1], abs=1e-6)
    assert model.ppf([0, 0.3, 1]) == pytest.approx([0, 0.3, 1], abs=1e-6)
    assert model.logpdf([2])[0] == -np.inf and model.pdf(Grid([-1, 2])).tolist() == [0, 0]


def test_cyclic_variables():
    assert KDE(5, period=360).fit([359]).pdf([1, 357, -3, 721]) == pytest.approx([0.073654] * 4, abs=1e-6)
    assert KDE(5, period=360).fit([-170, 170]).ppf(0.5) == pytest.approx(0, abs=140)
    assert KDE(1000, period=360).fit([20]).pdf([200])[0] == pytest.approx(1 / 360)


def test_quantiles():
    assert KDE(5, period=[None, 9]).fit([[0, 1]]).cdf([[np.inf, np.inf], [-np.inf, 3]]) == pytest.approx([1, 0])
    assert KDE(5).fit([0, 1]).ppf(0.975) == pytest.approx(10.3486, abs=1e-4)
    assert KDE(1).fit([0]).ppf([0, 1e-30, 1]) == pytest.approx([-np.inf, stats.norm.ppf(1e-30), np.inf])
    assert KDE(1, "epanechnikov").fit([0, 5]).ppf([0, 1]) == pytest.approx([-1, 6])


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("kernel", [*WINDOWS, lambda r: np.exp(-(r**4))])
def test_cdf_ppf_and_draws_of_every_window(kernel, adaptive):
    x, weights = np.abs(Z[::25]), np.arange(40) + 1.0
    model = KDE(0.4, kernel, bounds=(0, None), adaptive=adaptive).fit(x, sample_weight=weights)
    nodes = np.linspace(0, 3, 60_001)
    integral = np.cumsum(model.pdf(nodes[:-1] + nodes[1] / 2)) * nodes[1]
    flat = kernel in ("hypercube", "tophat")
    assert model.cdf(nodes[1::500]) == pytest.approx(integral[::500], abs=3e-5 if flat else 1e-6)
    assert model.cdf(model.ppf([0.01, 0.5, 0.999])) == pytest.approx([0.01, 0.5, 0.999], abs=1e-6)
    assert stats.kstest(model.sample(5000, 1)[:, 0], model.cdf).pvalue > 1e-3


@pytest.mark.parametrize("kernel", WINDOWS)
def test_draws_in_three_dimensions_have_the_windows_covariance(kernel):
    matrix = np.array([[2, 1, 0], [1, 1, 0], [0, 0, 0.5]])
    model = KDE(matrix, kernel).fit(np.zeros((1, 3)))
    covariance = np.cov(model.sample(200_000, 0).T) / windows.WINDOWS[kernel].deviation(3) ** 2
    assert covariance == pytest.approx(matrix, abs=0.03)


@pytest.mark.parametrize("rtol", [1e-6, 1e-10])
@pytest.mark.parametrize(
    ("d", "kind"), [(1, "clusters"), (1, "cauchy"), (1, "offset"), (2, "clusters"), (3, "clusters")]
)
def test_cdf_of_large_samples(d, kind, rtol):
    x = np.random.default_rng(0).standard_cauchy((30_000, d)) if kind == "cauchy" else clusters(30_000, d)
    x, h = x + 1e9 * (kind == "offset"), 0.03 * d**3
    truth = stats.norm.cdf((x[:20, None] - x) / h).prod(axis=2).mean(axis=1)
    assert KDE(h, rtol=rtol).fit(x).cdf(x[:3000])[:20] == pytest.approx(truth, abs=rtol)


@pytest.mark.parametrize(("d", "n", "m"), [(2, 5, 3), (2, 300, 3000), (3, 5, 3), (4, 3, 2), (6, 2, 1)])
def test_cdf_with_correlation(d, n, m):
    x, q, matrix = clusters(n, d) / 3, clusters(m, d, seed=2) / 3 + 0.5, 0.8 + 0.2 * np.eye(d)
    normal = stats.multivariate_normal(cov=matrix, seed=1, abseps=2e-6)
    truth = [np.mean(normal.cdf(point - x)) for point in q[:3]]
    assert KDE(matrix).fit(x).cdf(q)[:3] == pytest.approx(truth, abs=1e-6 if d == 2 else 2e-5)


@pytest.mark.parametrize("name", ["faithful.eruptions", "SAheart.sbp", "faithful", "SAheart.ldl_adiposity"])
def test_against_r(name, dataset, r_values):
    entries = r_values[name]
    model, q = KDE(entries["inputs"].get("h", entries["inputs"].get("H"))).fit(dataset(name)), entries["inputs"]["pts"]
    assert model.cdf(q) == pytest.approx(entries["kcde"]["value"], rel=1e-6)
    slopes = np.reshape(entries.get("kdde_1", entries.get("kdde_gradient"))["value"], (len(q), -1))
    assert model.gradient(q) == pytest.approx(slopes, rel=1e-6, abs=0)
    if "contour_levels" in entries:
        assert model.level([0.25, 0.5, 0.75, 0.95]) == pytest.approx(entries["contour_levels"]["value"], rel=1e-6)


def test_gradient_of_a_large_sample_at_an_offset():
    x, grid = clusters(50_000, 2) + 1e9, Grid(*[np.linspace(-4, 4, 70) + 1e9] * 2)
    q = grid.nodes()[::301]
    terms = np.array([stats.multivariate_normal(cov=H).pdf(x - point) for point in q])
    truth = np.einsum("mn,mnd->md", terms, x - q[:, None]) @ np.linalg.inv(H) / len(x)
    allowed = 1e-4 * (terms.mean(axis=1, keepdims=True) + 1e-4)
    assert_within(KDE(H).fit(x).gradient(grid).reshape(-1, 2)[::301], truth, allowed)


@pytest.mark.parametrize("d", [1, 3])
def test_adaptive_follows_abramson(d):
    x, q = clusters(3000, d), 2 * clusters(40, d, seed=2)
    pilot = reference.parzen(x, x, 0.3)
    widths = 0.3 * (pilot / stats.gmean(pilot)) ** -0.5
    truth = logsumexp(stats.norm.logpdf(q[:, None], x, widths[:, None]).sum(axis=2), axis=1) - np.log(len(x))
    assert KDE(0.3, adaptive=True, rtol=1e-10).fit(x).logpdf(q) == pytest.approx(truth, abs=1e-8)


def test_level_with_counts():
    x, counts = clusters(50, 2), np.arange(50) % 4
    counted = KDE(0.5, weight_type="counts").fit(x, sample_weight=counts)
    assert counted.level([0.3, 0.9]) == pytest.approx(KDE(0.5).fit(np.repeat(x, counts, axis=0)).level([0.3, 0.9]))


def test_an_outlier_does_not_stretch_the_default_grid():
    model = KDE().fit(np.r_[Z, 1e5])
    assert model.pdf(model.grid(200)).max() == pytest.approx(0.39, abs=0.01)


def test_zero_weights():
    weighted, plain = KDE().fit([0, 1, 2, 100, 200], sample_weight=[1, 1, 1, 0, 0]), KDE().fit([0, 1, 2])
    assert weighted.bandwidth_ == pytest.approx(plain.bandwidth_)
    assert weighted.pdf([0.5, 3]) == pytest.approx(plain.pdf([0.5, 3]))


@pytest.mark.parametrize("estimator", [KDE(), KDE(adaptive=True, period=[9, None]), KNNDensity()], ids=repr)
def test_a_fitted_estimator_owns_its_data_and_pickles_plainly(estimator):
    x, q = clusters(500, 2), clusters(9, 2, seed=2)
    before = estimator.fit(x).pdf(q)
    x[:] = 0
    stored = pickle.dumps(estimator)
    assert (pickle.loads(stored).pdf(q) == before).all() and (estimator.pdf(q) == before).all()
    assert stored.count(b"fastkde") == 1
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit([[0, np.nan, 1]])
    assert (estimator.pdf(q) == before).all()


def test_knn_density_is_the_function():
    x, q = clusters(2000, 2).round(1), clusters(50, 2, seed=2)
    model = KNNDensity(metric="manhattan").fit(x)
    assert model.k_ == 44 and model.score(q) == pytest.approx(knn_density(x, q, metric="manhattan", log=True).mean())
    assert model.pdf(model.grid(20)).shape == (20, 20)


def test_pipelines_and_searches():
    x = clusters(600, 2)
    search = GridSearchCV(make_pipeline(StandardScaler(), KDE()), {"kde__bandwidth": [0.001, 0.15, 5]}).fit(x)
    assert search.best_params_ == {"kde__bandwidth": 0.15}


def test_column_names():
    table = pd.DataFrame(clusters(200, 3), columns=["a", "b", "c"])
    model = KDE().fit(table)
    assert model.conditional({"b": 0.0}).feature_names_in_.tolist() == ["a", "c"]
    assert model.marginal(["c", "a"]).bandwidth_[0, 0] == model.bandwidth_[2, 2]
    with pytest.raises(ValueError, match="order"):
        model.pdf(table[["b", "a", "c"]])


@pytest.mark.parametrize("estimator", [KDE, KNNDensity])
def test_plots(estimator, axes):
    table = pd.DataFrame(clusters(500, 3), columns=["a", "b", "c"])
    assert estimator().fit(table[["a", "b"]]).plot(axes()).get_ylabel() == "b"
    ax = estimator().fit(pd.Series(np.r_[Z, 1e5], name="z")).plot(axes())
    assert ax.get_xlabel() == "z" and ax.get_xlim()[1] < 10 and ax.lines[0].get_ydata().max() > 0.35
    with pytest.raises(ValueError, match="marginal"):
        estimator().fit(table).plot(axes())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KDE(bounds=(0, 1)).fit([0.5, 2]), "outside the bounds"),
        (lambda: KDE(bounds=(1, 0)).fit(Z), "bounds"),
        (lambda: KDE(bounds=[(0, 1)] * 3).fit(inside_unit_square(9)), "bounds"),
        (lambda: KDE(period=-1).fit(Z), "period"),
        (lambda: KDE(bounds=(-9, 9), period=18).fit(Z), "both"),
        (lambda: KDE(1e9, period=1).fit(Z).pdf([0]), "images"),
        (lambda: KDE(-1).fit(Z), "positive"),
        (lambda: KDE().fit(np.ma.masked_less(Z, 0)), "masked"),
        (lambda: KDE().pdf([0]), "not fitted"),
        (lambda: KDE().fit(Z).pdf([[0, 1]]), "features"),
        (lambda: KDE().fit(Z).ppf(2), "range"),
        (lambda: KDE(kernel="tophat").fit(Z).gradient([0]), "gaussian"),
        (lambda: KDE().fit(clusters(50, 2)).marginal([0, 0]), "distinct"),
        (lambda: KDE().fit(clusters(50, 2)).conditional({0: 1, 1: 1}), "not all"),
        (lambda: KNNDensity(5).fit([0, 1]), "range"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
