"""The drop-ins for SciPy and scikit-learn."""

import pickle
from importlib import resources

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn.neighbors

from fastkde import reference
from fastkde.compat import KernelDensity, accelerate, for_scipy, gaussian_kde
from support import assert_within, clusters, python


@pytest.mark.parametrize(
    ("package", "file"), [("scipy", "stats/tests/test_kdeoth.py"), ("sklearn", "neighbors/tests/test_kde.py")]
)
def test_the_originals_own_tests_pass(package, file):
    report = python(
        "-m", "pytest", "-q", "-p", "upstream", "-p", "no:cacheprovider", str(resources.files(package) / file)
    )
    assert " passed" in report


@pytest.mark.parametrize("d", [1, 2, 4])
@pytest.mark.parametrize(("n", "m"), [(50, 1), (50, 9), (500, 300)])
def test_small_input_equals_scipy(d, n, m):
    x, q, weights = clusters(n, d).T, 2 * clusters(m, d, seed=2).T, np.arange(n)[::-1]
    ours, theirs = (kind(x, weights=weights) for kind in (gaussian_kde, scipy.stats.gaussian_kde))
    assert ours(q) == pytest.approx(theirs(q), rel=1e-11, abs=0)
    assert ours.logpdf(q.astype(np.float32)) == pytest.approx(
        theirs.logpdf(q.astype(np.float32).astype(float)), rel=1e-12
    )
    assert ours.integrate_kde(theirs) == pytest.approx(theirs.integrate_kde(theirs), rel=1e-12)
    assert (ours.resample(3, seed=1) == theirs.resample(3, seed=1)).all()
    assert type(ours.marginal([0])) is gaussian_kde


@pytest.mark.parametrize("n", [100, 30_000])
def test_nine_digits_at_an_offset(n):
    x = clusters(n, 2) + 1e9
    kde = gaussian_kde(x.T)
    assert_within(kde.logpdf(x[: n // 2].T)[:20], reference.parzen(x, x[:20], kde.covariance, log=True), 1e-9)


def test_what_downstream_code_does_to_scipy():
    x = clusters(3000, 1)[:, 0]
    kde = gaussian_kde(x)
    kde.covariance_factor = lambda: 0.25
    kde._compute_covariance()
    assert kde.pdf(x) == pytest.approx(scipy.stats.gaussian_kde(x, 0.25)(x), rel=1e-9)
    assert kde(0.5).shape == (1,) and kde([]).shape == (0,)
    with pytest.raises(np.linalg.LinAlgError):
        gaussian_kde(np.ones((2, 9)))
    with pytest.raises(ValueError):
        kde([np.nan])


@pytest.mark.parametrize("kernel", ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"])
@pytest.mark.parametrize("metric", ["minkowski", "manhattan"])
def test_small_input_equals_sklearn(kernel, metric):
    x, weights = clusters(200, 3), np.arange(200)
    ours, theirs = (
        kind(kernel=kernel, metric=metric, bandwidth="scott").fit(x, sample_weight=weights + 1)
        for kind in (KernelDensity, sklearn.neighbors.KernelDensity)
    )
    ours = pickle.loads(pickle.dumps(ours))
    assert ours.score(x) == pytest.approx(theirs.score(x), rel=1e-9) and ours.bandwidth_ == theirs.bandwidth_
    assert (np.asarray(ours.tree_.data) == x).all() and ours.tree_.get_arrays()[2].shape == theirs.tree_.get_arrays()[
        2
    ].shape


@pytest.mark.parametrize("copies", [1, 1000])
def test_the_tophat_excludes_its_edge(copies):
    x = np.repeat(np.arange(10.0), copies)[:, None]
    assert np.exp(KernelDensity(kernel="tophat", bandwidth=2).fit(x).score_samples(x))[4 * copies] == pytest.approx(
        0.075, rel=1e-13
    )


def test_where_sklearn_is_wrong():
    lattice = np.indices((10, 10)).reshape(2, -1).T
    assert KernelDensity(bandwidth=0.05).fit(lattice).score([[4.5, 4.5]]) == pytest.approx(-99.065288, abs=1e-6)
    cosine = KernelDensity(kernel="cosine").fit([[0, 0]]).score([[0, 0]])
    assert cosine == pytest.approx(reference.parzen([[0, 0]], [[0, 0]], 1, kernel="cosine", log=True)[0])


def test_a_refit_forgets_the_old_tree_and_names():
    kde = KernelDensity().fit(pd.DataFrame({"a": [1.0, 2.0]}))
    assert kde.tree_.data.shape[0] == 2
    assert kde.fit([[1], [2], [3]]).tree_.data.shape[0] == 3 and not hasattr(kde, "feature_names_in_")


def test_accelerate_serves_seaborn_and_pandas(axes, monkeypatch):
    import seaborn

    calls, density = [], for_scipy._density
    monkeypatch.setattr(for_scipy, "_density", lambda *given, **named: calls.append(1) or density(*given, **named))
    table = pd.DataFrame(clusters(300, 2), columns=["a", "b"])

    def curves():
        seaborn.kdeplot(table, x="a", y="b", gridsize=30, ax=axes())
        return [ax.lines[0].get_ydata() for ax in (seaborn.kdeplot(table.a, ax=axes()), table.b.plot.kde(ax=axes()))]

    with accelerate():
        ours = curves()
    assert len(calls) == 3
    for fast, plain in zip(ours, curves(), strict=True):
        assert fast == pytest.approx(plain, rel=1e-9)
    assert len(calls) == 3


def test_accelerate_restores_what_was_imported_within_it():
    script = """
import contextlib, scipy.stats, fastkde
original = scipy.stats.gaussian_kde
with contextlib.suppress(KeyError), fastkde.compat.accelerate():
    with fastkde.compat.accelerate():
        import seaborn._statistics as within
    print(within.gaussian_kde is fastkde.compat.gaussian_kde)
    raise KeyError
print(within.gaussian_kde is scipy.stats.gaussian_kde is original)
"""
    assert python("-c", script).split() == ["True", "True"]
