"""Collects what happened on the nodes of a run.

Of two equal Xids on one GPU between two sweeps, the history has only the last.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from fnmatch import fnmatchcase

from smedic.model.findings import NO_ANSWER, TIMED_OUT, unknown
from smedic.model.labels import ABOUT_GPUS, CONTAINED_XID, FATAL_TO_JOBS, GPU_CHECK, XID_CHECK
from smedic.model.records import Event, EventKind, NewState
from smedic.slurm.accounting import Absence, JobRun
from smedic.slurm.jobs import Share
from smedic.slurm.nodes import Node

SLACK = 2
"""Slurm's times are whole seconds."""
LAG = 15
"""A sweep dates log lines back from the time at which it ends, which can make them this many seconds too late."""
BOOT_SLACK = 30
"""A node's clock may put its boot this many seconds too late."""
AFTER_RUN = 1800
"""Evidence counts for this many seconds after a run, because a fault shows only in the next sweep."""
STALE = 86400
"""A line that was logged this many seconds before a run says nothing about it."""

HANG = unknown(TIMED_OUT, "nvidia-smi hangs").of(GPU_CHECK)


class EvidenceKind(Enum):
    FAULT = auto()
    """A fatal fault, at the time at which it happened."""
    FOUND = auto()
    """A fatal fault, at the time at which a sweep found it."""
    DOWN = auto()
    """Slurm lost the node, or set it DOWN."""
    SILENCE = auto()
    """The node did not answer, or its driver did not."""
    APPLICATION = auto()
    OTHER = auto()


@dataclass(frozen=True)
class JobEvidence:
    """Something that happened on one of a run's nodes."""

    at: float
    node: str
    source: str
    """`log`, `sweep` or `slurm`."""
    kind: EvidenceKind
    text: str
    gpu: int | None = None
    serial: str | None = None
    check: str | None = None
    code: str | None = None


@dataclass(frozen=True)
class JobHistory:
    """All that is known about the nodes of a job."""

    now: float
    nodes: Mapping[str, Node]
    events: Mapping[str, Sequence[Event]] = field(default_factory=dict)
    """The events of each node, the oldest first."""
    absences: Sequence[Absence] = ()
    others: Sequence[JobRun] = ()
    """Other jobs that may have shared a node with it."""
    shares: Mapping[str, Mapping[str, Share]] = field(default_factory=dict)
    """The GPUs of each running job, by job and node. Slurm forgets them as soon as a job ends."""
    unread: Mapping[str, str] = field(default_factory=dict)
    """The nodes whose kernel log could not be read, each with the reason."""
    silent: Mapping[str, str] = field(default_factory=dict)
    """The nodes that do not answer now although others do, each with the error."""


def evidence_for(run: JobRun, history: JobHistory) -> list[JobEvidence]:
    if run.start is None:
        return []
    start, end = run.start, run.end or history.now
    items: list[JobEvidence] = []
    for name in run.nodes:
        events = history.events.get(name, ())
        during = (event for event in events if start <= event.at <= end + AFTER_RUN and not _repeats_the_log(event))
        before = _unrepaired(events, start, end, history.nodes.get(name))
        recorded = list(filter(None, map(_from_event, [*before, *during])))
        for item in recorded:
            items.append(replace(item, kind=EvidenceKind.OTHER) if _is_dated_by_the_log(item, recorded) else item)
        items += (item for item in _from_slurm(name, run, history) if start <= item.at <= end + AFTER_RUN)
        if name in history.silent and history.now <= end + AFTER_RUN:
            text = f"does not answer: {history.silent[name]}"
            items.append(JobEvidence(history.now, name, "sweep", EvidenceKind.SILENCE, text))
    return sorted(items, key=lambda item: item.at)


def is_about_a_gpu(item: JobEvidence) -> bool:
    return item.gpu is not None or item.check in ABOUT_GPUS


