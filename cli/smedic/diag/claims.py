"""Safety rule 7 for diagnostics: which nodes a run may take, and how it gives them back. There is no I/O here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from smedic.core.findings import DIAG, Finding, Remedy, Status, fail, gravest, skip, unknown
from smedic.core.records import NodeRecord
from smedic.core.results import Action, Kind, Withheld
from smedic.diag.verdict import level_of
from smedic.policy.controls import Controls
from smedic.policy.holds import DIAGNOSING, Hold, Lease, hold_on, reason_for
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node

BUSY = skip("busy", "it has a job; --wait holds it until it is idle")


@dataclass(frozen=True)
class Terms:
    level: int
    who: str
    wait: bool = False
    force: bool = False
    ignore_limits: bool = False


def obstacle(node: Node, cluster: Cluster, controls: Controls, record: NodeRecord, terms: Terms) -> Finding | None:
    """Why the node is not tested, limits apart."""
    hold = hold_on(node)
    if not node.gpus:
        return skip("no-gpus", "no GPUs in Slurm's Gres")
    if node.is_off or node.is_rebooting or "POWERING_UP" in node.flags:
        return skip("off", f"Slurm shows it as {node.full_state}")
    if pause := controls.pause_on(node.name):
        return skip("paused", pause.description)
    if hold and (lease := hold.lease_at(cluster.at)):
        return skip("reserved", f"reserved for {lease.description}")
    if hold and not hold.ours and hold.signed_by != terms.who and not terms.force:
        return skip("held", "it is someone else's to test; --force tests it under their hold")
    if excuse := next((f for f in record.findings if f.label == "dcgm/mig"), None):
        return skip("mig", excuse.message)
    failures = [f for f in (*record.findings, hold.cause) if f and f.status is Status.FAIL] if hold else []
    if (level := max(map(level_of, failures), default=0)) > terms.level:
        return unknown("level-too-low", f"it failed level {level}, which level {terms.level} cannot overturn")
    return None if terms.wait or cluster.is_idle(node) else BUSY


@dataclass(frozen=True)
class Claim:
    """A node that a run has taken."""

    before: Hold | None
    lease: Lease
    level: int

    @property
    def is_leased(self) -> bool:
        """A person's reason stays as it is, so it cannot carry the lease."""
        return self.before is None or self.before.label is not None

    def stands(self, node: Node) -> bool:
        hold = hold_on(node)
        return hold is not None and (hold.lease == self.lease if self.is_leased else hold == self.before)

    def objection(self, node: Node) -> Action | None:
        """Asked just before every later write."""
        if self.stands(node):
            return None
        hold = hold_on(node)
        return Action(Kind.NONE, f"now {hold.description}" if hold else "someone has resumed it")

    def objection_to_taking(self, node: Node) -> Action | None:
        if hold_on(node) == self.before and "POWERING_UP" not in node.flags:
            return None
        return Action(Kind.NONE, "its state changed just now", withheld=Withheld.OVERTAKEN)

    def objection_to_return(self, node: Node) -> Action | None:
        is_down = Action(Kind.NONE, "Slurm has set it DOWN; sweeps resume it once it is clean")
        return self.objection(node) or (is_down if node.state == "DOWN" else None)

    def holding(self, until: float) -> Action:
        why = f"a diagnostic of level {self.level} begins"
        return Action(Kind.DRAIN, why, self._reason(self._cause, replace(self.lease, until=until)))

    def ending(self, findings: Sequence[Finding]) -> Action:
        """`findings` are the diagnostic's and then those of the default checks, less the silenced ones."""
        if self.before and not self.is_leased:
            return Action(Kind.NONE, self.before.description)
        if failure := gravest(findings):
            cause = gravest([failure, self._cause]) or failure
            return Action(Kind.DRAIN, f"level {self.level} has found a fault", self._reason(cause))
        passed = any(finding.check == DIAG and finding.status is Status.PASS for finding in findings)
        verified = passed and all(finding.status is not Status.UNKNOWN for finding in findings)
        if self.before is None:
            if any(finding.status is Status.UNKNOWN and finding.check in ("ssh", "gpu") for finding in findings):
                why = "it does not answer after the load, so it is left to sweeps"
                return Action(Kind.DRAIN, why, self._reason(self._cause))
            return Action(Kind.RESUME, "nothing fails" if passed else "it was in service before")
        # Bad memory can pass a test now and then.
        cleared = self.before.label == DIAGNOSING or (self.before.check == DIAG and self.before.remedy != "replace")
        if verified and cleared:
            return Action(Kind.RESUME, f"was held for {self.before.label}")
        return Action(Kind.DRAIN, f"its hold for {self.before.label} stays", self._reason(self._cause))

    @property
    def _cause(self) -> Finding:
        check, _, code = DIAGNOSING.partition("/")
        return (self.before and self.before.stated) or fail(code, f"level {self.level}", Remedy.FIX).of(check)

    def _reason(self, cause: Finding, lease: Lease | None = None) -> str:
        return reason_for(cause, self.before.kept if self.before else "", lease)
