"""Whether, where and when a demand fits."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cached_property

from smedic.placement import choose, gpu_memory
from smedic.placement.choose import Offer, Want
from smedic.placement.demand import Demand
from smedic.placement.features import alternatives
from smedic.placement.needs import Needs
from smedic.placement.scene import Booking, Rank, Scene
from smedic.slurm.partitions import Partition
from smedic.slurm.stock import Resources, Stock

SLACK = 60
"""Backfill plans by the minute, and a job is not submitted the instant that smedic has looked."""


class Obstacle(Flag):
    JOBS = auto()
    HOLDS = auto()
    FAULTS = auto()
    RESERVATIONS = auto()
    PLANS = auto()
    ALL = JOBS | HOLDS | FAULTS | RESERVATIONS | PLANS


@dataclass(frozen=True)
class Pool:
    """Nodes that one job could have together: in one partition, on one fabric, with the features that it asks for."""

    partition: Partition
    nodes: list[Stock]
    needs: Needs
    want: Want
    limit: float


@dataclass(frozen=True)
class Placement:
    pool: Pool
    offers: list[Offer]
    at: float

    @property
    def nodes(self) -> list[str]:
        return [offer.node for offer in self.offers]


@dataclass(frozen=True)
class Search:
    scene: Scene
    demand: Demand
    heeds: Obstacle = Obstacle.ALL
    rank: Rank | None = None
    """That of a job in the queue, which yields only to the plans for those ahead. A new job comes last in its tier."""
    returned: Collection[str] = ()
    """Nodes that count as in service and healthy."""
    taken: Collection[str] = ()
    """Nodes that count as out of service."""
    preempted: Collection[str] = ()
    """The numbers of jobs that count as ended."""

    def ignoring(self, obstacles: Obstacle) -> "Search":
        return replace(self, heeds=self.heeds & ~obstacles)

    def asking(self, demand: Demand) -> "Search":
        return replace(self, demand=demand)

    @cached_property
    def partitions(self) -> list[Partition]:
        known = self.scene.partitions
        named = [known[name] for name in self.demand.partition if name in known]
        return named or [partition for partition in known.values() if partition.is_default]

    @cached_property
    def pools(self) -> list[Pool]:
        demand, (low, high), pools = self.demand, self.demand.node_range, []
        islands = {} if self.scene.config.has("TopologyParam", "TopoOptional") else self.scene.topology.islands
        for partition in self.partitions:
            limit = demand.time or partition.default_time
            if limit > partition.max_time or (partition.needs_reservation and not demand.reservation):
                continue
            needs = Needs(demand, partition, self.scene)
            want = Want(demand.units, max(low, partition.min_nodes), min(high, partition.max_nodes))
            for test in alternatives(demand.constraint):
                groups = defaultdict(list)
                for stock in self.allowed(partition):
                    if test(stock.features) and gpu_memory.suffices(stock, demand, self.scene.health):
                        groups[islands.get(stock.node.name, stock.node.name) if islands else ""].append(stock)
                has_required = (g for g in groups.values() if set(demand.nodelist) <= {s.node.name for s in g})
                pools += [Pool(partition, group, needs, want, limit) for group in has_required]
        return pools

    def allowed(self, partition: Partition) -> list[Stock]:
        """By `--exclude` and `--reservation`."""
        excluded, own = set(self.demand.exclude), self._own_reservation
        inside = set(own.reservation.nodes) if own and own.reservation else self.scene.stock.keys()
        return [s for s in self.scene.members[partition.name] if s.node.name in inside and s.node.name not in excluded]

    @cached_property
    def _own_reservation(self) -> Booking | None:
        named = (one for one in self.scene.reservations if one.name == self.demand.reservation and one.nodes)
        return next((Booking(one.start, one.end, one) for one in named), None)

    @cached_property
    def _heeds_jobs(self) -> bool:
        return Obstacle.JOBS in self.heeds

    def fits(self) -> bool:
        return any(self._pick(pool, self.scene.at, any_will_do=True) for pool in self.pools)

    def best(self, at: float | None = None) -> Placement | None:
        at = at or self.scene.at
        found = (Placement(pool, pick, at) for pool in self.pools if (pick := self._pick(pool, at)))
        return min(found, key=lambda placement: choose.cost(placement.offers), default=None)

    def earliest(self) -> float | None:
        """If every job runs to its limit. None if no such time is known."""
        times = (
            next((at for at in self._times_with_room(pool) if self._is_open(pool, at)), None) for pool in self.pools
        )
        return min(filter(None, times), default=None)

    def offers(self, pool: Pool, at: float) -> list[Offer]:
        scene, required, offers = self.scene, set(self.demand.nodelist), []
        for stock in pool.nodes if self._is_open(pool, at) else ():
            name = stock.node.name
            if units := self.units(pool, stock, at):
                is_doubtful = name in scene.health.doubts or stock.node.is_off
                standing = is_doubtful, scene.is_unused(stock), stock.free.gpus, name in required
                offers.append(Offer(name, units, scene.topology.leaves.get(name, ""), *standing))
        return offers

    def units(self, pool: Pool, stock: Stock, at: float) -> int:
        """How much of the job a node can take, if that starts then."""
        free = self._free(stock, at)
        if not pool.needs.units(stock, free) or self.is_barred(stock.node.name):
            return 0
        for booking in self.bookings(pool, stock.node.name):
            if booking.start < at + pool.limit + SLACK and at < booking.end:
                cores = booking.reservation.cores.get(stock.node.name) if booking.reservation else None
                free = free._replace(cpus=free.cpus - cores * stock.threads if cores else 0)
        return pool.needs.units(stock, free) if free.cpus > 0 else 0

    def is_barred(self, name: str) -> bool:
        is_held = name in self.scene.out_of_service and Obstacle.HOLDS in self.heeds
        is_failing = name in self.scene.health.failing and Obstacle.FAULTS in self.heeds
        return name in self.taken or ((is_held or is_failing) and name not in self.returned)

    def bookings(self, pool: Pool, name: str) -> list[Booking]:
        """Those that the job has to keep out of."""
        return [booking for booking in self.scene.bookings.get(name, ()) if self._yields_to(booking, pool)]

    def _yields_to(self, booking: Booking, pool: Pool) -> bool:
        if booking.reservation:
            return Obstacle.RESERVATIONS in self.heeds and booking.reservation.name != self.demand.reservation
        is_ahead = not booking.job or self.scene.rank(booking.job) > (self.rank or (pool.partition.tier, 0, -(2**32)))
        return is_ahead and Obstacle.PLANS in self.heeds

    def _free(self, stock: Stock, at: float) -> Resources:
        scene, name = self.scene, stock.node.name
        if not self._heeds_jobs:
            return stock.total
        if "COMPLETING" in stock.node.flags and at < scene.at + SLACK:
            return Resources()
        free = stock.free
        if at > scene.at or self.preempted:
            ended = (
                job for job in scene.running.get(name, ()) if job.ends(scene.at) <= at or job.number in self.preempted
            )
            free = stock.after([scene.share_of(job, name) for job in ended])
        is_anothers = stock.owner not in (None, self.demand.user) or "BLOCKED" in stock.node.flags
        return Resources() if is_anothers and (free != stock.total or at == scene.at) else free

    def _is_open(self, pool: Pool, at: float) -> bool:
        # A draining partition still starts the jobs that it has.
        if pool.partition.state not in ("UP", self.rank and "DRAIN") and Obstacle.HOLDS in self.heeds:
            return False
        own = self._own_reservation if Obstacle.RESERVATIONS in self.heeds else None
        return not own or (own.start <= at and at + (self.demand.time or 0) <= own.end)

    def _pick(self, pool: Pool, at: float, *, any_will_do: bool = False) -> list[Offer] | None:
        offers = self.offers(pool, at)
        if sum(offer.is_required for offer in offers) < len(set(self.demand.nodelist)):
            return None
        if any_will_do and not self.demand.nodelist:
            return offers if pool.want.is_met_by(offers) else None
        return choose.choose(offers, pool.want)

    def _times_with_room(self, pool: Pool) -> Iterator[float]:
        """It goes through time once, and keeps count of how many nodes can take each number of units."""
        own = [self._own_reservation.start] if self._own_reservation else []
        now, units, sizes = self.scene.at, dict[str, int](), Counter({0: len(pool.nodes)})
        changes = defaultdict(list, {at: [*pool.nodes] for at in (now, *own) if at >= now})
        for stock in pool.nodes:
            for at in self._turning_points(pool, stock):
                changes[at].append(stock)
        for at in sorted(at for at in changes if now <= at < math.inf):
            for stock in changes[at]:
                sizes[units.get(stock.node.name, 0)] -= 1
                units[stock.node.name] = size = self.units(pool, stock, at)
                sizes[size] += 1
            if pool.want.nodes_from(sizes) and all(units[name] for name in self.demand.nodelist):
                yield at

    def _turning_points(self, pool: Pool, stock: Stock) -> Iterator[float]:
        yield from self.scene.job_ends.get(stock.node.name, ())
        for booking in self.bookings(pool, stock.node.name):
            yield from (booking.start - pool.limit - SLACK + 1, booking.end)
        if "COMPLETING" in stock.node.flags:
            yield self.scene.at + SLACK
