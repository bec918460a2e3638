"""Slurm's daemons, the threads in state D, and the hardware's errors in the kernel's log, from one probe."""

import re
from dataclasses import dataclass

from smedic.model.probes import CUT_OFF, Output, Unreadable, not_understood, probe
from smedic.parsers import disks
from smedic.parsers.disks import Disk, Disks, controller_of
from smedic.parsers.kernel_log.hardware import FILTER, LOOKS_LIKE, ErrorKind, HardwareError, read_errors
from smedic.parsers.machine import BOOT, Boot, read_boot
from smedic.util.words import one_line

PS = "ps -eLo pid,lwp,ppid,uid,stat,comm"
MOST_THREADS = 32
"""Of those in state D that are dying, and of the others."""
MUNGE_TIMEOUT = 5
"""Seconds. `munge` itself gives up later, with the same exit code as for a socket that is not there."""
ABOUT_DISKS = (ErrorKind.DISK, ErrorKind.MEDIUM, ErrorKind.CONTROLLER, ErrorKind.FILE_SYSTEM)

# Nothing here reads a command line or a user's name, since either can hang. Process 2 is the parent of the kernel's
# threads. SIGKILL is bit 8 of a mask, and a thread without VmSize is already on its way out. A thread also shows
# state D while it is frozen, or while another dumps their core. Debian's slurmd starts anew as `slurmd-wlm`, the
# name of its file, when Slurm 24.11 is reconfigured.
_THREADS = rf"""
    $2 == 1 {{ print "running init" }}
    $1 == $2 && $5 !~ /^Z/ && NF == 6 {{
        if ($6 ~ /^slurmd(-wlm)?$/ && $4 == 0) print "running slurmd", $4, $1
        if ($6 == "munged") print "munged of", ($4 < 1000 ? "the system" : "a user")
    }}
    $5 ~ /^D/ && $1 != 2 && $3 != 2 {{
        task = "/proc/" $1 "/task/" $2 "/"
        switches = ""; killed = dumps = 0; exits = 1; place = "0"
        while ((getline line <(task "status")) > 0) {{
            split(line, word)
            if (word[1] ~ /ctxt_switches:$/) switches = switches "+" word[2]
            if (word[1] ~ /^(Sig|Shd)Pnd:$/ && word[2] ~ /[13579bdf]..$/) killed = 1
            if (word[1] == "VmSize:") exits = 0
            if (word[1] == "CoreDumping:") dumps = word[2] + 0
        }}
        getline place <(task "wchan")
        close(task "status"); close(task "wchan")
        dying = killed || exits
        if (switches != "" && !dumps && place !~ /refrigerator/ && ++shown[dying] <= {MOST_THREADS})
            print "blocked", $1, $2, $4, switches, dying, place, $6
    }}"""

# Anyone can name a process munged, and the real one may have any uid, or a socket that `munge` does not know.
COMMAND = f"""{BOOT}
threads=$({PS} | awk '{_THREADS}')
printf '%s\\n' "$threads"
case $threads in *"running slurmd "*) ;; *)
    systemctl is-enabled --quiet slurmd && echo enabled slurmd ;;
esac 2>/dev/null
munged=gone
case $threads in *"munged of "*)
    timeout {MUNGE_TIMEOUT} munge -n >/dev/null
    case $?:$threads in
    124:*) munged=hung ;;
    0:* | *"munged of the system"*) munged=running ;;
    *) systemctl is-active --quiet munge && munged=running ;;
    esac ;;
esac 2>/dev/null
echo "$munged munged"
case $munged in running) ;; *)
    systemctl is-enabled --quiet munge && echo enabled munged
    for pid in $(printf '%s\\n' "$threads" | sed -n 's/^running slurmd 0 //p'); do
        grep -q /auth_munge "/proc/$pid/maps"
        case $? in 0) echo auth munge ;; 1) echo auth other ;; esac
    done ;;
esac 2>/dev/null
errors=$({{ dmesg || echo 'dmesg failed'; }} | awk '{FILTER}')
printf '%s\\n' "$errors"
case $errors in *"error, dev "* | *nvme* | *EXT4-fs* | *XFS*) {disks.COMMAND} ;; esac
echo end
"""

