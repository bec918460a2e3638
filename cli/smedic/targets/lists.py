"""The values of `-w` and `-x`: host lists, `@group`, `^file`, and `-` for standard input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from smedic.errors import SmedicError
from smedic.nodesets import MAX_NODES, expand, terms
from smedic.targets.files import hosts_in
from smedic.targets.groups import Groups


@dataclass(frozen=True)
class Named:
    hosts: list[str]
    typed: list[str]
    """Those that were spelt out here, and so can be typing errors."""


def read_lists(values: Sequence[str], groups: Groups, *, may_be_empty: bool = False) -> Named:
    hosts: dict[str, None] = {}
    typed: list[str] = []
    for value in values:
        one_file = value.startswith("^") and "," not in value
        for term in [value] if one_file else terms(value):
            names: Iterable[str]
            if term in ("-", "^-"):
                names = hosts_in(None)
            elif term.startswith("^"):
                names = hosts_in(Path(term[1:]).expanduser())
            elif term.startswith("@"):
                names = groups.hosts(term[1:])
            else:
                typed += (names := expand(term))
            for name in names:
                hosts[name] = None
                if len(hosts) > MAX_NODES:
                    raise SmedicError(f"the host lists name more than {MAX_NODES:,} hosts")
    # A variable that a script forgot to set must not select every node, nor pass for a job well done.
    if values and not hosts and not may_be_empty:
        raise SmedicError("the host list is empty")
    return Named(list(hosts), typed)
