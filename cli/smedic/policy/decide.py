"""What a sweep does about its findings: an action for every node, each with its reason."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from smedic.model.findings import Finding, Status, most_severe, worst
from smedic.model.results import Action, Incident, Kind, Withheld
from smedic.policy.drains import sleeps_with_a_fault, why_not_drain
from smedic.policy.holds import Hold, handing_over, hold_on, reason_for
from smedic.policy.limits import Applies, Budget, find_incidents
from smedic.policy.requests import Actor, Background, Request
from smedic.policy.returns import why_not_resume
from smedic.settings.schema import Limits
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.nodesets import natural


@dataclass(frozen=True)
class Decision:
    actions: dict[str, Action]
    """The gravest first."""
    plans: dict[str, tuple[Action, Request]]
    """The drains and resumes among them."""
    incidents: tuple[Incident, ...]


def decide(
    findings: Mapping[str, Sequence[Finding]],
    cluster: Cluster,
    limits: Limits | None,
    applies: Applies,
    now: float,
    background: Background | None = None,
    *,
    overtaken: Collection[str] = (),
    counted: Collection[str] = (),
) -> Decision:
    """The action for each node.

    `overtaken` nodes were resumed or repaired during the sweep. For `counted` ones it was a clean sweep.
    """
    background = background or Background()
    controls = background.controls
    findings = {name: (*seen, *_faults_out_of_sight(name, cluster, background)) for name, seen in findings.items()}
    incidents = find_incidents(findings, cluster, limits, applies, background.acknowledged) if limits else []
    budget = background.budget(cluster, limits, now)
    common = {incident.label for incident in incidents}
    unsilenced = {name: controls.unsilenced(name, tuple(seen)) for name, seen in findings.items()}
    causes = {name: most_severe(f for f in seen if f.label not in common) for name, seen in unsilenced.items()}

    def urgency(name: str) -> tuple[int, list[str | int]]:
        cause = causes[name]
        return -cause.remedy.rank if cause and cause.remedy else 1, natural(name)

    actions, plans = {}, {}
    for name in sorted(findings, key=urgency):
        if not (node := cluster.nodes.get(name)):
            actions[name] = Action(Kind.NONE, "not a Slurm node")
            continue
        request, hold = Request(Actor.SWEEP, seen=node), hold_on(node)
        if cause := causes[name]:
            request = Request(Actor.SWEEP, cause=cause, limits=limits)
            action = drain_for(node, request, cluster, background, budget, is_overtaken=name in overtaken)
        elif hold and hold.ours and name in background.records and not most_severe(findings[name]):
            action = _return(node, hold, request, cluster, background, counts=name in counted)
        elif hold:
            action = Action(Kind.NONE, hold.description)
        elif failure := most_severe(unsilenced[name]):
            action = Action(Kind.NONE, f"{failure.label} has a common cause", withheld=Withheld.INCIDENT)
        elif (failure := most_severe(findings[name])) and (silence := controls.silence_on(name, failure)):
            action = Action(Kind.NONE, f"silenced {silence.terms}", withheld=Withheld.SILENCED)
        elif worst(finding.status for finding in findings[name]) is Status.UNKNOWN:
            action = Action(Kind.NONE, "unknown is no reason to drain")
        else:
            action = Action(Kind.NONE, "nothing fails")
        actions[name] = action
        if action.kind is not Kind.NONE:
            plans[name] = action, request
    return Decision(actions, plans, tuple(incidents))


def _faults_out_of_sight(name: str, cluster: Cluster, background: Background) -> list[Finding]:
    """The open faults of a node that has lost its hold while no check can look at it: it is off, or half updated."""
    node, case = cluster.nodes.get(name), background.record(name).case
    if not node or not case or hold_on(node):
        return []
    is_unseen = sleeps_with_a_fault(node, cluster, case) or (case.unfinished and case.work)
    return [fault.finding for fault in case.open_faults] if is_unseen else []


def drain_for(
    node: Node, request: Request, cluster: Cluster, background: Background, budget: Budget | None, *, is_overtaken: bool
) -> Action:
    """The action for a node that fails with the request's cause. A drain is taken from the budget."""
    cause, hold = request.cause, hold_on(node)
    assert cause
    if refusal := why_not_drain(node, request, cluster, background, budget):
        return refusal.instead_of(Kind.DRAIN, request)
    if is_overtaken:
        return Action(
            Kind.NONE, "its hold or its case ended during this sweep; the next decides", withheld=Withheld.OVERTAKEN
        )
    if budget and not (hold and node.name in background.acknowledged):
        budget.spend(node, cause.remedy, this_hour=not hold)
    if hold:
        return Action(
            Kind.DRAIN, f"{cause.label} fails, so the remedy is now {cause.remedy}", reason_for(cause, hold.kept)
        )
    case = background.record(node.name).case
    reason = reason_for(cause, handing_over(case.needs_a_person) if case and case.needs_a_person else "")
    why = f"it was powered down with {cause.label} still open" if node.is_off else f"{cause.label} fails"
    return Action(Kind.DRAIN, why, reason)


def _return(
    node: Node, hold: Hold, request: Request, cluster: Cluster, background: Background, *, counts: bool
) -> Action:
    if refusal := why_not_resume(node, request, cluster, background):
        return Action(Kind.NONE, f"{hold.description}; {refusal.why}")
    if not counts:
        return Action(Kind.NONE, f"{hold.description}; this sweep does not count")
    return Action(Kind.RESUME, f"clean again after {hold.label}")
