"""Kernel and nearest-neighbour density estimates for large samples, with a guaranteed error."""

import importlib
from typing import TYPE_CHECKING

from . import reference
from .grid import Grid
from .neighbors.api import knn_density, kth_distance
from .selectors import select_bandwidth
from .sums.api import kernel_sum, parzen
from .threads import count as get_num_threads
from .threads import set_num_threads

if TYPE_CHECKING:
    from . import compat as compat
    from . import plot as plot
    from .estimators.bayes import BayesClassifier
    from .estimators.discriminant import GaussianDiscriminant
    from .estimators.kde import KDE
    from .estimators.knn import KNNDensity
    from .estimators.mixture import GaussianMixture
    from .estimators.parametric import BayesianGaussian, Gaussian, Uniform
    from .estimators.rbf import RBFRegression
    from .estimators.regression import KernelRegression

__all__ = [
    "KDE",
    "BayesClassifier",
    "BayesianGaussian",
    "Gaussian",
    "GaussianDiscriminant",
    "GaussianMixture",
    "Grid",
    "KNNDensity",
    "KernelRegression",
    "RBFRegression",
    "Uniform",
    "get_num_threads",
    "kernel_sum",
    "knn_density",
    "kth_distance",
    "parzen",
    "reference",
    "select_bandwidth",
    "set_num_threads",
]

# These load on first use, since they import scikit-learn or Matplotlib.
_ESTIMATORS = {
    "BayesClassifier": "bayes",
    "BayesianGaussian": "parametric",
    "Gaussian": "parametric",
    "GaussianDiscriminant": "discriminant",
    "GaussianMixture": "mixture",
    "KDE": "kde",
    "KNNDensity": "knn",
    "KernelRegression": "regression",
    "RBFRegression": "rbf",
    "Uniform": "parametric",
}
_MODULES = ("compat", "plot")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f".{name}", __name__)
        if name in _ESTIMATORS:
            return getattr(importlib.import_module(f".estimators.{_ESTIMATORS[name]}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, *_MODULES]
