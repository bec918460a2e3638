"""`smedic node`: all that is known about one node, why smedic did or did not act on it, and what to type next.

Every command here must work when it is pasted.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from smedic.collect.catalogue import built_in
from smedic.collect.hold_evidence import TELLING
from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.history.database import HistoryError
from smedic.history.repairs import Stage
from smedic.history.store import Store
from smedic.model.findings import SLURM_HOLD, Remedy, Status, most_severe
from smedic.model.labels import BMC_OFF
from smedic.model.records import Event, EventKind, Evidence
from smedic.model.results import Withheld
from smedic.policy.controls import Silence
from smedic.policy.dead_nodes import is_heard
from smedic.policy.holds import Hold
from smedic.policy.requests import Ground, forced_resume, return_to_service
from smedic.policy.switching import why_wet
from smedic.repair.planning import RepairStatus, outlook
from smedic.slurm.nodes import Node
from smedic.status.views import HungJob, View, hung_jobs, view_of
from smedic.util.errors import SmedicError
from smedic.util.processes import as_root
from smedic.util.words import nearest, sentence

EXCERPT_LINES = 8


@dataclass(frozen=True)
class NextStep:
    command: str
    purpose: str


@dataclass(frozen=True)
class NodeDetails:
    view: View
    switch: str | None
    silences: list[Silence]
    hung: list[HungJob]
    events: list[Event]
    evidence: list[Evidence]
    """All that is kept, the oldest first."""
    explanation: str
    steps: list[NextStep]
    troubles: list[str]
    now: float

    @property
    def current_evidence(self) -> list[Evidence]:
        """The probes' output from the start of each failure that is still open, or that the node is held for."""
        record = self.view.record
        failures = [*record.findings, *filter(None, [record.held_for])]
        began = {event.label: event.at for event in self.events if event.kind is EventKind.FAIL}
        wanted = {(f.check, began.get(f.label)) for f in failures if f.status is Status.FAIL}
        # A look leaves no event.
        unrecorded = (one for one in record.standing if one.finding.status is Status.FAIL)
        wanted |= {(one.finding.check, one.since) for one in unrecorded if began.get(one.finding.label, 0) < one.since}
        if record.case and record.case.evidence_for:
            times = [item.at for item in self.evidence if SLURM_HOLD in item.checks and item.at >= record.case.opened]
            wanted |= {(SLURM_HOLD, at) for at in times[-1:]}
        return [item for item in self.evidence if any((check, item.at) in wanted for check in item.checks)]


def node_details(name: str, transaction: Transaction) -> NodeDetails:
    if name not in {*transaction.cluster.nodes, *transaction.state.records}:
        hint = f"; {nearest(name, transaction.cluster.nodes)}" if 0 < len(transaction.cluster.nodes) <= 12 else ""
        raise SmedicError(f"neither Slurm nor the history knows a node {name}{hint}")
    plan = outlook(transaction).get(name)
    view, troubles = view_of(name, transaction), list(transaction.troubles)
    events, evidence = [], []
    try:
        events = database.events(transaction.store.folder, nodes=[name]) if transaction.has_state else []
        has_failed = view.hold or view.failure or any(event.kind is EventKind.FAIL for event in events)
        if has_failed and (transaction.store.folder / database.EVIDENCE).exists():
            evidence = transaction.store.clerk.evidence(name)
            events = transaction.store.clerk.events(name) if transaction.has_state else []  # With their private texts.
    except HistoryError as error:
        troubles.append(f"no evidence is shown: {error}")
    events += [event for event in transaction.changes.events if event.node == name]
    hung = hung_jobs([view], transaction.slurm)
    return NodeDetails(
        view,
        transaction.slurm.topology().leaves.get(name) if view.node else None,
        [silence for silence in transaction.controls.silences if silence.covers(name)],
        hung,
        sorted(events, key=lambda event: event.at),
        evidence,
        explanation(view, plan),
        list(next_steps(view, hung, plan, transaction.context)),
        troubles,
        transaction.clock.now(),
    )


def excerpt(evidence: Evidence) -> list[str]:
    """All of a short output, and the telling lines of a long one."""
    lines = [line.strip() for line in evidence.text.splitlines() if line.strip()]
    if SLURM_HOLD in evidence.checks:
        return ([line for line in lines if re.search(TELLING.get(evidence.probe, ""), line)] or lines)[-EXCERPT_LINES:]
    probes = (probe for check in built_in().values() for probe in check.probes.values())
    telling = next((probe.telling for probe in probes if probe.name == evidence.probe), "")
    if len(lines) > EXCERPT_LINES:
        lines = [line for line in lines if telling and re.search(telling, line)]
    return list(dict.fromkeys(lines))[:EXCERPT_LINES]


