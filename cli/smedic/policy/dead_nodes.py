"""May a playbook cut its power? Only if the node is dead, and alone in that. Nothing overrides these rules.

A person's `smedic power` answers to `switching.py`.
"""

from collections.abc import Iterable

from smedic.model.cases import Case
from smedic.model.findings import Remedy
from smedic.model.labels import BMC_OFF, BMC_UNREAD
from smedic.model.records import NodeRecord, Standing
from smedic.policy.cases import SILENT_SWEEPS
from smedic.policy.holds import hold_on
from smedic.policy.requests import Background, Ground, Refusal
from smedic.policy.switching import BmcFacts, why_managed_by_slurm, why_not_its_bmc, why_wet
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.nodesets import fold

TOGETHER = 900
"""Nodes that go silent within this many seconds of each other have gone silent together."""
TURNED_OFF = "its power is off, and smedic has not cut it"


def silence_of(record: NodeRecord) -> Standing | None:
    """Since when, and for how many sweeps, nothing on the node has answered."""
    return next((one for one in record.standing if one.finding.is_silence), None)


def may_be_booting(record: NodeRecord, dead_after: float, now: float) -> bool:
    """Whether its silence is too short for it to count as dead. That time begins anew when the power is turned on."""
    if not (silence := silence_of(record)):
        return True
    since = max(silence.since, (record.case and record.case.powered_on) or 0)
    return silence.sweeps < SILENT_SWEEPS or now < since + dead_after


def could_return_by_a_boot(case: Case) -> bool:
    """Whether a boot, the checks and a diagnostic can end all of its faults."""
    faults = case.open_faults
    return not any(one.remedy is Remedy.REPLACE or one.finding.from_nettest or one.is_unfinished_work for one in faults)


def is_heard(node: Node) -> bool:
    return "NOT_RESPONDING" not in node.flags


def why_not_given_up(node: Node, cluster: Cluster) -> Refusal | None:
    """Why Slurm does not yet count the node as dead. A node that is only cut off goes on with its jobs."""
    if refusal := why_managed_by_slurm(node):
        return refusal
    if is_heard(node):
        return Refusal(Ground.STATE, "Slurm still hears its slurmd")
    if not cluster.is_idle(node):
        return Refusal(Ground.RUNNING, "Slurm still lists a job on it", passes=True)
    if node.state != "DOWN":
        return Refusal(Ground.STATE, "Slurm has not set it DOWN yet", passes=True)
    return None


def why_not_plan_cycle(node: Node, cluster: Cluster, background: Background) -> str | None:
    """What speaks against a power cycle by the last sweeps alone. Then Slurm's hold is better left as it is."""
    record, access = background.record(node.name), background.settings.bmc.of(node.name)
    findings = {finding.label: finding for finding in record.findings}
    if access.protocol == "none":
        return "the settings give it no BMC"
    if refusal := why_not_given_up(node, cluster):
        return refusal.why
    if record.case and record.case.acknowledged_by and "DRAIN" in node.flags:
        return f"{record.case.acknowledged_by} has acknowledged its case, and may be at work on it"
    if why := _why_not_alone(node, cluster, background) or why_wet(record):
        return why
    if BMC_OFF in findings:
        return TURNED_OFF
    if BMC_UNREAD in findings:
        return f"its BMC cannot be used: {findings[BMC_UNREAD].message}"
    # Only the BMC's own identity is still to come, so the node's stands in for it.
    facts = BmcFacts(record.identity) if record.identity else BmcFacts()
    return why_not_its_bmc(node.name, facts, background, cuts=True)


def why_not_cycle(node: Node, cluster: Cluster, background: Background, bmc: BmcFacts) -> Refusal | None:
    """It is asked just before the cut, with what the BMC has said in the round before."""
    if refusal := why_not_given_up(node, cluster):
        return refusal
    if "DRAIN" not in node.flags:
        return Refusal(Ground.CHANGED, "it is not drained")
    if why := why_not_its_bmc(node.name, bmc, background, cuts=True):
        return Refusal(Ground.BLIND, why)
    if bmc.is_off:
        return Refusal(Ground.OFF, TURNED_OFF)
    if bmc.leaks is None:
        return Refusal(Ground.BLIND, "its BMC's sensors cannot be read, so nothing rules out a leak")
    if why := why_wet(background.record(node.name), bmc) or _why_not_alone(node, cluster, background):
        return Refusal(Ground.FAULT, why)
    return None


def _why_not_alone(node: Node, cluster: Cluster, background: Background) -> str | None:
    """Many nodes that go silent together point to the network or the feed, which no power cycle mends."""
    settings, at = background.settings.bmc, _silent_since(node, cluster, background)
    silent = (one for one in cluster.nodes.values() if not is_heard(one) and not one.is_off)
    nodes = _near(at, TOGETHER, ((one.name, _silent_since(one, cluster, background)) for one in silent))
    if len(nodes | {node.name}) > settings.most_silent:
        return f"{fold(nodes | {node.name})} went silent together, so look at their network and their power feed"
    unread = (
        (name, one.since)
        for name, record in background.records.items()
        for one in record.standing
        if one.finding.label == BMC_UNREAD
    )
    # A BMC's silence shows only when its turn comes.
    if len(bmcs := _near(at, TOGETHER + settings.interval, unread)) > settings.most_silent:
        return f"the BMCs of {fold(bmcs)} went silent with it, so look at their network and their power feed"
    return None


def _near(at: float, seconds: float, times: Iterable[tuple[str, float]]) -> set[str]:
    return {name for name, since in times if abs(since - at) <= seconds}


def _silent_since(node: Node, cluster: Cluster, background: Background) -> float:
    """The earliest sign of it: a sweep's, Slurm's, or the start of a command that it has not answered about."""
    record, hold = background.record(node.name), hold_on(node)
    stamp = (node.reason and node.reason.time) or cluster.at
    signs = [silence.since] if (silence := silence_of(record)) else []
    if hold and hold.is_slurms and node.state == "DOWN":
        signs.append(stamp)
    if record.work:
        signs.append(record.work.began)
    return min(signs, default=stamp)
