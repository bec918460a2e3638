"""Finds why a job does not fit, and the changes to its request that would make it fit."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from smedic.placement.needs import NodeNeeds, gpu_memory_of, has_gpu_memory
from smedic.placement.request import JobRequest, feature_tests, in_words
from smedic.placement.search import Blocker, Pool, Search
from smedic.placement.snapshot import SLACK
from smedic.slurm.fields import GPU, Gres, amount, as_duration
from smedic.slurm.partitions import Partition
from smedic.util.nodesets import fold
from smedic.util.words import count, moment, size

MARGIN = 120
"""Seconds allowed for reading the advice and typing it."""


@dataclass(frozen=True)
class Excess:
    """What a job asks too much of, so that it would not fit even on an empty and healthy cluster."""

    resource: str
    """In one word, such as `time`, `gpu` or `nodes`."""
    message: str
    is_limit: bool = False
    """The partition, the QOS or the account forbids it, whatever the nodes have."""


def excess(search: Search) -> Excess | None:
    empty = search.ignoring(Blocker.ALL)
    if empty.fits():
        return None
    if violation := empty.violation():
        return Excess("limit", violation, is_limit=True)
    empty = replace(empty, checks_limits=False)
    found = [next(_excesses(empty, partition)) for partition in empty.partitions]
    if not found:
        return Excess("partition", "it names no partition, and Slurm has no default one")
    return replace(found[0], message="; ".join(one.message for one in found))


def _excesses(empty: Search, partition: Partition) -> Iterator[Excess]:
    """Yield what is too much for the partition. Use only the first: each test assumes that the earlier ones passed."""
    request, health, (low, high), there = empty.request, empty.snapshot.health, empty.request.node_range, partition.name
    if closed := empty.snapshot.access.closed.get(there):
        yield Excess("limit", closed, is_limit=True)
    if (request.time or 0) > partition.max_time:
        asked, longest = as_duration(request.time or 0), as_duration(partition.max_time)
        yield Excess("time", f"it asks for {asked}, and partition {there} allows {longest}", is_limit=True)
    if low > partition.max_nodes or high < partition.min_nodes:
        bound = f"at most {partition.max_nodes}" if low > partition.max_nodes else f"at least {partition.min_nodes}"
        yield Excess("nodes", f"it asks for {count(low, 'node')}, and a job in {there} has {bound}", is_limit=True)
    if partition.needs_reservation and not request.reservation:
        yield Excess("reservation", f"partition {there} takes only jobs with a reservation", is_limit=True)

    nodes = empty.allowed(partition)
    if unknown := set(request.nodelist) - {node.name for node in nodes}:
        yield Excess("nodelist", f"{fold(unknown)} is not among the nodes that it may use in {there}")
    if not nodes:
        yield Excess("nodes", f"there is no node in {there} that it may use")
    nodes = [node for node in nodes if any(test(node.features) for test in feature_tests(request.constraint))]
    if not nodes:
        yield Excess("constraint", f"no node in {there} has the features {request.constraint}")
    needs = NodeNeeds(request, partition, empty.snapshot)
    required = [node for node in nodes if node.name in request.nodelist and not needs.units(node, node.total)]
    if required or not any(needs.units(node, node.total) for node in nodes):
        # Report the node that comes nearest to the request.
        lacks = ([*needs.lacks(node, node.total)] for node in required or nodes)
        wanted, most = min(lacks, key=lambda all: (all[0][0].name not in ("cpu", "memory"), len(all), -all[0][1]))[0]
        has = _amount(wanted._replace(number=most)) if most else "none"
        where = f"{fold(one.name for one in required)} has" if required else f"the most that a node in {there} gives is"
        yield Excess(wanted.name, f"it asks for {_amount(wanted)} on a node, and {where} {has}")
    if not any(has_gpu_memory(node, request, health) for node in nodes):
        if largest := max(gpu_memory_of(node, request.gpu_type, health) or 0 for node in nodes):
            found = f"the largest in {there} have {size(largest * 2**20)}"
        else:
            found = f"the size of those in {there} is not known until a sweep has seen them"
        yield Excess("gpu-memory", f"it asks for GPUs with {size(request.gpu_memory * 2**20)}, and {found}")

    pools = [empty.offers(pool, empty.snapshot.at) for pool in empty.pools if pool.partition is partition]
    sizes = max((sorted((offer.units for offer in offers), reverse=True) for offers in pools), key=sum, default=[])
    together = " on one fabric or with one feature" if len(pools) > 1 else ""
    asks = f"it asks for {request.shape}, and {there} has"
    if len(sizes) < low:
        yield Excess("nodes", f"{asks} {count(len(sizes), 'such node')}{together}")
    most = sum(sizes[: int(min(high, partition.max_nodes))])
    yield Excess(request.unit, f"{asks} room for {most}{together}")


def _amount(wanted: Gres) -> str:
    if wanted.name == "memory":
        return f"{size(wanted.number * 2**20)} of memory"
    return count(wanted.number, "CPU") if wanted.name == "cpu" else in_words(wanted)


@dataclass(frozen=True)
class UnusableNodes:
    nodes: list[str]
    blocker: Blocker
    why: str


def unusable_nodes(search: Search) -> list[UnusableNodes]:
    """Find the nodes that have room for the job but cannot be used, grouped by the reason."""
    snapshot, lenient = search.snapshot, search.ignoring(~Blocker.JOBS)
    found: dict[tuple[Blocker, str], dict[str, None]] = defaultdict(dict)
    for pool in search.pools:
        is_all_named = len(search.request.nodelist) >= pool.job_size.most
        for node in pool.nodes:
            if is_all_named and node.name not in search.request.nodelist:
                continue
            if lenient.units(pool, node, snapshot.at) and not search.units(pool, node, snapshot.at):
                found[_why_unusable(search, pool, node.name)][node.name] = None
    return [UnusableNodes(list(nodes), *reason) for reason, nodes in found.items()]


def _why_unusable(search: Search, pool: Pool, name: str) -> tuple[Blocker, str]:
    snapshot = search.snapshot
    if search.is_unavailable(name):
        if name in snapshot.out_of_service:
            return Blocker.HOLDS, snapshot.out_of_service[name]
        return Blocker.FAULTS, f"fails {snapshot.health.failing[name]}"
    clashes = (booking for booking in search.bookings(pool, name) if booking.overlaps(snapshot.at, pool.time_limit))
    first = min(clashes, key=lambda booking: booking.start)
    since = f" from {moment(first.start)}" if first.start > snapshot.at else ""
    if first.reservation:
        return Blocker.RESERVATIONS, f"in reservation {first.reservation.name}{since}"
    job = f"job {first.job.id}" if first.job else "another job"
    return Blocker.PLANS, f"planned for {job}{since}"


@dataclass(frozen=True)
class Variant:
    text: str
    request: JobRequest


def variants(search: Search) -> list[Variant]:
    """Find the variants that fit. Those that give up least come first."""
    found = (shorter(search), reshaped(search), elsewhere(search), smaller(search))
    return [variant for variant in found if variant]


def shorter(search: Search) -> Variant | None:
    """Find the longest time limit that fits."""
    now, request = search.snapshot.at, search.request
    starts = {b.start for pool in search.pools for node in pool.nodes for b in search.bookings(pool, node.name)}
    starts |= {one.end for one in search.snapshot.reservations if one.name == request.reservation}
    limits = {(start - now - SLACK - MARGIN) // 60 * 60 for start in starts} | {p.max_time for p in search.partitions}
    limits |= {wall for job_limits in search.limits_by_partition.values() for wall in job_limits.walls}
    asked = request.time or max((partition.default_time for partition in search.partitions), default=0)
    tries = [replace(request, time=limit) for limit in sorted(limits, reverse=True) if 0 < limit < asked]
    found = _first_that_fits(search, tries)
    return Variant(f"a time limit of {as_duration(found.time or 0)}", found) if found else None


def reshaped(search: Search) -> Variant | None:
    """Find room for the same number of GPUs on another number of nodes."""
    request, total = search.request, search.request.total_gpus
    if request.nodelist or not total:
        return None
    if not (each := amount(request.per_node)):
        loose = replace(request, nodes=None, ntasks=request.tasks)
        placement = search.with_request(loose).best() if request.nodes and request.unit != "node" else None
        tries = [replace(loose, nodes=(len(placement.nodes), len(placement.nodes)))] if placement else []
    else:
        most = max((node.total.gpus for pool in search.pools for node in pool.nodes), default=0)
        tries = [one for n in range(most, 0, -1) if n != each and not total % n and (one := _spread(request, n))]
    fitting = (one for one in tries if one.total_gpus == total and search.with_request(one).fits())
    return next((Variant(one.shape, one) for one in fitting), None)


def _spread(request: JobRequest, each: int) -> JobRequest | None:
    """Give the job `each` GPUs per node. None if its tasks would not divide evenly.

    A job with one task per node keeps one per node. In any other, each task keeps its number of GPUs.
    """
    nodes, (before, _) = request.total_gpus // each, request.node_range
    spread = replace(request.with_gpus(each=each), nodes=(nodes, nodes))
    tasks = request.ntasks or before * (request.ntasks_per_node or 1)
    if tasks == before:
        return replace(spread, ntasks=request.ntasks and nodes)
    return None if tasks % nodes else replace(spread, ntasks_per_node=request.ntasks_per_node and tasks // nodes)


def elsewhere(search: Search) -> Variant | None:
    """Find room with another GPU type, partition or feature. A MIG slice is never offered for a whole GPU."""
    request, snapshot = search.request, search.snapshot
    if request.nodelist or request.reservation:
        return None
    own = [partition.name for partition in search.partitions]
    others = [name for name, one in snapshot.partitions.items() if name not in own and not one.is_hidden]
    restricted = {name for name in others if snapshot.partitions[name].is_restricted}
    up = [name for name in others if snapshot.partitions[name].state == "UP"]
    for name in (None, *sorted(up, key=restricted.__contains__)):
        nodes = [node for partition in ([name] if name else own) for node in snapshot.members[partition]]
        whole = {one.type for node in nodes if not node.info.mig_profiles for one in node.total.gres if one.name == GPU}
        if request.total_gpus and not whole and not request.gpu_type:
            continue
        access = " (not open to everyone)" if name in restricted else ""
        for gpu_type in dict.fromkeys([request.gpu_type, *(sorted(whole) if request.gpu_type else ())]):
            for constraint in dict.fromkeys([request.constraint, None]):
                partition = (name,) if name else request.partition
                moved = replace(request.with_gpus(type=gpu_type), partition=partition, constraint=constraint)
                parts = {
                    f"{gpu_type or 'any'} GPUs": gpu_type != request.gpu_type,
                    f"partition {name}{access}": name,
                    "no constraint": constraint != request.constraint,
                }
                if moved != request and search.with_request(moved).fits():
                    return Variant(" and ".join(text for text, differs in parts.items() if differs), moved)
    return None


def smaller(search: Search) -> Variant | None:
    """Find the largest part of the job that fits: fewer nodes of the same kind, or else fewer GPUs."""
    request, (low, _) = search.request, search.request.node_range
    if request.nodelist:
        return None
    if request.gpus and request.unit == "gpu" and not request.ntasks:
        counts = range(min(request.units - 1, 2**16), low - 1, -1)
        tries = [replace(request, gpus=request.gpus._replace(number=n)) for n in counts]
    else:
        most = max((len(pool.nodes) for pool in search.pools), default=0)
        tries = list(filter(None, (request.on_nodes(n) for n in range(min(low - 1, most), 0, -1))))
    found = _first_that_fits(search, tries)
    if not found and not (request.gpus or request.gpus_per_task):
        counts = range(min(amount(request.per_node) - 1, 512), 0, -1)
        found = _first_that_fits(search, [request.with_gpus(each=n) for n in counts])
    return Variant(found.shape, found) if found else None


def _first_that_fits(search: Search, shrinking: list[JobRequest]) -> JobRequest | None:
    if not shrinking or not search.with_request(shrinking[-1]).fits():
        return None
    first = bisect_left(shrinking, True, hi=len(shrinking) - 1, key=lambda one: search.with_request(one).fits())
    return shrinking[first]
