"""The tools that would show the machine under the test bed, and `ofed_info` and `nvsm`."""

import os
import re
import subprocess
import time
from datetime import UTC, datetime

from mocks.hardware import CORES, Host, not_mocked


def _only(tool: str, arguments: list[str], mocked: str) -> None:
    if arguments != mocked.split():
        not_mocked(tool, arguments)


def dmesg(host: Host, arguments: list[str]) -> tuple[str, int]:
    if arguments not in ([], ["--time-format", "iso"]):
        not_mocked("dmesg", arguments)
    loaded = f"[   14.204518] NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  {host.driver}  Release Build"
    lines = [f"[    0.000000] Linux version {os.uname().release}"]
    if host.gpus:
        lines.append(loaded)
    lines += host.log
    text = "".join(f"{line}\n" for line in lines)
    return re.sub(r"(?m)^\[ *([\d.]+)\]", _as_iso, text) if arguments else text, 0


def _as_iso(stamp: re.Match[str]) -> str:
    at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + float(stamp[1])
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%S,%f}+00:00"


def sysctl(host: Host, arguments: list[str]) -> tuple[str, int]:
    _only("sysctl", arguments, "-n kernel.random.boot_id")
    return f"{host.boot_id}\n", 0


def uptime(host: Host, arguments: list[str]) -> tuple[str, int]:
    """In UTC, whatever `TZ` says."""
    _only("uptime", arguments, "-s")
    return f"{datetime.fromtimestamp(host.booted + host.clock_ahead, UTC):%Y-%m-%d %H:%M:%S}\n", 0


def lscpu(host: Host, arguments: list[str]) -> tuple[str, int]:
    _only("lscpu", arguments, "-p=CPU,CORE,SOCKET")
    return "# CPU,Core,Socket\n" + "".join(f"{cpu},{cpu},{cpu // CORES}\n" for cpu in range(host.cpus)), 0


def free(host: Host, arguments: list[str]) -> tuple[str, int]:
    _only("free", arguments, "-k")
    total, used = 1024 * host.memory_mib, 9_000_000
    rows = {
        "": ("total", "used", "free", "shared", "buff/cache", "available"),
        "Mem:": (total, used, total - used, 0, 0, total - used),
        "Swap:": (0, 0, 0),
    }
    return "".join(f"{name:8}" + "".join(f"{cell:>12}" for cell in cells) + "\n" for name, cells in rows.items()), 0


def stat(host: Host, arguments: list[str]) -> tuple[str, int]:
    """It is installed only while a path is hung or full."""
    path = os.path.normpath(arguments[-1])
    while path == host.hung_path:
        time.sleep(60)
    if path != host.full_path or arguments[:2] != ["-f", "-c"]:
        os.execv("/usr/bin/stat", ["stat", *arguments])
    text = arguments[2]
    for letter, value in {"S": 4096, "b": 5_000_000, "f": 0, "a": 0, "c": 1_000_000, "d": 900_000}.items():
        text = text.replace(f"%{letter}", str(value))
    return f"{text}\n", 0


def ps(host: Host, arguments: list[str]) -> tuple[str, int]:
    """It is installed only while a process cannot die, and shows that one in state D."""
    real = subprocess.run(["/usr/bin/ps", *arguments], stdout=subprocess.PIPE, text=True, check=False)
    return re.sub(rf"(?m)^( *{host.blocked_pid} [ \d]*)Z", r"\1D", real.stdout), real.returncode


def lsblk(host: Host, arguments: list[str]) -> tuple[str, int]:
    """As on a DGX, the system is on a mirror, and the scratch space on a stripe."""
    _only("lsblk", arguments, "-arno KNAME,PKNAME,TYPE,TRAN,MOUNTPOINT")
    rows = ["loop0  loop  "]
    for n, array in enumerate(["md0 {} raid1  /"] * 2 + ["md1 {} raid0  /raid"] * 2):
        rows += [f"nvme{n}n1  disk nvme ", array.format(f"nvme{n}n1")]
    return "".join(f"{row}\n" for row in rows), 0


def ofed_info(host: Host, arguments: list[str]) -> tuple[str, int]:
    _only("ofed_info", arguments, "-s")
    return f"MLNX_OFED_LINUX-{host.ofed}:\n", 0


def nvsm(host: Host, arguments: list[str]) -> tuple[str, int]:
    _only("nvsm", arguments, "show health")
    checks = {
        "Verify installed DIMM memory sticks": True,
        "Verify GPU count": True,
        "Check PSU status": host.psu_works,
    }
    words = {True: "Healthy", False: "Unhealthy"}
    lines = [f"{name:.<69} {words[healthy]}" for name, healthy in checks.items()]
    return "\n".join([*lines, "", f"Overall system status is {words[all(checks.values())]}\n"]), 0
