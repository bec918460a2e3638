"""The things that the history holds. Their fields are a stored format: add some with defaults, and rename none."""

import secrets
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from smedic.core.checking import Check
from smedic.core.findings import Finding, Logged, Status, worst
from smedic.core.probes import Output
from smedic.core.results import Action
from smedic.core.samples import Kept, Sample

THIS_HOST = "this host"
"""The name under which findings about the sweeping host are kept."""
EVERY_NODE = ""


def _new_id() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Card:
    index: int
    bus_id: str
    model: str | None
    serial: str | None
    uuid: str | None
    gone: bool = False
    memory_mib: int | None = None


@dataclass(frozen=True)
class Evidence:
    """What a probe printed when checks began to fail on it."""

    node: str
    probe: str
    checks: tuple[str, ...]
    exit_code: int | None
    packed: bytes
    at: float = 0

    @classmethod
    def of(cls, node: str, probe: str, checks: tuple[str, ...], output: Output) -> "Evidence":
        text = output.text if output.stderr else output.stdout
        return cls(node, probe, checks, output.exit_code, zlib.compress(text.encode(), 1))

    @property
    def text(self) -> str:
        return zlib.decompress(self.packed).decode()


@dataclass(frozen=True)
class Observation:
    """What one sweep saw of one node."""

    findings: tuple[Finding, ...]
    complete: bool = True
    """All of the node's default checks were asked for."""
    cards: tuple[Card, ...] = ()
    gpu_tools: Mapping[str, Finding | None] = field(default_factory=dict)
    """None for a tool that came to an end. For one that hung, the failure that it becomes if that lasts."""
    evidence: tuple[Evidence, ...] = ()
    samples: Mapping[str, Kept] = field(default_factory=dict)
    logged: tuple[Logged, ...] = ()
    read_at: float | None = None
    """When the node began to answer. It reads its log at once, while a tool that hangs draws out the end."""


@dataclass(frozen=True)
class Standing:
    """A finding that no later sweep has overturned."""

    finding: Finding
    since: float
    sweeps: int = 1


@dataclass(frozen=True)
class Held:
    description: str
    since: float
    """When the node left service, under this hold or one before it."""
    stamp: float | None
    gpus: int
    gravest: Finding | None = None
    for_repair: bool = False
    """smedic has held it for more than a `fix`, so whoever resumes it says that it was repaired."""
    cards: tuple[Card, ...] = ()
    traits: Mapping[str, str] = field(default_factory=dict)
    """These two are what the node had when it left service."""


@dataclass(frozen=True)
class Streak:
    """Clean sweeps in a row of a held node."""

    since: float
    latest: float
    sweeps: int


@dataclass(frozen=True)
class Release:
    at: float
    who: str | None
    """None if they did not do it through smedic."""


@dataclass(frozen=True)
class Told:
    """What each audience knows. They are apart, so that an admin's own sweep takes no news away from cron."""

    printed: tuple[str, ...] = ()
    paged: tuple[str, ...] = ()
    digested: tuple[str, ...] = ()


@dataclass(frozen=True)
class NodeRecord:
    name: str
    seen: float | None = None
    recorded: float | None = None
    """The start and the end of the last sweep that looked."""
    counted: float | None = None
    """The end of the last one that did not overlap with the one before."""
    standing: tuple[Standing, ...] = ()
    cards: tuple[Card, ...] = ()
    hangs: Mapping[str, int] = field(default_factory=dict)
    """For how many sweeps in a row each GPU tool has hung."""
    held: Held | None = None
    streak: Streak | None = None
    returns: tuple[float, ...] = ()
    """When sweeps resumed it, since a person last did."""
    release: Release | None = None
    """Set while the node stays in service with a failure that it had when a person resumed it."""
    action: Action | None = None
    told: Told = Told()
    samples: Mapping[str, Kept] = field(default_factory=dict)
    """By check."""
    repaired: float | None = None
    """A repair has dealt with all that sweeps had seen by then."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(standing.finding for standing in self.standing)

    @property
    def held_for(self) -> Finding | None:
        """The gravest fault that was known at any time since it left service."""
        return self.held.gravest if self.held else None

    @property
    def traits(self) -> Mapping[str, str]:
        """Its versions, as `drift` last saw them."""
        return self.samples["drift"].values.get("values", {}) if "drift" in self.samples else {}

    def sample_of(self, check: Check, now: float) -> Sample | None:
        kept = self.samples.get(check.name)
        return check.sample_class.recall(kept, now, self.repaired) if kept and check.sample_class else None

    def serial_of(self, finding: Finding) -> str | None:
        """A lost GPU may have no index, only the address in its message."""
        by_address = (card for card in self.cards if card.bus_id and card.bus_id in finding.message)
        by_index = (card for card in self.cards if card.index == finding.gpu)  # Those that have gone come last.
        return next((card.serial for card in (*by_address, *by_index)), None)

    @property
    def status(self) -> Status | None:
        return worst(finding.status for finding in self.findings) if self.standing else None


class EventKind(StrEnum):
    FAIL = "fail"
    UNKNOWN = "unknown"
    WARN = "warn"
    CLEARED = "cleared"
    DROPPED = "dropped"
    """Its check is no longer run."""
    DRAIN = "drain"
    RESUME = "resume"
    ADOPT = "adopt"
    REQUEUE = "requeue"
    WITHHELD = "withheld"
    UNCONFIRMED = "unconfirmed"
    HELD = "held"
    RELEASED = "released"
    """These two were found in Slurm, and not done from here."""
    PAUSE = "pause"
    SILENCE = "silence"
    GPU = "gpu"
    LOG_FAULT = "log-fault"
    LOG_WARNING = "log-warning"
    LOG_APP = "log-app"
    """These three are from a node's log, and have the time at which they happened."""
    DIAG = "diag"
    PLAYBOOK = "playbook"


@dataclass(frozen=True)
class Event:
    at: float
    node: str
    kind: EventKind
    text: str
    who: str | None = None
    check: str | None = None
    code: str | None = None
    gpu: int | None = None
    serial: str | None = None

    @property
    def label(self) -> str:
        """Of the finding that it is about. Empty if there is none."""
        return f"{self.check}/{self.code}" if self.check else ""


@dataclass(frozen=True)
class Intent:
    """An action that is about to be taken. One that is still there when the next run starts was interrupted."""

    event: Event
    """What to record once it has happened."""
    action: Action | None
    """None if Slurm's state cannot show whether it has."""
    id: str = field(default_factory=_new_id)


@dataclass(frozen=True)
class Outage:
    node: str
    began: float
    ended: float
    gpus: int


@dataclass(frozen=True)
class Message:
    at: float
    title: str
    body: str
    urgent: bool
    destination: str = ""
    """A hash, because the URL is a secret."""
    id: str = field(default_factory=_new_id)


@dataclass(frozen=True)
class Marks:
    began: float | None = None
    swept: float | None = None
    """The end of the last sweep that was quiet, or applied to the whole cluster."""
    sweep_seconds: float | None = None
    digested: float | None = None


@dataclass
class Memory:
    """The present. Its size follows the number of nodes."""

    records: dict[str, NodeRecord] = field(default_factory=dict)
    intents: list[Intent] = field(default_factory=list)
    outbox: list[Message] = field(default_factory=list)
    marks: Marks = field(default_factory=Marks)


@dataclass
class Batch(Memory):
    """What has changed, written in one transaction."""

    events: list[Event] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    settled: list[str] = field(default_factory=list)
    """The ids of intents and messages that are done with."""
    forget_before: float = 0
