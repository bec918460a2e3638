"""The state of one mocked host."""

import json
import os
import sys
import time
import uuid
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NoReturn

STATE = Path(os.environ.get("MOCK_STATE", "/var/lib/mocks"))
ANSWERS = STATE / "answers"
DRIVER = "580.105.08"
BOOT_SECONDS, SETTLE_SECONDS = 1, 15
CORES, MEMORY_MIB = 16, 512000
"""Of each of the two sockets, and of the host."""


@dataclass(frozen=True)
class Kind:
    """The hardware of a type of node."""

    gpus: int = 0
    gres_type: str = ""
    model: str = ""
    architecture: str = ""
    device_id: str = ""
    memory_mib: int = 0
    nvswitches: int = 0
    mig_instances: int = 0
    dcgm: str = "4.4.2"
    nvlinks: int = 0
    adapters: int = 0
    lanes: int = 16
    amd_gpus: int = 0
    in_cloud: bool = False
    """Its adapters are EFA, it has no persistence mode, and its driver prints temperatures with decimals.

    Slurm lists none of its GPUs, and has the memory that the instance is sold with.
    """

    @property
    def has_mig(self) -> bool:
        return self.architecture in ("Ampere", "Hopper")

    @property
    def devices(self) -> int:
        """What Slurm counts."""
        return 0 if self.in_cloud else self.amd_gpus or self.gpus * (self.mig_instances or 1)

    @property
    def host_memory_mib(self) -> int:
        return round(0.9765 * MEMORY_MIB) if self.in_cloud else MEMORY_MIB


KINDS = {
    "gpu": Kind(8, "h100", "NVIDIA H100 80GB HBM3", "Hopper", "2330", 81559, nvswitches=4, nvlinks=18, adapters=8),
    "mig": Kind(2, "a100_3g.20gb", "NVIDIA A100-PCIE-40GB", "Ampere", "20f1", 40960, mig_instances=2),
    "pcie": Kind(4, "l40s", "NVIDIA L40S", "Ada Lovelace", "26b9", 46068, dcgm="3.3.9"),
    "cpu": Kind(),
    "cloud": Kind(4, "", "NVIDIA L4", "Ada Lovelace", "27b8", 23034, adapters=2, lanes=8, in_cloud=True),
    "amd": Kind(gres_type="mi300x", device_id="74a1", amd_gpus=8),
}


@dataclass
class Instance:
    """A GPU instance of MIG."""

    id: int
    profile: str
    computes: list[int] = field(default_factory=list)
    """The slices of each of its compute instances."""

    @property
    def slices(self) -> int:
        return int(self.profile[0])

    @property
    def devices(self) -> list[str]:
        return [self.profile if slices == self.slices else f"{slices}c.{self.profile}" for slices in self.computes]


