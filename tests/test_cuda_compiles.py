"""Every GPU kernel compiles for an H100 without spills. No GPU is needed."""

import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("numba_cuda")

import numba
from cuda.pathfinder import find_nvidia_binary_utility
from numba import boolean, cuda, float32, float64, int32, int64

from fastkde_kernels import formulas
from fastkde_kernels.cuda import kth, lattice, rows
from fastkde_kernels.cuda.pair_sums import sum_scan

PTXAS = find_nvidia_binary_utility("ptxas")
VECTOR, MATRIX, CUBE, INTEGERS = float64[::1], float64[:, ::1], float64[:, :, ::1], int64[::1]


def scan_case(scan):
    table = numba.from_dtype(scan.layout.real)[::1]
    return scan.kernel, (table, table, MATRIX, CUBE, MATRIX, INTEGERS)


def sums(window=formulas.GAUSSIAN, d=3, columns=1, real=np.float64, fine=False, two_floats=False, leave_out=False):
    return scan_case(sum_scan(window, d, columns, real, fine, two_floats, leave_out))


SINGLE = {
    "gaussian": sums(real=np.float32),
    "exponential": sums(formulas.EXPONENTIAL, d=2, real=np.float32),
    "wide": sums(d=16, columns=2, real=np.float32, leave_out=True),
}
KERNELS = {
    **{f"window {window}": sums(window, d=2) for window in range(10)},
    **{f"float32 {name}": case for name, case in SINGLE.items()},
    "every option": sums(columns=4, fine=True, two_floats=True, leave_out=True),
    "unstaged": sums(d=1000),
    **{f"bracket {metric}": scan_case(kth.bracket_scan(32, metric, metric == 0)) for metric in range(3)},
    "shell": scan_case(kth.shell_scan(3, formulas.EUCLIDEAN)),
    "narrow": (kth.narrow, (MATRIX, MATRIX, INTEGERS, int64, float64)),
    "range": (rows.column_range, (float32[:, :], MATRIX, MATRIX)),
    "whiten": (rows.whiten, (MATRIX, VECTOR, MATRIX, boolean, float32[:, ::1])),
    "keys": (lattice.tile_keys, (MATRIX, MATRIX, int64, int32[::1])),
    "filter": (lattice.filter_axis, (MATRIX, CUBE, INTEGERS, INTEGERS, MATRIX)),
    **{
        f"spread {d}": (lattice.spread_kernel(d, 12), (MATRIX, VECTOR, int32[::1], INTEGERS, MATRIX, MATRIX, VECTOR))
        for d in (1, 2, 3)
    },
    **{f"gather {d}": (lattice.gather_kernel(d, 12), (VECTOR, MATRIX, MATRIX, MATRIX, VECTOR)) for d in (1, 2, 3)},
}


@pytest.fixture(autouse=True)
def pretend_h100(monkeypatch):
    """Numba asks the driver which chip to compile device functions for."""
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))


def to_ptx(kernel, signature):
    return cuda.compile_ptx(kernel.function, signature, fastmath=kernel.fastmath, cc=(9, 0))[0]


@pytest.mark.parametrize("name", KERNELS)
def test_compiles_without_spills(name, tmp_path):
    ptx = to_ptx(*KERNELS[name])
    assert ".target sm_90" in ptx
    (tmp_path / "kernel.ptx").write_text(ptx)
    done = subprocess.run([PTXAS, "-v", "-arch=sm_90", "kernel.ptx"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in done.stderr


@pytest.mark.parametrize("name", SINGLE)
def test_float32_inner_loop_holds_no_float64(name):
    lines = to_ptx(*SINGLE[name]).splitlines()
    exponentials = [i for i, line in enumerate(lines) if "ex2.approx" in line]
    labels = {line.rstrip(":"): i for i, line in enumerate(lines) if re.fullmatch(r"\$\w+:", line)}
    jumps = [(labels[jump[1]], i) for i, line in enumerate(lines) if (jump := re.search(r"bra\S*\s+(\$\w+);", line))]
    loops = [(start, stop) for start, stop in jumps if start <= exponentials[0] and exponentials[-1] <= stop]
    start, stop = min(loops, key=lambda loop: loop[1] - loop[0])
    assert [line for line in lines[start:stop] if ".f64" in line] == []
