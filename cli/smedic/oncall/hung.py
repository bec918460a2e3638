"""The jobs that a fault has probably hung. One stuck GPU stalls all ranks until the time limit."""

from collections.abc import Iterable
from dataclasses import dataclass

from smedic.basics.nodesets import nodes_in_words
from smedic.basics.people import as_root
from smedic.basics.words import count
from smedic.oncall.views import View
from smedic.slurm.client import Slurm
from smedic.slurm.jobs import Job, Share


@dataclass(frozen=True)
class HungJob:
    job: Job
    gpus: int
    culprits: tuple[str, ...]
    likely: bool
    """Otherwise it shares the node with others, and nothing shows whose GPU failed."""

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
        return f"job {job.id} of {job.user} {verb}. {cost}{caveat}"

    @property
    def advice(self) -> str:
        return f"{self.description}. {'Run' if self.likely else 'Look at it, then'}: {self.command}"


def hung_jobs(views: Iterable[View], slurm: Slurm) -> list[HungJob]:
    stalling = [view for view in views if any(finding.hangs_jobs for finding in view.problems)]
    hung = []
    for job in dict.fromkeys(job for view in stalling for job in view.jobs if job.state == "RUNNING"):
        shares = slurm.gpus_of(job)
        uses = {view.name: _uses_it(view, shares[view.name]) for view in stalling if view.name in shares}
        if culprits := tuple(name for name, does in uses.items() if does is not False):
            hung.append(HungJob(job, sum(share.count for share in shares.values()), culprits, any(uses.values())))
    return hung


def _uses_it(view: View, share: Share) -> bool | None:
    """Whether the job has a GPU that failed, if that can be told. Slurm's indices are taken for nvidia-smi's."""
    if not view.node or not share.count or share.count >= view.node.gpus:
        return bool(share.count)
    failed = {finding.gpu for finding in view.problems if finding.hangs_jobs}
    if view.node.mig_instances or not share.indices:
        return None
    return bool(failed & share.indices) or (None if None in failed else False)
