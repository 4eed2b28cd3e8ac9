"""Where a lattice lies, and the banded matrices that filter it. Positions are in bandwidths from an origin."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastkde_kernels.simd import PACKET

from ..arrays import Floats
from .taps import Taps

_SPARE = 1e-3  # of a cell at each end, so that rounding puts no point outside


class Box(NamedTuple):
    """A point in cell c of an axis touches nodes c to c + taps − 1."""

    place: Floats  # (d + 3, d): the columns of the map to cells, the origin, the cell there, and the cell counts
    polynomials: Floats
    shape: tuple[int, ...]  # in nodes
    lowest: float = 0.0  # the least value that is gathered

    @classmethod
    def around(cls, origin: Floats, matrix: Floats, low: Floats, high: Floats, step: float, polynomials: Floats) -> Box:
        first = np.floor(low / step - _SPARE)
        cells = np.floor(high / step + _SPARE) - first + 1
        cells[-1] += (8 - cells[-1] - len(polynomials) + 1) % 16  # Rows are an odd number of whole cache lines.
        place = np.vstack([matrix.T / step, origin, -first, cells])
        return cls(
            np.ascontiguousarray(place), polynomials, tuple(int(count) + len(polynomials) - 1 for count in cells)
        )

    @property
    def taps(self) -> int:
        return len(self.polynomials)

    def first_node(self, axis: int) -> float:
        """Its position, in steps."""
        return float(1 - self.taps / 2 - self.place[-2, axis])


class Band(NamedTuple):
    """A filter along one axis. Each block of PACKET targets reads a run of sources, which may overhang the ends."""

    values: Floats  # (blocks, longest run, PACKET); or (1, …) if the blocks are all alike
    starts: NDArray[np.int64]
    counts: NDArray[np.int64]
    sources: int
    targets: int


def band_to_grid(taps: Taps, box: Box, axis: int, positions: Floats, power: int = 0) -> Band:
    """Onto ascending positions."""
    steps = positions / taps.step - box.first_node(axis)
    blocks = np.append(steps, np.full(-len(steps) % PACKET, steps[-1])).reshape(-1, PACKET)
    radius = taps.cutoff / taps.step
    starts = np.clip(np.ceil(blocks[:, 0] - radius), 0, box.shape[axis]).astype(np.int64)
    counts = np.clip(np.floor(blocks[:, -1] + radius) + 1, 0, box.shape[axis]).astype(np.int64) - starts
    sources = starts[:, None] + np.arange(max(1, counts.max()))
    return Band(
        taps.filter((blocks[:, None] - sources[..., None]) * taps.step, power),
        starts,
        counts,
        box.shape[axis],
        len(steps),
    )


def band_to_lattice(taps: Taps, source: Box, target: Box, axis: int, power: int = 0) -> Band:
    radius = math.floor(taps.cutoff / taps.step)
    starts = (
        np.arange(0, target.shape[axis], PACKET) + round(target.first_node(axis) - source.first_node(axis)) - radius
    )
    run = PACKET + 2 * radius
    values = taps.filter((np.arange(PACKET) + radius - np.arange(run)[:, None]) * taps.step, power)
    return Band(values[None], starts, np.full_like(starts, run), source.shape[axis], target.shape[axis])
