"""What a node is made of, and which boot it is in. None of it needs a working GPU driver."""

import re
from dataclasses import dataclass

from smedic.model.probes import Output, not_understood, probe

BOOT_ID = "sysctl -n kernel.random.boot_id 2>/dev/null || cat /proc/sys/kernel/random/boot_id 2>/dev/null"
BOOT_TIME = "TZ=UTC uptime -s 2>/dev/null"
BOOT = f"""
read -r uptime _ </proc/uptime
id=$({BOOT_ID})
echo boot "$uptime" "$id"
""".strip()
# B200 boards show no NVSwitch on the bus. Their ConnectX functions carry a mark instead, which only root can read.
PCI_SCAN = """
for device in /sys/bus/pci/devices/*; do
    read -r vendor <"$device/vendor" || continue
    case $vendor in
    0x10de) read -r class <"$device/class" && echo "nvidia $class ${device##*/}" ;;
    0x1002) read -r class <"$device/class" && echo "amd $class" ;;
    0x15b3) case $(head -c 4096 "$device/vpd" | tr -cd A-Z_) in *SW_MNG*) echo switch-manager ;; esac ;;
    esac
done 2>/dev/null
[ ! -e /dev/kfd ] || echo amd-compute-driver
[ ! -r /proc/self/cgroup ] || while read -r line; do echo "cgroup $line"; done </proc/self/cgroup
"""
VERSIONS = """
echo "kernel $(uname -r)"
read -r bios </sys/class/dmi/id/bios_version && echo "bios $bios"
! command -v ofed_info >/dev/null || echo "ofed $(ofed_info -s)"
! command -v dcgmi >/dev/null || dcgmi --version
"""


@dataclass(frozen=True)
class Boot:
    id: str
    """The kernel's boot id. Empty in a sandbox that hides it."""
    uptime: float
    """Seconds since the boot."""

    def continues(self, earlier: "Boot | None") -> bool:
        """Whether `earlier` was read in the same boot. Without an id, the uptime decides."""
        return earlier is not None and earlier.id == self.id and (bool(self.id) or earlier.uptime <= self.uptime)


def read_boot(text: str) -> Boot | None:
    found = re.match(r"boot (\d{1,20}(?:\.\d+)?) (\S*)$", text, re.MULTILINE)
    return Boot(found[2], float(found[1])) if found else None


@dataclass(frozen=True)
class Machine:
    """The PCI bus and the cgroup of the probes, from sysfs and /proc."""

    gpus: int
    """How many NVIDIA GPUs are on the PCI bus."""
    has_nvswitch: bool
    """The bus has an NVSwitch, or an adapter that manages one."""
    inside_job: bool
    """The probes ran in a job's cgroup, as under pam_slurm_adopt, where only that job's GPUs show."""
    bus_ids: tuple[str, ...] = ()
    """The GPUs' PCI addresses, in the order of their indices. One that has fallen off the bus is still listed."""
    compute_gpus: int = 0
    """How many of `gpus` have no display output, and so can only be meant for jobs."""
    amd_gpus: int = 0
    """How many AMD GPUs are on the bus."""


@probe("PCI scan", PCI_SCAN, open_ended=True)
def parse_machine(output: Output) -> Machine:
    text = output.stdout
    # Old servers have an AMD chip for their console, which has the class of a Radeon and no compute driver.
    amd_classes = "03|12" if "amd-compute-driver" in text.splitlines() else "0380|12"
    return Machine(
        gpus=text.count("nvidia 0x03"),
        has_nvswitch="nvidia 0x0680" in text or "switch-manager" in text.splitlines(),
        inside_job=bool(re.search(r"^cgroup (?>.*?slurm).*/step_", text, re.MULTILINE)),
        bus_ids=tuple(sorted(map(str.upper, re.findall(r"nvidia 0x03\w+ (\S+)", text)))),
        compute_gpus=text.count("nvidia 0x0302"),
        amd_gpus=len(re.findall(rf"^amd 0x(?:{amd_classes})", text, re.MULTILINE)),
    )


@dataclass(frozen=True)
class Resources:
    """The CPUs that are online and the memory, from `lscpu` and `free`."""

    socket_of: dict[int, int]
    """The socket of each CPU. Empty where lscpu is not installed."""
    cores: int
    """How many cores are online."""
    memory: int | None
    """Total memory, in bytes."""

    @property
    def sockets(self) -> int:
        """How many sockets have a CPU online."""
        return len(set(self.socket_of.values()))


@probe("lscpu and free", "lscpu -p=CPU,CORE,SOCKET; free -k", tools=("lscpu", "free"), telling="Mem:", open_ended=True)
def parse_resources(output: Output) -> Resources:
    cpus = re.findall(r"^(\d{1,20}),(\d{1,20}),(\d{1,20})$", output.stdout, re.MULTILINE)
    memory = re.search(r"^Mem: +(\d{1,20})\b", output.stdout, re.MULTILINE)
    if not cpus and not memory:
        raise not_understood(output)
    return Resources(
        {int(cpu): int(socket) for cpu, _, socket in cpus},
        len({(core, socket) for _, core, socket in cpus}),
        1024 * int(memory[1]) if memory else None,
    )


@dataclass(frozen=True)
class Software:
    """The versions that no other fact has."""

    kernel: str | None
    """The running kernel, from `uname -r`."""
    bios: str | None
    """The system's firmware."""
    ofed: str | None
    """OFED or DOCA, from `ofed_info -s`."""
    dcgm: str | None
    """DCGM, from `dcgmi --version`."""


@probe("version query", VERSIONS, needs_gpu=True, open_ended=True)
def parse_software(output: Output) -> Software:
    found = dict(re.findall(r"^(kernel|bios|ofed|dcgmi +version:) (.*[^\s:])", output.stdout, re.MULTILINE))
    dcgm = next((value for key, value in found.items() if key.startswith("dcgmi")), None)
    return Software(found.get("kernel"), found.get("bios"), found.get("ofed"), dcgm)
