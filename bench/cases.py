"""The table of cases: each is one call of ours, its peers, and a target."""

import math
from functools import partial

import numpy as np

import fastkde
import peers
from errors import density_error, distance_error
from fastkde.cli.demo import clusters
from fastkde.windows import WINDOWS
from harness import Case, Contest, Entrant

WIDTHS = {1: 0.05, 2: 0.1, 3: 0.15, 4: 0.2}
SKLEARN_STAND_INS = {"biweight": "epanechnikov", "triweight": "epanechnikov", "tricube": "epanechnikov"}


def covering(samples, nodes, margin):
    return fastkde.Grid(*np.linspace(samples.min(0) - margin, samples.max(0) + margin, nodes).T)


def parzen(samples, points, bandwidth, **options):
    checked = {name: value for name, value in options.items() if name in ("kernel", "weights", "log")}
    return Entrant(
        lambda: fastkde.parzen(samples, points, bandwidth, **options),
        density_error(samples, points, bandwidth, **checked),
    )


def on_grid(samples, nodes, deviation, kernel="gaussian"):
    """`deviation` is the window's along each axis, so that all windows smooth alike."""
    window, d = WINDOWS[kernel], samples.shape[1]
    h = deviation / window.deviation(d)
    grid = covering(samples, nodes, 3 * deviation)
    ours = parzen(samples, grid, h, kernel=kernel)
    return Contest(ours, {"KDEpy": Entrant(peers.kdepy(samples, grid, h * window.deviation(1), kernel), ours.error)})


def clustered_grid(d, n, nodes, kernel="gaussian"):
    return on_grid(clusters(n, d), nodes, WIDTHS[d], kernel)


def beside_scipy(d, n, m, rtol):
    samples, points = clusters(n, d), clusters(m, d, seed=2)
    ours = parzen(samples, points, np.atleast_2d(np.cov(samples.T)) * 0.1**2, rtol=rtol)
    return Contest(ours, {"SciPy": Entrant(lambda: peers.scipy_kde(samples, points, 0.1), ours.error)})


def million(d):
    return clusters(10**6, d), clusters(10**6, d, seed=2)


def scattered(d):
    samples, points = million(d)
    ours = parzen(samples, points, WIDTHS[d])
    return Contest(ours, {"FINUFFT": Entrant(lambda: peers.nufft_gauss(samples, points, WIDTHS[d]), ours.error)})


def _correlated(d, h):
    return h * h * (0.5 * np.eye(d) + 0.5) / np.linalg.det(0.5 * np.eye(d) + 0.5) ** (1 / d)


def _both(change):
    return lambda x, q, h, rng: parzen(change(x, rng), change(q, rng), h)


def _with_row(rows, value):
    return np.vstack([rows[1:], np.full((1, rows.shape[1]), value)])


def _curve(rows, rng):
    t = rng.uniform(0, 10, (len(rows), 1))
    return np.hstack([t, 3 * np.sin(t), 3 * np.cos(0.7 * t)])[:, : rows.shape[1]].copy()


def _far_tail(x, q, h, rng):
    middle, span = (x.max(0) + x.min(0)) / 2, np.ptp(x, axis=0)
    return parzen(x, rng.uniform(middle - span, middle + span, q.shape), h, log=True)


OPTIONS = {
    "log=True": lambda x, q, h, rng: parzen(x, q, h, log=True),
    "points=None": lambda x, q, h, rng: parzen(x, None, h),
    "a full matrix": lambda x, q, h, rng: parzen(x, q, _correlated(x.shape[1], h)),
}
AWKWARD = {
    "Cauchy": _both(lambda rows, rng: rng.standard_cauchy(rows.shape)),
    "log-normal": _both(lambda rows, rng: rng.lognormal(size=rows.shape)),
    "one sample at 1e9": _both(lambda rows, rng: _with_row(rows, 1e9)),
    "two tight clusters far apart": _both(lambda rows, rng: 0.1 * rows + 1e6 * rng.integers(2, size=(len(rows), 1))),
    "99% duplicates": _both(lambda rows, rng: np.where(rng.random((len(rows), 1)) < 0.99, 0.5, rows)),
    "sorted rows": _both(lambda rows, rng: rows[np.argsort(rows[:, 0])]),
    "along a curve": _both(_curve),
    "h / 10": lambda x, q, h, rng: parzen(x, q, h / 10),
    "h × 10": lambda x, q, h, rng: parzen(x, q, h * 10),
    "weights over 12 decades": lambda x, q, h, rng: parzen(x, q, h, weights=10 ** rng.uniform(-12, 0, len(x))),
    "float32": _both(lambda rows, rng: rows.astype(np.float32)),
    "Fortran order": _both(lambda rows, rng: np.asfortranarray(rows)),
}


def against_plain(d, variant):
    x, q = million(d)
    plain = Entrant(lambda: fastkde.parzen(x, q, WIDTHS[d]))
    return Contest(variant(x, q, WIDTHS[d], np.random.default_rng(3)), {"the plain call": plain})


def high_dimensions(d, h):
    rng = np.random.default_rng(0)
    samples, points = rng.normal(size=(50_000, d)), rng.normal(size=(10_000, d))
    ours = parzen(samples, points, h)
    return Contest(ours, {"NumPy blocks": Entrant(lambda: peers.numpy_blocks(samples, points, h), ours.error)})


