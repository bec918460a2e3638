"""Which nodes a network test may take, which go together, and which of them count as repaired."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from smedic.model.findings import RESERVED, Finding, Status, most_severe, skip, unknown
from smedic.model.labels import HAS_A_JOB, HAS_MIG, HAS_NO_GPUS
from smedic.model.records import Bandwidths, NewState, NodeRecord
from smedic.nettest.grading import BELOW_FASTEST
from smedic.policy.diag import why_left_alone
from smedic.policy.due import is_free
from smedic.policy.holds import hold_on
from smedic.policy.requests import Actor, Background, Request
from smedic.settings.schema import Limits
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.slurm.partitions import Partition
from smedic.slurm.topology import SwitchTopology
from smedic.util.grouping import grouped

BUSY = skip(HAS_A_JOB, "it has a job; --wait reserves it until it is idle")
NOT_READY, NO_PARTNER = "not-ready", "no-partner"
"""The codes of what time alone may remove."""
KEPT_TESTS = 12
RESERVED_FOR = 180


@dataclass(frozen=True)
class NettestOptions:
    who: str
    wait: bool = False
    force: bool = False
    ignore_limits: bool = False
    adds_partners: bool = False
    """Otherwise only a single node, a held one and one that was awaited get partners."""
    spared: frozenset[str] = frozenset()
    """These are no partners."""
    leases: Mapping[str, str] = field(default_factory=dict)
    """By node, the lease of the playbook that has it. The playbook then sees to the hold."""
    reserved_for: float = RESERVED_FOR
    """Seconds for which a reservation outlasts its last renewal."""


@dataclass(frozen=True)
class NettestBatch:
    """Like nodes that one job can have."""

    partition: Partition
    nodes: tuple[Node, ...]


def why_not_take(
    node: Node, cluster: Cluster, background: Background, options: NettestOptions, own: Collection[str] = ()
) -> Finding | None:
    """Why the node is not tested, its jobs apart. `own` are the names of this run's reservations."""
    hold = hold_on(node)
    request = Request(Actor.DIAG, options.who, node, options.leases.get(node.name), force=options.force)
    if finding := why_left_alone(node, request, cluster, background):
        return finding
    if not node.gpus:
        return skip(HAS_NO_GPUS, "no GPUs in Slurm's Gres")
    if node.mig_profiles:
        return skip(HAS_MIG, "NCCL does not run on MIG instances")
    if node.name in cluster.nettests and cluster.nettests[node.name] not in own:
        return skip(RESERVED, "another network test has it")
    if node.flags & {"NOT_RESPONDING", "INVALID_REG", "POWER_DOWN"}:
        return unknown(NOT_READY, f"Slurm shows it as {node.full_state}")
    # A drain is all that smedic puts back.
    if hold and not (node.reason and (hold.ours or hold.state is NewState.DRAIN)):
        return skip("held", f"it is {hold.description}, and only a node that is drained with a reason can be tested")
    return None


def kind_of(node: Node, topology: SwitchTopology) -> tuple[object, ...]:
    """What Slurm shows of a node's make. The GPUs' model may be known only from the first round."""
    return node.gpus, node.cpus, topology.islands.get(node.name)


def batches(
    nodes: Sequence[Node], topology: SwitchTopology, partitions: Mapping[str, Partition]
) -> Iterator[NettestBatch]:
    """Each is as large as a partition allows. A node that is in no partition that is up is left out."""
    usable = {name: one for name, one in partitions.items() if one.state == "UP" and one.max_nodes > 0}
    for rest in grouped((kind_of(node, topology), node) for node in nodes).values():
        while sizes := Counter(name for node in rest for name in node.partitions if name in usable):
            _, _, name = max(
                (min(size, usable[name].max_nodes), usable[name].max_time, name) for name, size in sizes.items()
            )
            taken = [node for node in rest if name in node.partitions][: int(min(len(rest), usable[name].max_nodes))]
            yield NettestBatch(usable[name], tuple(taken))
            names = {node.name for node in taken}
            rest = [node for node in rest if node.name not in names]


def peers_of(batch: NettestBatch, cluster: Cluster, background: Background, topology: SwitchTopology) -> list[Node]:
    """The other nodes that are like those of the batch, in whatever state."""
    names, kind = {node.name for node in batch.nodes}, kind_of(batch.nodes[0], topology)
    models = {model_of(background.record(name)) for name in names}
    return [
        node
        for node in cluster.partitions.get(batch.partition.name, ())
        if node.name not in names and kind_of(node, topology) == kind and not node.is_future
        if None in models or model_of(background.record(node.name)) in (None, *models)
    ]


def may_be_a_partner(
    node: Node, cluster: Cluster, background: Background, options: NettestOptions, maintenances: Collection[str]
) -> bool:
    """`maintenances` are the reservations that the nodes under test are in. One may cover the whole cluster."""
    if node.name in options.spared or most_severe(background.record(node.name).findings):
        return False
    if cluster.maintenance.get(node.name) in maintenances:
        node = replace(node, flags=node.flags - {"MAINTENANCE", "RESERVED"})
    return is_free(node, cluster) and not why_not_take(node, cluster, background, options)


def model_of(record: NodeRecord) -> str | None:
    return next((card.model for card in record.shown.cards), None)


def to_await(busy: Sequence[Node], awaited: Collection[str], cluster: Cluster, limits: Limits | None) -> list[Node]:
    """The busy nodes to reserve: those that are reserved already, and then those that will be idle first.

    They take no new job meanwhile, so a partition gives no more of them than `limits.holds_per_partition`.
    """

    def order(node: Node) -> tuple[bool, float]:
        return node.name not in awaited, max((job.ends or cluster.at for job in cluster.jobs_on(node)), default=0)

    def has_room(partition: str) -> bool:
        return not limits or taken[partition] < max(
            limits.holds_per_partition.of(len(cluster.partitions[partition])), 1
        )

    chosen, taken = [], Counter[str]()
    for node in sorted(busy, key=order):
        if all(map(has_room, node.partitions)):
            chosen.append(node)
            taken.update(node.partitions)
    return chosen


def awaits_a_pass(record: NodeRecord) -> bool:
    return bool(record.case and any(one.needs_test and one.finding.from_nettest for one in record.case.open_faults))


def is_as_slow_as_before(record: NodeRecord, new: Bandwidths, *, is_in_every_pair: bool) -> bool:
    """Whether the node is still far below the medians of the test that it failed.

    Beside others that have failed, or with one partner, the new medians may be its own slow figures.
    """
    failed = next((one for one in reversed(record.bandwidths) if one.status is Status.FAIL), None)
    if not failed:  # The history is lost, so only a pair without the node shows what is healthy.
        return new.paired is not None and is_in_every_pair
    pairs = (new.alone, failed.alone_median), (new.paired, failed.paired_median)
    return any(figure and median and figure < BELOW_FASTEST * median for figure, median in pairs)


def usual_in_a_pair(record: NodeRecord, size: int | None) -> float:
    """What a good pair gave in the node's last test that shows it, with messages of that size. 0 if none does."""
    for one in (one for one in reversed(record.bandwidths) if one.size == size):
        if one.status is Status.PASS and one.paired:
            return one.paired
        if one.status is Status.FAIL and one.paired_median:
            return one.paired_median
    return 0


def with_bandwidths(kept: Sequence[Bandwidths], new: Bandwidths) -> tuple[Bandwidths, ...]:
    """The first stays, so that a slow decline still shows."""
    return (*kept[:1], *(*kept[1:], new)[1 - KEPT_TESTS :])
