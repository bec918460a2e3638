"""Every setting, with its default."""

import re
from collections.abc import Sequence
from datetime import time
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PrivateAttr

from smedic.settings.bmc import BmcSettings
from smedic.settings.nettest import NettestSettings
from smedic.settings.values import (
    AnyCase,
    Deadline,
    Duration,
    File,
    Hosts,
    Names,
    Pattern,
    RelativeFile,
    Section,
    matches,
)

TransportName = Literal["fabric", "ssh", "pdsh", "local"]


DEFAULT_CHECKS = (
    *("gpu", "ecc", "fabric", "clock", "dcgm", "xid", "nvlink", "thermal", "pcie", "ib", "mig", "container"),
    *("processes", "affinity", "host", "system", "drift"),
)


def _time_of_day(value: object) -> time:
    if not re.fullmatch(r"([01]?[0-9]|2[0-3])(:[0-5]?[0-9]){0,2}", text := str(value).strip()):
        raise ValueError("expected a time of day such as 9:00 or 17:30")
    return time.fromisoformat(":".join(part.zfill(2) for part in text.split(":")))


def _destinations(value: object) -> object:
    """A URL may have commas, so only spaces part them. YAML reads `- page: URL` as a mapping."""
    if isinstance(value, str):
        return re.findall(r"(?:\w+:?\s+)?\S+", value)
    if not isinstance(value, list):
        return value
    return [" ".join(map(str, *one.items())) if isinstance(one, dict) and len(one) == 1 else one for one in value]


_PercentSign = BeforeValidator(lambda value: value.removesuffix("%") if isinstance(value, str) else value)
Percent = Annotated[float, Field(ge=0, le=100, description="Rounded down."), _PercentSign]
CheckNames = Annotated[Names, Field(min_length=1)]


class SshSettings(Section):
    user: str | None = Field(default=None, pattern=r"^\w[\w.@-]*$", description="Overrides ssh_config's `User`.")
    config: File | None = Field(default=None, description="Read this file and no other ssh_config, like `ssh -F`.")
    connect_timeout: Deadline = Field(default=10, description="Deadline to connect and log in, retries included.")
    sudo: bool | None = Field(
        default=None,
        description="Run the probes through `sudo -n`. By default, where the login is not root and sudo allows it.",
    )


class Gateways(Section):
    hosts: Hosts = Field(min_length=1, description="A host list. They share the work, and stand in for each other.")
    nodes: Hosts | None = Field(default=None, description="The nodes behind them. By default, all.")
    python: str = Field(default="python3", description="Their Python that has ClusterShell.")

    def serve(self, name: str) -> bool:
        return self.nodes is None or name in self.nodes


class SlurmSettings(Section):
    timeout: Deadline = Field(default=30, description="Deadline of one Slurm command.")
    sudo: bool = Field(default=True, description="When not root, change nodes through `sudo -n`.")
    bin_dir: File | None = Field(default=None, description="Where `scontrol` and `squeue` are, if not on the `PATH`.")
    conf: File | None = Field(default=None, description="The slurm.conf, in place of `$SLURM_CONF`.")


class Flapping(Section):
    """A node that sweeps have resumed this often stays held the next time."""

    resumes: int = Field(default=2, ge=0, le=20, description="With 0, a sweep never resumes a node.")
    within: Duration = Field(default=7 * 86400, description="Counted back from the start of the hold.")


class HistorySettings(Section):
    keep: Duration = Field(default=90 * 86400, ge=86400, description="How long events and evidence are kept.")
    keep_cases: Duration = Field(
        default=800 * 86400, ge=86400, description="How long closed cases are kept for `report`. At least `keep`."
    )
    overdue_after: Deadline = Field(default=1800, description="With no sweep for this long, `status` complains.")


class NotifySettings(Section):
    urls: Annotated[tuple[str, ...], BeforeValidator(_destinations)] = Field(
        default=(), description="[Destinations](paging.md#destinations): URLs, each with its least urgency before it."
    )
    file: File | None = Field(default=None, description="More of them, one a line, in a file that only root reads.")
    digest_at: Annotated[time, BeforeValidator(_time_of_day)] = Field(
        default=time(9), description="The first sweep after this local time sends the day's digest."
    )
    deadline: Deadline = Field(default=30, description="How long one run spends on each destination, all at once.")

    @property
    def is_set(self) -> bool:
        return bool(self.urls or self.file)


class HookSettings(Section):
    checks: CheckNames = Field(
        default=("gpu", "ecc", "fabric"), description="What a hook runs, if it is among the node's default checks."
    )
    timeout: Deadline = Field(default=15, le=30, description="Deadline of each of a hook's probes.")
    in_use: bool | None = Field(
        default=None, description="Copy pauses and silences to the nodes. By default, if slurm.conf runs smedic."
    )


class DiagSettings(Section):
    timeout: Deadline | None = Field(
        default=None, description="Deadline of one node's diagnostic. By default 20m, 1h30m and 6h for levels 2 to 4."
    )
    lease: Duration = Field(default=600, ge=5, description="How long a hold stays reserved after smedic was killed.")
    parameters: str | None = Field(default=None, description="For `dcgmi diag -p`: `memory.is_allowed=true`.")


