"""Parses `scontrol show partition`. A partition's nodes come from the nodes' own records."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from smedic.slurm.fields import duration, pairs, records, words

_ACCESS = ("AllowAccounts", "AllowGroups", "AllowQos", "DenyAccounts", "DenyQos")
_WHOLE_NODES = (("OverSubscribe", "EXCLUSIVE"), ("ExclusiveTopo", "YES"), ("Exclusive", "NODE"), ("Exclusive", "TOPO"))


@dataclass(frozen=True)
class Access:
    allowed: frozenset[str] = frozenset()
    """Empty if all are allowed."""
    denied: frozenset[str] = frozenset()

    def admits(self, names: Iterable[str]) -> bool:
        """Whether it admits someone who has these names, such as an account and its ancestors."""
        return not self.allowed.isdisjoint(names) if self.allowed else self.denied.isdisjoint(names)


@dataclass(frozen=True)
class Partition:
    name: str
    is_default: bool = False
    is_hidden: bool = False
    state: str = "UP"
    min_nodes: int = 0
    max_nodes: float = math.inf
    max_time: float = math.inf
    default_time: float = math.inf
    has_default_time: bool = False
    """Without one, `default_time` is `max_time`."""
    tier: int = 1
    is_exclusive: bool = False
    """Every job there gets whole nodes."""
    needs_reservation: bool = False
    may_be_preempted: bool = False
    qos: str | None = None
    is_restricted: bool = False
    """Only some accounts, groups or QOS may use it, or only root."""
    is_root_only: bool = False
    groups: tuple[str, ...] = ()
    """Its `AllowGroups`. Empty if all are allowed."""
    accounts: Access = Access()
    qos_names: Access = Access()
    billing: Mapping[str, float] = field(default_factory=dict)
    """The weight of each TRES, by its name in lower case. That of memory is per MiB."""
    spreads_jobs: bool = False
    """`LLN`: it prefers the least loaded nodes."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """Its defaults and limits for CPUs and memory, from `sizes_in`."""


def parse_partitions(text: str) -> dict[str, Partition]:
    return {one.name: one for one in (_partition(pairs(record)) for record in records(text, "PartitionName"))}


def _partition(keys: Mapping[str, str]) -> Partition:
    max_time, default_time = duration(keys.get("MaxTime", "0")), keys.get("DefaultTime", "NONE")
    groups = keys.get("AllowGroups", "ALL")
    return Partition(
        name=keys["PartitionName"],
        is_default=keys.get("Default") == "YES",
        is_hidden=keys.get("Hidden") == "YES",
        state=keys.get("State", "UP"),
        min_nodes=int(keys.get("MinNodes", 0)),
        max_nodes=int(keys["MaxNodes"]) if keys.get("MaxNodes", "").isdigit() else math.inf,
        max_time=max_time,
        default_time=max_time if default_time == "NONE" else duration(default_time),
        has_default_time=default_time != "NONE",
        tier=int(keys.get("PriorityTier", 1)),
        is_exclusive=any(keys.get(key) == value for key, value in _WHOLE_NODES),
        needs_reservation=keys.get("ReqResv") == "YES",
        may_be_preempted=keys.get("PreemptMode", "OFF") not in ("OFF", "GANG"),
        qos=keys.get("QoS"),
        is_restricted=any(keys.get(key, "ALL") != "ALL" for key in _ACCESS) or keys.get("RootOnly") == "YES",
        is_root_only=keys.get("RootOnly") == "YES",
        groups=() if groups == "ALL" else words(groups),
        accounts=_access(keys, "Accounts"),
        qos_names=_access(keys, "Qos"),
        billing=_weights(keys.get("TRESBillingWeights", "")),
        spreads_jobs=keys.get("LLN") == "YES",
        sizes=sizes_in(keys),
    )


def _access(keys: Mapping[str, str], what: str) -> Access:
    allowed, denied = (keys.get(f"{verb}{what}", "ALL") for verb in ("Allow", "Deny"))
    return Access(*(frozenset(() if text == "ALL" else words(text.lower())) for text in (allowed, denied)))


def _weights(text: str) -> dict[str, float]:
    """Parse weights such as `CPU=1.0,Mem=0.25G,GRES/gpu=2`. `0.25G` means 0.25 per GiB."""
    weights = {}
    for name, number, unit in re.findall(r"([^=,]+)=(\d*\.?\d+)([kmgtp]?)", text.lower()):
        base = "m" if name == "mem" else " "
        power = " kmgtp".index(unit) - " kmgtp".index(base) if unit else 0
        weights[name] = float(number) / 1024**power
    return weights


def sizes_in(keys: Mapping[str, str]) -> dict[str, int]:
    """The defaults and limits for a job's CPUs and memory that a partition or the whole cluster sets."""
    every = {**keys, **pairs(keys.get("JobDefaults", "").replace(",", " "))}
    wanted = ("DefMemPer", "MaxMemPer", "DefCpuPerGPU", "MaxCPUsPerNode")
    return {
        key: int(value) for key, value in every.items() if key.startswith(wanted) and value.isdigit() and int(value)
    }
