"""What `smedic power` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rich.text import Text

from smedic.control.manual.power import PowerResult
from smedic.model.findings import Status
from smedic.report.document import dump
from smedic.report.screen import STYLES, Line, columns, plain
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold

_WORDS = {Status.PASS: "OK", Status.FAIL: "REFUSED", Status.UNKNOWN: "UNKNOWN"}


def lines(results: Sequence[PowerResult]) -> Iterator[Line]:
    alike = grouped(((one.status, one.message), one.name) for one in sorted(results, key=lambda one: -one.status.rank))
    rows = [
        (Text(_WORDS[status], STYLES[status]), plain(fold(names), "bold"), message)
        for (status, message), names in alike.items()
    ]
    return columns(rows, indent=0)


def as_json(results: Sequence[PowerResult], status: Status) -> str:
    return dump(status=status, nodes=[asdict(one) for one in results])
