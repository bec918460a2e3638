"""The parts of smedic's `Context`, leading to the simulated cluster. Each call takes simulated time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from sim import detached, outputs
from sim.cleaner import SimCleaner
from sim.cluster import SimCluster
from sim.controller import Refused
from sim.machine import SimMachine
from sim.network import Salloc, Srun
from sim.slurm_commands import NotSimulated, SlurmCommands
from sim.timeline import START, Timeline
from smedic import api
from smedic.model.findings import TOOL_MISSING
from smedic.model.probes import PROBES, ClockReading, Output, Probe, Unavailable
from smedic.parsers.bmc import BmcEvent, Part, Sensor, Severity
from smedic.parsers.identity import Identity
from smedic.remote.bmc import Bmc, BmcError, PowerState
from smedic.remote.bmc.client import Bmcs
from smedic.remote.client import Deadlines, OnAnswer, Remote
from smedic.remote.detached import CommandState, DetachedCommand, Reply, read_reply
from smedic.remote.script import ScriptOutput
from smedic.remote.transport import Emit, Host, Problem, Task
from smedic.settings.schema import Settings, SlurmSettings, TransportName
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.processes import Cleaner, SlurmProcess
from smedic.util.clock import Clock

T = TypeVar("T")
SLURM_CALL, LOGIN = 0.02, 0.5

_PRINTERS: dict[Probe, Callable[[SimMachine], str]] = {
    PROBES[api.NvidiaSmi]: outputs.nvidia_smi,
    PROBES[api.Machine]: outputs.pci_bus,
    PROBES[api.FabricManager]: outputs.fabric_manager,
    PROBES[api.System]: outputs.system,
    PROBES[api.TimeSync]: outputs.time_sync,
    PROBES[api.KernelLog]: outputs.kernel_log,
    PROBES[api.Diagnostic]: lambda machine: outputs.diagnostic(machine, 1)[1],
    PROBES[Identity]: lambda machine: "uuid {}\nserial {}\n".format(*outputs.identity(machine.name)),
}


@dataclass
class Wire:
    """All that smedic changes passes here, so that a fault can strike just before or after a write.

    So does the read of a single node, on which a write depends.
    """

    cluster: SimCluster
    start: Callable[[str, Callable[[], None]], object]
    """Starts a run of that name."""
    traps: list[Callable[[str, str, bool], bool]] = field(default_factory=list)
    """Each gets the kind of write, its node, and whether it is done. It returns True once it has struck."""
    latency: float = SLURM_CALL

    def write(self, kind: str, node: str, action: Callable[[], T]) -> T:
        self.cluster.timeline.stop_if_killed()
        self._spring(kind, node, is_done=False)
        result = action()
        self._spring(kind, node, is_done=True)
        return result

    def _spring(self, kind: str, node: str, *, is_done: bool) -> None:
        self.traps = [trap for trap in self.traps if not trap(kind, node, is_done)]
        self.cluster.timeline.stop_if_killed()


class SimClock(Clock):
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline

    def now(self) -> float:
        return self.timeline.wall

    def uptime(self) -> float:
        return self.timeline.now - START + 86400

    def boot_id(self) -> str:
        return "head"

    def sleep(self, seconds: float) -> None:
        self.timeline.wait(seconds)


class SimSlurm(Slurm):
    """smedic's own client, down to the place where it would start a process."""

    recent_log = 500
    """A place in the simulated log is the number of a line."""

    def __init__(self, settings: SlurmSettings, clock: Clock, wire: Wire) -> None:
        self.settings, self.clock, self.environment, self.wire = settings, clock, {}, wire
        self.controller = wire.cluster.controller

    def within(self, seconds: float) -> Slurm:
        settings = self.settings.model_copy(update={"timeout": min(self.settings.timeout, seconds)})
        return type(self)(settings, self.clock, self.wire)

    def path_of(self, program: str) -> str:
        return program

    def cleaner(self) -> Cleaner:
        cleaner = SimCleaner(self.controller.timeline, self._run, lambda body: self.wire.start("cleaner", body))
        self._release_at_exit(cleaner)
        return cleaner

    @property
    def _sudo(self) -> tuple[str, ...]:
        return ()

    def _start(self, program: str, *arguments: str, has_input: bool = False) -> SlurmProcess:
        def start() -> SlurmProcess:
            process = {"salloc": Salloc, "srun": Srun}[program](self.wire.cluster, arguments)
            self._release_at_exit(process)
            return process

        return self.wire.write(program, "", start)

    def _release_at_exit(self, child: Cleaner | SlurmProcess) -> None:
        assert self.controller.timeline.current
        self.controller.timeline.current.at_exit.append(child.release)

    def end_of_log(self) -> int | None:
        return len(self.controller.log)

    def _read_log(self, place: int) -> str:
        return "".join(self.controller.log[place:])

    def _run(self, program: str, *arguments: str, through: tuple[str, ...] = (), time_format: str = "standard") -> str:
        controller, timeline = self.controller, self.controller.timeline
        timeline.wait(self.wire.latency)
        assert timeline.current
        commands = SlurmCommands(controller, timeline.current.name, time_format)

        def serve() -> str:
            try:
                return commands.run([program, *arguments])
            except Refused as error:
                raise SlurmError(f"{program} failed: {error}") from None

        def serve_late() -> None:
            try:
                serve()
            except SlurmError:
                controller.trace.add("late write refused")

        is_write = arguments[0] in ("update", "create", "delete")

        def call() -> str:
            while not controller.is_up:
                away = controller.back_at - timeline.now
                if away > (patience := min(self.settings.timeout, 10)):  # Slurm's MessageTimeout.
                    if is_write and controller.is_stalled:
                        timeline.after(away, serve_late)
                    timeline.wait(patience)
                    raise SlurmError(f"{program} failed: Socket timed out on send/recv operation")
                timeline.wait(away + SLURM_CALL)
            if "node" in arguments:
                controller.trace.add("read", "" if arguments[-1] == "node" else arguments[-1])
            return serve()

        if not is_write:
            is_of_one_node = arguments[-2:-1] == ("node",)
            return self.wire.write("read", arguments[-1], call) if is_of_one_node else call()
        node = arguments[1].removeprefix("nodename=") if arguments[1].startswith("nodename=") else ""
        return self.wire.write("slurm", node, call)


