"""Whether a node is down, unreachable or unchecked, for monitoring. A node that is meant to be off is none of these."""

from smedic.control.transaction import Transaction
from smedic.model.cases import Owner
from smedic.model.findings import SSH, unknown
from smedic.slurm.nodes import Node
from smedic.status.views import View

_UNCHECKED = unknown("unchecked", "no sweep has checked it").of(SSH)


def is_down(view: View) -> bool:
    """Whether Slurm has set it DOWN, or gets no answer from it. Under smedic's hold, a mere reboot leaves DOWN."""
    node, is_ours = _if_meant_to_run(view), view.hold and view.hold.ours
    return bool(node and ((node.state == "DOWN" and not is_ours) or "NOT_RESPONDING" in node.flags))


def is_unreachable(view: View) -> bool:
    """Whether the last sweep could not log in."""
    return bool(_if_meant_to_run(view)) and any(finding.is_unreachable for finding in view.problems)


def is_unchecked(view: View, transaction: Transaction) -> bool:
    """Whether sweeps leave it out. A silence of `ssh` says that they are meant to."""
    if not _if_meant_to_run(view) or transaction.controls.silence_on(view.name, _UNCHECKED):
        return False
    if not view.record.current:
        return True
    # If sweeps have stopped altogether, they are overdue, and no node is singled out.
    return (view.record.recorded or 0) < (transaction.last_sweep or 0) - transaction.settings.history.overdue_after


def is_attended(view: View) -> bool:
    """Whether a person has placed its hold, or has acknowledged its case."""
    case = view.record.case
    return bool(case and (case.acknowledged_by or case.owner is Owner.PERSON))


def _if_meant_to_run(view: View) -> Node | None:
    """The node, unless it is off, boots, or is in the hands of an admin or a playbook, who may switch it off."""
    node, hold = view.node, view.hold
    if not node or node.is_meant_to_be_away:
        return None
    if hold and hold.owner is Owner.PERSON and "DRAIN" in node.flags:
        return None
    is_worked_on = view.record.work or (hold and hold.lease and not view.needs_a_person)
    return None if is_worked_on else node
