"""What a step is given each time that it is asked to go on, and what it can answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, cached_property
from pathlib import Path

from smedic.history.repairs import Ledger, Repair, Run, Stage
from smedic.model.findings import Finding, most_severe, skip
from smedic.model.records import Event, EventKind, NodeRecord, Observation
from smedic.nettest.tools import Tools
from smedic.policy.holds import SMEDIC, Hold, hold_on
from smedic.policy.requests import Actor
from smedic.policy.switching import BmcFacts
from smedic.remote.bmc import BmcError, PowerState
from smedic.remote.detached import DetachedCommand, Reply
from smedic.repair.language.playbook import Playbook
from smedic.repair.language.steps import Step, Wait, title
from smedic.repair.language.variables import BUILT_IN, filled
from smedic.repair.transaction import News, RepairTransaction
from smedic.settings.schema import Settings
from smedic.slurm.nodes import Node
from smedic.util.words import one_line, span

TICKET = "ticket"
"""The parameter that goes into the case."""


@dataclass(frozen=True)
class Done:
    note: str = ""
    private: str | None = None
    """What admins read in its place, here and below. Only this may hold a parameter, a command's output or a job."""
    findings: tuple[Finding, ...] = ()
    """What a test has shown, for the run's page. A test with none, or with only skips, was left out."""
    ends_step: bool = False
    """The step's later phases are not needed."""

    @classmethod
    def left_out(cls, check: str, why: str) -> "Done":
        return cls(f"left out: {why}", findings=(skip("left-out", why).of(check),), ends_step=True)


@dataclass(frozen=True)
class Failed:
    why: str
    blind: bool = False
    """Nothing shows that the node is at fault, so no graver repair is called for."""
    for_good: bool = False
    """Another try would not help, or would not be safe."""
    final: bool = False
    """It is the runner's word, which no `optional` overrides."""
    for_a_fix: bool = False
    """The fault is in software or settings, so a new part would not help."""
    is_stuck: bool = False
    """The node has not gone down, or does not answer."""
    private: str | None = None
    next_fault: Finding | None = None
    """The playbook has done its work. Only faults with playbooks of their own are left, and this is the gravest."""
    findings: tuple[Finding, ...] = ()
    """What the checks have shown, for the run's page."""


@dataclass(frozen=True)
class Waiting:
    why: str
    long: bool = True
    """`remediate` does not stay for it, and sweeps may judge the node meanwhile."""
    stage: Stage = Stage.WAITING
    again_in: float = 0
    anew: bool = False
    """The step then begins again."""
    private: str | None = None


@dataclass(frozen=True)
class RepairEnd:
    stage: Stage
    note: str
    private: str | None = None


@dataclass(frozen=True)
class Examine:
    """A request to run the checks. It is answered with an `Observation`."""

    also: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pack:
    """A request to write a bundle. It is answered with the bundle's path, or with `Failed`."""


@dataclass(frozen=True)
class Send:
    """A request about a detached command. It is answered with a `Reply`."""

    command: DetachedCommand
    on_head: bool = False
    sudo: bool | None = True
    """Where the login cannot become root, a reset would fail, and that would look like the GPU's fault."""


class BmcRequest(Enum):
    """It is answered with `BmcFacts` for a look, and otherwise with the new `PowerState`. Or with a `BmcError`."""

    LOOK = auto()
    CUT = auto()
    TURN_ON = auto()


class NetworkRequest(Enum):
    FIND_TESTS = auto()
    """It is answered with `Tools`, or with `Failed`."""
    TEST = auto()
    """It is answered with a `NetworkResult`."""


@dataclass(frozen=True)
class NetworkResult:
    findings: tuple[Finding, ...]
    has_no_peers: bool = False


RemoteRequest = Examine | Pack | Send | BmcRequest | NetworkRequest
"""Work that takes a connection. It is done outside the lock, for all nodes at once."""
Answer = Observation | Reply | Path | Failed | BmcFacts | PowerState | BmcError | Tools | NetworkResult
Outcome = Done | Failed | Waiting | RepairEnd | RemoteRequest


