"""The other libraries, each set up as favourably as we know how."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import faiss
import finufft
import numpy as np
from KDEpy import FFTKDE
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from scipy.stats import gaussian_kde
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits

CORES = os.cpu_count()


def kdepy(samples, grid, deviation, kernel="gaussian"):
    """Returns a function, since the list of nodes that KDEpy wants is not part of its time. Its `bw` is a 1-D sd."""
    nodes = grid.nodes()
    name, norm = {"gaussian": ("gaussian", 2), "epanechnikov": ("epa", 2), "hypercube": ("box", np.inf)}[kernel]
    return lambda: FFTKDE(kernel=name, bw=deviation, norm=norm).fit(samples).evaluate(nodes)


def scipy_kde(samples, points, factor):
    return gaussian_kde(samples.T, bw_method=factor)(points.T)


def sklearn_fit(samples, h, kernel):
    name = {"triangular": "linear", "hypercube": "tophat"}.get(kernel, kernel)
    cube = kernel == "hypercube"
    metric = "chebyshev" if cube else "euclidean"
    return KernelDensity(bandwidth=h / 2 if cube else h, kernel=name, rtol=1e-6, metric=metric).fit(samples)


def nufft_gauss(samples, points, h):
    """A Gauss transform: type 1, multiply by the Gaussian's spectrum, type 2."""
    n, d = samples.shape
    low = np.array([min(samples[:, j].min(), points[:, j].min()) for j in range(d)])
    period = np.array([max(samples[:, j].max(), points[:, j].max()) for j in range(d)]) - low + 5.3 * h
    modes = [2 * math.ceil(5.3 / h * length / (2 * math.pi)) for length in period]

    def angles(rows):
        return [(rows[:, j] - low[j]) * (2 * math.pi / period[j]) for j in range(d)]

    forward, backward = (getattr(finufft, f"nufft{d}d{kind}") for kind in (1, 2))
    spectrum = forward(*angles(samples), np.ones(n, complex), tuple(modes), eps=1e-6, isign=-1)
    for j, k in enumerate(np.ix_(*(np.arange(-size // 2, size // 2) for size in modes))):
        spectrum *= np.exp(-0.5 * (h * 2 * math.pi * k / period[j]) ** 2) / period[j]
    return backward(*angles(points), spectrum, eps=1e-6, isign=1).real / n


def numpy_blocks(samples, points, h):
    """A matrix product and exp on cache-sized blocks, with a block of queries for each core."""
    n, d = samples.shape
    x = np.column_stack([samples / h, np.ones(n), -0.5 * ((samples / h) ** 2).sum(1)])
    q = np.column_stack([points / h, -0.5 * ((points / h) ** 2).sum(1), np.ones(len(points))])
    tiles = [np.ascontiguousarray(tile.T) for tile in np.array_split(x, n // 500)]

    def block(queries):
        total = np.zeros(len(queries))
        for tile in tiles:
            terms = queries @ tile
            total += np.exp(terms, out=terms).sum(1)
        return total

    with threadpool_limits(1), ThreadPoolExecutor(CORES) as pool:
        sums = np.concatenate(list(pool.map(block, np.array_split(q, len(q) // 128))))
    return sums / n / (2 * math.pi * h * h) ** (d / 2)


def ckdtree_build(samples):
    return cKDTree(samples, balanced_tree=False, compact_nodes=False)


def ckdtree(samples, points, k):
    return ckdtree_build(samples).query(points, [k], workers=-1)[0][:, 0]


def pykdtree(samples, points, k):
    return KDTree(samples).query(points, k)[0][:, -1]


def faiss_flat(samples, points, k):
    return np.sqrt(faiss.knn(points.astype(np.float32), samples.astype(np.float32), k)[0][:, -1])
