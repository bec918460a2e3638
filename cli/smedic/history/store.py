"""The state folder: where it is, and who may write in it."""

import os
import subprocess
import sys
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from smedic.basics.words import one_line
from smedic.core.records import Evidence
from smedic.history import clerk, database
from smedic.history.clerk import CONTROLS, REPAIRS, Reply, Request
from smedic.history.database import HistoryError
from smedic.history.repairs import Ledger
from smedic.policy.controls import Controls

T = TypeVar("T")

SYSTEM_FOLDER = Path("/var/lib/smedic")
COPIED_CONTROLS = "controls.copy.json"
"""On a node, for its hooks."""
PATIENCE = 60
"""Seconds to wait for sudo and the clerk."""


def state_folder() -> Path:
    if named := os.environ.get("SMEDIC_STATE_DIR"):
        return Path(named).absolute()
    if os.geteuid() == 0 or SYSTEM_FOLDER.is_dir():
        return SYSTEM_FOLDER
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

    def controls(self, name: str = CONTROLS) -> Controls:
        """They have a file of their own, so that a pause outlasts a damaged or locked database."""
        return self._read(name, Controls, "and pause again")

    def ledger(self) -> Ledger:
        return self._read(REPAIRS, Ledger, "and the nodes under repair go to a person")

    def _read(self, name: str, kind: type[T], afterwards: str) -> T:
        path = self.folder / name
        try:
            return TypeAdapter(kind).validate_json(path.read_bytes())
        except FileNotFoundError:
            return kind()
        except OSError as error:
            raise HistoryError(f"cannot read {path}: {error.strerror}") from None
        except ValidationError as errors:
            if any(error["loc"] == ("version",) for error in errors.errors()):
                raise HistoryError(f"{path} is from a newer smedic; upgrade this one") from None
            raise HistoryError(f"{path} is damaged or from a newer smedic; move it away, {afterwards}") from None

    def evidence(self, node: str) -> tuple[Evidence, ...]:
        path = self.folder / database.EVIDENCE
        if os.access(path, os.R_OK) or not os.path.exists(path):  # noqa: PTH110
            return clerk.perform(self.folder, Request(evidence_of=node)).evidence
        return self._through_sudo(Request(evidence_of=node)).evidence

    def write(self, request: Request) -> Reply:
        return clerk.perform(self.folder, request) if self.is_ours else self._through_sudo(request)

    def _through_sudo(self, request: Request) -> Reply:
        requests, replies = clerk.wire()
        command = ["sudo", "-n", *self.clerk_command]
        try:
            done = subprocess.run(command, input=requests.dump_json((request,)), capture_output=True, timeout=PATIENCE)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise HistoryError(f"{self.folder} takes root, and sudo failed: {error}") from None
        if done.returncode:
            raise HistoryError(f"{self.folder} takes root: {one_line(done.stderr.decode(errors='replace'), 200)}")
        return replies.validate_json(done.stdout)[0]
