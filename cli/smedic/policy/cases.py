"""When a case opens, what it takes in, and when it closes.

A fault that needs a `fix` ends when its check passes. A graver one ends when its remedy was applied and its check
passes, or on a person's word. None ends because a hold has gone, a counter was cleared or the node does not answer.
Planned work that loses its hold half way is a fault too, which only a person ends.

If Slurm overwrites smedic's reason with `Kill task failed` or an invalid registration, the case stays smedic's. Sweeps
leave that reason. A running, approved or unattended playbook takes the node back, and keeps Slurm's words.

The case of a node that has left Slurm stays in `status` until the node returns, or for `history.keep`.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeVar

from smedic.model.cases import Attempt, Busy, Card, Case, Fault, OutsideHold, Owner, Period, Work, serial_of
from smedic.model.findings import STAND_INS, Finding, Remedy, Status, is_blind
from smedic.model.labels import BMC_OFF
from smedic.model.records import NodeRecord, Observation
from smedic.policy.clock import LEAP
from smedic.policy.holds import ADOPTED, PLANNED, Hold, handing_over, hold_on, reason_for, stand_in
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.words import DAY

P = TypeVar("P", bound=Period)

SILENT_SWEEPS = 2
MOST_JOBS = 100
MIG_SLICES = 7
"""Of one card. A profile such as `3g.20gb` takes three."""
LENT_FOR = 7 * DAY
"""A node whose hold is lifted for a network test is reserved for this long. Without the history, only that shows it."""
_LOST_HOLD = reason_for(
    stand_in(ADOPTED, "a network test had lifted its hold"), handing_over("the history no longer has its reason")
)


def case_of(record: NodeRecord, node: Node | None, at: float) -> Case:
    """The node's open case, or else a new one."""
    if record.case:
        return record.case
    case = Case(record.name, at, cards=record.cards, traits=record.traits)
    return replace(case, gpus=node.gpus, physical_gpus=physical_gpus(node, record.cards)) if node else case


def physical_gpus(node: Node, cards: Sequence[Card]) -> int:
    """The node's GPUs in Slurm, with the MIG instances of one card as one. Without `cards`, the fewest that fit."""
    if not node.mig_profiles:
        return node.gpus
    if cards:
        return min(len(cards), node.gpus)
    slices = sum(int(profile.partition("g.")[0][-1]) * number for profile, number in node.mig_profiles)
    return node.gpus - node.mig_instances + math.ceil(slices / MIG_SLICES)


def after_reading_slurm(record: NodeRecord, cluster: Cluster, now: float, *, is_new_hold: bool) -> Case | None:
    """The case, brought up to date with the node's hold.

    `is_new_hold` says that someone has placed the hold since the last reading, as a hook does.
    """
    case, node = record.case, cluster.nodes.get(record.name)
    if node is None:
        return case and replace(_in_service(case, now), removed=case.removed or now, work=None)
    if hold := hold_on(node):
        case = _held(record, node, hold, now, is_new=is_new_hold)
        if case.idle is None:
            case = _while_draining(case, node, now, is_idle=cluster.is_idle(node))
    elif case:
        # A node that Slurm has set DOWN can return by itself.
        if record.release and case.held_since is not None and case.owner is not Owner.SLURM:
            case = replace(case, manual=True)
        case = _in_service(case, now)
    if (reservation := cluster.guarded.get(node.name)) and not (case and case.work):
        is_lent = not hold and abs(reservation.end - reservation.start - LENT_FOR) < LEAP
        work = Work("a command", reservation.start, reservation.end, restores=_LOST_HOLD if is_lent else None)
        case = replace(case or replace(case_of(record, node, now), owner=Owner.PLANNED), work=work)
    return case and _with_jobs(replace(case, removed=None), node, cluster)


