"""Reads format 1 of history.db and repairs.json, in which there were no cases and nothing was private."""

import json
import re
import sqlite3
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from smedic.model.cases import Card, Case, Fault, Owner, Period, Streak, serial_of
from smedic.model.findings import DIAG, Finding, Remedy, Status
from smedic.model.records import THIS_HOST, Changes, Event, EventKind, Intent, Message, NodeRecord, Timestamps
from smedic.policy.holds import PLANNED, SMEDIC, read_from_message
from smedic.util.grouping import grouped
from smedic.util.packed import batches

_PUBLIC_START = re.compile(
    r"smedic: \S+ \(\w+\).*?; needs a person"  # A reason.
    r"|(?:resumed: )?after [\w-]+(?=; )"
    r"|held: for a person"
    r"|(?!held: |resumed: )[\w-]+(?=: (?!approved by \S+$))",  # A playbook's name.
    re.DOTALL,
)
_MAY_HOLD_SECRETS = re.compile(r"""\b(?:run|command)["']?\s*:|\$\{?output""")


@dataclass(frozen=True)
class _Held:
    description: str
    since: float
    stamp: float | None
    gpus: int
    gravest: Finding | None = None
    cards: tuple[Card, ...] = ()
    traits: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Pieces:
    """The parts of a node's record that its case has taken over."""

    held: _Held | None = None
    streak: Streak | None = None


def read_history(db: sqlite3.Connection) -> Iterator[Changes]:
    """In batches, since all of it may not fit into memory."""

    def documents(kind: type, query: str) -> list[Any]:
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        return [adapter.validate_json(text) for (text,) in db.execute(query)]

    for events in batches(map(_event, db.execute("SELECT * FROM events ORDER BY at, rowid"))):
        yield Changes(events=events)
    for cases in batches(_closed_cases(db)):
        yield Changes(closed=cases)
    nodes = "SELECT record FROM nodes ORDER BY rowid"
    pairs = zip(documents(NodeRecord, nodes), documents(_Pieces, nodes), strict=True)
    intents = documents(Intent, "SELECT intent FROM intents")
    yield Changes(
        records={record.name: _with_case(record, pieces) for record, pieces in pairs},
        intents=[replace(intent, event=_with_private_text(intent.event)) for intent in intents],
        outbox=documents(Message, "SELECT message FROM outbox ORDER BY rowid"),
        timestamps=next(iter(documents(Timestamps, "SELECT marks FROM marks")), None),
    )


def _event(row: Sequence[Any]) -> Event:
    at, node, kind, *rest = row
    return _with_private_text(Event(at, node, EventKind(kind), *rest))


def _with_private_text(event: Event) -> Event:
    """Split an event's text into a public and a private one.

    Nothing marks a parameter or a command's output, so the public text ends before the first place for one.
    """
    if event.kind is EventKind.REQUEUE:
        return replace(event, text="a job", private=event.text)
    if event.kind in (EventKind.WITHHELD, EventKind.UNCONFIRMED) and event.who != SMEDIC:
        return replace(event, text="the change was not made", private=event.text)
    if event.kind is EventKind.UNCONFIRMED:
        return replace(event, text="the change was not confirmed", private=event.text)
    start = _PUBLIC_START.match(event.text)
    is_a_playbooks = event.kind is EventKind.PLAYBOOK or (event.kind is EventKind.RESUME and start)
    is_a_reason = event.kind is EventKind.DRAIN and "; needs a person" in event.text
    if start and (is_a_playbooks or is_a_reason):
        return replace(event, text=f"{start[0]} (the rest is for admins)", private=event.text)
    return event


def _with_case(record: NodeRecord, pieces: _Pieces) -> NodeRecord:
    held = pieces.held
    standing = tuple(replace(one, finding=read_from_message(one.finding)) for one in record.standing)
    record = replace(record, standing=standing)
    failing = [one for one in record.standing if one.finding.status is Status.FAIL]
    faults = [Fault(one.finding, one.since, record.seen or one.since) for one in failing]
    if record.action:  # Its reason and its words may quote a hold that a playbook has left.
        action = replace(record.action, reason=None, why=record.action.why.partition("; it needs a person")[0])
        record = replace(record, action=action)
    if not held:
        # What a person has resumed although it failed is for the next sweep to find.
        if not faults or record.release or not record.action or record.name == THIS_HOST:
            return record
        opened = min(fault.seen for fault in faults)
        case = Case(record.name, opened, cards=record.cards, traits=record.traits, faults=_with_serials(faults, record))
        return replace(record, case=case)

    if (cause := held.gravest and read_from_message(held.gravest)) and all(
        fault.finding.label != cause.label for fault in faults
    ):
        passes = (one.finding for one in record.standing if one.finding.status is Status.PASS)
        tested = cause.check == DIAG and any(finding.level >= cause.level for finding in passes)
        faults.append(Fault(cause, held.since, held.since, serial_of(cause, held.cards), tested=tested))
    case = Case(
        record.name,
        min([held.since, *(fault.seen for fault in faults)]),
        Owner.SMEDIC if held.description.startswith(f"held by {SMEDIC}") else Owner.PERSON,
        held.gpus,
        held.cards,
        held.traits,
        _with_serials(faults, record),
        hold=held.description,
        stamp=held.stamp,
        outages=(Period(held.since),),
        streak=pieces.streak,
        unfinished=held.description.partition(f"held by {SMEDIC} for {PLANNED}")[2] or None,
    )
    return replace(record, case=case)


