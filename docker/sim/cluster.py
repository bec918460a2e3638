"""The simulated cluster: a controller, nodes with their BMCs, and a pager."""

from dataclasses import dataclass, field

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


@dataclass
class Network:
    """What a network test meets, beside the nodes' faults."""

    alone: dict[str, float | str] = field(default_factory=dict)
    """By node: the share of the healthy figure, or `hang` or `wrong`."""
    paired: dict[str | tuple[str, ...], float | str] = field(default_factory=dict)
    """The same in a pair. It also takes a pair."""
    models: dict[str, str] = field(default_factory=dict)
    without_tests: set[str] = field(default_factory=set)
    ports: str = ""
    """What each node shows of its adapters."""
    seconds: float = 6
    """How long a test takes."""


class SimCluster:
    def __init__(self, size: int, conf: SlurmConf, timeline: Timeline | None = None) -> None:
        self.timeline = timeline or Timeline()
        self.trace = Trace(self.timeline)
        self.names = [f"gpu{n:0{max(2, len(str(size)))}}" for n in range(1, size + 1)]
        self.controller = Controller(self.names, conf, self.trace, lambda name: self.machines[name].registration())
        self.machines: dict[str, SimMachine] = {
            name: SimMachine(name, self.trace, self.controller) for name in self.names
        }
        self.boards = {name: Board() for name in self.names}
        self.network = Network()
        self.pager_refuses = False

    def start_job(self, names: list[str], seconds: float) -> None:
        if job := self.controller.start_job(names, 2 * seconds):
            self.timeline.after(seconds, lambda: self.controller.end_job(job))