@dataclass
class StepContext:
    """One repair in one round, under the history's lock."""

    repair: Repair
    transaction: RepairTransaction
    answer: Answer | None = None
    """The answer to the request that this phase made in the round before."""

    @cached_property
    def now(self) -> float:
        return self.transaction.clock.now()

    @property
    def ledger(self) -> Ledger:
        return self.transaction.ledger

    @property
    def lease_length(self) -> float:
        return self.settings.diag.lease if self.transaction.actor is Actor.DIAG else self.settings.playbooks.lease

    @property
    def run(self) -> Run:
        return self.ledger.runs[self.repair.run]

    @property
    def playbook(self) -> Playbook:
        return playbook_of(self.run, self.repair.playbook)

    @property
    def step(self) -> Step | None:
        """None after the last."""
        return next(iter(self.playbook.steps[self.repair.step :]), None)

    @property
    def title(self) -> str:
        if self.repair.watched_since is not None:
            return "the last checks of the canary"
        return f"step {self.repair.step + 1} of {len(self.playbook.steps)}: {title(self.step)}" if self.step else ""

    @property
    def is_automatic(self) -> bool:
        return self.run.who == SMEDIC

    @property
    def is_vouched_for(self) -> bool:
        return self.playbook.outline.vouches and not self.is_automatic

    @property
    def may_finish_work(self) -> bool:
        """Whether the node's planned work is this run's own, or a person means to retry, repair or override it."""
        outline, repair = playbook_of(self.run, self.run.playbook).outline, self.repair
        is_meant = repair.is_retry or outline.answers or outline.vouches or self.run.force
        return not self.is_automatic and bool(is_meant or not repair.found_unfinished)

    @property
    def settings(self) -> Settings:
        return self.transaction.settings

    @property
    def node(self) -> Node:
        return self.transaction.cluster.nodes[self.repair.node]

    @property
    def record(self) -> NodeRecord:
        return self.transaction.record(self.repair.node)

    @property
    def hold(self) -> Hold | None:
        return hold_on(self.node)

    @property
    def cause(self) -> Finding | None:
        return cause_of(self.record, self.hold)

    @property
    def variables(self) -> Mapping[str, str]:
        own = dict.fromkeys(BUILT_IN, "") | {"node": self.repair.node, "playbook": self.repair.playbook}
        if cause := self.cause:
            is_in_reason = self.hold and self.hold.label == cause.label
            gpu = self.hold.gpu if self.hold and is_in_reason and cause.gpu is None else cause.gpu
            own |= {"cause": cause.label, "message": cause.message, "gpu": "" if gpu is None else str(gpu)}
        return own | self.repair.variables | self.run.values[self.repair.playbook]

    @property
    def public_variables(self) -> Mapping[str, str]:
        """Those that may get into a reason or a message. Any text may be a token, but a ticket is there to be read."""
        parameters = self.playbook.outline.parameters
        private = {"output", *(name for name, one in parameters.items() if one.type == "text")} - {TICKET}
        return {name: value for name, value in self.variables.items() if name not in private or not value}

    def texts(self, text: str) -> tuple[str, str | None]:
        """The text with its variables filled in: for everyone, and for admins if that differs."""
        public, private = filled(text, self.public_variables), filled(text, self.variables)
        return public, None if private == public else private

    def unsilenced(self, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        """The problems among them that are not silenced on this node."""
        return self.transaction.controls.unsilenced(self.repair.node, findings)

    def is_past(self, deadline: float | None) -> bool:
        return deadline is not None and self.now > (self.repair.since or self.now) + deadline

    def within(self, step: Step, outcome: Outcome) -> Outcome:
        """A wait that has lasted beyond the step's deadline becomes a failure."""
        if isinstance(outcome, Waiting) and self.is_past(step.deadline):
            after, is_blind = f"after {span(step.deadline)}: ", not isinstance(step, Wait)
            return Failed(after + outcome.why, blind=is_blind, private=outcome.private and after + outcome.private)
        return outcome

    def tell(self, text: str, private: str | None = None) -> None:
        """Show it to whoever watches the run, and record it."""
        self.transaction.progress.append((self.repair.node, f"{self.repair.playbook}: {private or text}"))
        self.record_event(text, private)

    def notify(
        self, text: str, *, needs_a_person: bool = True, command: str = "node", may_mention: bool = False
    ) -> None:
        """Tell those on call, at the end of the round."""
        text = text.strip() or self.repair.playbook
        self.transaction.news.append(News(self.repair.node, text, needs_a_person, command, may_mention))

    def record_event(self, text: str, private: str | None = None) -> None:
        text, private = (one_line(f"{self.repair.playbook}: {words}", 1000) for words in (text, private or text))
        event = Event(self.now, self.repair.node, EventKind.PLAYBOOK, text, self.run.who)
        self.transaction.note(event if private == text else replace(event, private=private))


def playbook_of(run: Run, name: str) -> Playbook:
    return _read(name, run.sources[name], tuple(run.values[name].items()))


@cache
def _read(name: str, source: str, values: tuple[tuple[str, str], ...]) -> Playbook:
    return Playbook.read(name, Path(name), source.encode(), dict(values))


def cause_of(record: NodeRecord, hold: Hold | None) -> Finding | None:
    """The gravest fault that is known since the node left service, or else Slurm's reason."""
    stated = hold.cause or hold.slurms_cause if hold else None
    return most_severe(filter(None, [record.held_for, stated]))
