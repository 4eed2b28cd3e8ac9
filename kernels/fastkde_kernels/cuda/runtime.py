"""The one place that imports CUDA, and the differences between a GPU and Numba's simulator."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple, cast

from numba import config, cuda

__all__ = ["SIMULATED", "Kernel", "cuda", "device", "fma"]

SIMULATED = bool(config.ENABLE_CUDASIM)
_FULL_GRID = 128  # Numba warns about fewer blocks than this, so every kernel ignores blocks that it does not need.


def device[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel."""
    return cast(Function, cuda.jit(function, device=True))


@device
def _hardware_fma(a: float, b: float, c: float) -> Any:
    return cuda.fma(a, b, c)


def _simulated_fma(a: float, b: float, c: float) -> Any:
    """The simulator's own rounds twice."""
    return float(Fraction(a) * Fraction(b) + Fraction(c))


fma = _simulated_fma if SIMULATED else _hardware_fma


class Kernel(NamedTuple):
    function: Callable[..., None]
    compiled: Any
    threads: int
    fastmath: bool

    @classmethod
    def of(cls, function: Callable[..., None], threads: int, fastmath: bool = False) -> Kernel:
        return cls(function, cuda.jit(function, fastmath=fastmath), threads, fastmath)

    def launch(self, blocks: int, *arguments: Any) -> None:
        self.compiled[blocks if SIMULATED else max(blocks, _FULL_GRID), self.threads](*arguments)

    def launch_for(self, items: int, *arguments: Any) -> None:
        """One thread for each item."""
        kernel = self._replace(threads=min(items, 8)) if SIMULATED else self  # Idle threads are slow to simulate.
        kernel.launch(-(-items // kernel.threads), *arguments)
