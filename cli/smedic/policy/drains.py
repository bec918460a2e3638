"""May it be drained? One answer for sweeps, hooks, people, diagnostics and playbooks."""

from smedic.model.cases import Case, Owner
from smedic.policy.cases import hides_a_persons_hold, is_displaced
from smedic.policy.holds import Hold, hold_on
from smedic.policy.limits import Budget
from smedic.policy.requests import Actor, Background, Ground, Refusal, Request, why_busy, why_changed, why_hands_off
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node


def why_not_drain(
    node: Node, request: Request, cluster: Cluster, background: Background, budget: Budget | None = None
) -> Refusal | None:
    """What speaks against a drain, or against a new reason for a node that is held.

    It is asked when the drain is decided, and again just before the write. The second time there is no `budget`, since
    the holds are counted again after the write.
    """
    hold, case = hold_on(node), background.record(node.name).case
    if request.lends:  # A sweep could end a new hold of smedic's, and a playbook one of Slurm's.
        is_for_a_person = hold and (hold.owner is Owner.PERSON or hold.handed_over)
        return Refusal(Ground.CHANGED, f"it is now {hold.description}") if hold and is_for_a_person else None
    if request.lease:
        if hold and hold.lease and hold.lease.id == request.lease:
            return None
        if request.actor is Actor.PLAYBOOK and is_displaced(hold, case):
            return None
        return Refusal(Ground.CHANGED, f"it is now {hold.description}" if hold else "its hold has been lifted")
    if refusal := why_changed(node, request.seen):
        return refusal
    if request.actor is Actor.PERSON:
        return _for_a_person(node, hold, request)
    if hold and (refusal := _why_not_replace(node, hold, request, cluster, background)):
        return refusal
    # Without its reservation nothing keeps jobs off. A history that cannot be written still has work that has ended.
    is_exposed = node.name not in cluster.guarded or (case and case.unfinished)
    return (
        (None if request.actor is Actor.SWEEP and not hold and is_exposed else why_busy(node, cluster, background))
        or _why_not_powered(node, request, cluster, case)
        or why_hands_off(node, request, cluster, background.controls)
        or (None if hold else _why_no_room(node, request, budget))
    )


def _for_a_person(node: Node, hold: Hold | None, request: Request) -> Refusal | None:
    # --force is about someone else's reason. Nobody who types it means to end a job.
    if node.is_allocated and node.flags & {"POWERING_UP", "POWERED_DOWN"}:
        return Refusal(Ground.POWERING_UP, "it is powering up for a job, which a drain would end")
    if not request.adopts:
        if hold and not hold.ours and hold.signed_by != request.who and not request.force:
            return Refusal(Ground.HELD, f"{hold.description}; --force replaces that reason")
        return None
    if hold is None:
        return Refusal(Ground.CHANGED, "it is in service, so there is no hold to take over")
    if hold.ours:
        return Refusal(Ground.NEEDLESS, f"already {hold.description}")
    return Refusal(Ground.HELD, f"{hold.description}; wait until it is back") if node.is_rebooting else None


def _why_not_replace(
    node: Node, hold: Hold, request: Request, cluster: Cluster, background: Background
) -> Refusal | None:
    if request.actor is Actor.SWEEP:
        remedy = request.cause and request.cause.remedy
        is_graver = hold.remedy and remedy and remedy.rank > hold.remedy.rank
        return None if is_graver and not hold.lease_at(cluster.at) else Refusal(Ground.HELD, hold.description)
    if node.is_rebooting:
        return Refusal(Ground.OFF, f"Slurm shows it as {node.full_state}")
    if lease := hold.lease_at(cluster.at):
        return Refusal(Ground.RESERVED, f"it is reserved for {lease.description}")

    has_consent = request.force or hold.signed_by == request.who
    if request.actor is Actor.DIAG:  # It leaves a reason that is not smedic's as it is.
        refusal = Refusal(Ground.HELD, "it is someone else's to test; --force tests it under their hold")
        return None if hold.ours or has_consent else refusal

    case = background.record(node.name).case
    displaced = case if is_displaced(hold, case) else None
    if hides_a_persons_hold(hold, case) and not (displaced or has_consent):
        return Refusal(Ground.HELD, "Slurm has replaced a person's reason, and their hold stands")
    is_answered = hold.is_slurms and (request.answers_slurm or request.vouches)
    if not (hold.label or displaced or is_answered or (request.vouches and has_consent)):
        advice = f"; --force takes it over, if {hold.holder} agrees" if request.vouches else ""
        return Refusal(Ground.HELD, hold.description + advice)
    # Where planned work has failed, no check knows the fault, so any repair would pass.
    is_planned = displaced.owner is Owner.PLANNED if displaced else hold.is_planned
    may_mend = request.vouches or request.force or (request.mends and not is_planned) or request.retries
    if (why := displaced.needs_a_person if displaced else hold.handed_over) and not may_mend:
        return Refusal(Ground.HELD, f"it needs a person: {why}; --force takes it all the same")
    return None


def sleeps_with_a_fault(node: Node, cluster: Cluster, case: Case | None) -> bool:
    """Whether Slurm would power the node up for a job although nothing has ended its fault."""
    is_powered_down = node.is_off and not node.is_future
    # Under ParallelCluster the next job gets another machine.
    return is_powered_down and bool(case and case.open_faults) and not cluster.power.replaces_drained


def _why_not_powered(node: Node, request: Request, cluster: Cluster, case: Case | None) -> Refusal | None:
    if request.actor is Actor.SWEEP and sleeps_with_a_fault(node, cluster, case) and not node.is_allocated:
        return None
    if node.is_off:
        return Refusal(Ground.OFF, f"not powered up ({node.full_state})")
    # A drain ends the job of a node that is powering up. An idle one can get a job before our write arrives,
    # and its driver may simply not be loaded yet.
    if "POWERING_UP" in node.flags:
        return Refusal(Ground.POWERING_UP, f"not powered up ({node.full_state})", passes=True)
    return None


def _why_no_room(node: Node, request: Request, budget: Budget | None) -> Refusal | None:
    limit = budget and budget.why_no_room(node, request.cause.remedy if request.cause else None)
    return Refusal(Ground.LIMIT, limit, passes=True) if limit else None
