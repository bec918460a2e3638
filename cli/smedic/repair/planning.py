"""Which playbook each node gets, and why a node gets none. Nothing is changed here."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from smedic.control.transaction import Transaction
from smedic.history.repairs import AfterCanary, Ledger, Repair, Run, Stage
from smedic.model.findings import Finding, Remedy, Status
from smedic.policy.cases import is_displaced
from smedic.policy.dead_nodes import could_return_by_a_boot, is_heard, may_be_booting, silence_of, why_not_plan_cycle
from smedic.policy.holds import SMEDIC, Hold, hold_on
from smedic.policy.limits import Budget
from smedic.repair import gates
from smedic.repair.language.library import Library
from smedic.repair.step_context import cause_of, playbook_of
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.processes import is_alive
from smedic.util.words import DAY, HOUR, span

LOST = "a playbook was at work on it, and its progress is not on record"


@dataclass(frozen=True)
class RepairStatus:
    """One line of a plan or a report."""

    node: str
    playbook: str | None
    stage: Stage
    note: str
    hold: str | None = None
    is_new: bool = False
    """It has no repair yet, and is to get one."""
    is_retry: bool = False
    is_unattended: bool = False
    """`remediate` is to begin a playbook with no approval: at once, or when the node has had its time to boot."""
    changed: float = 0
    page: str | None = None
    page_error: str | None = None

    @property
    def summary(self) -> str:
        verb = {Stage.APPROVAL: "needs approval", Stage.WAITING: "waits"}.get(self.stage, f"is {self.stage}")
        if self.is_new and self.stage is Stage.APPROVAL:  # Its note says for what.
            return f"{self.playbook} {verb} {self.note}"
        return f"{self.playbook} {verb}: {self.note}" if self.note else f"{self.playbook} {verb}"

    @classmethod
    def of(cls, repair: Repair) -> "RepairStatus":
        idle = repair.stage is Stage.RUNNING and not is_alive(repair.driver)
        note = repair.private_note or repair.note
        stage, note = (Stage.WAITING, f"cut off at {note}") if idle else (repair.stage, note)
        return cls(repair.node, repair.playbook, stage, note, repair.hold, changed=repair.changed)


@dataclass(frozen=True)
class RunOptions:
    """What a person has typed after `playbook run`."""

    values: Mapping[str, str] = field(default_factory=dict)
    batch: int | None = None
    max_failures: int | None = None
    force: bool = False
    ignore_limits: bool = False
    after_canary: AfterCanary | None = None


def new_run(library: Library, name: str, who: str, values: Mapping[str, str]) -> Run:
    outline, sources = library.get(name).outline, {key: one.source for key, one in library.chain(name).items()}
    canary, after_canary = outline.canary or outline.after_canary is not None, outline.after_canary
    return Run(name, who, sources, library.values(name, values), outline.batch, canary, after_canary=after_canary)


def plan_run(
    library: Library, name: str, nodes: Sequence[Node], who: str, options: RunOptions, transaction: Transaction
) -> tuple[Run, list[RepairStatus]]:
    """Plan a `playbook run`.

    A run of the same playbook that is unfinished on one of the nodes is continued, and not begun anew.
    """
    ledger, cluster = transaction.store.ledger(), transaction.cluster
    if any(ledger.open_repair(node.name) for node in nodes):  # Its text and its values are for admins.
        ledger = transaction.store.clerk.ledger()
    runs = (ledger.runs[repair.run] for node in nodes if (repair := ledger.open_repair(node.name)))
    unfinished = next((run for run in runs if run.playbook == name and run.who != SMEDIC), None)
    if unfinished and not library.get(name).values(options.values, "--set").items() <= unfinished.values[name].items():
        raise SmedicError(f"a run of {name} with other values is unfinished there; `smedic playbook stop` ends it")
    run = unfinished or new_run(library, name, who, options.values)
    run.batch, run.max_failures = options.batch or run.batch, options.max_failures or run.max_failures
    run.force, run.ignore_limits = run.force or options.force, run.ignore_limits or options.ignore_limits
    if options.after_canary is not None:
        run.canary, run.after_canary = True, options.after_canary

    def entry(node: Node) -> RepairStatus:
        last, hold = ledger.repairs.get(node.name), hold_on(node)
        if last and (last.run == run.id or (last.stage.is_open and ledger.runs[last.run].playbook == name)):
            return RepairStatus.of(last)
        pause, tries = transaction.controls.pause_on(node.name), ledger.tries_of(node.name, name, cluster.at)
        is_retry = bool(last and _is_retry(last, ledger.runs[last.run], run, transaction))
        worn_out = gates.why_worn_out(tries, playbook_of(run, name), run)
        why_not = (
            (last and last.stage.is_open and f"{last.playbook} is unfinished there")
            or (pause and pause.description)
            or gates.why_left_out(node, playbook_of(run, name), run, transaction, retries=is_retry)
            or (worn_out and f"{worn_out}; --force tries again")
        )
        if why_not:
            return RepairStatus(node.name, name, Stage.SKIPPED, why_not)
        was = hold.description if hold else None
        handed_over = f"it needed a person: {hold.handed_over}" if hold and hold.handed_over else None
        note = "; ".join(filter(None, [was or "in service", handed_over, cluster.occupancy(node)]))
        return RepairStatus(node.name, name, Stage.QUEUED, note, was, is_new=True, is_retry=is_retry)

    def has_failed(one: RepairStatus) -> bool:
        last = ledger.repairs.get(one.node)
        failed_its_wait = last and last.watched_since is not None and last.stage is Stage.FAILED
        return one.is_retry or bool(last and failed_its_wait and ledger.runs[last.run].playbook == name)

    entries = [entry(node) for node in nodes]
    if run.canary:  # A canary that has failed goes first again, or each retry would risk one more healthy node.
        entries.sort(key=has_failed, reverse=True)
    return run, entries


def _is_retry(last: Repair, its_run: Run, run: Run, transaction: Transaction) -> bool:
    """Whether this person's last run of this playbook has failed on the node, and this run is to make up for it."""
    case = transaction.record(last.node).case
    if not case or (its_run.playbook, its_run.who) != (run.playbook, run.who):
        return False
    has_failed = last.stage is Stage.PERSON and last.giving_up is not None
    was_cut_off = last.stage is Stage.STOPPED and any(fault.is_unfinished_work for fault in case.open_faults)
    before, now = its_run.values[run.playbook], run.values[run.playbook]
    # Other values are a correction only at once. Next week's update does not make up for the one that failed.
    is_corrected = transaction.cluster.at - last.changed < DAY and all(now.get(key) for key in before if before[key])
    is_same_case = any(attempt.lease == last.id for attempt in case.attempts)
    return is_same_case and (has_failed or was_cut_off) and (now == before or is_corrected)


