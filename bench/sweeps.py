"""Cases in which the library runs against itself: the planner's choices, growth with size, and the tolerance."""

from functools import partial

import numpy as np

import fastkde
from cases import WIDTHS, covering
from fastkde.cli.demo import clusters
from fastkde.windows import WINDOWS
from harness import Case, Contest, Entrant

SWEPT = 60
MOST_PAIRS = 2e9  # for the direct sum to be worth trying


def _call(samples, points, h, **options):
    return Entrant(partial(fastkde.parzen, samples, points, h, **options))


def against_forced(n, m, d, deviation, kernel, on_grid):
    samples, h = clusters(n, d), deviation / WINDOWS[kernel].deviation(d)
    points = covering(samples, round(m ** (1 / d)), 3 * deviation) if on_grid else clusters(m, d, seed=2)
    methods = ["tree"] * (n * m < 50 * MOST_PAIRS) + ["direct"] * (n * m < MOST_PAIRS)
    methods += ["lattice"] * (kernel == "gaussian" and d <= 3)
    forced = {method: _call(samples, points, h, kernel=kernel, method=method) for method in methods}
    return Contest(_call(samples, points, h, kernel=kernel), forced)


def planner_cases(seed):
    rng = np.random.default_rng(seed)
    for _ in range(SWEPT):
        n, m = int(10 ** rng.uniform(2, 5.7)), int(10 ** rng.uniform(0.5, 5))
        d, deviation = int(rng.choice([1, 1, 2, 2, 3, 3, 5, 12])), float(f"{10 ** rng.uniform(-2, 0.3):.2g}")
        kernel = "gaussian" if rng.random() < 0.6 else str(rng.choice(list(WINDOWS)))
        on_grid = d <= 3 and m > 30 and rng.random() < 0.4
        name = f"{kernel}, {d}-D, {n:,} × {m:,}{' on a grid' * on_grid}, sd {deviation}"
        yield Case("planner", name, 1 / 1.5, partial(against_forced, n, m, d, deviation, kernel, on_grid))


def tenfold(d, function):
    def call(n):
        return partial(function, clusters(n, d), clusters(n, d, seed=2))

    return Contest(Entrant(call(3 * 10**6)), {"a tenth as many, × 13": Entrant(call(3 * 10**5), scale=13)})


def looser(d, n, rtol):
    samples, points, h = clusters(n, d), clusters(n, d, seed=2), WIDTHS.get(d, 0.8)
    return Contest(
        _call(samples, points, h, rtol=rtol), {f"{rtol / 100:.0e}": _call(samples, points, h, rtol=rtol / 100)}
    )


SWEEPS = [
    *planner_cases(seed=1),
    *(
        Case("growth", f"parzen, {d}-D", 1, partial(tenfold, d, partial(fastkde.parzen, bandwidth=WIDTHS[d])))
        for d in (1, 2, 3)
    ),
    *(
        Case("growth", f"kth_distance, {d}-D", 1, partial(tenfold, d, partial(fastkde.kth_distance, k=10)))
        for d in (1, 2, 3)
    ),
    *(
        Case("tolerance", f"{d}-D, {n:,} points, rtol = {rtol:.0e}", 0.9, partial(looser, d, n, rtol))
        for d, n in ((1, 10**6), (2, 10**6), (3, 300_000), (8, 20_000))
        for rtol in (1e-2, 1e-4, 1e-6, 1e-8)
    ),
]
