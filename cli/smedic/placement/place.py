"""`smedic place`."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from smedic.errors import SmedicError
from smedic.nodesets import natural
from smedic.placement import gpu_memory, sbatch
from smedic.placement.demand import Demand
from smedic.placement.impossible import Excess, excess
from smedic.placement.known import require_all_of
from smedic.placement.scene import Scene
from smedic.placement.search import Obstacle, Placement, Search
from smedic.placement.variants import Variant, smaller, variants
from smedic.placement.withheld import Withheld, withheld


@dataclass(frozen=True)
class Answer:
    search: Search
    placement: Placement | None = None
    """Where it fits now."""
    options: dict[str, str] = field(default_factory=dict)
    spares: list[str] = field(default_factory=list)
    later: Placement | None = None
    excess: Excess | None = None
    largest: Variant | None = None
    """Where it never fits and nothing like it would start now: the most of it that ever can."""
    variants: list[Variant] = field(default_factory=list)
    withheld: list[Withheld] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return 0 if self.placement else 2 if self.excess else 1


def place(demand: Demand, scene: Scene, *, spares: int = 0, pin: bool = False) -> Answer:
    require_all_of(demand, scene)
    search = Search(scene, _with_spares(demand, spares))
    if placement := search.best():
        options = _pinned(search, placement) if pin else _steered(search, placement)
        # Those that are doubtful or far from the others are best kept in reserve.
        company = Counter(offer.leaf for offer in placement.offers)
        ranked = sorted(placement.offers, key=lambda o: (o.is_doubtful, -company[o.leaf], natural(o.node)))
        reserve = [offer.node for offer in ranked[len(ranked) - spares :]]
        return Answer(search, placement, options, reserve, withheld=withheld(search))
    others = variants(search)
    if too_much := excess(search):
        largest = None if others else smaller(search.ignoring(Obstacle.ALL))
        return Answer(search, excess=too_much, variants=others, largest=largest)
    at = search.earliest()
    options = sbatch.options_of(_avoiding(search, scene.health.failing))
    return Answer(
        search, options=options, later=search.best(at) if at else None, variants=others, withheld=withheld(search)
    )


def _with_spares(demand: Demand, spares: int) -> Demand:
    if not spares:
        return demand
    if not (larger := demand.on_nodes(demand.node_range[0] + spares)):
        raise SmedicError("--spares needs a job that has the same on every node; give -N and --gpus-per-node")
    return larger


def _pinned(search: Search, placement: Placement) -> dict[str, str]:
    nodes, partition = placement.nodes, (placement.pool.partition.name,)
    pinned = replace(
        search.demand, nodes=(len(nodes), len(nodes)), nodelist=tuple(nodes), exclude=(), partition=partition
    )
    return sbatch.options_of(pinned) | _segment(search.scene, placement)


def _steered(search: Search, placement: Placement) -> dict[str, str]:
    """Options that lead Slurm to nodes as good as these, and leave it others if these are taken meanwhile."""
    scene, nodes = search.scene, placement.nodes
    unwanted = {*scene.health.failing, *scene.health.doubts} - set(nodes)
    demand = replace(_avoiding(search, unwanted), nodes=(len(nodes), len(nodes)))
    options = sbatch.options_of(demand) | _segment(scene, placement)
    if scene.topology.kind == "switch" and len(nodes) > 1 and (leaves := scene.topology.spanned_by(nodes)):
        options["switches"] = str(len(leaves))
    return options


def _avoiding(search: Search, unwanted: Iterable[str]) -> Demand:
    """Also the nodes whose GPUs are too small, of which Slurm knows nothing. It sees to those that it holds."""
    scene, demand, unwanted = search.scene, search.demand, set(unwanted).difference(search.scene.out_of_service)
    usable = (
        s
        for pool in search.asking(replace(demand, gpu_memory=0)).pools
        for s in pool.nodes
        if pool.needs.units(s, s.total)
    )
    avoided = {
        s.node.name for s in usable if s.node.name in unwanted or not gpu_memory.suffices(s, demand, scene.health)
    }
    return replace(demand, exclude=(*demand.exclude, *avoided.difference(demand.nodelist)))


def _segment(scene: Scene, placement: Placement) -> dict[str, str]:
    """Without it, Slurm keeps a job that one block could hold waiting for one."""
    if scene.topology.kind != "block" or scene.version < (24, 5) or len(placement.offers) == 1:
        return {}
    return {"segment": str(math.gcd(*Counter(offer.leaf for offer in placement.offers).values()))}
