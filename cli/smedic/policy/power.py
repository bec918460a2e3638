"""Which nodes Slurm's power saving has to leave alone, and which work it rules out.

The power-down is expected at `LastBusyTime` plus `SuspendTime`: the node's own, or the longest of its partitions, or
the cluster's. A node needs no entry if it has over 30 days left, or the site has excluded it by name, partition or
state. An exclusion by count, such as `gpu[01-08]:2`, protects no drained node. No work starts on a node that someone
has told to power down. ParallelCluster is recognised by its `SuspendProgram`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from smedic.model.cases import Case
from smedic.model.records import NodeRecord
from smedic.policy.cases import is_displaced
from smedic.policy.holds import hold_on
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.words import age

HORIZON = 30 * 86400
"""Power saving that is further away than this threatens no hold and no work."""


def time_left(node: Node, cluster: Cluster) -> float:
    """The least time until Slurm powers the node down, if it gets no further job."""
    return math.inf if cluster.power.lists(node.name) else _time_left_unlisted(node, cluster)


def _time_left_unlisted(node: Node, cluster: Cluster) -> float:
    if cluster.power.excludes_unlisted(node):
        return math.inf
    idle_for = cluster.at - node.last_busy if node.last_busy and cluster.is_idle(node) else 0
    return cluster.power.suspend_time_of(node) - max(idle_for, 0)


def why_not_work(node: Node, cluster: Cluster, seconds: float) -> str | None:
    """Why a playbook or a diagnostic that may take so long could lose its node half-way."""
    power = cluster.power
    if node.is_off:
        return f"not powered up ({node.full_state})"
    if power.replaces_drained:
        return "ParallelCluster would terminate its instance once it is drained; see smedic doctor"
    if "POWER_DOWN" in node.flags:  # No exclusion stops that.
        return f"Slurm is to power it down ({node.full_state})"
    if power.can_exclude or (left := time_left(node, cluster)) > seconds:
        return None
    return (
        f"SuspendTime={power.suspend_time_of(node):.0f} may power it down in {age(left)}, and the work may take "
        f"{age(seconds)}; add it to SuspendExcNodes in slurm.conf"
    )


def needs_exclusion(node: Node, cluster: Cluster, case: Case | None) -> bool:
    """Whether power saving must spare the node: smedic has written its hold, or a command of smedic's may run there."""
    hold = hold_on(node)
    is_held = hold is not None and bool(hold.ours or hold.signed_by or is_displaced(hold, case))
    if not cluster.power.can_exclude or not (is_held or node.name in cluster.guarded):
        return False
    return _time_left_unlisted(node, cluster) < HORIZON


@dataclass
class Exclusions:
    """What has to change in `SuspendExcNodes`, and in the record of which entries are smedic's."""

    add: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    forget: list[str] = field(default_factory=list)
    """The controller has lost smedic's entry. If the node is listed now, that is the site's doing."""

    def __bool__(self) -> bool:
        return bool(self.add or self.remove or self.forget)


def exclusions(cluster: Cluster, records: Mapping[str, NodeRecord], only: str | None = None) -> Exclusions:
    power, changes = cluster.power, Exclusions()
    recorded = {name: record.kept_awake for name, record in records.items() if record.kept_awake is not None}
    for name in [only] if only else dict.fromkeys([*cluster.nodes, *recorded]):
        node, record = cluster.nodes.get(name), records.get(name)
        is_needed = node is not None and needs_exclusion(node, cluster, record.case if record else None)
        is_ours = name in recorded and power.lists(name) and (recorded[name] == power.epoch or power.keeps_exclusions)
        if is_needed and not power.lists(name):
            changes.add.append(name)
        elif is_ours and not is_needed:
            changes.remove.append(name)
        elif name in recorded and not is_ours:
            changes.forget.append(name)
    return changes
