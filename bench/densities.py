"""Cases for the selectors and the density estimators."""

from functools import partial

import numpy as np
from KDEpy import TreeKDE
from KDEpy.bw_selection import improved_sheather_jones
from statsmodels.nonparametric.kernel_density import KDEMultivariate

import fastkde
from cases import WIDTHS, covering, million
from fastkde import KDE, KNNDensity, select_bandwidth
from fastkde.cli.demo import clusters
from harness import Case, Contest, Entrant


def pair(ours, name, theirs, scale=1.0):
    return Contest(Entrant(ours), {name: Entrant(theirs, scale=scale)})


def auto_on_a_line():
    x = clusters(10**6, 1)
    return pair(partial(select_bandwidth, x), "KDEpy ISJ", partial(improved_sheather_jones, x))


def auto_on_a_plane():
    x = clusters(10**6, 2)
    return pair(
        partial(select_bandwidth, x), "five 512² grids", partial(fastkde.parzen, x, covering(x, 512, 0.3), 0.1), 5
    )


def cross_validation(rule, d, n):
    x, theirs = clusters(n, d), {"lscv": "cv_ls", "mlcv": "cv_ml"}[rule]
    if n > 2000:
        return pair(partial(select_bandwidth, x, rule), "auto", partial(select_bandwidth, x))
    return pair(partial(select_bandwidth, x, rule), "statsmodels", partial(KDEMultivariate, x, "c" * d, theirs))


def overhead(d, on_grid):
    x, q = million(d)
    q = covering(x, round(2 ** (18 / d)), 0.3) if on_grid else q
    return pair(lambda: KDE(WIDTHS[d]).fit(x).pdf(q), "parzen", partial(fastkde.parzen, x, q, WIDTHS[d]))


def neighbour_overhead():
    x, q = million(2)
    return pair(lambda: KNNDensity(10).fit(x).pdf(q), "knn_density", partial(fastkde.knn_density, x, q, 10))


def reuse(estimator, function):
    x, q = clusters(10**6, 2), clusters(1000, 2, seed=2)
    return pair(partial(estimator.fit(x).pdf, q), function.func.__name__, partial(function, x, q))


def extra(d, method="pdf", kernel="gaussian", bandwidth=None, **options):
    """The samples fill the box from 0 to 6 up to its walls. Both sides fit and evaluate."""
    x, q = (rows % 6 for rows in million(d)) if options else million(d)
    model = partial(KDE, WIDTHS[d] if bandwidth is None else bandwidth, kernel)
    return pair(lambda: getattr(model(**options).fit(x), method)(q), "plain pdf", lambda: model().fit(x).pdf(q))


def adaptive(d):
    x, q, few = clusters(10**5, d), clusters(10**5, d, seed=2), 50
    model = KDE(WIDTHS[d], adaptive=True).fit(x)
    theirs = TreeKDE(bw=WIDTHS[d] * model.factors_).fit(x)
    return pair(partial(model.pdf, q), "KDEpy TreeKDE", partial(theirs.evaluate, q[:few]), len(q) / few)


TILTED = np.array([[0.01, 0.005], [0.005, 0.01]])
DENSITIES = [
    Case("selectors", "auto, 1-D, 1e6", 1, auto_on_a_line),
    Case("selectors", "auto, 2-D, 1e6", 1, auto_on_a_plane),
    *(
        Case("selectors", f"{rule}, {d}-D, {n:,}", 100 * (n == 2000), partial(cross_validation, rule, d, n))
        for n in (2000, 10**6)
        for rule in ("lscv", "mlcv")
        for d in (1, 2)
    ),
    *(
        Case(
            "estimators",
            f"fit and pdf, {d}-D, {'grid' if on_grid else 'points'}",
            1 / 1.1,
            partial(overhead, d, on_grid),
        )
        for d in (1, 2, 3)
        for on_grid in (False, True)
    ),
    Case("estimators", "KNNDensity fit and pdf, 2-D", 1 / 1.1, neighbour_overhead),
    Case("estimators", "KDE again, 1,000 points", 0, partial(reuse, KDE(0.1), partial(fastkde.parzen, bandwidth=0.1))),
    Case("estimators", "KNNDensity again, 1,000 points", 0, partial(reuse, KNNDensity(), partial(fastkde.knn_density))),
    *(Case("estimators", f"bounds, {d}-D", 1 / 2, partial(extra, d, bounds=(0, 6))) for d in (1, 2, 3)),
    Case("estimators", "bounds, 2-D, a full matrix", 1 / 2, partial(extra, 2, bandwidth=TILTED, bounds=(0, 6))),
    *(Case("estimators", f"period, {d}-D", 1 / 2, partial(extra, d, period=6)) for d in (1, 2, 3)),
    *(
        Case("estimators", f"{method}, {d}-D", 1 / 4, partial(extra, d, method))
        for method in ("gradient", "cdf")
        for d in (1, 2, 3)
    ),
    Case("estimators", "cdf, 2-D, a full matrix", 1 / 4, partial(extra, 2, "cdf", bandwidth=TILTED)),
    Case("estimators", "cdf, 1-D, epanechnikov", 1 / 4, partial(extra, 1, "cdf", "epanechnikov")),
    *(Case("estimators", f"adaptive, {d}-D, 1e5 × 1e5", 20, partial(adaptive, d)) for d in (1, 2)),
]
