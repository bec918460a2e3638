"""The phases of the steps that run the checks: `check`, `compare`, `resume`, and the survey before a disruption.

After a reset or a boot, links, fabric and driver get `settle_time` before a playbook holds them against the node.
When a repair has mended its own fault and the node has another one, the playbook for that fault is next.

A fault such as a double-bit error counts at once. Planned work has no next playbook.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from smedic.checks.drift import ACTIVE_PORTS, TRAITS
from smedic.collect.catalogue import catalogue
from smedic.control import guards
from smedic.history.repairs import Repair
from smedic.model.cases import serial_of
from smedic.model.findings import STAND_INS, Finding, Remedy, Status, most_severe, skip
from smedic.model.labels import ABOUT_THE_BOARD, DRIFT_CHECK, HAS_NO_GPUS, SETTLING
from smedic.model.records import NodeRecord, Observation
from smedic.policy.requests import Ground
from smedic.policy.returns import why_not_resume
from smedic.policy.tracking import while_settling
from smedic.repair import holding
from smedic.repair.command_phases import no_answer
from smedic.repair.language import steps
from smedic.repair.language.playbook import Playbook
from smedic.repair.step_context import Done, Examine, Failed, Outcome, StepContext, Waiting, playbook_of
from smedic.util.errors import SmedicError
from smedic.util.words import span


def survey(ctx: StepContext, step: steps.Step) -> Outcome:
    """Record what a reset would clear: the evidence, the log's events and the MIG layout."""
    if not isinstance(seen := ctx.answer, Observation):
        return Examine()
    silence = next((finding.message for finding in seen.findings if finding.is_unreachable), None)
    return no_answer(ctx, step, silence) if silence else Done()


def survey_once_settled(ctx: StepContext, step: steps.Step) -> Outcome:
    """Survey the node once its links are up. A test or a comparison before that would fail a healthy node."""
    if isinstance(seen := ctx.answer, Observation):
        unsilenced = ctx.unsilenced(seen.findings)
        if waiting := _wait_to_settle(ctx, unsilenced, why_not_healthy(seen.findings, unsilenced, None, ())):
            return waiting
    return survey(ctx, step)


def check(ctx: StepContext, step: steps.RunChecks) -> Outcome:
    if not isinstance(seen := ctx.answer, Observation):
        return Examine(step.must_pass)
    without_gpus = {finding.check for finding in seen.findings if finding.code == HAS_NO_GPUS}
    must_pass = [name for name in step.must_pass if ctx.node.gpus or name not in without_gpus]
    unsilenced = ctx.unsilenced(seen.findings)
    if not isinstance(step, steps.Resume):
        unsilenced = tuple(f for f in unsilenced if f.check in must_pass or not can_wait(ctx, f))
    failure = why_not_healthy(seen.findings, unsilenced, ctx.cause, must_pass)
    if failure and isinstance(step, steps.Resume):
        own = [f for f in unsilenced if f.check in must_pass or not playbook_for(ctx, f)]
        if not why_not_healthy(seen.findings, own, ctx.cause, must_pass):
            failure = replace(failure, next_fault=fault_for(ctx, step))
    return _wait_to_settle(ctx, unsilenced, failure) or replace(failure or Done(), findings=seen.findings)


def resume(ctx: StepContext, step: steps.Resume) -> Outcome:
    """Check the node and resume it.

    Each attempt checks anew, so the resume comes in the round right after its checks.
    """
    if delay := await_command(ctx, step):
        return delay
    if not isinstance(outcome := check(ctx, step), Done) or not isinstance(seen := ctx.answer, Observation):
        return outcome
    request = replace(
        holding.own_request(ctx), vouches=ctx.is_vouched_for, finishes=ctx.may_finish_work, findings=seen.findings
    )
    if refusal := why_not_resume(ctx.node, request, ctx.transaction.cluster, ctx.transaction.background):
        if refusal.ground is Ground.FAULT:
            return Failed(refusal.why, for_good=True, next_fault=fault_for(ctx, step))
        if refusal.ground is Ground.BLIND:
            return Failed(refusal.why, blind=True, for_good=True)
        return ctx.within(step, Waiting(refusal.why, long=False, again_in=ctx.settings.playbooks.pause))
    text, private = ctx.texts(step.text)
    why = "; ".join(filter(None, [f"after {ctx.repair.playbook}", text]))
    return holding.release(ctx, why, request) or Done(text if private else "", private, seen.findings)


