"""What a sweep does about its findings: an action for every node, each with its reason."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from smedic.findings import Finding, Status, worst
from smedic.nodesets import natural
from smedic.policy.holds import hold_on, reason_for
from smedic.policy.limits import Applies, Budget, find_incidents
from smedic.results import Action, Incident, Kind, Withheld
from smedic.settings.schema import Limits
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node


@dataclass(frozen=True)
class Decision:
    actions: dict[str, Action]
    """The gravest first."""
    causes: dict[str, Finding]
    """The finding behind each drain."""
    incidents: tuple[Incident, ...]


def decide(
    findings: Mapping[str, Sequence[Finding]], cluster: Cluster, limits: Limits | None, applies: Applies, now: float
) -> Decision:
    incidents = find_incidents(findings, cluster, limits, applies) if limits else []
    budget = Budget(cluster, limits, now) if limits else None
    common = {incident.label for incident in incidents}
    causes = {name: _gravest([f for f in seen if f.label not in common]) for name, seen in findings.items()}

    def urgency(name: str) -> tuple[int, list[str | int]]:
        cause = causes[name]
        return -cause.remedy.rank if cause and cause.remedy else 1, natural(name)

    actions = {}
    for name in sorted(findings, key=urgency):
        node, cause = cluster.nodes.get(name), causes[name]
        if node is None:
            actions[name] = Action(Kind.NONE, "not a Slurm node")
        elif cause:
            actions[name] = objection(node, cause, cluster) or _drain(node, cause, budget)
        elif hold := hold_on(node):
            actions[name] = Action(Kind.NONE, hold.description)
        elif failure := _gravest(findings[name]):
            actions[name] = Action(Kind.NONE, f"{failure.label} has a common cause", withheld=Withheld.INCIDENT)
        elif worst(finding.status for finding in findings[name]) is Status.UNKNOWN:
            actions[name] = Action(Kind.NONE, "unknown is no reason to drain")
        else:
            actions[name] = Action(Kind.NONE, "nothing fails")
    drains = {name: cause for name, cause in causes.items() if cause and actions[name].kind is Kind.DRAIN}
    return Decision(actions, drains, tuple(incidents))


def objection(node: Node, cause: Finding, cluster: Cluster) -> Action | None:
    """What in the node's own state speaks against draining it. This is asked again just before the write."""
    if hold := hold_on(node):
        graver = hold.ours and hold.remedy and cause.remedy and cause.remedy.rank > hold.remedy.rank
        if not graver:
            return Action(Kind.NONE, hold.description)
    if node.name in cluster.maintenance or "MAINTENANCE" in node.flags:
        reservation = cluster.maintenance.get(node.name, "")
        return Action(Kind.NONE, f"in maintenance {reservation}".strip(), withheld=Withheld.MAINTENANCE)
    # A drain ends the job of a node that is powering up. An idle one can get a job before our write arrives,
    # and its driver may simply not be loaded yet.
    if node.is_off or "POWERING_UP" in node.flags:
        return Action(Kind.NONE, f"not powered up ({node.full_state})", withheld=Withheld.POWER)
    return None


def _gravest(findings: Sequence[Finding]) -> Finding | None:
    return max((f for f in findings if f.status is Status.FAIL), key=lambda f: f.gravity, default=None)


def _drain(node: Node, cause: Finding, budget: Budget | None) -> Action:
    if hold := hold_on(node):  # It is out of service already, so no limit stands in the way.
        if budget:
            budget.spend(node, cause.remedy, this_hour=False)
        return Action(Kind.DRAIN, f"{cause.label} is graver than {hold.label}", reason_for(cause))
    if budget:
        if limit := budget.objection(node, cause.remedy):
            return Action(Kind.NONE, limit, withheld=Withheld.LIMIT)
        budget.spend(node, cause.remedy)
    return Action(Kind.DRAIN, f"{cause.label} fails", reason_for(cause))
