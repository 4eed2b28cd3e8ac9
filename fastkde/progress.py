"""A progress bar for long work, on a terminal or in a notebook, and nowhere else."""

import contextlib
import sys
from collections.abc import Callable, Iterator

DELAY = 1.0  # seconds of work before a bar appears


@contextlib.contextmanager
def progress(description: str, total: float | None = None, unit: str = " steps") -> Iterator[Callable[..., object]]:
    """Gives a function to call with each amount that is done."""
    if not ("ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())):
        yield lambda amount=1: None
        return
    from tqdm import tqdm

    with tqdm(desc=description, total=total, unit=unit, unit_scale=total is not None, delay=DELAY, leave=False) as bar:
        yield bar.update
