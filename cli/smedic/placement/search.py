"""Finds whether, where and when a request fits."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cached_property

from smedic.placement import choose
from smedic.placement.choose import JobSize, Offer, with_tasks
from smedic.placement.limits import JobLimits, JobUsage
from smedic.placement.needs import NodeNeeds, has_gpu_memory, tres_of
from smedic.placement.request import JobRequest, feature_tests
from smedic.placement.snapshot import SLACK, Booking, Rank, SchedulerSnapshot
from smedic.slurm.fields import SHARED
from smedic.slurm.jobs import QueuedJob
from smedic.slurm.nodes import Amounts, NodeResources
from smedic.slurm.partitions import Partition
from smedic.slurm.reservations import Reservation
from smedic.util.grouping import grouped
from smedic.util.nodesets import natural


class Blocker(Flag):
    """What can keep a job from starting. A search that ignores one shows whether that is the cause."""

    JOBS = auto()
    HOLDS = auto()
    FAULTS = auto()
    RESERVATIONS = auto()
    PLANS = auto()
    USAGE = auto()
    """What other jobs use of the limits of a QOS or an account."""
    ALL = JOBS | HOLDS | FAULTS | RESERVATIONS | PLANS | USAGE


@dataclass(frozen=True)
class Pool:
    """Nodes that one job could have together: in one partition, on one fabric, with the features that it asks for."""

    partition: Partition
    nodes: list[NodeResources]
    needs: NodeNeeds
    job_size: JobSize
    time_limit: float
    job_limits: JobLimits | None
    """None where no limit of a QOS or an account applies."""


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
    """A request on a snapshot. The other fields change the assumptions, to ask what would happen otherwise."""

    snapshot: SchedulerSnapshot
    request: JobRequest
    blockers: Blocker = Blocker.ALL
    rank: Rank | None = None
    """The rank of a queued job, which yields only to plans for jobs ahead of it. A new job is last in its tier."""
    returned: Collection[str] = ()
    """Nodes that count as in service and healthy."""
    taken: Collection[str] = ()
    """Nodes that count as out of service."""
    preempted: Collection[str] = ()
    """The numbers of jobs that count as ended."""
    checks_limits: bool = True

    def ignoring(self, blockers: Blocker) -> "Search":
        return replace(self, blockers=self.blockers & ~blockers)

    def with_request(self, request: JobRequest) -> "Search":
        return replace(self, request=request)

    @cached_property
    def _named(self) -> list[Partition]:
        known = self.snapshot.partitions
        named = [known[name] for name in self.request.partition if name in known]
        return named or [partition for partition in known.values() if partition.is_default]

    @cached_property
    def limits_by_partition(self) -> dict[str, JobLimits]:
        if not (limits := self.snapshot.limits):
            return {}
        return {one.name: JobLimits(self.snapshot, limits, one, self.request) for one in self._named}

    @cached_property
    def partitions(self) -> list[Partition]:
        return [job_limits.applied_to_partition() for job_limits in self.limits_by_partition.values()] or self._named

    @cached_property
    def pools(self) -> list[Pool]:
        request, pools = self.request, []
        for partition in self.partitions:
            if partition.name in self.snapshot.access.closed:
                continue
            limit, needs = request.time or partition.default_time, NodeNeeds(request, partition, self.snapshot)
            if limit > partition.max_time or (partition.needs_reservation and not request.reservation):
                continue
            low, high = needs.node_range
            job_limits = self.limits_by_partition.get(partition.name)
            if job_limits and not (job_limits.refusal or job_limits.limits):
                job_limits = None
            suitable = [node for node in self.allowed(partition) if has_gpu_memory(node, request, self.snapshot.health)]
            for test in feature_tests(request.constraint):
                for nodes, least, most in self._node_groups([node for node in suitable if test(node.features)]):
                    job_size = JobSize(request.units, max(low, least), min(high, most))
                    if job_size.least <= job_size.most and set(request.nodelist) <= {node.name for node in nodes}:
                        pools.append(Pool(partition, nodes, needs, job_size, limit, job_limits))
        return pools

    def _node_groups(self, nodes: list[NodeResources]) -> list[tuple[list[NodeResources], int, float]]:
        """Split the nodes into groups that no job spans, each with the fewest and most nodes of a job there."""
        topology = self.snapshot.topology
        if topology.blocks and not self.may_be_segmented:
            by_name = {node.name: node for node in nodes}
            return [
                ([by_name[n] for n in sorted(b.nodes & by_name.keys(), key=natural)], *b[1:]) for b in topology.blocks
            ]
        islands = {} if self.snapshot.config.has("TopologyParam", "TopoOptional") else topology.islands
        groups = grouped((islands.get(node.name, node.name) if islands else "", node) for node in nodes)
        return [(group, 1, math.inf) for group in groups.values()]

    @property
    def may_be_segmented(self) -> bool:
        """Whether the job can use `--segment`.

        Slurm looks for a job's totals of GPUs and tasks in each segment, and takes no `--nodelist` with several.
        """
        request, snapshot = self.request, self.snapshot
        has_segments = snapshot.topology.kind == "block" and snapshot.version >= (24, 5)
        has_totals = request.gpus or request.gpus_per_task or request.unit != "node"
        return has_segments and not has_totals and not request.nodelist

    def allowed(self, partition: Partition) -> list[NodeResources]:
        """The partition's nodes that `--exclude` and `--reservation` allow."""
        excluded, own = set(self.request.exclude), self._own_reservation
        inside = set(own.nodes) if own else self.snapshot.nodes.keys()
        return [one for one in self.snapshot.members[partition.name] if one.name in inside and one.name not in excluded]

    @cached_property
    def _own_reservation(self) -> Reservation | None:
        named = (one for one in self.snapshot.reservations if one.name == self.request.reservation and one.nodes)
        return next(named, None)

    @cached_property
    def _counts_jobs(self) -> bool:
        return Blocker.JOBS in self.blockers

    def fits(self) -> bool:
        return any(self._pick(pool, self.snapshot.at, any_will_do=True) for pool in self.pools)

    def best(self, at: float | None = None) -> Placement | None:
        at = at or self.snapshot.at
        found = (Placement(pool, pick, at) for pool in self.pools if (pick := self._pick(pool, at)))
        return min(found, key=lambda placement: choose.cost(placement.offers), default=None)

    def earliest(self) -> float | None:
        """The earliest start if every running job lasts until its time limit. None if no such time is known."""
        times = (next((at for at in self._times_with_room(one) if self._is_open(one, at)), None) for one in self.pools)
        return min(filter(None, times), default=None)

    def violation(self) -> str | None:
        """Describe the limit of a QOS or an account that keeps the job off nodes that it could otherwise have now."""
        placement = replace(self, checks_limits=False).best()
        return self._violation(placement.pool, placement.offers, placement.at) if placement else None

    def _violation(self, pool: Pool, pick: list[Offer], at: float) -> str | None:
        if not pool.job_limits:
            return None
        tres = tres_of(pool.needs, pick, self.snapshot, is_checked_at_submission=pool.job_limits.denies_on_limit)
        seconds = pool.time_limit if self.request.time or pool.partition.has_default_time else None
        usage = JobUsage(pool.job_limits, tres, [offer.node for offer in pick], pool.partition, seconds)
        return usage.violation(at if Blocker.USAGE in self.blockers else None)

    def offers(self, pool: Pool, at: float) -> list[Offer]:
        """The nodes of the pool that can take a part of the job, if it starts at `at`."""
        if not self._is_open(pool, at):
            return []
        snapshot, required, offers = self.snapshot, set(self.request.nodelist), []
        for node in pool.nodes:
            if units := self.units(pool, node, at):
                name, is_unused = node.name, snapshot.is_unused(node)
                leaf = snapshot.topology.leaves.get(name, "")
                is_suspect = name in snapshot.health.suspect or node.info.is_off
                offers.append(Offer(name, units, leaf, is_suspect, is_unused, node.free.gpus, name in required))
        return offers

    def units(self, pool: Pool, node: NodeResources, at: float) -> int:
        """How many of the job's units the node can take, if the job starts at `at`."""
        free = self._free(node, at)
        if not pool.needs.units(node, free) or self.is_unavailable(node.name):
            return 0
        return pool.needs.units(node, self._unbooked(pool, node, free, at))

    def _unbooked(self, pool: Pool, node: NodeResources, free: Amounts, at: float) -> Amounts:
        for booking in self.bookings(pool, node.name):
            if booking.overlaps(at, pool.time_limit):
                free = free._replace(cpus=max(free.cpus - self._idle_cpus_of(booking, node, at), 0))
        return free

    def _idle_cpus_of(self, booking: Booking, node: NodeResources, at: float) -> int:
        """The CPUs that a booking keeps idle. Those that its own jobs use are already missing from the free ones."""
        snapshot, name, reservation = self.snapshot, node.name, booking.reservation
        if not reservation or name not in reservation.cores:
            return node.total.cpus
        jobs = (job for job in snapshot.running.get(name, ()) if self._counts_jobs and not self._has_ended(job, at))
        own = (job for job in jobs if snapshot.details(job).keys.get("Reservation") == reservation.name)
        return max(reservation.cores[name] * node.threads - sum(snapshot.share_of(job, name).cpus for job in own), 0)

    def is_unavailable(self, name: str) -> bool:
        is_held = name in self.snapshot.out_of_service and Blocker.HOLDS in self.blockers
        is_failing = name in self.snapshot.health.failing and Blocker.FAULTS in self.blockers
        return name in self.taken or ((is_held or is_failing) and name not in self.returned)

    def bookings(self, pool: Pool, name: str) -> list[Booking]:
        """The node's bookings that the job must stay clear of."""
        return [booking for booking in self.snapshot.bookings.get(name, ()) if self._yields_to(booking, pool)]

    def _yields_to(self, booking: Booking, pool: Pool) -> bool:
        if booking.reservation:
            return Blocker.RESERVATIONS in self.blockers and booking.reservation.name != self.request.reservation
        last_in_tier = pool.partition.tier, 0, -(2**32)
        is_ahead = not booking.job or self.snapshot.rank(booking.job) > (self.rank or last_in_tier)
        return is_ahead and Blocker.PLANS in self.blockers

    def _free(self, node: NodeResources, at: float) -> Amounts:
        snapshot, name = self.snapshot, node.name
        if not self._counts_jobs:
            return node.total
        if "COMPLETING" in node.info.flags and at < snapshot.at + SLACK:
            return Amounts()
        if node.inexact_gres and any(wanted.name in SHARED for wanted in self.request.per_node):
            slices = (Counter(snapshot.details(job).slices(name)) for job in snapshot.running.get(name, ()))
            node = node if snapshot.hides_jobs else node.with_slices(sum(slices, Counter()))
        free = node.free
        if at > snapshot.at or self.preempted:
            jobs = snapshot.running.get(name, ())
            ended = [snapshot.share_of(job, name) for job in jobs if self._has_ended(job, at)]
            is_kept = any(job.state == "SUSPENDED" and job.number not in self.preempted for job in jobs)
            free = node.after(ended, has_suspended=is_kept)
        is_anothers = node.owner not in (None, self.request.user) or "BLOCKED" in node.info.flags
        return Amounts() if is_anothers and (free != node.total or at == snapshot.at) else free

    def _has_ended(self, job: QueuedJob, at: float) -> bool:
        return job.ends(self.snapshot.at) <= at or job.number in self.preempted

    def _is_open(self, pool: Pool, at: float) -> bool:
        # A partition in state DRAIN still starts the jobs that are already in the queue.
        if pool.partition.state not in ("UP", self.rank and "DRAIN") and Blocker.HOLDS in self.blockers:
            return False
        own = self._own_reservation if Blocker.RESERVATIONS in self.blockers else None
        return not own or (own.start <= at and at + (self.request.time or 0) <= own.end)

    def _pick(self, pool: Pool, at: float, *, any_will_do: bool = False) -> list[Offer] | None:
        offers = self.offers(pool, at)
        if sum(offer.is_required for offer in offers) < len(set(self.request.nodelist)):
            return None
        if pool.job_limits and self.checks_limits:
            return next((pick for pick in self._picks(pool, offers, at) if not self._violation(pool, pick, at)), None)
        if any_will_do and not (self.request.nodelist or self.request.loose_tasks):
            return offers if pool.job_size.is_met_by(offers) else None
        return self._best_of(pool, offers, pool.job_size, at)

    def _picks(self, pool: Pool, offers: list[Offer], at: float) -> Iterator[list[Offer]]:
        """Yield the best pick, and then picks that may use less of a limit: the fewest nodes, and the user's own."""
        if not (best := self._best_of(pool, offers, pool.job_size, at)):
            return
        yield best
        fewest = replace(pool.job_size, most=pool.job_size.nodes_from(Counter(offer.units for offer in offers)) or 0)
        own = {name for job in self._own_jobs if job.ends(self.snapshot.at) > at for name in job.nodes}
        for among in (offers, [offer for offer in offers if offer.node in own or offer.is_required]):
            if pick := self._best_of(pool, among, fewest, at):
                yield pick

    @cached_property
    def _own_jobs(self) -> list[QueuedJob]:
        return [job for job in self.snapshot.jobs if job.occupies and job.user == self.request.user]

    def _best_of(self, pool: Pool, offers: list[Offer], job_size: JobSize, at: float) -> list[Offer] | None:
        if not (pick := choose.choose(offers, job_size)) or not self.request.loose_tasks:
            return pick

        def tasks_on(offer: Offer) -> int:
            node = self.snapshot.nodes[offer.node]
            return pool.needs.tasks(node, self._unbooked(pool, node, self._free(node, at), at))

        if sum(map(tasks_on, pick)) >= self.request.loose_tasks:
            return pick
        return with_tasks({offer: tasks_on(offer) for offer in offers}, job_size, self.request.loose_tasks)

    def _times_with_room(self, pool: Pool) -> Iterator[float]:
        """Yield the times at which the job fits, in one pass that counts the nodes by the units each can take."""
        own = [self._own_reservation.start] if self._own_reservation else []
        now, units, sizes = self.snapshot.at, dict[str, int](), Counter({0: len(pool.nodes)})
        changes = defaultdict(list, {at: [*pool.nodes] for at in (now, *own) if at >= now})
        for node in pool.nodes:
            for at in self._change_times(pool, node):
                changes[at].append(node)
        allowed_at = self._allowed_at(pool)
        changes.setdefault(allowed_at, [])
        for at in sorted(at for at in changes if now <= at < math.inf):
            for node in changes[at]:
                sizes[units.get(node.name, 0)] -= 1
                units[node.name] = size = self.units(pool, node, at)
                sizes[size] += 1
            has_room = pool.job_size.nodes_from(sizes) and all(units[name] for name in self.request.nodelist)
            is_count_enough = not (self.request.loose_tasks or pool.job_limits)
            if has_room and at >= allowed_at and (is_count_enough or self._pick(pool, at)):
                yield at

    def _allowed_at(self, pool: Pool) -> float:
        """When enough of the jobs that count toward the job's limits have ended. Infinity if that is never enough."""
        now = self.snapshot.at
        if not pool.job_limits or self._pick(pool, now):
            return now
        if not (pick := self.ignoring(Blocker.ALL)._pick(pool, now)):
            return math.inf
        ends = sorted({now, *(job.ends(now) for job in self.snapshot.jobs if job.occupies)} - {math.inf})
        return [*ends, math.inf][bisect_left(ends, True, key=lambda at: not self._violation(pool, pick, at))]

    def _change_times(self, pool: Pool, node: NodeResources) -> Iterator[float]:
        yield from self.snapshot.job_ends.get(node.name, ())
        for booking in self.bookings(pool, node.name):
            yield from (booking.start - pool.time_limit - SLACK + 1, booking.end)
        if "COMPLETING" in node.info.flags:
            yield self.snapshot.at + SLACK
