"""The errors of NCCL, PyTorch and srun in a job's output, and the lines that say where its ranks run.

A user can write anything there. So every name in the result is only a claim, and every line is only text to show.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum

LONGEST_LINE = 1000
PLACES = "Init COMPLETE|OOB |^([ 0-9]*: )?# +Rank "
"""A pattern for `grep -E`. It finds the lines that say where ranks run, which come at the start of the output."""


class Symptom(StrEnum):
    NODE_FAILED = "node-failed"
    ADAPTER_EVENT = "adapter-event"
    PEER_LOST = "peer-lost"
    """A transfer to the peer failed. A dead link, a bad route and a peer that was killed all look the same."""
    PEER_CLOSED = "peer-closed"
    NEVER_JOINED = "never-joined"
    TIMED_OUT = "timed-out"
    """The rank has waited for others."""
    WORK_COUNT = "work-count"
    NCCL_ERROR = "nccl-error"
    """The rank has noticed an error, which may be another's."""
    EXCEPTION = "exception"
    TASK_ENDED = "task-ended"


@dataclass(frozen=True)
class OutputError:
    symptom: Symptom
    line: str
    host: str | None = None
    rank: int | None = None
    """In the whole job."""
    task: int | None = None
    """The label of `srun -l`."""
    peer: str | None = None
    """An address or a name."""
    adapter: str | None = None
    """That of `host`."""
    work: int | None = None
    """The number of the collective that timed out, or else of the last that the rank has enqueued."""
    group: str | None = None
    """PyTorch's process group."""


@dataclass(frozen=True)
class JobOutput:
    errors: list[OutputError] = field(default_factory=list)
    places: dict[int, tuple[str, int | None]] = field(default_factory=dict)
    """The host of each rank, and its GPU's number in NVML."""
    size: int | None = None
    """The number of ranks."""
    addresses: dict[str, str] = field(default_factory=dict)
    """The host that has each address."""


_N, _NAME = r"\d{1,9}", r"[\w.-]{1,64}"
_ADDRESS = r"[\w.:%-]{1,64}"
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
_LABEL = re.compile(rf" {{0,9}}({_N}): ")
_GLOBAL_RANK = re.compile(rf"\[rank({_N})\]:")
_OWN_RANK = re.compile(rf"\[Rank ({_N})\]")
_GROUP = re.compile(rf"\[PG (?:ID \d+ PG GUID )?({_N})[^\]]{{0,80}} Rank \d+\]")
_NCCL = re.compile(rf"(?<![\w.-])({_NAME}):{_N}:{_N} \[-?\d+\] ")
_ADAPTER = re.compile(rf" hca ({_NAME})")
_INIT = re.compile(rf" rank ({_N}) n[rR]anks ({_N}) cudaDev \d+ (?:nvmlDev (\d{{1,3}}) )?.*Init COMPLETE")
_DEVICE = re.compile(rf"# +Rank +({_N}) (?:Group +\d+ )?Pid +\d+ on +({_NAME}) device")
_OOB = re.compile(rf"OOB [\w.-]+:({_ADDRESS})<")
_ROOT_CAUSE = re.compile(rf"Root Cause \(first observed failure\):[\s\S]{{0,200}}?host +: ({_NAME})\n.*rank +: ({_N})")
_LATE = re.compile(r"\[([\d, ]{1,500})\] finished collective #\d+, but didn't join")
# The first that matches counts.
_SYMPTOMS = {
    Symptom.NODE_FAILED: rf"srun: error: Node failure on (?P<host>{_NAME})",
    Symptom.TASK_ENDED: rf"srun: error: (?P<host>{_NAME}): tasks? [\d,-]+: (?!Terminated)",
    # Other events, such as a port that has come up, are no errors.
    Symptom.ADAPTER_EVENT: rf"NET/\w+ ?: (?P<adapter>{_NAME}):\d+ .{{0,10}}async .*event.*(?i:error|fatal|\berr\b)"
    rf"|NET/\w+ ?: (?P<device>{_NAME}):\d+ .{{0,10}}async fatal event",
    # Status 5 is the flush that follows another error.
    Symptom.PEER_LOST: rf"Got completion (?:from peer (?P<peer>{_ADDRESS})<\d+> )?with (?:error |status=)"
    r"(?!5\b|\w+\(5\))",
    Symptom.PEER_CLOSED: rf"Connection closed by remote peer (?P<peer>{_ADDRESS})",
    Symptom.TIMED_OUT: r"Watchdog caught collective operation timeout: WorkNCCL\((?:SeqNum=(?P<work>\d{1,20}))?"
    r"|Error: .{0,200}(?:Timed out waiting \d+ms|Socket Timeout|failed to pass monitoredBarrier)|DistStoreError",
    Symptom.WORK_COUNT: r"[Ll]ast enqueued (?:NCCL )?work: (?P<work>\d{1,20})",
    Symptom.NCCL_ERROR: rf"(?<![\w.-])(?P<host>{_NAME}): Test (?:NCCL failure|timeout)|Dist(?:Backend|Network)Error"
    r"|NCCL error|nccl(?:System|Remote|Internal|UnhandledCuda)Error|NCCL communicator was aborted"
    r"|Connection (?:reset|closed) by",
    Symptom.EXCEPTION: rf"\[rank\d+\]: ?[\w.]{{0,80}}(?:Error|Exception): |CUDA error: |NCCL WARN Cuda failure"
    rf"|(?<![\w.-])(?P<host>{_NAME}): Test CUDA failure",
}
_PATTERNS = {symptom: re.compile(pattern) for symptom, pattern in _SYMPTOMS.items()}
_TELLING = re.compile(r"rror|xception|NCCL|[Ww]atchdog|enqueued|collective|Test |Connection|Rank ")


