"""How a node's record follows what sweeps see and what Slurm shows. There is no I/O here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from smedic.core.findings import DIAG, Finding, Logged, Status, gravest
from smedic.core.records import Card, Event, EventKind, Held, NodeRecord, Observation, Standing
from smedic.policy import hangs, returns
from smedic.policy.holds import Hold, hold_on
from smedic.slurm.nodes import Node

_DID_NOT_LOOK = ("busy", "off")
_LOG_KINDS = {Status.FAIL: EventKind.LOG_FAULT, Status.WARN: EventKind.LOG_WARNING}


def after_sweep(
    record: NodeRecord, seen: Observation, hold: Hold | None, started: float, now: float, *, on_duty: bool
) -> tuple[NodeRecord, tuple[Finding, ...]]:
    """The new record, and the findings with any hang that has now lasted.

    `hold` is given only if it was there all through the sweep. A hang counts only `on_duty`, since an admin who has a
    look may be impatient with `--timeout`.
    """
    if seen.findings and all(finding.code == "reserved" for finding in seen.findings):
        return record, seen.findings  # The record is kept by whoever has the lease.
    # Sweeps that overlap have seen the same moment, and count as one. A record from the future means a stepped clock.
    overlaps = started < (record.counted or 0) <= now
    counts, lasting = hangs.count(record.hangs, seen, is_new=on_duty and not overlaps)
    findings = (*seen.findings, *lasting)
    held = record.held and replace(record.held, gravest=gravest([*filter(None, [record.held_for]), *findings]))
    if started < (record.seen or 0) <= now:
        return replace(record, held=held, streak=None if gravest(findings) else record.streak), findings

    standing = tuple(_standing(record, findings, started, complete=seen.complete))
    fails_on = record.release and any(s.finding.status is Status.FAIL and s.since < record.release.at for s in standing)
    record = replace(
        record,
        seen=started,
        recorded=now,
        counted=record.counted if overlaps or not (on_duty or seen.complete) else now,
        standing=standing,
        cards=_cards(record.cards, seen.cards) if seen.cards else record.cards,
        hangs=counts,
        # A sweep that began before the last one had ended has started from older samples.
        samples=record.samples if started < (record.recorded or 0) <= now else {**record.samples, **seen.samples},
        held=held,
        release=record.release if fails_on else None,
    )
    streak = returns.streak(record, hold, started, counts=seen.complete and not overlaps)
    return replace(record, streak=streak), findings


def _cards(old: Sequence[Card], new: Sequence[Card]) -> tuple[Card, ...]:
    """A GPU that has gone is the one whose serial the vendor will ask for."""
    present = {card.bus_id for card in new}
    gone = (replace(card, gone=True) for card in old if card.bus_id not in present)
    return (*new, *gone) if len(new) < len(old) else tuple(new)


def _key(finding: Finding) -> tuple[str, str, Status, int | None]:
    return finding.check, finding.code, finding.status, finding.gpu


def _standing(record: NodeRecord, new: Sequence[Finding], at: float, *, complete: bool) -> Iterator[Standing]:
    known = {_key(standing.finding): standing for standing in record.standing}
    for key, finding in {_key(finding): finding for finding in new}.items():
        before = known.pop(key, None)
        yield Standing(finding, before.since, before.sweeps + 1) if before else Standing(finding, at)

    ran = {finding.check for finding in new}
    for standing in known.values():
        finding = standing.finding
        if finding.check == "ssh":
            continue
        if finding.check in ran:
            # A fault does not end because its check cannot look.
            stays = finding.status in (Status.FAIL, Status.WARN) and any(_is_blind(f, finding) for f in new)
        elif finding.check == DIAG:
            # No sweep can overturn a load test, so its verdict lasts as long as the hold.
            stays = bool(record.held) and finding.status not in (Status.UNKNOWN, Status.SKIP)
        else:
            stays = finding.is_problem if "ssh" in ran else not complete
        if stays:
            yield standing


def _is_blind(new: Finding, old: Finding) -> bool:
    blind = new.status is Status.UNKNOWN or (new.status is Status.SKIP and new.code in _DID_NOT_LOOK)
    # The tests that were left out may be those that had failed.
    blind |= new.label == f"{DIAG}/tests-skipped"
    return blind and new.check == old.check and new.gpu in (None, old.gpu)


def changes(before: NodeRecord, after: NodeRecord, at: float) -> Iterator[Event]:
    """A message that differs only in its figures is no change."""
    old, new = ({_key(f): f for f in record.findings if f.is_problem} for record in (before, after))
    checked = {"ssh", *(finding.check for finding in after.findings)}
    for key, finding in old.items():
        if key not in new:
            kind = EventKind.CLEARED if finding.check in checked else EventKind.DROPPED
            yield event_about(after, finding, kind, f"was: {finding.message}", at)
    for key, finding in new.items():
        if key not in old:
            yield event_about(after, finding, EventKind(finding.status), finding.message, at)

    serials = {card.bus_id: card.serial for card in before.cards}
    for card in after.cards:
        if card.serial and (was := serials.get(card.bus_id)) and was != card.serial:
            text = f"GPU {card.index} was replaced: serial {was} is now {card.serial}"
            yield Event(at, after.name, EventKind.GPU, text, gpu=card.index, serial=card.serial)


def log_events(record: NodeRecord, logged: Sequence[Logged], at: float) -> Iterator[Event]:
    for entry in logged:
        kind = _LOG_KINDS.get(entry.finding.status, EventKind.LOG_APP)
        yield event_about(record, entry.finding, kind, entry.finding.message, at - entry.ago)


def event_about(
    record: NodeRecord, finding: Finding | None, kind: EventKind, text: str, at: float, who: str | None = None
) -> Event:
    if finding is None:
        return Event(at, record.name, kind, text, who)
    return Event(at, record.name, kind, text, who, finding.check, finding.code, finding.gpu, record.serial_of(finding))


def with_hold(record: NodeRecord, node: Node, now: float) -> NodeRecord:
    """The record as Slurm's hold on the node makes it."""
    if not (hold := hold_on(node)):
        return replace(record, held=None, streak=None) if record.held else record
    before, stamp = record.held, node.reason.time if node.reason else None
    if before and (before.description, before.stamp) == (hold.description, stamp):
        return record
    # Unlike the reason, the finding has the GPU.
    found = (finding for finding in record.findings if finding.label == hold.label)
    cause = gravest(filter(None, [record.held_for, *found, hold.cause]))
    since = before.since if before else min(stamp or now, now)
    for_repair = bool(before and before.for_repair) or hold.is_grave
    cards, traits = (before.cards, before.traits) if before else (record.cards, record.traits)
    held = Held(hold.description, since, stamp, node.gpus, cause, for_repair, cards, traits)
    return replace(record, held=held, streak=None, release=None)
