"""The user's ssh_config, made readable for Paramiko, which ignores `Include` and raises on `Match final all`."""

import glob
import re
import shlex
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path

import paramiko
from paramiko.config import SSHConfigDict

from smedic.errors import SmedicError

SYSTEM = Path("/etc/ssh/ssh_config")
_CRITERIA_WITH_A_VALUE = ("exec", "host", "originalhost", "user", "localuser")
_COMMANDS = ("proxycommand", "localcommand", "remotecommand", "knownhostscommand")


class UserConfig(paramiko.SSHConfig):
    def __init__(self, only: Path | None, addresses: Mapping[str, str]) -> None:
        """`addresses` are the HostName of those hosts for which the files give none."""
        super().__init__()
        self.addresses = addresses
        self.patterns: set[str] = set()
        user = Path("~/.ssh/config").expanduser()
        if only:
            lines = list(self._flatten(only.expanduser(), user.parent))
        else:
            lines = [line for path in (user, SYSTEM) if path.exists() for line in self._flatten(path, path.parent)]
        self.text = "\n".join(lines)
        self.parse(lines)

    def mentions(self, name: str) -> bool:
        """Whether any block is meant for this name in particular."""
        return any(fnmatch(name, pattern.lstrip("!")) for pattern in self.patterns - {"*"})

    def lookup(self, hostname: str) -> SSHConfigDict:
        options = super().lookup(hostname)
        address = self.addresses.get(hostname, hostname)
        if options["hostname"] == hostname != address:
            # Once more, so that `Match host` and %h see the address.
            return paramiko.SSHConfig.from_text(f"HostName {address}\n{self.text}").lookup(hostname)
        return options

    def _flatten(self, path: Path, folder: Path, outer: tuple[str, ...] = (), depth: int = 0) -> Iterator[str]:
        """Every block becomes a `Match`, whose criteria include those of the blocks around its `Include`."""
        try:
            text = path.read_text(errors="replace")
        except OSError as error:
            raise SmedicError(f"cannot read {path}: {error.strerror}") from None
        criteria = outer
        yield _header(criteria)
        for number, line in enumerate(text.splitlines(), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            key, value = [*re.split(r"\s*=\s*|\s+", line.strip(), maxsplit=1), ""][:2]
            key = key.lower()
            try:
                words = [value] if key in _COMMANDS else shlex.split(re.sub(r"\s#[^\"]*$", "", value))
                if not words or not key.isalnum() or depth > 16:
                    raise ValueError("the line has no keyword or no value, or includes itself")
                if key in ("host", "match"):
                    criteria = outer + self._criteria(key, words)
                    yield _header(criteria)
                elif key == "include":
                    for word in words:
                        for name in sorted(glob.glob(str(folder / Path(word).expanduser()))):  # noqa: PTH207
                            yield from self._flatten(Path(name), folder, criteria, depth + 1)
                    yield _header(criteria)
                else:
                    yield f"{key} {shlex.join(words) if key.endswith('knownhostsfile') else ' '.join(words)}"
            except ValueError as error:
                raise SmedicError(f"{path}:{number}: Fabric cannot follow this SSH configuration: {error}") from None

    def _criteria(self, key: str, words: list[str]) -> tuple[str, ...]:
        if key == "host":
            self.patterns.update(words)
            return () if words == ["*"] else ("originalhost", ",".join(words))
        criteria: list[str] = []
        rest = iter(words)
        for word in map(str.lower, rest):
            if word.lstrip("!") in _CRITERIA_WITH_A_VALUE:
                criteria += [word, next(rest, "")]
                if word.endswith("host"):
                    self.patterns.update(criteria[-1].split(","))
            elif word.lstrip("!") in ("final", "canonical"):
                criteria.append(word)
            elif word != "all":
                raise ValueError(f"it does not know `Match {word}`")
        return tuple(criteria)


def _header(criteria: tuple[str, ...]) -> str:
    return f"Match {shlex.join(criteria)}" if criteria else "Host *"