@dataclass
class Gpu:
    """One GPU, with its faults."""

    index: int
    socket: int = 0
    mig_mode: bool = False
    mig_pending: bool = False
    """The mode after the next reset."""
    instances: list[Instance] = field(default_factory=list)
    mig_stuck: bool = False
    mig_memory_factor: int = 1
    """The memory in its profiles' names, as a multiple of its peers'."""
    lost: bool = False
    lost_for_good: bool = False
    reset_fails: bool = False
    ecc_returns: bool = False
    persistence: bool = True
    ecc: bool = True
    double_bit_errors: int = 0
    lifetime_errors: int = 0
    remapped_rows: int = 0
    remap_pending: bool = False
    remap_failed: bool = False
    sram_threshold: bool = False
    recovery_action: str = "None"
    inforom_corrupt: bool = False
    bad_cells: bool = False
    temperature: int = 34
    slowdowns: list[str] = field(default_factory=lambda: ["gpu_idle"])
    passing_slowdowns: list[str] = field(default_factory=list)
    """They end a moment after they are first read."""
    pcie_width: int = 16
    throughput: float = 1
    """The share of the healthy speed at which it copies to other GPUs. No tool but a test shows it."""
    links_down: list[int] = field(default_factory=list)
    slow_link: int | None = None
    crc_errors: int = 0
    used_mib: int = 0
    has_stray: bool = False
    power_limit: float = 1
    """As a share of the default."""
    rank_pid: int | None = None
    rank_stopped: bool = False

    @property
    def bus(self) -> int:
        return 0x18 + 0x1A * self.index

    @property
    def address(self) -> str:
        return f"00000000:{self.bus:02X}:00.0"

    @property
    def mig_devices(self) -> list[Instance]:
        """Each once for every compute instance that it has."""
        return [instance for instance in self.instances for _ in instance.computes]

    @classmethod
    def new(cls, index: int, kind: Kind) -> "Gpu":
        return cls(index, socket=2 * index // kind.gpus, pcie_width=kind.lanes, persistence=not kind.in_cloud)


@dataclass
class Port:
    """The port of a network adapter."""

    device: str
    active: bool = True
    lanes: int = 4
    throughput: float = 1
    """The share of its rate that it carries. No tool but a test shows it."""
    link_downed: int = 1


@dataclass
class Host:
    """All that the mocks know of a host."""

    name: str
    kind_name: str
    gpus: list[Gpu] = field(default_factory=list)
    ports: list[Port] = field(default_factory=list)
    boot_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    booted: float = 1_700_000_000
    slow_parts: list[str] = field(default_factory=list)
    """Which of `links`, `fabric` and `driver` come up late after a boot. The first two do so after a reset too."""
    settled: dict[str, float] = field(default_factory=dict)
    """When each comes up."""
    slowdowns_end: float | None = None
    log: list[str] = field(default_factory=list)
    power: Literal["on", "off", "starting"] = "on"
    chassis: Literal["On", "PoweringOff", "Off"] = "On"
    """As its BMC sees it. It stays on through a reboot, and is off only once every process has ended."""
    frozen: bool = False
    cut_off: bool = False
    leak: bool = False
    bmc_events: list[tuple[str, float]] = field(default_factory=list)
    """The name of each in `bmcs.events`, and its time."""
    bmc_faults: list[str] = field(default_factory=list)
    boot_hangs: bool = False
    boot_seconds: float = BOOT_SECONDS
    resets: int = 0
    refused_resets: int = 0
    reboots: int = 0
    swaps: list[int] = field(default_factory=list)
    """The index of each GPU that was replaced."""
    empty_slots: list[int] = field(default_factory=list)
    """The GPUs that no boot finds."""
    driver: str = DRIVER
    driver_loaded: bool = True
    driver_hangs: bool = False
    driver_seconds: float = 0
    """How long each call waits for the driver to start, unless a GPU is in persistence mode."""
    library: str = DRIVER
    nouveau: bool = False
    fabric_manager: str = DRIVER
    fabric_registered: bool = True
    fabric_manager_crashes: bool = False
    fabric_manager_restarts: int = 0
    """By systemd itself, since it was last started by hand."""
    multicast_works: bool = True
    network_faults: list[str] = field(default_factory=list)
    services: dict[str, str] = field(default_factory=dict)
    starts: dict[str, int] = field(default_factory=dict)
    requires: dict[str, str] = field(default_factory=dict)
    """By unit, how often it was started, and the unit that it requires."""
    slurmd_holds_gpus: bool = False
    display_modules: dict[str, bool] = field(default_factory=dict)
    """Those that each boot loads, and whether they are loaded."""
    exporter: Literal["running", "exited"] | None = None
    """The state of its container."""
    has_agent: bool = False
    clients: dict[str, int] = field(default_factory=dict)
    """The first process of the exporter and of the agent, while they run."""
    clock_ahead: float = 0
    clock_stuck: bool = False
    time_source: str = "server"
    sshd: bool = True
    stray_pid: int | None = None
    stray_stays: bool = False
    blocked: Literal["waiting", "killed"] | None = None
    blocked_pid: int | None = None
    """A process in state D, and whether it was killed."""
    diag_seconds: float = 2
    diag_skips: bool = False
    diag_refusals: int = 0
    """How many more deep diagnostics find DCGM busy."""
    toolkit_works: bool = True
    enroot_hook: bool = True
    hung_path: str | None = None
    full_path: str | None = None
    memory_mib: int = MEMORY_MIB
    cpus: int = 2 * CORES
    bios: str = "1.6.7"
    vbios: str = "96.00.BC.00.01"
    ofed: str = "24.10-1.1.4.0"
    psu_works: bool = True
    training: Literal["computing", "waiting"] | None = None
    training_pid: int | None = None

    @property
    def kind(self) -> Kind:
        return KINDS[self.kind_name]

    @classmethod
    def healthy(cls, name: str, kind_name: str = "gpu") -> "Host":
        kind = KINDS[kind_name]
        has_unit = {
            "chrony": True,
            "munge": True,
            "nvidia-dcgm": kind.gpus,
            "nvidia-persistenced": kind.gpus and not kind.in_cloud,
            "nvidia-fabricmanager": kind.nvswitches,
            "slurmd": name != "head",
        }
        gpus = [Gpu.new(index, kind) for index in range(kind.gpus)]
        for gpu in gpus:
            gpu.mig_mode = gpu.mig_pending = bool(kind.mig_instances)
            gpu.instances = [Instance(n + 1, "3g.20gb", [3]) for n in range(kind.mig_instances)]
        ports = [Port(f"rdmap{79 + n}s0" if kind.in_cloud else f"mlx5_{n}") for n in range(kind.adapters)]
        services = {unit: "active" for unit, has_it in has_unit.items() if has_it}
        return cls(name, kind_name, gpus, ports, services=services, memory_mib=kind.host_memory_mib)

    @classmethod
    def load(cls) -> "Host":
        saved = json.loads((STATE / "host.json").read_text())
        for gpu in saved["gpus"]:
            gpu["instances"] = [Instance(**instance) for instance in gpu["instances"]]
        parts = {"gpus": [Gpu(**gpu) for gpu in saved["gpus"]], "ports": [Port(**port) for port in saved["ports"]]}
        return cls(**saved | parts)

    def save(self) -> None:
        STATE.mkdir(parents=True, exist_ok=True)
        publish(STATE / "host.json", json.dumps(asdict(self)))
        publish(STATE / "clock-ahead", f"{self.clock_ahead:+f}\n")

    def serial(self, gpu: Gpu) -> str:
        return f"165{zlib.crc32(self._seed(gpu.index).encode()) % 10**9:09}{gpu.index}"

    def uuid(self, index: int, *parts: int) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, repr((self._seed(index), index, *parts))))

    def _seed(self, index: int) -> str:
        return self.name + "+" * self.swaps.count(index)

    def heading(self, gpu: Gpu) -> str:
        return f"GPU {gpu.index}: {self.kind.model} (UUID: GPU-{self.uuid(gpu.index)})"

    def say(self, *lines: str) -> None:
        """Into the kernel's log."""
        self.log += (f"[{time.clock_gettime(time.CLOCK_BOOTTIME):12.6f}] {line}" for line in lines)

    def now(self) -> float:
        return time.time() + self.clock_ahead

    def call_driver(self) -> None:
        while self.driver_hangs:
            time.sleep(60)
        if self.starts_slowly:
            time.sleep(self.driver_seconds)

    @property
    def starts_slowly(self) -> bool:
        return bool(self.driver_seconds) and not any(gpu.persistence for gpu in self.gpus)

    @property
    def changes_by_itself(self) -> bool:
        return any(map(self.awaits, self.settled)) or any(gpu.passing_slowdowns for gpu in self.gpus)

    def awaits(self, part: str) -> bool:
        return time.time() < self.settled.get(part, 0)

    @property
    def has_driver(self) -> bool:
        return self.driver_loaded and not self.awaits("driver")

    @property
    def has_joined(self) -> bool:
        return self.fabric_registered and not self.awaits("fabric")

    def links_down(self, gpu: Gpu) -> list[int]:
        is_training = gpu.index == 0 and self.kind.nvlinks and self.awaits("links")
        return sorted({*gpu.links_down, 16, 17}) if is_training else gpu.links_down

    def read_slowdowns(self, gpu: Gpu) -> list[str]:
        if gpu.passing_slowdowns:
            self.slowdowns_end = self.slowdowns_end or time.time() + 2
            if time.time() > self.slowdowns_end:
                gpu.passing_slowdowns, self.slowdowns_end = [], None
        return gpu.passing_slowdowns or gpu.slowdowns


def publish(path: Path, text: str) -> None:
    """Readers take no lock, so they must never see half a file."""
    (STATE / "new").write_text(text)
    (STATE / "new").replace(path)


def cores(socket: int) -> str:
    return f"{socket * CORES}-{(socket + 1) * CORES - 1}"


def not_mocked(tool: str, arguments: list[str]) -> NoReturn:
    """Refuse, where answering would mean inventing a format."""
    print(f"test bed: `{' '.join([tool, *arguments])}` is not mocked", file=sys.stderr)
    sys.exit(2)
