"""Makes a test bed host look as its state says: the tools on its PATH, its PCI devices and its sshd."""

import shutil
import subprocess
import sys
from pathlib import Path

from mocks.hardware import Host

HERE = Path(__file__).resolve().parent
PCI = Path("/sys/bus/pci/devices")
NVIDIA, GPU_CLASS, NVSWITCH_CLASS = "0x10de", "0x030200", "0x068000"


def install_tools(host: Host, folder: Path) -> None:
    tools = ["chronyc", "systemctl"]
    tools += ["nvidia-smi", "dcgmi"] * bool(host.kind.gpus) + ["nv-fabricmanager"] * bool(host.kind.nvswitches)
    for name in ["mocks", *tools]:
        command = "" if name == "mocks" else name
        script = f'#!/bin/sh\nPYTHONPATH="{HERE.parent}" exec "{sys.executable}" -S -m mocks {command} "$@"\n'
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    shutil.copy(HERE / "date", folder)


def list_pci_devices(host: Host) -> None:
    devices = {gpu.bus: (GPU_CLASS, host.kind.device_id) for gpu in host.gpus}
    devices |= {5 + n: (NVSWITCH_CLASS, "22a3") for n in range(host.kind.nvswitches)}
    shutil.rmtree(PCI, ignore_errors=True)
    PCI.mkdir(parents=True)
    for bus, (device_class, device) in devices.items():
        folder = PCI / f"0000:{bus:02x}:00.0"
        folder.mkdir()
        for name, value in {"vendor": NVIDIA, "class": device_class, "device": f"0x{device}"}.items():
            (folder / name).write_text(f"{value}\n")


def switch_sshd(*, on: bool) -> None:
    subprocess.run(["/usr/sbin/sshd"] if on else ["pkill", "--pidfile", "/run/sshd.pid"], check=True)
