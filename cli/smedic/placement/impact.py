"""`smedic impact`: what it costs to take nodes out of service, and the order of drains that costs least."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from smedic.placement.request import JobRequest, request_key, request_of
from smedic.placement.search import Blocker, Search
from smedic.placement.snapshot import SchedulerSnapshot
from smedic.slurm.fields import Gres
from smedic.slurm.jobs import QueuedJob, leader_of
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.grouping import grouped
from smedic.util.nodesets import natural

FORECASTS = 10
"""The most pending jobs to forecast. Each takes a pass over the cluster, and later estimates are worth little."""
REPLACEMENTS = 3


@dataclass(frozen=True)
class RunningJob:
    job: QueuedJob
    nodes: list[str]
    gpus: int
    """`nodes` and `gpus` are the job's full size, with every component of a heterogeneous job."""


@dataclass(frozen=True)
class PendingImpact:
    job: QueuedJob
    before: float | None
    after: float | None
    """`before` and `after` are its earliest start with the nodes and without them."""
    still_fits: bool = True


@dataclass(frozen=True)
class Impact:
    snapshot: SchedulerSnapshot
    nodes: list[str]
    running: list[RunningJob]
    pending: list[PendingImpact]
    unexamined: int
    """The number of pending jobs that could use the nodes, and for which no delay was worked out."""
    replacements: dict[str, list[str]]

    @property
    def gpus(self) -> int:
        return sum(self.snapshot.nodes[name].total.gpus for name in self.nodes)

    @property
    def idle_at(self) -> float:
        return max(map(self.snapshot.idle_at, self.nodes))


def impact(names: Collection[str], snapshot: SchedulerSnapshot) -> Impact:
    """Work out the cost of losing the nodes. The answer is the same before they are drained and after."""
    nodes = sorted(names, key=natural)
    pending, unexamined = _pending(set(nodes), snapshot)
    return Impact(snapshot, nodes, _running(nodes, snapshot), pending, unexamined, _replacements(nodes, snapshot))


def _running(nodes: list[str], snapshot: SchedulerSnapshot) -> list[RunningJob]:
    """The jobs on the nodes, the largest first."""
    here = {leader_of(job.id): job for name in nodes for job in snapshot.running.get(name, ()) if not job.is_nettest}
    parts = defaultdict[str, list[tuple[str, int]]](list)
    for job in snapshot.jobs:
        if job.occupies and (whole := leader_of(job.id)) in here:
            parts[whole] += ((name, snapshot.share_of(job, name).gpus) for name in job.nodes)
    running = (RunningJob(job, list(dict(parts[id])), sum(gpus for _, gpus in parts[id])) for id, job in here.items())
    return sorted(running, key=lambda one: (-len(one.nodes), -one.gpus, int(one.job.number)))


def _pending(nodes: set[str], snapshot: SchedulerSnapshot) -> tuple[list[PendingImpact], int]:
    """Check for every pending job whether it still fits, and for the first few how much longer they wait."""
    partitions = {name for node in nodes for name in snapshot.nodes[node].info.partitions}
    equivalents = _equivalent_nodes(nodes, snapshot)
    concerned = [job for job in snapshot.queue if not partitions.isdisjoint(job.partition.split(","))]
    pending, examined, is_stuck = [], 0, dict[object, bool]()
    for job in sorted(concerned, key=lambda job: nodes.isdisjoint(job.planned)):
        with suppress(SmedicError):
            if (key := request_key(job, snapshot)) not in is_stuck:
                is_stuck[key] = _depends_on(nodes, request_of(job, snapshot), equivalents, snapshot)
            if is_stuck[key]:
                pending.append(PendingImpact(job, None, None, still_fits=False))
            elif examined < FORECASTS:
                pending += _delay(job, nodes, snapshot)
                examined += 1
    return pending, len(concerned) - examined - sum(not one.still_fits for one in pending)


