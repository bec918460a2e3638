"""What checks may know about the jobs on a node."""

import re
from collections import defaultdict
from dataclasses import dataclass

from smedic.slurm.fields import numbers
from smedic.slurm.jobs import shares_in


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


def parse_allocations(text: str) -> dict[str, Allocations]:
    """`scontrol --details show job`, by node."""
    found = defaultdict(list)
    _, *parts = re.split(r"^JobId=(\d+) ", text, flags=re.MULTILINE)
    for job, record in zip(parts[::2], parts[1::2], strict=True):
        if "\n   JobState=RUNNING " in record:
            for name, cpus, share in shares_in(record):
                found[name].append(Allocation(job, numbers(cpus), share.indices))
    return {name: Allocations(allocations) for name, allocations in found.items()}
