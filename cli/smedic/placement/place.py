"""`smedic place`: finds the best nodes for a job, and the sbatch options that lead Slurm to them.

The answer uses `--exclude`, with `--switches` or `--segment`. `--pin` prints `--nodelist` instead, or across blocks
excludes all other nodes. A node is suspect if it has a warning, is a lemon, or needed a reset, a reboot or a part in
the last week. Limits are those that `AccountingStorageEnforce` enforces, in Slurm's order. A user who cannot read the
settings gets the defaults.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from smedic.placement import sbatch
from smedic.placement.needs import has_gpu_memory
from smedic.placement.request import JobRequest, feature_names
from smedic.placement.search import Blocker, Placement, Search
from smedic.placement.shortfall import Excess, UnusableNodes, Variant, excess, smaller, unusable_nodes, variants
from smedic.placement.snapshot import SchedulerSnapshot, require, require_nodes
from smedic.slurm.fields import GPU, amount
from smedic.util.errors import SmedicError
from smedic.util.nodesets import natural


@dataclass(frozen=True)
class Proposal:
    search: Search
    placement: Placement | None = None
    """Where it fits now."""
    options: dict[str, str] = field(default_factory=dict)
    spares: list[str] = field(default_factory=list)
    later: Placement | None = None
    violation: str | None = None
    """The limit of a QOS or an account for which the job has to wait."""
    excess: Excess | None = None
    largest: Variant | None = None
    """The largest part of the job that can ever fit. Set only if the job never fits and no variant starts now."""
    variants: list[Variant] = field(default_factory=list)
    unusable: list[UnusableNodes] = field(default_factory=list)
    raised: list[str] = field(default_factory=list)
    """The options that were raised above what the user asked for, because Slurm would refuse the job otherwise."""
    copied: Mapping[str, str] = field(default_factory=dict)
    """The user's other options, such as the job's name."""

    def line(self, options: Mapping[str, str]) -> str:
        return sbatch.line({**self.copied, **options})

    def line_for(self, variant: Variant) -> str:
        return self.line(sbatch.options_of(variant.request))

    @property
    def unknown(self) -> str | None:
        """A limit that cannot be seen from here, and may hold the job back."""
        limits_by_partition = self.search.limits_by_partition
        if self.placement and (doubt := self.search.snapshot.access.unknown.get(self.placement.pool.partition.name)):
            return doubt
        if self.placement and limits_by_partition:
            return limits_by_partition[self.placement.pool.partition.name].unknown
        return next(filter(None, (job_limits.unknown for job_limits in limits_by_partition.values())), None)

    @property
    def exit_code(self) -> int:
        if self.placement:
            return 0
        return 2 if self.excess else 1


def place(request: JobRequest, snapshot: SchedulerSnapshot, *, spares: int = 0, pin: bool = False) -> Proposal:
    _require_known_names(request, snapshot)
    request = _with_spares(_in_open_partitions(request, snapshot), spares)
    search = _in_whole_cores(Search(snapshot, request))
    answer = _answer(search, spares, pin)
    if answer.placement and (cpus := _cpus_to_reach_all_tasks(search, answer.placement)):
        answer = _answer(search.with_request(replace(search.request, cpus_per_task=cpus)), spares, pin)
    asked = sbatch.options_of(request)
    may_rise = ("gpus", "ntasks", "cpus-per-task")
    raised = [name for name in may_rise if answer.options.get(name, asked.get(name)) != asked.get(name)]
    return replace(answer, raised=raised)


def _answer(search: Search, spares: int, pin: bool) -> Proposal:
    if placement := search.best():
        options = _pinned_options(search, placement) if pin else _unpinned_options(search, placement)
        # The spares are the nodes that are suspect, or far from the others.
        per_leaf = Counter(offer.leaf for offer in placement.offers)
        ranked = sorted(placement.offers, key=lambda o: (o.is_suspect, -per_leaf[o.leaf], natural(o.node)))
        reserve = [offer.node for offer in ranked[len(ranked) - spares :]]
        return Proposal(search, placement, options, reserve, unusable=unusable_nodes(search))
    others = [_on_one_fabric(variant, search) for variant in variants(search)]
    if too_much := excess(search):
        largest = None if others else smaller(search.ignoring(Blocker.ALL))
        return Proposal(search, excess=too_much, variants=others, largest=largest)
    later = search.best(at) if (at := search.earliest()) else None
    violation = search.violation() or search.ignoring(~Blocker.USAGE).violation()
    options, left_out = _options_to_wait(search, later), unusable_nodes(search)
    return Proposal(search, options=options, later=later, violation=violation, variants=others, unusable=left_out)


def _in_open_partitions(request: JobRequest, snapshot: SchedulerSnapshot) -> JobRequest:
    """Leave out the partitions that are closed to the user, since Slurm may refuse the whole job for one of them."""
    usable = tuple(name for name in request.partition if name not in snapshot.access.closed)
    return replace(request, partition=usable or request.partition)


def _with_spares(request: JobRequest, spares: int) -> JobRequest:
    if not spares:
        return request
    if not (larger := request.on_nodes(request.node_range[0] + spares)):
        raise SmedicError("--spares needs a job that asks for the same on every node; give -N and --gpus-per-node")
    return larger


def _in_whole_cores(search: Search) -> Search:
    """Round the CPUs per task up: 22.05 refuses a GPU job with a node count if a task takes between 1 and 2 cores."""
    request, cpus = search.request, search.request.cpus_per_task or 1
    has_tasks = max(request.tasks or 1, request.ntasks_per_node or 1) > 1
    if search.snapshot.version > (22, 5) or not (request.total_gpus and has_tasks):
        return search
    threads = {node.threads for partition in search.partitions for node in search.allowed(partition)}
    two_cores = [2 * each for each in threads if each < cpus < 2 * each]
    return search.with_request(replace(request, cpus_per_task=max(two_cores))) if two_cores else search


def _cpus_to_reach_all_tasks(search: Search, placement: Placement) -> int | None:
    """The CPUs per task that Slurm needs to start the job on these nodes. None if the job's own number will do.

    Slurm hands out the CPUs node by node, and keeps a whole core back for each node still to come. A node whose GPUs
    are for less than a core's worth of tasks then leaves some tasks without a place.
    """
    request, snapshot = search.request, search.snapshot
    if request.unit != "task" or not request.gpus_per_task:
        return None
    if placement.pool.needs.is_exclusive or placement.pool.needs.cpus_per_gpu:
        return None
    each, units = request.cpus_per_task or 1, {offer.node: offer.units for offer in placement.offers}
    nodes, left = [node for name, node in snapshot.nodes.items() if name in units], request.units * each
    for place, node in enumerate(nodes, 1):
        left -= min(units[node.name] * each, max(left - (len(nodes) - place) * node.threads, each))
    threads = max(node.threads for node in nodes)
    return threads if left > 0 and each < threads else None


def _pinned_options(search: Search, placement: Placement) -> dict[str, str]:
    """Options that give the job exactly these nodes."""
    nodes, partition = placement.nodes, placement.pool.partition.name
    request = replace(_with_node_count(search.request, placement, search.snapshot), partition=(partition,), exclude=())
    segment = _segment(search, placement)
    if segment and len(search.snapshot.topology.spanned_by(nodes)) > 1:
        # Slurm takes no --nodelist with several segments.
        others = {node.name for node in search.snapshot.members[partition]}.difference(nodes)
        return sbatch.options_of(replace(request, exclude=tuple(others))) | segment
    return sbatch.options_of(replace(request, nodelist=tuple(nodes))) | segment


def _unpinned_options(search: Search, placement: Placement) -> dict[str, str]:
    """Options that lead Slurm to nodes as good as these, and let it take others if these are gone meanwhile."""
    snapshot, nodes = search.snapshot, placement.nodes
    unwanted = {*snapshot.health.failing, *snapshot.health.suspect} - set(nodes)
    request = _with_node_count(_avoiding(search, unwanted), placement, snapshot)
    options = sbatch.options_of(request) | _segment(search, placement)
    if snapshot.topology.kind == "switch" and len(nodes) > 1 and (leaves := snapshot.topology.spanned_by(nodes)):
        options["switches"] = str(len(leaves))
    return options


def _options_to_wait(search: Search, later: Placement | None) -> dict[str, str]:
    """The options as they were asked for, with a count of nodes added where Slurm would refuse the job without one."""
    request = _avoiding(search, search.snapshot.health.failing)
    # With blocks Slurm tries only the fewest nodes, and it derives no tasks from a range of nodes.
    needs_count = search.snapshot.topology.blocks or (request.gpus_per_task and not request.tasks)
    needs_count = needs_count or _may_try_the_wrong_fabric(search)
    if needs_count and (placement := later or search.ignoring(Blocker.ALL).best()):
        return sbatch.options_of(_with_node_count(request, placement, search.snapshot)) | _segment(search, placement)
    return sbatch.options_of(request)


def _may_try_the_wrong_fabric(search: Search) -> bool:
    """Whether Slurm may miss the room. Of unconnected fabrics it tries only one that has the job's fewest nodes."""
    islands, (low, high) = search.snapshot.topology.islands, search.request.node_range
    fabrics = {islands.get(node.name) for partition in search.partitions for node in search.allowed(partition)}
    return search.request.unit != "node" and low < high and len(fabrics - {None}) > 1


