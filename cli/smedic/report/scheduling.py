"""What the reports on placement have in common."""

import math
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from smedic.report.columns import Cell, columns, plain
from smedic.report.document import stamp
from smedic.slurm.topology import Topology
from smedic.words import age, count, moment


def when(at: float, now: float) -> str:
    if at == math.inf:
        return "at no known time"
    return "now" if at <= now else f"in {age(at - now)} ({moment(at)})"


def finite_stamp(at: float | None) -> str | None:
    return None if at == math.inf else stamp(at)


def leaves_in_words(number: int, topology: Topology) -> str:
    if topology.kind == "switch":
        return f"{number} leaf switch{'es' * (number != 1)}"
    return count(number, topology.kind)


def section(title: str, rows: Sequence[Sequence[Cell]], console: Console) -> Iterator[Text]:
    if rows:
        yield from (Text(), plain(title, "bold"), *columns(rows, console))


def missing_lines(missing: Sequence[str]) -> Iterator[Text]:
    yield from [Text()] * bool(missing)
    yield from (plain(f"Note: {line}.", "yellow") for line in missing)
