"""From a command's targets to its hosts. The functions differ in how far they can do without Slurm."""

import os
import socket
from collections.abc import Sequence

from smedic.context import Context
from smedic.remote.ssh_config import SshConfig
from smedic.remote.targets import Targets
from smedic.remote.targets.lists import Groups, read_lists
from smedic.remote.transport import Host
from smedic.settings.schema import Settings
from smedic.slurm.client import NoSlurm, Slurm, SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.nodesets import MAX_NODES, fold, natural

NO_TARGETS = "say which nodes: by name, or with -w, -g, -p, --state or --job"
NO_MATCH = "no node matches the targets"
SHORT_TIMEOUT = 3
"""Seconds that `exec` waits for a controller that it can do without."""


class _Choice:
    """The targets with their lists and groups read. That needs no Slurm, so bad input is refused at once."""

    def __init__(self, targets: Targets, settings: Settings) -> None:
        self.targets, self.settings = targets, settings
        groups = Groups(settings.groups)
        self.listed = read_lists(targets.nodes, groups)
        self.excluded = read_lists(targets.exclude, groups, may_be_empty=True)
        self.names = set(self.listed.hosts) if targets.nodes else None
        if targets.groups:
            names = (name.strip().removeprefix("@") for value in targets.groups for name in value.split(","))
            members = {host for name in names for host in groups.hosts(name)}
            if len(members) > MAX_NODES:
                raise SmedicError(f"the groups have more than {MAX_NODES:,} hosts")
            self.names = members if self.names is None else self.names & members

    @property
    def needs_slurm(self) -> bool:
        return self.names is None or self.targets.filter_by_slurm

    def cluster_if_up(self, slurm: Slurm) -> Cluster:
        """The cluster, or an empty one if Slurm does not answer and the targets can do without it."""
        try:
            return slurm.cluster()
        except SlurmError:
            if self.needs_slurm:
                raise
            return Cluster()

    def hosts(self, cluster: Cluster) -> list[Host]:
        names = set(cluster.nodes) if self.names is None else self.names
        self.refuse_typing_errors([name for name in self.excluded.typed if name not in names], cluster)
        # A node that someone excludes by its full name must not be drained under its short one.
        short = (name.partition(".")[0] for name in self.excluded.hosts)
        names = names.difference(self.excluded.hosts, filter(cluster.nodes.__contains__, short))
        ordered = sorted(self.targets.narrow(names, cluster), key=natural)
        return [Host(name, cluster.nodes[name].address if name in cluster.nodes else name) for name in ordered]

    def names_in(self, cluster: Cluster) -> list[str]:
        """At least one name. A mistyped name is refused even where another option would have dropped it."""
        names = [host.name for host in self.hosts(cluster)]
        dropped = set(self.listed.typed).difference(names, self.excluded.hosts)
        self.refuse_typing_errors(sorted(dropped, key=natural), cluster)
        if not names:
            raise SmedicError(NO_MATCH)
        return names

    def refuse_typing_errors(self, names: Sequence[str], cluster: Cluster) -> None:
        unknown = [name for name in names if name.partition(".")[0] not in cluster.nodes and name not in cluster.nodes]
        if not cluster.nodes or not unknown:
            return
        config = SshConfig(self.settings.ssh.config)
        for name in unknown:
            routed = config.may_reach(name) or any(name in (entry.nodes or ()) for entry in self.settings.gateways)
            if not routed and not _resolves(name):
                raise SmedicError(f"Slurm has no node {name}, and no host has that name")


def select_for_sweep(targets: Targets, context: Context) -> tuple[list[Host], Cluster]:
    """Any hosts, also on a machine without Slurm. No targets means every Slurm node."""
    choice, local = _Choice(targets, context.settings), context.settings.transport == "local"
    try:
        cluster = context.slurm.cluster()
    except NoSlurm as error:
        if choice.needs_slurm and not local:
            raise SmedicError(f"{error}; without Slurm, name hosts with -w or -g, or use --transport local") from None
        cluster = Cluster(at=context.clock.now())
    if local:
        return [_only_this_machine(targets, cluster)], cluster
    choice.refuse_typing_errors(choice.listed.typed, cluster)
    return choice.hosts(cluster), cluster


