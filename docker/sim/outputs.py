"""What the tools of a simulated node print. Its faults are on the last GPU."""

import json
from collections.abc import Collection
from functools import cache

from sim.machine import SimMachine

DRIVER = "580.105.08"
_LOAD_TESTS = {
    1: ["software"],
    2: ["memory", "pcie"],
    3: ["diagnostic", "targeted_stress", "targeted_power", "memory_bandwidth"],
    4: ["memtest", "pulse_test"],
}


def _address(index: int) -> str:
    return f"0000:{0x1A + 0x10 * index:02X}:00.0"


def _tags(**values: object) -> str:
    return "".join(f"<{tag}>{value}</{tag}>\n" for tag, value in values.items())


def _count(machine: SimMachine) -> int:
    return machine.controller.conf.gpus - ("gpu-missing" in machine.faults)


def nvidia_smi(machine: SimMachine) -> str:
    return _report(machine.name, _count(machine), machine.parts, frozenset(machine.faults))


@cache
def _report(name: str, gpus: int, parts: int, faults: frozenset[str]) -> str:
    cards = [_gpu(n, f"{name}-{n}-0", faults & {"fm-never-started"}) for n in range(gpus - 1)]
    lost = ""
    if "gpu-lost" in faults:
        lost = f"Unable to determine the device handle for GPU{_address(gpus - 1)}: Unknown Error\n"
    else:
        cards.append(_gpu(gpus - 1, f"{name}-{gpus - 1}-{parts}", faults))
    head = _tags(driver_version=DRIVER, attached_gpus=gpus)
    return f'{lost}<?xml version="1.0" ?>\n<nvidia_smi_log>\n{head}{"".join(cards)}</nvidia_smi_log>\n'


def _gpu(index: int, serial: str, faults: Collection[str]) -> str:
    errors = int("ecc-dbe" in faults or "ecc-returns" in faults)
    is_joined = "fm-never-started" not in faults
    degrees = 87 if "hot" in faults else 71 if "power-cap" in faults else 35
    body = _tags(
        product_name="NVIDIA H100 80GB HBM3",
        serial=serial,
        uuid=f"GPU-{serial}",
        persistence_mode="Enabled",
        gpu_recovery_action="None",
        ecc_mode=_tags(current_ecc="Enabled", pending_ecc="Enabled"),
        ecc_errors=_tags(
            volatile=_tags(dram_correctable=0, dram_uncorrectable=errors),
            aggregate=_tags(dram_correctable=0, dram_uncorrectable=errors + 3 * ("ecc-history" in faults)),
        ),
        remapped_rows=_tags(
            remapped_row_pending="Yes" if "remap-pending" in faults else "No",
            remapped_row_failure="Yes" if "remap-failed" in faults else "No",
        ),
        temperature=_tags(gpu_temp=f"{degrees} C", gpu_temp_tlimit=f"{87 - degrees} C"),
        clocks_event_reasons=_tags(
            clocks_event_reason_sw_power_cap="Active" if "power-cap" in faults else "Not Active",
            clocks_event_reason_sw_thermal_slowdown="Active" if "hot" in faults else "Not Active",
        ),
        fabric=_tags(state="Completed" if is_joined else "In Progress", status="Success" if is_joined else "N/A"),
    )
    return f'<gpu id="0000{_address(index)}">\n{body}</gpu>\n'


def pci_bus(machine: SimMachine) -> str:
    gpus = "".join(f"nvidia 0x030200 {_address(n).lower()}\n" for n in range(_count(machine)))
    return f"{gpus}nvidia 0x068000 0000:05:00.0\n"


def fabric_manager(machine: SimMachine) -> str:
    is_down = machine.faults & {"fm-never-started", "fm-down", "fm-crashes"}
    state = "ActiveState=failed\nSubState=failed" if is_down else "ActiveState=active\nSubState=running"
    return (
        f"LoadState=loaded\n{state}\nInvocationID=f{machine.fabric_starts}\nNRestarts=0\n\n"
        f"LoadState=loaded\nActiveState=active\nInvocationID=d{machine.dcgm_starts}\n"
        f"boot {machine.boot_id}\nFabric Manager version is : {DRIVER}\n"
    )


def system(machine: SimMachine) -> str:
    slurmd = "enabled slurmd\n" if "slurmd-down" in machine.faults else "running slurmd 0 900\n"
    uptime = machine.timeline.now - machine.booted
    return f"boot {uptime:.2f} {machine.boot_id}\nrunning init\n{slurmd}running munged 0 901\nend\n"


def kernel_log(machine: SimMachine) -> str:
    xid = f"[   40.000000] NVRM: Xid (PCI:{_address(_count(machine) - 1)[:-2]}): 13, Graphics SM Warp Exception\n"
    return f"boot {machine.timeline.now - machine.booted:.2f} {machine.boot_id}\n{xid * ('xid-13' in machine.faults)}"


def time_sync(machine: SimMachine) -> str:
    if "clock-unsynchronised" in machine.faults and "clock-adrift" not in machine.faults:
        return "00000000,,0,0.000000000,0.0,0.0,0.0,0.0,0.0,0.0,1.0,1.0,0.0,Not synchronised\n"
    return chrony(machine.timeline.now, clock_error(machine))


def clock_error(machine: SimMachine) -> float:
    return 40 if "clock-adrift" in machine.faults else 0


def chrony(now: float, ahead: float) -> str:
    return f"C0000201,192.0.2.1,3,{now - 20:.9f},{-ahead:.9f},0.0,0.0,-3.1,0.001,0.02,0.0004,0.0002,64.0,Normal\n"


def identity(name: str) -> tuple[str, str]:
    """The board's UUID and serial number."""
    return f"4c4c4544-0042-4310-8044-c1c04f{name.removeprefix('gpu'):0>6}", f"SN-{name}"


def diagnostic(machine: SimMachine, level: int) -> tuple[int, str]:
    """`dcgmi diag -j`, with its exit code."""
    last = _count(machine) - 1
    is_bad = level > 1 and "bad-cells" in machine.faults

    def result(test: str, gpu: int) -> dict[str, object]:
        entity = {"entity_group": "GPU", "entity_group_id": 1, "entity_id": gpu}
        if not (is_bad and test == "memory" and gpu == last):
            return entity | {"status": "Pass"}
        text = f"A memory mismatch was detected on GPU {gpu}, but no error was reported by CUDA or NVML."
        warning = {"error_category": 10, "error_id": 52, "error_severity": 2, "warning": text}
        return entity | {"status": "Fail", "warnings": [warning]}

    names = (name for least, names in _LOAD_TESTS.items() if least <= level for name in names)
    tests = [{"name": name, "results": [result(name, gpu) for gpu in range(last + 1)]} for name in names]
    document = {"DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": tests}]}}
    return 226 if is_bad else 0, json.dumps(document, indent=1) + "\n"
