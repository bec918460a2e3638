"""Where host names come from: host lists, files, standard input, and the groups of genders, dsh and ClusterShell."""

import configparser
import operator
import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ClusterShell.NodeSet import NodeSet, NodeSetException, grouplist, std_group_resolver
from ClusterShell.NodeUtils import GroupResolverError, GroupResolverSourceError, GroupSourceError

from smedic.util.errors import SmedicError
from smedic.util.files import errors_at, numbered_lines
from smedic.util.nodesets import MAX_MENTIONS, MAX_NODES, Tally, expand, terms
from smedic.util.words import nearest, one_line

MAX_INCLUDES = 16


def hosts_in(path: Path | None, folders: tuple[Path, ...] = ()) -> list[str]:
    """`#include NAME` looks beside the file, then in `folders`. Any other `#` starts a comment."""
    tally, places, hosts = Tally(), dict[str, str](), []
    for place, hostlist in _host_lists(path, folders, (), set()):
        if places.setdefault(hostlist, place) == place:
            with errors_at(place):
                tally.add(hostlist)
    for hostlist, place in places.items():
        with errors_at(place):
            hosts += expand(hostlist)
    return hosts


def _host_lists(
    path: Path | None, folders: tuple[Path, ...], within: tuple[str, ...], done: set[str]
) -> Iterator[tuple[str, str]]:
    if path:
        within += (os.path.realpath(path),)
    for place, line in numbered_lines(path):
        if not (include := re.fullmatch(r"\s*#include\s+(\S+)(?:\s+#.*|\s*)", line)):
            yield place, line.partition("#")[0]
            continue
        candidates = [folder / include[1] for folder in (path.parent if path else Path(), *folders)]
        if not (found := next(filter(os.path.isfile, candidates), None)):
            raise SmedicError(f"{place}: there is no {include[1]} to include")
        if (real := os.path.realpath(found)) in within:
            raise SmedicError(f"{place}: {include[1]} includes itself")
        if len(within) > MAX_INCLUDES:
            raise SmedicError(f"{place}: includes are nested more than {MAX_INCLUDES} deep")
        if real not in done:
            done.add(real)
            yield from _host_lists(found, folders, within, done)


OPERATORS = {"&&": operator.and_, "||": operator.or_, "--": operator.sub}
_SYMBOL = re.compile(r"(&&|\|\||--|[~()])")


class Genders:
    def __init__(self) -> None:
        self.everyone: set[str] = set()
        self.hosts: dict[str, set[str]] = defaultdict(set)
        """Under `attribute` and under `attribute=value`."""
        named = os.environ.get("PDSH_GENDERS_FILE")
        path = Path(os.environ.get("PDSH_GENDERS_DIR") or "/etc") / (named or "genders")
        lines = numbered_lines(path) if named or os.path.exists(path) else ()  # noqa: PTH110
        tally, attributes = Tally(MAX_MENTIONS), dict[str, tuple[str, list[str]]]()
        for place, words in ((place, line.partition("#")[0].split()) for place, line in lines):
            if len(words) > 2:
                raise SmedicError(f"{place}: expected hosts, then attributes with no space between them")
            if words:
                with errors_at(place):
                    tally.add(words[0])
                attributes.setdefault(words[0], (place, []))[1].extend(filter(None, "".join(words[1:]).split(",")))
        for hostlist, (place, its) in attributes.items():
            with errors_at(place):
                self._add(expand(hostlist), set(its))

    def _add(self, hosts: list[str], attributes: set[str]) -> None:
        for host in hosts:
            self.everyone.add(host)
            for attribute in attributes:
                self.hosts[attribute.partition("=")[0]].add(host)
                self.hosts["%".join(part.replace("%n", host) for part in attribute.split("%%"))].add(host)

    def query(self, text: str) -> set[str]:
        """As in genders, the operators have one rank and go from left to right."""
        tokens = deque(filter(None, map(str.strip, _SYMBOL.split(text))))
        try:
            hosts = self._chain(tokens)
            if tokens:
                raise ValueError(f"'{tokens[0]}' is out of place")
        except (IndexError, RecursionError):
            raise SmedicError(f"bad genders query '{text}': it is unfinished") from None
        except ValueError as error:
            raise SmedicError(f"bad genders query '{text}': {error}") from None
        return hosts

    def _chain(self, tokens: deque[str]) -> set[str]:
        hosts = self._operand(tokens)
        while tokens and tokens[0] in OPERATORS:
            hosts = OPERATORS[tokens.popleft()](hosts, self._operand(tokens))
        return hosts

    def _operand(self, tokens: deque[str]) -> set[str]:
        token = tokens.popleft()
        if token == "~":
            return self.everyone - self._operand(tokens)
        if token == "(":
            hosts = self._chain(tokens)
            if tokens.popleft() != ")":
                raise ValueError("a ) is missing")
            return hosts
        # genders takes an unknown attribute for no host. After -- or ~, a typing error would then select too many.
        if token not in self.hosts:
            raise ValueError(f"no host has '{token}'")
        return self.hosts[token]


