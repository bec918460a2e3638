"""The sweep: collect and judge, update the cases, decide, act, and tell.

Sweeps may collect at the same time. From the cases on, those on duty take turns under the history's lock.

A sweep without `--apply` or `--quiet` refreshes the stored findings only if it needs no sudo, uses the same settings
file, and has no `--timeout` or `--transport`. A sweep with other settings leaves `metrics_file` alone. `--quiet`
ignores changed figures in messages.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from smedic.collect.catalogue.selection import Selection
from smedic.collect.examine import Examination
from smedic.collect.hold_evidence import read_evidence
from smedic.collect.node_check import STILL_RUNS
from smedic.context import Context
from smedic.control import guards, power_saving
from smedic.control.transaction import Transaction
from smedic.history.store import Store
from smedic.model.findings import PLAYBOOK, Finding, most_severe, passed, warn
from smedic.model.records import THIS_HOST, EventKind, Evidence, NodeRecord, Observation
from smedic.model.results import Action, NodeResult, Report, Withheld
from smedic.policy.decide import Decision, decide
from smedic.policy.holds import SMEDIC, Hold, hold_on, holder
from smedic.policy.requests import forced_resume
from smedic.policy.tracking import event_about
from smedic.remote.transport import Host
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.words import moment

_WITHHELD = {why: f"withheld {why}" for why in Withheld if why is not Withheld.SILENCED}
"""Their entries in `Told.printed`."""


@dataclass(frozen=True)
class Mode:
    apply: bool = False
    ignore_limits: bool = False
    quiet: bool = False
    whole: bool = True
    """Neither targets nor `--check` narrow it."""
    settings_file: str = ""
    usual_file: str = ""
    """The one that it has read, and the one that it would read without `--config`. Empty for none."""
    is_overridden: bool = False
    """An option changes what the checks see."""
    metrics: Path | None = None
    """In place of `metrics_file`."""

    @property
    def on_duty(self) -> bool:
        """Whether automation goes by this sweep. Otherwise someone is only having a look."""
        return self.apply or self.quiet

    @property
    def is_usual(self) -> bool:
        return self.settings_file == self.usual_file

    @property
    def is_routine(self) -> bool:
        """Whether it counts as cron's sweep."""
        return self.quiet or (self.apply and self.whole)


def sweep(
    context: Context,
    hosts: Sequence[Host],
    cluster: Cluster,
    selection: Selection,
    mode: Mode,
    progress: Callable[[], None],
) -> tuple[Report, Report]:
    """Check the hosts. Returns the report, and the part of it to print: with `quiet`, only what is new."""
    history = Transaction.read(context, cluster)
    if mode.apply and guards.tend(history):
        history = Transaction.read(context)
    cluster, started = history.cluster, context.clock.now()
    examination = context.examiner.examine(hosts, cluster, selection, progress, history.state.records)
    if mode.on_duty or (Store().is_ours and mode.is_usual and not mode.is_overridden):
        examination = _with_progress(examination, history)
    if mode.apply and history.store.has_controls:
        from smedic.control.hook_copies import tell_returned_nodes

        tell_returned_nodes(examination.nodes, history)
    held = _newly_held_by_slurm(examination, history) if mode.on_duty else []
    logs = read_evidence(held, context.slurm, context.remote)
    return Sweep(context, examination, cluster, started, selection, mode, logs).conclude()


def _with_progress(examination: Examination, history: Transaction) -> Examination:
    """Sample the jobs that run on a fault which can hang them. A healthy cluster has none."""
    cluster, jobs = history.cluster, {}
    for name, seen in examination.nodes.items():
        node = cluster.nodes.get(name)
        if node and (running := [job for job in cluster.jobs_on(node) if job.state == "RUNNING"]):
            findings = (*seen.findings, *filter(None, seen.gpu_tools.values()), *history.record(name).findings)
            if any(finding.hangs_jobs for finding in history.controls.unsilenced(name, findings)):
                jobs[name] = running
    if not jobs:
        return examination
    from smedic.triage.hangs import with_progress

    return with_progress(examination, jobs, cluster, history.context)


