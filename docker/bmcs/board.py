"""What a BMC knows of its node, and what it has been asked."""

import time
from dataclasses import dataclass, field
from typing import Literal

from bmcs import wiring

USER, PASSWORD = "admin", "bed-bmc-secret"
SUPPLIES, FANS = 6, 4


@dataclass(frozen=True)
class Event:
    """An entry of the system event log. The sensor type is one of Redfish's."""

    sensor_type: str
    message: str
    severity: str = "Critical"
    asserted: bool = True
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class PowerCommand:
    action: str
    """`on`, `off`, `reset` or `shutdown`."""
    at: float = field(default_factory=time.time)


@dataclass
class Board:
    uuid: str
    serial: str
    power: Literal["On", "Off", "PoweringOn", "PoweringOff"] = "On"
    failed_supplies: list[int] = field(default_factory=list)
    """Counted from 0, as are the fans."""
    failed_fans: list[int] = field(default_factory=list)
    inlet_celsius: int = 24
    """It warns from 38, and is critical from 42."""
    leak: bool = False
    events: list[Event] = field(default_factory=list)
    delay: float = 0
    """Seconds between carrying out a request and answering it."""
    silent: bool = False
    """It accepts connections, and says nothing on them."""
    refuses_password: bool = False
    ignores_power: bool = False
    """It accepts power commands, and does nothing."""
    commands: list[PowerCommand] = field(default_factory=list)
    failed_logins: int = 0

    @classmethod
    def of(cls, node: str) -> "Board":
        """A healthy board, with the identity that this node has in every test bed."""
        return cls(*wiring.identity(node))

    def refresh(self) -> None:
        """Called before each request. A board that is wired to a node reads it here."""

    def switch(self, action: str) -> None:
        self.commands.append(PowerCommand(action))
        if not self.ignores_power and action != "reset":
            self.power = "On" if action == "on" else "Off"

    def count_failed_login(self) -> None:
        self.failed_logins += 1
