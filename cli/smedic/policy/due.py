"""Which nodes a call of `diag --due` or `nettest --due` takes."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from smedic.model.records import LastTest
from smedic.policy.holds import hold_on
from smedic.policy.requests import Background
from smedic.slurm.cluster import Cluster
from smedic.slurm.jobs import QueuedJob
from smedic.slurm.nodes import Node
from smedic.slurm.reservations import Reservation
from smedic.util.words import DAY

BATCH = 4
RETRY_AFTER = DAY
"""A test that gave no result is tried again after this long, or after the period if that is shorter."""
_NOT_FREE = {"PLANNED", "RESERVED", "MAINTENANCE", "NOT_RESPONDING", "INVALID_REG", "POWER_DOWN"}


@dataclass(frozen=True)
class Due:
    period: float
    batch: int = BATCH


@dataclass(frozen=True)
class DueTest:
    """A kind of test, as the choice of nodes needs to know it."""

    kind: str
    """Its key in `NodeRecord.tests`."""
    seconds: float
    """How long it may take."""
    can_test: Callable[[Node], bool]
    needs_room: bool = True
    """It drains the nodes, within the limits."""


def is_due(last: LastTest | None, period: float, now: float) -> bool:
    """A test in the future was made under a wrong clock, and does not count."""
    if last is None:
        return True
    if last.result is not None and 0 <= now - last.result < period:
        return False
    return not 0 <= now - last.attempt < min(period, RETRY_AFTER)


def spoken_for(queue: Iterable[QueuedJob], reservations: Iterable[Reservation], now: float, until: float) -> set[str]:
    """The nodes that a pending job is planned on or requires, and those that are reserved before `until`."""
    names = {name for one in reservations if one.start < until and one.end > now for name in one.nodes}
    for job in queue:
        # A job that is held, or may begin only on another day, would keep its nodes from ever being tested.
        if job.is_pending and not job.is_held and job.eligible < max(until, now + DAY):
            names.update(job.planned, job.required)
    return names


def choose(
    nodes: Sequence[Node],
    test: DueTest,
    due: Due,
    cluster: Cluster,
    background: Background,
    taken: Collection[str],
    now: float,
) -> list[Node]:
    """Up to a batch of the due nodes that are in service, idle and not `taken`. The longest untested come first.

    A node that cannot be tested uses no place in the batch, and one that gave no result goes to the end of the line.
    Tests that still run on any of `nodes` count against the batch, so that calls may overlap.
    """
    last = {node.name: background.record(node.name).tests.get(test.kind) for node in nodes}
    attempts = {name: one.attempt for name, one in last.items() if one and one.attempt <= now}
    room = due.batch - sum(_is_under_test(node, now) or node.name in cluster.nettests for node in nodes)
    budget = background.budget(cluster, background.settings.limits if test.needs_room else None, now)
    chosen: list[Node] = []
    for node in sorted(nodes, key=lambda node: attempts.get(node.name, -math.inf)):
        if len(chosen) >= room:
            break
        if node.name in taken or not is_due(last[node.name], due.period, now) or not is_free(node, cluster):
            continue
        if not test.can_test(node) or (budget and budget.why_no_room(node, None)):
            continue
        chosen.append(node)
        if budget:
            budget.spend(node, None)
    return chosen


def is_free(node: Node, cluster: Cluster) -> bool:
    if hold_on(node) or node.is_meant_to_be_away or node.flags & _NOT_FREE:
        return False
    return node.state == "IDLE" and cluster.is_idle(node)


def _is_under_test(node: Node, now: float) -> bool:
    hold = hold_on(node)
    lease = hold.lease_at(now) if hold else None
    return bool(lease and not lease.is_a_playbooks)
