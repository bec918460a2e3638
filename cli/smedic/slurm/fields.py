"""Values as Slurm's commands print them."""

import re
from datetime import UTC, datetime

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet
from ClusterShell.RangeSet import RangeSet

from smedic.words import one_line

_NO_VALUE = {"", "(null)", "N/A", "n/a", "None", "Unknown"}
_NOTHING_TO_SHOW = re.compile(r"(No \w+ in the system)?")


def records(text: str, first_key: str) -> list[str]:
    """The records of `scontrol show`. Blank lines cannot tell them apart: some versions print one inside a record."""
    before, *found = f"\n{text}".split(f"\n{first_key}=")
    if not found and not _NOTHING_TO_SHOW.fullmatch(before.strip()):
        raise ValueError(f"no {first_key} in '{one_line(before, 60)}'")
    return [f"{first_key}={record}" for record in found]


def pairs(text: str) -> dict[str, str]:
    """The keys that have a value. The first of a repeated key counts, since later text may imitate it."""
    found = dict(reversed(re.findall(r"(?<!\S)([A-Za-z][^\s=]*)=(\S*)", text)))
    return {key: value for key, value in found.items() if value not in _NO_VALUE}


def timestamp(text: str) -> float | None:
    """Slurm's commands run with TZ=UTC."""
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


def numbers(text: str) -> frozenset[int]:
    """Such as `0-3,8`."""
    return frozenset(RangeSet(text).intiter()) if text else frozenset()


def hostlist(text: str) -> tuple[str, ...]:
    if text in _NO_VALUE:
        return ()
    return tuple(NodeSet(text, resolver=RESOLVER_NOGROUP) if "[" in text else text.split(","))
