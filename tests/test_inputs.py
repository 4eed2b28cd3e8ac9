"""What the functions accept, and how they refuse the rest."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastkde import Grid, kernel_sum, knn_density, kth_distance, parzen, reference
from support import check_kernel_sum, check_parzen, clusters

FUNCTIONS = {
    "parzen": lambda samples, points, **options: parzen(samples, points, 7.0, **options),
    "kernel_sum": lambda samples, points, **options: kernel_sum(samples, points, 7.0, **options),
    "knn_density": lambda samples, points, **options: knn_density(samples, points, 2, **options),
    "kth_distance": lambda samples, points, **options: kth_distance(samples, points, 2, **options),
}
every_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
VALUES = [10, 20, 40]
X = clusters(9, 2)


@every_function
@pytest.mark.parametrize(
    "samples",
    [
        VALUES,
        *(np.array(VALUES, dtype) for dtype in ("u1", "i8", "f2", "f4", ">f8", np.longdouble, object)),
        np.array([40.0, 0, 20, 0, 10])[::-2],
        np.ma.array(VALUES),
        pd.Series(VALUES, dtype="Int64"),
        pd.Series(VALUES, dtype="Float64"),
        pd.DataFrame({"a": VALUES}, dtype="Int64"),
        pl.Series(VALUES),
        pl.DataFrame({"a": VALUES}),
    ],
    ids=lambda samples: f"{type(samples).__name__}-{getattr(samples, 'dtype', '')}",
)
def test_every_kind_of_array_gives_the_float64_answer(function, samples):
    floats = np.array(VALUES, float)
    result = function(samples, samples)
    assert type(result) is np.ndarray and result.dtype == np.float64
    assert result == pytest.approx(function(floats, floats), rel=1e-14)


@every_function
def test_memory_maps_and_fortran_order(function, tmp_path):
    samples = clusters(500, 3)
    np.save(tmp_path / "x.npy", np.asfortranarray(samples))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert np.array_equal(function(mapped, mapped[:50]), function(samples, samples[:50]))


@every_function
@pytest.mark.parametrize("d", [1, 2])
def test_inputs_are_left_alone(function, d):
    samples, points = clusters(3000, d), clusters(3000, d, seed=2)
    function(samples, points)
    function(samples, None)
    assert np.array_equal(samples, clusters(3000, d)) and np.array_equal(points, clusters(3000, d, seed=2))
    assert samples.flags.writeable


@every_function
@pytest.mark.parametrize(
    ("samples", "points", "message"),
    [
        ([0, np.nan, 1], [0], "samples holds NaN"),
        ([0, 1, 2], [-np.inf], "points holds NaN or infinity"),
        (np.r_[np.zeros(700_001), np.inf, np.zeros(99)], [0], "samples holds NaN or infinity"),
        (np.ma.array([0, 1, 2], mask=[0, 1, 0]), [0], "samples has masked"),
        (pd.Series([1, None, 3], dtype="Int64"), [0], "samples .*(NaN|missing)"),
        (pl.Series([1, None, 3]), [0], "samples holds NaN"),
        ([], [0], "samples is empty"),
        ([0, 1, 2], [], "points is empty"),
        (np.zeros((2, 2, 2)), [0], "samples has shape"),
        ([[0, 1], [2]], [0], "samples must be a rectangular"),
        (X, np.zeros((4, 3)), r"points has shape \(4, 3\), but samples has 2"),
        (X, Grid([0, 1]), "Grid of 1 axes"),
        (X, Grid(*[np.arange(10**6)] * 2), "too large"),
        ([1.0], None, "at least two samples"),
        (["a", "b"], [0], "samples must hold real numbers"),
        ([1j, 2], [0], "samples must hold real numbers"),
    ],
)
def test_bad_samples_and_points(function, samples, points, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(samples, points)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"bandwidth": width}, "bandwidth must be positive") for width in (0, -1, [1, -1])),
        ({"bandwidth": np.nan}, "bandwidth holds NaN"),
        ({"bandwidth": [1, 2, 3]}, "bandwidth has shape"),
        ({"bandwidth": 1e-200}, "bandwidth is too small"),
        *(({"bandwidth": h}, "positive definite") for h in ([[1, 2], [2, 1]], [[1, 1], [1, 1]], [[1, 0.5], [0, 1]])),
        ({"bandwidth": "best"}, "'best' is not known"),
        ({"kernel": "box"}, "kernel='box' is not known"),
        ({"kernel": lambda r: -np.exp(-r)}, "kernel gave a negative"),
        ({"kernel": lambda r: 1 / (1 + r)}, "cannot be normalised"),
        ({"weights": [1, 2]}, "weights has shape"),
        ({"weights": np.r_[-1, np.ones(8)]}, "weights holds a negative"),
        ({"weights": np.r_[np.nan, np.ones(8)]}, "weights holds NaN"),
        ({"weights": np.zeros(9)}, "all zero"),
        ({"weights": np.ones((9, 2))}, "one column"),
        *(({"rtol": rtol}, "rtol") for rtol in (-1, 0.5, 1e-15, np.nan, "tight")),
        ({"method": "faiss"}, "method='faiss' is not known"),
        ({"method": "lattice", "kernel": "tophat"}, "serves the Gaussian"),
        ({"device": "tpu"}, "device='tpu' is not known"),
    ],
)
def test_bad_options_for_a_density(options, message):
    with pytest.raises(ValueError, match=message):
        parzen(X, X, **{"bandwidth": 1.0, **options})


@pytest.mark.parametrize("function", [knn_density, kth_distance])
@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (X, {"k": 0}, "k=0 is out of range"),
        (X, {"k": 10}, "from 1 to 9"),
        (None, {"k": 9}, "from 1 to 8"),
        (X, {"k": 2.5}, "whole number"),
        (X, {"k": 1, "metric": "cosine"}, "metric='cosine' is not known"),
        (X, {"k": 1, "method": "lattice"}, "method='lattice' is not known"),
    ],
)
def test_bad_options_for_neighbours(function, points, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(X, points, **options)


def test_an_infinite_neighbour_density_is_refused():
    with pytest.raises(ValueError, match="infinite"):
        knn_density([1, 1, 1], [1], 2)


@pytest.mark.parametrize("axes", [(), ([],), ([[0, 1]],), ([0, np.nan],)])
def test_bad_grids(axes):
    with pytest.raises(ValueError, match="Grid"):
        Grid(*axes)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("kernel", [lambda r: 3 / (1 + r**2) ** 4, lambda r: np.where(r <= 1, 2 - r, 0.0)])
def test_a_window_of_the_users_own(kernel, d):
    samples, weights = clusters(200, d), np.linspace(-1, 2, 200)
    for points in (clusters(20, d, seed=2), None, Grid(*[[-1, 0.5]] * d)):
        check_parzen(samples, points, 1.5, kernel=kernel, weights=np.abs(weights))
        check_kernel_sum(samples, points, 1.5, weights, kernel=kernel)


def test_the_reference_against_closed_forms():
    assert reference.parzen([[0, 0]], [[1, 2]], [1, 2]) == pytest.approx([np.exp(-1) / (4 * np.pi)])
    assert reference.kernel_sum([0, 1], [0], 2, kernel="triangular", weights=[1, -4]) == pytest.approx([-1])
    assert reference.kth_distance([[0, 0], [3, 4]], None, 1, metric="manhattan") == pytest.approx([7, 7])
    assert reference.knn_density([[0, 0], [3, 4]], [[0, 0]], 2) == pytest.approx([1 / (25 * np.pi)])


@pytest.mark.parametrize("function", [parzen, kernel_sum, kth_distance, knn_density])
def test_columns_in_another_order(function):
    table = pd.DataFrame({"a": [0, 1], "b": [2, 5]})
    with pytest.raises(ValueError, match="order"):
        function(table, table[["b", "a"]], 1)