def _on_one_fabric(variant: Variant, search: Search) -> Variant:
    changed = search.with_request(variant.request)
    if _may_try_the_wrong_fabric(changed) and (placement := changed.best()):
        return replace(variant, request=_with_node_count(variant.request, placement, search.snapshot))
    return variant


def _with_node_count(request: JobRequest, placement: Placement, snapshot: SchedulerSnapshot) -> JobRequest:
    """Fix the number of nodes to the placement's. A total of GPUs is given per node where Slurm could miss the room."""
    nodes, offers = len(placement.offers), placement.offers
    least = nodes * (amount(request.per_node) or 1)
    gpus = request.gpus and request.gpus._replace(number=max(request.gpus.number, least))
    request = replace(request, nodes=(nodes, nodes), gpus=gpus, ntasks=request.ntasks and max(request.ntasks, nodes))
    total = request.gpus or request.gpus_per_task
    if not total or request.unit == "node" or amount(request.per_node) or snapshot.version <= (22, 5):
        return request
    # Given only a total, 24.11 skips the GPUs of a socket that has no free core, and may pick a block with too few.
    has_tasks = request.tasks or request.ntasks_per_node
    shares_nodes = not all(offer.is_unused for offer in offers)
    is_at_risk = (snapshot.topology.blocks and nodes > 1) or (has_tasks and shares_nodes)
    is_even = not request.units % nodes and all(offer.units * nodes >= request.units for offer in offers)
    if not (is_at_risk and is_even):
        return request
    each = total._replace(number=request.total_gpus // nodes)
    return replace(request, gpus_per_node=(each,), gpus=request.gpus if request.gpus_per_task else None)


def _avoiding(search: Search, unwanted: Iterable[str]) -> JobRequest:
    """Exclude the unwanted nodes that are in service, and those whose GPUs are too small, which Slurm cannot know."""
    snapshot, request = search.snapshot, search.request
    unwanted = set(unwanted).difference(snapshot.out_of_service)
    pools = search.with_request(replace(request, gpu_memory=0)).pools
    usable = (node for pool in pools for node in pool.nodes if pool.needs.units(node, node.total))
    avoided = {one.name for one in usable if one.name in unwanted or not has_gpu_memory(one, request, snapshot.health)}
    return replace(request, exclude=(*request.exclude, *avoided.difference(request.nodelist)))


def _segment(search: Search, placement: Placement) -> dict[str, str]:
    """The `--segment` for the placement. Without it, a job that could fit in one block waits for one."""
    if not search.may_be_segmented or len(placement.offers) == 1:
        return {}
    return {"segment": str(math.gcd(*Counter(offer.leaf for offer in placement.offers).values()))}


def _require_known_names(request: JobRequest, snapshot: SchedulerSnapshot) -> None:
    gres = {one for node in snapshot.nodes.values() for one in node.total.gres}
    require("partition", request.partition, snapshot.partitions)
    require("reservation", filter(None, [request.reservation]), (one.name for one in snapshot.reservations))
    features = {name for node in snapshot.nodes.values() for name in node.features}
    require("feature", feature_names(request.constraint), features)
    for wanted in request.all_gres:
        require("GRES", [wanted.name], {one.name for one in gres})
        types = {one.type for one in gres if one.name == wanted.name and one.type}
        require("GPU type" if wanted.name == GPU else f"type of {wanted.name}", filter(None, [wanted.type]), types)
    require_nodes((*request.nodelist, *request.exclude), snapshot)
    if not request.partition and not any(partition.is_default for partition in snapshot.partitions.values()):
        raise SmedicError(f"Slurm has no default partition; name one with -p: {', '.join(snapshot.partitions)}")