def await_command(ctx: StepContext, step: steps.Step) -> Failed | Waiting | None:
    """Wait until the runner has lifted the last command's reservation. That command may have scheduled a reboot."""
    if not (case := ctx.record.case) or not case.work:
        return None
    guards.change(ctx.transaction, case.node, driver=None)
    if ctx.is_past(step.deadline):
        return Failed(f"{case.work.title} has not ended in {span(step.deadline)}", blind=True, for_good=True)
    return Waiting(ctx.title, long=False)


def compare(ctx: StepContext, step: steps.Compare) -> Outcome:
    outcome, seen = survey_once_settled(ctx, step), ctx.answer
    if not isinstance(outcome, Done) or not isinstance(seen, Observation):
        return outcome
    changed = "; ".join(changes(ctx.record))
    if odd := list(differences(ctx.record, ctx.unsilenced(seen.findings), ctx.cause)):
        ctx.tell(changed)
        return Failed("; ".join(odd), for_good=True)
    drift = tuple(finding for finding in seen.findings if finding.check == DRIFT_CHECK)
    return Done(changed, findings=drift or (skip("disabled", "it is not among the default checks").of(DRIFT_CHECK),))


def allow_for_settling(seen: Observation, repair: Repair, started: float) -> Observation:
    """Excuse what may still settle after a reset. The node's uptime does not show a reset, so the checks cannot."""
    if started >= repair.settles_until:
        return seen
    findings = (replace(while_settling(finding, 0), message=finding.message) for finding in seen.findings)
    return replace(seen, findings=tuple(findings))


def _wait_to_settle(ctx: StepContext, unsilenced: Sequence[Finding], failure: Failed | None) -> Waiting | None:
    """Wait instead of failing, while the node may still settle.

    That uses up no retry, and the lease keeps sweeps away.
    """
    settle_time, step = ctx.settings.settle_time, ctx.step
    assert step
    # The deadline is for a node that boots again and again.
    if not failure or failure.for_good or ctx.is_past(settle_time + (step.deadline or settle_time)):
        return None
    unsettled = next((f for f in unsilenced if f.status is Status.UNKNOWN and f.code == SETTLING), None)
    is_early = ctx.now < ctx.repair.settles_until or 0 <= ctx.now - (ctx.node.booted or 0) < settle_time
    if not (unsettled or (failure.blind and is_early)):
        return None
    why = f"{unsettled.check}: {unsettled.message}" if unsettled else failure.why
    return Waiting(f"it gets time to settle: {why}", long=False, again_in=ctx.settings.playbooks.pause)


def why_not_healthy(
    findings: Sequence[Finding], unsilenced: Sequence[Finding], cause: Finding | None, must_pass: Sequence[str]
) -> Failed | None:
    """Why the fresh `findings` do not show a healthy node. `unsilenced` are the problems among them that count."""
    if failure := most_severe(unsilenced):
        for_a_fix = failure.remedy is Remedy.FIX
        return Failed(f"it fails {failure.label}: {failure.message}", for_good=not for_a_fix, for_a_fix=for_a_fix)
    # Where the login failed no check has run, and no silence makes up for that.
    for finding in (*unsilenced, *(finding for finding in findings if finding.is_unreachable)):
        if finding.status is Status.UNKNOWN:
            return Failed(f"the {finding.check} check gave no result: {finding.message}", blind=True)
        if finding.check in must_pass:
            return Failed(f"{finding.check} must pass: {finding.message}", blind=True)
    behind_the_hold = [cause.check] if cause and not cause.test and cause.check not in STAND_INS else []
    for check in (*must_pass, *behind_the_hold):
        own = [finding for finding in findings if finding.check == check]
        if all(finding.status is Status.SKIP for finding in own):
            return Failed(f"{check} did not run" + "".join(f": {f.message}" for f in own[:1]), blind=True)
    return None