class SimAnswer(ScriptOutput):
    """A probe that is not simulated has no tool."""

    def __init__(self, deadlines: Deadlines, texts: Mapping[Probe, str | None], reading: ClockReading) -> None:
        super().__init__(deadlines)
        self.texts, self.reading = texts, reading

    def output(self, probe: Probe) -> Output | Unavailable:
        if probe not in self.texts:
            return Unavailable(TOOL_MISSING, f"{probe.name} is not installed")
        if (text := self.texts[probe]) is None:
            return Unavailable("timeout", f"{probe.name} did not finish")
        return Output(text, "", 0)


class SimRemote(Remote):
    def __init__(self, settings: Settings, wire: Wire) -> None:
        self.settings, self.wire, self.cluster, self.timeline = settings, wire, wire.cluster, wire.cluster.timeline

    def through(self, transport: TransportName | None) -> Remote:
        return self

    def run(self, tasks: Sequence[Task], emit: Emit, title: Callable[[str], str]) -> None:
        raise NotSimulated("a script of its own")

    def collect(
        self,
        wanted: Mapping[Host, Deadlines],
        done: OnAnswer,
        *,
        sudo: bool | None,
        inputs: Mapping[Host, str] | None = None,
    ) -> None:
        self.timeline.wait(LOGIN)
        delay, answers = 0.0, dict[str, ScriptOutput | Problem]()
        for host, deadlines in wanted.items():
            answers[host.name], seconds = self._probe(host.name, deadlines)
            delay = max(delay, seconds)
        self.timeline.wait(delay)
        for name, answer in answers.items():
            done(name, answer)

    def send(self, commands: Mapping[Host, DetachedCommand], *, sudo: bool | None) -> dict[str, Reply]:
        if not commands:
            return {}
        self.timeline.wait(LOGIN)
        replies = {host.name: self._order(self.cluster.machines[host.address], one) for host, one in commands.items()}
        if any(reply.state is CommandState.SILENT for reply in replies.values()):
            self.timeline.wait(self.settings.ssh.connect_timeout)
        return replies

    def _order(self, machine: SimMachine, command: DetachedCommand) -> Reply:
        if not machine.answers:
            return Reply(CommandState.SILENT, str(Problem.no_answer(self.settings.ssh.connect_timeout)))
        if command.verb != "start" or command.id in machine.commands:
            return read_reply(Output(detached.answer(machine, command)))
        return read_reply(Output(self.wire.write("command", machine.name, lambda: detached.answer(machine, command))))

    def _probe(self, name: str, deadlines: Deadlines) -> tuple[ScriptOutput | Problem, float]:
        """The answer, and how long it takes."""
        now, wall = self.timeline.now, self.timeline.wall
        if name == "localhost":
            chrony = {PROBES[api.TimeSync]: outputs.chrony(now, self.timeline.leap)}
            return SimAnswer(deadlines, chrony, ClockReading(wall, wall - 0.01, wall + 0.01)), 0
        machine, timeout = self.cluster.machines[name], self.settings.ssh.connect_timeout
        if not machine.answers:
            return Problem.no_answer(timeout), timeout
        if PROBES[api.Machine] in deadlines:
            self.cluster.trace.add("probe", name)
        hung = [probe for probe in deadlines if probe.is_gpu_tool and "driver-hang" in machine.faults]
        texts = {probe: _PRINTERS[probe](machine) for probe in deadlines if probe in _PRINTERS}
        reading = ClockReading(now + outputs.clock_error(machine), wall - 0.01, wall + 0.01)
        answer = SimAnswer(deadlines, texts | dict.fromkeys(hung), reading)
        answer.boot, answer.uptime = machine.boot_id, now - machine.booted
        return answer, max((deadlines[probe] for probe in hung), default=0)


