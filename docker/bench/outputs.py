"""The outputs that are smaller on the test bed than on a DGX H100, brought up to its size."""

from collections.abc import Callable, Iterator

CORES, GPUS, ADAPTERS, LOG_LINES = 56, 8, 8, 3000
"""Each of the two sockets has that many cores, with two threads each."""


def at_full_size(sh: Callable[[str], str]) -> dict[str, str]:
    cpus = (f"{cpu},{cpu % (2 * CORES)},{cpu // CORES % 2}" for cpu in range(4 * CORES))
    noise = (f"[{15 + n / 100:12.6f}] pci 0000:{n % 256:02x}:00.0: Adding to iommu group {n}" for n in range(LOG_LINES))
    lines = {
        "lscpu -p=CPU,CORE,SOCKET": ["# CPU,Core,Socket", *cpus],
        "dmesg ": [*sh("dmesg").splitlines(), *noise],
        "ps -eLo pid,lwp,ppid,uid,stat,comm": list(_threads()),
        "nvidia-smi topo -m": list(_topology()),
    }
    return {command: "".join(f"{line}\n" for line in its) for command, its in lines.items()}


def _threads() -> Iterator[str]:
    """The kernel has about ten threads for each CPU."""
    kernel = [(2, "I", f"kworker/{n // 10}:{n % 10}") for n in range(40 * CORES)]
    programs = [(0, "Ss", "systemd"), (0, "S", "kthreadd"), *kernel, (1, "Sl", "munged"), (1, "Ss", "slurmd")]
    yield "    PID     LWP    PPID   UID STAT COMMAND"
    for pid, (parent, state, name) in enumerate(programs, 1):
        yield f"{pid:7} {pid:7} {parent:7} {0:5} {state:4} {name}"


def _topology() -> Iterator[str]:
    gpus, adapters = [f"GPU{n}" for n in range(GPUS)], [f"NIC{n}" for n in range(ADAPTERS)]

    def cell(a: str, b: str) -> str:
        if a == b:
            return " X "
        if a in gpus and b in gpus:
            return "NV18"
        if a[3] == b[3]:
            return "PXB"
        return "NODE" if _socket(a) == _socket(b) else "SYS"

    yield "\t\x1b[4m" + "\t".join([*gpus, *adapters, "CPU Affinity", "NUMA Affinity", "GPU NUMA ID"]) + "\x1b[0m"
    for device in gpus + adapters:
        cpus = ",".join(f"{block * CORES}-{(block + 1) * CORES - 1}" for block in range(_socket(device), 4, 2))
        affinity = [cpus, str(_socket(device)), "", "N/A"] if device in gpus else []
        yield "\t".join([device, *(cell(device, other) for other in gpus + adapters), *affinity])
    yield from ("", "Legend:", "", "  X    = Self", "", "NIC Legend:", "")
    yield from (f"  NIC{n}: mlx5_{n}" for n in range(ADAPTERS))


def _socket(device: str) -> int:
    return 2 * int(device[3:]) // GPUS