class PlaybookSettings(Section):
    unattended: Names = Field(default=(), description="What `remediate --apply` may run without `approve`.")
    dir: RelativeFile | None = Field(
        default=None, description="The site's playbooks. One with a shipped name replaces it."
    )
    parameters: dict[str, dict[str, str]] = Field(default={}, description="Values, by playbook and parameter.")
    batch: int = Field(default=8, ge=1, description="How many nodes `remediate` works on at a time.")
    max_failures: int = Field(
        default=3, ge=1, description="After this many failed repairs in an hour, new ones need `approve`."
    )
    pause: Duration = Field(default=30, description="The wait before a step is tried again.")
    postpone: Duration = Field(default=900, description="The wait before a command that exited with 75 runs again.")
    lease: Duration = Field(default=1800, ge=5, description="How long a hold stays reserved after smedic was killed.")
    bundle_dir: File | None = Field(default=None, description="By default `bundles` beside the history.")
    _places: dict[tuple[str, ...], str] = PrivateAttr(default={})

    @property
    def places(self) -> dict[tuple[str, ...], str]:
        """`FILE:LINE: ` of each playbook and parameter named here, for errors that show once playbooks are loaded."""
        return self._places


class NodeShare(Section):
    nodes: int = Field(default=4, ge=0, description="The limit where `percent` gives fewer nodes.")
    percent: Percent

    def of(self, total: int) -> int:
        return max(self.nodes, int(total * self.percent / 100))


class HourlyShare(NodeShare):
    percent: Percent = 5


class PartitionShare(NodeShare):
    percent: Percent = 20


class IncidentShare(NodeShare):
    percent: Percent = 50


class Limits(Section):
    drains_per_hour: HourlyShare = Field(default_factory=HourlyShare, description="Of the cluster.")
    holds_per_partition: PartitionShare = Field(default_factory=PartitionShare, description="Of each partition.")
    incident: IncidentShare = Field(
        default_factory=IncidentShare, description="If one code fails on more nodes, none of them is drained."
    )
    fix_percent: Percent = Field(default=50, description="How much of each limit `fix` holds may use.")
    keep_in_service: int = Field(default=1, ge=0, description="How many nodes of a partition `fix` holds must leave.")


class Override(Section):
    nodes: Hosts = Field(default=frozenset(), description="A host list.")
    match: Pattern | None = Field(default=None, description="A pattern for the node's name.")
    partitions: Names = Field(default=(), description="A node must be in one of them.")
    exclude: Hosts = Field(default=frozenset(), description="A host list of nodes to leave out.")
    default_checks: CheckNames | None = Field(default=None, description="Replaces the list for these nodes.")
    checks: dict[str, dict[str, Any]] = Field(default={}, description="Changes single keys for these nodes.")
    extend: bool = Field(default=False, description="Add to the lists under `checks`, in place of replacing them.")

    def covers(self, name: str, partitions: Sequence[str]) -> bool:
        given = self.model_fields_set  # An empty list, as a template can leave it, matches no node.
        return (
            ("nodes" not in given or name in self.nodes)
            and (not self.match or matches(self.match, name))
            and ("partitions" not in given or not set(self.partitions).isdisjoint(partitions))
            and name not in self.exclude
        )


class Settings(Section):
    version: int = Field(default=1, ge=1, le=1, description="The version of this format.")
    default_checks: CheckNames = Field(
        default=DEFAULT_CHECKS, description="What a sweep runs without `--check`, beside the site's own checks."
    )
    check_dir: RelativeFile | None = Field(default=None, description="A folder with the site's own checks in Python.")
    resume_after: Duration = Field(
        default=600, description="How long a node that is held for a `fix` must be clean before a sweep resumes it."
    )
    transport: Annotated[TransportName | None, AnyCase] = Field(
        default=None,
        description="`fabric`, `ssh`, `pdsh` or `local`. By default `fabric`, and then `ssh` for the nodes that Fabric"
        " cannot log in to. With `gateways`, the default is `ssh`.",
    )
    fanout: int = Field(default=64, ge=1, description="How many nodes at a time, from this host and from each gateway.")
    gateways: tuple[Gateways, ...] = Field(
        default=(), description="Hosts that fan out for the `ssh` transport. A node uses the first entry that has it."
    )
    groups: dict[str, Hosts] = Field(default={}, description="Host lists by name, for `-g`.")
    probe_timeout: Deadline = Field(default=30, description="Deadline of each command on a node.")
    settle_time: Duration = Field(
        default=600, description="How long links, fabric and driver may take to come up after a boot or a GPU reset."
    )
    reread_after: Duration = Field(
        default=10, description="The pause before heat or a power brake is read again. It fails only if it still shows."
    )
    ssh: SshSettings = Field(default_factory=SshSettings)
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)
    limits: Limits = Field(default_factory=Limits)
    flapping: Flapping = Field(default_factory=Flapping)
    history: HistorySettings = Field(default_factory=HistorySettings)
    notify: NotifySettings = Field(default_factory=NotifySettings)
    hooks: HookSettings = Field(default_factory=HookSettings)
    diag: DiagSettings = Field(default_factory=DiagSettings)
    nettest: NettestSettings = Field(default_factory=NettestSettings)
    playbooks: PlaybookSettings = Field(default_factory=PlaybookSettings)
    bmc: BmcSettings = Field(default_factory=BmcSettings)
    metrics_file: File | None = Field(default=None, description="Each sweep writes Prometheus metrics here.")
    checks: dict[str, dict[str, Any]] = Field(default={}, description="Each check's settings, under its name.")
    overrides: tuple[Override, ...] = Field(default=(), description="Other settings for some nodes. Later entries win.")
