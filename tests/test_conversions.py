"""The table of bandwidths in docs/migrating.md."""

import numpy as np
import pytest
from KDEpy import NaiveKDE
from statsmodels.nonparametric.api import KDEMultivariate, KDEUnivariate, KernelReg

from fastkde import KernelRegression, parzen
from support import clusters

X, Q = clusters(60, 2), clusters(5, 2, seed=2)


@pytest.mark.parametrize(
    ("ours", "theirs", "variance"),
    [
        ("gaussian", "gaussian", 1),
        ("exponential", "exponential", 2),
        ("hypercube", "box", 1 / 12),
        ("triangular", "tri", 1 / 6),
        ("epanechnikov", "epa", 1 / 5),
        ("biweight", "biweight", 1 / 7),
        ("triweight", "triweight", 1 / 9),
        ("tricube", "tricube", 35 / 243),
        ("cosine", "cosine", 1 - 8 / np.pi**2),
    ],
)
def test_kdepy(ours, theirs, variance):
    expected = NaiveKDE(kernel=theirs, bw=0.7).fit(X[:, 0]).evaluate(Q[:, 0])
    assert parzen(X[:, 0], Q[:, 0], 0.7 / variance**0.5, kernel=ours) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("gaussian", "gau"),
        ("epanechnikov", "epa"),
        ("triangular", "tri"),
        ("biweight", "biw"),
        ("triweight", "triw"),
        ("cosine", "cos"),
        ("hypercube", "uni"),
    ],
)
def test_statsmodels_in_one_dimension(ours, theirs):
    model = KDEUnivariate(X[:, 0]).fit(theirs, bw=0.7, fft=False)
    assert parzen(X[:, 0], model.support, 1.4 if theirs == "uni" else 0.7, kernel=ours) == pytest.approx(model.density)


def test_statsmodels_in_two_dimensions():
    widths, y = [0.7, 1.1], X.prod(axis=1)
    assert parzen(X, Q, widths) == pytest.approx(KDEMultivariate(X, "cc", widths).pdf(Q))
    assert KernelRegression(widths).fit(X, y).predict(Q) == pytest.approx(KernelReg(y, X, "cc", bw=widths).fit(Q)[0])
