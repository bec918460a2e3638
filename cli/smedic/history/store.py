"""The state folder: where it is, and who may write in it."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, cast

from smedic.history import clerk, database, documents
from smedic.history.clerk import Clerk
from smedic.history.database import HistoryError
from smedic.history.gap_marker import in_memory
from smedic.history.repairs import Ledger
from smedic.policy.controls import Controls
from smedic.util.words import one_line

SYSTEM_FOLDER = Path("/var/lib/smedic")
CLERK_TIMEOUT = clerk.LOCK_TIMEOUT + 60
"""Seconds to wait for sudo and the clerk."""


class NeedsRoot(HistoryError):
    """The state folder is not this user's, and sudo does not run the clerk."""


def state_folder() -> Path:
    if named := os.environ.get("SMEDIC_STATE_DIR"):
        return Path(named).absolute()
    if os.geteuid() == 0 or SYSTEM_FOLDER.is_dir():
        return SYSTEM_FOLDER
    return _own_folder()


def private_places(name: str) -> list[Path]:
    """Where this user can keep a file for later runs without sudo, the best place first."""
    store = Store()
    return [(store.folder if store.is_ours else _own_folder()) / name, in_memory(store.folder, name)]


def _own_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "smedic").absolute()  # noqa: PTH111


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or state_folder()

    @property
    def clerk_command(self) -> list[str]:
        return [sys.executable, "-I", "-m", clerk.__name__, str(self.folder)]

    @property
    def is_ours(self) -> bool:
        """Whether this user writes here without sudo."""
        paths = [self.folder / database.HISTORY, self.folder, *self.folder.parents]
        return os.geteuid() == 0 or os.access(next(filter(os.path.exists, paths)), os.W_OK)

    @cached_property
    def clerk(self) -> Clerk:
        """The way to write, and to read what only admins may read."""
        return Clerk(self.folder) if self.is_ours else cast(Clerk, _through_sudo(*self.clerk_command))

    @property
    def has_alerts(self) -> bool:
        """Whether a run has ever had somewhere to notify."""
        return os.path.exists(documents.path_of(self.folder, documents.ALERTS))  # noqa: PTH110

    @property
    def has_controls(self) -> bool:
        """Whether anyone has ever paused or silenced."""
        return os.path.exists(documents.path_of(self.folder, documents.CONTROLS))  # noqa: PTH110

    def controls(self, name: str = documents.CONTROLS) -> Controls:
        return documents.read_controls(self.folder, name)

    def ledger(self) -> Ledger:
        """The ledger, as far as this user may read it without sudo."""
        return documents.read_ledger(self.folder)


class _ClerkThroughSudo:
    """One process serves all of a run's calls."""

    def __init__(self, *command: str) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None

    def __getattr__(self, call: str) -> Callable[..., Any]:
        return partial(self._ask, call)

    def _ask(self, call: str, *values: object) -> Any:
        if call == "unlock" and not self._process:
            return None
        arguments, result = clerk.wire(call)
        try:
            answer = self._exchange(b"%s %s\n" % (call.encode(), arguments.dump_json(values)))
        except BaseException:
            self._dismiss()  # Its answer may still come, and would be taken for the next call's.
            raise
        if answer.startswith(b'"'):
            raise HistoryError(json.loads(answer))
        return result.validate_json(answer)[0]

    def _exchange(self, line: bytes) -> bytes:
        process, folder = self._process or self._start(), self._command[-1]
        assert process.stdin
        assert process.stdout
        assert process.stderr
        with suppress(BrokenPipeError):
            process.stdin.write(line)
            process.stdin.flush()
        if not select.select([process.stdout], [], [], CLERK_TIMEOUT)[0]:
            raise NeedsRoot(f"{folder} takes root, and sudo did not answer in {CLERK_TIMEOUT} s")
        if answer := process.stdout.readline():
            return answer
        raise NeedsRoot(f"{folder} takes root: {one_line(process.stderr.read().decode(errors='replace'), 200)}")

    def _start(self) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(["sudo", "-n", *self._command], stdin=pipe, stdout=pipe, stderr=pipe)
        except OSError as error:
            raise NeedsRoot(f"{self._command[-1]} takes root, and sudo failed: {error}") from None
        assert self._process.stdin
        # The clerk keeps the lock until Slurm's commands, which inherit the pipe, have ended too.
        os.set_inheritable(self._process.stdin.fileno(), True)
        return self._process

    def _dismiss(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            with suppress(OSError):
                process.stdin.close()


_through_sudo = cache(_ClerkThroughSudo)
