"""Makes a test bed host look as its state says: its devices, its files and its processes."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from mocks.hardware import Host

PCI = Path("/sys/bus/pci/devices")
CLASSES, HOOK = Path("/sys/class"), Path("/etc/enroot/hooks.d/98-nvidia.sh")
NVIDIA, GPU_CLASS, NVSWITCH_CLASS = "0x10de", "0x030200", "0x068000"


def apply(host: Host, before: Host | None) -> None:
    _list_pci_devices(host)
    _list_adapters(host)
    _write(CLASSES / "dmi/id", {"bios_version": host.bios})
    HOOK.unlink(missing_ok=True)
    if host.gpus and host.enroot_hook:
        _write(HOOK.parent, {HOOK.name: "#!/bin/sh"})
        HOOK.chmod(0o755)
    if before and host.sshd != before.sshd:
        subprocess.run(["/usr/sbin/sshd"] if host.sshd else ["pkill", "--pidfile", "/run/sshd.pid"], check=True)
    if before and before.stray_pid and not host.stray_pid:
        with suppress(ProcessLookupError):
            os.kill(before.stray_pid, signal.SIGKILL)
    if any(gpu.has_stray for gpu in host.gpus) and not host.stray_pid:
        command, null = ["python3", "-c", "import signal; signal.pause()"], subprocess.DEVNULL
        host.stray_pid = subprocess.Popen(command, user="researcher", stdout=null, stderr=null, process_group=0).pid


def _list_pci_devices(host: Host) -> None:
    devices = {gpu.bus: (GPU_CLASS, host.kind.device_id) for gpu in host.gpus}
    devices |= {5 + n: (NVSWITCH_CLASS, "22a3") for n in range(host.kind.nvswitches)}
    shutil.rmtree(PCI, ignore_errors=True)
    PCI.mkdir(parents=True)
    for bus, (device_class, device) in devices.items():
        _write(PCI / f"0000:{bus:02x}:00.0", {"vendor": NVIDIA, "class": device_class, "device": f"0x{device}"})


def _list_adapters(host: Host) -> None:
    shutil.rmtree(CLASSES / "infiniband", ignore_errors=True)
    for port in host.ports:
        adapter = CLASSES / "infiniband" / port.device
        _write(adapter, {"fw_ver": "28.43.2026", "board_id": "MT_0000000838", "hca_type": "MT4129"})
        state, physical = ("4: ACTIVE", "5: LinkUp") if port.active else ("1: DOWN", "2: Polling")
        rate = f"{100 * port.lanes} Gb/sec ({port.lanes}X NDR)"
        _write(adapter / "ports/1", {"state": state, "phys_state": physical, "rate": rate, "link_layer": "InfiniBand"})
        quiet = ("symbol_error", "port_rcv_errors", "local_link_integrity_errors", "link_error_recovery")
        _write(adapter / "ports/1/counters", {"link_downed": str(port.link_downed), **dict.fromkeys(quiet, "0")})


def _write(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (folder / name).write_text(f"{value}\n")
