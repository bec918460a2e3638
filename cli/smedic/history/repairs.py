"""How far each playbook has come. The fields are a stored format: add some with defaults, and rename none."""

import secrets
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Final, Literal

from smedic.model.findings import Remedy, Status, worst

WEEK = 7 * 86400
APPROVE: Final = "approve"
AfterCanary = float | Literal["approve"]
"""What a run waits for after its canary: so many seconds, or an approval."""


def new_id() -> str:
    return secrets.token_hex(4)


class Stage(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    APPROVAL = "needs-approval"
    DONE = "done"
    PERSON = "needs-a-person"
    FAILED = "failed"
    """On a node that the playbook does not hold."""
    STOPPED = "stopped"
    SKIPPED = "skipped"

    @property
    def is_open(self) -> bool:
        return self.status is Status.WARN

    @property
    def status(self) -> Status:
        if self in (Stage.PERSON, Stage.FAILED):
            return Status.FAIL
        if self in (Stage.STOPPED, Stage.SKIPPED):
            return Status.UNKNOWN
        return Status.PASS if self is Stage.DONE else Status.WARN


@dataclass(frozen=True)
class CheckResult:
    status: Status
    message: str


@dataclass
class StepResults:
    """What one step has shown on one node, in all its rounds and tries."""

    counts: dict[Status, int] = field(default_factory=dict)
    """`skip` stands for a step that was left out."""
    note: str = ""
    """The last of those with the worst status."""
    checks: dict[str, CheckResult] = field(default_factory=dict)
    """The worst of each check."""

    @property
    def status(self) -> Status:
        return worst(self.counts)


@dataclass
class NodeResults:
    stage: Stage = Stage.RUNNING
    note: str = ""
    """How it has ended."""
    changed: float = 0
    seconds: float = 0
    steps: dict[int, StepResults] = field(default_factory=dict)
    last: Status | None = None
    """What the last of them to run has shown."""


@dataclass
class Run:
    """One `playbook run`, or `remediate`'s work on one node."""

    playbook: str
    who: str
    sources: dict[str, str]
    """The playbook and those that it escalates to, so that editing a file changes no run that has begun."""
    values: dict[str, dict[str, str]]
    """Their parameters."""
    batch: int = 1
    canary: bool = False
    max_failures: int = 1
    force: bool = False
    ignore_limits: bool = False
    done: int = 0
    failed: int = 0
    id: str = field(default_factory=new_id)
    after_canary: AfterCanary | None = None
    began: float = 0
    results: dict[str, NodeResults] = field(default_factory=dict)
    """By node, if the playbook has a page. They are kept here, since a later run replaces a node's `Repair`."""
    page: str | None = None
    """The file to which the results were last written."""
    page_error: str | None = None


@dataclass
class Repair:
    """One node's way through a run."""

    node: str
    run: str
    playbook: str
    hold: str | None
    """The description of the hold that the node had when the run was planned."""
    stage: Stage = Stage.QUEUED
    note: str = ""
    private_note: str | None = None
    """What admins read in its place. Only this may hold a parameter, a command's output, or a user's job."""
    began: float = 0
    changed: float = 0
    approved_by: str | None = None
    driver: str | None = None
    """The process that has it in hand, if that is still alive."""
    id: str = field(default_factory=new_id)
    """Of its lease."""
    holds: bool = False
    reason_before: str | None = None
    """Slurm's reason when the playbook took the node, if it was held."""
    released: bool = False
    is_retry: bool = False
    """The same person's last run of the playbook has failed on the node."""
    found_unfinished: bool = False
    """An earlier run had left planned work unfinished when this one took the node."""

    step: int = 0
    phase: str = ""
    attempt: int = 0
    since: float | None = None
    """When the phase began."""
    not_before: float = 0
    granted: bool = False
    """Someone has approved the step that asks for it."""
    errand: str = ""
    """The id of the step's command."""
    boot: str = ""
    """The id of the boot in which that command is to run."""
    prepared: float = 0
    """When those ids were stored. The command has not begun earlier."""
    has_started: bool = False
    """The node has said that the command runs."""
    silent_since: float | None = None
    cut_at: float = 0
    """When the step ordered the power off."""
    earlier: list[str] = field(default_factory=list)
    """The playbooks that it has been through before the present one."""

    counted: bool = False
    """The present playbook has begun to change the node, which is one try."""
    touched: bool = False
    """So has any playbook of this repair."""
    did: Remedy = Remedy.FIX
    did_at: float = 0
    """The gravest remedy that it has applied, and when it ordered that."""
    settles_until: float = 0
    """When the node has had its time to settle after the last reset or reboot."""
    variables: dict[str, str] = field(default_factory=dict)
    giving_up: str | None = None
    """Why it is being handed to a person."""
    private_giving_up: str | None = None
    step_failed: bool = False
    """`giving_up` tells of a step, so Slurm's reason and messages name the playbook before it."""
    needs: Remedy = Remedy.FIX
    worked: float = 0
    """For how many seconds a runner has been at work on it since the last `wait`."""
    watched_since: float | None = None
    """When the wait began that follows a canary's last step."""

    def become(self, stage: Stage, note: str, private: str | None = None) -> None:
        self.stage, self.note, self.private_note = stage, note, private

    def move_to(self, step: int, attempt: int = 0) -> None:
        self.step, self.attempt, self.phase, self.errand = step, attempt, "", ""
        self.since, self.not_before, self.granted, self.cut_at = None, 0, False, 0

    @property
    def position(self) -> tuple[object, ...]:
        return self.id, self.playbook, self.step, self.phase, self.attempt, self.errand


@dataclass(frozen=True)
class PlaybookAttempt:
    node: str
    playbook: str
    at: float
    repair: str


@dataclass
class Ledger:
    runs: dict[str, Run] = field(default_factory=dict)
    repairs: dict[str, Repair] = field(default_factory=dict)
    """The last of each node."""
    tries: list[PlaybookAttempt] = field(default_factory=list)
    version: Literal[2] = 2

    def __post_init__(self) -> None:
        for repair in self.repairs.values():
            run = self.runs.get(repair.run)
            if not run or repair.playbook not in run.sources.keys() & run.values.keys():
                raise ValueError(f"the playbook of {repair.node} is missing")

    def public(self) -> "Ledger":
        """What everyone may read: how far each repair has come."""
        runs = {
            id: replace(run, sources=dict.fromkeys(run.sources, ""), values={name: {} for name in run.values})
            for id, run in self.runs.items()
        }
        repairs = {
            name: replace(repair, private_note=None, private_giving_up=None, reason_before=None, variables={})
            for name, repair in self.repairs.items()
        }
        return Ledger(runs, repairs, list(self.tries))

    def open_repair(self, name: str) -> Repair | None:
        repair = self.repairs.get(name)
        return repair if repair and repair.stage.is_open else None

    def tries_of(self, name: str, playbook: str, now: float) -> int:
        return sum((one.node, one.playbook) == (name, playbook) and one.at > now - WEEK for one in self.tries)

    def forget_old(self, now: float) -> None:
        self.tries = [one for one in self.tries if one.at > now - WEEK]
        self.repairs = {n: r for n, r in self.repairs.items() if r.stage.is_open or r.changed > now - WEEK}
        self.runs = {repair.run: self.runs[repair.run] for repair in self.repairs.values()}
