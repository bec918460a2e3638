"""Printing for people. All text goes out as `Text`, so none of it can be markup or an escape sequence."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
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


def show(report: Report, *, verbose: bool = False, noun: str | None = None, command: str | None = None) -> None:
    """With a `noun` for what was looked at, a summary follows."""
    console = Console(highlight=False)
    _table(console, rows(report, verbose=verbose), with_status=any(node.findings for node in report.nodes))
    notes = [Text(one_line(line, 1000), "bold red") for line in summary.alarms(report)]
    notes += [Text(one_line(line, 1000)) for line in summary.missing_tools(report)]
    if noun:
        step = summary.next_command(report, command) if command else None
        notes.append(Text(one_line(summary.tally(report, noun) + (f" Next: {step}" if step else ""), 10_000)))
    if notes and report.nodes:
        console.print()
    for note in notes:
        console.print(note, soft_wrap=True)


def _table(console: Console, lines: list[Row], *, with_status: bool) -> None:
    cells = [
        [
            Text(row.status.upper() if with_status else "", STYLES[row.status]),
            Text(one_line(row.nodes, 100_000), "bold"),
            Text(row.checks),
            Text(one_line(row.message, 1000)),
            Text(one_line(row.outcome), "bold red" if row.loud else ""),
        ]
        for row in lines
    ]
    # The range of healthy nodes ends its line, so it need not fit its column.
    widths = [
        min(max((len(row[n]) for row in cells if any(row[n + 1 :])), default=0), widest)
        for n, widest in enumerate(WIDEST_CELL)
    ]
    texts = [_align(row, widths) for row in cells]
    if not console.is_terminal or all(len(text) <= console.width for text in texts):
        for text in texts:
            console.print(text, soft_wrap=True)
        return
    # Too narrow for five columns: the outcome goes under the message.
    table = Table.grid(padding=(0, GAP))
    for widest in (*WIDEST_CELL[:3], None):
        table.add_column(overflow="fold", max_width=widest)
    for *head, message, outcome in cells:
        table.add_row(*head, Text("\n").join(filter(None, [message, outcome and Text("-> ") + outcome])))
    console.print(table)


def _align(row: list[Text], widths: list[int]) -> Text:
    line, column = Text(), 0
    for cell, width in zip(row, [*widths, 0], strict=True):
        if cell:
            line += Text(" " * max(column - len(line), GAP if line else 0)) + cell
        column += width + GAP if width else 0
    return line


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
