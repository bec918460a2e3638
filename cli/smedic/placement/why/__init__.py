"""`smedic why`: explains why a job is pending, and what would start it.

It advises a new job only for what Slurm cannot update: `--gpus-per-task`, the size of a `--cpus-per-gpu` job, or before
24.11 the GPU type. It offers a reservation if at least three smaller, later jobs delay the job.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from smedic.placement.request import request_of
from smedic.placement.search import Blocker, Search
from smedic.placement.snapshot import SchedulerSnapshot
from smedic.placement.why import reasons, room
from smedic.placement.why.explanation import Explanation, PendingCause, Start, find_jobs
from smedic.slurm.client import Slurm
from smedic.slurm.jobs import QueuedJob, leader_of
from smedic.util.errors import SmedicError


def why(job_id: str, snapshot: SchedulerSnapshot, slurm: Slurm) -> Explanation:
    records = find_jobs(job_id, snapshot)
    if "+" in records[0].id:
        return _of_components(records, snapshot, slurm)
    waiting, running = [job for job in records if job.is_pending], [job for job in records if job.occupies]
    job = (waiting or running or records)[0]
    # squeue shows an array's waiting tasks as one, with all their reasons. One reason may have a comma and a space.
    reason, *further = re.split(r",(?=[A-Z]\w+(?:,|$))", job.reason) if "[" in job.id else [job.reason]
    explanation = _explain(job._replace(reason=reason), snapshot, slurm)
    if further:
        explanation.remarks.append(f"Some of these tasks wait for another reason: {', '.join(further)}.")
    if len(records) > 1 or "[" in job.id:
        whole = [one for one in find_jobs(job.id.partition("_")[0], snapshot) if one.occupies or one.is_pending]
        runs, tasks = sum(one.occupies for one in whole), sum(len(span) for one in whole for span in one.tasks)
        explanation.remarks.append(f"The tasks of an array start one by one: {runs} running, {tasks - runs} waiting.")
    return explanation


def _of_components(components: Sequence[QueuedJob], snapshot: SchedulerSnapshot, slurm: Slurm) -> Explanation:
    """Explain a heterogeneous job by its first component without room. All start together, on different nodes."""
    taken: set[str] = set()
    explanations = []
    for job in components:
        explanations.append(one := _explain(job, snapshot, slurm, frozenset(taken)))
        taken.update(one.room)
        if not one.room:
            break
    worst = explanations[0] if one.room else one
    worst.remarks.append(f"It is one of {len(components)} components, which start only together.")
    return worst


def _explain(job: QueuedJob, snapshot: SchedulerSnapshot, slurm: Slurm, taken: Collection[str] = ()) -> Explanation:
    if not job.is_pending:
        return reasons.of_started(job, snapshot)
    wants_nodes = job.waits_for_nodes or job.reason == "PartitionNodeLimit"
    if not (wants_nodes or job.reason in ("BadConstraints", "PartitionConfig", "PartitionTimeLimit")):
        return reasons.of_reason(job, snapshot, slurm)
    try:
        request = request_of(job, snapshot)
    except SmedicError as error:
        remark = f"smedic cannot read what it asks for: {error}."
        return replace(reasons.of_reason(job, snapshot, slurm), remarks=[remark])
    search = Search(snapshot, request, ~Blocker.FAULTS, snapshot.rank(job), taken=taken)
    if found := room.of_excess(job, replace(search, taken=())):
        return replace(found, shape=request.shape)
    if not wants_nodes:
        return reasons.of_reason(job, snapshot, slurm)

    explanation = room.of_room(job, search)
    explanation.shape, explanation.queue = request.shape, _place_in_queue(job, snapshot)
    explanation.start = _start(job, search)
    if explanation.cause is not PendingCause.OTHER and not search.fits():
        room.add_starvation(explanation, search)
        room.add_preemption(explanation, search, slurm)
    return explanation


def _place_in_queue(job: QueuedJob, snapshot: SchedulerSnapshot) -> tuple[int, int] | None:
    if snapshot.hides_jobs:
        return None
    own, rank, leader = set(job.partition.split(",")), snapshot.rank(job), leader_of(job.id)
    others = [job for job in snapshot.queue if leader_of(job.id) != leader and own & set(job.partition.split(","))]
    return 1 + sum(snapshot.rank(other) > rank for other in others), 1 + len(others)


def _start(job: QueuedJob, search: Search) -> Start | None:
    if at := job.planned_start(search.snapshot.at):
        return Start(at, is_planned=True, nodes=job.planned)
    # If it has room now, it waits for something else, whose end is not known.
    if (at := search.earliest()) and at > search.snapshot.at and (placement := search.best(at)):
        return Start(at, is_planned=False, nodes=tuple(placement.nodes))
    return None
