"""The board behind a Redfish service of the test bed."""

from bmcs import events, wiring
from bmcs.board import Board, Event


class WiredBoard(Board):
    def __init__(self, meant_for: str) -> None:
        super().__init__(*wiring.identity(meant_for))
        self.meant_for = self.node = meant_for

    def refresh(self) -> None:
        self.node = wiring.answering_for(self.meant_for)
        state = wiring.read(self.node)
        self.uuid, self.serial = wiring.identity(self.node)
        self.power = state["chassis"]
        self.failed_supplies = [] if state["psu_works"] else [events.FAILING_SUPPLY]
        self.leak = state["leak"]
        self.events = [Event(kind.sensor_type, kind.message, kind.severity, at=at) for kind, at in events.log(state)]
        self.delay = wiring.SLOW_SECONDS if "slow" in state["bmc_faults"] else 0
        self.silent = "silent" in state["bmc_faults"]
        self.refuses_password = "refuses-password" in state["bmc_faults"]

    def switch(self, action: str) -> None:
        wiring.switch(self.node, action)

    def count_failed_login(self) -> None:
        wiring.count_failed_login(self.node)
