"""Safety inside a host program. Each test is a process of its own."""

import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT, environment, python

WORK = """
import numpy as np, fastkde
from fastkde.cli.demo import clusters
x, wide = clusters(40_000, 2), clusters(3000, 16)

def work(_=None):
    by_faiss = fastkde.kth_distance(wide, wide, 5, method="faiss")
    return np.r_[fastkde.parzen(x, x, 0.1), fastkde.knn_density(x, x[:999]), by_faiss]
"""


def test_eight_threads_at_once():
    script = """
from concurrent.futures import ThreadPoolExecutor
make = lambda: [model.fit(x) for model in (fastkde.KDE(0.1), fastkde.KNNDensity(), fastkde.KNNDensity(method="faiss"))]
def both(models, i):
    return np.concatenate([work(), *(model.logpdf(x[: 50 + i] * (1 + i)) for model in models)])
alone, shared = make(), make()
with ThreadPoolExecutor(8) as pool:
    results = list(pool.map(both, [shared] * 8, range(8)))
print(all((result == both(alone, i)).all() for i, result in enumerate(results)))
"""
    assert python("-c", WORK + script).strip() == "True"


def test_fork_spawn_and_joblib(tmp_path):
    (tmp_path / "host.py").write_text(
        WORK
        + """
if __name__ == "__main__":
    import joblib, multiprocessing
    expected, results = work(), []
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            results += pool.map(work, range(2))
    results += joblib.Parallel(2)(joblib.delayed(work)() for _ in range(2))
    print(sum(np.allclose(result, expected, rtol=2e-6, atol=0) for result in results))
"""
    )
    assert python(str(tmp_path / "host.py")).strip() == "6"


@pytest.mark.parametrize(
    "call",
    [
        "fastkde.parzen(big, big, 1, rtol=0)",
        "fastkde.kth_distance(big, big, 500, method='tree')",
        "fastkde.kth_distance(big, big, 5, method='faiss')",
        "fastkde.kth_distance(big[:, :2], big[:, :2], 5, method='faiss', metric='manhattan')",
    ],
)
def test_an_interrupt_ends_a_long_call_and_leaves_the_library_usable(call):
    script = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
big = np.random.default_rng(0).normal(size=(999, 24))
{call}
expected, big = work(), np.random.default_rng(0).normal(size=(400_000, 24))
print("started", flush=True)
try:
    {call}
except KeyboardInterrupt:
    print("interrupted", flush=True)
print((work() == expected).all())
"""
    with subprocess.Popen(
        [sys.executable, "-c", WORK + script], env=environment(), stdout=subprocess.PIPE, text=True
    ) as host:
        try:
            assert host.stdout.readline() == "started\n"
            time.sleep(1)
            host.send_signal(signal.SIGINT)
            # Each call would take minutes. The time that an interrupt takes is measured in bench/.
            assert host.communicate(timeout=30)[0].split() == ["interrupted", "True"]
        finally:
            host.kill()


SMALL = """
from fastkde import kth_distance
print(kth_distance([0, 1, 3], [7], 1)[0], kth_distance([[0, 1]], [[3, 5]], 1, method="faiss")[0])
"""


def test_with_nowhere_to_write(tmp_path):
    """Files stand where the cache folders would, which stops the superuser too."""
    shutil.copytree(ROOT / "kernels", tmp_path / "site", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in (tmp_path / "site/fastkde_kernels/__pycache__", tmp_path / "home"):
        blocked.touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    assert python("-c", SMALL, PYTHONPATH=f"{tmp_path / 'site'}:{ROOT}", **nowhere).split() == ["4.0", "5.0"]
    assert not list(tmp_path.rglob("*.nbc"))


def test_processes_fill_a_cold_cache_together(tmp_path):
    def run(_):
        return python("-c", SMALL, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DEBUG_CACHE="1")

    with ThreadPoolExecutor(3) as pool:
        reports = [*pool.map(run, range(3)), run(None)]
    assert all(report.endswith("4.0 5.0\n") for report in reports)
    assert "data loaded" in reports[-1] and "data saved" not in reports[-1]


@pytest.mark.parametrize(
    ("setup", "variables"),
    [
        ("", {"OMP_NUM_THREADS": "1,4"}),
        ("", {"NUMBA_NUM_THREADS": "1"}),
        ("import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}),
    ],
)
def test_the_default_number_of_threads(setup, variables):
    script = "import threading; work(); print(fastkde.get_num_threads(), threading.active_count())"
    assert python("-c", setup + WORK + script, **variables).split() == ["1", "1"]


def test_setting_the_number_of_threads():
    script = """
import threading
fastkde.set_num_threads(1)
expected = work()
print(threading.active_count())
with fastkde.set_num_threads(5):
    print(fastkde.get_num_threads(), np.allclose(work(), expected, rtol=2e-6, atol=0), threading.active_count() > 2)
print(fastkde.get_num_threads())
"""
    assert python("-c", WORK + script).split() == ["1", "5", "True", "True", "1"]


def test_settings_and_memory_are_left_as_they_were():
    script = """
import logging, os, resource, warnings
import faiss, numba, numpy as np, scipy.stats, sklearn.base, threadpoolctl

def settings():
    pools = [(pool["filepath"], pool["num_threads"]) for pool in threadpoolctl.threadpool_info()]
    numbas = {name: value for name, value in vars(numba.config).items() if name.isupper()}
    return (np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist(), numbas, sorted(pools),
            dict(os.environ), faiss.omp_get_max_threads(), faiss.cvar.distance_compute_blas_threshold,
            list(logging.root.handlers), logging.root.level, list(warnings.filters))

before = settings()
WORK
model = fastkde.KDE().fit(x)
work(), fastkde.kth_distance(np.tile(wide, (3, 1)), wide, 5, method="approximate")
print([old for old, new in zip(before, settings()) if old != new])

def resident(calls):
    for i in range(calls // 4):
        fastkde.parzen(x[:300], x[:9], 0.1 + i * 1e-4), fastkde.knn_density(x[:300], x[:9])
        model.pdf(x[i : i + 3]), fastkde.kth_distance(wide[:50], wide[:2], 3, method="faiss")
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

warm = resident(1000)
print(resident(10_000) - warm < 2e6)
"""
    assert python("-c", script.replace("WORK", WORK)).splitlines() == ["[]", "True"]


def test_arguments_are_not_typed_while_another_thread_compiles():
    script = """
from concurrent.futures import ThreadPoolExecutor
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import typeof_impl
from fastkde_kernels.rows import widen_range

class Probe:
    pass

held = []
typeof_impl.register(Probe)(lambda *_: held.append(global_compiler_lock.is_locked()))
ThreadPoolExecutor().submit(widen_range, *[Probe()] * widen_range.py_func.__code__.co_argcount).exception()
print(held[0])
"""
    assert python("-c", script).strip() == "True"


def test_a_call_keeps_no_hold_on_its_samples():
    script = """
import gc, weakref
grid = fastkde.Grid(*[np.linspace(-5, 5, 40)] * 2)
calls = [
    lambda samples: fastkde.parzen(samples, x, 0.1, method="lattice"),
    lambda samples: fastkde.parzen(samples, grid),
    lambda samples: fastkde.knn_density(samples, x[:99]),
]
for call in calls:
    call(x)  # Numba's compiler makes cycles of its own.
gc.disable()
for call in calls:
    samples = x.copy()
    alive = weakref.ref(samples)
    call(samples)
    del samples
    print(alive() is None)
"""
    assert python("-c", WORK + "fastkde.set_num_threads(1)" + script).split() == ["True"] * 3
