"""What `why_not_drain` and `why_not_resume` are asked, and what they answer."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

from smedic.model.findings import Finding
from smedic.model.records import NodeRecord
from smedic.model.results import Action, Kind, Withheld
from smedic.policy.controls import Controls
from smedic.policy.holds import SMEDIC, hold_on
from smedic.policy.identity import KnownIdentities
from smedic.policy.limits import Budget
from smedic.settings.schema import Limits, Settings
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node, Reason


class Actor(Enum):
    SWEEP = auto()
    """Or a hook."""
    DIAG = auto()
    """Or a network test."""
    PLAYBOOK = auto()
    PERSON = auto()


@dataclass(frozen=True)
class Request:
    actor: Actor
    who: str = SMEDIC
    seen: Node | None = None
    """The node as it was when the checks or the plan began. The request is for that hold and no other."""
    lease: str | None = None
    """The id of the lease under which the actor holds the node already."""
    force: bool = False
    vouches: bool = False
    """A person says that the node is repaired."""

    cause: Finding | None = None
    """Of a sweep's drain."""
    limits: Limits | None = None
    """Those that a new hold must keep."""
    mends: bool = False
    """The playbook answers faults."""
    answers_slurm: bool = False
    """The playbook answers the reason that Slurm has given the node."""
    retries: bool = False
    """A person runs a playbook again after their own run of it has failed on the node."""
    adopts: bool = False

    findings: tuple[Finding, ...] = ()
    """Of the checks that were made for a resume."""
    finishes: bool = False
    """The resume is that of a playbook which may end the node's unfinished work."""
    undoes: bool = False
    """The resume takes back the actor's own drain, and leaves the node as it was found."""
    lends: bool = False
    """The resume lets a network test's job start on a held node, or the drain puts that hold back."""


@dataclass(frozen=True)
class Background:
    """What the history and the admins add to Slurm's state."""

    controls: Controls = field(default_factory=Controls)
    records: Mapping[str, NodeRecord] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)

    def record(self, name: str) -> NodeRecord:
        return self.records.get(name) or NodeRecord(name)

    @cached_property
    def acknowledged(self) -> frozenset[str]:
        return frozenset(name for name, one in self.records.items() if one.case and one.case.acknowledged_by)

    @cached_property
    def identities(self) -> KnownIdentities:
        return KnownIdentities(self.records)

    def budget(self, cluster: Cluster, limits: Limits | None, now: float) -> Budget | None:
        """A hold that is lifted for a network test's job counts, since it is about to come back."""
        if not limits:
            return None
        lent = {
            name: replace(node, flags=node.flags | {"DRAIN"}, reason=Reason(work.restores))
            for name in cluster.guarded
            if (work := self.record(name).work) and work.restores
            if (node := cluster.nodes.get(name)) and not hold_on(node)
        }
        return Budget(replace(cluster, nodes={**cluster.nodes, **lent}), limits, now, self.acknowledged)


class Ground(Enum):
    NEEDLESS = auto()
    CHANGED = auto()
    HELD = auto()
    """The hold is not the actor's to change."""
    RESERVED = auto()
    RUNNING = auto()
    OFF = auto()
    POWERING_UP = auto()
    PAUSED = auto()
    MAINTENANCE = auto()
    LIMIT = auto()
    STATE = auto()
    """Slurm does not show the node as fit for a job."""
    FAULT = auto()
    BLIND = auto()
    UNEARNED = auto()


_WITHHELD = {
    Ground.OFF: Withheld.POWER,
    Ground.POWERING_UP: Withheld.POWER,
    Ground.PAUSED: Withheld.PAUSED,
    Ground.MAINTENANCE: Withheld.MAINTENANCE,
    Ground.RUNNING: Withheld.MAINTENANCE,
    Ground.LIMIT: Withheld.LIMIT,
}


@dataclass(frozen=True)
class Refusal:
    ground: Ground
    why: str
    passes: bool = False
    """Time alone will remove it."""

    def instead_of(self, kind: Kind, request: Request) -> Action:
        if request.actor is Actor.PERSON:
            return Action(Kind.NONE, self.why, withheld=None if self.ground is Ground.NEEDLESS else Withheld.REFUSED)
        return Action(Kind.NONE, self.why, withheld=_WITHHELD.get(self.ground) if kind is Kind.DRAIN else None)


def why_changed(node: Node, seen: Node | None) -> Refusal | None:
    if seen is None or hold_on(node) == hold_on(seen):
        return None
    hold = hold_on(node)
    why = f"its hold has changed, and it is now {hold.description}" if hold else "its hold has been lifted"
    return Refusal(Ground.CHANGED, why)


def why_busy(node: Node, cluster: Cluster, background: Background) -> Refusal | None:
    """Refuse while a command of a playbook or a diagnostic runs. It may outlast both its run and its hold."""
    if work := background.record(node.name).work:
        return Refusal(Ground.RUNNING, f"{work.title} still runs there", passes=True)
    if node.name in cluster.guarded:
        return Refusal(Ground.RUNNING, "a command still runs there", passes=True)
    return None


def why_hands_off(node: Node, request: Request, cluster: Cluster, controls: Controls) -> Refusal | None:
    """A pause stops all but a person's own drain or resume. A maintenance stops what no person has begun."""
    if request.actor is Actor.PERSON:
        return None
    if request.who == SMEDIC and cluster.is_in_maintenance(node):
        why = f"in maintenance {cluster.maintenance.get(node.name, '')}".strip()
        return Refusal(Ground.MAINTENANCE, why, passes=True)
    if pause := controls.pause_on(node.name):
        return Refusal(Ground.PAUSED, pause.description, passes=True)
    return None


def return_to_service(name: str) -> str:
    return f"smedic playbook run return-to-service {shlex.quote(name)} --set ticket=TICKET"


def forced_resume(name: str) -> str:
    return f"smedic resume {shlex.quote(name)} --force"
