"""`smedic capacity` for the terminal and as JSON."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from smedic.nodesets import fold, natural
from smedic.placement.capacity import Capacity, Gang, Scattered, Standing, Tile
from smedic.report.columns import Cell, columns, emit, plain
from smedic.report.document import dump
from smedic.report.scheduling import leaves_in_words, missing_lines, section
from smedic.slurm.gres import GPU
from smedic.words import count, span

LISTED = 10
_STRANDED_BY = {
    "fragmentation": "on partly used nodes",
    "drains": "on held nodes",
    "cpu-jobs": "behind jobs without a GPU",
}


def show(found: Capacity) -> None:
    console = Console(highlight=False)
    emit(_lines(found, console), console)


def _lines(found: Capacity, console: Console) -> Iterator[Text]:
    if not found.tiles:
        yield plain("No node there has a GPU.")
        return
    yield plain("Free GPUs", "bold")
    yield from columns(list(_map(found.tiles)), console)

    has_leaves = bool(found.scene.topology.leaves)
    gangs = [("type", "free", "largest", "of whole nodes", f"under one {found.scene.topology.kind}" * has_leaves)]
    for one in found.supplies:
        near = f"{_gang(one.under_one_leaf)} {one.under_one_leaf.leaf or ''}" * has_leaves
        gangs.append(
            (one.type or "untyped", f"{one.free} of {one.total}", _gang(one.largest), _gang(one.of_whole_nodes), near)
        )
    yield from section(f"Gangs that fit now for {span(found.time)}, as nodes x GPUs", gangs, console)

    rows = []
    for kind in found.stranded:
        rows.append((count(sum(kind.gpus.values()), "GPU"), f"{_STRANDED_BY[kind.by]}: {fold(kind.gpus)}"))
        rows += [("", line) for line in kind.advice]
    yield from section("Stranded", rows, console)

    worst = sorted(found.scattered, key=lambda one: one.needed - one.leaves)
    jobs = [(one.job.id, one.job.user, _spread(one, found)) for one in worst[:LISTED]]
    jobs += [("", "", f"and {len(worst) - LISTED} more")] * (len(worst) > LISTED)
    yield from section("Jobs that are spread wider than they need", jobs, console)
    yield from missing_lines(found.scene.missing)


def _map(tiles: list[Tile]) -> Iterator[tuple[Cell, ...]]:
    """Nodes that look the same are one line."""
    groups = defaultdict(list)
    for tile in tiles:
        types = ",".join(one.type for one in tile.stock.total.gres if one.name == GPU)
        groups[tile.leaf or "", tile.standing, tile.stock.free.gpus, tile.stock.total.gpus, types].append(tile.name)
    last = None
    for key in sorted(groups, key=lambda key: (natural(key[0]), key[1] is not Standing.OPEN, -key[2], key[1:])):
        leaf, standing, free, total, types = key
        is_open = standing is Standing.OPEN
        bar = (
            Text("#" * (total - free), "dim") + Text("." * free, "green" if is_open else "red")
            if total <= 16
            else Text()
        )
        yield leaf * (leaf != last), bar, f"{free}/{total}", types, "" if is_open else standing, fold(groups[key])
        last = leaf


def _spread(one: Scattered, found: Capacity) -> str:
    leaves = leaves_in_words(one.leaves, found.scene.topology)
    return f"{count(len(one.job.nodes), 'node')} on {leaves}, where {one.needed} would do"


def _gang(gang: Gang) -> str:
    return f"{gang.nodes} x {gang.each}" if gang.gpus else "-"


def as_json(found: Capacity) -> str:
    def gang(one: Gang, **more: object) -> dict[str, Any] | None:
        keys = {"gpus": one.gpus, "nodes": one.nodes, "gpus_per_node": one.each, "partition": one.partition}
        return keys | more if one.gpus else None

    return dump(
        nodes=[
            {
                "name": tile.name,
                "switch": tile.leaf,
                "standing": tile.standing,
                "gpus": tile.stock.total.gpus,
                "free": tile.stock.free.gpus,
            }
            for tile in found.tiles
        ],
        types=[
            {
                "type": one.type or None,
                "gpus": one.total,
                "free": one.free,
                "largest": gang(one.largest),
                "of_whole_nodes": gang(one.of_whole_nodes),
                "under_one_switch": gang(one.under_one_leaf, switch=leaf)
                if (leaf := one.under_one_leaf.leaf)
                else None,
            }
            for one in found.supplies
        ],
        stranded=[
            {"by": one.by, "gpus": sum(one.gpus.values()), "nodes": list(one.gpus), "advice": one.advice}
            for one in found.stranded
        ],
        spread_jobs=[
            {"id": one.job.id, "nodes": one.job.nodes, "switches": one.leaves, "needed": one.needed}
            for one in found.scattered
        ],
        missing=found.scene.missing,
    )
