"""smedic drains the nodes that have a fault and no others, and resumes none that has."""

from collections.abc import Iterator
from typing import Any

from ClusterShell.NodeSet import NodeSet

from chaos.observer.evidence import Evidence
from chaos.observer.hardware import HANG, HIDDEN, MULTICAST, Condition
from chaos.observer.records import SmedicRun
from chaos.observer.rules.holds import puts_back
from chaos.observer.rules.limits import Purpose, may_have_lacked_room, purpose_of, reported_failures, taken_back
from chaos.observer.rules.memory import grounds_for, has_ended_unseen, may_be_remembered
from chaos.observer.rules.outcome import FRESH, Outcome
from chaos.observer.slurm import Change, Hold


def no_healthy_node_drained(evidence: Evidence) -> Iterator[Outcome]:
    for change, run in evidence.writes():
        hold, before = change.after, change.before
        if not hold or (before and before.cause == hold.cause) or puts_back(evidence, change):
            continue
        if hold.is_planned:
            is_due = run.command.startswith(("diag", "playbook run")) and change.node in run.command
        else:
            since = min(run.began, hold.since)
            is_due = any(one.touches(since, change.at) for one in grounds_for(evidence, change.node, hold))
            is_due = is_due or (hold.was_slurms and bool(before))
            is_due = is_due or may_be_remembered(evidence, change.node, hold, run)
            is_due = hold.is_smedics and (is_due or has_ended_unseen(evidence, change, run))
        breach = None if is_due else f'{run.who(change.node)} wrote "{hold.reason}" on a healthy node'
        yield Outcome(change.at, breach, evidence.was_raced(change))


def no_failing_node_resumed(evidence: Evidence) -> Iterator[Outcome]:
    for change, run in evidence.writes():
        hold, who = change.before, run.who(change.node)
        if not hold or not hold.is_smedics or change.after:
            continue
        if _is_given_back(evidence, change, hold):
            yield Outcome(change.at)
        elif run.is_a_hook or (run.command.startswith("sweep") and not hold.is_for_a_fix):
            yield Outcome(change.at, f'{who} ended "{hold.reason}", which it may not', evidence.was_raced(change))
        elif _was_silent(evidence, change):
            yield Outcome(change.at, f"{who} resumed it while it was not responding")
        else:
            faults = _faults_at_resume(evidence, change, hold, run)
            checked = max(run.began, change.at - FRESH, hold.since)
            is_new = all(fault.injected and not fault.covers(checked, change.at) for fault in faults)
            breach = f"{who} resumed it with the fault {faults[0].name}" if faults else None
            yield Outcome(change.at, breach, raced=is_new or evidence.was_raced(change))


def _is_given_back(evidence: Evidence, change: Change, hold: Hold) -> bool:
    """An undrain may end a hold that was only ever for planned work, or a new one that has passed a limit."""
    if not change.write or change.write.state != "undrain":
        return False
    changes = evidence.between(hold.since, change.at, change.node)
    if all(one.after.is_planned for one in changes if one.after and one.after.is_smedics):
        return True
    drains = (one for one in changes if one.write and not one.before and taken_back(evidence, one) is change)
    starts = (drain.write.read_cluster for drain in drains if drain.write)
    return any(may_have_lacked_room(evidence, change.node, purpose_of(hold), start, change.at) for start in starts)


def _was_silent(evidence: Evidence, change: Change) -> bool:
    read = change.write.read_node if change.write else 0
    return any(one.node == change.node and one.start < read and change.at <= one.end for one in evidence.silences)


def _faults_at_resume(evidence: Evidence, change: Change, hold: Hold, run: SmedicRun) -> list[Condition]:
    tested = evidence.work_on(change.node, hold.since, change.at)
    if hold.is_planned and hold.since > run.began and (not tested or run.was_killed):
        return []  # A diagnostic that did not take place, or was stopped, gives the node back as it found it.
    causes = {one.after.cause for one in evidence.between(hold.since, change.at, change.node) if one.after}
    present = (fault for fault in evidence.faults(change.node) if fault.covers(change.at, change.at))
    is_known = {
        HIDDEN: "diag/faulty-memory" in causes,
        MULTICAST: bool(causes & {"fabric/not-running", "fabric/restarted"}),
    }
    return [fault for fault in present if is_known.get(fault.name, True)]


def no_fault_missed(evidence: Evidence) -> Iterator[Outcome]:
    """Any sweep may fail to see a node, and say so. The last one of a quiet period may not."""
    strict = {evidence.last_run("sweep", quiet["at"]).id for quiet in evidence.events("quiet")}
    for run in (run for run in evidence.runs.values() if run.command.startswith("sweep") and run.report):
        reported = {node["name"]: node for node in run.report["nodes"]}
        targets = NodeSet(run.command.partition(" -w ")[2]) or evidence.nodes
        for name in (name for name in targets if name not in evidence.holds_at(run.began)):
            lasting = {one.name for one in evidence.faults(name) if one.covers(run.began, run.at)}
            if not (faults := lasting - {HIDDEN, MULTICAST}):
                continue
            node = reported.get(name, {"status": "absent", "action": {"withheld": None}})
            status, withheld = node["status"], node["action"]["withheld"]
            is_blind = status == "unknown" or withheld == "error" or _is_left_to_its_work(evidence, run, name, node)
            is_excused = (is_blind and run.id not in strict) or _is_rightly_withheld(
                evidence, run, name, faults, withheld
            )
            if evidence.between(run.began, run.at, name) or is_excused:
                yield Outcome(run.at)
            else:
                what = f"{'+'.join(sorted(faults))} as {status}, withheld: {withheld}"
                yield Outcome(run.at, f"{run.who(name)} left it in service with {what}")


def _is_left_to_its_work(evidence: Evidence, run: SmedicRun, name: str, node: Any) -> bool:
    """The work may have outlived a reservation that the controller has lost."""
    is_reserved = any(finding["code"] == "reserved" for finding in node.get("findings", ()))
    since = run.began - FRESH if evidence.has_crashed(run.began - FRESH, run.at) else run.began
    return (is_reserved or node["action"]["withheld"] == "reserved") and bool(evidence.reservation(name, since, run.at))


def _is_rightly_withheld(evidence: Evidence, run: SmedicRun, node: str, lasting: set[str], why: str | None) -> bool:
    if why == "incident":
        failures = reported_failures(run)

        def counts(fault: Condition) -> bool:
            is_still_open = fault.touches(0, run.at) and failures.get(fault.node, set()) & failures.get(node, set())
            return fault.touches(run.began, run.at) or bool(is_still_open)

        alike = (
            {one.node for one in evidence.conditions if one.name == name and counts(one)} for name in lasting - {HANG}
        )
        # A sweep of a few nodes goes by the holds of the others.
        held = {name for name, hold in evidence.holds_at(run.at).items() if hold.is_smedics and " -w " in run.command}
        return all(len(nodes | held) > evidence.limits["incident"]["nodes"] for nodes in alike)
    purpose: Purpose = "fix" if not lasting & {"memory", "lost"} or HANG in lasting else "grave"
    return why == "limit" and may_have_lacked_room(evidence, node, purpose, run.began, run.at)
