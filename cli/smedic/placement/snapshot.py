"""The cluster at one moment, as the scheduler sees it, and the nodes that a new job should avoid."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from smedic.forensics.episodes import HOLD_EVENTS, episodes
from smedic.forensics.lemons import GPU_EVENTS, rank
from smedic.history import database
from smedic.history.store import Store
from smedic.model.findings import Status, most_severe
from smedic.model.records import NodeRecord
from smedic.placement.access import UserAccess, access_of
from smedic.policy.holds import hold_on
from smedic.slurm.client import Slurm
from smedic.slurm.config import Config
from smedic.slurm.job_details import Details
from smedic.slurm.jobs import QueuedJob
from smedic.slurm.limits import AccountingLimits, enforces, read_limits
from smedic.slurm.nodes import Amounts, NodeResources
from smedic.slurm.partitions import Partition, sizes_in
from smedic.slurm.reservations import Reservation
from smedic.slurm.topology import SwitchTopology
from smedic.util.errors import SmedicError
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold, natural
from smedic.util.threads import pool_of
from smedic.util.words import DAY, age, count

LOOK_BACK, RECENT, STALE = 30 * DAY, 7 * DAY, DAY
SLACK = 60
"""Seconds of margin. Backfill plans by the minute, and a user submits the job some time after smedic has looked."""
_UNUSABLE = {
    "NOT_RESPONDING": "not responding",
    "INVALID_REG": "registered with less than Slurm expects",
    "POWERING_DOWN": "powering down",
}

Rank = tuple[int, int, int]
"""A job's place in the queue: its tier, priority and negated number. The greater rank starts first."""


@dataclass(frozen=True)
class Health:
    """What the history has against each node. The dictionaries are by node name."""

    failing: dict[str, str] = field(default_factory=dict)
    suspect: dict[str, str] = field(default_factory=dict)
    """The nodes that have a warning or a poor record, each with the reason."""
    gpu_memory: dict[str, int] = field(default_factory=dict)
    """The memory of the node's smallest GPU, in MiB."""
    missing: list[str] = field(default_factory=list)
    is_known: bool = False


def read_health(now: float, *, with_gpu_memory: bool = False) -> Health:
    """Read the history. If that fails it is only noted, since Slurm's state alone still gives an answer."""
    try:
        return _read(Store(), now, with_gpu_memory=with_gpu_memory)
    except SmedicError as error:
        return Health(missing=[f"the nodes' health is not known: {error}"])


def _read(store: Store, now: float, *, with_gpu_memory: bool) -> Health:
    records, swept = database.troubled(store.folder, now - LOOK_BACK)
    if not (swept or records):
        raise SmedicError(f"no sweep is on record in {store.folder}")
    health, controls = Health(is_known=True), store.controls().at(now)
    if swept and swept < now - STALE:
        health.missing.append(f"the last sweep was {age(now - swept)} ago")
    health.suspect.update(_poor_records(store, records, now))
    for node in records:
        if problems := controls.unsilenced(node.name, node.shown.findings):
            worst = most_severe(problems) or problems[0]
            verdicts = health.failing if worst.status is Status.FAIL else health.suspect
            verdicts[node.name] = f"{worst.label}: {worst.message}"
    if with_gpu_memory:
        for node in database.load(store.folder).records.values():
            if sizes := [card.memory_mib for card in node.shown.cards if card.memory_mib and not card.gone]:
                health.gpu_memory[node.name] = min(sizes)
    return health


def _poor_records(store: Store, troubled: list[NodeRecord], now: float) -> Iterator[tuple[str, str]]:
    """Yield the lemons, judged without accounting, and the nodes that have lately needed a repair."""
    events = database.events(store.folder, since=now - LOOK_BACK, kinds=(*HOLD_EVENTS, *GPU_EVENTS))
    nodes = {name: NodeRecord(name) for name in database.names(store.folder)} | {one.name: one for one in troubled}
    for record in rank(nodes, episodes(events, (), len(nodes)), events, {}) if events else ():
        repairs = [drain for drain in record.drains if drain.needs_repair and drain.start > now - RECENT]
        if record.node and record.is_lemon:
            yield record.node, f"a lemon, with {count(record.occasions, 'fault')} in 30 days"
        elif record.node and repairs:
            yield record.node, f"drained for {repairs[-1].cause} {age(now - repairs[-1].start)} ago"


