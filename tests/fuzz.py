"""Random calls against the reference: python tests/fuzz.py SECONDS [FIRST_SEED]. It prints each seed that fails."""

import itertools
import sys
import time
import traceback
import warnings

import dask.array as da
import numpy as np
from scipy.special import logsumexp, ndtr

import fastkde
from fastkde import KDE, Grid, KernelRegression, reference
from support import METRICS, ROUNDING, WINDOWS, assert_within, clusters

CHECKED = 12
SHAPES = {
    "clusters": lambda rng, n, d: clusters(n, d, rng.integers(99)),
    "cauchy": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "skewed": lambda rng, n, d: rng.lognormal(size=(n, d)),
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "rounded": lambda rng, n, d: np.round(8 * rng.normal(size=(n, d))) / 4,
    "duplicates": lambda rng, n, d: np.where(rng.random((n, 1)) < 0.95, 0.5, rng.normal(size=(n, d))),
    "far apart": lambda rng, n, d: rng.normal(size=(n, d)) + 10 ** rng.uniform(2, 9) * rng.integers(2, size=(n, 1)),
    "an outlier": lambda rng, n, d: rng.normal(size=(n, d)) + 1e9 * (np.arange(n) == 0)[:, None],
    "a curve": lambda rng, n, d: np.sin(np.sort(rng.random((n, 1)), axis=0) * np.arange(1, 4 * d, 4)),
}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def data(rng, dimensions=(1, 1, 2, 2, 3, 3, 4, 9), most=60_000):
    """Samples, points, and the scale of their bulk."""
    d, n, m = pick(rng, dimensions), int(2 * (most / 2) ** rng.random()), int(most ** rng.random())
    x = SHAPES[pick(rng, list(SHAPES))](rng, n, d)
    q = x[rng.integers(n, size=m)] + pick(rng, (0.01, 0.3, 5)) * rng.normal(size=(m, d))
    scale = pick(rng, (1, 1, 1e-9, 1e9))
    shift = scale * pick(rng, (0, 0, 0, 1e3, -1e9))
    return x * scale + shift, q * scale + shift, scale


def bandwidth(rng, d, scale):
    h = scale * 10 ** rng.uniform(-2, 0.7)
    root = rng.normal(size=(d, d))
    return pick(rng, (h, h * rng.uniform(0.3, 3, d), h * h * (root @ root.T / d + 0.3 * np.eye(d))))


def weights_for(rng, n):
    return pick(
        rng, (None, None, rng.random(n), 10 ** rng.uniform(-12, 0, n), np.r_[1, 1, rng.integers(2, size=n - 2)])
    )


def grid_over(rng, q, scale):
    sizes = max(1, round(len(q) ** (1 / q.shape[1]))) + np.zeros(q.shape[1], int)
    low, high = np.quantile(q, pick(rng, ([0, 1], [0.2, 0.9])), axis=0)
    return Grid(*map(np.linspace, low - 0.37 * scale, high + 0.41 * scale, sizes, strict=True))


def chunked(rng, values):
    cuts = np.sort(rng.integers(len(values) + 1, size=3))
    return da.from_array(values, (tuple(np.diff([0, *cuts, len(values)]).tolist()), *values.shape[1:]))


def queried(rng, x, q, scale):
    """The points to pass, the places in the result to check, and each one's query and samples."""
    points = pick(rng, (q, q, None, grid_over(rng, q, scale)))
    rows = x if points is None else q if points is q else points.nodes()
    places = rng.integers(len(rows), size=CHECKED)
    return points, places, [(rows[[i]], np.arange(len(x)) != i if points is None else slice(None)) for i in places]


