"""What each step does, as phases. Progress is stored after each, and their names are a stored format."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from smedic.basics.words import span
from smedic.by_hand import evacuate
from smedic.core.findings import Finding
from smedic.core.records import Observation
from smedic.history.repairs import Stage
from smedic.notify.wording import inert
from smedic.repair import holding
from smedic.repair.language import steps
from smedic.repair.language.variables import BUILT_IN, filled
from smedic.repair.turn import Done, Examine, Failed, Outcome, Pack, Turn, Waiting
from smedic.runner import errand_phases as errands
from smedic.runner import messages, verdicts

Phase = Callable[[Turn, Any], Outcome]


def drain(turn: Turn, step: steps.Drain) -> Outcome:
    return _within(turn, step, holding.take(turn))


def wait(turn: Turn, step: steps.Wait) -> Outcome:
    jobs = turn.journal.cluster.occupancy(turn.node)
    return _within(turn, step, Waiting(jobs) if jobs else Done())


def requeue(turn: Turn, step: steps.Requeue) -> Outcome:
    hits = evacuate.jobs_hit(turn.journal.cluster, [turn.repair.node])
    # Another node of the job may have had its turn.
    hits = [hit for hit in hits if hit.job.id not in turn.requeued]
    turn.requeued.update(hit.job.id for hit in hits)
    hits = [hit if hit.why_not else evacuate.requeue_one(hit, turn.slurm, turn.journal, turn.run.who) for hit in hits]
    return Done("; ".join(f"job {hit.job.id} stays: {hit.why_not}" for hit in hits if hit.why_not))


def survey(turn: Turn, step: steps.Step) -> Outcome:
    """It puts on record what a reset would clear: the evidence, the log's events and the MIG layout."""
    if not isinstance(seen := turn.answer, Observation):
        return Examine()
    silence = next((finding.message for finding in seen.findings if finding.check == "ssh"), None)
    return errands.no_answer(turn, step, silence) if silence else Done()


def check(turn: Turn, step: steps.Check) -> Outcome:
    if not isinstance(seen := turn.answer, Observation):
        return Examine(step.must_pass)
    must_pass = [name for name in step.must_pass if turn.node.gpus or not _skips(seen, name, "no-gpus")]
    return verdicts.against_checks(seen.findings, _audible(turn, seen), turn.cause, must_pass) or Done()


def resume(turn: Turn, step: steps.Resume) -> Outcome:
    """The checks are made anew in every attempt, so the node returns only in the round after them."""
    if not isinstance(outcome := check(turn, step), Done):
        return outcome
    repair, vouched = turn.repair, turn.playbook.outline.vouches and not turn.is_automatic
    if objection := verdicts.against_return(turn.record, turn.cause, turn.remedy_applied, vouched=vouched):
        return objection
    if turn.node.flags & {"NOT_RESPONDING", "INVALID_REG"}:
        pause = turn.settings.playbooks.pause
        return _within(turn, step, Waiting(f"Slurm shows it as {turn.node.full_state}", long=False, again_in=pause))
    why = "; ".join(filter(None, [f"after {repair.playbook}", filled(step.text, turn.variables)]))
    return holding.release(turn, why, planned=not turn.cause) or Done()


def compare(turn: Turn, step: steps.Compare) -> Outcome:
    if not isinstance(outcome := survey(turn, step), Done) or not isinstance(seen := turn.answer, Observation):
        return outcome
    changes = "; ".join(verdicts.changes(turn.record))
    if odd := list(verdicts.oddities(turn.record, _audible(turn, seen), turn.cause)):
        turn.tell(changes)
        return Failed("; ".join(odd), for_good=True)
    return Done(changes)


def bundle(turn: Turn, step: steps.Bundle) -> Outcome:
    if isinstance(turn.answer, Path):
        turn.repair.variables["bundle"] = str(turn.answer)
        return Done(str(turn.answer))
    return turn.answer if isinstance(turn.answer, Failed) else Pack()


def notify(turn: Turn, step: steps.Notify) -> Outcome:
    variables = {name: inert(value) if name in BUILT_IN else value for name, value in turn.variables.items()}
    return Done(messages.post(turn, filled(step.text, variables), may_mention=True))


def approve(turn: Turn, step: steps.Approve) -> Outcome:
    if turn.repair.granted:
        return Done()
    return _within(turn, step, Waiting(filled(step.text, turn.variables), stage=Stage.APPROVAL))


def hold(turn: Turn, step: steps.HandOver) -> Outcome:
    turn.repair.giving_up, turn.repair.needs = (
        filled(step.text, turn.variables).strip() or "see the history",
        step.remedy,
    )
    return Done()


def _within(turn: Turn, step: steps.Step, outcome: Outcome) -> Outcome:
    if isinstance(outcome, Waiting) and turn.is_past(step.deadline):
        return Failed(f"after {span(step.deadline)}: {outcome.why}", blind=not isinstance(step, steps.Wait))
    return outcome


def _audible(turn: Turn, seen: Observation) -> tuple[Finding, ...]:
    return turn.journal.controls.audible(turn.repair.node, seen.findings)


def _skips(seen: Observation, check: str, code: str) -> bool:
    return any((finding.check, finding.code) == (check, code) for finding in seen.findings)


PHASES: dict[type[steps.Step], dict[str, Phase]] = {
    steps.Drain: {"drain": drain},
    steps.Wait: {"wait": wait},
    steps.Requeue: {"requeue": requeue},
    steps.Run: {"prepare": errands.prepare, "act": errands.run},
    steps.Restart: {"prepare": errands.prepare, "act": errands.restart},
    steps.EndStrays: {"prepare": errands.prepare, "act": errands.end_strays},
    steps.Reset: {"survey": survey, "prepare": errands.prepare, "act": errands.reset},
    steps.RestoreMig: {"survey": survey, "prepare": errands.prepare, "act": errands.restore_mig},
    steps.Reboot: {
        "survey": survey,
        "prepare": errands.prepare,
        "act": errands.reboot,
        "prepare-mig": errands.prepare_mig,
        "mig": errands.restore_mig,
    },
    steps.Check: {"check": check},
    steps.Diagnose: {"survey": survey, "prepare": errands.prepare, "act": errands.diagnose},
    steps.Compare: {"compare": compare},
    steps.Bundle: {"bundle": bundle},
    steps.Notify: {"notify": notify},
    steps.Approve: {"approve": approve},
    steps.Resume: {"resume": resume},
    steps.HandOver: {"hold": hold},
}
