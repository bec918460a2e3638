"""All that is known about a node without connecting to it, and the jobs that its faults have probably hung."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from smedic.control.transaction import Transaction
from smedic.model.cases import Case, Work
from smedic.model.findings import Finding, Status, most_severe, worst
from smedic.model.labels import CONTAINED_XID
from smedic.model.records import THIS_HOST, JobProgress, NodeRecord
from smedic.model.results import Withheld
from smedic.policy.cases import is_displaced
from smedic.policy.controls import Pause
from smedic.policy.holds import Hold, hold_on
from smedic.policy.requests import Actor, Refusal, Request
from smedic.policy.returns import why_not_resume
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.jobs import Job, Share
from smedic.slurm.nodes import Node
from smedic.util.nodesets import natural, nodes_in_words
from smedic.util.processes import as_root, is_alive
from smedic.util.words import count


class Condition(StrEnum):
    """A node's state in one word, for the map."""

    PASS = "pass"
    WARN = "warn"
    UNKNOWN = "unknown"
    FAIL = "fail"
    OURS = "held-by-smedic"
    THEIRS = "held-by-others"
    OFF = "off"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class View:
    record: NodeRecord
    node: Node | None
    """None for a host that Slurm does not know."""
    hold: Hold | None
    pause: Pause | None
    problems: tuple[Finding, ...]
    """The problems that are not silenced, the most severe first."""
    resume_refusal: Refusal | None
    """Why no sweep resumes it, if smedic holds it."""
    jobs: tuple[Job, ...]
    waits_for: str | None
    in_maintenance: bool
    in_nettest: bool = False
    """A network test has or awaits it."""

    @property
    def name(self) -> str:
        return self.record.name

    def since(self, finding: Finding) -> float:
        """When one of its findings first showed."""
        return next(one.since for one in self.record.current if one.finding == finding)

    @property
    def needs_a_person(self) -> bool:
        return bool(self.resume_refusal and not self.resume_refusal.passes)

    def is_acknowledged(self, since: float) -> bool:
        """Whether someone has acknowledged the case, and could know then of a trouble that began at `since`."""
        case = self.record.case
        return bool(case and case.acknowledged_by and since <= (case.acknowledged_at or since))

    @property
    def unwatched_work(self) -> Work | None:
        """A command that has outlasted its run."""
        work = self.record.work
        return work if work and not is_alive(work.driver) else None

    @property
    def failure(self) -> Finding | None:
        return most_severe(self.problems)

    @property
    def status(self) -> Status:
        """The worst status, without the silenced problems."""
        return worst([Status.PASS, *(finding.status for finding in self.problems)])

    @property
    def withheld(self) -> Withheld | None:
        """Why the last sweep left this failing node in service, unless that has ended."""
        if not self.record.action or not self.node or not self.failure or self.hold:
            return None
        lasts = {Withheld.PAUSED: self.pause, Withheld.MAINTENANCE: self.in_maintenance, Withheld.SILENCED: False}
        why = self.record.action.withheld
        return why if why and lasts.get(why, True) else None

    @property
    def condition(self) -> Condition:
        if self.hold:
            return Condition.OURS if self.hold.ours else Condition.THEIRS
        if self.node and self.node.is_off:
            return Condition.OFF
        return Condition(self.status) if self.record.current else Condition.UNCHECKED


def ticket_and_ack(case: Case) -> Iterator[str]:
    if case.ticket:
        yield f"ticket {case.ticket}"
    if case.acknowledged_by:
        yield f"acknowledged by {case.acknowledged_by}"


def view_of(name: str, transaction: Transaction, *, with_look: bool = True) -> View:
    cluster, record = transaction.cluster, transaction.record(name)
    record = record.shown if with_look else record
    node = cluster.nodes.get(name)
    hold = hold_on(node)
    problems = transaction.controls.unsilenced(name, record.findings)
    resume_refusal = None
    if node and hold and (hold.ours or is_displaced(hold, record.case)):
        resume_refusal = why_not_resume(node, Request(Actor.SWEEP), cluster, transaction.background)
    return View(
        record,
        node,
        hold,
        transaction.controls.pause_on(name) if node else None,
        tuple(sorted(problems, key=lambda finding: finding.gravity, reverse=True)),
        resume_refusal,
        tuple(cluster.jobs_on(node)) if node else (),
        cluster.occupancy(node) if node else None,
        bool(node and cluster.is_in_maintenance(node)),
        name in cluster.nettests,
    )


def all_views(transaction: Transaction) -> list[View]:
    """Slurm's nodes, and the other hosts that recent scheduled sweeps have checked."""
    nodes = transaction.cluster.nodes
    recent = (transaction.last_sweep or transaction.last_checked or 0) - transaction.settings.history.overdue_after
    others = (
        name
        for name, record in transaction.state.records.items()
        if name == THIS_HOST or ((record.action or not nodes) and (record.shown.recorded or 0) >= recent)
        if not record.case
    )
    return [view_of(name, transaction) for name in sorted({*nodes, *others}, key=natural)]