def _newly_held_by_slurm(examination: Examination, history: Transaction) -> list[Node]:
    """Those that answer, and whose logs no sweep has read for this hold."""
    nodes = []
    for name, seen in examination.nodes.items():
        node, case = history.cluster.nodes.get(name), history.record(name).case
        is_unread = case and case.evidence_for != case.hold and not any(one.is_unreachable for one in seen.findings)
        if is_unread and node and not node.is_off and (hold := hold_on(node)) and hold.is_slurms:
            nodes.append(node)
    return nodes


@dataclass(frozen=True)
class Sweep:
    """A sweep whose checks have run."""

    context: Context
    examination: Examination
    before: Cluster
    """Slurm's state before the checks."""
    started: float
    selection: Selection
    mode: Mode
    logs: Mapping[str, Sequence[Evidence]] = field(default_factory=dict)
    """What the nodes that Slurm has taken out show about that."""

    def conclude(self) -> tuple[Report, Report]:
        if not self.mode.on_duty:
            report = self._look()
            return report, report
        with Transaction.open(self.context) as transaction:
            report = self._decide_and_act(transaction, self._update_cases(transaction))
            if self.mode.is_routine:
                self._record_routine(transaction)
            unprinted = _unprinted(report, transaction) if self.mode.quiet else report
            own = self._tell(transaction, report)
            has_news = self.mode.quiet and _is_news(NodeResult(THIS_HOST, ()), transaction)
        report = replace(report, this_host=tuple(f for f in (*own, *transaction.findings) if f.is_problem))
        if not self.mode.quiet:
            return report, report
        this_host = report.this_host or (passed("nothing is wrong any more"),)
        return report, replace(unprinted, this_host=this_host if has_news or transaction.troubles else ())

    def _look(self) -> Report:
        """Work out in memory what a sweep on duty would do. With the site's settings, also refresh `status`."""
        mode, store = self.mode, Store()
        transaction = Transaction(self.context, store, writes=False)
        report = self._decide_and_act(transaction, self._update_cases(transaction))
        own, metrics = [*self.examination.this_host, *transaction.findings], mode.metrics
        sites_file = transaction.state.timestamps.settings_file or mode.usual_file
        if store.is_ours and not mode.is_overridden and mode.settings_file == sites_file:
            with Transaction.open(self.context) as lasting:
                for name, seen in self.examination.nodes.items():
                    lasting.observe_look(name, seen, self.started)
            own += [finding for finding in lasting.findings if finding not in own]
            metrics = metrics or transaction.settings.metrics_file
        own += _write_metrics(metrics, transaction)
        return replace(report, this_host=tuple(finding for finding in own if finding.is_problem))

    def _update_cases(self, transaction: Transaction) -> dict[str, tuple[Finding, ...]]:
        """Returns each node's findings, with the faults that its case remembers."""
        nodes, before = self.examination.nodes, self.before
        transaction.hear_clocks([seen.clock_lead for seen in nodes.values() if seen.clock_lead is not None])
        # Collecting can take minutes, and the limits count from Slurm.
        cluster = transaction.slurm.cluster() if before.nodes else before
        transaction.catch_up(cluster)
        findings = {}
        for name, seen in nodes.items():
            if name in cluster.guarded and name not in before.guarded:  # The checks may have met a reset.
                seen = Observation(tuple(map(STILL_RUNS.of, dict.fromkeys(f.check for f in seen.findings))))
            hold = _lasting_hold(name, before, cluster)
            findings[name] = transaction.observe(name, seen, self.started, hold, on_duty=self.mode.on_duty)
        for name, evidence in self.logs.items():
            transaction.keep_hold_evidence(name, evidence)
        return findings

    def _decide_and_act(self, transaction: Transaction, findings: Mapping[str, tuple[Finding, ...]]) -> Report:
        cluster, started, now = transaction.cluster, self.started, transaction.clock.now()
        records = {name: transaction.record(name) for name in findings}
        streaks = {name: record.case.streak for name, record in records.items() if record.case}
        overtaken = {name for name in records if _is_overtaken(records[name], self.before, cluster, started, now)}
        counted = {name for name, streak in streaks.items() if streak and streak.latest == started}

        def decided() -> Decision:
            limits, applies = None if self.mode.ignore_limits else transaction.settings.limits, self.selection.applies
            cluster, background = transaction.cluster, transaction.background
            return decide(findings, cluster, limits, applies, now, background, overtaken=overtaken, counted=counted)

        decision = decided()
        actions = dict(decision.actions)
        if self.mode.apply:
            unpaused = [name for name in findings if not transaction.controls.pause_on(name)]
            actions |= transaction.act(decision.plans, watched=unpaused)
            # A node that someone else was quicker to hold leaves its room to the next.
            waiting = {name for name, action in decision.actions.items() if action.withheld is Withheld.LIMIT}
            if waiting and not all(actions[name].applied for name in decision.plans):
                actions |= transaction.act({name: plan for name, plan in decided().plans.items() if name in waiting})
            power_saving.keep(transaction)

        results = []
        for name, found in findings.items():
            _note_decision(transaction, name, actions[name], found)
            silenced = tuple(f for f in found if f.is_problem and transaction.controls.silence_on(name, f))
            remark = _remark(records[name]) if most_severe(found) else None
            results.append(NodeResult(name, found, actions[name], holder(cluster.nodes.get(name)), remark, silenced))
        return Report(tuple(results), decision.incidents, seconds=transaction.clock.now() - started)

    def _record_routine(self, transaction: Transaction) -> None:
        """Note that cron has swept, and prune the history."""
        mode, now = self.mode, transaction.clock.now()
        transaction.mark(added=transaction.nodes_added())
        transaction.mark(swept=now, sweep_seconds=now - self.started)
        # Someone who tries other settings on a few nodes must not prune the history of all.
        if mode.whole or mode.is_usual or transaction.state.timestamps.settings_file in (None, mode.settings_file):
            transaction.mark(settings_file=mode.settings_file)
            transaction.prune()

    def _tell(self, transaction: Transaction, report: Report) -> list[Finding]:
        """Notify, and write the metrics. Returns the findings about this host."""
        own = [*self.examination.this_host, _outcome_of("notify", lambda: self._notify(transaction, report))]
        transaction.unlock()
        own += _write_metrics(self.mode.metrics or transaction.settings.metrics_file, transaction)
        _note_this_host(transaction, [*own, *transaction.findings], report, self.started)
        return own

    def _notify(self, transaction: Transaction, report: Report) -> None:
        """Note which cases wait for a person, and send what is new. It releases the lock before it sends."""
        mode, file, is_set = self.mode, self.mode.settings_file, transaction.settings.notify.is_set
        if not (is_set or transaction.state.open_cases or transaction.store.has_alerts):
            return
        # Most of a healthy sweep's time goes into imports.
        from smedic.notify import occasions
        from smedic.status.concerns import concerns_of, record_waits

        concerns = concerns_of(transaction)
        record_waits(concerns, transaction)
        if is_set:
            occasions.after_sweep(transaction, concerns, report, file, is_routine=mode.is_routine, is_cron=mode.quiet)
        elif mode.is_routine and transaction.store.has_alerts:
            occasions.forget_destinations(transaction, file)


