"""InfiniBand and RoCE ports, from sysfs or from `ibstat`. sysfs is the safer source: ibstat can stop part-way."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from smedic.model.probes import MAX_DIGITS, Output, Probe, Unreadable, probe
from smedic.parsers.machine import BOOT, Boot, read_boot

FLAPS = "link_downed"
ERRORS = ("symbol_error", "port_rcv_errors", "local_link_integrity_errors", "link_error_recovery")
RETRIES = ("local_ack_timeout_err", "packet_seq_err")
"""They are among the `hw_counters` of mlx5, and count packets that were lost on the way."""
_BYTES_A_COUNT = {"port_xmit_data": 4, "port_rcv_data": 4}
_EFA_BYTES = ("tx_bytes", "rx_bytes")


def _command(counters: tuple[str, ...], hw_counters: tuple[str, ...] = ()) -> str:
    """Virtual functions are skipped: each has the state of its physical function, or is left down."""
    files = [*(f"counters/{name}" for name in counters), *(f"hw_counters/{name}" for name in hw_counters)]
    return f"""{BOOT}
cd /sys/class/infiniband 2>/dev/null || exit 0
set --
for device in *; do
    [ ! -e "$device/device/physfn" ] || continue
    set -- "$@" "$device/fw_ver" "$device/board_id"
    for file in state rate link_layer {" ".join(files)}; do
        set -- "$@" "$device"/ports/*/$file
    done
done
grep -svxH 0 "$@" || true
"""


COMMAND = _command((FLAPS, *ERRORS))

_FILE = re.compile(r"^([^/\s]+)/(?:ports/(\d{1,3})/(?:(?:hw_)?counters/)?)?(\w+):(.*)", re.MULTILINE)
_CA = re.compile(r"^[ \t]*CA '([^'\n]+)'[ \t\r]*$", re.MULTILINE)
_PORT = re.compile(r"^[ \t]*Port (\d{1,3}):[ \t\r]*$", re.MULTILINE)
_PANIC = re.compile(r"^[ \t]*ibpanic: (?:\[\d+\] )?(?:main: )?(.*)", re.MULTILINE)
_STATES = {"INIT": "initializing", "ACTIVE_DEFER": "active"}


@dataclass(frozen=True)
class Port:
    device: str
    """The adapter, such as `mlx5_0`."""
    number: int
    """The port's number on the adapter, from 1."""
    state: str
    """`active`, `down`, `initializing` or `armed`."""
    rate: float | None
    """In Gb/s. A port that is down shows one too."""
    link_layer: str | None
    """Such as `InfiniBand` or `Ethernet`."""
    board: str | None
    """An id that adapters of one kind share."""
    firmware: str | None
    """The version of the adapter's firmware."""
    counters: dict[str, int]
    """Totals of `link_downed` and of the error counters, by their names in sysfs. Zeros are left out."""

    @property
    def name(self) -> str:
        """Such as `mlx5_0:1`."""
        return f"{self.device}:{self.number}"

    @property
    def is_active(self) -> bool:
        """Whether `state` is `active`."""
        return self.state == "active"


@dataclass(frozen=True)
class Ports:
    """The InfiniBand and RoCE ports, from sysfs or from saved output of `ibstat`."""

    ports: tuple[Port, ...]
    """Virtual functions are left out, except in a VM."""
    boot: Boot | None = None
    """The boot in which they were read. None for ibstat."""
    stopped: str | None = None
    """ibstat's error, if it stopped part-way."""


@probe(
    "InfiniBand scan",
    COMMAND,
    looks_like=f"{_CA.pattern}|{_PANIC.pattern}",
    telling=r"/state:[^4]|link_downed",
    open_ended=True,
)
def parse(output: Output) -> Ports:
    if boot := read_boot(output.stdout):
        return Ports(_from_sysfs(output.stdout), boot)
    panic = _PANIC.search(output.text)
    if not (ports := _from_ibstat(output.stdout)) and not panic:
        raise Unreadable("shows no port")
    return Ports(ports, stopped=panic[1] if panic else None)


TRAFFIC = Probe(
    "adapter traffic", _command((FLAPS, *ERRORS, *_BYTES_A_COUNT), (*RETRIES, *_EFA_BYTES)), parse, open_ended=True
)
"""The same scan with further counters. Each is a query to the adapter's firmware, so sweeps do without them."""


def bytes_moved(port: Port) -> int:
    """The total that a port from `TRAFFIC` has sent and received."""
    infiniband = sum(port.counters.get(name, 0) * size for name, size in _BYTES_A_COUNT.items())
    return infiniband or sum(port.counters.get(name, 0) for name in _EFA_BYTES)


def _from_sysfs(text: str) -> tuple[Port, ...]:
    files: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for device, port, name, value in _FILE.findall(text):
        files[device, port][name] = value
    if stateless := [device for (device, number), values in files.items() if number and "state" not in values]:
        raise Unreadable(f"shows no state for {stateless[0]}")
    return tuple(
        Port(
            device,
            int(number),
            _state(values["state"].partition(": ")[2]),
            _rate(values.get("rate", "")),
            values.get("link_layer"),
            files.get((device, ""), {}).get("board_id"),
            files.get((device, ""), {}).get("fw_ver"),
            {name: int(value) for name, value in values.items() if value.isdecimal() and len(value) <= MAX_DIGITS},
        )
        for (device, number), values in files.items()
        if number
    )


def _from_ibstat(text: str) -> tuple[Port, ...]:
    ports = []
    _, *adapters = _CA.split(text)
    # ibstat names only the chip. A card with two ports, or a B200's bridge with four, shows as devices with one GUID.
    siblings = Counter(_fields(body).get("System image GUID") for body in adapters[1::2])
    for device, body in zip(adapters[::2], adapters[1::2], strict=True):
        head, *parts = _PORT.split(body)
        adapter = _fields(head)
        if not parts or adapter.get("Number of ports") not in (None, str(len(parts) // 2)):
            raise Unreadable(f"is cut off at {device}")
        for number, port in zip(parts[::2], map(_fields, parts[1::2]), strict=True):
            if "State" not in port or "Rate" not in port:
                raise Unreadable(f"is cut off at {device}")
            board = f"{adapter.get('CA type')} x{siblings[adapter.get('System image GUID')]}"
            about = port.get("Link layer"), board, adapter.get("Firmware version")
            ports.append(Port(device, int(number), _state(port["State"]), _rate(port["Rate"]), *about, {}))
    return tuple(ports)


def _fields(text: str) -> dict[str, str]:
    return dict(reversed(re.findall(r"^[ \t]*(\w[\w ]*): +(\S(?:.*\S)?)", text, re.MULTILINE)))


def _state(word: str) -> str:
    return _STATES.get(word, word.lower())


def _rate(text: str) -> float | None:
    number = re.match(r"\d+(\.\d+)?", text)
    return float(number[0]) if number else None
