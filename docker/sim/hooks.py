"""smedic's hooks on a simulated node, which has its own clock and slurm.conf, no history and no controller's log."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Literal

from sim import outputs
from sim.access import SimBmcs, SimClock, SimRemote, SimSlurm
from sim.controller import SlurmJob
from sim.machine import SimMachine
from smedic import hook
from smedic.collect.examine import Examiner
from smedic.context import Context
from smedic.control import self_check, self_drain
from smedic.history.store import Store
from smedic.settings.schema import Settings, SlurmSettings
from smedic.slurm.client import SlurmError
from smedic.slurm.nodes import Node, parse_nodes

if TYPE_CHECKING:
    from sim.head import Head

Kind = Literal["prolog", "epilog", "healthcheck"]


class NodeClock(SimClock):
    def __init__(self, machine: SimMachine) -> None:
        super().__init__(machine.timeline)
        self.machine = machine

    def now(self) -> float:
        return self.timeline.now + outputs.clock_error(self.machine)


class NodeSlurm(SimSlurm):
    def end_of_log(self) -> None:
        return None

    def _run(self, program: str, *arguments: str, through: tuple[str, ...] = (), time_format: str = "standard") -> str:
        assert isinstance(self.clock, NodeClock)
        if self.clock.machine.is_cut_off:
            self.clock.sleep(self.settings.timeout)
            raise SlurmError(f"{program} failed: Unable to contact slurm controller (connect failure)")
        return super()._run(program, *arguments, through=through, time_format=time_format)


class Hooks:
    def __init__(self, head: "Head") -> None:
        self.head, self.timeline = head, head.timeline
        self._machines: dict[str, SimMachine] = {}
        """By run."""

    def run(self, kind: Kind, name: str, job: SlurmJob | None = None) -> None:
        """As slurmd does. `job` is the one that a prolog may fail, or that ends with its epilog."""
        head, machine = self.head, self.head.cluster.machines[name]
        controller = machine.controller
        if not machine.registration():
            return

        def check(_: Context) -> None:
            log = list[str]()
            fails = self_check.check_this_node(head.settings, log.append) and kind == "prolog"
            head.trace.add("hook", name, fails=fails, log=log)
            if fails and job and controller.is_up:
                controller.drain_for(name, "Prolog error")
                controller.end_job(job, "CANCELLED")

        process = head.start(kind, check, [name])
        self._machines[process.name] = machine
        machine.processes.append(process)
        process.at_exit.append(lambda: self._machines.pop(process.name))
        if job and kind == "epilog":
            process.at_exit.append(lambda: controller.end_job(job))
        self.timeline.after(hook.DEADLINE, process.kill)

    def replacements(self) -> Iterator[tuple[object, str, object]]:
        """What a hook makes for itself, or reads on its node."""
        wire = self.head.wire
        yield self_check, "os", SimpleNamespace(environ=SimpleNamespace(get=lambda _: self._here.name))
        yield self_check, "Clock", lambda: NodeClock(self._here)
        yield self_check, "Slurm", lambda settings, clock: NodeSlurm(settings, clock, wire)
        yield self_check, "Remote", lambda settings: SimRemote(settings, wire)
        yield self_check, "has_run_here", lambda seconds: self.timeline.now - self._here.asked_at < seconds
        yield self_check, "configured_node", self._configured
        yield self_drain, "Context", SimpleNamespace(of=self._context)
        yield self_drain, "Store", lambda: Store(self.head.folder.with_name(self._here.name))

    @property
    def _here(self) -> SimMachine:
        assert self.timeline.current
        return self._machines[self.timeline.current.name]

    def _configured(self, name: str, settings: SlurmSettings) -> Node:
        return parse_nodes(f"NodeName={name} State=UNKNOWN Gres=gpu:h100:{self._here.controller.conf.gpus}\n")[name]

    def _context(self, settings: Settings) -> Context:
        wire, clock = self.head.wire, NodeClock(self._here)
        slurm, remote, bmcs = NodeSlurm(settings.slurm, clock, wire), SimRemote(settings, wire), SimBmcs(settings, wire)
        return Context(settings, slurm, remote, bmcs, Examiner(slurm, remote, bmcs, clock), clock, "root")
