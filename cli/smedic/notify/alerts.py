"""The alerts that are open now: one for each case, one for each common cause, and smedic's own troubles.

A common cause is one page, and its nodes' own cases are `info`. PagerDuty gets an alert for each node that is down,
with its switch as the `group`. A node that no sweep has checked for a day has an alert only if smedic holds it.

The alert for a node that went down names the jobs that it took along. Without accounting it misses those that Slurm has
requeued.
"""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from smedic.control.transaction import Transaction
from smedic.model.alerts import Alert, Urgency, most_urgent
from smedic.model.cases import Owner
from smedic.model.findings import Finding, Remedy, Status
from smedic.model.records import THIS_HOST
from smedic.model.results import Withheld
from smedic.notify.messages import folded
from smedic.policy.cases import SILENT_SWEEPS
from smedic.repair.language.library import Library
from smedic.slurm.accounting import NODE_FAILURES, JobRun
from smedic.slurm.client import SlurmError
from smedic.status.concerns import DOWN, Concern, Concerns, is_watched
from smedic.status.groups import group_findings
from smedic.status.views import HungJob, View, hung_jobs
from smedic.util.errors import SmedicError
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold, nodes_in_words
from smedic.util.words import count, one_line

SWEEP, HISTORY, BLIND, PLAYBOOKS, DESTINATIONS = OWN_TROUBLES = "sweep", "history", "blind", "playbooks", "destinations"
REPEATS = "This repeats every hour. To stop it: smedic note NODES TEXT --ack"
SLURMS_LAG = 3600
"""For this many seconds after a node has gone silent, each sweep asks for the jobs that Slurm has ended for it."""
EARLIER = 900
"""A job may have been ended this many seconds before smedic or Slurm's stamp shows that its node is down."""


def own_trouble(kind: str, summary: str, lines: Sequence[str], now: float, settings_file: str | None = None) -> Alert:
    """Its key has a slash, which no host's name has."""
    key = f"{kind}/{(settings_file or '').lstrip('/')}"
    advice = ("This repeats every hour, except while all nodes are paused.", "Next: smedic doctor")
    topics = frozenset([summary])
    return Alert(key, Urgency.PAGE, kind, summary, tuple(lines), advice, topics, now, settings_file=settings_file)


def open_alerts(
    concerns: Concerns, transaction: Transaction, before: Mapping[str, Alert], remarks: Mapping[str, str | None]
) -> dict[str, Alert]:
    """By node, or by the key of what is no node's. `remarks` are those of the sweep that has just run."""
    now, views = transaction.clock.now(), [concern.view for concern in concerns.by_node.values()]
    switches = transaction.switches() if views else {}
    hung = grouped((name, job) for job in hung_jobs(views, transaction.slurm) for name in job.culprits)
    lost = _lost_jobs([one for one in concerns.by_node.values() if one.topic == DOWN], transaction, before)
    alerts = {}
    for name, concern in concerns.by_node.items():
        alert = _case_alert(concern, hung.get(name, []), lost.get(name), remarks.get(name), now)
        alerts[name] = replace(alert, switch=switches.get(name), case=alert.case if transaction.is_reliable else None)

    for common, names in [*_incidents(concerns, now), *_blindness(concerns, transaction)]:
        alerts |= {name: replace(alerts[name], urgency=Urgency.INFO, is_covered=True) for name in names}
        alerts[common.key] = common
    return alerts | {trouble.key: trouble for trouble in _own_troubles(concerns, transaction, before)}


def _own_troubles(concerns: Concerns, transaction: Transaction, before: Mapping[str, Alert]) -> Iterator[Alert]:
    now, mistake = transaction.clock.now(), concerns.playbook_trouble
    # The playbooks are read only while a node is held, and a mistake in them does not end with that hold.
    if not mistake and any(alert.kind == PLAYBOOKS for alert in before.values()):
        try:
            Library.load(transaction.settings)
        except SmedicError as error:
            mistake = str(error)
    if mistake:
        yield own_trouble(PLAYBOOKS, "no playbook can run", [mistake], now)
    if transaction.troubles:
        lines = [*transaction.troubles, "Until that is mended smedic drains, but resumes and repairs nothing."]
        yield own_trouble(HISTORY, "the history is in trouble", lines, now)


