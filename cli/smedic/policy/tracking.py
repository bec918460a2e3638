"""How a node's record follows what checks see, and when what may pass counts as a fault (safety rules 4 and 9).

What can come and go fails once it is read twice or has had time to settle. A tool that hangs fails once it has hung for
several sweeps, which is the one way by which `unknown` leads to a drain.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from smedic.model.cases import Card
from smedic.model.findings import SSH, Finding, Logged, Remedy, Status, fail, is_blind
from smedic.model.labels import SETTLING
from smedic.model.probes import Probe
from smedic.model.records import Event, EventKind, Look, NodeRecord, Observation, Standing
from smedic.util.words import age

_LOG_KINDS = {Status.FAIL: EventKind.LOG_FAULT, Status.WARN: EventKind.LOG_WARNING}


def overlaps(record: NodeRecord, started: float, now: float) -> bool:
    """Whether this sweep began before the last one ended.

    The two then count as one. A sweep in the future means a stepped clock.
    """
    return started < (record.counted or 0) <= now


def after_checks(
    record: NodeRecord, seen: Observation, started: float, now: float, *, on_duty: bool
) -> tuple[NodeRecord, tuple[Finding, ...]]:
    """The new record, apart from its case, and the findings with any hang that has now lasted."""
    is_new = not overlaps(record, started, now)
    counts, lasting = count_hangs(record.hangs, seen, is_new=on_duty and is_new)
    findings = (*seen.findings, *lasting)
    if started < (record.seen or 0) <= now:
        return record, findings

    after = replace(
        record,
        seen=started,
        recorded=now,
        counted=now if is_new and (on_duty or seen.complete) else record.counted,
        standing=tuple(_standing(record, findings, started, complete=seen.complete)),
        cards=_cards(record.cards, seen.cards) if seen.cards else record.cards,
        hangs=counts,
        # A sweep that began before the last one had ended has started from older samples.
        samples=record.samples if started < (record.recorded or 0) <= now else {**record.samples, **seen.samples},
        look=None,
        baselines=_baselines(record, seen),
        identity=seen.identity or record.identity,
        progress=seen.progress or (() if seen.complete else record.progress),
    )
    released = record.release.at if record.release else 0
    fails_on = any(one.finding.status is Status.FAIL and one.since <= released for one in after.current)
    return after if fails_on else replace(after, release=None), findings


def look_at(shown: NodeRecord, seen: Observation, started: float) -> Look:
    _, lasting = count_hangs(shown.hangs, seen, is_new=False)
    standing = _standing(shown, (*seen.findings, *lasting), started, complete=seen.complete)
    cards = _cards(shown.cards, seen.cards) if seen.cards else shown.cards
    return Look(started, tuple(standing), cards, seen.progress or shown.progress)


def with_remembered(findings: Sequence[Finding], record: NodeRecord) -> tuple[Finding, ...]:
    """The findings of some checks, and the faults that only a remedy ends, whether or not these checks show them."""
    fresh = replace(record, standing=tuple(Standing(finding, 0) for finding in findings))
    return fresh.findings


def without_failed_tests(record: NodeRecord) -> NodeRecord:
    kept = (one for one in record.standing if not one.finding.test or one.finding.status is not Status.FAIL)
    return replace(record, standing=tuple(kept), look=None)


def _baselines(record: NodeRecord, seen: Observation) -> Mapping[str, Mapping[str, int]]:
    in_doubt = {finding.check for finding in seen.findings if finding.status in (Status.FAIL, Status.UNKNOWN)}
    return {**record.baselines, **{check: has for check, has in seen.baselines.items() if check not in in_doubt}}


def _cards(old: Sequence[Card], new: Sequence[Card]) -> tuple[Card, ...]:
    """The new cards, and those that have gone, since the vendor will ask for their serials."""
    present = {card.bus_id for card in new}
    gone = (replace(card, gone=True) for card in old if card.bus_id not in present)
    return (*new, *gone) if len(new) < len(old) else tuple(new)


def _key(finding: Finding) -> tuple[str, str, Status, int | None]:
    return finding.check, finding.code, finding.status, finding.gpu


def _standing(record: NodeRecord, new: Sequence[Finding], at: float, *, complete: bool) -> Iterator[Standing]:
    known = {_key(standing.finding): standing for standing in record.standing}
    for key, finding in {_key(finding): finding for finding in new}.items():
        before = known.pop(key, None)
        if finding.is_silence:  # A dead node gives a timeout or "no route to host", as the ARP cache has it.
            before = next((one for one in record.standing if one.finding.is_silence), None)
        yield Standing(finding, before.since, before.sweeps + 1) if before else Standing(finding, at)

    ran, is_silent = {finding.source for finding in new}, any(finding.is_unreachable for finding in new)
    for standing in known.values():
        finding = standing.finding
        if finding.is_unreachable:
            continue
        if finding.source in ran:
            # A fault does not end because its check cannot look.
            stays = finding.status in (Status.FAIL, Status.WARN) and any(is_blind(f, finding) for f in new)
        elif finding.test:
            # No sweep repeats a load test. The case keeps a failure, and the rest lasts as long as the hold.
            stays = record.held_since is not None and finding.status in (Status.PASS, Status.WARN)
        else:
            stays = finding.is_problem if is_silent else not complete
        if stays:
            yield standing


def _continues(new: Finding, old: Finding) -> bool:
    """A warning can become a failure, and a fault that was known only from a node's reason gains its GPU."""
    return new.label == old.label and old.gpu in (new.gpu, None) and new.status in (old.status, Status.FAIL)


