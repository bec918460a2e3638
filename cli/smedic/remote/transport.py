"""The interface of all transports: run a script on each host, and report events as they happen."""

import base64
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

from smedic.model.findings import TIMED_OUT
from smedic.util.words import span

_BOOT = time.time() - time.monotonic()


def now() -> float:
    """This host's time in seconds since the epoch. It does not jump when the clock is stepped during a run."""
    return _BOOT + time.monotonic()


@dataclass(frozen=True)
class Host:
    name: str
    address: str


@dataclass(frozen=True)
class Task:
    host: Host
    script: str
    """POSIX shell."""
    deadline: float
    """Seconds from the login until the transport gives up."""
    stdin: str = field(default="", repr=False)
    """One line of ASCII. Unlike the script, it is in no process's arguments, which every user can see."""


@dataclass(frozen=True)
class Started:
    """The script cannot have begun before this."""

    name: str
    at: float


@dataclass(frozen=True)
class Line:
    name: str
    data: bytes
    at: float
    stderr: bool = False


@dataclass(frozen=True)
class Ended:
    """The last event of every host."""

    name: str
    exit_code: int | None = None
    problem: "Problem | None" = None


Event = Started | Line | Ended
Emit = Callable[[Event], None]


class Problem(Exception):
    """Why a host could not be reached, or did not finish."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    @classmethod
    def no_answer(cls, seconds: float) -> "Problem":
        return cls(TIMED_OUT, f"no answer in {span(seconds)}")

    @classmethod
    def connection_lost(cls) -> "Problem":
        return cls("connection-lost", "the command was killed, or the connection broke")

    @classmethod
    def deadline_passed(cls, task: Task) -> "Problem":
        return cls(TIMED_OUT, f"logged in, but did not finish in {span(task.deadline)}")


class Transport(Protocol):
    def run(self, tasks: Sequence[Task], emit: Emit) -> None:
        """Calls `emit` in the caller's thread. An exception from it, or Ctrl-C, closes every connection.

        Lines of printable ASCII up to 64 KB arrive intact. pdsh and gateways mangle others, so scripts encode.
        """


@cache
def for_any_shell(script: str) -> str:
    """A command that runs a POSIX script, and means the same to sh, csh and fish."""
    return f"""sh -c 'eval "$(echo {base64.b64encode(os.fsencode(script)).decode()} | base64 -d)"'"""


class LineSplitter:
    """Turns the chunks of one stream into lines, and cuts a line that would not end."""

    LONGEST = 8 * 2**20

    def __init__(self, name: str, *, stderr: bool = False) -> None:
        self.name, self.stderr = name, stderr
        self.rest = b""

    def feed(self, chunk: bytes) -> list[Line]:
        """Return the lines that this chunk completes. An empty chunk ends the stream."""
        *lines, self.rest = (self.rest + chunk).split(b"\n")
        if self.rest and (not chunk or len(self.rest) > self.LONGEST):
            lines.append(self.rest)
            self.rest = b""
        at = now()
        return [Line(self.name, line, at, self.stderr) for line in lines]
