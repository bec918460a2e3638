"""Faults of a host's software, clock, disks and memory."""

import time

from mocks.faults.registry import fault
from mocks.hardware import Host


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
def clock_adrift(host: Host, gpu: int) -> None:
    """chronyd is stopped, and the clock has fallen 30 s behind."""
    clock_slewing(host, gpu)
    chronyd_down(host, gpu)


@fault
def clock_source_down(host: Host, gpu: int) -> None:
    """chrony has no source, and the clock has fallen 30 s behind."""
    host.clock_ahead, host.time_source = -30, "none"


@fault
def just_booted(host: Host, gpu: int) -> None:
    """The node has been up for 30 s. It is healthy, and another fault plays what has yet to start."""
    host.booted = time.time() - 30


@fault
def sshd_down(host: Host, gpu: int) -> None:
    """sshd is stopped, while slurmd runs on."""
    host.sshd = False


@fault
def slurmd_down(host: Host, gpu: int) -> None:
    """slurmd has ended."""
    host.services["slurmd"] = "failed"


@fault
def munge_down(host: Host, gpu: int) -> None:
    """munged has ended, so slurmd runs on and can answer nobody."""
    host.services["munge"] = "failed"


@fault
def process_stuck(host: Host, gpu: int) -> None:
    """A user's process waits in state D, and can be killed. It shows after `checks.system.stuck_after`."""
    host.blocked = "waiting"


@fault
def process_unkillable(host: Host, gpu: int) -> None:
    """A process was killed, and `ps` shows it in state D until a boot. It shows after `checks.system.stuck_after`."""
    host.blocked = "killed"


@fault
def toolkit_broken(host: Host, gpu: int) -> None:
    """The NVIDIA Container Toolkit does not find the driver."""
    host.toolkit_works = False


@fault
def enroot_hook_missing(host: Host, gpu: int) -> None:
    """enroot has lost its NVIDIA hook."""
    host.enroot_hook = False


@fault
def mount_hang(host: Host, gpu: int) -> None:
    """`stat` of /shared never returns. It needs /shared in `checks.host.mounts`."""
    host.hung_path = "/shared"


@fault
def disk_full(host: Host, gpu: int) -> None:
    """`stat` shows /tmp as full."""
    host.full_path = "/tmp"


@fault
def dimm_lost(host: Host, gpu: int) -> None:
    """The node has booted with a sixteenth of its memory missing. It fails once a sweep on duty has seen more."""
    host.memory_mib -= host.memory_mib // 16


@fault
def cpus_offline(host: Host, gpu: int) -> None:
    """Four CPUs are offline."""
    host.cpus -= 4


@fault
def old_firmware(host: Host, gpu: int) -> None:
    """An upgrade of the BIOS, the VBIOS and OFED has missed the node."""
    host.bios, host.vbios, host.ofed = "1.1.3", "96.00.74.00.01", "23.10-3.2.2.0"


@fault
def psu_failed(host: Host, gpu: int) -> None:
    """A power supply has failed, which the BMC notices, and NVSM with `checks.nvsm.enabled`."""
    host.psu_works = False
    host.bmc_events.append(("psu-failed", time.time()))
