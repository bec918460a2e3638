"""Printing for people. All text goes out as `Text`, so none of it can be markup or an escape sequence."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from smedic.findings import Status
from smedic.report import summary
from smedic.report.rows import Row, rows
from smedic.results import Report
from smedic.words import one_line

STYLES = {
    Status.FAIL: "bold red",
    Status.UNKNOWN: "bold magenta",
    Status.WARN: "bold yellow",
    Status.PASS: "green",
    Status.SKIP: "dim",
}
GAP = 2
WIDEST_CELL = (7, 32, 26, 56)
"""A longer cell sticks out, so that one long message does not push every line's outcome to the right."""
WIDEST_WHEN_NARROW = (7, 16, 8)


def show(
    report: Report,
    *,
    verbose: bool = False,
    noun: str | None = None,
    step: str | None = None,
    only: Report | None = None,
    impact: str | None = None,
) -> None:
    """With a `noun` for what was looked at, a summary follows, and the next `step`.

    With `only`, that is all that speaks of the rest.
    """
    console, shown = Console(highlight=False), only or report
    _table(console, rows(shown, verbose=verbose))
    notes = [Text(one_line(line, 1000), "bold red") for line in summary.alarms(shown)]
    notes += [Text(one_line(line, 1000)) for line in (*summary.missing_tools(shown), impact) if line]
    if noun:
        ending = [summary.tally(report, noun)]
        if step:
            ending.append(one_line(f"Next: {step}", 10_000))
        crowded = console.is_terminal and len(" ".join(ending)) > console.width
        notes.append(Text(("\n" if crowded else " ").join(ending)))
    if notes and report.nodes:
        console.print()
    for note in notes:
        console.print(note, soft_wrap=True)


def _table(console: Console, lines: list[Row]) -> None:
    cells = [_cells(row) for row in lines]
    widths = _widths(cells, WIDEST_CELL)
    texts = [_align(row, widths) for row in cells]
    if console.is_terminal and any(text.cell_len > console.width for text in texts):
        widths = _widths(cells, WIDEST_WHEN_NARROW)
        texts = [text for row in cells for text in _stack(row, widths, console)]
    for text in texts:
        console.print(text, soft_wrap=True)


def _cells(row: Row) -> list[Text]:
    return [
        Text(row.status.upper(), STYLES[row.status]) if row.status else Text(),
        Text(one_line(row.nodes, 100_000), "bold"),
        Text(row.checks),
        Text(one_line(row.message, 1000)),
        Text(one_line(row.outcome, 1000), "bold red" if row.loud else ""),
    ]


def _widths(cells: list[list[Text]], caps: tuple[int, ...]) -> list[int]:
    # The range of healthy nodes ends its line, so it need not fit its column.
    return [
        min(max((row[n].cell_len for row in cells if any(row[n + 1 :])), default=0), cap) for n, cap in enumerate(caps)
    ]


def _align(row: list[Text], widths: list[int]) -> Text:
    line, column = Text(), 0
    for cell, width in zip(row, [*widths, 0], strict=True):
        if cell:
            line += Text(" " * max(column - line.cell_len, GAP if line else 0)) + cell
        column += width + GAP if width else 0
    return line


def _stack(row: list[Text], widths: list[int], console: Console) -> list[Text]:
    """For a narrow terminal: the outcome goes under the message, and both wrap. A host list stays in one piece."""
    *head, message, outcome = row
    indent = sum(width + GAP for width in widths if width)
    parts = filter(None, [message, Text("-> ") + outcome if message and outcome else outcome])
    body = [line for part in parts for line in part.wrap(console, max(console.width - indent, 20))]
    for line in body:
        line.rstrip()
    first = _align([*head, Text()], widths)
    if body and first.cell_len + GAP <= indent:
        first = _align([*head, body.pop(0)], widths)
    return [first, *(Text(" " * indent) + line for line in body)]


@contextmanager
def progress_bar(total: int, doing: str = "Checking") -> Iterator[Callable[[], None]]:
    """Yields the function to call for each node that is done. It draws on stderr, and only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (doing, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)