def real_batch(run: Run, entries: Sequence[RepairStatus], transaction: Transaction) -> tuple[int, str | None]:
    """How many nodes the run will have at a time, and the limit that makes them fewer than it has asked for."""
    nodes = [transaction.cluster.nodes[entry.node] for entry in entries if entry.stage.is_open]
    if run.ignore_limits or not playbook_of(run, run.playbook).drains:
        return run.batch, None
    cluster = transaction.cluster
    budget = Budget(cluster, transaction.settings.limits, cluster.at, transaction.background.acknowledged)
    taken, limit = 0, None
    for node in nodes:
        if hold_on(node):
            taken += 1
        elif why := budget.why_no_room(node, None):
            limit = limit or why
        else:
            taken += 1
            budget.spend(node, None)
    return (taken, limit) if limit and taken < run.batch else (run.batch, None)


def outlook(transaction: Transaction) -> dict[str, RepairStatus]:
    """What `remediate` would do, by node. On trouble it is empty, and the report lists the trouble."""
    with transaction.tolerant():
        return plans(transaction, transaction.store.ledger())
    return {}


def plans(transaction: Transaction, ledger: Ledger) -> dict[str, RepairStatus]:
    """What `remediate` would do, by node, in words that everyone may read."""
    nodes = list(transaction.cluster.nodes.values())
    if not (ledger.repairs or any(map(_may_repair, nodes))):
        return {}
    entries = plan_remedies(Library.load(transaction.settings), nodes, transaction, ledger.public())
    return {entry.node: entry for entry in entries}


def plan_remedies(
    library: Library, nodes: Sequence[Node], transaction: Transaction, ledger: Ledger
) -> Iterator[RepairStatus]:
    """The status of each node that smedic or Slurm holds, or that has a playbook on it."""
    automatic = (repair for repair in ledger.repairs.values() if ledger.runs[repair.run].who == SMEDIC)
    failed = sum(
        one.stage is Stage.PERSON and one.touched and one.changed > transaction.cluster.at - HOUR for one in automatic
    )
    for node in nodes:
        if repair := ledger.open_repair(node.name):
            yield RepairStatus.of(repair)
        elif (hold := hold_on(node)) and _may_repair(node):
            last = ledger.repairs.get(node.name)
            if last and hold.lease and hold.lease.id == last.id:  # Slurm has lost or refused the repair's last write.
                hold = replace(hold, lease=replace(hold.lease, until=0))
            yield _remedy(node, hold, library, transaction, failed)


def _may_repair(node: Node) -> bool:
    hold = hold_on(node)
    return bool(hold and (hold.ours or hold.is_slurms))


