"""Turns the errors in a job's output into nodes, and picks the one that they point at. There is no I/O here.

The first of these is the lead: a node that srun has lost; an adapter's own error; the one node in all failed transfers;
ranks that never joined a collective; the first exception; a peer that closed first; the ranks that alone did not time
out; and the first task that ended, unless it had waited. A lead is always one of the job's own nodes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from smedic.parsers.job_output import JobOutput, OutputError, Symptom
from smedic.slurm.nodes import Node
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold
from smedic.util.words import listed, one_line


@dataclass(frozen=True)
class JobLayout:
    nodes: Sequence[Node]
    """In Slurm's order."""
    gpus: Sequence[int]
    """How many GPUs the job has on each."""
    addresses: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Those that each node has reported."""

    def names(self, claimed: Mapping[str, str] | None = None) -> dict[str, str]:
        """The node for each name and address. An address that several nodes have, such as Docker's, is left out."""
        owners = grouped((address, name) for name, addresses in self.addresses.items() for address in addresses)
        known = {address: names[0] for address, names in owners.items() if len(names) == 1}
        for node in self.nodes:
            known |= dict.fromkeys(filter(None, [node.address, node.hostname.partition(".")[0]]), node.name)
        known |= {node.name: node.name for node in self.nodes}
        return {address: its for address, host in (claimed or {}).items() if (its := find_node(host, known))} | known


def find_node(name: str | None, names: Mapping[str, str]) -> str | None:
    """No name is looked up in DNS, since it is a user's text."""
    name = (name or "").partition("%")[0]
    return names.get(name) or (None if name.replace(".", "").isdecimal() else names.get(name.partition(".")[0]))


@dataclass(frozen=True)
class Clue:
    error: OutputError
    node: str | None
    peer: str | None = None


@dataclass(frozen=True)
class Lead:
    node: str
    message: str
    """Made of numbers and known names, with none of the user's text."""
    gpu: int | None = None


@dataclass(frozen=True)
class OutputFindings:
    paths: Sequence[str] = ()
    clues: Sequence[Clue] = ()
    lead: Lead | None = None
    summary: str | None = None


class _Ranks:
    def __init__(self, output: JobOutput, layout: JobLayout) -> None:
        self.output, self.layout, self.names = output, layout, layout.names(output.addresses)
        self.in_order = [node.name for node, gpus in zip(layout.nodes, layout.gpus, strict=True) for _ in range(gpus)]
        self.size = output.size or len(self.in_order)
        self.stated = {one.rank: node for one in output.errors if (node := find_node(one.host, self.names))}
        self.stated |= {n: node for n, (host, _) in output.places.items() if (node := find_node(host, self.names))}
        # Under torchrun a task is a whole node, so all ranks with one label share the node of that number.
        labels = {one.rank: one.task for one in output.errors if one.task is not None and one.rank is not None}
        if any(rank != task for rank, task in labels.items()) and max(labels.values()) < len(layout.nodes):
            self.stated = {rank: layout.nodes[task].name for rank, task in labels.items()} | self.stated

    def node_of(self, rank: int | None) -> str | None:
        if len(self.layout.nodes) == 1:
            return self.layout.nodes[0].name
        if rank is None:
            return None
        fits = self.size == len(self.in_order) and rank < self.size
        return self.stated.get(rank) or (self.in_order[rank] if fits else None)

    def gpu_of(self, rank: int) -> int | None:
        """NVML counts only the GPUs that a task may see, so its number holds only where the task sees them all."""
        host, gpu = self.output.places.get(rank, ("", None))
        node = next((node for node in self.layout.nodes if node.name == find_node(host, self.names)), None)
        seen = {its for other, its in self.output.places.values() if other == host}
        return gpu if node and seen == set(range(node.gpus)) else None

    def lead(self, ranks: Iterable[int], what: str) -> Lead | None:
        """A lead, if all these ranks are on one node."""
        ranks = sorted(set(ranks))
        nodes = set(map(self.node_of, ranks))
        if len(nodes) != 1 or not (node := nodes.pop()):
            return None
        is_sure = len(self.layout.nodes) == 1 or all(rank in self.stated for rank in ranks)
        caveat = "" if is_sure else " (if there is one rank for each GPU, in Slurm's order of the nodes)"
        return Lead(node, f"{listed('rank', ranks)} {what}{caveat}", None if ranks[1:] else self.gpu_of(ranks[0]))