def recorded_sweep(options: str = "") -> str:
    """The command for a sweep, with sudo where it would otherwise leave no record."""
    command = f"smedic sweep {options}".strip()
    return command if Store().is_ours else as_root(command)


def why_in_service(view: View) -> str:
    if not view.node:
        return "not a Slurm node"
    if view.pause:
        return view.pause.description
    if view.record.action and view.withheld:
        return f"not drained: {view.record.action.why}"
    if release := view.record.release:
        return f"resumed by {release.who} although it still fails" if release.who else "its hold is gone"
    return "no sweep with --apply has drained it yet"


def explanation(view: View, plan: RepairStatus | None) -> str:
    """One sentence on why the node is as it is."""
    if view.hold and view.hold.meaning and not view.resume_refusal:
        meaning = f"The hold is Slurm's: {view.hold.meaning.words}."
        if plan and plan.playbook:
            return f"{meaning} Playbook {plan.summary}."
        return f"{meaning} {sentence(plan.note)}" if plan and plan.note else meaning
    if plan and plan.stage.is_open:
        return f"Playbook {plan.summary}."
    if view.in_nettest:
        return "It is reserved for a network test, and takes no new job until that has ended."
    if work := view.unwatched_work:
        return f"Its run has ended, but {work.title} still runs. A reservation keeps jobs off until that ends too."
    is_dead = view.node and not is_heard(view.node) and any(finding.is_unreachable for finding in view.problems)
    if plan and is_dead and view.hold and not view.hold.handed_over:
        return sentence(plan.note)
    if view.hold:
        return _why_held(view, view.hold)
    if view.failure:
        return f"It fails and is in service: {why_in_service(view)}."
    if most_severe(view.record.findings):
        return "Its failure is silenced, so sweeps leave it in service."
    if view.node and view.node.is_off:
        return f"Slurm shows it as {view.node.full_state}, so sweeps do not check it."
    if not view.record.current:
        return "No sweep has checked it."
    if view.status is Status.UNKNOWN:
        return "Some checks gave no result. smedic does not drain a node for that."
    if view.status is Status.WARN:
        return "Nothing fails. smedic does not drain a node for a warning."
    return "Nothing fails, so there is nothing to do."


def _why_held(view: View, hold: Hold) -> str:
    refusal = view.resume_refusal
    if hold.handed_over:
        return f"It needs a person: {hold.handed_over.rstrip('.')}."
    if view.node and "INVALID_REG" in view.node.flags:
        return "slurmd has registered other hardware than slurm.conf lists, so Slurm refuses to resume the node."
    if hold.ours and refusal and refusal.ground is Ground.UNEARNED and refusal.passes:
        return f"A sweep with --apply resumes it once it has been healthy for long enough (so far: {refusal.why})."
    if hold.ours:
        return f"Sweeps do not resume it: {refusal.why}." if refusal else "The next sweep with --apply resumes it."
    if refusal:
        return "Slurm has replaced smedic's reason. The case stays open, and a playbook can take the hold back."
    return "The hold is a person's, so sweeps leave it alone."


def next_steps(view: View, hung: Sequence[HungJob], plan: RepairStatus | None, context: Context) -> Iterator[NextStep]:
    """The commands to type, in their order."""
    name, node, hold = shlex.quote(view.name), view.node, view.hold
    user, has_bmc, is_dead = context.user, context.bmcs.has(view.name), bool(node and not is_heard(node))
    # Under another person's hold, someone may be working on the machine.
    may_power_on = not hold or hold.ours or hold.is_slurms or hold.signed_by == user
    if plan and not plan.stage.is_open:
        plan = None
    for one in hung:
        yield NextStep(one.command, one.purpose)
    if view.pause and (plan or (hold.ours if hold else view.failure)):
        yield NextStep(f"smedic pause --end -w {name}", "to let smedic act on it again")

    if plan and not plan.is_new:
        yield from _to_continue(name, plan)
    elif node and (node.is_future or node.is_rebooting):
        return
    elif node and node.is_off and (hold or not view.failure):
        if hold and may_power_on and "POWERED_DOWN" in node.flags:
            yield NextStep(as_root(f"scontrol update nodename={name} state=power_up"), "so that it can be checked")
    elif any(finding.is_unreachable for finding in view.problems) and not (plan and plan.playbook and is_dead):
        is_off = any(finding.label == BMC_OFF for finding in view.problems)
        if is_off and may_power_on and not why_wet(view.record):
            yield NextStep(f"smedic power on {name}", "if nobody is at work on it")
        else:
            if is_dead and has_bmc:
                yield NextStep(f"smedic power status {name}", "to see whether it has power")
            yield NextStep(f"smedic doctor -w {name}", "to see why the login fails")
    elif not view.record.current:
        yield NextStep(recorded_sweep(f"-w {name}"), "to check it")
    elif node and hold:
        yield from _to_end_hold(view, node, hold, plan, user)
    elif node and view.failure:
        yield from _to_drain(view, name)
    elif view.problems:
        yield NextStep(f"smedic sweep -w {name} -v", "to check it again")

    if node and any(finding.is_a_loss for finding in view.problems):
        yield NextStep(f"smedic accept {name}", "if the hardware was changed on purpose")


