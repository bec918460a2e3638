"""The bar that counts nodes while a command works."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from rich.console import Console

WIDTH = 30


@contextmanager
def progress_bar(total: int, doing: str = "Checking") -> Iterator[Callable[[], None]]:
    """Yields the function to call for each node that is done. It draws on stderr, and only where it can redraw."""
    if not sys.stderr.isatty() or not (console := Console(stderr=True)).is_interactive:
        yield lambda: None
        return
    from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    # Rich's own bar is not ASCII even with LANG=C, and takes colours to show how far it is.
    hashes = TextColumn(f"[{{task.description:{WIDTH}}}]", markup=False)
    columns = (doing, hashes, MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task, done = bar.add_task("", total=total), count(1)
        yield lambda: bar.update(task, advance=1, description="#" * (next(done) * WIDTH // total))
