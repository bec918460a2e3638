"""Files in memory that outlast a run, for the time in which the state folder cannot be written."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from smedic.util.errors import SmedicError
from smedic.util.files import replace_file

RUN = Path("/run")


def in_memory(folder: Path, ending: str) -> Path:
    """Where this user keeps such a file for that folder. No other user can write there."""
    path = _roots(folder, ending)
    return path if os.access(RUN, os.W_OK) else RUN / f"user/{os.geteuid()}" / path.name


def find_in_memory(folder: Path, ending: str) -> Path | None:
    """Root's, or else this user's own."""
    return next(filter(os.path.exists, [_roots(folder, ending), in_memory(folder, ending)]), None)


def _roots(folder: Path, ending: str) -> Path:
    return RUN / f"smedic-{hashlib.sha256(bytes(folder)).hexdigest()[:12]}.{ending}"


@dataclass
class GapMarker:
    """A file in /run that says that the history has missed what runs have seen. Everyone may read it."""

    troubles: list[str] = field(default_factory=list)
    hangs: dict[str, dict[str, int]] = field(default_factory=dict)
    counted: float | None = None
    """The counts of hung tools by node, and when they were made."""

    @classmethod
    def read(cls, folder: Path) -> "GapMarker | None":
        try:
            path = find_in_memory(folder, "note")
            return TypeAdapter(cls).validate_json(path.read_bytes()) if path else None
        except (OSError, ValidationError):
            return cls()

    def write(self, folder: Path) -> None:
        with suppress(SmedicError):
            replace_file(in_memory(folder, "note"), TypeAdapter(GapMarker).dump_json(self))

    @staticmethod
    def clear(folder: Path) -> None:
        with suppress(OSError):
            in_memory(folder, "note").unlink()
