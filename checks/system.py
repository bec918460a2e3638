"""These are what make Slurm lose a node, or drain it with `Kill task failed`. Whatever may be harmless only warns.

**Daemons.** A daemon is down when it has no process, and systemd is set to start it, a sweep has seen it in this boot,
or Slurm has given the node up as not responding. munged is also down when `munge -n` gets no answer in 5 s, and counts
only where slurmd has loaded `auth/munge`. A user's process does not pass for either. Neither is judged on a host that
is no Slurm node, or that Slurm is powering up or rebooting.

**State D.** A process is stuck when one of its threads has not run at all for `stuck_after`. That takes at least two
sweeps and the history, which hooks do not have. Slow I/O still runs now and then, so it never counts. Nor do the
kernel's threads, frozen processes and core dumps. A stuck process fails only if it also cannot die, and is not known to
wait for a file server. The remedy is `reboot` if it waits in NVIDIA's driver. Any other wait may yet end, so it gets a
`fix`, which ends with the process. If it stays, reboot the node.

**The kernel's log.** Corrected errors pass, and so do all errors of loop, USB, virtual and remote disks. A disk fails
only if it is the node's own (NVMe on PCIe, SATA or SAS) and a mount depends on it, which none does on one disk of a
mirror. In a saved log, NVMe disks count as such, and other disks only warn. A failure stands as one of [xid](#xid)
does: until the next boot or a repair, even if a flood pushes it out of the log. Reading the log needs root on most
systems.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `slurmd-down` | fail | fix | slurmd is not running. |
| `munge-down` | fail | fix | munged is not running or hangs, and slurmd needs it. |
| `unkillable` | fail | fix, reboot | A process was killed or has begun to exit, and is stuck in state D. |
| `memory-error` | fail | reboot | The host's memory had an uncorrectable error. If it comes again, replace the DIMM. |
| `machine-check` | fail | reboot | A CPU or the firmware reported an uncorrected error that hit running code. |
| `pcie-error` | fail | reboot | A PCIe link had a fatal error, and the kernel could not recover it. |
| `disk-error` | fail | reboot, replace | An NVMe controller is dead, or a disk has a bad sector (`replace`). |
| `file-system` | fail | reboot | ext4 has gone read-only or XFS has shut down, after an error. |
| `munge-down` | warn | | munged is not running or hangs, and the login cannot see whether slurmd needs it. |
| `stuck` | warn | | A process is stuck in state D, and nobody has killed it, or it waits for a file server. |
| `memory-error` | warn | | The kernel has taken a bad page out of use. |
| `machine-check` | warn | | An uncorrected error that the kernel could live with. |
| `pcie-error` | warn | | An uncorrected error that left the link up or was recovered, or a card was pulled out. |
| `disk-error` | warn | | Any other error of a disk that is or may be the node's own. |
| `file-system` | warn | | It has stopped, but is no longer mounted, or may not be on the node's own disks. |
| `last-boot` | warn | | A fatal error of the last boot, or one in the first two minutes, which may be as old. |
| `old` | warn | | A fault that was older than `recent` when smedic first read the log. It may well be repaired. |
| `partial` | warn | | The login cannot read the kernel's log, or see other users' processes. The rest is judged. |
| `partial` | unknown | | The same, with `required`. |
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from pydantic import Field

from smedic.api import (
    BlockedThread,
    Boot,
    CheckSettings,
    Daemons,
    Disk,
    Duration,
    ErrorKind,
    Finding,
    HardwareError,
    Node,
    Remedy,
    Sample,
    Status,
    System,
    check,
    count,
    fail,
    passed,
    span,
    unknown,
    warn,
)

IN_THE_DRIVER = re.compile(r"_nv\d|nv_|nvidia|os_|uvm_")
FOR_A_SERVER = re.compile(r"_*(?:rpc|nfs|ptlrpc|ldlm|osc_|mdc_|ll_|cl_|obd_|ceph|cifs|fuse|request_wait_answer|cxi)")
"""How the kernel's functions begin in which a thread waits for NFS, Lustre, Ceph, SMB, FUSE or GPFS."""
DISK_ERRORS = {
    ErrorKind.DISK: ("disk-error", "had an error", None),
    ErrorKind.MEDIUM: ("disk-error", "has a bad sector", Remedy.REPLACE),
    ErrorKind.CONTROLLER: ("disk-error", "no longer answers", Remedy.REBOOT),
    ErrorKind.FILE_SYSTEM: ("file-system", "has stopped after an error", Remedy.REBOOT),
}


