"""The windows by name, with their scales and integrals. Their shapes are in `fastkde_kernels.formulas`."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from fastkde_kernels import formulas

from .arrays import Floats
from .inputs import check_choice

Shape = Callable[[Any], Any]
_LOG_RADII = np.linspace(-40, 25, 65 * 256 + 1)  # at which a user's window is examined


def log_ball_volume(d: int) -> float:
    return d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)


@dataclass(frozen=True)
class Window:
    code: int
    unit: float = 1.0  # The loops see r·unit, in which the window is 2^−r², 2^−r, or supported on [0, 1].
    degree: int | None = None  # of a polynomial in r that equals a compact window to rounding

    @property
    def compact(self) -> bool:
        return self.code > formulas.EXPONENTIAL

    def shape(self, radii: Floats) -> Floats:
        """K at radii within the support of a compact window."""
        return np.array([formulas.compact_shape(self.code, radius**2) for radius in radii])

    def log_shape(self, radii: Floats) -> Floats:
        """log K at any radii. For the hypercube a radius is the largest coordinate."""
        if self.code in (formulas.GAUSSIAN, formulas.EXPONENTIAL):
            return -0.5 * radii**2 if self.code == formulas.GAUSSIAN else -radii
        if self.compact:  # In powers of the gap to the edge, which keeps its digits there.
            gaps = 1 - radii * self.unit
            values = np.where(gaps >= 0, self.polynomial()(Polynomial([1, -1]))(np.maximum(gaps, 0)), 0.0)
            values *= (gaps > 0) | (self.degree == 0)
        else:
            values = self.shape(radii.ravel()).reshape(radii.shape)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.maximum(values, 0.0)))

    def reach(self, d: int, depth: Any) -> Any:
        """The radius beyond which the window is under e^−depth of its peak."""
        if self.compact:
            return np.full_like(depth, (math.sqrt(d) / 2 if self.code == formulas.HYPERCUBE else 1) * (1 + 1e-6), float)
        return np.sqrt(2 * depth) if self.code == formulas.GAUSSIAN else depth

    def mass_below(self, u: Floats) -> Floats:
        """The distribution function of the window in one dimension."""
        if self.code == formulas.GAUSSIAN:
            from scipy.special import ndtr

            return np.asarray(ndtr(u))
        tail = self._mass_beyond(np.abs(u))
        return np.where(u < 0, tail, 1 - tail)

    def _mass_beyond(self, radii: Floats) -> Floats:
        if self.code == formulas.EXPONENTIAL:
            return np.exp(-radii) / 2
        radii = radii * self.unit
        return np.where(radii < 1, self.polynomial(tail=True)(np.minimum(radii, 1)), 0.0)

    def polynomial(self, tail: bool = False) -> Polynomial:
        """In r·unit, for a compact window: K, or with `tail` the mass beyond r in one dimension."""
        shape = _polynomial(self)
        return shape.integ(lbnd=1) / (2 * shape.integ(lbnd=1)(0)) if tail else shape

    def radial_distribution(self, d: int) -> tuple[Floats, Floats]:
        """Many radii, and the mass within each, for a compact radial window or a user's."""
        return _radial_distribution(self, d)

    def log_moment(self, power: int) -> float:
        """log ∫ K(r) r^power dr, for a radial window."""
        return _log_moment(self, power)

    def log_mass(self, d: int) -> float:
        """log ∫ K(u) du in d dimensions."""
        if self.code == formulas.HYPERCUBE:
            return 0.0
        return math.log(d) + log_ball_volume(d) + self.log_moment(d - 1)

    def deviation(self, d: int) -> float:
        """The standard deviation of the window along one axis."""
        if self.code == formulas.HYPERCUBE:
            return math.sqrt(1 / 12)
        return math.sqrt(math.exp(self.log_moment(d + 1) - self.log_moment(d - 1)) / d)


@functools.cache
def _polynomial(window: Window) -> Polynomial:
    assert window.degree is not None
    fitted: Any = Chebyshev.interpolate(window.shape, window.degree, (0, 1)).convert(kind=Polynomial).coef
    return Polynomial(fitted.round() if np.abs(fitted - fitted.round()).max() < 1e-6 else fitted)