def _is_overtaken(record: NodeRecord, before: Cluster, after: Cluster, started: float, now: float) -> bool:
    """Whether the findings may be older than a repair."""
    was_resumed = holder(before.nodes.get(record.name)) and not holder(after.nodes.get(record.name))
    return bool(was_resumed) or started < (record.mended or 0) <= now


def _lasting_hold(name: str, before: Cluster, after: Cluster) -> Hold | None:
    first, last = before.nodes.get(name), after.nodes.get(name)
    return hold_on(last) if first and last and hold_on(first) and first.reason == last.reason else None


def _remark(record: NodeRecord) -> str | None:
    release, is_lasting = record.release, bool(record.case and record.case.lasting_faults)
    advice = f"nothing shows a repair. If you have repaired it: {forced_resume(record.name)}"
    if release and release.who:
        return f"resumed by {release.who} around {moment(release.at)} although it still fails"
    if release:
        return f"its hold is gone since about {moment(release.at)}, and {advice if is_lasting else 'it still fails'}"
    if any(not one.finding.test and one.finding.check != PLAYBOOK for one in record.remembered):
        return "the fault no longer shows" if record.held_since else f"the fault no longer shows, but {advice}"
    return None


def _note_decision(transaction: Transaction, name: str, action: Action, findings: Sequence[Finding]) -> None:
    record, failure, now = transaction.record(name), most_severe(findings), transaction.clock.now()
    # A sweep that did not get to see a failure has decided nothing about it.
    if failure or not most_severe(record.findings):
        if action.withheld and action.withheld != (record.action and record.action.withheld):
            transaction.note(event_about(record, failure, EventKind.WITHHELD, action.why, now, SMEDIC))
        transaction.update(name, action=action)


