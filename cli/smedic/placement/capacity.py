"""`smedic capacity`: the free GPUs, what fits on them, and those that nobody can use."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate

from smedic.placement.scene import Scene
from smedic.placement.search import SLACK
from smedic.slurm.gres import GPU
from smedic.slurm.queue import QueuedJob
from smedic.slurm.stock import Stock


class Standing(StrEnum):
    OPEN = "open"
    HELD = "held"
    FAILING = "failing"
    RESERVED = "reserved"
    PLANNED = "planned"


@dataclass(frozen=True)
class Tile:
    """A node on the map."""

    stock: Stock
    leaf: str | None
    standing: Standing
    usable: int
    """Of its free GPUs, those for which CPUs and memory are left too."""

    @property
    def name(self) -> str:
        return self.stock.node.name


@dataclass(frozen=True)
class Gang:
    nodes: int = 0
    each: int = 0
    partition: str = ""
    leaf: str | None = None

    @property
    def gpus(self) -> int:
        return self.nodes * self.each


@dataclass(frozen=True)
class Supply:
    """Of one GPU type."""

    type: str
    total: int
    free: int
    largest: Gang
    under_one_leaf: Gang
    of_whole_nodes: Gang


@dataclass(frozen=True)
class Stranded:
    by: str
    gpus: dict[str, int]
    advice: list[str]


@dataclass(frozen=True)
class Scattered:
    job: QueuedJob
    leaves: int
    needed: int


@dataclass(frozen=True)
class Capacity:
    scene: Scene
    time: float
    tiles: list[Tile]
    supplies: list[Supply]
    stranded: list[Stranded]
    scattered: list[Scattered]


def capacity(scene: Scene, partitions: Sequence[str], time: float) -> Capacity:
    """For a job of that many seconds."""
    nodes = {stock.node.name: stock for name in partitions for stock in scene.members[name] if stock.total.gpus}
    tiles = [_tile(stock, scene, time) for stock in nodes.values()]
    types = sorted({one.type for tile in tiles for one in tile.stock.total.gres if one.name == GPU})
    supplies = [_supply(gpu_type, tiles, partitions, scene) for gpu_type in types]
    return Capacity(scene, time, tiles, supplies, _stranded(tiles, scene), list(_scattered(scene, partitions)))


def _tile(stock: Stock, scene: Scene, time: float) -> Tile:
    name, free = stock.node.name, stock.free
    bookings = [b for b in scene.bookings.get(name, ()) if b.start < scene.at + time + SLACK and scene.at < b.end]
    standings = {
        Standing.HELD: name in scene.out_of_service,
        Standing.FAILING: name in scene.health.failing,
        Standing.RESERVED: any(booking.reservation for booking in bookings),
        Standing.PLANNED: bookings,
    }
    standing = next((standing for standing, applies in standings.items() if applies), Standing.OPEN)
    has_memory = free.memory or "MEMORY" not in scene.config.text("SelectTypeParameters").upper()
    usable = min(free.gpus, free.cpus // max(scene.sizes.get("DefCpuPerGPU", 0), stock.threads)) if has_memory else 0
    return Tile(stock, scene.topology.leaves.get(name), standing, usable)


def _supply(gpu_type: str, tiles: Sequence[Tile], partitions: Sequence[str], scene: Scene) -> Supply:
    def of_type(tile: Tile, *, free: bool) -> int:
        return sum(
            one.number for one in (tile.stock.free if free else tile.stock.total).gres if one[:2] == (GPU, gpu_type)
        )

    overall, by_leaf, whole = (defaultdict[tuple[str, str | None], list[int]](list) for _ in range(3))
    free = 0
    for tile in (tile for tile in tiles if tile.standing is Standing.OPEN):
        free += (gpus := min(of_type(tile, free=True), tile.usable))
        for partition in set(tile.stock.node.partitions).intersection(partitions) if gpus else ():
            island = scene.topology.islands.get(tile.name)
            overall[partition, island].append(gpus)
            by_leaf[partition, tile.leaf].append(gpus)
            whole[partition, island] += [gpus] * (gpus == of_type(tile, free=False))
    gangs = (_largest(groups.items(), scene) for groups in (overall, by_leaf, whole))
    return Supply(gpu_type, sum(of_type(tile, free=False) for tile in tiles), free, *gangs)


def _largest(groups: Iterable[tuple[tuple[str, str | None], list[int]]], scene: Scene) -> Gang:
    """A gang has as many GPUs on each of its nodes."""
    gangs = (
        Gang(nodes, each, partition, leaf)
        for (partition, leaf), gpus in groups
        for nodes, each in enumerate(sorted(gpus, reverse=True), 1)
        if nodes <= scene.partitions[partition].max_nodes and scene.partitions[partition].state == "UP"
    )
    return max(gangs, key=lambda gang: (gang.gpus, gang.each), default=Gang())


def _stranded(tiles: Sequence[Tile], scene: Scene) -> list[Stranded]:
    gpus = {by: Counter[str]() for by in ("fragmentation", "drains", "cpu-jobs")}
    for tile in (tile for tile in tiles if tile.stock.free.gpus):
        free, jobs = tile.stock.free.gpus, scene.running.get(tile.name, ())
        if tile.standing is Standing.HELD:
            gpus["drains"][tile.name] = free
        elif tile.standing is not Standing.RESERVED:
            has_cpu_job = tile.usable < free and any(not scene.share_of(job, tile.name).gres for job in jobs)
            gpus["cpu-jobs"][tile.name] = lost = (free - tile.usable) * has_cpu_job
            gpus["fragmentation"][tile.name] = (free - lost) * (tile.usable < tile.stock.total.gpus)
    return [Stranded(by, dict(+counts), list(_prevention(by, tiles, scene))) for by, counts in gpus.items() if +counts]


def _prevention(by: str, tiles: Sequence[Tile], scene: Scene) -> Iterator[str]:
    """Only settings that the cluster does not have yet."""
    config, partitions = scene.config, {name for tile in tiles for name in tile.stock.node.partitions}
    if by == "drains":
        yield "`smedic status` says why they are held, and `smedic remediate` what would repair them."
    if by == "fragmentation":
        if config.has("SelectTypeParameters", "CR_LLN") or any(scene.partitions[p].spreads_jobs for p in partitions):
            yield "Turn off CR_LLN and LLN=YES, which spread small jobs over the emptiest nodes."
        if lacking := [f for f in ("bf_busy_nodes", "pack_serial_at_end") if not config.has("SchedulerParameters", f)]:
            yield f"SchedulerParameters={','.join(lacking)} packs small jobs together."
        yield "A partition with OverSubscribe=EXCLUSIVE keeps nodes for gangs; give small jobs one with a few others."
    if by == "cpu-jobs":
        yield "Give jobs without GPUs a partition with MaxCPUsPerNode and MaxMemPerNode below the nodes' own."
        if scene.version >= (24, 5):
            yield "RestrictedCoresPerGPU on the nodes keeps cores for the jobs that have a GPU."
        if "MEMORY" in config.text("SelectTypeParameters").upper() and not any(
            k.startswith("DefMem") for k in scene.sizes
        ):
            yield "Set DefMemPerCPU: without it, a job that names no memory takes all of its node's."


def _scattered(scene: Scene, partitions: Sequence[str]) -> Iterator[Scattered]:
    leaves = scene.topology.leaves
    for name in partitions if leaves else ():
        sizes = Counter(leaves.get(stock.node.name) for stock in scene.members[name] if stock.total.gpus)
        room = list(accumulate(sorted(sizes.values(), reverse=True)))
        for job in (job for job in scene.jobs if job.state == "RUNNING" and job.partition == name and room):
            spanned, needed = len(scene.topology.spanned_by(job.nodes)), bisect_left(room, len(job.nodes)) + 1
            if spanned > needed:
                yield Scattered(job, spanned, needed)
