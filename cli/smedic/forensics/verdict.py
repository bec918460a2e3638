"""Decides from the evidence whether a node or the application killed a run. There is no I/O here.

Evidence against a node, where "near the end" means in the job's last 35 minutes:

- An Xid that fails the node, or Xid 94, is likely near the end. It is possible earlier, or up to 10 minutes after.
- A sweep's failure that ends jobs, such as `ib/down`, is likely near the end or up to 10 minutes after. It is possible
  earlier, also from before the job, or up to 30 minutes after.
- A node that was set DOWN, booted, or is Slurm's `FailedNode` is likely during the job. For `NODE_FAIL` it is likely up
  to 10 minutes after, and possible up to 30.
- Silence of SSH or nvidia-smi is possible near the end or up to 10 minutes after. For `NODE_FAIL` it is likely within
  10 minutes of the end.

The application is possible after an early Xid of its own, or if the job failed and all logs were read and are clean.

A running job is judged as if it ended now. `TIMEOUT`, and `COMPLETED` with an Xid near the end, are at most possible. A
preempted or pending job, or one that met its deadline, blames nothing. The id of an array or a heterogeneous job stands
for all its parts.

An Xid after the end belongs to the next job, and other GPU faults after that job's start are at most possible. On a
shared node another job's GPU is not blamed, and a GPU whose job is unclear is at most possible. Slurm forgets an ended
job's GPUs, so they are inferred from the running jobs and the job's GPU count.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from signal import Signals

from smedic.forensics.evidence import LAG, SLACK, EvidenceKind, JobEvidence, JobHistory, evidence_for, is_about_a_gpu
from smedic.slurm.accounting import NODE_FAILURES, JobRun
from smedic.util.nodesets import fold
from smedic.util.words import age

TIME_TO_FAIL = 35 * 60
"""How long a job may outlive a fault. Its other ranks wait in a collective, by default for up to 30 minutes."""
NEXT_SWEEP = 10 * 60
"""A fault that a sweep finds more than this many seconds after a job's end may have come with the next job."""

_NEVER_A_FAULT = ("PREEMPTED", "DEADLINE")
_SELF_EXPLAINING = ("COMPLETED", "TIMEOUT", "OUT_OF_MEMORY")
"""A fault may still be the cause of these: a script can swallow an error, and a hung job runs into its limit."""
_OUTCOMES = {
    "COMPLETED": "completed",
    "CANCELLED": "was cancelled",
    "REQUEUED": "was requeued",
    "PREEMPTED": "was preempted",
    "TIMEOUT": "reached its time limit",
    "DEADLINE": "reached its deadline",
    "OUT_OF_MEMORY": "ran out of memory",
    "NODE_FAIL": "was ended by Slurm for a node failure",
    "BOOT_FAIL": "was ended by Slurm for a node that did not boot",
}


class Blame(StrEnum):
    NODE = "node"
    APPLICATION = "application"
    NONE = "none"


class Confidence(StrEnum):
    LIKELY = "likely"
    POSSIBLE = "possible"

    @property
    def adverb(self) -> str:
        return "Probably" if self is Confidence.LIKELY else "Possibly"


@dataclass(frozen=True)
class WeighedEvidence:
    item: JobEvidence
    blame: Blame = Blame.NONE
    confidence: Confidence | None = None
    remark: str | None = None


@dataclass(frozen=True)
class JobVerdict:
    run: JobRun
    blame: Blame
    confidence: Confidence | None
    message: str
    evidence: tuple[WeighedEvidence, ...] = ()
    node: str | None = None
    gpu: int | None = None
    serial: str | None = None


def judge(run: JobRun, history: JobHistory) -> JobVerdict:
    if run.start is None:
        return JobVerdict(run, Blame.NONE, None, f"It {outcome(run)}, and no run of it is on record.")
    evidence = tuple(_weigh(item, run, history) for item in evidence_for(run, history))

    def pointing_at(blame: Blame, confidence: Confidence) -> list[WeighedEvidence]:
        return [one for one in evidence if (one.blame, one.confidence) == (blame, confidence)]

    # Broken hardware makes applications fail too, so a fault comes before an application's error of the same weight.
    for confidence in Confidence:
        if faults := pointing_at(Blame.NODE, confidence):
            return replace(_blame_a_node(run, faults, history), evidence=evidence)
        if run.state == "OUT_OF_MEMORY":
            break
        if run.state not in NODE_FAILURES and (errors := pointing_at(Blame.APPLICATION, confidence)):
            message = f"{confidence.adverb} the application. {_sentence(errors[0], run, history)}"
            return JobVerdict(run, Blame.APPLICATION, confidence, message, evidence)
    return replace(_by_outcome(run, history), evidence=evidence)


