"""Every drain and resume goes through here: read, ask the policy once more, write, read back.

Slurm has no conditional update, so a change between that read and the write can still be overwritten.
"""

from collections.abc import Callable
from dataclasses import replace

from smedic.core.results import Action, Kind, Withheld
from smedic.policy.holds import hold_on
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node, Reason

Objection = Callable[[Node], Action | None]


def carry_out(slurm: Slurm, cluster: Cluster, name: str, action: Action, objection: Objection) -> Action:
    """What came of the action. If Slurm cannot be read, nothing is written."""
    try:
        if instead := objection(slurm.node(name)):
            return instead
    except SlurmError as error:
        return _failed(action, str(error))

    # A write that timed out may have landed all the same, so Slurm's state has the last word.
    complaint = _write(slurm, name, action)
    try:
        node = slurm.node(name)
    except SlurmError as error:
        return _failed(replace(action, applied=not complaint), complaint or f"Slurm accepted it, but then {error}")
    if shows(node, action):
        return replace(action, applied=True, waits_for=cluster.occupancy(node) if action.kind is Kind.DRAIN else None)
    found = f'{node.full_state}, "{node.reason.text}"' if node.reason else node.full_state
    return _failed(action, complaint or f"Slurm accepted it, but the node is now {found}")


def _write(slurm: Slurm, name: str, action: Action) -> str | None:
    """Slurm's complaint, if it has one."""
    try:
        if action.kind is Kind.DRAIN:
            slurm.drain(name, action.reason or "")
        else:
            slurm.resume(name)
    except SlurmError as error:
        return str(error)
    return None


def shows(node: Node, action: Action) -> bool:
    if action.kind is Kind.RESUME:
        return hold_on(node) is None
    return "DRAIN" in node.flags and node.reason is not None and node.reason.text.startswith(action.reason or "")


def expected(node: Node, action: Action) -> Node:
    """The node as it is once the action has been taken."""
    if action.kind is Kind.DRAIN:
        return replace(node, flags=node.flags - {"FAIL"} | {"DRAIN"}, reason=Reason(action.reason or ""))
    flags = node.flags - {"DRAIN", "FAIL", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
    return replace(node, state="IDLE" if node.state == "DOWN" else node.state, flags=flags, reason=None)


def _failed(action: Action, why: str) -> Action:
    return replace(action, why=why, withheld=Withheld.ERROR)
