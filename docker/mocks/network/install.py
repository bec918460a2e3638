"""Puts the tests on a host, and tells the other hosts what its hardware can carry."""

import json
from pathlib import Path

from mocks.hardware import Gpu, Host
from mocks.network.fabric import SHARED

FOLDER = Path("/opt/nettests")
TOOLS = ("all_reduce_perf", "alltoall_perf", "sendrecv_perf", "ib_write_bw", "nvbandwidth")
STALLS = {"net-hang", "nccl-hang", "tests-last", "pairs-last"}


def apply(host: Host, before: Host | None) -> None:
    if not host.gpus or (before and record(before) == record(host)):
        return
    faults = set(host.network_faults)
    FOLDER.mkdir(exist_ok=True)
    for tool in TOOLS:
        if "tests-missing" in faults:
            (FOLDER / tool).unlink(missing_ok=True)
        elif not (FOLDER / tool).exists():
            (FOLDER / tool).symlink_to(Path(__file__).with_name("task.sh"))
    (SHARED / "ended").mkdir(parents=True, exist_ok=True)
    (SHARED / "ended").chmod(0o1777)
    for mark, is_set in {"stalls": faults & STALLS, "no-mpi": "tests-without-mpi" in faults}.items():
        if is_set:
            (SHARED / f"{host.name}.{mark}").touch()
        else:
            (SHARED / f"{host.name}.{mark}").unlink(missing_ok=True)
    new = SHARED / f"{host.name}.new"
    new.write_text(json.dumps(record(host)))
    new.replace(new.with_suffix(".json"))


def record(host: Host) -> dict[str, object]:
    """The arguments of a `fabric.Node`."""
    kind = host.kind
    return {
        "name": host.name,
        "model": kind.model,
        "memory": kind.memory_mib * 2**20,
        "has_nvlink": bool(kind.nvlinks),
        "buses": [gpu.bus for gpu in host.gpus],
        "nvlink": [_nvlink_share(host, gpu) for gpu in host.gpus],
        "pcie": [gpu.pcie_width / kind.lanes for gpu in host.gpus],
        "adapters": {port.device: port.active * port.throughput * port.lanes / 4 for port in host.ports},
        "multicast_works": host.multicast_works,
        "cuda_error": _cuda_error(host),
        "faults": [*host.network_faults, *(["nccl-hang"] if host.driver_hangs else [])],
    }


def _nvlink_share(host: Host, gpu: Gpu) -> float:
    links = host.kind.nvlinks or 1
    working = links - len(gpu.links_down) - (0 if gpu.slow_link is None else 0.5)
    return gpu.throughput * max(working / links, 0.05)


def _cuda_error(host: Host) -> str | None:
    if not host.driver_loaded:
        return "no CUDA-capable device is detected"
    if host.library != host.driver:
        return "system has unsupported display driver / cuda driver combination"
    if any(gpu.lost for gpu in host.gpus):
        return "unknown error"
    if host.kind.nvswitches and not host.fabric_registered:
        return "system not yet initialized"
    return None
