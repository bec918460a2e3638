"""smedic leaves the holds of others alone, and forgets none of its own."""

from collections.abc import Iterator

from ClusterShell.NodeSet import NodeSet

from chaos.observer.evidence import Evidence
from chaos.observer.periods import Period
from chaos.observer.records import SmedicRun
from chaos.observer.rules.outcome import Outcome
from chaos.observer.slurm import SILENT, Change, Hold

PUTTING_BACK = 5
"""Seconds after a write in which smedic reads the log and writes a lost hold back."""


def no_foreign_hold_changed(evidence: Evidence) -> Iterator[Outcome]:
    for change, run in evidence.writes():
        foreign = change.before
        if not foreign or foreign.is_smedics or (change.after and change.after.reason == foreign.reason):
            yield Outcome(change.at)
            continue
        if foreign.reason == SILENT and change.after and change.after.reason.endswith(f'; was "{SILENT}"'):
            is_unattended = "[power-cycle by smedic " in change.after.reason
            yield Outcome(change.at, None if is_unattended else f"{run.who(change.node)} took a hold of Slurm's")
            continue
        breach = f'{run.who(change.node)} changed the hold "{foreign.reason}"'
        if not evidence.was_raced(change) and not puts_back(evidence, change):
            yield Outcome(change.at, breach)
        elif any(_restores(later, change) for later in evidence.following(change)):
            yield Outcome(change.at)
        else:
            yield Outcome(change.at, f"{breach}, and did not put it back", _could_not_put_back(evidence, change, run))


def puts_back(evidence: Evidence, change: Change) -> bool:
    """Whether the write restores an admin's hold that the same run had overwritten, or quotes it to a person."""
    return any(_restores(change, earlier) for earlier in evidence.between(0, change.at, change.node))


def _restores(later: Change, earlier: Change) -> bool:
    if later is earlier or not (later.write and later.after and earlier.write and earlier.before):
        return False
    theirs = earlier.before.reason
    is_quoted = "; needs a person: " in later.after.reason and f'replaced the hold "{theirs}"' in later.after.reason
    is_kept = later.after.reason == theirs or is_quoted
    return is_kept and later.write.run == earlier.write.run and earlier.before.is_an_admins


def _could_not_put_back(evidence: Evidence, change: Change, run: SmedicRun) -> bool:
    """A hook has no log to read, and Slurm's own holds are not logged as updates."""
    assert change.write
    assert change.before
    if run.was_killed or run.is_a_hook or not change.before.is_an_admins or puts_back(evidence, change):
        return True
    end = min(run.at, change.at + PUTTING_BACK)
    others = (one for one in evidence.following(change) if not one.write or one.write.run != run.id)
    return evidence.lacked_controller(change.write.read_node, end) or any(one.at <= end for one in others)


def no_hold_forgotten(evidence: Evidence) -> Iterator[Outcome]:
    """After a quiet period, `status` asks a person to end each hold that smedic still has, and nothing is reserved."""
    began = 0
    for quiet in evidence.events("quiet"):
        at = quiet["at"]
        stuck = NodeSet.fromlist(
            entry["nodes"] for entry in evidence.last_run("status", at).report["sections"]["stuck"]
        )
        held = {node: hold for node, hold in evidence.holds_at(at).items() if hold.is_smedics}
        awaited = {one.node for one in evidence.reservations if _awaits_its_deadline(evidence, one, at)}
        left = {node: hold for node, hold in held.items() if not _is_rightly_left(evidence, node, hold, at, stuck)}
        left = {node: hold for node, hold in left.items() if node not in awaited}
        for change in evidence.between(began, at):
            if change.after and change.after.is_smedics and not (change.before and change.before.is_smedics):
                hold = left.pop(change.node, None)
                yield Outcome(change.at, f'{change.node} was left with "{hold.reason}"' if hold else None)
        for reservation in (one for one in evidence.reservations if began < one.start <= at):
            is_left = reservation.end > at and reservation.node not in awaited
            yield Outcome(reservation.start, f"{reservation.node} was left reserved" if is_left else None)
        began = at


def _awaits_its_deadline(evidence: Evidence, reservation: Period, at: float) -> bool:
    """Nothing can show that the command has ended: the node is away, or Slurm has not seen the boot of `mocks repair`.

    That deadline is longer than a quiet period. The simulator checks that it is kept.
    """
    node, start = reservation.node, reservation.start
    was_repaired = any(boot.injected and boot.node == node and boot.touches(start, at) for boot in evidence.boots)
    is_unseen = was_repaired and node not in evidence.holds_at(at)
    return reservation.touches(at, at) and (evidence.was_away(node, at, at) or is_unseen)


def _is_rightly_left(evidence: Evidence, node: str, hold: Hold, at: float, stuck: NodeSet) -> bool:
    """A node that is dead counts as stuck only after an hour. Until then `status` has to show it as a problem."""
    problems = evidence.last_run("status", at).report["sections"]["problems"]
    if evidence.was_away(node, at, at) and any(node in NodeSet(one["nodes"]) for one in problems):
        return True
    is_sick = any(fault.touches(at, at) for fault in evidence.faults(node))
    return node in stuck and (is_sick or hold.must_be_remembered or "; needs a person: " in hold.reason)
