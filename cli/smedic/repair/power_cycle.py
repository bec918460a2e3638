"""The phases of the step `power-cycle`: cut the power, turn it on again, and wait for slurmd's new boot."""

from smedic.control import guards
from smedic.control.power_cycles import StaysOff
from smedic.history.repairs import Stage
from smedic.model.cases import Work
from smedic.model.findings import Remedy
from smedic.model.records import Event, EventKind, Observation
from smedic.policy.dead_nodes import is_heard, may_be_booting, why_not_cycle, why_not_given_up
from smedic.policy.requests import Refusal
from smedic.policy.slurms_holds import NOT_RESPONDING, meaning_of
from smedic.policy.switching import BmcFacts
from smedic.remote.bmc import BmcError, PowerState
from smedic.remote.targets.select import this_machine
from smedic.repair import gates, holding
from smedic.repair.command_phases import after_remedy
from smedic.repair.language import steps
from smedic.repair.step_context import BmcRequest, Done, Examine, Failed, Outcome, RepairEnd, StepContext, Waiting
from smedic.util.words import span

TITLE = "power cycle"
LOOK_AGAIN = 60
"""Seconds. Each look at the BMC renews the lease in Slurm."""


def turn_off(ctx: StepContext, step: steps.PowerCycle) -> Outcome:
    """Each cut follows a fresh look at the BMC. So a run that was killed in this phase asks everything anew."""
    repair, answer, case = ctx.repair, ctx.answer, ctx.record.case
    has_cut = _owes_power(ctx)
    if answer is PowerState.OFF or (has_cut and isinstance(answer, BmcFacts) and answer.is_off):
        _note(ctx, "the power is off")
        return Done()
    if repair.cut_at and case and (case.powered_on or 0) >= repair.cut_at:
        return Done()  # A sweep has finished the cycle.
    if repair.cut_at and (ctx.node.booted or 0) > repair.cut_at:
        return Done()  # So has one that was killed before it could record that.
    if isinstance(answer, BmcError):
        return Failed(str(answer), blind=True, for_good=True) if has_cut else _refused(ctx, str(answer))
    if is_heard(ctx.node) and (outcome := _without_a_cut(ctx)):
        return outcome
    if ctx.node.name == this_machine(ctx.transaction.cluster).name:
        return _refused(ctx, "smedic runs on it")
    if refusal := why_not_given_up(ctx.node, ctx.transaction.cluster):
        return _wait_or_refuse(ctx, step, refusal)
    is_stuck_in_a_reboot = repair.earlier and (ctx.node.booted or 0) <= repair.began
    if answer is None and ctx.is_automatic and not (is_stuck_in_a_reboot or has_cut):
        return Examine()  # The silence for which it began was the last sweep's.
    if isinstance(answer, Observation) and _has_answered(ctx, answer):
        return _await_slurmd(ctx, step)
    if not isinstance(answer, BmcFacts):
        return BmcRequest.LOOK
    if repair.cut_at and answer.is_off:
        return Failed("the cycle was interrupted, and the power is off", blind=True, for_good=True)
    # An order that was never sent looks like a cycle that someone else has finished.
    last_switched = max(repair.cut_at, (case and case.powered_on) or 0)
    if not answer.is_off and ctx.now < last_switched + ctx.settings.bmc.dead_after:
        return Waiting("its power may just have come on, so it gets time to boot", again_in=LOOK_AGAIN)
    if refusal := why_not_cycle(ctx.node, ctx.transaction.cluster, ctx.transaction.background, answer):
        return _wait_or_refuse(ctx, step, refusal)

    work = Work(TITLE, ctx.now, ctx.now + guards.time_to_cycle(ctx.settings), driver=repair.driver, powers_on=True)
    ctx.transaction.update_case(repair.node, work=None)  # That of a reboot which has not ended.
    if trouble := guards.place(ctx.transaction, repair.node, work):
        return ctx.within(step, Waiting(trouble, long=False, again_in=ctx.settings.playbooks.pause))
    repair.cut_at = ctx.now
    return BmcRequest.CUT


def turn_on(ctx: StepContext, step: steps.PowerCycle) -> Outcome:
    if not _owes_power(ctx):  # A sweep has turned it on, or a person has taken over with `smedic power`.
        return Done()
    if isinstance(ctx.answer, StaysOff):
        _end_work(ctx)
    if isinstance(ctx.answer, BmcError):
        return Failed(f"it went off, but {ctx.answer}", blind=True, for_good=True)
    if ctx.answer is not PowerState.ON:
        is_time = ctx.now >= (ctx.repair.since or ctx.now) + ctx.settings.bmc.off_time
        return BmcRequest.TURN_ON if is_time else Waiting(ctx.title, long=False)
    _note(ctx, "the power is on again")
    _end_work(ctx)
    return Done()


