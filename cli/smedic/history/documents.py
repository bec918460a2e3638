"""controls.json, repairs.json and alerts.json. They are files of their own, to outlast a damaged or locked database.

Where the folder takes no write, they can be put into memory. That copy counts until a later run moves it.
"""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

from pydantic import ValidationError

from smedic.history import format_1
from smedic.history.database import PUBLIC, HistoryError, adapter
from smedic.history.gap_marker import find_in_memory, in_memory
from smedic.history.repairs import Ledger
from smedic.model.alerts import AlertState
from smedic.policy.controls import Controls
from smedic.util.errors import SmedicError
from smedic.util.files import make_folder, replace_file, share_with_owner

T = TypeVar("T")
Stored = Controls | Ledger | AlertState

CONTROLS, REPAIRS, ALERTS = "controls.json", "repairs.json", "alerts.json"
_FILES = {Controls: (CONTROLS, 0o644), Ledger: (REPAIRS, 0o600), AlertState: (ALERTS, 0o600)}
_THEN: dict[type, str] = {
    Controls: "and pause again",
    Ledger: "and the nodes under repair go to a person",
    AlertState: "and the next sweep makes a new one",
}
COPIED_CONTROLS = "controls.copy.json"
"""On a node, for its hooks."""
_UNTOLD = "hooks.untold"
"""The nodes whose copy is out of date, one on each line."""
_SPARE_ALERTS = "alerts.spare"


def path_of(folder: Path, name: str) -> Path:
    return find_in_memory(folder, f"{name}.note") or folder / name


def read_controls(folder: Path, name: str = CONTROLS) -> Controls:
    return _read(path_of(folder, name), Controls)


def read_ledger(folder: Path) -> Ledger:
    """Read the ledger. Whoever may not read the whole gets the public copy."""
    path, copy = path_of(folder, REPAIRS), folder / PUBLIC / REPAIRS
    return _ledger_in(copy if os.path.exists(path) and not os.access(path, os.R_OK) and copy.exists() else path)  # noqa: PTH110


def read_alerts(folder: Path) -> AlertState:
    """If the file is gone, the spare copy still says which alerts have to be ended."""
    path = path_of(folder, ALERTS)
    return _read(path if os.path.exists(path) else in_memory(folder, _SPARE_ALERTS), AlertState)  # noqa: PTH110


def read_untold(folder: Path) -> list[str]:
    return (_bytes_of(folder / _UNTOLD) or b"").decode(errors="replace").split()


def update_untold(folder: Path, tried: Collection[str], missed: Collection[str]) -> None:
    before = set(read_untold(folder))
    if (after := before.difference(tried).union(missed)) != before:
        replace_file(folder / _UNTOLD, "".join(f"{name}\n" for name in sorted(after)).encode())


def write(folder: Path, document: Stored) -> None:
    make_folder(folder)
    name, mode = _FILES[type(document)]
    if not isinstance(document, Ledger):  # This raises, so that a file which cannot be read is not overwritten.
        _read(folder / name, type(document))
    replace_file(folder / name, _dump(document), mode)
    share_with_owner(folder / name)
    with suppress(OSError):
        in_memory(folder, f"{name}.note").unlink()
    if isinstance(document, AlertState):
        _keep_spare(folder, document)
    elif isinstance(document, Ledger):
        make_folder(folder / PUBLIC)
        share_with_owner(folder / PUBLIC)
        replace_file(folder / PUBLIC / name, _dump(document.public()))


def _keep_spare(folder: Path, state: AlertState) -> None:
    """Keep the open alerts in memory too, without the destinations' secrets."""
    path = in_memory(folder, _SPARE_ALERTS)
    with suppress(OSError, SmedicError):
        if state.alerts or state.unsent_ends:
            replace_file(path, _dump(AlertState(state.alerts, unsent_ends=state.unsent_ends)), 0o600)
        else:
            path.unlink()


def write_somehow(folder: Path, document: Stored) -> str | None:
    """Write the document, or else keep it in memory and return what went wrong."""
    try:
        write(folder, document)
    except SmedicError as error:
        name, mode = _FILES[type(document)]
        try:
            replace_file(path := in_memory(folder, f"{name}.note"), _dump(document), mode)
        except SmedicError:
            raise error from None
        return f"{error}; until that is mended the change is kept in {path}, and a reboot of this host would undo it"
    return None


def settle(folder: Path) -> None:
    """Move documents from memory into the folder, and make private what format 1 had let other users read."""
    for name, read in ((CONTROLS, read_controls), (ALERTS, read_alerts)):
        with suppress(SmedicError):
            if find_in_memory(folder, f"{name}.note"):
                write(folder, read(folder))
    with suppress(OSError, SmedicError):
        path = folder / REPAIRS
        if is_open_to_all := path.exists() and path.stat().st_mode & 0o004:
            path.chmod(0o600)
            for draft in folder.glob(".smedic.*"):
                draft.unlink()
        if is_open_to_all or find_in_memory(folder, f"{REPAIRS}.note"):
            write(folder, read_ledger(folder))


def _dump(document: Stored) -> bytes:
    return adapter(type(document)).dump_json(document, indent=1 if isinstance(document, Controls) else None)


def _ledger_in(path: Path) -> Ledger:
    return _read(path, Ledger, format_1.upgrade_ledger)


def _bytes_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise HistoryError(f"cannot read {path}: {error.strerror}") from None


def _read(path: Path, kind: type[T], upgrade: Callable[[bytes], bytes] = bytes) -> T:
    try:
        return kind() if (text := _bytes_of(path)) is None else cast(T, adapter(kind).validate_json(upgrade(text)))
    except ValidationError as errors:
        if any(error["loc"] == ("version",) for error in errors.errors()):
            raise HistoryError(f"{path} is from a newer smedic; upgrade this one") from None
        raise HistoryError(f"{path} is damaged or from a newer smedic; move it away, {_THEN[kind]}") from None
