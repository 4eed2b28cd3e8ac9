"""scikit-learn's own checks of every estimator."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import KDE, KNNDensity

ESTIMATORS = [KDE(), KDE(0.5, adaptive=True), KNNDensity()]


def expected_failures(estimator):
    reasons = {"check_fit1d": "An array of shape (n,) is n samples in one dimension."}
    if isinstance(estimator, KDE) and estimator.bandwidth == "auto":
        reasons["check_sample_weight_equivalence_on_dense_data"] = "A selector refuses 15 rows in 30 dimensions."
    return reasons


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator(estimator, check):
    check(estimator)
