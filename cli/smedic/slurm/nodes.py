"""Parses `scontrol show node`: each node's state, reason and resources."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from smedic.slurm.fields import GPU, SHARED, Gres, amount, numbers, pairs, parse_gres, records, timestamp, words

_FREE_TEXT = re.compile(r"\n   (?:OS|Reason|Comment|Extra)=.*(?:\n {10}.*)*")
_STAMPED = re.compile(r"(.*) \[([^\[\]]+)@([^\[\]@]+)\]")
_BY_SMEDIC = re.compile(r"smedic: .*|.* \(\S+ via smedic\)")
_APPENDED = re.compile(r" : [A-Za-z ]+$")
_MIG_PROFILE = re.compile(r"(?:\dc\.)?\dg\.\d+gb")
_GPU_SOCKETS = re.compile(r"(?:^|,)gpu\b[^,(]*\(S:([\d,-]+)\)")

# The reasons that Slurm writes itself, by where they come from.
_FROM_A_NODE = (
    r"(?:Kill task failed|Job step not running)(?: \(JobId=[^()]*\))?",
    *("SlurmdSpoolDir is full", "Bad core count", r"Cannot collect energy data\.", "switch_g_job_postfini failed"),
    r"Failed to set node feature\(s\): '[^']*'",
)
_AT_REGISTRATION = (
    r"Low RealMemory(?: \(reported:[^()]*\))?",
    *("Low CPUs", r"Low socket\*core\*thread count", "Low TmpDisk", "CoreSpec differ", "Could not unpack gres data"),
    r"gres/\S+ count (?:reported lower than configured|too low|changed and jobs are using them) \(\d+ (?:<|!=) \d+\)",
    r"gres/\S+ type (?:\(\S+\) reported but not configured|changed and jobs are using them(?: \([^()]*\))?)",
    r"gres/\S+ GRES (?:autodetected core affinity|core specification) .* doesn't match socket boundaries.*",
    r"Reported active features \(.*\) are not a superset of .*",
    *("Invalid GRES Links value .*", "RestrictedCoresPerGPU.*"),
    *("Failed to parse dynamic_conf nodeline", "Failed to set topology '[^']*'"),
)
_FROM_THE_CONTROLLER = (
    *("Not responding", "Node unexpectedly rebooted", "Prolog error", "Epilog error", "Prolog/Epilog failure"),
    *("Job env setup error", "batch job complete failure", "Duplicate jobid", "ResumeTimeout reached"),
    "NO NETWORK ADDRESS FOUND",
)
_SLICES_IN_USE = re.compile(rf"(?:^|,)(?:{'|'.join(SHARED)})(?::\(null\)|[^,(])*\((IDX:)?([\d,/-]+)\)")


@dataclass(frozen=True)
class Reason:
    text: str
    """Without Slurm's stamp of user and time."""
    user: str | None = None
    """Who set it."""
    time: float | None = None
    """When, as a Unix time."""


