"""Chooses engines and their parameters. Everything here is a pure function of sizes, window and tolerance.

Costs are in nanoseconds on one core. Only their ratios matter.
"""

from fastkde_kernels.formulas import EXPONENTIAL, GAUSSIAN

from .windows import Window


def pair_nanoseconds(d: int, window: Window) -> float:
    return 0.025 * d + {GAUSSIAN: 0.17, EXPONENTIAL: 0.3}.get(window.code, 0.1)


def sum_leaf_size(n: int, m: int, d: int) -> int:
    return 32