def _case_alert(
    concern: Concern, hung: Sequence[HungJob], lost: tuple[str, ...] | None, remark: str | None, now: float
) -> Alert:
    view, case, hold = concern.view, concern.view.record.case, concern.view.hold
    failures = _failures(view)
    urgency = concern.urgency
    if lost:
        can_wait = concern.in_hand or (hold and hold.was_slurms) or view.is_acknowledged(concern.since)
        urgency = most_urgent(urgency, Urgency.TICKET if can_wait else Urgency.PAGE)
    if hung:
        since = max(view.since(finding) for finding in view.problems if finding.hangs_jobs)
        is_urgent = any(job.likely for job in hung) and not view.is_acknowledged(since)
        urgency = most_urgent(urgency, Urgency.PAGE if is_urgent else Urgency.TICKET)
    lines = [f"{group.label}: {group.message}" for group in group_findings(failures)]
    lines += [concern.words, *filter(None, [remark]), *(job.advice for job in hung), *(lost or ())]
    topics = {concern.topic, *(one.label for one in failures), *(f"hung {one.job.id}" for one in hung), *(lost or ())}
    if hold and not hold.lease and case and concern.topic != DOWN:  # A hook stamps each of its drains anew.
        topics.add(f"held {case.stamp or 0:.0f}")

    kind, summary = _kind_and_summary(concern, failures)
    is_a_loss = any(finding.is_a_loss for finding in failures)
    advice = ["If the hardware was changed on purpose: smedic accept NODES"] if is_a_loss else []
    if urgency is Urgency.PAGE:
        advice.append(REPEATS)
    return Alert(
        case.id if case else view.name,
        urgency,
        kind,
        summary,
        tuple(one_line(line, 500) for line in lines),
        tuple(advice),
        frozenset(topics - {""}),
        min(case.opened, now) if case else now,
        view.name,
        case=case.id if case else None,
        lost_jobs=lost,
        is_routine=urgency is Urgency.INFO and not failures,
    )


def _failures(view: View) -> list[Finding]:
    """What fails, the most severe first. A hook may have drained the node for a fault that no sweep has seen."""
    failures = [finding for finding in view.problems if finding.status is Status.FAIL]
    cause = view.hold.cause if view.hold and view.hold.check else None
    if cause and all(finding.label != cause.label for finding in view.record.findings):
        failures.append(cause)
    return failures


def _kind_and_summary(concern: Concern, failures: Sequence[Finding]) -> tuple[str, str]:
    hold = concern.view.hold
    if concern.topic == DOWN:
        return DOWN, concern.words
    if failures:
        # A lost time source shows as `offset` on one node and as `skew` on the next.
        return failures[0].check if failures[0].remedy is Remedy.FIX else failures[0].label, failures[0].message
    if hold and hold.owner is Owner.SLURM:
        return "drained by Slurm", hold.description
    if hold and hold.ours and hold.label:
        return hold.label, f"{hold.description}: {hold.handed_over or hold.message}"
    return "held by a person" if hold else "open case", concern.words


def _lost_jobs(
    down: Sequence[Concern], transaction: Transaction, before: Mapping[str, Alert]
) -> dict[str, tuple[str, ...]]:
    """For each node that is down, a line for each job that Slurm has ended for it."""
    lost, asked, now = {}, {}, transaction.clock.now()
    for concern in down:
        view = concern.view
        told = before[view.name].lost_jobs if view.name in before else None
        lost[view.name] = told or ()
        if view.node and view.node.state == "DOWN" and (told is None or now - concern.since < SLURMS_LAG):
            asked[view.name] = concern.since - EARLIER
    runs = _failed_runs(min(asked.values()), asked, transaction) if asked else []
    for name, since in asked.items():
        own = (run for run in runs if name in run.nodes and (run.end or now) >= since)
        lines = (f"it took job {run.id} of {run.user} with it, which ran on {nodes_in_words(run.nodes)}" for run in own)
        lost[name] = tuple(dict.fromkeys([*lost[name], *lines]))
    return lost


