"""What a hook does on its node: check it and, within the limits, drain it. It keeps no history and never resumes."""

import os
import time
from collections.abc import Callable
from functools import partial

from smedic.act import carry_out
from smedic.catalogue.selection import Selection
from smedic.core.findings import gravest
from smedic.core.results import Action
from smedic.examine import examine
from smedic.fanout.transport import Host
from smedic.history.clerk import CONTROLS
from smedic.history.database import HistoryError
from smedic.history.store import COPIED_CONTROLS, Store
from smedic.policy.controls import Controls, Pause, Silence
from smedic.policy.decide import Background, decide, objection
from smedic.policy.holds import hold_on
from smedic.policy.limits import overdraft
from smedic.settings.schema import Settings
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.cluster import Cluster
from smedic.targets.select import this_machine

SLURM_TIMEOUT = 10
SETTLE = 1.5
"""Slurm stamps a hold in whole seconds. After this long, any hold that is not yet to be seen has a later stamp."""
PROVISIONAL = 15
"""A younger hold may be one that another hook is about to take back."""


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

    controls, cluster = _controls(log), slurm.cluster()
    decision = decide({name: findings}, cluster, settings.limits, defaults.applies, time.time(), Background(controls))
    action = decision.actions[name]
    if cause := decision.causes.get(name):
        action = carry_out(slurm, cluster, name, action, partial(objection, cause=cause, cluster=cluster))
    # Without a write of its own it may still be drained: another job's prolog, a sweep or a person was first.
    overruled = controls.pause_on(name) or name in cluster.maintenance or not gravest(controls.audible(name, findings))
    if not action.applied and (overruled or action.withheld):
        log(f"not drained: {action.why}")
        return False
    try:
        drained, outcome = _recount(slurm, name, settings, action, was_held=bool(hold_on(cluster.nodes[name])))
    except SlurmError as error:
        drained, outcome = action.applied, f"could not count the holds again: {error}"
    log(outcome)
    return drained


def _controls(log: Callable[[str], None]) -> Controls:
    """As in a sweep, pauses that cannot be read stop no drain."""
    pauses, silences = list[Pause](), list[Silence]()
    for name in (CONTROLS, COPIED_CONTROLS):
        try:
            controls = Store().controls(name).at(time.time())
            pauses += controls.pauses
            silences += controls.silences
        except HistoryError as error:
            log(str(error))
    return Controls(tuple(pauses), tuple(silences))


def _recount(slurm: Slurm, name: str, settings: Settings, action: Action, *, was_held: bool) -> tuple[bool, str]:
    """Hooks on many nodes can all see room at the same moment, so a new hold stands only after a second count."""
    time.sleep(SETTLE)
    cluster = slurm.cluster()
    node, mine = cluster.nodes[name], action.applied and not was_held
    if not (hold := hold_on(node)) or not node.reason or "DRAIN" not in node.flags:
        return False, f"not drained: it is {node.full_state}"
    is_new = hold.ours and (mine or time.time() - (node.reason.time or 0) < PROVISIONAL)
    if is_new and (limit := overdraft(name, cluster, settings.limits, time.time())):
        if mine and node.reason.text == action.reason and slurm.node(name).reason == node.reason:
            slurm.undrain(name)
        return False, f"not drained: {limit}"
    return True, f"drained: {node.reason.text}"
