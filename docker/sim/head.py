"""The head node: smedic's commands as runs in the timeline, with a real history in a folder of its own.

What smedic reaches without its `Context` is replaced for as long as the head is open: random ids, the host's name and
time zone, the wait for the history's lock, and the threads and requests of notifications.
"""

import os
import secrets
import shutil
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from itertools import count
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from sim.access import SimBmcs, SimClock, SimRemote, SimSlurm, Wire
from sim.cluster import SimCluster
from sim.hooks import Hooks
from sim.timeline import Killed, Process
from smedic import sweep as sweeping
from smedic.collect.catalogue.selection import Selection
from smedic.collect.examine import Examiner
from smedic.context import Context
from smedic.control.manual import holds
from smedic.history import clerk, database, documents, gap_marker
from smedic.history.repairs import Stage
from smedic.nettest.run import Nettest, Stopped
from smedic.notify import delivery, destinations, occasions
from smedic.notify.repairs import OnCallReporter
from smedic.policy.diag import DiagOptions
from smedic.policy.nettest import NettestOptions
from smedic.remote.targets import Targets
from smedic.remote.targets.select import select_for_sweep
from smedic.repair import runs
from smedic.repair.advance import Playbooks
from smedic.repair.diag import Diag
from smedic.repair.language.library import Library
from smedic.repair.runner import Interrupt, Runner
from smedic.settings.schema import Settings
from smedic.util.errors import SmedicError

UNATTENDED = (
    *("gpu-reset", "reboot", "replace", "fabric-manager", "clock", "power-cycle"),
    *("kill-failed", "rebooted", "registration", "slurmd", "slurm-hold"),
)
SETTINGS: dict[str, Any] = {
    "default_checks": ["gpu", "ecc", "fabric", "clock", "system"],
    "hooks": {"in_use": False},
    "playbooks": {"unattended": UNATTENDED},
    "bmc": {"protocol": "ipmi", "address": "{node}-bmc", "user": "admin", "password_file": "/nowhere"},
    "notify": {"urls": "info pagerduty+http://key@127.0.0.1:1", "deadline": 3600},
}
"""All else is at its default. Nothing is sent to that address."""
MEMORY = Path("/dev/shm")


