"""What a demand takes from one node, once Slurm has filled in its defaults."""

import math
from collections.abc import Iterator

from smedic.placement.demand import Demand
from smedic.placement.scene import Scene
from smedic.slurm.gres import GPU, Gres, amount
from smedic.slurm.partitions import Partition
from smedic.slurm.stock import Resources, Stock


class Needs:
    def __init__(self, demand: Demand, partition: Partition, scene: Scene) -> None:
        self.demand, self.sizes = demand, _sizes(scene, partition)
        self.is_exclusive = demand.exclusive or partition.is_exclusive or "linear" in scene.config.text("SelectType")
        self.counts_memory = "MEMORY" in scene.config.text("SelectTypeParameters").upper()
        self._known: dict[tuple[Resources, Resources, int], int] = {}

    def of(self, stock: Stock, units: int = 1) -> Resources:
        demand = self.demand
        tasks = units if demand.unit == "task" else demand.ntasks_per_node or 1
        gres = demand.per_node
        if demand.gpus and demand.unit == "gpu":
            gres += (demand.gpus._replace(number=units),)
            tasks = max(tasks, math.ceil(units * (demand.ntasks or 0) / demand.units))
        elif demand.gpus_per_task and not amount(gres):
            gres += (demand.gpus_per_task._replace(number=tasks * demand.gpus_per_task.number),)
        per_gpu = demand.cpus_per_gpu or (0 if demand.cpus_per_task else self.sizes.get("DefCpuPerGPU", 0))
        cpus = max(tasks * (demand.cpus_per_task or 1), amount(gres) * per_gpu, demand.mincpus or 0)
        memory = self._memory(stock, _whole_cores(cpus, stock), amount(gres))
        if (most := self.sizes.get("MaxMemPerCPU")) and (demand.mem or demand.mem_per_cpu):
            cpus = max(cpus, math.ceil(memory / most))  # Slurm adds CPUs to make up for the memory.
        return Resources(_whole_cores(cpus, stock), memory, gres)

    def _memory(self, stock: Stock, cpus: int, gpus: int) -> int:
        demand, sizes = self.demand, self.sizes
        cpus = stock.total.cpus if self.is_exclusive else cpus
        if demand.mem is not None:
            return demand.mem or stock.total.memory
        if asked := cpus * (demand.mem_per_cpu or 0) or gpus * (demand.mem_per_gpu or 0):
            return min(asked, stock.total.memory) if self.is_exclusive else asked
        default = (
            gpus * sizes.get("DefMemPerGPU", 0) or cpus * sizes.get("DefMemPerCPU", 0) or sizes.get("DefMemPerNode")
        )
        return default or (sizes.get("MaxMemPerNode", stock.total.memory) if self.counts_memory else 0)

    def units(self, stock: Stock, free: Resources) -> int:
        """How many a node can take with that much free."""
        if self.is_exclusive and free != stock.total:
            return 0
        if (key := (free, stock.total, stock.threads)) not in self._known:
            most = {"node": 1, "gpu": free.gpus, "task": free.cpus}[self.demand.unit]
            counts = range(min(most, self.demand.units), 0, -1)
            self._known[key] = next((n for n in counts if not any(self.lacks(stock, free, n))), 0)
        return self._known[key]

    def lacks(self, stock: Stock, free: Resources, units: int = 1) -> Iterator[tuple[Gres, int]]:
        """Each thing of which there is too little, and how much there is. CPUs and memory pose as GRES here."""
        need = self.of(stock, units)
        for wish in (*need.gres, Gres(GPU, "", need.gpus)):
            if (has := amount(free.gres, wish.name, wish.type)) < wish.number:
                yield wish, has
        others = stock.total.cpus - free.cpus
        if (cpus := min(free.cpus, self.sizes.get("MaxCPUsPerNode", stock.total.cpus) - others)) < need.cpus:
            yield Gres("cpu", "", need.cpus), cpus
        memory = free.memory if self.counts_memory else stock.total.memory
        if (memory := min(memory, self.sizes.get("MaxMemPerNode", memory))) < need.memory:
            yield Gres("memory", "", need.memory), memory


def _sizes(scene: Scene, partition: Partition) -> dict[str, int]:
    """A partition's default or limit for memory replaces the cluster's, whatever either is counted by."""
    replaced = tuple(key[:9] for key in partition.sizes if key.endswith(("MemPerCPU", "MemPerNode")))
    inherited = {key: size for key, size in scene.sizes.items() if key.endswith("GPU") or not key.startswith(replaced)}
    return {**inherited, **partition.sizes}


def _whole_cores(cpus: int, stock: Stock) -> int:
    return math.ceil(cpus / stock.threads) * stock.threads
