"""What a BMC says about its node, in the same words for IPMI and Redfish."""

from dataclasses import dataclass
from enum import StrEnum


class Part(StrEnum):
    """What a sensor or an event is about."""

    SUPPLY = "power supply"
    FAN = "fan"
    HEAT = "temperature"
    LEAK = "leak"
    MEMORY = "memory"
    CPU = "CPU"
    PCIE = "PCIe"
    OTHER = "other"


class Severity(StrEnum):
    """How bad a sensor's state or an event is."""

    OK = "ok"
    WARNING = "warning"
    CRITICAL = "critical"


@dataclass(frozen=True)
class Sensor:
    """A sensor that has a reading."""

    name: str
    """As the BMC calls it. Names can repeat."""
    part: Part
    """What it watches."""
    severity: Severity
    """By the BMC's own thresholds and states."""
    reading: str
    """Its value with the unit, or its states."""
    is_insufficient: bool = False
    """It watches redundancy, and too few supplies or fans are left to run on."""


@dataclass(frozen=True)
class BmcEvent:
    """An entry of the BMC's hardware log."""

    id: str
    """Ids start again when the log is cleared."""
    at: float | None
    """The Unix time by the BMC's clock, which can be years off."""
    text: str
    """The sensor, and what happened to it."""
    part: Part
    """For a leak, or a critical error of memory, a CPU or PCIe, which of them. Otherwise `OTHER`."""
    severity: Severity
    """That of a recovery is `OK`."""
    ends: bool = False
    """It is the recovery from an earlier event with the same text."""


@dataclass(frozen=True)
class BmcReading:
    """The sensors and the log of the node's BMC."""

    sensors: tuple[Sensor, ...] | None = None
    """Those that have a reading."""
    events: tuple[BmcEvent, ...] | None = None
    """The log, the oldest first."""
    is_off: bool = False
    """The BMC says that the node's power is off."""
    trouble: str | None = None
    """What has kept smedic from reading all of it."""
    was_asked: bool = True
    """False where a sweep has left the BMC alone, because its last reading is recent. All else is then empty."""
    is_saved: bool = False
    """It comes from `smedic inspect`, so no earlier or later reading exists."""
    at: float = 0
    """The Unix time of the reading, by the head node's clock. 0 if it is saved."""