class Head:
    def __init__(self, cluster: SimCluster, settings: Settings, folder: Path) -> None:
        self.cluster, self.settings, self.folder = cluster, settings, folder
        self.timeline, self.trace, self.wire = cluster.timeline, cluster.trace, Wire(cluster, self._start_child)
        self.hooks = Hooks(self)
        self.interrupts: dict[str, Interrupt] = {}
        """Of the runs that catch SIGTERM, by name."""
        self.is_disk_full = False
        self._numbers = count(1)
        self._locker: tuple[Process, clerk.Clerk] | None = None

    @classmethod
    @contextmanager
    def open(cls, cluster: SimCluster, seed: int, **settings: Any) -> Iterator["Head"]:
        with ExitStack() as stack:
            top = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None)))
            head = cls(cluster, Settings.model_validate(SETTINGS | settings), top / "state")
            stack.callback(time.tzset)
            stack.enter_context(patch.dict(os.environ, SMEDIC_STATE_DIR=str(head.folder), TZ="UTC"))
            time.tzset()
            stack.enter_context(redirect_stdout(sys.stdout))  # Runs that take turns restore it in any order.
            for owner, name, value in head._replacements(top, Random(seed)):
                stack.enter_context(patch.object(owner, name, value))
            stack.callback(cluster.timeline.end)
            yield head

    def context(self) -> Context:
        settings, clock = self.settings, SimClock(self.timeline)
        slurm, remote = SimSlurm(settings.slurm, clock, self.wire), SimRemote(settings, self.wire)
        bmcs = SimBmcs(settings, self.wire)
        return Context(settings, slurm, remote, bmcs, Examiner(slurm, remote, bmcs, clock), clock, "alice")

    def sweep(self) -> None:
        """`smedic sweep --apply --quiet`"""

        def sweep(context: Context) -> None:
            try:
                hosts, cluster = select_for_sweep(Targets(), context)
                mode = sweeping.Mode(apply=True, quiet=True)
                sweeping.sweep(context, hosts, cluster, Selection(context.settings), mode, lambda: None)
            except SmedicError as error:
                occasions.page_for_sweep(context, "", "sweeps cannot run", str(error))
                raise

        self.start("sweep", sweep)

    def remediate(self) -> None:
        """`smedic remediate --apply --quiet`"""

        def remediate(context: Context) -> None:
            library, nodes = Library.load(context.settings), [*context.slurm.cluster().nodes]
            entries = runs.admit(context, OnCallReporter(), library, nodes)
            begun = (one for one in entries if not (one.is_new and one.stage is Stage.APPROVAL))
            if names := [one.node for one in begun if one.stage.is_open]:
                interrupt = self._interrupt()
                Runner(context, Playbooks(context, OnCallReporter()), names, interrupt, stay=False).complete(_ignore)

        self.start("remediate", remediate)

    def diag(self, names: Sequence[str]) -> None:
        """`smedic diag NODES --level 2`"""
        options = DiagOptions(2, "alice")
        self.start("diag", lambda one: Diag(one, names, options, self._interrupt()).complete(_ignore), names)

    def nettest(self, names: Sequence[str], *, wait: bool = False, force: bool = False) -> Process:
        """`smedic nettest NODES`"""

        def nettest(context: Context) -> None:
            interrupt = self._interrupt()

            def watch() -> None:
                if interrupt.happened:
                    raise Stopped("smedic was interrupted")

            self.trace.add("test options", force=force)
            for result in Nettest(context, names, NettestOptions("alice", wait, force)).complete(watch).nodes:
                self.trace.add("verdict", result.name, status=str(result.status))

        return self.start("nettest", nettest, names)

    def force_resume(self, names: Sequence[str]) -> None:
        """`smedic resume --force NODES`"""

        def resume(context: Context) -> None:
            cluster = context.slurm.cluster()
            holds.resume([cluster.nodes[name] for name in names], cluster, context, force=True, progress=_ignore)

        self.start("resume", resume, names)

    def start(self, command: str, body: Callable[[Context], object], nodes: Sequence[str] = ()) -> Process:
        def run() -> None:
            self.trace.add("run", nodes=[*nodes])
            how, why = "done", ""
            try:
                body(self.context())
            except Killed:
                how = "killed"
            except SmedicError as error:
                how, why = "error", str(error)
            except Exception:
                how, why = "crashed", traceback.format_exc()
            if self._locker and self._locker[0] is self.timeline.current:
                self._locker[1].unlock()
            self.trace.add("exit", how=how, why=self._without_folder(why))

        return self.timeline.start(f"{command}#{next(self._numbers)}", run)

    def delete(self, pattern: str) -> None:
        """Delete files of the history."""
        self.trace.add("history lost", files=pattern)
        for path in sorted(self.folder.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _start_child(self, command: str, body: Callable[[], None]) -> None:
        self.start(command, lambda _: body())

    def _interrupt(self) -> Interrupt:
        process = self.timeline.current
        assert process
        self.interrupts[process.name] = Interrupt()
        process.at_exit.append(lambda: self.interrupts.pop(process.name))
        return self.interrupts[process.name]

    def _replacements(self, top: Path, random: Random) -> Iterator[tuple[object, str, object]]:
        library = Library.load(self.settings)
        yield Library, "load", lambda settings: library  # That would be a third of a simulation's time.
        yield gap_marker, "RUN", top
        yield from self.hooks.replacements()
        yield socket, "gethostname", lambda: "head"
        for name in ("token_hex", "token_urlsafe"):
            yield secrets, name, lambda size: random.randbytes(size).hex()
        yield delivery, "threading", SimpleNamespace(Thread=_at_once)
        yield destinations, "_request", self._page
        yield database, "commit", self._on_disk(database.commit)
        yield documents, "write", self._on_disk(documents.write)
        for call in clerk.CALLS:
            yield clerk.Clerk, call, self._clerk_call(call)

    def _on_disk(self, write: Callable[..., None]) -> Callable[..., None]:
        def unless_full(*arguments: object) -> None:
            if self.is_disk_full:
                raise database.HistoryError("cannot write the history: No space left on device")
            write(*arguments)

        return unless_full

    def _clerk_call(self, call: str) -> Callable[..., object]:
        real = getattr(clerk.Clerk, call)

        def simulated(own: clerk.Clerk, *arguments: object) -> object:
            if call == "unlock":
                if self._locker and self._locker[1] is own:
                    self._locker = None
                return real(own)
            self.timeline.stop_if_killed()
            if call == "lock":
                return self._take_turn(own) or real(own)
            if call.startswith(("commit", "save", "publish")):
                return self.wire.write("history", "", lambda: real(own, *arguments))
            return real(own, *arguments)

        return simulated

    def _take_turn(self, own: clerk.Clerk) -> str | None:
        """Wait in simulated time until the real lock is free."""
        end = self.timeline.now + clerk.LOCK_TIMEOUT
        while self._locker:
            if self.timeline.now > end:
                self.trace.add("lock missed")
                return f"another run has locked the history for {clerk.LOCK_TIMEOUT} s"
            self.timeline.wait(0.05)
        assert self.timeline.current
        self._locker = self.timeline.current, own
        return None

    def _page(self, method: str, url: str, timeout: float, event: Any) -> object:
        def take() -> object:
            if self.cluster.pager_refuses:
                self.trace.add("page refused", action=event["event_action"], key=event["dedup_key"])
                return None
            told = event.get("payload", {})
            facts = {key: self._without_folder(told.get(key, "")) for key in ("severity", "summary")}
            self.trace.add(event["event_action"], told.get("source", ""), key=event["dedup_key"], **facts)
            return True

        return self.wire.write("page", "", take)

    def _without_folder(self, text: str) -> str:
        return text.replace(str(self.folder.parent), "")


def _at_once(target: Callable[..., None], args: tuple[object, ...], daemon: bool) -> SimpleNamespace:
    return SimpleNamespace(start=lambda: target(*args))


def _ignore(*_: object) -> None:
    pass
