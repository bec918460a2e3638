"""Parses `scontrol show reservation`."""

import math
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from smedic.slurm.fields import hostlist, numbers, pairs, records, timestamp, words

GUARD = "smedic-"
"""With a node's name after it, the name of the reservation that keeps jobs off while smedic runs a command there."""
NETTEST_JOB = "smedic-nettest"
"""The name of a network test's job. Anyone can give a job that name, so it proves nothing."""


def new_nettest_name() -> str:
    return f"{NETTEST_JOB}.{secrets.token_hex(4)}"


def is_nettests(reservation: str) -> bool:
    """Whether it names a network test's reservation. Only admins make one, and only its maker's jobs can use it."""
    return bool(re.fullmatch(rf"{NETTEST_JOB}\.[0-9a-f]{{8}}", reservation))


@dataclass(frozen=True)
class Reservation:
    name: str
    start: float
    end: float
    nodes: tuple[str, ...]
    is_active: bool = False
    flags: tuple[str, ...] = ()
    cores: Mapping[str, int] = field(default_factory=dict)
    """The number of reserved cores on each node that is only partly reserved."""

    @property
    def is_a_guard(self) -> bool:
        return len(self.nodes) == 1 and self.name == GUARD + self.nodes[0]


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


def maintenance_in(reservations: Sequence[Reservation]) -> dict[str, str]:
    """The name of the site's active maintenance reservation, by node."""
    sites = (one for one in reservations if not one.is_a_guard and not is_nettests(one.name))
    return {node: one.name for one in sites if one.is_active and "MAINT" in one.flags for node in one.nodes}


def nettests_in(reservations: Sequence[Reservation]) -> dict[str, str]:
    """The name of the reservation by which a network test has or awaits the node, by node."""
    return {node: one.name for one in reservations if one.is_active and is_nettests(one.name) for node in one.nodes}


def guards_in(reservations: Sequence[Reservation]) -> dict[str, Reservation]:
    """smedic's own reservations, by node. Slurm lists an expired one for a while, and its name stays taken."""
    return {one.name.removeprefix(GUARD): one for one in reservations if one.is_a_guard}
