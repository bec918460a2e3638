"""A running test bed, whichever runtime holds it."""

import compileall
import fcntl
import json
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bed import containers, namespaces, ownership
from bed.forks import Forks
from bed.layout import CHECKOUT, Layout
from bed.runtime import COMMAND_TIMEOUT, BedError, Runtime
from bmcs import wiring

RUNTIMES: dict[str, Callable[[Path], Runtime]] = {
    "containers": containers.Containers,
    "namespaces": namespaces.Namespaces,
}
STATE = Path(os.environ.get("XDG_STATE_HOME", Path.home() / ".local/state")) / "smedic-testbed"


def best_runtime() -> str | None:
    if named := os.environ.get("TESTBED_RUNTIME"):
        if named not in RUNTIMES:
            raise BedError(f"TESTBED_RUNTIME must be {' or '.join(RUNTIMES)}")
        return named
    if containers.available():
        return "containers"
    return "namespaces" if namespaces.available() else None


def reap() -> None:
    """Remove the beds whose owner has ended, and the records of those that have ended themselves."""
    with _records_locked():
        for state in filter(ownership.is_released, STATE.iterdir()):
            # One that cannot be removed now, as when its engine is away, is left for the next time.
            with suppress(BedError, OSError, ValueError, subprocess.CalledProcessError):
                bed = Bed(state.name)
                if bed.owned or bed.runtime.has_ended():
                    bed.down()


@contextmanager
def _records_locked() -> Iterator[None]:
    """Keeps a new bed from being reaped for the dead one whose name it takes."""
    STATE.mkdir(parents=True, exist_ok=True)
    folder = os.open(STATE, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


class Bed:
    def __init__(self, name: str) -> None:
        """Find the test bed of that name."""
        self.state = STATE / name
        if not self.is_up(name):
            raise BedError("no test bed is up; start one with `docker/testbed up`")
        record = json.loads((self.state / "bed.json").read_text())
        self.layout = Layout(
            record["size"], tuple(record["extras"]), record["debian"], record["accounting"], record.get("bmcs", False)
        )
        self.owned: bool = record.get("owned", False)
        self.runtime = RUNTIMES[record["runtime"]](self.state)
        self._forks: dict[str | None, Forks] = {}
        self._forks_lock = threading.Lock()

    @staticmethod
    def is_up(name: str) -> bool:
        return (STATE / name / "bed.json").exists()

    @classmethod
    def up(cls, name: str, layout: Layout, runtime: str, *, owned: bool = True) -> "Bed":
        """Start a test bed, in place of any other of that name, and wait until every node is idle.

        An owned bed ends with this process.
        """
        reap()
        state = STATE / name
        with _records_locked():
            if cls.is_up(name):
                cls(name).down()
            state.mkdir(exist_ok=True)
            ownership.take(state)
            (state / "bed.json").write_text(json.dumps({"runtime": runtime, "owned": owned, **asdict(layout)}))
        if owned:
            ownership.watch(state)
        # The hosts cannot write in the checkout, and would compile it anew for every command.
        for folder in ("checks", "cli", "docker/bmcs", "docker/mocks"):
            compileall.compile_dir(CHECKOUT / folder, quiet=2)
        bed = cls(name)
        try:
            bed.runtime.start(layout, owned=owned)
            bed.wait_until_idle()
            if layout.bmcs:
                bed.wait_for(f"ls {wiring.FOLDER}/*/listening | wc -l", [str(len(layout.nodes))])
        except BaseException:
            bed.down()
            raise
        if not owned:
            ownership.release(state)
        return bed

    def down(self) -> None:
        self.runtime.stop()
        while self._forks:
            self._forks.popitem()[1].close()
        shutil.rmtree(self.state, ignore_errors=True)
        ownership.release(self.state)

    def enter(self, host: str, *, terminal: bool = False) -> list[str]:
        if host not in self.layout.hosts_and_bmcs:
            raise BedError(f"the test bed has no host {host}; it has {', '.join(self.layout.hosts_and_bmcs)}")
        return self.runtime.enter(host, terminal=terminal)

    def run(self, script: str, host: str = "head", *, check: bool = True) -> subprocess.CompletedProcess[str]:
        command = [*self.enter(host), "sh", "-c", script]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=COMMAND_TIMEOUT
        )
        if check and done.returncode:
            raise BedError(f"{host}: `{script}` exited with {done.returncode}: {done.stderr or done.stdout}".strip())
        return done

    def forks(self, copy: str | None = None) -> Forks:
        """The quick way to run smedic on the head node, or the version of it that is in the folder `copy` there."""
        with self._forks_lock:
            if copy not in self._forks:
                self._forks[copy] = Forks(self.enter("head"), copy)
            return self._forks[copy]

    def wait_for(self, script: str, lines: list[str], seconds: float = 90) -> None:
        """Wait until a command on the head node prints just these lines."""
        deadline, pause = time.monotonic() + seconds, 0.1
        while (done := self.run(script, check=False)).stdout.split("\n")[:-1] != lines or done.returncode:
            if time.monotonic() > deadline:
                raise BedError(f"`{script}` should print {lines}:\n{done.stdout}{done.stderr}{self.runtime.log()}")
            time.sleep(pause)
            pause = min(1.3 * pause, 0.5)

    def wait_until_idle(self) -> None:
        # Without its configuration, sinfo would look for a controller in DNS.
        self.wait_for("[ -e /etc/slurm/slurm.conf ] && sinfo --noheader --format=%T", ["idle"])

    def break_host(self, host: str, fault: str, gpu: int = 0) -> None:
        self.run(f"mocks break {fault} {gpu}", host)

    def repair(self, host: str) -> None:
        self.run("mocks repair", host)

    def swap(self, host: str, gpu: int) -> None:
        self.run(f"mocks swap {gpu}", host)

    def power_commands(self, node: str) -> list[dict[str, Any]]:
        """What the node's own BMC got: `at`, the `address` that it had, and an `action` as in `mocks switch`."""
        return [json.loads(line) for line in self.run(f"cat {wiring.FOLDER}/{node}/power.jsonl").stdout.splitlines()]

    def failed_logins(self, node: str) -> int:
        return len(self.run(f"ls {wiring.FOLDER}/{node}/failed-logins").stdout.split())

    def clear_bmc_records(self) -> None:
        self.run(f"cd {wiring.FOLDER} && truncate --size=0 */power.jsonl && rm -f */failed-logins/*")

    def configure_slurm(self, **settings: int) -> None:
        """Change settings that slurm.conf has a line for, and wait until the controller goes by them."""
        edits = " ".join(f"-e 's/^{name}=.*/{name}={value}/'" for name, value in settings.items())
        self.run(f"sed -i {edits} /etc/slurm/slurm.conf && scontrol reconfigure")
        for name, value in settings.items():
            self.wait_for(f"scontrol show config | awk '$1 == \"{name}\" {{ print $3 }}'", [str(value)])
