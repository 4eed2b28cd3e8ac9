"""Errors against the reference, at a few of the queries, in the measure of the accuracy promise."""

import functools

import numpy as np

from fastkde import Grid, reference

CHECKED = 40


def _picked(count):
    return np.random.default_rng(7).choice(count, min(CHECKED, count), replace=False)


def density_error(samples, points, bandwidth, kernel="gaussian", weights=None, log=False, among=None):
    """`among` limits the check to the first so many queries, for a peer that is given no more."""
    on_grid = isinstance(points, Grid)
    which = _picked(among or (points.size if on_grid else len(samples if points is None else points)))

    @functools.cache
    def truth():
        if points is None:
            return np.array(
                [reference.parzen(np.delete(samples, i, 0), samples[[i]], bandwidth, log=True)[0] for i in which]
            )
        nodes = points.nodes(which) if on_grid else points[which]
        return reference.parzen(samples, nodes, bandwidth, kernel=kernel, weights=weights, log=True)

    def error(result):
        values = np.asarray(result).ravel()[which]
        if log:
            finite = np.isfinite(truth())
            return float(np.abs(values[finite] - truth()[finite]).max())
        floor = reference.parzen(samples[:1], samples[:1], bandwidth, kernel=kernel)[0] / len(samples) if on_grid else 0
        return float((np.abs(values - np.exp(truth())) / (np.exp(truth()) + floor + 1e-300)).max())

    return error


def distance_error(samples, points, k, among=None, summary=np.max):
    which = _picked(among or len(points))
    truth = functools.cache(lambda: reference.kth_distance(samples, points[which], k))
    return lambda radii: float(summary(np.abs(np.asarray(radii)[which] - truth()) / np.maximum(truth(), 1e-300)))
