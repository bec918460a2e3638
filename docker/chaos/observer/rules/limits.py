"""No new hold that passes a limit stays."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Literal

from chaos.observer.evidence import Evidence
from chaos.observer.records import UNSAVED, SmedicRun
from chaos.observer.rules.outcome import FRESH, Outcome
from chaos.observer.slurm import Change, Hold, Holds

Purpose = Literal["planned", "fix", "grave"]
RECOUNT = 15
"""Seconds after a drain in which its writer has counted again, with a slow controller too."""
SAME_STAMP = 1.1
"""Holds this close may have one stamp, and then their names decide which has to go."""


def no_limit_passed(evidence: Evidence) -> Iterator[Outcome]:
    new = [
        (change, run)
        for change, run in evidence.writes()
        if change.after and change.after.is_smedics and not change.before
    ]
    undone = {(change.node, change.at) for change, _ in new if taken_back(evidence, change)}
    for change, run in new:
        assert change.after
        assert change.write
        if (change.node, change.at) in undone:
            yield Outcome(change.at)
            continue
        others = {n: hold for n, hold in change.holds.items() if n != change.node and (n, hold.since) not in undone}
        limit = limit_reached(evidence, others, change.node, purpose_of(change.after))
        if _failing(run)[change.after.cause] > evidence.limits["incident"]["nodes"]:
            limit = "the limit for one cause"
        read = change.write.read_cluster
        # An admin or Slurm can change only the count of the nodes in service, but a crash can bring holds back.
        overtaken = any(not other.write for other in evidence.between(read, change.at)) and "in service" in (
            limit or ""
        )
        raced = evidence.was_raced(change) or overtaken or evidence.has_crashed(read - UNSAVED, change.at)
        rivals = [(one, its) for one, its in new if min(read, change.at - SAME_STAMP) <= one.at <= change.at]
        raced = raced or any(_could_not_recount(evidence, one, its) for one, its in rivals)
        yield Outcome(change.at, limit and f"{run.who(change.node)} passed {limit}", raced)


def _could_not_recount(evidence: Evidence, drain: Change, run: SmedicRun) -> bool:
    end = min(run.at, drain.at + RECOUNT)
    if (run.was_killed and run.at < drain.at + RECOUNT) or evidence.lacked_controller(min(drain.at, end), end):
        return True
    others = (one for one in evidence.following(drain) if not one.write or one.write.run != run.id)
    return any(one.at <= end for one in others) or (run.is_a_hook and evidence.was_away(drain.node, drain.at, end))


def taken_back(evidence: Evidence, drain: Change) -> Change | None:
    """The undrain with which smedic has ended a new hold before it did anything to the node."""
    for later in evidence.following(drain):
        if not later.write or later.at > drain.at + RECOUNT or evidence.work_on(drain.node, drain.at, later.at):
            break
        if later.write.state != "drain":
            return later if later.write.state == "undrain" else None
    return None


def purpose_of(hold: Hold) -> Purpose:
    if hold.is_planned:
        return "planned"
    return "fix" if hold.is_for_a_fix else "grave"


def may_have_lacked_room(evidence: Evidence, node: str, purpose: Purpose, start: float, end: float) -> bool:
    """Nodes that are reserved, silent or just resumed take no job either, and so may count as out of service."""
    out = {
        name
        for name in evidence.nodes
        if evidence.reservation(name, start, end) or evidence.was_away(name, start - FRESH, end)
    }
    out |= {change.node for change in evidence.between(start - RECOUNT, end) if not change.after}
    moments = [evidence.holds_at(start), *(change.holds for change in evidence.between(start, end))]
    others = ({name: hold for name, hold in holds.items() if name != node} for holds in moments)
    return any(limit_reached(evidence, holds, node, purpose, out) for holds in others)


def limit_reached(
    evidence: Evidence, holds: Holds, node: str, purpose: Purpose, out: Collection[str] = ()
) -> str | None:
    """No hold of a fault test is an hour old."""
    name, members = next(item for item in evidence.partitions.items() if node in item[1])
    own = {held: hold for held, hold in holds.items() if hold.is_smedics and not hold.was_slurms}
    scopes = {"drains_per_hour": [*own.values()], "holds_per_partition": [own[n] for n in members if n in own]}
    for setting, taken in scopes.items():
        limit = evidence.limits[setting]["nodes"]
        share = limit * evidence.limits["fix_percent"] // 100
        for_faults = [hold for hold in taken if not hold.is_planned]
        if purpose == "planned" and sum(hold.is_planned or hold.is_for_a_failed_test for hold in taken) >= share:
            return f"the share of {setting} for planned work"
        if purpose != "planned" and len(for_faults) >= limit:
            return setting
        if purpose == "fix" and sum(hold.is_for_a_fix for hold in for_faults) >= share:
            return f"the share of {setting} for a fix"
    left = sum(member != node and member not in holds and member not in out for member in members)
    return (
        f"the least in service in {name}" if purpose != "grave" and left < evidence.limits["keep_in_service"] else None
    )


def _failing(run: SmedicRun) -> Counter[str]:
    """On how many nodes a sweep has reported each failure."""
    return Counter(label for labels in reported_failures(run).values() for label in labels)


def reported_failures(run: SmedicRun) -> dict[str, set[str]]:
    """What a sweep has reported of each node that answered. That includes faults which still await their remedy."""
    nodes = run.report["nodes"] if run.report and run.command.startswith("sweep") else ()
    return {
        node["name"]: {f"{f['check']}/{f['code']}" for f in node["findings"] if f["status"] == "fail"}
        for node in nodes
        if all(finding["check"] != "ssh" for finding in node["findings"])
    }
