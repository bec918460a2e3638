"""A note in memory that outlasts a run, for the time in which the history cannot be written."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

RUN = Path("/run")


def name_for(folder: Path) -> str:
    return f"smedic-{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"


class Scratch:
    def __init__(self, folder: Path) -> None:
        base = RUN if os.access(RUN, os.W_OK) else RUN / "user" / str(os.geteuid())
        self.path = base / f"{name_for(folder)}.note"

    def read(self) -> str | None:
        with suppress(OSError):
            return self.path.read_text(errors="replace")
        return None

    def write(self, text: str) -> bool:
        with suppress(OSError):
            self.path.write_text(text)
            return True
        return False

    def clear(self) -> None:
        with suppress(OSError):
            self.path.unlink()