def parse(text: str) -> JobOutput:
    lines = [_COLOUR.sub("", line[:LONGEST_LINE]) for line in re.split(r"[\r\n]", text)]
    errors: list[OutputError] = []
    addresses = {}
    places: dict[int | None, dict[int, tuple[str, int | None]]] = {}
    for line in filter(_TELLING.search, lines):
        host = found[1] if (found := _NCCL.search(line)) else None
        if host and (found := _INIT.search(line)):
            place = host, int(found[3]) if found[3] else None
            # A later communicator of the same size may order the ranks otherwise.
            places.setdefault(int(found[2]), {}).setdefault(int(found[1]), place)
        elif found := _DEVICE.search(line):
            places.setdefault(None, {})[int(found[1])] = found[2], None
        elif host and (found := _OOB.search(line)):
            addresses[found[1]] = host
        else:
            errors += _errors_in(line, host)
    if cause := _ROOT_CAUSE.search("\n".join(lines)):
        summary = f"Root Cause (first observed failure): host {cause[1]}, rank {cause[2]}"
        errors.append(OutputError(Symptom.TASK_ENDED, summary, cause[1], int(cause[2])))
    size = max(filter(None, places), default=None)
    return JobOutput(errors, places.get(size, {}), size, addresses)


def _errors_in(line: str, host: str | None) -> Iterator[OutputError]:
    if late := _LATE.search(line):
        ranks = (rank for rank in re.findall(r"\d+", late[1]) if len(rank) < 10)
        yield from (OutputError(Symptom.NEVER_JOINED, line, rank=int(rank)) for rank in ranks)
        return
    for symptom, pattern in _PATTERNS.items():
        if found := pattern.search(line):
            values = found.groupdict()
            adapter = values.get("adapter") or values.get("device") or _first(_ADAPTER, line)
            error = OutputError(symptom, line, values.get("host") or host, peer=values.get("peer"), adapter=adapter)
            # Versions that print no global rank print only that within the group, which is mostly the default one.
            rank, label = _first(_GLOBAL_RANK, line) or _first(_OWN_RANK, line), _LABEL.match(line)
            numbers = _number(rank), _number(label[1] if label else None), _number(values.get("work"))
            yield replace(error, rank=numbers[0], task=numbers[1], work=numbers[2], group=_first(_GROUP, line))
            return


def _first(pattern: re.Pattern[str], line: str) -> str | None:
    return found[1] if (found := pattern.search(line)) else None


def _number(digits: str | None) -> int | None:
    return None if digits is None else int(digits)
