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


def _equal_neighbours(values: Array) -> tuple[Array, Array] | None:
    """An order of the rows, and the places in it where a row equals the next. None if all rows differ.

    Sorting by a hash brings equal rows together far sooner than sorting rows.
    """
    on_host = isinstance(values, np.ndarray)
    chunks = threads.chunks(len(values), _CHUNK if on_host else len(values))
    hashes = np.concatenate(threads.run(lambda chunk: _hashes(values[chunk]), chunks))
    ordered = np.sort(hashes)
    places = np.flatnonzero(ordered[1:] == ordered[:-1])
    if not len(places):
        return None
    order = np.argsort(hashes)
    first, second = order[places], order[places + 1]
    equal = np.ones_like(places, bool)
    for column in values.T:
        equal &= column[first].astype(np.float64) == column[second].astype(np.float64)
    return order, places[equal]


def repeated_rows(values: Array) -> Array | None:
    """A mask of the rows that have a twin, or None."""
    if (found := _equal_neighbours(values)) is None:
        return None
    order, places = found
    mask = np.zeros_like(order, bool)
    mask[order[places]] = mask[order[places + 1]] = True
    return mask


def first_of_equal_rows(values: Array) -> Array:
    """For each row, the index of one row that stands for all those equal to it."""
    firsts = np.arange(len(values))
    if (found := _equal_neighbours(values)) is not None:
        order, places = found
        starts = firsts.copy()
        starts[places + 1] = 0
        firsts[order] = order[np.maximum.accumulate(starts)]
    return firsts
