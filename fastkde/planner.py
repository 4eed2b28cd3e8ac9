"""Chooses engines and their parameters. Everything here is a pure function of sizes, window and tolerance.

Costs are in nanoseconds on one core, or on the whole GPU. Only their ratios matter.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from fastkde_kernels.formulas import EXPONENTIAL, GAUSSIAN

from .windows import Window


class Sizes(Protocol):
    @property
    def n(self) -> int: ...
    @property
    def m(self) -> int: ...
    @property
    def d(self) -> int: ...


class Costs(NamedTuple):
    """What the steps of a Gaussian sum take on one kind of device."""

    call: float  # to set up a patch
    look: float  # at one coordinate of a point, to see whether it lies in a patch
    tap: float  # for each lattice node that a point touches
    node: float  # to allocate and clear one
    product: float  # in a filter
    pair: float  # in an exact engine
    walk: float | None  # for one query to find its neighbours in a tree; None where every pair is summed
    most_nodes: int

    def visit(self, sizes: Sizes) -> float:
        return self.call + self.look * sizes.d * (sizes.n + sizes.m)

    def taps(self, d: int, count: int) -> float:
        return self.tap * (float(count) ** d + 4 * d * count)

    def exact(self, sizes: Sizes, queries: float, pairs: float, alone: bool = False) -> float:
        """For some of the queries. Unless they go `alone`, they share the set-up with all others left over."""
        setup = self.visit(sizes) * alone
        if self.walk is None:
            return setup + self.pair * sizes.n * queries
        return setup + self.walk * sizes.d * queries * (0.1 if alone else 1) + self.pair * pairs


CPU = Costs(call=3e5, look=0.5, tap=0.06, node=0.8, product=0.025, pair=0.4, walk=100, most_nodes=11 * 2**20)
GPU = Costs(call=2e6, look=0.02, tap=5e-4, node=0.005, product=1e-3, pair=1.2e-3, walk=None, most_nodes=2**27)


def filter_cost(
    costs: Costs, nodes: Sequence[float], spans: Sequence[float], targets: Sequence[float], width: float
) -> tuple[float, float]:
    """The cost of filtering a lattice onto `targets` points an axis over `spans` steps, and the largest array needed."""
    size = largest = math.prod(nodes)
    cost = 0.0
    for count, span, target in zip(nodes, spans, targets, strict=True):
        largest = max(largest, size)
        size *= target / count
        cost += size * (costs.node + costs.product * min(count, width + 16 * span / target))
    return cost, max(largest, math.prod(spans) if spans is targets else 0)


def pair_nanoseconds(d: int, window: Window) -> float:
    return 0.025 * d + {GAUSSIAN: 0.17, EXPONENTIAL: 0.3}.get(window.code, 0.1)


def sum_leaf_size(n: int, m: int, d: int) -> int:
    return 32


def sum_engine(n: int, m: int, d: int, window: Window, rtol: float, on_gpu: bool) -> str:
    if window.code == GAUSSIAN and d <= 3 and rtol > 0 and n * m * (GPU if on_gpu else CPU).pair > 3 * (GPU if on_gpu else CPU).call:
        return "lattice"
    return "direct"
