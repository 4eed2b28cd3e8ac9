"""`BayesClassifier` and `GaussianDiscriminant`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import load_digits

from fastkde import (
    KDE,
    BayesClassifier,
    BayesianGaussian,
    Gaussian,
    GaussianDiscriminant,
    GaussianMixture,
    Grid,
    KNNDensity,
    Uniform,
    plot,
    reference,
)
from support import clusters

DENSITIES = [KDE(), KNNDensity(), Gaussian(), GaussianMixture(2, random_state=0), Uniform(), BayesianGaussian(1, 0, 9)]
TYPES = ["full", "tied", "spherical"]
EYE = np.eye(2)


def labelled(n=300):
    x = clusters(n, 2)
    return x, np.array(["a", "b", "c"])[np.digitize(x[:, 0] + np.random.default_rng(5).normal(size=n), [-1, 1])]


@pytest.fixture
def heart(data_folder, r_values):
    table, entries = pd.read_csv(data_folder / "SAheart.csv"), r_values["SAheart"]
    return table[entries["inputs"]["columns"]].to_numpy(), table.chd.to_numpy(), entries


def test_kernel_posteriors_match_r(heart):
    x, y, entries = heart
    model = BayesClassifier().fit(x, y)
    model.densities_ = [KDE(matrix).fit(x[y == j]) for j, matrix in enumerate(entries["inputs"]["Hlist"])]
    assert model.predict_proba(x[:6]) == pytest.approx(np.array(entries["kda_posterior"]["value"]), rel=1e-6)
    assert 1 - model.score(x, y) == pytest.approx(entries["kda_training_error"]["value"])


@pytest.mark.parametrize(
    ("model", "key"),
    [(GaussianDiscriminant("tied"), "lda"), (GaussianDiscriminant(), "qda"), (BayesClassifier(Gaussian()), "qda")],
)
def test_gaussian_posteriors_match_r(model, key, heart):
    x, y, entries = heart
    assert model.fit(x, y).predict_proba(x[:6]) == pytest.approx(
        np.array(entries[f"{key}_posterior_mle"]["value"]), rel=1e-10
    )


def test_posteriors_on_a_grid():
    (x, y), grid = labelled(), Grid(np.linspace(-5, 5, 7), np.linspace(-5, 5, 6))
    model, truth = BayesClassifier(KDE(0.5)).fit(x, y), reference.posterior(x, y, grid, 0.5)
    assert model.predict_proba(grid) == pytest.approx(truth, rel=3e-6, abs=0)
    assert (model.predict(grid) == model.classes_[truth.argmax(axis=2)]).all()


def test_where_densities_underflow_or_vanish():
    far = BayesClassifier(KDE(1)).fit([0, 0.001], ["a", "b"]).predict_proba([1000])
    assert far[0] == pytest.approx(softmax([0, 1 - 5e-7]), rel=1e-6)
    compact = BayesClassifier(KDE(1, "tophat"), priors=[0.3, 0.7]).fit([0, 5], [0, 1])
    assert compact.predict_proba([0, 99]) == pytest.approx(np.array([[1, 0], [0.3, 0.7]]))


def test_a_loss_moves_the_decision():
    (x, y), loss = labelled(), np.array([[0, 1, 9], [1, 0, 1], [50, 2, 0]])
    model = BayesClassifier(loss=loss).fit(x, y)
    assert (model.predict(x) == model.classes_[(model.predict_proba(x) @ loss).argmin(axis=1)]).all()
    assert (model.predict(x) != BayesClassifier().fit(x, y).predict(x)).any()


@pytest.mark.parametrize(
    "model",
    [BayesClassifier(KDE("scott", weight_type="counts")), BayesClassifier(Gaussian()), GaussianDiscriminant()],
    ids=repr,
)
def test_weights_as_repeats(model):
    (x, y), counts = labelled(), np.arange(300) % 4
    repeated = model.fit(np.repeat(x, counts, axis=0), np.repeat(y, counts)).predict_proba(x)
    assert model.fit(x, y, counts).predict_proba(x) == pytest.approx(repeated, abs=1e-6)
    assert (model.fit(x, y, counts * (y != "b")).predict(x) != "b").all()


@pytest.mark.parametrize("density", DENSITIES, ids=repr)
def test_tiny_classes_and_constant_columns(density):
    x = np.r_[np.random.default_rng(0).normal(size=(60, 2)), [[20, 20], [-20, 9], [-20, 9]]]
    y = np.r_[np.zeros(60), 1, 2, 2]
    model = BayesClassifier(density).fit(np.c_[x, np.full(63, 0.1)], y)
    assert model.predict([[0, 0, 5], [20, 20.01, 5], [-20, 9.01, 0]]).tolist() == [0, 1, 2]


def test_a_tiny_class_borrows_the_pooled_bandwidth_and_parameters_follow_their_columns():
    x, y = np.r_[clusters(50, 2), [[9, 9]]], np.r_[np.zeros(50), 1]
    assert BayesClassifier().fit(x, y).densities_[1].bandwidth_ == pytest.approx(KDE().fit(x).bandwidth_)
    density = KDE([1, 2, 3], bounds=[(0, 1), None, (None, 9)], period=[None, 50, None])
    fitted = BayesClassifier(density).fit(np.c_[np.zeros(51), x], y).densities_[1]
    assert fitted.bandwidth_.diagonal().tolist() == [4, 9] and fitted.pdf([[59, 9], [9, 10]]) == pytest.approx(
        [1 / 6 / np.pi, 0]
    )


@pytest.mark.parametrize("model", [BayesClassifier(), BayesClassifier(Gaussian()), GaussianDiscriminant()], ids=repr)
def test_the_digits(model):
    x, y = load_digits(return_X_y=True)
    assert model.fit(x[::2], y[::2]).score(x[1::2], y[1::2]) > 0.95


@pytest.mark.parametrize("model", [*map(BayesClassifier, DENSITIES[:5]), *map(GaussianDiscriminant, TYPES)], ids=repr)
def test_no_regulariser_is_absolute(model):
    x, y, q = np.array([-1, 0, 1, 4, 5, 6]), [0, 0, 0, 1, 1, 1], np.array([-1.2, 0.3, 2.4, 2.6, 5.1])
    plain = model.fit(x, y).predict_proba(q)
    for scale, shift in ((1e-6, 0), (1, 2.0**20)):
        assert model.fit(x * scale + shift, y).predict_proba(q * scale + shift) == pytest.approx(plain, abs=1e-5)


def test_the_spherical_case_shares_one_variance():
    model = GaussianDiscriminant("spherical").fit([[-1, 0], [1, 0], [5, 3], [5, -3]], [0, 0, 1, 1])
    assert model.covariances_ == pytest.approx(np.array([2.5 * EYE] * 2))


@pytest.mark.parametrize(
    ("kind", "means", "covariances", "priors"),
    [
        ("line", [[1, 3], [5, 3]], [EYE, EYE], [0.2, 0.8]),
        ("circle", [[1, 3], [5, 3]], [5 * EYE, EYE], None),
        ("ellipse", [[1, 3], [5, 3]], [np.diag([5, 2]), EYE], None),
        ("parabola", [[1, 3], [5, 3]], [np.diag([1, 4]), EYE], None),
        ("hyperbola", [[1, 3], [5, 3]], [np.diag([3, 0.5]), EYE], None),
        ("line pair", [[1, 3], [5, 3]], [np.diag([4, 1]), EYE], None),
        ("line pair", [[0, 0], [0, 0]], [np.diag([4, 1]), np.diag([1, 4])], None),
        ("line", [[0, 0], [0, 0]], [np.diag([4, 1]), EYE], [2 / 3, 1 / 3]),
        ("point", [[0, 0], [0, 0]], [4 * EYE, EYE], [0.8, 0.2]),
        ("empty", [[0, 0], [0, 0]], [4 * EYE, EYE], [0.9, 0.1]),
        ("empty", [[0, 0], [0, 0]], [EYE, EYE], [0.9, 0.1]),
        ("everywhere", [[0, 0], [0, 0]], [EYE, EYE], None),
        ("plane", np.eye(3)[:2], [np.eye(3)] * 2, None),
        ("quadric", np.eye(3)[:2], [np.eye(3), 2 * np.eye(3)], None),
    ],
)
def test_kinds_of_surface(kind, means, covariances, priors):
    model, q = GaussianDiscriminant.from_parameters(means, covariances, priors), clusters(9, len(means[0]))
    surface = model.surface(1, 0)
    assert (q @ surface.A * q).sum(axis=1) + q @ surface.b + surface.c == pytest.approx(
        model.decision_function(q), abs=1e-10
    )
    turn = np.linalg.qr(clusters(len(q.T), len(q.T)))[0]
    for scale, shift in ((1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)):
        moved = np.array(means) @ turn.T * scale + shift, turn @ np.array(covariances) @ turn.T * scale**2
        assert GaussianDiscriminant.from_parameters(*moved, priors).surface(0, 1).kind == kind


def test_a_line_moves_toward_the_less_likely_class():
    lines = [GaussianDiscriminant.from_parameters([[1, 3], [5, 3]], EYE, [p, 1 - p]).surface(0, 1) for p in (0.5, 0.2)]
    assert [-line.c / line.b[0] for line in lines] == pytest.approx([3, 3 - np.log(4) / 4])
    assert GaussianDiscriminant("tied").fit(*labelled()).surface("a", "c").kind == "line"


@pytest.mark.parametrize("surfaces", [False, True])
@pytest.mark.parametrize("model", [BayesClassifier(Uniform()), GaussianDiscriminant()], ids=repr)
def test_decision_regions(model, surfaces, axes):
    x, y = labelled()
    ax = plot.decision_regions(model.fit(x, y), x, y, surfaces=surfaces, ax=axes(projection="3d" if surfaces else None))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b", "c"] and len(ax.collections) >= 10


@pytest.mark.parametrize(
    ("model", "weights", "message"),
    [
        (BayesClassifier(KNNDensity()), np.ones(300), "takes no weights"),
        (BayesClassifier(priors=[0.5, 0.5]), None, "priors"),
        (GaussianDiscriminant(priors=[1, 1, 1]), None, "priors"),
        (BayesClassifier(loss=EYE), None, "loss"),
        (GaussianDiscriminant("diag"), None, "covariance_type"),
    ],
)
def test_bad_options(model, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*labelled(), weights)