def _delay(job: QueuedJob, nodes: set[str], snapshot: SchedulerSnapshot) -> list[PendingImpact]:
    """Work out the job's delay. It first asks whether there is any, which is cheaper and rules out most jobs."""
    search = Search(snapshot, request_of(job, snapshot), ~Blocker.FAULTS, snapshot.rank(job), returned=nodes)
    before, without = search.earliest(), replace(search, taken=nodes)
    return [PendingImpact(job, before, without.earliest())] if before and not without.best(before) else []


def _equivalent_nodes(nodes: set[str], snapshot: SchedulerSnapshot) -> int:
    """For each of the nodes, at least this many identical ones stay in service."""

    def kind(name: str) -> tuple[object, ...]:
        node = snapshot.nodes[name]
        return node.total, node.features, node.info.partitions, snapshot.topology.islands.get(name)

    others = Counter(map(kind, snapshot.nodes.keys() - nodes - snapshot.out_of_service.keys()))
    return min(others[kind(name)] for name in nodes)


def _depends_on(nodes: set[str], request: JobRequest, equivalents: int, snapshot: SchedulerSnapshot) -> bool:
    """Whether the job can run only with some of these nodes. For most jobs that is ruled out without a search."""
    low, high = request.node_range
    is_small = min(high, max(request.units, low)) + len(request.exclude) <= equivalents
    if is_small and not request.reservation and nodes.isdisjoint(request.nodelist):
        return False
    search = Search(snapshot, request, Blocker.HOLDS, returned=nodes)
    return not replace(search, taken=nodes).fits() and search.fits()


def _replacements(nodes: list[str], snapshot: SchedulerSnapshot) -> dict[str, list[str]]:
    """For each node, the first to be idle of the healthy nodes that have the same GPUs, switch and a partition."""
    unfit = {*nodes, *snapshot.out_of_service, *snapshot.health.failing, *snapshot.health.suspect}
    unfit |= {name for one in snapshot.reservations if one.is_active for name in one.nodes}
    fit = sorted(snapshot.nodes.keys() - unfit, key=lambda name: (snapshot.idle_at(name), natural(name)))
    leaves, lost = snapshot.topology.leaves, (snapshot.nodes[name] for name in nodes)
    alike = grouped(((leaves.get(name), snapshot.nodes[name].total.gres), snapshot.nodes[name].info) for name in fit)

    @cache
    def first(leaf: str | None, gres: tuple[Gres, ...], partitions: frozenset[str]) -> list[str]:
        shared = (peer.name for peer in alike.get((leaf, gres), ()) if not partitions.isdisjoint(peer.partitions))
        return list(islice(shared, REPLACEMENTS))

    return {one.name: first(leaves.get(one.name), one.total.gres, frozenset(one.info.partitions)) for one in lost}


def in_drain_order(nodes: Sequence[Node], snapshot: SchedulerSnapshot) -> list[Node]:
    """Sort nodes into the order of drains that hurts multi-node jobs least.

    Busy nodes go as they free up, so that none idles long and those of one job go together. Idle ones go switch by
    switch, starting with the switch that has the fewest, which keeps the most room under one switch for longest. Then
    come the nodes on which a pending job is planned. A held node costs nothing whenever it goes, and comes last because
    it would make a poor canary.
    """
    leaves, partitions = snapshot.topology.leaves, {name for node in nodes for name in node.partitions}
    peers = {peer.name for name in partitions for peer in snapshot.members.get(name, ()) if snapshot.is_unused(peer)}
    idle = Counter(leaves.get(name) for name in peers - snapshot.out_of_service.keys())

    def order(name: str) -> tuple[object, ...]:
        is_planned = any(booking.job for booking in snapshot.bookings.get(name, ()))
        last_job = jobs[-1].number if (jobs := snapshot.running.get(name)) else ""
        place = idle[leaves.get(name)], leaves.get(name, ""), natural(name)
        return name in snapshot.out_of_service, is_planned, snapshot.idle_at(name), last_job, place

    return sorted(nodes, key=lambda node: order(node.name) if node.name in snapshot.nodes else ())
