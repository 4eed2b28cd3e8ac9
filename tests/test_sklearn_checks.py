"""scikit-learn's own checks of every estimator."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import (
    KDE,
    BayesClassifier,
    BayesianGaussian,
    Gaussian,
    GaussianDiscriminant,
    GaussianMixture,
    KernelRegression,
    KNNDensity,
    RBFRegression,
    Uniform,
)
from fastkde.compat import KernelDensity

ESTIMATORS = [
    KDE(),
    KDE(0.5, adaptive=True),
    KNNDensity(),
    KernelRegression(),
    KernelRegression(1.0, degree=0),
    RBFRegression(),
    BayesClassifier(),
    BayesClassifier(Gaussian()),
    Gaussian(),
    Uniform(),
    BayesianGaussian(1, 0, 1),
    GaussianMixture(2),
    GaussianDiscriminant(),
    KernelDensity(),
]


def expected_failures(estimator):
    reasons = {"check_fit1d": "An array of shape (n,) is n samples in one dimension."}
    if isinstance(estimator, KDE) and estimator.bandwidth == "auto":
        reasons["check_sample_weight_equivalence_on_dense_data"] = "A selector refuses 15 rows in 30 dimensions."
    if getattr(estimator, "density", 0) is None:
        reasons["check_sample_weight_equivalence_on_dense_data"] = "To a selector, a weighted row is one observation."
    return {} if isinstance(estimator, KernelDensity) else reasons


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator(estimator, check):
    check(estimator)
