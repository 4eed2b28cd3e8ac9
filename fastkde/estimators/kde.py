"""`KDE`."""

import contextlib
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from fastkde_kernels.formulas import GAUSSIAN

from ..arrays import Array, Floats, as_floats, to_host
from ..bandwidth import axis_scales
from ..covering import covering_grid
from ..density import cumulative
from ..density.draws import draw
from ..density.model import Parzen
from ..domain import Domain, as_domain
from ..grid import Grid
from ..inputs import Rows, as_count, as_points, as_rows, check_choice
from ..selectors import resolve, select_leniently
from ..selectors.sample import FlatDataError, count_weight, quantiles
from ..sums.api import checked_options
from ..sums.weights import for_density
from ..windows import Shape, as_window
from .base import Density, Pool


class KDE(Density):
    """The Parzen density estimate, p(x) = Σ wᵢ φ(H^(−1/2)(x − xᵢ)) / √det H.

    Parameters
    ----------
    bandwidth, kernel, rtol, device
        As for `parzen`.
    bounds : (lo, hi), or one such pair for each axis, optional
        None leaves a side or an axis open. Mass that would cross a bound is mirrored back.
    period : number, or one for each axis, optional
        None is an ordinary axis.
    adaptive : bool
        Scale each sample's bandwidth by the inverse root of the fixed estimate there (Abramson's rule).
    weight_type : {"importance", "counts"}
        What `sample_weight` means to a selector: see `select_bandwidth`.

    Attributes
    ----------
    bandwidth_ : h in one dimension, and otherwise H
    samples_ : array of shape (n, d), the rows that have weight
    weights_ : array of shape (n,), in proportion to `sample_weight`; or None
    factors_ : array of shape (n,), of each sample's bandwidth; None unless `adaptive`
    """

    _per_axis = ("bandwidth", "bounds", "period")

    def __init__(
        self,
        bandwidth: ArrayLike | str = "auto",
        kernel: str | Shape = "gaussian",
        bounds: Any = None,
        period: Any = None,
        adaptive: bool = False,
        weight_type: str = "importance",
        rtol: float = 1e-6,
        device: str | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.bounds = bounds
        self.period = period
        self.adaptive = adaptive
        self.weight_type = weight_type
        self.rtol = rtol
        self.device = device

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """For samples of shape (n, d), or (n,) in one dimension."""
        window = checked_options(self.kernel, self.rtol, "auto")
        if self.device is not None:
            check_choice(self.device, "device", ("cpu", "cuda"))
        rows = self._samples(X, owned=True)
        weighted = for_density(rows, sample_weight, False)
        copy = count_weight(weighted, self.weight_type)
        domain = as_domain(self.bounds, self.period, weighted.samples)
        samples = weighted.samples if domain is None else domain.wrapped(weighted.samples)
        bandwidth = as_floats(resolve(self.bandwidth, weighted, window, self.weight_type, domain), "bandwidth").copy()
        weights = None if weighted.weights is None else weighted.weights[:, 0]
        model = Parzen(samples, weights, window, bandwidth, float(self.rtol), domain)
        model.problem(samples)  # Refuses a bad bandwidth, or a window that cannot be normalised.
        model = model.adaptive("cpu") if self.adaptive else model
        self._record(X, rows)
        return self._keep(model, self.kernel, copy)

    def _fit_class(self, X: Array, weights: Floats | None, pool: Pool) -> Self:
        with contextlib.suppress(FlatDataError):
            return self.fit(X, sample_weight=weights)
        source = (pool.rows, pool.weights) if len(X) <= X.shape[1] + 1 else (as_rows(X, "X", False), weights)
        self.bandwidth = select_leniently(self.bandwidth, *source, as_window(self.kernel), pool.variances)
        return self.fit(X, sample_weight=weights)

    def _keep(self, model: Parzen, kernel: str | Shape, copy: float | None) -> Self:
        self.samples_, self.weights_, self.factors_ = model.samples.values, model.weights, model.factors
        self.bandwidth_ = float(1 / model.whitener.matrix[0, 0]) if model.d == 1 else model.covariance()
        if model.d == 1 and np.ndim(model.bandwidth) < 2:
            self.bandwidth_ = model.bandwidth.item()
        self._settings: dict[str, Any] = {
            "box": (model.samples.low, model.samples.high),
            "kernel": kernel,
            "bandwidth": model.bandwidth,
            "rtol": model.rtol,
            "domain": None if model.domain is None else tuple(model.domain),
            "copy": copy,
        }
        self._built = {"model": model}
        return self

    @property
    def _model(self) -> Parzen:
        check_is_fitted(self)
        if "model" not in self._built:
            settings = self._settings
            self._built["model"] = Parzen(
                Rows(self.samples_, *settings["box"]),
                self.weights_,
                as_window(settings["kernel"]),
                settings["bandwidth"],
                settings["rtol"],
                settings["domain"] and Domain(*settings["domain"]),
                self.factors_,
            )
        model: Parzen = self._built["model"]
        return model

    def _gaussian(self, method: str) -> Parzen:
        if self._model.window.code != GAUSSIAN:
            raise ValueError(f"{method} needs kernel='gaussian'.")
        return self._model

    def _density(self, points: Array | Grid, log: bool) -> Any:
        return self._model.density(points, log, self.device)

    def grid(self, shape: Any = None) -> Grid:
        model = self._model
        deviations, margins = axis_scales(model.bandwidth, model.d, model.window)
        if model.factors is not None:
            deviations, margins = deviations * model.factors.min(), margins * np.quantile(model.factors, 0.999)
        return covering_grid(model.samples, model.weights, deviations, margins, shape, model.domain)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draws of shape (n_samples, d). `random_state` is anything that `numpy.random.default_rng` takes."""
        return draw(self._model, as_count(n_samples, "n_samples", 0), np.random.default_rng(random_state))

    def cdf(self, X: ArrayLike | Grid) -> Floats:
        """The mass at or below each point in every coordinate, to within `rtol` of the whole."""
        model = self._model if self._model.d == 1 else self._gaussian("cdf in several dimensions")
        return cumulative.cdf(model, as_points(self._points(X), model.samples, False))

    def ppf(self, q: ArrayLike) -> Any:
        """In one dimension, the inverse of `cdf`, in the shape of `q`."""
        if self._model.d > 1:
            raise ValueError("ppf needs one dimension; take a marginal first.")
        return cumulative.ppf(self._model, _as_shares(q, "q"))[()]

    def gradient(self, X: ArrayLike | Grid) -> Floats:
        """The gradient of the density, with a last axis of length d."""
        model = self._gaussian("gradient")
        return model.gradient(as_points(self._points(X), model.samples, False))

    def level(self, mass: ArrayLike) -> Any:
        """The density whose contour holds the share `mass` of the samples, in the shape of `mass`."""
        shares, model = 1 - _as_shares(mass, "mass"), self._model
        densities = to_host(self._density(model.samples.values, log=False))
        if model.weights is None:
            return np.quantile(densities, shares)
        order = np.argsort(densities)
        return quantiles(densities[order], model.shares[order], self._settings["copy"], shares)[()]

    def marginal(self, dims: Any) -> "KDE":
        """The fitted estimate of some of the variables, given by position or by column name."""
        model, axes = self._gaussian("marginal"), self._axes(dims if np.ndim(dims) else [dims])
        return self._derived(model.marginal(axes), axes, self._settings["copy"])

    def conditional(self, given: Mapping[Any, float]) -> "KDE":
        """The fitted estimate of the other variables, where those in `{dim: value}` have these values."""
        model, axes = self._gaussian("conditional"), self._axes(list(given))
        rest, values = [axis for axis in range(model.d) if axis not in axes], as_floats(list(given.values()), "given")
        if not rest or values.ndim > 1:
            raise ValueError("given must map some of the variables, but not all, to one number each.")
        return self._derived(model.conditional(axes, values), rest, None)

    def _axes(self, dims: Any) -> list[int]:
        d = self.n_features_in_
        known: dict[Any, int] = {name: axis for axis, name in enumerate(self._labels) if name} | {
            axis: axis % d for axis in range(-d, d)
        }
        axes = [known.get(dim, -1) if isinstance(dim, str | numbers.Integral) else -1 for dim in dims]
        if not axes or -1 in axes or len(set(axes)) < len(axes):
            raise ValueError(f"dims {dims!r} are not distinct variables; pass column names, or positions below {d}.")
        return axes

    def _derived(self, model: Parzen, axes: list[int], copy: float | None) -> "KDE":
        derived: KDE = clone(self).set_params(bandwidth=model.bandwidth, bounds=None, period=None)
        if model.domain is not None:
            (low, high, periodic), walled = model.domain, model.domain.walled
            derived.bounds = [
                ends if wall else None for *ends, wall in zip(low.tolist(), high.tolist(), walled, strict=True)
            ]
            derived.period = np.where(periodic, high - low, None).tolist()  # type: ignore[call-overload]
        derived.n_features_in_, derived._labels = len(axes), [self._labels[axis] for axis in axes]
        if hasattr(self, "feature_names_in_"):
            derived.feature_names_in_ = self.feature_names_in_[axes]
        return derived._keep(replace(model), self._settings["kernel"], copy)


def _as_shares(values: ArrayLike, name: str) -> Floats:
    shares = as_floats(values, name)
    if ((shares < 0) | (shares > 1)).any():
        raise ValueError(f"{name} is out of range; pass shares from 0 to 1.")
    return shares
