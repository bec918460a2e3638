"""Parses Slurm's past: jobs from `sacct`, recent jobs from `squeue`, and node events from `sacctmgr`.

No field that a user can write in is asked for, since a job's name may hold `|` and line breaks.
"""

import re
from dataclasses import dataclass

from smedic.slurm.fields import hostlist, rows, task_ranges, timestamp, whole
from smedic.slurm.reservations import NETTEST_JOB

SACCT_FORMAT = "JobID,JobIDRaw,State,ExitCode,Start,End,User,Partition,AllocTRES,NodeList"
SQUEUE_FORMAT = (
    "JobArrayID:|,JobID:|,State:|,exit_code:|,StartTime:|,EndTime:|,UserName:|,Partition:|,tres-alloc:|,NodeList:"
)
EVENT_FORMAT = "NodeName,TimeStart,TimeEnd,State,Reason"
NODE_FAILURES = ("NODE_FAIL", "BOOT_FAIL")
FAILURES = ("FAILED", *NODE_FAILURES)

_EVENT = re.compile(r"^([^|\s]+)\|(\d{4}-[\d:T-]+)\|([^|\s]*)\|([^|\s]*)\|(.*)", re.MULTILINE)
_UNDER_WAY = ("RUNNING", "SUSPENDED", "CONFIGURING", "STOPPED")


@dataclass(frozen=True)
class JobRun:
    """One run of a job on its nodes. A job that was requeued has several."""

    id: str
    """`812`, `812_3` in an array, `812+1` in a heterogeneous job."""
    number: str
    state: str
    start: float | None
    """None if it never had nodes."""
    end: float | None
    nodes: tuple[str, ...]
    user: str = ""
    partition: str = ""
    exit_code: int = 0
    signal: int = 0
    gpus: int | None = None
    """The total on all nodes. Slurm reports it only where `AccountingStorageTRES` has `gres/gpu` or their type."""
    failed_node: str | None = None

    def has_id(self, text: str) -> bool:
        return text in (self.id, self.number, re.split("[_+]", self.id)[0]) or self._has_task(text)

    def _has_task(self, text: str) -> bool:
        """Whether the record covers this array task. Tasks that have not started share one: `812_[3,5-9:2%4]`."""
        (array, _, tasks), (wanted, _, task) = self.id.partition("_["), text.partition("_")
        return array == wanted and task.isdecimal() and any(int(task) in span for span in task_ranges(tasks))


@dataclass(frozen=True)
class Absence:
    """A period in which a node had one state and one reason. A node that still has a job is not yet `DRAIN` here."""

    node: str
    start: float
    end: float | None
    state: str
    """With sinfo's marks, such as `DOWN*`."""
    reason: str


def parse_runs(text: str) -> list[JobRun]:
    return [_run(*row) for row in rows(text)]


def nettests_among(text: str) -> set[str]:
    """Parse jobs' numbers and their `AdminComment`, and return those that bear a network test's mark.

    That takes a query of its own, since a site may put any text there. Slurm can forget a job's reservation.
    """
    return set(re.findall(rf"^(\d+)\|{NETTEST_JOB} *$", text, re.MULTILINE))


def _run(*fields: str) -> JobRun:
    job, number, state, status, start, end, user, partition, tres, nodes, *failed_node = fields
    state = state.partition(" ")[0]  # CANCELLED by 1000
    # For a job that waits or runs, squeue's times are forecasts.
    names = () if state == "PENDING" or nodes == "None assigned" else hostlist(nodes)
    began = timestamp(start) if names else None
    ended = None if began is None or state in _UNDER_WAY else timestamp(end)
    return JobRun(
        *(job, number, state, began, ended, names, user, partition),
        *_exit_status(status),
        _gpus(tres),
        "".join(failed_node) or None,
    )


def _gpus(tres: str) -> int | None:
    """Count the GPUs in a TRES list. `gres/gpu` is the total, but a site may track only types: `gres/gpu:h100=4`."""
    counts = {kind: int(number) for kind, number in re.findall(r"(?:^|,)gres/gpu(:[^=,]+)?=(\d+)", tres)}
    return counts.get("", sum(counts.values())) if counts else None


def _exit_status(text: str) -> tuple[int, int]:
    """Parse `code:signal`, or the status from wait(2) that 22.05's squeue prints."""
    code, colon, signal = text.partition(":")
    status = int(code or 0)
    return (status, int(signal)) if colon else (status >> 8 & 0xFF, status & 0x7F)


def parse_absences(text: str) -> list[Absence]:
    """Parse `sacctmgr show event`. A reason is cut at its first line break."""
    return [
        Absence(node, began, timestamp(end), state, reason)
        for node, start, end, state, reason in _EVENT.findall(whole(text))
        if (began := timestamp(start)) is not None
    ]
