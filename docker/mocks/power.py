"""A reboot, from the request until the daemons can start. Process 1 runs this module."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from mocks import guard, processes, recovery, state
from mocks.hardware import Host

GRACE = 0.3
"""For the command that asked to return through ssh."""
TECHNICIANS = ("mocks repair", "mocks swap", "mocks power-on", "mocks switch")
"""They stand beside the host, and wait for it to come back or switch its power."""


def cycle() -> None:
    guard.require_bed()
    time.sleep(GRACE)
    with state.locked():
        _end_processes()
    subprocess.run(["find", "/run", "/dev/shm", "-xdev", "-mindepth", "1", "-delete"], stderr=subprocess.DEVNULL)
    Path("/run/lock").mkdir(exist_ok=True)
    Path("/run/lock").chmod(0o1777)
    while True:
        _wait_for_boot()
        with state.changing() as host:
            if host.chassis == "On":
                recovery.boot(host)
                host.power, host.frozen = "starting", False
                return


def _wait_for_boot() -> None:
    """A boot takes its time from the moment at which the host has power."""
    since = time.monotonic()
    while True:
        host = Host.load()
        if host.chassis == "PoweringOff":
            with state.changing() as host:
                if host.chassis == "PoweringOff":
                    host.chassis = "Off"
        if host.chassis != "On":
            since = time.monotonic()
        elif not host.boot_hangs and time.monotonic() - since >= host.boot_seconds:
            return
        time.sleep(0.2)


def _end_processes() -> None:
    while doomed := [pid for pid, words in processes.command_lines().items() if not _is_spared(pid, words)]:
        for pid in doomed:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def _is_spared(pid: int, words: list[str]) -> bool:
    return pid in (1, os.getpid()) or any(command in " ".join(words) for command in TECHNICIANS)


if __name__ == "__main__":
    if os.getppid() != 1:
        sys.exit("this ends every process, so only process 1 of a test bed host may run it")
    cycle()
