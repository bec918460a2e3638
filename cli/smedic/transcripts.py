"""Takes the saved output of pdsh, clush, dshbak and `smedic exec` apart, by host."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from smedic.errors import SmedicError
from smedic.nodesets import expand

_HOSTS = r"[A-Za-z0-9_][\w.,\[\]-]*"
_GROUP = rf"({_HOSTS})(?: \(\d+\))?"
_PREFIXED = re.compile(rf"\s*({_HOSTS}):(?: (.*))?")
_REMARK = re.compile(rf"\s*(?:pdsh@\S+|clush|smedic): {_GROUP}: (.*)")
_TITLE = re.compile(rf"\s*{_GROUP}(?:: (.*))?\s*")
_RULE = re.compile(r"\s*-{15,16}\s*")
_EXIT = re.compile(r"exit code (\d+)")
# The tools themselves begin lines like this.
_NOT_HOSTS = {"error", "warning", "info", "note", "clush", "smedic"}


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
    block: list[str] = []
    names = cache(_names)
    lines = text.split("\n")
    position = 0
    while position < len(lines):
        line = lines[position]
        position += 1
        if _RULE.fullmatch(line) and (title := _title(lines[position : position + 2])) and names(title[1]):
            block, position = names(title[1]), position + 2
            for name in block:
                hosts[name].remark = title[2] or hosts[name].remark
        elif (remark := _REMARK.fullmatch(line)) and names(remark[1]):
            for name in names(remark[1]):
                hosts[name].remark = hosts[name].remark or remark[2].strip()
        elif block:
            for name in block:
                hosts[name].lines.append(line)
        elif (prefixed := _PREFIXED.fullmatch(line)) and names(prefixed[1]):
            for name in names(prefixed[1]):
                hosts[name].lines.append(prefixed[2] or "")
        else:
            rest.append(line)
    return dict(hosts), "\n".join(rest)


def _title(lines: list[str]) -> re.Match[str] | None:
    return _TITLE.fullmatch(lines[0]) if len(lines) == 2 and _RULE.fullmatch(lines[1]) else None


def _names(hostlist: str) -> list[str]:
    with suppress(SmedicError):
        if hostlist.lower() not in _NOT_HOSTS:
            return expand(hostlist)
    return []
