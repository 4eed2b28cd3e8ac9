"""The GPU beside PyTorch, with the data already resident: pytest bench/gpu.py"""

import math
from functools import partial

import cupy
import numpy as np
import pytest
import torch

import fastkde
from errors import density_error, distance_error
from fastkde.cli.demo import clusters
from harness import Case, Contest, Entrant

PEER_QUERIES, PEER_CHUNK = 4096, 512


def on_host(error):
    return lambda result: error(result.cpu().numpy())


def resident(*arrays):
    return [torch.from_numpy(array).cuda() for array in arrays]


def torch_peer(x, q, reduce, error):
    def run():
        result = torch.cat([reduce(torch.cdist(chunk, x)) for chunk in q[:PEER_QUERIES].split(PEER_CHUNK)])
        torch.cuda.synchronize()
        return result

    return Entrant(run, on_host(error), scale=len(q) / PEER_QUERIES)


def direct(d, h, rtol, peer_dtype=None, m=10**6):
    samples, points = clusters(10**6, d), clusters(m, d, seed=2)
    x, q = resident(samples, points)
    error = density_error(samples, points, h, log=True, among=PEER_QUERIES)
    ours = Entrant(lambda: fastkde.parzen(x, q, h, rtol=rtol, method="direct", log=True), on_host(error))
    if peer_dtype is None:
        return Contest(ours, work=len(x) * m)
    scale = math.log(len(x)) + d / 2 * math.log(2 * math.pi * h * h)

    def reduce(r):
        return r.square_().mul_(-0.5 / h**2).logsumexp(1) - scale

    return Contest(
        ours, {f"cdist + logsumexp, {peer_dtype}": torch_peer(x.to(peer_dtype), q.to(peer_dtype), reduce, error)}
    )


def grid(d, n, nodes, h):
    """The samples are a small set many times over in shuffled order, so that the reference can check them."""
    distinct = clusters(10**6, d)
    x = resident(distinct)[0][torch.randperm(n, device="cuda") % len(distinct)]
    axes = fastkde.Grid(*np.linspace(distinct.min(0) - 3 * h, distinct.max(0) + 3 * h, nodes).T)
    return Contest(Entrant(lambda: fastkde.parzen(x, axes, h), on_host(density_error(distinct, axes, h))), work=n)


def scattered(d, h):
    samples, points = clusters(10**6, d), clusters(10**6, d, seed=2)
    x, q = resident(samples, points)
    return Contest(Entrant(lambda: fastkde.parzen(x, q, h), on_host(density_error(samples, points, h))), work=len(q))


def neighbours(d, k, peer_dtype):
    samples, points = clusters(10**6, d), clusters(10**5, d, seed=2)
    x, q = resident(samples, points)
    error = distance_error(samples, points, k, among=PEER_QUERIES)
    peer = torch_peer(x.to(peer_dtype), q.to(peer_dtype), lambda r: r.kthvalue(k, 1).values, error)
    return Contest(
        Entrant(lambda: fastkde.kth_distance(x, q, k), on_host(error)), {f"cdist + kthvalue, {peer_dtype}": peer}
    )


WIDTHS = {1: 0.05, 2: 0.1, 3: 0.15}
CASES = [
    *(
        Case("gpu", f"direct, d = {d}, 1e6 × 1e6, rtol = {rtol} (pairs)", target, partial(direct, d, h, float(rtol)))
        for rtol, target in (("1e-4", 2e12), ("1e-6", 5e11))
        for d, h in WIDTHS.items()
    ),
    Case("gpu", "direct, d = 16, 1e6 × 1e5, rtol = 1e-4", 10, partial(direct, 16, 1.0, 1e-4, torch.float32, 10**5)),
    Case("gpu", "direct, d = 16, 1e6 × 1e5, rtol = 1e-6", 10, partial(direct, 16, 1.0, 1e-6, torch.float64, 10**5)),
    Case("gpu", "2-D grid, 1e8 samples, 1024² (samples)", 1e9, partial(grid, 2, 10**8, 1024, 0.05)),
    Case("gpu", "1-D grid, 1e8 samples, 4,096 (samples)", 0, partial(grid, 1, 10**8, 4096, 0.05)),
    Case("gpu", "3-D grid, 1e8 samples, 256³ (samples)", 0, partial(grid, 3, 10**8, 256, 0.15)),
    *(Case("gpu", f"lattice, d = {d}, 1e6 × 1e6 (points)", 0, partial(scattered, d, h)) for d, h in WIDTHS.items()),
    Case("gpu", "k = 1,000, 1e6 × 1e5, d = 32", 4, partial(neighbours, 32, 1000, torch.float32)),
    Case("gpu", "k = 100,000, 1e6 × 1e5, d = 3", 0, partial(neighbours, 3, 10**5, torch.float32)),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_gpu(case, contest):
    contest(case)
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()
