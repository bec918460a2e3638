"""The script that runs all probes on a node, and the reading of its answer.

Banners, csh, fish and bytes that are not UTF-8 do no harm.
"""

import base64
import re
import secrets
import shlex
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files

from smedic.model.findings import TIMED_OUT, TOOL_MISSING
from smedic.model.probes import ClockReading, Output, Probe, Unavailable
from smedic.parsers.machine import BOOT_ID, BOOT_TIME
from smedic.remote.transport import Line
from smedic.slurm.fields import timestamp
from smedic.util.words import span

OUTPUT_LIMIT = 2 * 2**20
GRACE = 10
"""Seconds for the script's own work, on top of the longest deadline."""

_WIDTH = 60_000


@cache
def _key(probe: Probe) -> str:
    """Names need not differ. The key has to be the same in every run, since a node notes by it what still hangs."""
    return f"p{zlib.crc32(f'{probe.name} {probe.command}'.encode()):08x}"


@cache
def script_for(deadlines: tuple[tuple[Probe, float], ...], sudo: bool | None, *, has_input: bool = False) -> str:
    """Nodes that need the same facts get the same script."""
    lines = [f'echo "$token boot $({BOOT_ID})"', f'echo "$token booted $({BOOT_TIME})"']
    for probe, seconds in deadlines:
        arguments = [_key(probe), f"{seconds:f}", " ".join(probe.tools), probe.command, probe.trim]
        lines.append(f"probe {shlex.join(arguments)} &")
    lines.append(shlex.join(["report", *(_key(probe) for probe, _ in deadlines)]))
    variables = {"limit": OUTPUT_LIMIT + 1, "width": _WIDTH, "has_input": int(has_input)}
    return assemble("probes.sh", variables, lines, sudo=sudo)


class ScriptOutput:
    """Picks the script's lines out of all that a node prints."""

    def __init__(self, deadlines: Mapping[Probe, float]) -> None:
        self.deadlines = deadlines
        self.asked: float | None = None
        self.reading: ClockReading | None = None
        self.boot: str | None = None
        self.uptime: float | None = None
        self.frames: dict[str, list[bytes]] = {}
        self.last_words = ""
        self.folded: list[bytes] = []

    def add(self, line: Line) -> None:
        data = line.data
        if not line.stderr and (self.folded or data.startswith(TOKEN)):
            if data.startswith(TOKEN) or len(self.folded) * _WIDTH > 4 * OUTPUT_LIMIT:
                self.folded.clear()
            self.folded.append(data)
            if len(data) == _WIDTH and not data.endswith(b"."):
                return
            data, self.folded = b"".join(self.folded), []
        match data.split():
            case [token, b"time", time] if token == TOKEN:
                # A date without %N gives whole seconds, which would read as a clock that is behind.
                if self.asked is not None and re.fullmatch(rb"\d+\.\d+", time):
                    self.reading = ClockReading(float(time), self.asked, line.at)
            case [token, b"boot", boot] if token == TOKEN:
                self.boot = boot.decode(errors="replace")
            case [token, b"booted", *words] if token == TOKEN:
                if self.reading and (booted := timestamp(b" ".join(words).decode(errors="replace"))):
                    self.uptime = max(self.reading.node - booted, 0)
            case [token, key, *frame, b"."] if token == TOKEN and len(frame) == 3:
                self.frames[key.decode(errors="replace")] = frame
            case [_, *_] if line.stderr or not self.last_words:
                self.last_words = line.data[:300].decode(errors="replace")

    def output(self, probe: Probe) -> Output | Unavailable:
        end, *streams = self.frames.get(_key(probe), [b"lost"])
        if end == b"missing":
            return Unavailable(TOOL_MISSING, f"{' or '.join(probe.tools)} is not installed")
        if end == b"timeout":
            return Unavailable(TIMED_OUT, f"{probe.name} did not finish in {span(self.deadlines[probe])}")
        if end == b"hanging":
            return Unavailable(TIMED_OUT, f"{probe.name} still hangs from an earlier sweep, and was not started again")
        try:
            stdout, stderr = map(_decode, streams)
            exit_code = int(end)
        except (ValueError, zlib.error):
            return Unavailable("unreadable", f"the output of {probe.name} did not arrive whole")
        if max(len(stdout), len(stderr)) > OUTPUT_LIMIT:
            return Unavailable("too-large", f"{probe.name} printed more than {OUTPUT_LIMIT >> 20} MiB and was cut off")
        if probe.open_ended and exit_code - 128 in range(1, 32):
            return Unavailable("unreadable", f"{probe.name} was ended by signal {exit_code - 128}")
        return Output(stdout.decode(errors="replace"), stderr.decode(errors="replace"), exit_code)


def _decode(field: bytes) -> bytes:
    data = base64.b64decode(field[1:], validate=True)
    if not field.startswith(b"z"):
        return data
    unpacker = zlib.decompressobj(zlib.MAX_WBITS + 16)
    data = unpacker.decompress(data, OUTPUT_LIMIT + 1)
    if not unpacker.eof and len(data) <= OUTPUT_LIMIT:
        raise ValueError("cut off")
    return data


TOKEN = f"smedic-{secrets.token_hex(8)}".encode()
"""Starts every line that a script prints. It is new in each run, so nothing else on a node prints it by chance."""

# The script sees the login's PATH either way, so that a tool in an unusual place is found with and without sudo.
_AS_ROOT = 'exec sudo -n sh -c "PATH=\\$1 uid=0; $script" smedic "$PATH"'
_BECOME_ROOT = {
    False: "",
    True: f'[ "$uid" = 0 ] || {_AS_ROOT}',
    None: f'[ "$uid" = 0 ] || ! sudo -n sh -c : </dev/null 2>/dev/null || {_AS_ROOT}',
}


def assemble(name: str, variables: Mapping[str, object], calls: Iterable[str] = (), *, sudo: bool | None) -> str:
    """A file of this package with `variables` before it and `calls` after. A `sudo` of None means where it works."""
    body = re.sub(r"(?m)^\s*(#.*\n)?", "", (files("smedic.remote") / name).read_text())
    assignments = (f"{key}={shlex.quote(str(value))}" for key, value in {"token": TOKEN.decode(), **variables}.items())
    script = "\n".join([*assignments, body, *calls])
    return f'script={shlex.quote(script)} uid=$(id -u)\n{_BECOME_ROOT[sudo]}\neval "$script"'