def _while_draining(case: Case, node: Node, now: float, *, is_idle: bool) -> Case:
    """Follow how many GPUs the jobs on a held node have, until it is idle."""
    since, busy = case.held_since or now, case.busy or ()
    current = busy[-1] if busy and busy[-1].ended is None else None
    if is_idle:
        idle = min(max(since, node.last_busy or 0), now)
        if idle > since and not current:  # The last job ended before anyone looked.
            busy = (*busy, Busy(since))
        return replace(case, idle=idle, busy=_ended(busy, idle))
    gpus = 0 if node.state == "DOWN" else node.gpus_in_use
    if current and current.gpus == gpus:
        return case
    return replace(case, busy=(*_ended(busy, now), Busy(max(now, current.began) if current else since, gpus=gpus)))


def _ended(periods: tuple[P, ...], at: float) -> tuple[P, ...]:
    return tuple(replace(one, ended=max(at, one.began)) if one.ended is None else one for one in periods)


def _unplanned(case: Case, at: float) -> Case:
    """End the planned part of the case. Work on a node that someone else had held was never planned."""
    if case.owner is not Owner.PLANNED or case.outside_hold:
        return case
    return replace(case, planned_until=case.planned_until or at)


def _in_service(case: Case, now: float) -> Case:
    if case.held_since is None:
        return case
    case = replace(case, outages=_ended(case.outages, now), streak=None, busy=case.busy and _ended(case.busy, now))
    if not case.unfinished:
        return replace(case, needs_a_person=None)
    finding = stand_in(PLANNED + case.unfinished, "planned work is unfinished")
    why = case.needs_a_person or f"{case.unfinished} lost its hold before its last step"
    return _with_failure(replace(case, needs_a_person=why), finding, now, None)


def _held(record: NodeRecord, node: Node, hold: Hold, now: float, *, is_new: bool) -> Case:
    stamp = node.reason.time if node.reason else None
    at = min(stamp or now, now)
    case = case_of(record, node, at)
    was_held = case.held_since is not None
    if not was_held:
        case = replace(case, outages=(*case.outages, Period(max(at, case.back or 0))), idle=None)
    has_old_reason = _has_old_reason(record, node, hold, now)
    if (case.hold, case.stamp) != (hold.description, stamp) or has_old_reason:
        case = replace(case, hold=hold.description, stamp=stamp, streak=None, has_old_reason=has_old_reason)
    # Where Slurm has written over a hold, the case stays whose it was.
    if not (was_held and hold.overwrites):
        if hold.owner is not Owner.PLANNED:
            case = _unplanned(case, at)
        case = replace(case, owner=hold.owner, needs_a_person=hold.handed_over)
        if hold.handed_over:
            case = _unplanned(case, at)
        if not (hold.ours or case.outside_hold):
            case = replace(case, outside_hold=OutsideHold(hold.owner, hold.description, hold.reason))
        if hold.planned_work and not case.planned_work:
            case = replace(case, planned_work=hold.planned_work)
    if is_new and not record.case:  # The history is lost, and with it how far the work had come.
        case = replace(case, unfinished=hold.playbook)
    if (lease := hold.lease) and all((one.work, one.lease) != (lease.work, lease.id) for one in case.attempts):
        attempts = (*case.attempts, Attempt(lease.work, lease.who, now, lease.id))
        case = with_wait(replace(case, attempts=attempts), now, is_waiting=False)
    if not case.has_old_reason and (stated := hold.stated if hold.is_grave else hold.cause):
        known = [fault for fault in case.faults if fault.finding.label == stated.label]
        is_graver = all(fault.finding.gravity < stated.gravity for fault in known)
        if is_graver or (is_new and not hold.lease and all(fault.ended for fault in known)):
            # Unlike the reason, a finding has the GPU.
            found = (f for f in (*(fault.finding for fault in known), *record.findings) if f.label == stated.label)
            finding = replace(next(found, stated), status=Status.FAIL, remedy=stated.remedy)
            case = _with_failure(case, finding, at, serial_of(finding, record.cards))
    return case


