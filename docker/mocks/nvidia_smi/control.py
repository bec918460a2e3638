"""`nvidia-smi -r`, `-pm` and `--query-gpu`."""

from mocks import recovery
from mocks.hardware import Gpu, Host, not_mocked
from mocks.nvidia_smi.load import load_of

MODES = {True: "Enabled", False: "Disabled"}


def reset(host: Host) -> tuple[str, int]:
    refusals = [f"  GPU {gpu.address}: In use by another client\n" for gpu in host.gpus if recovery.is_held(host, gpu)]
    refusals = refusals or [f"  GPU {gpu.address}: Unknown Error\n" for gpu in host.gpus if gpu.reset_fails]
    if refusals:
        return "The following GPUs could not be reset:\n" + "".join(refusals), 255
    for gpu in host.gpus:
        recovery.reset(host, gpu)
    return "".join(f"GPU {gpu.address} was successfully reset.\n" for gpu in host.gpus) + "All done.\n", 0


def set_persistence(gpus: list[Gpu], *, on: bool) -> tuple[str, int]:
    text = ""
    for gpu in gpus:
        news = f"Persistence mode is already {MODES[on]}" if gpu.persistence == on else f"{MODES[on]} persistence mode"
        text += f"{news} for GPU {gpu.address}.\n"
        gpu.persistence = on
    return f"{text}All done.\n", 0


def query(host: Host, gpus: list[Gpu], fields: list[str]) -> tuple[str, int]:
    def row(gpu: Gpu) -> str:
        load = load_of(host, gpu)
        values = {
            "clocks.sm": f"{load.mhz} MHz",
            "power.draw": f"{load.watts:.2f} W",
            "power.limit": f"{load.limit:.2f} W",
            "index": str(gpu.index),
            "persistence_mode": MODES[gpu.persistence],
            "driver_version": host.driver,
            "mig.mode.current": MODES[gpu.mig_mode] if host.kind.has_mig else "[N/A]",
            "mig.mode.pending": MODES[gpu.mig_pending] if host.kind.has_mig else "[N/A]",
            "serial": host.serial(gpu),
            "uuid": f"GPU-{host.uuid(gpu.index)}",
        }
        return ", ".join(values.get(name) or not_mocked("nvidia-smi", [f"--query-gpu={name}"]) for name in fields)

    return "".join(f"{row(gpu)}\n" for gpu in gpus), 0
