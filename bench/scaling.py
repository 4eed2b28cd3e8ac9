"""Memory maps and Dask: pytest bench/scaling.py -s. It writes 4 GB to a temporary folder."""

import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait

import fastkde
from cases import WIDTHS, covering
from fastkde.cli.demo import clusters

NODES = {1: 4096, 2: 512}
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": 0}


def best(call):
    return min(timeit.repeat(call, number=1, repeat=3))


def private_megabytes():
    return (
        next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if "RssAnon" in line)
        / 1e3
    )


def peak_private_megabytes(call):
    with ThreadPoolExecutor(1) as pool:
        running, peak = pool.submit(call), 0
        while not running.done():
            peak = max(peak, private_megabytes())
            time.sleep(0.002)
        running.result()
    return peak


@pytest.mark.parametrize(("d", "n"), [(1, 10**9), (2, 2 * 10**8)])
def test_a_memory_map(d, n, tmp_path):
    written = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (n, d))
    some = clusters(10**6, d)
    for start in range(0, n, 10**6):
        written[start : start + 10**6] = some + 0.01 * start / n
    x, q = np.load(tmp_path / "x.npy", mmap_mode="r"), clusters(10**5, d, seed=2)
    grid = covering(x[: 10**6], NODES[d], 1)
    calls = {
        "grid": lambda x: fastkde.parzen(x, grid, WIDTHS[d]),
        "1e5 points": lambda x: fastkde.parzen(x, q, WIDTHS[d]),
        "auto": fastkde.select_bandwidth,
    }
    mapped = {
        name: (peak_private_megabytes(lambda call=call: call(x)), best(lambda call=call: call(x)))
        for name, call in calls.items()
    }
    x = np.array(x)
    (tmp_path / "x.npy").unlink()
    for name, (megabytes, seconds) in mapped.items():
        in_memory = f"{best(lambda name=name: calls[name](x)):.2f} s" if name != "auto" or d > 1 else ""
        print(f"\n| {n:.0e} × {d}, {name} | {seconds:.2f} s | {in_memory} | {megabytes:.0f} |")


@pytest.mark.parametrize("d", [1, 2])
def test_the_threaded_scheduler(d):
    x = np.tile(clusters(10**7, d), (10, 1))
    samples, grid = da.from_array(x, ("auto", -1)), covering(x[: 10**6], NODES[d], 1)
    lazy, plain = (
        best(lambda: fastkde.parzen(samples, grid, WIDTHS[d]).compute()),
        best(lambda: fastkde.parzen(x, grid, WIDTHS[d])),
    )
    print(f"\n| threads, 1e8 × {d} | {lazy:.2f} s | plain call {plain:.2f} s | {lazy / plain:.2f}× its time |")


def moved(client, result):
    """What workers send each other in computing it. The scheduler may also move blocks to balance the load."""
    client.run(lambda dask_worker: dask_worker.transfer_outgoing_log.clear())
    result.compute()
    logs = client.run(lambda dask_worker: [entry["keys"] for entry in dask_worker.transfer_outgoing_log])
    sent = [(str(key), size) for log in logs.values() for keys in log for key, size in keys.items()]
    others = [size for key, size in sent if not key.startswith(("_block", "('normal"))]
    return f"{sum(others) / 1e6:.1f} MB | {len(sent) - len(others)}"


def test_two_workers():
    seconds, grid, q = [], covering(clusters(10**6, 2), 512, 1), clusters(10**4, 2, seed=2)
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, **LOCAL) as cluster, Client(cluster) as client:
            samples = da.random.default_rng(0).normal(0, 2, (10**8, 2), chunks=(10**8 // 16, 2)).persist()
            wait(samples)
            seconds.append(best(lambda samples=samples: fastkde.parzen(samples, grid, 0.1).compute()))
            if workers == 2:
                print(f"\n| 512² grid, 16 blocks | {moved(client, fastkde.parzen(samples, grid, 0.1))} |")
                for k in (10, 1000, 10_000):
                    sent = moved(client, fastkde.kth_distance(samples[: 25 * 10**6], q, k))
                    print(f"| k = {k:,}, 1e4 points, 4 blocks | {sent} |")
    print(f"| one worker {seconds[0]:.2f} s | two {seconds[1]:.2f} s | {seconds[0] / seconds[1]:.2f}× |")
