"""The phases of the steps that run a command."""

from collections.abc import Sequence
from dataclasses import replace

from smedic.checks.fabric import RESTARTED
from smedic.model.findings import DIAG, Remedy, Status, most_severe
from smedic.model.labels import DCGM_CHECK, FABRIC_CHECK, HAS_A_JOB, IN_PROLOG
from smedic.model.records import Observation
from smedic.policy.diag import timeout_of
from smedic.remote.detached import CommandState, DetachedCommand, JobGuard, Reply
from smedic.repair import commands, diagnostic, scripts
from smedic.repair.language import steps
from smedic.repair.language.variables import shell_command, used_in
from smedic.repair.step_context import Done, Failed, Outcome, Send, StepContext, Waiting
from smedic.util.processes import login
from smedic.util.words import one_line, span

NOT_NOW = 75
"""EX_TEMPFAIL."""
MOST_SILENCE = 600


def prepare(ctx: StepContext, step: steps.Step) -> Outcome:
    outcome = commands.prepare(ctx, on_head=_is_on_head(step))
    return no_answer(ctx, step, outcome.why) if isinstance(outcome, Failed) else outcome


def no_answer(ctx: StepContext, step: steps.Step, why: str) -> Failed | Waiting:
    time_to_boot = ctx.settings.bmc.dead_after if ctx.transaction.context.bmcs.has(ctx.repair.node) else 0
    if ctx.is_past(max(step.deadline or MOST_SILENCE, time_to_boot)):  # A power cycle may be next.
        return Failed(f"it does not answer: {why}", blind=True, is_stuck=True)
    return Waiting(f"it does not answer: {why}", again_in=ctx.settings.playbooks.pause)


def run(ctx: StepContext, step: steps.RunCommand) -> Outcome:
    # On the head each user has a folder of their own for commands, so anyone else would run it a second time.
    if (owner := ctx.repair.errand.partition(".")[2]) and owner != login():
        return Waiting(f"only {owner} can see how its command went")
    outcome = _follow(ctx, step, shell_command(step.command, ctx.variables))
    if isinstance(reply := ctx.answer, Reply) and reply.state is CommandState.DONE and reply.output:
        if "output" in used_in(ctx.run.sources[ctx.repair.playbook]):
            ctx.repair.variables["output"] = reply.output.stdout.strip()[-1000:].replace("\0", "")
        if reply.output.exit_code == NOT_NOW:
            later = ctx.settings.playbooks.postpone
            return Waiting("the command says not now", again_in=later, anew=True, private=_last_words(reply) or None)
    return outcome


def restart(ctx: StepContext, step: steps.Restart) -> Outcome:
    """Restart the service.

    Fabric Manager does not know GPUs that have joined before its start. For those, the later phases take over.

    Hopper and newer GPUs join the fabric only once after a reset. On Ampere, or where no GPU has joined, only the unit
    is restarted. A failure after Fabric Manager has stopped leaves the fault `fabric/restarted`.
    """
    is_for_fabric = scripts.FABRIC_MANAGER in (unit.removesuffix(".service") for unit in step.service)
    if is_for_fabric and (_exit_code(ctx) == scripts.NEEDS_RESET or _fabric_awaits_reset(ctx)):
        return Done("GPUs have joined the fabric, so they are reset in between")
    outcome = restart_units(ctx, step, step.service)
    return replace(outcome, ends_step=True) if isinstance(outcome, Done) else outcome


def restart_units(ctx: StepContext, step: steps.Step, units: Sequence[str]) -> Outcome:
    return _follow(ctx, step, scripts.restart(units))


def restart_with_reset(ctx: StepContext, step: steps.Restart) -> Outcome:
    return _reset(ctx, step, scripts.gpus("fabric", step.services, _layout(ctx)))


def end_strays(ctx: StepContext, step: steps.EndStrays) -> Outcome:
    return _follow(ctx, step, scripts.end_strays(ctx.node, ctx.settings))


def reset(ctx: StepContext, step: steps.Reset) -> Outcome:
    return _reset(ctx, step, scripts.gpus("reset", step.services, _layout(ctx)))


