"""What a sweep does about its findings: an action for every node, each with its reason."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from smedic.basics.nodesets import natural
from smedic.core.findings import Finding, Status, gravest, worst
from smedic.core.results import Action, Incident, Kind, Withheld
from smedic.policy.controls import Controls
from smedic.policy.holds import Hold, hold_on, reason_for
from smedic.policy.limits import Applies, Budget, find_incidents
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


@dataclass(frozen=True)
class Background:
    """What the history and the admin add to the findings."""

    controls: Controls = field(default_factory=Controls)
    obstacles: Mapping[str, str | None] = field(default_factory=dict)
    """For nodes that smedic holds, what stands in the way of their return. None where it is earned."""
    overtaken: frozenset[str] = frozenset()


def decide(
    findings: Mapping[str, Sequence[Finding]],
    cluster: Cluster,
    limits: Limits | None,
    applies: Applies,
    now: float,
    background: Background | None = None,
) -> Decision:
    background = background or Background()
    controls = background.controls
    incidents = find_incidents(findings, cluster, limits, applies) if limits else []
    budget = Budget(cluster, limits, now) if limits else None
    common = {incident.label for incident in incidents}
    audible = {name: controls.audible(name, tuple(seen)) for name, seen in findings.items()}
    causes = {name: gravest(f for f in seen if f.label not in common) for name, seen in audible.items()}

    def urgency(name: str) -> tuple[int, list[str | int]]:
        cause = causes[name]
        return -cause.remedy.rank if cause and cause.remedy else 1, natural(name)

    actions = {}
    for name in sorted(findings, key=urgency):
        node, cause = cluster.nodes.get(name), causes[name]
        if node is None:
            actions[name] = Action(Kind.NONE, "not a Slurm node")
        elif cause:
            actions[name] = (
                objection(node, cause, cluster) or _overruled(name, background) or _drain(node, cause, budget)
            )
        elif (hold := hold_on(node)) and hold.ours and name in background.obstacles and not gravest(findings[name]):
            actions[name] = _return(node, hold, cluster, background)
        elif hold:
            actions[name] = Action(Kind.NONE, hold.description)
        elif failure := gravest(audible[name]):
            actions[name] = Action(Kind.NONE, f"{failure.label} has a common cause", withheld=Withheld.INCIDENT)
        elif (failure := gravest(findings[name])) and (silence := controls.silence_on(name, failure)):
            actions[name] = Action(Kind.NONE, f"silenced {silence.terms}", withheld=Withheld.SILENCED)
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
        if not graver or hold.lease_at(cluster.at):
            return Action(Kind.NONE, hold.description)
    return _out_of_bounds(node, cluster)


def objection_to_return(node: Node, judged: Node, cluster: Cluster) -> Action | None:
    """Asked just before the write. The clean sweeps vouch only for the very hold under which they were made."""
    hold = hold_on(node)
    if hold is None:
        return Action(Kind.NONE, "resumed by someone else meanwhile")
    if (hold, node.reason, node.state == "DOWN") != (hold_on(judged), judged.reason, judged.state == "DOWN"):
        return Action(Kind.NONE, hold.description)
    if hold.lease_at(cluster.at):
        return Action(Kind.NONE, hold.description)
    bounds = _out_of_bounds(node, cluster)
    return bounds and Action(Kind.NONE, f"{hold.description}; {bounds.why}")


def _return(node: Node, hold: Hold, cluster: Cluster, background: Background) -> Action:
    pause = background.controls.pause_on(node.name)
    if why := background.obstacles[node.name] or (pause and pause.description):
        return Action(Kind.NONE, f"{hold.description}; {why}")
    return objection_to_return(node, node, cluster) or Action(Kind.RESUME, f"clean again after {hold.label}")


def _overruled(name: str, background: Background) -> Action | None:
    if pause := background.controls.pause_on(name):
        return Action(Kind.NONE, pause.description, withheld=Withheld.PAUSED)
    if name in background.overtaken:
        return Action(Kind.NONE, "it was resumed during this sweep; the next decides", withheld=Withheld.OVERTAKEN)
    return None


def _out_of_bounds(node: Node, cluster: Cluster) -> Action | None:
    if cluster.is_in_maintenance(node):
        reservation = cluster.maintenance.get(node.name, "")
        return Action(Kind.NONE, f"in maintenance {reservation}".strip(), withheld=Withheld.MAINTENANCE)
    # A drain ends the job of a node that is powering up. An idle one can get a job before our write arrives,
    # and its driver may simply not be loaded yet.
    if node.is_off or "POWERING_UP" in node.flags:
        return Action(Kind.NONE, f"not powered up ({node.full_state})", withheld=Withheld.POWER)
    return None


def _drain(node: Node, cause: Finding, budget: Budget | None) -> Action:
    if hold := hold_on(node):  # It is out of service already, so no limit stands in the way.
        if budget:
            budget.spend(node, cause.remedy, this_hour=False)
        return Action(Kind.DRAIN, f"{cause.label} is graver than {hold.label}", reason_for(cause, hold.kept))
    if budget:
        if limit := budget.objection(node, cause.remedy):
            return Action(Kind.NONE, limit, withheld=Withheld.LIMIT)
        budget.spend(node, cause.remedy)
    return Action(Kind.DRAIN, f"{cause.label} fails", reason_for(cause))
