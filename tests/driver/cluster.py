"""Sweeps of the simulated cluster, with findings that a test states. All else is real, the SQLite files too."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

from driver.bmc import BmcDriver
from driver.slurm import SlurmDriver
from driver.timing import OwnTimeline, RoundClock
from judging import brief
from made_up import HEALTHY, NO_ANSWER
from printed import healthy
from sim.access import SimBmcs, SimRemote, Wire
from sim.cluster import SimCluster
from sim.controller import Refused, SlurmConf
from smedic.collect.catalogue.selection import Selection
from smedic.collect.examine import Examination, Examiner
from smedic.context import Context
from smedic.control.manual import holds as manual
from smedic.control.manual.cases import accept
from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.history.store import state_folder
from smedic.model.probes import PROBES, Output, Unavailable
from smedic.model.records import Observation
from smedic.remote.bmc.client import Bmcs
from smedic.remote.transport import Host
from smedic.settings.schema import Settings
from smedic.sweep import Mode, Sweep, sweep

CRON = Mode(apply=True, quiet=True)
CHECKS = ("gpu", "ecc", "fabric", "clock", "dcgm")


def seen(*findings, **more):
    """These findings, and a pass of every other check."""
    silent = any(finding.check == "ssh" for finding in findings)
    others = [] if silent else [check for check in CHECKS if all(finding.check != check for finding in findings)]
    return Observation((*findings, *(replace(HEALTHY, check=check) for check in others)), **more)


class RemoteDriver(SimRemote):
    """The answers come from the driver's methods."""

    def __init__(self, fake):
        super().__init__(fake.settings, fake.wire)
        self.collect, self.send = fake.collect, fake.send


class BmcsDriver(SimBmcs):
    """It asks in smedic's own threads."""

    ask = Bmcs.ask

    def __init__(self, fake):
        super().__init__(fake.settings, fake.wire)
        self.connect = fake.bmcs.__getitem__


class ClusterDriver:
    """A node goes down and finishes a boot only when the test says so, and a call to Slurm takes no time."""

    def __init__(self, size=8):
        self.timeline = OwnTimeline()
        conf = SlurmConf(slurmd_timeout=0, gpus=8, leaf_size=4, has_spine=True)
        self.cluster = SimCluster(size, conf, self.timeline)
        for machine in self.cluster.machines.values():
            machine.boot_seconds = math.inf
        self.wire, self.clock = Wire(self.cluster, self.timeline.run_child, latency=0), RoundClock(self.timeline)
        self.slurm = SlurmDriver(self.clock, self.wire)
        self.bmcs = {name: BmcDriver(name, self.wire) for name in self.cluster.names}
        self.folder = state_folder()
        self.configure()
        self.faults = {}
        """An observation by node. The others are healthy."""

    @property
    def now(self):
        return self.timeline.now

    @now.setter
    def now(self, at):
        self.timeline.advance(at - self.now)

    @property
    def leap(self):
        """It moves the wall clock alone."""
        return self.timeline.leap

    @leap.setter
    def leap(self, seconds):
        self.timeline.leap = seconds

    @property
    def context(self):
        return Context(self.settings, self.slurm, RemoteDriver(self), BmcsDriver(self), self, self.clock, "alice")

    def collect(self, wanted, done, *, sudo, inputs=None):
        raise AssertionError("only a ProbedCluster answers probes")

    def send(self, commands, *, sudo):
        assert not commands, "only a RunnerDriver answers commands"
        return {}

    def configure(self, **settings):
        self.settings = Settings.model_validate({"hooks": {"in_use": False}} | settings)

    def set(self, names, *findings, **more):
        self.faults |= dict.fromkeys(names.split(), seen(*findings, **more))

    def go_down(self, names):
        """They stop answering, and Slurm gives them up."""
        for name in names.split():
            self.cluster.machines[name].cut_off(True)
            self.cluster.controller.ping(name)
            self.cluster.controller.give_up(name)
        self.set(names, NO_ANSWER)

    def come_back(self, names):
        """They answer again, and an admin resumes those that Slurm does not take back."""
        for name in names.split():
            self.cluster.machines[name].cut_off(False)
            self.cluster.controller.ping(name)
            with suppress(Refused):
                self.cluster.controller.update(name, "resume", "", "admin")
                self.cluster.controller.ping(name)
        self.set(names)

    def start(self, mode=CRON, only=None):
        """Collect now. What it returns finishes the sweep."""
        self.now += 1
        started, before = self.clock.now(), self.slurm.cluster()
        examination = Examination({name: self.faults.get(name) or seen() for name in only or before.nodes}, ())

        def finish():
            self.now += 1
            self.report, self.news = Sweep(
                self.context, examination, before, started, Selection(self.settings), mode
            ).conclude()
            return {node.name: node for node in self.report.nodes}

        return finish

    def sweep(self, times=1, mode=CRON, only=None):
        """Five minutes apart."""
        for _ in range(times):
            self.now += 298
            results = self.start(mode, only)()
        return results

    def resume(self, *, force=False):
        """Whether `smedic resume gpu01` did it."""
        self.now += 10
        cluster = self.slurm.cluster()
        self.report = manual.resume([cluster.nodes["gpu01"]], cluster, self.context, force=force, progress=lambda: None)
        return "gpu01" not in self.slurm.holds

    def examine(self, hosts, *others, **options):
        return Examination({host.name: self.faults.get(host.name) or seen() for host in hosts}, ())

    def case(self, name="gpu01"):
        return self.transaction().record(name).case

    def events(self, *nodes):
        events = database.events(self.folder, nodes=nodes or None)
        return [" ".join(filter(None, [e.kind, e.label, e.who])) for e in events]

    def transaction(self):
        return Transaction.read(self.context, self.slurm.cluster())


