"""Commands that outlast their connection. The node runs each at most once, and keeps its result until it reboots."""

import base64
import math
import os
import re
import shlex
import time
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from importlib.resources import files
from itertools import takewhile
from pathlib import Path
from typing import Literal

from smedic.model.probes import Output, Probe, Unavailable, plain_probe
from smedic.parsers.machine import BOOT_ID
from smedic.parsers.nvidia_smi.processes import HAS_JOB
from smedic.util.words import one_line

STOPPING = 50
"""Seconds in which a node has ended a command one way or the other."""
_TIMED_OUT, _KILLED = 124, 137
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)


Verb = Literal["look", "busy", "start", "keep", "stop"]
"""`look` only asks for the boot id. `start` on one that has been started is `keep`, which asks how it goes.

`busy` changes nothing. It answers `running` while the command with that id or any disruptive one runs, or the machine
is going down or is scheduled to. Otherwise it answers like `look`.
"""


class JobGuard(StrEnum):
    NONE = "none"
    IDLE = "idle"
    """It does not start beside a job. Once started it runs to its end, since half a firmware update is worse."""
    WATCHED = "watched"
    """It also ends when a job appears, on `stop`, and when nobody has asked about it for `abandon_after` seconds."""


@dataclass(frozen=True)
class DetachedCommand:
    verb: Verb
    id: str = ""
    argv: tuple[str, ...] = field(default=(), repr=False)
    """As in a shell, `name=value` words before the program are its environment. They are in no process's arguments."""
    timeout: float = 0
    guard: JobGuard = JobGuard.IDLE
    abandon_after: float = 60
    boot: str = ""
    """In any other boot the node does nothing, since it no longer knows what it has done."""

    @property
    def _assignments(self) -> list[str]:
        return list(takewhile(_ASSIGNMENT.match, self.argv))

    @property
    def input(self) -> str:
        """What the probe needs in `$SMEDIC_INPUT`."""
        if not self._assignments:
            return ""
        return base64.b64encode(os.fsencode(shlex.join(["export", *self._assignments]))).decode()

    @property
    def probe(self) -> Probe:
        terms = [self.verb, self.id, self.boot, self.guard, str(math.ceil(self.abandon_after)), f"{self.timeout:f}"]
        script = shlex.quote(HAS_JOB + (files("smedic.remote") / "detached.sh").read_text())
        call = shlex.join(["smedic-errand", *terms, *self.argv[len(self._assignments) :]])
        command = f'export boot="$({BOOT_ID})" script={script}; sh -c "$script" {call}'
        return plain_probe(f"the {self.verb} request", command)


class CommandState(StrEnum):
    BOOT = "boot"
    """The answer to `look`, and to `busy` where nothing runs."""
    RUNNING = "running"
    SILENT = "silent"
    """The node did not answer."""
    MISSING = "missing"
    TAKEN = "taken"
    """Another command runs there."""
    GONE = "gone"
    REBOOTED = "rebooted"
    DONE = "done"
    JOB = "job"
    STOPPED = "stopped"
    ABANDONED = "abandoned"
    TIMEOUT = "timeout"
    STUCK = "stuck"
    """It had to be killed."""


@dataclass(frozen=True)
class Reply:
    state: CommandState
    detail: str = ""
    output: Output | None = None

    @property
    def is_final(self) -> bool:
        """Whether it says what has become of the command, so that asking again would tell no more."""
        return self.state not in (CommandState.BOOT, CommandState.RUNNING, CommandState.SILENT, CommandState.TAKEN)

    @property
    def exit_code(self) -> int | None:
        """None unless the command has come to its own end."""
        return self.output.exit_code if self.state is CommandState.DONE and self.output else None


def has_run_here(seconds: float) -> bool:
    """Whether a command has started or been asked about on this machine in the last `seconds`."""
    pattern = f"smedic.*.{os.uname().nodename}/errand.*"
    for base in ("/run", "/dev/shm", "/tmp"):  # As in probes.sh.
        with suppress(OSError):
            if any(time.time() - path.stat().st_mtime < seconds for path in Path(base).glob(pattern)):
                return True
    return False


def read_reply(output: Output | Unavailable) -> Reply:
    if isinstance(output, Unavailable):
        return Reply(CommandState.SILENT, output.message)
    first, _, rest = output.stdout.partition("\n")
    match first.split():
        case ["ended", why, code]:
            state = {_TIMED_OUT: CommandState.TIMEOUT, _KILLED: CommandState.STUCK}.get(int(code), CommandState(why))
            return Reply(state, output=Output(rest, exit_code=int(code)))
        case ["boot" | "running" | "taken" | "gone" | "rebooted" | "missing" as word, *detail]:
            return Reply(CommandState(word), " ".join(detail))
    return Reply(CommandState.SILENT, one_line(output.text, 120))
