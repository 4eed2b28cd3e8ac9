"""`fastkde SAMPLES.npy -o density.npz`."""

import argparse
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from .. import Grid, knn_density, parzen, select_bandwidth
from ..arrays import Array
from ..bandwidth import axis_scales
from ..covering import covering_grid, neighbour_grid
from ..inputs import Rows, as_rows
from ..windows import WINDOWS

FORMAT_VERSION = 1


def _bandwidth(text: str) -> str | list[float]:
    return text if text.isalpha() else [float(part) for part in text.split(",")]


def _sizes(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fastkde",
        description="Estimate the density of the samples in a .npy file.",
        epilog="With no file, fastkde times and checks itself on ten million samples. `fastkde info` prints versions, "
        "threads and vector width. `fastkde compile` fills the cache of compiled code.",
    )
    add = parser.add_argument
    add("samples", nargs="?", metavar="SAMPLES.npy", help="an array of shape (n, d) or (n,)")
    add("-o", "--output", type=Path, metavar="FILE.npz", help="where to write the result")
    where = parser.add_mutually_exclusive_group().add_argument
    where("-g", "--grid", type=_sizes, metavar="N[,N...]", help="nodes on each axis (4096, 512 or 128 in 1-D to 3-D)")
    where("--points", metavar="POINTS.npy", help="evaluate at these points instead")
    where("--leave-one-out", action="store_true", help="evaluate at each sample instead, from the others")
    add("-b", "--bandwidth", type=_bandwidth, metavar="H[,H...]", help="a width, one for each axis, or a selector")
    add("--kernel", "--window", choices=WINDOWS, metavar="NAME", help=f"{', '.join(WINDOWS)} (default: gaussian)")
    add("--rtol", type=float, help="the tolerance (default: 1e-6)")
    add("--knn", action="store_true", help="make the nearest-neighbour estimate instead of the Parzen one")
    add("-k", type=int, help="how many neighbours; implies --knn (default: the square root of n)")
    add("--metric", help="euclidean, manhattan or chebyshev; implies --knn")
    add("--log", action="store_true", help="write the log-density")
    add("--method", default="auto", help="direct, tree or lattice; with --knn: tree, faiss or approximate")
    add("--device", choices=("cpu", "cuda"))
    return parser


def _load(path: str) -> Array:
    if Path(path).suffix != ".npy":
        raise ValueError(f"{path} is not a .npy file; load other formats in Python and call fastkde.parzen on them.")
    try:
        return np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"{path} does not hold an array of numbers ({error}); write it with numpy.save.") from error


def run(options: argparse.Namespace) -> None:
    samples = _load(options.samples)
    output: Path | None = options.output
    if output is None or output.suffix != ".npz" or output.is_dir() or not output.parent.is_dir():
        raise ValueError("-o must name a .npz file in a folder that exists, as in `-o density.npz`.")
    start, rows = time.perf_counter(), as_rows(samples, "samples", False)
    by_neighbours = options.knn or options.k is not None or options.metric is not None
    # An interrupted run leaves an earlier result whole, and a folder that cannot be written to fails before the work.
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".fastkde") as folder:
        points, density, settings = (_by_neighbours if by_neighbours else _by_parzen)(rows, options)
        settings |= {f"axis_{j}": axis for j, axis in enumerate(points.axes if isinstance(points, Grid) else ())}
        draft = Path(folder, output.name)
        np.savez(draft, format_version=FORMAT_VERSION, density=density, log=options.log, **settings)
        draft.replace(output)
    shape = " x ".join(map(str, density.shape))
    print(f"{output}: {shape} values from {rows.size:,} samples in {time.perf_counter() - start:.2f} s")


def _given_points(options: argparse.Namespace) -> Array:
    return None if options.leave_one_out else _load(options.points)


def _on_grid(options: argparse.Namespace) -> bool:
    return options.points is None and not options.leave_one_out


def _by_parzen(rows: Rows, options: argparse.Namespace) -> tuple[Any, Array, dict[str, Any]]:
    kernel, width, d = options.kernel or "gaussian", options.bandwidth or "auto", len(rows.low)
    given: Any = rows  # Checked rows spare each call a pass over the file.
    if isinstance(width, str):
        width = select_bandwidth(given, width, kernel=kernel)
    elif len(width) == 1:
        width = width[0]
    scales = axis_scales(width, d, WINDOWS[kernel])
    points = covering_grid(rows, None, *scales, options.grid) if _on_grid(options) else _given_points(options)
    settings = {"bandwidth": width, "kernel": kernel, "rtol": 1e-6 if options.rtol is None else options.rtol}
    density = parzen(given, points, log=options.log, method=options.method, device=options.device, **settings)
    return points, density, settings


def _by_neighbours(rows: Rows, options: argparse.Namespace) -> tuple[Any, Array, dict[str, Any]]:
    if (options.bandwidth, options.kernel, options.rtol) != (None, None, None):
        raise ValueError("--bandwidth, --kernel and --rtol belong to the Parzen estimate; drop them, or drop --knn.")
    points = neighbour_grid(rows, options.grid) if _on_grid(options) else _given_points(options)
    k = math.isqrt(rows.size) if options.k is None else options.k
    settings: dict[str, Any] = {"k": k, "metric": options.metric or "euclidean"}
    how = {"log": options.log, "method": options.method, "device": options.device}
    return points, knn_density(rows.values, points, **how, **settings), settings
