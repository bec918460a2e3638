"""`smedic history`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.text import Text

from smedic.findings import Status
from smedic.history.records import EVERY_NODE, THIS_HOST, Event, EventKind
from smedic.nodesets import fold
from smedic.report.columns import Cell, columns, emit, plain
from smedic.report.document import dump, stamp
from smedic.report.terminal import STYLES
from smedic.words import moment

_FINDINGS = (EventKind.FAIL, EventKind.UNKNOWN, EventKind.WARN, EventKind.CLEARED, EventKind.DROPPED)
_STYLES = {str(status): style for status, style in STYLES.items()} | {"cleared": STYLES[Status.PASS]}


def show(events: Sequence[Event]) -> None:
    console = Console(highlight=False)
    emit(columns(rows(events), console, indent=0), console)


def rows(events: Sequence[Event]) -> list[tuple[Cell, ...]]:
    """The same event on several nodes within a minute is one row."""
    names: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    seen: dict[tuple[Any, ...], int] = defaultdict(int)
    for event in events:
        text = f"{event.check}/{event.code}: {event.text}" if event.kind in _FINDINGS else event.text
        line = moment(event.at), event.kind, event.who or "", text, event.node in (EVERY_NODE, THIS_HOST)
        seen[*line, event.node] += 1  # What happens twice to one node stays two rows.
        names[*line, seen[*line, event.node]].append(event.node or "all")
    return [
        (at, plain(fold(nodes), "bold"), Text(kind, _STYLES.get(kind, "")), who, text)
        for (at, kind, who, text, *_), nodes in names.items()
    ]


def as_json(events: Sequence[Event]) -> str:
    return dump(events=[event_keys(event) for event in events])


def event_keys(event: Event) -> dict[str, Any]:
    return asdict(event) | {"at": stamp(event.at), "node": event.node or None}
