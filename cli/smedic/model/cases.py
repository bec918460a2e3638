"""A case is the one record of a node's trouble, from the first evidence to a verified end.

`policy/cases.py` says how it changes. The fields are a stored format.
"""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from smedic.model.findings import PLAYBOOK, Finding, Remedy, most_severe


@dataclass(frozen=True, slots=True)
class Card:
    index: int
    bus_id: str
    model: str | None
    serial: str | None
    uuid: str | None
    gone: bool = False
    memory_mib: int | None = None
    minor: int | None = None
    persistence: bool | None = None


def serial_of(finding: Finding, cards: Sequence[Card]) -> str | None:
    """The serial of the GPU that the finding is about."""
    by_address = (card for card in cards if card.bus_id == finding.bus_id)
    by_index = (card for card in cards if card.index == finding.gpu)  # Those that have gone come last.
    return next((card.serial for card in (*by_address, *by_index)), None)


class Owner(StrEnum):
    SMEDIC = "smedic"
    SLURM = "slurm"
    PERSON = "person"
    PLANNED = "planned"


@dataclass(frozen=True)
class Fault:
    finding: Finding
    seen: float
    failed: float
    """When it first showed, and when last."""
    serial: str | None = None
    boot: str | None = None
    """The id of the boot in which it last showed. A hold does not tell, and then Slurm's boot time has to."""
    applied: Remedy = Remedy.FIX
    """The gravest remedy since it last showed."""
    tested: bool = False
    """The test that found it has passed since: a network test, or a diagnostic of at least its level."""
    ended: float | None = None

    @property
    def remedy(self) -> Remedy:
        return self.finding.remedy or Remedy.FIX

    @property
    def needs_test(self) -> bool:
        return self.finding.test is not None and not self.tested

    @property
    def needs_remedy(self) -> bool:
        return not self.tested and self.applied.rank < self.remedy.rank

    @property
    def is_unfinished_work(self) -> bool:
        """No check can tell whether such a node is fit, so only a person ends this fault."""
        return self.finding.check == PLAYBOOK and self.remedy is Remedy.FIX

    @property
    def is_lasting(self) -> bool:
        """It stands whatever the checks say."""
        return self.needs_remedy or self.needs_test or self.is_unfinished_work


@dataclass(frozen=True)
class Period:
    began: float
    ended: float | None = None


@dataclass(frozen=True)
class Busy(Period):
    """A period in which jobs still ran on the held node."""

    gpus: int | None = None
    """How many of `Case.gpus` they had. None if nobody saw it."""


@dataclass(frozen=True)
class OutsideHold:
    """A hold of Slurm's or of a person's."""

    owner: Owner
    description: str
    reason: str = ""
    """As in `Hold.reason`."""


@dataclass(frozen=True)
class Streak:
    """Clean sweeps in a row of a held node."""

    since: float
    latest: float
    sweeps: int


@dataclass(frozen=True)
class Attempt:
    """A playbook or a diagnostic that has taken the node."""

    work: str
    who: str
    began: float
    lease: str


@dataclass(frozen=True)
class Note:
    at: float
    who: str
    text: str


@dataclass(frozen=True)
class Work:
    """A disruptive command that may be running. A reservation keeps jobs off the node until it has ended."""

    title: str
    began: float
    until: float
    errand: str = ""
    """The command's id."""
    boot: str = ""
    driver: str | None = None
    """The process that watches it."""
    on_head_as: str | None = None
    """The login under which it runs on the head node, if it runs there."""
    sudo: bool | None = True
    """As it was started. Each user of a node has a folder of their own for commands."""
    arrived: bool = False
    """The node has confirmed the order."""
    powers_on: bool = False
    """It is a power cycle that may have cut the power, and has yet to turn it on."""
    restores: str | None = None
    """The reason of a hold that is lifted for a moment, so that a network test's job can start."""


@dataclass(frozen=True)
class Case:
    node: str
    opened: float
    owner: Owner = Owner.SMEDIC
    gpus: int = 0
    """As Slurm counts them, so each MIG instance is one."""
    cards: tuple[Card, ...] = ()
    traits: Mapping[str, str] = field(default_factory=dict)
    """These two are what the node had when the case opened."""
    faults: tuple[Fault, ...] = ()
    silence: Finding | None = None
    """Why the node could not be reached, if that has lasted."""

    hold: str | None = None
    """The description of its last hold."""
    stamp: float | None = None
    has_old_reason: bool = False
    """It is DOWN under a reason that it already had in service, so whoever wrote that has not set it DOWN."""
    evidence_for: str | None = None
    """The hold of Slurm's about which the node's logs were last read."""
    needs_a_person: str | None = None
    """Why a playbook has given up. It is kept here in case Slurm replaces the reason."""
    unfinished: str | None = None
    """The playbook of planned work that has run a command on the node, and has not reached its end."""
    outages: tuple[Period, ...] = ()
    """There are several if a hold was lifted before the case had ended."""
    idle: float | None = None
    waits: tuple[Period, ...] | None = None
    """When it waited for a person, as scheduled sweeps saw it. None if no sweep has kept track."""
    streak: Streak | None = None
    work: Work | None = None
    powered_on: float | None = None
    """When a sweep or a person last turned its power on, or a sweep last found it off. No boot began before."""
    left_off: bool = False
    """A power cycle was interrupted, and smedic could not turn the power on again."""
    removed: float | None = None
    """Since when Slurm has not had the node."""
    closed: float | None = None

    attempts: tuple[Attempt, ...] = ()
    jobs: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    ticket: str | None = None
    acknowledged_by: str | None = None
    acknowledged_at: float | None = None

    physical_gpus: int | None = None
    """Like `gpus`, but a card with MIG instances is one. None in older cases."""
    busy: tuple[Busy, ...] | None = None
    """None in older cases, and until the node is held."""
    outside_hold: OutsideHold | None = None
    """The first hold that was not smedic's. It is kept here because an adoption replaces it."""
    planned_work: str | None = None
    """What it was first held for, if that was planned: `playbook/maintenance`, or `diag 3`."""
    planned_until: float | None = None
    """When its planned work failed, found a fault, or gave way to another hold."""
    manual: bool = False
    """A person has ended a fault or a hold."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def open_faults(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.ended is None]

    @property
    def lasting_faults(self) -> list[Fault]:
        """The gravest comes first."""
        return sorted((fault for fault in self.open_faults if fault.is_lasting), key=lambda fault: -fault.remedy.rank)

    @property
    def cause(self) -> Finding | None:
        return most_severe(fault.finding for fault in self.faults) or self.silence

    @property
    def serial(self) -> str | None:
        return next((fault.serial for fault in self.faults if fault.finding == self.cause), None)

    @property
    def held_since(self) -> float | None:
        """None while the node is in service."""
        return self.outages[-1].began if self.outages and self.outages[-1].ended is None else None

    @property
    def held_for(self) -> Finding | None:
        """The gravest fault that was open at any time since the node left service. Of equals, the last to end."""
        if (since := self.held_since) is None:
            return None
        faults = (fault for fault in self.faults if fault.ended is None or fault.ended > since)
        # Slurm stamps a hold in whole seconds, so a fault that ended just before the hold may be among them.
        open_first = sorted(faults, key=lambda fault: -(fault.ended or math.inf))
        return most_severe(fault.finding for fault in open_first)

    @property
    def drained(self) -> float | None:
        return self.outages[0].began if self.outages else None

    @property
    def back(self) -> float | None:
        return self.outages[-1].ended if self.outages else None
