"""What the regressors and the classifiers share."""

import abc
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .. import threads
from ..arrays import Array, Floats, as_floats
from ..grid import Grid
from ..inputs import Rows, as_rows, check_result_fits
from ..sums.weights import for_density
from .base import Estimator


class Supervised(Estimator):
    def _check_target(self, y: Any, count: int | None = None) -> None:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if count is not None and len(y) != count:
            raise ValueError(f"y has {len(y)} rows, but X has {count}; pass one for each.")


class Regressor(MultiOutputMixin, RegressorMixin, Supervised):  # type: ignore[misc]
    def _training(self, X: Any, y: Any, sample_weight: Any) -> tuple[Rows, Rows, Floats | None, bool]:
        """Copies of the rows and the targets that have weight, those weights, and whether `y` is 1-D."""
        self._check_target(y)
        rows, table = self._samples(X, owned=True), self._table(y, "y")
        targets = as_rows(table.astype(np.float64), "y", False)
        self._check_target(targets.values, rows.size)
        rows, weights, _, kept = for_density(rows, sample_weight, False)
        targets = targets if kept is None else as_rows(targets.values[kept], "y", False)
        return rows, targets, None if weights is None else weights[:, 0], table.ndim < 2

    def _shaped(self, values: Floats, points: Rows | Grid) -> Floats:
        return values.reshape(points.shape if self._flat_target else (*points.shape, -1))

    def _warn_of_empty(self, values: Floats) -> None:
        if empty := int(np.isnan(values[:, 0]).sum()):
            message = f"{empty} of {len(values)} points have an empty window, and are NaN; use a wider bandwidth."
            warnings.warn(message, UserWarning, stacklevel=3)


def varying_columns(rows: Rows) -> NDArray[np.int64]:
    """Those that are not constant. If all are, the first."""
    return np.flatnonzero(rows.low < rows.high) if (rows.low < rows.high).any() else np.zeros(1, np.int64)


def on_columns(rows: Rows, columns: NDArray[np.int64]) -> Rows:
    return (
        rows if len(columns) == len(rows.low) else Rows(rows.values[:, columns], rows.low[columns], rows.high[columns])
    )


class Classifier(ClassifierMixin, Supervised, abc.ABC):  # type: ignore[misc]
    """Bayes' rule, on the log-densities that a subclass supplies."""

    classes_: Array
    priors_: Floats

    @abc.abstractmethod
    def _log_densities(self, points: Rows | Grid) -> Floats:
        """A new array of shape (classes, m)."""

    @abc.abstractmethod
    def _covered(self) -> Floats:
        """The lowest and the highest corner of a box that holds all classes."""

    def _classes(self, y: Any, rows: Rows, weights: Any) -> tuple[Rows, Array, NDArray[np.int64], Floats | None]:
        """The rows that have weight, the classes, each row's class, and its weight in the caller's units."""
        self._check_target(y)
        y = column_or_1d(y, warn=True)
        self._check_target(y, rows.size)
        if y.dtype.kind == "f":
            as_floats(y, "y")
        if y.dtype == object and len(set(map(type, y))) > 1:
            raise ValueError("y mixes labels of several types, or has missing ones; drop or convert those rows.")
        if y.dtype.kind not in "iub":
            check_classification_targets(y)
        classes = np.unique(y)
        members = np.searchsorted(classes, y)
        weighted = for_density(rows, weights, False)
        return weighted.samples, classes, members if weighted.kept is None else members[weighted.kept], weighted.given()

    def _log_joint(self, points: Rows | Grid) -> Floats:
        """Where every density is 0, the priors alone remain."""
        check_result_fits(points.size * len(self.classes_))
        joint = self._log_densities(points)
        with np.errstate(divide="ignore"):
            log_priors = np.log(self.priors_)[:, None]

        def weigh(chunk: slice) -> None:
            part = joint[:, chunk]
            part += log_priors
            if part.min() == -np.inf:
                part[:, part.max(axis=0) == -np.inf] = log_priors

        threads.run(weigh, threads.chunks(points.size, 2**15))
        return joint

    def _merits(self, points: Rows | Grid) -> Floats:
        """Of each decision, of shape (classes, m). The greatest is taken."""
        return self._log_joint(points)

    def predict(self, X: ArrayLike | Grid) -> Any:
        """The class at points of shape (m, d), or on a `Grid`."""
        points = self._queries(X)
        return self.classes_.take(greatest(self._merits(points))).reshape(points.shape)

    def predict_proba(self, X: ArrayLike | Grid) -> Floats:
        """P(j | x), with a last axis in the order of `classes_`."""
        points = self._queries(X)
        return normalised(self._log_joint(points), log=False).T.reshape(*points.shape, -1)

    def predict_log_proba(self, X: ArrayLike | Grid) -> Floats:
        """log P(j | x), which stays finite where that underflows."""
        points = self._queries(X)
        return normalised(self._log_joint(points), log=True).T.reshape(*points.shape, -1)


def normalised(logs: Floats, log: bool) -> Floats:
    """In place, each column as shares of its sum, or as their logs."""

    def normalise(chunk: slice) -> None:
        part = logs[:, chunk]
        part -= part.max(axis=0)
        terms = np.exp(part)
        part[:] = part - np.log(terms.sum(axis=0)) if log else terms / terms.sum(axis=0)

    threads.run(normalise, threads.chunks(logs.shape[1], max(256, 2**16 / len(logs))))
    return logs


def greatest(merits: Floats) -> NDArray[np.intp]:
    """`argmax` down each column, which NumPy does slowly."""
    places = np.zeros(merits.shape[1], np.intp)

    def count_before(chunk: slice) -> None:
        top, before = merits[:, chunk].max(axis=0), np.ones(chunk.stop - chunk.start, bool)
        for row in merits[:-1, chunk]:
            before &= row < top
            places[chunk] += before

    threads.run(count_before, threads.chunks(len(places), 2**15))
    return places


def as_priors(priors: Any, totals: Array) -> Floats:
    """Those given, or else the classes' shares of `totals`."""
    if priors is None:
        return np.asarray(totals / totals.sum())
    values = as_floats(priors, "priors")
    if values.shape != totals.shape or values.min() < 0 or abs(values.sum() - 1) > 1e-6:
        raise ValueError(f"priors={priors!r} must be {len(totals)} non-negative numbers with sum 1, in class order.")
    if ((values > 0) & (totals == 0)).any():
        raise ValueError("priors is positive for a class whose samples all weigh 0; make it 0.")
    return np.asarray(values / values.sum())
