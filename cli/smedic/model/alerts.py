"""What those on call are told, and where. The fields are the stored format of alerts.json."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal


class Urgency(StrEnum):
    INFO = "info"
    """smedic has it in hand."""
    TICKET = "ticket"
    """A person must act soon."""
    PAGE = "page"
    """A person must act now."""

    @property
    def rank(self) -> int:
        return list(Urgency).index(self)

    def reaches(self, least: "Urgency") -> bool:
        return self.rank >= least.rank


def most_urgent(*urgencies: Urgency) -> Urgency:
    return max(urgencies, key=lambda urgency: urgency.rank)


@dataclass(frozen=True)
class Alert:
    """An open case, a common cause or a trouble of smedic's own, as those on call see it."""

    key: str
    """By this a receiver knows it, from its start to its end."""
    urgency: Urgency
    kind: str
    """Alerts of one kind share a message."""
    summary: str
    lines: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    """Lines in which NODES stands for the nodes of the message."""
    topics: frozenset[str] = frozenset()
    """A topic that is new is worth a message. A change in the words alone is not."""
    since: float = 0
    node: str | None = None
    switch: str | None = None
    case: str | None = None
    """None also for a case that the history could not keep."""
    lost_jobs: tuple[str, ...] | None = None
    """The jobs that the node has taken down with it. None if it is not down."""
    is_routine: bool = False
    """Nothing is wrong: it is planned work, or a person's hold."""
    is_covered: bool = False
    """The alert for a common cause speaks for it."""
    settings_file: str | None = None
    """For a trouble that only the sweeps with these settings have."""

    told: float = 0
    highest: Urgency = Urgency.INFO
    """When it was last in a message, and the highest urgency that it has had."""

    @property
    def headline(self) -> str:
        return f"{self.node}: {self.summary}" if self.node else self.summary


@dataclass(frozen=True)
class Destination:
    """Where messages go. The URL holds passwords and tokens, so it is never logged or shown."""

    url: str
    name: str
    least: Urgency | None = None
    """None for the default of its service."""
    is_for_owners: bool = False

    @property
    def id(self) -> str:
        return hashlib.sha256(self.url.encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Site:
    """The last good destinations of a settings file that cron uses. Most sites have one such file."""

    destinations: list[Destination]
    until: float
    """After this its sweeps are long overdue, and a sweep with other settings forgets it."""


@dataclass
class AlertState:
    """It has a file of its own, so that a broken history can be reported, and a lost one leaves no alert open."""

    alerts: dict[str, Alert] = field(default_factory=dict)
    """The open ones, by node or by trouble."""
    closed_until: float | None = None
    """The cases that have closed by then have been told."""
    sites: dict[str, Site] = field(default_factory=dict)
    """By settings file."""
    former: list[str] = field(default_factory=list)
    """The ids of the site's earlier destinations for which messages wait."""
    unsent_ends: list[Alert] = field(default_factory=list)
    """Those that have ended, until their end is known to have left the outbox."""
    posted_in: float | None = None
    """The start of the history into whose outbox the last news went. None if the outbox could not be kept."""
    judged_runs: dict[str, float] = field(default_factory=dict)
    """The runs whose owners have had a mail or need none, with their ends."""
    version: Literal[1] = 1
