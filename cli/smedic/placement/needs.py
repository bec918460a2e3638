"""What a job needs from each node: CPUs, memory, GRES and GPU memory, and the TRES that Slurm counts for them."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from smedic.placement.choose import Offer
from smedic.placement.request import JobRequest
from smedic.placement.snapshot import Health, SchedulerSnapshot
from smedic.slurm.fields import GPU, Gres, amount, mebibytes, pairs, words
from smedic.slurm.jobs import QueuedJob
from smedic.slurm.nodes import Amounts, NodeResources
from smedic.slurm.partitions import Partition

Tres = Mapping[str, float]
"""Trackable resources, by Slurm's names. The limits of a QOS or an account count these."""
_SIZE_IN_TYPE = re.compile(r"(?<![\d])(\d{1,3})gb(?![a-z])", re.IGNORECASE)
_USABLE_SHARE = 0.92
"""The share of its nominal memory that a GPU must show. An L40S is sold as 48 GB and shows 45 GiB."""


class NodeNeeds:
    """What a request takes from one node of a partition, with Slurm's defaults filled in."""

    def __init__(self, request: JobRequest, partition: Partition, snapshot: SchedulerSnapshot) -> None:
        self.request, self.partition, self.sizes = request, partition, _sizes(snapshot, partition)
        is_linear = "linear" in snapshot.config.text("SelectType")
        self.is_exclusive = request.exclusive or partition.is_exclusive or is_linear
        self.counts_memory = snapshot.counts_memory
        self.cpus_per_gpu = request.cpus_per_gpu or (0 if request.cpus_per_task else self.sizes.get("DefCpuPerGPU", 0))
        is_spread = not request.nodes or request.node_range[1] > 1
        has_gpu_cpus = bool(self.cpus_per_gpu and request.total_gpus)
        self.gpus_limit_tasks = has_gpu_cpus and is_spread and snapshot.version > (22, 5)
        """After 22.05, Slurm gives a node no more tasks than the CPUs that go with the job's GPUs there."""
        self._known: dict[tuple[Amounts, Amounts, int], int] = {}

    @property
    def node_range(self) -> tuple[int, float]:
        """The fewest and the most nodes. Slurm widens a job with no count of nodes to suit its partition and tasks."""
        request, (low, high) = self.request, self.request.node_range
        low = max(low, self.partition.min_nodes)
        if self.gpus_limit_tasks and request.loose_tasks > request.total_gpus * self.cpus_per_gpu:
            low = max(low, math.ceil(request.loose_tasks / self.cpus_per_gpu))
        return low, min(high if request.nodes else max(low, high), self.partition.max_nodes)

    def of(self, node: NodeResources, units: int = 1, tasks: int = 1) -> Amounts:
        """What that many units take from the node. `tasks` matters only where the units are GPUs."""
        request, gres = self.request, self.request.per_node
        tasks = units if request.unit == "task" else request.ntasks_per_node or tasks
        if request.gpus and request.unit == "gpu":
            gres += (request.gpus._replace(number=units),)
        elif request.gpus_per_task and not amount(gres):
            gres += (request.gpus_per_task._replace(number=tasks * request.gpus_per_task.number),)
        # An exclusive job gets all of the node's GPUs, and its CPUs and memory per GPU for each of them.
        gpus = node.total.gpus if self.is_exclusive and amount(gres) else amount(gres)
        cpus = max(tasks * (request.cpus_per_task or 1), gpus * self.cpus_per_gpu, request.mincpus or 0)
        memory = self._memory(node, _whole_cores(cpus, node), gpus)
        if (most := self.sizes.get("MaxMemPerCPU")) and (request.mem or request.mem_per_cpu):
            cpus = max(cpus, math.ceil(memory / most))  # Slurm adds CPUs to make up for the memory.
        return Amounts(_whole_cores(cpus, node), memory, gres)

    def _memory(self, node: NodeResources, cpus: int, gpus: int) -> int:
        if self.request.mem is None and not self.counts_memory:
            return self.request.mem_per_cpu or 0  # Slurm then only compares this figure with the node's memory.
        return self.memory_asked(node, cpus, gpus)

    def memory_asked(self, node: NodeResources, cpus: int, gpus: int) -> int:
        """The memory that the job asks for on the node, whether or not Slurm allocates memory."""
        request, sizes = self.request, self.sizes
        if request.mem is not None:
            return request.mem or node.total.memory
        cpus = node.total.cpus if self.is_exclusive else cpus
        return (
            cpus * (request.mem_per_cpu or 0)
            or gpus * (request.mem_per_gpu or sizes.get("DefMemPerGPU", 0))
            or cpus * sizes.get("DefMemPerCPU", 0)
            or sizes.get("DefMemPerNode")
            or sizes.get("MaxMemPerNode", node.total.memory)
        )

    def units(self, node: NodeResources, free: Amounts) -> int:
        """How many of the job's units the node can take, if it has `free` left."""
        if self.is_exclusive and free != node.total:
            return 0
        if (key := (free, node.total, node.threads)) not in self._known:
            most = {"node": 1, "gpu": free.gpus, "task": free.cpus}[self.request.unit]
            counts = range(min(most, self.request.units), 0, -1)
            self._known[key] = next((n for n in counts if not any(self.lacks(node, free, n))), 0)
        return self._known[key]

    def tasks(self, node: NodeResources, free: Amounts) -> int:
        """How many of the job's `loose_tasks` the node can take, if it has `free` left."""
        counts = range(1, min(free.cpus, self.request.loose_tasks) + 1)
        return bisect_left(counts, True, key=lambda tasks: any(self.lacks(node, free, 1, tasks)))

    def lacks(self, node: NodeResources, free: Amounts, units: int = 1, tasks: int = 1) -> Iterator[tuple[Gres, int]]:
        """Yield what the node has too little of, with the amount that it has. CPUs and memory are given as GRES."""
        need = self.of(node, units, tasks)
        for wanted in (*need.gres, Gres(GPU, "", need.gpus)):
            if (has := amount(free.gres, wanted.name, wanted.type)) < wanted.number:
                yield wanted, has
        others = node.total.cpus - free.cpus
        if (cpus := min(free.cpus, self.sizes.get("MaxCPUsPerNode", node.total.cpus) - others)) < need.cpus:
            yield Gres("cpu", "", need.cpus), cpus
        if self.gpus_limit_tasks and self.request.unit == "task" and (cpus := need.gpus * self.cpus_per_gpu) < units:
            yield Gres("cpu", "", units), cpus
        memory = free.memory if self.counts_memory else node.total.memory
        if (memory := min(memory, self.sizes.get("MaxMemPerNode", memory))) < need.memory:
            yield Gres("memory", "", need.memory), memory


