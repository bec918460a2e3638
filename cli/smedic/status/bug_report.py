"""Runs nvidia-bug-report.sh on a node, and fetches its log."""

import base64
import binascii
import zlib
from contextlib import suppress
from dataclasses import dataclass

from smedic.context import Context
from smedic.remote.execute import execute
from smedic.remote.transport import Host, Line
from smedic.util.words import span

TOOL = "nvidia-bug-report.sh"
TIMEOUT = 600
LIMIT = 256 * 2**20
"""The most of the log that is kept, unpacked."""
_TO_SEND = 120
"""Seconds for the log to arrive, on top of the tool's deadline."""
_TIMED_OUT = (124, 137)
_PIECE = 2**12

# The tool writes its log and its temporary files into the current folder. `timeout` puts it in a process group of its
# own, which the trap ends also when the connection breaks. A process that is stuck in the driver holds no pipe of ours.
# A second signal must not cut the cleaning short.
_SCRIPT = """
PATH=$PATH:/usr/local/bin:/usr/bin
command -v {tool} >/dev/null || {{ echo "{tool} is not installed" >&2; exit 127; }}
work=$(mktemp -d /dev/shm/smedic-bug-report.XXXXXX 2>/dev/null || mktemp -d -t smedic-bug-report.XXXXXX) || exit
trap 'kill -9 -$group 2>/dev/null; cd /; rm -rf "$work"' EXIT
trap 'trap "" HUP INT PIPE TERM; exit 1' HUP INT PIPE TERM
cd "$work" || exit
TMPDIR=$work timeout -k 2 {seconds:f} {tool} {options} >said 2>&1 &
group=$!
wait $group 2>/dev/null
code=$?
kill -9 -$group 2>/dev/null
[ $code = 0 ] || grep . said | tail -n 1 >&2
cat nvidia-bug-report.log.gz nvidia-bug-report.log 2>/dev/null | head -c {limit} | base64 -w 60000
exit $code
"""


@dataclass(frozen=True)
class BugReport:
    log: bytes
    """Unpacked. The tool adds to it section by section, so one that hangs leaves a part."""
    lack: str | None


def fetch_bug_report(host: Host, context: Context, seconds: float, *, safe_mode: bool) -> BugReport:
    """With `safe_mode`, the tool leaves out what would hang in the driver."""
    packed, errors = bytearray(), list[str]()

    def take(line: Line) -> None:
        if line.stderr:
            errors.append(line.data.decode(errors="replace"))
            return
        with suppress(binascii.Error):  # The last line before a connection breaks can be cut off.
            packed.extend(base64.b64decode(line.data))

    script = _SCRIPT.format(tool=TOOL, seconds=seconds, options="--safe-mode" if safe_mode else "", limit=LIMIT)
    sudo = context.settings.ssh.sudo is not False
    run = execute([host], script, context.remote, seconds + _TO_SEND, sudo=sudo, stream=take, done=lambda *_: None)
    if run.interrupted:
        raise KeyboardInterrupt
    result, (log, is_whole) = run.outcomes[host.name], unpack(bytes(packed))
    lack = None
    if result.exit_code in _TIMED_OUT:
        lack = f"{TOOL} did not finish in {span(seconds)}"
    elif result.exit_code != 0:
        lack = errors[-1] if errors else result.message
    elif not log:
        lack = f"{TOOL} wrote no log"
    elif not is_whole:
        lack = "it is cut off"
    elif safe_mode:
        lack = f"the driver hangs, so {TOOL} ran with --safe-mode"
    return BugReport(log, lack)


def unpack(data: bytes) -> tuple[bytes, bool]:
    """All that can be read of a log, and whether that is all of it. Each of its sections is a gzip member."""
    if not data.startswith(b"\x1f\x8b"):  # The node has no gzip.
        return data, len(data) < LIMIT
    log, unpacker, is_whole = bytearray(), zlib.decompressobj(zlib.MAX_WBITS + 16), False
    for start in range(0, len(data), _PIECE):
        piece = data[start : start + _PIECE]
        while piece:
            try:
                log += unpacker.decompress(piece)
            except zlib.error:
                return bytes(log), False
            if len(log) > LIMIT:
                return bytes(log[:LIMIT]), False
            piece, is_whole = unpacker.unused_data, unpacker.eof
            if is_whole:
                unpacker = zlib.decompressobj(zlib.MAX_WBITS + 16)
    return bytes(log), is_whole
