"""Sweeps of a made-up cluster, under a made-up clock. All from the findings on is real, the SQLite files included."""

import time
from dataclasses import replace

from made_up import HEALTHY, NOW, node
from smedic.examine import Examination
from smedic.history import database
from smedic.history.journal import Journal
from smedic.history.records import Observation
from smedic.history.store import state_folder
from smedic.settings.schema import Settings
from smedic.settings.selection import Selection
from smedic.slurm.cluster import Cluster
from smedic.slurm.jobs import Share
from smedic.slurm.nodes import Reason
from smedic.sweep import Mode, conclude

CRON = Mode(apply=True, quiet=True)
CHECKS = ("gpu", "ecc", "fabric", "clock", "dcgm")


class Killed(BaseException):
    """Like SIGKILL, it lets nothing of smedic's run on."""


class MadeUpSlurm:
    def __init__(self, size):
        self.nodes = {f"gpu{n:02}": node(f"gpu{n:02}") for n in range(1, size + 1)}
        self.jobs, self.shares, self.maintenance, self.writes = (), {}, {}, []
        self.before_write = self.after_write = lambda name: None

    def cluster(self):
        return Cluster(dict(self.nodes), self.jobs, dict(self.maintenance))

    def node(self, name):
        return self.nodes[name]

    def switches(self):
        return {name: f"leaf{1 + n // 4}" for n, name in enumerate(self.nodes)}

    def gpus_of(self, job):
        return self.shares.get(job.id) or dict.fromkeys(job.nodes, Share(8))

    def hold(self, name, reason, by="alice"):
        """By hand. With no reason, it lifts the hold."""
        flags = self.nodes[name].flags - {"DRAIN"} | ({"DRAIN"} if reason else set())
        stamped = Reason(reason, by, int(time.time())) if reason else None
        self.nodes[name] = replace(self.nodes[name], flags=flags, reason=stamped)

    def drain(self, name, reason):
        self.before_write(name)
        self.hold(name, reason, "root")
        self.writes.append(("drain" if reason else "resume", name))
        self.after_write(name)

    def resume(self, name):
        self.drain(name, None)

    @property
    def holds(self):
        return {name: node.reason.text for name, node in self.nodes.items() if node.reason}


def seen(*findings, **more):
    """These findings, and a pass of every other check."""
    silent = any(finding.check == "ssh" for finding in findings)
    others = [] if silent else [check for check in CHECKS if all(finding.check != check for finding in findings)]
    return Observation((*findings, *(replace(HEALTHY, check=check) for check in others)), **more)


class Night:
    def __init__(self, monkeypatch, size=8):
        self.now = float(NOW)
        monkeypatch.setattr(time, "time", lambda: self.now)
        self.slurm = MadeUpSlurm(size)
        for module in ("manual", "overrule"):
            monkeypatch.setattr(f"smedic.{module}.Slurm", lambda settings: self.slurm)
        monkeypatch.setattr("smedic.manual.person", lambda: "alice")
        monkeypatch.setattr("smedic.overrule.person", lambda: "alice")
        monkeypatch.setattr("smedic.oncall.hung.as_root", str)
        self.folder = state_folder()
        self.configure()
        self.faults = {}
        """An observation by node. The others are healthy."""

    def configure(self, **settings):
        self.settings = Settings.model_validate({"hooks": {"in_use": False}} | settings)

    def set(self, names, *findings, **more):
        self.faults |= dict.fromkeys(names.split(), seen(*findings, **more))

    def start(self, mode=CRON, only=None):
        """Collect now. What it returns finishes the sweep."""
        self.now += 1
        started, before = self.now, self.slurm.cluster()
        examination = Examination({name: self.faults.get(name) or seen() for name in only or before.nodes}, ())

        def finish():
            self.now += 1
            self.report, self.news = conclude(examination, before, started, self.slurm, Selection(self.settings), mode)
            return {node.name: node for node in self.report.nodes}

        return finish

    def sweep(self, times=1, mode=CRON, only=None):
        """Five minutes apart."""
        for _ in range(times):
            self.now += 298
            results = self.start(mode, only)()
        return results

    def events(self, *nodes):
        events = database.events(self.folder, nodes=nodes or None)
        return [" ".join(filter(None, [e.kind, e.check and f"{e.check}/{e.code}", e.who])) for e in events]

    def journal(self):
        return Journal.read(self.settings, self.slurm.cluster())
