"""`fastkde info` and `fastkde compile`."""

import platform
import time
from importlib import metadata

from fastkde_kernels.simd import WIDTH

from .. import threads

_PACKAGES = ("fastkde-numba", "numpy", "scipy", "numba", "llvmlite", "faiss-cpu", "scikit-learn", "numba-cuda")


def info() -> None:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    facts = {"python": platform.python_version(), **{name: installed.get(name, "not installed") for name in _PACKAGES}}
    facts |= {"threads": str(threads.count()), "vector width": f"{64 * WIDTH} bits"}
    for name, value in facts.items():
        print(f"{name:<15}{value}")


def compile_all() -> None:
    from ..precompile import steps

    start = time.perf_counter()
    print("Compiling the CPU loops that are not yet in the cache ...", flush=True)
    for step in steps():
        step()
    print(f"Done in {time.perf_counter() - start:.0f} s.")