class SystemSettings(CheckSettings):
    stuck_after: Duration = Field(default=600, description="How long a thread in state D may go without running.")
    recent: Duration = Field(default=86400, description="How long a warning from the kernel's log lasts.")


class SystemReading(Sample):
    """How far this boot's log has been read, and which threads wait. Times are seconds after the boot."""

    boot: Boot
    first: float | None = None
    """When the log was first read."""
    seen: float = -1
    dealt_with: float = -1
    faults: tuple[tuple[HardwareError, Disk | None], ...] = ()
    """Each with its disk as it was then, since a disk that has failed may vanish."""
    waits: tuple[tuple[BlockedThread, float], ...] = ()
    """Each thread, and since when it has not run."""
    daemons: tuple[str, ...] = ()
    """Those that have run in this boot."""


@check("system")
def system(
    state: System, node: Node | None, last: SystemReading | None, settings: SystemSettings
) -> Iterator[Finding | SystemReading]:
    """slurmd and munge run, no process is stuck in state D, and the kernel has logged no fatal hardware error."""
    if not state.boot:
        yield from _distinct(filter(None, (_judge(error, state.disks.get(error.device)) for error in state.errors)))
        yield passed("no fatal error of the hardware")
        return

    now = state.boot.uptime
    if not last or not state.boot.continues(last.boot):
        last = SystemReading(boot=state.boot)
    if gaps := "; ".join(_gaps(state)):
        yield unknown("partial", gaps) if settings.required else warn("partial", gaps)
    if state.daemons and node and not (node.is_rebooting or "POWERING_UP" in node.flags):
        yield from _daemons(state.daemons, node, last.daemons)

    since = {(thread.id, thread.switches): at for thread, at in last.waits}
    waits = {thread: since.get((thread.id, thread.switches), now) for thread in state.blocked}
    stuck = {thread: now - at for thread, at in waits.items() if at < now and now - at >= settings.stuck_after}
    yield from _stuck(stuck, dying_before={thread.id for thread, _ in last.waits if thread.is_dying})

    first = last.first if last.first is not None or state.log_error else now
    dealt_with = last.seen if last.repaired else last.dealt_with
    standing, faults = [], {}
    for error, disk in (*last.faults, *_with_disks(state, last.seen)):
        at = error.at or 0
        if at <= dealt_with or not (finding := _judge(error, disk)):
            continue
        if finding.status is Status.FAIL and first is not None and at < first - settings.recent:
            finding, at = warn("old", f"{finding.message}, {span(now - at)} ago"), first
        if finding.status is Status.FAIL:
            faults[error.kind, error.device] = error, disk
        if finding.status is Status.FAIL or now - at < settings.recent:
            standing.append(finding)
    yield from _distinct(standing)
    yield passed("no daemon down, no stuck process, no fatal error")
    yield SystemReading(
        boot=state.boot,
        first=first,
        seen=max([last.seen, *(error.at or 0 for error in state.errors)]),
        dealt_with=dealt_with,
        faults=tuple(faults.values()),
        waits=tuple(waits.items()),
        daemons=tuple(sorted({*last.daemons, *(state.daemons.running if state.daemons else ())})),
    )


def _gaps(state: System) -> Iterator[str]:
    if state.log_error:
        yield f"the kernel's log cannot be read: {state.log_error}"
    if not state.daemons:
        yield "ps does not show other users' processes"


