"""`smedic history`. It holds no more than a minute's events at a time, since a history can have millions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby, starmap
from typing import Any, NamedTuple

from rich.text import Text

from smedic.model.findings import Status
from smedic.model.records import EVERY_NODE, THIS_HOST, Event, EventKind
from smedic.report.document import dump_in_parts, stamp
from smedic.report.screen import STYLES, WIDEST, Cell, HostList, aligned, column_width, emit, plain
from smedic.status.groups import HANG_CODES
from smedic.util.nodesets import fold
from smedic.util.packed import Packed, batches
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
_Subject = tuple[str, str | None, str | None]
"""A node, a check and a code."""


class HistoryLine(NamedTuple):
    at: float
    node: str
    kind: str
    who: str | None
    text: str
    case: str | None = None


class _HistoryRow(NamedTuple):
    moment: str
    nodes: str
    case: str
    kind: str
    who: str
    text: str


def show(events: Iterable[Event], last_lines: Sequence[str]) -> None:
    """The rows wait in packed form until the widths of the columns are known."""
    widths = [0 for _ in _HistoryRow._fields[:-1]]

    def measured(found: Iterable[_HistoryRow]) -> Iterator[tuple[str, ...]]:
        for batch in batches(found):
            for n, column in enumerate([*zip(*batch, strict=True)][:-1]):
                widths[n] = max(widths[n], column_width((_cell(n, text) for text in set(column)), WIDEST))
            yield from map(tuple, batch)

    table = Packed(measured(_rows(lines_of(events), with_cases=True)))
    lines = (aligned([*starmap(_cell, enumerate(head))], plain(text), widths) for *head, text in table)
    emit(chain(chain.from_iterable(lines), (plain(line, "dim") for line in last_lines)))


def lines_of(events: Iterable[Event]) -> Iterator[HistoryLine]:
    """The events must be in the order of their times."""
    blinded: set[_Subject] = set()
    for _, at_once in groupby(events, key=lambda event: event.at):
        for event, text in _texts(list(at_once), blinded):
            yield HistoryLine(event.at, event.node, event.kind, event.who, text, event.case)


def rows(lines: Iterable[HistoryLine]) -> list[tuple[Cell, ...]]:
    """The rows of a short history, without the cases."""
    found = _rows(lines, with_cases=False)
    return [(row.moment, HostList(row.nodes), _kind(row.kind), row.who, row.text) for row in found]


def _rows(lines: Iterable[HistoryLine], *, with_cases: bool) -> Iterator[_HistoryRow]:
    """The same line on several nodes within a minute is one row, unless it shows their cases."""
    for minute, its_lines in groupby(lines, key=lambda line: moment(line.at)):
        groups: dict[tuple[Any, ...], list[HistoryLine]] = defaultdict(list)
        seen: dict[tuple[Any, ...], int] = defaultdict(int)
        for line in its_lines:
            is_of_a_case = with_cases and bool(line.case)
            key = line.kind, line.who, line.text, line.node in (EVERY_NODE, THIS_HOST), is_of_a_case
            seen[*key, line.node] += 1  # What happens twice to one node stays two rows.
            groups[*key, seen[*key, line.node]].append(line)
        for group in groups.values():
            if with_cases and group[0].case and len(group) <= MOST_CASES:
                yield from (_row(minute, [line]) for line in group)
            else:
                yield _row(minute, group)


def _row(minute: str, group: Sequence[HistoryLine]) -> _HistoryRow:
    first, case = group[0], ""
    if first.case:
        case = count(len(group), "case") if group[1:] else f"case {first.case[:ID_LENGTH]}"
    nodes = fold(line.node or "all" for line in group)
    return _HistoryRow(minute, nodes, case, str(first.kind), first.who or "", first.text)


def _kind(kind: str) -> Text:
    return Text(kind, _STYLES.get(kind, ""))


@lru_cache(maxsize=4096)
def _cell(column: int, text: str) -> Text:
    """Most cells recur, and making one takes long."""
    match _HistoryRow._fields[column]:
        case "nodes":
            return HostList(text)
        case "case":
            return Text(text, "dim")
        case "kind":
            return _kind(text)
    return plain(text)


def _texts(events: Sequence[Event], blinded: set[_Subject]) -> Iterator[tuple[Event, str]]:
    """The events of one moment with their texts.

    The checks that one fault or hang has blinded share a row, and so does their return. `blinded` is kept up to date.
    """
    failed = {event.node for event in events if event.kind is EventKind.FAIL}
    groups: dict[object, list[Event]] = defaultdict(list)
    for position, event in enumerate(events):
        subject = event.node, event.check, event.code
        begins = event.kind is EventKind.UNKNOWN and (event.node in failed or event.code in HANG_CODES)
        ends = event.kind is EventKind.CLEARED and subject in blinded
        blinded.discard(subject)
        if begins:
            blinded.add(subject)
        groups[(event.node, event.kind) if begins or ends else position].append(event)
    for group in groups.values():
        first, checks = group[0], dict.fromkeys(event.check or "" for event in group)
        if len(checks) > 2:
            text = "these checks work again" if first.kind is EventKind.CLEARED else first.text
            yield first, f"{', '.join(checks)}: {text}"
        else:
            yield from ((e, f"{e.label}: {e.text}" if e.kind in _FINDINGS else e.private or e.text) for e in group)


def json_parts(events: Iterable[Event]) -> Iterator[str]:
    return dump_in_parts(events=map(event_keys, events))


def event_keys(event: Event) -> dict[str, Any]:
    keys = {"at": stamp(event.at), "node": event.node or None, "kind": event.kind, "text": event.private or event.text}
    return keys | {key: getattr(event, key) for key in ("who", "check", "code", "gpu", "serial", "case")}
