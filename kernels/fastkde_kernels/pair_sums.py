"""Kernel sums over pairs. A packet of queries, one in each lane, walks the tree of samples together.

A direct sum is the same walk on a tree of one leaf. A packet whose sums come out very small is done again with more
care. Each query then keeps its sums times 2^shift, with the shift near the decay of its nearest sample so far, so that
nothing underflows however far it lies from the data.

With `Extras`, each sample and each query scales the squared distance, and moments are summed too. Without them, that
code is not compiled.
"""

import math
from typing import NamedTuple

from . import formulas
from .exponential import FINE, MEDIUM, exp2
from .formulas import EXPONENTIAL, FIRST_SHIFT, HEADROOM, HYPERCUBE
from .jit import Floats, Ints, inline, kernel, subroutine
from .simd import (
    PACKET,
    Vector,
    bits_of,
    first_lanes,
    item,
    load,
    load_repeated,
    local,
    prefetch,
    splat,
    split,
    store,
    sum_of,
    tile,
    where,
)
from .tree import CHILD, FLAT, MAX_DEPTH, START, STOP, Tree

# How a squared distance is formed: from differences; from differences of two-float coordinates; or as
# |q|² + |x|² − 2q·x, with the squared norms in the row after the coordinates.
PLAIN, TWO_FLOATS, EXPANDED = range(3)

_decay = inline(formulas.decay)
_compact_shape = inline(formulas.compact_shape)
_support_edge = inline(formulas.support_edge)

_STEP = 4  # samples in each turn of the inner loop
_LANES = _STEP * PACKET
_AHEAD = 16
_RUN = 2048  # Sums are taken in runs this long, which bounds their rounding.
_GAP_STACK = MAX_DEPTH * PACKET

# The rows of the work array. Each column of weights has the first five; the packet's own rows follow them.
_RECENT, _TOTAL, _SKIPPED, _TOP_TWIN, _OTHER_TWINS = range(5)
_COLUMN_ROWS = 5
_SHIFT, _EDGE, _QUERY = range(3)


class Recipe(NamedTuple):
    window: int
    d: int
    form: int
    precision: int
    floating: bool  # whether the shift follows the nearest sample, or stays 0
    prune: float  # The skipped terms total at most prune · (sum + floor).
    floor: float
    twin_square: float  # Samples this close are the query's twins, and one of them is left out. Negative for none.


class Recipes(NamedTuple):
    quick: Recipe
    careful: Recipe
    least: float  # the smallest sum for which the quick recipe is good enough


class Extras(NamedTuple):
    """A sample's scale is the row before its weights. A query's is row `query_row`, and its centre follows."""

    moments: (
        Ints  # Each is (parent, axis): an earlier moment, or column −1 − parent, times x − q − centre on that axis.
    )
    parents: int  # Moments from this one on have no children.
    node_scales: Floats  # the smallest scale in each node
    query_row: int
    squared: bool  # whether the terms are squared
    work: Floats  # rows: the queries' scale, their centre, the moments, their latest terms, and the latest offsets


def work_size(d: int, columns: int) -> int:
    return (_COLUMN_ROWS * columns + _QUERY + 2 * d + 1) * PACKET


def extra_work_size(d: int, moments: int) -> int:
    return (1 + (1 + _STEP) * (d + moments)) * PACKET


@inline
def _query_row(query: Floats, row: int) -> Vector:
    return tile(load(query, row * PACKET, PACKET), _STEP)


@inline
def _sample_row(table: Floats, row: int, first: int) -> Vector:
    return load_repeated(table, row * table.shape[1] + first, _STEP, PACKET)


@inline
def _differences(d: int, form: int, axis: int, table: Floats, first: int, query: Floats) -> Vector:
    difference = _query_row(query, axis) - _sample_row(table, axis, first)
    if form == TWO_FLOATS:
        difference += _query_row(query, d + axis) - _sample_row(table, d + axis, first)
    return difference