def _failed_runs(since: float, nodes: Collection[str], transaction: Transaction) -> list[JobRun]:
    """Only accounting remembers a run that was requeued. This is under the history's lock, so it waits only briefly."""
    slurm, runs = transaction.slurm.within(3), []
    with suppress(SlurmError):
        runs += slurm.recent_runs()
        runs += slurm.runs_on(nodes, since, transaction.clock.now())
    return [run for run in runs if run.state in NODE_FAILURES]


def _incidents(concerns: Concerns, now: float) -> Iterator[tuple[Alert, list[str]]]:
    """An alert for each failure that most nodes share, and its nodes."""
    views = (concern.view for concern in concerns.by_node.values())
    members = ((view.failure, view.name) for view in views if view.failure and view.withheld is Withheld.INCIDENT)
    for label, group in grouped((failure.label, (failure, name)) for failure, name in members).items():
        names = [name for _, name in group]
        summary = f"INCIDENT: {label} fails on {count(len(names), 'node')}"
        lines = (
            f"{nodes_in_words(names)}: such as {group[0][0].message}",
            "That points to a common cause, so smedic drains none of them, and jobs still start there.",
        )
        alert = Alert(f"incident/{label}", Urgency.PAGE, "incident", summary, lines, since=now)
        yield _until_acknowledged(alert, names, concerns, "smedic status"), names


def _blindness(concerns: Concerns, transaction: Transaction) -> Iterator[tuple[Alert, list[str]]]:
    """An alert if no check gives a result on most of the nodes that should answer, and the cases that it speaks for."""
    expected = [name for name in transaction.state.records if _should_answer(name, transaction)]
    blind = {name: finding for name in expected if (finding := _why_blind(name, transaction))}
    if len(blind) < 2 or len(blind) <= len(expected) / 2:
        return
    lines = folded((name, f"{finding.label}: {finding.message}") for name, finding in blind.items())
    summary = f"smedic cannot check {len(blind)} of {len(expected)} nodes"
    alert = own_trouble(BLIND, summary, lines, transaction.clock.now())
    only_silent = [name for name in blind if (one := concerns.by_node.get(name)) and not one.view.failure]
    if blind.keys() <= concerns.by_node.keys():
        alert = _until_acknowledged(alert, blind, concerns, "smedic doctor")
    yield replace(alert, topics=frozenset()), only_silent


def _should_answer(name: str, transaction: Transaction) -> bool:
    cluster, record = transaction.cluster, transaction.record(name)
    has_run = any(one.finding.status is not Status.SKIP for one in record.standing)
    if name == THIS_HOST or not has_run or not is_watched(name, transaction):
        return False
    if not (node := cluster.nodes.get(name)):
        return not cluster.nodes
    is_away = node.is_off or node.flags & {"NOT_RESPONDING", "POWERING_UP"} or cluster.is_in_maintenance(node)
    return not is_away and record.held_since is None


def _why_blind(name: str, transaction: Transaction) -> Finding | None:
    """The reason why two sweeps in a row got no result from the node."""
    standing = [one for one in transaction.record(name).standing if one.finding.status is not Status.SKIP]
    first = next((one for one in standing if one.finding.is_unreachable), standing[0])
    is_blind = first.finding.is_unreachable or all(one.finding.status is Status.UNKNOWN for one in standing)
    if is_blind and first.sweeps >= SILENT_SWEEPS and not transaction.controls.silence_on(name, first.finding):
        return first.finding
    return None


def _until_acknowledged(alert: Alert, names: Collection[str], concerns: Concerns, command: str) -> Alert:
    """A common cause is a page for as long as one of its nodes would be."""
    if all(concerns.by_node[name].urgency is not Urgency.PAGE for name in names):
        return replace(alert, urgency=Urgency.TICKET, advice=(f"Next: {command}",))
    return replace(alert, advice=(REPEATS.replace("NODES", shlex.quote(fold(names))), f"Next: {command}"))