# ClusterShell puts the name into a shell command.
_PLAIN_NAME = re.compile(r"(?:(\w[\w.-]*):)?(\w[\w.=+-]*)")


class Groups:
    def __init__(self, from_settings: Mapping[str, Iterable[str]]) -> None:
        self.from_settings = from_settings
        search_path = os.environ.get("DSHGROUP_PATH") or "/etc/dsh/group"
        folders = os.path.expanduser("~/.dsh/group"), *search_path.split(":")  # noqa: PTH111
        self.dsh_folders = tuple(map(Path, filter(None, folders)))

    @cached_property
    def genders(self) -> Genders:
        return Genders()

    def hosts(self, name: str) -> list[str]:
        if name in self.from_settings:
            return list(self.from_settings[name])
        if name in self.genders.hosts:
            return list(self.genders.hosts[name])
        if plain := _PLAIN_NAME.fullmatch(name):
            # Unlike Path.is_file, this does not raise on a folder that we may not enter.
            if path := next(filter(os.path.isfile, (folder / name for folder in self.dsh_folders)), None):
                return hosts_in(path, self.dsh_folders)
            if hosts := _from_clustershell(name, source=plain[1], group=plain[2]):
                return hosts
        if _SYMBOL.search(name):
            return list(self.genders.query(name))
        known = self._names()
        hint = nearest(name, known) if known else "the settings, genders, dsh and ClusterShell define none"
        raise SmedicError(f"there is no group '{one_line(name, 60)}'; {hint}")

    def _names(self) -> set[str]:
        names = {*self.from_settings, *self.genders.hosts}
        for folder in self.dsh_folders:
            with suppress(OSError):
                names.update(path.name for path in folder.iterdir())
        with suppress(GroupResolverError, GroupSourceError):
            names.update(grouplist())
        return names


class _CountingResolver:
    """ClusterShell's resolver, with a limit on the size of the ranges in groups and in nested groups."""

    def __init__(self) -> None:
        self.tally = Tally(MAX_MENTIONS)

    def __getattr__(self, name: str) -> Any:
        return getattr(std_group_resolver(), name)

    def group_nodes(self, group: str, namespace: str | None = None) -> list[str]:
        hostlists: list[str] = std_group_resolver().group_nodes(group, namespace)
        self.tally.add(re.sub("[!&^]", ",", ",".join(hostlists)))
        return hostlists


def _from_clustershell(name: str, source: str | None, group: str) -> list[str]:
    try:
        if not std_group_resolver().group_nodes(group, source):
            return []
        with errors_at(f"group {name}"):
            return expand(str(NodeSet(f"@{name}", resolver=_CountingResolver())))
    except (GroupResolverSourceError, GroupSourceError):
        return []
    except (GroupResolverError, NodeSetException, configparser.Error) as error:
        raise SmedicError(f"ClusterShell cannot resolve the group '{name}': {error}") from None


@dataclass(frozen=True)
class Named:
    hosts: list[str]
    typed: list[str]
    """The hosts that were typed, not read from a file or a group. Only these can be typing errors."""


def read_lists(values: Sequence[str], groups: Groups, *, may_be_empty: bool = False) -> Named:
    hosts: dict[str, None] = {}
    typed: list[str] = []
    words = []
    for value in values:
        if value.startswith("^") and "," not in value:  # A file's name may have spaces.
            words.append(value)
        else:
            words += terms(value)
    Tally().add(" ".join(word for word in words if not word.startswith(("^", "@"))))
    for word in dict.fromkeys(words):
        if word in ("-", "^-"):
            names = hosts_in(None)
        elif word.startswith("^"):
            names = hosts_in(Path(os.path.expanduser(word[1:])))  # noqa: PTH111
        elif word.startswith("@"):
            names = groups.hosts(word[1:])
        else:
            names = expand(word)
            typed += names
        hosts |= dict.fromkeys(names)
        if len(hosts) > MAX_NODES:
            raise SmedicError(f"the host lists name more than {MAX_NODES:,} hosts")
    # A variable that a script forgot to set must neither select every node nor look like a success.
    if values and not hosts and not may_be_empty:
        raise SmedicError("the host list is empty")
    return Named(list(hosts), typed)
