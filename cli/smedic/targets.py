"""From what the admin typed to the hosts that a command works on."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from smedic.errors import SmedicError
from smedic.fanout.transport import Host
from smedic.nodesets import expand, fold, natural
from smedic.settings.document import nearest
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node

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
    partitions: Sequence[str] = ()
    states: Sequence[str] = ()
    jobs: Sequence[str] = ()

    def resolve(self, cluster: Cluster) -> list[Host]:
        names = slurm_nodes(self.nodes, cluster) if self.nodes else list(cluster.nodes)
        chosen = set(names) - set(slurm_nodes(self.exclude, cluster) if self.exclude else ())
        if self.partitions:
            chosen &= {node.name for name in split(self.partitions) for node in _partition(name, cluster)}
        if self.states:
            wanted = [_state(word) for word in split(self.states)]
            chosen &= {node.name for node in cluster.nodes.values() if _states(node).intersection(wanted)}
        if self.jobs:
            chosen &= {name for job in split(self.jobs) for name in _job_nodes(job, cluster)}
        return [Host(name, cluster.nodes[name].address) for name in sorted(chosen, key=natural)]


def split(values: Sequence[str]) -> list[str]:
    """The words of an option that can be repeated, and can hold a comma list."""
    words = [word for value in values for word in value.replace(",", " ").split()]
    if values and not words:
        raise SmedicError("an option has an empty list")
    return words


def slurm_nodes(hostlists: Sequence[str], cluster: Cluster) -> list[str]:
    names = expand(",".join(hostlists))
    # A variable that a script forgot to set must not select every node, nor pass for a job well done.
    if not names:
        raise SmedicError("the host list is empty")
    if strangers := [name for name in names if name not in cluster.nodes]:
        raise SmedicError(f"Slurm has no node {fold(strangers)}")
    return names


def this_machine(cluster: Cluster) -> Host:
    """Under its name in Slurm, if it has one."""
    full = socket.gethostname()
    short = full.partition(".")[0]
    by_hostname = {node.hostname: name for name, node in cluster.nodes.items()}
    candidates = (os.environ.get("SLURMD_NODENAME"), by_hostname.get(full), by_hostname.get(short), full, short)
    name = next((name for name in candidates if name and name in cluster.nodes), short)
    return Host(name, "localhost")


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
