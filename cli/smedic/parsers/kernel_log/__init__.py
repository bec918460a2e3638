"""What NVIDIA's drivers write into the kernel's log."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from smedic.model.probes import Output, Unreadable, probe
from smedic.parsers.kernel_log.messages import (
    COMMAND,
    FLOODED,
    HARMLESS,
    KMSG,
    PREFIXES,
    WITHOUT_A_NUMBER,
    LogMessage,
    Sign,
    last_boot,
    without_blanks,
)
from smedic.parsers.machine import Boot, read_boot
from smedic.util.words import one_line

_ADDRESS = r"([0-9a-fA-F]{4}:\w\w:\w\w)"
_XID = without_blanks(rf"NVRM: Xid \((?:PCI:)?(?:0000)?{_ADDRESS}[^)]{{0,40}}\): (\d{{1,4}}),(.*)")
_SXID = without_blanks(rf"SXid \(PCI:(?:0000)?{_ADDRESS}[^)]{{0,40}}\): (\d{{1,6}}), (.*)")
_GPU = re.compile(rf"{_ADDRESS}\.\d")
_WORDINGS = {sign: without_blanks(pattern) for sign, pattern in WITHOUT_A_NUMBER.items()}
_HARMLESS = {number: without_blanks(pattern) for number, pattern in HARMLESS.items()}
_DETAILS = {
    45: without_blanks(r"caused by previous Xid (\d{1,3})"),
    **dict.fromkeys(range(144, 151), without_blanks(r"(Fatal|Nonfatal) XC\d")),
}
_ACTION = re.compile(r"t ?o 0 ?x ?\w+ \(([^()]*)\)")


@dataclass(frozen=True)
class KernelEvent:
    """A message of NVIDIA's drivers."""

    sign: Sign
    """What it reports."""
    bus_id: str | None = None
    """The PCI address of the GPU, or for an SXid that of the NVSwitch."""
    number: int = 0
    """That of the Xid or SXid. 0 for other messages."""
    detail: str = ""
    """`fatal`, `nonfatal` or `harmless`. For Xid 154 the new action; for Xid 45 the Xid that caused it, or `flood`."""
    at: float | None = None
    """Seconds after the boot, if the line has that."""

    @property
    def kind(self) -> tuple[object, ...]:
        """Equal for events that repeat each other, and for every Xid 154 of a GPU, since each replaces the last."""
        return self.sign, self.bus_id, self.number, self.number != 154 and self.detail


@dataclass(frozen=True)
class KernelLog:
    """The messages of NVIDIA's drivers in the current boot, from `dmesg`."""

    events: tuple[KernelEvent, ...]
    """The last event of each `kind`, the oldest first."""
    boot: Boot | None
    """The boot in which it was read. None for saved output."""
    broken: str | None = None
    """An Xid's line that is cut off before the end of its number."""


@probe(
    "dmesg",
    COMMAND,
    needs_gpu=True,
    looks_like=r"NVRM:\s|nvidia-nvswitch\d*:\s|driver nvidia(?:-nvswitch)? failed|nvidia: probe of "
    rf"|^[ \t]*(?:(?:{'|'.join(PREFIXES)})\s|{KMSG})",
    telling="NVRM|SXid|probe ",
    open_ended=True,
)
def parse(output: Output) -> KernelLog:
    messages, others = last_boot(output.stdout)
    boot = read_boot(output.stdout)
    read = list(_with_events(messages))
    events = [event for _, event in read if event]
    lines = output.stdout.split("\n")
    if (output.exit_code and not events) or "dmesg failed" in lines:
        raise Unreadable(f"cannot be read: {one_line(output.stderr, 120)}")
    # In a sweep the node's filter has dropped most lines, so only the node can tell a flood.
    teardowns = sum(event.number == 45 for event in events)
    is_flooded = FLOODED in lines if boot else 2 * teardowns > len(messages) + others
    events = last_of_each_kind(_as_flood(events) if is_flooded else events)
    broken = (message.text for message, event in read if not event and message.begins_an_xid)
    return KernelLog(tuple(events), boot, next(broken, None))


def _with_events(messages: Sequence[LogMessage]) -> Iterator[tuple[LogMessage, KernelEvent | None]]:
    probed = None
    for message in messages:
        if "NVRM:TheNVIDIAGPU" in message.letters:
            probed = message
        event = _event(message)
        # Where each line has a prefix of its own, the address is on an earlier one.
        if event and event.sign in (Sign.LOST, Sign.PROBE_FAILED) and not event.bus_id and probed:
            event = replace(event, bus_id=_gpu_in(probed.letters), at=probed.at)
        if event:
            probed = None
        yield message, event


def _event(message: LogMessage) -> KernelEvent | None:
    text = message.letters
    if _WORDINGS[Sign.API_MISMATCH].search(text):
        return KernelEvent(Sign.API_MISMATCH, at=message.at)
    if found := _XID.search(text):
        number = int(found[2])
        detail = _action(message.text) if number == 154 else _xid_detail(number, found[3])
        return KernelEvent(Sign.XID, _bus_id(found[1]), number, detail, message.at)
    if found := _SXID.search(text):
        return KernelEvent(Sign.SXID, _bus_id(found[1]), int(found[2]), _sxid_detail(found[3]), message.at)
    sign = next((sign for sign, wording in _WORDINGS.items() if wording.search(text)), None)
    return KernelEvent(sign, _gpu_in(text), at=message.at) if sign else None


def _as_flood(events: Sequence[KernelEvent]) -> list[KernelEvent]:
    """Mark the Xid 45s of each GPU that has no other error, since they may have pushed their cause out of the log."""
    explained = {event.bus_id for event in events if event.number != 45 or event.detail not in ("", "45")}
    return [
        replace(event, detail="flood") if event.number == 45 and event.bus_id not in explained else event
        for event in events
    ]


def last_of_each_kind(events: Iterable[KernelEvent]) -> list[KernelEvent]:
    """Keep the last event of each `kind`, the oldest first."""
    latest: dict[object, KernelEvent] = {}
    for event in sorted(events, key=lambda event: event.at or 0):
        latest.pop(event.kind, None)
        latest[event.kind] = event
    return list(latest.values())


def _gpu_in(text: str) -> str | None:
    # A prefix such as `2026 08:00:11.1` looks like an address.
    found = _GPU.search(re.split("NVRM:|nvidia", text, maxsplit=1)[-1])
    return _bus_id(found[1]) if found else None


def _bus_id(address: str) -> str:
    """Spell an address as nvidia-smi does. An Xid leaves out the PCI function, which is 0 for a GPU."""
    return f"{address.upper()}.0"


def _xid_detail(number: int, text: str) -> str:
    """Take the last match, since the name of a process comes first in the text and can imitate one."""
    if number in _HARMLESS and _HARMLESS[number].search(text):
        return "harmless"
    details = _DETAILS[number].findall(text) if number in _DETAILS else []
    return str(details[-1]).lower() if details else ""


def _action(text: str) -> str:
    actions = _ACTION.findall(" ".join(text.split()))
    return str(actions[-1]).strip() if actions else ""


def _sxid_detail(text: str) -> str:
    if text.startswith(("Fatal", "Severity1")):
        return "fatal"
    return "nonfatal" if text.startswith(("Non-fatal", "Severity0")) else ""
