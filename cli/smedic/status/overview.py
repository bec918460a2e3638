"""`smedic status`: the state of the cluster, for the terminal, the page and JSON.

The map has a line for each leaf switch or block. With more than 12, the healthy ones share a line.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from smedic.control.transaction import Transaction
from smedic.history.repairs import Stage
from smedic.model.cases import Case
from smedic.model.findings import Finding, Remedy, Status
from smedic.policy.controls import Pause, Silence
from smedic.repair import planning
from smedic.status.details import recorded_sweep, why_in_service
from smedic.status.groups import group_findings
from smedic.status.presence import is_down, is_unchecked
from smedic.status.shift import subject_of_case
from smedic.status.views import HungJob, View, all_views, hung_jobs, ticket_and_ack
from smedic.util.nodesets import fold, natural
from smedic.util.words import age

NO_SWITCH = "no switch"
SECTIONS = {
    "failing": "Failing, and not out of service",
    "out_of_service": "Out of service",
    "removed": "Open cases of nodes that Slurm no longer has",
    "hung_jobs": "Jobs that have probably hung",
    "approvals": "Waiting for smedic approve",
    "playbooks": "Playbooks at work",
    "network_tests": "Reserved for a network test",
    "commands": "Commands that have outlasted their run",
    "stuck": "Holds that will not end by themselves",
    "other_holds": "Other people's holds to look at",
    "cases": "Other open cases",
    "problems": "Warnings and unknowns",
    "notes": "Notes",
    "paused": "Paused and silenced",
}
"""Their keys in JSON, and their titles. People see each node once, in the first section that concerns it."""
_ORDER = {key: place for place, key in enumerate(SECTIONS)}


@dataclass(frozen=True)
class Remark:
    """One line about a node."""

    section: str
    text: str
    since: float | None = None
    who: str | None = None
    repeats: bool = False
    """An earlier remark on the node says the same, so only JSON has this one."""
    quotes: Pause | None = None
    """The pause whose description ends the text."""

    @property
    def is_urgent(self) -> bool:
        return self.section in ("failing", "hung_jobs")


NodeRemarks = tuple[str, list[Remark]]
"""A host list, and the remarks that these nodes share."""


class Overview:
    def __init__(self, transaction: Transaction) -> None:
        self.now = transaction.clock.now()
        self.swept = transaction.last_sweep
        self.overdue = transaction.is_overdue
        self.controls = transaction.controls
        self.views = all_views(transaction)
        self.counts = Counter(view.condition for view in self.views if view.node)
        self.hung = hung_jobs(self.views, transaction.slurm)
        leaves = transaction.switches()
        self.switch_of = {name: leaves.get(name, NO_SWITCH) for name in transaction.cluster.nodes}
        self.nodes = [view for view in self.views if view.node and not view.node.is_future]
        self.gpus = sum(view.node.gpus for view in self.nodes if view.node)
        self.gpus_lost = sum(view.node.gpus for view in self.nodes if view.node and view.hold)
        self.down = [view for view in self.views if is_down(view)]
        self.unchecked = [view for view in self.views if is_unchecked(view, transaction)]
        self.cases = sorted(transaction.state.open_cases, key=lambda case: natural(case.node))
        # A history that can be read may still be full or locked, which only a run that writes finds out.
        unwritable = transaction.gap.troubles if transaction.gap else []
        self.history_troubles = list(dict.fromkeys([*transaction.troubles, *unwritable]))
        self.plans = {name: plan for name, plan in planning.outlook(transaction).items() if plan.stage.is_open}
        # Planning adds its own troubles to those of the history.
        self.troubles = list(dict.fromkeys([*self.history_troubles, *transaction.troubles]))
        self.remarks = self._all_remarks()

    def _all_remarks(self) -> dict[str, list[Remark]]:
        """Each node's remarks, in the order of `SECTIONS`."""
        remarks: dict[str, list[Remark]] = defaultdict(list)
        for view in self.views:
            remarks[view.name] += _remarks(view, self.hung, self.plans.get(view.name))
        for case in self.cases:
            its = remarks[case.node]
            its += _case_remarks(case, is_explained=bool(its))
            its.sort(key=lambda remark: _ORDER[remark.section])
        for control in (*self.controls.pauses, *self.controls.silences):
            # A baseline covers much of the cluster, so it keeps a line of its own.
            is_wide = not control.nodes or (isinstance(control, Silence) and control.baseline)
            for name in [control.nodes or "all"] if is_wide else control.names:
                repeats = any(one.quotes == control and not one.repeats for one in remarks[name])
                remarks[name].append(Remark("paused", control.description, repeats=repeats))
        return remarks

    def by_switch(self) -> dict[str, list[View]]:
        switches: dict[str, list[View]] = {switch: [] for switch in sorted(self.switch_of.values(), key=natural)}
        for view in self.views:
            if view.node:
                switches[self.switch_of[view.name]].append(view)
        return switches

    def by_node(self) -> dict[str, list[NodeRemarks]]:
        """For each section's title, the nodes that are shown there with all their remarks. Hung jobs come first."""
        shown = [(name, [one for one in remarks if not one.repeats]) for name, remarks in self.remarks.items()]
        sections: dict[str, list[NodeRemarks]] = {title: [] for title in SECTIONS.values()}
        for nodes, remarks in sorted(_folded(shown), key=lambda entry: -sum(one.is_urgent for one in entry[1])):
            sections[SECTIONS[remarks[0].section]].append((nodes, remarks))
        return {title: entries for title, entries in sections.items() if entries}

    def section(self, key: str) -> list[tuple[str, Remark]]:
        """Each remark of one section, with the nodes that have it."""
        rows = ((name, one) for name, remarks in self.remarks.items() for one in remarks if one.section == key)
        return [(nodes, remarks[0]) for nodes, remarks in _folded([(name, [one]) for name, one in rows])]

    @property
    def warnings(self) -> list[str]:
        history = [f"The history is incomplete: {trouble}" for trouble in self.history_troubles]
        others = [trouble for trouble in self.troubles if trouble not in self.history_troubles]
        return history + [f"Playbooks cannot run: {trouble}" for trouble in others]

    @property
    def headline(self) -> str:
        held = sum(bool(view.hold) for view in self.nodes)
        return f"{held} of {len(self.nodes)} nodes and {self.gpus_lost} of {self.gpus} GPUs are out of service."

    @property
    def freshness(self) -> str:
        if self.swept is None:
            if self.history_troubles:
                return "The time of the last sweep is not known"
            return "No scheduled sweep is on record"
        if self.swept > self.now and self.overdue:
            return f"The last sweep is dated {age(self.swept - self.now)} ahead of the clock, so it counts as OVERDUE"
        return f"The last sweep was {age(self.now - self.swept)} ago{', which is OVERDUE' if self.overdue else ''}"

    @property
    def next_command(self) -> str | None:
        if self.overdue and (self.swept or self.history_troubles):
            return "smedic doctor"
        if not any(view.record.standing for view in self.views):
            return recorded_sweep()
        notable = (view for view in self.views if view.node and _is_notable(view))
        if first := max(notable, key=_urgency, default=None):
            return f"smedic node {first.name}"
        return "smedic doctor" if self.overdue else None