_EVIDENCE: dict[JobProgress | None, str] = {
    JobProgress.HUNG: ": its GPUs only wait",
    JobProgress.IDLE: ": its GPUs are idle",
}


@dataclass(frozen=True)
class HungJob:
    """One stuck GPU stalls all ranks of a job until its time limit."""

    job: Job
    gpus: int
    culprits: tuple[str, ...]
    likely: bool
    """False if the job shares the node with others, and nothing shows whose GPU failed or that the job has hung."""
    progress: JobProgress | None = None
    """What the last sweep saw the job do. None if no sweep has sampled it."""

    @property
    def command(self) -> str:
        if not self.job.why_no_requeue:
            return as_root(f"scontrol requeue {self.job.id}")
        return as_root(f"scancel {self.job.id}") if self.likely else f"scontrol show job {self.job.id}"

    @property
    def description(self) -> str:
        job, verb = self.job, "has probably hung" if self.likely else "may have hung"
        caveat = f", and cannot be requeued: {job.why_no_requeue}" if job.why_no_requeue else ""
        cost = f"It ties up {count(self.gpus, 'GPU')} on {nodes_in_words(job.nodes)}"
        return f"job {job.id} of {job.user} {verb}{_EVIDENCE.get(self.progress, '')}. {cost}{caveat}"

    @property
    def advice(self) -> str:
        is_conditional = not self.likely and not self.job.why_no_requeue
        return f"{self.description}. {'If it has hung, then' if is_conditional else 'Run'}: {self.command}"

    @property
    def purpose(self) -> str:
        if self.likely:
            return f"to free the GPUs of job {self.job.id}"
        return f"{'to see whether' if self.job.why_no_requeue else 'only if'} job {self.job.id} has hung"


def hung_jobs(views: Iterable[View], slurm: Slurm) -> list[HungJob]:
    """The jobs on a fault that can hang them, without those that the last sweep saw make progress."""
    stalling = [view for view in views if any(finding.hangs_jobs for finding in view.problems)]
    starts: dict[str, float | None] = {}
    if any(view.record.progress or any(one.is_a_count for one in view.problems) for view in stalling if view.jobs):
        with suppress(SlurmError):
            starts = {run.number: run.start for run in slurm.recent_runs()}
    hung = []
    for job in dict.fromkeys(job for view in stalling for job in view.jobs if job.state == "RUNNING"):
        shares, start = slurm.gpus_of(job), starts.get(job.number)
        hits = {view.name: _is_hit(view, shares[view.name], start) for view in stalling if view.name in shares}
        culprits = tuple(name for name, is_hit in hits.items() if is_hit is not False)
        progress = _last_progress([view for view in stalling if view.name in culprits], shares, start)
        if culprits and progress is not JobProgress.WORKING:
            likely = progress is JobProgress.HUNG or any(hits.values())
            hung.append(HungJob(job, sum(share.count for share in shares.values()), culprits, likely, progress))
    return hung


def _last_progress(views: Iterable[View], shares: Mapping[str, Share], start: float | None) -> JobProgress | None:
    """A sample from before the job's start is another job's, and one from before a fault says nothing of that fault."""
    samples = [
        sample
        for view in views
        for sample in view.record.progress
        if set(sample.gpus) == shares[view.name].indices
        if sample.at >= max(start or 0, *(view.since(fault) for fault in view.problems if fault.hangs_jobs))
    ]
    return max(samples, key=lambda sample: sample.at).progress if samples else None


def _is_hit(view: View, share: Share, start: float | None) -> bool | None:
    """Whether a GPU of the job has failed under it. None where that cannot be told."""
    faults = (finding for finding in view.problems if finding.hangs_jobs)
    answers = [(_has_gpu(view, share, fault.gpu), _happened_since(view, fault, start)) for fault in faults]
    if (True, True) in answers:
        return True
    return None if any(False not in both for both in answers) else False


def _has_gpu(view: View, share: Share, gpu: int | None) -> bool | None:
    if not view.node or not share.count or share.count >= view.node.gpus:
        return bool(share.count)
    # Slurm numbers the GPUs as nvidia-smi does, or else by their device files.
    orders_differ = any(card.minor not in (None, card.index) for card in view.record.cards)
    if gpu is None or view.node.mig_instances or not share.indices or orders_differ:
        return None
    return gpu in share.indices


def _happened_since(view: View, fault: Finding, start: float | None) -> bool | None:
    if not fault.is_a_count:
        return True
    if start and view.since(fault) < start:
        return False
    # A contained error ends the program that it hits, and others run on.
    is_contained = any(one.label == CONTAINED_XID and one.gpu == fault.gpu for one in view.record.findings)
    return None if is_contained else True
