"""Rules of thumb, which suppose that the data is normal."""

import numpy as np

from .sample import Sample, Width


def normal_factor(size: float, d: int) -> float:
    """The bandwidth, in standard deviations, that is best for a large normal sample."""
    return float((4 / (d + 2) / size) ** (1 / (d + 4)))


def scott(sample: Sample) -> Width:
    return Width(sample.deviations * sample.size ** (-1 / (sample.d + 4)), sample.correlation)


def reference(sample: Sample) -> Width:
    return Width(sample.deviations * normal_factor(sample.size, sample.d), sample.correlation)


def silverman(sample: Sample) -> Width:
    if sample.d > 1:
        return reference(sample)
    return Width(0.9 * sample.scales(normal_iqr=1.34) * sample.size**-0.2, np.ones((1, 1)))
