"""Takes arrays from CuPy, PyTorch and JAX without a copy, and hands results back in kind."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ..arrays import Array, to_host

_MISSING = [name for name in ("numba_cuda", "cupy") if importlib.util.find_spec(name) is None]
_SIMULATED = bool(numba.config.ENABLE_CUDASIM)
if _MISSING and not _SIMULATED:
    raise RuntimeError(
        f"device='cuda' needs an NVIDIA GPU and the cuda extra, and {' and '.join(_MISSING)} cannot be imported; "
        "run `pip install '.[cuda]'` in fastkde's source folder, or pass device='cpu'."
    )

# The arrays that kernels take: CuPy's, or NumPy's in the simulator.
xp: Any = np if _SIMULATED else importlib.import_module("cupy")


def as_cupy(value: Any) -> Array:
    """DLPack makes the current stream wait for the work that the array's own library has queued on it."""
    if isinstance(value, xp.ndarray):
        return value
    array = xp.from_dlpack(value.detach() if hasattr(value, "detach") else value)
    return array if array.dtype.kind in "biuc" or array.itemsize >= 4 else array.astype(np.float32)


def run_on_gpu(compute: Callable[[], Array], resident: Any) -> Any:
    """Run on the GPU that holds `resident`, and give the result in its library. Without it the result is NumPy's."""
    if _SIMULATED:
        return compute()
    try:
        current = xp.cuda.Device()
    except xp.cuda.runtime.CUDARuntimeError as error:
        raise RuntimeError(
            f"device='cuda' found no usable NVIDIA GPU or driver ({error}); pass device='cpu'."
        ) from error
    with current if resident is None else xp.cuda.Device(resident.__dlpack_device__()[1]):
        # Numba launches on the default stream, which does not wait for a non-blocking one.
        xp.cuda.get_current_stream().synchronize()
        with xp.cuda.Stream.null as stream:
            result = compute()
            result = to_host(result) if resident is None else xp.ascontiguousarray(xp.asarray(result))
            stream.synchronize()
    return result if resident is None else _in_library_of(resident, result)


def _in_library_of(model: Any, result: Array) -> Any:
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "torch" in libraries:
        return importlib.import_module("torch").from_dlpack(result)
    if libraries & {"jax", "jaxlib"}:
        jax = importlib.import_module("jax")
        with jax.enable_x64(True):  # Otherwise JAX rounds to float32, where densities underflow.
            return jax.dlpack.from_dlpack(result)
    return result
