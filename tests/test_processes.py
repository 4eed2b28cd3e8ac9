"""What shows only in a new process."""

import pytest

from support import python


def test_the_engine_tests_pass_in_the_cuda_simulator():
    pytest.importorskip("numba_cuda")
    report = python("-m", "pytest", "-q", "tests/engines", FASTKDE_TEST_DEVICE="cuda", NUMBA_ENABLE_CUDASIM="1")
    assert " passed" in report


def test_the_functions_import_no_more_than_they_need():
    script = """
import sys, fastkde
fastkde.parzen([0, 1, 3], [2]), fastkde.knn_density([[0, 1], [3, 4]], [[2, 2]])
print(*{"sklearn", "faiss", "cupy", "matplotlib"} & set(sys.modules))
"""
    assert python("-c", script).strip() == ""


def test_asking_for_a_gpu_without_one_says_what_is_missing():
    script = """
import fastkde
try:
    fastkde.parzen([0, 1], [0], 1, device="cuda")
except RuntimeError as error:
    print(error)
"""
    assert "NVIDIA GPU" in python("-c", script, CUDA_VISIBLE_DEVICES="")


def test_nothing_is_left_to_compile_after_the_compile_command():
    python("-m", "fastkde", "compile")
    script = """
import numpy as np, fastkde
from fastkde.cli.demo import clusters
from fastkde.windows import WINDOWS
for d in (1, 2, 3, 5):
    x = clusters(30_000, d).astype(np.float32)
    for points in (x[:3000], fastkde.Grid(*[np.linspace(-4, 4, round(9000 ** (1 / d)))] * d)):
        fastkde.knn_density(x.round(1), points)
        for kernel in WINDOWS:
            fastkde.parzen(x, points, 0.3, kernel=kernel, weights=np.arange(len(x)))
        for rtol in (1e-2, 1e-10):
            fastkde.parzen(x, points, 0.3, rtol=rtol, log=True)
"""
    events = python("-c", script, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in events and "data saved" not in events
