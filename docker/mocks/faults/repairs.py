"""Faults that a repair does not cure, or that make it fail."""

import math

from mocks.faults.gpus import ecc_dbe, gpu_lost, mig_lost, stray_process
from mocks.faults.links import fabric_manager_down
from mocks.faults.registry import fault
from mocks.faults.system import clock_slewing
from mocks.hardware import Host


@fault
def reset_fails(host: Host, gpu: int) -> None:
    """Every GPU reset fails. Until one is tried, the node looks healthy."""
    host.gpus[gpu].reset_fails = True


@fault
def ecc_returns(host: Host, gpu: int) -> None:
    """Double-bit errors that come back after every reset and reboot."""
    ecc_dbe(host, gpu)
    host.gpus[gpu].ecc_returns = True


@fault
def lost_for_good(host: Host, gpu: int) -> None:
    """A GPU is off the bus, and a reboot does not bring it back."""
    gpu_lost(host, gpu)
    host.gpus[gpu].lost_for_good = True


@fault
def fm_crashes(host: Host, gpu: int) -> None:
    """Fabric Manager has died, and fails again at each start."""
    fabric_manager_down(host, gpu)
    host.fabric_manager_crashes = True


@fault
def clock_stuck(host: Host, gpu: int) -> None:
    """The clock is 30 s behind, and stepping it does not help."""
    clock_slewing(host, gpu)
    host.clock_stuck = True


@fault
def mig_stuck(host: Host, gpu: int) -> None:
    """A GPU has lost its MIG instances, and none can be created."""
    mig_lost(host, gpu)
    host.gpus[gpu].mig_stuck = True


@fault
def stray_returns(host: Host, gpu: int) -> None:
    """A stray process keeps its GPU after it is killed, until a reboot."""
    stray_process(host, gpu)
    host.stray_pid, host.stray_stays = None, True


@fault
def slow_boot(host: Host, gpu: int) -> None:
    """A reboot takes 20 s."""
    host.boot_seconds = 20


@fault
def no_boot(host: Host, gpu: int) -> None:
    """The node does not come back from a reboot."""
    host.boot_seconds = math.inf
