"""Pictures of estimates. They need Matplotlib, which the `plot` extra installs."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import Floats
from .grid import Grid

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("plotting needs Matplotlib; run `pip install matplotlib`.") from error

MASSES = (0.99, 0.95, 0.75, 0.5, 0.25)


def _cell_masses(grid: Grid, values: Floats) -> Floats:
    masses = values * functools.reduce(np.multiply.outer, [np.gradient(axis) for axis in grid.axes])
    return np.asarray(masses / masses.sum())


def mass_levels(grid: Grid, values: Floats, masses: Sequence[float] = MASSES) -> dict[float, float]:
    """The ascending densities whose contours hold these shares of the mass on the grid, each with its share."""
    order = np.argsort(-values, axis=None)
    held = np.cumsum(_cell_masses(grid, values).ravel()[order])
    levels = values.ravel()[order[np.searchsorted(held[:-1], masses)]]
    return dict(zip(levels.tolist(), masses, strict=True))


def _view(nodes: Floats, shown: Any) -> tuple[float, float]:
    low, high = nodes[shown].min(), nodes[shown].max()
    margin = (high - low) / 8 or np.ptp(nodes)
    return max(nodes[0], low - margin), min(nodes[-1], high + margin)


def density(grid: Grid, values: Floats, labels: Sequence[str], ax: Axes | None, style: dict[str, Any]) -> Axes:
    """The view leaves out tails that are too low to see, unless the axes already hold something."""
    ax = pyplot.gca() if ax is None else ax
    fresh = not ax.has_data()
    ax.set_xlabel(labels[0])
    if len(grid.axes) == 1:
        shown = values >= min(values.max() / 500, *mass_levels(grid, values, [0.95]))
        low, high = _view(grid.axes[0], shown)
        within = (grid.axes[0] >= low) & (grid.axes[0] <= high)
        (line,) = ax.plot(grid.axes[0][within], values[within], **style)
        line.sticky_edges.y.append(0)
        ax.update_datalim([(low, 0)])
        ax.autoscale_view()
        ax.set_ylabel("density")
        return ax
    levels = mass_levels(grid, values)
    if not {"colors", "cmap"} & set(style):
        style = {"colors": pyplot.get_cmap("Blues")(np.linspace(0.15, 0.9, len(levels))), **style}
    bands = ax.contourf(*grid.axes, values.T, **{"levels": [*levels, 2 * values.max()], **style})
    ax.set_ylabel(labels[1])
    shown = values >= min(levels)
    if fresh:
        ax.set(xlim=_view(grid.axes[0], shown.any(axis=1)), ylim=_view(grid.axes[1], shown.any(axis=0)))
    if "levels" not in style:
        names = [f"{mass:.0%}" for mass in levels.values()]
        ax.legend(bands.legend_elements()[0][::-1], names[::-1], title="mass", loc=_emptiest_corner(grid, values, ax))
    return ax


def _emptiest_corner(grid: Grid, values: Floats, ax: Axes) -> Any:
    """Matplotlib's own choice of a place for the legend ignores filled contours."""
    x, y = (
        (axis - low) / (high - low) for axis, (low, high) in zip(grid.axes, (ax.get_xlim(), ax.get_ylim()), strict=True)
    )
    masses = {
        f"{vertical} {side}": _cell_masses(grid, values)[np.ix_(columns, rows)].sum()
        for vertical, rows in (("upper", y > 0.55), ("lower", y < 0.45))
        for side, columns in (("right", x > 0.7), ("left", x < 0.3))
    }
    return min(masses, key=masses.__getitem__)
