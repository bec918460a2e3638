"""Host lists such as `gpu[01-04,07]`."""

import re
from collections.abc import Collection, Iterable

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

from smedic.util.errors import SmedicError
from smedic.util.words import count, one_line

MAX_NODES = 100_000
MAX_MENTIONS = 1_000_000
"""The limit for all the host lists of a file together, which may name a node many times."""
HOST_NAME = re.compile(r"(?!.*[0-9]{64})[A-Za-z0-9_][A-Za-z0-9_.:-]{0,252}")
"""A name that is safe in a shell, that ssh cannot take for an option, and that ClusterShell can fold."""

_TERM = re.compile(r"(?:[^\s,\[]|\[[^\]]*\]?)+")
_RANGES = re.compile(r"\[(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)\]", re.ASCII)


def terms(text: str) -> list[str]:
    """Split a host list at the commas and white space that are outside brackets."""
    return _TERM.findall(text)


class Tally:
    """Counts the hosts in lists without writing them out, so that too many are refused at once."""

    def __init__(self, limit: int = MAX_NODES) -> None:
        self.limit, self.hosts = limit, 0
        self.terms: dict[str, None] = {}

    def add(self, text: str) -> None:
        for term in (match[0] for match in _TERM.finditer(text) if match[0] not in self.terms):
            self.terms[term], size = None, count_hosts(term)
            self.hosts += size
            if size > MAX_NODES or self.hosts > self.limit:
                limit = f"{MAX_NODES:,} hosts" if size > MAX_NODES else f"{self.limit:,} hosts in all lists together"
                raise SmedicError(f"bad host list '{one_line(term, 60)}': more than {limit}")


def count_hosts(term: str) -> int:
    """Count the hosts in one term without expanding or validating it. The count stops at `MAX_NODES + 1`."""
    size = 1
    for ranges in re.findall(r"\[([^\[\]]*)\]", term):
        bounds = re.findall(r"([0-9]{1,100})(?:-([0-9]{1,100}))?", ranges)
        size = min(size * sum(abs(int(last or first) - int(first)) + 1 for first, last in bounds), MAX_NODES + 1)
    return size


def expand(text: str) -> list[str]:
    """The names in a host list, each once."""
    tally = Tally()
    tally.add(text)
    return list(dict.fromkeys(name for term in tally.terms for name in _names(term)))


def _names(term: str) -> Iterable[str]:
    try:
        if HOST_NAME.fullmatch(_RANGES.sub(_longest, term)):
            return list(NodeSet(term, resolver=RESOLVER_NOGROUP)) if "[" in term else [term]
        problem = "expected names such as gpu01 or gpu[01-04,07]"
    except (NodeSetException, AssertionError) as error:  # The second is for many digits after a range.
        problem = one_line(str(error), 100)
    raise SmedicError(f"bad host list '{one_line(term, 60)}': {problem}")


def _longest(ranges: re.Match[str]) -> str:
    return max(re.split("[,-]", ranges[1]), key=len)


def fold(names: Iterable[str]) -> str:
    """The shortest host list. Names of files, which `inspect` reports on, are listed as they are."""
    names = list(names)
    if len(names) > 1 and all(HOST_NAME.fullmatch(name) for name in names):
        return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))
    return ", ".join(names)


def nodes_in_words(names: Collection[str]) -> str:
    """The host list, or the number of nodes where the list would be too long."""
    return folded if len(folded := fold(names)) <= 120 else count(len(names), "node")


def natural(name: str) -> list[str | int]:
    """A sort key that puts gpu9 before gpu10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]{1,18})", name))]
