"""Kernel and nearest-neighbour density estimates for large samples, with a guaranteed error."""

from . import reference
from .grid import Grid
from .neighbors.api import knn_density, kth_distance
from .selectors import select_bandwidth
from .sums.api import kernel_sum, parzen

__all__ = ["Grid", "kernel_sum", "knn_density", "kth_distance", "parzen", "reference", "select_bandwidth"]
