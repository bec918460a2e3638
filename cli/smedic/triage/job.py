"""`smedic triage`: samples a running job's nodes, reads the end of its output, and judges both."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from smedic.control.transaction import Transaction
from smedic.forensics.job_output import examine_output
from smedic.forensics.output_clues import JobLayout, OutputFindings
from smedic.forensics.postmortem import require_job_id
from smedic.model.findings import Status
from smedic.model.probes import PROBES, Probe
from smedic.parsers.nvidia_smi.links import NvLinks
from smedic.parsers.ras import RAS_JSON, RAS_TEXT
from smedic.slurm.cluster import Cluster
from smedic.slurm.jobs import Job, leader_of
from smedic.triage.samples import JobNode, NodeSamples, ras_reports
from smedic.triage.sampling import job_node, sample
from smedic.triage.suspects import Assessment, assess
from smedic.util.errors import SmedicError
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold
from smedic.util.words import one_line

READINGS = 4
RAS_NODES = 3
MOST_GPUS_FOR_JSON = 256


@dataclass(frozen=True)
class Triage:
    job: str
    user: str
    seconds: float
    nodes: Sequence[JobNode]
    assessment: Assessment
    output: OutputFindings
    missing: Sequence[str]

    @property
    def is_blind(self) -> bool:
        return not any(node.samples.has_answered for node in self.nodes)


def triage(
    job: str, transaction: Transaction, seconds: float, named: Path | None, progress: Callable[[], None]
) -> Triage:
    """`named` is a file to read in place of the job's output."""
    context, cluster = transaction.context, transaction.cluster
    parts = {part: context.slurm.gpus_of(part) for part in _running(job, cluster)}
    runs = [run for run in context.slurm.recent_runs() if run.number == next(iter(parts)).number and run.nodes]
    if not runs or not all(parts.values()):
        raise SmedicError(f"Slurm does not say which GPUs job {job} has; if it has just ended: smedic postmortem {job}")
    names = dict.fromkeys(name for part in parts for name in part.nodes if name in cluster.nodes)
    nodes = [job_node(name, parts, cluster, NodeSamples()) for name in names]

    began, further = context.clock.uptime(), _further_probes(nodes)
    samples = sample(
        names, cluster, context, seconds=seconds, readings=READINGS, at_both_ends=further, progress=progress
    )
    took = context.clock.uptime() - began
    if not {part.number for part in parts} <= {one.number for one in context.slurm.cluster().jobs}:
        raise SmedicError(f"job {job} ended while it was sampled. Next: smedic postmortem {job}")
    nodes = [replace(node, samples=samples[node.name]) for node in nodes]
    addresses = {node.name: node.samples.activity[0].addresses for node in nodes if node.samples.activity}
    layout = JobLayout([node.node for node in nodes], [node.share.count or len(node.gpus) for node in nodes], addresses)
    reachable = [node.node for node in nodes if node.samples.has_answered]
    output, unread = examine_output(runs[0], layout, reachable, context, named)

    findings = {name: transaction.controls.unsilenced(name, transaction.record(name).shown.findings) for name in names}
    faults = {name: [one for one in found if one.status is Status.FAIL] for name, found in findings.items()}
    assessment = assess(nodes, layout.names(), faults, output.lead)
    return Triage(job, runs[0].user, took, nodes, assessment, output, [*_gaps(nodes), *unread])


def _running(job: str, cluster: Cluster) -> list[Job]:
    """The job, or all components of a heterogeneous one."""
    require_job_id(job)
    found = [one for one in cluster.jobs if one.has_id(job)]
    if not found:
        raise SmedicError(
            f"job {job} is not running. If it has ended: smedic postmortem {job}. If not: smedic why {job}"
        )
    if len({leader_of(one.id) for one in found}) > 1:
        raise SmedicError(f"job {job} is an array; name one of its running tasks, such as {found[0].id}")
    if state := next((one.state for one in found if one.state != "RUNNING"), None):
        raise SmedicError(f"job {job} is {one_line(state.lower())}, so there is nothing to sample")
    return found


def _further_probes(nodes: Sequence[JobNode]) -> Mapping[str, Sequence[Probe]]:
    """Only one job on a node gets the port of RAS, so it is asked only where no other job can have it."""
    own = [node.name for node in nodes if node.has_the_network]
    asked = {own[n * len(own) // RAS_NODES] for n in range(RAS_NODES)} if own else set()
    ras = RAS_JSON if sum(node.share.count for node in nodes) <= MOST_GPUS_FOR_JSON else RAS_TEXT
    return {node.name: [PROBES[NvLinks], ras] if node.name in asked else [PROBES[NvLinks]] for node in nodes}


def _gaps(nodes: Sequence[JobNode]) -> Iterator[str]:
    for why, names in grouped((why, node.name) for node in nodes for why in dict.fromkeys(node.samples.gaps)).items():
        yield f"readings of {fold(names)}: {why}"
    seen = [node for node in nodes if any(smi.gpus for smi in node.samples.smi)]
    if unclear := [node.name for node in seen if not node.has_all_gpus and len(node.gpus) < node.share.count]:
        yield f"GPUs of {fold(unclear)}: nothing shows for certain which are this job's"
    if shared := [node.name for node in nodes if not node.has_the_network]:
        yield f"the traffic and NCCL's RAS on {fold(shared)}: they may be another job's"
    if not ras_reports(nodes) and any(node.has_the_network and node.samples.has_answered for node in nodes):
        yield "NCCL's RAS: it needs NCCL 2.24 or newer, on its default port"