def _to_continue(name: str, plan: RepairStatus) -> Iterator[NextStep]:
    if plan.stage is Stage.RUNNING:
        yield NextStep(f"smedic playbook stop {name}", "to stop the playbook and take over")
        return
    if plan.stage is Stage.APPROVAL:
        yield NextStep(f"smedic approve {name}", f"to let remediate run {plan.playbook}")
    yield NextStep(f"smedic remediate {name} --apply", f"to run {plan.playbook} without waiting for cron")


def _to_drain(view: View, name: str) -> Iterator[NextStep]:
    case = view.record.case
    if view.in_maintenance:
        yield NextStep(f"smedic drain {name} --reason TEXT", "to keep it out after the maintenance")
    elif view.withheld in (Withheld.LIMIT, Withheld.INCIDENT):
        yield NextStep(f"smedic sweep -w {name} --apply --ignore-limits", "to drain it")
        if case and not case.acknowledged_by:
            yield NextStep(f"smedic note {name} TEXT --ack", "to stop the reminders while you deal with it")
    else:
        yield NextStep(f"smedic sweep -w {name} --apply", "to drain it")
    if view.record.remembered:
        yield NextStep(forced_resume(view.name), "if you have repaired it")


def _to_end_hold(view: View, node: Node, hold: Hold, plan: RepairStatus | None, user: str) -> Iterator[NextStep]:
    name, fault = shlex.quote(view.name), view.record.held_for
    needs_part = fault is not None and fault.remedy is Remedy.REPLACE
    is_grave = fault is not None and (fault.remedy is not Remedy.FIX or fault.test is not None)
    if hold.lease and view.resume_refusal and not view.needs_a_person:
        return  # A diagnostic or a playbook has it.
    if needs_part:
        yield NextStep(f"smedic bundle {name}", "to pack the evidence for the vendor")

    if plan:
        if plan.stage is Stage.APPROVAL and not needs_part:
            purpose = "to run it now" if hold.meaning and hold.meaning.needs_a_person else "to repair it now"
            yield NextStep(f"smedic playbook run {plan.playbook} {name}", purpose)
            yield NextStep(f"smedic approve {name}", f"or to let remediate run {plan.playbook}")
        else:
            yield from _to_continue(name, plan)
        if needs_part and hold.ours:
            yield NextStep(return_to_service(view.name), "once the part is replaced")
    elif node.flags & {"INVALID_REG", "NOT_RESPONDING"} and not is_grave:
        # Slurm refuses to resume the first. It would resume the second, and then start no job on it.
        purpose = "once hardware and slurm.conf agree" if "INVALID_REG" in node.flags else "Slurm cannot reach slurmd"
        yield NextStep(f"smedic exec -w {name} --sudo -- systemctl restart slurmd", purpose)
    elif hold.ours or hold.signed_by == user:
        if most_severe(view.record.findings) and not needs_part:
            yield NextStep(f"ssh {name}", "to repair it")
        if hold.ours and fault and fault.from_nettest and not (hold.is_grave or hold.handed_over):
            yield NextStep(f"smedic nettest {name}", "once it is repaired, to test it and resume it if it passes")
        elif is_grave:
            yield NextStep(return_to_service(view.name), "once the part is replaced" if needs_part else "once it works")
        elif view.needs_a_person or not hold.ours:
            yield NextStep(f"smedic resume {name}", "to check it, and resume it if it passes")
    elif hold.is_slurms:
        yield NextStep(recorded_sweep(f"-w {name} --apply"), "to read its logs, and plan its repair")
    elif node.reason and node.reason.text.startswith("NHC:"):
        yield NextStep(f"smedic adopt {name}", "to hand the hold to smedic")
    else:
        holder = shlex.quote(hold.holder)  # It comes from the reason, and zsh runs what follows a pasted `#`.
        if fault:
            yield NextStep(f"smedic adopt {name}", f"to hand the hold to smedic, if {holder} agrees")
        else:
            yield NextStep(forced_resume(view.name), f"to return it to service, if {holder} agrees")
