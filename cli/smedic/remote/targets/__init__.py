"""From what the admin typed to the hosts that a command works on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.words import nearest

BASE_STATES = ("IDLE", "MIXED", "ALLOCATED", "DOWN", "FUTURE", "UNKNOWN", "ERROR")
FLAGS = (
    *("CLOUD", "COMPLETING", "DRAIN", "DYNAMIC_FUTURE", "DYNAMIC_NORM", "INVALID_REG", "FAIL", "MAINTENANCE"),
    *("POWER_DOWN", "POWER_UP", "POWERED_DOWN", "REBOOT_REQUESTED", "REBOOT_ISSUED", "RESERVED", "NOT_RESPONDING"),
    *("PLANNED", "POWERING_UP", "POWERING_DOWN", "BLOCKED", "EXTERNAL"),
)
SINFO_NAMES = {
    "alloc": "ALLOCATED",
    "mix": "MIXED",
    "comp": "COMPLETING",
    "maint": "MAINTENANCE",
    "resv": "RESERVED",
    "inval": "INVALID_REG",
    "no_respond": "NOT_RESPONDING",
    "drng": "DRAINING",
}
STATES = {name.lower(): name for name in (*BASE_STATES, *FLAGS, "DRAINED", "DRAINING")} | SINFO_NAMES


@dataclass(frozen=True)
class Targets:
    """Each kind of option narrows the choice. Several values of one kind widen it."""

    nodes: Sequence[str] = ()
    exclude: Sequence[str] = ()
    groups: Sequence[str] = ()
    partitions: Sequence[str] = ()
    states: Sequence[str] = ()
    jobs: Sequence[str] = ()

    def with_nodes(self, hostlists: Sequence[str]) -> "Targets":
        return replace(self, nodes=(*hostlists, *self.nodes))

    @property
    def are_given(self) -> bool:
        """Whether anything chooses nodes. `-x` alone does not."""
        return bool(self.nodes or self.groups or self.filter_by_slurm)

    @property
    def filter_by_slurm(self) -> bool:
        return bool(self.partitions or self.states or self.jobs)

    def narrow(self, names: set[str], cluster: Cluster) -> set[str]:
        """Those of the names that are in the partitions, states and jobs."""
        if self.partitions:
            names = names & {node.name for name in split(self.partitions) for node in _partition(name, cluster)}
        if self.states:
            wanted = [_state(word) for word in split(self.states)]
            names = names & {node.name for node in cluster.nodes.values() if _states(node).intersection(wanted)}
        if self.jobs:
            names = names & {name for job in split(self.jobs) for name in _job_nodes(job, cluster)}
        return names


def split(values: Sequence[str]) -> list[str]:
    """The words of an option that can be repeated, and can hold a comma list."""
    words = [word for value in values for word in value.replace(",", " ").split()]
    if values and not words:
        raise SmedicError("an option was given an empty list")
    return words


def _partition(name: str, cluster: Cluster) -> list[Node]:
    if name not in cluster.partitions:
        raise SmedicError(f"Slurm has no partition '{name}' with nodes; {nearest(name, cluster.partitions)}")
    return cluster.partitions[name]


def _state(word: str) -> str:
    if word.lower() not in STATES:
        raise SmedicError(f"there is no node state '{word}'; {nearest(word, STATES)}")
    return STATES[word.lower()]


def _states(node: Node) -> set[str]:
    states = {node.state, *node.flags}
    if "DRAIN" in states:
        states.add("DRAINING" if node.is_allocated else "DRAINED")
    return states


def _job_nodes(job: str, cluster: Cluster) -> list[str]:
    names = [name for known in cluster.jobs if known.has_id(job) for name in known.nodes]
    if not names:
        raise SmedicError(f"job {job} is on no node: it is pending, has ended or does not exist")
    return names
