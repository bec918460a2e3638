"""What `playbook run`, `remediate`, `approve` and `playbook stop` put into the ledger."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from smedic.context import Context
from smedic.control import guards
from smedic.control.transaction import Transaction
from smedic.history.repairs import APPROVE, NodeResults, Repair, Run, Stage
from smedic.model.records import EventKind
from smedic.policy.holds import SMEDIC, hold_on
from smedic.policy.requests import why_hands_off
from smedic.repair import holding
from smedic.repair.advance import end
from smedic.repair.language import steps
from smedic.repair.language.library import Library
from smedic.repair.planning import LOST, RepairStatus, new_run, plan_remedies
from smedic.repair.step_context import RepairEnd, StepContext, playbook_of
from smedic.repair.transaction import News, RepairTransaction, Reporter
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold


def begin(run: Run, entries: Sequence[RepairStatus], who: str, context: Context) -> list[RepairStatus]:
    """Store a `playbook run`. A node that another run has taken since the plan was made is skipped."""
    with RepairTransaction.open_ledger(context) as transaction:
        ledger, begun = transaction.ledger, []
        stored = ledger.runs.get(run.id, run)
        # Another process may have gone on with the run since the plan was made.
        kept = ("sources", "values", "done", "failed", "began", "results", "page", "page_error")
        run = ledger.runs[run.id] = replace(run, **{key: getattr(stored, key) for key in kept})
        for entry in entries:
            repair = ledger.open_repair(entry.node)
            if entry.is_new and repair:
                entry = replace(entry, stage=Stage.SKIPPED, note=f"{repair.playbook} has just begun there")
            elif entry.is_new:
                _enter(transaction, entry, run, who)
            elif repair and entry.stage.is_open:
                repair.approved_by = who
            if entry.stage is Stage.SKIPPED and playbook_of(run, run.playbook).outline.page:
                run.results.setdefault(entry.node, NodeResults(entry.stage, entry.note, transaction.clock.now()))
            begun.append(entry)
    guards.tend(transaction, [entry.node for entry in begun if entry.is_new])
    return begun


def admit(context: Context, reporter: Reporter, library: Library, names: Collection[str]) -> list[RepairStatus]:
    """Begins the repairs that may run unattended."""
    with RepairTransaction.open_ledger(context, reporter) as transaction:
        unfinished = (repair for repair in transaction.ledger.repairs.values() if repair.stage.is_open)
        removed = [repair for repair in unfinished if repair.node not in transaction.cluster.nodes]
        for repair in removed:  # No target can name them, and their runs would wait for them.
            end(StepContext(repair, transaction), RepairEnd(Stage.STOPPED, "Slurm no longer has it"))
        entries = _remedies(transaction, library, names)
        entries += [replace(RepairStatus.of(repair), is_new=True) for repair in removed]
        going_on = [entry.node for entry in entries if entry.stage.is_open and not entry.is_new]
        for entry in entries:
            if entry.is_new and entry.playbook and entry.stage is Stage.QUEUED:
                _enter(transaction, entry, new_run(library, entry.playbook, SMEDIC, {}), None)
            elif entry.is_new and entry.stage is Stage.PERSON:
                _hand_over(transaction, transaction.cluster.nodes[entry.node])
    guards.tend(transaction, set(names).difference(going_on))
    return entries


def approve(context: Context, library: Library, names: Collection[str], who: str) -> list[RepairStatus]:
    """Approve what waits for approval at this moment. An escalation or a later `approve` step asks again."""
    with RepairTransaction.open_ledger(context) as transaction:
        entries = {name: RepairStatus(name, None, Stage.SKIPPED, "nothing waits for approval") for name in names}
        for entry in _remedies(transaction, library, names):
            repair = transaction.ledger.open_repair(entry.node)
            is_withdrawn = repair and not repair.approved_by and transaction.ledger.runs[repair.run].who != SMEDIC
            if entry.playbook and (entry.stage is Stage.APPROVAL or is_withdrawn):
                repair = repair or _enter(transaction, entry, new_run(library, entry.playbook, SMEDIC, {}), who)
                ctx = StepContext(repair, transaction)
                has_asked = isinstance(ctx.step, steps.Approve) and repair.since is not None
                repair.granted = has_asked or (repair.watched_since is not None and ctx.run.after_canary == APPROVE)
                repair.approved_by = who
                repair.become(Stage.WAITING if repair.stage is Stage.APPROVAL else repair.stage, f"approved by {who}")
                ctx.record_event(repair.note)
                entries[entry.node] = RepairStatus.of(repair)
    return list(entries.values())


def withdraw(names: Collection[str], context: Context) -> None:
    """Take the approval back after Ctrl-C, so that cron does not go on with what a person has just interrupted."""
    with RepairTransaction.open_ledger(context) as transaction:
        for repair in filter(None, map(transaction.ledger.open_repair, names)):
            repair.approved_by = None
            if repair.stage is not Stage.QUEUED:
                repair.become(Stage.APPROVAL, f"go on with {StepContext(repair, transaction).title}")


def stop(
    names: Collection[str], who: str, context: Context, reporter: Reporter | None = None
) -> tuple[list[RepairStatus], list[str], bool]:
    """End the repairs. Returns what became of each node, what is broken, and whether Slurm took every change."""
    with RepairTransaction.open_to_stop(context, reporter) as transaction:
        known = {*transaction.cluster.nodes, *transaction.ledger.repairs}
        if transaction.cluster.nodes and (strangers := set(names) - known):
            raise SmedicError(f"Slurm has no node {fold(strangers)}")
        entries = [_stop(transaction, name, who) for name in names]
    holds = (hold_on(node) for name, node in transaction.cluster.nodes.items() if name in names)
    is_done = bool(transaction.cluster.nodes) and not any(h and h.lease and h.lease.is_a_playbooks for h in holds)
    troubles = transaction.troubles
    seen: Transaction = transaction
    with suppress(SmedicError):
        if guards.tend(transaction, names):
            seen = Transaction.read(context)
    works = {name: work for name in names if (work := seen.record(name).work)}
    for n, entry in enumerate(entries):
        if work := works.get(entry.node):
            entries[n] = replace(entry, note=f"{entry.note}; {work.title} still runs, and keeps jobs off until it ends")
    return entries, troubles, is_done


def _stop(transaction: RepairTransaction, name: str, who: str) -> RepairStatus:
    node, why = transaction.cluster.nodes.get(name), f"stopped by {who}"
    hold = hold_on(node)
    if not (repair := transaction.ledger.open_repair(name)):
        if not (hold and hold.lease and hold.lease.is_a_playbooks):
            return RepairStatus(name, None, Stage.SKIPPED, "no playbook is unfinished there")
        # Its progress is not on record, but a runner lets go of a node whose reason has changed.
        action, request = holding.handed_to_a_person(hold, f"{hold.lease.work} was {why}")
        done = transaction.act({name: (action, replace(request, who=who))}, EventKind.PLAYBOOK)[name]
        guards.change(transaction, name, driver=None)
        stage, note = (Stage.STOPPED, f"{why}; it stays held") if done.applied else (Stage.RUNNING, done.why)
        return RepairStatus(name, hold.lease.work, stage, note)

    ctx, trouble = StepContext(repair, transaction), None
    if node and (holding.is_held_for(repair, node) or (repair.holds and holding.is_displaced(ctx))):
        if repair.hold or repair.touched or ctx.cause or not hold or not hold.ours or node.state == "DOWN":
            trouble, why = holding.leave(ctx, f"{repair.playbook} was {why}"), f"{why}; it stays held"
        else:
            trouble, why = holding.give_back(ctx, why), f"{why}; it is back in service"
    if trouble:  # The next remediate hands the hold to a person.
        why = f"stopped by {who}; its hold stays as it is: {trouble.why}"
    end(ctx, RepairEnd(Stage.STOPPED, why))
    return RepairStatus.of(repair)


def _remedies(transaction: RepairTransaction, library: Library, names: Collection[str]) -> list[RepairStatus]:
    nodes = [transaction.cluster.nodes[name] for name in names if name in transaction.cluster.nodes]
    return list(plan_remedies(library, nodes, transaction, transaction.ledger))


def _enter(transaction: RepairTransaction, entry: RepairStatus, run: Run, approved_by: str | None) -> Repair:
    repair = Repair(
        entry.node, run.id, run.playbook, entry.hold, began=transaction.clock.now(), approved_by=approved_by
    )
    repair.is_retry, run.began = entry.is_retry, run.began or repair.began
    if playbook_of(run, run.playbook).outline.page:
        run.results[entry.node] = NodeResults()
    transaction.ledger.runs[run.id], transaction.ledger.repairs[entry.node] = run, repair
    return repair


def _hand_over(transaction: RepairTransaction, node: Node) -> None:
    name, hold = node.name, hold_on(node)
    if not hold or not hold.lease:
        return
    action, request = holding.handed_to_a_person(hold, LOST)
    if why_hands_off(node, request, transaction.cluster, transaction.controls):
        return
    if transaction.act({name: (action, request)}, EventKind.PLAYBOOK)[name].applied:
        transaction.news.append(News(name, f"it needs a person: {LOST}", needs_a_person=True))