def _write_metrics(path: Path | None, transaction: Transaction) -> list[Finding]:
    if not path:
        return []
    from smedic.report.metrics import write_metrics

    return [_outcome_of("metrics", lambda: write_metrics(path, transaction))]


def _outcome_of(check: str, step: Callable[[], None]) -> Finding:
    """Run the step, and turn its result into a finding about this host. No such step may fail the sweep."""
    try:
        step()
    except SmedicError as error:
        return warn("failed", str(error)).of(check)
    return passed("done").of(check)


def _note_this_host(transaction: Transaction, own: Sequence[Finding], report: Report, started: float) -> None:
    """Record the findings about this host. They are only problems, so every other check that ran has passed."""
    ran = {"history", "notify", "metrics", *(finding.check for node in report.nodes for finding in node.findings)}
    cleared = {f.check for f in transaction.record(THIS_HOST).findings if f.check in ran} - {f.check for f in own}
    passes = (passed("nothing wrong").of(check) for check in cleared)
    transaction.observe(THIS_HOST, Observation((*own, *passes), complete=False), started)


def _unprinted(report: Report, transaction: Transaction) -> Report:
    """The part of the report that is new. It also records that this has now been printed."""
    nodes = tuple(node for node in report.nodes if _is_news(node, transaction))
    names = {node.name for node in nodes}
    incidents = tuple(incident for incident in report.incidents if names.intersection(incident.nodes))
    return replace(report, nodes=nodes, incidents=incidents)


def _is_news(node: NodeResult, transaction: Transaction) -> bool:
    """Whether its problems or its hold have changed. A silence, or a person's hold on a healthy node, is no news."""
    record, action = transaction.record(node.name), node.action
    hold = hold_on(transaction.cluster.nodes.get(node.name))
    holds = {f"held {hold.label or ''}"} if hold else set()
    state = set(map(_entry, transaction.controls.unsilenced(node.name, record.findings)))
    if state or (hold and hold.ours):
        state |= holds
    if state and record.action and record.action.withheld in _WITHHELD:
        state.add(_WITHHELD[record.action.withheld])
    transaction.update(node.name, told=replace(record.told, printed=tuple(sorted(state))))

    before = set(record.told.printed)
    ended = before - set(_WITHHELD.values()) - holds - set(map(_entry, record.findings))
    return bool((action and action.applied) or state - before or ended)


def _entry(finding: Finding) -> str:
    return f"{finding.status} {finding.label} {finding.gpu}"
