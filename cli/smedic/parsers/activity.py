"""What a host is doing apart from its GPUs: its IP traffic, its addresses, and the processes that cannot run."""

import re
from dataclasses import dataclass

from smedic.model.probes import Probe, Unreadable

# Reading a process's arguments would hang on one that is stuck, so only its state is asked for.
COMMAND = r"""read -r uptime _ </proc/uptime && echo "uptime $uptime"
sed 's/:/ /; s/^/device /' /proc/net/dev
ip -o address show scope global || hostname -I | tr ' ' '\n' | sed 's/^/ inet /'
ps -eo state=,pid= | sed -n 's/^[TtD] /state &/p'
echo end
"""
_UPTIME = re.compile(r"^uptime (\d{1,20}(?:\.\d{1,9})?)$", re.MULTILINE)
_DEVICE = re.compile(r"^device +(\S+) +(\d{1,20})(?: +\d+){7} +(\d{1,20}) ", re.MULTILINE)
_ADDRESS = re.compile(r" inet6? ([\da-f.:]+)")
_STATE = re.compile(r"^state ([TtD]) +(\d{1,20})$", re.MULTILINE)


@dataclass(frozen=True)
class Activity:
    uptime: float
    ip_bytes: dict[str, int]
    """The total that each interface has sent and received, without the loopback."""
    addresses: frozenset[str] = frozenset()
    stopped: frozenset[int] = frozenset()
    """The processes that a signal or a debugger has stopped."""
    blocked: frozenset[int] = frozenset()
    """The processes in state D."""


def parse(text: str) -> Activity:
    if not (uptime := _UPTIME.search(text)) or "end" not in text.split("\n"):
        raise Unreadable("is cut off")
    states = _STATE.findall(text)
    return Activity(
        float(uptime[1]),
        {name: int(received) + int(sent) for name, received, sent in _DEVICE.findall(text) if name != "lo"},
        frozenset(_ADDRESS.findall(text)),
        frozenset(int(pid) for state, pid in states if state != "D"),
        frozenset(int(pid) for state, pid in states if state == "D"),
    )


ACTIVITY = Probe("activity scan", COMMAND, lambda output: parse(output.stdout))
