"""How urgently each open case needs a person, and why. Notifications and the time spent waiting both follow this."""

from dataclasses import dataclass, replace

from smedic.control.transaction import Transaction
from smedic.history.repairs import Ledger, Stage
from smedic.model.alerts import Urgency
from smedic.model.cases import Owner
from smedic.model.findings import Finding, Remedy
from smedic.model.records import THIS_HOST
from smedic.model.results import Kind, Withheld
from smedic.policy.cases import SILENT_SWEEPS, with_wait
from smedic.policy.clock import LEAP
from smedic.policy.holds import Hold
from smedic.repair import planning
from smedic.repair.planning import RepairStatus
from smedic.status.details import why_in_service
from smedic.status.views import View, view_of
from smedic.util.errors import SmedicError
from smedic.util.words import age

STALLED = 3600
"""Seconds after which a repair that could go on, and does not, shows that `remediate` does not run."""
IN_HAND = 1800
"""Seconds for which a node that is down may wait for an unattended playbook, and page nobody."""
FORGOTTEN = 86400
"""A host that sweeps have left out for this many seconds is none of their concern."""
DOWN = "down"


@dataclass(frozen=True)
class Concern:
    view: View
    urgency: Urgency
    topic: str
    """A short name for the state, which stays the same while the words change."""
    words: str
    since: float = 0
    """When the trouble began for which it is a page, if it is one."""
    in_hand: bool = False
    """It is down, and an unattended playbook is about to take it."""


@dataclass(frozen=True)
class Concerns:
    by_node: dict[str, Concern]
    playbook_trouble: str | None
    """Why no playbook can begin."""


def concerns_of(transaction: Transaction, ledger: Ledger | None = None) -> Concerns:
    """Those of the nodes with an open case, and of failing hosts that Slurm does not know. Looks play no part."""
    try:
        plans, trouble = planning.plans(transaction, ledger or transaction.store.ledger()), None
    except SmedicError as error:
        plans, trouble = {}, str(error)
    now, found = transaction.clock.now(), {}
    for name, record in transaction.state.records.items():
        is_outside = name not in transaction.cluster.nodes and name != THIS_HOST and record.action
        case = record.case
        is_ours = case and (case.faults or case.work or case.owner in (Owner.SMEDIC, Owner.PLANNED))
        if is_ours or ((record.case or is_outside) and is_watched(name, transaction)):
            view = view_of(name, transaction, with_look=False)
            if record.case or view.failure:
                found[name] = _acknowledged(_if_postdated(_concern(view, plans.get(name), now), transaction))
    return Concerns(found, trouble)


def is_watched(name: str, transaction: Transaction) -> bool:
    """Whether scheduled sweeps cover the host. Those for one partition leave the others to someone else."""
    record, ended = transaction.record(name), transaction.last_sweep or transaction.clock.now()
    # The clock may have leapt during the last sweep, or during the host's last checks.
    since = min(ended, ended - (transaction.state.timestamps.sweep_seconds or 0)) - FORGOTTEN
    return record.recorded is not None and max(record.recorded, record.seen or 0) > since


def record_waits(concerns: Concerns, transaction: Transaction) -> None:
    for name, concern in concerns.by_node.items():
        if case := transaction.record(name).case:
            is_waiting = concern.urgency is not Urgency.INFO
            transaction.update(name, case=with_wait(case, transaction.clock.now(), is_waiting=is_waiting))


def _acknowledged(concern: Concern) -> Concern:
    if concern.urgency is Urgency.PAGE and concern.view.is_acknowledged(concern.since):
        return replace(concern, urgency=Urgency.TICKET)
    return concern


def _if_postdated(concern: Concern, transaction: Transaction) -> Concern:
    """A lease and the deadlines of its work do not end in time if the clock has gone back since it dated them."""
    node, hold, settings = concern.view.node, concern.view.hold, transaction.settings
    if not (hold and hold.lease and node and node.reason) or concern.urgency is not Urgency.INFO:
        return concern
    # Slurm dates the reason anew when it adds to it, so the lease's end is a witness too.
    longest = max(settings.playbooks.lease, settings.diag.lease) + settings.settle_time
    written = max(node.reason.time or 0, hold.lease.until - longest)
    if written <= transaction.clock.now() + LEAP:
        return concern
    words = f"{concern.words}; that is dated in the future, so a clock was wrong, and it may not end by itself"
    return Concern(concern.view, Urgency.TICKET, "postdated", words)


def _concern(view: View, plan: RepairStatus | None, now: float) -> Concern:
    if not view.node:
        if view.record.case:
            return Concern(view, Urgency.INFO, "removed", "Slurm no longer has it, and its case stays open")
        return Concern(view, Urgency.TICKET, "outside", "not a Slurm node, so smedic cannot drain it")
    if view.hold and view.record.case and view.record.case.has_old_reason:
        words = f'Slurm has set it DOWN under an old reason, "{view.hold.reason}", probably after a reboot'
        return Concern(view, Urgency.TICKET, "old reason", words)
    if why := _why_down(view, now):
        since = _down_since(view, now)
        words = f"{why}; {plan.summary}" if plan and plan.playbook and plan.stage.is_open else why
        if view.record.case and view.record.case.left_off:
            words += "; an interrupted power cycle may have left it off"
        if plan and plan.is_unattended and not view.jobs and 0 <= now - since < IN_HAND:
            words = words if plan.playbook else f"{why}; {plan.note}"
            return Concern(view, Urgency.INFO, DOWN, words, since, in_hand=True)
        return Concern(view, _urgency_when_down(view, since), DOWN, words, since)
    if view.hold:
        return _when_held(view, view.hold, plan, now)
    if not view.failure:
        return Concern(view, Urgency.INFO, "", "it is in service, and its case is still open")
    words = f"still in service: {why_in_service(view)}"
    if view.withheld is Withheld.OVERTAKEN:  # The next sweep decides.
        return Concern(view, Urgency.INFO, "overtaken", words)
    takes_jobs = not (view.in_maintenance or view.node.is_off or view.record.work)
    since = max(view.since(view.failure), (view.record.case and view.record.case.back) or 0)
    return Concern(view, Urgency.PAGE if takes_jobs else Urgency.TICKET, f"in service: {view.withheld}", words, since)


