"""Real data, against the reference and against R."""

import numpy as np
import pytest

from fastkde import Grid, knn_density, kth_distance, parzen, reference
from support import assert_within, check_neighbours

ONE_COLUMN = ["faithful.eruptions", "faithful.waiting", "SAheart.sbp"]
TWO_COLUMNS = ["faithful", "SAheart.ldl_adiposity", "california_housing.lon_lat"]


@pytest.mark.parametrize("name", [*ONE_COLUMN, *TWO_COLUMNS, "california_housing.median_income", "flights.arr_delay"])
@pytest.mark.parametrize("method", ["auto", "tree", "lattice"])
def test_densities_match_r(name, method, dataset, r_values):
    inputs = r_values[name]["inputs"]
    density = parzen(dataset(name), inputs["pts"], inputs.get("h", inputs.get("H")), method=method)
    assert density == pytest.approx(r_values[name]["kde"]["value"], rel=1e-6, abs=0)


@pytest.mark.parametrize("name", [*ONE_COLUMN, *TWO_COLUMNS])
@pytest.mark.parametrize("method", ["tree", "faiss"])
def test_distances_match_r(name, method, dataset, r_values):
    radii = kth_distance(dataset(name), r_values[name]["inputs"]["pts"], 10, method=method)
    assert radii == pytest.approx(r_values[name]["knn_dist_k10"]["value"], rel=1e-14, abs=0)


@pytest.mark.parametrize(("d", "nodes"), [(1, 4096), (2, 512), (3, 96)])
def test_grids_over_the_flights(d, nodes, dataset):
    samples = dataset("flights")[:, :d]
    grid = Grid(*np.linspace(samples.min(0), samples.max(0), nodes).T)
    density = parzen(samples, grid, 3.0).ravel()
    checked = np.argsort(density)[-np.geomspace(1, grid.size, 16).astype(int)]
    truth = reference.parzen(samples, grid.nodes(checked), 3.0)
    assert_within(density[checked], truth, 1e-6 * (truth + (18 * np.pi) ** (-d / 2) / len(samples)))


@pytest.mark.parametrize("method", ["tree", "faiss"])
@pytest.mark.parametrize("d", [2, 8])
def test_neighbours_among_the_houses(d, method, dataset):
    samples = dataset("california_housing")[:, :d]
    check_neighbours(samples, samples[::500], 143, method=method)


def test_beside_a_repeated_value(dataset):
    density = knn_density(dataset("flights.arr_delay"), np.arange(-10, 10, 0.1))
    assert density.min() > 0.005 and density.max() < 0.03
