"""The sweep: collect, judge, decide, act."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from smedic.act import carry_out
from smedic.examine import examine
from smedic.fanout.transport import Host
from smedic.policy.decide import decide, objection
from smedic.policy.holds import holder
from smedic.results import NodeResult, Report
from smedic.settings.selection import Selection
from smedic.slurm.client import Slurm
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node


def sweep(
    hosts: Sequence[Host],
    cluster: Cluster,
    selection: Selection,
    *,
    apply: bool,
    ignore_limits: bool,
    progress: Callable[[], None],
) -> Report:
    started = time.monotonic()
    settings = selection.settings
    slurm = Slurm(settings.slurm)
    examination = examine(hosts, cluster, selection, progress)
    if apply and cluster.nodes:
        cluster = slurm.cluster()  # Collecting can take minutes, and the limits count from Slurm.

    def applies(name: str, node: Node) -> bool:
        checks = selection.for_node(node.name, node.partitions)
        return any(check.name == name and (node.gpus or not check.needs_gpu) for check, _ in checks)

    decision = decide(examination.findings, cluster, None if ignore_limits else settings.limits, applies, time.time())
    actions = dict(decision.actions)
    for name, action in decision.actions.items():
        if apply and (cause := decision.causes.get(name)):
            actions[name] = carry_out(slurm, cluster, name, action, partial(objection, cause=cause, cluster=cluster))
    nodes = (
        NodeResult(name, findings, actions[name], holder(cluster.nodes.get(name)))
        for name, findings in examination.findings.items()
    )
    return Report(tuple(nodes), decision.incidents, examination.this_host, time.monotonic() - started)
