"""A repair's hold in Slurm. Each write asks first whether the hold is still the one that the repair knows."""

from dataclasses import replace

from smedic.history.repairs import Repair, Run
from smedic.model.findings import Finding, Remedy, most_severe
from smedic.model.records import EventKind
from smedic.model.results import Action, Kind
from smedic.policy import cases
from smedic.policy.drains import why_not_drain
from smedic.policy.holds import PLANNED, SMEDIC, Hold, Lease, handing_over, hold_on, keeping, reason_for, stand_in
from smedic.policy.requests import Actor, Request
from smedic.repair.language.playbook import Playbook
from smedic.repair.step_context import TICKET, Done, StepContext, Waiting, playbook_of
from smedic.slurm.nodes import Node
from smedic.util.words import one_line


def is_held_for(repair: Repair, node: Node) -> bool:
    """Whether the node's reason has this repair's lease, even one that has run out."""
    hold = hold_on(node)
    return bool(hold and hold.lease and hold.lease.id == repair.id)


def is_displaced(ctx: StepContext) -> bool:
    return cases.is_displaced(ctx.hold, ctx.record.case)


def request_to_take(node: Node, playbook: Playbook, run: Run | None, *, retries: bool) -> Request:
    """The request to hold the node for the playbook. With no run, it is `remediate` that asks."""
    who, force, outline = run.who if run else SMEDIC, bool(run and run.force), playbook.outline
    vouches = outline.vouches and who != SMEDIC
    request = Request(Actor.PLAYBOOK, who, node, force=force, vouches=vouches, retries=retries)
    slurms = filter(None, [hold.slurms_cause, hold.cause_if_silent]) if (hold := hold_on(node)) else ()
    return replace(request, mends=bool(outline.answers), answers_slurm=any(map(playbook.fit, slurms)))


def take(ctx: StepContext) -> Done | Waiting:
    """Hold the node, with a lease that has run out already. So sweeps go on judging it until there is work to do."""
    node, before, run, transaction = ctx.node, ctx.hold, ctx.run, ctx.transaction
    if ctx.repair.holds:
        return Done()
    limits, background = None if run.ignore_limits else ctx.settings.limits, transaction.background
    request = replace(request_to_take(node, ctx.playbook, run, retries=ctx.repair.is_retry), limits=limits)
    budget = None if before else background.budget(transaction.cluster, limits, ctx.now)
    if refusal := why_not_drain(node, request, transaction.cluster, background, budget):
        return Waiting(refusal.why)
    why = f"for {ctx.repair.playbook}" + (f"; was {before.description}" if before and not before.ours else "")
    action = Action(Kind.DRAIN, why, reason_for(ctx.cause or _planned(ctx), _earlier(node), _lease(ctx, ctx.now)))
    if trouble := _act(ctx, action, request, EventKind.PLAYBOOK):
        return trouble
    ctx.repair.holds, ctx.repair.reason_before = True, node.reason.text if before and node.reason else None
    ctx.repair.found_unfinished = bool(ctx.record.case and ctx.record.case.unfinished)
    if ticket := ctx.variables.get(TICKET):
        transaction.update_case(node.name, ticket=one_line(ticket, 200))
    if ctx.playbook.outline.vouches:
        transaction.repaired(node.name, ctx.now)
    return Done()


def keep_lease(ctx: StepContext) -> Waiting | None:
    """Renew the lease once a third of it is used up. It keeps sweeps away, and takes the reason back from Slurm."""
    lease, length = ctx.hold and ctx.hold.lease, ctx.lease_length
    needed = max(ctx.now + length * 2 / 3, ctx.repair.settles_until)
    if lease and lease.work == ctx.repair.playbook and lease.until > needed:
        return None
    return _write_lease(ctx, needed + length / 3)


def let_lapse(ctx: StepContext) -> None:
    """End the lease while the repair waits, but not before the node has settled.

    A sweep cannot know of a reset, and would raise the hold.
    """
    until = max(ctx.now, ctx.repair.settles_until)
    if not (ctx.repair.holds and ctx.hold and ctx.hold.lease):
        return
    is_short = ctx.now < until and not ctx.hold.lease_at(until - 1)  # A reason has whole seconds.
    if is_short or ctx.hold.lease_at(until):
        _write_lease(ctx, until)