@functools.lru_cache(maxsize=8)
def _radial_distribution(window: Window, d: int) -> tuple[Floats, Floats]:
    if window.compact:
        radii = np.linspace(0, 1, 2**15 + 1) ** (1 / math.sqrt(d))
        shape: Shape = window.polynomial()
    else:
        radii, shape = np.r_[0, np.geomspace(1e-7, 1, 2**20) * window.reach(d, 40 + 2 * d)], window.shape
    masses = np.r_[0, np.cumsum(shape((radii[1:] + radii[:-1]) / 2) * np.diff((radii / radii[-1]) ** d))]
    return radii, masses / masses[-1]


@functools.cache
def _log_moment(window: Window, power: int) -> float:
    if window.code == formulas.GAUSSIAN:
        return (power - 1) / 2 * math.log(2) + math.lgamma((power + 1) / 2)
    if window.code == formulas.EXPONENTIAL:
        return math.lgamma(power + 1)
    nodes, weights = np.polynomial.legendre.leggauss(power // 2 + 9)
    radii = (nodes + 1) / 2
    return math.log(weights @ (window.shape(radii) * radii**power) / 2)


@dataclass(frozen=True, kw_only=True)
class UserWindow(Window):
    function: Shape

    def shape(self, radii: Floats) -> Floats:
        with np.errstate(all="ignore"):  # The quadrature probes far tails, where intermediate values may overflow.
            values = np.asarray(self.function(radii), dtype=np.float64)
        if values.shape != radii.shape:
            raise ValueError("kernel must map an array of radii to an array of the same shape; vectorise it.")
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("kernel gave a negative value, NaN or infinity; it must be finite and ≥ 0 for all r ≥ 0.")
        return values

    def reach(self, d: int, depth: Any) -> Any:
        radii = np.exp(_LOG_RADII)
        beyond = np.maximum.accumulate(self.shape(radii)[::-1])[::-1]
        return radii[np.searchsorted(-beyond[:-1], -beyond[0] * np.exp(-depth))]

    def _mass_beyond(self, radii: Floats) -> Floats:
        return np.asarray(1 - np.interp(radii, *self.radial_distribution(1))) / 2

    def log_moment(self, power: int) -> float:
        """Adaptive Simpson's rule in log r. It samples each panel's ends, so unlike QUADPACK it misses no jump."""
        edges = _LOG_RADII
        with np.errstate(divide="ignore"):
            scan = np.log(self.shape(np.exp(edges))) + (power + 1) * edges
        peak = scan.max()
        if not np.isfinite(peak) or max(scan[0], scan[-1]) > peak - 20:
            raise ValueError(
                f"kernel cannot be normalised: ∫ K(r) r^{power} dr is zero or does not converge; "
                "use a window that decays faster."
            )
        starts, width, total = edges[:-1], edges[1] - edges[0], 0.0
        while len(starts):
            logs = starts + width * np.linspace(0, 1, 5)[:, None]
            with np.errstate(divide="ignore"):
                f = np.exp(np.log(self.shape(np.exp(logs).ravel())).reshape(logs.shape) + (power + 1) * logs - peak)
            rough = (width * np.abs([1, -4, 6, -4, 1] @ f) > 1e-15) & (len(starts) < 2**20)
            total += width * ([7, 32, 12, 32, 7] @ f[:, ~rough]).sum() / 90
            width /= 2
            starts = np.concatenate([starts[rough], starts[rough] + width])
        return float(peak + math.log(total))


WINDOWS = {
    "gaussian": Window(formulas.GAUSSIAN, unit=math.sqrt(0.5 / math.log(2))),
    "exponential": Window(formulas.EXPONENTIAL, unit=1 / math.log(2)),
    "hypercube": Window(formulas.HYPERCUBE, unit=2.0, degree=0),
    "tophat": Window(formulas.TOPHAT, degree=0),
    "epanechnikov": Window(formulas.EPANECHNIKOV, degree=2),
    "biweight": Window(formulas.BIWEIGHT, degree=4),
    "triweight": Window(formulas.TRIWEIGHT, degree=6),
    "triangular": Window(formulas.TRIANGULAR, degree=1),
    "tricube": Window(formulas.TRICUBE, degree=9),
    "cosine": Window(formulas.COSINE, degree=13),
}


def as_window(kernel: str | Shape) -> Window:
    if callable(kernel):
        return UserWindow(code=-1, function=kernel)
    check_choice(kernel, "kernel", WINDOWS)
    return WINDOWS[kernel]
