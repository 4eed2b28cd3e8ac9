"""The k-th distance on a kd-tree. A packet of queries, one in each lane, walks the tree together.

Only one distance is wanted, not k neighbours. The triangle inequality brackets it from the previous packet's answers,
nodes inside the bracket are counted whole, and only the distances in the bracket are kept and selected from.
Euclidean distances stay squared until the end.
"""

import math
from typing import NamedTuple

from . import formulas
from .formulas import EUCLIDEAN
from .jit import Floats, Ints, inline, kernel, unfused
from .selection import SLACK, keep_below_rank
from .simd import (
    PACKET,
    WIDTH,
    Vector,
    bits_of,
    compress,
    count_of,
    first_lanes,
    fma,
    item,
    load,
    local,
    lowest_bit,
    splat,
    split,
    store,
    sum_of,
    where,
)
from .tree import CHILD, FLAT, MAX_DEPTH, START, STOP, Tree

FEW = 24  # Up to this k, each query simply keeps its k smallest distances in order.
_SWEEP = 4 * WIDTH  # samples in each turn of the inner loop
_RUN = 64
_RUN_SIZE = _RUN * PACKET
_STACK_SIZE = MAX_DEPTH * PACKET

# The rows of a packet's state. Distances below LOW are counted in INSIDE, and those from HIGH on are ignored. FILL
# counts the ones kept in between. In a shell search LOW is the radius, and FILL marks a repeated row on the edge.
_LOW, _HIGH, _INSIDE, _FILL, _BEST = (row * PACKET for row in range(5))
_STATE_SIZE = _BEST + FEW * PACKET

_extend_unfused = unfused(formulas.extend_distance)


class Goal(NamedTuple):
    k: int
    metric: int
    d: int
    lanes: int  # queries in a packet
    room: int  # distances that a query may keep beyond the k that it needs


