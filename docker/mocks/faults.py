"""The faults that `docker/testbed break` knows. Each changes a host, or one GPU of it."""

from collections.abc import Callable

from mocks.hardware import Host

Fault = Callable[[Host, int], None]
FAULTS: dict[str, Fault] = {}


def fault(change: Fault) -> Fault:
    FAULTS[change.__name__.replace("_", "-")] = change
    return change


@fault
def gpu_lost(host: Host, gpu: int) -> None:
    """A GPU falls off the bus."""
    host.gpus[gpu].lost = True


@fault
def gpu_missing(host: Host, gpu: int) -> None:
    """The node has booted with one GPU fewer."""
    host.gpus.pop()


@fault
def gpu_needs_reset(host: Host, gpu: int) -> None:
    """The driver asks for a GPU reset."""
    host.gpus[gpu].recovery_action = "Reset"


@fault
def mig_lost(host: Host, gpu: int) -> None:
    """A GPU has lost its MIG instances, as after a reboot."""
    host.gpus[gpu].mig_instances = 0


@fault
def driver_mismatch(host: Host, gpu: int) -> None:
    """The driver package was upgraded under the loaded module."""
    host.library = "580.126.09"


@fault
def driver_unloaded(host: Host, gpu: int) -> None:
    """The kernel module is not loaded."""
    host.driver_loaded = False


@fault
def driver_hang(host: Host, gpu: int) -> None:
    """nvidia-smi and dcgmi never return."""
    host.driver_hangs = True


@fault
def ecc_dbe(host: Host, gpu: int) -> None:
    """Three double-bit errors since the driver loaded."""
    host.gpus[gpu].double_bit_errors += 3
    host.gpus[gpu].lifetime_errors += 3


@fault
def ecc_history(host: Host, gpu: int) -> None:
    """Errors long ago, since repaired. The GPU is healthy."""
    host.gpus[gpu].lifetime_errors += 2
    host.gpus[gpu].remapped_rows += 1


@fault
def ecc_off(host: Host, gpu: int) -> None:
    """ECC is switched off."""
    host.gpus[gpu].ecc = False


@fault
def remap_pending(host: Host, gpu: int) -> None:
    """A memory row waits for a reset to be remapped."""
    host.gpus[gpu].remap_pending = True


@fault
def remap_failed(host: Host, gpu: int) -> None:
    """A memory row could not be remapped."""
    host.gpus[gpu].remap_failed = True


@fault
def sram_threshold(host: Host, gpu: int) -> None:
    """SRAM errors have passed NVIDIA's limit for a replacement."""
    host.gpus[gpu].sram_threshold = True


@fault
def nouveau(host: Host, gpu: int) -> None:
    """The nouveau driver is loaded too, which only dcgmi notices."""
    host.nouveau = True


@fault
def persistence_off(host: Host, gpu: int) -> None:
    """Persistence mode is off."""
    host.gpus[gpu].persistence = False


@fault
def fabric_manager_down(host: Host, gpu: int) -> None:
    """Fabric Manager has died. The GPUs stay registered until their next reset."""
    host.services["nvidia-fabricmanager"] = "failed"


@fault
def fabric_manager_mismatch(host: Host, gpu: int) -> None:
    """Fabric Manager refused to start with this driver, so no GPU registered."""
    fabric_manager_down(host, gpu)
    host.fabric_manager, host.fabric_registered = "580.95.05", False


@fault
def fabric_stuck(host: Host, gpu: int) -> None:
    """Fabric Manager runs, and yet no GPU has registered."""
    host.fabric_registered = False


@fault
def clock_skew(host: Host, gpu: int) -> None:
    """chrony is content with a server that is 412 s ahead."""
    host.clock_ahead = 412


@fault
def clock_slewing(host: Host, gpu: int) -> None:
    """The clock is 30 s behind, and chrony knows it."""
    host.clock_ahead, host.time_source = -30, "slewing"


@fault
def clock_unsynchronised(host: Host, gpu: int) -> None:
    """chrony has no source."""
    host.time_source = "none"


@fault
def clock_local(host: Host, gpu: int) -> None:
    """chrony follows its own clock."""
    host.time_source = "local"


@fault
def clock_stale(host: Host, gpu: int) -> None:
    """chrony last heard from its server two days ago."""
    host.time_source = "stale"


@fault
def chronyd_down(host: Host, gpu: int) -> None:
    """chronyd is stopped."""
    host.services["chrony"] = "inactive"


@fault
def sshd_down(host: Host, gpu: int) -> None:
    """sshd is stopped, while slurmd runs on."""
    host.sshd = False
