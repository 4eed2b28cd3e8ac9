"""A sum over a domain with walls or periods: the sum at each query, plus the sums at its images."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Array, Floats, to_host
from ..bandwidth import is_diagonal, root_of
from ..domain import MOST_IMAGES, Domain, too_many_images
from ..grid import Grid
from ..inputs import Rows, as_rows
from .dispatch import engine_for, solve
from .problem import Problem

_UNDERFLOW = 1500.0  # in natural logarithms, from any scale


class Images(NamedTuple):
    owners: NDArray[np.int64]  # the query that each is an image of
    points: Floats
    signs: NDArray[np.int8]  # −1 along the axes on which it is mirrored

    def take(self, which: NDArray[np.int64]) -> Images:
        return Images(self.owners[which], self.points.take(which, 0), self.signs.take(which, 0))


def solve_folded(problem: Problem, domain: Domain | None, on_gpu: bool = False) -> Array:
    """As `solve`. A query beyond a wall gets 0.

    First moments must come d to a column, in order. Higher ones must be even along each walled axis.
    """
    if domain is None:
        return solve(problem, "auto", on_gpu)
    if isinstance(problem.points, Grid):
        if not (problem.log or problem.moments) and (sums := _on_grid(problem, domain, on_gpu)) is not None:
            return sums
        return np.asarray(problem.in_blocks(2**20, lambda part: solve_folded(part, domain, on_gpu)))
    points = domain.wrapped(problem.points)
    problem = replace(problem, points=points)
    if (points.low >= domain.low).all() and (points.high <= domain.high).all():
        return _inside(problem, domain, on_gpu)
    inside = np.flatnonzero(((points.values >= domain.low) & (points.values <= domain.high)).all(axis=1))
    result = problem.finish(np.zeros((problem.m, problem.outputs)))
    if len(inside):
        part = replace(problem.at(inside), points=as_rows(points.values[inside], "points", False))
        result[inside] = _inside(part, domain, on_gpu)
    return np.asarray(result)


def _reach(problem: Problem, domain: Domain, depth: Floats | float) -> Floats:
    """In bandwidths: images further from all samples add under a tenth of rtol · e^−depth · the total weight."""
    depth = depth - math.log(0.1 * (problem.rtol or 1e-16)) + 2 * domain.folded.sum()
    widest = 1.0 if problem.sample_widths is None else problem.sample_widths.max()
    return np.asarray(widest * problem.window.reach(problem.d, depth))


def images_near(
    domain: Domain, points: Rows, samples: Rows, root: Floats, reach: Floats, most: float = math.inf
) -> Images | None:
    """The images, but for the points themselves, that may lie within `reach` of a sample. None if over `most`."""
    widths = np.hypot.reduce(root, axis=1, initial=0.0)
    stretch = float(np.linalg.norm(root / widths[:, None], 2))  # how far a correlation shortens a distance
    d, margins = len(widths), reach.max() * widths
    first, last = samples.low - margins, samples.high + margins
    found = Images(np.zeros(0, np.int64), np.zeros((0, d)), np.zeros((0, d), np.int8))
    for axis in np.flatnonzero(domain.folded).tolist():
        parts = [found]
        for pivot, sign, shift in domain.maps(axis, first[axis], last[axis]):
            low, high = sorted(pivot + sign * (end - shift - pivot) for end in (first[axis], last[axis]))
            for source in (None, found):
                x = (points.values if source is None else source.points)[:, axis]
                picked = _between(x, low, high, points.low[axis], points.high[axis])
                if source is None:
                    new = Images(
                        picked,
                        points.values.take(picked, 0).astype(np.float64, copy=False),
                        np.ones((len(picked), d), np.int8),
                    )
                else:
                    new = source.take(picked)
                new.points[:, axis], new.signs[:, axis] = pivot + sign * (new.points[:, axis] - pivot) + shift, sign
                if source is not None or reach.ndim:  # Images of images multiply, so they face the whole distance.
                    settled = np.flatnonzero(~domain.folded | (np.arange(d) <= axis))
                    gaps = (new.points[:, j] - new.points[:, j].clip(samples.low[j], samples.high[j]) for j in settled)
                    squares = sum((gap / widths[j]) ** 2 for j, gap in zip(settled, gaps, strict=True))
                    new = new.take(
                        np.flatnonzero(squares <= (stretch * (reach[new.owners] if reach.ndim else reach)) ** 2)
                    )
                parts.append(new)
            if (most := most - len(parts[-1].owners) - len(parts[-2].owners)) < 0:
                return None
        found = Images._make(np.concatenate(field) for field in zip(*parts, strict=True))
    return found


def _between(x: Floats, low: float, high: float, least: float, greatest: float) -> NDArray[np.int64]:
    """Where low ≤ x ≤ high, given that least ≤ x ≤ greatest."""
    if low > greatest or high < least:
        return np.zeros(0, np.int64)
    low, high = np.float64(low), np.float64(high)  # A bare float would be rounded to the dtype of x.
    return np.flatnonzero(x <= high if low <= least else x >= low if high >= greatest else (x >= low) & (x <= high))


def _inside(problem: Problem, domain: Domain, on_gpu: bool) -> Floats:
    """A lattice that stands square to the walls folds itself, and needs no list of images."""
    _, low, high = problem.samples
    by_images = partial(_by_images, domain=domain, on_gpu=on_gpu)
    square = is_diagonal(problem.matrix) and (low >= domain.low).all() and (high <= domain.high).all()
    narrow = ((domain.high - domain.low) * problem.matrix.diagonal() > 0.1).all()
    if on_gpu or problem.left_out is not None or not (square and narrow) or engine_for(problem, False) != "lattice":
        return by_images(problem)
    from ..lattice import engine, stages

    return np.asarray(engine.solve_folded(replace(problem, floor_share=0.0), stages, by_images, domain))


def _by_images(problem: Problem, domain: Domain, on_gpu: bool) -> Floats:
    """An image needs no more accuracy than its query's whole sum, so all are first summed with a floor."""
    assert isinstance(problem.points, Rows)
    floor = 0.0 if problem.window.compact else 2.0**-6 / problem.n
    unscaled = replace(problem, log_scale=np.zeros(problem.columns), rtol=0.45 * problem.rtol)
    images = _images(problem, domain, _reach(problem, domain, -math.log(floor or 1)))
    if images is None:
        return np.asarray(problem.in_blocks(-(-problem.m // 4), lambda part: _by_images(part, domain, on_gpu)))
    sums = _combined(replace(unscaled, log=False, floor_share=floor), images, on_gpu)[0]
    least = floor * problem.total_weights()[None]
    if floor and len(images.owners):
        least = least * (1 + np.bincount(images.owners).max())
    return np.asarray(problem.finish_or_redo(sums, least, lambda part: _far_out(part, domain, on_gpu)))


def _far_out(problem: Problem, domain: Domain, on_gpu: bool) -> Floats:
    """The sum at a query alone tells how far its images matter."""
    unscaled = replace(problem, log_scale=np.zeros(problem.columns), rtol=0.9 * problem.rtol, log=True, floor_share=0.0)
    alone = to_host(solve(replace(unscaled, moments=()), "auto", on_gpu))
    depth = np.nan_to_num((np.log(problem.total_weights()) - alone).max(axis=1), posinf=_UNDERFLOW)
    images = _images(problem, domain, _reach(problem, domain, depth if problem.log else np.minimum(depth, _UNDERFLOW)))
    if images is None:
        return np.asarray(problem.in_blocks(-(-problem.m // 4), lambda part: _far_out(part, domain, on_gpu)))
    return np.asarray(problem.finish(*_combined(unscaled, images, on_gpu)))


def _images(problem: Problem, domain: Domain, reach: Floats) -> Images | None:
    """None if the queries must be taken in parts."""
    assert isinstance(problem.points, Rows)
    root = root_of(problem.matrix / problem.window.unit)[0]
    most = MOST_IMAGES if problem.m == 1 else max(problem.m, 2 * MOST_IMAGES // (problem.d + problem.outputs))
    images = images_near(domain, problem.points, problem.samples, root, reach, most)
    if images is None and problem.m == 1:
        raise too_many_images()
    return images


def _combined(problem: Problem, images: Images, on_gpu: bool) -> tuple[Floats, Floats | None]:
    """Each query's sums over itself and its images, and their shifts, as `Problem.finish` takes them."""
    assert isinstance(problem.points, Rows)
    m, columns, (values, low, high) = problem.m, problem.columns, problem.points
    everywhere = problem
    if len(images.owners):
        box = as_rows(images.points, "points", False)
        points = Rows(np.concatenate([values, images.points]), np.minimum(low, box.low), np.maximum(high, box.high))
        left_out = None if problem.left_out is None else np.r_[problem.left_out, np.full(len(images.owners), -1)]
        everywhere = replace(problem, points=points, left_out=left_out)
    sums = to_host(solve(everywhere, "auto", on_gpu))
    own = _own_terms(problem, images)
    shifts = None
    if problem.log:
        top = sums[:m, :columns].max(axis=1)
        np.maximum.at(top, images.owners, sums[m:, :columns].max(axis=1))
        shifts = np.where(np.isinf(top), 0.0, np.ceil(-top / math.log(2)))
        # Far enough out, this product rounds by more than exp can take.
        top = np.where(np.abs(shifts) < 2**50, -shifts * math.log(2), top)
        sums[:, :columns] = np.exp(sums[:, :columns] - np.r_[top, top[images.owners]][:, None])
        if own is not None:
            own[:, :columns] = np.exp(own[:, :columns] - top[images.owners, None])
    for terms in (sums,) if own is None else (sums, own):
        for output, moment in enumerate(problem.moments, columns):
            terms[:, output] *= terms[:, moment.column]
    mirrored = sums[m:]
    if own is not None:
        mirrored -= own
        mirrored[mirrored[:, 0] < 10 * problem.rtol * own[:, 0]] = 0  # What is left of the difference is noise.
    if problem.degree == 1:  # These stand for a gradient, which turns with the image.
        root = root_of(problem.matrix)[0]
        for start in range(columns, problem.outputs, problem.d):
            offsets = mirrored[:, start : start + problem.d]
            offsets[:] = (offsets @ problem.matrix * images.signs) @ root
    for output in range(problem.outputs):
        np.add.at(sums[:m, output], images.owners, mirrored[:, output].copy())
    return sums[:m], shifts


def _own_terms(problem: Problem, images: Images) -> Floats | None:
    """What a sample that is left out adds at its own images."""
    if problem.left_out is None or not len(images.owners):
        return None
    assert isinstance(problem.points, Rows) and problem.columns == 1
    offsets = as_rows(images.points - problem.points.values[images.owners], "points", False)
    origin = as_rows(np.zeros((1, problem.d)), "samples", False)
    terms = solve(
        replace(problem, samples=origin, weights=None, points=offsets, left_out=None, rtol=0.0), "auto", False
    )
    weights = problem.own_weights()[images.owners, 0]
    terms[:, 0] = terms[:, 0] + np.log(weights) if problem.log else terms[:, 0] * weights
    return np.asarray(terms)


def _on_grid(problem: Problem, domain: Domain, on_gpu: bool) -> Floats | None:
    """One sum on a grid that has the images of each axis too. None if that grid is too large."""
    assert isinstance(problem.points, Grid)
    reach = _reach(problem, domain, -math.log(problem.floor_share))
    margins = reach * root_of(problem.matrix / problem.window.unit)[1]
    axes, owners, copies = [], [], 1
    for axis, nodes in enumerate(problem.points.axes):
        nodes = domain.fold(axis, nodes) if domain.periodic[axis] else nodes
        inside = np.flatnonzero((nodes >= domain.low[axis]) & (nodes <= domain.high[axis]))
        if not len(inside):
            return np.zeros((problem.m, problem.columns))
        first, last = problem.samples.low[axis] - margins[axis], problem.samples.high[axis] + margins[axis]
        images = [
            pivot + sign * (nodes[inside] - pivot) + shift for pivot, sign, shift in domain.maps(axis, first, last)
        ]
        near = [(image >= first) & (image <= last) for image in images]
        axes.append(np.concatenate([nodes[inside], *(image[kept] for image, kept in zip(images, near, strict=True))]))
        owners.append([inside, *(inside[kept] for kept in near)])
        copies *= int(np.bincount(np.concatenate(owners[-1])).max())
    wider = Grid(*axes)
    if wider.size > max(2 * problem.m, 2**23):
        return None
    sums = to_host(
        solve(
            replace(problem, points=wider, rtol=0.9 * problem.rtol, floor_share=problem.floor_share / copies),
            "auto",
            on_gpu,
        )
    ).reshape(*wider.shape, -1)
    for axis in np.flatnonzero(domain.folded).tolist():
        layers = np.moveaxis(sums, axis, 0)
        total, start = np.zeros_like(layers, shape=(problem.points.shape[axis], *layers.shape[1:])), 0
        for targets in owners[axis]:
            total[targets] += layers[start : start + len(targets)]
            start += len(targets)
        sums = np.moveaxis(total, 0, axis)
    return sums.reshape(problem.m, -1)
