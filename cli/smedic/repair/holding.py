"""A repair's hold in Slurm. Each write asks first whether the hold is still the one that the repair knows."""

import re
from dataclasses import replace

from smedic.act import Objection, carry_out, expected
from smedic.core.findings import Finding, Remedy, fail, gravest
from smedic.core.records import EventKind
from smedic.core.results import Action, Kind
from smedic.history.repairs import Repair, Run
from smedic.policy.holds import PLANNED, Hold, Lease, handing_over, hold_on, keeping, reason_for
from smedic.policy.limits import Budget
from smedic.repair.language.playbook import Playbook
from smedic.repair.turn import Done, Turn, Waiting
from smedic.slurm.nodes import Node


def is_held_for(repair: Repair, node: Node) -> bool:
    """Also once the lease has run out, for as long as nobody has changed the reason."""
    hold = hold_on(node)
    return bool(hold and hold.lease and hold.lease.id == repair.id)


def lacks_gres(node: Node) -> bool:
    """From 23.02, Slurm replaces the reason of a node that comes back from a reboot without its MIG instances."""
    return "INVALID_REG" in node.flags and bool(node.reason and re.match(r"gres/gpu", node.reason.text))


def against_taking(node: Node, playbook: Playbook, run: Run | None, now: float) -> str | None:
    hold = hold_on(node)
    if node.is_off or node.is_rebooting:
        return f"Slurm shows it as {node.full_state}"
    if not hold or not playbook.drains:
        return None
    if lease := hold.lease_at(now):
        return f"it is reserved for {lease.description}"
    # Where planned work has failed, no check knows the fault, so any repair would pass.
    may_mend = playbook.outline.vouches or (playbook.outline.answers and not hold.is_planned)
    if hold.handed_over and not (may_mend or (run and run.force)):
        return f"it needs a person: {hold.handed_over}; --force takes it all the same"
    if hold.label or (run and playbook.outline.vouches and (run.force or hold.signed_by == run.who)):
        return None
    return hold.description + f"; --force takes it over, if {hold.holder} agrees" * playbook.outline.vouches


def take(turn: Turn) -> Done | Waiting:
    """The lease that it writes has run out already. Sweeps go on judging the node until there is work to do."""
    node, before, run = turn.node, turn.hold, turn.run
    if turn.repair.holds:
        return Done()
    if "POWERING_UP" in node.flags:
        return Waiting("it is powering up, and a drain would end its job")
    if not (before or run.ignore_limits):
        budget = Budget(turn.journal.cluster, turn.settings.limits, turn.now)
        if limit := budget.objection(node, Remedy.FIX):
            return Waiting(limit)
    check, _, code = f"{PLANNED}{turn.repair.playbook}".partition("/")
    cause = turn.cause or fail(code, "planned work", Remedy.FIX).of(check)
    kept = (
        "" if not before else before.adopted_from if before.ours else keeping(node.reason.text if node.reason else "")
    )
    why = f"for {turn.repair.playbook}" + (f"; was {before.description}" if before and not before.ours else "")

    def objection(fresh: Node) -> Action | None:
        return None if hold_on(fresh) == before and "POWERING_UP" not in fresh.flags else CHANGED

    action = Action(Kind.DRAIN, why, reason_for(cause, kept, _lease(turn, turn.now)))
    if trouble := _act(turn, action, objection, EventKind.PLAYBOOK):
        return trouble
    turn.repair.holds = True
    if turn.playbook.outline.vouches:
        turn.journal.repaired(node.name)
    return Done()


def reserve(turn: Turn) -> Waiting | None:
    """Keeps sweeps away while the node is worked on."""
    lease, length = turn.hold and turn.hold.lease, turn.settings.playbooks.lease
    if not lease or (lease.work == turn.repair.playbook and lease.until > turn.now + length / 2):
        return None
    return _relet(turn, turn.now + length)


def let_lapse(turn: Turn) -> None:
    if turn.repair.holds and turn.hold and turn.hold.lease_at(turn.now):
        _relet(turn, turn.now)


def release(turn: Turn, why: str, *, planned: bool) -> Waiting | None:
    kind = EventKind.PLAYBOOK if planned else None
    if trouble := _act(turn, Action(Kind.RESUME, why), _unless_changed(turn), kind):
        return trouble
    turn.repair.holds, turn.repair.released = False, True
    return None


def leave(turn: Turn, why: str | None, least: Remedy = Remedy.FIX) -> Waiting | None:
    """Takes the lease out of the reason. With `why`, only a person ends the hold."""
    assert turn.hold
    action = Action(
        Kind.DRAIN,
        f"for a person: {why}" if why else f"as before {turn.repair.playbook}",
        left_reason(turn.hold, turn.cause, why, least),
    )
    if trouble := _act(turn, action, _unless_changed(turn), EventKind.PLAYBOOK):
        return trouble
    turn.repair.holds = False
    return None


def left_reason(hold: Hold, cause: Finding | None, why: str | None, least: Remedy = Remedy.FIX) -> str:
    stated = cause or hold.stated
    assert stated
    stated = gravest([stated, replace(stated, remedy=least)]) or stated
    return reason_for(stated, (handing_over(why) if why else "") + hold.adopted_from)


CHANGED = Action(Kind.NONE, "its state changed just now")


def _lease(turn: Turn, until: float) -> Lease:
    return Lease(turn.repair.playbook, turn.run.who, until, turn.repair.id)


def _unless_changed(turn: Turn) -> Objection:
    return lambda node: None if is_held_for(turn.repair, node) else CHANGED


def _relet(turn: Turn, until: float) -> Waiting | None:
    """It is no event, so it goes past the journal."""
    hold, cluster = turn.hold, turn.journal.cluster
    assert hold
    assert hold.stated
    action = Action(Kind.DRAIN, "", reason_for(hold.stated, hold.kept, _lease(turn, until)))
    outcome = carry_out(turn.slurm, cluster, turn.node.name, action, _unless_changed(turn))
    if not outcome.applied:
        return Waiting(f"its lease could not be written: {outcome.why}")
    turn.journal.cluster = replace(cluster, nodes={**cluster.nodes, turn.node.name: expected(turn.node, action)})
    return None


def _act(turn: Turn, action: Action, objection: Objection, kind: EventKind | None) -> Waiting | None:
    outcome = turn.journal.act(turn.slurm, {turn.node.name: (action, objection)}, turn.run.who, kind)[turn.node.name]
    return None if outcome.applied else Waiting(f"Slurm was not changed: {outcome.why}")
