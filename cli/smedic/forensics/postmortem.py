"""`smedic postmortem`: gathers what is known about a job's nodes, and judges each of its runs."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from smedic.collect.catalogue.selection import Selection
from smedic.control.transaction import Transaction
from smedic.forensics.archive import Archive
from smedic.forensics.bmc_logs import read_bmc_logs
from smedic.forensics.evidence import AFTER_RUN, BOOT_SLACK, HANG, SLACK, JobHistory, evidence_for
from smedic.forensics.job_output import examine_output
from smedic.forensics.output_clues import JobLayout, OutputFindings
from smedic.forensics.verdict import JobVerdict, depends_on_others, judge, most_relevant
from smedic.model.findings import Status
from smedic.model.labels import ABOUT_PRESENCE, XID_CHECK
from smedic.model.records import Event, EventKind
from smedic.parsers.bmc import BmcEvent
from smedic.policy.dead_nodes import is_heard
from smedic.policy.tracking import event_about, log_events
from smedic.remote.targets.select import this_machine
from smedic.slurm.accounting import JobRun
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold
from smedic.util.words import one_line

JOB_ID = re.compile(r"[1-9][0-9]{0,9}([_+][0-9]{1,10})?")


@dataclass(frozen=True)
class Postmortem:
    job: str
    verdict: JobVerdict
    runs: Sequence[JobVerdict]
    missing: Sequence[str]
    bmc_logs: Mapping[str, Sequence[BmcEvent]] = field(default_factory=dict)
    """The last warnings and errors of each node that went down, whatever their dates."""
    silent: Collection[str] = ()
    """The nodes that did not answer just now."""
    output: OutputFindings = field(default_factory=OutputFindings)


def require_job_id(job: str) -> None:
    if not JOB_ID.fullmatch(job):
        raise SmedicError(f"expected a job's id, such as 812, 812_3 or 812+1, not '{one_line(job, 40)}'")


def postmortem(job: str, archive: Archive) -> Postmortem:
    require_job_id(job)
    runs = archive.runs_of(job)
    history = _history([run for run in runs if run.start], archive)
    bmcs = read_bmc_logs(runs, history, archive.transaction)
    history = replace(history, events={**history.events, **bmcs.events})
    verdicts = [judge(run, history) for run in runs]
    unread = grouped((why, name) for name, why in history.unread.items())
    gaps = (f"the kernel log of {fold(names)}: {why}" for why, names in unread.items())
    verdict = most_relevant(verdicts)
    missing = [*archive.missing, *gaps, *bmcs.missing, *_unswept(verdict, archive.transaction)]
    return Postmortem(job, verdict, verdicts, missing, bmcs.latest, history.silent.keys())


def with_output(found: Postmortem, transaction: Transaction, named: Path | None) -> Postmortem:
    """Add the errors in the output of the leading run. They change no verdict."""
    run, known = found.verdict.run, transaction.cluster.nodes
    if not run.start:
        return found
    if not named and any(one.run.id == run.id and (one.run.start or 0) > run.start for one in found.runs):
        gap = "the job's output: a later run has written to it. To read it anyway, name it with --output"
        return replace(found, missing=[*found.missing, gap])
    nodes = [known.get(name) or Node(name) for name in run.nodes]
    each, rest = divmod(run.gpus or 0, len(nodes))
    layout = JobLayout(nodes, [each if each and not rest else node.gpus for node in nodes])
    alive = (node for node in nodes if node.name in known and is_heard(node) and not node.is_off)
    reachable = [node for node in alive if node.name not in found.silent]
    output, unread = examine_output(run, layout, reachable, transaction.context, named)
    return replace(found, output=output, missing=[*found.missing, *unread])


def _unswept(verdict: JobVerdict, transaction: Transaction) -> Iterator[str]:
    """Note the nodes that have not been swept since the run, if no node is blamed and a sweep would still count."""
    run = verdict.run
    if verdict.node or run.state == "COMPLETED" or not run.end or transaction.cluster.at > run.end + AFTER_RUN:
        return
    if names := [name for name in run.nodes if (transaction.record(name).seen or 0) < run.end]:
        yield f"a sweep of {fold(names)} since the job, which may find a fault that the kernel log does not show"


def _history(runs: Sequence[JobRun], archive: Archive) -> JobHistory:
    cluster = archive.transaction.cluster
    if not runs:
        return JobHistory(cluster.at, cluster.nodes)
    start, end = runs[0].start or 0, max(run.end or cluster.at for run in runs)
    names = {name for run in runs for name in run.nodes}
    logs = read_logs(runs, archive.transaction)
    in_order = sorted([*archive.events(start, names), *logs.events], key=lambda event: event.at)
    events = grouped((event.node, event) for event in in_order)
    absences = [absence for absence in archive.absences(start, end + AFTER_RUN) if absence.node in names]
    now = archive.transaction.clock.now()
    history = JobHistory(now, cluster.nodes, events, absences, unread=logs.unread, silent=logs.silent)

    # Slurm is asked about other jobs only where it matters whose GPU it was.
    items = ((item, run) for run in runs for item in evidence_for(run, history))
    unclear = [(item, run) for item, run in items if depends_on_others(item, run, history)]
    if not unclear:
        return history
    disputed = {item.node for item, _ in unclear}
    times = [at for item, run in unclear for at in (max(item.at, run.start or 0), min(item.at, run.end or item.at))]
    overlapping = archive.runs_between(min(times) - SLACK, max(times) + SLACK)
    others = [run for run in overlapping if disputed.intersection(run.nodes)]
    running = (job for job in cluster.jobs if disputed.intersection(job.nodes))
    return replace(history, others=others, shares={job.id: archive.slurm.gpus_of(job) for job in running})


@dataclass(frozen=True)
class FreshLogs:
    events: list[Event] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    silent: dict[str, str] = field(default_factory=dict)


def read_logs(runs: Sequence[JobRun], transaction: Transaction) -> FreshLogs:
    """Read the kernel logs that no sweep has read since the runs. Nothing is recorded in the history.

    The same login looks for a lost GPU, NVLink or port. Only the current boot's log can be read.
    """
    hosts, unread = _hosts_to_read(runs, transaction)
    logs = FreshLogs(unread=unread)
    if not hosts:
        return logs
    selection = Selection(transaction.settings, only=[XID_CHECK, *ABOUT_PRESENCE])
    started = transaction.clock.now()
    examiner = transaction.context.examiner
    seen = examiner.examine(hosts, transaction.cluster, selection, records=transaction.state.records).nodes
    for name, observation in seen.items():
        record, read_at = transaction.record(name), observation.read_at or started
        record = replace(record, cards=(*observation.cards, *record.shown.cards))
        logs.events.extend(log_events(record, observation.logged, read_at))
        if observation.gpu_tools.get("nvidia-smi"):
            logs.events.append(event_about(record, HANG, EventKind.UNKNOWN, HANG.message, read_at))
        known = {(one.finding.label, one.finding.gpu) for one in record.standing if one.finding.status is Status.FAIL}
        for finding in observation.findings:
            if finding.check in ABOUT_PRESENCE:
                if finding.status is Status.FAIL and (finding.label, finding.gpu) not in known:
                    logs.events.append(event_about(record, finding, EventKind.FAIL, finding.message, read_at))
            elif finding.status in (Status.UNKNOWN, Status.SKIP) and XID_CHECK not in observation.samples:
                logs.unread[name] = finding.message
            if finding.is_silence:
                logs.silent[name] = finding.message
    # If no node answers, the trouble may be on this host, so their silence is no evidence.
    return logs if len(logs.silent) < len(seen) else replace(logs, silent={})


def _hosts_to_read(runs: Sequence[JobRun], transaction: Transaction) -> tuple[list[Node], dict[str, str]]:
    """The hosts whose logs to read, and for other nodes the reason why their logs cannot be read."""
    cluster, hosts, unread = transaction.cluster, {}, {}
    only = this_machine(cluster).name if transaction.settings.transport == "local" else None
    for run in runs:
        end = run.end or cluster.at
        for name in run.nodes:
            if not (node := cluster.nodes.get(name)):
                unread[name] = "Slurm no longer has the node"
                continue
            booted, sample = node.booted or 0, transaction.record(name).samples.get(XID_CHECK)
            has_gpus = bool(node.gpus or transaction.record(name).shown.cards)
            if has_gpus and booted > (run.start or 0) + BOOT_SLACK:
                unread[name] = "a reboot has erased what no sweep had read"
            if not has_gpus or booted > end or (sample and sample.at > end + SLACK):
                continue
            if only in (None, name):
                hosts[name] = node
            else:
                unread[name] = f"the local transport reaches only {only}"
    return list(hosts.values()), unread