def restore_mig(ctx: StepContext, step: steps.RestoreMig) -> Outcome:
    if not (layout := _layout(ctx)):
        return Failed("no layout is known; set checks.mig.layout", blind=True, for_good=True)
    outcome = _follow_gpus(ctx, step, scripts.gpus("mig", step.services, layout))
    if isinstance(outcome, Done):
        _begin_settling(ctx)  # A change of mode can be a reset.
    return outcome


def restore_mig_after_boot(ctx: StepContext, step: steps.BootingStep) -> Outcome:
    """Restore the MIG layout. The reboot has worked, so a failure here does not call for a new part."""
    if not (layout := _layout(ctx)):
        return Done()
    driver_timeout = ctx.settings.settle_time
    step = step.model_copy(update={"deadline": step.deadline + driver_timeout})
    outcome = _follow_gpus(ctx, step, scripts.gpus("mig", step.services, layout, driver_timeout))
    if not isinstance(outcome, Failed):
        return outcome
    if _exit_code(ctx) == scripts.NO_DRIVER:
        return Done(f"MIG is not restored: {outcome.why}")
    return replace(outcome, why=f"MIG is not restored: {outcome.why}", for_a_fix=True)


def prepare_mig(ctx: StepContext, step: steps.BootingStep) -> Outcome:
    return prepare(ctx, step) if _layout(ctx) else Done()


def reboot(ctx: StepContext, step: steps.Reboot) -> Outcome:
    """Reboot the node without Slurm, where a slow boot or ReturnToService=2 would lift the drain."""
    reply = ctx.answer
    if isinstance(reply, Reply):
        if reply.state is CommandState.REBOOTED:
            return after_remedy(ctx, Remedy.REBOOT, ctx.repair.prepared)
        # A shutdown ends the command with a signal.
        refused = 0 < (reply.exit_code or 0) < 128
        if refused or reply.state in (CommandState.MISSING, CommandState.JOB):
            return replace(_failure(reply, step), for_a_fix=True)
        if ctx.is_past(step.deadline):
            what = "come back" if reply.state is CommandState.SILENT else "gone down"
            return Failed(f"it has not {what} in {span(step.deadline)}", is_stuck=True)
    return commands.start(ctx, _request(step, shell_command(step.command, ctx.variables)))


def diagnose(ctx: StepContext, step: steps.Diagnose) -> Outcome:
    failures = [f for f in (*ctx.record.findings, ctx.cause) if f and f.status is Status.FAIL]
    level = max([step.level, *(failure.level for failure in failures)])
    timeout = step.deadline or timeout_of(ctx.settings, level)
    # A sweep's level 1 stays away from jobs and their prologs, which says nothing about a node that is held and idle.
    skips = (f for f in ctx.record.findings if f.check == DCGM_CHECK and f.status is Status.SKIP)
    excuses = (f.message for f in skips if f.code not in (HAS_A_JOB, IN_PROLOG))
    if not ctx.answer and (excuse := next(excuses, None)):
        return Done.left_out(DIAG, excuse)
    if isinstance(reply := commands.follow(ctx, Send(diagnostic.command(ctx.settings, level, timeout))), Send):
        return reply
    if reply.state in (CommandState.ABANDONED, CommandState.STOPPED):
        return Waiting("the diagnostic was cut short, and starts again", long=False, anew=True)
    findings = diagnostic.record(ctx, reply, level, timeout)
    unsilenced = ctx.unsilenced(findings)
    failure, blind = most_severe(unsilenced), [finding for finding in unsilenced if finding.status is Status.UNKNOWN]
    shown = failure or (blind or findings)[0]
    message = diagnostic.without_level(shown) if level == step.level else shown.message  # The title has the step's.
    if failure:
        return Failed(message, for_a_fix=failure.remedy is Remedy.FIX)
    return Failed(message, blind=True) if blind else Done(message, findings=findings)


def _layout(ctx: StepContext) -> scripts.Layout:
    return scripts.mig_layout(ctx.node, ctx.record, ctx.settings)


def _exit_code(ctx: StepContext) -> int | None:
    return ctx.answer.exit_code if isinstance(ctx.answer, Reply) else None


