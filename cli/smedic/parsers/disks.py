"""Which block devices are a node's own, and which mounts rest on them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

LSBLK = "lsblk -arno KNAME,PKNAME,TYPE,TRAN,MOUNTPOINT"
COMMAND = f"{LSBLK} | sed 's/^/block /'; grep -sH . /sys/class/nvme/*/transport"

_ROW = re.compile(r"^block (\S+) (\S*) (\S+) (\S*) ?(\S*)$", re.MULTILINE)
_CONTROLLER = re.compile(r"^/sys/class/nvme/(nvme\d+)/transport:(\w+)$", re.MULTILINE)
_VIRTUAL = re.compile(r"(?:loop|nbd|rbd|drbd|zram|ram|sr|fd|ublkb)\d|x?vd[a-z]")
_OWN_TRANSPORTS = ("pcie", "sata", "ata", "sas")
_OTHER_TRANSPORTS = ("usb", "iscsi", "fc", "fcoe", "virtio", "tcp", "rdma", "loop")
_REDUNDANT = ("raid1", "raid4", "raid5", "raid6", "raid10", "mpath")


@dataclass(frozen=True)
class Disk:
    """A block device or an NVMe controller."""

    is_own: bool | None
    """Whether it is made of the node's own disks. False for loop, USB, virtual and remote ones. None if unclear."""
    mount: str | None = None
    """A mount that would be lost with it. An array that has a copy of the data loses none."""


@dataclass(frozen=True)
class _BlockDevice:
    name: str
    parent: str
    type: str
    transport: str
    mount: str


class Disks:
    """The output of `COMMAND`. lsblk has a row for each device and parent."""

    def __init__(self, text: str) -> None:
        self._rows = [_BlockDevice(*row) for row in _ROW.findall(text)]
        self._transports = dict(_CONTROLLER.findall(text))

    def find(self, name: str) -> Disk:
        # Errors name the path `nvme0c1n1`, where lsblk has the namespace `nvme0n1`.
        name = re.sub(r"^(nvme\d+)c\d+", r"\1", name)
        rows = [row for row in self._rows if name in (row.name, controller_of(row.name))]
        disks = list(self._below(name)) or [_BlockDevice(name, "", "", "", "")]
        verdicts = set(map(self._is_own, disks))
        mounts = (row.mount for row in self._above(rows) if row.mount.startswith("/"))
        return Disk(verdicts.pop() if len(verdicts) == 1 else None, next(mounts, None))

    def _below(self, name: str) -> Iterator[_BlockDevice]:
        """The disks that a device is made of."""
        names, seen = {name}, set[str]()
        while names := names - seen:
            seen |= names
            rows = [row for row in self._rows if row.name in names]
            yield from (row for row in rows if not row.parent)
            names = {row.parent for row in rows}

    def _above(self, rows: list[_BlockDevice]) -> Iterator[_BlockDevice]:
        """These devices, and all that cannot do without them."""
        seen = set[str]()
        while names := {row.name for row in rows} - seen:
            yield from rows
            seen |= names
            rows = [row for row in self._rows if row.parent in names and row.type not in _REDUNDANT]

    def _is_own(self, row: _BlockDevice) -> bool | None:
        # lsblk says `nvme` also for a drive across the network.
        transport = self._transports.get(controller_of(row.name) or "", row.transport)
        if _VIRTUAL.match(row.name) or transport in _OTHER_TRANSPORTS:
            return False
        return True if transport in _OWN_TRANSPORTS else None


def controller_of(name: str) -> str | None:
    found = re.match(r"nvme\d+", name)
    return found[0] if found else None
