"""Takes one repair as far as it goes without a connection."""

from dataclasses import dataclass

from smedic.core.findings import Remedy
from smedic.history.repairs import Stage
from smedic.repair import gates, holding
from smedic.repair.language import steps
from smedic.repair.turn import Done, Failed, Order, Outcome, Turn, Waiting, playbook_of
from smedic.runner import messages
from smedic.runner.phases import PHASES


@dataclass(frozen=True)
class Ended:
    stage: Stage
    note: str


def advance(turn: Turn) -> Order | Waiting | None:
    """None once the repair has ended."""
    repair = turn.repair
    # A run that was killed just after its drain has not stored that.
    repair.holds |= repair.node in turn.journal.cluster.nodes and holding.is_held_for(repair, turn.node)
    while repair.stage.is_open:
        match outcome := _try(turn):
            case Done():
                _go_on(turn, outcome)
            case Failed():
                _fail(turn, outcome)
            case Waiting():
                return _wait(turn, outcome)
            case Ended():
                end(turn, outcome.stage, outcome.note)
            case _:
                repair.stage, repair.note = Stage.RUNNING, turn.title
                return outcome
        turn.answer = None
    return None


def _try(turn: Turn) -> Outcome | Ended:
    repair = turn.repair
    if repair.node not in turn.journal.cluster.nodes:
        return Ended(Stage.STOPPED, "Slurm no longer has it")
    if why := gates.overtaken(turn):
        return _lose(turn, why)
    if not gates.has_begun(turn) and gates.is_called_off(turn.run):
        return Ended(Stage.SKIPPED, "the run has stopped, because other nodes have failed")
    if repair.stage is Stage.QUEUED and not gates.has_room(turn.run, list(turn.ledger.repairs.values())):
        return Waiting("for its turn", stage=Stage.QUEUED)
    if obstacle := gates.overruled(turn) or gates.unapproved(turn):
        return obstacle
    if repair.giving_up is not None or not (step := turn.step):
        return _finish(turn)
    if not step.wanted:
        repair.phase = [*PHASES[type(step)]][-1]
        return Done()
    if turn.now < repair.not_before:
        return Waiting(repair.note, long=repair.stage is not Stage.RUNNING, stage=repair.stage)
    return _work(turn, step)


def _work(turn: Turn, step: steps.Step) -> Outcome:
    repair = turn.repair
    if step.is_disruptive and (obstacle := gates.before_disruption(turn)):
        repair.since = None
        return obstacle
    if gates.mends_beside_jobs(turn) and (failure := gates.count_try(turn)):
        return failure
    if repair.holds and not isinstance(step, _PASSIVE) and (trouble := holding.reserve(turn)):
        return trouble
    repair.phase = repair.phase or next(iter(PHASES[type(step)]))
    repair.stage = Stage.RUNNING if repair.stage is Stage.QUEUED else repair.stage
    outcome = PHASES[type(step)][repair.phase](turn, step)
    # A run that is killed may never have given its order, so the deadline begins with the first answer.
    if turn.answer or not isinstance(outcome, Order):
        repair.since = repair.since or turn.now
    return outcome


_PASSIVE = steps.Drain | steps.Wait | steps.Approve | steps.Notify | steps.HandOver


def _go_on(turn: Turn, done: Done) -> None:
    repair, step = turn.repair, turn.step
    assert step
    if done.note:
        turn.tell(f"{steps.title(step)}: {done.note}")
    elif step.is_disruptive and step.wanted and repair.phase == "act":
        turn.tell(f"{steps.title(step)}: done")
    phases = [*PHASES[type(step)]]
    if later := phases[phases.index(repair.phase) + 1 :]:
        repair.phase, repair.since = later[0], None
    else:
        repair.move_to(repair.step + 1)


