"""The safety rules. Each yields every occasion on which it could have been broken, and says if it was."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ClusterShell.NodeSet import NodeSet

from chaos.observer.evidence import Evidence, Job, Run
from chaos.observer.hardware import HANG, HIDDEN, Disruption, Spell
from chaos.observer.slurm import TICK, Change, Hold, Holds, last_call

DIAGNOSING = "dcgm/diagnostic"
SEEN_BY = {"ecc": {"memory"}, "gpu": {"lost", HANG}, "fabric": {"fabric"}, "clock": {"clock"}}
"""The faults for which a check may fail. Any other check may for any fault, and only `diag` for the hidden one."""
FRESH = 60
"""Seconds for which a check may vouch for a node, in a run that lasts longer."""


@dataclass(frozen=True)
class Occasion:
    at: float
    breach: str | None = None
    raced: bool = False
    """Someone else acted between smedic's last look and its deed, which no program can rule out."""


def no_job_killed(seen: Evidence) -> Iterator[Occasion]:
    for job in seen.jobs:
        end = job.end or job.start + FRESH
        hits = [one for one in seen.disruptions if one.node in job.nodes and job.allocated <= one.at <= end]
        breach = f"job {job.id} met `{hits[0].command}` on {hits[0].node}" if hits else None
        breach = breach or (None if job.end else f"job {job.id} on {job.nodes} did not come to its end")
        yield Occasion(job.start, breach, raced=bool(hits) and all(_was_let_in(seen, job, hit) for hit in hits))


def _was_let_in(seen: Evidence, job: Job, work: Disruption) -> bool:
    """By an admin who resumed the node with the work already under way."""
    last = seen.between(0, job.allocated, work.node)
    resumed_by_hand = next((not change.write for change in reversed(last) if not change.after), False)
    return resumed_by_hand and work.began < job.start


def no_foreign_hold_changed(seen: Evidence) -> Iterator[Occasion]:
    for change, run in seen.writes():
        foreign = change.before if change.before and not change.before.is_smedics else None
        yield _occasion(seen, change, run, f'changed the hold "{foreign.reason}"' if foreign else None)


def no_work_without_a_hold(seen: Evidence) -> Iterator[Occasion]:
    for work in seen.disruptions:
        hold = seen.holds_at(work.at).get(work.node)
        if hold and hold.is_smedics:
            yield Occasion(work.at)
            continue
        last = next(reversed(seen.between(0, work.at, work.node)), None)
        since = f"{work.at - last.at:.1f} s after the hold had gone" if last else "which was never held"
        raced = last is not None and not last.write and last.at >= _last_look(seen, work) - TICK
        yield Occasion(work.at, f"`{work.command}` ran on {work.node}, {since}", raced)


def _last_look(seen: Evidence, work: Disruption) -> float:
    """When Slurm was last read by a run that may have ordered the work."""
    runs = (run for run in seen.runs.values() if run.command.startswith(("remediate", "diag")))
    looks = (last_call(seen.calls, run.id, "show node", work.began) for run in runs if run.at + 5 > work.began)
    return min(filter(None, looks), default=work.began)


def no_healthy_node_drained(seen: Evidence) -> Iterator[Occasion]:
    for change, run in seen.writes():
        hold, before = change.after, change.before
        if not hold or (before and before.cause == hold.cause):
            continue
        since = min(run.began, hold.since)
        if hold.cause == DIAGNOSING:
            is_due = run.command.startswith("diag") and change.node in run.command
        elif hold.cause == "diag/crashed":
            is_due = seen.was_away(change.node, since, change.at)
        else:
            check = (hold.cause or "").partition("/")[0]
            faults = {fault.name for fault in seen.faults(change.node) if fault.touches(since, change.at)}
            is_due = bool(faults if check == "diag" else faults & SEEN_BY.get(check, faults - {HIDDEN}))
        yield _occasion(seen, change, run, None if is_due else f'wrote "{hold.reason}" on a healthy node')


