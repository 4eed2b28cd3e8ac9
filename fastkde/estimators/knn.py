"""`KNNDensity`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array, Floats, is_lazy
from ..covering import neighbour_grid
from ..density.estimate import Estimate
from ..grid import Grid
from ..inputs import Rows
from ..neighbors.api import Request, checked_rank, density
from ..selectors.summary import census_of
from ..windows import WINDOWS
from .base import Density, Pool


class KNNDensity(Density):
    """The kₙ-nearest-neighbour density estimate, p(x) = k / (n · V(r_k)).

    The parameters are those of `knn_density`. Its tails fall so slowly that it does not integrate to 1.

    Attributes
    ----------
    k_ : int
    samples_ : array of shape (n, d)
    """

    def __init__(
        self, k: int | None = None, metric: str = "euclidean", method: str = "auto", device: str | None = None
    ) -> None:
        self.k = k
        self.metric = metric
        self.method = method
        self.device = device

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """For samples of shape (n, d), or (n,) in one dimension."""
        Request(self.k, self.metric, self.method, self.device).check()
        if is_lazy(X):
            from ..lazy.blocks import DaskBlocks

            census = census_of(DaskBlocks(X)).compute()
            rows, count = census.box._replace(values=X), int(census.starts[-1])
        else:
            rows = self._samples(X, owned=True)
            count = rows.size
        self.k_ = checked_rank(self.k, count, left_out=False)
        self._record(X, rows)
        self.samples_ = rows.values
        self._settings: dict[str, Any] = {"box": (rows.low, rows.high), "metric": self.metric}
        return self

    def _fit_class(self, X: Array, weights: Floats | None, pool: Pool) -> Self:
        """A class whose rows are all equal is given a scale by two more along each axis, a pooled deviation away."""
        if (X[0] == X).all():
            steps = np.diag(np.sqrt(pool.variances))
            X = np.concatenate([X, X[0] + steps, X[0] - steps])
        self.k = self.k and min(self.k, len(X))
        return self.fit(X)

    @property
    def _rows(self) -> Rows:
        check_is_fitted(self)
        return Rows(self.samples_, *self._settings["box"])

    def _density(self, points: Array | Grid, log: bool) -> Any:
        request = Request(self.k_, self._settings["metric"], self.method, self.device, self._built)
        if not (is_lazy(self.samples_) or is_lazy(points)):
            return density(self._rows, points, request, log)
        values = density(self.samples_, points, request, log)
        return values if is_lazy(points) else values.compute()

    def grid(self, shape: Any = None) -> Grid:
        rows = self._rows
        if is_lazy(rows.values):
            from ..lazy.model import BlockParzen

            corners = Estimate(rows._replace(values=np.array(rows[1:])), None, WINDOWS["gaussian"], 1.0, 0.0)
            rows = BlockParzen.of(rows.values, None, corners).sketch.samples
        return neighbour_grid(rows, shape)
