"""What the kernel itself logs about memory, CPUs, PCIe and disks: the wordings, and the filter on the node.

Each pattern has to suit both awk and Python. It counts only at the start of a message, where no user's words can be.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from smedic.parsers.kernel_log.messages import ADDRESS, KMSG, PREFIXES, LogMessage, all_of_last_boot

EARLY = 120
"""For this many seconds after a boot, the kernel may be telling what the hardware has kept from the last one."""


class ErrorKind(StrEnum):
    """What a message about the hardware reports."""

    MEMORY = "memory"
    PAGE_RETIRED = "page-retired"
    MACHINE_CHECK = "machine-check"
    RECOVERABLE = "recoverable"
    LAST_BOOT = "last-boot"
    PCIE = "pcie"
    PCIE_FATAL = "pcie-fatal"
    PCIE_LOST = "pcie-lost"
    UNPLUGGED = "unplugged"
    DISK = "disk"
    MEDIUM = "medium"
    CONTROLLER = "controller"
    FILE_SYSTEM = "file-system"


@dataclass(frozen=True)
class HardwareError:
    """A message of the kernel's about an error that the hardware has not corrected."""

    kind: ErrorKind
    """What it reports."""
    device: str = ""
    """The DIMM's label, the PCI address, or the kernel's name for the disk. Empty where the message has none."""
    at: float | None = None
    """Seconds after the boot, if the line has that."""


_HW = r"\[Hardware Error\]: "
_PCI = f"[^ ]+ (?P<device>{ADDRESS}[.][0-7]): "
_BUS_ERROR = f"{_PCI}(AER: )?PCIe Bus Error: severity=Uncorrect(ed|able) "
_DISK = "(?P<device>[a-z][a-z0-9-]*)"
_REQUEST = "((blk_update_request|print_req_error|end_request): )?"
_PAGE = "Memory failure: 0x[0-9a-f]+: recovery action for [^:]+: "
# The first digit of the status has the bits for "valid" and "uncorrected".
_UNCORRECTED = ": [0-9a-f]+ Bank [0-9]+: [abef]"

WORDINGS = (
    # drivers/edac/edac_mc.c, mm/memory-failure.c and arch/x86/kernel/cpu/mce/core.c
    (ErrorKind.MEMORY, "EDAC MC[0-9]+: [1-9][0-9]* UE ([^(]* )?on (?P<device>[^(]*)"),
    (ErrorKind.MEMORY, "mce: Uncorrected hardware memory error in user-access"),
    (ErrorKind.MEMORY, f"{_PAGE}(Failed|Ignored)"),
    (ErrorKind.PAGE_RETIRED, f"{_PAGE}(Recovered|Delayed)"),
    (ErrorKind.MACHINE_CHECK, f"mce: {_HW}CPU [0-9]+: Machine Check Exception{_UNCORRECTED}"),
    (ErrorKind.RECOVERABLE, f"mce: {_HW}CPU [0-9]+: Machine Check{_UNCORRECTED}"),
    # drivers/edac/mce_amd.c
    (ErrorKind.MACHINE_CHECK, f"{_HW}(System Fatal error|Uncorrected, software (restart|contain)able error)"),
    (ErrorKind.RECOVERABLE, f"{_HW}Deferred error"),
    # drivers/firmware/efi/cper.c. The firmware's records of the last boot have no number.
    (ErrorKind.MACHINE_CHECK, f"[{{][0-9]+[}}]{_HW}event severity: fatal"),
    (ErrorKind.RECOVERABLE, f"[{{][0-9]+[}}]{_HW}event severity: recoverable"),
    (ErrorKind.LAST_BOOT, f"{_HW}event severity: fatal"),
    # drivers/pci/pcie/aer.c, dpc.c and err.c, and drivers/pci/hotplug/pciehp_ctrl.c
    (ErrorKind.PCIE, f"{_BUS_ERROR}[(]Non-Fatal[)]"),
    (ErrorKind.PCIE_FATAL, f"{_BUS_ERROR}[(]Fatal[)]"),
    (ErrorKind.PCIE_FATAL, f"{_PCI}DPC: containment event"),
    (ErrorKind.PCIE_LOST, f"{_PCI}AER: [Dd]evice recovery failed"),
    (ErrorKind.UNPLUGGED, f"{_PCI}pciehp: Slot[(][^)]*[)]: Card not present"),
    # block/blk-mq.c, drivers/nvme/host/pci.c, fs/ext4/super.c, fs/xfs/xfs_fsops.c and xfs_log.c
    (ErrorKind.MEDIUM, f"{_REQUEST}critical medium error, dev {_DISK}, sector"),
    (ErrorKind.DISK, f"{_REQUEST}I.O error, dev {_DISK}, sector"),
    (ErrorKind.CONTROLLER, f"nvme {_DISK}: (Disabling device after reset|Removing after probe) failure"),
    (ErrorKind.DISK, f"EXT4-fs error [(]device {_DISK}[)]: "),
    (ErrorKind.FILE_SYSTEM, f"EXT4-fs [(]{_DISK}[)]: Remounting filesystem read-only"),
    (ErrorKind.FILE_SYSTEM, f"XFS [(]{_DISK}[)]: (.*Shutting down filesystem|Filesystem has been shut down)"),
)

