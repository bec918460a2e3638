"""What a BMC of the test bed can log, in the terms of both protocols."""

from dataclasses import dataclass

from bmcs.wiring import State

LONG_AGO = 1_700_000_000


@dataclass(frozen=True)
class Kind:
    sensor_type: str
    message: str
    severity: str
    ipmi: tuple[int, int, int, int]
    """The sensor's type and number, the event's type, and its first byte of data."""


KINDS = {
    "boot": Kind("System Event", "System Event, OEM System Boot Event", "OK", (0x12, 0x40, 0x6F, 0x01)),
    "psu-failed": Kind(
        "Power Supply / Converter", "PSU1 Status, Power Supply Failure detected", "Critical", (0x08, 0x21, 0x6F, 0x01)
    ),
    "dimm-fatal": Kind("Memory", "DIMM_A1, Uncorrectable ECC", "Critical", (0x0C, 0x30, 0x6F, 0x01)),
    "leak": Kind("Cooling Device", "ColdPlate_0, Leak detected", "Critical", (0x0A, 0x31, 0x07, 0x02)),
}
FAILING_SUPPLY = 1


def log(state: State) -> list[tuple[Kind, float]]:
    """Oldest first. It begins with harmless entries, so that a fault is on the third page."""
    old = [(KINDS["boot"], float(LONG_AGO + 86400 * day)) for day in range(24)]
    return old + [(KINDS[name], at) for name, at in state["bmc_events"]]
