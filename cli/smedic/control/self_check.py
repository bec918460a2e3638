"""What a hook does on its node: check it and, within the limits, drain it. It keeps no history and never resumes.

On a healthy node a hook makes one call to slurmctld. On a node that smedic holds it can raise the remedy. The epilog
and the health check always exit 0, since Slurm would otherwise drain the node with no limit.
"""

import os
from collections.abc import Callable

from smedic.collect.catalogue.selection import Selection
from smedic.context import Context
from smedic.control import act
from smedic.history.database import HistoryError
from smedic.history.documents import CONTROLS, COPIED_CONTROLS
from smedic.history.store import Store
from smedic.model.findings import most_severe
from smedic.model.records import NodeRecord
from smedic.model.results import Withheld
from smedic.policy.controls import Controls, Pause, Silence
from smedic.policy.decide import decide
from smedic.policy.holds import hold_on
from smedic.policy.limits import overdraft
from smedic.policy.requests import Background
from smedic.remote.targets.select import this_machine
from smedic.remote.transport import Host
from smedic.settings.schema import Settings
from smedic.slurm.client import SlurmError
from smedic.slurm.cluster import Cluster

SLURM_TIMEOUT = 10
PROVISIONAL = 15
"""A younger hold may be one that its writer is about to take back."""


def check_this_node(settings: Settings, log: Callable[[str], None]) -> bool:
    """Check this node, and drain it if it fails. Returns whether it fails and is drained."""
    quick_slurm = settings.slurm.model_copy(update={"timeout": min(settings.slurm.timeout, SLURM_TIMEOUT)})
    quick = {"transport": "local", "probe_timeout": settings.hooks.timeout, "slurm": quick_slurm}
    context = Context.of(settings.model_copy(update=quick))
    slurm, clock = context.slurm, context.clock
    # This runs for every job on every node, so a healthy node asks the controller only for its own record.
    node = slurm.node(os.environ.get("SLURMD_NODENAME") or this_machine(slurm.cluster()).name)
    name, defaults = node.name, Selection(settings)
    usual = [check.name for check, _ in defaults.for_node(name, node.partitions)]
    if not (checks := [check for check in usual if check in settings.hooks.checks]):
        return False
    # Only the history knows what the node had, and which changes were accepted.
    records = {name: NodeRecord(name).expecting_nothing(checks)}
    hosts, selection = [Host(name, "localhost")], Selection(context.settings, checks)
    alone = Cluster({name: node}, at=clock.now())
    findings = context.examiner.examine(hosts, alone, selection, records=records, is_urgent=True).nodes[name].findings
    for finding in findings:
        if finding.is_problem:
            log(f"{finding.status} {finding.label}: {finding.message}")
    if not most_severe(findings):
        return False

    controls, cluster = _controls(clock.now(), log), slurm.cluster()
    background = Background(controls, settings=settings)
    decision = decide({name: findings}, cluster, settings.limits, defaults.applies, clock.now(), background)
    outcome = act.carry_out(context, cluster, background, decision.plans).get(name)
    action = outcome.action if outcome else decision.actions[name]
    if action.applied:
        log(f"drained: {action.reason}")
        return True
    # Without a write of its own it may still be drained: another job's prolog, a sweep or a person was first.
    overruled = (
        controls.pause_on(name) or name in cluster.maintenance or not most_severe(controls.unsilenced(name, findings))
    )
    if overruled or action.withheld not in (None, Withheld.OVERTAKEN):
        log(f"not drained: {action.why}")
        return False
    try:
        drained, words = _is_drained_for_good(context, name)
    except SlurmError as error:
        drained, words = False, f"could not count the holds again: {error}"
    log(words)
    return drained


def _controls(now: float, log: Callable[[str], None]) -> Controls:
    """The pauses and silences in force. As in a sweep, pauses that cannot be read stop no drain."""
    pauses, silences = list[Pause](), list[Silence]()
    for name in (CONTROLS, COPIED_CONTROLS):
        try:
            controls = Store().controls(name).at(now)
            pauses += controls.pauses
            silences += controls.silences
        except HistoryError as error:
            log(str(error))
    return Controls(tuple(pauses), tuple(silences))


def _is_drained_for_good(context: Context, name: str) -> tuple[bool, str]:
    """Whether another writer's hold will stand. That writer counts the holds again, so this makes the same count."""
    context.clock.sleep(act.SETTLE)
    cluster, now, limits = context.slurm.cluster(), context.clock.now(), context.settings.limits
    node = cluster.nodes[name]
    if not hold_on(node) or not node.reason or "DRAIN" not in node.flags:
        return False, f"not drained: it is {node.full_state}"
    nodes = cluster.nodes.values()
    settled = {one.name: one for one in nodes if one.reason and now - (one.reason.time or 0) >= PROVISIONAL}
    if name not in settled and (limit := overdraft(name, Cluster(settled), cluster, limits, ())):
        return False, f"not drained: {limit}"
    return True, f"drained: {node.reason.text}"
