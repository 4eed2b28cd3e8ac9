"""`KDE`."""

import contextlib
import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array, Floats, as_floats, is_lazy
from ..bandwidth import axis_scales
from ..covering import covering_grid
from ..density.cumulative import ppf
from ..density.estimate import Estimate
from ..domain import Domain, as_domain
from ..grid import Grid
from ..inputs import Rows, as_count, as_rows
from ..selectors import census_for, resolve, select_in_blocks, select_leniently
from ..selectors.sample import FlatDataError, count_weight
from ..selectors.summary import domain_of
from ..sums.api import Options
from ..sums.weights import for_density
from ..windows import Shape, Window, as_window
from .base import Density, Pool

if TYPE_CHECKING:
    from ..lazy.model import BlockParzen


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
        window, rtol, *_ = Options.checked(self.kernel, self.rtol, "auto", self.device)
        if is_lazy(X) or is_lazy(sample_weight):
            return self._fit_blocks(X, sample_weight, window, rtol)
        rows = self._samples(X, owned=True)
        weighted = for_density(rows, sample_weight, False)
        copy = count_weight(weighted, self.weight_type)
        domain = as_domain(self.bounds, self.period, weighted.samples)
        samples = weighted.samples if domain is None else domain.wrapped(weighted.samples)
        bandwidth = as_floats(resolve(self.bandwidth, weighted, window, self.weight_type, domain), "bandwidth").copy()
        weights = None if weighted.weights is None else weighted.weights[:, 0]
        model = Estimate(samples, weights, window, bandwidth, rtol, domain)
        model.problem(samples)  # Refuses a bad bandwidth, or a window that cannot be normalised.
        model = model.adaptive("cpu") if self.adaptive else model
        self._record(X, rows)
        return self._keep(model, self.kernel, copy)

    def _fit_blocks(self, X: Any, weights: Any, window: Window, rtol: float) -> Self:
        """The state is the Dask arrays, an estimate on the corners of their box, and the steps that lead from there."""
        import dask

        from ..lazy.blocks import DaskBlocks

        blocks, width = DaskBlocks(X, weights), self.bandwidth
        census = census_for(width, blocks, self.weight_type)
        domain = domain_of(blocks, census, self.bounds, self.period)
        if isinstance(width, str):
            width = select_in_blocks(width, blocks, window, self.weight_type, domain, census)
        census, domain, width = cast(Any, dask).compute(census, domain, width, traverse=False)
        corners = census.box._replace(values=np.array(census.box[1:]))
        corners = corners if domain is None else domain.wrapped(corners)
        outline = Estimate(corners, None, window, as_floats(width, "bandwidth").copy(), rtol, domain)
        outline.problem(corners)
        self._record(X, corners)
        self._keep(outline, self.kernel, math.exp(-census.log_weight) if self.weight_type == "counts" else None)
        self.samples_, self.weights_, self._built = X, weights, {}
        self._settings["steps"] = [("adaptive", None)] if self.adaptive else []
        return self

    def _fit_class(self, X: Array, weights: Floats | None, pool: Pool) -> Self:
        with contextlib.suppress(FlatDataError):
            return self.fit(X, sample_weight=weights)
        source = (pool.rows, pool.weights) if len(X) <= X.shape[1] + 1 else (as_rows(X, "X", False), weights)
        self.bandwidth = select_leniently(self.bandwidth, *source, as_window(self.kernel), pool.variances)
        return self.fit(X, sample_weight=weights)

    def _keep(self, model: Estimate, kernel: str | Shape, copy: float | None) -> Self:
        self.samples_, self.weights_, self.factors_ = model.samples.values, model.weights, model.factors
        self.bandwidth_ = (
            model.covariance() if model.d > 1 else model.bandwidth.item() ** (0.5 if model.bandwidth.ndim == 2 else 1)
        )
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
    def _model(self) -> Estimate | BlockParzen:
        check_is_fitted(self)
        if "model" not in self._built:
            settings = self._settings
            options = as_window(settings["kernel"]), settings["bandwidth"], settings["rtol"]
            domain, box = settings["domain"] and Domain(*settings["domain"]), settings["box"]
            if "steps" not in settings:
                built: Any = Estimate(Rows(self.samples_, *box), self.weights_, *options, domain, self.factors_)
            else:
                from ..lazy.model import BlockParzen

                built = BlockParzen.of(
                    self.samples_, self.weights_, Estimate(Rows(np.array(box), *box), None, *options, domain)
                )
                for method, *arguments in settings["steps"]:
                    built = getattr(built, method)(*arguments)
            self._built["model"] = built
        model: Estimate | BlockParzen = self._built["model"]
        return model

    def _at(self, points: Any) -> Estimate | BlockParzen:
        if not (is_lazy(points) and isinstance(self._model, Estimate)):
            return self._model
        from ..lazy.model import BlockParzen

        return BlockParzen.around(self._model)

    def _need_gaussian(self, method: str) -> None:
        check_is_fitted(self)
        if self._settings["kernel"] != "gaussian":
            raise ValueError(f"{method} needs kernel='gaussian'.")

    def _density(self, points: Array | Grid, log: bool) -> Any:
        return self._at(points).density(points, log, self.device)

    def grid(self, shape: Any = None) -> Grid:
        model = self._model.sketch
        deviations, margins = axis_scales(model.bandwidth, model.d, model.window)
        if model.factors is not None:
            deviations, margins = deviations * model.factors.min(), margins * np.quantile(model.factors, 0.999)
        return covering_grid(model.samples, model.weights, deviations, margins, shape, model.domain)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draws of shape (n_samples, d). `random_state` is anything that `numpy.random.default_rng` takes."""
        return self._model.draw(as_count(n_samples, "n_samples", 0), np.random.default_rng(random_state))

    def cdf(self, X: ArrayLike | Grid) -> Any:
        """The mass at or below each point in every coordinate, to within `rtol` of the whole."""
        points = self._points(X)
        if self.n_features_in_ > 1:
            self._need_gaussian("cdf in several dimensions")
        return self._at(points).cdf(points)

    def ppf(self, q: ArrayLike) -> Any:
        """In one dimension, the inverse of `cdf`, in the shape of `q`."""
        model = self._model
        if self.n_features_in_ > 1:
            raise ValueError("ppf needs one dimension; take a marginal first.")
        return ppf(model.sketch, model.cdf, _as_shares(q, "q"))[()]

    def gradient(self, X: ArrayLike | Grid) -> Any:
        """The gradient of the density, with a last axis of length d."""
        self._need_gaussian("gradient")
        points = self._points(X)
        return self._at(points).gradient(points)

    def level(self, mass: ArrayLike) -> Any:
        """The density whose contour holds the share `mass` of the samples, in the shape of `mass`."""
        return self._model.level(1 - _as_shares(mass, "mass"), self._settings["copy"], self.device)[()]

    def marginal(self, dims: Any) -> KDE:
        """The fitted estimate of some of the variables, given by position or by column name."""
        self._need_gaussian("marginal")
        axes = self._axes(dims if np.ndim(dims) else [dims])
        return self._derived(axes, self._settings["copy"], "marginal", axes)

    def conditional(self, given: Mapping[Any, float]) -> KDE:
        """The fitted estimate of the other variables, where those in `{dim: value}` have these values."""
        self._need_gaussian("conditional")
        axes, values = self._axes(list(given)), as_floats(list(given.values()), "given")
        rest = [axis for axis in range(self.n_features_in_) if axis not in axes]
        if not rest or values.ndim > 1:
            raise ValueError("given must map some of the variables, but not all, to one number each.")
        return self._derived(rest, None, "conditional", axes, values)

    def _axes(self, dims: Any) -> list[int]:
        d = self.n_features_in_
        known: dict[Any, int] = {name: axis for axis, name in enumerate(self._labels) if name} | {
            axis: axis % d for axis in range(-d, d)
        }
        axes = [known.get(dim, -1) if isinstance(dim, str | numbers.Integral) else -1 for dim in dims]
        if not axes or -1 in axes or len(set(axes)) < len(axes):
            choices = [name or axis for axis, name in enumerate(self._labels)]
            raise ValueError(f"dims {dims!r} are not distinct variables; choose from {choices}.")
        return axes

    def _derived(self, axes: list[int], copy: float | None, method: str, *arguments: Any) -> KDE:
        """An estimator of those `axes`, around what that method of the model gives."""
        whole = getattr(self._model, method)(*arguments)
        model = whole if isinstance(whole, Estimate) else whole.outline
        derived: KDE = clone(self).set_params(bandwidth=model.bandwidth, bounds=None, period=None)
        if model.domain is not None:
            (low, high, periodic), walled = model.domain, model.domain.walled
            derived.bounds = [
                ends if wall else None for *ends, wall in zip(low.tolist(), high.tolist(), walled, strict=True)
            ]
            derived.period = [
                turn if cyclic else None for turn, cyclic in zip((high - low).tolist(), periodic, strict=True)
            ]
        derived.n_features_in_, derived._labels = len(axes), [self._labels[axis] for axis in axes]
        if hasattr(self, "feature_names_in_"):
            derived.feature_names_in_ = self.feature_names_in_[axes]
        derived._keep(model, self._settings["kernel"], copy)
        if "steps" in self._settings:
            derived.samples_, derived.weights_, derived._built = self.samples_, self.weights_, {"model": whole}
            derived._settings = self._settings | {
                "copy": copy,
                "steps": [*self._settings["steps"], (method, *arguments)],
            }
        return derived


def _as_shares(values: ArrayLike, name: str) -> Floats:
    shares = as_floats(values, name)
    if ((shares < 0) | (shares > 1)).any():
        raise ValueError(f"{name} is out of range; pass shares from 0 to 1.")
    return shares
