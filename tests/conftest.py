import functools
import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
    sys.setswitchinterval(2e-4)  # The simulator waits for its threads in a busy loop.


@pytest.fixture(scope="session")
def data_folder():
    if "FASTKDE_TEST_DATA" not in os.environ:
        pytest.skip("FASTKDE_TEST_DATA does not name the folder of real data")
    return Path(os.environ["FASTKDE_TEST_DATA"])


@pytest.fixture(scope="session")
def r_values(data_folder):
    return json.loads((data_folder / "r_values.json").read_text())


@pytest.fixture(scope="session")
def dataset(data_folder):
    """Loads `file` or `file.columns`, as the keys of R's values name them."""
    pairs = {"ldl_adiposity": ["ldl", "adiposity"], "lon_lat": ["longitude", "latitude"]}

    @functools.cache
    def load(name):
        import pandas as pd

        file, _, columns = name.partition(".")
        table = pd.read_csv(data_folder / f"{file}.csv")
        return (table[pairs.get(columns, columns)] if columns else table).to_numpy(float)

    return load


@pytest.fixture
def axes():
    """Makes axes that no window shows."""
    from matplotlib.figure import Figure

    return lambda **options: Figure().add_subplot(**options)
