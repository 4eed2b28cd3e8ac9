"""Starting centres, by scikit-learn's k-means on a subsample."""

import functools
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import ThreadpoolController

from ..arrays import Floats
from ..inputs import Rows
from ..neighbors.repeats import first_of_equal_rows
from ..selectors.sample import Sample

_pools = functools.cache(ThreadpoolController)  # Finding the libraries takes longer than a small fit.


def k_means(rows: Rows, weights: Floats | None, count: int, seed: Any, scales: Floats | float = 1.0) -> Floats:
    """`count` centres, or the distinct rows if there are no more. Distances are measured in units of `scales`."""
    some = Sample(rows, None if weights is None else weights / weights.sum()).thinned(max(2**13, 64 * count))
    values = some.rows.values.astype(np.float64)
    totals = np.bincount(first_of_equal_rows(values), some.weights)
    values, totals = values[np.flatnonzero(totals)], totals[totals > 0]
    order = np.lexsort(values.T)  # The order of the rows then has no effect.
    values, totals = values[order], totals[order]
    if len(values) <= count:
        return np.asarray(values)
    with _pools().limit(limits=1, user_api="openmp"):  # OpenMP's threads would hang a child that is forked later.
        means = KMeans(count, n_init=1, max_iter=30, tol=0, random_state=seed)
        means.fit((values - values[0]) / scales, sample_weight=totals)
    return np.asarray(values[0] + means.cluster_centers_ * scales)