def _daemons(daemons: Daemons, node: Node, seen: tuple[str, ...]) -> Iterator[Finding]:
    # The flag alone also shows for a moment after each resume.
    is_given_up = node.state == "DOWN" and "NOT_RESPONDING" in node.flags

    def is_down(name: str) -> bool:
        # Without any of these signs, it may run in a container that the login cannot see into.
        return name not in daemons.running and (name in daemons.enabled or name in seen or is_given_up)

    munged = "munged does not answer" if daemons.munge_hangs else "munged is not running"
    if is_down("slurmd"):
        yield fail("slurmd-down", "slurmd is not running", Remedy.FIX, settles=True, read_twice=True)
    elif (daemons.munge_hangs or is_down("munged")) and daemons.uses_munge:
        yield fail("munge-down", munged, Remedy.FIX, settles=True, read_twice=True)
    elif (daemons.munge_hangs or "munged" in daemons.enabled) and daemons.uses_munge is None:
        yield warn("munge-down", munged)


def _stuck(seconds: Mapping[BlockedThread, float], dying_before: set[int]) -> Iterator[Finding]:
    """A thread that was killed only a moment ago may be about to go, so it has to be dying in two sweeps."""

    def describe(threads: list[BlockedThread], what: str) -> str:
        thread = max(threads, key=lambda one: seconds[one])
        others = len({one.pid for one in threads}) - 1
        text = f"{thread.name} (pid {thread.pid}, uid {thread.uid}) {what} in state D for {span(seconds[thread])}"
        if thread.place:
            text += f", in {thread.place}"
        return f"{text}, like {count(others, 'other')}" if others else text

    dying = [thread for thread in seconds if thread.is_dying and thread.id in dying_before]
    unkillable = [thread for thread in dying if not FOR_A_SERVER.match(thread.place or "")]
    in_the_driver = [thread for thread in unkillable if IN_THE_DRIVER.match(thread.place or "")]
    if unkillable:
        message = describe(in_the_driver or unkillable, "cannot die, and has been")
        yield fail("unkillable", message, Remedy.REBOOT if in_the_driver else Remedy.FIX)
    elif seconds:
        yield warn("stuck", describe(list(seconds), "has been"))


def _with_disks(state: System, seen: float) -> Iterator[tuple[HardwareError, Disk | None]]:
    """A name such as `dm-3` passes on to other devices, so a mount counts only for an error that is new."""
    for error in state.errors:
        disk = state.disks.get(error.device)
        yield error, Disk(disk.is_own) if disk and (error.at or 0) <= seen else disk


def _judge(error: HardwareError, disk: Disk | None) -> Finding | None:
    device = error.device
    match error.kind:
        case ErrorKind.MEMORY:
            return fail("memory-error", f"uncorrectable error in {device or 'the host memory'}", Remedy.REBOOT)
        case ErrorKind.PAGE_RETIRED:
            return warn("memory-error", "the kernel has taken a bad page of memory out of use")
        case ErrorKind.MACHINE_CHECK:
            return fail("machine-check", "a CPU or the firmware reported a fatal error", Remedy.REBOOT)
        case ErrorKind.RECOVERABLE:
            return warn("machine-check", "a CPU or the firmware reported an uncorrected error, which was not fatal")
        case ErrorKind.LAST_BOOT:
            return warn("last-boot", f"a fatal error{f' in {device}' if device else ''} before or during the boot")
        case ErrorKind.PCIE_LOST:
            message = f"the PCIe link below {device} did not recover from a fatal error"
            return replace(fail("pcie-error", message, Remedy.REBOOT), bus_id=device.upper())
        case ErrorKind.PCIE:
            return replace(warn("pcie-error", f"uncorrected PCIe error at {device}"), bus_id=device.upper())
    return _judge_disk(error, disk) if disk and disk.is_own is not False else None


def _judge_disk(error: HardwareError, disk: Disk) -> Finding:
    code, what, remedy = DISK_ERRORS[error.kind]
    if remedy and disk.is_own and disk.mount:
        return fail(code, f"{error.device}, which holds {disk.mount}, {what}", remedy)
    return warn(code, f"{error.device} {what}")


def _distinct(findings: Iterable[Finding]) -> Iterator[Finding]:
    """The gravest of each code, since one fault leaves many lines. Of equally grave ones, it is the first."""
    by_code: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda one: one.gravity, reverse=True):
        by_code.setdefault(finding.code, finding)
    yield from by_code.values()
