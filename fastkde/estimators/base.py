"""What the estimators share: scikit-learn's validation, pickling, and the methods of a density."""

import abc
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .. import threads
from ..arrays import Array, Floats, as_real, is_lazy, is_on_gpu, lazy_array, to_host
from ..domain import walls_of
from ..grid import Grid
from ..inputs import CHUNK_VALUES, Rows, as_points, as_rows
from ..normals import moments_of
from ..sums.weights import for_density

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT_VERSION = 1


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Fitted state is plain arrays and parameters. What is built from it goes in `_built`, which is not pickled."""

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name != "_built"}
        return state | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("_format_version") > FORMAT_VERSION:
            raise ValueError(f"this {type(self).__name__} was pickled by a later fastkde; upgrade to load it.")
        state.pop("_sklearn_version", None)  # Nothing in the state depends on it.
        self.__dict__.update(state, **({"_built": {}} if "n_features_in_" in state else {}))

    def _table(self, X: Any, name: str) -> Array:
        """An array, with the errors that scikit-learn's tools expect."""
        if not (type(X) is np.ndarray and X.dtype.kind in "fiu" and X.size) and not is_on_gpu(X):
            if np.ma.is_masked(X):
                as_real(X, name)
            if not np.isscalar(X):
                X = check_array(X, ensure_2d=False, ensure_all_finite=False, estimator=self, input_name=name)
        return as_real(X, name)

    def _samples(self, X: Any, owned: bool = False) -> Rows:
        """The checked input of `fit`. With `owned` it is a copy, unless it is a memory map."""
        rows = as_rows(self._table(X, "X"), "X", False)
        return rows._replace(values=_copy(rows.values)) if owned and not isinstance(X, np.memmap) else rows

    def _record(self, X: Any, rows: Rows) -> None:
        """Mark the estimator as fitted to `X`. A `fit` that fails before this leaves an earlier one whole."""
        validate_data(self, _header(X, len(rows.low)), skip_check_array=True)
        unnamed = [label_of(X)] * len(rows.low)
        self._labels = [str(label) for label in getattr(self, "feature_names_in_", unnamed)]
        self._built: dict[Any, Any] = {}

    def _points(self, X: Any) -> Array | Grid:
        check_is_fitted(self)
        if isinstance(X, Grid):
            return X
        if X is None:
            raise ValueError("X is None; pass points, or call the functions for leave-one-out values.")
        values = lazy_array(X) if is_lazy(X) else self._table(X, "X")
        if values.ndim < 2 and self.n_features_in_ > 1:
            raise ValueError(
                f"X is 1-D, but the estimator has {self.n_features_in_} features. Reshape your data with "
                "X.reshape(1, -1) if it is one point."
            )
        values = values.reshape(1, 1) if not values.ndim else values[:, None] if values.ndim == 1 else values
        if hasattr(X, "columns") or values.shape[1] != self.n_features_in_:
            validate_data(self, _header(X, values.shape[1]), skip_check_array=True, reset=False)
        return values

    def _queries(self, X: Any) -> Rows | Grid:
        return as_points(self._points(X), self.n_features_in_, False)


def label_of(values: Any) -> str:
    """The name of a series."""
    name = values.name if type(values).__name__ == "Series" else ""
    return name if isinstance(name, str) else ""


def _header(X: Any, d: int) -> Any:
    """What scikit-learn needs for the number and the names of the columns."""
    if not hasattr(X, "columns"):
        return np.empty((1, d))
    return X._meta if is_lazy(X) else X


def _copy(values: Array) -> Array:
    copy = np.empty(values.shape, values.dtype if values.dtype == np.float32 else np.float64)
    threads.run(lambda share: np.copyto(copy[share], values[share]), threads.shares(len(copy), CHUNK_VALUES))
    return copy


def shares_of(weights: Any, rows: Rows) -> tuple[Rows, Floats | None]:
    """The rows that have weight, and their weights with sum 1."""
    weighted = for_density(rows, weights, False)
    return weighted.samples, None if weighted.weights is None else weighted.weights[:, 0] / weighted.weights.sum()


@dataclass
class Pool:
    """The rows of all classes, from which a class with flat data borrows."""

    rows: Rows
    weights: Floats | None
    members: NDArray[np.int64]

    @functools.cached_property
    def variances(self) -> Floats:
        return moments_of(self.rows, self.weights, self.members, int(self.members.max()) + 1).variances


class Density(DensityMixin, Estimator, abc.ABC):  # type: ignore[misc]
    _per_axis: ClassVar[tuple[str, ...]] = ()  # the parameters that may hold a vector or a matrix over the columns

    @abc.abstractmethod
    def fit(self, X: ArrayLike, y: None = None) -> Self: ...

    @abc.abstractmethod
    def _fit_class(self, X: Array, weights: Floats | None, pool: Pool) -> Self:
        """Fit one class of a classifier, however few or flat its rows are."""

    def _on_columns(self, columns: NDArray[np.int64], d: int) -> Self:
        """Cut the parameters down to some of the d columns."""
        for name in self._per_axis if len(columns) < d else ():
            value = getattr(self, name)
            if name == "bounds" and value is not None:
                setattr(self, name, walls_of(value, d).T[columns])
            elif np.shape(value) in ((d,), (d, d)):
                setattr(self, name, np.asarray(value)[np.ix_(*[columns] * np.ndim(value))])
        return self

    @abc.abstractmethod
    def _density(self, points: Array | Grid, log: bool) -> Any: ...

    @abc.abstractmethod
    def grid(self, shape: Any = None) -> Grid:
        """A `Grid` that covers the estimate, with `shape` nodes on every axis or on each."""

    def pdf(self, X: ArrayLike | Grid) -> Any:
        """The density at points of shape (m, d) or (m,), or on a `Grid`."""
        return self._density(self._points(X), log=False)

    def logpdf(self, X: ArrayLike | Grid) -> Any:
        """The log-density, which stays finite where the density underflows."""
        return self._density(self._points(X), log=True)

    def score_samples(self, X: ArrayLike | Grid) -> Any:
        """The same as `logpdf`."""
        return self.logpdf(X)

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-density."""
        if is_lazy(X):
            from ..lazy.sums import weighted_mean

            return weighted_mean(self.logpdf(X), sample_weight)
        rows, shares = shares_of(sample_weight, as_rows(self._points(X), "X", False))
        return float(np.average(to_host(self._density(rows.values, log=True)), weights=shares))

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":  # noqa: UP037 (inspect would evaluate them)
        """Draw a curve in one dimension, or in two the contours that hold set shares of the mass.

        `style` goes to Matplotlib's `plot` or `contourf`.
        """
        check_is_fitted(self)
        if self.n_features_in_ > 2:
            raise ValueError(
                f"plot draws 1 or 2 dimensions, not {self.n_features_in_}; plot a marginal, as in "
                "KDE().fit(X).marginal([0, 1]).plot()."
            )
        from ..plot import density

        grid = self.grid(None if self.n_features_in_ == 1 else 384)
        return density(grid, to_host(self.pdf(grid)), self._labels, ax, style)
