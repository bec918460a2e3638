"""`smedic lemons`: ranks the nodes by their drains, Xids and failed jobs.

A drain by anyone scores 2, and `episodes.py` says which count. A repair scores 2: a new GPU, or the end of a `reset`,
`reboot` or `replace` hold. Each distinct Xid or SXid scores 1, except those of applications. Too many failed jobs score
up to 10, where cancelled, preempted and out-of-memory jobs do not count.

Without accounting only the history is used, and without a history only accounting. Under `PrivateData`, only the user's
own jobs count.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import log10
from statistics import median_low
from sys import intern
from typing import TYPE_CHECKING

from smedic.forensics.episodes import HOLD_EVENTS, Episode, episodes
from smedic.model.cases import Card
from smedic.model.labels import CONTAINED_XID, FOLLOW_UP_XIDS
from smedic.model.records import Event, EventKind, NodeRecord
from smedic.slurm.accounting import FAILURES, JobRun
from smedic.util.grouping import grouped
from smedic.util.nodesets import natural
from smedic.util.words import DAY

if TYPE_CHECKING:  # `smedic place` uses `rank`, and starts faster without what an archive imports.
    from smedic.forensics.archive import Archive

FALSE_ALARMS = 0.05
"""The highest accepted chance that any node of a healthy cluster stands out by its failed jobs."""
_SURVIVED = ("COMPLETED", "TIMEOUT")
GPU_EVENTS = (EventKind.LOG_FAULT, EventKind.LOG_WARNING, EventKind.GPU)
"""The kinds of event that count beside the episodes."""


@dataclass(frozen=True, slots=True)
class LoggedFault:
    """The part of an event that the ranking needs. A node can log very many."""

    at: float
    node: str
    code: str
    serial: str | None
    is_serious: bool

    @classmethod
    def of(cls, event: Event) -> "LoggedFault":
        is_serious = event.kind is EventKind.LOG_FAULT or event.label == CONTAINED_XID
        serial = event.serial and intern(event.serial)
        return cls(event.at, intern(event.node), intern(event.code or ""), serial, is_serious)


@dataclass(frozen=True)
class FailureCount:
    ran: int
    failed: int
    expected: float
    """How many would have failed on an ordinary node."""
    surprise: float = 0
    """0 unless the node stands out. 6 means that an ordinary node does this badly less than once in 10^6 times."""


@dataclass(frozen=True)
class FaultRecord:
    """The faults of a node, including those that its present GPUs had elsewhere."""

    node: str | None
    """None for a GPU that no node has any more."""
    serial: str | None = None
    drains: list[Episode] = field(default_factory=list)
    logged: list[LoggedFault] = field(default_factory=list)
    replacements: list[Event] = field(default_factory=list)
    cards: tuple[Card, ...] = ()
    jobs: FailureCount | None = None
    is_lemon: bool = False

    @property
    def xids(self) -> list[str]:
        return sorted({fault.code for fault in self.logged}, key=natural)

    @property
    def repairs(self) -> int:
        """Count the repairs. A GPU replaced during a hold is part of that repair, and a whole board counts once."""
        repaired = [drain for drain in self.drains if drain.needs_repair and drain.end]
        return len(repaired) + _days(event for event in self.replacements if not _within(event, repaired))

    @property
    def occasions(self) -> int:
        """Count the separate faults. The Xid, the drain and the repair of one fault count once."""
        undrained = _days(fault for fault in self.logged if fault.is_serious and not _within(fault, self.drains))
        return max(len(self.drains) + undrained, _days(self.replacements))

    @property
    def score(self) -> int:
        surprise = min(round(self.jobs.surprise), 10) if self.jobs else 0
        return 2 * len(self.drains) + 2 * self.repairs + len(self.xids) + surprise


def _days(events: Iterable[Event | LoggedFault]) -> int:
    """Count the 24-hour periods with events. Each starts at an event, so that midnight does not split one."""
    days, until = 0, 0.0
    for event in events:
        if event.at >= until:
            days, until = days + 1, event.at + DAY
    return days


def _within(event: Event | LoggedFault, drains: Iterable[Episode]) -> bool:
    """Whether the event belongs to a drain. An Xid comes before it, and a sweep may see a new GPU only after it."""
    own = (drain for drain in drains if drain.node == event.node)
    return any(drain.start - 3600 <= event.at <= (drain.end or event.at) + 3600 for drain in own)


def rank(
    nodes: Mapping[str, NodeRecord],
    drains: Iterable[Episode],
    events: Iterable[Event],
    jobs: Mapping[str, FailureCount],
) -> list[FaultRecord]:
    """Rank the nodes and removed GPUs that have any record: the lemons first, and the worst first."""
    records = {name: FaultRecord(name, cards=node.cards, jobs=jobs.get(name)) for name, node in nodes.items()}
    nodes_by_serial, removed = _nodes_by_serial(nodes.values()), dict[str, FaultRecord]()

    def owner(node: str, serial: str | None) -> FaultRecord:
        if serial and serial not in nodes_by_serial:
            return removed.setdefault(serial, FaultRecord(None, serial))
        return records.get((serial and nodes_by_serial[serial]) or node) or FaultRecord(node)

    for drain in drains:
        owner(drain.node, drain.serial).drains.append(drain)
    for event in events:
        if event.kind in (EventKind.LOG_FAULT, EventKind.LOG_WARNING) and event.label not in FOLLOW_UP_XIDS:
            owner(event.node, event.serial).logged.append(LoggedFault.of(event))
        elif event.kind is EventKind.GPU:  # This counts against the node, whose slot may be what breaks GPUs.
            owner(event.node, None).replacements.append(event)

    # A lemon must be well above the median node. The worst node is left out of that median, so as not to raise it.
    usual = median_low(sorted(record.occasions for record in records.values())[:-1] or [0])
    enough = max(2, 2 * usual + 1)
    judged = [
        replace(record, is_lemon=record.occasions >= enough or bool(record.jobs and record.jobs.surprise))
        for record in (*records.values(), *removed.values())
        if record.score
    ]
    return sorted(judged, key=lambda record: (not record.is_lemon, -record.score, natural(record.node or "")))


def _nodes_by_serial(nodes: Iterable[NodeRecord]) -> dict[str, str | None]:
    """The node that last showed each serial. None for a serial that several GPUs have, as virtual GPUs do."""
    cards = ((card.serial, card, node) for node in nodes for card in node.cards if card.serial)
    sightings = grouped((serial, (not card.gone, node.recorded or 0, node.name)) for serial, card, node in cards)
    shared = {serial for serial, seen in sightings.items() if len({name for *_, name in seen}) < len(seen)}
    return {serial: None if serial in shared else max(seen)[2] for serial, seen in sightings.items()}


@dataclass(frozen=True)
class Lemons:
    since: float
    records: Sequence[FaultRecord]
    nodes: int
    jobs: int
    missing: Sequence[str]


def lemons(since: float, archive: "Archive") -> Lemons:
    transaction, cluster = archive.transaction, archive.transaction.cluster
    holds, events = archive.events(since, kinds=HOLD_EVENTS), archive.events(since, kinds=GPU_EVENTS)
    absences = archive.absences(since, cluster.at + 1)
    runs = [run for run in archive.runs_between(since, cluster.at + 1) if run.end]
    records = rank(
        {name: transaction.record(name) for name in cluster.nodes},
        (drain for drain in episodes(holds, absences, len(cluster.nodes)) if drain.start >= since),
        (event for event in events if event.at >= since),
        failure_counts(runs),
    )
    return Lemons(since, records, len(cluster.nodes), len(runs), list(dict.fromkeys(archive.missing)))


@dataclass(frozen=True, eq=False)
class _JobGroup:
    """The jobs that one user ran on the same nodes within an hour. They tend to fail together, so they count once."""

    user: str
    nodes: tuple[str, ...]
    ran: int
    failed: int
    usual: float = 0
    """The share of failed groups among those of the same user, partition and size."""

    @property
    def is_lost(self) -> bool:
        return 2 * self.failed > self.ran


def failure_counts(runs: Iterable[JobRun]) -> dict[str, FailureCount]:
    """For each node, count its failed jobs, and judge whether chance explains them."""
    groups = grouped((node, group) for group in _job_groups(runs) for node in group.nodes)
    surprises = _outliers(groups)
    return {
        node: FailureCount(
            sum(group.ran for group in own),
            sum(group.failed for group in own),
            sum(group.ran * group.usual for group in own),
            surprises.get(node, 0),
        )
        for node, own in groups.items()
    }


def _job_groups(runs: Iterable[JobRun]) -> Iterable[_JobGroup]:
    kinds: dict[tuple[str, str, int], dict[tuple[tuple[str, ...], float], list[bool]]] = defaultdict(dict)
    for run in runs:
        if run.end and run.state in (*FAILURES, *_SURVIVED):
            nodes = (run.failed_node,) if run.failed_node else run.nodes
            kind = kinds[run.user, run.partition, len(run.nodes).bit_length()]
            kind.setdefault((nodes, run.end // 3600), []).append(run.state in FAILURES)
    for (user, *_), kind in kinds.items():
        groups = [_JobGroup(user, nodes, len(outcomes), sum(outcomes)) for (nodes, _), outcomes in kind.items()]
        usual = sum(group.is_lost for group in groups) / len(groups)
        yield from (replace(group, usual=usual) for group in groups)


def _outliers(groups: dict[str, list[_JobGroup]]) -> dict[str, float]:
    """Find the nodes that stand out. The worst is blamed for its jobs, which clears the nodes that shared them."""
    users = min(len({group.user for own in groups.values() for group in own}), 2)
    enough = log10(max(len(groups), 1) / FALSE_ALARMS)
    suspects, outliers = dict(groups), {}
    while surprises := {node: found for node, own in suspects.items() if (found := _surprise(own, users)) >= enough}:
        worst = max(surprises, key=surprises.__getitem__)
        explained = {group for group in suspects[worst] if group.is_lost}
        # Nodes that ran exactly the same jobs cannot be told apart.
        if sum(suspects[node] == suspects[worst] for node in surprises) == 1:
            outliers[worst] = surprises[worst]
        suspects = {node: [group for group in suspects[node] if group not in explained] for node in surprises}
    return outliers


def _surprise(groups: Sequence[_JobGroup], users: int) -> float:
    """Apply Chernoff's bound, which also holds where the groups have unequal odds."""
    lost = [group for group in groups if group.is_lost]
    if not lost or len({group.user for group in lost}) < users:
        return 0
    seen, usual = len(lost) / len(groups), sum(group.usual for group in groups) / len(groups)
    if seen <= usual:
        return 0
    return len(groups) * sum(p * log10(p / q) for p, q in ((seen, usual), (1 - seen, 1 - usual)) if p)
