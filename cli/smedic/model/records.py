"""The things that the history holds. Their fields are a stored format: add some with defaults, and rename none."""

import secrets
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from smedic.model.alerts import Alert, Urgency
from smedic.model.cases import Card, Case, Work, serial_of
from smedic.model.checks import Check, Kept, Sample
from smedic.model.findings import STAND_INS, Finding, Logged, Status, worst
from smedic.model.labels import DRIFT_CHECK
from smedic.model.probes import Output
from smedic.model.results import Action
from smedic.parsers.identity import Identity

THIS_HOST = "this host"
"""The name under which findings about the sweeping host are kept."""
EVERY_NODE = ""


def _new_id() -> str:
    return secrets.token_hex(8)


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


class JobProgress(StrEnum):
    WORKING = "working"
    HUNG = "hung"
    IDLE = "idle"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class ProgressSample:
    """What a job on a faulty node was doing. Everyone can read it, so only the time and the GPUs say which job."""

    at: float
    gpus: tuple[int, ...]
    """Slurm's indices of the job's GPUs on this node."""
    progress: JobProgress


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
    clock_lead: float | None = None
    """By how many seconds, at least, this host's clock was ahead of the node's."""
    boot: str | None = None
    baselines: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """By check, what the node has. Empty until it has had its time to settle."""
    identity: Identity | None = None
    progress: tuple[ProgressSample, ...] = ()


@dataclass(frozen=True, slots=True)
class Standing:
    """A finding that no later sweep has overturned."""

    finding: Finding
    since: float
    sweeps: int = 1


@dataclass(frozen=True)
class Look:
    """What a sweep that was not on duty has seen. Reports show it, and nothing acts on it."""

    at: float
    standing: tuple[Standing, ...]
    cards: tuple[Card, ...]
    progress: tuple[ProgressSample, ...] = ()


@dataclass(frozen=True)
class Release:
    at: float
    who: str | None
    """None if the hold just went: by someone's scontrol, or because the controller lost it."""


@dataclass(frozen=True)
class Told:
    printed: tuple[str, ...] = ()
    """What `--quiet` has printed."""
    paged: tuple[str, ...] = ()
    """What was sent before there was an alerts.json. The first sweep takes it over."""
    digested: tuple[str, ...] = ()
    """The headings under which the last digest has listed the node."""


@dataclass(frozen=True)
class LastTest:
    """When a kind of load test last ran on a node."""

    attempt: float
    result: float | None = None
    """When one last passed or failed."""


@dataclass(frozen=True)
class Bandwidths:
    """What a network test measured on a node, in GB/s, and the medians of like nodes in that test."""

    at: float
    status: Status
    alone: float | None = None
    alone_median: float | None = None
    paired: float | None = None
    """In its best pair."""
    paired_median: float | None = None
    size: int | None = None
    """Of that pair's largest message, in bytes."""


@dataclass(frozen=True)
class NodeRecord:
    name: str
    seen: float | None = None
    recorded: float | None = None
    """The start and the end of the last checks that counted."""
    counted: float | None = None
    """The end of the last one that did not overlap with the one before."""
    standing: tuple[Standing, ...] = ()
    cards: tuple[Card, ...] = ()
    hangs: Mapping[str, int] = field(default_factory=dict)
    """For how many sweeps in a row each GPU tool has hung."""
    case: Case | None = None
    """The one that is open."""
    returns: tuple[float, ...] = ()
    """When sweeps resumed it, since a person last did."""
    release: Release | None = None
    """Set while the node stays in service with a failure that it had when its hold went."""
    action: Action | None = None
    told: Told = Told()
    samples: Mapping[str, Kept] = field(default_factory=dict)
    """By check."""
    repaired: float | None = None
    """A repair has dealt with all that sweeps had seen by then."""
    mended: float | None = None
    """When that repair was made. Checks that began earlier open no fault."""
    look: Look | None = None
    baselines: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """By check, what the node had when that check last found it healthy."""
    kept_awake: str | None = None
    """Set while its entry in `SuspendExcNodes` is smedic's, to the `PowerSaving.epoch` in which that was made."""
    identity: Identity | None = None
    """The UUID and the serial that it last reported. Only nodes with a BMC are asked."""
    tests: Mapping[str, LastTest] = field(default_factory=dict)
    """By kind: `diag 2` to `diag 4`, and `nettest`."""
    progress: tuple[ProgressSample, ...] = ()
    """Of its jobs, while it has a fault that can hang them."""
    bandwidths: tuple[Bandwidths, ...] = ()
    """Of its first network test and its latest ones."""

    @property
    def remembered(self) -> tuple[Standing, ...]:
        """The open faults that no check shows at present."""
        if not self.case:
            return ()
        shown = {(one.finding.label, one.finding.gpu) for one in self.standing if one.finding.status is Status.FAIL}
        shown |= {(label, None) for label, _ in shown}
        faults = (fault for fault in self.case.lasting_faults if (fault.finding.label, fault.finding.gpu) not in shown)
        # While the hold stands, it says all that there is to say of a remedy that no check has asked for.
        told = STAND_INS if self.case.held_since is not None else ()
        return tuple(Standing(fault.finding, fault.seen) for fault in faults if fault.finding.check not in told)

    @property
    def current(self) -> tuple[Standing, ...]:
        """All that stands against the node or for it. A check does not pass while a fault of its own is open."""
        if not (remembered := self.remembered):
            return self.standing
        failing = {one.finding.check for one in remembered}
        return *remembered, *(
            one for one in self.standing if one.finding.is_problem or one.finding.check not in failing
        )

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(standing.finding for standing in self.current)

    @property
    def shown(self) -> "NodeRecord":
        """With the findings of the last look, for reports."""
        if not (look := self.look):
            return self
        shown = replace(self, seen=look.at, recorded=look.at, standing=look.standing, cards=look.cards, look=None)
        return replace(shown, progress=look.progress)

    @property
    def held_since(self) -> float | None:
        return self.case.held_since if self.case else None

    @property
    def held_for(self) -> Finding | None:
        return self.case.held_for if self.case else None

    @property
    def work(self) -> Work | None:
        return self.case.work if self.case else None

    @property
    def traits(self) -> Mapping[str, str]:
        """Its versions, as `drift` last saw them."""
        return self.samples[DRIFT_CHECK].values.get("values", {}) if DRIFT_CHECK in self.samples else {}

    def sample_of(self, check: Check, now: float) -> Sample | None:
        kept = self.samples.get(check.name)
        return check.sample_class.recall(kept, now, self.repaired) if kept and check.sample_class else None

    def expecting_nothing(self, checks: Iterable[str]) -> "NodeRecord":
        return replace(self, baselines={check: {} for check in checks})

    def serial_of(self, finding: Finding) -> str | None:
        return serial_of(finding, self.cards)

    @property
    def status(self) -> Status | None:
        return worst(finding.status for finding in self.findings) if self.current else None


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
    NETTEST = "nettest"
    PLAYBOOK = "playbook"
    NOTE = "note"
    ACCEPT = "accept"
    POWER = "power"


