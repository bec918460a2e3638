"""Cleans up saved output, and splits that of pdsh, clush, dshbak and `smedic exec` by host."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from smedic.parsers.kernel_log.messages import PREFIXES
from smedic.util.errors import SmedicError
from smedic.util.files import read_bytes
from smedic.util.nodesets import MAX_NODES, expand, natural

MAX_BYTES = 256 * 2**20
MAX_LINES, MAX_CHARACTERS = 100_000_000, 2**32
"""Limits for all hosts together. A few lines under a long list of hosts could otherwise take all memory, or hours."""

# Colours and other controls, the title that a prompt gives its window, and the byte-order marks of joined files.
_INVISIBLE = re.compile(r"[\u200b\ufeff]|\x1b(?:\[[\d;?]*[A-Za-z]|\(B|\][^\a\x1b\n]*(?:\a|\x1b\\))")
_FIXED_SPACE = re.compile(r"[\xa0\u2000-\u200a\u202f]|&nbsp;")
# A chat or a ticket may have its fence on the same line as the text.
_MARKUP = re.compile(r"^(?:> ?)+|```|\{(?:code(?::\w+)?|noformat)\}", re.MULTILINE)
# `clush -b` counts on stderr while it waits, and its first heading then begins on the same line.
_PROGRESS = re.compile(r"clush: +\d{1,6}/ *\d{1,6}[^\r\n]{0,60}\r(?:[ >]+\r)?")

_HOSTS = r"[A-Za-z0-9_][\w.,\[\]-]*"
_GROUP = rf"({_HOSTS})(?: \(\d+\))?"
_PREFIXED = re.compile(rf"\s*({_HOSTS}):(?: (.*))?")
_REMARK = re.compile(rf"\s*(?:pdsh@\S+|clush|smedic): {_GROUP}: (.*)")
_TITLE = re.compile(rf"\s*{_GROUP}(?:: (.*))?")
_HEADING = re.compile(r"^[ \t]*-{15,16}\n[ \t]*(\S.*)\n[ \t]*-{15,16}$", re.MULTILINE)
_EXIT = re.compile(r"exit code (\d{1,3})\b")
# Words that the tools, the kernel and `grep -n` put before a colon, as pdsh does with a host's name.
_NOT_HOSTS = re.compile(
    r"error|warning|info|note|clush|smedic|kern(el)?|nvrm|nvml|ibpanic|ibwarn|sudo|docker|stderr|mem|swap"
    r"|nvidia(-.*)?|nv-.*|\d+",
    re.I,
)
_STAMP = re.compile("|".join(PREFIXES))
_LOGGED = re.compile(rf"NVRM:|{_STAMP.pattern}")
_FUNCTION = re.compile(r"^_|_[A-Z]|[a-z][A-Z]")
NARROWEST_MAIL = 48


@dataclass
class Transcript:
    lines: list[str] = field(default_factory=list)
    remark: str | None = None
    """What the fan-out tool said about the host, as it does when something went wrong."""

    @property
    def exit_code(self) -> int | None:
        found = _EXIT.search(self.remark or "")
        return int(found[1]) if found else None


class _HostLists(dict[str, list[str]]):
    """Caches the names in each host list. Text that is no host list has none."""

    total = 0

    def __missing__(self, hostlist: str) -> list[str]:
        self[hostlist] = []
        with suppress(SmedicError):
            if not _NOT_HOSTS.fullmatch(hostlist):
                self[hostlist] = expand(hostlist)
        self.total += len(self[hostlist])
        if self.total > MAX_NODES:
            raise SmedicError(f"it names more than {MAX_NODES:,} hosts")
        return self[hostlist]


def files_in(name: str) -> list[str]:
    """The files in a folder and below it, without the hidden ones. Any other name stands for itself."""
    try:
        if name in ("-", "") or not Path(name).is_dir():
            return [name]
        paths = [path for path in Path(name).rglob("*") if path.is_file()]
    except OSError as error:
        raise SmedicError(f"cannot read {error.filename}: {error.strerror}") from None
    files = [str(path) for path in paths if not any(part.startswith(".") for part in path.relative_to(name).parts)]
    if not files:
        raise SmedicError(f"the folder {name} has no file that can be read")
    return sorted(files, key=natural)


def read_saved(name: str) -> str:
    data = read_bytes(None if name == "-" else Path(name), MAX_BYTES)
    return tidy(data.decode("utf-8", errors="replace"))


def tidy(text: str) -> str:
    """Remove what a terminal, a ticket or a mail has added to the text."""
    text = _MARKUP.sub("", _PROGRESS.sub("", _FIXED_SPACE.sub(" ", _INVISIBLE.sub("", text))))
    # pdsh puts its prefix only behind a line feed. Behind any other break, a user's text could pose as another host's.
    lines = text.split("\n" if "\n" in text else "\r")
    return "\n".join(line.rstrip().lstrip("\r") for line in lines if line.strip())


def by_host(text: str) -> tuple[dict[str, Transcript], str]:
    """Split a tidy text into each host's lines and the rest."""
    hosts: dict[str, Transcript] = defaultdict(Transcript)
    owned: list[tuple[list[str], str]] = []
    remarks: dict[str, str] = {}
    rest: list[str] = []
    names = _HostLists()

    def note(remark: re.Match[str] | None) -> bool:
        if not remark or not names[remark[1]]:
            return False
        remarks[remark[1]] = remarks.get(remark[1]) or remark[2]
        return True

    parts = ["", *_HEADING.split(text)]  # The lines before the first title have an empty one.
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        lines = body.split("\n")
        gathered = _TITLE.fullmatch(title)
        note(gathered)
        for line in lines if gathered else _with_prefixes(lines):
            # dshbak takes pdsh's own remarks for the output of a host named pdsh@head.
            if note((_TITLE if title.startswith("pdsh@") else _REMARK).fullmatch(line)):
                continue
            prefixed = None if gathered else _PREFIXED.fullmatch(line)
            if (owner := gathered or prefixed) and (owners := names[owner[1]]):
                owned.append((owners, (prefixed[2] or "") if prefixed else line))
            else:
                rest.append(line)

    _refuse_too_much(owned)
    for hostlist, remark in remarks.items():
        for name in names[hostlist]:
            hosts[name].remark = hosts[name].remark or remark
    for owners, line in owned:
        for name in owners:
            hosts[name].lines.append(line)
    return dict(hosts), "\n".join(rest)