def mark_unfinished(ctx: StepContext) -> None:
    """Record that planned work runs a command. No check would show that it has stopped half way."""
    case, run = ctx.record.case, ctx.run
    is_a_repair = ctx.cause and playbook_of(run, run.playbook).outline.answers
    if ctx.repair.holds and case and not (case.unfinished or is_a_repair or ctx.is_automatic):
        ctx.transaction.update_case(case.node, unfinished=run.playbook)


def own_request(ctx: StepContext) -> Request:
    return Request(ctx.transaction.actor, ctx.run.who, lease=ctx.repair.id)


def release(ctx: StepContext, why: str, request: Request) -> Waiting | None:
    if trouble := _act(ctx, Action(Kind.RESUME, why), request, None if ctx.cause else EventKind.PLAYBOOK):
        return trouble
    after_release(ctx)
    return None


def after_release(ctx: StepContext) -> None:
    ctx.repair.holds, ctx.repair.released = False, True
    if ctx.is_vouched_for:
        ctx.transaction.vouch(ctx.repair.node, ctx.run.who)


def give_back(ctx: StepContext, why: str) -> Waiting | None:
    """Leaves a node to which nothing has been done as it was found."""
    repair, request = ctx.repair, own_request(ctx)
    if repair.reason_before:
        action = Action(Kind.DRAIN, f"as before {repair.playbook}", repair.reason_before)
    elif repair.hold or is_displaced(ctx) or ctx.node.state == "DOWN":
        return leave(ctx, why)
    elif ctx.cause:
        return leave(ctx, None)
    else:
        action, request = Action(Kind.RESUME, why), replace(request, undoes=True)
    if trouble := _act(ctx, action, request, EventKind.PLAYBOOK):
        return trouble
    repair.holds = False
    return None


def leave(ctx: StepContext, why: str | None, least: Remedy = Remedy.FIX) -> Waiting | None:
    """Takes the lease out of the reason. With `why`, only a person ends the hold."""
    stated = ctx.cause or _stated(ctx)
    stated = most_severe([stated, replace(stated, remedy=least)]) or stated
    reason = reason_for(stated, (handing_over(why) if why else "") + _earlier(ctx.node))
    action = Action(Kind.DRAIN, f"for a person: {why}" if why else f"as before {ctx.repair.playbook}", reason)
    if trouble := _act(ctx, action, own_request(ctx), EventKind.PLAYBOOK):
        return trouble
    ctx.repair.holds = False
    return None


def handed_to_a_person(hold: Hold, why: str) -> tuple[Action, Request]:
    """The write that leaves a hold to a person, where its playbook's progress is not on record."""
    assert hold.stated
    assert hold.lease
    reason = reason_for(hold.stated, handing_over(why) + hold.adopted_from)
    return Action(Kind.DRAIN, f"for a person: {why}", reason), Request(Actor.PLAYBOOK, lease=hold.lease.id)


def _planned(ctx: StepContext) -> Finding:
    return stand_in(PLANNED + ctx.repair.playbook, "planned work")


def _stated(ctx: StepContext) -> Finding:
    return (ctx.hold and ctx.hold.stated) or ctx.cause or _planned(ctx)


def _earlier(node: Node) -> str:
    """The end of a reason that keeps the words of whoever held the node before smedic."""
    if not (hold := hold_on(node)):
        return ""
    if hold.ours:
        return hold.adopted_from
    return keeping(node.reason.text if node.reason else "")


def _lease(ctx: StepContext, until: float) -> Lease:
    return Lease(ctx.repair.playbook, ctx.run.who, until, ctx.repair.id)


def _write_lease(ctx: StepContext, until: float) -> Waiting | None:
    kept = ctx.hold.kept if ctx.hold and ctx.hold.ours else _earlier(ctx.node)
    name, reason = ctx.repair.node, reason_for(_stated(ctx), kept, _lease(ctx, until))
    plan = Action(Kind.DRAIN, "", reason), own_request(ctx)
    outcome = ctx.transaction.act({name: plan}, quietly=True)[name]
    return None if outcome.applied else Waiting(f"its lease could not be written: {outcome.why}")


def _act(ctx: StepContext, action: Action, request: Request, kind: EventKind | None) -> Waiting | None:
    outcome = ctx.transaction.act({ctx.node.name: (action, request)}, kind)[ctx.node.name]
    return None if outcome.applied else Waiting(f"Slurm was not changed: {outcome.why}")
