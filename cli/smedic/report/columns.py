"""Plain columns for the commands that answer questions."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from smedic.report.screen import Headed, Line, plain

WIDEST = 28
"""A longer cell sticks out."""

Cell = str | Text
Rows = Sequence[Sequence[Cell]]


def columns(rows: Rows, indent: int = 2) -> Iterator[Headed]:
    """Empty columns are left out. On a terminal, the last one wraps."""
    cells = [[plain(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [min(max(cell.cell_len for cell in column), WIDEST) for column in zip(*cells, strict=True)][:-1]
    margin = indent + sum(width + 2 for width in widths if width)
    for *first, last in cells:
        head = Text(" " * indent)
        for cell, width in zip(first, widths, strict=True):
            head += cell + Text(" " * (max(width - cell.cell_len, 0) + 2)) if width else Text()
        yield Headed(head, last, margin)


def section(title: str, rows: Rows, style: str = "bold") -> Iterator[Line]:
    if rows:
        yield from (Text(), plain(title, style))
        yield from columns(rows)


def and_more(rows: Rows, left_out: int) -> list[Sequence[Cell]]:
    return [*rows, (*[""] * (len(rows[0]) - 1), f"and {left_out} more; see --json")] if left_out > 0 else [*rows]


def at_most(listed: int, rows: Rows) -> list[Sequence[Cell]]:
    return and_more(rows[:listed], len(rows) - listed)
