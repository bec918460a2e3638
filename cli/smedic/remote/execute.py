"""`smedic exec`: any command on many hosts, with an outcome for each.

Ctrl-C, SIGTERM and SIGHUP print what has arrived. With pdsh, the command survives a `kill -9` of smedic until its
deadline. If slurmctld does not answer in 3 s, `-w` and `-g` go on by host name.
"""

import base64
import binascii
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from smedic.model.findings import TIMED_OUT, Status
from smedic.remote.client import Remote
from smedic.remote.script import GRACE, TOKEN, assemble
from smedic.remote.transport import Ended, Event, Host, Line, LineSplitter, Problem, Started, Task
from smedic.util.words import one_line, span

OUTPUT_LIMIT = 4 * 2**20
"""How much of each stream of each host is kept. Streaming keeps nothing, and so has no limit."""


@dataclass(frozen=True)
class CommandResult:
    """Hosts on which the same happened share one of these."""

    code: str
    """`exited`, or why there is no exit code."""
    message: str
    exit_code: int | None = None
    stdout: bytes = b""
    stderr: bytes = b""
    truncated: bool = False

    @property
    def status(self) -> Status:
        return {None: Status.UNKNOWN, 0: Status.PASS}.get(self.exit_code, Status.FAIL)


@dataclass(frozen=True)
class Execution:
    outcomes: dict[str, CommandResult]
    """Of every target, in their order."""
    interrupted: bool


@dataclass
class _Run:
    """Picks the command's output out of all that a host prints."""

    name: str
    stream: Callable[[Line], None] | None
    started: bool = False
    timed_out: bool = False
    exit_code: int | None = None
    last_words: str = ""
    kept: dict[bytes, bytearray] = field(default_factory=lambda: {b"out": bytearray(), b"err": bytearray()})

    def __post_init__(self) -> None:
        self.splitters = {key: LineSplitter(self.name, stderr=key == b"err") for key in self.kept}

    def add(self, line: Line) -> None:
        token, *words = line.data.split() or [b""]
        if token != TOKEN:
            self.last_words = line.data[:300].decode(errors="replace").strip() or self.last_words
            return
        match words:
            case [b"out" | b"err" as key, piece]:
                with suppress(binascii.Error):  # The last line before a connection breaks can be cut off.
                    self._take(key, base64.b64decode(piece))
            case [b"exit", code] if code.isdigit():
                self.exit_code = int(code)
            case [b"timeout"]:
                self.timed_out = True

    def _take(self, key: bytes, chunk: bytes) -> None:
        if self.stream:
            for line in self.splitters[key].feed(chunk):
                self.stream(line)
        else:
            self.kept[key] += chunk[: OUTPUT_LIMIT + 1 - len(self.kept[key])]

    def outcome(self, ended: Ended, seconds: float) -> CommandResult:
        for key in self.kept:
            self._take(key, b"")
        exit_code = None
        if self.timed_out:
            code, message = TIMED_OUT, f"stopped at the deadline of {span(seconds)}"
        elif ended.problem:
            code, message = ended.problem.code, str(ended.problem)
        elif self.exit_code is None:
            code, message = "no-result", f"no result: {self.last_words or f'the login ended with {ended.exit_code}'}"
        else:
            code, message, exit_code = "exited", f"exit code {self.exit_code}", self.exit_code
        stdout, stderr = (bytes(data[:OUTPUT_LIMIT]) for data in self.kept.values())
        truncated = any(len(data) > OUTPUT_LIMIT for data in self.kept.values())
        return CommandResult(code, one_line(message), exit_code, stdout, stderr, truncated)


def execute(
    hosts: Sequence[Host],
    command: str,
    remote: Remote,
    seconds: float,
    *,
    sudo: bool,
    stream: Callable[[Line], None] | None,
    done: Callable[[str, CommandResult], None],
) -> Execution:
    script = assemble("command.sh", {"command": command, "seconds": f"{seconds:f}"}, sudo=sudo)
    runs = {host.name: _Run(host.name, stream) for host in hosts}
    outcomes: dict[str, CommandResult] = {}
    distinct: dict[CommandResult, CommandResult] = {}

    def follow(event: Event) -> None:
        match event:
            case Started():
                runs[event.name].started = True
            case Line():
                runs[event.name].add(event)
            case Ended():
                outcome = runs[event.name].outcome(event, seconds)
                outcomes[event.name] = distinct.setdefault(outcome, outcome)
                del runs[event.name]
                done(event.name, outcome)

    interrupted = False
    try:
        remote.run([Task(host, script, seconds + GRACE) for host in hosts], follow, lambda _: "a command")
    except KeyboardInterrupt:
        interrupted = True
        for name, run in list(runs.items()):
            problem = Problem("interrupted", "interrupted") if run.started else Problem("not-started", "not started")
            follow(Ended(name, problem=problem))
    return Execution({host.name: outcomes[host.name] for host in hosts}, interrupted)
