"""Writing files that others read at any moment."""

import os
import tempfile
from pathlib import Path

from smedic.basics.errors import SmedicError


def replace_file(path: Path, data: bytes, mode: int = 0o644) -> None:
    """A reader sees the old content or the new, and never a part."""
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        raise SmedicError(f"cannot write {path}: it is not a plain file")
    draft = None
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".smedic.", delete=False) as file:
            draft = Path(file.name)
            file.write(data)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if draft:
            draft.unlink(missing_ok=True)
        raise SmedicError(f"cannot write {path}: {error.strerror}") from None


def make_folder(folder: Path) -> None:
    """Readable for all, whatever root's umask is."""
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o755)
    except OSError as error:
        raise SmedicError(f"cannot create {folder}: {error.strerror}") from None
