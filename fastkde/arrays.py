"""Turns what users pass into arrays of real numbers."""

import mmap
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .progress import tracked

Floats = NDArray[np.float64]
Array = Any  # a NumPy array, or a CuPy one. NumPy's functions hand the second kind over to CuPy.


def is_on_gpu(value: object) -> bool:
    device = getattr(value, "__dlpack_device__", None)
    return not isinstance(value, np.ndarray) and device is not None and device()[0] in (2, 13)  # CUDA, or managed


def is_lazy(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__")


def lazy_array(value: Any) -> Array:
    """A Dask array, from one or from Dask's columns."""
    return value.to_dask_array() if hasattr(type(value), "to_dask_array") else value


def is_mapped(array: Any) -> bool:
    """Whether an array is a view of a file, which may be larger than memory."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def to_host(array: Array) -> NDArray[Any]:
    return np.asarray(array.get() if is_on_gpu(array) else array)


def beside(model: Array, array: Array) -> Array:
    """`array`, on the host or the GPU as `model` is."""
    return sys.modules["cupy"].asarray(array) if is_on_gpu(model) else to_host(array)


def as_real(value: Any, name: str) -> Array:
    """An array of real numbers in their own dtype, copied only if it must be."""
    if is_on_gpu(value):
        from .cuda.interop import as_cupy

        array = as_cupy(value)
    elif np.ma.is_masked(value):
        raise ValueError(f"{name} has masked values; drop or fill them first.")
    else:
        try:
            array = np.asarray(value)
            if array.dtype == object:  # pandas' nullable columns, among others
                array = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} must be a rectangular array of numbers with no missing values ({error})."
            ) from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}; convert it first.")
    return array


def as_floats(value: Any, name: str) -> Floats:
    """A small argument, as finite float64 on the host."""
    if value is None:
        raise TypeError(f"{name} is None; pass numbers.")
    array = to_host(as_real(value, name)).astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity; pass finite numbers.")
    return array


def for_kernel(array: NDArray[Any]) -> Floats:
    """A chunk of input in the one form that the loops are compiled for: float64, C order and read-only."""
    view = np.ascontiguousarray(array, np.float64).view()
    view.flags.writeable = False
    return view


def in_blocks(count: int, size: int, compute: Callable[[slice], Array]) -> Array:
    """Stack the results for slices of at most `size`, which bounds the working memory."""
    first = compute(slice(0, min(size, count)))
    if count <= size:
        return first
    result = np.empty_like(first, shape=(count, *first.shape[1:]))
    result[:size] = first
    for start in tracked(range(size, count, size), "evaluating"):
        result[start : start + size] = compute(slice(start, min(start + size, count)))
    return result


def aligned(size: int, allocate: Callable[[int], Floats] = np.empty) -> Floats:
    """Memory that starts on a cache line, so that no vector straddles two."""
    memory = allocate(size + 7)
    skip = -memory.__array_interface__["data"][0] // 8 % 8
    return memory[skip : skip + size]
