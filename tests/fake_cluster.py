"""Sweeps of a made-up cluster, under a made-up clock. All from the findings on is real, the SQLite files included."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

from judging import brief
from made_up import HEALTHY, NO_ANSWER, NOW, node
from printed import healthy
from smedic.collect.catalogue.selection import Selection
from smedic.collect.examine import Examination, Examiner
from smedic.context import Context
from smedic.control.act import SETTLE
from smedic.control.manual import holds as manual
from smedic.control.manual.cases import accept
from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.history.store import state_folder
from smedic.model.probes import PROBES, Output, Unavailable
from smedic.model.records import Observation
from smedic.remote.bmc.client import Bmcs
from smedic.remote.client import Remote
from smedic.remote.transport import Host
from smedic.settings.schema import Settings
from smedic.slurm.client import SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.jobs import Share
from smedic.slurm.nodes import Reason, Update
from smedic.slurm.power_saving import PowerSaving
from smedic.slurm.reservations import Reservation
from smedic.slurm.topology import SwitchTopology
from smedic.sweep import Mode, Sweep, sweep

CRON = Mode(apply=True, quiet=True)
CHECKS = ("gpu", "ecc", "fabric", "clock", "dcgm")


class Killed(BaseException):
    """Like SIGKILL, it lets nothing of smedic's run on."""


class FakeSlurm:
    def __init__(self, size, clock):
        self.clock = clock
        self.nodes = {f"gpu{n:02}": node(f"gpu{n:02}") for n in range(1, size + 1)}
        self.jobs, self.shares, self.maintenance, self.writes = (), {}, {}, []
        self.pending, self.reserved = [], []
        self.guards, self.log, self.runs = {}, [], []
        self.power = PowerSaving()
        self.before_write = self.after_write = lambda name: None

    def cluster(self):
        return Cluster(
            dict(self.nodes), self.jobs, dict(self.maintenance), self.clock.now(), dict(self.guards), self.power
        )

    def node(self, name):
        return self.nodes[name]

    def topology(self):
        return SwitchTopology(leaves={name: f"leaf{1 + n // 4}" for n, name in enumerate(self.nodes)})

    def queue(self):
        return self.pending

    def reservations(self):
        return [*self.reserved, *self.guards.values()]

    def recent_runs(self):
        return self.runs

    def runs_on(self, nodes, start, end):
        return []

    def gpus_of(self, job):
        return self.shares.get(job.id) or dict.fromkeys(job.nodes, Share(8))

    def within(self, seconds):
        return self

    def hold(self, name, reason, by="alice"):
        """By hand. With no reason, it lifts the hold."""
        flags = self.nodes[name].flags - {"DRAIN"} | ({"DRAIN"} if reason else set())
        stamped = Reason(reason, by, int(self.clock.now())) if reason else None
        self.nodes[name] = replace(self.nodes[name], flags=flags, reason=stamped)
        self.log.append((name, Update("DRAINED" if reason else "IDLE", reason)))

    def drain(self, name, reason):
        self.before_write(name)
        self.hold(name, reason, "root")
        self.writes.append(("drain" if reason else "resume", name))
        self.after_write(name)

    def resume(self, name):
        self.drain(name, None)

    undrain = resume

    def end_of_log(self):
        return len(self.log)

    def updates_since(self, place, name):
        return [update for its, update in self.log[place:] if its == name]

    def accounted_since(self, at, name):
        return []

    def create_guard(self, name, seconds):
        self.guards[name] = Reservation(f"smedic-{name}", self.clock.now(), self.clock.now() + seconds, (name,), True)

    extend_guard = create_guard

    def delete_guard(self, name):
        del self.guards[name]

    def power_saving(self):
        return self.power

    def update_exclusions(self, operator, entries):
        old = self.power.excluded_nodes
        if operator != "=" and self.power.has_counts:
            raise SlurmError("scontrol failed: Invalid node name specified")
        new = {"=": entries, "+=": [*old, *entries], "-=": [one for one in old if one not in entries]}[operator]
        self.power = replace(self.power, excluded_nodes=tuple(new))

    def boot(self, name):
        self.nodes[name] = replace(self.nodes[name], booted=self.clock.now())

    @property
    def holds(self):
        return {name: node.reason.text for name, node in self.nodes.items() if node.reason}


def seen(*findings, **more):
    """These findings, and a pass of every other check."""
    silent = any(finding.check == "ssh" for finding in findings)
    others = [] if silent else [check for check in CHECKS if all(finding.check != check for finding in findings)]
    return Observation((*findings, *(replace(HEALTHY, check=check) for check in others)), **more)


class FakeClock:
    def __init__(self, fake):
        self.fake = fake

    def now(self):
        return self.fake.now + self.fake.leap

    def uptime(self):
        return self.fake.now - NOW

    def boot_id(self):
        return "head"

    def sleep(self, seconds):
        """A second's wait for Slurm's stamps takes no time, so that tests can count in round numbers."""
        if seconds != SETTLE:
            self.fake.now += seconds


class FakeRemote(Remote):
    """It has no transport, so that no test can reach a host. The answers come from the cluster's methods."""

    def __init__(self, fake):
        self.settings, self.collect, self.send = fake.settings, fake.collect, fake.send

    def through(self, transport):
        return self

    def run(self, tasks, emit, title):
        raise AssertionError("a unit test has tried to run a script on a host")


class FakeBmcs(Bmcs):
    """It connects to nothing but the cluster's `bmcs`."""

    def __init__(self, fake):
        super().__init__(fake.settings, [])
        self.connect = fake.bmcs.__getitem__


class FakeCluster:
    def __init__(self, size=8):
        self.now, self.leap = float(NOW), 0
        """`leap` moves the wall clock alone."""
        self.clock = FakeClock(self)
        self.slurm = FakeSlurm(size, self.clock)
        self.folder = state_folder()
        self.configure()
        self.bmcs = {}
        self.faults = {}
        """An observation by node. The others are healthy."""

    @property
    def context(self):
        return Context(self.settings, self.slurm, FakeRemote(self), FakeBmcs(self), self, self.clock, "alice")

    def collect(self, wanted, done, *, sudo, inputs=None):
        raise AssertionError("only a ProbedCluster answers probes")

    def send(self, commands, *, sudo):
        assert not commands, "only a FakeRunner answers commands"
        return {}

    def configure(self, **settings):
        self.settings = Settings.model_validate({"hooks": {"in_use": False}} | settings)

    def set(self, names, *findings, **more):
        self.faults |= dict.fromkeys(names.split(), seen(*findings, **more))

    def go_down(self, names):
        """They stop answering, and Slurm gives them up."""
        down = {"state": "DOWN", "flags": frozenset(["NOT_RESPONDING"])}
        for name in names.split():
            reason = Reason("Not responding", "slurm", self.now)
            self.slurm.nodes[name] = replace(self.slurm.nodes[name], reason=reason, **down)
        self.set(names, NO_ANSWER)

    def come_back(self, names):
        for name in names.split():
            self.slurm.nodes[name] = replace(self.slurm.nodes[name], state="IDLE", flags=frozenset(), reason=None)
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


class ProbedCluster(FakeCluster):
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
        return Examiner(self.slurm, FakeRemote(self), FakeBmcs(self), self.clock).examine(*arguments, **options)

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
