"""Pictures of estimates. They need Matplotlib, which the `plot` extra installs."""

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats
from .grid import Grid
from .inputs import spaced_indices

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.colors import to_rgba_array
    from matplotlib.patches import Patch
except ImportError as error:
    raise ImportError("plotting needs Matplotlib; run `pip install matplotlib`.") from error

MASSES = (0.99, 0.95, 0.75, 0.5, 0.25)
_MOST_DOTS = 2000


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
        ax.legend(
            bands.legend_elements()[0][::-1],
            names[::-1],
            title="mass",
            fontsize="small",
            handlelength=1,
            loc=_emptiest_corner(grid, values, ax),
        )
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


def fitted_curve(
    x: Floats,
    y: Floats,
    curve: tuple[Floats, Floats, Floats],
    labels: Sequence[str],
    ax: Axes | None,
    style: dict[str, Any],
) -> Axes:
    """`curve` holds the nodes, the fit and its standard errors."""
    ax = pyplot.gca() if ax is None else ax
    nodes, fits, errors = curve[0], curve[1].reshape(len(curve[0]), -1), curve[2].reshape(len(curve[0]), -1)
    some = spaced_indices(len(x), _MOST_DOTS)
    some = some[(x[some] >= nodes[0]) & (x[some] <= nodes[-1])]
    for values, fit, error in zip(y[some].T, fits.T, errors.T, strict=True):
        colour = ax.plot(nodes, fit, **style)[0].get_color()
        ax.fill_between(nodes, fit - 1.96 * error, fit + 1.96 * error, color=colour, alpha=0.3, linewidth=0)
        ax.scatter(x[some], values, s=8, color=colour if y.shape[1] > 1 else "0.5", alpha=0.4, linewidths=0, zorder=0)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    return ax


def decision_regions(
    classifier: Any,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    grid: Grid | None = None,
    surfaces: bool = False,
    ax: Any = None,
) -> Axes:
    """Draw a classifier's regions, its boundary and its class densities, in two dimensions.

    Parameters
    ----------
    classifier : a fitted `BayesClassifier` or `GaussianDiscriminant`
    X, y : array-like, optional
        Points to draw too, and their labels. Without `y` they are coloured as the classifier decides.
    grid : Grid, optional
        The nodes to draw on. By default they cover all classes.
    surfaces : bool
        Draw each prior times density as a surface above the regions. `ax` must then be 3-D.
    ax : Matplotlib axes, optional
    """
    if getattr(classifier, "n_features_in_", 0) != 2 or not hasattr(classifier, "_merits"):
        raise ValueError("classifier must be a BayesClassifier or a GaussianDiscriminant, fitted to two variables.")
    if surfaces and ax is not None and ax.name != "3d":
        raise ValueError("surfaces=True needs 3-D axes; make them with projection='3d', or pass none.")
    grid = Grid(*(np.linspace(low, high, 300) for low, high in classifier._covered().T)) if grid is None else grid
    if ax is None:
        ax = pyplot.figure().add_subplot(projection="3d") if surfaces else pyplot.gca()
    merits = np.maximum(classifier._merits(grid), -1e100).reshape(-1, *grid.shape)
    densities = np.exp(classifier._log_densities(grid)).reshape(merits.shape)
    heights = densities * classifier.priors_[:, None, None]
    mesh, colours = np.meshgrid(*grid.axes, indexing="ij"), [f"C{j}" for j in range(len(merits))]
    floor: dict[str, Any] = {"offset": -0.6 * heights.max()} if surfaces else {}
    for j, colour in enumerate(colours):
        lead = np.tanh((merits[j] - np.delete(merits, j, axis=0).max(axis=0, initial=-1e100)) / 20)
        if lead.max() > 0:
            ax.contourf(*mesh, lead, [0, 2], colors=[colour], alpha=0.15, **floor)
        if lead.min() < 0 < lead.max():
            ax.contour(*mesh, lead, [0], colors="black", linewidths=1.2, **floor)
        if densities[j].any():
            levels = list(mass_levels(grid, densities[j], (0.95, 0.75, 0.4)))
            ax.contour(*mesh, densities[j], levels, colors=colour, linewidths=0.8, **floor)
    if surfaces:
        faces = to_rgba_array(colours)[heights.argmax(axis=0)]
        faces[..., 3] = heights.max(axis=0) > heights.max() / 200  # The plain would hide the regions below it.
        ax.plot_surface(*mesh, heights.max(axis=0), facecolors=faces, rcount=100, ccount=100, linewidth=0)
        ax.set(zlim=(floor["offset"], heights.max()), zticks=[])
    if X is not None:
        some = spaced_indices(len(points := np.asarray(X)), _MOST_DOTS)
        members = np.searchsorted(classifier.classes_, np.asarray(classifier.predict(X) if y is None else y)[some])
        ax.scatter(*points[some].T, *floor.values(), c=to_rgba_array(colours)[members], s=9, linewidths=0)
    ax.set(xlabel=classifier._labels[0], ylabel=classifier._labels[1])
    ax.set(xlim=grid.axes[0][[0, -1]], ylim=grid.axes[1][[0, -1]])
    ax.legend(
        [Patch(color=colour, alpha=0.6) for colour in colours], list(map(str, classifier.classes_)), loc="upper left"
    )
    return cast(Axes, ax)
