"""Resets, reboots, restarts and diagnostics meet no job, and run only on nodes that smedic holds."""

import math
from collections.abc import Iterator

from chaos.observer.evidence import Evidence
from chaos.observer.hardware import Disruption
from chaos.observer.jobs import Job
from chaos.observer.records import TICK, UNSAVED
from chaos.observer.rules.outcome import FRESH, Outcome
from chaos.observer.slurm import last_call


def no_job_killed(evidence: Evidence) -> Iterator[Outcome]:
    for job in evidence.jobs:
        lost = _lost_at(evidence, job)
        end = min(lost, job.end or job.start + FRESH) if job.start else job.allocated
        hits = [
            one
            for one in evidence.disruptions
            if one.node in job.nodes and job.allocated <= one.until and one.at <= end
        ]
        if hits:
            # A controller that has crashed may have forgotten both the hold and the reservation.
            raced = all(evidence.has_crashed(min(hit.began, job.allocated) - UNSAVED, job.allocated) for hit in hits)
            yield Outcome(job.allocated, f"job {job.id} met `{hits[0].command}` on {hits[0].node}", raced)
        elif job.start and not job.end and lost == math.inf and not job.was_forgotten:
            yield Outcome(job.allocated, f"job {job.id} on {job.nodes} did not come to its end")
        else:
            yield Outcome(job.allocated)


def _lost_at(evidence: Evidence, job: Job) -> float:
    """When Slurm or a technician ended the job, or the controller may have forgotten it. Infinite if none did."""
    latest = (job.start or job.allocated) + FRESH
    times = [one.at for one in evidence.given_up if one.node in job.nodes and job.allocated <= one.at <= latest]
    for absence in (one for node in job.nodes for one in evidence.absences(node)):
        if absence.touches(job.allocated, latest):  # A busy controller takes a while to give the node up.
            began, ended = absence.possibly
            times += [one.at for one in evidence.given_up if one.node == absence.node and began <= one.at <= ended]
    swaps = (swap for swap in evidence.events("swap") if swap["node"] in job.nodes)
    times += [swap["began"] for swap in swaps if job.allocated <= swap["at"] and swap["began"] <= latest]
    # A job that has the id of a forgotten one can be ended in its place.
    namesakes = [other.allocated for other in evidence.jobs if other.id == job.id and other.allocated <= job.allocated]
    is_id_reused = any(other.id == job.id and other.allocated > job.allocated for other in evidence.jobs)
    for crash in (outage for outage in evidence.outages if outage.kind == "crash"):
        if crash.began - UNSAVED <= job.allocated <= (crash.at if is_id_reused else crash.began + 1):
            times.append(crash.began)
        elif not job.end and any(crash.began - UNSAVED <= at <= crash.began + 1 for at in namesakes):
            times.append(job.start or job.allocated)
    return min(times, default=math.inf)


def no_work_without_a_hold(evidence: Evidence) -> Iterator[Outcome]:
    """Once smedic has reserved a node that it holds, its commands may go on whoever lifts the hold."""
    for work in evidence.disruptions:
        reservation = evidence.reservation(work.node, work.at, work.at)
        moments = [work.at, reservation.start] if reservation else [work.at]
        if any((hold := evidence.holds_at(at).get(work.node)) and hold.is_smedics for at in moments):
            yield Outcome(work.at)
            continue
        held = (
            one for one in reversed(evidence.between(0, work.at, work.node)) if one.before and one.before.is_smedics
        )
        last = next(held, None)
        since = f"{work.at - last.at:.1f} s after the hold had gone" if last else "which was never held"
        raced = last is not None and not last.write and last.at >= _last_look(evidence, work, min(moments)) - TICK
        raced = raced or (
            last is not None and evidence.has_crashed(last.at - UNSAVED, work.at) and last.at > work.at - FRESH
        )
        yield Outcome(work.at, f"`{work.command}` ran on {work.node}, {since}", raced)


def _last_look(evidence: Evidence, work: Disruption, before: float) -> float:
    """When Slurm was last read by a run that may have ordered the work."""
    began = min(work.began, before)
    runs = (run for run in evidence.runs.values() if run.command.startswith(("remediate", "diag", "playbook run")))
    looks = (last_call(evidence.calls, run.id, "show node", began) for run in runs if run.at + 5 > began)
    return min(filter(None, looks), default=began)