def _why_down(view: View, now: float) -> str | None:
    """How it shows that the node has died. A node that a playbook or Slurm reboots is meant to be away."""
    node, hold = view.node, view.hold
    if not node or node.is_meant_to_be_away or view.record.work or (hold and hold.lease_at(now)):
        return None
    if hold and hold.is_slurms and node.state == "DOWN":
        return hold.description
    if node.state == "DOWN" and "NOT_RESPONDING" in node.flags:
        return f"DOWN and not responding; it is {hold.description}" if hold else "DOWN and not responding"
    silence = _lasting_silence(view)
    return f"does not answer: {silence.message}" if silence else None


def _lasting_silence(view: View) -> Finding | None:
    silences = (one for one in view.record.standing if one.finding.is_unreachable and one.sweeps >= SILENT_SWEEPS)
    return next((one.finding for one in silences if one.finding in view.problems), None)


def _down_since(view: View, now: float) -> float:
    """The earlier of the first sweep without an answer, and the time at which Slurm has set it DOWN."""
    times = [one.since for one in view.record.standing if one.finding.is_unreachable]
    if view.hold and view.hold.is_slurms and view.node and view.node.state == "DOWN" and view.node.reason:
        times.append(view.node.reason.time or now)
    # Under an older hold Slurm keeps that hold's stamp, which says nothing of the death.
    return min(times, default=(view.node and view.node.reason and view.node.reason.time) or now)


def _urgency_when_down(view: View, since: float) -> Urgency:
    """A node that was out of service already can wait, unless it still had a job."""
    if view.jobs:
        return Urgency.PAGE
    hold, held_since = view.hold, view.record.held_since
    if hold and not hold.is_slurms:
        case = view.record.case
        needs_work = case and (case.left_off or any(fault.remedy is Remedy.REPLACE for fault in case.open_faults))
        return Urgency.TICKET if hold.ours or needs_work else Urgency.INFO
    was_out = view.in_maintenance or (held_since is not None and held_since < since - 1)
    return Urgency.TICKET if was_out else Urgency.PAGE


def _has_lasted(view: View, hold: Hold, now: float) -> bool:
    """Whether a job that Slurm could not kill has kept a repair waiting for long."""
    return hold.was_slurms and now - (view.record.held_since or now) > STALLED


def _stalled_for(view: View, plan: RepairStatus, now: float) -> float:
    """For how long the repair could have begun or gone on."""
    case = view.record.case
    if not case or view.pause or view.in_maintenance:
        return 0
    if plan.is_new:
        return now - (case.held_since or now)
    is_due = plan.stage is Stage.WAITING and not view.waits_for
    return now - max(plan.changed, case.idle or now) if is_due else 0


def _when_held(view: View, hold: Hold, plan: RepairStatus | None, now: float) -> Concern:
    case, action = view.record.case, view.record.action
    state = f"draining: {view.waits_for}" if view.waits_for else "drained"
    if hold.meaning:
        state = f"{hold.description}: {hold.meaning.words}"
    if hold.remedy is Remedy.REPLACE and not hold.lease_at(now):
        return Concern(view, Urgency.TICKET, "part", f"{state}; it needs a new part")
    if why := hold.handed_over or (case and case.needs_a_person):
        return Concern(view, Urgency.TICKET, "person", f"{state}; it needs a person: {why}")
    if plan and plan.stage is Stage.APPROVAL:
        return Concern(view, Urgency.TICKET, f"approval of {plan.playbook}", f"{state}; {plan.summary}")
    if view.jobs and all(job.state == "COMPLETING" for job in view.jobs) and _has_lasted(view, hold, now):
        return Concern(view, Urgency.TICKET, "completing", f"{state}; job {view.jobs[0].id} does not finish completing")
    if plan and plan.stage.is_open:
        if (waited := _stalled_for(view, plan, now)) > STALLED:
            words = f"{plan.playbook} has not gone on in {age(waited)}; does cron run `smedic remediate --apply`?"
            return Concern(view, Urgency.TICKET, "stalled", words)
        return Concern(view, Urgency.INFO, "", f"{state}; {plan.summary}")
    if hold.owner is Owner.SLURM:
        return Concern(view, Urgency.TICKET, "slurm", state)
    if not hold.ours:
        needs_part = view.failure and view.failure.remedy is Remedy.REPLACE
        return Concern(view, Urgency.TICKET if needs_part else Urgency.INFO, "", hold.description)
    if view.resume_refusal and view.needs_a_person:
        return Concern(view, Urgency.TICKET, "stuck", f"{state}; sweeps do not resume it: {view.resume_refusal.why}")
    if action and action.kind is Kind.RESUME and action.withheld is Withheld.ERROR:
        return Concern(view, Urgency.TICKET, "not resumed", f"it could not be resumed: {action.why}")
    return Concern(view, Urgency.INFO, "", hold.description if hold.owner is Owner.PLANNED else state)
