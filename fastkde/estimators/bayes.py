"""`BayesClassifier`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from ..arrays import Floats, as_floats, to_host
from ..grid import Grid
from ..inputs import Rows
from .base import Density, Pool
from .kde import KDE
from .supervised import Classifier, as_priors, normalised, on_columns, varying_columns


class BayesClassifier(Classifier):
    """Bayes' rule, P(j | x) = πⱼ pⱼ(x) / Σ πₖ pₖ(x), with one density estimate for each class.

    Parameters
    ----------
    density : any of this library's density estimators, optional
        `KDE()` by default. Each class gets a copy.
    priors : array-like of shape (classes,), optional
        By default, the classes' shares of the weight.
    loss : array-like of shape (classes, classes), optional
        `loss[i, j]` is the cost of deciding j when the truth is i. `predict` then takes the least risk.

    Attributes
    ----------
    classes_, priors_ : arrays of shape (classes,)
    densities_ : the fitted estimators, in the same order; None for a class whose samples all weigh 0
    columns_ : the columns that they were fitted to, which are those that are not constant
    """

    def __init__(
        self, density: Density | None = None, priors: ArrayLike | None = None, loss: ArrayLike | None = None
    ) -> None:
        self.density = density
        self.priors = priors
        self.loss = loss

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """For X of shape (n, d) or (n,), and labels of any kind that sorts."""
        template = KDE() if self.density is None else self.density
        if not isinstance(template, Density):
            raise TypeError(f"density={template!r} is not one of fastkde's density estimators, such as KDE().")
        if sample_weight is not None and not has_fit_parameter(template, "sample_weight"):
            raise ValueError(f"sample_weight was given, but {type(template).__name__} takes no weights; drop them.")
        every, classes, members, weights = self._classes(y, self._samples(X), sample_weight)
        totals = np.bincount(members, weights, len(classes))
        priors, loss = (
            as_priors(self.priors, totals),
            None if self.loss is None else as_floats(self.loss, "loss").copy(),
        )
        if loss is not None and loss.shape != (len(classes),) * 2:
            raise ValueError(f"loss has shape {loss.shape}; pass a {len(classes)}×{len(classes)} matrix.")
        columns = varying_columns(every)
        template = clone(template)._on_columns(columns, len(every.low))
        pool = Pool(on_columns(every, columns), weights, members)
        densities = [
            clone(template)._fit_class(pool.rows.values[mine], None if weights is None else weights[mine], pool)
            if len(mine := np.flatnonzero(members == j))
            else None
            for j in range(len(classes))
        ]
        self._record(X, every)
        self.classes_, self.priors_, self.densities_, self.columns_ = classes, priors, densities, columns
        self._loss = loss
        return self

    def _log_densities(self, points: Rows | Grid) -> Floats:
        logs = np.full((len(self.classes_), *points.shape), -np.inf)
        if isinstance(points, Rows):
            queries: Any = on_columns(points, self.columns_)
            shape = list(points.shape)
        else:
            queries = Grid(*(points.axes[column] for column in self.columns_))
            shape = [size if axis in self.columns_ else 1 for axis, size in enumerate(points.shape)]
        for row, density in zip(logs, self.densities_, strict=True):
            if density is not None:
                row[:] = to_host(density._density(queries, log=True)).reshape(shape)
        return logs.reshape(len(logs), -1)

    def _merits(self, points: Rows | Grid) -> Floats:
        joint = self._log_joint(points)
        if self._loss is None:
            return joint
        # Counting each loss from the least for that truth keeps small posteriors from being rounded away.
        return np.asarray((self._loss.min(axis=1) - self._loss.T) @ normalised(joint, log=False))

    def _covered(self) -> Floats:
        ends = np.array([[axis[[0, -1]] for axis in density.grid(64).axes] for density in self.densities_ if density])
        box = np.array([[-1.0], [1.0]]) * np.ones(self.n_features_in_)
        box[:, self.columns_] = ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)
        return np.asarray(box)
