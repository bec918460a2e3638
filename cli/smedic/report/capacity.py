"""`smedic capacity` for the terminal and as JSON."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from smedic.placement.capacity import Capacity, Gang, GpuNode, NodeState, SpreadJob
from smedic.report.document import dump
from smedic.report.scheduling import leaves_in_words, missing_lines
from smedic.report.screen import Cell, Line, at_most, columns, plain, section
from smedic.slurm.fields import GPU
from smedic.util.nodesets import natural, nodes_in_words
from smedic.util.words import age, count

LISTED = 10
MAPPED = 24
"""The map shows at most this many switches: those with the most free GPUs."""
_STRANDED_BY = {
    "fragmentation": "on partly used nodes",
    "drains": "on held nodes",
    "cpu-jobs": "behind jobs without a GPU",
}


def lines(found: Capacity) -> Iterator[Line]:
    if not found.nodes:
        yield plain("Slurm has no GPU in these partitions.")
        return
    yield plain("Free GPUs", "bold")
    yield from _map(found)

    topology = found.snapshot.topology
    gangs = [("type", "free", "largest", "of whole nodes", f"under one {topology.kind}" if topology.leaves else "")]
    for one in found.types:
        largest, whole = _gang(one.largest, found), _gang(one.of_whole_nodes, found)
        near = _gang(one.under_one_leaf, found) if topology.leaves else ""
        gangs.append((one.type or "untyped", f"{one.free} of {one.total}", largest, whole, near))
    limit = "with no time limit" if found.time == math.inf else f"for {age(found.time)}"
    yield from section(f"Gangs that fit now {limit}, as nodes x GPUs", gangs)

    rows = []
    for kind in found.stranded:
        rows.append((count(sum(kind.gpus.values()), "GPU"), f"{_STRANDED_BY[kind.by]}: {nodes_in_words(kind.gpus)}"))
        rows += [("", line) for line in kind.advice]
    yield from section("Stranded", rows)

    worst = sorted(found.spread_jobs, key=lambda one: one.needed - one.leaves)
    jobs = [(one.job.id, one.job.user, _spread(one, found)) for one in worst]
    yield from section("Jobs that are spread wider than they need", at_most(LISTED, jobs))
    yield from missing_lines(found.missing)


def _map(found: Capacity) -> Iterator[Line]:
    free = Counter[str | None]()
    for node in found.nodes:
        free[node.leaf] += node.usable if node.state is NodeState.OPEN else 0
    mapped = dict(free.most_common(MAPPED))
    yield from columns(list(_rows([node for node in found.nodes if node.leaf in mapped])))
    if rest := len(free) - len(mapped):
        gpus = count(free.total() - sum(mapped.values()), "free GPU")
        yield plain(f"Not shown: {leaves_in_words(rest, found.snapshot.topology)} with {gpus}; see --json.")


def _rows(nodes: list[GpuNode]) -> Iterator[tuple[Cell, ...]]:
    """Yield the rows of the map. Nodes that look the same share a row."""
    groups = defaultdict(list)
    for node in nodes:
        has, left = node.resources.total, node.resources.free
        types = ",".join(one.type for one in has.gres if one.name == GPU)
        groups[node.leaf or "", node.state, left.gpus, has.gpus, types].append(node.name)
    last = None
    for key in sorted(groups, key=lambda key: (natural(key[0]), key[1] is not NodeState.OPEN, -key[2], key[1:])):
        leaf, state, free, total, types = key
        is_open = state is NodeState.OPEN
        bar = Text()
        if total <= 16:
            bar = Text("#" * (total - free), "dim") + Text("." * free, "green" if is_open else "red")
        heading = leaf if leaf != last else ""
        yield heading, bar, f"{free}/{total}", types, "" if is_open else state, nodes_in_words(groups[key])
        last = leaf


def _spread(one: SpreadJob, found: Capacity) -> str:
    leaves = leaves_in_words(one.leaves, found.snapshot.topology)
    return f"{count(len(one.job.nodes), 'node')} on {leaves}, where {one.needed} would do"


def _gang(gang: Gang, found: Capacity) -> str:
    if not gang.gpus:
        return "-"
    shape = f"{gang.nodes} x {gang.each}"
    if gang.leaf:
        return f"{shape} {gang.leaf}"
    return f"{shape} in {gang.partition}" if len(found.partitions) > 1 else shape


def as_json(found: Capacity) -> str:
    def gang(one: Gang, **more: object) -> dict[str, Any] | None:
        keys = {"gpus": one.gpus, "nodes": one.nodes, "gpus_per_node": one.each, "partition": one.partition}
        return keys | more if one.gpus else None

    return dump(
        nodes=[
            {
                "name": node.name,
                "switch": node.leaf,
                "standing": node.state,
                "gpus": node.resources.total.gpus,
                "free": node.resources.free.gpus,
            }
            for node in found.nodes
        ],
        types=[
            {
                "type": one.type or None,
                "gpus": one.total,
                "free": one.free,
                "largest": gang(one.largest),
                "of_whole_nodes": gang(one.of_whole_nodes),
                "under_one_switch": gang(one.under_one_leaf, switch=one.under_one_leaf.leaf),
            }
            for one in found.types
        ],
        stranded=[
            {"by": one.by, "gpus": sum(one.gpus.values()), "nodes": list(one.gpus), "advice": one.advice}
            for one in found.stranded
        ],
        spread_jobs=[
            {"id": one.job.id, "nodes": one.job.nodes, "switches": one.leaves, "needed": one.needed}
            for one in found.spread_jobs
        ],
        missing=found.missing,
    )
