"""May it return? One answer for sweeps, hooks, people, diagnostics and playbooks."""

from collections.abc import Sequence
from dataclasses import replace

from smedic.model.cases import Case, Streak
from smedic.model.findings import Finding, Remedy, Status
from smedic.model.records import NodeRecord
from smedic.policy.holds import Hold, hold_on
from smedic.policy.requests import (
    Actor,
    Background,
    Ground,
    Refusal,
    Request,
    return_to_service,
    why_busy,
    why_changed,
    why_hands_off,
)
from smedic.settings.schema import Settings
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.words import age, count

SWEEPS = 2
LONGEST_WAIT = 3600
"""A fault that has not healed by itself after this long is taken to need a person."""
_REMEDIES = {Remedy.RESET: "a reset", Remedy.REBOOT: "a reboot", Remedy.REPLACE: "a new part"}


def why_not_resume(node: Node, request: Request, cluster: Cluster, background: Background) -> Refusal | None:
    """It is asked when the resume is decided, and again just before the write."""
    hold, record = hold_on(node), background.record(node.name)
    if hold is None:
        return Refusal(Ground.NEEDLESS, "not held")
    if node.is_future:
        return Refusal(Ground.OFF, "a resume would bring this FUTURE node into service; use scontrol for that")
    # Even --force was meant for the hold that the person saw.
    if refusal := why_changed(node, request.seen) or _why_held_anew(node, hold, request.seen):
        return refusal
    if request.lends:
        return _why_not_lend(node, hold, cluster, record)
    if request.force:
        return None
    refusal = _why_not_theirs(node, hold, request, cluster, background)
    if request.undoes:
        return refusal or (Refusal(Ground.STATE, "Slurm has set it DOWN") if node.state == "DOWN" else None)
    refusal = (
        refusal
        or _why_not_repaired(record, hold, request)
        or _why_not_healthy(record, hold, request, background)
        or _why_not_ready(node)
        or (_why_not_earned(record, background.settings) if request.actor is Actor.SWEEP else None)
        or why_hands_off(node, request, cluster, background.controls)
    )
    # Slurm itself refuses to resume a node whose registration is invalid.
    if refusal and request.actor is Actor.PERSON and "INVALID_REG" not in node.flags:
        return replace(refusal, why=f"{refusal.why}; --force resumes it anyway")
    return refusal


def _why_not_lend(node: Node, hold: Hold, cluster: Cluster, record: NodeRecord) -> Refusal | None:
    """A hold is lifted for a network test's job only if no other job can land, and it is on record to be restored."""
    work = record.work
    if node.name not in cluster.guarded or not work or work.restores != (node.reason and node.reason.text):
        return Refusal(Ground.CHANGED, f"its hold has changed, and it is now {hold.description}")
    return _why_not_ready(node)


def _why_held_anew(node: Node, hold: Hold, seen: Node | None) -> Refusal | None:
    """Refuse if the hold was placed again since the checks began. A hook stamps the same cause anew."""
    if seen is None:
        return None
    is_restamped = not hold.lease and seen.reason and seen.reason.time and node.reason != seen.reason
    if is_restamped or (node.state == "DOWN" and seen.state != "DOWN"):
        return Refusal(Ground.CHANGED, f"its hold has changed, and it is now {hold.description}")
    return None


def _why_not_theirs(
    node: Node, hold: Hold, request: Request, cluster: Cluster, background: Background
) -> Refusal | None:
    if request.lease:
        if not hold.lease or hold.lease.id != request.lease:
            return Refusal(Ground.CHANGED, f"it is now {hold.description}")
        return Refusal(Ground.HELD, f"it needs a person: {hold.handed_over}") if hold.handed_over else None
    if request.undoes and hold.ours and not hold.handed_over:
        return None  # `seen` is the hold that the actor has just placed.
    if not hold.ours and not (request.actor is Actor.PERSON and hold.signed_by == request.who):
        return Refusal(Ground.HELD, hold.description)
    if lease := hold.lease_at(cluster.at):
        return Refusal(Ground.RESERVED, f"it is reserved for {lease.description}", passes=True)
    if refusal := why_busy(node, cluster, background):
        return refusal
    if request.actor is Actor.PERSON:
        return None
    if hold.handed_over:
        return Refusal(Ground.HELD, f"it needs a person: {hold.handed_over}")
    # A playbook lets its lease lapse while it waits.
    if hold.is_planned or (hold.lease and hold.lease.is_a_playbooks):
        return Refusal(Ground.HELD, "its playbook has not ended")
    if hold.remedy is not Remedy.FIX:
        return Refusal(Ground.HELD, "only a playbook or a person ends this hold")
    return None


