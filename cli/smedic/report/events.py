"""`smedic history`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rich.text import Text

from smedic.model.findings import Status
from smedic.model.records import EVERY_NODE, THIS_HOST, Event, EventKind
from smedic.report.document import dump, stamp
from smedic.report.screen import STYLES, Cell, HostList, columns, emit, plain
from smedic.status.groups import HANG_CODES
from smedic.util.nodesets import fold
from smedic.util.words import count, moment

_FINDINGS = (EventKind.FAIL, EventKind.UNKNOWN, EventKind.WARN, EventKind.CLEARED, EventKind.DROPPED)
_STYLES = {str(status): style for status, style in STYLES.items()} | {
    EventKind.CLEARED: STYLES[Status.PASS],
    EventKind.LOG_FAULT: STYLES[Status.FAIL],
    EventKind.LOG_WARNING: STYLES[Status.WARN],
    EventKind.LOG_APP: "dim",
}
ID_LENGTH = 6
MOST_CASES = 8
"""The same event in more cases than this is one row, which shows their number."""


class HistoryLine(NamedTuple):
    at: float
    node: str
    kind: str
    who: str | None
    text: str
    case: str | None = None


def show(events: Sequence[Event], last_lines: Sequence[str]) -> None:
    table = columns(rows(lines_of(events), with_cases=True), indent=0)
    emit([*table, *(plain(line, "dim") for line in last_lines)])


def lines_of(events: Sequence[Event]) -> list[HistoryLine]:
    return [
        HistoryLine(event.at, event.node, event.kind, event.who, text, event.case) for event, text in _texts(events)
    ]


def rows(lines: Sequence[HistoryLine], *, with_cases: bool = False) -> list[tuple[Cell, ...]]:
    """The rows of a history. The same line on several nodes within a minute is one row, unless it shows their cases."""
    groups: dict[tuple[Any, ...], list[HistoryLine]] = defaultdict(list)
    seen: dict[tuple[Any, ...], int] = defaultdict(int)
    for line in lines:
        is_of_a_case = with_cases and bool(line.case)
        key = moment(line.at), line.kind, line.who, line.text, line.node in (EVERY_NODE, THIS_HOST), is_of_a_case
        seen[*key, line.node] += 1  # What happens twice to one node stays two rows.
        groups[*key, seen[*key, line.node]].append(line)
    table = []
    for group in groups.values():
        if with_cases and group[0].case and len(group) <= MOST_CASES:
            table += [_row([line], with_cases=True) for line in group]
        else:
            table.append(_row(group, with_cases=with_cases))
    return table


def _row(group: Sequence[HistoryLine], *, with_cases: bool) -> tuple[Cell, ...]:
    first = group[0]
    cells: list[Cell] = [moment(first.at), HostList(fold(line.node or "all" for line in group))]
    if with_cases:
        case = f"case {first.case[:ID_LENGTH]}" if first.case else ""
        cells.append(Text(count(len(group), "case") if case and group[1:] else case, "dim"))
    return *cells, Text(first.kind, _STYLES.get(first.kind, "")), first.who or "", first.text


def _texts(events: Sequence[Event]) -> Iterator[tuple[Event, str]]:
    """Each event with its text. The checks that one fault or hang has blinded share a row, and so does their return."""
    failed = {(event.node, event.at) for event in events if event.kind is EventKind.FAIL}
    blinded: set[tuple[str, str | None, str | None]] = set()
    groups: dict[object, list[Event]] = defaultdict(list)
    for position, event in enumerate(events):
        subject = event.node, event.check, event.code
        begins = event.kind is EventKind.UNKNOWN and ((event.node, event.at) in failed or event.code in HANG_CODES)
        ends = event.kind is EventKind.CLEARED and subject in blinded
        blinded.discard(subject)
        if begins:
            blinded.add(subject)
        groups[(event.node, event.at, event.kind) if begins or ends else position].append(event)
    for group in groups.values():
        first, checks = group[0], dict.fromkeys(event.check or "" for event in group)
        if len(checks) > 2:
            text = "these checks work again" if first.kind is EventKind.CLEARED else first.text
            yield first, f"{', '.join(checks)}: {text}"
        else:
            yield from ((e, f"{e.label}: {e.text}" if e.kind in _FINDINGS else e.private or e.text) for e in group)


def as_json(events: Sequence[Event]) -> str:
    return dump(events=[event_keys(event) for event in events])


def event_keys(event: Event) -> dict[str, Any]:
    keys = {"at": stamp(event.at), "node": event.node or None, "kind": event.kind, "text": event.private or event.text}
    return keys | {key: getattr(event, key) for key in ("who", "check", "code", "gpu", "serial", "case")}
