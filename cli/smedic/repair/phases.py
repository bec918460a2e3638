"""What each step does, as phases. Progress is stored after each, and their names are a stored format."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from smedic.control.manual.holds import jobs_hit, requeue_one
from smedic.history.repairs import Stage
from smedic.repair import gates, holding
from smedic.repair.check_phases import check, compare, resume, survey, survey_once_settled
from smedic.repair.command_phases import (
    diagnose,
    end_strays,
    prepare,
    prepare_mig,
    reboot,
    reset,
    restart,
    restart_with_reset,
    restore_mig,
    restore_mig_after_boot,
    run,
)
from smedic.repair.language import steps
from smedic.repair.language.playbook import start_of_repeat
from smedic.repair.language.variables import BUILT_IN, filled
from smedic.repair.network_phases import look_for_tests, test_network
from smedic.repair.power_cycle import await_boot, turn_off, turn_on
from smedic.repair.registration import await_registration, look_for_loss, restart_slurmd
from smedic.repair.step_context import Done, Failed, Outcome, Pack, StepContext, Waiting
from smedic.util.words import age, inert

Phase = Callable[[StepContext, Any], Outcome]


def drain(ctx: StepContext, step: steps.Drain) -> Outcome:
    return ctx.within(step, holding.take(ctx))


def wait(ctx: StepContext, step: steps.Wait) -> Outcome:
    ctx.repair.worked = 0
    return ctx.within(step, gates.for_jobs(ctx) or Done())


def requeue(ctx: StepContext, step: steps.Requeue) -> Outcome:
    hits = jobs_hit(ctx.transaction.cluster, [ctx.repair.node])
    # Another node of the job may have requeued it in this round.
    hits = [hit for hit in hits if hit.job.id not in ctx.transaction.requeued]
    ctx.transaction.requeued.update(hit.job.id for hit in hits)
    hits = [hit if hit.why_not else requeue_one(hit, ctx.transaction, ctx.run.who) for hit in hits]
    staying = "; ".join(f"job {hit.job.id} stays: {hit.why_not}" for hit in hits if hit.why_not)
    return Done("a job stays", staying) if staying else Done()


def repeat(ctx: StepContext, step: steps.Repeat) -> Outcome:
    repair = ctx.repair
    if repair.worked >= step.seconds:
        return Done()
    note = f"repeat: {age(repair.worked)} of {age(step.seconds)} have passed"
    repair.move_to(start_of_repeat(ctx.playbook.steps[: repair.step]))
    return Waiting(note, long=False, again_in=ctx.settings.playbooks.pause)


def bundle(ctx: StepContext, step: steps.Bundle) -> Outcome:
    if isinstance(ctx.answer, Path):
        ctx.repair.variables["bundle"] = str(ctx.answer)
        return Done(str(ctx.answer))
    return ctx.answer if isinstance(ctx.answer, Failed) else Pack()


def notify(ctx: StepContext, step: steps.Notify) -> Outcome:
    variables = {name: inert(value) if name in BUILT_IN else value for name, value in ctx.public_variables.items()}
    if not ctx.settings.notify.is_set:
        return Done("no destination is set under notify")
    following = next((one for one in ctx.playbook.steps[ctx.repair.step + 1 :] if one.wanted), None)
    ctx.notify(filled(step.text, variables), needs_a_person=isinstance(following, steps.HandOver), may_mention=True)
    return Done()


def approve(ctx: StepContext, step: steps.Approve) -> Outcome:
    if ctx.repair.granted:
        return Done()
    text, private = ctx.texts(step.text)
    return ctx.within(step, Waiting(text, stage=Stage.APPROVAL, private=private))


def hold(ctx: StepContext, step: steps.HandOver) -> Outcome:
    repair, (text, private) = ctx.repair, ctx.texts(step.text)
    repair.giving_up, repair.private_giving_up = text.strip() or "see the history", private and private.strip()
    repair.needs = step.remedy
    return Done()


PHASES: dict[type[steps.Step], dict[str, Phase]] = {
    steps.Drain: {"drain": drain},
    steps.Wait: {"wait": wait},
    steps.Requeue: {"requeue": requeue},
    steps.RunCommand: {"prepare": prepare, "act": run},
    steps.Restart: {
        "prepare": prepare,
        "act": restart,
        "survey": survey,
        "prepare-reset": prepare,
        "reset": restart_with_reset,
    },
    steps.Register: {"survey": look_for_loss, "prepare": prepare, "act": restart_slurmd, "await": await_registration},
    steps.EndStrays: {"prepare": prepare, "act": end_strays},
    steps.Reset: {"survey": survey, "prepare": prepare, "act": reset},
    steps.RestoreMig: {"survey": survey, "prepare": prepare, "act": restore_mig},
    steps.Reboot: {
        "survey": survey,
        "prepare": prepare,
        "act": reboot,
        "prepare-mig": prepare_mig,
        "mig": restore_mig_after_boot,
    },
    steps.PowerCycle: {
        "off": turn_off,
        "on": turn_on,
        "boot": await_boot,
        "prepare-mig": prepare_mig,
        "mig": restore_mig_after_boot,
    },
    steps.RunChecks: {"check": check},
    steps.Diagnose: {"survey": survey_once_settled, "prepare": prepare, "act": diagnose},
    steps.NetworkTest: {"look": look_for_tests, "survey": survey_once_settled, "test": test_network},
    steps.Compare: {"compare": compare},
    steps.Repeat: {"repeat": repeat},
    steps.Bundle: {"bundle": bundle},
    steps.Notify: {"notify": notify},
    steps.Approve: {"approve": approve},
    steps.Resume: {"resume": resume},
    steps.HandOver: {"hold": hold},
}