def density(rng):
    x, q, scale = data(rng)
    (n, d), kernel = x.shape, pick(rng, ["gaussian"] * 8 + WINDOWS)
    h, w, (points, places, queries) = bandwidth(rng, d, scale), weights_for(rng, n), queried(rng, x, q, scale)
    rtol, log = pick(rng, (1e-2, 1e-4, 1e-6, 1e-6, 1e-9, 1e-12)), rng.random() < 0.5
    method = pick(rng, ["auto", "auto", "tree"] + ["lattice"] * (kernel == "gaussian" and d <= 3))
    options = {"kernel": kernel, "rtol": rtol}
    if (route := rng.random()) < 0.2 and points is not None:
        result = getattr(KDE(h, **options).fit(x, sample_weight=w), "logpdf" if log else "pdf")(points)
    else:
        result = np.asarray(
            fastkde.parzen(
                chunked(rng, x) if route > 0.9 else x, points, h, weights=w, log=log, method=method, **options
            )
        )

    def truth(h):
        weights = np.ones(n) if w is None else w
        return np.concatenate(
            [reference.parzen(x[used], at, h, kernel=kernel, weights=weights[used], log=True) for at, used in queries]
        )

    # Near a compact window's edge the promise allows for rounding, which a slightly other width stands for.
    logs, wider = truth(h), truth(h * (1 + 1e-13))
    with np.errstate(invalid="ignore"):
        allowed = rtol + ROUNDING + np.nan_to_num(np.abs(wider - logs), nan=0, posinf=0)
    floor = reference.parzen(x[:1], x[:1], h, kernel=kernel)[0] / n if isinstance(points, Grid) else 0
    sure = np.isfinite(logs) == np.isfinite(wider)
    if not log:
        logs, allowed = np.exp(logs), allowed * np.exp(logs) + rtol * floor + 1e-307
    assert_within(result.ravel()[places][sure], logs[sure], allowed[sure])


def neighbours(rng):
    x, q, scale = data(rng, (1, 2, 3, 5, 12, 40), most=8000)
    k, metric, (points, places, queries) = (
        int((len(x) - 1) ** rng.random()),
        pick(rng, METRICS),
        queried(rng, x, q, scale),
    )
    given = chunked(rng, x) if rng.random() < 0.15 else x
    options = {"metric": metric, "method": pick(rng, ("auto", "tree", "faiss"))}
    truth = np.concatenate([reference.kth_distance(x[used], at, k, metric=metric) for at, used in queries])
    assert_within(np.asarray(fastkde.kth_distance(given, points, k, **options)).ravel()[places], truth, 8e-15 * truth)
    if len(np.unique(x, axis=0)) > 2 and x.shape[1] < 8:  # Above that, rounding decides which distances tie.
        truth = np.concatenate([reference.knn_density(x[used], at, k, metric=metric, log=True) for at, used in queries])
        assert_within(
            np.asarray(fastkde.knn_density(given, points, k, log=True, **options)).ravel()[places], truth, 1e-10
        )


def folded(rng):
    d, n = pick(rng, (1, 2)), int(2 * 10_000 ** rng.random())
    x, q = rng.beta(*rng.uniform(0.3, 9, 2), (n, d)), rng.beta(0.5, 0.5, (int(20_000 ** rng.random()), d))
    h, kernel, cyclic = bandwidth(rng, d, 0.02), pick(rng, ["gaussian"] * 9 + WINDOWS[2:]), rng.random(d) < 0.5
    options = {"bounds": [None if c else (0, 1) for c in cyclic], "period": [1 if c else None for c in cyclic]}
    w = weights_for(rng, n)
    maps = [
        [(1, k) for k in range(-4, 5)] if c else [(s, k) for s in (1, -1) for k in (-4, -2, 0, 2, 4)] for c in cyclic
    ]
    images = [q[:2] * signs + shifts for signs, shifts in map(np.transpose, itertools.product(*maps))]
    truth = logsumexp([reference.parzen(x, image, h, kernel=kernel, weights=w, log=True) for image in images], axis=0)
    assert_within(KDE(h, kernel, **options).fit(x, sample_weight=w).logpdf(q)[:2], truth, 1e-6)


