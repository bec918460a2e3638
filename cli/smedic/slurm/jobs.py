"""`squeue`, asked only for fields in which a user can write nothing."""

from dataclasses import dataclass

from smedic.slurm.fields import hostlist, timestamp

FORMAT = "%i|%A|%T|%e|%N"
_FINISHED_OR_WAITING = {
    *("PENDING", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE"),
    *("OUT_OF_MEMORY", "REVOKED", "SPECIAL_EXIT", "REQUEUE_HOLD", "RESV_DEL_HOLD"),
}


@dataclass(frozen=True)
class Job:
    id: str
    """As squeue shows it: `812`, `812_3` in an array, `812+1` in a heterogeneous job."""
    number: str
    state: str
    ends: float | None
    nodes: tuple[str, ...]

    def has_id(self, text: str) -> bool:
        return text in (self.id, self.number, self.id.partition("_")[0].partition("+")[0])


def parse_jobs(text: str) -> tuple[Job, ...]:
    """The jobs that occupy nodes. Suspended, configuring and completing ones do, and so does any state new to us."""
    rows = (line.strip().split("|") for line in text.splitlines() if line.strip())
    return tuple(
        Job(job, number, state, timestamp(ends), hostlist(nodes))
        for job, number, state, ends, nodes in rows
        if state not in _FINISHED_OR_WAITING
    )
