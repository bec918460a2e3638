"""The sweep: collect, judge, decide, act, record."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from smedic.basics.errors import SmedicError
from smedic.basics.words import moment
from smedic.catalogue.selection import Selection
from smedic.core.findings import Finding, gravest, passed, warn
from smedic.core.records import THIS_HOST, EventKind, NodeRecord, Observation
from smedic.core.results import Action, Kind, NodeResult, Report
from smedic.examine import Examination, examine
from smedic.fanout.transport import Host
from smedic.history.journal import Journal, Plan
from smedic.history.store import Store
from smedic.history.tracking import event_about
from smedic.policy import returns
from smedic.policy.decide import Background, Decision, decide, objection, objection_to_return
from smedic.policy.holds import SMEDIC, Hold, hold_on, holder
from smedic.report import news
from smedic.settings.schema import Settings
from smedic.slurm.client import Slurm
from smedic.slurm.cluster import Cluster


@dataclass(frozen=True)
class Mode:
    apply: bool = False
    ignore_limits: bool = False
    quiet: bool = False
    whole: bool = True
    """Neither targets nor `--check` narrow it."""

    @property
    def on_duty(self) -> bool:
        """Otherwise someone is only having a look, which pages nobody and needs no sudo."""
        return self.apply or self.quiet


def sweep(
    hosts: Sequence[Host], cluster: Cluster, selection: Selection, mode: Mode, progress: Callable[[], None]
) -> tuple[Report, Report]:
    """The report, and the part of it to print: with `quiet`, what no earlier quiet sweep has."""
    started = time.time()
    records = Journal.read(selection.settings, cluster).memory.records
    examination = examine(hosts, cluster, selection, progress, records)
    return conclude(examination, cluster, started, Slurm(selection.settings.slurm), selection, mode)


def conclude(
    examination: Examination, before: Cluster, started: float, slurm: Slurm, selection: Selection, mode: Mode
) -> tuple[Report, Report]:
    """Sweeps may collect at the same time, but from here on they take turns."""
    settings = selection.settings
    with _journal(settings, mode) as journal:
        # Collecting can take minutes, and the limits count from Slurm.
        journal.catch_up(cluster := slurm.cluster() if before.nodes else before)
        findings = {
            name: journal.observe(name, seen, started, _lasting_hold(name, before, cluster), on_duty=mode.on_duty)
            for name, seen in examination.nodes.items()
        }
        remarks = {name: _remark(journal.record(name)) for name in findings}
        limits = None if mode.ignore_limits else settings.limits
        background = _background(findings, before, journal, started)
        decision = decide(findings, cluster, limits, selection.applies, time.time(), background)
        actions = decision.actions | (journal.act(slurm, _plans(decision, cluster), SMEDIC) if mode.apply else {})

        results = []
        for name, found in findings.items():
            _note_decision(journal, name, actions[name], found, mode)
            silenced = tuple(f for f in found if f.is_problem and journal.controls.silence_on(name, f))
            held_by = holder(cluster.nodes.get(name))
            results.append(NodeResult(name, found, actions[name], held_by, remarks[name], silenced))
        report = Report(tuple(results), decision.incidents, seconds=time.time() - started)
        if mode.quiet or (mode.apply and mode.whole):
            journal.mark(swept=time.time(), sweep_seconds=time.time() - started)

        own = (*examination.this_host, *_tell(report, journal, slurm, mode))
        journal.save(forget_before=time.time() - settings.history.keep)
        own += journal.findings
        _note_this_host(journal, own, findings, started, mode)
        report = replace(report, this_host=tuple(finding for finding in own if finding.is_problem))
        return report, news.unprinted(report, journal) if mode.quiet else report


def _journal(settings: Settings, mode: Mode) -> AbstractContextManager[Journal]:
    store = Store()
    return (
        Journal.open(settings) if mode.on_duty or store.is_ours else nullcontext(Journal(store, settings, writes=False))
    )


def _lasting_hold(name: str, before: Cluster, after: Cluster) -> Hold | None:
    first, last = before.nodes.get(name), after.nodes.get(name)
    return hold_on(last) if first and last and hold_on(first) and first.reason == last.reason else None


def _remark(record: NodeRecord) -> str | None:
    if not (release := record.release):
        return None
    return f"resumed by {release.who or 'hand'} around {moment(release.at)} although it still fails"


def _background(names: Mapping[str, object], before: Cluster, journal: Journal, started: float) -> Background:
    obstacles: dict[str, str | None] = {}
    overtaken = set()
    for node in (node for name, node in journal.cluster.nodes.items() if name in names):
        record, hold = journal.record(node.name), hold_on(node)
        if hold and hold.ours and journal.has_memory:
            obstacle = returns.obstacle(record, node, hold, journal.settings, journal.cluster.at)
            counted = record.streak and record.streak.latest == started
            obstacles[node.name] = obstacle.why if obstacle else None if counted else "this sweep does not count"
        elif not hold and holder(before.nodes.get(node.name)):
            overtaken.add(node.name)
    return Background(journal.controls, obstacles, frozenset(overtaken))


def _plans(decision: Decision, cluster: Cluster) -> dict[str, Plan]:
    plans: dict[str, Plan] = {}
    for name, action in decision.actions.items():
        if action.kind is Kind.DRAIN:
            plans[name] = action, partial(objection, cause=decision.causes[name], cluster=cluster)
        elif action.kind is Kind.RESUME:
            plans[name] = action, partial(objection_to_return, judged=cluster.nodes[name], cluster=cluster)
    return plans


def _note_decision(journal: Journal, name: str, action: Action, findings: Sequence[Finding], mode: Mode) -> None:
    record = journal.record(name)
    # A sweep that did not get to see a failure has decided nothing about it.
    if mode.on_duty and (gravest(findings) or not gravest(record.findings)):
        if action.withheld and action.withheld != (record.action and record.action.withheld):
            journal.note(event_about(record, gravest(findings), EventKind.WITHHELD, action.why, time.time(), SMEDIC))
        journal.update(name, action=action)


def _tell(report: Report, journal: Journal, slurm: Slurm, mode: Mode) -> list[Finding]:
    """Notify and write the metrics. Each leaves a finding about this host, and neither can fail the sweep."""
    settings, steps = journal.settings, dict[str, Callable[[], None]]()
    if mode.on_duty and (settings.notify.urls or settings.notify.file):
        from smedic.notify import notify

        steps["notify"] = partial(notify, report, journal, slurm)
    if settings.metrics_file and (mode.on_duty or journal.writes):
        from smedic.report.metrics import write_metrics

        steps["metrics"] = partial(write_metrics, settings.metrics_file, journal)
    findings = []
    for check, step in steps.items():
        try:
            step()
            findings.append(passed("done").of(check))
        except SmedicError as error:
            findings.append(warn("failed", str(error)).of(check))
    return findings


def _note_this_host(
    journal: Journal, own: Sequence[Finding], findings: Mapping[str, Sequence[Finding]], started: float, mode: Mode
) -> None:
    """It has findings only where something is wrong, so the other checks that ran have passed."""
    ran = {"history", *(finding.check for found in findings.values() for finding in found)}
    ran |= {"notify", "metrics"} if mode.on_duty else set()
    cleared = {f.check for f in journal.record(THIS_HOST).findings if f.check in ran} - {f.check for f in own}
    passes = (passed("nothing wrong").of(check) for check in cleared)
    journal.observe(THIS_HOST, Observation((*own, *passes), complete=False), started)
