"""Finds the rows that occur more than once."""

import numpy as np

from .. import threads
from ..arrays import Array

_MIX = np.uint64(0x9E3779B97F4A7C15)
_CHUNK = 2**15


def _hashes(values: Array) -> Array:
    hashes = np.zeros_like(values, np.uint64, shape=len(values))
    for column in values.T:
        hashes ^= (column.astype(np.float64) + 0.0).view(np.uint64)  # Adding 0 turns −0 into 0.
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _MIX
    return hashes


def repeated_rows(values: Array) -> Array | None:
    """A mask of those rows, or None. Sorting by a hash brings equal rows together far sooner than sorting rows."""
    on_host = isinstance(values, np.ndarray)
    chunks = threads.chunks(len(values), _CHUNK if on_host else len(values))
    hashes = np.concatenate(threads.run(lambda chunk: _hashes(values[chunk]), chunks))
    ordered = np.sort(hashes)
    pairs = np.flatnonzero(ordered[1:] == ordered[:-1])
    if not len(pairs):
        return None
    order = np.argsort(hashes)
    first, second = order[pairs], order[pairs + 1]
    equal = np.ones_like(pairs, bool)
    for column in values.T:
        equal &= column[first].astype(np.float64) == column[second].astype(np.float64)
    mask = np.zeros_like(hashes, bool)
    mask[first[equal]] = mask[second[equal]] = True
    return mask