def interpret(output: JobOutput, layout: JobLayout, paths: Sequence[str] = ()) -> OutputFindings:
    ranks = _Ranks(output, layout)
    clues = [
        Clue(one, find_node(one.host, ranks.names) or ranks.node_of(one.rank), find_node(one.peer, ranks.names))
        for one in output.errors
    ]
    by_symptom = grouped((clue.error.symptom, clue) for clue in clues)
    if lead := next(filter(None, _leads(clues, by_symptom, ranks)), None):
        culprit = lead.node if lead.gpu is None else f"GPU {lead.gpu} of {lead.node}"
        return OutputFindings(paths, clues, lead, f"It points at {culprit}: {lead.message}.")
    return OutputFindings(paths, clues, None, _without_a_lead(by_symptom))


def _leads(clues: Sequence[Clue], found: Mapping[Symptom, list[Clue]], ranks: _Ranks) -> Iterator[Lead | None]:
    for clue in found.get(Symptom.NODE_FAILED, []):
        yield _at(clue.node, "srun has reported the node as failed")
    for clue in found.get(Symptom.ADAPTER_EVENT, []):
        yield _at(clue.node, "one of its adapters has reported an error")
    # A rank that has timed out ends, and its peers then complain of it.
    waiters = {clue.node for clue in found.get(Symptom.TIMED_OUT, [])}
    transfers = found.get(Symptom.PEER_LOST, [])
    if (lead := _in_all_failed_transfers(transfers)) and lead.node not in waiters - {one.node for one in transfers}:
        yield lead
    late = [clue.error.rank for clue in found.get(Symptom.NEVER_JOINED, []) if clue.error.rank is not None]
    yield ranks.lead(late or _behind(clues), "did not join the collective that the others waited in")

    # What follows a timeout or a failed transfer is only its consequence.
    first = next((clue for clue in clues if clue.error.symptom is not Symptom.WORK_COUNT), None)
    if first and first.error.symptom is Symptom.EXCEPTION:
        if len({clue.node for clue in found[Symptom.EXCEPTION]}) > 1:
            return
        yield _about(first, ranks, "raised the first error")
    if closed := {clue.peer for clue in found.get(Symptom.PEER_CLOSED, [])}:
        # A node that complains of a peer has outlived that peer.
        quiet = closed - {clue.node for clue in found[Symptom.PEER_CLOSED]} - waiters
        yield _at(quiet.pop(), "a process there closed its connections first") if len(quiet) == 1 else None
    waiting = {clue.error.rank for clue in found.get(Symptom.TIMED_OUT, [])}
    if 2 * len(waiting) >= ranks.size:
        yield ranks.lead(set(range(ranks.size)) - waiting, "did not time out, while the others did")
    if first and first.error.symptom is Symptom.TASK_ENDED:
        yield _about(first, ranks, "ended first")


def _at(node: str | None, message: str) -> Lead | None:
    return Lead(node, message) if node else None


def _about(clue: Clue, ranks: _Ranks, what: str) -> Lead | None:
    if clue.error.rank is None:
        return _at(clue.node, f"a process there {what}")
    return ranks.lead([clue.error.rank], what)


def _in_all_failed_transfers(clues: Sequence[Clue]) -> Lead | None:
    """One pair of nodes does not show which of them it is."""
    pairs = {frozenset([clue.node, clue.peer]) for clue in clues if clue.node and clue.peer}
    for node, times in Counter(node for pair in pairs for node in pair).most_common(1):
        if times == len(pairs) > 1:
            return Lead(node, f"its transfers with {times} nodes have failed, and no others have")
    return None


def _behind(clues: Sequence[Clue]) -> list[int]:
    """The ranks that did not time out, and have enqueued less than the collective that did, in the same group."""
    errors = [clue.error for clue in clues]
    waits = {one.rank: one.work or 0 for one in errors if one.symptom is Symptom.TIMED_OUT}
    counts = [one for one in errors if one.symptom is Symptom.WORK_COUNT]
    awaited = {one.group: waits[one.rank] for one in counts if one.rank in waits}
    others = (one for one in counts if one.rank not in waits)
    return [one.rank for one in others if one.rank is not None and (one.work or 0) < awaited.get(one.group, 0)]


def _without_a_lead(found: Mapping[Symptom, list[Clue]]) -> str | None:
    if ends := {node for clue in found.get(Symptom.PEER_LOST, []) for node in (clue.node, clue.peer) if node}:
        return f"Transfers have failed on {one_line(fold(ends))}. The cause may be at either end, or between them."
    if Symptom.TIMED_OUT in found:
        return "The ranks that timed out have only waited, and nothing shows for which node."
    return "Its errors point at no single node." if found else None
