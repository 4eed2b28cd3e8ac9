"""`KernelRegression`."""

import math
import numbers
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fastkde_kernels.formulas import HYPERCUBE

from ..arrays import Floats, as_floats, in_blocks
from ..bandwidth import whitener
from ..covering import bulk_grid
from ..grid import Grid
from ..inputs import Rows, as_rows, rows_of
from ..regression.diagnostics import best_widths, noise_variance, without_copies
from ..regression.local import MOST_MOMENTS, LocalPolynomial, Targets
from ..selectors import select_leniently
from ..selectors.sample import Sample
from ..windows import Shape, Window, as_window
from .base import label_of
from .supervised import Regressor, on_columns, varying_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNWEIGHED = 1e-12  # the samples' extent, in bandwidths, along a direction that `structure` drops


class KernelRegression(Regressor):
    """At each point x, the value of the polynomial that minimises Σ wᵢ K(x, xᵢ) (yᵢ − polynomial(xᵢ))².

    Parameters
    ----------
    bandwidth : as for `parzen`
        "auto" minimises the leave-one-out error. Any other name is a density rule, applied to X.
    kernel : as for `parzen`
    degree : {0, 1, 2}
        0 is Nadaraya-Watson. A singular local fit drops to a lower degree.
    span : float, optional
        Instead of a bandwidth, the window reaches this share of the samples. Above 1 it reaches √span times as far.
    structure : array-like of shape (d, d), optional
        A positive semidefinite A, which sets r = √((x − xᵢ)ᵀA(x − xᵢ)) / h. The polynomial keeps all variables.

    Attributes
    ----------
    bandwidth_ : h in one dimension or with `structure`, and otherwise H; None with `span`
    """

    def __init__(
        self,
        bandwidth: ArrayLike | str = "auto",
        kernel: str | Shape = "gaussian",
        degree: int = 1,
        span: float | None = None,
        structure: ArrayLike | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.degree = degree
        self.span = span
        self.structure = structure

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """For X of shape (n, d) or (n,), and y of shape (n,) or (n, outputs)."""
        window = as_window(self.kernel)
        every, targets, weights, flat = self._training(X, y, sample_weight)
        columns = varying_columns(every)
        rows = on_columns(every, columns)
        self._check_options(len(columns))
        if self.span is None:
            bandwidth, matrix = self._bandwidth(every, columns, targets, weights, window)
        else:
            bandwidth, matrix = None, self._structured(every, columns, window)
        self._record(X, every)
        self.bandwidth_, self._flat_target = bandwidth, flat
        self._settings: dict[str, Any] = {
            "samples": tuple(rows),
            "targets": tuple(targets),
            "weights": weights,
            "label": label_of(y),
            "columns": columns,
            "kernel": self.kernel,
            "fit": (int(self.degree), matrix, self.span),
        }
        return self

    def _check_options(self, d: int) -> None:
        if not isinstance(self.degree, numbers.Integral) or int(self.degree) not in range(3):
            raise ValueError(f"degree={self.degree!r} is not known; choose 0, 1 or 2.")
        if math.comb(d + 2 * self.degree, d) > MOST_MOMENTS:
            raise ValueError(f"degree={self.degree} in {d} dimensions needs over {MOST_MOMENTS:,} moments; lower it.")
        if self.span is not None and not (isinstance(self.span, numbers.Real) and 0 < float(self.span) < math.inf):
            raise ValueError(f"span={self.span!r} is out of range; pass a positive share of the samples.")
        automatic = isinstance(self.bandwidth, str) and self.bandwidth == "auto"
        if self.span is not None and not automatic:
            raise ValueError("span and bandwidth both set the window's size; pass one of them.")
        if self.structure is not None and not (automatic or isinstance(self.bandwidth, numbers.Real)):
            raise ValueError("structure sets the window's shape, so bandwidth must be a number or 'auto'.")

    def _structured(self, every: Rows, columns: Any, window: Window, width: float | None = None) -> Floats:
        """A root of the structure. It stays invertible, so that the polynomial can use every direction."""
        if self.structure is None:
            return np.eye(len(columns))
        d, structure = len(every.low), as_floats(self.structure, "structure")
        refusal = f"structure must be a symmetric positive semidefinite {d}×{d} matrix that is not all zero."
        if structure.shape != (d, d) or structure.diagonal().min() < 0 or not structure.any():
            raise ValueError(refusal)
        scales = np.sqrt(structure.diagonal())
        extents = np.where(every.high > every.low, every.high - every.low, 1.0)
        scales = np.where(scales > 0, scales, (scales * extents).max() / extents)
        shape = structure / scales / scales[:, None]
        if np.abs(shape - shape.T).max() > 1e-9 or np.linalg.eigvalsh(shape)[0] < -1e-9:
            raise ValueError(refusal)
        values, vectors = np.linalg.eigh(shape[np.ix_(columns, columns)])
        dropped, root = values < 1e-13, vectors.T * scales[columns]
        if window.code == HYPERCUBE and not dropped.any():
            return whitener(np.linalg.inv(structure[np.ix_(columns, columns)]), len(columns), window).matrix
        lengths = np.abs(root) @ extents[columns]
        tiny = _UNWEIGHED * min(lengths.max(), width or math.inf) / lengths
        return np.asarray(root * np.where(dropped, tiny, np.sqrt(np.abs(values)))[:, None])

    def _bandwidth(
        self, every: Rows, columns: Any, targets: Rows, weights: Floats | None, window: Window
    ) -> tuple[Any, Floats]:
        """As the user sees it, and as the map into bandwidths."""
        rows, d = on_columns(every, columns), len(every.low)
        width: Any = self.bandwidth
        if isinstance(width, str) and width == "auto":
            rows, targets, weights = without_copies(rows, targets, weights)
            shares = None if weights is None else weights / weights.sum()
            if self.structure is not None:
                root = self._structured(every, columns, window)
            elif (rows.low < rows.high).all():
                root = np.diag(1 / Sample(rows, shares).scales())
            else:
                root = np.eye(1)
            model = LocalPolynomial(rows, Targets.of(targets, weights), window, self.degree, root)
            factors = best_widths(model, targets.values, per_axis=self.structure is None)
            width = np.ones(d)
            width[columns] = factors / root.diagonal() if self.structure is None else 0
            width = width if self.structure is None else factors[0]
        elif isinstance(width, str):
            width = np.eye(d)
            width[np.ix_(columns, columns)] = select_leniently(self.bandwidth, rows, weights, window)
        matrix = whitener(width, d, window).matrix
        if self.structure is not None:
            return float(width), self._structured(every, columns, window, float(width)) / width
        given = as_floats(width, "bandwidth")
        covariance = given.copy() if given.ndim == 2 else np.diag(np.broadcast_to(given, d) ** 2)
        if len(columns) < d:
            matrix = whitener(covariance[np.ix_(columns, columns)], len(columns), window).matrix
        return (covariance if d > 1 else given.item() ** (0.5 if given.ndim == 2 else 1)), matrix

    @property
    def _model(self) -> LocalPolynomial:
        check_is_fitted(self)
        if "model" not in self._built:
            settings = self._settings
            targets = Targets.of(Rows(*settings["targets"]), settings["weights"])
            self._built["model"] = LocalPolynomial(
                Rows(*settings["samples"]), targets, as_window(settings["kernel"]), *settings["fit"]
            )
        model: LocalPolynomial = self._built["model"]
        return model

    def predict(self, X: ArrayLike | Grid, return_std: bool = False) -> Any:
        """The fit at points or on a `Grid`. It is NaN, with a warning, where a compact window holds no sample.

        `return_std` adds the fit's standard errors, for noise of one variance over each sample's weight.
        """
        points, model = self._queries(X), self._model
        if return_std and "noise" not in self._built:
            self._built["noise"] = noise_variance(model, self._settings["targets"][0])

        def block(which: slice) -> Floats:
            rows = on_columns(rows_of(points, which), self._settings["columns"])
            if (model.samples.low == model.samples.high).all():
                rows = as_rows(np.broadcast_to(model.samples.low, (rows.size, 1)), "X", False)
            fits = model.fit_at(rows, return_std)
            return np.column_stack([fits.values, fits.variances])

        table = in_blocks(points.size, 2**21, block)
        self._warn_of_empty(table)
        values = self._shaped(table[:, :-1].copy(), points)
        if not return_std:
            return values
        return values, self._shaped(np.sqrt(np.maximum(table[:, -1:], 0) * self._built["noise"]), points)

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":  # noqa: UP037 (inspect would evaluate them)
        """In one dimension, draw some of the samples, the fit and its pointwise 95% band."""
        from ..plot import fitted_curve

        samples = self._model.samples
        if self.n_features_in_ > 1:
            raise ValueError("plot draws a fit to one variable; for more, predict on a Grid and draw that.")
        grid = bulk_grid(samples, 400)
        fit, error = self.predict(grid, return_std=True)
        curve = grid.axes[0], fit, error
        return fitted_curve(
            samples.values[:, 0],
            self._settings["targets"][0],
            curve,
            (self._labels[0], self._settings["label"]),
            ax,
            style,
        )
