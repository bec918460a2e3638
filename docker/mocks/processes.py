"""The real processes behind a host's state: sshd, munged, slurmd, and those that have a GPU open or are stuck."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from mocks.hardware import STATE, Host

ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"}
DEVICE, PROGRAMS = "/dev/nvidia0", Path("/usr/local/libexec")
SLURMD_HOLDS_GPUS = STATE / "slurmd-holds-gpus"
"""boot.sh looks for it."""
# A parent is in state D until its child has started a program, and this child first waits for a pipe that nobody opens.
WAITS = """
import os, tempfile
os.mkfifo(pipe := tempfile.mkdtemp() + "/pipe")
print(os.getpid(), flush=True)
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, pipe, os.O_RDONLY, 0)])
"""
# Only a fault in the kernel keeps a killed process in state D. A child that nobody collects stands in for one.
IS_KILLED = """
import os, signal
if child := os.fork():
    os.kill(child, signal.SIGKILL)
    print(child, flush=True)
signal.pause()
"""


def command_lines() -> dict[int, list[str]]:
    """Of the processes that are alive. A zombie has none."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if text := (path / "cmdline").read_text(errors="replace"):
                found[int(path.name)] = text.rstrip("\0").split("\0")
    return found


def hold_a_gpu() -> bool:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                if str(descriptor.readlink()).startswith("/dev/nvidia"):
                    return True
    return False


def observe(host: Host) -> None:
    """Bring the state up to date with the processes that were killed."""
    alive = command_lines()
    if host.stray_pid and host.stray_pid not in alive and not host.stray_stays:
        host.stray_pid = None
        for gpu in host.gpus:
            if gpu.has_stray:
                gpu.has_stray, gpu.used_mib = False, 0
    if host.power == "on" and host.services.get("slurmd") == "active" and not _named("slurmd"):
        host.services["slurmd"] = "failed"
    if host.power == "on" and host.services.get("munge") == "active" and not _named("munged"):
        host.services["munge"] = "failed"


def apply(host: Host, before: Host) -> None:
    if host.power == "off" and before.power != "off":
        os.kill(1, signal.SIGUSR1)
    # During a reboot the processes are boot.sh's business.
    if host.power == "off" or before.power == "off":
        return
    if host.sshd != before.sshd:
        subprocess.run(["/usr/sbin/sshd"] if host.sshd else ["pkill", "--pidfile", "/run/sshd.pid"], check=True)
    restarts_munge = host.starts.get("munge", 0) > before.starts.get("munge", 0)
    if before.power == "on" and (restarts_munge or host.services.get("munge") != before.services.get("munge")):
        _stop("munged")
        if host.services["munge"] == "active":
            _start_daemon("runuser", "-u", "munge", "--", "munged")
    if before.power == "on" and _slurmd_state(host) != _slurmd_state(before):
        _stop("slurmd")
        if host.services["slurmd"] == "active":
            _start_slurmd(holds_gpus=host.slurmd_holds_gpus)
    _follow_clients(host, before)
    if host.blocked != before.blocked:
        _follow_blocked(host, before)
    if before.stray_pid and not host.stray_pid:
        with suppress(ProcessLookupError):
            os.killpg(os.getpgid(before.stray_pid), signal.SIGKILL)
    if any(gpu.has_stray for gpu in host.gpus) and not host.stray_pid:
        host.stray_pid = _start_stray(stays=host.stray_stays)


def _follow_clients(host: Host, before: Host) -> None:
    for name, is_wanted in {"dcgm-exporter": host.exporter == "running", "gpu-agent": host.has_agent}.items():
        if is_wanted and name not in host.clients:
            host.clients[name] = _start_client(name)
        elif not is_wanted and name in before.clients:
            host.clients.pop(name, None)
            with suppress(ProcessLookupError):
                os.killpg(before.clients[name], signal.SIGKILL)


def _follow_blocked(host: Host, before: Host) -> None:
    if before.blocked_pid:
        with suppress(ProcessLookupError):
            os.killpg(os.getpgid(before.blocked_pid), signal.SIGKILL)
    if host.blocked:
        program = WAITS if host.blocked == "waiting" else IS_KILLED
        host.blocked_pid = _start_as_researcher(sys.executable, "-c", program, cwd="/")


def _start_client(name: str) -> int:
    """As under a container's entry point, it is a child of the first process that has the GPU open."""
    PROGRAMS.mkdir(exist_ok=True)
    if not (PROGRAMS / name).exists():
        (PROGRAMS / name).symlink_to("/usr/bin/sleep")
    return _detach("sh", "-c", f"(exec {PROGRAMS / name} infinity 3<{DEVICE}); :")


def _detach(*command: str) -> int:
    null = subprocess.DEVNULL
    return subprocess.Popen(
        command, env=ENVIRONMENT, cwd="/", stdin=null, stdout=null, stderr=null, start_new_session=True
    ).pid


def _start_daemon(*command: str) -> None:
    null = subprocess.DEVNULL
    subprocess.run(command, env=ENVIRONMENT, cwd="/", stdin=null, stdout=null, stderr=null, check=True)


def _start_as_researcher(*command: str, cwd: str | None = None) -> int:
    """Returns the process id that it prints."""
    null = subprocess.DEVNULL
    parent = subprocess.Popen(
        command, user="researcher", cwd=cwd, stdin=null, stdout=subprocess.PIPE, stderr=null, process_group=0
    )
    assert parent.stdout
    return int(parent.stdout.readline())


def _slurmd_state(host: Host) -> tuple[str | None, int, bool]:
    return host.services.get("slurmd"), host.starts.get("slurmd", 0), host.slurmd_holds_gpus


def _start_slurmd(*, holds_gpus: bool) -> None:
    """It closes all that it inherits but its standard streams, and keeps those only in the foreground."""
    if not holds_gpus:
        SLURMD_HOLDS_GPUS.unlink(missing_ok=True)
        _start_daemon("slurmd")
        return
    SLURMD_HOLDS_GPUS.touch()
    _detach("sh", "-c", f"exec slurmd -D <{DEVICE}")
    deadline = time.monotonic() + 5
    while not _named("slurmd") and time.monotonic() < deadline:
        time.sleep(0.02)


def _named(name: str) -> list[int]:
    return [pid for pid, words in command_lines().items() if Path(words[0]).name == name]


def _stop(name: str) -> None:
    deadline = time.monotonic() + 5
    while pids := _named(name):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM if time.monotonic() < deadline else signal.SIGKILL)
        time.sleep(0.1)


def _start_stray(*, stays: bool) -> int:
    """One that stays has a parent that never collects it, so that it is still listed after SIGKILL."""
    script = f"python3 -c 'import signal; signal.pause()' >/dev/null 3<{DEVICE} & echo $!"
    if stays:
        script += "; exec sleep infinity"
    return _start_as_researcher("sh", "-c", script)
