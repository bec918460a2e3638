"""`smedic place` for the terminal and as JSON."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from smedic.placement.place import Proposal
from smedic.placement.search import Blocker, Placement
from smedic.report.document import dump, stamp
from smedic.report.scheduling import leaves_in_words, missing_lines, when
from smedic.report.screen import Line, plain, section, verbatim
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold, natural, nodes_in_words
from smedic.util.words import count, sentence

LISTED = 8


def lines(answer: Proposal, missing: Sequence[str]) -> Iterator[Line]:
    colour = "green" if answer.placement and not answer.unknown else "yellow"
    yield plain(message(answer), "red" if answer.excess else colour)
    yield from (plain(f"- {reason}") for reason in reasons(answer))
    left_out = [(fold(group.nodes), group.why) for group in answer.unusable[:LISTED]]
    if rest := [name for group in answer.unusable[LISTED:] for name in group.nodes]:
        left_out.append((f"{len(rest)} more", "see --json"))
    yield from section("Left out, though they have room", left_out)
    if answer.variants:
        yield from (Text(), plain("There is room now for" if answer.unknown else "It would start now with", "bold"))
    for variant in answer.variants:
        yield from (Text("  ") + plain(f"{variant.text}:"), verbatim(f"    {answer.line_for(variant)}"))
    yield from missing_lines(missing)
    if answer.options:
        yield from (Text(), verbatim(f"sbatch {answer.line(answer.options)}", "bold"))


def message(answer: Proposal) -> str:
    search, snapshot = answer.search, answer.search.snapshot
    if answer.placement:
        room = f"{search.request.shape}, on {nodes_in_words(answer.placement.nodes)}."
        if answer.unknown:
            return f"Has room now: {room} Whether Slurm's limits let it start is not known."
        return f"Fits now: {room}"
    if answer.excess:
        largest = f" The most that can fit is {answer.largest.text}." if answer.largest else ""
        return f"Can never fit: {answer.excess.message}.{largest}"
    start = f"Does not fit now: {search.request.shape}."
    if answer.violation:
        start += f" {sentence(answer.violation)}"
    if later := answer.later:
        nodes = nodes_in_words(later.nodes)
        return f"{start} By the running jobs' limits it fits {when(later.at, snapshot.at)}, on {nodes}."
    if answer.violation:
        return f"{start} When it will fit is not known."
    if any(partition.state == "UP" for partition in search.partitions):
        if search.ignoring(~(Blocker.HOLDS | Blocker.FAULTS)).fits():
            return f"{start} When it will fit is not known: it waits for jobs or reservations with no known end."
        return f"{start} It needs nodes that are out of service or failing."
    return f"{start} Partition {search.partitions[0].name} is {search.partitions[0].state}."


def reasons(answer: Proposal) -> Iterator[str]:
    for name in answer.raised:
        yield f"--{name} is raised to {answer.options[name]}, since Slurm would not start it with less on these nodes"
    if not (placement := answer.placement):
        return
    snapshot, offers = answer.search.snapshot, placement.offers
    if leaves := snapshot.topology.spanned_by(placement.nodes):
        fewest = ", the fewest that it can have now" if len(leaves) > 1 else ""
        yield f"{leaves_in_words(len(leaves), snapshot.topology)}{fewest}: {fold(leaves)}"
    if answer.search.request.unit != "node" and len(offers) > 1:
        yield f"{count(len(offers), 'node')} in partition {placement.pool.partition.name}"
    for name in sorted((offer.node for offer in offers if offer.is_suspect), key=natural):
        yield f"{name} is used as no better node is free: {snapshot.health.suspect.get(name, 'it is powered down')}"
    if snapshot.health.is_known and not any(offer.is_suspect for offer in offers):
        yield "no warning and no bad record"
    if shared := [offer.node for offer in offers if not offer.is_unused]:
        yield f"other jobs are on {fold(shared)} already, so whole nodes stay free"
    if answer.spares:
        yield f"the allocation includes {count(len(answer.spares), 'spare')}: {fold(answer.spares)}"
    yield from _avoided(answer, placement)


def _avoided(answer: Proposal, placement: Placement) -> Iterator[str]:
    snapshot = answer.search.snapshot
    members = {node.name for node in snapshot.members[placement.pool.partition.name]}
    unused = (snapshot.health.suspect.keys() & members) - {*placement.nodes, *snapshot.out_of_service}
    avoided = grouped((snapshot.health.suspect[name], name) for name in sorted(unused, key=natural))
    yield from (f"avoids {fold(names)}: {why}" for why, names in list(avoided.items())[:LISTED])


def as_json(answer: Proposal, missing: Sequence[str]) -> str:
    placement, later, snapshot = answer.placement, answer.later, answer.search.snapshot
    nodes = sorted(placement.nodes, key=natural) if placement else []
    return dump(
        fits_now=None if placement and answer.unknown else bool(placement),
        fits_ever=not answer.excess,
        nodes=nodes,
        sbatch=answer.line(answer.options) if answer.options else None,
        message=message(answer),
        reasons=list(reasons(answer)),
        partition=placement and placement.pool.partition.name,
        switches=snapshot.topology.spanned_by(nodes),
        spares=answer.spares,
        earliest=later and {"at": stamp(later.at), "nodes": sorted(later.nodes, key=natural)},
        too_large=answer.excess and answer.excess.resource,
        alternatives=[{"text": variant.text, "sbatch": answer.line_for(variant)} for variant in answer.variants],
        left_out=[{"nodes": group.nodes, "why": group.why} for group in answer.unusable],
        missing=missing,
    )
