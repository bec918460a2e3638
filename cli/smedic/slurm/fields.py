"""Parses and formats the values that Slurm's commands print: times, sizes, host lists and generic resources."""

import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import NamedTuple

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException
from ClusterShell.RangeSet import RangeSet, RangeSetException

from smedic.util.words import one_line

_NO_VALUE = {"", "(null)", "N/A", "n/a", "None", "Unknown"}
_DURATION = re.compile(r"(?:(\d{1,6})-)?(\d{1,9}(?::\d{1,9}){0,2})")
_NOTHING_TO_SHOW = re.compile(r"(No \w+ in the system)?")
GPU = "gpu"
SHARED = ("shard", "mps")
"""These GRES are slices of the node's GPUs, not separate hardware."""
_ENTRY = re.compile(r"(?:gres[:/])?([\w.-]+)(?::([^:=]+?))??(?::no_consume)?(?:[:=](\d{1,18})([KMGTPkmgtp]?))?")


def whole(text: str) -> str:
    """Refuse output that is cut off. It could still parse: `State=IDLE` for `State=IDLE+DRAIN`, `gpu1` for `gpu12`."""
    if text and not text.endswith("\n"):
        raise ValueError("it ends in the middle of a line")
    return text


def rows(text: str) -> Iterator[list[str]]:
    return (line.strip().split("|") for line in whole(text).splitlines() if line.strip())


def marked_rows(text: str, mark: str, columns: int) -> Iterator[list[str]]:
    """Split output in which each column ends with the mark, and may hold any other text."""
    *cells, rest = text.split(mark)
    if rest.strip() or len(cells) % columns:
        raise ValueError("its columns do not add up")
    cells[::columns] = map(str.strip, cells[::columns])
    return (cells[at : at + columns] for at in range(0, len(cells), columns))


def records(text: str, first_key: str) -> list[str]:
    """Split `scontrol show` at the first key of each record. Some versions print a blank line inside a record."""
    before, *found = f"\n{whole(text)}".split(f"\n{first_key}=")
    if not found and not _NOTHING_TO_SHOW.fullmatch(before.strip()):
        raise ValueError(f"no {first_key} in '{one_line(before, 60)}'")
    return [f"{first_key}={record}" for record in found]


def pairs(text: str) -> dict[str, str]:
    """Parse the `Key=Value` pairs that have a value. Of a repeated key the first wins: later text may imitate it."""
    found = {key: value for word in reversed(text.split()) for key, is_pair, value in [word.partition("=")] if is_pair}
    return {key: value for key, value in found.items() if value not in _NO_VALUE}


@lru_cache(65536)
def timestamp(text: str) -> float | None:
    """Parse a time as UTC, since smedic runs Slurm's commands with TZ=UTC."""
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


def duration(text: str) -> float:
    """Parse a time limit into seconds, as sbatch takes it and Slurm prints it: `90`, `5:30`, `4:00:00`, `2-12`."""
    if text.upper() in ("UNLIMITED", "INFINITE", "-1"):
        return math.inf
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError("expected minutes, H:MM:SS or D-HH:MM:SS")
    parts = match[2].split(":")
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = int(match[1] or 0) * 86400 + sum(int(part) * unit for part, unit in zip(parts, units, strict=False))
    return math.ceil(seconds / 60) * 60 or math.inf


def as_duration(seconds: float) -> str:
    if seconds == math.inf:
        return "UNLIMITED"
    hours, minutes = divmod(int(seconds // 60), 60)
    days, hours = divmod(hours, 24)
    return f"{days}-{hours:02}:{minutes:02}:00" if days else f"{hours}:{minutes:02}:00"


def mebibytes(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGTP])I?B?)?", text.upper())):
        raise ValueError("expected a size such as 64G")
    return math.ceil(float(match[1]) * 1024.0 ** ("KMGTP".index(match[2] or "M") - 1))


def as_mebibytes(size: int) -> str:
    if not size:
        return "0"
    return f"{size}M" if size % 1024 else f"{size // 1024}G"


def words(text: str) -> tuple[str, ...]:
    return () if text in _NO_VALUE else tuple(text.split(","))


def task_ranges(text: str) -> list[range]:
    """Parse the tasks of an array, such as `[3,5-9:2%4]`."""
    spans = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", text.partition("%")[0])
    return [range(int(first), int(last or first) + 1, int(step or 1)) for first, last, step in spans]


@lru_cache(4096)
def numbers(text: str) -> frozenset[int]:
    """Parse ranges of numbers, such as `0-3,8`."""
    try:
        return frozenset(RangeSet(text).intiter()) if text else frozenset()
    except RangeSetException as error:
        raise ValueError(error) from None


@lru_cache(65536)
def hostlist(text: str) -> tuple[str, ...]:
    if text in _NO_VALUE:
        return ()
    try:
        return tuple(NodeSet(text, resolver=RESOLVER_NOGROUP) if "[" in text else text.split(","))
    except NodeSetException as error:
        raise ValueError(error) from None


class Gres(NamedTuple):
    name: str
    type: str
    """Empty if the GRES has no type, or if any type will do."""
    number: int

    def __str__(self) -> str:
        return ":".join(filter(None, (self.name, self.type, str(self.number))))


@cache
def parse_gres(text: str) -> tuple[Gres, ...]:
    """Parse a GRES list in any of the spellings of nodes, jobs and sbatch.

    For example `gpu:h100:8(S:0-1)`, `gpu:(null):4(IDX:0-3)`, `gres:gpu:8`, `gres/gpu=2`, and `gpu`, which means one.
    """
    bare = re.sub(r"\([^)]*\)", "", text.replace(":(null)", ""))
    entries = filter(None, map(_ENTRY.fullmatch, words(bare)))
    return tuple(
        Gres(e[1], e[2] or "", int(e[3] or 1) * 1024 ** " KMGTP".index((e[4] or " ").upper())) for e in entries
    )


def amount(gres: Iterable[Gres], name: str = GPU, type: str = "") -> int:
    return sum(one.number for one in gres if one.name == name and type in ("", one.type))
