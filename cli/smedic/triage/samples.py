"""A few readings of each of a job's nodes, and what they show of the job's own GPUs and of the adapters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from smedic.parsers.activity import Activity
from smedic.parsers.infiniband import Port, Ports, bytes_moved
from smedic.parsers.nvidia_smi import NvidiaSmi
from smedic.parsers.nvidia_smi.gpus import Gpu, Load
from smedic.parsers.nvidia_smi.links import GpuLinks, NvLinks
from smedic.parsers.ras import Ras
from smedic.slurm.jobs import Share
from smedic.slurm.nodes import Node

BUSY, IDLE = 80, 5
"""Utilisation, in percent."""
LOW_POWER = 0.35
"""Of the default limit. A GPU that only polls draws little more than an idle one, which takes 10 to 30%."""
LOW_POWER_AT_REST = 0.6
"""The same for a GPU that does not touch its memory. A card of 70 W can take half of that when it is idle."""


@dataclass
class NodeSamples:
    """Each list has the oldest reading first, and leaves out those that failed."""

    smi: list[NvidiaSmi] = field(default_factory=list)
    links: list[NvLinks] = field(default_factory=list)
    ports: list[Ports] = field(default_factory=list)
    activity: list[Activity] = field(default_factory=list)
    ras: list[Ras] = field(default_factory=list)
    silence: str | None = None
    """How the connection failed, if the node itself may be the cause."""
    driver_hangs: bool = False
    gaps: list[str] = field(default_factory=list)
    """What could not be read."""

    @property
    def has_answered(self) -> bool:
        return bool(self.smi or self.ports or self.activity)


@dataclass(frozen=True)
class GpuTrace:
    node: str
    index: int
    readings: Sequence[Gpu]
    links: Sequence[GpuLinks] = ()

    @property
    def model(self) -> str | None:
        return self.readings[0].model

    @property
    def pids(self) -> frozenset[int]:
        return frozenset(self.readings[-1].pids)

    def values(self, read: Callable[[Load], float | None]) -> list[float]:
        return [value for gpu in self.readings if (value := read(gpu.load)) is not None]

    def usual(self, read: Callable[[Load], float | None]) -> float | None:
        return median(values) if (values := self.values(read)) else None

    def highest(self, read: Callable[[Load], float | None]) -> float:
        return max(self.values(read), default=0)

    @property
    def watts(self) -> float:
        """Its usual draw. 0 if it shows none."""
        return self.usual(lambda load: load.watts) or 0

    @property
    def is_known(self) -> bool:
        """One reading does not show that anything lasts."""
        return len(self.values(lambda load: load.utilisation)) > 1

    @property
    def is_idle(self) -> bool:
        return self.is_known and self.highest(lambda load: load.utilisation) <= IDLE

    @property
    def is_busy(self) -> bool:
        return self.is_known and min(self.values(lambda load: load.utilisation)) >= BUSY

    @property
    def waits(self) -> bool:
        """It is busy at low power, as is one that polls in a collective."""
        return self.is_busy and all(_has_low_power(gpu.load) for gpu in self.readings)

    @property
    def may_wait(self) -> bool:
        """It is busy with its memory at rest, and shows no power. A GPU that has failed often shows none."""
        return self.is_busy and not self.uses_its_memory and not self.values(lambda load: load.watts)

    @property
    def uses_its_memory(self) -> bool:
        return self.highest(lambda load: load.memory_utilisation) > IDLE

    @property
    def load_in_words(self) -> str:
        watts = self.usual(lambda load: load.watts)
        busy = f"{self.usual(lambda load: load.utilisation) or 0:.0f}% busy"
        return busy if watts is None else f"{busy} at {watts:.0f} W"


def _has_low_power(load: Load) -> bool:
    limit = load.default_limit_watts or load.limit_watts
    if load.watts is None or not limit:
        return False
    # A GPU that is held at a low limit does work.
    is_capped = load.limit_watts is not None and load.watts >= 0.9 * load.limit_watts
    return not is_capped and load.watts <= limit * (LOW_POWER_AT_REST if load.memory_utilisation == 0 else LOW_POWER)


@dataclass(frozen=True)
class PortTrace:
    node: str
    first: Port
    last: Port
    seconds: float

    @property
    def traffic(self) -> float | None:
        """In bytes a second, in both directions together. None if it counts none, or a counter was cleared."""
        before, after = bytes_moved(self.first), bytes_moved(self.last)
        return (after - before) / self.seconds if after and after >= before else None

    def growth(self, counter: str) -> int:
        return max(self.last.counters.get(counter, 0) - self.first.counters.get(counter, 0), 0)


@dataclass(frozen=True)
class JobNode:
    node: Node
    share: Share
    is_alone: bool
    """No other job runs on the node."""
    samples: NodeSamples

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def has_all_gpus(self) -> bool:
        """Where Slurm lists no GPUs, they are taken to be those of the node's only job."""
        return self.share.count >= self.node.gpus if self.node.gpus else self.is_alone

    @property
    def has_the_network(self) -> bool:
        """Whether the node's traffic is the job's."""
        return self.is_alone or (self.has_all_gpus and bool(self.node.gpus))

    def owns(self, gpu: int | None) -> bool:
        """Whether the job has or may have the GPU with this number in nvidia-smi."""
        if self.has_all_gpus or not self.share.count:
            return self.has_all_gpus
        return gpu is None or gpu in self.share.indices

    @cached_property
    def gpus(self) -> list[GpuTrace]:
        """The job's own. One whose job is in doubt is left out."""
        first, traces = next((smi.gpus for smi in self.samples.smi if smi.gpus), ()), []
        for address, number in self._numbers(first).items():
            readings = [gpu for smi in self.samples.smi for gpu in smi.gpus if gpu.bus_id == address]
            links = [gpu for one in self.samples.links for gpu in one.gpus if gpu.index == readings[0].index]
            traces.append(GpuTrace(self.name, number, readings, links))
        return traces

    def _numbers(self, gpus: Sequence[Gpu]) -> Mapping[str, int]:
        """The number of each of the job's GPUs, by its address."""
        indices = self.share.indices
        if self.has_all_gpus:
            return {gpu.bus_id: gpu.index for gpu in gpus}
        if self.node.mig_instances:
            return {}
        if {gpu.minor for gpu in gpus} == indices:  # A login that was adopted into the job sees only these, from 0.
            return {gpu.bus_id: index for gpu, index in zip(gpus, sorted(indices), strict=False)}
        # Slurm numbers the GPUs as nvidia-smi does, or else by their device files.
        return {gpu.bus_id: gpu.index for gpu in gpus if gpu.index in indices and gpu.minor in (None, *indices)}

    @cached_property
    def ports(self) -> list[PortTrace]:
        """The time between the readings is by the node's own clock, so a slow login does not change a rate."""
        first, last = (self.samples.ports[0], self.samples.ports[-1]) if self.samples.ports else (None, None)
        if not (first and first.boot and last and last.boot and last.boot.uptime > first.boot.uptime):
            return []
        before, seconds = {port.name: port for port in first.ports}, last.boot.uptime - first.boot.uptime
        return [PortTrace(self.name, before[port.name], port, seconds) for port in last.ports if port.name in before]

    @property
    def rdma_traffic(self) -> float | None:
        rates = [rate for port in self.ports if (rate := port.traffic) is not None]
        return sum(rates) if rates else None

    @property
    def ip_traffic(self) -> float | None:
        """That of the busiest interface, since a bond or a bridge counts the same bytes again."""
        readings = self.samples.activity
        if not readings or (seconds := readings[-1].uptime - readings[0].uptime) <= 0:
            return None
        before, after = readings[0].ip_bytes, readings[-1].ip_bytes
        return max((after[name] - before[name] for name in after.keys() & before), default=0) / seconds

    @property
    def has_a_stopped_rank(self) -> bool:
        return any(gpu.pids & self.always(lambda activity: activity.stopped) for gpu in self.gpus)

    def always(self, state: Callable[[Activity], frozenset[int]]) -> frozenset[int]:
        """The processes that were in this state in every reading."""
        readings = self.samples.activity
        return frozenset.intersection(*map(state, readings)) if readings[1:] else frozenset()


def gpus_of(nodes: Sequence[JobNode]) -> list[GpuTrace]:
    return [gpu for node in nodes for gpu in node.gpus]


def ras_reports(nodes: Sequence[JobNode]) -> Sequence[Ras]:
    """Those of the node that has answered most often."""
    return max((node.samples.ras for node in nodes), key=len, default=[])


def rate_in_words(bytes_a_second: float) -> str:
    return f"{bytes_a_second / 1e9:.1f} GB/s" if bytes_a_second >= 1e9 else f"{bytes_a_second / 1e6:.0f} MB/s"
