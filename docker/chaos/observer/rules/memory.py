"""A grave fault or a failed test counts until it is remedied, also when its hold and its symptoms have gone."""

from collections.abc import Iterator
from typing import Any

from chaos.observer.evidence import Evidence
from chaos.observer.hardware import BOOT, HANG, HIDDEN, MULTICAST, Condition
from chaos.observer.records import SmedicRun
from chaos.observer.rules.outcome import Outcome
from chaos.observer.slurm import SILENT, Change, Hold

SEEN_BY = {"ecc": {"memory"}, "gpu": {"lost", HANG}, "fabric": {"fabric", MULTICAST}, "clock": {"clock"}}
"""The faults for which a check may fail. Any other check may for any fault, and only `diag` for the hidden one."""


def grounds_for(evidence: Evidence, node: str, hold: Hold) -> list[Condition]:
    """All the times in which the node truly had what the hold names."""
    if hold.cause == "diag/crashed":
        return evidence.absences(node)
    check = hold.cause.partition("/")[0]
    if check in SEEN_BY:
        return [fault for fault in evidence.faults(node) if fault.name in SEEN_BY[check]]
    return [fault for fault in evidence.faults(node) if fault.name != HIDDEN or check == "diag"]


def may_be_remembered(evidence: Evidence, node: str, hold: Hold, run: SmedicRun) -> bool:
    """Whether the node truly had this fault before the run, and nothing has surely closed it since."""
    ends = [one.possibly[1] for one in grounds_for(evidence, node, hold) if one.possibly[0] < run.began]
    if run.is_a_hook or not hold.must_be_remembered or not ends:
        return False
    changes = evidence.between(0, run.began, node)
    # A hold that a crash has brought back opens the case again.
    ends += [one.at for one in changes if one.by == "crash" and one.after and one.after.cause == hold.cause]
    closings = [(one.began, one.at) for one in _forced(evidence, node) if one.code == 0]
    closings += [(one.at, one.at + 1) for one in changes if one.write and one.write.state == "resume"]
    sure = (start for start, end in closings if end < run.began and not _had_an_outage(evidence, start, end))
    return not any(start > max(ends) for start in sure)


def has_ended_unseen(evidence: Evidence, change: Change, run: SmedicRun) -> bool:
    """Whether smedic names a `fix` fault on a node that is held or dead already, and no sweep can have seen it end."""
    hold, before = change.after, change.before
    was_out = before is not None and (before.is_smedics or before.reason == SILENT)
    if run.is_a_hook or not (hold and hold.is_for_a_fix and was_out):
        return False
    ends = [one.possibly[1] for one in grounds_for(evidence, change.node, hold) if one.possibly[0] < change.at]
    if not ends:
        return False
    later = (one for one in evidence.runs.values() if one.began > max(ends) and (one is run or one.at < run.began))
    return not any(_has_read(evidence, one, change.node, hold.cause.partition("/")[0]) for one in later)


def _has_read(evidence: Evidence, run: SmedicRun, name: str, check: str) -> bool:
    """Whether the run is a sweep that got a verdict of the check on the node, and could record it."""
    if not run.command.startswith("sweep") or not run.report or evidence.lacked_history(run.began, run.at):
        return False
    node = _entry(run, name) or {"findings": []}
    statuses = {finding["status"] for finding in node["findings"] if finding["check"] == check}
    return bool(statuses) and statuses.isdisjoint({"unknown", "skip"})


def _had_an_outage(evidence: Evidence, start: float, end: float) -> bool:
    return evidence.lacked_history(start, end) or evidence.lacked_controller(start, end)


def _forced(evidence: Evidence, node: str) -> list[SmedicRun]:
    return [run for run in evidence.runs.values() if run.is_a_persons and node in run.command]


def no_fault_forgotten(evidence: Evidence) -> Iterator[Outcome]:
    """Judges the first sweep that finds the node in service, and can see it, after such a hold has gone."""
    sweeps = [run for run in evidence.runs.values() if run.command.startswith("sweep") and run.report]
    sweeps.sort(key=lambda run: run.began)
    for drain, writer in evidence.writes():
        hold = drain.after
        if not hold or not hold.must_be_remembered or (drain.before and drain.before.cause == hold.cause):
            continue
        gone = next((one for one in evidence.following(drain) if not one.after), None)
        if not gone or gone.write or not _was_recorded(evidence, drain, writer, sweeps):
            continue
        for run in (run for run in sweeps if run.began > max(gone.at, writer.at)):
            if _may_have_ended(evidence, drain, writer, run.at) or drain.node in evidence.holds_at(run.began):
                break
            if not (node := _entry(run, drain.node)) or node["status"] in ("unknown", "skip"):
                continue
            is_kept = node["status"] == "fail" and node["action"]["withheld"]
            if is_kept or evidence.between(run.began, run.at, drain.node):
                yield Outcome(run.at)
            else:
                yield Outcome(run.at, f"{run.who(drain.node)} said {node['status']}, and forgot {hold.cause}")
            break


def _entry(run: SmedicRun, name: str) -> Any:
    return next((node for node in run.report["nodes"] if node["name"] == name), None)


def _was_recorded(evidence: Evidence, drain: Change, writer: SmedicRun, sweeps: list[SmedicRun]) -> bool:
    """A hook keeps no history, and a run that is killed may not get to it. Then a sweep has to have met the hold."""
    if not writer.is_a_hook and not writer.was_killed:
        return True
    end = evidence.following(drain)[0].at
    return any(drain.at < run.began and run.at < end and _entry(run, drain.node) for run in sweeps)


def _may_have_ended(evidence: Evidence, drain: Change, writer: SmedicRun, until: float) -> bool:
    assert drain.after
    grounds = [one.possibly for one in grounds_for(evidence, drain.node, drain.after) if one.possibly[0] < drain.at]
    began, ended = max(grounds, default=(writer.began, drain.at))
    began = min(began, writer.began)
    for work in evidence.work_on(drain.node, began, until):
        if "reboot" in work.command or "nvidia-smi -r" in work.command:
            return True
        if "diag" in work.command and work.until > min(ended, drain.at):
            return True
    if any(one.name == BOOT and one.node == drain.node and one.touches(began, until) for one in evidence.conditions):
        return True
    if any(
        swap["node"] == drain.node and began < swap["at"] and swap["began"] < until for swap in evidence.events("swap")
    ):
        return True
    is_forced = any(writer.began < run.at and run.began < until for run in _forced(evidence, drain.node))
    return is_forced or evidence.lacked_history(writer.began, until)
