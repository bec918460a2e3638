"""Plain columns for the commands that answer questions."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from smedic.words import one_line

WIDEST = 28
"""A longer cell sticks out."""

Cell = str | Text


def plain(text: str, style: str = "") -> Text:
    return Text(one_line(text, 10_000), style)


def columns(rows: Sequence[Sequence[Cell]], console: Console | None, indent: int = 2) -> Iterator[Text]:
    """Empty columns are left out. On a terminal, the last one wraps."""
    cells = [[plain(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [min(max(cell.cell_len for cell in column), WIDEST) for column in zip(*cells, strict=True)][:-1]
    margin = indent + sum(width + 2 for width in widths if width)
    for *head, last in cells:
        line = Text(" " * indent)
        for cell, width in zip(head, widths, strict=True):
            line += cell + Text(" " * (max(width - cell.cell_len, 0) + 2)) if width else Text()
        room = console.width - max(margin, line.cell_len) if console and console.is_terminal else 0
        first, *rest = last.wrap(console, room) if console and room >= 20 else [last]
        for text in (line + first, *(Text(" " * margin) + part for part in rest)):
            text.rstrip()
            yield text


def emit(lines: Iterator[Text], console: Console) -> None:
    for line in lines:
        # Rich takes a hundred times as long over a line.
        console.print(line, soft_wrap=True) if console.is_terminal else print(line.plain, file=console.file)
