"""Why a job that Slurm is willing to start finds no nodes. Each obstacle is lifted in turn, to see which one it is."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from smedic.nodesets import fold, natural
from smedic.placement import sbatch, variants
from smedic.placement.impossible import excess
from smedic.placement.search import Obstacle, Placement, Search
from smedic.placement.variants import Variant
from smedic.placement.why.explanation import Advice, Cause, Explanation
from smedic.placement.why.jobs import update_to
from smedic.placement.withheld import withheld
from smedic.policy.holds import hold_on
from smedic.slurm.gres import GPU, amount
from smedic.slurm.queue import QueuedJob
from smedic.slurm.stock import Stock
from smedic.words import count

BOOKINGS = Obstacle.PLANS | Obstacle.RESERVATIONS
NAMED = 3


def of_excess(job: QueuedJob, search: Search) -> Explanation | None:
    if not (too_much := excess(search)):
        return None
    possible = variants.variants(search.ignoring(Obstacle.ALL))
    advice = _advice(job, search, possible, "It can run with")
    return Explanation(job, Cause.LIMIT if too_much.is_limit else Cause.IMPOSSIBLE, too_much.message, advice)


def of_room(job: QueuedJob, search: Search) -> Explanation:
    if placement := search.best():
        return _with_room(job, search, placement)
    others = variants.variants(search)
    advice, shape = _advice(job, search, others, "It would start now with"), search.demand.shape
    if search.ignoring(Obstacle.PLANS).fits():
        message = f"it fits, but would delay a job ahead of it: {_withheld(search, Obstacle.PLANS)}"
        return Explanation(job, Cause.PRIORITY, message, advice)
    if search.ignoring(BOOKINGS).fits():
        message = f"it would run into a reservation: {_withheld(search, Obstacle.RESERVATIONS)}"
        return Explanation(job, Cause.RESERVATION, message, advice)
    if held := _held_nodes_needed(search):
        reasons = "; ".join(f"{name} is {search.scene.out_of_service[name]}" for name in held[:NAMED])
        repair = Advice(
            "admin", f"Bring back {fold(held)}" + f", {held[0]} first" * (len(held) > 1), (f"smedic node {held[0]}",)
        )
        return Explanation(
            job, Cause.DRAINED, f"it would fit but for nodes out of service: {reasons}", [repair, *advice]
        )

    free, needed = _free_gpus(search), search.demand.total_gpus
    gpus = count(sum(free.values()), f"{search.demand.gpu_type} GPU".strip())
    supply = f"{gpus} {'is' if sum(free.values()) == 1 else 'are'} free" if free else "no GPU that it may have is free"
    if needed and sum(free.values()) >= needed:
        message = f"{supply}, {_spread(free.values())}; it needs {shape}{_short_of(search, free)}"
        return Explanation(job, Cause.FRAGMENTATION, message, advice)
    if other := variants.elsewhere(search):
        return Explanation(
            job, Cause.GPU_TYPE, f"it needs {shape}, and {supply}; there is room with {other.text}", advice
        )
    message = f"it needs {shape}, and {supply if needed else 'too few nodes have room'}"
    return Explanation(job, Cause.CAPACITY, message, advice)


def _with_room(job: QueuedJob, search: Search, placement: Placement) -> Explanation:
    topology, nodes = search.scene.topology, placement.nodes
    leaves, wanted = len(topology.spanned_by(nodes)), int(job.switches) if job.switches.isdigit() else 0
    if topology.kind == "block":
        wanted = -(-len(nodes) // max(Counter(topology.leaves.values()).values()))
    if wanted and leaves > wanted:
        spans = f"{leaves} blocks" if topology.kind == "block" else f"{leaves} leaf switches"
        message = f"the nodes that are free for it span {spans}, and it waits for {len(nodes)} within {wanted}"
        return Explanation(job, Cause.FRAGMENTATION, message)
    if job.reason == "Priority":
        message = (
            f"it fits on {fold(nodes)} and delays no job that has a plan; backfill should start it in its next cycle"
        )
        return Explanation(job, Cause.PRIORITY, message, room=nodes)
    said = "has not looked at it yet" if job.reason == "None" else f'still says "{job.reason}"'
    return Explanation(job, Cause.OTHER, f"it fits on {fold(nodes)}, and Slurm {said}", room=nodes)


def _advice(job: QueuedJob, search: Search, found: Iterable[Variant], promise: str) -> list[Advice]:
    advice = []
    for variant in found:
        update = update_to(job, search.demand, variant.demand)
        anew = f"sbatch {sbatch.line(sbatch.options_of(variant.demand))} SCRIPT"
        loss = "" if update else ", as a new job that loses its place"
        advice.append(Advice("user", f"{promise} {variant.text}{loss}", (update or anew,)))
    return advice


def _withheld(search: Search, obstacle: Obstacle) -> str:
    groups = [group for group in withheld(search) if group.obstacle is obstacle]
    named = [f"{fold(group.nodes)} {'is' if len(group.nodes) == 1 else 'are'} {group.why}" for group in groups[:NAMED]]
    return "; ".join(named) or f"its own, {search.demand.reservation}, ends before its time limit would"


def _held_nodes_needed(search: Search) -> list[str]:
    """The fewest that would do, the easiest to repair first. Busy nodes count if it can never fit without them."""
    scene, lenient = search.scene, search.ignoring(BOOKINGS)
    if not lenient.ignoring(Obstacle.JOBS).fits():
        lenient = lenient.ignoring(Obstacle.JOBS)
    pools = lenient.ignoring(Obstacle.HOLDS)
    usable = {offer.node for pool in pools.pools for offer in pools.offers(pool, scene.at)}

    def effort(name: str) -> tuple[object, ...]:
        hold = hold_on(scene.stock[name].node)
        gravity = hold.remedy.rank if hold and hold.remedy else 2.5  # Someone else's hold may be anything.
        return name not in search.demand.nodelist, gravity, scene.idle_at(name), natural(name)

    held = sorted(usable.intersection(scene.out_of_service), key=effort)
    enough = bisect_left(range(len(held) + 1), True, key=lambda n: replace(lenient, returned=set(held[:n])).fits())
    placement = replace(lenient, returned=set(held[:enough])).best()
    return [name for name in held if name in placement.nodes] if placement else []


def _free_gpus(search: Search) -> dict[str, int]:
    """By node, among those that it may have."""
    nodes: Iterable[Stock] = (s for pool in search.pools for s in pool.nodes if not search.is_barred(s.node.name))
    reserved = {
        name
        for one in search.scene.reservations
        if one.is_active and one.name != search.demand.reservation
        for name in one.nodes
    }
    free = {s.node.name: amount(s.free.gres, GPU, search.demand.gpu_type) for s in nodes if s.node.name not in reserved}
    return {name: gpus for name, gpus in free.items() if gpus}


def _spread(gpus: Iterable[int]) -> str:
    groups = sorted(Counter(gpus).items(), reverse=True)
    return ", ".join(f"{each} on {'each of ' * (nodes > 1)}{count(nodes, 'node')}" for each, nodes in groups)


def _short_of(search: Search, free: dict[str, int]) -> str:
    """Where the GPUs would do, and something else does not."""
    for pool in search.pools:
        for stock in (stock for stock in pool.nodes if stock.node.name in free):
            lacks = [wish.name for wish, _ in pool.needs.lacks(stock, stock.free)]
            if lacks and GPU not in lacks:
                return f", and {stock.node.name} has the GPUs but too little {'CPU' if lacks[0] == 'cpu' else lacks[0]}"
            if not lacks and pool.needs.is_exclusive and stock.free != stock.total:
                return ", and has to have its nodes to itself"
    return ""
