"""All that can be asked of a Parzen estimate on one machine. `lazy.model.BlockParzen` answers the same."""

from typing import Any, Self

import numpy as np

from ..arrays import Floats, to_host
from ..inputs import as_points
from ..selectors.sample import quantiles
from . import cumulative, draws
from .model import Parzen


class Estimate(Parzen):
    @property
    def sketch(self) -> Self:
        """An estimate in memory that covers the same ground."""
        return self

    def cdf(self, points: Any) -> Floats:
        if isinstance(points, np.ndarray) and np.isinf(points).any():
            margins = self.margins(depth=745)
            low, high = self.samples.low - margins, self.samples.high + margins
            if self.domain is not None:
                low, high = np.where(self.domain.periodic, self.domain[:2], [low, high])
            rows = points.reshape(len(points), -1)
            points = np.where(rows == -np.inf, low, np.where(rows == np.inf, high, rows))
        return cumulative.cdf(self, as_points(points, self.d, False))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return draws.draw(self, count, rng)

    def level(self, shares: Floats, copy: float | None, device: str | None) -> Any:
        """These quantiles of the density at the samples. `copy` is the weight of one count, if they have counts."""
        densities = to_host(self.density(self.samples, log=False, device=device))
        if self.weights is None:
            return np.quantile(densities, shares)
        order = np.argsort(densities)
        return quantiles(densities[order], self.shares[order], copy, shares)
