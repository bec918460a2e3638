"""Passwords, and the rule that one refusal ends all logins with them. BMCs lock an account after a few."""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from smedic.remote.bmc import BmcError, LoginError, LoginRefused
from smedic.remote.bmc.command import run_setting
from smedic.settings.bmc import BmcSettings, filled
from smedic.util.errors import SmedicError
from smedic.util.files import make_folder, replace_file, share_with_owner

T = TypeVar("T")
MAX_PASSWORD = 1024


class Refusals:
    """The credentials that a BMC has refused, for later runs. A private file has a salted hash of each."""

    def __init__(self, places: Sequence[Path]) -> None:
        """It uses the first of the `places` that takes a write."""
        self._places, self._lock = places, threading.Lock()

    def node_of(self, user: str, password: str) -> str | None:
        """The node whose BMC has refused them."""
        for path in self._places:
            for entry in _entries_in(path):
                if entry["hash"] == _hash(user, password, entry["salt"]):
                    return entry["node"]
        return None

    def add(self, user: str, password: str, node: str) -> bool:
        """Returns whether it could be written down."""
        salt = secrets.token_hex(16)
        entry = {"node": node, "salt": salt, "hash": _hash(user, password, salt)}
        with self._lock:
            for path in self._places:
                with suppress(SmedicError):
                    make_folder(path.parent)
                    replace_file(path, json.dumps([*_entries_in(path), entry]).encode(), 0o600)
                    share_with_owner(path)
                    return True
        return False

    def clear(self) -> None:
        for path in filter(os.path.exists, self._places):
            try:
                path.unlink()
            except OSError as error:
                raise SmedicError(f"cannot remove {path}: {error.strerror}") from None


def _entries_in(path: Path) -> list[dict[str, str]]:
    """A damaged file costs one more login, and is then replaced."""
    try:
        return [{key: str(entry[key]) for key in ("node", "salt", "hash")} for entry in json.loads(path.read_bytes())]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _hash(user: str, password: str, salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", f"{user}:{password}".encode(), salt.encode(), 2000).hex()


@dataclass
class Account:
    """One user and password, for all the BMCs that share them."""

    user: str
    password: str = field(repr=False)
    refusals: Refusals
    refused_by: str | None = None
    is_proven: bool = False
    first_login: threading.Lock = field(default_factory=threading.Lock)

    def require_usable(self) -> None:
        if self.refused_by:
            raise LoginError(f"not asked, since {self._advice(f'the BMC of {self.refused_by}')}")

    def use(self, name: str, request: Callable[[], T]) -> T:
        """Make a request that sends the password. Until one BMC has accepted it, only one is made at a time."""
        with self.first_login:
            if not self.is_proven:
                answer = self._try(name, request)
                self.is_proven = True
                return answer
        return self._try(name, request)

    def _try(self, name: str, request: Callable[[], T]) -> T:
        self.require_usable()
        try:
            return request()
        except LoginRefused:
            self.refused_by = name
            message = self._advice("the BMC")
            if not self.refusals.add(self.user, self.password, name):
                message += "; this could not be written down, so the next run tries again"
            raise LoginRefused(message) from None

    def _advice(self, who: str) -> str:
        retry = f"smedic power status {self.refused_by} --retry-login"
        return f"{who} has refused the login; correct the password, or run `{retry}`"


class Accounts:
    """Reads each password once in a run."""

    def __init__(self, refusals: Refusals) -> None:
        self._refusals, self._lock = refusals, threading.Lock()
        self._sources: dict[str, threading.Lock] = {}
        self._passwords: dict[str, str | LoginError] = {}
        self._accounts: dict[tuple[str, str], Account] = {}

    def of(self, name: str, settings: BmcSettings) -> Account:
        source = filled(settings.password_command or str(settings.password_file), name)
        with self._sources.setdefault(source, threading.Lock()):
            if source not in self._passwords:
                try:
                    self._passwords[source] = _read_password(name, settings)
                except BmcError as error:
                    self._passwords[source] = LoginError(str(error))
        if isinstance(password := self._passwords[source], LoginError):
            raise password
        key = settings.user or "", password
        with self._lock:
            if key not in self._accounts:
                self._accounts[key] = Account(*key, self._refusals, self._refusals.node_of(*key))
        self._accounts[key].require_usable()
        return self._accounts[key]


def _read_password(name: str, settings: BmcSettings) -> str:
    if settings.password_command:
        source, text = "the output of bmc.password_command", run_setting("password_command", name, settings)
    else:
        source = filled(str(settings.password_file), name)
        text = _read_private(Path(source))
    password = text.rstrip("\r\n")
    if not password or not password.isprintable() or "\ufffd" in password or len(password) > MAX_PASSWORD:
        raise LoginError(f"{source} must be one line, with the password alone")
    return password


def _read_private(path: Path) -> str:
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_mode & 0o077 or status.st_uid not in (0, os.geteuid()):
                raise LoginError(f"other users can read or change {path}; give it to root, with mode 600")
            return file.read(4 * MAX_PASSWORD).decode(errors="replace")
    except OSError as error:
        raise LoginError(f"cannot read {path}: {error.strerror}") from None
