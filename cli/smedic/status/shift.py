"""`smedic status --since`: what happened in a shift."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.model.cases import Case, Owner
from smedic.model.records import Event, EventKind
from smedic.util.grouping import grouped

ACTIONS = (
    *(EventKind.PLAYBOOK, EventKind.DIAG, EventKind.GPU, EventKind.REQUEUE, EventKind.ADOPT, EventKind.ACCEPT),
    *(EventKind.NOTE, EventKind.PAUSE, EventKind.SILENCE, EventKind.POWER),
)
"""The events that a shift lists. Its cases stand for the findings and the holds."""
_RETURNS = (EventKind.RELEASED, EventKind.RESUME, EventKind.PLAYBOOK, EventKind.DIAG)


class Ending(StrEnum):
    RESUMED = "resumed"
    """By a sweep, a playbook, or a person through smedic."""
    RELEASED = "released"
    """The hold was lifted elsewhere, as by `scontrol`."""
    CLEARED = "cleared"
    """The node never left service."""
    REMOVED = "removed"
    """Slurm no longer has the node."""


@dataclass(frozen=True)
class ClosedCase:
    case: Case
    ending: Ending
    who: str | None

    @property
    def description(self) -> str:
        by = f" by {self.who}" if self.who else ""
        words = {
            Ending.RESUMED: f"resumed{by}",
            Ending.RELEASED: "its hold was lifted outside smedic",
            Ending.CLEARED: f"cleared{by} while in service",
            Ending.REMOVED: "Slurm no longer has the node",
        }[self.ending]
        works = dict.fromkeys(attempt.work for attempt in self.case.attempts)
        return f"{words} after {' and '.join(works)}" if works else words


@dataclass(frozen=True)
class Shift:
    since: float
    opened: list[Case]
    """Also those that have closed again."""
    closed: list[ClosedCase]
    events: list[Event]
    recorded_from: float | None
    """When the history begins, if that is after `since`."""

    @property
    def main_events(self) -> list[Event]:
        """Of the playbooks' steps in a case, only the last, which tells how far the repair has come."""
        last = {(event.node, event.case): event for event in self.events if event.kind is EventKind.PLAYBOOK}
        return [e for e in self.events if e.kind is not EventKind.PLAYBOOK or last[e.node, e.case] is e]


def shift_since(since: float, transaction: Transaction) -> Shift:
    """It includes what Slurm shows and no sweep has recorded yet. A history that cannot be read is a trouble."""
    folder, closed, events = transaction.store.folder, list[Case](), list[Event]()
    with transaction.tolerant():
        closed = database.closed_cases(folder, since)
        # A case may close long after its node has returned.
        first = min([since, *(case.back - 1 for case in closed if case.back)])
        events = database.events(folder, since=first, kinds={*ACTIONS, *_RETURNS, EventKind.CLEARED})
    closed = [*closed, *transaction.changes.closed]
    events = sorted([*events, *transaction.changes.events], key=lambda event: event.at)
    by_case = grouped((event.case, event) for event in events)
    cases = [*closed, *transaction.state.open_cases]
    now = transaction.clock.now()
    kept_from = max(transaction.state.timestamps.began or now, now - transaction.settings.history.keep)
    return Shift(
        since,
        sorted((case for case in cases if case.opened >= since), key=lambda case: case.opened),
        [_with_ending(case, by_case.get(case.id, [])) for case in sorted(closed, key=lambda case: case.closed or 0)],
        [event for event in events if event.at >= since and event.kind in ACTIONS],
        kept_from if kept_from > since else None,
    )


def subject_of_case(case: Case) -> str:
    """What the case is about, in a few words."""
    if case.cause:
        return case.cause.label
    if case.owner is Owner.PLANNED:
        return "planned work"
    return case.hold or "a hold"


def _with_ending(case: Case, events: Sequence[Event]) -> ClosedCase:
    if case.removed:
        return ClosedCase(case, Ending.REMOVED, None)
    if (back := case.back) is None:
        cleared = [event for event in events if event.kind is EventKind.CLEARED]
        return ClosedCase(case, Ending.CLEARED, cleared[-1].who if cleared else None)
    returns = (event for event in events if event.kind in _RETURNS)
    event = min(returns, key=lambda event: (abs(event.at - back), _RETURNS.index(event.kind)), default=None)
    if event is None or event.kind is EventKind.RELEASED:
        return ClosedCase(case, Ending.RELEASED, None)
    return ClosedCase(case, Ending.RESUMED, event.who)
