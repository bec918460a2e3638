"""Slurm's power saving, from `scontrol show config` and `scontrol show partition`.

It powers a node down once that has had no job for `SuspendTime`. Neither a drain nor a reservation stops the count.
"""

import configparser
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from smedic.slurm.config import Config
from smedic.slurm.fields import hostlist, pairs, records
from smedic.slurm.nodes import Node, suspend_time_in
from smedic.util.nodesets import terms

CLUSTERMGTD_CONF = "/etc/parallelcluster/slurm_plugin/parallelcluster_clustermgtd.conf"


@dataclass(frozen=True)
class PowerSaving:
    suspend_time: float = math.inf
    partition_times: Mapping[str, float] = field(default_factory=dict)
    """The `SuspendTime` of each partition that has its own."""
    excluded_nodes: tuple[str, ...] = ()
    """The entries of `SuspendExcNodes`: `gpu[01-04]`, or `gpu[01-04]:2` for any two of them that are in service."""
    excluded_partitions: frozenset[str] = frozenset()
    excluded_states: tuple[str, ...] = ()
    lifts_holds: bool = False
    """`idle_on_node_suspend`: Slurm clears a node's hold when it powers the node down."""
    can_exclude: bool = False
    """From 23.02 on, scontrol can change `SuspendExcNodes`."""
    epoch: str = ""
    """The controller's `BOOT_TIME`. When it changes, the controller goes by slurm.conf again."""
    keeps_exclusions: bool = False
    """`KeepPowerSaveSettings`: what scontrol has changed may outlast a reconfigure."""
    replaces_drained: bool = False
    """AWS ParallelCluster terminates the instance of a node that is drained and idle, whatever Slurm excludes."""
    has_programs: bool = False
    """Without a `SuspendProgram` and a `ResumeProgram`, a node's `SuspendTime` has no effect."""

    def suspend_time_of(self, node: Node) -> float:
        if self.has_programs and node.suspend_time is not None:
            return node.suspend_time
        own = (self.partition_times[name] for name in node.partitions if name in self.partition_times)
        return max(own, default=self.suspend_time)

    @property
    def has_counts(self) -> bool:
        return any(":" in entry for entry in self.excluded_nodes)

    @cached_property
    def _listed(self) -> frozenset[str]:
        """The nodes that are excluded for certain. Some versions apply a count to all the entries before it."""
        first = max((n + 1 for n, entry in enumerate(self.excluded_nodes) if ":" in entry), default=0)
        return frozenset(name for entry in self.excluded_nodes[first:] for name in hostlist(entry))

    def lists(self, name: str) -> bool:
        return name in self._listed or "ALL" in self._listed

    def excludes_state(self, flag: str) -> bool:
        """Whether `SuspendExcStates` has the flag. Slurm accepts any prefix of its name."""
        return any(len(state) > 1 and flag.startswith(state) for state in self.excluded_states)

    def excludes_unlisted(self, node: Node) -> bool:
        """Whether the node is excluded by its partition or its state."""
        by_state = any(self.excludes_state(flag) for flag in node.flags & {"DRAIN", "CLOUD"})
        return by_state or not self.excluded_partitions.isdisjoint(node.partitions)


def power_saving_in(config: Config, partition_times: Mapping[str, float], *, replaces_drained: bool) -> PowerSaving:
    return PowerSaving(
        suspend_time=math.inf if (seconds := config.number("SuspendTime")) is None else seconds,
        partition_times=partition_times,
        excluded_nodes=tuple(terms(config.text("SuspendExcNodes"))),
        excluded_partitions=frozenset(terms(config.text("SuspendExcParts"))),
        excluded_states=tuple(terms(config.text("SuspendExcStates").upper())),
        lifts_holds=config.has("SlurmctldParameters", "idle_on_node_suspend"),
        can_exclude=config.version >= (23, 2),
        epoch=config.text("BOOT_TIME"),
        keeps_exclusions=config.has("ReconfigFlags", "KeepPowerSaveSettings"),
        replaces_drained=replaces_drained,
        has_programs=True,
    )


def parse_suspend_times(text: str) -> dict[str, float]:
    times = {}
    for keys in map(pairs, records(text, "PartitionName")):
        if (seconds := suspend_time_in(keys)) is not None:
            times[keys["PartitionName"]] = seconds
    return times


def terminates_drained(clustermgtd_conf: str) -> bool:
    parser = configparser.ConfigParser(strict=False, interpolation=None)
    try:
        parser.read_string(clustermgtd_conf)
        return parser.getboolean("clustermgtd", "terminate_drain_nodes", fallback=True)
    except (configparser.Error, ValueError):
        return True