@inline
def _squared_distances(window: int, d: int, form: int, table: Floats, first: int, query: Floats) -> Vector:
    """From each query to `_STEP` samples. For the hypercube it is the square of the largest difference."""
    if form == EXPANDED:
        square = _query_row(query, d) + _sample_row(table, d, first)
        for axis in range(d):
            prefetch(table, axis * table.shape[1] + first + _AHEAD)  # There are too many rows for the hardware.
            square += _query_row(query, d + 1 + axis) * _sample_row(table, axis, first)
        return square
    difference = _differences(d, form, 0, table, first, query)
    square = difference * difference
    if window == HYPERCUBE:
        for axis in range(1, d):
            difference = _differences(d, form, axis, table, first, query)
            square = max(square, difference * difference)
        return square
    for axis in range(1, d):
        difference = _differences(d, form, axis, table, first, query)
        square += difference * difference
    return square


@subroutine
def _lower_shift(work: Floats, columns: int, nearest: Vector, d: int, extras: Extras | None) -> None:
    at = (_COLUMN_ROWS * columns + _SHIFT) * PACKET
    old = load(work, at, PACKET)
    new = min(math.floor(nearest), old)
    store(work, at, new)
    factor = exp2(new - old, FINE)
    for column in range(columns):
        for row in range(_SKIPPED + 1):
            at = (_COLUMN_ROWS * column + row) * PACKET
            store(work, at, load(work, at, PACKET) * factor)
    if extras is not None:
        for row in range(1 + d, 1 + d + len(extras.moments)):
            store(extras.work, row * PACKET, load(extras.work, row * PACKET, PACKET) * factor)


