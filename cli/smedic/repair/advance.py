"""Playbooks as a run of the engine: how a repair gets from one step to the next, and how it ends.

`gates.py` says whether a step may go on, `phases.py` what it does, and `holding.py` keeps the hold.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

from smedic.context import Context
from smedic.control import guards
from smedic.history.repairs import Repair, Stage
from smedic.model.findings import Remedy
from smedic.policy.dead_nodes import is_heard
from smedic.repair import canary, check_phases, commands, gates, holding, results
from smedic.repair.language import steps
from smedic.repair.phases import PHASES
from smedic.repair.runner import Next
from smedic.repair.step_context import (
    Done,
    Examine,
    Failed,
    Outcome,
    RemoteRequest,
    RepairEnd,
    Send,
    StepContext,
    Waiting,
    playbook_of,
)
from smedic.repair.transaction import RepairTransaction, Reporter
from smedic.slurm.nodes import Node

CALLED_OFF = "the run has stopped, because other nodes have failed"


class Playbooks:
    """The stored repairs. Any later run can continue them."""

    controller_timeout = 120

    def __init__(self, context: Context, reporter: Reporter) -> None:
        self.context, self.reporter = context, reporter
        self._shown: dict[str, str] = {}
        self._at_work_since: dict[str, float] = {}

    def open(self) -> AbstractContextManager[RepairTransaction]:
        return RepairTransaction.open_ledger(self.context, self.reporter)

    def still_holds(self, repair: Repair, node: Node) -> bool:
        return holding.is_held_for(repair, node)

    def advance(self, steps: Sequence[StepContext]) -> Mapping[str, Next]:
        outcomes = {}
        for ctx in steps:
            playbook = ctx.repair.playbook
            self._count_time(ctx)
            outcomes[ctx.repair.node] = _advance(ctx)
            if ctx.repair.stage is Stage.RUNNING:
                self._at_work_since[ctx.repair.node] = self.context.clock.uptime()
            self._show(ctx, has_changed_playbook=ctx.repair.playbook != playbook)
        return outcomes

    def _count_time(self, ctx: StepContext) -> None:
        """Add the time since this runner's last round. That rewrites the ledger, so it is done only where needed."""
        since, playbook = self._at_work_since.pop(ctx.repair.node, None), ctx.playbook
        if since is not None and (playbook.outline.page or playbook.repeats):
            ctx.repair.worked += self.context.clock.uptime() - since

    def _show(self, ctx: StepContext, *, has_changed_playbook: bool) -> None:
        """Add a line of progress if the repair stands somewhere new."""
        repair = ctx.repair
        line = repair.note if repair.stage is Stage.RUNNING else f"{repair.stage}: {repair.note}"
        if repair.stage is Stage.QUEUED or self._shown.get(repair.node) == f"{repair.playbook}: {line}":
            return
        self._shown[repair.node] = f"{repair.playbook}: {line}"
        if has_changed_playbook and repair.stage is Stage.APPROVAL:
            line = repair.stage  # The line before has said why.
        ctx.transaction.progress.append((repair.node, f"{repair.playbook}: {line}"))


def _advance(ctx: StepContext) -> Next:
    repair = ctx.repair
    # A run that was killed just after its drain has not stored that.
    repair.holds |= repair.node in ctx.transaction.cluster.nodes and holding.is_held_for(repair, ctx.node)
    while repair.stage.is_open:
        match outcome := _try(ctx):
            case Done():
                _go_on(ctx, outcome)
            case Failed():
                _fail(ctx, outcome)
            case Waiting():
                return _wait(ctx, outcome)
            case RepairEnd():
                end(ctx, outcome)
            case _:
                repair.become(Stage.RUNNING, ctx.title)
                return outcome
        ctx.answer = None
    return None


def _try(ctx: StepContext) -> Outcome:
    repair = ctx.repair
    if repair.node not in ctx.transaction.cluster.nodes:
        return RepairEnd(Stage.STOPPED, "Slurm no longer has it")
    if why := gates.why_lost(ctx):
        return _lose(ctx, why)
    if why := canary.why_failed(ctx):
        ctx.notify(f"{repair.playbook} is called off, because this node is its canary and {why}")
        return RepairEnd(Stage.FAILED, f"the run is called off, because this is its canary and {why}")
    if gates.is_called_off(ctx.run) and not gates.has_begun(ctx):
        trouble = (gates.why_paused(ctx) or holding.give_back(ctx, CALLED_OFF)) if repair.holds else None
        return trouble or RepairEnd(Stage.SKIPPED, CALLED_OFF)
    if repair.stage is Stage.QUEUED and not gates.has_room(ctx.run, list(ctx.ledger.repairs.values())):
        return Waiting("for its turn", stage=Stage.QUEUED)
    if gates.is_lent_to_a_load_test(ctx):
        return Waiting("it is in a load test", stage=Stage.QUEUED if repair.stage is Stage.QUEUED else Stage.WAITING)
    if waiting := gates.why_paused(ctx) or gates.why_unapproved(ctx):
        return waiting
    if repair.giving_up is not None or not (step := ctx.step):
        return _finish(ctx)
    if not step.wanted:
        return Done(ends_step=True)
    if ctx.now < repair.not_before:
        is_long = repair.stage is not Stage.RUNNING
        return Waiting(repair.note, long=is_long, stage=repair.stage, private=repair.private_note)
    return _work(ctx, step)


