"""Finds what the rest of a job waits for: a node, a driver or a process that does not answer, or a rank that lags."""

from collections.abc import Iterator, Mapping, Sequence

from smedic.forensics.output_clues import find_node
from smedic.model.records import JobProgress
from smedic.parsers.nvidia_smi import DriverError
from smedic.parsers.ras import RasRank
from smedic.triage.oddity import Oddity, Weight
from smedic.triage.samples import GpuTrace, JobNode, gpus_of, ras_reports
from smedic.util.grouping import grouped


def dead_parts(nodes: Sequence[JobNode], progress: JobProgress) -> Iterator[Oddity]:
    weight = Weight.POSSIBLE if progress is JobProgress.WORKING else Weight.LIKELY
    for node in nodes:
        samples = node.samples
        # If no node answers, the trouble may be on this host.
        if samples.silence and any(other.samples.has_answered for other in nodes):
            yield Oddity(node.name, None, "silent", weight, f"does not answer: {samples.silence}")
        if samples.driver_hangs and node.owns(None):
            yield Oddity(node.name, None, "driver", weight, "has a driver in which nvidia-smi hangs")
        if any(smi.error is DriverError.OFF_THE_BUS and not smi.lost for smi in samples.smi) and node.has_all_gpus:
            yield Oddity(node.name, None, "lost", weight, "has a GPU that has fallen off the bus")
        for lost in samples.smi[-1].lost if samples.smi else ():
            if node.owns(lost.index):
                text = "does not answer" if lost.index is not None else f"has lost the GPU at {lost.bus_id}"
                yield Oddity(node.name, lost.index, "lost", weight if node.has_all_gpus else Weight.POSSIBLE, text)
        for gpu in node.gpus:
            if action := gpu.readings[-1].recovery_action:
                yield Oddity(node.name, gpu.index, "recovery", weight, f"asks for the recovery action '{action}'")
            for pid in gpu.pids & node.always(lambda activity: activity.stopped):
                yield Oddity(node.name, gpu.index, "stopped", weight, f"has a stopped process, pid {pid}", pid)
            if progress is JobProgress.HUNG:
                for pid in gpu.pids & node.always(lambda activity: activity.blocked):
                    text = f"has a process that is stuck in the kernel, pid {pid}"
                    yield Oddity(node.name, gpu.index, "blocked", Weight.POSSIBLE if gpu.waits else weight, text, pid)


def silent_ranks(nodes: Sequence[JobNode], names: Mapping[str, str], progress: JobProgress) -> Iterator[Oddity]:
    """Those that none of NCCL's reports has heard from."""
    reports = ras_reports(nodes)
    weight = Weight.LIKELY if reports[1:] and progress is not JobProgress.WORKING else Weight.POSSIBLE
    before = set(reports[0].silent) if reports else set()
    for rank in reports[-1].silent if reports else ():
        if rank in before and (found := _place(rank, nodes, names)):
            who = "a process" if rank.rank is None else f"rank {rank.rank}"
            yield _about(rank, *found, "ras-silent", weight, f"has {who} that does not answer NCCL")


def lagging_ranks(nodes: Sequence[JobNode], names: Mapping[str, str]) -> Iterator[Oddity]:
    """The ranks that stay behind in NCCL's counts. One that is ahead in another communicator waits there."""
    if len(reports := ras_reports(nodes)) < 2:
        return
    before, after = reports[0].launches, reports[-1].launches
    still = [counts for key, counts in after.items() if len(counts) > 1 and counts.keys() == before.get(key, {}).keys()]
    ahead = {rank for counts in still for rank in counts[max(counts)]}
    behind = {rank: max(counts) - min(counts) for counts in still for rank in counts[min(counts)] if rank not in ahead}
    for rank, lag in behind.items():
        # A rank's CPU queues collectives ahead of its GPU, so those that wait can differ in their counts too.
        if (found := _place(rank, nodes, names)) and not _waits(*found):
            text = f"has rank {rank.rank}, which stays {lag} behind in NCCL's count of collectives"
            yield _about(rank, *found, "ras-behind", Weight.LIKELY, text)


def _waits(node: JobNode, gpu: GpuTrace | None) -> bool:
    return gpu.waits if gpu else bool(node.gpus) and all(one.waits for one in node.gpus)


def _place(rank: RasRank, nodes: Sequence[JobNode], names: Mapping[str, str]) -> tuple[JobNode, GpuTrace | None] | None:
    """The pid finds the GPU, except in a container with pids of its own. NVML counts only the job's GPUs."""
    name = nodes[0].name if len(nodes) == 1 else find_node(rank.host, names)
    if not (node := next((node for node in nodes if node.name == name), None)):
        return None
    by_pid = [gpu for gpu in node.gpus if rank.pid in gpu.pids]
    if len(by_pid) == 1:
        return node, by_pid[0]
    return node, next((gpu for gpu in node.gpus if gpu.index == rank.gpu and node.has_all_gpus), None)


def _about(rank: RasRank, node: JobNode, gpu: GpuTrace | None, code: str, weight: Weight, text: str) -> Oddity:
    pid = rank.pid if gpu and rank.pid in gpu.pids else None
    return Oddity(node.name, gpu.index if gpu else None, code, weight, text, pid)


def awaited_gpus(nodes: Sequence[JobNode], progress: JobProgress) -> Iterator[Oddity]:
    """Where most GPUs wait, the few that do not. In a job that makes progress, an idle GPU holds nobody up."""
    gpus = [gpu for gpu in gpus_of(nodes) if gpu.is_known]
    waiting = [gpu for gpu in gpus if gpu.waits]
    by_index = grouped((gpu.index, gpu) for gpu in gpus)
    shows_pids = any(gpu.pids for gpu in waiting)

    def is_unused(gpu: GpuTrace) -> bool:
        """No process has it, nor its like on another node."""
        return shows_pids and len(by_index[gpu.index]) > 1 and not any(one.pids for one in by_index[gpu.index])

    others = [gpu for gpu in gpus if not gpu.waits and not is_unused(gpu)]
    if not waiting or len(others) > len(waiting):
        return
    crowd = f"while {len(waiting)} wait, {waiting[0].load_in_words}"
    for gpu in others:
        if progress is JobProgress.HUNG and gpu.is_idle and shows_pids and not gpu.pids:
            text = f"has no process {crowd}; its rank has ended, or the job does not use it"
            yield Oddity(gpu.node, gpu.index, "awaited", Weight.POSSIBLE, text)
        elif progress is JobProgress.HUNG:
            weight, pid = Weight.LIKELY if gpu.is_idle else Weight.POSSIBLE, min(gpu.pids, default=None)
            yield Oddity(gpu.node, gpu.index, "awaited", weight, f"is {gpu.load_in_words} {crowd}", pid)
        elif gpu.is_busy and 4 * len(others) <= len(gpus) and gpu.watts > 1.5 * max(one.watts for one in waiting):
            text = f"is {gpu.load_in_words} {crowd}; it is slower, or has more to do by design"
            yield Oddity(gpu.node, gpu.index, "awaited", Weight.POSSIBLE, text)