def _end_work(ctx: StepContext) -> None:
    guards.change(ctx.transaction, ctx.repair.node, powers_on=False, driver=None)
    guards.lift(ctx.transaction, ctx.repair.node)


def await_boot(ctx: StepContext, step: steps.PowerCycle) -> Outcome:
    """sshd answers before slurmd does, and Slurm sets DOWN a node that is resumed before it has registered."""
    # Slurm's times are whole seconds.
    if is_heard(ctx.node) and (ctx.node.booted or 0) >= int(ctx.repair.cut_at):
        return after_remedy(ctx, Remedy.REBOOT, ctx.repair.cut_at)
    if not ctx.is_past(step.deadline):
        return Waiting(ctx.title, long=False)
    return _why_not_back(ctx, step)


def _why_not_back(ctx: StepContext, step: steps.PowerCycle) -> Outcome:
    """Only a node that has power and stays silent calls for a new part."""
    match ctx.answer:
        case BmcFacts(is_off=True):
            return Failed("its power is off", blind=True)
        case BmcError() as error:
            return Failed(f"it has not come back in {span(step.deadline)}, and its BMC fails too: {error}", blind=True)
        case BmcFacts():
            return Examine()
        case Observation(findings=findings) if any(finding.is_silence for finding in findings):
            return Failed(f"it has not come back in {span(step.deadline)}")
        case Observation():
            return Failed(f"it has booted, but slurmd has not registered in {span(step.deadline)}", for_a_fix=True)
    return BmcRequest.LOOK


def _without_a_cut(ctx: StepContext) -> Done | None:
    """Go on with the checks, if the silence for which the playbook began has ended by itself."""
    repair = ctx.repair
    was_silent = _was_silent(ctx)
    if (was_silent or repair.earlier or ctx.is_automatic) and (ctx.node.booted or 0) > repair.began:
        repair.phase, repair.cut_at = "on", repair.began  # So that `boot` is next.
        return Done("it has booted by itself, so the power is not cut")
    return _answers_again(ctx) if was_silent else None


def _was_silent(ctx: StepContext) -> bool:
    return not ctx.repair.earlier and meaning_of(ctx.repair.reason_before or "").code == NOT_RESPONDING


def _answers_again(ctx: StepContext) -> Done:
    gates.refund(ctx)
    return Done("it answers again, so the power is not cut", ends_step=True)


def _has_answered(ctx: StepContext, observation: Observation) -> bool:
    """Whether SSH has answered now, or too recently for the node to count as dead."""
    is_silent = any(finding.is_silence for finding in observation.findings)
    return not is_silent or may_be_booting(ctx.record, ctx.settings.bmc.dead_after, ctx.now)


def _await_slurmd(ctx: StepContext, step: steps.PowerCycle) -> Waiting | RepairEnd:
    """sshd answers before slurmd does. A node that was given back then would register, and stay drained."""
    if _was_silent(ctx) and not ctx.is_past(step.deadline):
        return Waiting("it has answered SSH again, so slurmd gets time to register", again_in=LOOK_AGAIN)
    return _give_back(ctx)


def _give_back(ctx: StepContext) -> Waiting | RepairEnd:
    """Nothing has been repaired, so the next `remediate` has to choose a playbook for a node that answers."""
    why = "it has answered SSH again, so the power is not cut"
    gates.refund(ctx)
    return holding.give_back(ctx, why) or RepairEnd(Stage.SKIPPED, why)


def _wait_or_refuse(ctx: StepContext, step: steps.PowerCycle, refusal: Refusal) -> Outcome:
    return Waiting(refusal.why) if refusal.passes and not ctx.is_past(step.deadline) else _refused(ctx, refusal.why)


def _refused(ctx: StepContext, why: str) -> Failed:
    gates.refund(ctx)
    return Failed(f"its power is not cut: {why}", blind=True, for_good=True, final=True)


def _owes_power(ctx: StepContext) -> bool:
    return bool(ctx.repair.cut_at and ctx.record.work and ctx.record.work.powers_on)


def _note(ctx: StepContext, text: str) -> None:
    ctx.transaction.note(Event(ctx.now, ctx.repair.node, EventKind.POWER, f"cycle: {text}", ctx.run.who))
    ctx.transaction.progress.append((ctx.repair.node, f"{ctx.repair.playbook}: {text}"))