def _folded(remarks_by_node: list[tuple[str, list[Remark]]]) -> Iterator[NodeRemarks]:
    """Nodes share an entry if their remarks are the same, and began within the same ten minutes."""
    groups: dict[object, dict[str, list[Remark]]] = defaultdict(dict)
    for name, remarks in remarks_by_node:
        if remarks:
            groups[tuple((one.text, one.who, (one.since or 0) // 600) for one in remarks)][name] = remarks
    for nodes in groups.values():
        yield fold(nodes), min(nodes.values(), key=lambda remarks: remarks[0].since or 0)


def _remarks(view: View, hung: list[HungJob], plan: planning.RepairStatus | None) -> Iterator[Remark]:
    hold, record = view.hold, view.record
    if (failure := view.failure) and not hold:
        text = f"{failure.label}: {failure.message}{_also_fails(view, failure.check)}; {why_in_service(view)}"
        yield Remark("failing", text, view.since(failure), quotes=view.pause)
    if hold and view.node and record.held_since:
        reason = view.node.reason.text.removeprefix("smedic: ") if view.node.reason else hold.description
        if hold.lease and hold.lease.is_a_playbooks:  # The playbook has a remark of its own.
            reason = reason.replace(f" {hold.lease.mark}", "", 1)
        more = _also_fails(view, hold.check) if hold.ours else ""
        if view.waits_for:
            more += f"; draining: {view.waits_for}"
        if more:
            reason = reason.removesuffix(".") + more
        yield Remark("out_of_service", reason, record.held_since, hold.holder)
    for job in hung:
        if view.name in job.culprits:
            yield Remark("hung_jobs", job.advice)
    if plan and plan.stage is Stage.APPROVAL:
        yield Remark("approvals", f"{plan.summary} (`smedic approve`)")
    elif plan:
        yield Remark("playbooks", plan.summary)
    if view.in_nettest:
        yield Remark("network_tests", "it takes no new job until its network test has ended")
    if work := view.unwatched_work:
        yield Remark("commands", f"{work.title} still runs, and keeps jobs off until it ends", work.began)
    if hold and (refusal := view.resume_refusal) and not plan and (view.needs_a_person or view.pause):
        pause = view.pause if refusal.passes else None
        why = pause.description if pause else refusal.why
        yield Remark("stuck", f"sweeps do not resume it: {why}", repeats=bool(hold.handed_over), quotes=pause)
    if hold and hold.meaning and not view.resume_refusal:
        yield Remark("other_holds", f"Slurm's own hold: {hold.meaning.words}", who=hold.holder)
    if hold and not hold.ours and (health := _health_under_hold(view)):
        yield Remark("other_holds", health, who=hold.holder)
    yield from _lesser_problems(view)


def _case_remarks(case: Case, *, is_explained: bool) -> Iterator[Remark]:
    """`is_explained` says that other remarks tell what is wrong with the node."""
    if case.removed and case.cause:
        yield Remark("removed", f"{case.cause.label}: {case.cause.message}", case.removed)
    words = ["case open" if is_explained or case.removed else f"case open: {subject_of_case(case)}"]
    words += ticket_and_ack(case)
    if not case.acknowledged_by:
        words.append("not acknowledged")
    yield Remark("cases", "; ".join(words), case.opened)
    if case.notes:
        note = case.notes[-1]
        yield Remark("notes", note.text, note.at, note.who)


def _also_fails(view: View, named: str | None) -> str:
    """Words for the failures of other checks than the one that the line has named."""
    labels = dict.fromkeys(f.label for f in view.problems if f.status is Status.FAIL and f.check != named)
    return f"; also fails {', '.join(labels)}" if labels else ""


def _health_under_hold(view: View) -> str | None:
    """What the checks say about a node whose reason is not smedic's."""
    record, fault = view.record, view.record.held_for
    if fault and (fault.remedy is not Remedy.FIX or fault in view.problems):
        is_shown = any(one.finding.label == fault.label for one in record.standing)
        return f"{'fails' if is_shown else 'passes now, but had'} {fault.label} ({fault.remedy}): {fault.message}"
    if record.status not in (Status.PASS, Status.WARN) or (record.seen or 0) <= (record.held_since or math.inf):
        return None
    if view.hold and view.hold.is_slurms:
        return None  # That the checks pass says nothing about Slurm's reason.
    if view.node and "INVALID_REG" in view.node.flags:
        return "passes all checks, but Slurm refuses to resume it (INVALID_REG)"
    return "passes all checks"


def _lesser_problems(view: View) -> Iterator[Remark]:
    """The warnings and unknowns, each label once. A failure explains the unknowns, unless the node is unreachable."""
    findings: dict[str, Finding] = {}
    for finding in view.problems:
        if finding.status is Status.WARN or finding.is_unreachable or not view.failure:
            findings.setdefault(finding.label, finding)
    for group in group_findings(findings.values()):
        yield Remark("problems", f"{group.first.status} {group.label}: {group.message}", view.since(group.first))


def _is_notable(view: View) -> bool:
    return bool(view.problems or (view.hold and (view.hold.ours or view.hold.is_slurms)))


def _urgency(view: View) -> tuple[bool, bool, tuple[int, int]]:
    hurts = bool(view.jobs) and any(finding.hangs_jobs for finding in view.problems)
    return hurts, bool(view.failure and not view.hold), view.problems[0].gravity if view.problems else (0, 0)
