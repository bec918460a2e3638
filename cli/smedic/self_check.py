"""What a hook does on its node: check it and, within the limits, drain it. It keeps no history and never resumes."""

import os
import time
from collections.abc import Callable
from functools import partial

from smedic.act import carry_out
from smedic.examine import examine
from smedic.fanout.transport import Host
from smedic.findings import Finding, gravest
from smedic.history.store import Store
from smedic.policy.decide import Background, decide, objection
from smedic.policy.holds import hold_on
from smedic.policy.limits import overdraft
from smedic.results import Action, Kind, Withheld
from smedic.settings.schema import Settings
from smedic.settings.selection import Selection
from smedic.slurm.client import Slurm
from smedic.slurm.cluster import Cluster
from smedic.targets.select import this_machine

SLURM_TIMEOUT = 10
SETTLE = 1.5
"""Slurm stamps a hold in whole seconds. After this long, any hold that is not yet to be seen has a later stamp."""


def check_this_node(settings: Settings, log: Callable[[str], None]) -> bool:
    """Whether it fails, and is drained."""
    slurm = Slurm(settings.slurm.model_copy(update={"timeout": min(settings.slurm.timeout, SLURM_TIMEOUT)}))
    # This runs for every job on every node, so a healthy node asks the controller only for its own record.
    node = slurm.node(os.environ.get("SLURMD_NODENAME") or this_machine(slurm.cluster()).name)
    name, defaults = node.name, Selection(settings)
    checks = [
        check.name for check, _ in defaults.for_node(name, node.partitions) if check.name in settings.hooks.checks
    ]
    if not checks:
        return False
    quick = settings.model_copy(update={"transport": "local", "probe_timeout": settings.hooks.timeout})
    findings = examine([Host(name, "localhost")], Cluster({name: node}), Selection(quick, checks)).nodes[name].findings
    for finding in findings:
        if finding.is_problem:
            log(f"{finding.status} {finding.label}: {finding.message}")
    if not gravest(findings):
        return False

    controls, cluster = Store().controls().at(time.time()), slurm.cluster()
    decision = decide({name: findings}, cluster, settings.limits, defaults.applies, time.time(), Background(controls))
    action = decision.actions[name]
    if cause := decision.causes.get(name):
        action = _drain(slurm, cluster, name, action, cause, settings)
    log(f"drained: {action.reason}" if action.applied else f"not drained: {action.why}")
    if action.applied:
        return True
    # Another job's prolog, or a sweep, may have been first. Slurm leaves a drained node's reason alone.
    overruled = controls.pause_on(name) or name in cluster.maintenance or not gravest(controls.audible(name, findings))
    return not overruled and not action.withheld and "DRAIN" in slurm.node(name).flags


def _drain(slurm: Slurm, cluster: Cluster, name: str, action: Action, cause: Finding, settings: Settings) -> Action:
    """Hooks on many nodes can all see room at the same moment, so each counts again after its write."""
    action = carry_out(slurm, cluster, name, action, partial(objection, cause=cause, cluster=cluster))
    if not action.applied or hold_on(cluster.nodes[name]):
        return action
    time.sleep(SETTLE)
    cluster = slurm.cluster()
    reason = cluster.nodes[name].reason
    if (
        not reason
        or reason.text != action.reason
        or not (limit := overdraft(name, cluster, settings.limits, time.time()))
    ):
        return action
    if slurm.node(name).reason == reason:
        slurm.undrain(name)
    return Action(Kind.NONE, limit, withheld=Withheld.LIMIT)
