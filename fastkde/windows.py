"""The windows by name, with their scales and integrals. Their shapes are in `fastkde_kernels.formulas`."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastkde_kernels import formulas

from .arrays import Floats
from .inputs import check_choice

Shape = Callable[[Any], Any]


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

    def log_moment(self, power: int) -> float:
        """Adaptive Simpson's rule in log r. It samples each panel's ends, so unlike QUADPACK it misses no jump."""
        edges = np.linspace(-40, 25, 65 * 256 + 1)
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
