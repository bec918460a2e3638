"""The script that runs all probes on a node, and the reading of its answer."""

import base64
import binascii
import re
import secrets
import shlex
import zlib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from smedic.fanout.transport import Line, for_any_shell
from smedic.findings import TOOL_MISSING
from smedic.probes import PROBES, ClockReading, Output, Probe, Unavailable
from smedic.words import span

OUTPUT_LIMIT = 2 * 2**20
GRACE = 10
"""Seconds for the script's own work, on top of the longest deadline."""

_TOKEN = f"smedic-{secrets.token_hex(8)}"

# The probes see the login's PATH either way, so that a tool in an unusual place is found with and without sudo.
_AS_USER = 'uid=$(id -u); eval "$script"'
_AS_ROOT = 'exec sudo -n sh -c "PATH=\\$1 uid=0; $script" smedic "$PATH"'
_LAUNCH = {
    False: _AS_USER,
    True: f'uid=$(id -u); [ "$uid" = 0 ] || {_AS_ROOT}; eval "$script"',
    None: f'uid=$(id -u); [ "$uid" = 0 ] || ! sudo -n sh -c : 2>/dev/null || {_AS_ROOT}; eval "$script"',
}


def _key(probe: Probe) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", probe.name)


@cache
def command_for(deadlines: tuple[tuple[type, float], ...], sudo: bool | None) -> str:
    """Nodes that need the same facts get the same command."""
    library = (files("smedic.fanout") / "probes.sh").read_text()
    lines = [f"token={_TOKEN} limit={OUTPUT_LIMIT + 1}", re.sub(r"(?m)^\s*(#.*\n)?", "", library)]
    for kind, seconds in deadlines:
        probe = PROBES[kind]
        arguments = [_key(probe), f"{seconds:f}", " ".join(probe.tools), probe.command, probe.trim]
        lines.append(f"probe {shlex.join(arguments)} &")
    lines.append(shlex.join(["report", *(_key(PROBES[kind]) for kind, _ in deadlines)]))
    script = "\n".join(lines)
    return for_any_shell(f"script={shlex.quote(script)}\n{_LAUNCH[sudo]}")


class Answer:
    """Picks the script's lines out of all that a node prints."""

    def __init__(self, deadlines: Mapping[type, float]) -> None:
        self.deadlines = deadlines
        self.asked: float | None = None
        self.reading: ClockReading | None = None
        self.frames: dict[str, list[bytes]] = {}
        self.last_words = ""

    def add(self, line: Line) -> None:
        match line.data.split():
            case [token, b"time", time] if token == _TOKEN.encode():
                # A date without %N gives whole seconds, which would read as a clock that is behind.
                if self.asked is not None and re.fullmatch(rb"\d+\.\d+", time):
                    self.reading = ClockReading(float(time), self.asked, line.at)
            case [token, key, *frame, b"."] if token == _TOKEN.encode() and len(frame) == 3:
                self.frames[key.decode(errors="replace")] = frame
            case [_, *_] if line.stderr or not self.last_words:
                self.last_words = line.data[:300].decode(errors="replace")

    def facts(self) -> dict[type, object]:
        facts: dict[type, object] = {kind: self._fact(PROBES[kind], limit) for kind, limit in self.deadlines.items()}
        return facts | ({ClockReading: self.reading} if self.reading else {})

    def _fact(self, probe: Probe, seconds: float) -> object:
        end, *streams = self.frames.get(_key(probe), [b"lost"])
        if end == b"missing":
            return Unavailable(TOOL_MISSING, f"{' or '.join(probe.tools)} is not installed")
        if end == b"timeout":
            return Unavailable("timeout", f"{probe.name} did not finish in {span(seconds)}")
        if end == b"hanging":
            return Unavailable("timeout", f"{probe.name} still hangs from an earlier sweep, and was not started again")
        try:
            stdout, stderr = map(_decode, streams)
            exit_code = int(end)
        except (ValueError, binascii.Error, zlib.error):
            return Unavailable("unreadable", f"the output of {probe.name} did not arrive whole")
        if max(len(stdout), len(stderr)) > OUTPUT_LIMIT:
            return Unavailable("too-large", f"{probe.name} printed more than {OUTPUT_LIMIT >> 20} MiB and was cut off")
        return probe.read(Output(stdout.decode(errors="replace"), stderr.decode(errors="replace"), exit_code))


def _decode(field: bytes) -> bytes:
    data = base64.b64decode(field[1:], validate=True)
    if not field.startswith(b"z"):
        return data
    unpacker = zlib.decompressobj(zlib.MAX_WBITS + 16)
    data = unpacker.decompress(data, OUTPUT_LIMIT + 1)
    if not unpacker.eof and len(data) <= OUTPUT_LIMIT:
        raise ValueError("cut off")
    return data
