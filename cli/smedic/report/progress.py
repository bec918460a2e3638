"""The bar that counts nodes while a command works."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console


@contextmanager
def progress_bar(total: int, doing: str = "Checking") -> Iterator[Callable[[], None]]:
    """Yields the function to call for each node that is done. It draws on stderr, and only where it can redraw."""
    if not sys.stderr.isatty() or not (console := Console(stderr=True)).is_interactive:
        yield lambda: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (doing, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)
