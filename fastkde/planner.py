"""Chooses engines and their parameters. Everything here is a pure function of sizes, window and tolerance.

Costs are in nanoseconds on one core, or on the whole GPU. Only their ratios matter.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from fastkde_kernels.formulas import EUCLIDEAN, EXPONENTIAL, GAUSSIAN, HYPERCUBE
from fastkde_kernels.simd import HAS_AVX512

from .windows import Window

_TINY = 1e5  # No other engine sets up in less.
_FAISS_SETUP = 2e7
_PATCH_SEARCH = 1.5e7
_NARROW = 1 if HAS_AVX512 else 2.5  # how much longer a pair takes in narrower registers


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
    batch: int  # the samples that are sorted and spread at a time

    def visit(self, sizes: Sizes) -> float:
        return self.call + self.look * sizes.d * (sizes.n + sizes.m)

    def setup(self, sizes: Sizes) -> float:
        """What an exact engine spends on the samples, however few the queries."""
        return 16 * self.look * (sizes.d + 1) * sizes.n

    def taps(self, d: int, count: int, nodes: float = 0) -> float:
        """For one point. A lattice that outgrows the cache costs misses, or a sort to avoid them."""
        return self.tap * (float(count) ** d + 4 * d * count + 90 * (nodes > 2**17) + 150 * (nodes > 2**20))

    def clearing(self, nodes: float) -> float:
        """For a lattice to spread on. A large one is fresh memory, filled in slabs that are then added."""
        return self.node * nodes * (4 if nodes > 2**19 else 1)

    def exact(self, sizes: Sizes, queries: float, pairs: float, alone: bool = False) -> float:
        """For some of the queries. Unless they go `alone`, they share the set-up with all others left over."""
        setup = self.visit(sizes) * alone
        if self.walk is None:
            return setup + self.pair * sizes.n * queries
        return setup + self.walk * sizes.d * queries * (0.1 if alone else 1) + self.pair * pairs


CPU = Costs(
    call=3e5, look=0.5, tap=0.075, node=0.8, product=0.025, pair=0.4, walk=100, most_nodes=11 * 2**20, batch=2**21
)
GPU = Costs(
    call=2e6, look=0.02, tap=5e-4, node=0.005, product=1e-3, pair=1.2e-3, walk=None, most_nodes=2**27, batch=2**62
)


def filter_cost(
    costs: Costs, nodes: Sequence[float], spans: Sequence[float], shape: Sequence[int] | None, width: float
) -> tuple[float, float]:
    """The cost of filtering a lattice, and the largest array that it needs but for the result.

    The targets lie over `spans` steps: a grid of `shape`, or else a second lattice. `width` is the filter's, in steps.
    """
    size = largest = math.prod(nodes)
    cost = 0.0
    for count, span, targets in zip(nodes, spans, shape or spans, strict=True):
        largest, lines = max(largest, size), size / count
        size, run = lines * targets, min(count, width + 16 * span / targets)
        cost += size * costs.node + max(lines, 16) * targets * run * costs.product
        cost += 8 * targets * run if shape else 0  # to compute the band
    return cost, largest if shape else max(largest, size)


def pair_nanoseconds(d: int, window: Window, outputs: int = 1) -> float:
    return _NARROW * (0.025 * d + 0.05 * (outputs - 1) + {GAUSSIAN: 0.17, EXPONENTIAL: 0.3}.get(window.code, 0.1))


def sum_leaf_size(n: int, m: int, d: int) -> int:
    """Splitting pays less where queries are few, and where many dimensions leave little to prune."""
    return int(min(max(32 * max(1, d - 2) ** 1.3, 4 * n / m), max(2048, n / 64)))


def neighbour_leaf_size(k: int) -> int:
    return 32 if k < 100 else 64


def neighbour_engine(n: int, m: int, d: int, k: int, metric: int, approximate: bool, visited: float) -> str:
    """`visited` is the share of the samples that a tree cannot prune."""
    if approximate and d > 8 and n > max(2**13, 64 * k) and m > 2**9:  # Otherwise an exact answer comes sooner.
        return "approximate"
    per_axis = (0.06 if d < 64 else 0.11) * _NARROW
    tree = d * (n + m) * math.log2(2 + n / 32) / 2 + visited * n * max(m, 8) * d * per_axis
    pair = 0.08 * d if metric != EUCLIDEAN else 1.6 + 0.02 * d if m * d > 2**16 else 3.5 + 0.05 * d
    flat = _FAISS_SETUP + 2 * d * n + n * max(m, 32) * pair + m * k * (600 + d)
    return "faiss" if flat < tree else "tree"


class GridFacts(NamedTuple):
    """Of a grid that windows can be added straight onto."""

    spans: Sequence[float]  # the nodes that one window covers along each axis
    even_line: bool
    has_floor: bool


class Job(NamedTuple):
    n: int
    m: int
    d: int
    window: Window
    rtol: float
    weighted: bool
    grid: GridFacts | None
    extents: Sequence[float]  # of the samples along each axis, in the window's units
    near: float | None = None  # the share of pairs that lie within the window's reach, if `wants_pilot`
    ahead: bool = False  # Work on the samples alone is kept for later calls, so it does not count.


def direct_cost(n: int, m: int, d: int, window: Window) -> float:
    return n * (3 * (d + 1) + max(m, 32) * pair_nanoseconds(d, window))


def wants_pilot(n: int, m: int, d: int, window: Window) -> bool:
    """Whether to measure `Job.near`, which matters where a lattice competes with the tree."""
    return window.code == GAUSSIAN and 1 < d <= 3 and direct_cost(n, m, d, window) > 40 * _TINY


def wants_spans(job: Job) -> bool:
    """Whether prefix sums are worth trying, for a sum with moments or with a width for each query."""
    return job.d == 1 and job.window.compact and job.rtol >= 1e-10 and job.m > 1000 and job.n * job.m > 2e7


def sum_engine(job: Job, on_gpu: bool, tried: Collection[str] = ()) -> str:
    """The cheapest engine that has not been `tried`."""
    n, m, d, window = job.n, job.m, job.d, job.window
    direct = n * m * GPU.pair if on_gpu else direct_cost(n, m, d, window)
    if direct < _TINY or (job.rtol == 0 and not window.compact):
        return "direct"
    if job.ahead:
        return _engine_ahead(job, tried)
    costs = {"direct": direct} if on_gpu else {"direct": direct, **_cpu_costs(job, direct)}
    if window.code == GAUSSIAN and d <= 3:
        # The lattice plans for itself: it takes one box if that is small, and otherwise looks for the dense parts.
        device = GPU if on_gpu else CPU
        nodes = math.prod(3 * extent + 12 for extent in job.extents)
        boxes = min(nodes * d * (device.node + 40 * device.product), _PATCH_SEARCH)
        costs["lattice"] = (
            2 * device.visit(job)
            + boxes
            + ((n + m) * device.taps(d, 12) if job.grid is None else n * device.taps(d, 8))
        )
        if "lattice" in tried and not on_gpu and job.grid is None and m * 7**d < n / 2 > 2**14:
            costs["nearby"] = 0.0
    return min((name for name in costs if name not in tried), key=costs.__getitem__)


def _engine_ahead(job: Job, tried: Collection[str]) -> str:
    if job.rtol and job.window.code == GAUSSIAN and job.d <= 3 and "lattice" not in tried:
        return "lattice"
    if job.rtol and job.window.code != GAUSSIAN and job.d == 1 and job.m > 300 and "sweep" not in tried:
        return "sweep"
    return "tree"


def _cpu_costs(job: Job, direct: float) -> dict[str, float]:
    n, m, d, window, grid = job.n, job.m, job.d, job.window, job.grid
    build = 1.5e5 + (d + 1) * (n + m) * (9 + 0.6 * math.log2(2 + min(n, m) / 8)) + 30 * d * m
    pair = pair_nanoseconds(d, window)
    span = {GAUSSIAN: 15, EXPONENTIAL: 60}.get(window.code, 4)  # of the extents, which clusters fill only in part
    near = math.prod(span / max(span, extent) for extent in job.extents) if job.near is None else job.near
    visited = min(1, 2 * near + 64 * d / n) * n * m if grid is None else n * math.prod(s + 4 for s in grid.spans)
    costs = {"tree": build + pair * visited}
    if job.rtol == 0:
        return costs
    degree = window.degree or 0
    if d == 1 and window.code != GAUSSIAN:
        costs["sweep"] = 1e5 + n * (24 + 2 * degree + 30 * job.weighted) + m * (50 + 3 * degree)
    if grid is None:
        return costs
    *outer, inner = grid.spans
    costs["scatter"] = 1e5 + 2 * m + n * (6 * d + 1.2 * pair * (inner + 8) * math.prod(span + 1 for span in outer))
    if window.code == HYPERCUBE and (grid.has_floor or not job.weighted):
        costs["boxes"] = 1e5 + (6 * d * m + n * (6 * d + 2**d)) * (1 + 1.5 * job.weighted)
    if window.compact and grid.even_line and 4 <= inner < m and n * 2.0**-46 < job.rtol:
        costs["bins"] = 2e5 + n * (1.5 + degree / 6) + m * (degree + 2) * (30 + 0.3 * inner)
    return costs
