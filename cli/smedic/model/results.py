"""What a command found and did, ready to be reported."""

from dataclasses import dataclass
from enum import StrEnum

from smedic.model.findings import Finding, Status, worst


class Kind(StrEnum):
    DRAIN = "drain"
    RESUME = "resume"
    NONE = "none"


class Withheld(StrEnum):
    """Why a node was not changed although its findings, or a person, asked for it."""

    LIMIT = "limit"
    INCIDENT = "incident"
    MAINTENANCE = "maintenance"
    POWER = "power"
    PAUSED = "paused"
    SILENCED = "silenced"
    OVERTAKEN = "overtaken"
    """Someone changed the hold meanwhile. After a resume, a sweep's findings may be older than the repair."""
    REFUSED = "refused"
    ERROR = "error"
    """With `applied`, Slurm accepted the change and then could not be read."""


@dataclass(frozen=True)
class Action:
    kind: Kind
    why: str
    reason: str | None = None
    """What a drain writes into Slurm."""
    applied: bool = False
    withheld: Withheld | None = None
    waits_for: str | None = None
    """The jobs that still run on a node that was drained."""


@dataclass(frozen=True)
class Incident:
    """One code failing so widely that the cause must be a common one."""

    check: str
    code: str
    nodes: tuple[str, ...]
    out_of: int

    @property
    def label(self) -> str:
        return f"{self.check}/{self.code}"


@dataclass(frozen=True)
class NodeResult:
    name: str
    findings: tuple[Finding, ...]
    action: Action | None = None
    held_by: str | None = None
    """Who held the node before the action: `smedic`, a person, or None if it was in service."""
    remark: str | None = None
    silenced: tuple[Finding, ...] = ()

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)


@dataclass(frozen=True)
class Report:
    nodes: tuple[NodeResult, ...]
    incidents: tuple[Incident, ...] = ()
    this_host: tuple[Finding, ...] = ()
    seconds: float | None = None

    @property
    def status(self) -> Status:
        return worst([*(node.status for node in self.nodes), *(finding.status for finding in self.this_host)])
