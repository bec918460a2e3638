"""Safety rule 6: how a node that is held for a `fix` earns its return."""

from dataclasses import dataclass

from smedic.basics.words import age, count
from smedic.core.findings import DIAG, Remedy, Status
from smedic.core.records import NodeRecord, Streak
from smedic.policy.holds import Hold
from smedic.settings.schema import Settings
from smedic.slurm.nodes import Node

SWEEPS = 2
PATIENCE = 3600
"""A fault that has not healed by itself after this long is taken to need a person."""


@dataclass(frozen=True)
class Obstacle:
    why: str
    needs_a_person: bool = True
    """Otherwise time alone will remove it."""


def streak(record: NodeRecord, hold: Hold | None, started: float, *, counts: bool) -> Streak | None:
    """After a sweep. One that does not count can still end a streak."""
    if hold is None or not hold.ours or _blemish(record, hold):
        return None
    if not counts:
        return record.streak
    before = record.streak or Streak(started, started, 0)
    return Streak(before.since, started, before.sweeps + 1)


def obstacle(record: NodeRecord, node: Node, hold: Hold, settings: Settings, now: float) -> Obstacle | None:
    """What keeps a sweep from resuming a node that smedic holds."""
    if lease := hold.lease_at(now):
        return Obstacle(f"it is reserved for {lease.description}", needs_a_person=False)
    if hold.handed_over:
        return Obstacle(f"it needs a person: {hold.handed_over}")
    # A playbook lets its lease lapse while it waits, and one that was killed may have left a command running.
    if hold.is_planned or (hold.lease and hold.lease.is_a_playbooks):
        return Obstacle("its playbook has not ended")
    if hold.remedy is not Remedy.FIX:
        return Obstacle(f"a {hold.remedy or 'graver'} hold ends only through a playbook or a person")
    if hold.check == DIAG:
        return Obstacle("only another diagnostic can clear it")
    if not record.held or not record.standing:
        return Obstacle("no sweep has checked it yet", needs_a_person=False)
    if (worst := record.held_for) and worst.remedy is not Remedy.FIX:
        return Obstacle(f"it showed {worst.label} while it was held")
    if blemish := _blemish(record, hold):
        return Obstacle(blemish, needs_a_person=(record.seen or 0) - record.held.since > PATIENCE)
    flapping = settings.flapping
    if (returns := sum(at > record.held.since - flapping.within for at in record.returns)) >= flapping.resumes:
        again = f"it failed again after {count(returns, 'automatic resume')}"
        return Obstacle(again if returns else "automatic resumes are switched off")
    if node.flags & {"NOT_RESPONDING", "INVALID_REG"}:
        return Obstacle(f"Slurm shows it as {node.full_state}")
    clean = record.streak or Streak(0, 0, 0)
    if clean.sweeps < SWEEPS:
        return Obstacle(f"{clean.sweeps} of {SWEEPS} clean sweeps", needs_a_person=False)
    if clean.latest - clean.since < settings.resume_after:
        why = f"clean for {age(clean.latest - clean.since)} of {age(settings.resume_after)}"
        return Obstacle(why, needs_a_person=False)
    return None


def _blemish(record: NodeRecord, hold: Hold) -> str | None:
    began = record.held.since if record.held else 0
    for standing in sorted(record.standing, key=lambda standing: standing.finding.gravity, reverse=True):
        finding = standing.finding
        if finding.status is Status.FAIL:
            return f"it fails {finding.label}"
        # A check that was blind before the hold says nothing about the repair, one way or the other.
        was_blind = standing.since <= began and hold.check and finding.check not in ("ssh", hold.check)
        if finding.status is Status.UNKNOWN and not was_blind:
            return f"{finding.check} is unknown"
    judged = {finding.check for finding in record.findings if finding.status in (Status.PASS, Status.WARN)}
    return None if (hold.check in judged if hold.check else judged) else f"{hold.check or 'its checks'} did not run"
