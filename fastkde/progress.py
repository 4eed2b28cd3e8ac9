"""A progress bar for long work, on a terminal or in a notebook, and nowhere else."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence

DELAY = 1.0  # seconds of work before a bar appears


@contextlib.contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[], object]]:
    """Gives a function to call after each step."""
    if not ("ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())):
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc=description, total=total, unit=" steps", delay=DELAY, leave=False) as bar:
        yield bar.update


def tracked[Step](steps: Sequence[Step], description: str) -> Iterator[Step]:
    """Each of some equal steps in turn."""
    if len(steps) < 2:
        yield from steps
        return
    with progress(description, len(steps)) as advance:
        for step in steps:
            yield step
            advance()
