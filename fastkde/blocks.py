"""Samples that come in blocks, from a memory map or from Dask. Work on them is written once, for both."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from . import threads
from .arrays import Floats, as_real
from .inputs import STREAMED_VALUES, Rows, as_rows
from .progress import tracked
from .sums.weights import Weighted, for_density


class Block(NamedTuple):
    place: int  # among the blocks
    values: Any
    weights: Any  # or None

    def rows(self) -> Rows | None:
        """Checked. None if there are none."""
        if self.weights is not None and len(self.weights) != len(self.values):
            raise ValueError("weights and samples have blocks of different lengths; give them the same chunks.")
        return as_rows(self.values, "samples", False) if len(self.values) else None

    def weighted(self) -> Weighted | None:
        """Checked, as for a density. None if no row has weight."""
        rows = self.rows()
        if rows is None or (self.weights is not None and not as_real(self.weights, "weights").any()):
            return None
        return for_density(rows, self.weights, False)


def log_weight(weighted: Weighted) -> float:
    """Of all its rows, in the caller's units."""
    total = weighted.samples.size if weighted.weights is None else weighted.weights.sum()
    return float(math.log(total) + weighted.log_scale[0])


def no_samples() -> ValueError:
    return ValueError("samples is empty, or its weights are all zero; pass at least one point that has weight.")


class Blocks(abc.ABC):
    """Each result, and each argument, may be a promise of a value."""

    d: int

    @abc.abstractmethod
    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments)`."""

    @abc.abstractmethod
    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(block, *arguments)` of every block. The results should be small."""

    @abc.abstractmethod
    def merged(self, merge: Callable[[Any, Any], Any], function: Callable[..., Any], *arguments: Any) -> Any:
        """The same results, merged in pairs."""


class MappedBlocks(Blocks):
    def __init__(self, values: Any, weights: Floats | None) -> None:
        self.d = values.shape[1]
        chunks = threads.chunks(len(values), STREAMED_VALUES / self.d)
        self.blocks = [
            Block(i, values[chunk], None if weights is None else weights[chunk]) for i, chunk in enumerate(chunks)
        ]

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def _batches(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        for batch in tracked(threads.chunks(len(self.blocks), min(8, 2 * threads.count())), "reading"):
            yield from threads.run(lambda block: function(block, *arguments), self.blocks[batch])

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return list(self._batches(function, arguments))

    def merged(self, merge: Callable[[Any, Any], Any], function: Callable[..., Any], *arguments: Any) -> Any:
        return functools.reduce(merge, self._batches(function, arguments))