def _has_old_reason(record: NodeRecord, node: Node, hold: Hold, now: float) -> bool:
    """Without accounting, Slurm 24.11 keeps a resumed node's reason, and writes none over it after a reboot."""
    if node.state != "DOWN" or node.flags & {"DRAIN", "FAIL"} or hold.is_slurms or not node.reason:
        return False
    case, stamp = record.case, node.reason.time or now
    if case and case.held_since is not None:
        # smedic writes no reason without a drain. Under a person's, a resume and a reboot came since the last reading.
        return (hold.ours or case.stamp == stamp) and case.hold != hold.description and not node.is_rebooting
    return bool(record.seen and (min(stamp, now) < record.seen - 1 or stamp > now + LEAP))


def _with_jobs(case: Case, node: Node, cluster: Cluster) -> Case:
    """The jobs that the trouble has hit. A drain for planned work hits none."""
    if not (case.open_faults or case.silence or case.owner is Owner.SLURM):
        return case
    jobs = dict.fromkeys([*case.jobs, *(job.id for job in cluster.jobs_on(node) if not job.is_nettest)])
    return replace(case, jobs=tuple(jobs)[:MOST_JOBS])


def after_checks(
    record: NodeRecord, node: Node | None, seen: Observation, failures: Sequence[Finding], started: float
) -> Case | None:
    """The case, brought up to date with the findings.

    `record` has taken in what was seen. `failures` are those that are neither silenced nor older than a repair.
    """
    silences = [one for one in record.standing if one.finding.is_unreachable and one.sweeps >= SILENT_SWEEPS]
    if not record.case and not (node and (failures or silences)):
        return None
    case = case_of(record, node, min([started, *(one.since for one in silences)]))
    for failure in failures:
        case = _with_failure(case, failure, started, serial_of(failure, record.cards), seen.boot)
    if silences:
        case = replace(case, silence=silences[0].finding)
    if case.left_off and seen.boot:
        case = replace(case, left_off=False)
    if any(finding.label == BMC_OFF for finding in seen.findings):
        case = replace(case, powered_on=started)

    def judged(fault: Fault) -> Fault:
        # A clock that was ahead may have left a time that no boot would ever be later than.
        if fault.failed > (record.recorded or started):
            return replace(fault, failed=started)
        if fault.failed >= started:
            return fault
        fault = _with_signs_of_repair(fault, record, node, seen, started)
        return replace(fault, ended=started) if not fault.is_lasting and _is_clear(fault, record, seen) else fault

    return _each_open_fault(case, judged)


def _with_failure(case: Case, finding: Finding, at: float, serial: str | None, boot: str | None = None) -> Case:
    old = next((fault for fault in case.faults if _is_same(fault.finding, finding)), None)
    if old and old.ended is None:
        finding = _graver_of(old.finding, finding)
        new = Fault(finding, old.seen, max(old.failed, at), serial or old.serial, boot)
    else:
        new = Fault(finding, at, at, serial, boot)
    # Whoever acknowledged the case has not seen this.
    if all(one.finding.gravity < finding.gravity for one in case.faults):
        case = replace(case, acknowledged_by=None)
    return replace(_unplanned(case, at), faults=(*(fault for fault in case.faults if fault is not old), new))


def _is_same(old: Finding, new: Finding) -> bool:
    is_same_gpu = old.gpu == new.gpu or None in (old.gpu, new.gpu)
    return (old.source, old.code) == (new.source, new.code) and is_same_gpu


def _graver_of(old: Finding, new: Finding) -> Finding:
    """The new words, with the highest level and the gravest remedy of the two."""
    remedy = max(old, new, key=lambda finding: finding.gravity).remedy
    return replace(old if old.level > new.level else new, remedy=remedy)


def _with_signs_of_repair(
    fault: Fault, record: NodeRecord, node: Node | None, seen: Observation, started: float
) -> Fault:
    if fault.boot and seen.boot:
        has_booted = fault.boot != seen.boot
    else:
        has_booted = bool(node and node.booted and fault.failed < node.booted <= started)
    if has_booted:
        fault = _with_remedy(fault, Remedy.REBOOT)
    serials = {card.serial for card in record.cards}
    if fault.serial and seen.cards and None not in serials and fault.serial not in serials:
        fault = _with_remedy(fault, Remedy.REPLACE)
    passes = [one for one in seen.findings if one.source == fault.finding.source and one.status is Status.PASS]
    if fault.needs_test and any(finding.level >= fault.finding.level for finding in passes):
        fault = replace(fault, tested=True)
    return fault


