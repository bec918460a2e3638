"""Which nodes `smedic diag` may take, and how it leaves them."""

from collections.abc import Sequence
from dataclasses import dataclass

from smedic.model.findings import DIAG, RESERVED, SSH, Finding, Status, most_severe, skip, unknown
from smedic.model.labels import GPU_CHECK, HAS_A_JOB, HAS_MIG, HAS_NO_GPUS, POWERED_DOWN, REFUSED_FOR_MIG
from smedic.model.results import Action, Kind
from smedic.policy.drains import why_not_drain
from smedic.policy.due import DueTest
from smedic.policy.holds import DIAGNOSING, Hold, Lease, hold_on, reason_for, stand_in
from smedic.policy.power import why_not_work
from smedic.policy.requests import Actor, Background, Ground, Request
from smedic.settings.schema import Settings
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node

TIMEOUTS = {2: 1200, 3: 5400, 4: 21600}
_SKIPS = {
    Ground.OFF: POWERED_DOWN,
    Ground.POWERING_UP: POWERED_DOWN,
    Ground.PAUSED: "paused",
    Ground.RESERVED: RESERVED,
    Ground.RUNNING: RESERVED,
}
BUSY = skip(HAS_A_JOB, "it has a job; --wait holds it until it is idle")


def timeout_of(settings: Settings, level: int) -> float:
    return settings.diag.timeout or TIMEOUTS[level]


def kind_of(level: int) -> str:
    """The key in `NodeRecord.tests`."""
    return f"{DIAG} {level}"


def kinds_within(level: int) -> list[str]:
    """A level includes the tests of those below it."""
    return [kind_of(lower) for lower in TIMEOUTS if lower <= level]


@dataclass(frozen=True)
class DiagOptions:
    level: int
    who: str
    wait: bool = False
    force: bool = False
    ignore_limits: bool = False

    def request_for(self, node: Node) -> Request:
        return Request(Actor.DIAG, self.who, node, force=self.force)


def why_left_alone(node: Node, request: Request, cluster: Cluster, background: Background) -> Finding | None:
    """Why no load test may have the node, be it a diagnostic or a network test."""
    record = background.record(node.name)
    if not node.gpus and not record.shown.cards:
        return skip(HAS_NO_GPUS, "no GPUs in Slurm's Gres, and no sweep has seen any")
    if refusal := why_not_drain(node, request, cluster, background):
        return skip(_SKIPS.get(refusal.ground, "held"), refusal.why)
    if excuse := next((f for f in record.shown.findings if f.label == REFUSED_FOR_MIG), None):
        return skip(HAS_MIG, excuse.message)
    return None


def why_not_test(node: Node, cluster: Cluster, background: Background, options: DiagOptions) -> Finding | None:
    """Why the node is not tested, limits apart."""
    if finding := why_left_alone(node, options.request_for(node), cluster, background):
        return finding
    hold, record = hold_on(node), background.record(node.name)
    failures = [f for f in (*record.findings, hold.cause) if f and f.status is Status.FAIL] if hold else []
    if (level := max((f.level for f in failures), default=0)) > options.level:
        return unknown("level-too-low", f"it failed level {level}, which level {options.level} cannot overturn")
    if why := why_not_work(node, cluster, timeout_of(background.settings, options.level)):
        return unknown("not-tested", why)
    return None if options.wait or cluster.is_idle(node) else BUSY


def due_test(cluster: Cluster, background: Background, options: DiagOptions) -> DueTest:
    def can_test(node: Node) -> bool:
        return why_not_test(node, cluster, background, options) is None

    seconds = timeout_of(background.settings, options.level)
    return DueTest(kind_of(options.level), seconds, can_test, needs_room=not options.ignore_limits)


@dataclass(frozen=True)
class Claim:
    """A node that a run has taken."""

    before: Hold | None
    lease: Lease
    level: int

    @property
    def is_leased(self) -> bool:
        """Whether the reason carries the lease. A person's reason stays as it is."""
        return self.before is None or self.before.label is not None

    def stands(self, node: Node) -> bool:
        hold = hold_on(node)
        return hold is not None and (hold.lease == self.lease if self.is_leased else hold == self.before)

    @property
    def request(self) -> Request:
        """For every write after the first."""
        return Request(Actor.DIAG, self.lease.who, lease=self.lease.id)

    @property
    def taking(self) -> Action:
        return Action(Kind.DRAIN, f"a diagnostic of level {self.level} begins", self._reason(self._cause, self.lease))

    def ending(self, findings: Sequence[Finding]) -> Action:
        """How the hold ends.

        `findings` are the diagnostic's and then those of the default checks, less the silenced ones.
        """
        if self.before and not self.is_leased:
            return Action(Kind.NONE, self.before.description)
        if failure := most_severe(findings):
            cause = most_severe([failure, self._cause]) or failure
            return Action(Kind.DRAIN, f"level {self.level} has found a fault", self._reason(cause))
        passed = any(finding.check == DIAG and finding.status is Status.PASS for finding in findings)
        if self.before is None:
            if any(finding.status is Status.UNKNOWN and finding.check in (SSH, GPU_CHECK) for finding in findings):
                return self.staying("it does not answer after the load, so it is left to sweeps")
            return Action(Kind.RESUME, "nothing fails" if passed else "it was in service before")
        if passed and (self.before.label == DIAGNOSING or self.before.is_for_a_diagnostic):
            return Action(Kind.RESUME, f"was held for {self.before.label}")
        return self.staying(f"its hold for {self.before.label} stays")

    def staying(self, why: str) -> Action:
        """The action that keeps the hold, without the lease."""
        return Action(Kind.DRAIN, why, self._reason(self._cause))

    @property
    def _cause(self) -> Finding:
        return (self.before and self.before.stated) or stand_in(DIAGNOSING, f"level {self.level}")

    def _reason(self, cause: Finding, lease: Lease | None = None) -> str:
        return reason_for(cause, self.before.kept if self.before else "", lease)
