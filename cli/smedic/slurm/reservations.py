"""`scontrol show reservation`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from smedic.slurm.fields import hostlist, numbers, pairs, records, timestamp, words


@dataclass(frozen=True)
class Reservation:
    name: str
    start: float
    end: float
    nodes: tuple[str, ...]
    is_active: bool = False
    flags: tuple[str, ...] = ()
    cores: Mapping[str, int] = field(default_factory=dict)
    """By node, where it has only some of them."""


def parse_reservations(text: str) -> list[Reservation]:
    return [_reservation(record) for record in records(text, "ReservationName")]


def _reservation(record: str) -> Reservation:
    keys, cores = pairs(record), re.findall(r"^ +NodeName=(\S+) CoreIDs=([\d,-]+)", record, re.MULTILINE)
    return Reservation(
        name=keys.get("ReservationName", ""),
        start=timestamp(keys.get("StartTime", "")) or 0,
        end=timestamp(keys.get("EndTime", "")) or math.inf,
        nodes=hostlist(keys.get("Nodes", "")),
        is_active=keys["State"] == "ACTIVE",
        flags=words(keys.get("Flags", "")),
        cores={name: len(numbers(ids)) for names, ids in cores for name in hostlist(names)},
    )


def parse_maintenance(text: str) -> dict[str, str]:
    """The nodes in an active maintenance reservation, each with its name."""
    active = (one for one in parse_reservations(text) if one.is_active and "MAINT" in one.flags)
    return {node: one.name for one in active for node in one.nodes}