def _why_not_repaired(record: NodeRecord, hold: Hold, request: Request) -> Refusal | None:
    """Refuse while a fault lacks its remedy or its test.

    A reset or a reboot clears the counters, so checks that pass prove nothing about a graver fault.
    """
    case, advice = record.case or Case(record.name, 0), f"which ends with `{return_to_service(record.name)}`"
    if request.actor is Actor.PERSON and hold.is_grave and not request.vouches:
        return Refusal(Ground.FAULT, f"it is held for a {hold.remedy}, {advice}")
    if not request.vouches:
        for fault in case.faults:
            # Bad memory can pass a test now and then, so a test is no substitute for the part that a hold asks for.
            lacks_part = hold.remedy is fault.remedy is Remedy.REPLACE and fault.applied is not Remedy.REPLACE
            lacks_remedy = fault.ended is None and fault.needs_remedy and not fault.needs_test
            if (lacks_part and fault.finding.label == hold.label) or lacks_remedy:
                why = f"{fault.finding.label} calls for {_REMEDIES[fault.remedy]}"
                return Refusal(Ground.FAULT, f"{why}, {advice}" if request.actor is Actor.PERSON else why)
    if case.unfinished and not (request.actor is Actor.PERSON or request.finishes):
        return Refusal(Ground.FAULT, f"{case.unfinished} is unfinished there")
    if test := next((fault.finding.test for fault in case.open_faults if fault.needs_test), None):
        return Refusal(Ground.BLIND, f"it has not passed {test} since it failed one")
    return None


def _why_not_healthy(record: NodeRecord, hold: Hold, request: Request, background: Background) -> Refusal | None:
    if request.actor is not Actor.SWEEP:
        findings = request.findings
        if request.actor is not Actor.PERSON:
            # It has done its work, and nobody is there to say --force. No silence makes up for a login that failed.
            silenced = [f for f in findings if not f.is_unreachable and background.controls.silence_on(record.name, f)]
            findings = tuple(replace(f, status=Status.WARN) if f in silenced and f.is_problem else f for f in findings)
        return _why_not_clean(findings, hold)
    if not record.standing:
        return Refusal(Ground.BLIND, "no sweep has checked it yet", passes=True)
    refusal = _why_sweep_is_not_clean(record, hold)
    return refusal and replace(refusal, passes=(record.seen or 0) - (record.held_since or 0) <= LONGEST_WAIT)


def _why_sweep_is_not_clean(record: NodeRecord, hold: Hold) -> Refusal | None:
    """Refuse for the last sweep's findings.

    A check that was blind before the hold says nothing about the repair, and would keep the node out for good.
    """
    began = record.held_since or 0
    blind_before = [
        one.finding
        for one in record.standing
        if one.finding.status is Status.UNKNOWN and one.since <= began
        if hold.check and one.finding.check != hold.check and not one.finding.is_unreachable
    ]
    return _why_not_clean([one.finding for one in record.standing if one.finding not in blind_before], hold)


def _why_not_clean(findings: Sequence[Finding], hold: Hold) -> Refusal | None:
    worst = max(findings, key=lambda finding: finding.gravity, default=None)
    if worst and worst.status is Status.FAIL:
        return Refusal(Ground.FAULT, f"it fails {worst.label}")
    if worst and worst.status is Status.UNKNOWN:
        return Refusal(Ground.BLIND, f"the {worst.check} check gave no result")
    judged = {finding.check for finding in findings if finding.status in (Status.PASS, Status.WARN)}
    if hold.check and not hold.is_for_a_test and hold.check not in judged:
        return Refusal(Ground.BLIND, f"{hold.check} did not run")
    return Refusal(Ground.BLIND, "its checks did not run") if hold.ours and not judged else None


def _why_not_ready(node: Node) -> Refusal | None:
    """Refuse for the node's state in Slurm.

    DOWN alone is no obstacle, since a reboot leaves it behind. Slurm would resume a node that does not answer.
    """
    if node.is_off:
        return Refusal(Ground.OFF, "it is powered down, so it cannot be checked")
    if node.flags & {"NOT_RESPONDING", "INVALID_REG"}:
        return Refusal(Ground.STATE, f"Slurm shows it as {node.full_state}")
    return None


def _why_not_earned(record: NodeRecord, settings: Settings) -> Refusal | None:
    """With no person or playbook to answer for it, a node has to stay clean for a while."""
    flapping, began = settings.flapping, record.held_since or 0
    if (returns := sum(at > began - flapping.within for at in record.returns)) >= flapping.resumes:
        again = f"it failed again after {count(returns, 'automatic resume')}"
        return Refusal(Ground.UNEARNED, again if returns else "automatic resumes are switched off")
    clean = (record.case and record.case.streak) or Streak(0, 0, 0)
    if clean.sweeps < SWEEPS:
        return Refusal(Ground.UNEARNED, f"{clean.sweeps} of {SWEEPS} clean sweeps", passes=True)
    if clean.latest - clean.since < settings.resume_after:
        why = f"clean for {age(clean.latest - clean.since)} of {age(settings.resume_after)}"
        return Refusal(Ground.UNEARNED, why, passes=True)
    return None


def streak(record: NodeRecord, hold: Hold | None, started: float, *, counts: bool) -> Streak | None:
    """The run of clean sweeps, after this one. A sweep that does not count can still end it."""
    case = record.case
    if not case or not hold or not hold.ours or case.lasting_faults or _why_sweep_is_not_clean(record, hold):
        return None
    if not counts:
        return case.streak
    before = case.streak or Streak(started, started, 0)  # A clock that was ahead may have dated it.
    return Streak(min(before.since, started), started, before.sweeps + 1)
