"""Groups, from the first of these that has the name: the settings, genders, dsh group files, ClusterShell."""

import configparser
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ClusterShell.NodeSet import NodeSet, NodeSetException, grouplist, std_group_resolver
from ClusterShell.NodeUtils import GroupResolverError, GroupResolverSourceError, GroupSourceError

from smedic.errors import SmedicError
from smedic.settings.document import nearest
from smedic.targets.files import expand_at, hosts_in
from smedic.targets.genders import Genders, is_query
from smedic.words import one_line

# ClusterShell puts the name into a shell command.
_PLAIN_NAME = re.compile(r"(?:(\w[\w.-]*):)?(\w[\w.=+-]*)")


class Groups:
    def __init__(self, from_settings: Mapping[str, Iterable[str]]) -> None:
        self.from_settings = from_settings
        search_path = os.environ.get("DSHGROUP_PATH") or "/etc/dsh/group"
        self.dsh_folders = (Path("~/.dsh/group").expanduser(), *map(Path, filter(None, search_path.split(":"))))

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
                return list(hosts_in(path, self.dsh_folders))
            if hosts := _from_clustershell(name, source=plain[1], group=plain[2]):
                return hosts
        if is_query(name):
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


def _from_clustershell(name: str, source: str | None, group: str) -> list[str]:
    try:
        if not std_group_resolver().group_nodes(group, source):
            return []
        return expand_at(f"group {name}", str(NodeSet(f"@{name}")))
    except (GroupResolverSourceError, GroupSourceError):
        return []
    except (GroupResolverError, NodeSetException, configparser.Error) as error:
        raise SmedicError(f"ClusterShell cannot resolve the group '{name}': {error}") from None
