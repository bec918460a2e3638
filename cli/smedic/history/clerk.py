"""Does all that takes the owner's rights in the state folder. An admin who is not root runs it through sudo.

It then reads one call a line and answers each. A call is data, so the right to run it is no right to run code or SQL.
"""

import fcntl
import json
import os
import signal
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter

from smedic.history import database, documents
from smedic.history.database import HistoryError
from smedic.history.gap_marker import in_memory
from smedic.history.repairs import Ledger
from smedic.model.alerts import AlertState
from smedic.model.records import Changes, Event, Evidence, State
from smedic.policy.controls import Controls
from smedic.util.errors import SmedicError
from smedic.util.files import make_folder, open_private

LOCK_TIMEOUT = 60
"""Seconds to wait for the lock. A run that hangs while it holds it must not keep sick nodes in service."""


class Clerk:
    def __init__(self, folder: Path) -> None:
        self._folder, self._held = folder, ExitStack()
        self._has_loaded = self._is_deleted = False

    def lock(self) -> str | None:
        """Take the lock until `unlock`. Returns why the run has to go on without it, or None.

        Its files are for admins, and take no room on a full disk.
        The file in memory outlasts the deletion of the folder, and the one in the folder reaches into containers.
        """
        folder, stack = self._folder, self._held
        end, outer = time.monotonic() + LOCK_TIMEOUT, in_memory(folder, "lock")
        try:
            if os.access(outer.parent, os.W_OK):
                _take(outer, stack, end)
                stack.callback(outer.unlink, missing_ok=True)
            with suppress(SmedicError):
                make_folder(folder)
            _take(folder / "lock", stack, end)
        except BlockingIOError:
            return f"another run has locked {folder} for {LOCK_TIMEOUT} s"
        except OSError as error:
            return f"cannot lock {folder}: {error.strerror}"
        return None

    def unlock(self) -> None:
        self._held.close()

    def upgrade(self) -> None:
        documents.settle(self._folder)
        database.upgrade(self._folder)

    def verify(self) -> None:
        database.verify(self._folder)

    def load(self) -> State:
        self._has_loaded = (self._folder / database.HISTORY).exists()
        return database.load(self._folder)

    def commit(self, batch: Changes) -> str | None:
        """Returns why evidence could not be kept, although the rest of the batch was."""
        self._is_deleted |= self._has_loaded and not (self._folder / database.HISTORY).exists()
        if self._is_deleted and batch.timestamps:  # The new file must not pass for the old one, whose past it lacks.
            batch = replace(batch, timestamps=replace(batch.timestamps, began=None))
        make_folder(self._folder)
        database.commit(self._folder, batch)
        try:
            if batch.evidence or (batch.forget_before and (self._folder / database.EVIDENCE).exists()):
                database.commit_evidence(self._folder, batch.evidence, batch.forget_before)
        except HistoryError as error:
            return str(error)
        finally:
            if batch.forget_before:
                database.shrink(self._folder)
        return None

    def publish(self) -> None:
        database.publish(self._folder)

    def evidence(self, node: str) -> list[Evidence]:
        return database.evidence(self._folder, node)

    def events(self, node: str) -> list[Event]:
        return database.events(self._folder, nodes=[node])

    def ledger(self) -> Ledger:
        return documents.read_ledger(self._folder)

    def save_ledger(self, ledger: Ledger) -> None:
        documents.write(self._folder, ledger)

    def save_ledger_somehow(self, ledger: Ledger) -> str | None:
        return documents.write_somehow(self._folder, ledger)

    def alerts(self) -> AlertState:
        return documents.read_alerts(self._folder)

    def save_alerts_somehow(self, alerts: AlertState) -> str | None:
        return documents.write_somehow(self._folder, alerts)

    def save_controls_somehow(self, controls: Controls) -> str | None:
        return documents.write_somehow(self._folder, controls)

    def update_untold(self, tried: list[str], missed: list[str]) -> None:
        documents.update_untold(self._folder, tried, missed)


CALLS = [name for name in vars(Clerk) if not name.startswith("_")]


@cache
def wire(call: str) -> tuple[TypeAdapter[Any], TypeAdapter[Any]]:
    """The JSON adapters for a call's arguments, and for its result in a tuple of one."""
    *arguments, result = get_type_hints(getattr(Clerk, call)).values()
    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    return TypeAdapter(tuple[*arguments], config=config), TypeAdapter(tuple[result], config=config)  # type: ignore[valid-type]


def main() -> None:
    """Serve calls from standard input. It keeps the lock until its input ends, and leaves Ctrl-C to the caller."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    clerk = Clerk(Path(sys.argv[1]))
    for line in sys.stdin:
        call, _, text = line.partition(" ")
        if call not in CALLS:
            sys.exit("the clerk is from another version of smedic")
        arguments, result = wire(call)
        try:
            answer = result.dump_json((getattr(clerk, call)(*arguments.validate_json(text)),)).decode()
        except SmedicError as error:
            answer = json.dumps(str(error))
        sys.stdout.buffer.write(f"{answer}\n".encode())
        sys.stdout.buffer.flush()
    clerk.unlock()


def _take(path: Path, stack: ExitStack, end: float) -> None:
    while True:
        with os.fdopen(open_private(path), "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > end:
                    raise
                time.sleep(0.05)
                continue
            # The run before may have removed the file as it let go.
            if os.fstat(file.fileno()).st_nlink:
                descriptor = os.dup(file.fileno())
                stack.callback(os.close, descriptor)
                # Slurm's commands inherit the lock, so the next run waits for the write of one that was killed.
                os.set_inheritable(descriptor, True)
                return


if __name__ == "__main__":
    main()
