"""A node's true state: its faults and what cures each, its power, and the commands that run on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sim.controller import Controller, Registration
from sim.timeline import Process
from sim.trace import Trace

Power = Literal["off", "booting", "up", "frozen"]
BOOT_SECONDS = 120

_BOOT = ("reboot", "power cycle")
CURES: dict[str, tuple[str, ...]] = {
    "fm-never-started": ("restart fabric manager", "reset", *_BOOT),
    "fm-down": ("restart fabric manager", "reset", *_BOOT),
    "fm-restarted": ("reset", *_BOOT),
    "slow-link": ("new cable",),
    "ecc-dbe": ("reset", *_BOOT),
    "remap-pending": ("reset", *_BOOT),
    "gpu-lost": _BOOT,
    "driver-hang": _BOOT,
    "clock-adrift": ("step the clock", *_BOOT),
    "slurmd-down": ("restart slurmd", *_BOOT),
    "leftover": _BOOT,
    "shutdown-hangs": ("power cycle",),
    "fm-crashes": (),
    **dict.fromkeys(["power-cap", "hot", "xid-13", "clock-unsynchronised"], _BOOT),
    **dict.fromkeys(["ecc-returns", "remap-failed", "gpu-missing", "bad-cells", "dead-board", "ecc-history"], ()),
}
"""What ends each fault. A technician ends them all."""


@dataclass
class Command:
    """A detached command. The node knows it by its id until the next boot."""

    what: str
    is_disruptive: bool
    is_watched: bool
    until: float
    """A watched command is abandoned if nobody has asked about it by then."""
    is_exclusive: bool
    end: tuple[str, int, str] | None = None
    """Why it has ended, its exit code and its output."""


class SimMachine:
    def __init__(self, name: str, trace: Trace, controller: Controller) -> None:
        self.name, self.trace, self.timeline, self.controller = name, trace, trace.timeline, controller
        self.faults: set[str] = set()
        self.power: Power = "up"
        self.is_cut_off = False
        self.boot_seconds: float = BOOT_SECONDS
        self.booted, self.boots, self.parts = self.timeline.now - 86400, 0, 0
        self.fabric_starts = self.dcgm_starts = 0
        self.commands: dict[str, Command] = {}
        self.asked_at = 0.0
        """When smedic last started a command, or asked about one."""
        self.processes: list[Process] = []
        """Its hooks."""
        self._slurmd_gpus = controller.conf.gpus
        self._switchings = 0

    @property
    def boot_id(self) -> str:
        return f"{self.name}-boot{self.boots}"

    @property
    def answers(self) -> bool:
        return self.power == "up" and not self.is_cut_off

    @property
    def has_job(self) -> bool:
        return self.controller.nodes[self.name].job is not None

    def registration(self) -> Registration | None:
        return (
            Registration(self.booted, self._slurmd_gpus) if self.answers and "slurmd-down" not in self.faults else None
        )

    def add(self, fault: str) -> None:
        assert fault in CURES
        if self.power == "up":
            self.faults.add(fault)
            self.dcgm_starts += fault == "fm-never-started"  # GPUs leave the fabric only with a reload of the driver.
            self._record()

    def apply(self, cure: str) -> None:
        self.faults -= {fault for fault in self.faults if cure in CURES[fault]}
        self.fabric_starts += cure in ("restart fabric manager", "reset", *_BOOT)
        self.dcgm_starts += cure in ("reset", *_BOOT)
        self._record(cure)
        if cure == "restart slurmd":
            self._start_slurmd()

    def start_fabric_manager(self) -> None:
        """If it is down. It does not know the GPUs that have joined before."""
        if self.power == "up" and self.faults & {"fm-never-started", "fm-down"}:
            if "fm-never-started" not in self.faults:
                self.faults.add("fm-restarted")
            self.apply("restart fabric manager")

    def start_slurmd(self) -> None:
        """If it is down."""
        if self.power == "up" and "slurmd-down" in self.faults:
            self.apply("restart slurmd")

    def freeze(self) -> None:
        if self.power == "up":
            self._go("frozen")

    def cut_off(self, is_cut_off: bool) -> None:
        self.is_cut_off = is_cut_off
        self._record()

    def reboot(self) -> None:
        if "shutdown-hangs" in self.faults:
            self.freeze()
        elif self.power == "up":
            self._boot("reboot")

    def switch(self, *, on: bool) -> None:
        if not on:
            self._go("off")
        elif self.power == "off":
            self._boot("power cycle")

    def come_up(self, cure: str, booted: float) -> None:
        self.power, self.booted, self.boots = "up", booted, self.boots + 1
        self.apply(cure)
        self._start_slurmd()

    def replace_parts(self) -> None:
        self.parts += any(not CURES[fault] for fault in self.faults)
        self.faults.clear()
        self._boot("new part")

    def start(self, id: str, command: Command, seconds: float, result: Callable[[], tuple[int, str]]) -> None:
        """`result` takes effect at the command's end, if it gets that far."""
        self.commands[id] = command
        if command.is_exclusive and self.has_job:
            command.end = "job", 0, ""
            return
        self.trace.add("work", self.name, what=command.what, disruptive=command.is_disruptive)

        def finish() -> None:
            if not command.end:
                self.stop(command, "done", *result())

        def watch() -> None:
            if self.has_job or self.timeline.now > command.until:
                self.stop(command, "job" if self.has_job else "abandoned", 143)
            if not command.end:
                self.timeline.after(5, watch)

        self.timeline.after(seconds, finish)
        if command.is_watched:
            watch()

    def stop(self, command: Command, why: str, exit_code: int, output: str = "") -> None:
        if not command.end:
            command.end = why, exit_code, output
            self.trace.add("work ended", self.name, what=command.what, why=why, exit_code=exit_code)

    def _go(self, power: Power, cure: str = "") -> None:
        for command in self.commands.values():
            self.stop(command, "gone", 143)
        for process in self.processes:
            process.kill()
        self.power, self.commands, self.processes, self.asked_at = power, {}, [], 0
        self._switchings += 1
        self._record(cure)

    def _boot(self, cure: str) -> None:
        self._go("booting", cure)
        switchings = self._switchings

        def come_up() -> None:
            if switchings == self._switchings and "dead-board" not in self.faults:
                self.come_up("power cycle" if cure == "new part" else cure, self.timeline.now - BOOT_SECONDS / 4)

        self.timeline.after(self.boot_seconds, come_up)

    def _start_slurmd(self) -> None:
        """It counts the GPUs only as it starts, and tries to register until the controller answers."""
        self._slurmd_gpus = self.controller.conf.gpus - ("gpu-missing" in self.faults)
        if self.controller.is_up and (registration := self.registration()):
            self.controller.register(self.name, registration)
        elif self.power == "up" and "slurmd-down" not in self.faults:
            self.timeline.after(10, self._start_slurmd)

    def _record(self, cure: str = "") -> None:
        state = "cut off" if self.power == "up" and self.is_cut_off else self.power
        self.trace.add("machine", self.name, state=state, faults=sorted(self.faults), cure=cure)
