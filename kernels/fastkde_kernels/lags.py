"""The histogram of the distances between all pairs of ascending values, out to a few hundred bins."""

from .jit import Floats, inline, kernel
from .simd import PACKET, item, load, local, store

LAGS = 288
_RING = 2 * LAGS


@inline
def _close_bin(mass: float, recent: Floats, at: int, lags: Floats) -> int:
    """`recent` holds the latest bins twice over, newest first from `at`, so that all lags are one run."""
    at = at - 1 if at else LAGS - 1
    recent[at] = recent[at + LAGS] = mass
    if mass != 0.0:
        for lag in range(0, LAGS, PACKET):
            store(lags, lag, load(lags, lag, PACKET) + load(recent, at + lag, PACKET) * mass)
    return at


@kernel
def pair_histogram(x: Floats, weights: Floats, scale: float, lags: Floats) -> None:
    """Turn zeros in `lags[k]` into the weight of the ordered pairs i ≠ j that lie k bins apart. No weights mean ones.

    Each value is shared between two bins of width 1/scale. The bins start afresh after a long gap, so it costs nothing.
    """
    recent = local(_RING, 0.0)
    recent[:] = 0.0
    at, start = 0, 0
    own, own_beside = 0.0, 0.0
    while start < len(x):
        origin, current, mass, ahead = x[start], 0.0, 0.0, 0.0
        while start < len(x):
            fraction = (item(x, start) - origin) * scale - current
            if fraction > LAGS + 2:
                break
            while fraction >= 1.0:
                at = _close_bin(mass, recent, at, lags)
                current, fraction, mass, ahead = current + 1.0, fraction - 1.0, ahead, 0.0
            weight = item(weights, start) if len(weights) else 1.0
            upper = weight * fraction
            mass, ahead = mass + (weight - upper), ahead + upper
            own, own_beside = own + weight * weight, own_beside + upper * (weight - upper)
            start += 1
        at = _close_bin(ahead, recent, _close_bin(mass, recent, at, lags), lags)
        recent[:] = 0.0
    lags[0] -= own - 2 * own_beside
    lags[1] -= own_beside
    for lag in range(1, LAGS):
        lags[lag] *= 2
