"""The parametric densities and the mixture."""

import numpy as np
import pytest
import sklearn.mixture
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from fastkde import BayesianGaussian, Gaussian, GaussianMixture, Uniform
from support import clusters

TYPES = ["full", "tied", "diag", "spherical"]
KNOWN, PRIOR = np.array([[2, 0.5], [0.5, 1]]), np.array([[1, -0.3], [-0.3, 4]])
MODELS = [
    Gaussian(),
    Gaussian("diag"),
    Uniform(),
    BayesianGaussian(KNOWN, 1, PRIOR),
    GaussianMixture(3, random_state=0),
]


@pytest.mark.parametrize("d", [1, 3, 40])
def test_the_maximum_likelihood_normal(d):
    x, weights = clusters(1001, d) + 1e6, np.arange(1001) % 5
    model, covariance = Gaussian().fit(x, sample_weight=weights), np.atleast_2d(np.cov(x.T, fweights=weights, ddof=0))
    assert model.mean_ == pytest.approx(np.average(x, 0, weights), rel=1e-14)
    assert model.covariance_ == pytest.approx(covariance, abs=1e-12)
    assert model.logpdf(x) == pytest.approx(stats.multivariate_normal(model.mean_, covariance).logpdf(x), rel=1e-10)
    assert Gaussian("diag").fit(x).covariance_ == pytest.approx(np.diag(x.var(axis=0)))
    assert Gaussian("spherical").fit(x).covariance_ == pytest.approx(x.var(axis=0).mean() * np.eye(d))


def test_the_uniform():
    model = Uniform().fit([[0, 1], [2, 5], [9, 9]], sample_weight=[1, 3, 0])
    assert (model.low_.tolist(), model.high_.tolist()) == ([0, 1], [2, 5])
    assert model.pdf([[0, 5], [1, 5.01]]) == pytest.approx([1 / 8, 0])


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_mass_draws_and_plots(model, axes):
    grid = model.fit(clusters(300, 2)).grid(400)
    masses = model.pdf(grid) * np.outer(*map(np.gradient, grid.axes))
    assert masses.sum() == pytest.approx(1, abs=0.01)
    draws, (x, y) = model.sample(50_000, 0), np.ix_(*grid.axes)
    assert draws.prod(axis=1).mean() == pytest.approx((masses * x * y).sum(), abs=0.1)
    assert model.plot(axes()).collections


def test_bayes_learning():
    x, mean = clusters(50, 2), np.array([1, -1])
    covariance = np.linalg.inv(np.linalg.inv(PRIOR) + 50 * np.linalg.inv(KNOWN))
    centre = covariance @ (np.linalg.solve(PRIOR, mean) + np.linalg.solve(KNOWN, x.sum(axis=0)))
    at_once, in_turn = (BayesianGaussian(KNOWN, mean, PRIOR) for _ in range(2))
    for part in np.split(x, [1, 20]):
        in_turn.partial_fit(part)
    for model in (at_once.fit(x), in_turn):
        assert model.posterior_mean_ == pytest.approx(centre) and model.posterior_covariance_ == pytest.approx(
            covariance
        )
        assert model.pdf(x) == pytest.approx(stats.multivariate_normal(centre, KNOWN + covariance).pdf(x))


def test_a_vague_prior_and_counted_weights():
    model = BayesianGaussian(4, 0, 1e30).fit([1e9 + 1, 1e9 + 5], sample_weight=[3, 1])
    assert model.posterior_mean_[0] == 1e9 + 2 and model.posterior_covariance_[0, 0] == pytest.approx(1)


@pytest.mark.parametrize(("kind", "key"), [("full", "VVV"), ("tied", "EEE"), ("diag", "VVI"), ("spherical", "VII")])
def test_mixtures_match_r(kind, key, dataset, r_values):
    model = GaussianMixture(2, kind, tol=1e-12, random_state=0).fit(dataset("faithful"))
    assert 272 * model.score(dataset("faithful")) == pytest.approx(
        r_values["faithful"][f"mclust_{key}_G2_loglik"]["value"], rel=1e-9
    )


def test_old_faithful_by_default(dataset):
    assert 272 * GaussianMixture(2).fit(dataset("faithful")).score(dataset("faithful")) == pytest.approx(
        -1130.264, abs=2e-3
    )


@pytest.mark.parametrize("kind", TYPES)
def test_a_mixture_is_a_fixed_point_of_sklearns_em(kind):
    x = clusters(3000, 3)
    ours = GaussianMixture(3, kind, n_init=2, max_iter=999, tol=1e-13, random_state=0).fit(x)
    start = {"weights_init": ours.weights_, "means_init": ours.means_, "precisions_init": ours.precisions_}
    theirs = sklearn.mixture.GaussianMixture(3, covariance_type=kind, reg_covar=0, **start).fit(x)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bound_"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-4)
    for method in ("bic", "aic", "predict_proba", "score_samples", "predict"):
        assert getattr(ours, method)(x) == pytest.approx(getattr(theirs, method)(x), abs=1e-4)


@pytest.mark.parametrize("kind", TYPES)
def test_moments_are_centred(kind):
    assert GaussianMixture(1, kind).fit(np.array([-1, 0, 1]) + 1e9).covariances_.item() == pytest.approx(
        2 / 3, rel=1e-14
    )


@pytest.mark.parametrize("kind", TYPES)
def test_a_mixture_ignores_units_and_takes_weights_as_repeats(kind):
    x, counts, model = clusters(400, 2), np.arange(400) % 3, GaussianMixture(3, kind, random_state=0)
    plain = model.fit(np.repeat(x, counts, axis=0)).predict_proba(x)
    assert model.fit(x * 1e-9 + 1e-5, sample_weight=counts).predict_proba(x * 1e-9 + 1e-5) == pytest.approx(
        plain, abs=1e-7
    )


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(
    "x", [np.r_[clusters(99, 2), np.full((30, 2), 40.0)], np.repeat(np.eye(2), 5, axis=0), np.ones((9, 2))], ids=len
)
def test_collapsing_components(kind, x):
    model = GaussianMixture(4, kind, random_state=0).fit(x)
    assert np.isfinite(model.score_samples(np.r_[x, x + 1])).all() and model.converged_
    assert np.isfinite(model.sample(9, 0)).all()


def test_tight_clusters_far_apart_keep_their_variances():
    x = np.random.default_rng(0).normal(size=(2, 500)) * [[1e-3], [1]] + [[0], [1e9]]
    assert np.sort(GaussianMixture(2).fit(x.ravel()).covariances_.ravel()) == pytest.approx(x.var(axis=1), rel=1e-9)


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning):
        assert GaussianMixture(3, max_iter=2, tol=0).fit(clusters(99, 2)).n_iter_ == 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Gaussian("tied"), "covariance_type"),
        (GaussianMixture(99), "n_components"),
        (GaussianMixture(tol=-1), "tol"),
        (BayesianGaussian(-1, 0, 1), "covariance"),
        (BayesianGaussian(1, [0, 0, 0], 1), "prior_mean"),
        (BayesianGaussian(1, 0, np.eye(3)), "prior_covariance"),
    ],
)
def test_bad_options(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(clusters(20, 2))