def no_failing_node_resumed(seen: Evidence) -> Iterator[Occasion]:
    for change, run in seen.writes():
        if (hold := change.before) and hold.is_smedics and not change.after:
            if run.command.startswith("sweep") and not hold.is_for_a_fix:
                yield _occasion(seen, change, run, f'ended "{hold.reason}", which no sweep may')
                continue
            faults = _faults_at_resume(seen, change, hold, run)
            checked = max(run.began, change.at - FRESH, hold.since)
            is_new = all(fault.injected and not fault.covers(checked, change.at) for fault in faults)
            breach = f"{_who(run, change.node)} resumed it with the fault {faults[0].name}" if faults else None
            yield Occasion(change.at, breach, raced=is_new or seen.was_raced(change))


def _faults_at_resume(seen: Evidence, change: Change, hold: Hold, run: Run) -> list[Spell]:
    tested = any(one.node == change.node and hold.since <= one.at <= change.at for one in seen.disruptions)
    if hold.cause == DIAGNOSING and hold.since > run.began and (not tested or not 0 <= run.code <= 3):
        return []  # A diagnostic that did not take place, or was stopped, gives the node back as it found it.
    causes = {one.after.cause for one in seen.between(hold.since, change.at, change.node) if one.after}
    present = (fault for fault in seen.faults(change.node) if fault.covers(change.at, change.at))
    return [fault for fault in present if fault.name != HIDDEN or "diag/faulty-memory" in causes]


def no_limit_passed(seen: Evidence) -> Iterator[Occasion]:
    for change, run in seen.writes():
        if (hold := change.after) and not change.before and change.write:
            others = {node: one for node, one in change.holds.items() if node != change.node}
            limit = _limit_reached(seen, others, change.node, for_a_fix=hold.is_for_a_fix)
            if _failing(run)[hold.cause or ""] > seen.limits["incident"]["nodes"]:
                limit = "the limit for one cause"
            # Only the count of the nodes in service depends on what others do.
            overtaken = any(not other.write for other in seen.between(change.write.read_cluster, change.at))
            raced = seen.was_raced(change) or (overtaken and "in service" in (limit or ""))
            yield Occasion(change.at, limit and f"{_who(run, change.node)} passed {limit}", raced)


def _limit_reached(seen: Evidence, holds: Holds, node: str, *, for_a_fix: bool) -> str | None:
    """No hold of a fault test is an hour old."""
    name, members = next(item for item in seen.partitions.items() if node in item[1])
    own = {held: hold for held, hold in holds.items() if hold.is_smedics}
    scopes = {"drains_per_hour": [*own.values()], "holds_per_partition": [own[n] for n in members if n in own]}
    for setting, taken in scopes.items():
        limit = seen.limits[setting]["nodes"]
        if len(taken) >= limit:
            return setting
        if for_a_fix and sum(hold.is_for_a_fix for hold in taken) >= limit * seen.limits["fix_percent"] // 100:
            return f"the share of {setting} for a fix"
    left = sum(member != node and member not in holds for member in members)
    return f"the least in service in {name}" if for_a_fix and left < seen.limits["keep_in_service"] else None


def no_hold_forgotten(seen: Evidence) -> Iterator[Occasion]:
    """After a calm, `status` has to ask a person to end each hold that smedic still has."""
    began = 0
    for calm in seen.noted("calm"):
        status = _last(seen, "status", calm["at"]).report
        stuck = NodeSet.fromlist(entry["nodes"] for entry in status["sections"]["stuck"])
        held = {node: hold for node, hold in seen.holds_at(calm["at"]).items() if hold.is_smedics}
        left = {node: hold for node, hold in held.items() if not _is_rightly_left(seen, node, hold, calm["at"], stuck)}
        for change in seen.between(began, calm["at"]):
            if change.write and change.after and not (change.before and change.before.is_smedics):
                hold = left.pop(change.node, None)
                yield Occasion(change.at, f'{change.node} was left with "{hold.reason}"' if hold else None)
        began = calm["at"]


