"""The state of one mocked host."""

import json
import os
import sys
import time
import uuid
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NoReturn

STATE = Path(os.environ.get("MOCK_STATE", "/var/lib/mocks"))
ANSWERS = STATE / "answers"
DRIVER = "580.105.08"
CORES, MEMORY_MIB = 16, 512000
"""Of each of the two sockets, and of the host."""


@dataclass(frozen=True)
class Kind:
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

    @property
    def devices(self) -> int:
        """What Slurm counts."""
        return self.gpus * (self.mig_instances or 1)


KINDS = {
    "gpu": Kind(8, "h100", "NVIDIA H100 80GB HBM3", "Hopper", "2330", 81559, nvswitches=4, nvlinks=18, adapters=8),
    "mig": Kind(2, "a100_3g.20gb", "NVIDIA A100-PCIE-40GB", "Ampere", "20f1", 40960, mig_instances=2),
    "pcie": Kind(4, "l40s", "NVIDIA L40S", "Ada Lovelace", "26b9", 46068, dcgm="3.3.9"),
    "cpu": Kind(),
}


@dataclass
class Gpu:
    index: int
    mig_instances: int = 0
    socket: int = 0
    lost: bool = False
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
    pcie_width: int = 16
    links_down: list[int] = field(default_factory=list)
    slow_link: int | None = None
    crc_errors: int = 0
    used_mib: int = 0
    has_stray: bool = False

    @property
    def bus(self) -> int:
        return 0x18 + 0x1A * self.index


@dataclass
class Port:
    device: str
    active: bool = True
    lanes: int = 4
    link_downed: int = 1


@dataclass
class Host:
    name: str
    kind_name: str
    gpus: list[Gpu] = field(default_factory=list)
    ports: list[Port] = field(default_factory=list)
    boot_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    log: list[str] = field(default_factory=list)
    driver_loaded: bool = True
    driver_hangs: bool = False
    library: str = DRIVER
    nouveau: bool = False
    fabric_manager: str = DRIVER
    fabric_registered: bool = True
    services: dict[str, str] = field(default_factory=dict)
    clock_ahead: float = 0
    time_source: str = "server"
    sshd: bool = True
    stray_pid: int | None = None
    diag_seconds: float = 2
    diag_skips: bool = False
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

    @property
    def kind(self) -> Kind:
        return KINDS[self.kind_name]

    @classmethod
    def healthy(cls, name: str, kind_name: str = "gpu") -> "Host":
        kind = KINDS[kind_name]
        units = ["chrony", *["nvidia-dcgm"] * bool(kind.gpus), *["nvidia-fabricmanager"] * bool(kind.nvswitches)]
        gpus = [Gpu(index, kind.mig_instances, socket=2 * index // kind.gpus) for index in range(kind.gpus)]
        ports = [Port(f"mlx5_{n}") for n in range(kind.adapters)]
        return cls(name, kind_name, gpus, ports, services=dict.fromkeys(units, "active"))

    @classmethod
    def load(cls) -> "Host":
        saved = json.loads((STATE / "host.json").read_text())
        parts = {"gpus": [Gpu(**gpu) for gpu in saved["gpus"]], "ports": [Port(**port) for port in saved["ports"]]}
        return cls(**saved | parts)

    def save(self) -> None:
        STATE.mkdir(parents=True, exist_ok=True)
        (STATE / "host.new").write_text(json.dumps(asdict(self)))
        (STATE / "host.new").replace(STATE / "host.json")
        (STATE / "clock-ahead").write_text(f"{self.clock_ahead:+f}\n")

    def serial(self, gpu: Gpu) -> str:
        return f"165{zlib.crc32(self.name.encode()) % 10**9:09}{gpu.index}"

    def uuid(self, *parts: int) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, repr((self.name, *parts))))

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


def cores(socket: int) -> str:
    return f"{socket * CORES}-{(socket + 1) * CORES - 1}"


def not_mocked(tool: str, arguments: list[str]) -> NoReturn:
    """Refuse, where answering would mean inventing a format."""
    print(f"test bed: `{' '.join([tool, *arguments])}` is not mocked", file=sys.stderr)
    sys.exit(2)
