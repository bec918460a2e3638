"""The safety rules that stand before every step, whatever the playbook says. There is no I/O here."""

from collections.abc import Sequence

from smedic.control.transaction import Transaction
from smedic.history.repairs import PlaybookAttempt, Repair, Run, Stage
from smedic.model.findings import Remedy
from smedic.policy.diag import timeout_of
from smedic.policy.drains import why_not_drain
from smedic.policy.holds import DIAGNOSING
from smedic.policy.power import why_not_work
from smedic.policy.requests import why_hands_off
from smedic.repair import holding
from smedic.repair.language import steps
from smedic.repair.language.playbook import Playbook
from smedic.repair.step_context import Failed, StepContext, Waiting
from smedic.settings.schema import Settings
from smedic.slurm.nodes import Node

_PRELUDE = steps.Drain | steps.Wait | steps.Requeue | steps.Approve | steps.Notify | steps.Bundle


def why_lost(ctx: StepContext) -> str | None:
    """Why the node is no longer this repair's."""
    repair, hold, transaction = ctx.repair, ctx.hold, ctx.transaction
    now = f"it is now {hold.description}" if hold else "its hold has been lifted"
    if repair.holds:
        return None if holding.is_held_for(repair, ctx.node) or holding.is_displaced(ctx) else now
    if repair.released or is_lent_to_a_load_test(ctx):
        return None
    if ctx.playbook.drains and (hold and hold.description) != repair.hold and not holding.is_displaced(ctx):
        return now
    return why_left_out(ctx.node, ctx.playbook, ctx.run, transaction, retries=repair.is_retry)


def is_lent_to_a_load_test(ctx: StepContext) -> bool:
    """Whether `diag` has taken the node, as `--due` may, before the playbook could drain it."""
    repair, hold = ctx.repair, ctx.hold
    is_untaken = ctx.playbook.drains and not (repair.hold or repair.holds or repair.released)
    return bool(is_untaken and hold and hold.label == DIAGNOSING and hold.lease_at(ctx.now))


def why_left_out(
    node: Node, playbook: Playbook, run: Run | None, transaction: Transaction, *, retries: bool = False
) -> str | None:
    """Why the playbook leaves the node out. What time alone will remove, it waits for."""
    if not playbook.drains:
        return f"Slurm shows it as {node.full_state}" if node.is_off or node.is_rebooting else None
    request = holding.request_to_take(node, playbook, run, retries=retries)
    if (refusal := why_not_drain(node, request, transaction.cluster, transaction.background)) and not refusal.passes:
        return refusal.why
    return why_not_work(node, transaction.cluster, longest(playbook.steps, transaction.settings))


def longest(work: Sequence[steps.Step], settings: Settings) -> float:
    """How long these steps may take on an idle node, by their deadlines. A network test is a job, and not idle."""
    seconds = 0.0
    for step in (step for step in work if step.wanted):
        if isinstance(step, steps.Diagnose):
            seconds += step.deadline or timeout_of(settings, step.level)
        elif isinstance(step, steps.Repeat):
            seconds += step.seconds
        elif not isinstance(step, _PRELUDE | steps.HandOver | steps.NetworkTest):
            seconds += step.deadline
    return seconds


def why_paused(ctx: StepContext) -> Waiting | None:
    """During a pause or a maintenance, nothing at all is written."""
    refusal = why_hands_off(ctx.node, holding.own_request(ctx), ctx.transaction.cluster, ctx.transaction.controls)
    return Waiting(refusal.why) if refusal else None


def why_unapproved(ctx: StepContext) -> Waiting | None:
    repair = ctx.repair
    if repair.approved_by or (ctx.is_automatic and repair.playbook in ctx.settings.playbooks.unattended):
        return None
    what = f"go on with {ctx.title}" if repair.step else repair.variables.get("failure", "start")
    return Waiting(what, stage=Stage.APPROVAL)


