"""Laws that hold for every input."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastkde import Grid, knn_density, kth_distance, parzen
from support import METRICS, WINDOWS, assert_within, clusters


@st.composite
def data(draw, most_dimensions=4):
    """Multiples of 2^−10, so that shifts and scales by powers of two are exact."""
    d, seed = draw(st.integers(1, most_dimensions)), draw(st.integers(0, 999))
    sizes = draw(st.sampled_from([3, 40, 900, 4000])), draw(st.sampled_from([1, 30, 2000]))
    return [np.round(clusters(size, d, seed + i) * 1024) / 1024 for i, size in enumerate(sizes)]


@st.composite
def densities(draw):
    kernel, width = draw(st.sampled_from(WINDOWS)), draw(st.sampled_from([0.113, 0.71, 3.1]))
    method = draw(st.sampled_from(["auto", "direct", "tree"]))
    return lambda x, q, scale=1.0, **more: parzen(x, q, width * scale, kernel=kernel, method=method, log=True, **more)


@st.composite
def neighbour_densities(draw):
    options = {"metric": draw(st.sampled_from(METRICS)), "method": draw(st.sampled_from(["tree", "faiss"]))}
    return lambda x, q, scale=1.0: knn_density(x, q, log=True, **options)


estimates = densities() | neighbour_densities()


def assert_same(first, second):
    assert_within(first, second, 2e-6)


@given(data(), estimates, st.sampled_from([-3.0, 1e4, 1e9]))
def test_shift(arrays, estimate, offset):
    x, q = arrays
    assert_same(estimate(x + offset, q + offset), estimate(x, q))


@given(data(), estimates, st.integers(-30, 30))
def test_scale(arrays, estimate, power):
    (x, q), scale = arrays, 2.0**power
    assert_same(estimate(x * scale, q * scale, scale) + x.shape[1] * math.log(scale), estimate(x, q))


@given(data(), estimates)
def test_row_order(arrays, estimate):
    x, q = arrays
    assert_same(estimate(np.random.default_rng(0).permutation(x), q[::-1])[::-1], estimate(x, q))


@given(data(), estimates, st.integers(1, 5))
def test_batch_size(arrays, estimate, parts):
    x, q = arrays
    assert_same(np.concatenate([estimate(x, part) for part in np.array_split(q, min(parts, len(q)))]), estimate(x, q))


@given(data(), densities())
def test_weights_as_repeats(arrays, estimate):
    x, q = arrays
    counts = np.arange(len(x)) % 4
    assert_same(estimate(x, q, weights=counts), estimate(np.repeat(x, counts, axis=0), q))


@given(data(most_dimensions=2), st.sampled_from(WINDOWS))
def test_unit_mass(arrays, kernel):
    x, reach = arrays[0][:200], {"gaussian": 7, "exponential": 16}.get(kernel, 1.1)
    grid = Grid(*np.linspace(x.min(0) - 3 * reach, x.max(0) + 3 * reach, 20_000 if x.shape[1] == 1 else 700).T)
    cell = math.prod(axis[1] - axis[0] for axis in grid.axes)
    assert abs(parzen(x, grid, 3.0, kernel=kernel).sum() * cell - 1) < (1e-2 if kernel in WINDOWS[2:4] else 1e-4)


@given(data(), estimates)
def test_the_same_call_gives_the_same_bits(arrays, estimate):
    assert np.array_equal(estimate(*arrays), estimate(*arrays))


@given(data(), st.sampled_from(METRICS))
def test_distances_grow_with_k(arrays, metric):
    radii = [kth_distance(*arrays, k, metric=metric) for k in sorted({1, 2, len(arrays[0]) // 2 + 1, len(arrays[0])})]
    assert (np.diff(radii, axis=0) >= 0).all()
