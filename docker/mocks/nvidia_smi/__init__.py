"""`nvidia-smi`: which report is asked for, and the errors that come in place of any."""

from collections.abc import Callable, Iterator

from mocks.hardware import DRIVER, Host, not_mocked
from mocks.nvidia_smi import links, report

NO_DRIVER = (
    "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. "
    "Make sure that the latest NVIDIA driver is installed and running.\n\n"
)


def _listing(host: Host) -> Iterator[str]:
    for gpu in host.gpus:
        yield host.heading(gpu)
        for device in range(gpu.mig_instances):
            yield f"  MIG 3g.20gb     Device  {device}: (UUID: MIG-{host.uuid(gpu.index, device)})"


REPORTS: dict[str, Callable[[Host], Iterator[str]]] = {
    "-q -x": report.document,
    "-x -q": report.document,
    "-L": _listing,
    "nvlink -s": links.states,
    "nvlink -e": links.errors,
    "topo -m": links.topology,
    "--query-compute-apps=pid --format=csv,noheader": lambda host: (
        str(host.stray_pid) for gpu in host.gpus if gpu.has_stray
    ),
}


def run(host: Host, arguments: list[str]) -> tuple[str, int]:
    lines = REPORTS.get(" ".join(arguments)) or not_mocked("nvidia-smi", arguments)
    host.call_driver()
    if not host.driver_loaded:
        return NO_DRIVER, 9
    if host.library != DRIVER:
        version = host.library.rpartition(".")[0]
        return f"Failed to initialize NVML: Driver/library version mismatch\nNVML library version: {version}\n", 18
    for gpu in host.gpus:
        if gpu.lost:
            advice = "GPU is lost. Reboot the system to recover this GPU"
            return f"Unable to determine the device handle for GPU 0000:{gpu.bus:02X}:00.0: {advice}\n", 15
    corrupt = [gpu for gpu in host.gpus if gpu.inforom_corrupt and lines is report.document]
    warnings = [f"WARNING: infoROM is corrupted at gpu 0000:{gpu.bus:02X}:00.0" for gpu in corrupt]
    return "".join(f"{line}\n" for line in (*lines(host), *warnings)), 14 if corrupt else 0
