"""What levels 2 to 4 add to `dcgmi diag`."""

import fcntl
import signal
from collections.abc import Iterator
from typing import Any

from mocks.hardware import ANSWERS, STATE, Gpu, Host

TESTS = [
    (2, "Hardware", "memory", "GPU Memory"),
    (2, "Integration", "pcie", "PCIe"),
    (3, "Hardware", "diagnostic", "Diagnostic"),
    (3, "Hardware", "eud", "EUD Test"),
    (3, "Stress", "memory_bandwidth", "Memory Bandwidth"),
    (3, "Stress", "targeted_stress", "Targeted Stress"),
    (3, "Stress", "targeted_power", "Targeted Power"),
    (4, "Stress", "memtest", "Memtest"),
    (4, "Hardware", "pulse_test", "Pulse Test"),
]
"""The level, the category, and the names in DCGM 4 and 3."""
ENGINE = STATE / "diag.lock"
IN_USE, ALREADY_RUNNING = -34, -39
STOPS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}


def occupy(host: Host, level: int) -> tuple[int, str] | None:
    """Take as long as the tests do. DCGM's return code and text, if they did not come to an end."""
    if level > 1 and host.diag_refusals:
        host.diag_refusals -= 1
        return _busy(host)
    if level == 1 and not ENGINE.exists():
        return None
    with ENGINE.open("r" if level == 1 else "w") as lock:
        try:
            fcntl.flock(lock, (fcntl.LOCK_SH if level == 1 else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return _busy(host)
        if level > 1:
            for answer in ANSWERS.glob("dcgmi diag *"):
                answer.unlink(missing_ok=True)
            signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
            if signal.sigtimedwait(STOPS, host.diag_seconds):
                return -53, "The DCGM diagnostic was killed by a signal"
    return None


def _busy(host: Host) -> tuple[int, str]:
    if [int(part) for part in host.kind.dcgm.split(".")] >= [4, 3, 1]:
        return IN_USE, "The requested operation could not be completed because the affected resource is in use"
    return ALREADY_RUNNING, "A diag instance is already running, cannot run a new diag until the current one finishes"


def fail(host: Host, level: int) -> bool:
    return level > 1 and not host.diag_skips and any(gpu.bad_cells for gpu in host.gpus)


def find_narrow_links(host: Host, level: int) -> bool:
    return level > 1 and not host.diag_skips and any(gpu.pcie_width < 16 for gpu in host.gpus)


def categories(host: Host, level: int, v4: bool) -> Iterator[dict[str, Any]]:
    for category in ("Hardware", "Integration", "Stress") if v4 else ("Integration", "Hardware", "Stress"):
        names = [(new, old) for least, its, new, old in TESTS if least <= level and its == category]
        if tests := [_test(host, new, None if v4 else old) for new, old in names]:
            yield {"category": category, "tests": tests}


def _test(host: Host, name: str, old_name: str | None) -> dict[str, Any]:
    def result(gpu: Gpu) -> dict[str, Any]:
        if host.diag_skips or name == "eud" or (name == "memory" and not gpu.ecc):
            return {"status": "Skip"}
        if name == "memory" and gpu.bad_cells:
            text = f"Found 12 faulty memory elements on GPU {gpu.index} Run a field diagnostic on the GPU."
            error = {"error_category": 10, "error_id": 52, "error_severity": 2, "warning": text}
            return {"status": "Fail", "warnings": [error]}
        if name == "pcie" and gpu.pcie_width < 16:
            text = (
                f"GPU {gpu.index} is running at PCI link width {gpu.pcie_width}X, which is below the minimum allowed "
                "link generation of 16 (parameter min_pci_width)"
            )
            error = {"error_category": 13, "error_id": 46, "error_severity": 5, "warning": text}
            return {"status": "Fail", "warnings": [error]}
        return {"status": "Pass"}

    if old_name:
        return {"name": old_name, "results": [{"gpu_id": str(gpu.index)} | result(gpu) for gpu in host.gpus]}
    results = [{"entity_group": "GPU", "entity_group_id": 1, "entity_id": gpu.index} | result(gpu) for gpu in host.gpus]
    summary = next(status for status in ("Fail", "Pass", "Skip") if any(r["status"] == status for r in results))
    return {"name": name, "results": results, "test_summary": {"status": summary}}
