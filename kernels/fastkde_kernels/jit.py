"""How the CPU loops are compiled and cached."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# No loop allocates, so reference counting is off: it would put atomic operations around every inlined call.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER = {**_OPTIONS, "no_cpython_wrapper": True}
_FUSED = {"contract"}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()


class _PackageCache(FunctionCache):  # type: ignore[misc]
    """One file for each compiled form, named after all that it depends on.

    Numba's own cache watches only a function's own file, so it keeps stale code after an edit to a callee. It also
    numbers the forms in a shared index, where two processes that compile at once can give two forms one number.
    """

    def _file(self, key: Any) -> Any:
        name = hashlib.sha256(f"{key}{_DIGEST}{numba.__version__}".encode()).hexdigest()[:24]
        return IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}.{name}", _DIGEST)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all of its compiler, which takes longer than most calls and is not needed to run.
        key = self._index_key(signature, context.codegen())
        with self._guard_against_spurious_io_errors():
            data = self._file(key).load(key)
            return None if data is None else self._impl.rebuild(context, data)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._cache_file = self._file(self._index_key(signature, compiled.codegen))
        with contextlib.suppress(OSError):  # A full disk costs the next process time, but must not fail this call.
            super().save_overload(signature, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """An entry point: called from Python, releases the GIL, and is cached on disk."""
    dispatcher = numba.njit(function, fastmath=_FUSED, **_OPTIONS)
    # Typing an argument reads a registry that another thread's compilation may be adding to.
    dispatcher.typeof_pyval = global_compiler_lock(dispatcher.typeof_pyval)
    with contextlib.suppress(RuntimeError):  # With no writable cache folder, each process compiles for itself.
        dispatcher._cache = _PackageCache(function)
    return cast(Function, dispatcher)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a loop, inlined into its caller."""
    return cast(Function, numba.njit(function, fastmath=_FUSED, forceinline=True, **_HELPER))


def unfused[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inline`, but each product is rounded before it is added, as in NumPy."""
    return cast(Function, numba.njit(function, fastmath=False, forceinline=True, **_HELPER))


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """A long part of a loop, which is cheaper to call than to compile into every caller."""
    return cast(Function, numba.njit(function, fastmath=_FUSED, **_HELPER))
