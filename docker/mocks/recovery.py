"""What starting a service, resetting a GPU and booting do to a host's state."""

import time
import uuid

from mocks import processes
from mocks.hardware import SETTLE_SECONDS, Gpu, Host

GPU_CLIENTS = ("nvidia-dcgm", "nvidia-fabricmanager", "nvidia-persistenced")


def is_held(host: Host, gpu: Gpu) -> bool:
    """NVIDIA's daemons are only states here. Any real process that has a device open counts too."""
    has_client = any(host.services.get(unit) == "active" for unit in GPU_CLIENTS)
    return gpu.has_stray or has_client or host.display_modules.get("nvidia_drm") or processes.hold_a_gpu()


def dependants(host: Host, unit: str) -> list[str]:
    return [name for name, required in host.requires.items() if required == unit]


def stop(host: Host, unit: str) -> None:
    """What requires it stops too, and does not come back with it."""
    for dependant in dependants(host, unit):
        stop(host, dependant)
    host.services[unit] = "inactive"
    if unit == "nvidia-persistenced":
        for gpu in host.gpus:
            gpu.persistence = False


def start(host: Host, unit: str) -> None:
    if unit in host.requires and host.services[host.requires[unit]] != "active":
        start(host, host.requires[unit])
    host.services[unit] = "active"
    host.starts[unit] = host.starts.get(unit, 0) + 1
    match unit:
        case "nvidia-fabricmanager":
            host.fabric_manager_restarts = 0
            if host.fabric_manager_crashes or not host.driver_loaded or host.fabric_manager != host.driver:
                host.services[unit] = "failed"
            else:
                # A GPU registers once after each reset. It goes on showing that, but a new manager does not know it.
                host.multicast_works, host.fabric_registered = not host.fabric_registered, True
        case "nvidia-persistenced":
            for gpu in host.gpus:
                gpu.persistence = True
        case "chrony" if host.time_source == "stale":
            host.time_source = "none"


def reset(host: Host, gpu: Gpu) -> None:
    gpu.double_bit_errors = 3 if gpu.ecc_returns else 0
    gpu.lifetime_errors += gpu.double_bit_errors
    gpu.remapped_rows += gpu.remap_pending
    gpu.remap_pending, gpu.recovery_action, gpu.used_mib = False, "None", 0
    gpu.links_down, gpu.slow_link, gpu.crc_errors = [], None, 0
    # Only Ampere keeps the mode in its infoROM.
    gpu.mig_mode = gpu.mig_pending = gpu.mig_pending and host.kind.architecture == "Ampere"
    gpu.instances = []
    host.settled |= {part: time.time() + SETTLE_SECONDS for part in host.slow_parts if part != "driver"}
    if host.kind.nvswitches:
        host.fabric_registered = False


def boot(host: Host) -> None:
    host.boot_id, host.booted, host.log = str(uuid.uuid4()), time.time(), []
    # A mismatch comes from a package update, which takes Fabric Manager along.
    if host.fabric_manager == host.driver:
        host.fabric_manager = host.library
    host.driver, host.driver_loaded, host.driver_hangs = host.library, True, False
    host.sshd, host.hung_path, host.stray_pid, host.stray_stays = True, None, None, False
    host.blocked, host.blocked_pid = None, None
    host.has_agent, host.clients, host.exporter = False, {}, host.exporter and "running"
    host.display_modules = dict.fromkeys(host.display_modules, True)
    host.settled = dict.fromkeys(host.slow_parts, time.time() + SETTLE_SECONDS)
    present = {gpu.index: gpu for gpu in host.gpus}
    slots = [index for index in range(host.kind.gpus) if index not in host.empty_slots]
    host.gpus = [present.get(index) or Gpu.new(index, host.kind) for index in slots]
    for gpu in host.gpus:
        gpu.lost, gpu.has_stray = gpu.lost_for_good, False
        reset(host, gpu)
    for unit in host.services:
        start(host, unit)
