"""What a hook does on its node: check it, and drain it if it fails.

Hooks run for every job on every node, and the controller answers a question about one node with the records of all.
So a hook goes by the node's own slurm.conf. It asks Slurm only if that cannot tell enough, or something looks wrong.
"""

import os
import socket
from collections.abc import Callable

from smedic.checks.gpu import gpu
from smedic.collect.catalogue.selection import Selection
from smedic.collect.examine import Examiner
from smedic.model.findings import most_severe
from smedic.model.records import NodeRecord, Observation
from smedic.policy.holds import hold_on
from smedic.remote.bmc.client import Bmcs
from smedic.remote.client import Remote
from smedic.remote.detached import has_run_here
from smedic.remote.transport import Host
from smedic.settings.schema import Settings
from smedic.slurm.client import Slurm
from smedic.slurm.cluster import Cluster
from smedic.slurm.conf_file import configured_node
from smedic.slurm.job_details import Allocations, Idle
from smedic.slurm.nodes import Node
from smedic.util.clock import Clock

SLURM_TIMEOUT = 10


def check_this_node(settings: Settings, log: Callable[[str], None]) -> bool:
    """Check this node, and drain it if it fails. Returns whether it fails and is drained."""
    quick_slurm = settings.slurm.model_copy(update={"timeout": min(settings.slurm.timeout, SLURM_TIMEOUT)})
    quick = {"transport": "local", "probe_timeout": settings.hooks.timeout, "slurm": quick_slurm}
    settings, clock = settings.model_copy(update=quick), Clock()
    slurm = Slurm(settings.slurm, clock)
    # A hook asks no BMC, so it has no refused login to note.
    examiner = Examiner(slurm, Remote(settings), Bmcs(settings, refusals=()), clock)

    assumed = _node_without_asking(settings)
    node = assumed or _node_in_slurm(slurm)
    seen = _examine(node, settings, examiner)
    # More GPUs than the file has may mean that it is out of date.
    if assumed and (most_severe(seen.findings) or len(seen.cards) > (Selection(settings).gpus_on(assumed) or 0)):
        node = _node_in_slurm(slurm)
        if not _is_checked_alike(node, assumed):
            seen = _examine(node, settings, examiner)
    for finding in seen.findings:
        if finding.is_problem:
            log(f"{finding.status} {finding.label}: {finding.message}")
    if not most_severe(seen.findings):
        return False
    from smedic.control.self_drain import drain_this_node  # Most of a healthy hook's time goes into imports.

    return drain_this_node(node.name, seen.findings, settings, log)


def _node_without_asking(settings: Settings) -> Node | None:
    """This node as its slurm.conf has it. None if the checks depend on what only the controller knows."""
    name = os.environ.get("SLURMD_NODENAME") or socket.gethostname().partition(".")[0]
    names = {*settings.hooks.checks, gpu.name}  # The `count` of `gpu` decides for all checks whether there are GPUs.
    for override in settings.overrides:
        is_by_partition = bool(override.partitions) and override.covers(name, override.partitions)
        if is_by_partition and (override.default_checks or names & override.checks.keys()):
            return None
    # Only a lease in Slurm says whether the repair goes on. If it does, nvidia-smi could keep a GPU from its reset.
    if has_run_here(max(settings.playbooks.lease, settings.diag.lease)):
        return None
    if not (node := configured_node(name, settings.slurm)):
        return None
    checks = Selection(settings).defaults_among(settings.hooks.checks, node)
    for check, values in Selection(settings, checks).for_node(name) if checks else ():
        reads_more_than_gres = check is not gpu and check.kinds & {Node, Idle, Allocations}
        if reads_more_than_gres or values.idle_only:
            return None
    return node


def _node_in_slurm(slurm: Slurm) -> Node:
    if name := os.environ.get("SLURMD_NODENAME"):
        return slurm.node(name)
    from smedic.remote.targets.select import this_machine

    return slurm.node(this_machine(slurm.cluster()).name)


def _is_checked_alike(node: Node, assumed: Node) -> bool:
    """If so, the findings stand. A hook may have no time to run a slow probe twice."""
    hold = hold_on(node)
    if node.is_off or (hold and hold.lease):
        return False
    return (node.name, node.gpus, node.mig_profiles) == (assumed.name, assumed.gpus, assumed.mig_profiles)


def _examine(node: Node, settings: Settings, examiner: Examiner) -> Observation:
    if not (checks := Selection(settings).defaults_among(settings.hooks.checks, node)):
        return Observation(())
    # Only the history knows what the node had, and which changes were accepted.
    records = {node.name: NodeRecord(node.name).expecting_nothing(checks)}
    hosts, alone = [Host(node.name, "localhost")], Cluster({node.name: node}, at=examiner.clock.now())
    return examiner.examine(hosts, alone, Selection(settings, checks), records=records, is_urgent=True).nodes[node.name]
