"""Slurm's commands that run for a while: a job's `salloc`, its steps, and the shell that cleans up after a kill.

Each has a session of its own, so neither Ctrl-C nor a signal to smedic's process group reaches it.
"""

import logging
import os
import re
import resource
import shlex
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from smedic.model.probes import Output

log = logging.getLogger(__name__)

MOST_OUTPUT = 4_000_000
"""Bytes. NCCL's log can be long, and the results come last."""
_CLEANER = """
again() { tries=0; until "$@"; do [ $((tries += 1)) -lt 60 ] || return 1; sleep 1; done; }
clean() { :; }
trap clean EXIT
trap '' HUP INT TERM
"""


class SlurmProcess:
    """A command whose standard input stays open until `release`, or until smedic ends in any way."""

    def __init__(self, argv: Sequence[str], environment: Mapping[str, str], *, has_input: bool = False) -> None:
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # A round of a thousand steps has two files for each.
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        self._title, self._began = _title(argv), time.monotonic()
        self._files = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._output: Output | None = None
        self._child = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE if has_input else subprocess.DEVNULL,
            stdout=self._files[0],
            stderr=self._files[1],
            env=environment,
            cwd="/",
            start_new_session=True,
        )

    def output(self) -> Output | None:
        """None while it runs."""
        if self._output is None and (code := self._child.poll()) is not None:
            self.release()
            self._output = Output(_tail(self._files[0]), _tail(self._files[1]), code)
            log.debug("%.3f s  %s: exit code %d", time.monotonic() - self._began, self._title, code)
        return self._output

    def release(self) -> None:
        if self._child.stdin:
            self._child.stdin.close()

    def stop(self) -> None:
        """srun then kills its tasks, and salloc withdraws a job that has not started."""
        self._child.terminate()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()


class Cleaner:
    """A shell that runs the last script that it was given, once smedic has let go of it or has been killed.

    A command that smedic has started inherits the pipe, so the script also waits for a write that is under way.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        null = subprocess.DEVNULL
        self._child = subprocess.Popen(
            ["/bin/sh"], stdin=subprocess.PIPE, stdout=null, stderr=null, env=environment, start_new_session=True
        )
        assert self._child.stdin
        self._pipe = self._child.stdin
        os.set_inheritable(self._pipe.fileno(), True)
        self._send(_CLEANER)

    def set(self, script: str) -> None:
        """In the script, `again COMMAND` tries for a minute."""
        self._send(f"clean() {{\n{script or ':'}\n}}\n")

    def release(self) -> None:
        with suppress(OSError):
            self._pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(1)

    def _send(self, text: str) -> None:
        self._pipe.write(os.fsencode(text))
        self._pipe.flush()


def _tail(file: IO[bytes]) -> str:
    with file:
        file.seek(max(file.seek(0, os.SEEK_END) - MOST_OUTPUT, 0))
        return file.read().decode(errors="replace")


def _title(argv: Sequence[str]) -> str:
    """For the log. A site's variables for its tests may hold a token, and a script is too long."""
    words = (re.sub(r"^(\w+)=.*", r"\1=...", word, flags=re.DOTALL) for word in argv)
    return shlex.join("..." if "\n" in word else word for word in words)
