"""May its power be switched? `force` overrides what concerns jobs and holds, and never a doubt about the BMC."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum

from smedic.model.labels import BMC_LEAK
from smedic.model.records import NodeRecord
from smedic.parsers.identity import Identity
from smedic.policy.holds import hold_on
from smedic.policy.requests import Background, Ground, Refusal, Request, why_busy, why_changed
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node


class Switch(StrEnum):
    ON = "on"
    OFF = "off"
    CYCLE = "cycle"

    @property
    def cuts(self) -> bool:
        return self is not Switch.ON

    @property
    def ends_on(self) -> bool:
        return self is not Switch.OFF


@dataclass(frozen=True)
class BmcFacts:
    """What the BMC has just said."""

    identity: Identity = field(default_factory=Identity)
    is_off: bool = False
    leaks: tuple[str, ...] | None = ()
    """The leak detectors that are not healthy. None if the sensors cannot be read."""


def why_not_switch(
    switch: Switch, node: Node, request: Request, cluster: Cluster, background: Background, bmc: BmcFacts
) -> Refusal | None:
    """It is asked before a person confirms, and again under the lock, just before the node is held."""
    if why := why_not_its_bmc(node.name, bmc, background, cuts=switch.cuts):
        return Refusal(Ground.BLIND, why)
    if refusal := why_changed(node, request.seen):
        return refusal
    if request.force:
        return None
    refusal = _why_not_theirs(node, request, cluster)
    if not refusal and switch.cuts:
        refusal = why_busy(node, cluster, background)
    if not refusal and switch.cuts and (jobs := cluster.occupancy(node)):
        refusal = Refusal(Ground.RUNNING, jobs)
    if not refusal and switch.ends_on and (leak := why_wet(background.record(node.name), bmc)):
        refusal = Refusal(Ground.FAULT, leak)
    return refusal and Refusal(refusal.ground, f"{refusal.why}; --force switches it all the same")


def why_not_cut_now(node: Node, request: Request, cluster: Cluster, accepted: Collection[str]) -> Refusal | None:
    """The last question before the cut, for a `cluster` that was read after the node was held.

    With `force`, the `accepted` jobs may be ended: those that the person has been shown.
    """
    if "DRAIN" not in node.flags:
        return Refusal(Ground.CHANGED, "its hold has been lifted")
    jobs = {job.id for job in cluster.jobs_on(node)}
    was_busy = bool(accepted or (request.seen and request.seen.is_allocated))
    if cluster.is_idle(node) or (request.force and was_busy and jobs <= set(accepted)):
        return None
    return Refusal(Ground.RUNNING, "a job has started there meanwhile")


def why_wet(record: NodeRecord, bmc: BmcFacts | None = None) -> str | None:
    """The leak for which the node must get no power. A detector dries, and the case remembers."""
    if bmc and bmc.leaks:
        return f"its BMC reports a leak at {', '.join(bmc.leaks)}"
    leak = next((finding for finding in record.findings if finding.label == BMC_LEAK), None)
    return f"it has had a leak: {leak.message}" if leak else None


def why_managed_by_slurm(node: Node) -> Refusal | None:
    if node.is_off or node.flags & {"POWERING_UP", "POWER_DOWN"}:
        return Refusal(Ground.OFF, f"Slurm manages its power, and shows it as {node.full_state}")
    return None


def why_not_its_bmc(name: str, bmc: BmcFacts, background: Background, *, cuts: bool) -> str | None:
    access = background.settings.bmc.of(name)
    if not access.has_sensors:
        if cuts and not access.no_identity:
            return "a site's command cannot prove which machine it reaches; set bmc.no_identity: true to trust it"
        return None
    if cuts:
        return background.identities.why_unproven(name, bmc.identity)
    # A node that has been off since it was installed has never reported anything.
    return background.identities.why_another_nodes(name, bmc.identity)


def _why_not_theirs(node: Node, request: Request, cluster: Cluster) -> Refusal | None:
    """Slurm's own holds are nobody's claim to the machine. Under a person's, someone may have their hands in it."""
    if refusal := why_managed_by_slurm(node):
        return refusal
    hold = hold_on(node)
    if hold and (lease := hold.lease_at(cluster.at)) and lease.id != request.lease:
        return Refusal(Ground.RESERVED, f"it is reserved for {lease.description}")
    if hold and not (hold.ours or hold.is_slurms or hold.signed_by == request.who):
        return Refusal(Ground.HELD, hold.description)
    return None