def changes(record: NodeRecord) -> list[str]:
    """The serials and versions that have changed since the case opened."""
    if not record.case or not record.case.cards:
        return ["nothing is on record from before the hold"]
    serials, traits = {card.bus_id: card.serial for card in record.case.cards}, record.case.traits
    swapped = (card for card in record.cards if serials.get(card.bus_id, card.serial) != card.serial)
    lines = [f"GPU {card.index} has serial {card.serial}, and had {serials[card.bus_id]}" for card in swapped]
    lines += [
        f"{TRAITS[key]} is {now}, and was {traits[key]}"
        for key, now in record.traits.items()
        if traits.get(key, now) != now
    ]
    return lines or ["no serial or version has changed"]


def differences(record: NodeRecord, unsilenced: Sequence[Finding], cause: Finding | None) -> Iterator[str]:
    """Where the node differs from its like, or from what it was, in a way that should keep it out."""
    yield from (finding.message for finding in unsilenced if finding.check == DRIFT_CHECK)
    if not (case := record.case):
        return
    present = [card for card in record.cards if not card.gone]
    if len(present) < len(case.cards):
        yield f"it has {len(present)} GPUs, and had {len(case.cards)}"
    ports, before = (int(traits.get(ACTIVE_PORTS, 0)) for traits in (record.traits, case.traits))
    if ports < before:
        yield f"it has {ports} active ports, and had {before}"
    if cause and cause.remedy is Remedy.REPLACE and cause.check not in ABOUT_THE_BOARD:
        serial = serial_of(cause, case.cards)
        if serial and serial in {card.serial for card in present}:
            yield f"the GPU with serial {serial}, which had {cause.label}, is still there"


def playbook_for(ctx: StepContext, fault: Finding) -> Playbook | None:
    """The playbook that may follow the present one for this fault."""
    run, repair = ctx.run, ctx.repair
    if fault.status is not Status.FAIL or not playbook_of(run, run.playbook).outline.answers:
        return None  # Planned work that leaves a fault has failed.
    if not isinstance([step for step in ctx.playbook.steps if step.wanted][-1], steps.Resume):
        return None  # The steps after its `resume` would never run.
    been_through = {run.playbook, *repair.earlier, repair.playbook}
    if any(playbook_of(run, name).fit(fault) for name in been_through) or not ctx.transaction.library:
        return None
    playbook = ctx.transaction.library.answer(fault)
    return playbook if playbook and playbook.name not in been_through and not playbook.outline.vouches else None


def can_wait(ctx: StepContext, fault: Finding) -> bool:
    """Whether the steps may go on in spite of the fault: it is a `fix` outside the GPUs, and its playbook is next."""
    if fault.remedy is not Remedy.FIX or not playbook_for(ctx, fault):
        return False
    check = catalogue(ctx.settings).get(fault.check)
    return bool(check and not check.needs_gpu)


def fault_for(ctx: StepContext, step: steps.Resume) -> Finding | None:
    """The gravest of the case's open faults, if each of them has a playbook that may follow."""
    case = ctx.record.case
    faults = ctx.unsilenced(tuple(fault.finding for fault in case.open_faults)) if case else ()
    if not faults or not all(playbook_for(ctx, fault) for fault in faults):
        return None
    fault = max(faults, key=lambda one: one.gravity)
    # A grave fault after a repair is what the step's own escalation is for.
    return fault if fault.remedy is Remedy.FIX or not step.escalate else None


def add_to_run(ctx: StepContext, fault: Finding) -> str | None:
    """Store the fault's playbook in the run, with all that it escalates to. Returns its name."""
    playbook, library, run = playbook_for(ctx, fault), ctx.transaction.library, ctx.run
    if not playbook or not library:
        return None
    try:
        values = library.values(playbook.name, {})
    except SmedicError:  # It has a parameter that only a person can give.
        return None
    run.sources = {name: one.source for name, one in library.chain(playbook.name).items()} | run.sources
    run.values = values | run.values
    return playbook.name
