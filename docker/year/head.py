"""The simulator's head node, with the further tools of a year's nodes, and Slurm's reads taking no time."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sim.access import SimAnswer, SimRemote, SimSlurm
from sim.head import Head
from sim.slurm_commands import SlurmCommands
from smedic import api
from smedic.collect.examine import Examiner
from smedic.context import Context
from smedic.control.manual import cases
from smedic.model.probes import PROBES
from smedic.notify import occasions
from smedic.remote.client import Deadlines
from smedic.remote.script import ScriptOutput
from smedic.remote.transport import Problem
from smedic.slurm.client import Slurm
from year.cluster import YearMachine

CHECKS = ("gpu", "ecc", "xid", "ib", "thermal", "system")
"""The default checks that can see these troubles, and the one that playbooks insist on."""
_COOLING = re.compile(r"<temperature>.*?</clocks_event_reasons>\n", re.DOTALL)


class YearSlurm(SimSlurm):
    def within(self, seconds: float) -> Slurm:
        return self

    def _run(self, program: str, *arguments: str, through: tuple[str, ...] = (), time_format: str = "standard") -> str:
        if program == "squeue" or "show" in arguments:
            return SlurmCommands(self.controller, "", time_format).run([program, *arguments])
        return super()._run(program, *arguments, through=through, time_format=time_format)


class YearRemote(SimRemote):
    def _probe(self, name: str, deadlines: Deadlines) -> tuple[ScriptOutput | Problem, float]:
        answer, seconds = super()._probe(name, deadlines)
        machine = self.cluster.machines.get(name)
        if isinstance(answer, SimAnswer) and isinstance(machine, YearMachine):
            texts = {**answer.texts, PROBES[api.KernelLog]: _dmesg(machine), PROBES[api.Ports]: _ports(machine)}
            if report := texts.get(PROBES[api.NvidiaSmi]):
                texts[PROBES[api.NvidiaSmi]] = _COOLING.sub(_load(machine), report)
            answer.texts = texts
        return answer, seconds


class YearHead(Head):
    def context(self) -> Context:
        context = super().context()
        slurm, remote = self.access(context)
        return replace(context, slurm=slurm, remote=remote, examiner=Examiner(slurm, remote, context.bmcs, slurm.clock))

    def access(self, context: Context) -> tuple[YearSlurm, YearRemote]:
        return YearSlurm(self.settings.slurm, context.clock, self.wire), YearRemote(self.settings, self.wire)

    def acknowledge(self, names: Sequence[str]) -> None:
        """`smedic note NODES TEXT --ack`"""

        def note(context: Context) -> None:
            noted = cases.note(names, "seen", None, context, ack=True)
            occasions.after_acknowledging(context, [case.node for case in noted])

        self.start("note", note, names)


def _boot(machine: YearMachine) -> str:
    return f"boot {machine.timeline.now - machine.booted:.2f} {machine.boot_id}\n"


def _dmesg(machine: YearMachine) -> str:
    lines = (f"[{at:.6f}] NVRM: Xid (PCI:0000:2a:00): {xid}, pid=4711, name=python\n" for at, xid in machine.log)
    return _boot(machine) + "".join(lines)


def _ports(machine: YearMachine) -> str:
    states = ("4: ACTIVE", "1: DOWN" if machine.sign == "port-down" else "4: ACTIVE")
    files = ({"state": state, "rate": "400 Gb/sec (4X NDR)", "link_layer": "InfiniBand"} for state in states)
    lines = (f"mlx5_{n}/ports/1/{name}:{text}\n" for n, port in enumerate(files) for name, text in port.items())
    return _boot(machine) + "".join(lines)


def _load(machine: YearMachine) -> str:
    """Its load and its cooling. A GPU of a hung job polls: it is busy at low power."""
    busy, memory, watts = (100, 0, 120) if machine.has_hung_job else (100, 40, 600) if machine.has_job else (0, 0, 70)
    degrees, slowdown = (90, "Active") if machine.sign == "overheats" else (60, "Not Active")
    reason = "clocks_event_reason_hw_thermal_slowdown"
    return (
        f"<utilization><gpu_util>{busy} %</gpu_util><memory_util>{memory} %</memory_util></utilization>\n"
        f"<gpu_power_readings><power_draw>{watts} W</power_draw>"
        "<default_power_limit>700 W</default_power_limit></gpu_power_readings>\n"
        f"<temperature><gpu_temp>{degrees} C</gpu_temp></temperature>\n"
        f"<clocks_event_reasons><{reason}>{slowdown}</{reason}></clocks_event_reasons>\n"
    )
