"""Safety rule 5: how much of a cluster smedic may take out of service."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from smedic.findings import Finding, Remedy, Status
from smedic.policy.holds import hold_on
from smedic.results import Incident
from smedic.settings.schema import Limits
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.words import count

Applies = Callable[[str, Node], bool]
"""Whether a check, by name, is meant for a node at all."""

HOUR = 3600


def find_incidents(
    findings: Mapping[str, Sequence[Finding]], cluster: Cluster, limits: Limits, applies: Applies
) -> list[Incident]:
    failing: dict[str, set[str]] = defaultdict(set)
    for node in cluster.nodes.values():
        seen = findings.get(node.name, ())
        for finding in seen:
            if finding.status is Status.FAIL:
                failing[finding.label].add(node.name)
        # A sweep of a few nodes cannot see the whole incident, but earlier holds show the rest of it.
        hold = hold_on(node)
        if hold and hold.label and not any(hold.label.startswith(f"{finding.check}/") for finding in seen):
            failing[hold.label].add(node.name)

    incidents = []
    for label, names in failing.items():
        check = label.partition("/")[0]
        out_of = sum(
            node.name in names or (not node.is_off and applies(check, node) and not _skipped(check, node, findings))
            for node in cluster.nodes.values()
        )
        if len(names) > limits.incident.of(out_of) and not names.isdisjoint(findings):
            incidents.append(Incident(label, tuple(sorted(names)), out_of))
    return incidents


def _skipped(check: str, node: Node, findings: Mapping[str, Sequence[Finding]]) -> bool:
    return {finding.status for finding in findings.get(node.name, ()) if finding.check == check} == {Status.SKIP}


class Budget:
    """What is left of the limits. It starts from the holds that Slurm shows, so it needs no memory of its own."""

    def __init__(self, cluster: Cluster, limits: Limits, now: float) -> None:
        self.limits = limits
        nodes = [node for node in cluster.nodes.values() if not node.is_future]
        self.hourly = limits.drains_per_hour.of(len(nodes))
        self.sizes = Counter(partition for node in nodes for partition in node.partitions)
        self.in_service = self.sizes.copy()
        # By partition, and under None for the last hour.
        self.holds: Counter[str | None] = Counter()
        self.fix_holds: Counter[str | None] = Counter()
        for node in nodes:
            if (hold := hold_on(node)) and hold.ours:
                since = node.reason.time if node.reason else None
                self.spend(node, hold.remedy, this_hour=since is None or since > now - HOUR)
            elif hold:
                self.in_service.subtract(node.partitions)

    def objection(self, node: Node, remedy: Remedy | None) -> str | None:
        scopes: dict[str | None, int] = {None: self.hourly}
        scopes |= {name: self.limits.holds_per_partition.of(self.sizes[name]) for name in node.partitions}
        for scope, limit in scopes.items():
            noun, where = ("drain", "an hour") if scope is None else ("hold", f"in partition {scope}")
            if self.holds[scope] >= limit:
                return f"at the limit of {count(limit, noun)} {where}"
            if remedy is Remedy.FIX:
                share = int(limit * self.limits.fix_percent / 100)
                if self.fix_holds[scope] >= share:
                    return f"at the limit of {count(share, f'fix {noun}')} {where}"
                if scope is not None and self.in_service[scope] <= self.limits.keep_in_service:
                    return f"partition {scope} has only {count(self.in_service[scope], 'node')} in service"
        return None

    def spend(self, node: Node, remedy: Remedy | None, *, this_hour: bool = True) -> None:
        scopes = [*node.partitions, *[None] * this_hour]
        self.holds.update(scopes)
        if remedy is Remedy.FIX:
            self.fix_holds.update(scopes)
        self.in_service.subtract(node.partitions)
