"""How the CPU loops are compiled and cached."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., Any])

# No loop allocates, so reference counting is off: it would put atomic operations around every inlined call.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER = {**_OPTIONS, "no_cpython_wrapper": True}
_FUSED = {"contract"}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()


class _PackageCache(FunctionCache):  # type: ignore[misc]
    """Numba watches only a function's own file, and would keep stale code after an edit to a callee."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _DIGEST


def kernel(function: Function) -> Function:
    """An entry point: called from Python, releases the GIL, and is cached on disk."""
    dispatcher = numba.njit(function, fastmath=_FUSED, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # With no writable cache folder, each process compiles for itself.
        dispatcher._cache = _PackageCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A part of a loop, inlined into its caller."""
    return cast(Function, numba.njit(function, fastmath=_FUSED, forceinline=True, **_HELPER))


def unfused(function: Function) -> Function:
    """As `inline`, but each product is rounded before it is added, as in NumPy."""
    return cast(Function, numba.njit(function, fastmath=False, forceinline=True, **_HELPER))


def subroutine(function: Function) -> Function:
    """A long part of a loop, which is cheaper to call than to compile into every caller."""
    return cast(Function, numba.njit(function, fastmath=_FUSED, **_HELPER))
