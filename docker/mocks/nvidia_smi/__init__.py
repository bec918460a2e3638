"""`nvidia-smi`: what is asked for, and the errors that come in place of any."""

import os
from collections.abc import Callable, Iterator

from mocks.hardware import Host, not_mocked
from mocks.nvidia_smi import control, links, mig, report

NO_PERMISSION = 4
NO_DRIVER = (
    "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. "
    "Make sure that the latest NVIDIA driver is installed and running.\n\n"
)


def _listing(host: Host) -> Iterator[str]:
    for gpu in host.gpus:
        yield host.heading(gpu)
        for n, device in enumerate(name for instance in gpu.instances for name in instance.devices):
            yield f"  MIG {device:11} Device  {n}: (UUID: MIG-{host.uuid(gpu.index, n)})"


REPORTS: dict[str, Callable[[Host], Iterator[str]]] = {
    "-q -x": report.document,
    "-x -q": report.document,
    "-L": _listing,
    "nvlink -s": links.states,
    "nvlink -e": links.errors,
    "topo -m": links.topology,
    "--query-compute-apps=pid --format=csv,noheader": lambda host: (
        str(gpu.rank_pid or host.stray_pid) for gpu in host.gpus if gpu.rank_pid or gpu.has_stray
    ),
}


def run(host: Host, arguments: list[str]) -> tuple[str, int]:
    host.call_driver()
    if arguments in (["-r"], ["--gpu-reset"]):
        if os.geteuid():
            return "", NO_PERMISSION
        text, code = _error(host) or control.reset(host)
        host.resets += code == 0
        host.refused_resets += code != 0
        return text, code
    if error := _error(host):
        return error
    if not (lines := REPORTS.get(" ".join(arguments))):
        return _on_gpus(host, arguments)
    corrupt = [gpu for gpu in host.gpus if gpu.inforom_corrupt and lines is report.document]
    warnings = [f"WARNING: infoROM is corrupted at gpu 0000:{gpu.bus:02X}:00.0" for gpu in corrupt]
    return "".join(f"{line}\n" for line in (*lines(host), *warnings)), 14 if corrupt else 0


def _error(host: Host) -> tuple[str, int] | None:
    if not host.has_driver:
        return NO_DRIVER, 9
    if host.library != host.driver:
        version = host.library.rpartition(".")[0]
        return f"Failed to initialize NVML: Driver/library version mismatch\nNVML library version: {version}\n", 18
    for gpu in host.gpus:
        if gpu.lost:
            advice = "GPU is lost. Reboot the system to recover this GPU"
            return f"Unable to determine the device handle for GPU 0000:{gpu.bus:02X}:00.0: {advice}\n", 15
    return None


def _on_gpus(host: Host, arguments: list[str]) -> tuple[str, int]:
    """The commands that take `-i`."""
    words, gpus = list(arguments), host.gpus
    if "-i" in words[:-1]:
        at = words.index("-i")
        gpus = [gpu for gpu in gpus if str(gpu.index) in words[at + 1].split(",")]
        del words[at : at + 2]
    if not gpus:
        return "No devices were found\n", 6
    match words:
        case ["-q", "-x"]:
            return "".join(f"{line}\n" for line in report.document(host, gpus)), 0
        case [query, "--format=csv,noheader"] if query.startswith("--query-gpu="):
            return control.query(host, gpus, query.removeprefix("--query-gpu=").split(","))
        case ["-pm" | "-mig", _] | ["mig", "-dci" | "-dgi" | "-cgi" | "-cci", *_] if os.geteuid():
            return "", NO_PERMISSION
        case ["-pm", "0" | "1" as mode]:
            return control.set_persistence(gpus, on=mode == "1")
        case ["-mig", "0" | "1" as mode]:
            return mig.set_mode(host, gpus, on=mode == "1")
        case ["mig", "-lgip"]:
            return mig.list_profiles(host, gpus)
        case ["mig", "-cci", profiles, "-gi", instance] if len(gpus) == 1:
            return mig.create_compute_instances(gpus[0], instance, profiles.split(","))
        case ["mig", "-dci"] if len(gpus) == 1:
            return mig.destroy_compute_instances(gpus[0])
        case ["mig", "-dgi"] if len(gpus) == 1:
            return mig.destroy_gpu_instances(gpus[0])
        case ["mig", "-cgi", profiles] | ["mig", "-cgi", profiles, "-C"] if len(gpus) == 1:
            return mig.create(host, gpus[0], profiles.split(","), with_compute="-C" in words)
    return not_mocked("nvidia-smi", arguments)