def _is_dated_by_the_log(item: JobEvidence, others: Sequence[JobEvidence]) -> bool:
    """Whether a sweep found a GPU fault that the kernel log already has, with the real time."""
    faults = (other for other in others if other.kind is EvidenceKind.FAULT and 0 <= item.at - other.at <= AFTER_RUN)
    is_gpu_fault = item.kind is EvidenceKind.FOUND and is_about_a_gpu(item)
    return is_gpu_fault and any(item.gpu in (None, fault.gpu) for fault in faults)


def _repeats_the_log(event: Event) -> bool:
    return event.check == XID_CHECK and event.kind in (EventKind.FAIL, EventKind.WARN)


def _from_event(event: Event) -> JobEvidence | None:
    label, source, kind, text = event.label, "sweep", EvidenceKind.OTHER, event.text
    match event.kind:
        case EventKind.LOG_FAULT:
            source, kind = "log", EvidenceKind.FAULT
        case EventKind.LOG_WARNING:
            source, kind = "log", EvidenceKind.FAULT if label == CONTAINED_XID else EvidenceKind.OTHER
        case EventKind.LOG_APP:
            source, kind = "log", EvidenceKind.APPLICATION
        case EventKind.FAIL if any(fnmatchcase(label, pattern) for pattern in FATAL_TO_JOBS):
            kind = EvidenceKind.FOUND
        case EventKind.UNKNOWN if label in NO_ANSWER:
            kind, text = EvidenceKind.SILENCE, f"did not answer: {text}"
        case EventKind.UNKNOWN if label == HANG.label:
            kind = EvidenceKind.SILENCE
        case EventKind.HELD if event.state is NewState.DOWN:
            source, kind = "slurm", EvidenceKind.DOWN
        case EventKind.HELD:
            source = "slurm"
        case EventKind.DRAIN:
            source, text = "slurm", f'drained by {event.who}, "{text}"'
        case EventKind.FAIL | EventKind.WARN:
            pass
        case _:
            return None
    return JobEvidence(event.at, event.node, source, kind, text, event.gpu, event.serial, event.check, event.code)


def _unrepaired(events: Sequence[Event], start: float, end: float, node: Node | None) -> list[Event]:
    """The faults that a node already had when the run started on it."""
    open_faults: dict[tuple[str, int | None], Event] = {}
    booted = node.booted if node and node.booted and node.booted <= start + BOOT_SLACK else 0
    earliest = {EventKind.FAIL: booted, EventKind.LOG_FAULT: max(booted, start - STALE)}
    for event in (event for event in events if event.at <= end):
        key = event.label, event.gpu
        if event.kind in (EventKind.RESUME, EventKind.RELEASED):
            open_faults.clear()
        elif event.kind in (EventKind.CLEARED, EventKind.DROPPED):
            open_faults.pop(key, None)
            open_faults.pop((event.label, None), None)  # It may have gained its GPU since it began.
        elif event.kind in earliest and earliest[event.kind] < event.at < start:
            open_faults.setdefault(key, event)
    return list(open_faults.values())


def _from_slurm(name: str, run: JobRun, history: JobHistory) -> Iterator[JobEvidence]:
    held = [event.at for event in history.events.get(name, ()) if event.kind is EventKind.HELD]
    for absence in history.absences:
        is_down = absence.node == name and absence.state.startswith("DOWN")
        if is_down and not any(abs(at - absence.start) <= 1 for at in held):
            yield JobEvidence(absence.start, name, "slurm", EvidenceKind.DOWN, f'set DOWN, "{absence.reason}"')
    if run.failed_node == name and run.end:
        yield JobEvidence(run.end, name, "slurm", EvidenceKind.DOWN, "is the failed node in Slurm's accounting")
    # A boot for the job's own sake does not count: Slurm moves the job's start to after it.
    if (node := history.nodes.get(name)) and node.booted and run.start and node.booted > run.start + BOOT_SLACK:
        yield JobEvidence(node.booted, name, "slurm", EvidenceKind.DOWN, "booted")
