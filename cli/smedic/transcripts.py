"""Takes the saved output of pdsh, clush, dshbak and `smedic exec` apart, by host."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from smedic.errors import SmedicError
from smedic.nodesets import expand

_HOSTS = r"[A-Za-z0-9_][\w.,\[\]-]*"
_GROUP = rf"({_HOSTS})(?: \(\d+\))?"
_PREFIXED = re.compile(rf"\s*({_HOSTS}):(?: (.*))?")
_REMARK = re.compile(rf"\s*(?:pdsh@\S+|clush|smedic): {_GROUP}: (.*?)\s*")
_TITLE = re.compile(rf"\s*{_GROUP}(?:: (.*?))?\s*")
_HEADING = re.compile(r"^ *-{15,16} *\n+ *(\S.*)\n+ *-{15,16} *$", re.MULTILINE)
_EXIT = re.compile(r"exit code (\d+)")
# The tools themselves begin lines like this, and so does the kernel.
_NOT_HOSTS = re.compile(r"error|warning|info|note|clush|smedic|kern(el)?|nvrm|nvml|mem|swap|nvidia(-.*)?|nv-.*", re.I)


@dataclass
class Transcript:
    lines: list[str] = field(default_factory=list)
    remark: str | None = None
    """What the fan-out tool said about the host, as it does when something went wrong."""

    @property
    def exit_code(self) -> int | None:
        found = _EXIT.search(self.remark or "")
        return int(found[1]) if found else None


def by_host(text: str) -> tuple[dict[str, Transcript], str]:
    """What looks like each host's, and the rest of the text."""
    hosts: dict[str, Transcript] = defaultdict(Transcript)
    rest: list[str] = []
    names = cache(_names)

    def note(remark: re.Match[str] | None) -> bool:
        if not remark or not names(remark[1]):
            return False
        for name in names(remark[1]):
            hosts[name].remark = hosts[name].remark or remark[2]
        return True

    for title, lines in _blocks(text):
        gathered = _TITLE.fullmatch(title)
        note(gathered)
        for line in lines:
            # dshbak takes pdsh's own remarks for the output of a host named pdsh@head.
            if note((_TITLE if title.startswith("pdsh@") else _REMARK).fullmatch(line)):
                continue
            prefixed = None if gathered else _PREFIXED.fullmatch(line)
            owner = gathered or prefixed
            if not owner or not names(owner[1]):
                rest.append(line)
                continue
            for name in names(owner[1]):
                hosts[name].lines.append(prefixed[2] or "" if prefixed else line)
    return dict(hosts), "\n".join(rest)


def _blocks(text: str) -> Iterator[tuple[str, list[str]]]:
    """The lines under each title. Those before the first title have an empty one."""
    parts = ["", *_HEADING.split(text)]
    return zip(parts[::2], (part.split("\n") for part in parts[1::2]), strict=True)


def _names(hostlist: str) -> list[str]:
    with suppress(SmedicError):
        if not _NOT_HOSTS.fullmatch(hostlist):
            return expand(hostlist)
    return []
