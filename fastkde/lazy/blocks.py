"""Dask arrays as blocks of samples and of queries."""

import copy
import functools
import math
import sys
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.bag as db
import numpy as np
from dask.delayed import Delayed
from dask.utils import funcname

from .. import threads
from ..arrays import as_real, is_lazy, lazy_array
from ..blocks import Block, Blocks
from ..grid import Grid
from ..inputs import Rows, as_points, check_shape

_FAN_IN = 8


def _as_array(value: Any, name: str) -> Any:
    """With its columns in one chunk, if it is Dask's."""
    if not is_lazy(value):
        return as_real(value, name)
    array = lazy_array(value)
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _pieces(array: Any) -> list[Any]:
    return list(array.to_delayed().ravel()) if is_lazy(array) else [dask.delayed(array, pure=False, traverse=False)]


def _block(place: int, values: Any, weights: Any, d: int) -> Block:
    return Block(
        place, as_real(values, "samples").reshape(-1, d), None if weights is None else as_real(weights, "weights")
    )


def _on_own_cores(function: Callable[..., Any], tasks: int, *arguments: Any) -> Any:
    """A distributed worker runs a task for each of its cores. The local schedulers may have cores to spare."""
    on_worker = "distributed" in sys.modules and hasattr(
        sys.modules["distributed"].worker.thread_state, "execution_state"
    )
    with threads.limited(1 if on_worker else max(1, threads.count() // tasks)):
        return function(*arguments)


def _listed(value: Any) -> list[Any]:
    return [value]


class DaskBlocks(Blocks):
    def __init__(self, samples: Any, weights: Any = None) -> None:
        samples = _as_array(samples, "samples")
        self.d = check_shape(samples.shape, "samples")
        self.weight_shape: tuple[int, ...] = ()
        if weights is not None:
            samples, weights = _aligned(samples, _as_array(weights, "weights"))
            self.weight_shape = weights.shape[1:]
        self.sizes = samples.chunks[0] if is_lazy(samples) else (len(samples),)  # NaN where unknown
        masses = [None] * len(self.sizes) if weights is None else _pieces(weights)
        self.blocks = [
            dask.delayed(_block)(place, values, mass, self.d)
            for place, (values, mass) in enumerate(zip(_pieces(samples), masses, strict=True))
        ]

    def holding(self, blocks: list[Any], d: int) -> DaskBlocks:
        """As many other promised blocks."""
        other = copy.copy(self)
        other.blocks, other.d = blocks, d
        return other

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # Dask would take named tuples and data classes apart, looking for promises.
        given = [
            value if isinstance(value, list | Delayed) else dask.delayed(value, traverse=False) for value in arguments
        ]
        key = f"{funcname(function).strip('_')}-{uuid.uuid4().hex}"
        return dask.delayed(functools.partial(_on_own_cores, function, len(self.blocks)))(*given, dask_key_name=key)

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [self.call(function, block, *arguments) for block in self.blocks]

    def merged(self, merge: Callable[[Any, Any], Any], function: Callable[..., Any], *arguments: Any) -> Any:
        return merge_all(merge, self.each(function, *arguments))


def merge_all(merge: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    bag = db.from_delayed([dask.delayed(_listed)(part) for part in parts])
    return bag.fold(merge, split_every=_FAN_IN).to_delayed(optimize_graph=False)


def _aligned(samples: Any, weights: Any) -> tuple[Any, Any]:
    """In the same chunks of rows. Chunks of unknown size must already match."""
    lengths = samples.shape[0], weights.shape[0] if weights.ndim else 0
    if weights.ndim not in (1, 2) or (lengths[0] != lengths[1] and not math.isnan(sum(lengths))):
        raise ValueError(
            f"weights has shape {weights.shape}, but samples has {samples.shape}; pass one weight for each."
        )
    if not (is_lazy(samples) or is_lazy(weights)):
        return samples, weights
    if all(map(math.isnan, lengths)) and samples.numblocks[0] == weights.numblocks[0]:
        return samples, weights
    samples, weights = (
        array.copy().compute_chunk_sizes() if math.isnan(array.shape[0]) else array for array in (samples, weights)
    )
    if len(samples) != len(weights):
        return _aligned(samples, weights)
    rows = (samples if is_lazy(samples) else weights).chunks[0]
    samples, weights = (
        array.rechunk({0: rows}) if is_lazy(array) else da.from_array(array, (rows, *array.shape[1:]), name=False)
        for array in (samples, weights)
    )
    return samples, weights


class Queries(NamedTuple):
    parts: list[Any]  # promises of Rows or of a Grid, or of None for an empty block
    shapes: list[tuple[Any, ...]]  # of their results

    @classmethod
    def of(cls, points: Any, blocks: DaskBlocks, d: int) -> Queries:
        """For leave-one-out they are the samples."""
        if points is None:
            return cls(blocks.each(Block.rows), [(size,) for size in blocks.sizes])
        checked = functools.partial(_checked, d)
        if not is_lazy(points):
            points = checked(points, allow_empty=False)
            return cls([dask.delayed(points, pure=False, traverse=False)], [points.shape])
        points = _as_array(points, "points")
        check_shape(points.shape, "points", d)
        return cls([blocks.call(checked, piece) for piece in _pieces(points)], [(size,) for size in points.chunks[0]])

    def assembled(self, results: list[Any], columns: tuple[int, ...] = ()) -> Any:
        arrays = [
            da.from_delayed(result, shape + columns, np.float64)
            for result, shape in zip(results, self.shapes, strict=True)
        ]
        return da.concatenate(arrays, allow_unknown_chunksizes=True)


def _checked(d: int, points: Any, allow_empty: bool = True) -> Rows | Grid | None:
    if allow_empty and not len(points):
        return None
    return as_points(points, d, False)
