"""Tells a hang from progress. A hang is busy GPUs at low power, with no traffic and no new collective."""

from collections.abc import Sequence
from statistics import median_high

from smedic.model.records import JobProgress
from smedic.parsers.ras import Ras
from smedic.triage.samples import GpuTrace, JobNode, gpus_of, ras_reports, rate_in_words
from smedic.util.words import count

RDMA_CHATTER, IP_CHATTER = 2e6, 20e6
"""Bytes a second that a node may move for its monitoring and its file systems."""
CHECKPOINT = 100e6
"""Bytes a second that show a single node to save or load."""
STALLED = 0.75
"""The share of GPUs that wait or are idle in a hang, unless half of all wait."""


def judge_progress(nodes: Sequence[JobNode]) -> tuple[JobProgress, str]:
    """The job's state, and the evidence for it."""
    gpus = [gpu for gpu in gpus_of(nodes) if gpu.is_known]
    waiting, idle = [gpu for gpu in gpus if gpu.waits], [gpu for gpu in gpus if gpu.is_idle]
    reports, traffic = ras_reports(nodes), _traffic(nodes)
    if _has_advanced(reports):
        return JobProgress.WORKING, "NCCL has launched new collectives"
    # Memory that is at rest tells a wait from light work where no adapter can.
    is_at_rest = _shows_quiet_adapters(nodes) or (not traffic and not any(gpu.uses_its_memory for gpu in waiting))
    is_stalled = 2 * len(waiting) >= len(gpus) or len(waiting) + len(idle) >= STALLED * len(gpus)
    if waiting and is_stalled and is_at_rest:
        return _judge_stall(nodes, waiting, len(gpus))

    unclear = sum(gpu.may_wait for gpu in gpus)
    if working := len(gpus) - len(idle) - unclear:
        moving = f", and a node moves {rate_in_words(traffic)}" if traffic else ""
        return JobProgress.WORKING, f"{working} of {count(len(gpus), 'GPU')} are at work{moving}"
    if traffic:
        return JobProgress.WORKING, f"no GPU shows work, but a node moves {rate_in_words(traffic)}"
    if reports[1:] and set(reports[0].silent) & set(reports[-1].silent):
        return JobProgress.HUNG, "no GPU shows work, and a rank does not answer NCCL"
    if any(node.has_a_stopped_rank for node in nodes):
        return JobProgress.HUNG, "no GPU shows work, and a process is stopped"
    if unclear:
        return JobProgress.UNKNOWN, "its busy GPUs do not show their power, so they may only wait"
    if gpus:
        return JobProgress.IDLE, "its GPUs are idle"
    if nodes and not any(node.share.count or node.has_all_gpus for node in nodes):
        return JobProgress.UNKNOWN, "Slurm has given it no GPUs"
    return JobProgress.UNKNOWN, "none of its GPUs has shown its utilisation"


def _judge_stall(nodes: Sequence[JobNode], waiting: Sequence[GpuTrace], total: int) -> tuple[JobProgress, str]:
    """Most GPUs wait, and most nodes are quiet. That is a hang, unless a rank saves or the GPUs do light work."""
    share = f"{len(waiting)} of {count(total, 'GPU')}"
    if not any(node.has_a_stopped_rank for node in nodes):
        for node in nodes:
            rate = max(node.rdma_traffic or 0, node.ip_traffic or 0)
            if node.has_the_network and rate >= CHECKPOINT and any(gpu.is_idle and gpu.pids for gpu in node.gpus):
                moving = f"{node.name} moves {rate_in_words(rate)}"
                return JobProgress.WORKING, f"{share} wait while {moving}, as for a checkpoint"
    quiet = ", and the nodes exchange no data" if _shows_quiet_adapters(nodes) else ", with their memory at rest"
    evidence = f"{share} are busy at low power{quiet}"
    if 2 * sum(gpu.uses_its_memory for gpu in waiting) > len(waiting):
        return JobProgress.UNKNOWN, f"{evidence}. But the GPUs use their memory, as light tasks do"
    return JobProgress.HUNG, evidence


def _has_advanced(reports: Sequence[Ras]) -> bool:
    """A rank that falls silent, or a difference that shows in only one report, is no step forward."""
    if not reports[1:]:
        return False
    before, after = reports[0].launches, reports[-1].launches
    return any(max(after[key]) > max(before[key]) for key in after.keys() & before)


def _traffic(nodes: Sequence[JobNode]) -> float:
    """What the median node moves, where that is the job's and more than chatter. Otherwise 0."""
    own = [node for node in nodes if node.has_the_network]
    rdma, ip = (median_high(rates or [0]) for rates in _rates(own))
    return max(rdma if rdma > RDMA_CHATTER else 0, ip if ip > IP_CHATTER else 0)


def _shows_quiet_adapters(nodes: Sequence[JobNode]) -> bool:
    """Whether the job has several nodes, and their adapters count traffic and have had none."""
    rdma, ip = _rates(nodes)
    is_quiet = bool(rdma) and median_high(rdma) <= RDMA_CHATTER and median_high(ip or [0]) <= IP_CHATTER
    return len(nodes) > 1 and is_quiet and not _traffic(nodes)


def _rates(nodes: Sequence[JobNode]) -> tuple[list[float], list[float]]:
    """The RDMA and the IP traffic of the nodes that show it."""
    rdma, ip = [node.rdma_traffic for node in nodes], [node.ip_traffic for node in nodes]
    return [rate for rate in rdma if rate is not None], [rate for rate in ip if rate is not None]
