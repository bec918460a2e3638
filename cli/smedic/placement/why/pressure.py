"""What an admin can do for a job that would otherwise wait long: reserve nodes for it, or preempt others."""

import math
from bisect import bisect_left
from dataclasses import replace

from smedic.nodesets import fold
from smedic.placement import sbatch
from smedic.placement.search import Obstacle, Search
from smedic.placement.why.explanation import Advice, Explanation
from smedic.placement.why.jobs import address
from smedic.slurm.fields import as_duration
from smedic.slurm.queue import QueuedJob
from smedic.words import age, count

OVERTAKERS = 3
"""So many make a pattern."""
HOUR = 3600


def add_starvation(explanation: Explanation, search: Search) -> None:
    """A job that backfill starts in a gap delays nobody, so only those that outlast the job's plan count."""
    job, scene = explanation.job, search.scene
    if explanation.room or search.demand.reservation:
        return
    wanted = {stock.node.name for pool in search.pools for stock in pool.nodes if pool.needs.units(stock, stock.total)}

    def has_overtaken(other: QueuedJob) -> bool:
        if int(other.number) < int(job.number) or (other.starts or 0) < job.submitted or wanted.isdisjoint(other.nodes):
            return False
        gpus = sum(scene.share_of(other, name).gpus for name in other.nodes)
        is_smaller = (gpus, len(other.nodes)) < (search.demand.total_gpus, search.demand.node_range[0])
        return is_smaller and (not job.planned or scene.rank(other) > scene.rank(job))

    overtakers = [other.id for other in scene.jobs if other.occupies and has_overtaken(other)]
    first_in_line = search.ignoring(Obstacle.PLANS)
    if len(overtakers) < OVERTAKERS:
        return
    at = first_in_line.earliest()
    if not (placement := first_in_line.best(at) if at else first_in_line.ignoring(Obstacle.JOBS).best()):
        return
    name, length = f"job{job.number}", (at or math.inf) - scene.at + placement.pool.limit + HOUR
    reserve = (
        f"scontrol create reservation ReservationName={name} StartTime=now Duration={as_duration(length)} "
        f"Nodes={fold(placement.nodes)} Users={sbatch.quoted(job.user)} Flags=IGNORE_JOBS,PURGE_COMP"
    )
    explanation.overtaken_by = overtakers
    explanation.remarks.append(
        f"It is starving: in the {age(scene.at - job.submitted)} that it has waited, "
        f"{len(overtakers)} smaller jobs that came later have started on its nodes."
    )
    commands = reserve, f"scontrol update JobId={address(job)} ReservationName={name}"
    explanation.advice.append(Advice("admin", "Keep nodes for it as they free up", commands))


def add_preemption(explanation: Explanation, search: Search) -> None:
    scene, rank = search.scene, search.scene.rank(explanation.job)
    if explanation.room or scene.config.text("PreemptType") in ("", "preempt/none"):
        return
    by_qos = "qos" in scene.config.text("PreemptType")

    def is_lower(job: QueuedJob) -> bool:
        partition = scene.partitions.get(job.partition)
        return (
            job.state == "RUNNING"
            and scene.rank(job)[:2] < rank[:2]
            and bool(partition and (by_qos or partition.may_be_preempted))
        )

    # The lowest go first, and of those the youngest, which lose least.
    lower = sorted(filter(is_lower, scene.jobs), key=lambda job: (scene.rank(job)[:2], -(job.starts or 0)))
    clear = search.ignoring(Obstacle.PLANS)
    if clear.fits():
        return

    def without(jobs: list[QueuedJob]) -> Search:
        return replace(clear, preempted={job.number for job in jobs})

    enough = lower[: bisect_left(range(len(lower) + 1), True, key=lambda n: without(lower[:n]).fits())]
    if not (placement := without(enough).best()):
        return
    nodes = set(placement.nodes)
    explanation.preemptable = victims = [job.id for job in enough if not nodes.isdisjoint(job.nodes)]
    text = f"Preempting {count(len(victims), 'job')} of lower priority would make room on {fold(nodes)}"
    explanation.advice.append(Advice("admin", text, (f"scontrol requeue {','.join(victims)}",)))
