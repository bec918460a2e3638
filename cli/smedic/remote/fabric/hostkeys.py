"""Host key checking as ssh_config asks for it. Fabric on its own accepts any key."""

import base64
import contextlib
import hashlib
import os
import re
import shlex
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import paramiko

from smedic.remote.fabric.config import UnsupportedLogin
from smedic.remote.transport import Problem

DEFAULT_FILES = {
    "userknownhostsfile": "~/.ssh/known_hosts ~/.ssh/known_hosts2",
    "globalknownhostsfile": "/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2",
}
_PADS = [bytes(byte ^ pad for byte in range(256)) for pad in (0x36, 0x5C)]


@dataclass(frozen=True)
class KnownKey:
    marker: str
    kind: str
    key: str
    origin: str


class HashedName:
    """A name's HMAC-SHA1. The salt is hashed in once, so a try takes a third of the time of `hmac.digest`."""

    def __init__(self, salt: bytes, digest: bytes) -> None:
        self.inner, self.outer = (hashlib.sha1(salt.ljust(64, b"\0").translate(pad)) for pad in _PADS)
        self.digest = digest

    def is_of(self, name: bytes) -> bool:
        inner, outer = self.inner.copy(), self.outer.copy()
        inner.update(name)
        outer.update(inner.digest())
        return outer.digest() == self.digest


class KnownHosts:
    """One file, read once and indexed. Paramiko's reader knows no wildcards, and raises on `@cert-authority`."""

    def __init__(self, path: Path) -> None:
        self.plain: dict[str, list[KnownKey]] = defaultdict(list)
        self.patterns: list[tuple[list[str], KnownKey]] = []
        self.hashed: dict[HashedName, KnownKey] = {}
        with contextlib.suppress(OSError):  # Like ssh, go on without a file that cannot be read.
            for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
                with contextlib.suppress(ValueError):
                    self._add(line, f"{path}:{number}")

    def _add(self, line: str, origin: str) -> None:
        words = line.split()
        if not words or words[0].startswith("#"):
            return
        marker = words.pop(0) if words[0].startswith("@") else ""
        hosts, kind, key = words[:3]
        entry = KnownKey(marker, kind, key, origin)
        if hosts.startswith("|1|"):
            salt, digest = map(base64.b64decode, hosts[3:].split("|"))
            self.hashed[HashedName(salt, digest)] = entry
        elif re.search(r"[*?!]", hosts):
            # The bracket of `[host]:port` is no wildcard.
            self.patterns.append((hosts.lower().replace("[", "[[]").split(","), entry))
        else:
            for host in hosts.lower().split(","):
                self.plain[host].append(entry)

    def lookup(self, name: str) -> list[KnownKey]:
        def matches(patterns: list[str]) -> bool:
            hits = [pattern for pattern in patterns if fnmatchcase(name, pattern.removeprefix("!"))]
            return bool(hits) and not any(hit.startswith("!") for hit in hits)

        # Each hashed line has a salt of its own, so all must be tried. One that is found fits no other name.
        encoded = name.encode()
        for found in [hashed for hashed in self.hashed if hashed.is_of(encoded)]:
            self.plain[name].append(self.hashed.pop(found))
        return [*self.plain.get(name, ()), *(entry for patterns, entry in self.patterns if matches(patterns))]


class HostKeys:
    """Verifies host keys against the known-hosts files, and saves new ones where ssh_config allows it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._read = cache(KnownHosts)

    def known(self, names: Sequence[str], options: Mapping[str, str]) -> list[KnownKey]:
        with self.lock:
            files = [self._read(path) for option in DEFAULT_FILES for path in _paths(option, options)]
            return [entry for file in files for name in names for entry in file.lookup(name)]

    def verify(self, key: paramiko.PKey, name: str, known: list[KnownKey], options: Mapping[str, str]) -> None:
        same = [entry for entry in known if entry.key == key.get_base64()]
        if revoked := [entry for entry in same if entry.marker == "@revoked"]:
            raise Problem("host-key", f"its host key is revoked in {revoked[0].origin}")
        if any(not entry.marker for entry in same):
            return
        checking = options.get("stricthostkeychecking", "ask").lower()
        lenient = checking in ("no", "off", "false")
        has_authority = any(entry.marker == "@cert-authority" for entry in known)
        others = [entry for entry in known if not entry.marker]
        if has_authority and not lenient:
            raise UnsupportedLogin("host-key", "Fabric cannot verify a host certificate")
        if others and not lenient:
            raise Problem("host-key", f"its host key differs from the one in {others[0].origin}")
        if not lenient and checking != "accept-new":
            raise UnsupportedLogin("host-key", "its host key is not in known_hosts")
        if not others:
            self._remember(key, name, options)

    def _remember(self, key: paramiko.PKey, name: str, options: Mapping[str, str]) -> None:
        if options.get("hashknownhosts", "no").lower() == "yes":
            name = paramiko.HostKeys.hash_host(name)
        for path in _paths("userknownhostsfile", options)[:1]:
            with self.lock, contextlib.suppress(OSError), path.open("a+b") as file:
                if file.tell() > 0:
                    file.seek(-1, os.SEEK_END)
                    if file.read(1) != b"\n":
                        file.write(b"\n")
                file.write(f"{name} {key.get_name()} {key.get_base64()}\n".encode())


def _paths(option: str, options: Mapping[str, str]) -> tuple[Path, ...]:
    return _split(options.get(option, DEFAULT_FILES[option]).replace("%d", "~").replace("%h", options["hostname"]))


@cache
def _split(text: str) -> tuple[Path, ...]:
    return tuple(Path(word).expanduser() for word in shlex.split(text) if word != "none")