@dataclass(frozen=True)
class Booking:
    """A period for which a node is promised: to a reservation, or by backfill to a pending job."""

    start: float
    end: float
    reservation: Reservation | None = None
    job: QueuedJob | None = None
    """If this and `reservation` are None, the booking is for a job that PrivateData hides."""

    def overlaps(self, at: float, limit: float) -> bool:
        """Whether it is in the way of a job that starts at `at` with this time limit."""
        return self.start < at + limit + SLACK and at < self.end


@dataclass(frozen=True)
class SchedulerSnapshot:
    at: float
    config: Config
    nodes: Mapping[str, NodeResources]
    partitions: Mapping[str, Partition]
    jobs: Sequence[QueuedJob] = ()
    reservations: Sequence[Reservation] = ()
    topology: SwitchTopology = field(default_factory=SwitchTopology)
    health: Health = field(default_factory=Health)
    read_details: Callable[[], Mapping[str, Details]] = dict
    """Called only on demand. It is Slurm's most expensive query, and a job that fits now does not need it."""
    limits: AccountingLimits | None = None
    """The limits of the user who asks for a new job, if Slurm enforces any."""
    access: UserAccess = field(default_factory=UserAccess)
    """That user's access to the partitions."""

    @classmethod
    def read(
        cls, slurm: Slurm, read_health: Callable[[], Health] = Health, user: str | None = None
    ) -> "SchedulerSnapshot":
        """Ask Slurm in parallel, which is quicker and leaves it less time to change between the answers."""
        at = slurm.clock.now()
        with pool_of(3) as pool:
            nodes, jobs, health = pool.submit(slurm.resources), pool.submit(slurm.queue), pool.submit(read_health)
            config, partitions = slurm.config(), slurm.partitions()
            booked, topology = slurm.reservations(), slurm.topology()
            limits = read_limits(slurm, config, user) if user and enforces(config, "associations") else None
        queue, details = jobs.result(), partial(slurm.details, jobs.result())
        access = access_of(user, partitions.values(), config) if user else UserAccess()
        return cls(
            at, config, nodes.result(), partitions, queue, booked, topology, health.result(), details, limits, access
        )

    @property
    def hides_jobs(self) -> bool:
        return self.config.has("PrivateData", "jobs") and os.geteuid() != 0

    @property
    def missing(self) -> list[str]:
        """Notes on what could not be read, and so is left out of the answers."""
        lacks = {
            "PrivateData may hide other users' jobs, so when nodes free up is not known": self.hides_jobs,
            "PrivateData may hide reservations": self.config.has("PrivateData", "reservations") and os.geteuid() != 0,
            "Slurm has no topology, so switches are not taken into account": not self.topology.leaves,
        }
        return [*self.health.missing, *(text for text, applies in lacks.items() if applies)]

    @cached_property
    def version(self) -> tuple[int, ...]:
        return self.config.version

    @cached_property
    def counts_memory(self) -> bool:
        return "MEMORY" in self.config.text("SelectTypeParameters").upper()

    @cached_property
    def sizes(self) -> Mapping[str, int]:
        return sizes_in({key: self.config.text(key) for key in self.config.values})

    @cached_property
    def members(self) -> Mapping[str, list[NodeResources]]:
        """The nodes of each partition."""
        members = grouped((name, node) for node in self.nodes.values() for name in node.info.partitions)
        return {name: [] for name in self.partitions} | members

    @cached_property
    def out_of_service(self) -> Mapping[str, str]:
        """The nodes that take no jobs, each with the reason."""
        found = {}
        for name, node in self.nodes.items():
            flags = [why for flag, why in _UNUSABLE.items() if flag in node.info.flags]
            if hold := hold_on(node.info):
                found[name] = hold.description
            elif flags or node.info.state not in ("IDLE", "MIXED", "ALLOCATED"):
                found[name] = flags[0] if flags else f"in state {node.info.state}"
        return found

    @cached_property
    def running(self) -> Mapping[str, list[QueuedJob]]:
        """The jobs on each node, in the order in which they end."""
        jobs = sorted((job for job in self.jobs if job.occupies), key=lambda job: job.ends(self.at))
        return grouped((name, job) for job in jobs for name in job.nodes)

    @cached_property
    def job_ends(self) -> Mapping[str, list[float]]:
        """When the jobs on each node end at the latest, in order."""
        return {name: [job.ends(self.at) for job in jobs] for name, jobs in self.running.items()}

    @cached_property
    def _details(self) -> Mapping[str, Details]:
        return self.read_details()

    def details(self, job: QueuedJob) -> Details:
        """What scontrol shows of the job. Empty if Slurm has forgotten it meanwhile."""
        return self._details.get(job.number) or Details()

    def share_of(self, job: QueuedJob, name: str) -> Amounts:
        return self.details(job).shares.get(name, Amounts())

    def is_unused(self, node: NodeResources) -> bool:
        return node.free == node.total and not node.info.is_allocated and node.name not in self.running

    def idle_at(self, name: str) -> float:
        """When the node's last job ends. Infinity if a job has no time limit or is hidden."""
        if ends := self.job_ends.get(name):
            return ends[-1]
        return self.at if self.is_unused(self.nodes[name]) else math.inf

    def rank(self, job: QueuedJob) -> Rank:
        return self._tiers[job.partition], int(job.priority), -int(job.number)

    @cached_property
    def _tiers(self) -> Mapping[str, int]:
        """The highest priority tier in each list of partitions that some job has."""
        tiers = {name: partition.tier for name, partition in self.partitions.items()}
        lists = {job.partition for job in self.jobs}
        return {names: max(tiers.get(name, 0) for name in names.split(",")) for names in lists}

    @cached_property
    def queue(self) -> list[QueuedJob]:
        """The jobs that wait only for nodes, the next to start first."""
        waiting = (job for job in self.jobs if job.is_pending and job.waits_for_nodes)
        return sorted(waiting, key=self.rank, reverse=True)

    @cached_property
    def bookings(self) -> Mapping[str, list[Booking]]:
        """The bookings of each node."""
        found = defaultdict(list)
        for reservation in self.reservations:
            for name in reservation.nodes:
                found[name].append(Booking(reservation.start, reservation.end, reservation))
        for name, node in self.nodes.items():
            # If PrivateData hides a reservation, only the node's flag shows it.
            if node.info.flags & {"RESERVED", "MAINTENANCE"} and not found[name]:
                found[name].append(Booking(self.at, math.inf, Reservation("(hidden)", self.at, math.inf, (name,))))
        for job in self.jobs:
            if job.planned and job.starts and job.waits_for_nodes:
                start = max(job.starts, self.at)
                for name in job.planned:
                    found[name].append(Booking(start, start + (job.limit or math.inf), job=job))
        for name, node in self.nodes.items():
            if self.hides_jobs and "PLANNED" in node.info.flags and not any(booking.job for booking in found[name]):
                found[name].append(Booking(self.at, math.inf))
        return dict(found)


def require_nodes(names: Iterable[str], snapshot: SchedulerSnapshot) -> None:
    if unknown := set(names).difference(snapshot.nodes):
        raise SmedicError(f"Slurm has no node {fold(unknown)}; it has {fold(snapshot.nodes)}")


def require(noun: str, names: Iterable[str], known: Iterable[str]) -> None:
    """Raise an error if a name is not known, and list those that are."""
    known = sorted(known, key=natural)
    for name in names:
        if name not in known:
            raise SmedicError(f"Slurm has no {noun} '{name}'; it has {', '.join(known) or 'none'}")
