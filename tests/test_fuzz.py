"""A few of the random calls of `fuzz.py`."""

import pytest

from fastkde.lattice.regions import GridRegion
from fuzz import trial

ONCE_FAILED = [226]


@pytest.mark.parametrize("seed", [*range(60), *ONCE_FAILED])
def test_a_random_call(seed):
    trial(seed)


def test_the_search_for_patches_ends_where_no_lattice_serves(monkeypatch):
    looks, pairs = [], GridRegion.pairs
    monkeypatch.setattr(GridRegion, "pairs", lambda region: looks.append(region.shape) or pairs(region))
    trial(1013287)  # 31,708 samples on 19³ nodes at rtol = 1e-12
    assert 0 < len(looks) < 3000
