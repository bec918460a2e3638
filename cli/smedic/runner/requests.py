"""What `playbook run`, `remediate`, `approve` and `playbook stop` put into the ledger."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from smedic.core.records import EventKind
from smedic.core.results import Action, Kind
from smedic.history.repairs import Repair, Run, Stage
from smedic.policy.holds import SMEDIC, Hold, hold_on
from smedic.repair import holding
from smedic.repair.language import steps
from smedic.repair.language.library import Library
from smedic.repair.planning import LOST, Entry, Wishes, new_run, plan_remedies
from smedic.runner import messages
from smedic.runner.advance import end
from smedic.runner.desk import Desk
from smedic.settings.schema import Settings
from smedic.slurm.nodes import Node


def begin(run: Run, entries: Sequence[Entry], who: str, settings: Settings) -> list[Entry]:
    """The entries, less those that another run has taken since the plan was made."""
    with Desk.open(settings) as desk:
        ledger, begun = desk.ledger, []
        stored = ledger.runs.get(run.id, run)
        ledger.runs[run.id] = replace(run, done=stored.done, failed=stored.failed)
        for entry in entries:
            repair = ledger.open_repair(entry.node)
            if entry.is_new and repair:
                entry = replace(entry, stage=Stage.SKIPPED, note=f"{repair.playbook} has just begun there")
            elif entry.is_new:
                _enter(desk, entry, ledger.runs[run.id], who)
            elif repair and entry.stage.is_open:
                repair.approved_by = who
            begun.append(entry)
    return begun


def admit(library: Library, names: Collection[str]) -> list[Entry]:
    """Begins the repairs that may run unattended."""
    with Desk.open(library.settings) as desk:
        entries = _remedies(desk, library, names)
        for entry in entries:
            if entry.is_new and entry.playbook and entry.stage is Stage.QUEUED:
                _enter(desk, entry, new_run(library, entry.playbook, SMEDIC, Wishes()), None)
            elif entry.is_new and entry.stage is Stage.PERSON:
                _hand_over(desk, desk.journal.cluster.nodes[entry.node])
    return entries


def approve(library: Library, names: Collection[str], who: str) -> list[Entry]:
    """Only what waits for it at this moment. An escalation or a later `approve` step asks again."""
    with Desk.open(library.settings) as desk:
        entries = {name: Entry(name, None, Stage.SKIPPED, "nothing waits for approval") for name in names}
        for entry in _remedies(desk, library, names):
            repair = desk.ledger.open_repair(entry.node)
            is_withdrawn = repair and not repair.approved_by and desk.ledger.runs[repair.run].who != SMEDIC
            if entry.playbook and (entry.stage is Stage.APPROVAL or is_withdrawn):
                repair = repair or _enter(desk, entry, new_run(library, entry.playbook, SMEDIC, Wishes()), who)
                turn = desk.turn(repair)
                repair.granted = isinstance(turn.step, steps.Approve) and repair.since is not None
                repair.approved_by, repair.note = who, f"approved by {who}"
                repair.stage = Stage.WAITING if repair.stage is Stage.APPROVAL else repair.stage
                turn.record_event(repair.note)
                entries[entry.node] = Entry.of(repair)
    return list(entries.values())


def withdraw(names: Collection[str], settings: Settings) -> None:
    """After Ctrl-C, cron must not go on with what the person has just interrupted."""
    with Desk.open(settings) as desk:
        for repair in filter(None, map(desk.ledger.open_repair, names)):
            repair.approved_by = None
            if repair.stage is not Stage.QUEUED:
                repair.stage, repair.note = Stage.APPROVAL, f"go on with {desk.turn(repair).title}"


def stop(names: Collection[str], who: str, settings: Settings) -> list[Entry]:
    with Desk.open(settings) as desk:
        entries = []
        for name in names:
            if not (repair := desk.ledger.open_repair(name)):
                entries.append(Entry(name, None, Stage.SKIPPED, "no playbook is unfinished there"))
                continue
            turn, why, trouble = desk.turn(repair), f"stopped by {who}", None
            if holding.is_held_for(repair, turn.node) and turn.hold:
                if repair.hold or repair.touched or turn.cause:
                    trouble, why = holding.leave(turn, f"{repair.playbook} was {why}"), f"{why}; it stays held"
                else:
                    trouble, why = holding.release(turn, why, planned=True), f"{why}; it is back in service"
            if not trouble:
                end(turn, Stage.STOPPED, why)
            entries.append(replace(Entry.of(repair), note=trouble.why if trouble else why))
    return entries


def _remedies(desk: Desk, library: Library, names: Collection[str]) -> list[Entry]:
    nodes = [desk.journal.cluster.nodes[name] for name in names if name in desk.journal.cluster.nodes]
    return list(plan_remedies(library, nodes, desk.journal, desk.ledger))


def _enter(desk: Desk, entry: Entry, run: Run, approved_by: str | None) -> Repair:
    repair = Repair(entry.node, run.id, run.playbook, entry.hold, began=time.time(), approved_by=approved_by)
    desk.ledger.runs[run.id], desk.ledger.repairs[entry.node] = run, repair
    return repair


def _hand_over(desk: Desk, node: Node) -> None:
    name, hold, journal = node.name, hold_on(node), desk.journal
    if not hold or journal.controls.pause_on(name) or journal.cluster.is_in_maintenance(node):
        return
    action = Action(Kind.DRAIN, f"for a person: {LOST}", holding.left_reason(hold, None, LOST))
    if journal.act(desk.slurm, {name: (action, partial(_unless, hold))}, SMEDIC, EventKind.PLAYBOOK)[name].applied:
        desk.news.append(messages.about(name, f"it needs a person: {LOST}", time.time(), urgent=True))


def _unless(hold: Hold, node: Node) -> Action | None:
    now = hold_on(node)
    return None if now == hold and not now.lease_at(time.time()) else holding.CHANGED