def _with_serials(faults: Sequence[Fault], record: NodeRecord) -> tuple[Fault, ...]:
    faults = [_with_reset_for_fabric(fault, record.cards) for fault in faults]
    return tuple(replace(fault, serial=fault.serial or record.serial_of(fault.finding)) for fault in faults)


def _with_reset_for_fabric(fault: Fault, cards: Sequence[Card]) -> Fault:
    """Raise a stopped Fabric Manager's remedy to a reset.

    Format 1 had `fix`, and does not say whether the GPUs had joined. Those before Hopper never do.
    """
    is_before_hopper = any(re.search(r"\b(V100|A100|A800)", card.model or "") for card in cards)
    if fault.finding.label != "fabric/not-running" or is_before_hopper:
        return fault
    return replace(fault, finding=replace(fault.finding, remedy=Remedy.RESET))


def _closed_cases(db: sqlite3.Connection) -> Iterator[Case]:
    """Make a closed case of each past outage. The event that began an outage tells whose it was, and what for."""
    beginnings = (EventKind.DRAIN, EventKind.HELD, EventKind.ADOPT, EventKind.DIAG, EventKind.PLAYBOOK)
    query = "SELECT node, at, rowid FROM events WHERE kind IN (?, ?, ?, ?, ?) ORDER BY at, rowid"
    by_node = grouped((node, (at, id)) for node, at, id in db.execute(query, beginnings))
    for name, began, ended, gpus in db.execute("SELECT * FROM outages"):
        own, first = by_node.get(name, []), None
        place = bisect_right(own, began - 2, key=lambda beginning: beginning[0])
        if place < len(own) and own[place][0] <= ended:
            first = _event(db.execute("SELECT * FROM events WHERE rowid = ?", (own[place][1],)).fetchone())
        case = Case(name, began, Owner.PERSON, gpus, outages=(Period(began, ended),), closed=ended)
        if first and first.check and first.code:
            remedy = re.match(rf"smedic: \S+ \(({'|'.join(Remedy)})\)", first.text)
            finding = Finding(Status.FAIL, first.code, first.text, first.gpu, None, first.check)
            finding = replace(finding, remedy=Remedy(remedy[1]) if remedy else None)
            case = replace(case, owner=Owner.SMEDIC, faults=(Fault(finding, began, began, first.serial, ended=ended),))
        elif first and first.kind in (EventKind.DIAG, EventKind.PLAYBOOK):
            case = replace(case, owner=Owner.PLANNED)
        yield replace(case, hold=first.text if first else None)


def upgrade_ledger(text: bytes) -> bytes:
    """Turn a ledger of format 1 into format 2.

    What a site's command or a parameter may have got into becomes private.
    """
    ledger: Any = None
    # Whoever reads a damaged one says so.
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        ledger = json.loads(text)
        if ledger.get("version", 1) != 1:
            return text
        ledger["version"] = 2
        for repair in ledger.get("repairs", {}).values():
            run = ledger["runs"][repair["run"]]
            repair["private_note"], repair["note"] = repair.get("note"), ""
            is_set = any(value for values in run["values"].values() for value in values.values())
            if is_set or any(map(_MAY_HOLD_SECRETS.search, run["sources"].values())):
                _hide_failures(repair)
    return text if ledger is None else json.dumps(ledger).encode()


def _hide_failures(repair: dict[str, Any]) -> None:
    if repair.get("giving_up"):
        repair["private_giving_up"], repair["giving_up"] = repair["giving_up"], "see the history"
    if failure := repair.get("variables", {}).get("failure"):
        repair["variables"]["failure"] = f"{failure.partition(': ')[0]} has failed"