@dataclass(frozen=True)
class Node:
    """Slurm's record of the node, from `scontrol show node`."""

    name: str
    """Its `NodeName`."""
    state: str = "IDLE"
    """Its base state, such as `IDLE`, `MIXED` or `DOWN`."""
    flags: frozenset[str] = frozenset()
    """The rest of its state, such as `DRAIN` or `CLOUD`."""
    reason: Reason | None = None
    """Why it is out of service."""
    partitions: tuple[str, ...] = ()
    """Those that it is in."""
    address: str = ""
    """Its `NodeAddr`."""
    hostname: str = ""
    """Its `NodeHostName`."""
    gpus: int = 0
    """The number of GPUs in `Gres`, MIG instances included."""
    mig_profiles: tuple[tuple[str, int], ...] = ()
    """The number of MIG instances of each profile, such as `3g.20gb`, where the GRES type names one."""
    gpu_sockets: frozenset[int] = frozenset()
    """The sockets to which `Gres` binds GPUs, if it does."""
    cpus: int = 0
    """Its `CPUTot`."""
    sockets: int = 0
    """Its `Sockets`."""
    cpus_per_socket: int = 0
    """Cores per socket times threads per core."""
    memory_mib: int = 0
    """Its `RealMemory`, in MiB."""
    booted: float | None = None
    """Its `BootTime`, as a Unix time."""
    last_busy: float | None = None
    """Its `LastBusyTime`, as a Unix time."""
    gpus_in_use: int | None = None
    """How many of `gpus` jobs have, whole or in slices, by its `GresUsed`."""
    suspend_time: float | None = None
    """Its `SuspendTime` in seconds, which Slurm shows from 26.05 on."""

    @property
    def mig_instances(self) -> int:
        """The sum of `mig_profiles`."""
        return sum(count for _, count in self.mig_profiles)

    @property
    def full_state(self) -> str:
        """The state with its flags: `IDLE+DRAIN`."""
        return "+".join([self.state, *sorted(self.flags)])

    @property
    def is_future(self) -> bool:
        """Whether `state` is `FUTURE`."""
        return self.state == "FUTURE"

    @property
    def is_off(self) -> bool:
        """Whether the node is meant to be off, so that there is no machine to connect to."""
        return self.is_future or bool(self.flags & {"POWERED_DOWN", "POWERING_DOWN"})

    @property
    def is_rebooting(self) -> bool:
        """Whether Slurm has requested or issued a reboot."""
        return bool(self.flags & {"REBOOT_REQUESTED", "REBOOT_ISSUED"})

    @property
    def is_meant_to_be_away(self) -> bool:
        """Whether it is off, powers up or reboots, so that its silence is no fault."""
        return self.is_off or self.is_rebooting or "POWERING_UP" in self.flags

    @property
    def is_allocated(self) -> bool:
        """Whether its state shows a job. A suspended job does not show."""
        return self.state in ("ALLOCATED", "MIXED") or "COMPLETING" in self.flags


def parse_nodes(text: str) -> dict[str, Node]:
    """Parse `scontrol show node`, after `free_text` has removed what only poses as a record."""
    nodes: dict[str, Node] = {}
    for node in (_node_in(record, _keys_of(record)) for record in records(text, "NodeName")):
        if nodes.setdefault(node.name, node) is not node:
            raise ValueError(f"{node.name} is listed twice")
    return nodes


def _keys_of(record: str) -> dict[str, str]:
    return pairs(_FREE_TEXT.sub("", record))


def _node_in(record: str, fields: Mapping[str, str]) -> Node:
    name = record.split(maxsplit=1)[0].removeprefix("NodeName=")
    state, *flags = fields["State"].split("+")
    # Slurm indents the further lines of a reason, but not of the texts after it, where one could pose as a reason.
    reason = next((text for text in _FREE_TEXT.findall(record) if not text.startswith("\n   OS=")), "")
    gpus = [one for one in parse_gres(fields.get("Gres", "")) if one.name == GPU]  # Shards and MPS are no more cards.
    node = Node(
        name=name,
        state=state,
        flags=frozenset(flags),
        reason=_reason(reason.removeprefix("\n   Reason=")) if reason.startswith("\n   Reason=") else None,
        partitions=tuple(fields["Partitions"].split(",")) if "Partitions" in fields else (),
        address=fields.get("NodeAddr", name),
        hostname=fields.get("NodeHostName", name),
        gpus=sum(one.number for one in gpus),
        mig_profiles=tuple((profile[0], one.number) for one in gpus if (profile := _MIG_PROFILE.search(one.type))),
        gpu_sockets=numbers(",".join(_GPU_SOCKETS.findall(fields.get("Gres", "")))),
        cpus=int(fields.get("CPUTot", 0)),
        sockets=int(fields.get("Sockets", 0)),
        cpus_per_socket=int(fields.get("CoresPerSocket", 0)) * int(fields.get("ThreadsPerCore", 1)),
        memory_mib=int(fields.get("RealMemory", 0)),
        booted=timestamp(fields.get("BootTime", "")),
        last_busy=timestamp(fields.get("LastBusyTime", "")),
        gpus_in_use=_gpus_in_use(fields),
        suspend_time=suspend_time_in(fields),
    )
    return _without_old_reason(node)


