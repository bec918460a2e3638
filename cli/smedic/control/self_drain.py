"""What a hook does on a node that fails: drain it within the limits, or raise the remedy of smedic's hold.

It keeps no history and never resumes.
"""

from collections.abc import Callable

from smedic.collect.catalogue.selection import Selection
from smedic.context import Context
from smedic.control import act
from smedic.history.database import HistoryError
from smedic.history.documents import CONTROLS, COPIED_CONTROLS
from smedic.history.store import Store
from smedic.model.findings import Finding, most_severe
from smedic.model.results import Withheld
from smedic.policy.controls import Controls, Pause, Silence
from smedic.policy.decide import decide
from smedic.policy.holds import hold_on
from smedic.policy.limits import overdraft
from smedic.policy.requests import Background
from smedic.settings.schema import Settings
from smedic.slurm.client import SlurmError
from smedic.slurm.cluster import Cluster

PROVISIONAL = 15
"""A younger hold may be one that its writer is about to take back."""


def drain_this_node(name: str, findings: tuple[Finding, ...], settings: Settings, log: Callable[[str], None]) -> bool:
    """Returns whether it is drained."""
    context = Context.of(settings)
    slurm, clock = context.slurm, context.clock
    controls, cluster = _controls(clock.now(), log), slurm.cluster()
    background = Background(controls, settings=settings)
    applies = Selection(settings).applies
    decision = decide({name: findings}, cluster, settings.limits, applies, clock.now(), background)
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
