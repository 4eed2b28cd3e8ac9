"""Decides where a call runs, and where its result goes."""

from collections.abc import Callable
from typing import Any

from .arrays import Array, is_on_gpu
from .inputs import check_choice


def check_device(device: str | None) -> None:
    if device is not None:
        check_choice(device, "device", ("cpu", "cuda"))


def run_on(device: str | None, inputs: tuple[Any, ...], compute: Callable[[bool], Array]) -> Any:
    """Call `compute(on_gpu)`. A result from the GPU stays there if any of `inputs` lives there."""
    resident = next(filter(is_on_gpu, inputs), None)
    check_device(device)
    if device == "cpu" or (device is None and resident is None):
        return compute(False)
    from .cuda.interop import run_on_gpu

    return run_on_gpu(lambda: compute(True), resident)
