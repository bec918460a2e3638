"""The simulated cluster: a controller, nodes with their BMCs, and a pager."""

from dataclasses import dataclass

from sim.controller import Controller, SlurmConf
from sim.machine import SimMachine
from sim.timeline import Timeline
from sim.trace import Trace


@dataclass
class Board:
    """A node's BMC, and how it misbehaves."""

    is_silent: bool = False
    stalls: bool = False
    """It carries an order out late, and gives no answer to it."""
    repeats: bool = False
    """It carries an order out twice, as when a packet is sent again."""
    has_just_started: bool = False
    """Its log is empty for now, and will then show the old entries again."""


class SimCluster:
    def __init__(self, size: int, conf: SlurmConf) -> None:
        self.timeline = Timeline()
        self.trace = Trace(self.timeline)
        self.names = [f"gpu{n:0{max(2, len(str(size)))}}" for n in range(1, size + 1)]
        self.controller = Controller(self.names, conf, self.trace, lambda name: self.machines[name].registration())
        self.machines: dict[str, SimMachine] = {
            name: SimMachine(name, self.trace, self.controller) for name in self.names
        }
        self.boards = {name: Board() for name in self.names}
        self.pager_refuses = False

    def start_job(self, names: list[str], seconds: float) -> None:
        if job := self.controller.start_job(names, 2 * seconds):
            self.timeline.after(seconds, lambda: self.controller.end_job(job))
