"""Safety rule 6: how much of a cluster smedic may take out of service."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from smedic.model.cases import Owner
from smedic.model.findings import STAND_INS, Finding, Remedy, Status
from smedic.model.labels import BMC_CHECK
from smedic.model.results import Incident
from smedic.policy.holds import Hold, hold_on
from smedic.settings.schema import Limits
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.words import HOUR, count

Applies = Callable[[str, Node], bool]
"""Whether a check, by name, is meant for a node at all."""

_TAKES_NO_JOB = {"NOT_RESPONDING", "INVALID_REG"}


def find_incidents(
    findings: Mapping[str, Sequence[Finding]],
    cluster: Cluster,
    limits: Limits,
    applies: Applies,
    acknowledged: Collection[str] = (),
) -> list[Incident]:
    """A held node that a person has in hand is no sign of a common cause, and neither is what no sweep has found.

    The share is of all powered-up nodes that the check applies to. A node held earlier for the code counts as failing
    unless it was checked again. Failed diagnostics and network tests do not count, nor does what a node had before it
    stopped answering: a doubt must not keep failing nodes in service.
    """
    failing: dict[tuple[str, str], set[str]] = defaultdict(set)
    for node in cluster.nodes.values():
        seen, hold = findings.get(node.name, ()), hold_on(node)
        if hold and node.name in acknowledged:
            continue
        if any(finding.is_unreachable for finding in seen):
            seen, hold = [finding for finding in seen if finding.check == BMC_CHECK], None
        for finding in seen:
            if finding.status is Status.FAIL and not finding.test:
                failing[finding.check, finding.code].add(node.name)
        # A sweep of a few nodes cannot see the whole incident, but earlier holds show the rest of it.
        if hold and (cause := hold.cause) and not cause.test and all(finding.check != cause.check for finding in seen):
            failing[cause.check, cause.code].add(node.name)

    incidents = []
    for (check, code), names in failing.items():
        if check in STAND_INS:
            continue
        out_of = sum(
            node.name in names or _is_judged(check, node, findings, applies) for node in cluster.nodes.values()
        )
        if len(names) > limits.incident.of(out_of) and not names.isdisjoint(findings):
            incidents.append(Incident(check, code, tuple(sorted(names)), out_of))
    return incidents


def _is_judged(check: str, node: Node, findings: Mapping[str, Sequence[Finding]], applies: Applies) -> bool:
    """By this sweep or, where that says nothing, by sweeps in general."""
    if statuses := {finding.status for finding in findings.get(node.name, ()) if finding.check == check}:
        return statuses != {Status.SKIP}
    return not node.is_off and applies(check, node)


class Budget:
    """What is left of the limits. It starts from the holds that Slurm shows, so it needs no memory of its own.

    Holds for faults and planned holds are counted apart. A remedy of None stands for planned work.

    Shares round down, and FUTURE nodes do not count. A new reason for a held node needs no room, but it renews the
    stamp by which the hourly limit counts, so repairing an old hold takes some. A node that fails a diagnostic counts
    against both budgets.
    """

    def __init__(self, cluster: Cluster, limits: Limits, now: float, acknowledged: Collection[str] = ()) -> None:
        self.limits = limits
        nodes = [node for node in cluster.nodes.values() if not node.is_future]
        self.hourly = limits.drains_per_hour.of(len(nodes))
        self.sizes = Counter(partition for node in nodes for partition in node.partitions)
        # Names of nodes by partition, and under None for the last hour.
        self.faults: dict[str | None, set[str]] = defaultdict(set)
        self.planned: dict[str | None, set[str]] = defaultdict(set)
        self.in_service: dict[str | None, set[str]] = defaultdict(set)
        self.held_for_a_fix: set[str] = set()
        for node in nodes:
            hold = hold_on(node)
            # A node that Slurm had taken out is no loss for which smedic could be to blame.
            if hold and hold.ours and not hold.was_slurms and node.name not in acknowledged:
                since = node.reason.time if node.reason else None
                this_hour = since is None or since > now - HOUR
                self.spend(node, _charged_as(hold), this_hour=this_hour)
                # A diagnostic that wrongly fails every node must not work its way through the cluster.
                if hold.is_for_a_diagnostic:
                    self.spend(node, None, this_hour=this_hour)
            elif not hold and _takes_jobs(node, cluster):
                for partition in node.partitions:
                    self.in_service[partition].add(node.name)

    def why_no_room(self, node: Node, remedy: Remedy | None) -> str | None:
        scopes: dict[str | None, int] = {None: self.hourly}
        scopes |= {name: self.limits.holds_per_partition.of(self.sizes[name]) for name in node.partitions}
        for scope, limit in scopes.items():
            share = int(limit * self.limits.fix_percent / 100)
            if remedy is None and len(self.planned[scope]) >= share:
                return self._limit_in_words(share, scope, "planned")
            if remedy and len(self.faults[scope]) >= limit:
                return self._limit_in_words(limit, scope)
            if remedy is Remedy.FIX and len(self.faults[scope] & self.held_for_a_fix) >= share:
                return self._limit_in_words(share, scope, "software")
            left = len(self.in_service[scope] - {node.name})
            if remedy in (None, Remedy.FIX) and scope is not None and left < self.limits.keep_in_service:
                return f"partition {scope} would have {count(left, 'node')} in service (limits.keep_in_service)"
        return None

    def _limit_in_words(self, limit: int, partition: str | None, kind: str | None = None) -> str:
        """A `kind` of hold gets only a share of the setting."""
        noun, where, setting = "drain", "in the last hour", "limits.drains_per_hour"
        if partition is not None:
            noun, where, setting = "hold", f"in partition {partition}", "limits.holds_per_partition"
        if kind:
            noun, setting = f"{kind} {noun}", f"{self.limits.fix_percent:g}% of {setting}"
        return f"{count(limit, noun)} {where} is the limit ({setting})"

    def spend(self, node: Node, remedy: Remedy | None, *, this_hour: bool = True) -> None:
        for scope in [*node.partitions, None] if this_hour else node.partitions:
            (self.faults if remedy else self.planned)[scope].add(node.name)
            self.in_service[scope].discard(node.name)
        if remedy is Remedy.FIX:
            self.held_for_a_fix.add(node.name)
        elif remedy:
            self.held_for_a_fix.discard(node.name)


def _takes_jobs(node: Node, cluster: Cluster) -> bool:
    return not (node.flags & _TAKES_NO_JOB or node.name in cluster.guarded or cluster.is_in_maintenance(node))


def _charged_as(hold: Hold) -> Remedy | None:
    return None if hold.owner is Owner.PLANNED else hold.remedy or Remedy.REPLACE


def overdraft(name: str, before: Cluster, after: Cluster, limits: Limits, acknowledged: Collection[str]) -> str | None:
    """The limit that smedic's new hold on this node passes.

    The holds of `before` come first. The others take their places by stamp and then by name, so all writers agree.
    """

    def place(node: Node) -> tuple[float, str]:
        return (node.reason and node.reason.time) or 0, node.name

    def is_new(node: Node) -> bool:
        return bool((hold := hold_on(node)) and hold.ours and not hold_on(before.nodes.get(node.name)))

    mine = after.nodes.get(name)
    if not mine or not (hold := hold_on(mine)) or not hold.ours:
        return None
    later = [mine, *(node for node in after.nodes.values() if place(node) > place(mine) and is_new(node))]
    undone = {node.name: replace(node, flags=node.flags - {"DRAIN"}, reason=None) for node in later}
    budget = Budget(replace(after, nodes={**after.nodes, **undone}), limits, after.at, acknowledged)
    return budget.why_no_room(mine, _charged_as(hold))
