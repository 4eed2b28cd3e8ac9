"""A few of the random calls of `fuzz.py`."""

import pytest

from fuzz import trial

ONCE_FAILED = [226]


@pytest.mark.parametrize("seed", [*range(60), *ONCE_FAILED])
def test_a_random_call(seed):
    trial(seed)
