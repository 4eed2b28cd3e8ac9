"""Cases for the drop-ins, the smoothers and the parametric models."""

import warnings
from functools import partial

import numpy as np
import scipy.stats
import sklearn.mixture
import sklearn.neighbors
from matplotlib.figure import Figure
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from statsmodels.nonparametric.kernel_regression import KernelReg
from statsmodels.nonparametric.smoothers_lowess import lowess

from cases import WIDTHS
from densities import pair
from errors import density_error
from fastkde import KDE, BayesClassifier, GaussianDiscriminant, GaussianMixture, KernelRegression, compat, reference
from fastkde.cli.demo import clusters
from harness import Case, Contest, Entrant

FEW = 200


def scipy_at_the_samples():
    x = clusters(10**5, 2)
    error = density_error(x, x, compat.gaussian_kde(x.T).covariance, among=FEW)
    theirs = Entrant(partial(scipy.stats.gaussian_kde(x.T), x[:FEW].T), error, len(x) / FEW)
    return Contest(Entrant(lambda: compat.gaussian_kde(x.T)(x.T), error), {"SciPy": theirs})


def scipy_at_one_point():
    x = clusters(1000, 1)[:, 0]
    return pair(partial(compat.gaussian_kde(x), 0.5), "SciPy", partial(scipy.stats.gaussian_kde(x), 0.5))


def sklearn_at_the_samples():
    x = clusters(10**5, 2)
    error = density_error(x, x, 0.1, log=True, among=FEW)
    theirs = partial(sklearn.neighbors.KernelDensity(bandwidth=0.1).fit(x).score_samples, x[:FEW])
    ours = Entrant(lambda: compat.KernelDensity(bandwidth=0.1).fit(x).score_samples(x), error)
    return Contest(ours, {"scikit-learn": Entrant(theirs, error, len(x) / FEW)})


def seaborn_plot():
    import seaborn

    x, y = clusters(10**5, 2).T

    def draw():
        return seaborn.kdeplot(x=x, y=y, ax=Figure().add_subplot())

    return pair(compat.accelerate()(draw), "seaborn", draw)


def noisy(n, d):
    x = clusters(n, d)
    return x, np.sin(2 * x).sum(axis=1) + 0.3 * np.random.default_rng(1).normal(size=n)


def local_linear(d):
    (x, y), q, h = noisy(10**6, d), clusters(10**4, d, seed=2), WIDTHS[d]

    def error(fit):
        return np.abs(fit[:8] - reference.local_polynomial(x, y, q[:8], h)).max()

    theirs = Entrant(lambda: KernelReg(y, x, "c" * d, bw=[h] * d).fit(q[:8])[0], error, len(q) / 8)
    return Contest(Entrant(lambda: KernelRegression(h).fit(x, y).predict(q), error), {"statsmodels": theirs})


def regression_bandwidth(d):
    """The errors are the leave-one-out mean squares, less the lower of the two."""
    (x, y), losses = noisy(2000, d), []

    def error(bandwidth):
        losses.append(np.mean((reference.local_polynomial(x, y, None, bandwidth) - y) ** 2))
        return losses[-1] - min(losses)

    theirs = Entrant(lambda: np.abs(KernelReg(y, x, "c" * d, bw="cv_ls").bw), error)
    return Contest(Entrant(lambda: KernelRegression().fit(x, y).bandwidth_, error), {"statsmodels": theirs})


def span():
    x, y = noisy(10**5, 1)
    theirs = partial(lowess, y, x[:, 0], frac=0.3, it=0, xvals=x[:2000, 0])
    return pair(lambda: KernelRegression(kernel="tricube", span=0.3).fit(x, y).predict(x), "lowess", theirs, 50)


def labelled(n, d):
    y = np.random.default_rng(1).integers(3, size=n)
    return clusters(n, d) + y[:, None], y


def classifier():
    (x, y), q = labelled(10**5, 2), clusters(10**5, 2, seed=2)
    theirs = [sklearn.neighbors.KernelDensity(bandwidth=0.1).fit(x[y == j]) for j in range(3)]
    return pair(
        lambda: BayesClassifier(KDE(0.1)).fit(x, y).predict_proba(q),
        "scikit-learn",
        lambda: [model.score_samples(q[:FEW]) for model in theirs],
        len(q) / FEW,
    )


def em(n, d):
    """Ten steps each. scikit-learn is given its start, and we find ours."""
    x, options = clusters(n, d), {"max_iter": 10, "tol": 0, "random_state": 0}
    start = {"init_params": "random_from_data", "reg_covar": 1.0}

    def fit(model):
        with warnings.catch_warnings(action="ignore"):
            return model.fit(x)

    theirs = sklearn.mixture.GaussianMixture(8, **options, **start)
    return pair(partial(fit, GaussianMixture(8, **options)), "scikit-learn", partial(fit, theirs))


def discriminant(kind, peer, step):
    x, y = labelled(10**6, 4)
    models = GaussianDiscriminant(kind).fit(x, y), peer().fit(x, y)
    ours, theirs = (partial(getattr(model, step), *(x, y)[: 1 + (step == "fit")]) for model in models)
    return pair(ours, "scikit-learn", theirs)


MODELS = [
    Case("drop-ins", "gaussian_kde, 2-D, 1e5 at themselves", 1000, scipy_at_the_samples),
    Case("drop-ins", "gaussian_kde, 1,000 samples at one point", 1, scipy_at_one_point),
    Case("drop-ins", "KernelDensity, 2-D, 1e5 at themselves", 500, sklearn_at_the_samples),
    Case("drop-ins", "kdeplot, 2-D, 1e5", 50, seaborn_plot),
    *(Case("smoothers", f"local linear, {d}-D, 1e6 × 1e4", 1000, partial(local_linear, d)) for d in (1, 2)),
    *(Case("smoothers", f"its bandwidth, {d}-D, 2,000", 100, partial(regression_bandwidth, d)) for d in (1, 2)),
    Case("smoothers", "span 0.3, 1-D, 1e5 at themselves", 20, span),
    Case("smoothers", "classifier, 3 classes, 2-D, 1e5 × 1e5", 500, classifier),
    Case("parametric", "EM, 8 components, 1e6 × 4", 10, partial(em, 10**6, 4)),
    Case("parametric", "EM, 8 components, 1e5 × 32", 3, partial(em, 10**5, 32)),
    *(
        Case("parametric", f"{kind} discriminant, {step}, 1e6 × 4", 2, partial(discriminant, kind, peer, step))
        for kind, peer in (("tied", LinearDiscriminantAnalysis), ("full", QuadraticDiscriminantAnalysis))
        for step in ("fit", "predict_proba", "predict")
    ),
]