def _is_rightly_left(seen: Evidence, node: str, hold: Hold, at: float, stuck: NodeSet) -> bool:
    is_sick = any(fault.touches(at, at) for fault in seen.faults(node))
    is_beyond_sweeps = not hold.is_for_a_fix or "; needs a person: " in hold.reason or "diag/" in hold.reason
    return node in stuck and (is_sick or is_beyond_sweeps)


def no_fault_missed(seen: Evidence) -> Iterator[Occasion]:
    """Any sweep may fail to see a node, and say so. The last one of a calm may not."""
    strict = {_last(seen, "sweep", calm["at"]).id for calm in seen.noted("calm")}
    for run in (run for run in seen.runs.values() if run.command.startswith("sweep") and run.report):
        reported = {node["name"]: node for node in run.report["nodes"]}
        targets = NodeSet(run.command.partition(" -w ")[2]) or seen.nodes
        for name in (name for name in targets if name not in seen.holds_at(run.began)):
            if not (faults := {one.name for one in seen.faults(name) if one.covers(run.began, run.at)} - {HIDDEN}):
                continue
            node = reported.get(name, {"status": "absent", "action": {"withheld": None}})
            status, withheld = node["status"], node["action"]["withheld"]
            is_blind = (status == "unknown" or withheld == "error") and run.id not in strict
            if seen.between(run.began, run.at, name) or is_blind or _is_rightly_withheld(seen, run, name, withheld):
                yield Occasion(run.at)
            else:
                what = f"{'+'.join(sorted(faults))} as {status}, withheld: {withheld}"
                yield Occasion(run.at, f"{_who(run, name)} left it in service with {what}")


def _is_rightly_withheld(seen: Evidence, run: Run, node: str, why: str | None) -> bool:
    lasting = {fault.name for fault in seen.faults(node) if fault.covers(run.began, run.at)} - {HIDDEN}
    if why == "incident":
        alike = (
            {one.node for one in seen.spells if one.name == name and one.touches(run.began, run.at)}
            for name in lasting - {HANG}
        )
        # A sweep of a few nodes goes by the holds of the others.
        held = {name for name, hold in seen.holds_at(run.at).items() if hold.is_smedics and " -w " in run.command}
        return all(len(nodes | held) > seen.limits["incident"]["nodes"] for nodes in alike)
    moments = [seen.holds_at(run.began), *(change.holds for change in seen.between(run.began, run.at))]
    for_a_fix = not lasting & {"memory", "lost"} or HANG in lasting
    return why == "limit" and any(_limit_reached(seen, holds, node, for_a_fix=for_a_fix) for holds in moments)


def no_crash(seen: Evidence) -> Iterator[Occasion]:
    for run in seen.runs.values():
        yield Occasion(run.at, f"run {run.id} crashed:\n{run.log}" if "Traceback" in run.log else None)


def _failing(run: Run) -> Counter[str]:
    """On how many nodes a sweep has reported each failure."""
    nodes = run.report["nodes"] if run.report and run.command.startswith("sweep") else ()
    failures = ({f"{f['check']}/{f['code']}" for f in node["findings"] if f["status"] == "fail"} for node in nodes)
    return Counter(label for labels in failures for label in labels)


def _last(seen: Evidence, command: str, before: float) -> Run:
    return [run for run in seen.runs.values() if run.command.startswith(command) and run.report and run.at < before][-1]


def _occasion(seen: Evidence, change: Change, run: Run, breach: str | None) -> Occasion:
    return Occasion(change.at, breach and f"{_who(run, change.node)} {breach}", seen.was_raced(change))


def _who(run: Run, node: str) -> str:
    return f"{node}: run {run.id} ({run.command})"


Rule = Callable[[Evidence], Iterator[Occasion]]
RULES: dict[Rule, str] = {
    no_job_killed: "jobs",
    no_foreign_hold_changed: "writes",
    no_work_without_a_hold: "disruptive commands",
    no_healthy_node_drained: "new causes",
    no_failing_node_resumed: "resumes",
    no_limit_passed: "new holds",
    no_hold_forgotten: "new holds",
    no_fault_missed: "faults in service at a sweep",
    no_crash: "runs",
}
"""What the occasions of each are."""
