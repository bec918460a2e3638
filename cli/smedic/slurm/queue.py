"""Every job, with all that it asks for.

Slurm quotes nothing, so a name or a comment with a line break can pose as a key or a whole record. Both readers here
therefore go by a random mark that only Slurm's own output can have.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from smedic.slurm.fields import duration, hostlist, numbers, timestamp
from smedic.slurm.gres import parse_gres
from smedic.slurm.jobs import FINISHED_OR_WAITING, share_lines
from smedic.slurm.stock import Resources

_NO_LIMIT = 300 * 86400
"""Slurm shows a job with no time limit as ending in a year."""
_COLUMNS = (
    *("JobArrayID", "JobID", "State", "Reason", "Name", "UserName", "Account", "QOS", "Partition", "PriorityLong"),
    *("SubmitTime", "StartTime", "EndTime", "TimeLimit", "NodeList", "SchedNodes", "Dependency"),
    *("NumNodes", "MaxNodes", "NumTasks", "NTPerNode", "cpus-per-task", "MinCpus", "MinMemory", "tres-alloc"),
    *("tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket", "cpus-per-tres", "mem-per-tres", "Sockets"),
    *("OverSubscribe", "Feature", "Reservation", "ReqNodes", "ExcNodes", "ReqSwitch"),
)


class QueuedJob(NamedTuple):
    """One for each of `_COLUMNS`, as text: a queue can have 100,000 jobs, and few are looked at closely."""

    id: str
    """As squeue shows it: `812`, `812_3` or `812_[4-9%2]` in an array, `812+1` in a heterogeneous job."""
    number: str
    state: str
    reason: str = "None"
    name: str = ""
    user: str = ""
    account: str = ""
    qos: str = ""
    partition: str = ""
    """A pending job can have several."""
    priority: str = "0"
    submit_time: str = ""
    start_time: str = ""
    end_time: str = ""
    time_limit: str = ""
    node_list: str = ""
    planned_list: str = ""
    dependency: str = ""
    min_nodes: str = ""
    max_nodes: str = ""
    tasks: str = ""
    tasks_per_node: str = ""
    cpus_per_task: str = ""
    min_cpus: str = ""
    min_memory: str = ""
    tres: str = ""
    """What it has, or while pending what it asks for."""
    per_node: str = ""
    per_job: str = ""
    per_task: str = ""
    per_socket: str = ""
    cpus_per_gres: str = ""
    memory_per_gres: str = ""
    sockets: str = ""
    oversubscribe: str = ""
    features: str = ""
    reservation: str = ""
    required_list: str = ""
    excluded_list: str = ""
    switches: str = ""

    @property
    def is_pending(self) -> bool:
        return self.state == "PENDING"

    @property
    def occupies(self) -> bool:
        return self.state not in FINISHED_OR_WAITING

    @property
    def nodes(self) -> tuple[str, ...]:
        return hostlist(self.node_list)

    @property
    def planned(self) -> tuple[str, ...]:
        """Where backfill means to start it."""
        return hostlist(self.planned_list) if self.is_pending else ()

    @property
    def submitted(self) -> float:
        return timestamp(self.submit_time) or 0

    @property
    def starts(self) -> float | None:
        return timestamp(self.start_time)

    @property
    def limit(self) -> float | None:
        """None until Slurm has chosen among its partitions."""
        return duration(self.time_limit) if self.time_limit[:1].isdigit() or self.time_limit == "UNLIMITED" else None

    def ends(self, now: float) -> float:
        """At the latest. One that is over its time or cleaning up is given a minute."""
        at = timestamp(self.end_time)
        return math.inf if self.state == "SUSPENDED" or at is None or at > now + _NO_LIMIT else max(at, now + 60)


def squeue_format(mark: str) -> str:
    return ",".join(f"{column}:{mark}" for column in _COLUMNS)


def parse_queue(text: str, mark: str) -> list[QueuedJob]:
    *cells, rest = text.split(mark)
    if rest.strip() or len(cells) % len(_COLUMNS):
        raise ValueError("its columns do not add up")
    cells[:: len(_COLUMNS)] = map(str.strip, cells[:: len(_COLUMNS)])
    return [QueuedJob._make(cells[at : at + len(_COLUMNS)]) for at in range(0, len(cells), len(_COLUMNS))]


def parse_shares(text: str, jobs: Sequence[QueuedJob], mark: str) -> dict[str, dict[str, Resources]]:
    """What each job has on each node, by its number, from `scontrol --details show job` with `mark` in every time."""
    # All other free text comes after the times.
    early = {f"={value}" for job in jobs for value in (job.name, job.account) if "\nJobId=" in value}
    for forgery in sorted(early, key=len, reverse=True):
        text = text.replace(forgery, "=")
    running = {job.number for job in jobs if job.occupies}
    shares: dict[str, dict[str, Resources]] = {}
    for record in f"\n{text}".split("\nJobId="):
        if (number := record[: record.find(" ")]) in running:
            shares[number] = shares.get(number, {}) | {
                node: Resources(len(numbers(cpus)), int(memory), parse_gres(gres))
                for nodes, cpus, memory, gres in share_lines(record.partition(f"SubmitTime={mark}")[2])
                for node in hostlist(nodes)
            }
    return shares
