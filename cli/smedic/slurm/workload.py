"""What checks may know about the jobs on a node."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from smedic.slurm.job_details import Details
from smedic.slurm.jobs import Job


@dataclass(frozen=True)
class Idle:
    """Slurm had no job on the node when it was asked. A check gets this for no other node."""

    since: float
    """For so many seconds it had had none."""
    asked: float
    """And that was at most so many seconds before the probes ended."""


@dataclass(frozen=True)
class Allocation:
    job: str
    cpus: frozenset[int]
    """By Slurm's own numbers, which count socket by socket."""
    gpus: frozenset[int]


class Allocations(tuple[Allocation, ...]):
    """The running jobs that have only a part of a node."""


def allocations_of(jobs: Sequence[Job], details: Mapping[str, Details]) -> dict[str, Allocations]:
    """By node."""
    found = defaultdict(list)
    for job in jobs:
        if job.state == "RUNNING" and (record := details.get(job.number)):
            cpus = record.cpus
            for name, share in record.gpus.items():
                found[name].append(Allocation(job.number, cpus[name], share.indices))
    return {name: Allocations(allocations) for name, allocations in found.items()}
