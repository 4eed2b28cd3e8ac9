"""What a caller waits for, apart from the work: pytest bench/latency.py -s"""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import fastkde
from fastkde.cli.demo import clusters

FIRST_CALL = """
import numpy as np, fastkde
x = np.random.default_rng(0).normal(size=(100_000, 2))
grid = fastkde.Grid(*[np.linspace(-3, 3, 256)] * 2)
"""


@pytest.mark.parametrize(
    "call", ["parzen(x, grid, 0.1)", "parzen(x, x, 0.1)", "knn_density(x, grid)", "parzen(x, grid)"]
)
def test_a_new_process(call, tmp_path):
    def run():
        start = time.perf_counter()
        script = f"{FIRST_CALL}fastkde.{call}"
        subprocess.run([sys.executable, "-c", script], env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True)
        return time.perf_counter() - start

    print(f"\n| `{call}` | {run():.1f} s | {min(run(), run(), run()):.2f} s |")


LONG_CALLS = {
    "the direct sum": (24, 10**6, lambda x: fastkde.parzen(x, x, 1, rtol=0)),
    "the tree's sum": (5, 3 * 10**6, lambda x: fastkde.parzen(x, x, 0.5, method="tree")),
    "the lattice": (3, 3 * 10**7, lambda x: fastkde.parzen(x, x, 0.1)),
    "the tree's neighbours": (8, 3 * 10**6, lambda x: fastkde.kth_distance(x, x, 500, method="tree")),
    "FAISS": (24, 10**6, lambda x: fastkde.kth_distance(x, x, 5, method="faiss")),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_an_interrupt(name):
    d, n, call = LONG_CALLS[name]
    x, waits = clusters(n, d), []
    call(x[:20_000])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for delay in np.linspace(0.1, 2, 6):
        timer, start = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)), time.perf_counter()
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            call(x)
            timer.cancel()
        waits.append(time.perf_counter() - start - delay)
    print(f"\n| {name}, {n:.0e} × {d} | {max(waits):.2f} s |")
