"""What the web pages share: the templates, the time axis and the chart of availability. They run no script."""

import socket
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from smedic.reliability.summary import Span
from smedic.reliability.sums import Balance, borders_of
from smedic.util.files import replace_file
from smedic.util.packed import batches
from smedic.util.words import DAY, HOUR, count, moment, printable

MOST_TICKS = 5


class Tick(NamedTuple):
    place: float
    label: str


@dataclass(frozen=True)
class TimeAxis:
    """Places are in percent of its width, so that a chart fits any window and its text keeps its size."""

    period: Span

    def place(self, at: float) -> float:
        return round(100 * (at - self.period.start) / self.period.seconds, 3)

    def width(self, span: Span) -> float:
        return round(100 * span.seconds / self.period.seconds, 3)

    @property
    def ticks(self) -> list[Tick]:
        seconds = self.period.seconds
        cuts, form = borders_of(self.period)[1:-1], "%H:%M"
        if seconds > 2 * DAY:
            cuts, form = [at for at in cuts if time.localtime(at).tm_hour == 0], "%b %d"
        if seconds > 200 * DAY:
            cuts, form = [at for at in cuts if time.localtime(at).tm_mday == 1], "%b %Y"
        if seconds < 3 * HOUR:
            cuts = [self.period.start + seconds * n / 4 for n in (1, 2, 3)]
        ticks = [Tick(self.place(at), time.strftime(form, time.localtime(at))) for at in cuts]
        inner = [tick for tick in ticks if 4 < tick.place < 94]  # A label needs room on both sides.
        return inner[:: len(inner) // (MOST_TICKS + 1) + 1]


@dataclass(frozen=True)
class AvailabilityChart:
    """Each step's loss hangs from the line of 100%."""

    steps: Sequence[Balance]

    @property
    def axis(self) -> TimeAxis:
        return TimeAxis(Span(self.steps[0].period.start, self.steps[-1].period.end))

    @property
    def depth(self) -> float:
        """The loss at the foot of the chart. On most clusters all that matters lies in the first few percent."""
        deepest = max(1 - step.availability if step.availability is not None else 0 for step in self.steps)
        return next(depth for depth in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1) if depth >= deepest)

    def height(self, gpu_hours: float, step: Balance, depth: float) -> float:
        return round(100 * min(gpu_hours / step.total / depth, 1), 2)


def render(template: str, filters: Mapping[str, Callable[..., object]], **values: Any) -> str:
    import jinja2  # It would slow down every other output.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("smedic.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters |= {"count": count, "moment": moment, **filters}
    pieces = environment.get_template(template).generate(host=socket.gethostname(), **values)
    return "".join(map("".join, batches(pieces)))  # A large cluster's page has millions of pieces.


def _printable(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if type(value) is str else value


def write_page(path: Path, page: str) -> None:
    if str(path) == "-":
        sys.stdout.buffer.write(page.encode())
    else:
        replace_file(path, page.encode())