def _work(ctx: StepContext, step: steps.Step) -> Outcome:
    repair = ctx.repair
    if step.is_disruptive and (waiting := gates.before_disruption(ctx)):
        repair.since = None
        return waiting
    if gates.mends_beside_jobs(ctx) and (failure := gates.count_try(ctx)):
        return failure
    if repair.holds and not isinstance(step, _PASSIVE) and (trouble := holding.keep_lease(ctx)):
        return trouble
    repair.phase = repair.phase or next(iter(PHASES[type(step)]))
    repair.stage = Stage.RUNNING if repair.stage is Stage.QUEUED else repair.stage
    if isinstance(step, steps.RunCommand) and repair.phase == "act":
        holding.mark_unfinished(ctx)
    outcome = PHASES[type(step)][repair.phase](ctx, step)
    if step.is_disruptive and isinstance(outcome, Send) and outcome.command.verb == "start":
        title = f'the step "{steps.title(step)}" of {repair.playbook}'
        if complaint := commands.keep_jobs_off(ctx, outcome, title):
            return Waiting(complaint)
    # A run that is killed may never have made its request, so the deadline begins with the first answer.
    if ctx.answer or not isinstance(outcome, RemoteRequest):
        repair.since = repair.since or ctx.now
    return outcome


_PASSIVE = steps.Drain | steps.Wait | steps.Approve | steps.Notify | steps.HandOver


def _both(public: str, private: str | None, phrase: Callable[[str], str]) -> tuple[str, str | None]:
    return phrase(public), phrase(private) if private else None


def _go_on(ctx: StepContext, done: Done) -> None:
    repair, step = ctx.repair, ctx.step
    assert step
    if done.note or done.private:
        ctx.tell(*_both(done.note or "done", done.private, lambda note: f"{steps.title(step)}: {note}"))
    elif step.is_disruptive and step.wanted and repair.phase in ("act", "reset"):
        ctx.record_event(f"{steps.title(step)}: done")  # Whoever watches sees the next step begin.
    phases = [*PHASES[type(step)]]
    if not done.ends_step and (later := phases[phases.index(repair.phase) + 1 :]):
        repair.phase, repair.since = later[0], None
    else:
        results.record_step(ctx, done)
        repair.move_to(repair.step + 1)


def _fail(ctx: StepContext, failure: Failed) -> None:
    repair, step = ctx.repair, ctx.step
    assert step

    def words(after: str = "") -> tuple[str, str | None]:
        start = "" if failure.final else f"{steps.title(step)} failed: "
        return _both(failure.why, failure.private, lambda why: f"{start}{why}{after}")

    results.record_step(ctx, failure)
    if repair.attempt < step.retries and not failure.for_good:
        repair.move_to(repair.step, repair.attempt + 1)
        repair.become(Stage.RUNNING, *words(after="; it tries again"))
        repair.not_before = ctx.now + ctx.settings.playbooks.pause
    elif step.optional and not failure.final:
        ctx.tell(*words(after="; it goes on"))
        repair.move_to(repair.step + 1)
    elif (fault := failure.next_fault) and (playbook := check_phases.add_to_run(ctx, fault)):
        ctx.tell(f"it has ended; {playbook} is next, for {fault.label}")
        _switch_to(ctx, playbook, f"{fault.label} is left after {repair.playbook}")
        gpu = "" if fault.gpu is None else str(fault.gpu)
        repair.variables |= {"cause": fault.label, "message": fault.message, "gpu": gpu}
        repair.approved_by = None  # Nobody has seen this playbook in a plan.
    elif playbook := _escalation(ctx, step, failure):
        ctx.tell(*words(after=f"; {playbook} takes over"))
        _switch_to(ctx, playbook, f"{repair.playbook}: {words()[0]}")
        repair.approved_by = None if ctx.is_automatic else repair.approved_by
    else:
        repair.giving_up, repair.private_giving_up = words()
        repair.step_failed = not failure.final


def _switch_to(ctx: StepContext, playbook: str, why: str) -> None:
    repair = ctx.repair
    repair.move_to(0)
    repair.earlier.append(repair.playbook)
    repair.playbook, repair.counted = playbook, False
    kept = {name: value for name, value in repair.variables.items() if name not in ("cause", "message", "gpu")}
    repair.variables = kept | {"failure": why}


def _escalation(ctx: StepContext, step: steps.Step, failure: Failed) -> str | None:
    has_bmc = ctx.transaction.context.bmcs.has(ctx.repair.node)
    # A run that began before the site had BMCs has not stored that playbook.
    if failure.is_stuck and has_bmc and (playbook := _when_stuck(ctx, step)) in ctx.run.sources:
        return playbook
    return step.escalate if step.escalate and _could_help(ctx, step.escalate, failure) else None


