"""Makes a test bed host look as its state says: its devices, its files and its processes."""

import shutil
from pathlib import Path

from bmcs import wiring
from mocks import chassis, processes, training
from mocks.hardware import Host
from mocks.network import install as network_tests

PCI = Path("/sys/bus/pci/devices")
CLASSES, HOOK = Path("/sys/class"), Path("/etc/enroot/hooks.d/98-nvidia.sh")
NVIDIA, GPU_CLASS, NVSWITCH_CLASS = "0x10de", "0x030200", "0x068000"
AMD, ACCELERATOR_CLASS = "0x1002", "0x120000"


def apply(host: Host, before: Host | None) -> None:
    # A sweep may be reading them, so they are listed anew only when they have changed.
    if not before or [gpu.bus for gpu in host.gpus] != [gpu.bus for gpu in before.gpus]:
        _list_pci_devices(host)
    if not before:
        for n in range(4):
            _write(CLASSES / f"nvme/nvme{n}", {"transport": "pcie"})
    if not before or host.ports != before.ports:
        _list_adapters(host)
    _write(CLASSES / "dmi/id", {"bios_version": host.bios})
    if not before:
        _list_identity(host)
    HOOK.unlink(missing_ok=True)
    if host.gpus and host.enroot_hook:
        _write(HOOK.parent, {HOOK.name: "#!/bin/sh"})
        HOOK.chmod(0o755)
    network_tests.apply(host, before)
    chassis.apply(host, before)
    if before:
        processes.apply(host, before)
        training.apply(host, before)


def _list_identity(host: Host) -> None:
    """Only root can read it, as on a real machine."""
    uuid, serial = wiring.identity(host.name)
    files = {"product_uuid": uuid, "product_serial": serial}
    _write(CLASSES / "dmi/id", files)
    for name in files:
        (CLASSES / "dmi/id" / name).chmod(0o400)


def _list_pci_devices(host: Host) -> None:
    kind = host.kind
    devices = {gpu.bus: (NVIDIA, GPU_CLASS, kind.device_id) for gpu in host.gpus}
    devices |= {5 + n: (NVIDIA, NVSWITCH_CLASS, "22a3") for n in range(kind.nvswitches)}
    devices |= {5 + 0x20 * n: (AMD, ACCELERATOR_CLASS, kind.device_id) for n in range(kind.amd_gpus)}
    shutil.rmtree(PCI, ignore_errors=True)
    PCI.mkdir(parents=True)
    for bus, (vendor, device_class, device) in devices.items():
        _write(PCI / f"0000:{bus:02x}:00.0", {"vendor": vendor, "class": device_class, "device": f"0x{device}"})


def _list_adapters(host: Host) -> None:
    shutil.rmtree(CLASSES / "infiniband", ignore_errors=True)
    for port in host.ports:
        adapter = CLASSES / "infiniband" / port.device
        if host.kind.in_cloud:
            _list_efa(adapter)
            continue
        _write(adapter, {"fw_ver": "28.43.2026", "board_id": "MT_0000000838", "hca_type": "MT4129"})
        state, physical = ("4: ACTIVE", "5: LinkUp") if port.active else ("1: DOWN", "2: Polling")
        rate = f"{100 * port.lanes} Gb/sec ({port.lanes}X NDR)"
        _write(adapter / "ports/1", {"state": state, "phys_state": physical, "rate": rate, "link_layer": "InfiniBand"})
        quiet = ("symbol_error", "port_rcv_errors", "local_link_integrity_errors", "link_error_recovery")
        _write(adapter / "ports/1/counters", {"link_downed": str(port.link_downed), **dict.fromkeys(quiet, "0")})


def _list_efa(adapter: Path) -> None:
    """Its driver reports a port that is active whatever happens, and none of InfiniBand's counters."""
    _write(adapter, {"fw_ver": "0.0.0.0", "node_type": "7: unspecified"})
    port = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "100 Gb/sec (4X EDR)", "link_layer": "Unknown"}
    _write(adapter / "ports/1", port)
    _write(adapter / "ports/1/hw_counters", {"rx_drops": "0", "tx_pkts": "48211"})


def _write(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (folder / name).write_text(f"{value}\n")