class NewState(StrEnum):
    """What a node was set to in Slurm."""

    DRAIN = "drain"
    DOWN = "down"
    FAIL = "fail"
    REBOOT = "reboot"
    RESUME = "resume"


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
    case: str | None = None
    private: str | None = None
    """What admins read in place of `text`. Only this may hold a parameter, a command's output, or a user's job."""
    state: NewState | None = None
    """For an event that places a hold, and for a resume through smedic."""
    reason: str | None = None
    """Of the hold that a `drain`, `adopt` or `held` event places, as in `Hold.reason`."""
    by_playbook: bool = False
    """For a resume: a playbook has made it, after its repair."""

    @property
    def label(self) -> str:
        """Of the finding that it is about. Empty if there is none."""
        return f"{self.check}/{self.code}" if self.check else ""

    def not_made(self, kind: EventKind, text: str) -> "Event":
        """What to record in its place, if the change did not come about."""
        return replace(self, kind=kind, text=text, state=None, reason=None, by_playbook=False)


@dataclass(frozen=True)
class Intent:
    """An action that is about to be taken. One that is still there when the next run starts was interrupted."""

    event: Event
    """What to record once it has happened."""
    action: Action | None
    """None if Slurm's state cannot show whether it has."""
    id: str = field(default_factory=_new_id)
    vouches: bool = False
    """It is a `resume --force`, which also ends the node's faults."""


@dataclass(frozen=True)
class Message:
    at: float
    title: str
    body: str
    urgent: bool
    """It is a page."""
    destination: str = ""
    """A hash, because the URL is a secret."""
    id: str = field(default_factory=_new_id)
    sender: str | None = None
    """The process that is sending it, if that is still alive."""
    is_ticket: bool = False
    is_routine: bool = False
    """It must wake nobody: the digest, an end, or planned work."""
    is_reminder: bool = False
    """It only repeats a page, so the next reminder takes its place."""
    alert: Alert | None = None
    is_over: bool = False
    """These two take the place of the text, for a receiver that keeps alerts."""
    owner: str | None = None
    """The user to whom it goes, if it is about their job."""

    @property
    def urgency(self) -> Urgency:
        if self.urgent:
            return Urgency.PAGE
        return Urgency.TICKET if self.is_ticket else Urgency.INFO


@dataclass(frozen=True)
class Anchor:
    """A moment on the wall clock and on the kernel's, by which a later run sees whether the first has leapt."""

    wall: float
    uptime: float
    boot: str
    doubted: float | None = None
    """For how many seconds the clock has been off. `wall` is then what it should have shown."""


@dataclass(frozen=True)
class Timestamps:
    began: float | None = None
    swept: float | None = None
    """The end of the last sweep that was quiet, or applied to the whole cluster."""
    sweep_seconds: float | None = None
    digested: float | None = None
    settings_file: str | None = None
    """That of the last sweep, which makes it the site's own. Empty for the defaults."""
    anchor: Anchor | None = None
    cases_pruned: float | None = None
    """Cases that closed before then may have been deleted, whatever the settings say today."""
    added: Mapping[str, float] = field(default_factory=dict)
    """By node, the last scheduled sweep before Slurm had it. 0 for a node that no such sweep has found missing."""


@dataclass
class State:
    """The present. Its size follows the number of nodes."""

    records: dict[str, NodeRecord] = field(default_factory=dict)
    intents: list[Intent] = field(default_factory=list)
    outbox: list[Message] = field(default_factory=list)
    timestamps: Timestamps = field(default_factory=Timestamps)

    @property
    def open_cases(self) -> list[Case]:
        return [record.case for record in self.records.values() if record.case]


@dataclass
class Changes:
    """What has changed, written in one transaction."""

    records: dict[str, NodeRecord] = field(default_factory=dict)
    closed: list[Case] = field(default_factory=list)
    intents: list[Intent] = field(default_factory=list)
    outbox: list[Message] = field(default_factory=list)
    timestamps: Timestamps | None = None
    events: list[Event] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    settled: list[str] = field(default_factory=list)
    """The ids of intents and messages that are done with."""
    forget_before: float = 0
    forget_cases_before: float = 0