def _without_old_reason(node: Node) -> Node:
    """Give a node that Slurm has set DOWN the reason that Slurm meant.

    Without accounting, Slurm 24.11 keeps a resumed node's reason until its next job. If the node goes silent meanwhile,
    Slurm appends to that reason, and if it reboots, Slurm writes none. smedic's own holds always have a drain.
    """
    if node.state != "DOWN" or node.flags & {"DRAIN", "FAIL"} or node.is_rebooting or not node.reason:
        return node
    is_smedics = _BY_SMEDIC.fullmatch(node.reason.text) and not _APPENDED.search(node.reason.text)
    # Slurm appends no words that the reason has already, as one of smedic's may quote them.
    was_silent = node.reason.text.endswith(" : Not responding") or (is_smedics and "Not responding" in node.reason.text)
    if not (is_smedics or was_silent):
        return node
    if "NOT_RESPONDING" not in node.flags and (node.booted or 0) > (node.reason.time or 0):
        return replace(node, reason=Reason("Node unexpectedly rebooted", "slurm", node.booted))
    if was_silent or "NOT_RESPONDING" in node.flags:
        return replace(node, reason=Reason("Not responding", "slurm", node.reason.time))
    if node.booted is None:  # A controller that has just started does not know it yet.
        return replace(node, reason=Reason("Node unexpectedly rebooted", "slurm", node.reason.time))
    return node


def _gpus_in_use(fields: Mapping[str, str]) -> int | None:
    """`GresUsed` has them on every site. `AllocTRES` has them only where accounting tracks GPUs."""
    if "GresUsed" not in fields:
        return None
    total, free = _gres(fields.get("Gres", ""), fields["GresUsed"])
    return amount(total) - amount(free)


def suspend_time_in(fields: Mapping[str, str]) -> float | None:
    """The `SuspendTime` of a node or a partition. None if it has none of its own."""
    if (value := fields.get("SuspendTime", "GLOBAL")) == "GLOBAL":
        return None
    return int(value) if value.isdigit() else math.inf


def _reason(text: str) -> Reason:
    """Parse a reason. Slurm puts the user and the time after its first line."""
    first, *rest = (line.strip() for line in text.split("\n"))
    if stamped := _STAMPED.fullmatch(first):
        return Reason("\n".join([stamped[1], *rest]), stamped[2], timestamp(stamped[3]))
    return Reason("\n".join([first, *rest]))


def _whole_reason(*texts: str) -> str:
    """A reason's pattern. Slurm joins the faults of a registration with commas, and appends `: Not responding`."""
    one = f"(?:{'|'.join(texts)})"
    return f"{one}(?:, {one})*(?: : Not responding)*"


_OVERWRITING = _whole_reason(*_FROM_A_NODE, *_AT_REGISTRATION)
_ANY_OF_SLURMS = _whole_reason(*_FROM_A_NODE, *_AT_REGISTRATION, *_FROM_THE_CONTROLLER)


def is_slurms_reason(reason: Reason | None) -> bool:
    """Whether Slurm itself wrote the reason. In case of doubt it counts as a person's.

    The author alone does not tell: Slurm writes some reasons as root, and so does an admin.
    """
    if not reason or not re.fullmatch(r"root|slurm\w*", reason.user or "root"):
        return False
    return bool(re.fullmatch(_ANY_OF_SLURMS, reason.text))


def overwrites_holds(reason: Reason | None) -> bool:
    """Whether Slurm writes this reason even on a held node. The controller's other drains leave a hold alone."""
    return bool(reason and is_slurms_reason(reason) and re.fullmatch(_OVERWRITING, reason.text))


class Amounts(NamedTuple):
    cpus: int = 0
    memory: int = 0
    """In MiB."""
    gres: tuple[Gres, ...] = ()
    """Shards and MPS are counted on the card that has most, since a job gets its slices from one card."""

    @property
    def gpus(self) -> int:
        return amount(self.gres)