def _cause_from_slurm(
    node: Node, hold: Hold, library: Library, transaction: Transaction
) -> Finding | RepairStatus | None:
    """What a playbook has to answer for Slurm's hold, or why none takes it over.

    Taking over a silent node for any but a power cycle would only keep Slurm from returning it by itself.
    """
    record = transaction.record(node.name)
    if node.is_off:
        return RepairStatus(node.name, None, Stage.SKIPPED, f"Slurm shows it as {node.full_state}")
    if (record.recorded or 0) < (record.held_since or math.inf):
        return RepairStatus(node.name, None, Stage.SKIPPED, "no scheduled sweep has checked it since Slurm took it out")
    return _cause_if_silent(node, hold, library, transaction) or hold.slurms_cause


def _cause_if_silent(
    node: Node, hold: Hold, library: Library, transaction: Transaction
) -> Finding | RepairStatus | None:
    """What a playbook has to answer for a node that SSH does not reach, or why none does. None for any other node."""
    record = transaction.record(node.name)
    if not (failure := next((finding for finding in record.findings if finding.is_unreachable), None)):
        return None

    def to_a_person(why: str) -> RepairStatus:
        return RepairStatus(node.name, None, Stage.PERSON, f"it does not answer ({failure.message}), {why}")

    cause, silence = hold.cause_if_silent, silence_of(record)
    playbook = library.answer(cause) if cause else None
    if not (cause and silence and playbook and cause.label in playbook.outline.answers):
        return to_a_person("so look at its console and its power")
    if playbook.cuts_power and (why := why_not_plan_cycle(node, transaction.cluster, transaction.background)):
        return to_a_person(f"and smedic will not cut its power: {why}")
    grace = transaction.settings.bmc.dead_after
    if may_be_booting(record, grace, transaction.cluster.at):
        why = f"it may be booting, so {playbook.name} waits until it has been silent for two sweeps and {span(grace)}"
        is_unattended = playbook.name in transaction.settings.playbooks.unattended
        is_paused = transaction.controls.pause_on(node.name) or transaction.controls.silence_on(node.name, cause)
        return RepairStatus(node.name, None, Stage.SKIPPED, why, is_unattended=is_unattended and not is_paused)
    return cause


def _remedy(node: Node, hold: Hold, library: Library, transaction: Transaction, failed: int) -> RepairStatus:
    name, record, settings = node.name, transaction.record(node.name), transaction.settings
    # Whatever else the node has, Slurm's reason needs its own answer first.
    is_slurms = hold.is_slurms and not is_displaced(hold, record.case)
    slurms = _cause_from_slurm(node, hold, library, transaction) if is_slurms else None
    if isinstance(slurms, RepairStatus):
        return slurms
    cause = slurms or cause_of(record, hold)
    if lease := hold.lease_at(transaction.cluster.at):
        return RepairStatus(name, None, Stage.SKIPPED, f"it is reserved for {lease.description}")
    if why := hold.handed_over or (record.case and record.case.needs_a_person):
        return RepairStatus(name, None, Stage.PERSON, why)
    if hold.lease and hold.lease.is_a_playbooks:
        return RepairStatus(name, None, Stage.PERSON, LOST, hold.description, is_new=True)
    is_lost = not (is_slurms or is_heard(node) or node.is_off)
    if cause and is_lost and record.case and could_return_by_a_boot(record.case):
        silent = _cause_if_silent(node, hold, library, transaction)
        if isinstance(silent, RepairStatus):
            return silent
        cause = silent or cause
    playbook = library.answer(cause) if cause else None
    if not (cause and playbook):
        what = cause.label if cause else hold.label or "its hold"
        return RepairStatus(name, None, Stage.SKIPPED, f"no playbook answers {what}")
    verdicts = {finding.status for finding in record.findings if finding.check == cause.check}
    is_clean = record.case and record.case.streak
    if cause.remedy is Remedy.FIX and verdicts and verdicts <= {Status.PASS, Status.WARN} and is_clean:
        return RepairStatus(name, None, Stage.SKIPPED, f"{cause.check} has recovered, so it is left to sweeps")
    if control := transaction.controls.pause_on(name) or transaction.controls.silence_on(name, cause):
        return RepairStatus(name, playbook.name, Stage.SKIPPED, control.description)
    if why := gates.why_left_out(node, playbook, None, transaction):
        return RepairStatus(name, playbook.name, Stage.SKIPPED, why)
    stage, note = Stage.APPROVAL, f"for {cause.label}"
    if playbook.name in settings.playbooks.unattended and failed >= settings.playbooks.max_failures:
        note += f", since {failed} repairs have failed in the last hour"
    elif playbook.name in settings.playbooks.unattended:
        stage = Stage.QUEUED
    is_unattended = stage is Stage.QUEUED
    return RepairStatus(name, playbook.name, stage, note, hold.description, is_new=True, is_unattended=is_unattended)