def _with_remedy(fault: Fault, remedy: Remedy) -> Fault:
    return replace(fault, applied=remedy) if remedy.rank > fault.applied.rank else fault


def _is_clear(fault: Fault, record: NodeRecord, seen: Observation) -> bool:
    """Whether the node answered, and the fault's check could look and no longer finds it."""
    finding = fault.finding
    if finding.test:
        return True  # The test that has passed was its check.
    if any(new.is_unreachable or is_blind(new, finding) for new in seen.findings):
        return False
    if any(one.finding.status is Status.FAIL and _is_same(finding, one.finding) for one in record.standing):
        return False
    has_run = any(new.source == finding.source for new in seen.findings)
    return has_run or seen.complete or finding.check in STAND_INS


def after_remedy(case: Case, remedy: Remedy, ordered: float, hold: Hold | None) -> Case:
    """The case after a playbook has applied the remedy. The faults end with the next checks that pass.

    A run may learn of that long after it has `ordered` the remedy, which cures no fault that first showed later. A
    fault that is known only from the hold merely seems that young. `ordered` is 0 for a repair that has not stored it.
    """

    def is_older(fault: Fault) -> bool:
        is_from_hold = not fault.boot and hold and hold.cause and _is_same(hold.cause, fault.finding)
        return bool(is_from_hold) or not ordered or min(fault.seen, fault.failed) <= ordered

    return _each_open_fault(case, lambda fault: _with_remedy(fault, remedy) if is_older(fault) else fault)


def on_a_persons_word(case: Case, now: float) -> Case:
    return _each_open_fault(replace(case, unfinished=None, manual=True), lambda fault: replace(fault, ended=now))


def after_finishing(case: Case, now: float) -> Case:
    """The case after its planned work has reached its end, or a person has resumed the node through smedic."""
    case = replace(case, unfinished=None, manual=True)
    return _each_open_fault(case, lambda fault: replace(fault, ended=now) if fault.is_unfinished_work else fault)


def after_accepting(case: Case, checks: Collection[str], now: float) -> Case:
    """A person has said that the node need no longer have what these checks missed."""

    def judged(fault: Fault) -> Fault:
        return replace(fault, ended=now) if fault.finding.is_a_loss and fault.finding.check in checks else fault

    return _each_open_fault(replace(case, manual=True), judged)


def _each_open_fault(case: Case, change: Callable[[Fault], Fault]) -> Case:
    return replace(case, faults=tuple(change(fault) if fault.ended is None else fault for fault in case.faults))


def with_wait(case: Case, now: float, *, is_waiting: bool) -> Case:
    """Begin or end a period in which the case waits for a person."""
    waits = case.waits or ()
    if not is_waiting:
        return replace(case, waits=_ended(waits, now))
    return case if waits and waits[-1].ended is None else replace(case, waits=(*waits, Period(now)))


def is_over(record: NodeRecord, node: Node | None) -> bool:
    """Whether the case closes: nothing is left of its faults, and the node is in service and answers."""
    case = record.case
    if not case or case.open_faults or case.held_since is not None or case.work:
        return False
    if case.removed:
        return True
    is_silent = any(one.finding.is_unreachable for one in record.standing)
    return node is not None and (node.is_off or not (is_silent or "NOT_RESPONDING" in node.flags))


def hides_a_persons_hold(hold: Hold, case: Case | None) -> bool:
    """Whether Slurm has written its own reason over a person's. Their hold has not ended with its words."""
    if not hold.is_slurms or not case:
        return False
    return case.owner is Owner.PERSON or bool(case.outside_hold and case.outside_hold.owner is Owner.PERSON)


def is_displaced(hold: Hold | None, case: Case | None) -> bool:
    """Whether Slurm has written its own reason over smedic's."""
    return bool(hold and hold.overwrites and case and case.owner in (Owner.SMEDIC, Owner.PLANNED))