def beside_sklearn(kernel, d):
    samples, points, few = clusters(10**5, d), clusters(10**5, d, seed=2), 1000
    h = WIDTHS[d] / WINDOWS[kernel].deviation(d)
    theirs = SKLEARN_STAND_INS.get(kernel, kernel)

    def fit():
        return peers.sklearn_fit(samples, h, theirs)

    error = density_error(samples, points, h, kernel, among=few) if theirs == kernel != "hypercube" else None
    peer = Entrant(lambda: np.exp(fit().score_samples(points[:few])), error, len(points) / few, fit)
    return Contest(parzen(samples, points, h, kernel=kernel), {"scikit-learn": peer})


def neighbours(samples, points, k, rivals, few=None, method="auto", summary=np.max):
    few = few or len(points)
    error = distance_error(samples, points, k, among=few, summary=summary)
    searches = {"cKDTree": peers.ckdtree, "pykdtree": peers.pykdtree, "FAISS flat": peers.faiss_flat}
    setups = {"cKDTree": partial(peers.ckdtree_build, samples), "FAISS flat": partial(samples.astype, np.float32)}
    entrants = {
        name: Entrant(partial(searches[name], samples, points[:few], k), error, len(points) / few, setups.get(name))
        for name in rivals
    }
    return Contest(Entrant(lambda: fastkde.kth_distance(samples, points, k, method=method), error), entrants)


def clustered_neighbours(d, n, m, k, rivals, few=None):
    return neighbours(clusters(n, d), clusters(m, d, seed=2), k, rivals, few)


def unclustered_neighbours(d):
    rng = np.random.default_rng(0)
    return neighbours(rng.normal(size=(10**5, d)), rng.normal(size=(10**4, d)), 316, ["FAISS flat"])


def manifold():
    """A curved 10-D surface in 64 dimensions."""
    rng = np.random.default_rng(0)
    rows = np.tanh(rng.normal(size=(1_010_000, 10)) @ rng.normal(size=(10, 64)) / math.sqrt(10))
    return neighbours(rows[: 10**6], rows[10**6 :], 1000, ["FAISS flat"], 2500, "approximate", np.median)


CASES = [
    Case("grids", "1-D, 1e7 samples, 4,096 nodes", 3, partial(clustered_grid, 1, 10**7, 4096)),
    Case("grids", "2-D, 1e6, 512²", 8, partial(clustered_grid, 2, 10**6, 512)),
    Case("grids", "3-D, 1e6, 128³", 10, partial(clustered_grid, 3, 10**6, 128)),
    *(
        Case("grids", f"{kernel}, {name}", target, partial(clustered_grid, *sizes, kernel))
        for name, target, sizes in (("1-D, 1e7, 4,096", 2, (1, 10**7, 4096)), ("2-D, 1e6, 512²", 5, (2, 10**6, 512)))
        for kernel in ("hypercube", "epanechnikov")
    ),
    Case("points", "full sum (rtol=0), 2-D, 5e4 × 2e3", 30, partial(beside_scipy, 2, 50_000, 2000, 0)),
    Case("points", "small call, 1-D, 1,000 × 200", 5, partial(beside_scipy, 1, 1000, 200, 1e-6)),
    *(Case("points", f"{d}-D, 1e6 × 1e6", target, partial(scattered, d)) for d, target in ((1, 2), (2, 4), (3, 2))),
    Case("points", "8-D, 5e4 × 1e4, one normal, h = 0.8", 3, partial(high_dimensions, 8, 0.8)),
    Case("points", "32-D, 5e4 × 1e4, one normal, h = 1.5", 2, partial(high_dimensions, 32, 1.5)),
    *(
        Case("options", f"{d}-D, {name}", 1 / 1.5, partial(against_plain, d, variant))
        for d in (1, 2, 3)
        for name, variant in OPTIONS.items()
    ),
    Case("options", "2-D, mostly far tail, log=True", 1 / 10, partial(against_plain, 2, _far_tail)),
    *(
        Case("awkward", f"{d}-D, {name}", 1 / 3, partial(against_plain, d, variant))
        for d in (1, 2, 3)
        for name, variant in AWKWARD.items()
    ),
    *(
        Case("windows", f"{kernel}, {d}-D", 50, partial(beside_sklearn, kernel, d))
        for d in WIDTHS
        for kernel in WINDOWS
    ),
    *(
        Case(
            "neighbours",
            f"k = 1,000, 1e6 × 1e5, {d}-D",
            target,
            partial(clustered_neighbours, d, 10**6, 10**5, 1000, ["cKDTree"], 10**4),
        )
        for d, target in ((1, 60), (2, 30), (3, 20))
    ),
    *(
        Case("neighbours", name, target, partial(clustered_neighbours, *arguments))
        for name, target, arguments in (
            ("k = 10, 1e6 × 1e6, 3-D", 4, (3, 10**6, 10**6, 10, ["cKDTree", "pykdtree"])),
            ("k = 316, 1e5 × 1e4, 8-D", 4, (8, 10**5, 10**4, 316, ["cKDTree", "FAISS flat"])),
            ("k = 316, 1e5 × 1e4, 32-D", 2, (32, 10**5, 10**4, 316, ["FAISS flat"])),
        )
    ),
    Case("neighbours", "k = 316, 1e5 × 1e4, 32-D, one normal", 1, partial(unclustered_neighbours, 32)),
    Case("neighbours", "approximate, k = 1,000, 1e6 × 1e4, 64-D", 10, manifold),
]
