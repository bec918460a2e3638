"""`nvidia-smi -mig`, and `mig -dci`, `-dgi` and `-cgi`. Slices are counted, not placed, so order does not matter."""

from typing import NamedTuple

from mocks import recovery
from mocks.hardware import Gpu, Host, Instance
from mocks.nvidia_smi.control import MODES

BAD_ARGUMENT, UNSUPPORTED, NOT_FOUND, OTHER = 2, 3, 6, 255
IN_USE = "In use by another client"


class Profile(NamedTuple):
    id: int
    compute: int
    """Of 7 slices."""
    memory: int
    """Of 8 slices."""


PROFILES = (Profile(19, 1, 1), Profile(14, 2, 2), Profile(9, 3, 4), Profile(5, 4, 4), Profile(0, 7, 8))


def set_mode(host: Host, gpu: Gpu, *, on: bool) -> tuple[str, int]:
    if not host.kind.has_mig:
        return "", UNSUPPORTED
    if gpu.instances and not on:
        return "", OTHER
    gpu.mig_pending = on
    # Ampere changes its mode in a reset.
    if gpu.mig_mode != on and host.kind.architecture == "Ampere" and recovery.is_held(host, gpu):
        pending = f"pending {'enable' if on else 'disable'} state"
        return f"Warning: MIG mode is in {pending} for GPU {gpu.address}:{IN_USE}\nAll done.\n", 0
    gpu.mig_mode = on
    return f"{MODES[on]} MIG Mode for GPU {gpu.address}\nAll done.\n", 0


def destroy_compute_instances(gpu: Gpu) -> tuple[str, int]:
    if not gpu.mig_devices:
        return "No compute instances found: Not Found\n", NOT_FOUND
    if gpu.has_stray:
        return f"Failed to destroy compute instances: {IN_USE}\n", OTHER
    text = ""
    for device in gpu.mig_devices:
        device.has_compute = False
        text += f"Successfully destroyed compute instance ID  0 from GPU {gpu.index:2} GPU instance ID {device.id:2}\n"
    return text, 0


def destroy_gpu_instances(gpu: Gpu) -> tuple[str, int]:
    if not gpu.instances:
        return "No GPU instances found: Not Found\n", NOT_FOUND
    if gpu.mig_devices:
        text = f"Unable to destroy GPU instance ID {gpu.mig_devices[0].id:2} from GPU {gpu.index:2}: {IN_USE}\n"
        return f"{text}Failed to destroy GPU instances: {IN_USE}\n", OTHER
    gone, gpu.instances = gpu.instances, []
    return "".join(f"Successfully destroyed GPU instance ID {each.id:2} from GPU {gpu.index:2}\n" for each in gone), 0


def create(host: Host, gpu: Gpu, wanted: list[str], *, with_compute: bool) -> tuple[str, int]:
    """The instances before the first that fails stay."""
    if not gpu.mig_mode:
        return "", NOT_FOUND
    gigabytes = round(host.kind.memory_mib / 1024 / 8)
    profiles = {f"{profile.compute}g.{profile.memory * gigabytes}gb": profile for profile in PROFILES}
    text = ""
    for word in wanted:
        failure = f"Unable to create a GPU instance on GPU {gpu.index:2} using profile {word}"
        name = next((name for name, profile in profiles.items() if word in (name, str(profile.id))), None)
        if name is None:
            return text + _refusal(failure, "Invalid Argument"), BAD_ARGUMENT
        taken = [profiles[name], *(profiles[instance.profile] for instance in gpu.instances)]
        if gpu.mig_stuck or sum(each.compute for each in taken) > 7 or sum(each.memory for each in taken) > 8:
            return text + _refusal(failure, "Insufficient Resources"), OTHER
        gpu.instances.append(Instance(len(taken), name, with_compute))
        place = f"GPU instance ID {len(taken):2} on GPU {gpu.index:2}"
        text += f"Successfully created {place} using profile MIG {name} (ID {profiles[name].id:2})\n"
    return text, 0


def _refusal(failure: str, why: str) -> str:
    return f"{failure}: {why}\nFailed to create GPU instances: {why}\n"