def has_room(run: Run, repairs: list[Repair]) -> bool:
    """Whether the batch, or the canary, leaves room for one more of the run's nodes."""
    begun = sum(one.run == run.id and one.stage.is_open and one.stage is not Stage.QUEUED for one in repairs)
    return begun < (1 if run.canary and not run.done else run.batch)


def has_begun(ctx: StepContext) -> bool:
    """Whether the repair has done more than drain the node and wait."""
    repair, before = ctx.repair, ctx.playbook.steps[: ctx.repair.step]
    if repair.stage is Stage.QUEUED:
        return False
    if repair.touched or repair.giving_up is not None or repair.playbook != ctx.run.playbook or not ctx.step:
        return True
    is_ahead = isinstance(ctx.step, _PRELUDE) or ctx.step.is_disruptive
    return not is_ahead or not all(isinstance(step, _PRELUDE) or not step.wanted for step in before)


def is_called_off(run: Run) -> bool:
    return run.failed >= (1 if run.canary and not run.done else run.max_failures)


def for_jobs(ctx: StepContext) -> Waiting | None:
    """Wait while the node has jobs. Only admins read which, since Slurm's PrivateData may hide that."""
    jobs = ctx.transaction.cluster.occupancy(ctx.node)
    return Waiting("a job is on it", private=jobs) if jobs else None


def before_disruption(ctx: StepContext) -> Failed | Waiting | None:
    repair, ledger = ctx.repair, ctx.ledger
    if not repair.holds:
        return Failed("the node is not held", blind=True, for_good=True)
    if jobs := for_jobs(ctx):
        return jobs
    if why := _why_not_begin(ctx):
        return Failed(why, blind=True, for_good=True, final=True)
    at_work = sum(one.counted and one.touched and one.stage is Stage.RUNNING for one in ledger.repairs.values())
    if ctx.is_automatic and not repair.touched and at_work >= ctx.settings.playbooks.batch:
        return Waiting(f"{at_work} other nodes are being repaired", long=False)
    failure = count_try(ctx)
    repair.touched |= not failure
    return failure


def _why_not_begin(ctx: StepContext) -> str | None:
    """Why power saving could cut the work short.

    A node that is half repaired gets each further step that can still end.
    """
    repair = ctx.repair
    if repair.phase and not ctx.node.is_off:
        return None
    ahead = ctx.playbook.steps[repair.step : repair.step + 1 if repair.touched else None]
    return why_not_work(ctx.node, ctx.transaction.cluster, longest(ahead, ctx.settings))


def mends_beside_jobs(ctx: StepContext) -> bool:
    """Whether a command that harms no job counts as a try. It does if the node is to return after it."""
    resumes = any(isinstance(step, steps.Resume) for step in ctx.playbook.steps)
    return isinstance(ctx.step, steps.RunCommand) and ctx.repair.holds and resumes


def count_try(ctx: StepContext) -> Failed | None:
    repair, ledger = ctx.repair, ctx.ledger
    if repair.counted:
        return None
    if why := why_worn_out(ledger.tries_of(repair.node, repair.playbook, ctx.now), ctx.playbook, ctx.run):
        return Failed(why, blind=True, for_good=True, final=True)
    repair.counted = True
    if ctx.playbook.outline.answers:
        ledger.tries.append(PlaybookAttempt(repair.node, repair.playbook, ctx.now, repair.id))
    return None


def refund(ctx: StepContext) -> None:
    """Take back the present playbook's try, unless the node has been reset or rebooted."""
    if ctx.repair.did is not Remedy.FIX:
        return
    own = ctx.repair.id, ctx.repair.playbook
    ctx.ledger.tries = [one for one in ctx.ledger.tries if (one.repair, one.playbook) != own]
    ctx.repair.counted = False


def why_worn_out(tries: int, playbook: Playbook, run: Run) -> str | None:
    if tries < playbook.outline.tries or run.force:
        return None
    return f"{playbook.name} has been tried {'twice' if playbook.outline.tries == 2 else 'already'} in seven days"
