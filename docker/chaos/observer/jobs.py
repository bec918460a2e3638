"""The jobs, from the controller's allocations and their own notes."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ClusterShell.NodeSet import NodeSet

from chaos.observer.records import Log

_ALLOCATION = re.compile(r"(?:Allocate|Started) JobId=(\d+) (?:NodeList=|in \S+ on )(\S+)")


@dataclass(frozen=True)
class Job:
    """One allocation. A job that was requeued has several, and after a crash an id can be given out again."""

    id: str
    nodes: NodeSet
    allocated: float
    start: float | None
    """None if it never came to run."""
    end: float | None
    was_forgotten: bool = False
    """A crash has lost the allocation, so the controller has ended the job when its node registered."""


def read(records: Path, log: Log) -> Iterator[Job]:
    rows = [line.split() for line in (records / "jobs.log").read_text().splitlines()]
    ends = {tuple(key): float(at) for at, word, *key in rows if word == "end"}
    allocations = [(at, found[1], found[2]) for at, text in log if (found := _ALLOCATION.search(text))]
    forgotten = [(at, found[1]) for at, text in log if (found := re.search(r"Registered PENDING JobId=(\d+)", text))]
    unused = set(allocations)
    for at, word, id, nodes, pid in rows:
        if word == "start":
            allocation = max(one for one in allocations if one[1:] == (id, nodes) and one[0] <= float(at))
            unused.discard(allocation)
            until = min((one[0] for one in allocations if one[1] == id and one[0] > allocation[0]), default=math.inf)
            was_forgotten = any(one == id and allocation[0] < seen < until for seen, one in forgotten)
            yield Job(id, NodeSet(nodes), allocation[0], float(at), ends.get((id, nodes, pid)), was_forgotten)
    yield from (Job(id, NodeSet(nodes), at, None, None) for at, id, nodes in sorted(unused))
