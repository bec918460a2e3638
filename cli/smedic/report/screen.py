"""Lays out and prints reports and the progress bar. It escapes control characters, and wraps only on a terminal.

Progress goes to stderr.
"""

import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple, ParamSpec

from rich.console import Console
from rich.text import Text

from smedic.model.findings import Status
from smedic.util.words import one_line, printable

STYLES = {
    Status.FAIL: "bold red",
    Status.UNKNOWN: "bold magenta",
    Status.WARN: "bold yellow",
    Status.PASS: "green",
    Status.SKIP: "dim",
}
LEAST_ROOM = 30
"""With fewer columns left, a text goes under its head."""
INDENT = 4
_COMMAND = re.compile(r"\b(?:Next|Run|then): .+|`[^`]+`|\bsmedic [a-z]+(?: --[a-z-]+)+")
"""A command within a sentence. It is never wrapped, since half of it would run when it is pasted."""
_LEAD = re.compile(r" *(?:->? )?")
GAP = 2
WIDEST = 28
"""A longer cell sticks out of its column."""
BAR_WIDTH = 30

P = ParamSpec("P")
Cell = str | Text
Rows = Sequence[Sequence[Cell]]


class Headed(NamedTuple):
    """A line whose head stays whole, and whose text wraps to the margin."""

    head: Text
    text: Text
    margin: int


Line = Text | Headed


def plain(text: str, style: str = "") -> Text:
    """Text of any origin, on one line. Rich would take a string for markup."""
    return Text(one_line(text, 100_000), style)


def verbatim(text: str, style: str = "") -> Text:
    """Text to be pasted, which keeps its spaces and never wraps."""
    return Text(printable(text), style, no_wrap=True)


def with_next(sentence: Text, command: str | None) -> Text:
    return sentence + Text(printable(f" Next: {command}")) if command else sentence


def terminal_width() -> int | None:
    console = Console()
    return console.width if console.is_terminal else None


def unwrapped(line: Line) -> Text:
    whole = _safe(line if isinstance(line, Text) else line.head + line.text)
    whole.rstrip()
    return whole


def emit(lines: Iterable[Line], *, stderr: bool = False) -> None:
    console = Console(highlight=False, stderr=stderr)
    if console.is_terminal:
        width = console.width
        for part in (part for line in lines for part in _wrapped(line, width)):
            console.print(part, soft_wrap=True)
    else:  # Rich takes a hundred times as long over a line.
        console.file.writelines(f"{unwrapped(line).plain}\n" for line in lines)


def print_report(
    json: bool, as_json: Callable[P, str], lines: Callable[P, Iterable[Line]], /, *args: P.args, **kwargs: P.kwargs
) -> None:
    """Print one of a report's two forms. Both take the same arguments."""
    if json:
        print(as_json(*args, **kwargs))
    else:
        emit(lines(*args, **kwargs))


def print_parts(parts: Iterable[str]) -> None:
    """Print one line that is too long to be put together in memory."""
    for part in parts:
        print(part, end="")
    print()


def _safe(text: Text) -> Text:
    return text if text.plain.isprintable() else Text(printable(text.plain), text.style, no_wrap=text.no_wrap)


def _wrapped(line: Line, width: int) -> Iterator[Text]:
    head, text, margin = Headed(Text(), line, 0) if isinstance(line, Text) else line
    if (whole := unwrapped(line)).cell_len <= width or text.no_wrap or not text:
        yield whole
        return
    head, text = _safe(head), _safe(text)
    margin = margin if width - margin >= LEAST_ROOM else min(margin, INDENT)
    if head and width - head.cell_len < LEAST_ROOM:
        yield from [unwrapped(head)] if head.plain.strip() else []
        head = Text(" " * margin)
    margin += len(lead[0]) if (lead := _LEAD.match(text.plain)) else 0

    glued, end = _COMMAND.sub(lambda command: command[0].replace(" ", "\0"), text.plain), 0
    indents = " " * head.cell_len, " " * margin
    wrapper = textwrap.TextWrapper(width, *indents, expand_tabs=False, replace_whitespace=False)
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    for n, words in enumerate(map(str.strip, wrapper.wrap(glued))):
        start = glued.index(words, end)
        end = start + len(words)
        # What is too long for its column may still fit the terminal.
        yield Text(" " * max(min(margin, width - len(words)), 0)) + text[start:end] if n else head + text[:end]


class HostList(Text):
    """A cell that gets a line of its own if it is too long, so that the rest of its row stays in the columns."""

    def __init__(self, hosts: str, style: str = "bold") -> None:
        super().__init__(plain(hosts).plain, style)


def columns(rows: Rows, indent: int = 2) -> Iterator[Line]:
    """Lay out the rows. Empty columns are left out, and on a terminal the last one wraps."""
    cells = [[plain(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [column_width(column, WIDEST) for column in zip(*cells, strict=True)][:-1]
    for *first, last in cells:
        yield from aligned(first, last, widths, indent)


def column_width(cells: Iterable[Text], limit: int) -> int:
    """The width of the longest cell, up to the limit. A host list that gets a line of its own needs only an indent."""
    lengths = (GAP if isinstance(cell, HostList) and cell.cell_len > limit else cell.cell_len for cell in cells)
    return min(max(lengths, default=0), limit)


def aligned(cells: Sequence[Text], last: Text, widths: Sequence[int], indent: int = 0) -> Iterator[Line]:
    """One row, with each cell in its column, and then the `last` text, which may wrap."""
    head, column = Text(), indent
    for n, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        if cell:
            _pad(head, column)
            head.append_text(cell)
        if isinstance(cell, HostList) and cell.cell_len > width and any([*cells[n + 1 :], last]):
            yield Headed(head, Text(), 0)
            head = Text()
        if width:
            column += width + GAP
    _pad(head, column)
    yield Headed(head, last, column)


def _pad(line: Text, column: int) -> None:
    line.append(" " * max(column - line.cell_len, GAP if line else 0))


def section(title: str, rows: Rows, style: str = "bold") -> Iterator[Line]:
    if rows:
        yield from (Text(), plain(title, style))
        yield from columns(rows)


def and_more(rows: Rows, left_out: int) -> list[Sequence[Cell]]:
    return [*rows, (*[""] * (len(rows[0]) - 1), f"and {left_out} more; see --json")] if left_out > 0 else [*rows]


def at_most(listed: int, rows: Rows) -> list[Sequence[Cell]]:
    return and_more(rows[:listed], len(rows) - listed)


@contextmanager
def progress_bar(total: int, doing: str = "Checking") -> Iterator[Callable[[], None]]:
    """Yields the function to call for each node that is done. It draws on stderr, and only where it can redraw."""
    if not sys.stderr.isatty() or not (console := Console(stderr=True)).is_interactive:
        yield lambda: None
        return
    from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    # Rich's own bar is not ASCII even with LANG=C, and takes colours to show how far it is.
    hashes = TextColumn(f"[{{task.description:{BAR_WIDTH}}}]", markup=False)
    parts = (doing, hashes, MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*parts, console=console, transient=True, redirect_stdout=False) as bar:
        task, done = bar.add_task("", total=total), count(1)
        yield lambda: bar.update(task, advance=1, description="#" * (next(done) * BAR_WIDTH // total))
