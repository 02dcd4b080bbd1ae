"""Progress bars on standard error, shown only in a terminal or a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ProgressCallback = Callable[[float], None]


def is_progress_visible() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@contextmanager
def show_progress(description: str, total: float) -> Iterator[ProgressCallback]:
    """Yield a thread-safe callback that advances the bar by a given amount."""
    if not is_progress_visible():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)
