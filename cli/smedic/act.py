"""Every drain and resume goes through here: read, ask the policy once more, write, read back.

Slurm has no conditional update, so a change between that read and the write can still be overwritten.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from smedic.policy.holds import hold_on
from smedic.results import Action, Kind, Withheld
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.words import span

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
    if _shows(node, action):
        return replace(action, applied=True, waits_for=_occupancy(cluster, node) if action.kind is Kind.DRAIN else None)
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


def _shows(node: Node, action: Action) -> bool:
    if action.kind is Kind.RESUME:
        return hold_on(node) is None
    return "DRAIN" in node.flags and node.reason is not None and node.reason.text.startswith(action.reason or "")


def _failed(action: Action, why: str) -> Action:
    return replace(action, why=why, withheld=Withheld.ERROR)


def _occupancy(cluster: Cluster, node: Node) -> str | None:
    """What a drain of this node waits for."""
    jobs = cluster.jobs_on(node)
    if not jobs:
        return "a job is on it" if node.is_allocated else None
    last = max(jobs, key=lambda job: (job.state == "SUSPENDED", job.ends is None, job.ends or 0))
    if last.state != "RUNNING":
        outlook = f"is {last.state.lower()}"
    else:
        left = None if last.ends is None else last.ends - time.time()
        # Slurm shows a job with no time limit as ending in a year.
        outlook = "has no time limit" if left is None or left > 300 * 86400 else f"ends in {span(max(left, 1))}"
    return f"job {last.id} {outlook}" if len(jobs) == 1 else f"{len(jobs)} jobs, of which {last.id} {outlook}"