def _with_prefixes(lines: list[str]) -> Iterator[str]:
    """Where a mail has wrapped a host's line of the kernel's log, the rest gets that host's prefix too."""
    host = None
    for above, line in pairwise(["", *lines]):
        prefixed = _PREFIXED.fullmatch(line)
        # The driver begins many messages with the name of a function and a colon.
        is_function = prefixed and _FUNCTION.search(prefixed[1]) and not _LOGGED.match(prefixed[2] or "")
        if prefixed and not is_function and not _NOT_HOSTS.fullmatch(prefixed[1]):
            host = prefixed[1] if _LOGGED.search(prefixed[2] or "") else None
        elif host and _may_be_wrapped(above, line):
            yield f"{host}: {line}"
            continue
        else:
            host = None
        yield line


def _may_be_wrapped(above: str, line: str) -> bool:
    is_full = len(above) + len(line.partition(" ")[0]) >= NARROWEST_MAIL
    return is_full and not _REMARK.fullmatch(line) and not _STAMP.match(line)


def _refuse_too_much(owned: list[tuple[list[str], str]]) -> None:
    if sum(len(owners) for owners, _ in owned) > MAX_LINES:
        raise SmedicError(f"its hosts have more than {MAX_LINES:,} lines together")
    if sum(len(owners) * len(line) for owners, line in owned) > MAX_CHARACTERS:
        raise SmedicError(f"its hosts have more than {MAX_CHARACTERS >> 30} GiB of output together")
