"""Host lists such as `gpu[01-04,07]`."""

import re
from collections.abc import Collection, Iterable
from math import prod

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

from smedic.errors import SmedicError
from smedic.words import count, one_line

MAX_NODES = 100_000
HOST_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,252}")
"""Nothing in such a name means anything to a shell, and ssh cannot take it for an option."""

_TERM = re.compile(r"(?:[^\s,\[]|\[[^\]]*\]?)+")
_RANGES = re.compile(r"\[(\d{1,18}(?:-\d{1,18})?(?:,\d{1,18}(?:-\d{1,18})?)*)\]", re.ASCII)


def terms(text: str) -> list[str]:
    """Commas and white space separate them, but not inside brackets."""
    return _TERM.findall(text)


def expand(text: str) -> list[str]:
    """The names in a host list, each once."""
    names: dict[str, None] = {}
    for term in terms(text):
        shown = one_line(term, 60)
        if not HOST_NAME.fullmatch(_RANGES.sub("0", term)):
            raise SmedicError(f"bad host list '{shown}': expected names such as gpu01 or gpu[01-04,07]")
        if len(names) + prod(_size(ranges) for ranges in _RANGES.findall(term)) > MAX_NODES:
            raise SmedicError(f"bad host list '{shown}': more than {MAX_NODES:,} hosts")
        try:
            names |= dict.fromkeys(NodeSet(term, resolver=RESOLVER_NOGROUP) if "[" in term else [term])
        except NodeSetException as error:
            raise SmedicError(f"bad host list '{shown}': {error}") from None
    return list(names)


def _size(ranges: str) -> int:
    bounds = (part.split("-") for part in ranges.split(","))
    return sum(abs(int(ends[-1]) - int(ends[0])) + 1 for ends in bounds)


def fold(names: Iterable[str]) -> str:
    """The shortest host list. Names of files, which `inspect` reports on, are listed as they are."""
    names = list(names)
    if all(HOST_NAME.fullmatch(name) for name in names):
        return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))
    return ", ".join(names)


def nodes_in_words(names: Collection[str]) -> str:
    """Their number, where the list would fill lines."""
    return folded if len(folded := fold(names)) <= 120 else count(len(names), "node")


def natural(name: str) -> list[str | int]:
    """A sort key that puts gpu9 before gpu10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]{1,18})", name))]
