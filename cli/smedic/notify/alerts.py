"""The alerts that are open now: one for each case, one for each common cause, and smedic's own troubles."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from smedic.control.transaction import Transaction
from smedic.model.alerts import Alert, Urgency, most_urgent
from smedic.model.cases import Owner
from smedic.model.findings import Finding, Remedy, Status
from smedic.model.results import Withheld
from smedic.slurm.accounting import NODE_FAILURES, JobRun
from smedic.slurm.client import SlurmError
from smedic.status.concerns import DOWN, Concern, Concerns
from smedic.status.groups import group_findings
from smedic.status.views import HungJob, View, hung_jobs
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold, nodes_in_words
from smedic.util.words import count, one_line

SWEEP, HISTORY, BLIND, PLAYBOOKS, DESTINATIONS = (
    f"smedic/{name}" for name in ("sweep", "history", "blind", "playbooks", "destinations")
)
"""The keys of smedic's own troubles. No host's name has a slash."""
REPEATS = "This repeats every hour. To stop it: smedic note NODES TEXT --ack"
ACCOUNTING_LAG = 900
"""For this many seconds after a node has gone down, each sweep asks for the jobs that went with it."""


def own_trouble(key: str, summary: str, lines: Sequence[str], now: float) -> Alert:
    advice = ("This repeats every hour, except while all nodes are paused.", "Next: smedic doctor")
    kind = key.removeprefix("smedic/")
    return Alert(key, Urgency.PAGE, kind, summary, tuple(lines), advice, frozenset([summary]), now)


def open_alerts(
    concerns: Concerns, transaction: Transaction, before: Mapping[str, Alert], remarks: Mapping[str, str | None]
) -> dict[str, Alert]:
    """By node, or by the key of what is no node's. `remarks` are those of the sweep that has just run."""
    now, views = transaction.clock.now(), [concern.view for concern in concerns.by_node.values()]
    switches = transaction.slurm.topology().leaves if views and transaction.cluster.nodes else {}
    hung = grouped((name, job) for job in hung_jobs(views, transaction.slurm) for name in job.culprits)
    lost = _lost_jobs([one.view for one in concerns.by_node.values() if one.topic == DOWN], transaction, before)
    alerts = {}
    for name, concern in concerns.by_node.items():
        alert = _case_alert(concern, hung.get(name, []), lost.get(name), remarks.get(name), now)
        alerts[name] = replace(alert, switch=switches.get(name), case=alert.case if transaction.is_reliable else None)

    for common, names in [*_incidents(views, now), *_blindness(concerns, transaction)]:
        members = [name for name in names if name in alerts]
        alerts |= {name: replace(alerts[name], urgency=Urgency.INFO, is_covered=True) for name in members}
        is_acknowledged = len(members) == len(names) and all(concerns.by_node[n].view.is_acknowledged for n in names)
        alerts[common.key] = replace(common, urgency=Urgency.TICKET) if is_acknowledged else common
    if concerns.playbook_trouble:
        alerts[PLAYBOOKS] = own_trouble(PLAYBOOKS, "no playbook can run", [concerns.playbook_trouble], now)
    if transaction.troubles:
        lines = [*transaction.troubles, "Until that is mended smedic drains, but resumes and repairs nothing."]
        alerts[HISTORY] = own_trouble(HISTORY, "the history is in trouble", lines, now)
    return alerts


def _case_alert(
    concern: Concern, hung: Sequence[HungJob], lost: tuple[str, ...] | None, remark: str | None, now: float
) -> Alert:
    view, case, hold = concern.view, concern.view.record.case, concern.view.hold
    failures = _failures(view)
    urgency = concern.urgency
    if hung or lost:
        is_hurt = lost or any(job.likely for job in hung)
        urgency = most_urgent(urgency, Urgency.PAGE if is_hurt and not view.is_acknowledged else Urgency.TICKET)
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
        return "drained by Slurm", concern.words
    if hold and hold.ours and hold.label:
        return hold.label, f"{hold.description}: {hold.handed_over or hold.message}"
    return "held by a person" if hold else "open case", concern.words


def _lost_jobs(
    down: Sequence[View], transaction: Transaction, before: Mapping[str, Alert]
) -> dict[str, tuple[str, ...]]:
    """For each node that is down, a line for each job that Slurm has ended for it."""
    lost, asked, now = {}, {}, transaction.clock.now()
    for view in down:
        told = before[view.name].lost_jobs if view.name in before else None
        lost[view.name] = told or ()
        stamp = view.node.reason.time if view.node and view.node.reason else None
        if stamp and view.node and view.node.state == "DOWN" and (told is None or now - stamp < ACCOUNTING_LAG):
            asked[view.name] = stamp - ACCOUNTING_LAG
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


def _incidents(views: Sequence[View], now: float) -> Iterator[tuple[Alert, list[str]]]:
    """An alert for each failure that most nodes share, and its nodes."""
    members = ((view.failure, view.name) for view in views if view.failure and view.withheld is Withheld.INCIDENT)
    for label, group in grouped((failure.label, (failure, name)) for failure, name in members).items():
        names = [name for _, name in group]
        summary = f"INCIDENT: {label} fails on {count(len(names), 'node')}"
        lines = (
            f"{nodes_in_words(names)}: such as {group[0][0].message}",
            "That points to a common cause, so smedic drains none of them, and jobs still start there.",
        )
        key, advice = f"incident/{label}", _common_advice(names, "smedic status")
        yield Alert(key, Urgency.PAGE, "incident", summary, lines, advice, since=now), names


def _blindness(concerns: Concerns, transaction: Transaction) -> Iterator[tuple[Alert, list[str]]]:
    """An alert if no check gives a result on most of the nodes that Slurm can reach, and those nodes."""
    checked, blind = 0, {}
    for name, node in transaction.cluster.nodes.items():
        findings = [one for one in transaction.record(name).standing if one.finding.status is not Status.SKIP]
        if not findings or node.is_off or "NOT_RESPONDING" in node.flags:
            continue
        checked += 1
        silence = next((one.finding for one in findings if one.finding.is_unreachable), None)
        if silence or all(one.finding.status is Status.UNKNOWN for one in findings):
            blind[name] = silence or findings[0].finding
    blind = {name: one for name, one in blind.items() if not transaction.controls.silence_on(name, one)}
    if len(blind) < 2 or len(blind) <= checked / 2:
        return
    by_words = grouped((f"{finding.label}: {finding.message}", name) for name, finding in blind.items())
    lines = tuple(f"{nodes_in_words(names)}: {words}" for words, names in by_words.items())
    summary = f"smedic cannot check {len(blind)} of {checked} nodes"
    advice = _common_advice(blind, "smedic doctor")
    others = {name for name, one in concerns.by_node.items() if one.topic != DOWN or one.view.hold or one.view.failure}
    alert = Alert(BLIND, Urgency.PAGE, "blind", summary, lines, advice, since=transaction.clock.now())
    yield alert, [name for name in blind if name not in others]


def _common_advice(names: Collection[str], command: str) -> tuple[str, ...]:
    return REPEATS.replace("NODES", f"'{fold(names)}'"), f"Next: {command}"