class ProbedCluster(ClusterDriver):
    """It is real from the nodes' output on, so that checks meet their own samples. Tests are about gpu01."""

    def __init__(self, size=8):
        super().__init__(size)
        self.booted, self.seconds = 0, Counter()
        """When the nodes booted, and how long each probe takes."""
        self.outputs = {name: healthy.outputs() for name in self.slurm.nodes}
        """By node and type of fact: the text, or a function that gives it when the probe runs."""

    def watch(self, check, **settings):
        self.configure(default_checks=[check], checks={check: settings})

    def examine(self, *arguments, **options):
        return Examiner(self.slurm, RemoteDriver(self), BmcsDriver(self), self.clock).examine(*arguments, **options)

    def collect(self, wanted, done, *, sudo, inputs=None):
        for host, deadlines in wanted.items():
            texts = {PROBES[kind]: text for kind, text in self.outputs[host.name].items() if PROBES[kind] in deadlines}
            outputs = {probe: Output(text() if callable(text) else text, "", 0) for probe, text in texts.items()}
            late = {p: Unavailable("timeout", "too slow") for p, limit in deadlines.items() if limit < self.seconds[p]}
            uptime = self.now - self.booted
            answer = SimpleNamespace(deadlines=deadlines, reading=None, boot=None, uptime=uptime)
            answer.output = (outputs | late).__getitem__
            done(host.name, answer)

    def accept(self):
        """What `smedic accept gpu01` says of it."""
        self.now += 10
        cluster = self.slurm.cluster()
        self.report = accept([cluster.nodes["gpu01"]], cluster, self.context, lambda: None)
        return self.report.nodes[0].remark

    def look(self, outputs=None, after=300, only=None, mode=CRON):
        """Sweep, with these outputs changed. What it finds on gpu01, in brief."""
        self.outputs["gpu01"] |= outputs or {}
        self.now += after
        cluster = self.slurm.cluster()
        hosts = [Host(name, name) for name in only or cluster.nodes]
        self.report, _ = sweep(self.context, hosts, cluster, Selection(self.settings), mode, lambda: None)
        return brief(self.report.nodes[0].findings)