def _when_stuck(ctx: StepContext, step: steps.Step) -> str | None:
    """A repair that would escalate to a reboot skips that, if the node answers nobody."""
    if isinstance(step, steps.Reboot):
        return step.when_stuck
    if not (step.escalate and ctx.playbook.outline.answers) or is_heard(ctx.node):
        return None
    later = playbook_of(ctx.run, step.escalate).steps
    return next((one.when_stuck for one in later if isinstance(one, steps.Reboot)), None)


def _could_help(ctx: StepContext, playbook: str, failure: Failed) -> bool:
    asks_for_a_part = Remedy.REPLACE in playbook_of(ctx.run, playbook).outline.answers
    return playbook not in ctx.repair.earlier and not failure.blind and not (failure.for_a_fix and asks_for_a_part)


def _wait(ctx: StepContext, waiting: Waiting) -> Waiting:
    repair = ctx.repair
    if waiting.anew:
        repair.move_to(repair.step, repair.attempt)
        if waiting.long:
            gates.refund(ctx)
    if waiting.again_in:
        repair.not_before = ctx.now + waiting.again_in
    if waiting.long and repair.holds:
        guards.change(ctx.transaction, repair.node, driver=None)
    if waiting.long and not gates.why_paused(ctx):
        holding.let_lapse(ctx)
    if waiting.stage is Stage.APPROVAL and repair.stage is not Stage.APPROVAL:
        ctx.record_event(*_both(waiting.why, waiting.private, lambda why: f"it needs approval: {why}"))
        ctx.notify(f"{repair.playbook} needs approval: {waiting.why}", command="approve")
    repair.become(waiting.stage if waiting.long else Stage.RUNNING, waiting.why, waiting.private)
    return waiting


def _finish(ctx: StepContext) -> Waiting | Examine | RepairEnd:
    repair = ctx.repair
    if not repair.holds and repair.giving_up:
        return RepairEnd(Stage.FAILED, repair.giving_up, repair.private_giving_up)
    if not repair.holds:
        return canary.wait(ctx) or RepairEnd(Stage.DONE, "back in service" if repair.released else "all steps have run")
    last = [type(step) for step in ctx.playbook.steps[: repair.step] if step.wanted][-2:]
    if last[-1:] == [steps.HandOver] and not repair.earlier and (repair.is_retry or not repair.found_unfinished):
        ctx.transaction.finished(repair.node)  # No step has failed.
    repair.giving_up = repair.giving_up or f"{repair.playbook} has ended without resuming it"
    why = f"{repair.playbook}: {repair.giving_up}" if repair.step_failed else repair.giving_up
    if trouble := holding.leave(ctx, why, repair.needs):
        return trouble
    if repair.private_giving_up:
        ctx.record_event("it needs a person", repair.private_giving_up)
    if last != [steps.Notify, steps.HandOver]:  # Those have had their say.
        ctx.notify(f"it needs a person: {why}")
    return RepairEnd(Stage.PERSON, repair.giving_up, repair.private_giving_up)


def _lose(ctx: StepContext, why: str) -> Done | RepairEnd:
    """End a repair whose hold has changed. The change may be its own last write, which a killed run has not stored."""
    repair, hold = ctx.repair, ctx.hold
    if repair.holds and hold and hold.handed_over:
        ctx.notify(f"it needs a person: {hold.handed_over}")
        return RepairEnd(Stage.PERSON, hold.handed_over)
    # Its own resume is on record under the run's name, or not at all if the node had been in service.
    is_manual = (release := ctx.record.release) and (release.who != ctx.run.who or not repair.hold)
    if repair.holds and not hold and isinstance(ctx.step, steps.Resume) and not is_manual:
        holding.after_release(ctx)
        return Done(ends_step=True)
    return RepairEnd(Stage.STOPPED if repair.holds else Stage.SKIPPED, why)


def end(ctx: StepContext, ended: RepairEnd) -> None:
    repair, stage, note, private = ctx.repair, ended.stage, ended.note, ended.private or None
    if stage is Stage.STOPPED and repair.watched_since is not None and not ctx.run.done:
        note += "; it is the canary, so the run is called off"  # Otherwise the next node would take its place.
        ctx.run.failed += 1
    if stage is Stage.DONE and not repair.released:
        ctx.record_event(note)
    elif stage not in (Stage.DONE, Stage.PERSON):  # Their writes are events.
        ctx.record_event(*_both(note, private, lambda text: f"{stage}: {text}"))
    if repair.touched:
        guards.change(ctx.transaction, repair.node, driver=None)
    repair.become(stage, note, private)
    repair.holds = False
    results.record_end(ctx)
    ctx.run.done += stage is Stage.DONE
    ctx.run.failed += stage in (Stage.PERSON, Stage.FAILED)
