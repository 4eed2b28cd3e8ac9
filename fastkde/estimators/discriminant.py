"""`GaussianDiscriminant`."""

import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..arrays import Floats, as_floats
from ..grid import Grid
from ..inputs import Rows, as_rows, check_choice
from ..normals import Normals, constrained, moments_of, shrunk
from ..surface import Surface, surface_between
from .parametric import as_covariance
from .supervised import Classifier, as_priors


class GaussianDiscriminant(Classifier):
    """Bayes' rule with a maximum-likelihood normal for each class.

    Parameters
    ----------
    covariance_type : {"full", "tied", "spherical"}
        Each class has its own Σᵢ; all share one Σ; or all share one σ²I.
    priors : array-like of shape (classes,), optional
        By default, the classes' shares of the weight.

    Attributes
    ----------
    classes_, priors_ : arrays of shape (classes,)
    means_ : array of shape (classes, d)
    covariances_ : array of shape (classes, d, d)
    """

    def __init__(self, covariance_type: str = "full", priors: ArrayLike | None = None) -> None:
        self.covariance_type = covariance_type
        self.priors = priors

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """For X of shape (n, d) or (n,), and labels of any kind that sorts."""
        check_choice(self.covariance_type, "covariance_type", ("full", "tied", "spherical"))
        rows, classes, members, weights = self._classes(y, self._samples(X), sample_weight)
        moments = moments_of(rows, weights, members, len(classes))
        priors, variances = as_priors(self.priors, moments.totals), moments.variances
        if self.covariance_type != "full":
            moments = moments._replace(covariances=constrained(moments, "tied"))
        if self.covariance_type == "spherical":
            covariances, variances = constrained(moments, "spherical"), np.full_like(variances, variances.mean())
        else:  # A constant column gets one variance in all classes, and so decides nothing.
            covariances = moments.covariances + np.diag(variances * (rows.low == rows.high))
        self._record(X, rows)
        self.classes_, self.priors_, self.means_ = classes, priors, moments.means
        self.covariances_ = np.array([shrunk(covariance, variances) for covariance in covariances])
        return self

    @classmethod
    def from_parameters(cls, means: ArrayLike, covariances: Any, priors: ArrayLike | None = None) -> Self:
        """A fitted classifier of the classes 0, 1, …, with equal priors by default.

        `covariances` is one number or (d, d) matrix for all classes, or a sequence with one for each.
        """
        rows = as_rows(as_floats(means, "means").copy(), "means", False)
        count, d = rows.values.shape
        listed = bool(np.iterable(covariances)) and not (
            len(covariances) == d and all(np.shape(row) == (d,) for row in covariances)
        )
        if listed and len(covariances) != count:
            raise ValueError(f"covariances has {len(covariances)} entries; pass one for all classes, or {count}.")
        model = cls(priors=priors)
        model.covariances_ = np.array(
            [as_covariance(given, "covariances", d) for given in (covariances if listed else [covariances] * count)]
        )
        model.classes_, model.priors_, model.means_ = np.arange(count), as_priors(priors, np.ones(count)), rows.values
        model._record(rows.values, rows)
        return model

    @property
    def _normals(self) -> Normals:
        return Normals(np.ones(len(self.means_)), self.means_, self.covariances_)

    def _log_densities(self, points: Rows | Grid) -> Floats:
        return self._normals.log_densities(points)

    def _covered(self) -> Floats:
        return self._normals.box(deviations=3.5)

    def decision_function(self, X: ArrayLike | Grid) -> Floats:
        """gⱼ(x) = log πⱼ pⱼ(x), along a last axis. For two classes it is g₁ − g₀, as in scikit-learn."""
        points = self._queries(X)
        joint = self._log_joint(points)
        return (
            np.asarray(joint[1] - joint[0]).reshape(points.shape)
            if len(joint) == 2
            else joint.T.reshape(*points.shape, -1)
        )

    def surface(self, i: Any, j: Any) -> Surface:
        """The boundary gᵢ(x) − gⱼ(x) = xᵀAx + bᵀx + c = 0.

        `i` and `j` are labels. If the labels are not numbers, they may be positions in `classes_` too.
        """
        check_is_fitted(self)
        positions = {label: place for place, label in enumerate(self.classes_.tolist())}
        if not any(isinstance(label, numbers.Number) for label in positions):
            positions |= {place: place for place in positions.values()}
        if i not in positions or j not in positions:
            raise ValueError(f"({i!r}, {j!r}) are not two classes; choose from {self.classes_.tolist()}.")
        pair = [positions[i], positions[j]]
        if not self.priors_[pair].all():
            raise ValueError("one of these classes has a prior of 0, so no surface bounds it.")
        return surface_between(Normals(self.priors_[pair], self.means_[pair], self.covariances_[pair]))
