"""A pytest plugin that puts the drop-ins in the originals' place, for SciPy's and scikit-learn's own tests."""

import scipy.stats
import sklearn.neighbors

from fastkde import compat

scipy.stats.gaussian_kde = compat.gaussian_kde
sklearn.neighbors.KernelDensity = compat.KernelDensity
