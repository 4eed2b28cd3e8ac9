"""Every case beside its peers: pytest bench"""

import pytest

from cases import CASES
from densities import DENSITIES
from models import MODELS
from sweeps import SWEEPS
from tour import TOUR


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
@pytest.mark.parametrize(
    "case", CASES + SWEEPS + DENSITIES + MODELS + TOUR, ids=lambda case: f"{case.table}: {case.name}"
)
def test_speed(case, contest):
    contest(case)
