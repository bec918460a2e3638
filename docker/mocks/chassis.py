"""What can be seen of a node from outside: whether it has power, whether it runs, and its network link."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from bmcs import wiring
from mocks import processes
from mocks.hardware import Host

SEEN_BY_THE_BMC = ("chassis", "psu_works", "leak", "bmc_events", "bmc_faults")
NEVER_FROZEN = ("mocks switch", "mocks booted")


def switch(host: Host, action: str) -> None:
    """The power button, and what the BMC does with it. A frozen kernel ignores the request to shut down."""
    if action == "on":
        host.chassis = "On"
    elif host.chassis == "On" and not (action == "shutdown" and host.frozen):
        host.power, host.boot_hangs = "off", False
        if action != "reset":
            host.chassis = "PoweringOff"


def apply(host: Host, before: Host | None) -> None:
    if before and _has_link(host) != _has_link(before):
        subprocess.run(["/usr/bin/ip", "link", "set", "eth0", "up" if _has_link(host) else "down"], check=True)
    if before and host.frozen != before.frozen:
        _signal_all(signal.SIGSTOP if host.frozen else signal.SIGCONT)
    if (wiring.FOLDER / host.name).exists():
        wiring.publish(host.name, {name: getattr(host, name) for name in SEEN_BY_THE_BMC})


def _has_link(host: Host) -> bool:
    return host.chassis == "On" and not host.frozen and not host.cut_off


def _signal_all(number: signal.Signals) -> None:
    """It goes round again for the processes that were started meanwhile."""
    seen = {1, os.getpid()}
    while found := {pid: words for pid, words in processes.command_lines().items() if pid not in seen}:
        seen |= found.keys()
        targets = [pid for pid, words in found.items() if not _is_spared(pid, words)]
        for pid in targets:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        if not targets:
            return


def _is_spared(pid: int, words: list[str]) -> bool:
    """What came in from outside the bed runs on. Its parent there would stop with it, and never collect it."""
    if any(command in " ".join(words) for command in NEVER_FROZEN):
        return True
    with suppress(OSError):
        while pid > 1:
            pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return pid == 0
