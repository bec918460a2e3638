"""Why smedic did or did not act on a node, and what to type next. Whatever is shown here gets pasted."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from smedic.diag.verdict import level_of
from smedic.findings import DIAG, Remedy, Status, gravest
from smedic.history.store import Store
from smedic.oncall.hung import HungJob
from smedic.oncall.views import View
from smedic.people import as_root, person
from smedic.policy.holds import Hold
from smedic.results import Withheld

_MACHINES = ("NHC:", "Not responding", "Node unexpectedly rebooted", "Prolog error", "Epilog error", "Kill task failed")
"""How the reasons start that no person has written."""


@dataclass(frozen=True)
class Step:
    command: str
    purpose: str


def recorded_sweep(options: str = "") -> str:
    """A look leaves no record where writing one takes root."""
    command = f"smedic sweep {options}".strip()
    return command if Store().is_ours else as_root(command)


def why_in_service(view: View) -> str:
    if not view.node:
        return "not a Slurm node"
    if view.pause:
        return view.pause.description
    if view.record.release:
        return f"resumed by {view.record.release.who or 'hand'} although it still fails"
    if view.record.action and view.withheld:
        return f"not drained: {view.record.action.why}"
    return "no sweep with --apply has drained it yet"


def explanation(view: View) -> str:
    if view.hold and view.hold.ours:
        why = view.obstacle.why if view.obstacle else view.pause and view.pause.description
        return f"It stays held: {why}." if why else "The next sweep with --apply resumes it."
    if view.hold:
        return "The hold is not smedic's, so sweeps leave it alone."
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
    steps = [
        Step(one.command, f"{'to free the GPUs of' if one.likely else 'if it has hung:'} job {one.job.id}")
        for one in hung
    ]
    name = shlex.quote(view.name)
    if any(finding.check == "ssh" for finding in view.problems):
        return [*steps, Step(f"ssh {name}", "to see why it does not answer")]
    if not view.record.standing:
        return [Step(recorded_sweep(f"-w {name}"), "to check it")]
    if view.hold and view.hold.lease and view.obstacle and not view.obstacle.needs_a_person:
        return steps
    if view.hold:
        mine = view.hold.ours or view.hold.signed_by == person()
        return steps + (_repair(view, name) if mine else _negotiate(view, view.hold, name))
    if view.withheld is Withheld.MAINTENANCE:
        return [*steps, Step(f"smedic drain {name} --reason TEXT", "to keep it out after the maintenance")]
    if view.failure and view.node:
        if view.pause:
            steps.append(Step(f"smedic pause --end -w {name}", "to let smedic act on it again"))
        lift = " --ignore-limits" * (view.withheld in (Withheld.LIMIT, Withheld.INCIDENT))
        return [*steps, Step(f"smedic sweep -w {name} --apply{lift}", "to drain it")]
    return [Step(f"smedic sweep -w {name} -v", "to check it again")] if view.problems else []


def _negotiate(view: View, hold: Hold, name: str) -> list[Step]:
    fault = view.record.held_for
    steps = [Step(f"smedic bundle {name}", "for the vendor's ticket")] * bool(fault and fault.remedy is Remedy.REPLACE)
    if view.node and view.node.reason and view.node.reason.text.startswith(_MACHINES):
        return [*steps, Step(f"smedic adopt {name}", "to hand it to smedic")]
    if fault:
        return [*steps, Step(f"smedic adopt {name}", f"to hand it to smedic, if {hold.holder} agrees")]
    return [Step(f"smedic resume {name} --force", f"to return it to service, if {hold.holder} agrees")]


def _repair(view: View, name: str) -> list[Step]:
    steps = _mend(view, name)
    cause = [view.hold.cause] if view.hold and view.hold.cause else []
    if level := max((level_of(f) for f in (*view.record.findings, *cause) if f.status is Status.FAIL), default=0):
        passed = any(f.check == DIAG and f.status is Status.PASS for f in view.record.findings)
        steps[-1:-1] = [Step(f"smedic diag {name} --level {level}", "to test the repair")] * (not passed)
    return steps


def _mend(view: View, name: str) -> list[Step]:
    resume, failure = Step(f"smedic resume {name}", "once it is repaired"), gravest(view.record.findings)
    match failure.remedy if failure else None:
        case Remedy.REPLACE:
            return [Step(f"smedic bundle {name}", "for the vendor's ticket"), resume]
        case Remedy.REBOOT | Remedy.RESET if view.waits_for:
            return [Step(f"smedic drain {name} --wait", "then come back for the repair")]
        case Remedy.REBOOT:
            # Through scontrol, a slow boot or ReturnToService=2 can lift the hold.
            return [Step(f"smedic exec -w {name} --sudo -- reboot", "now that it is idle"), resume]
        case Remedy.RESET:
            return [Step(f"smedic exec -w {name} --sudo -- nvidia-smi --gpu-reset", "now that it is idle"), resume]
    repair = [Step(f"ssh {name}", "to repair it")] * bool(failure)
    by_itself = view.hold and view.hold.ours and not (view.obstacle and view.obstacle.needs_a_person)
    return repair if by_itself else [*repair, resume]