_NAMED = "?P<device>"
_UNNAMED = "|".join(pattern.replace(_NAMED, "") for _, pattern in WORDINGS)
_PREFIX = rf"[ \t]*(?:(?:{'|'.join(PREFIXES)}) (?:\[ *\d+\.\d+\] ?)?(?:\[ *[CT]\d+\] )?|{KMSG})"
_CALLER = r"(?:\[ *\d+\.\d+\]\[ *[CT]\d+\] )"
_START = re.compile(f"{_CALLER}|{_PREFIX}")
_PATTERNS = [(kind, re.compile(pattern)) for kind, pattern in WORDINGS]
LOOKS_LIKE = f"^(?:{_START.pattern})(?:{_UNNAMED})"
# Most lines of a log have none of these, so awk tries the wordings on few.
_TELLING = "EDAC|mce:|Memory failure|Hardware Error|PCIe Bus|DPC:|AER:|pciehp:|error, dev|nvme|EXT4-fs|XFS"


def _rule(kind: ErrorKind, pattern: str) -> str:
    device = " substr(text, 1, RLENGTH)" if _NAMED in pattern else ""
    return f'match(text, /^{pattern.replace(_NAMED, "")}/) {{ keep("{kind}", "{kind}"{device}); next }}'


_RULES = "\n    ".join(_rule(*wording) for wording in WORDINGS)

# It keeps the last message of each kind and device. A failed recovery goes with the fatal error that it has followed.
FILTER = rf"""
    function keep(kind, key) {{
        if (kind != "{ErrorKind.PCIE_LOST}") last[key] = $0
        else if (fatal != "") last[key] = fatal "\n" $0
        if (kind ~ /^pcie/) fatal = kind == "{ErrorKind.PCIE_FATAL}" ? $0 : ""
    }}
    /^dmesg failed$/ {{ print }}
    !/{_TELLING}/ || !match($0, /^\[ *[0-9.]+\] ?(\[ *[CT][0-9]+\] )?/) {{ next }}
    {{ text = substr($0, RLENGTH + 1) }}
    {_RULES}
    END {{ for (key in last) print last[key] }}"""


def read_errors(text: str) -> list[HardwareError]:
    """The last error of each kind and device in the last boot, the oldest first."""
    errors = sorted(_after_recovery(_errors_in(text)), key=lambda error: error.at or 0)
    unplugged = {error.device for error in errors if error.kind is ErrorKind.UNPLUGGED}
    latest = {}
    for error in errors:
        # Someone who pulls a disk out of its slot causes the same messages as a link that breaks.
        if error.kind is ErrorKind.PCIE_LOST and error.device in unplugged:
            error = replace(error, kind=ErrorKind.PCIE)
        is_early = error.at is not None and error.at < EARLY
        if is_early and error.kind in (ErrorKind.MEMORY, ErrorKind.MACHINE_CHECK):
            error = replace(error, kind=ErrorKind.LAST_BOOT)
        if error.kind is not ErrorKind.UNPLUGGED:
            latest[error.kind, error.device] = error
    return list(latest.values())


def _errors_in(text: str) -> Iterator[HardwareError]:
    for message in all_of_last_boot(text):
        if not (start := _START.match(message)):
            continue
        for kind, pattern in _PATTERNS:
            if found := pattern.match(message, start.end()):
                device = found.groupdict().get("device", "").strip()[:80]
                yield HardwareError(kind, device, LogMessage(start[0]).at)
                break


def _after_recovery(errors: Iterator[HardwareError]) -> Iterator[HardwareError]:
    """Keep a failed recovery only after a fatal error.

    After any other the link is still up, and recovery fails only because a driver, such as NVIDIA's, takes no part.
    """
    is_fatal = False
    for error in errors:
        if error.kind is ErrorKind.PCIE_FATAL:
            yield replace(error, kind=ErrorKind.PCIE)
        elif error.kind is not ErrorKind.PCIE_LOST or is_fatal:
            yield error
        if error.kind in (ErrorKind.PCIE, ErrorKind.PCIE_FATAL, ErrorKind.PCIE_LOST):
            is_fatal = error.kind is ErrorKind.PCIE_FATAL