def _weigh(item: JobEvidence, run: JobRun, history: JobHistory) -> WeighedEvidence:
    if item.kind is EvidenceKind.OTHER or run.state in _NEVER_A_FAULT:
        return WeighedEvidence(item)
    next_job = "another job had the node by then" if _is_under_the_next_job(item, run, history) else ""
    if (own := _concerns(item, run, history)) is False:
        return WeighedEvidence(item, remark=next_job or "not this job's GPU")
    if not (confidence := _by_its_time(item, run, history.now)):
        return WeighedEvidence(item)
    blame = Blame.APPLICATION if item.kind is EvidenceKind.APPLICATION else Blame.NODE
    if own is None:
        return WeighedEvidence(item, blame, Confidence.POSSIBLE, next_job or "the GPU may have been another job's")
    return WeighedEvidence(item, blame, Confidence.POSSIBLE if run.state in _SELF_EXPLAINING else confidence)


def depends_on_others(item: JobEvidence, run: JobRun, history: JobHistory) -> bool:
    """Whether `_concerns` needs to know the other jobs on the node."""
    return is_about_a_gpu(item) and (_is_late(item, run) or (item.gpu is not None and not _has_all_gpus(run, history)))


def _concerns(item: JobEvidence, run: JobRun, history: JobHistory) -> bool | None:
    """Whether the evidence is about this job. None if it shared the node, and nothing shows whose GPU it was."""
    if is_about_a_gpu(item) and run.gpus == 0:
        return False
    if not depends_on_others(item, run, history):
        return True
    if (own := _has_the_gpu(run, item, history)) is not None:
        return own
    if _is_under_the_next_job(item, run, history):
        return None if item.source == "sweep" or item.at <= (run.end or 0) + LAG else False
    if item.gpu is None or _has_all_gpus(run, history):
        return True
    at = min(max(item.at, run.start or 0), run.end or history.now)
    others = _others(item, run, history)
    sharing = (other for other in others if not other.has_id(run.id) and _shared_at(at, other, run))
    theirs = [_has_the_gpu(other, item, history) for other in sharing]
    if any(theirs):
        return False
    return None if None in theirs else True


def _is_under_the_next_job(item: JobEvidence, run: JobRun, history: JobHistory) -> bool:
    starts = (other.start or 0 for other in _others(item, run, history))
    return _is_late(item, run) and any((run.end or 0) <= start <= item.at for start in starts)


def _others(item: JobEvidence, run: JobRun, history: JobHistory) -> list[JobRun]:
    others = (other for other in history.others if item.node in other.nodes and other.gpus != 0)
    return [other for other in others if (other.id, other.start) != (run.id, run.start)]


def _is_late(item: JobEvidence, run: JobRun) -> bool:
    return run.end is not None and item.at > run.end + SLACK


def _has_all_gpus(run: JobRun, history: JobHistory) -> bool:
    return (run.gpus or 0) >= sum(history.nodes[name].gpus for name in run.nodes if name in history.nodes)


def _shared_at(at: float, other: JobRun, run: JobRun) -> bool:
    """Whether the other job shared the node at that time. One that ended in the second this one started did not."""
    start, end = other.start or 0, other.end or float("inf")
    return start <= at <= end + SLACK and end != run.start and start != run.end


def _has_the_gpu(run: JobRun, item: JobEvidence, history: JobHistory) -> bool | None:
    """Whether the run has the GPU, or None if that is not known. Slurm's GPU indices are taken to be nvidia-smi's."""
    share, node = history.shares.get(run.id, {}).get(item.node), history.nodes.get(item.node)
    if run.end or not share or not node or node.mig_instances or (share.count and not share.indices):
        return None
    return item.gpu in share.indices


def _by_its_time(item: JobEvidence, run: JobRun, now: float) -> Confidence | None:
    """How likely the evidence is to be the cause, given its time relative to the run's end."""
    before_the_end = (run.end or now) - item.at
    in_time = before_the_end >= -(LAG if item.source == "log" else SLACK)
    is_close = in_time and before_the_end <= TIME_TO_FAIL
    if run.state == "COMPLETED" and not (item.kind is EvidenceKind.FAULT and -SLACK <= before_the_end <= TIME_TO_FAIL):
        return None
    match item.kind:
        case EvidenceKind.APPLICATION if in_time:
            return Confidence.LIKELY if is_close and run.end else Confidence.POSSIBLE
        case EvidenceKind.DOWN if in_time:
            return Confidence.LIKELY
        case EvidenceKind.DOWN | EvidenceKind.SILENCE if run.state in NODE_FAILURES:
            return Confidence.LIKELY if abs(before_the_end) <= NEXT_SWEEP else Confidence.POSSIBLE
        case EvidenceKind.SILENCE if -NEXT_SWEEP <= before_the_end <= TIME_TO_FAIL:
            return Confidence.POSSIBLE
        case EvidenceKind.FAULT | EvidenceKind.FOUND if item.at < (run.start or 0):
            return Confidence.POSSIBLE
        case EvidenceKind.FAULT | EvidenceKind.FOUND if in_time:
            return Confidence.LIKELY if is_close else Confidence.POSSIBLE
        case EvidenceKind.FOUND:
            return Confidence.LIKELY if -before_the_end <= NEXT_SWEEP else Confidence.POSSIBLE
        case EvidenceKind.FAULT if -before_the_end <= NEXT_SWEEP:
            # The fault may be older than it seems: a log's clock drifts, and a broken GPU goes on logging while
            # smedic reads only the last line of each kind.
            return Confidence.POSSIBLE
    return None