def _sizes(snapshot: SchedulerSnapshot, partition: Partition) -> dict[str, int]:
    """The partition's defaults and limits. One for memory replaces the cluster's, whether per CPU or per node."""
    replaced = tuple(key[:9] for key in partition.sizes if key.endswith(("MemPerCPU", "MemPerNode")))
    inherited = {key: n for key, n in snapshot.sizes.items() if key.endswith("GPU") or not key.startswith(replaced)}
    return {**inherited, **partition.sizes}


def _whole_cores(cpus: int, node: NodeResources) -> int:
    return math.ceil(cpus / node.threads) * node.threads


def tres_of(
    needs: NodeNeeds, offers: Sequence[Offer], snapshot: SchedulerSnapshot, *, is_checked_at_submission: bool
) -> Tres:
    """The TRES of a job on these nodes. Where Slurm does not allocate memory, it counts memory only at submission."""
    request, tres = needs.request, Counter(node=len(offers))
    tasks = _distribute(request.loose_tasks, [request.loose_tasks or 1] * len(offers))
    units = _distribute(request.units, [offer.units for offer in offers])
    for offer, its_units, its_tasks in zip(offers, units, tasks, strict=True):
        node = snapshot.nodes[offer.node]
        share = needs.of(node, its_units, its_tasks)
        held = node.total if needs.is_exclusive else share
        tres["cpu"] += held.cpus
        if snapshot.counts_memory:
            tres["mem"] += share.memory
        elif is_checked_at_submission:
            tres["mem"] += needs.memory_asked(node, share.cpus, share.gpus)
        for gres in held.gres:
            for name in _names(gres, snapshot):
                tres[name] += gres.number
    return {**tres, "billing": _billing(tres, needs.partition.billing, snapshot)}


def tres_of_running(job: QueuedJob, snapshot: SchedulerSnapshot) -> Tres:
    keys = snapshot.details(job).keys
    amounts = pairs(keys.get("AllocTRES", keys.get("TRES", "")).replace(",", " "))
    return {name: mebibytes(text) for name, text in amounts.items()}  # Only sizes have a unit.


def _distribute(total: int, room: Sequence[int]) -> list[int]:
    """Give one to each node, and the rest to the first that have room."""
    shares, left = [], max(total - len(room), 0)
    for most in room:
        shares.append(1 + (more := min(left, most - 1)))
        left -= more
    return shares


def _names(gres: Gres, snapshot: SchedulerSnapshot) -> list[str]:
    """The TRES under which a GRES counts.

    A type counts only if the job names it. Where Slurm tracks only types, a job that names none counts under the first.
    """
    name, tracked = f"gres/{gres.name}", words(snapshot.config.text("AccountingStorageTRES"))
    if gres.type:
        return [name, f"{name}:{gres.type}"]
    return [name] if name in tracked else [one for one in tracked if one.startswith(f"{name}:")][:1]


def _billing(tres: Tres, weights: Mapping[str, float], snapshot: SchedulerSnapshot) -> float:
    if not weights:
        return tres["cpu"]
    costs = [amount * weights.get(name.lower(), 0) for name, amount in tres.items()]
    return int(max(costs) if snapshot.config.has("PriorityFlags", "MAX_TRES") else sum(costs))


def gpu_memory_of(node: NodeResources, gpu_type: str, health: Health) -> int | None:
    """The memory of the smallest GPU that a job could get on the node, in MiB.

    Slurm does not know it. It comes from the name of the GRES type, or else from the last sweep.
    """
    types = [one.type for one in node.total.gres if one.name == GPU and gpu_type in ("", one.type)]
    # A MIG slice has its own size last: a100_80gb_1g.10gb.
    named = [int(sizes[-1]) * 1024 if (sizes := _SIZE_IN_TYPE.findall(name)) else None for name in types]
    measured = None if node.info.mig_profiles else health.gpu_memory.get(node.name)
    return min((size or measured or 0 for size in named), default=0) or None


def has_gpu_memory(node: NodeResources, request: JobRequest, health: Health) -> bool:
    if not request.gpu_memory:
        return True
    return (gpu_memory_of(node, request.gpu_type, health) or 0) >= request.gpu_memory * _USABLE_SHARE