def select_to_work_on(
    targets: Targets, context: Context, *, all_by_default: bool = False
) -> tuple[list[Node], Cluster]:
    """Slurm's nodes, for a command that connects to them. With `--transport local`, that is this machine."""
    if not (targets.are_given or all_by_default or context.settings.transport == "local"):
        raise SmedicError(NO_TARGETS)
    hosts, cluster = select_for_sweep(targets, context)
    if not hosts:
        raise SmedicError(NO_MATCH)
    return _slurm_nodes([host.name for host in hosts], cluster), cluster


def select_for_exec(targets: Targets, context: Context) -> tuple[list[Host], str | None]:
    """The hosts, and a remark if Slurm could not give their addresses. It works with the controller down."""
    choice, local = _Choice(targets, context.settings), context.settings.transport == "local"
    if not (targets.are_given or local):
        raise SmedicError("say where to run it: smedic exec NODES -- COMMAND, or with -w, -g, -p, --state or --job")
    slurm = context.slurm if targets.filter_by_slurm else context.slurm.within(SHORT_TIMEOUT)
    cluster, remark = Cluster(), None
    try:
        cluster = slurm.cluster()
    except SlurmError as error:
        if targets.filter_by_slurm:
            raise
        remark = None if isinstance(error, NoSlurm) else f"{error}; going by host names alone"
    hosts = [_only_this_machine(targets, cluster)] if local else choice.hosts(cluster)
    if not hosts:
        raise SmedicError(NO_MATCH)
    return hosts, remark


def select_scope(targets: Targets, context: Context) -> list[str] | None:
    """The nodes of a pause or a silence, or None for the whole cluster. Names work with the controller down."""
    if targets == Targets():
        return None
    choice = _Choice(targets, context.settings)
    cluster = choice.cluster_if_up(context.slurm)
    choice.refuse_typing_errors(choice.listed.typed, cluster)
    return choice.names_in(cluster)


def select_names(
    targets: Targets, context: Context, cluster: Cluster | None = None, *, all_by_default: bool = False
) -> list[str]:
    """Names that Slurm need not know. For plain lists and groups it does not ask Slurm."""
    if not (targets.are_given or all_by_default):
        raise SmedicError(NO_TARGETS)
    choice = _Choice(targets, context.settings)
    if cluster is None and (choice.needs_slurm or targets.exclude):
        cluster = choice.cluster_if_up(context.slurm)
    return choice.names_in(cluster or Cluster())


def select_one(targets: Targets, context: Context) -> str:
    names = select_names(targets, context)
    if len(names) > 1:
        raise SmedicError(f"this command takes one node, not the {len(names)} nodes {fold(names)}")
    return names[0]


def select_nodes(targets: Targets, context: Context) -> tuple[list[Node], Cluster]:
    """Slurm's nodes, for a command that changes them."""
    if not targets.are_given:
        raise SmedicError(NO_TARGETS)
    choice = _Choice(targets, context.settings)
    cluster = context.slurm.cluster()
    return _slurm_nodes(choice.names_in(cluster), cluster), cluster


def _slurm_nodes(names: list[str], cluster: Cluster) -> list[Node]:
    if unknown := [name for name in names if name not in cluster.nodes]:
        raise SmedicError(f"Slurm has no node {fold(unknown)}")
    return [cluster.nodes[name] for name in names]


def this_machine(cluster: Cluster) -> Host:
    """This machine, under its name in Slurm if it has one."""
    full = socket.gethostname()
    short = full.partition(".")[0]
    by_hostname = {node.hostname: name for name, node in cluster.nodes.items()}
    candidates = (os.environ.get("SLURMD_NODENAME"), by_hostname.get(full), by_hostname.get(short), full, short)
    name = next((name for name in candidates if name and name in cluster.nodes), short)
    return Host(name, "localhost")


def refuse_unreachable(names: list[str], settings: Settings, cluster: Cluster) -> None:
    """Refuse `--transport local` for other nodes, which would be judged by this machine's output."""
    if settings.transport == "local" and names != [here := this_machine(cluster).name]:
        raise SmedicError(f"--transport local reaches only this machine, {here}")


def _only_this_machine(targets: Targets, cluster: Cluster) -> Host:
    host = this_machine(cluster)
    if targets not in (Targets(), Targets(nodes=(host.name,))):
        raise SmedicError(f"--transport local reaches this machine, {host.name}, and takes no other targets")
    return host


def _resolves(name: str) -> bool:
    try:
        return bool(socket.getaddrinfo(name, None))
    except (OSError, UnicodeError):
        return False
