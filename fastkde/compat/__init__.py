"""Drop-in subclasses of SciPy's and scikit-learn's estimators, within 1e-9 of the true value."""

from .for_scipy import accelerate, gaussian_kde
from .for_sklearn import KernelDensity

__all__ = ["KernelDensity", "accelerate", "gaussian_kde"]
