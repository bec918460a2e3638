"""The real processes behind a host's state: sshd, slurmd and the stray process."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from mocks.hardware import Host

NULL = subprocess.DEVNULL
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"}


def command_lines() -> dict[int, list[str]]:
    """Of the processes that are alive. A zombie has none."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if text := (path / "cmdline").read_text(errors="replace"):
                found[int(path.name)] = text.rstrip("\0").split("\0")
    return found


def observe(host: Host) -> None:
    """Bring the state up to date with the processes that were killed."""
    alive = command_lines()
    if host.stray_pid and host.stray_pid not in alive and not host.stray_stays:
        host.stray_pid = None
        for gpu in host.gpus:
            if gpu.has_stray:
                gpu.has_stray, gpu.used_mib = False, 0
    if host.power == "on" and host.services.get("slurmd") == "active" and not _slurmds():
        host.services["slurmd"] = "failed"


def apply(host: Host, before: Host) -> None:
    if host.power == "off" and before.power != "off":
        os.kill(1, signal.SIGUSR1)
    # During a reboot the processes are boot.sh's business.
    if host.power == "off" or before.power == "off":
        return
    if host.sshd != before.sshd:
        subprocess.run(["/usr/sbin/sshd"] if host.sshd else ["pkill", "--pidfile", "/run/sshd.pid"], check=True)
    if before.power == "on" and _slurmd_state(host) != _slurmd_state(before):
        _stop_slurmd()
        if host.services["slurmd"] == "active":
            subprocess.run(["slurmd"], env=ENVIRONMENT, cwd="/", stdin=NULL, stdout=NULL, stderr=NULL, check=True)
    if before.stray_pid and not host.stray_pid:
        with suppress(ProcessLookupError):
            os.killpg(os.getpgid(before.stray_pid), signal.SIGKILL)
    if any(gpu.has_stray for gpu in host.gpus) and not host.stray_pid:
        host.stray_pid = _start_stray(stays=host.stray_stays)


def _slurmd_state(host: Host) -> tuple[str | None, int]:
    return host.services.get("slurmd"), host.slurmd_starts


def _slurmds() -> list[int]:
    return [pid for pid, words in command_lines().items() if Path(words[0]).name == "slurmd"]


def _stop_slurmd() -> None:
    deadline = time.monotonic() + 5
    while pids := _slurmds():
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM if time.monotonic() < deadline else signal.SIGKILL)
        time.sleep(0.1)


def _start_stray(*, stays: bool) -> int:
    """One that stays has a parent that never collects it, so that it is still listed after SIGKILL."""
    script = f"python3 -c 'import signal; signal.pause()' >/dev/null & echo $!; {'exec sleep infinity' * stays}"
    parent = subprocess.Popen(
        ["sh", "-c", script], user="researcher", stdin=NULL, stdout=subprocess.PIPE, stderr=NULL, process_group=0
    )
    assert parent.stdout
    return int(parent.stdout.readline())