@dataclass(frozen=True)
class NodeResources:
    info: Node
    total: Amounts
    free: Amounts
    threads: int = 1
    """The number of threads per core."""
    features: frozenset[str] = frozenset()
    owner: str | None = None
    """The user who has the node exclusively."""
    inexact_gres: tuple[str, str] | None = None
    """`Gres` and `GresUsed`, if that names the cards with slices in use but no amounts. `free` counts them as full."""

    @property
    def name(self) -> str:
        return self.info.name

    def with_slices(self, taken: Mapping[int, int]) -> "NodeResources":
        """Correct the free GRES, given how many slices the node's jobs have of each card."""
        if not self.inexact_gres:
            return self
        _, free = _gres(*self.inexact_gres, tuple(taken.items()))
        return replace(self, free=self.free._replace(gres=free), inexact_gres=None)

    def after(self, ended: list[Amounts], *, has_suspended: bool = False) -> Amounts:
        """What is free once jobs have given back `ended`. A suspended job holds no CPUs, but keeps all else."""
        cpus = self.free.cpus + sum(share.cpus for share in ended)
        if cpus >= self.total.cpus and ended and not has_suspended:
            return self.total
        gres = [*self.free.gres, *(one for share in ended for one in share.gres)]
        return Amounts(
            cpus,
            min(self.free.memory + sum(share.memory for share in ended), self.total.memory),
            tuple(one._replace(number=min(amount(gres, one.name, one.type), one.number)) for one in self.total.gres),
        )


def parse_resources(text: str) -> dict[str, NodeResources]:
    return {node.name: node for node in map(_node_resources, records(text, "NodeName"))}


def _node_resources(record: str) -> NodeResources:
    keys = _keys_of(record)
    node = _node_in(record, keys)
    cpus, memory = int(keys.get("CPUEfctv", node.cpus)), node.memory_mib - int(keys.get("MemSpecLimit", 0))
    gres = keys.get("Gres", ""), keys.get("GresUsed", "")
    has, left = _gres(*gres)
    return NodeResources(
        node,
        total=Amounts(cpus, memory, has),
        free=Amounts(max(cpus - int(keys.get("CPUAlloc", 0)), 0), max(memory - int(keys.get("AllocMem", 0)), 0), left),
        threads=int(keys.get("ThreadsPerCore", 1)),
        features=frozenset(words(keys.get("AvailableFeatures", ""))),
        owner=keys.get("Owner", "").partition("(")[0] or None,
        inexact_gres=gres if None in _slices_by_card(gres[1]).values() else None,
    )


@cache
def _gres(
    configured: str, in_use: str, known: tuple[tuple[int, int], ...] = ()
) -> tuple[tuple[Gres, ...], tuple[Gres, ...]]:
    """The node's total and free GRES. A card given out whole has no slices free, and a sliced one is not free whole."""
    counts, used = Counter[tuple[str, str]](), parse_gres(in_use)
    for one in parse_gres(configured):
        counts[one.name, one.type] += one.number
    cards = [type for (name, type), number in counts.items() if name == GPU for _ in range(number)]
    sliced = {card: slices or dict(known).get(card) for card, slices in _slices_by_card(in_use).items()}
    free = {kind: max(number - amount(used, *kind), 0) for kind, number in counts.items()}
    for index in sliced.keys() & range(len(cards)):
        free[GPU, cards[index]] = max(free[GPU, cards[index]] - 1, 0)
    for name, type in counts:
        if name in SHARED and (own := [index for index, card in enumerate(cards) if type in ("", card)]):
            counts[name, type] = each = counts[name, type] // len(own)
            has_whole_card = any(free[GPU, cards[index]] for index in own)
            left = (each - (sliced[index] or each) for index in own if index in sliced)
            free[name, type] = each if has_whole_card else max([0, *left])
    return tuple(Gres(*kind, n) for kind, n in counts.items()), tuple(Gres(*kind, n) for kind, n in free.items())


@cache
def _slices_by_card(in_use: str) -> Mapping[int, int | None]:
    """The slices in use on each card, or None if unknown.

    From 23.11 Slurm prints them, as in `(3/8,0/8)`, and 26.05 has `-/8` for a card that a job has whole. Earlier
    versions name only the cards, and the count beside them is a count of cards.
    """
    taken: list[int] = []
    indices: set[int] = set()
    for is_index_list, text in _SLICES_IN_USE.findall(in_use):
        if is_index_list:
            indices |= numbers(text)
        else:
            taken += (0 if card.startswith("-") else int(card.partition("/")[0]) for card in text.split(","))
    return {**dict.fromkeys(indices), **{card: slices for card, slices in enumerate(taken) if slices}}
