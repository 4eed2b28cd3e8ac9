"""What every neighbour engine offers."""

import abc
import functools
import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from fastkde_kernels.formulas import CHEBYSHEV, EUCLIDEAN, MANHATTAN

from ..arrays import Array
from ..inputs import Rows
from ..tables import Frame
from .repeats import repeated_rows

NORMS = {EUCLIDEAN: 2, MANHATTAN: 1, CHEBYSHEV: math.inf}


class Shell(NamedTuple):
    """What lies at the edge of a ball around each query."""

    within: Array  # how many samples the closed ball holds
    beyond: Array  # the next larger distance, or infinity
    repeated: Array  # whether a repeated row lies on the edge


@dataclass
class Search(abc.ABC):
    """Distances go in and out in the units of `frame`, which differ from the data's by a power of two."""

    samples: Rows
    frame: Frame
    k: int
    metric: int
    queries: int  # how many are to come
    resolves_ties: bool  # whether `shell` will be asked for

    block: ClassVar[int] = 2**21  # the most queries in one call

    @functools.cached_property
    def repeats(self) -> Array | None:
        """A mask of the samples that have a twin, or None if there are none."""
        return repeated_rows(self.samples.values) if self.resolves_ties else None

    @property
    def has_repeats(self) -> bool:
        return self.repeats is not None

    @abc.abstractmethod
    def kth(self, points: Rows) -> Array:
        """The distance from each point to its k-th nearest sample."""

    @abc.abstractmethod
    def shell(self, points: Rows, radii: Array) -> Shell:
        """Look at the balls whose radii `kth` gave."""