def _fail(turn: Turn, failure: Failed) -> None:
    repair, step = turn.repair, turn.step
    assert step
    why = failure.why if failure.final else f"{steps.title(step)} failed: {failure.why}"
    if repair.attempt < step.retries and not failure.for_good:
        repair.move_to(repair.step, repair.attempt + 1)
        repair.stage, repair.note = Stage.RUNNING, f"{why}; it tries again"
        repair.not_before = turn.now + turn.settings.playbooks.pause
    elif step.optional and not failure.final:
        turn.tell(f"{why}; it goes on")
        repair.move_to(repair.step + 1)
    elif step.escalate and _could_help(turn, step.escalate, failure):
        turn.tell(f"{why}; {step.escalate} takes over")
        repair.move_to(0)
        repair.variables["failure"] = f"{repair.playbook}: {why}"
        repair.playbook, repair.counted = step.escalate, False
        repair.approved_by = None if turn.is_automatic else repair.approved_by
    else:
        repair.giving_up = why if failure.final else f"{repair.playbook}: {why}"


def _could_help(turn: Turn, playbook: str, failure: Failed) -> bool:
    asks_for_a_part = Remedy.REPLACE in playbook_of(turn.run, playbook).outline.answers
    return not failure.blind and not (failure.for_a_fix and asks_for_a_part)


def _wait(turn: Turn, waiting: Waiting) -> Waiting:
    repair = turn.repair
    if waiting.anew:
        repair.move_to(repair.step, repair.attempt)
        if waiting.long:
            gates.refund(turn)
    if waiting.again_in:
        repair.not_before = turn.now + waiting.again_in
    if waiting.long and not gates.overruled(turn):
        holding.let_lapse(turn)
    if waiting.stage is Stage.APPROVAL and repair.stage is not Stage.APPROVAL:
        turn.record_event(f"it needs approval: {waiting.why}")
        messages.post(turn, f"{repair.playbook} needs approval: {waiting.why}", command="approve")
    repair.stage, repair.note = waiting.stage if waiting.long else Stage.RUNNING, waiting.why
    return waiting


def _finish(turn: Turn) -> Waiting | Ended:
    repair = turn.repair
    if not repair.holds and repair.giving_up:
        return Ended(Stage.FAILED, repair.giving_up)
    if not repair.holds:
        return Ended(Stage.DONE, "back in service" if repair.released else "all steps have run")
    why = repair.giving_up = repair.giving_up or f"{repair.playbook} has ended without resuming it"
    if trouble := holding.leave(turn, why, repair.needs):
        return trouble
    last = [type(step) for step in turn.playbook.steps[: repair.step] if step.wanted][-2:]
    if last != [steps.Notify, steps.HandOver]:  # Those have had their say.
        messages.post(turn, f"it needs a person: {why}", urgent=True)
    return Ended(Stage.PERSON, why)


def _lose(turn: Turn, why: str) -> Done | Ended:
    """It may be the repair's own last write, which a run that was killed has not stored."""
    repair, hold = turn.repair, turn.hold
    if repair.holds and hold and hold.handed_over:
        messages.post(turn, f"it needs a person: {hold.handed_over}", urgent=True)
        return Ended(Stage.PERSON, hold.handed_over)
    if repair.holds and holding.lacks_gres(turn.node):
        messages.post(turn, f"it needs a person: {why}", urgent=True)
    # Its own resume is on record under the run's name, or not at all if the node had been in service.
    by_hand = (release := turn.record.release) and (release.who != turn.run.who or not repair.hold)
    if repair.holds and not hold and isinstance(turn.step, steps.Resume) and not by_hand:
        repair.holds, repair.released, repair.phase = False, True, "resume"
        return Done()
    return Ended(Stage.STOPPED if repair.holds else Stage.SKIPPED, why)


def end(turn: Turn, stage: Stage, note: str) -> None:
    repair, note = turn.repair, note.removeprefix(f"{turn.repair.playbook}: ")
    if stage is not Stage.PERSON and not (stage is Stage.DONE and repair.released):  # Their writes are events.
        turn.record_event(f"{stage}: {note}" if stage is not Stage.DONE else note)
    repair.stage, repair.note, repair.holds = stage, note, False
    turn.run.done += stage is Stage.DONE
    turn.run.failed += stage in (Stage.PERSON, Stage.FAILED)