@subroutine
def _set_twins_aside(work: Floats, columns: int, table: Floats, first: int, twins: int) -> None:
    """Keep the heaviest twin apart from the others, so that a query's own weight can leave without cancellation."""
    for lane in range(_LANES):
        if twins >> lane & 1:
            for column in range(columns):
                weight = table[len(table) - columns + column, first + lane // PACKET]
                top = (_COLUMN_ROWS * column + _TOP_TWIN) * PACKET + lane % PACKET
                work[top + PACKET] += min(work[top], weight)
                work[top] = max(work[top], weight)


@inline
def _add_moments(
    recipe: Recipe, table: Floats, first: int, query: Floats, terms: Vector, columns: int, extras: Extras
) -> None:
    moments, work = extras.moments, extras.work
    latest = (1 + recipe.d + len(moments)) * PACKET
    offsets = latest + len(moments) * _LANES
    for axis in range(recipe.d if len(moments) else 0):
        offset = -_differences(recipe.d, recipe.form, axis, table, first, query) - _query_row(work, 1 + axis)
        store(work, offsets + axis * _LANES, offset)
    factor, held = terms, len(moments)
    for moment in range(len(moments)):
        parent, axis = item(moments, 2 * moment), item(moments, 2 * moment + 1)
        if parent != held and parent < 0:
            factor = terms * _sample_row(table, len(table) - columns - 1 - parent, first)
        elif parent != held:
            factor = load(work, latest + parent * _LANES, _LANES)
        product, held = factor * load(work, offsets + axis * _LANES, _LANES), parent
        if moment < extras.parents:
            store(work, latest + moment * _LANES, product)
        a, b, c, e = split(product, _STEP)
        at = (1 + recipe.d + moment) * PACKET
        store(work, at, load(work, at, PACKET) + ((a + b) + (c + e)))


@subroutine
def _add_samples(
    recipe: Recipe, table: Floats, start: int, stop: int, work: Floats, columns: int, extras: Extras | None
) -> None:
    """Add the terms of samples `start` to `stop` to the recent sums. Weights are the table's last rows."""
    own = work[_COLUMN_ROWS * columns * PACKET :]
    query = own[_QUERY * PACKET :]
    weights = (len(table) - columns) * table.shape[1]
    for first in range(start, stop, _STEP):
        square = _squared_distances(recipe.window, recipe.d, recipe.form, table, first, query)
        if first + _STEP > stop:
            square = where(first_lanes((stop - first) * PACKET, _LANES), square, math.inf)
        if recipe.twin_square >= 0 and bits_of(square <= recipe.twin_square):
            _set_twins_aside(work, columns, table, first, bits_of(square <= recipe.twin_square))
            square = where(square <= recipe.twin_square, math.inf, square)
        if extras is not None:  # The padding's scale is 0, which must not turn infinity into NaN.
            scales = max(_sample_row(table, len(table) - columns - 1, first), 1e-300)
            square = square * scales * _query_row(extras.work, 0)
        if recipe.floating:
            decay = _decay(recipe.window, square)
            a, b, c, e = split(decay, _STEP)
            nearest = min(min(a, b), min(c, e))
            if bits_of(load(own, _SHIFT * PACKET, PACKET) - nearest > HEADROOM):
                _lower_shift(work, columns, nearest, recipe.d, extras)
            terms = exp2(tile(load(own, _SHIFT * PACKET, PACKET), _STEP) - decay, recipe.precision)
        elif recipe.window <= EXPONENTIAL:
            terms = exp2(-_decay(recipe.window, square), recipe.precision)
        else:
            inside = square <= tile(load(own, _EDGE * PACKET, PACKET), _STEP)
            terms = where(inside, _compact_shape(recipe.window, square), 0.0)
        if extras is not None:
            if extras.squared:
                terms = terms * terms
            _add_moments(recipe, table, first, query, terms, columns, extras)
        a, b, c, e = split(terms, _STEP)
        for column in range(columns):
            w = weights + column * table.shape[1] + first
            at = (_COLUMN_ROWS * column + _RECENT) * PACKET
            step = a * item(table, w) + b * item(table, w + 1) + c * item(table, w + 2) + e * item(table, w + 3)
            store(work, at, load(work, at, PACKET) + step)


@inline
def _bank(work: Floats, columns: int) -> None:
    for column in range(columns):
        recent, total = (_COLUMN_ROWS * column + _RECENT) * PACKET, (_COLUMN_ROWS * column + _TOTAL) * PACKET
        store(work, total, load(work, total, PACKET) + load(work, recent, PACKET))
        store(work, recent, splat(0.0, PACKET))


@inline
def _box_gap(recipe: Recipe, boxes: Floats, node: int, query: Floats) -> Vector:
    """A lower bound on the squared distance from each query to the samples in a node."""
    low = 2 * node * boxes.shape[2]
    high = low + boxes.shape[2]
    square = splat(0.0, PACKET)
    for axis in range(recipe.d):
        q = load(query, axis * PACKET, PACKET)
        gap = max(item(boxes, low + axis) - q, q - item(boxes, high + axis))
        if recipe.form == TWO_FLOATS:
            remainder = load(query, (recipe.d + axis) * PACKET, PACKET)
            gap -= max(remainder - item(boxes, low + recipe.d + axis), item(boxes, high + recipe.d + axis) - remainder)
        gap = max(gap, 0.0)
        square = max(square, gap * gap) if recipe.window == HYPERCUBE else square + gap * gap
    return square


@inline
def _skip(recipe: Recipe, gap: Vector, node_weights: Floats, node: int, work: Floats) -> bool:
    """Whether no query needs a node. If so, the most that it could add is charged to each query's allowance."""
    columns = node_weights.shape[1]
    own = _COLUMN_ROWS * columns * PACKET
    if recipe.window > EXPONENTIAL:
        return bits_of(gap <= load(work, own + _EDGE * PACKET, PACKET)) == 0  # type: ignore[no-any-return]
    headroom = load(work, own + _SHIFT * PACKET, PACKET) - _decay(recipe.window, gap)
    if bits_of(headroom > HEADROOM) or bits_of(gap <= recipe.twin_square):
        return False
    largest = exp2(headroom, MEDIUM)
    for column in range(columns):
        at = _COLUMN_ROWS * column * PACKET
        so_far = load(work, at + _RECENT * PACKET, PACKET) + load(work, at + _TOTAL * PACKET, PACKET)
        allowance = (so_far + recipe.floor) * recipe.prune - load(work, at + _SKIPPED * PACKET, PACKET)
        # One node may take an eighth of what is left, so that there is always some for the next.
        if bits_of(largest * (8 * node_weights[node, column]) > allowance):
            return False
    for column in range(columns):
        at = (_COLUMN_ROWS * column + _SKIPPED) * PACKET
        store(work, at, load(work, at, PACKET) + largest * node_weights[node, column])
    return True


@inline
def _walk(recipe: Recipe, tree: Tree, node_weights: Floats, work: Floats, extras: Extras | None) -> None:
    """Visit the nearer child first: the larger a sum is, the more can be skipped."""
    nodes, columns = tree.nodes, node_weights.shape[1]
    query = work[(_COLUMN_ROWS * columns + _QUERY) * PACKET :]
    stack = local(MAX_DEPTH, 0)
    gaps = local(_GAP_STACK, 0.0)
    stack[0], height, unbanked = 0, 1, 0
    store(gaps, 0, splat(0.0, PACKET))
    while height:
        height -= 1
        node = stack[height]
        if node and _skip(recipe, load(gaps, height * PACKET, PACKET), node_weights, node, work):
            continue
        child = nodes[node, CHILD]
        if child > 0:
            first, second = _box_gap(recipe, tree.boxes, child, query), _box_gap(recipe, tree.boxes, child + 1, query)
            if extras is not None:
                first = first * extras.node_scales[child] * load(extras.work, 0, PACKET)
                second = second * extras.node_scales[child + 1] * load(extras.work, 0, PACKET)
            second_nearer = sum_of(second - first) < 0
            stack[height + 1 - second_nearer], stack[height + second_nearer] = child, child + 1
            store(gaps, (height + 1 - second_nearer) * PACKET, first)
            store(gaps, (height + second_nearer) * PACKET, second)
            height += 2
            continue
        start, stop = nodes[node, START], nodes[node, STOP]
        if child == FLAT:
            stop = min(stop, start + 2)
        for run in range(start, stop, _RUN):
            _add_samples(recipe, tree.table, run, min(stop, run + _RUN), work, columns, extras)
            unbanked += min(stop - run, _RUN)
            if unbanked >= _RUN:
                _bank(work, columns)
                unbanked = 0
    _bank(work, columns)


@inline
def _packet_row(queries: Floats, row: int, first: int, count: int) -> Vector:
    """Spare lanes repeat the first query, so that they never keep a node from being skipped."""
    at = row * queries.shape[1] + first
    return where(first_lanes(count, PACKET), load(queries, at, PACKET), item(queries, at))


@inline
def _begin_packet(
    recipe: Recipe, queries: Floats, first: int, count: int, work: Floats, columns: int, extras: Extras | None
) -> None:
    own = _COLUMN_ROWS * columns * PACKET
    for at in range(0, own, PACKET):
        store(work, at, splat(0.0, PACKET))
    size = splat(float(recipe.d), PACKET)
    for row in range(2 * recipe.d if recipe.form == TWO_FLOATS else recipe.d + (recipe.form == EXPANDED)):
        q = _packet_row(queries, row, first, count)
        store(work, own + (_QUERY + row) * PACKET, q)
        if recipe.form == PLAIN:
            size += abs(q)
        elif recipe.form == EXPANDED and row < recipe.d:
            store(work, own + (_QUERY + recipe.d + 1 + row) * PACKET, q * -2.0)
    if extras is not None:
        for row in range(1 + recipe.d):
            store(extras.work, row * PACKET, _packet_row(queries, extras.query_row + row, first, count))
        for row in range(1 + recipe.d, 1 + recipe.d + len(extras.moments)):
            store(extras.work, row * PACKET, splat(0.0, PACKET))
    store(work, own + _EDGE * PACKET, _support_edge(recipe.window, size))
    store(work, own + _SHIFT * PACKET, splat(FIRST_SHIFT if recipe.floating else 0.0, PACKET))


@inline
def _write_query(
    work: Floats, lane: int, queries: Floats, query: int, sums: Floats, shifts: Floats, d: int, extras: Extras | None
) -> None:
    """A query's row number is the last row of its table. When it is also a sample, its own weights come before that."""
    columns, index = sums.shape[1], int(queries[-1, query])
    if extras is not None:
        columns -= len(extras.moments)
    shift = work[(_COLUMN_ROWS * columns + _SHIFT) * PACKET + lane]
    with_twins = False
    for column in range(columns):
        top = (_COLUMN_ROWS * column + _TOP_TWIN) * PACKET + lane
        sums[index, column] = 0.0
        if work[top] > 0:
            sums[index, column] = work[top] - queries[len(queries) - 1 - columns + column, query] + work[top + PACKET]
            with_twins |= sums[index, column] > 0
    if extras is not None:  # The twins lie at the query, and so away from its centre.
        for moment in range(len(extras.moments)):
            parent, axis = extras.moments[moment, 0], extras.moments[moment, 1]
            weight = sums[index, columns + parent if parent >= 0 else -1 - parent]
            sums[index, columns + moment] = -weight * extras.work[(1 + axis) * PACKET + lane]
    factor = 2.0**-shift if with_twins else 1.0
    for column in range(columns):
        sums[index, column] += factor * work[(_COLUMN_ROWS * column + _TOTAL) * PACKET + lane]
    if extras is not None:
        for moment in range(len(extras.moments)):
            sums[index, columns + moment] += factor * extras.work[(1 + d + moment) * PACKET + lane]
    shifts[index] = 0.0 if with_twins else shift


@inline
def _sum_packet(
    recipes: Recipes,
    tree: Tree,
    node_weights: Floats,
    queries: Floats,
    first: int,
    count: int,
    work: Floats,
    extras: Extras | None,
) -> None:
    columns = node_weights.shape[1]
    for attempt in range(2):
        recipe = recipes.careful if attempt else recipes.quick
        _begin_packet(recipe, queries, first, count, work, columns, extras)
        _walk(recipe, tree, node_weights, work, extras)
        too_small = 0
        for column in range(columns):
            too_small |= bits_of(load(work, (_COLUMN_ROWS * column + _TOTAL) * PACKET, PACKET) < recipes.least)
        if not too_small:
            return


@kernel
def sum_leaves(
    recipes: Recipes,
    tree: Tree,
    node_weights: Floats,
    queries: Floats,
    leaves: Ints,
    work: Floats,
    sums: Floats,
    shifts: Floats,
    extras: Extras | None,
) -> None:
    """Evaluate the queries in `leaves`, which are rows of their own tree's nodes. The sum is sums · 2^−shifts."""
    for leaf in range(len(leaves)):
        start, stop, flat = leaves[leaf, START], leaves[leaf, STOP], leaves[leaf, CHILD] == FLAT
        for first in range(start, stop, PACKET):
            count = min(PACKET, stop - first)
            if first == start or not flat or extras is not None:
                _sum_packet(recipes, tree, node_weights, queries, first, count, work, extras)
            for lane in range(count):
                _write_query(work, lane, queries, first + lane, sums, shifts, recipes.quick.d, extras)


@kernel
def weigh_nodes(tree: Tree, node_weights: Floats) -> None:
    """Total the weights in each node, and gather those of a flat leaf into two samples: the heaviest and the rest."""
    table, nodes, columns = tree.table, tree.nodes, node_weights.shape[1]
    for node in range(len(nodes) - 1, -1, -1):
        start, stop, child = nodes[node, START], nodes[node, STOP], nodes[node, CHILD]
        for column in range(columns):
            if child > 0:
                node_weights[node, column] = node_weights[child, column] + node_weights[child + 1, column]
                continue
            weights = table[len(table) - columns + column]
            top = rest = 0.0
            for run in range(start, stop, _RUN):
                recent = 0.0
                for i in range(run, min(stop, run + _RUN)):
                    weight = item(weights, i)
                    recent += top if top < weight else weight
                    top = weight if top < weight else top
                rest += recent
            node_weights[node, column] = top + rest
            if child == FLAT and stop - start > 2:
                weights[start], weights[start + 1] = top, rest