_ID = r"(\d{1,10})"
_BLOCKED = re.compile(rf"^blocked {_ID} {_ID} {_ID} \+(\d{{1,20}})\+(\d{{1,20}}) ([01]) (\S+) ?(\S*)$", re.MULTILINE)


@dataclass(frozen=True)
class BlockedThread:
    """A thread of a program that waits in state D. The kernel's own threads are left out."""

    pid: int
    """Of its process."""
    id: int
    """Its own."""
    uid: int
    """Whose it is."""
    name: str
    """The first word of its name, which its user chooses."""
    switches: int
    """How often it has left a CPU. While that stays the same, it has not run."""
    is_dying: bool
    """It was sent SIGKILL, or has begun to exit."""
    place: str | None
    """The kernel's function in which it waits. None where the kernel does not tell."""


@dataclass(frozen=True)
class Daemons:
    """What the node shows of `slurmd` and `munged`."""

    running: frozenset[str]
    """Those that have a process, whatever has started it, and do not hang."""
    enabled: frozenset[str]
    """Of the others, those that systemd is set to start."""
    uses_munge: bool | None
    """Whether slurmd has loaded `auth/munge`. It is read only while munged is down, and only root can."""
    munge_hangs: bool = False
    """munged has a process, and made no credential in 5 s."""


@dataclass(frozen=True)
class System:
    """The node's processes, from `ps` and /proc, and the hardware's errors in the current boot, from `dmesg`."""

    boot: Boot | None
    """The boot in which it was read. None for a saved log, which has only `errors` and `disks`."""
    errors: tuple[HardwareError, ...]
    """The last of each kind and device, the oldest first."""
    disks: dict[str, Disk]
    """The disks that `errors` name."""
    log_error: str | None = None
    """Why the log cannot be read."""
    daemons: Daemons | None = None
    """None where the login sees only its own processes, or has no `ps`."""
    blocked: tuple[BlockedThread, ...] = ()
    """The threads in state D: at most 32 that are dying, and 32 others."""


@probe("system query", COMMAND, looks_like=LOOKS_LIKE, telling=r"^\[|^(?:blocked|enabled|auth|hung) ", open_ended=True)
def parse(output: Output) -> System:
    text, lines = output.stdout, output.stdout.split("\n")
    boot, errors = read_boot(text), tuple(read_errors(text))
    if not boot:
        if not re.search(LOOKS_LIKE, text, re.MULTILINE):
            raise not_understood(output)
        return System(None, errors, _disks(errors, text, is_saved=True))
    if "end" not in lines:
        raise Unreadable(CUT_OFF)
    log_error = None
    if "dmesg failed" in lines:
        log_error = one_line(output.stderr, 120) or "dmesg failed"
    blocked = tuple(map(_thread, _BLOCKED.finditer(text)))
    return System(boot, errors, _disks(errors, text, is_saved=False), log_error, _daemons(text, lines), blocked)


def _thread(found: re.Match[str]) -> BlockedThread:
    pid, id, uid, voluntary, forced, dying = map(int, found.groups()[:6])
    return BlockedThread(pid, id, uid, found[8], voluntary + forced, bool(dying), None if found[7] == "0" else found[7])


def _daemons(text: str, lines: list[str]) -> Daemons | None:
    if "running init" not in lines:
        return None
    running = re.findall(r"^running (slurmd|munged)\b", text, re.MULTILINE)
    enabled = re.findall(r"^enabled (slurmd|munged)$", text, re.MULTILINE)
    plugins = re.findall(r"^auth (munge|other)$", text, re.MULTILINE)
    uses_munge = "munge" in plugins if plugins else None
    return Daemons(frozenset(running), frozenset(enabled), uses_munge, "hung munged" in lines)


def _disks(errors: tuple[HardwareError, ...], text: str, *, is_saved: bool) -> dict[str, Disk]:
    listed = Disks(text)
    found = {error.device: listed.find(error.device) for error in errors if error.kind in ABOUT_DISKS}
    # Only the driver for PCIe gives a controller up, and the drive then leaves every list.
    dead = {error.device for error in errors if error.kind is ErrorKind.CONTROLLER}
    stopped = {error.device for error in errors if error.kind is ErrorKind.FILE_SYSTEM}
    for name, disk in found.items():
        if (is_saved and controller_of(name)) or (name in stopped and controller_of(name) in dead):
            found[name] = Disk(is_own=True, mount=disk.mount or "a file system")
    return found
