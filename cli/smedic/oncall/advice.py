"""Why smedic did or did not act on a node, and what to type next."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from smedic.findings import Remedy, Status, gravest
from smedic.oncall.views import HungJob, View
from smedic.results import Withheld


@dataclass(frozen=True)
class Step:
    command: str
    purpose: str


def why_in_service(view: View) -> str:
    if not view.node:
        return "not a Slurm node"
    if view.pause:
        return view.pause.description
    if view.record.release:
        return f"resumed by {view.record.release.who or 'hand'} although it still fails"
    if view.record.action and view.withheld:
        return f"not drained: {view.record.action.why}"
    return "no sweep with --apply has seen it yet"


def explanation(view: View) -> str:
    if view.hold and view.hold.ours:
        why = view.obstacle.why if view.obstacle else view.pause and view.pause.description
        return f"It stays held: {why}." if why else "The next sweep with --apply resumes it."
    if view.hold:
        return "The hold is someone else's, so sweeps leave it alone."
    if view.failure:
        return f"It fails and is in service: {why_in_service(view)}."
    if gravest(view.record.findings):
        return "Its failure is silenced, so sweeps leave it in service."
    if not view.record.standing:
        return "No sweep has checked it."
    if view.status is Status.UNKNOWN:
        return "It could not be checked in full, and that is no reason to drain."
    return "Nothing fails, so there is nothing to do."


def next_steps(view: View, hung: Sequence[HungJob]) -> list[Step]:
    steps = [Step(one.command, f"to free the GPUs of job {one.job.id}") for one in hung]
    name = shlex.quote(view.name)
    if any(finding.check == "ssh" for finding in view.problems):
        return [*steps, Step(f"ssh {name}", "to see why it does not answer")]
    if not view.record.standing:
        return [Step(f"smedic sweep -w {name}", "to check it")]
    if view.hold and not view.hold.ours:
        if view.record.held_for:
            return [*steps, Step(f"smedic adopt {name}", f"to hand it to smedic, if {view.hold.holder} agrees")]
        return [Step(f"smedic resume {name} --force", f"to return it to service, if {view.hold.holder} agrees")]
    if view.hold:
        return steps + _repair(view, name)
    if view.failure and view.node:
        if view.pause:
            steps.append(Step(f"smedic pause --end -w {name}", "to let smedic act on it again"))
        lift = " --ignore-limits" * (view.withheld in (Withheld.LIMIT, Withheld.INCIDENT))
        return [*steps, Step(f"smedic sweep -w {name} --apply{lift}", "to drain it")]
    return [Step(f"smedic sweep -w {name} -v", "to check it again")] if view.problems else []


def _repair(view: View, name: str) -> list[Step]:
    resume = Step(f"smedic resume {name}", "once it is repaired")
    when = "now that it is idle"
    match view.failure and view.failure.remedy:
        case Remedy.REPLACE:
            return [Step(f"smedic bundle {name}", "for the vendor's ticket"), resume]
        case Remedy.REBOOT | Remedy.RESET if view.waits_for:  # Whatever is shown here gets pasted.
            return [Step(f"smedic node {name}", "for the repair, once its jobs have ended")]
        case Remedy.REBOOT:
            # Through scontrol, a slow boot or ReturnToService=2 can lift the hold.
            return [Step(f"smedic exec -w {name} --sudo -- reboot", when), resume]
        case Remedy.RESET:
            return [Step(f"smedic exec -w {name} --sudo -- nvidia-smi --gpu-reset", when), resume]
        case Remedy.FIX:
            return [Step(f"ssh {name}", "to repair it; sweeps then resume it")]
    return [resume] if view.obstacle and view.obstacle.needs_a_person else []
