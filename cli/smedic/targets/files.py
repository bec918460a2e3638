"""Files of host names: `^file`, standard input, and dsh groups."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from smedic.errors import SmedicError
from smedic.nodesets import expand

MAX_BYTES = 16 * 2**20
MAX_INCLUDES = 16


def numbered_lines(path: Path | None) -> Iterator[tuple[str, str]]:
    """Each line with its place, for messages. None is standard input."""
    name = path or "standard input"
    try:
        with path.open("rb") if path else open(sys.stdin.fileno(), "rb", closefd=False) as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SmedicError(f"{name} is larger than {MAX_BYTES >> 20} MiB")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise SmedicError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SmedicError(f"{name} is not UTF-8 text") from None
    return ((f"{name}:{number}", line) for number, line in enumerate(text.splitlines(), 1))


def expand_at(place: str, hostlist: str) -> list[str]:
    try:
        return expand(hostlist)
    except SmedicError as error:
        raise SmedicError(f"{place}: {error}") from None


def hosts_in(path: Path | None, folders: tuple[Path, ...] = (), within: tuple[Path, ...] = ()) -> Iterator[str]:
    """`#include NAME` looks beside the file, then in `folders`. Any other `#` starts a comment."""
    within += (path,) if path else ()
    for place, line in numbered_lines(path):
        if not (include := re.fullmatch(r"\s*#include\s+(\S+)\s*", line)):
            yield from expand_at(place, line.partition("#")[0])
            continue
        candidates = [folder / include[1] for folder in (path.parent if path else Path(), *folders)]
        if not (found := next(filter(Path.is_file, candidates), None)):
            raise SmedicError(f"{place}: there is no {include[1]} to include")
        if found in within or len(within) > MAX_INCLUDES:
            raise SmedicError(f"{place}: {include[1]} includes itself")
        yield from hosts_in(found, folders, within)
