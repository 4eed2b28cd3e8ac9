"""Kernel and nearest-neighbour density estimates for large samples, with a guaranteed error."""

import importlib
from typing import TYPE_CHECKING

from . import reference
from .grid import Grid
from .neighbors.api import knn_density, kth_distance
from .selectors import select_bandwidth
from .sums.api import kernel_sum, parzen

if TYPE_CHECKING:
    from . import plot as plot
    from .estimators.kde import KDE
    from .estimators.knn import KNNDensity

__all__ = [
    "KDE",
    "Grid",
    "KNNDensity",
    "kernel_sum",
    "knn_density",
    "kth_distance",
    "parzen",
    "reference",
    "select_bandwidth",
]

# These load on first use, since they import scikit-learn or Matplotlib.
_ESTIMATORS = {"KDE": "kde", "KNNDensity": "knn"}
_MODULES = ("plot",)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f".{name}", __name__)
        if name in _ESTIMATORS:
            return getattr(importlib.import_module(f".estimators.{_ESTIMATORS[name]}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, *_MODULES]