def goal_for(k: int, metric: int, d: int) -> Goal:
    return Goal(k, metric, d, max(1, min(PACKET, 2**20 // k)), min(k, 2**19) + _SWEEP)


def pool_length(goal: Goal) -> int:
    return goal.k + goal.room + _SWEEP + SLACK


@unfused
def extend(goal: Goal, so_far: Vector, difference: Vector) -> Vector:
    """Under 8 dimensions this rounds as NumPy does, so that both see the same ties."""
    if goal.metric == EUCLIDEAN and goal.d >= 8:
        return fma(difference, difference, so_far)
    return _extend_unfused(goal.metric, so_far, difference)


@inline
def _root(goal: Goal, distance: Vector) -> Vector:
    return math.sqrt(distance) if goal.metric == EUCLIDEAN else distance


@inline
def _to_column(goal: Goal, query: Floats, table: Floats, column: int) -> Vector:
    distance = splat(0.0, PACKET)
    for axis in range(goal.d):
        distance = extend(
            goal, distance, load(query, axis * PACKET, PACKET) - item(table, axis * table.shape[1] + column)
        )
    return distance


@inline
def _nearest_in_box(goal: Goal, query: Floats, boxes: Floats, node: int) -> Vector:
    """Rounding is monotonic, so this and the next bound the computed distances exactly."""
    distance, low = splat(0.0, PACKET), 2 * node * goal.d
    for axis in range(goal.d):
        q = load(query, axis * PACKET, PACKET)
        distance = extend(
            goal, distance, max(max(item(boxes, low + axis) - q, q - item(boxes, low + goal.d + axis)), 0.0)
        )
    return distance


@inline
def _farthest_in_box(goal: Goal, query: Floats, boxes: Floats, node: int) -> Vector:
    distance, low = splat(0.0, PACKET), 2 * node * goal.d
    for axis in range(goal.d):
        q = load(query, axis * PACKET, PACKET)
        distance = extend(goal, distance, max(q - item(boxes, low + axis), item(boxes, low + goal.d + axis) - q))
    return distance


@inline
def _keep_smallest(goal: Goal, table: Floats, start: int, stop: int, query: Floats, state: Floats) -> None:
    """Sift each sample's distances through the sorted lists of all queries at once."""
    closer = local(_RUN_SIZE, 0.0)
    for run in range(start, stop, _RUN):
        kept, high = 0, load(state, _HIGH, PACKET)
        for i in range(run, min(stop, run + _RUN)):
            distance = _to_column(goal, query, table, i)
            store(closer, kept * PACKET, distance)
            kept += bits_of(distance < high) != 0
        for i in range(kept):
            distance = load(closer, i * PACKET, PACKET)
            for at in range(_BEST, _BEST + goal.k * PACKET, PACKET):
                best = load(state, at, PACKET)
                store(state, at, min(best, distance))
                distance = max(best, distance)
        store(state, _HIGH, min(high, load(state, _BEST + (goal.k - 1) * PACKET, PACKET)))


@inline
def _tighten(goal: Goal, lane: int, state: Floats, pools: Floats) -> None:
    """If a query keeps as many distances as it needs, the last of those is a new upper bound."""
    fill, needed = int(state[_FILL + lane]), goal.k - int(state[_INSIDE + lane])
    if fill >= needed:
        state[_HIGH + lane], state[_FILL + lane] = keep_below_rank(pools[lane], fill, needed - 1, pools[goal.lanes])


@inline
def _keep_bracketed(
    goal: Goal, table: Floats, start: int, stop: int, lane: int, query: Floats, state: Floats, pools: Floats
) -> None:
    pool = lane * pools.shape[1]
    for first in range(start, stop, _SWEEP):
        distance = splat(0.0, _SWEEP)
        for axis in range(goal.d):
            difference = load(table, axis * table.shape[1] + first, _SWEEP) - item(query, axis * PACKET + lane)
            distance = extend(goal, distance, difference)
        distance = where(first_lanes(stop - first, _SWEEP), distance, math.inf)
        low, high = item(state, _LOW + lane), item(state, _HIGH + lane)
        if not bits_of(distance < high):
            continue
        inside, fill = state[_INSIDE + lane] + count_of(distance < low), int(item(state, _FILL + lane))
        for part in split(distance, 4):
            within = (part >= low) & (part < high)
            store(pools, pool + fill, compress(part, within))
            fill += count_of(within)
        state[_INSIDE + lane], state[_FILL + lane] = inside, fill
        if fill + inside >= goal.k + goal.room:
            _tighten(goal, lane, state, pools)


@inline
def _survey_shell(goal: Goal, table: Floats, leaf: Ints, live: Vector, query: Floats, state: Floats) -> None:
    """The table's last row marks the repeated samples."""
    radius, beyond = load(state, _LOW, PACKET), load(state, _HIGH, PACKET)
    within, repeated = load(state, _INSIDE, PACKET), load(state, _FILL, PACKET)
    copies = leaf[STOP] - leaf[START] if leaf[CHILD] == FLAT else 1
    for i in range(leaf[START], leaf[STOP], copies):
        distance = where(live, _root(goal, _to_column(goal, query, table, i)), math.inf)
        within = where(distance <= radius, within + copies, within)
        beyond = where(distance > radius, min(distance, beyond), beyond)
        repeated = where(distance == radius, repeated + table[-1, i], repeated)
    store(state, _HIGH, beyond)
    store(state, _INSIDE, within)
    store(state, _FILL, repeated)


@inline
def _walk(goal: Goal, tree: Tree, query: Floats, state: Floats, pools: Floats, shell: bool) -> None:
    """Nearer children first. A lane that is done with a subtree has an infinite gap to all of its nodes."""
    nodes = tree.nodes
    stack, gaps = local(MAX_DEPTH, 0), local(_STACK_SIZE, 0.0)
    stack[0], height = 0, 1
    store(gaps, 0, splat(0.0, PACKET))
    while height:
        height -= 1
        node, gap = stack[height], load(gaps, height * PACKET, PACKET)
        live = (_root(goal, gap) if shell else gap) < load(state, _HIGH, PACKET)
        if not bits_of(live):
            continue
        start, stop, child = nodes[node, START], nodes[node, STOP], nodes[node, CHILD]
        low = load(state, _LOW, PACKET)
        if (shell or stop - start < goal.k) and bits_of(live & (low > 0.0)):
            far = _farthest_in_box(goal, query, tree.boxes, node)
            inside = live & ((_root(goal, far) if shell else far) < low)
            store(state, _INSIDE, load(state, _INSIDE, PACKET) + where(inside, stop - start, 0.0))
            live &= ~inside
            if not bits_of(live):
                continue
        if child > 0:
            first = _nearest_in_box(goal, query, tree.boxes, child)
            second = _nearest_in_box(goal, query, tree.boxes, child + 1)
            second_nearer = sum_of(where(live, second - first, 0.0)) < 0
            stack[height + 1 - second_nearer], stack[height + second_nearer] = child, child + 1
            store(gaps, (height + 1 - second_nearer) * PACKET, where(live, first, math.inf))
            store(gaps, (height + second_nearer) * PACKET, where(live, second, math.inf))
            height += 2
        elif shell:
            _survey_shell(goal, tree.table, nodes[node], live, query, state)
        else:
            if child == FLAT:  # More than k equal samples change nothing.
                stop = min(stop, start + goal.k)
            if goal.k <= FEW:
                _keep_smallest(goal, tree.table, start, stop, query, state)
                continue
            lanes = bits_of(live)
            while lanes:
                _keep_bracketed(goal, tree.table, start, stop, lowest_bit(lanes), query, state, pools)
                lanes &= lanes - 1


@inline
def _begin_packet(goal: Goal, queries: Floats, first: int, count: int, query: Floats, state: Floats) -> None:
    """A spare lane has a HIGH of 0, and so needs no node."""
    for axis in range(goal.d):
        store(query, axis * PACKET, load(queries, axis * queries.shape[1] + first, PACKET))
    store(state, _LOW, splat(0.0, PACKET))
    store(state, _HIGH, where(first_lanes(count, PACKET), math.inf, 0.0))
    store(state, _INSIDE, splat(0.0, PACKET))
    store(state, _FILL, splat(0.0, PACKET))


@inline
def _bracket(goal: Goal, queries: Floats, known: int, stop: int, radii: Floats, query: Floats, state: Floats) -> None:
    """A query's radius differs from that of any query from `known` to `stop` by at most the distance between them."""
    low, high = splat(0.0, PACKET), load(state, _HIGH, PACKET)
    for other in range(known, stop):
        radius, apart = radii[int(queries[-1, other])], _root(goal, _to_column(goal, query, queries, other))
        apart += (apart + radius) * ((goal.d + 8) * 2.0**-51) + 1e-150
        low, high = max(low, radius - apart), min(high, radius + apart)
    store(state, _LOW, low * low if goal.metric == EUCLIDEAN else low)
    store(state, _HIGH, high * high if goal.metric == EUCLIDEAN else high)


@kernel
def kth_in_leaves(
    goal: Goal, tree: Tree, queries: Floats, leaves: Ints, query: Floats, pools: Floats, radii: Floats
) -> None:
    """Answer the queries in `leaves`, rows of their own tree's nodes. The table's last row has their places in `radii`.

    `query` is scratch for d packets, and `pools` has lanes + 2 rows of `pool_length`.
    """
    state = local(_STATE_SIZE, 0.0)
    known = known_stop = 0
    for leaf in range(len(leaves)):
        start, stop, flat = leaves[leaf, START], leaves[leaf, STOP], leaves[leaf, CHILD] == FLAT
        for first in range(start, start + 1 if flat else stop, goal.lanes):
            count = 1 if flat else min(goal.lanes, stop - first)
            _begin_packet(goal, queries, first, count, query, state)
            if goal.k <= FEW:
                for at in range(_BEST, _BEST + goal.k * PACKET, PACKET):
                    store(state, at, splat(math.inf, PACKET))
            else:
                _bracket(goal, queries, known, known_stop, radii, query, state)
            _walk(goal, tree, query, state, pools, False)
            for lane in range(count):
                if goal.k > FEW:
                    _tighten(goal, lane, state, pools)
                radii[int(queries[-1, first + lane])] = _root(goal, state[_HIGH + lane])
            known, known_stop = first, first + count
        for twin in range(start + 1, stop if flat else 0):
            radii[int(queries[-1, twin])] = radii[int(queries[-1, start])]


@kernel
def shells_in_leaves(
    goal: Goal, tree: Tree, queries: Floats, leaves: Ints, query: Floats, radii: Floats, out: Floats
) -> None:
    """For each ball: the samples within it, the next larger distance, and the repeated samples on its edge."""
    state = local(_STATE_SIZE, 0.0)
    for leaf in range(len(leaves)):
        start, stop, flat = leaves[leaf, START], leaves[leaf, STOP], leaves[leaf, CHILD] == FLAT
        for first in range(start, stop, PACKET):
            count = min(PACKET, stop - first)
            if first == start or not flat:
                _begin_packet(goal, queries, first, count, query, state)
                for lane in range(count):
                    state[_LOW + lane] = radii[int(queries[-1, first + lane])]
                _walk(goal, tree, query, state, out, True)
            for lane in range(count):
                i = int(queries[-1, first + lane])
                out[0, i], out[1, i], out[2, i] = state[_INSIDE + lane], state[_HIGH + lane], state[_FILL + lane]
