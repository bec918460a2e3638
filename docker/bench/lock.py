"""The share of the time for which `remediate` holds the lock, with 1,000 nodes and 20 repairs. It needs no test bed.

The engine, the history and the parsing of Slurm's output are real, and take their real time. Waits are skipped, and so
is the time that is assumed for Slurm and for SSH.
"""

import gc
import math
import os
import random
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

from bench import busy_slurm, history
from smedic.collect.examine import Examination
from smedic.commands.repairs import drive
from smedic.context import Context
from smedic.history.clerk import Clerk
from smedic.history.repairs import Stage
from smedic.model.probes import Output
from smedic.notify.repairs import OnCallReporter
from smedic.remote.detached import CommandState, DetachedCommand, Reply
from smedic.remote.transport import Host
from smedic.repair import runs
from smedic.repair.language.library import Library
from smedic.settings.schema import Settings
from smedic.slurm.client import Slurm
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.clock import Clock

NODES, REPAIRS = 1000, 20
CALL, LISTING, LOGIN, CHECKS = 0.01, 0.05, 0.2, 5
"""Seconds for a command of Slurm's, for one that lists all nodes or jobs, for a call by SSH, and for the checks."""
COMMAND = 30, 120
"""The least and the most seconds for a reset or a load test."""
PLAYBOOK = "summary: Reset and test.\nanswers: reset\nsteps: [drain, wait, reset, check, {run: load-test}, resume]"
REASON = "smedic: ecc/uncorrectable (reset): GPU 2 has 3 double-bit errors"


class SkippingClock(Clock):
    skipped = 0.0

    def now(self) -> float:
        return super().now() + self.skipped

    def uptime(self) -> float:
        return super().uptime() + self.skipped

    def sleep(self, seconds: float) -> None:
        self.skipped += seconds


class MadeUpSlurm(Slurm):
    """The busy cluster, with drains and reservations."""

    def __init__(self, settings: Settings, clock: Clock, folder: Path) -> None:
        super().__init__(settings.slurm, clock)
        self.folder, self.reserved = folder, dict[str, str]()
        self.plain = dict(zip(busy_slurm.names(NODES), (folder / "node").read_text().split("\n\n"), strict=False))
        self.shown = dict(self.plain)

    def _run(self, program: str, *arguments: str, **_: Any) -> str:
        last, keys = arguments[-1], dict(word.split("=", 1) for word in arguments if "=" in word)
        self.clock.sleep(LISTING if program == "squeue" or last == "node" else CALL)
        if program == "squeue" or last == "config":
            return (self.folder / ("running" if program == "squeue" else last)).read_text()
        if "show" in arguments:
            records = {"node": self.shown.values(), "reservation": self.reserved.values()}
            return "".join(f"{record}\n\n" for record in (records[last] if last in records else [self.shown[last]]))
        if name := keys.get("nodename"):
            self.shown[name] = self.plain[name]
            if reason := keys.get("reason"):
                self.shown[name] = busy_slurm.drained(self.plain[name], reason, self.clock.now())
        elif "delete" in arguments:
            del self.reserved[keys["reservationname"]]
        else:
            name, now = keys["reservationname"], self.clock.now()
            end = now + int(keys["endtime"].removeprefix("now+"))
            times = f"StartTime={busy_slurm.date(now)} EndTime={busy_slurm.date(end)}"
            self.reserved[name] = f"ReservationName={name} {times}\n   Nodes={name.partition('-')[2]} State=ACTIVE"
        return ""


class MadeUpNodes:
    """Each command succeeds after a while, and all checks pass."""

    def __init__(self, clock: Clock) -> None:
        self.clock, self.dice, self.ends = clock, random.Random(1), dict[str, float]()

    def through(self, transport: str) -> "MadeUpNodes":
        return self

    def send(self, commands: Mapping[Host, DetachedCommand], *, sudo: bool | None) -> dict[str, Reply]:
        self.clock.sleep(LOGIN if commands else 0)
        return {host.name: self._reply(command) for host, command in commands.items()}

    def _reply(self, command: DetachedCommand) -> Reply:
        if command.verb != "start":
            return Reply(CommandState.BOOT, history.BOOT)
        if command.id not in self.ends:
            self.ends[command.id] = self.clock.now() + self.dice.uniform(*COMMAND)
        if self.clock.now() < self.ends[command.id]:
            return Reply(CommandState.RUNNING)
        return Reply(CommandState.DONE, output=Output("", exit_code=0))

    def examine(self, hosts: Sequence[Host], *_: object, **__: object) -> Examination:
        self.clock.sleep(CHECKS)
        return Examination({host.name: history.healthy(self.clock.now(), 9000) for host in hosts}, ())


def main(folder: Path) -> None:
    busy_slurm.install(folder, NODES)
    (folder / "gpu-reset.yaml").write_text(PLAYBOOK)
    os.environ["SMEDIC_STATE_DIR"] = str(folder / "state")
    clock, names = SkippingClock(), busy_slurm.names(NODES)
    with mock.patch.object(history, "BOOT", clock.boot_id()):
        history.sweep(Cluster({name: Node(name, gpus=8) for name in names}), clock.now(), clock.uptime())
    settings = Settings.model_validate({"playbooks": {"dir": folder, "unattended": "gpu-reset"}})
    slurm, nodes = MadeUpSlurm(settings, clock, folder), MadeUpNodes(clock)
    context = replace(Context.of(settings), slurm=slurm, remote=nodes, examiner=nodes, clock=clock)  # type: ignore[arg-type]
    for name in [node.name for node in slurm.cluster().nodes.values() if not node.is_allocated][:REPAIRS]:
        slurm.drain(name, REASON)

    holds, lock, unlock, taken = list[float](), Clerk.lock, Clerk.unlock, math.nan

    def timed_lock(clerk: Clerk) -> str | None:
        nonlocal taken
        taken = clock.uptime()
        return lock(clerk)

    def timed_unlock(clerk: Clerk) -> None:
        nonlocal taken
        unlock(clerk)
        if not math.isnan(taken):
            holds.append(clock.uptime() - taken)
        taken = math.nan

    began, cpu = clock.uptime(), time.process_time()
    with mock.patch.multiple(Clerk, lock=timed_lock, unlock=timed_unlock):
        admitted = runs.admit(context, OnCallReporter(), Library.load(settings), names)
        ended, _ = drive(admitted, context, unattended=True, stay=False, quiet=True)
    seconds, cpu = clock.uptime() - began, time.process_time() - cpu
    if [entry.stage for entry in ended] != [Stage.DONE] * REPAIRS or slurm.reserved:
        raise SystemExit(f"The repairs did not do their work: {ended}")
    print(f"{REPAIRS} repairs on {NODES:,} nodes took {seconds:.0f} s, and {cpu:.0f} s of CPU.", end=" ")
    print(f"They held the lock {len(holds)} times, for at most {max(holds):.1f} s,", end=" ")
    print(f"and for {sum(holds) / seconds:.1%} of the time (at most 10%).")


if __name__ == "__main__":
    gc.set_threshold(200_000)  # As smedic's entry point does.
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
