"""`smedic impact`: what it costs to take nodes out of service. It is the same before a drain and after."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from smedic.errors import SmedicError
from smedic.nodesets import natural
from smedic.placement.demand import Demand
from smedic.placement.queued import demand_of
from smedic.placement.scene import Scene
from smedic.placement.search import Obstacle, Search
from smedic.slurm.queue import QueuedJob

FORECASTS = 25
"""Each takes a pass over the cluster, and further down the queue any estimate is idle."""
REPLACEMENTS = 3


@dataclass(frozen=True)
class Running:
    job: QueuedJob
    here: list[str]
    gpus: int
    """On all its nodes."""


@dataclass(frozen=True)
class Setback:
    job: QueuedJob
    demand: Demand
    before: float | None
    after: float | None
    """Its earliest start with the nodes and without."""
    still_fits: bool = True


@dataclass(frozen=True)
class Impact:
    scene: Scene
    nodes: list[str]
    running: list[Running]
    setbacks: list[Setback]
    unexamined: int
    """Pending jobs that could use the nodes, and for which no delay was worked out."""
    replacements: dict[str, list[str]]

    @property
    def gpus(self) -> int:
        return sum(self.scene.stock[name].total.gpus for name in self.nodes)

    @property
    def idle_at(self) -> float:
        return max(map(self.scene.idle_at, self.nodes))


def impact(names: Collection[str], scene: Scene) -> Impact:
    nodes, jobs = sorted(names, key=natural), defaultdict(list)
    for name in nodes:
        for job in scene.running.get(name, ()):
            jobs[job].append(name)
    running = [Running(job, here, sum(scene.share_of(job, n).gpus for n in job.nodes)) for job, here in jobs.items()]
    running.sort(key=lambda one: (-len(one.job.nodes), -one.gpus, int(one.job.number)))
    return Impact(scene, nodes, running, *_setbacks(set(nodes), scene), dict(_replacements(nodes, scene)))


def _setbacks(nodes: set[str], scene: Scene) -> tuple[list[Setback], int]:
    partitions = {name for node in nodes for name in scene.stock[node].node.partitions}
    concerned = [job for job in scene.queue if not partitions.isdisjoint(job.partition.split(","))]
    setbacks, fates, forecasts, unexamined = [], dict[Demand, tuple[bool, bool]](), FORECASTS, 0
    for job in sorted(concerned, key=lambda job: nodes.isdisjoint(job.planned)):
        try:
            demand = demand_of(job, scene)
        except SmedicError:
            unexamined += 1
            continue
        before = Search(scene, demand, ~Obstacle.FAULTS, scene.rank(job), returned=nodes)
        after = replace(before, taken=nodes)
        if (shape := replace(demand, time=None, user="")) not in fates:
            fates[shape] = _ever_fits(before), _ever_fits(after)
        if fates[shape] == (True, False):
            setbacks.append(Setback(job, demand, None, None, still_fits=False))
        elif fates[shape] == (True, True) and (forecasts := forecasts - 1) < 0:
            unexamined += 1
        elif fates[shape] == (True, True) and (with_them := before.earliest()) != (without := after.earliest()):
            setbacks.append(Setback(job, demand, with_them, without))
    return setbacks, unexamined


def _ever_fits(search: Search) -> bool:
    return search.ignoring(~Obstacle.HOLDS).fits()


def _replacements(nodes: list[str], scene: Scene) -> Iterator[tuple[str, list[str]]]:
    """Healthy nodes with the same GPUs, under the same switch and in one of its partitions. The first to be idle."""
    unfit = {*nodes, *scene.out_of_service, *scene.health.failing, *scene.health.doubts}
    unfit |= {name for one in scene.reservations if one.is_active for name in one.nodes}
    alike = defaultdict(list)
    for name in sorted(scene.stock.keys() - unfit, key=lambda name: (scene.idle_at(name), natural(name))):
        alike[scene.topology.leaves.get(name), scene.stock[name].total.gres].append(scene.stock[name].node)
    for name in nodes:
        stock = scene.stock[name]
        peers = alike[scene.topology.leaves.get(name), stock.total.gres]
        shared = (peer.name for peer in peers if not set(peer.partitions).isdisjoint(stock.node.partitions))
        yield name, list(islice(shared, REPLACEMENTS))