def changes(before: NodeRecord, after: NodeRecord, at: float) -> Iterator[Event]:
    """The events between two records. A message that differs only in its figures is no change."""
    old, new = ({_key(f): f for f in record.findings if f.is_problem} for record in (before, after))
    begun = [finding for key, finding in new.items() if key not in old]
    checked = {SSH, *(finding.check for finding in after.findings)}
    for key, finding in old.items():
        if key not in new and not any(_continues(one, finding) for one in begun):
            kind = EventKind.CLEARED if finding.test or finding.check in checked else EventKind.DROPPED
            yield event_about(after, finding, kind, f"was: {finding.message}", at)
    for finding in begun:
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


def while_settling(finding: Finding, uptime: float) -> Finding:
    """What a finding counts for on a node that has not had its time to settle."""
    if not finding.settles:
        return finding
    return _in_doubt(finding, Status.UNKNOWN, SETTLING, f"but the node booted only {age(uptime)} ago")


def _in_doubt(finding: Finding, status: Status, code: str, why: str) -> Finding:
    message, detail = f"{finding.message}, {why}", f"{finding.detail}, {why}"
    return Finding(status, code, message, finding.gpu, check=finding.check, bus_id=finding.bus_id, detail=detail)


def after_second_reading(first: Sequence[Finding], second: Sequence[Finding]) -> Iterator[Finding]:
    """The findings of one check. A failure that can come and go stands if its GPU, or its node, shows one again."""
    for finding in first:
        if not finding.read_twice:
            yield finding
        elif again := [one for one in second if one.read_twice and one.gpu == finding.gpu]:
            yield next((one for one in again if one.code == finding.code), finding)
        elif not second or any(is_blind(one, finding) for one in second):
            yield _in_doubt(finding, Status.UNKNOWN, "passing", "and a second reading could not be taken")
        else:
            yield _in_doubt(finding, Status.WARN, "passing", "but a second reading did not show it")


HUNG_SWEEPS = 3


def hang_failure(tool: Probe, check: str) -> Finding:
    """The finding for a tool that hangs.

    A required tool hangs in the driver. Another may only have lost its own daemon.
    """
    remedy = Remedy.REBOOT if tool.required else Remedy.FIX
    message = f"{tool.name} has hung for {HUNG_SWEEPS} sweeps in a row"
    return fail("hung", message, remedy, hangs_jobs=tool.required).of(check)


def count_hangs(before: Mapping[str, int], seen: Observation, *, is_new: bool) -> tuple[dict[str, int], list[Finding]]:
    """The new counts, and the hangs that have lasted. A sweep that could not reach the node ends every row."""
    if any(finding.is_unreachable for finding in seen.findings):
        return {}, []
    not_run = {} if seen.complete else {tool: n for tool, n in before.items() if tool not in seen.gpu_tools}
    hung = {tool: failure for tool, failure in seen.gpu_tools.items() if failure}
    counts = not_run | {tool: before.get(tool, 0) + is_new for tool in hung}
    return counts, [failure for tool, failure in hung.items() if counts[tool] >= HUNG_SWEEPS]
