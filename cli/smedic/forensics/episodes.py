"""Finds the periods in which nodes were out of service for a fault of their own.

Diagnostics and planned work are no fault. Planned work is a requested reboot, or a reason that names no fault and has a
word such as `maintenance`, `upgrade` or `burn-in`.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from smedic.model.records import Event, EventKind, NewState
from smedic.policy.holds import ADOPTED, SMEDIC, hold_on
from smedic.slurm.accounting import Absence
from smedic.slurm.nodes import Node, Reason
from smedic.util.grouping import grouped

COMMON_CAUSE_NODES, COMMON_CAUSE_WINDOW = 5, 600
"""Faults have a common cause, and count against no node, if 5 nodes leave for one reason within 600 seconds."""
_BEGINNINGS = (EventKind.DRAIN, EventKind.HELD, EventKind.ADOPT)
_ENDS = (EventKind.RESUME, EventKind.RELEASED)
HOLD_EVENTS = (*_BEGINNINGS, *_ENDS, EventKind.PLAYBOOK)
"""The kinds of event from which episodes are made."""

_PLANNED = re.compile(
    r"(?!NHC:|.*\b(fail(ed|s|ing|ure)|errors?|xid|bad|broken|faulty|dead)\b).*\b("
    r"maint|upgrad|updat|reimag|reinstall|provision|burn.?in|benchmark|reserv|firmware$"
    r"|patch(?!.?(cable|cord|panel))|flash)"
    r"|reboot (asap|requested)|powered down",
    re.IGNORECASE,
)
_FAULTY_STATE = re.compile(r"(DOWN|DRAIN|FAIL)\w*\*?")
"""sinfo's other marks stand for maintenance, reboots and power saving."""


@dataclass(frozen=True, slots=True)
class Episode:
    node: str
    start: float
    end: float | None = None
    cause: str | None = None
    """A check and a code, or someone else's reason in quotes. None for planned work and for diagnostics."""
    serial: str | None = None
    needs_repair: bool = False
    """smedic held it for a fault that no sweep may resume."""
    is_smedics: bool = False
    """The cause is one of smedic's checks."""


def episodes(events: Iterable[Event], absences: Iterable[Absence], cluster_size: int) -> list[Episode]:
    """Merge both sources. The history has more detail, and accounting also has the episodes that no sweep saw."""
    known = grouped((episode.node, episode) for episode in _from_history(events))
    accounted = _from_accounting(absences)
    unseen = [one for one in accounted if not any(_overlap(one, other) for other in known.get(one.node, ()))]
    faults = [one for group in (*known.values(), unseen) for one in group if one.cause]
    faults.sort(key=lambda episode: episode.start)
    return _without_common_causes(faults, min(COMMON_CAUSE_NODES, max(cluster_size, 3)))


def _from_history(events: Iterable[Event]) -> Iterator[Episode]:
    """Yield the episodes. A new reason on a held node, or a new hold in the same case, continues an episode."""
    held: dict[str, Episode] = {}
    ended: dict[str, Episode] = {}
    for event in events:
        if event.kind in _BEGINNINGS:
            before = held.get(event.node) or ended.pop(event.case or "", None)
            held[event.node] = _extended(before, _begun_by(event))
        elif _ends_a_hold(event) and (episode := held.pop(event.node, None)):
            by_a_sweep = event.who == SMEDIC and not event.by_playbook
            episode = replace(episode, end=event.at, needs_repair=episode.needs_repair and not by_a_sweep)
            if event.case and episode.cause:
                ended[event.case] = episode
            else:
                yield episode
    yield from (*ended.values(), *held.values())


def _begun_by(event: Event) -> Episode:
    if event.kind is EventKind.HELD and event.who == SMEDIC:  # A hook's drain. Its remedy is not on record.
        cause = None if event.label in ("", ADOPTED) else event.label
        return Episode(event.node, event.at, None, cause, event.serial, bool(event.label), is_smedics=bool(cause))
    if event.reason is None or event.state is NewState.REBOOT:
        return Episode(event.node, event.at)
    return replace(_for_reason(event.node, event.at, event.reason), serial=event.serial)


def _for_reason(node: str, start: float, reason: str) -> Episode:
    hold = hold_on(Node(node, flags=frozenset({"DRAIN"}), reason=Reason(reason)))
    if hold and hold.cause and hold.label != ADOPTED:
        return Episode(node, start, cause=hold.label, needs_repair=hold.is_grave, is_smedics=True)
    if hold and hold.label:
        return Episode(node, start)
    return Episode(node, start, cause=None if _PLANNED.match(reason) else f'"{reason}"')


def _extended(episode: Episode | None, later: Episode) -> Episode:
    """Continue an episode with a later hold. It keeps its cause, unless the later one is a check of smedic's.

    A node that is rebooted for maintenance goes on to be `Not responding`, and that is still not a fault.
    """
    if not episode:
        return later
    if later.is_smedics and not episode.needs_repair:
        return replace(later, start=episode.start)
    return replace(episode, end=later.end)


def _from_accounting(absences: Iterable[Absence]) -> Iterator[Episode]:
    last: dict[str, Episode] = {}
    for absence in sorted(absences, key=lambda absence: absence.start):
        new = replace(_for_reason(absence.node, absence.start, absence.reason), end=absence.end)
        if not _FAULTY_STATE.fullmatch(absence.state):
            new = Episode(absence.node, absence.start, absence.end)
        if (before := last.get(absence.node)) and before.end and before.end < new.start:
            yield last.pop(absence.node)
        last[absence.node] = _extended(last.get(absence.node), new)
    yield from last.values()


def _overlap(one: Episode, other: Episode) -> bool:
    """Allow a second of slack, since Slurm's times are whole seconds."""
    return one.start - 1 <= (other.end or float("inf")) and other.start - 1 <= (one.end or float("inf"))


def _without_common_causes(faults: Sequence[Episode], enough: int) -> list[Episode]:
    alike = grouped((episode.cause, episode) for episode in faults)

    def nodes_around(episode: Episode) -> set[str]:
        group = alike[episode.cause]
        first = bisect_left(group, episode.start - COMMON_CAUSE_WINDOW, key=lambda other: other.start)
        last = bisect_right(group, episode.start + COMMON_CAUSE_WINDOW, key=lambda other: other.start)
        return {other.node for other in group[first:last]}

    return [episode for episode in faults if len(nodes_around(episode)) < enough]


def _ends_a_hold(event: Event) -> bool:
    """A playbook that took over a person's hold ends it with a `playbook` event, and with no `resume` event."""
    return event.by_playbook or event.kind in _ENDS
