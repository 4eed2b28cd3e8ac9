"""What the internal sum offers beyond the public one: widths, moments and memory."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from fastkde.inputs import as_rows
from fastkde.sums.dispatch import solve
from fastkde.sums.problem import Moment, Problem
from fastkde.windows import WINDOWS
from support import clusters, cpu_only

pytestmark = cpu_only


def problem_for(x, q, h, kernel="gaussian", weights=None, **extras):
    window, columns = WINDOWS[kernel], 1 if weights is None else weights.shape[1]
    rows = as_rows(x, "samples", False), weights, as_rows(q, "points", False)
    return Problem(*rows, window, np.eye(x.shape[1]) * window.unit / h, 1e-8, np.zeros(columns), log=True, **extras)


@pytest.mark.parametrize(
    ("d", "method"),
    [(d, method) for d in (1, 2, 3, 5) for method in ("direct", "tree", "lattice") if d < 5 or method != "lattice"],
)
@pytest.mark.parametrize("leave_out", [False, True])
def test_moments(d, method, leave_out):
    x = np.r_[clusters(600, d).round(1), np.full((1, d), 60.0)]
    q, h = x if leave_out else np.r_[clusters(100, d, seed=2), np.full((1, d), -90.0)], 0.7
    weights = np.random.default_rng(0).uniform(0.1, 1, (len(x), 2))
    moments = Moment(1, (0,)), Moment(0, (0, d - 1)), Moment(0, (d - 1,)), Moment(0, (0, 0, 0, d - 1))
    left_out = np.arange(len(x)) if leave_out else None
    result = solve(problem_for(x, q, h, weights=weights, moments=moments, left_out=left_out), method, False)
    u = (x - q[:, None]) / h
    logs = -0.5 * (u**2).sum(axis=2)[..., None] + np.log(weights)
    if leave_out:
        logs[left_out, left_out] = -np.inf
    totals = logsumexp(logs, axis=1)
    assert result[:, :2] == pytest.approx(totals, abs=1e-8)
    for output, (column, axes) in enumerate(moments, 2):
        shares = np.exp(logs[..., column] - totals[:, 0, None])
        size = (shares * (4 + np.linalg.norm(u, axis=2)) ** len(axes)).sum(axis=1)
        assert (np.abs(result[:, output] - (shares * u[..., list(axes)].prod(axis=2)).sum(axis=1)) < 2e-8 * size).all()


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "tricube"])
@pytest.mark.parametrize("method", ["direct", "tree"])
def test_widths_for_each_sample_and_each_query(kernel, method):
    rng, x, q = np.random.default_rng(0), clusters(3000, 2).round(), clusters(200, 2, seed=2).round()
    sample_widths, query_widths = rng.uniform(1, 9, len(x)), rng.uniform(1, 3, len(q))
    problem = problem_for(x, q, 0.1, kernel, sample_widths=sample_widths, query_widths=query_widths)
    r = np.linalg.norm(x - q[:, None], axis=2) / (0.1 * sample_widths * query_widths[:, None])
    terms = {"gaussian": np.exp(-(r**2) / 2), "exponential": np.exp(-r), "tricube": np.maximum(1 - r**3, 0) ** 3}[
        kernel
    ]
    assert solve(replace(problem, log=False), method, False)[:, 0] == pytest.approx(terms.sum(axis=1), rel=1e-8)