def _fabric_awaits_reset(ctx: StepContext) -> bool:
    """Whether the case calls for a reset of the fabric. The GPUs may no longer show that they had joined."""
    faults = ctx.record.case.lasting_faults if ctx.record.case else []
    return any(fault.finding.check == FABRIC_CHECK and fault.remedy is Remedy.RESET for fault in faults)


def _reset(ctx: StepContext, step: steps.Step, command: scripts.Command) -> Outcome:
    outcome = _follow_gpus(ctx, step, command)
    return after_remedy(ctx, Remedy.RESET, ctx.repair.prepared) if isinstance(outcome, Done) else outcome


def _follow_gpus(ctx: StepContext, step: steps.Step, command: scripts.Command) -> Outcome:
    """Follow gpus.sh. What it prints is for everyone, also within a `reboot`."""
    outcome, reply, code = _follow(ctx, step, command), ctx.answer, _exit_code(ctx)
    if not code or not isinstance(reply, Reply):
        return outcome
    if code == scripts.NEEDS_RESET:  # No check could tell this from a reset that has worked.
        ctx.transaction.observe(ctx.repair.node, Observation((RESTARTED.of(FABRIC_CHECK),), complete=False), ctx.now)
    # A reboot would destroy the instances that are there, and make the layout no more possible.
    is_hopeless = code == scripts.BAD_LAYOUT
    return Failed(_last_words(reply) or f"exit code {code}", blind=is_hopeless, for_good=is_hopeless)


def _begin_settling(ctx: StepContext) -> None:
    ctx.repair.settles_until = ctx.now + ctx.settings.settle_time


def after_remedy(ctx: StepContext, remedy: Remedy, ordered: float) -> Done:
    repair = ctx.repair
    _begin_settling(ctx)
    if remedy.rank >= repair.did.rank:
        repair.did, repair.did_at = remedy, ordered
    ctx.transaction.repaired(repair.node)
    ctx.transaction.remedied(repair.node, remedy, ordered)
    return Done()


def _is_on_head(step: steps.Step) -> bool:
    return isinstance(step, steps.RunCommand) and step.where == "head"


def _request(step: steps.Step, argv: scripts.Command) -> Send:
    guard = JobGuard.IDLE if step.is_disruptive and not _is_on_head(step) else JobGuard.NONE
    return Send(DetachedCommand("start", "", argv, step.deadline, guard), _is_on_head(step))


def _follow(ctx: StepContext, step: steps.Step, argv: scripts.Command) -> Outcome:
    if isinstance(reply := commands.follow(ctx, _request(step, argv)), Send):
        return reply
    if reply.exit_code == 0:
        return Done(private=_last_words(reply) or None) if _is_the_sites(step) else Done(_last_words(reply))
    return _failure(reply, step)


def _is_the_sites(step: steps.Step) -> bool:
    """Whether the site has written the command. It may print anything, so only admins read that."""
    return isinstance(step, steps.RunCommand | steps.Reboot)


def _failure(reply: Reply, step: steps.Step) -> Failed:
    match reply.state:
        case CommandState.DONE if reply.output:
            code, words = f"exit code {reply.output.exit_code}", _last_words(reply)
            return Failed(code, private=words or None) if _is_the_sites(step) else Failed(words or code)
        case CommandState.TIMEOUT | CommandState.STUCK:
            return Failed(f"it did not finish in {span(step.deadline)}")
        case CommandState.MISSING:
            why = f"{reply.detail} is not installed"
        case CommandState.JOB:
            why = "the node has a slurmstepd, although Slurm shows no job"
        case CommandState.TAKEN:
            why = "smedic has other work running there"
        case CommandState.REBOOTED:
            why = "nobody can tell what came of it: the node has rebooted"
        case CommandState.GONE:
            why = "nobody can tell what came of it: the command has vanished"
        case _:
            why = f"nobody can tell what came of it: {reply.detail or 'it does not end'}"
    return Failed(why, blind=True, for_good=True)


def _last_words(reply: Reply) -> str:
    return one_line("".join(reply.output.stdout.strip().splitlines()[-1:]), 150) if reply.output else ""
