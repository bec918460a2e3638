"""Parses `squeue`: a `Job` for each job that occupies nodes, and a `QueuedJob` with more columns for every job."""

import math
import shlex
from dataclasses import dataclass
from typing import NamedTuple

from smedic.slurm.fields import duration, hostlist, marked_rows, rows, task_ranges, timestamp
from smedic.slurm.reservations import is_nettests
from smedic.util.words import span

FORMAT = "JobArrayID:|,JobID:|,State:|,EndTime:|,UserName:|,Requeue:|,BatchFlag:|,NodeList:|,Reservation:"
NO_LIMIT = 300 * 86400
"""Slurm shows a job with no time limit as ending in a year."""
FINISHED_OR_WAITING = {
    *("PENDING", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE"),
    *("OUT_OF_MEMORY", "REVOKED", "SPECIAL_EXIT", "REQUEUE_HOLD", "RESV_DEL_HOLD"),
}
_WAITS_FOR_NODES = (
    *("None", "Priority", "Resources", "ReqNodeNotAvail", "Nodes required", "NodeDown", "Constraints"),
    # From 26.05 on, a topology's own reason stands in for Resources.
    *("No suitable topology unit", "Insufficient resources in topology unit", "Required nodes do not fit topology"),
    *("Required nodes lack available resources", "Weight-based selection", "Exceeded maximum node limit during topo"),
    "No available nodes in topology",
)
QUEUE_COLUMNS = (
    *("JobArrayID", "JobID", "State", "Reason", "Name", "UserName", "Account", "QOS", "Partition", "PriorityLong"),
    *("SubmitTime", "StartTime", "EndTime", "TimeLimit", "NodeList", "SchedNodes", "Dependency"),
    *("tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket", "cpus-per-tres", "mem-per-tres"),
    *("ReqSwitch", "Reservation", "OverSubscribe", "EligibleTime", "Requeue", "BatchFlag", "ReqNodes"),
)


@dataclass(frozen=True)
class Job:
    """A job that occupies nodes. squeue is asked only for fields that a user cannot write in."""

    id: str
    """As squeue shows it: `812`, `812_3` in an array, `812+1` in a heterogeneous job."""
    number: str
    state: str
    ends: float | None
    nodes: tuple[str, ...]
    user: str = ""
    may_requeue: bool = True
    is_batch: bool = True
    reservation: str = ""

    @property
    def is_nettest(self) -> bool:
        return is_nettests(self.reservation)

    def outlook(self, now: float) -> str:
        if self.state != "RUNNING":
            return f"is {self.state.lower()}"
        left = None if self.ends is None else self.ends - now
        return "has no time limit" if left is None or left > NO_LIMIT else f"ends in {span(max(left, 1))}"

    @property
    def why_no_requeue(self) -> str | None:
        if not self.is_batch:
            return "it is no batch job"
        return None if self.may_requeue else "it is set not to be requeued"

    def has_id(self, text: str) -> bool:
        return text in (self.id, self.number, leader_of(self.id.partition("_")[0]))


def leader_of(id: str) -> str:
    """The id that the components of a heterogeneous job share: `812` for `812+1`."""
    return id.partition("+")[0]


def parse_jobs(text: str) -> tuple[Job, ...]:
    """Parse the jobs that occupy nodes. Suspended, configuring and completing ones do, as does any unknown state."""
    return tuple(
        Job(job, number, state, timestamp(ends), hostlist(nodes), user, requeue != "0", batch != "0", "|".join(rest))
        for job, number, state, ends, user, requeue, batch, nodes, *rest in rows(text)
        if state not in FINISHED_OR_WAITING
    )


@dataclass(frozen=True)
class Share:
    """A job's GPUs on one node."""

    count: int
    indices: frozenset[int] = frozenset()


class QueuedJob(NamedTuple):
    """A line of squeue. Its fields stay text, since a queue can have 100,000 jobs and few are looked at closely."""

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
    per_node: str = ""
    per_job: str = ""
    per_task: str = ""
    per_socket: str = ""
    cpus_per_gres: str = ""
    memory_per_gres: str = ""
    switches: str = ""
    reservation_name: str = ""
    oversubscribe: str = ""
    eligible_time: str = ""
    requeue: str = "1"
    batch: str = "1"
    required_list: str = ""

    @property
    def is_pending(self) -> bool:
        return self.state == "PENDING"

    @property
    def waits_for_nodes(self) -> bool:
        return self.reason.startswith(_WAITS_FOR_NODES)

    @property
    def occupies(self) -> bool:
        return self.state not in FINISHED_OR_WAITING

    @property
    def nodes(self) -> tuple[str, ...]:
        return hostlist(self.node_list)

    @property
    def planned(self) -> tuple[str, ...]:
        """The nodes on which backfill plans to start it."""
        return hostlist(self.planned_list) if self.is_pending else ()

    @property
    def required(self) -> tuple[str, ...]:
        """The nodes of its `--nodelist`."""
        return hostlist(self.required_list)

    @property
    def is_held(self) -> bool:
        """Whether it waits for a person."""
        return self.priority == "0" or self.reason == "DependencyNeverSatisfied"

    @property
    def submitted(self) -> float:
        return timestamp(self.submit_time) or 0

    @property
    def eligible(self) -> float:
        """The time since which neither a hold nor a dependency has kept it back."""
        return timestamp(self.eligible_time) or self.submitted

    @property
    def starts(self) -> float | None:
        return timestamp(self.start_time)

    def planned_start(self, now: float) -> float | None:
        """Slurm's planned start. None if it waits for jobs with no time limit, where the plan means nothing."""
        return at if (at := self.starts) and at < now + NO_LIMIT else None

    @property
    def reservation(self) -> str | None:
        return None if self.reservation_name in ("", "(null)") else self.reservation_name

    @property
    def is_nettest(self) -> bool:
        return is_nettests(self.reservation_name)

    @property
    def may_requeue(self) -> bool:
        return "0" not in (self.requeue, self.batch)

    @property
    def tasks(self) -> list[range]:
        """The tasks, if it is an array."""
        return task_ranges(self.id.partition("_")[2])

    @property
    def address(self) -> str:
        """Its id for scontrol and a shell: no throttle, no step, and not the bare id, which has running tasks too."""
        if "[" not in self.id:
            return self.id
        spans = (f"{s[0]}-{s[-1]}" if s.step == 1 and len(s) > 1 else ",".join(map(str, s)) for s in self.tasks)
        return shlex.quote(f"{self.id.partition('_')[0]}_[{','.join(spans)}]")

    @property
    def leader_address(self) -> str:
        """The id for a release or a requeue, which must cover all components of a heterogeneous job."""
        return leader_of(self.address)

    @property
    def limit(self) -> float | None:
        """Its time limit in seconds. None until Slurm has chosen among its partitions."""
        return duration(self.time_limit) if self.time_limit[:1].isdigit() or self.time_limit == "UNLIMITED" else None

    def ends(self, now: float) -> float:
        """When it ends at the latest. A job that is over its time or cleaning up is given another minute."""
        at = timestamp(self.end_time)
        return math.inf if self.state == "SUSPENDED" or at is None or at > now + NO_LIMIT else max(at, now + 60)


def parse_queue(text: str, mark: str) -> list[QueuedJob]:
    return list(map(QueuedJob._make, marked_rows(text, mark, len(QUEUE_COLUMNS))))
