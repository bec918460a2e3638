"""Every setting, with its default."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from smedic.errors import SmedicError
from smedic.nodesets import expand
from smedic.settings.values import Deadline, Duration, Names, Section

TransportName = Literal["fabric", "ssh", "pdsh", "local"]


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _hosts(value: object) -> list[str]:
    try:
        return expand(",".join(map(str, value)) if isinstance(value, list) else str(value))
    except SmedicError as error:
        raise ValueError(str(error)) from None


Hosts = Annotated[frozenset[str], BeforeValidator(_hosts)]
Percent = Annotated[float, Field(ge=0, le=100, description="Rounded down.")]
CheckNames = Annotated[Names, Field(min_length=1)]


class SshSettings(Section):
    user: str | None = Field(
        default=None, pattern=r"^\w[\w.@-]*$", description="Log in as this user, whatever ssh_config says."
    )
    config: Path | None = Field(default=None, description="Read this file and no other ssh_config, like `ssh -F`.")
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


class Share(Section):
    """So many nodes or so many percent, whichever is more."""

    nodes: int = Field(default=4, ge=0, description="The floor, for small clusters.")
    percent: Percent

    def of(self, total: int) -> int:
        return max(self.nodes, int(total * self.percent / 100))


class HourlyShare(Share):
    percent: Percent = 5


class PartitionShare(Share):
    percent: Percent = 20


class IncidentShare(Share):
    percent: Percent = 50


class Limits(Section):
    drains_per_hour: HourlyShare = Field(default_factory=HourlyShare, description="Of the cluster.")
    holds_per_partition: PartitionShare = Field(default_factory=PartitionShare, description="Of each partition.")
    incident: IncidentShare = Field(
        default_factory=IncidentShare, description="One code failing on more nodes than this drains none."
    )
    fix_percent: float = Field(default=50, ge=0, le=100, description="How much of each limit `fix` holds may use.")
    keep_in_service: int = Field(default=1, ge=0, description="How many nodes of a partition `fix` holds must leave.")


class Override(Section):
    nodes: Hosts = Field(default=frozenset(), description="A host list.")
    partitions: Names = Field(default=(), description="With `nodes` too, a node must match both.")
    default_checks: CheckNames | None = Field(default=None, description="Replaces the list for these nodes.")
    checks: dict[str, dict[str, Any]] = Field(default={}, description="Changes single keys for these nodes.")


class Settings(Section):
    version: int = Field(default=1, ge=1, le=1, description="The version of this format.")
    default_checks: CheckNames = Field(
        default=("gpu", "ecc", "fabric", "clock", "dcgm"), description="What a sweep runs without `--check`."
    )
    resume_after: Duration = Field(
        default=600, description="Accepted, with no effect yet: a sweep never resumes a node."
    )
    transport: Annotated[TransportName | None, BeforeValidator(_lower)] = Field(
        default=None, description="`fabric`, `ssh`, `pdsh` or `local`. By default `fabric`, or `ssh` with `gateways`."
    )
    fanout: int = Field(default=64, ge=1, description="How many nodes at a time, from this host and from each gateway.")
    gateways: tuple[Gateways, ...] = Field(
        default=(), description="Hosts that fan out for the `ssh` transport. A node uses the first entry that has it."
    )
    groups: dict[str, Hosts] = Field(default={}, description="Host lists by name, for `-g`.")
    probe_timeout: Deadline = Field(default=30, description="Deadline of each command on a node.")
    ssh: SshSettings = Field(default_factory=SshSettings)
    slurm: SlurmSettings = Field(default_factory=SlurmSettings)
    limits: Limits = Field(default_factory=Limits)
    checks: dict[str, dict[str, Any]] = Field(default={}, description="Each check's settings, under its name.")
    overrides: tuple[Override, ...] = Field(default=(), description="Other settings for some nodes. Later entries win.")
