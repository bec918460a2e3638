"""Hosts as Linux namespaces, for root on a machine with no Docker engine or no image registry."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from bed import ownership, rootfs
from bed.layout import CHECKOUT, Layout
from bed.runtime import BedError

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def available() -> bool:
    probe = ["unshare", "--net", "--mount", "--pid", "--fork", "true"]
    if os.geteuid() != 0 or not shutil.which("unshare"):
        return False
    return subprocess.run(probe, capture_output=True).returncode == 0


class Namespaces:
    def __init__(self, state: Path) -> None:
        self.state = state

    def start(self, layout: Layout, *, owned: bool) -> None:
        root = rootfs.provisioned(layout.debian)
        private = ["unshare", "--net", "--mount", "--pid", "--fork"]
        script = [CHECKOUT / "docker/namespaces.sh", self.state, root, CHECKOUT]
        lock = str(self.state / ownership.LOCK) if owned else ""
        with (self.state / "log").open("w") as log:
            subprocess.run(
                ["setsid", "--fork", *private, *script, *layout.hosts_and_bmcs],
                env={"PATH": PATH, "TESTBED_OWNER_LOCK": lock, **layout.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                umask=0o022,
                check=True,
            )
        deadline = time.monotonic() + 60
        while not all((self.state / f"{host}.pid").exists() for host in layout.hosts_and_bmcs):
            if time.monotonic() > deadline:
                raise BedError(f"the hosts did not start:\n{self.log()}")
            time.sleep(0.05)

    def has_ended(self) -> bool:
        return not self._first_process()

    def stop(self) -> None:
        if not (pid := self._first_process()):
            return
        with suppress(ProcessLookupError), os.fdopen(os.pidfd_open(pid), "rb", buffering=0) as process:
            # The descriptor stays with one process, so the id is checked again once it is open. The process can be
            # signalled until the kernel has ended everything else in its namespace.
            if self._first_process() == pid:
                while True:
                    signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                    time.sleep(0.05)

    def enter(self, host: str, *, terminal: bool = False) -> list[str]:
        if self.has_ended():
            raise BedError("the test bed has ended; run `docker/testbed up`")
        environment = [f"PATH={PATH}", "HOME=/root", "LANG=C.UTF-8", f"TERM={os.environ.get('TERM', 'dumb')}"]
        # As with a login, no signal stays ignored because the caller runs in a shell's background.
        return [str(CHECKOUT / "docker/enter.sh"), str(self.state), host, "env", "--default-signal", "-i", *environment]

    def log(self) -> str:
        return (self.state / "log").read_text()

    def _first_process(self) -> int | None:
        """Its id, unless it has ended. By then the id may be a stranger's."""
        try:
            pid = int((self.state / "pid").read_text())
            return pid if bytes(self.state) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0") else None
        except (FileNotFoundError, ProcessLookupError, ValueError):
            return None