def cumulative(rng):
    x, q, scale = data(rng, (1, 1, 2), most=8000)
    h, w = scale * 10 ** rng.uniform(-2, 0.5, x.shape[1]), weights_for(rng, len(x))
    model = KDE(h, adaptive=rng.random() < 0.3).fit(x, sample_weight=w)
    widths = h * (1 if model.factors_ is None else model.factors_[:, None])
    z = (q[:CHECKED, None] - model.samples_) / widths
    assert_within(model.cdf(q)[:CHECKED], np.average(ndtr(z).prod(axis=2), 1, model.weights_), 1e-6)
    terms = np.exp(-0.5 * (z**2).sum(axis=2, keepdims=True)) / np.prod(
        widths * (2 * np.pi) ** 0.5, axis=-1, keepdims=True
    )
    slopes, sizes = (np.average(terms * factor / widths, 1, model.weights_) for factor in (-z, 9 + np.abs(z)))
    assert_within(model.gradient(q)[:CHECKED], slopes, 1e-6 * sizes + 1e-280)


def regression(rng):
    x, q, scale = data(rng, (1, 1, 2, 3), most=20_000)
    y, w = rng.normal(size=len(x)), pick(rng, (None, rng.uniform(0.1, 1, len(x))))
    size = pick(rng, ({"bandwidth": bandwidth(rng, x.shape[1], 3 * scale)}, {"span": rng.uniform(0.05, 1)}))
    options = {"kernel": pick(rng, ("gaussian", "gaussian", "tricube", "exponential")), **size}
    degree = pick(rng, (0, 1, 2))
    if (np.ptp(x, axis=0) == 0).any():
        return
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fit = KernelRegression(degree=degree, **options).fit(x, y, w).predict(q)[:3]
    with warnings.catch_warnings(action="ignore"):
        for value, point in zip(fit, q, strict=False):
            try:  # A fit that the reference finds ill-conditioned, or singular, has no one right answer.
                truth, scaled = (
                    reference.local_polynomial((x - point) / unit, y, [0 * point], degree=degree, weights=w, **shrunk)[
                        0
                    ]
                    for unit in (scale, scale / 3)
                    for shrunk in [
                        options
                        | (
                            {"bandwidth": size["bandwidth"] / unit ** max(1, np.ndim(size["bandwidth"]))}
                            if "bandwidth" in size
                            else {}
                        )
                    ]
                )
            except np.linalg.LinAlgError, ValueError:
                continue
            if abs(truth - scaled) < 1e-11 and 1e-15 < abs(truth) < 5 and len(np.unique(x, axis=0)) > 30:
                assert abs(value - truth) < 1e-5, f"{value} for {truth}"


def selection(rng):
    x, _, _ = data(rng, (1, 1, 2, 3, 5), most=3000)
    rule = pick(
        rng, ["auto"] * 4 + ["scott", "lscv", "mlcv"] + ["plugin"] * (x.shape[1] <= 3) + ["sj"] * (x.shape[1] == 1)
    )
    w = weights_for(rng, len(x))
    try:
        chosen = fastkde.select_bandwidth(x, rule, weights=w)
    except ValueError as error:
        assert "no bandwidth can be chosen" in str(error)
        return
    assert np.isfinite(fastkde.parzen(x, x[:3], chosen, weights=w, log=True)).all()


def trial(seed):
    rng = np.random.default_rng(seed)
    pick(rng, [density] * 6 + [neighbours, neighbours, folded, cumulative, regression, selection])(rng)


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    deadline, first = time.monotonic() + float(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(first)):
        start = time.monotonic()
        try:
            trial(seed)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            print(seed, frames[2].name, frames[-1].name, frames[-1].lineno, repr(error)[:140], flush=True)
        if time.monotonic() - start > 20:
            print(seed, f"took {time.monotonic() - start:.0f} s", flush=True)
    print(seed - first + 1, "trials")
