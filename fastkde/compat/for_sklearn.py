"""`sklearn.neighbors.KernelDensity`."""

import copy
import functools
import math
from typing import Any, Self

import numpy as np
import sklearn.neighbors
from sklearn.utils.validation import check_is_fitted, validate_data

from ..density.model import Parzen
from ..inputs import as_rows
from ..sums.weights import for_density
from ..windows import WINDOWS
from .tolerance import rtol_for

_Original: Any = sklearn.neighbors.KernelDensity
_ONE_LEAF = 2**40


class KernelDensity(_Original):  # type: ignore[misc]
    """`sklearn.neighbors.KernelDensity`, on the fast engines if the metric is Euclidean.

    `atol`, `rtol`, `algorithm`, `breadth_first` and `leaf_size` then have no effect on the scores.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._validate_params()
        parameters = self.metric_params or {}
        euclidean = self.metric in ("euclidean", "l2") or (
            self.metric in ("minkowski", "p") and parameters.get("p", 2) == 2
        )
        # A tree of one leaf costs nothing to build, and the parent still checks and stores all that it would.
        draft, flat = copy.copy(self), euclidean and set(parameters) <= {"p"}
        draft.leaf_size = _ONE_LEAF if flat else self.leaf_size
        state = vars(_Original.fit(draft, X, y, sample_weight))
        state.update(leaf_size=self.leaf_size, _leaf=state.pop("tree_") if flat else None, _models={})
        self.__dict__ = state
        return self

    @functools.cached_property
    def tree_(self) -> Any:
        """Built on first use, since the scores do not need it."""
        leaf = self._leaf
        weights = None if leaf.sample_weight is None else np.asarray(leaf.sample_weight)
        return type(leaf)(np.asarray(leaf.data), leaf_size=self.leaf_size, sample_weight=weights)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return {**state, "_models": {}} if "_models" in state else state

    def score_samples(self, X: Any) -> Any:
        check_is_fitted(self)
        if self._leaf is None:
            return super().score_samples(X)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        # scikit-learn's tophat excludes its edge. Ours counts it, with less allowance for rounding than this.
        shrink = 1 - 1e-12 * math.sqrt(X.shape[1]) * (self.kernel == "tophat")
        key = self.kernel, self.bandwidth_ * shrink, rtol_for(len(X) * len(self._leaf.data))
        if key not in self._models:
            self._models[key] = self._model(*key)
        return self._models[key].density(X, log=True) + X.shape[1] * math.log(shrink)

    def _model(self, kernel: str, bandwidth: float, rtol: float) -> Parzen:
        window = WINDOWS["triangular" if kernel == "linear" else kernel]
        samples, weights, _, _ = for_density(as_rows(self._leaf.data, "X", False), self._leaf.sample_weight, False)
        return Parzen(samples, None if weights is None else weights[:, 0], window, bandwidth, rtol)
