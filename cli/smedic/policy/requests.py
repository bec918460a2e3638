"""What speaks against a person's `drain`, `adopt` or `resume`. The limits never do."""

import shlex
from collections.abc import Sequence

from smedic.core.findings import Finding, Status, owes_a_diagnostic
from smedic.core.results import Action, Kind, Withheld
from smedic.policy.holds import Hold, hold_on
from smedic.slurm.nodes import Node


def against_drain(node: Node, person: str, *, force: bool) -> Action | None:
    # --force is about someone else's reason. Nobody who types it means to end a job.
    if node.is_allocated and node.flags & {"POWERING_UP", "POWERED_DOWN"}:
        return _refusal("it is powering up for a job, which a drain would end")
    hold = hold_on(node)
    if hold and not hold.ours and hold.signed_by != person and not force:
        return _refusal(f"{hold.description}; --force replaces that reason")
    return None


def against_adoption(node: Node, checked: Node) -> Action | None:
    hold = hold_on(node)
    if hold is None:
        return _refusal("it is in service, so there is no hold to take over")
    if hold.ours:
        return Action(Kind.NONE, f"already {hold.description}")
    if node.is_rebooting:
        return _refusal(f"{hold.description}; wait until it is back")
    if hold != hold_on(checked):
        return _refusal(f"its hold changed during the checks, and it is now {hold.description}")
    return against_drain(node, "", force=True)


def against_resume(
    node: Node, checked: Node, findings: Sequence[Finding], person: str, *, force: bool
) -> Action | None:
    """`checked` is the node as it was when the person asked, and the checks began."""
    hold = hold_on(node)
    if hold is None:
        return Action(Kind.NONE, "not held")
    if node.is_future:
        return _refusal("a resume would bring this FUTURE node into service; use scontrol for that")
    # Even --force was meant for the hold that the person saw.
    if hold != hold_on(checked):
        return _refusal(f"its hold changed during the checks, and it is now {hold.description}")
    if not force and (doubt := _doubt(hold, checked, findings, person)):
        return _refusal(f"{doubt}; --force resumes it anyway")
    return None


def return_to_service(name: str) -> str:
    return f"smedic playbook run return-to-service {shlex.quote(name)} --set ticket=TICKET"


def _doubt(hold: Hold, checked: Node, findings: Sequence[Finding], person: str) -> str | None:
    if not hold.ours and hold.signed_by != person:
        return hold.description
    if hold.lease and any(finding.code == "reserved" for finding in findings):
        return f"it is reserved for {hold.lease.description}"
    # A reset or a reboot clears the counters, so checks that pass prove little.
    if hold.is_grave:
        return f"it is held for a {hold.remedy}, which ends with `{return_to_service(checked.name)}`"
    if owes_a_diagnostic(findings, hold.check):
        return "it has not passed `smedic diag` since it failed there"
    for status, verdict in ((Status.FAIL, "it still fails"), (Status.UNKNOWN, "could not check")):
        if checks := dict.fromkeys(finding.check for finding in findings if finding.status is status):
            return f"{verdict} {', '.join(checks)}"
    if checked.is_off:
        return "it is powered down, so it cannot be checked"
    if hold.check and all(finding.status is Status.SKIP for finding in findings if finding.check == hold.check):
        return f"it is held for {hold.label}, and that check did not run"
    return None


def _refusal(why: str) -> Action:
    return Action(Kind.NONE, why, withheld=Withheld.REFUSED)
