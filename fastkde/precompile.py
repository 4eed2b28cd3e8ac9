"""Fills Numba's cache with every CPU loop that a call can need."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .grid import Grid
from .inputs import as_rows
from .lattice import stages
from .lattice.layout import Box
from .lattice.taps import COUNTS
from .neighbors.api import knn_density, kth_distance
from .normals import moments_of
from .selectors import select_bandwidth
from .sums.api import parzen
from .sums.dispatch import solve
from .sums.problem import Problem
from .windows import WINDOWS


def steps() -> Iterator[Callable[[], object]]:
    """Small jobs, one or more for each form in which a loop is compiled."""
    rng = np.random.default_rng(0)
    for d in (1, 2, 3):
        samples = rng.normal(size=(64, d))
        rows, grid = as_rows(samples, "samples", False), Grid(*[np.linspace(-2, 2, 32)] * d)
        yield partial(parzen, samples, grid, 1.0, method="lattice")
        yield partial(knn_density, samples.round(), samples, 3)
        for name, window in WINDOWS.items():
            problem = Problem(rows, None, grid, window, np.eye(d), 1e-6, np.zeros(1), floor_share=1 / rows.size)
            engines = ["tree", "scatter"] + ["boxes"] * (name == "hypercube") + ["nearby"] * (name == "gaussian")
            engines += ["bins"] * (d == 1 and window.compact) + ["sweep"] * (d == 1 and name != "gaussian")
            for engine in engines:
                yield partial(solve, problem if engine != "nearby" else replace(problem, points=rows), engine, False)
        for count in COUNTS:
            yield partial(_lattice_stages, samples, count)
    yield partial(select_bandwidth, samples[:, 0])
    yield partial(select_bandwidth, samples)  # Its moments take a form of the pair loop that the sums above do not.
    yield partial(moments_of, rows, None)
    wide = rng.normal(size=(2**13 + 1, 9))
    for method in ("faiss", "approximate"):
        yield partial(kth_distance, wide, wide[:600], 2, method=method)


def _lattice_stages(samples: np.ndarray, taps: int) -> None:
    """A small lattice and a large one, which the stages treat differently."""
    d = samples.shape[1]
    for nodes, copies in ((2**d, 16), (2**23, 1)):
        box = Box.around(np.zeros(d), np.eye(d), np.zeros(d), np.full(d, nodes ** (1 / d)), 1.0, np.eye(taps))
        lattice = stages.spread(np.tile(np.abs(samples), (copies, 1)), None, box)
        stages.gather(lattice, np.abs(samples), box, np.empty(len(samples)))
