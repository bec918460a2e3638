"""The rules for hooks, beside those for every write of smedic's."""

from collections.abc import Iterator

from sim.observer.safety import LOST_STATE, RACED
from sim.observer.state import SEEN_BY, VISIBLE, Outcome, World
from sim.trace import Entry

SEEN_BY_HOOKS = (SEEN_BY["gpu"] | SEEN_BY["ecc"] | SEEN_BY["fabric"]) & VISIBLE
SETTLE_TIME = 600
"""Seconds after a boot in which the fabric may still come up."""
WHY_NOT = ("not drained: ", "could not count the holds again: ")


def no_prolog_fails_unduly(world: World, entry: Entry) -> Iterator[Outcome]:
    """Slurm drains the node of a failed prolog, with no limit. So it may fail only on a faulty node that is held."""
    if entry.kind != "hook" or not entry.who.startswith("prolog"):
        return
    node, run = world.nodes[entry.node], world.runs[entry.who]
    had = {*node.faults, *(fault for fault, at in node.ended.items() if at >= run.began)}
    was_held = node.hold or node.last_smedics >= run.read(entry.node) > 0
    is_undue = entry.facts["fails"] and not (had & SEEN_BY_HOOKS and was_held)
    breach = f"{entry.who} failed on {entry.node}, which was healthy or in service" if is_undue else None
    if not had & SEEN_BY_HOOKS:
        yield Outcome(breach)
    elif world.has_crashed(run.began):
        yield Outcome(breach, LOST_STATE)
    else:
        yield Outcome(breach, RACED if node.last_smedics >= run.began else None)


def every_hook_drains_or_says_why_not(world: World, entry: Entry) -> Iterator[Outcome]:
    """A prolog that has drained its node also fails. It takes sweeps to tell a hang."""
    if entry.kind != "hook":
        return
    node, began = world.nodes[entry.node], world.runs[entry.who].began
    faults = sorted(fault for fault, since in node.faults.items() if fault in SEEN_BY_HOOKS and since <= began)
    if node.last_away >= began - SETTLE_TIME:
        faults = [fault for fault in faults if fault not in SEEN_BY["fabric"]]
    if not faults or "driver-hang" in node.faults or node.last_away >= began:
        return
    has_drained = node.hold and node.hold.is_smedics and node.written_by == entry.who
    if has_drained and entry.who.startswith("prolog") and not entry.facts["fails"]:
        is_in_doubt = world.has_seen(began, "outage")
        yield Outcome(None if is_in_doubt else f"{entry.who} let a job onto {entry.node}, which it had drained")
    elif node.hold or node.last_smedics >= began or any(line.startswith(WHY_NOT) for line in entry.facts["log"]):
        yield Outcome()
    else:
        yield Outcome(f"{entry.who} left {entry.node} in service with {faults[0]}, and logged {entry.facts['log']}")