class SimBmc(Bmc):
    DELAY, STALL = 1, 25
    """Seconds until it carries an order out. A stall is longer than `bmc.timeout`."""

    def __init__(self, name: str, wire: Wire) -> None:
        self.wire, self.machine, self.board = wire, wire.cluster.machines[name], wire.cluster.boards[name]

    def power(self) -> PowerState:
        self._answer()
        return PowerState.OFF if self.machine.power == "off" else PowerState.ON

    def turn(self, state: PowerState) -> None:
        self._answer()
        machine, timeline = self.machine, self.machine.timeline

        def order() -> None:
            machine.trace.add("power", machine.name, on=state is PowerState.ON)
            for delay in (self.STALL,) if self.board.stalls else (1, 4) if self.board.repeats else (self.DELAY,):
                timeline.after(delay, lambda: machine.switch(on=state is PowerState.ON))

        self.wire.write("power", machine.name, order)
        if self.board.stalls:
            timeline.wait(20)
            raise BmcError("no answer in 20 s")

    def identity(self) -> Identity:
        self._answer()
        return Identity.of(*outputs.identity(self.machine.name))

    def sensors(self) -> tuple[Sensor, ...]:
        self._answer()
        return (Sensor("Inlet", Part.HEAT, Severity.OK, "21 degrees C"),)

    def events(self) -> tuple[BmcEvent, ...]:
        """Its log has one error, from long before the simulation."""
        self._answer()
        if self.board.has_just_started:
            return ()
        text = "DIMM A1: Uncorrectable ECC"
        return (BmcEvent("1", START - 3e7, text, Part.MEMORY, Severity.CRITICAL),)

    def _answer(self) -> None:
        self.machine.timeline.stop_if_killed()
        if self.board.is_silent:
            self.machine.timeline.wait(20)
            raise BmcError("no answer in 20 s")


class SimBmcs(Bmcs):
    def __init__(self, settings: Settings, wire: Wire) -> None:
        super().__init__(settings, [])
        self.wire = wire

    def connect(self, name: str) -> Bmc:
        return SimBmc(name, self.wire)

    def ask(self, names: Iterable[str], question: Callable[[str, Bmc], T]) -> dict[str, T | BmcError]:
        """One after the other, since only the timeline may order threads."""
        answers: dict[str, T | BmcError] = {}
        for name in names:
            try:
                answers[name] = question(name, self.connect(name))
            except BmcError as error:
                answers[name] = error
        return answers