def _blame_a_node(run: JobRun, faults: Sequence[WeighedEvidence], history: JobHistory) -> JobVerdict:
    """Blame the first fault, since one dead GPU makes its peers log errors too."""
    first = min(faults, key=lambda one: (one.item.kind is EvidenceKind.SILENCE, one.item.at))
    first = next((one for one in faults if one.item.node == first.item.node and one.item.gpu is not None), first)
    item, confidence = first.item, first.confidence or Confidence.POSSIBLE
    culprit = item.node if item.gpu is None else f"GPU {item.gpu} of {item.node}"
    if item.serial:
        culprit += f", serial {item.serial}"
    message = f"{confidence.adverb} {culprit}. {_sentence(first, run, history)}"
    if others := {one.item.node for one in faults} - {item.node}:
        message += f" There is evidence against {fold(others)} too, so also check what the nodes share."
    return JobVerdict(run, Blame.NODE, confidence, message, (), item.node, item.gpu, item.serial)


def _sentence(weighed: WeighedEvidence, run: JobRun, history: JobHistory) -> str:
    """Say how the job ended, and how long before or after the evidence."""
    item, start = weighed.item, run.start or 0
    this = "a sweep found this" if item.source == "sweep" else "this"
    if weighed.blame is Blame.APPLICATION:
        this += f" on {item.node}"
    if item.at < start:
        when = f"and had started {age(start - item.at)} after"
    elif run.end is None:
        when = f"{age(history.now - item.at)} after"
    else:
        when = f"{age(abs(run.end - item.at))} {'before' if item.at >= run.end + 1 else 'after'}"
    notes = [item.text, weighed.remark]
    if weighed.blame is Blame.NODE and run.state in ("RUNNING", "TIMEOUT") and item.at < (run.end or history.now):
        notes.append("the job may have hung since")
    return f"The job {outcome(run)}, {when} {this}: {'; '.join(filter(None, notes))}."


def _by_outcome(run: JobRun, history: JobHistory) -> JobVerdict:
    if run.state in NODE_FAILURES and len(run.nodes) == 1:
        message = f"Probably {run.nodes[0]}. The job {outcome(run)}, and this was its only node."
        return JobVerdict(run, Blame.NODE, Confidence.LIKELY, message, node=run.nodes[0])
    if run.state in NODE_FAILURES:
        return JobVerdict(run, Blame.NODE, Confidence.LIKELY, f"The job {outcome(run)}, but nothing shows which node.")
    if run.state == "OUT_OF_MEMORY":
        return JobVerdict(run, Blame.APPLICATION, Confidence.LIKELY, f"Probably the application. It {outcome(run)}.")
    if run.state == "FAILED" and not history.unread.keys() & run.nodes:
        message = f"Possibly the application. It {outcome(run)}, and no fault on record explains that."
        return JobVerdict(run, Blame.APPLICATION, Confidence.POSSIBLE, message)
    return JobVerdict(run, Blame.NONE, None, f"Nothing on record points at a node. The job {outcome(run)}.")


def most_relevant(verdicts: Sequence[JobVerdict]) -> JobVerdict:
    """Pick the verdict to show: the last task of an array that a node killed, or a job's last run that went wrong."""
    ran = [verdict for verdict in verdicts if verdict.run.start] or verdicts
    last_of_each = [*{verdict.run.id: verdict for verdict in ran if verdict.blame is not Blame.NONE}.values()]
    by_nodes = [verdict for verdict in last_of_each if verdict.blame is Blame.NODE]
    unfinished = [verdict for verdict in ran if verdict.run.state != "COMPLETED"]
    return (by_nodes or last_of_each or unfinished or ran)[-1]


def outcome(run: JobRun) -> str:
    """Describe how the run ended, in words that follow "The job"."""
    if run.state == "FAILED" and run.signal:
        return f"was killed by {Signals(run.signal).name if run.signal in set(Signals) else f'signal {run.signal}'}"
    if run.state == "FAILED":
        return f"exited with code {run.exit_code}" if run.exit_code else "failed"
    return _OUTCOMES.get(run.state, f"is {run.state.lower()}")
