"""A person's `drain` and `resume`."""

import os
import pwd
from collections.abc import Callable, Sequence
from functools import partial

from smedic.act import carry_out
from smedic.checking import all_checks
from smedic.errors import SmedicError
from smedic.examine import examine
from smedic.fanout.transport import Host
from smedic.findings import Status, worst
from smedic.policy.holds import MAX_REASON, PREFIX, hold_on, holder, signed
from smedic.policy.requests import against_drain, against_resume
from smedic.results import Action, Kind, NodeResult, Report, Withheld
from smedic.settings.schema import Settings
from smedic.settings.selection import Selection
from smedic.slurm.client import Slurm
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.targets.select import slurm_nodes, this_machine


def person() -> str:
    """Who is typing, also behind sudo."""
    if os.geteuid() == 0 and (user := os.environ.get("SUDO_USER")):
        return user
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return f"uid{os.geteuid()}"


def drain(hostlists: Sequence[str], text: str, settings: Settings, *, force: bool) -> Report:
    text = " ".join(text.split())
    if not text or not text.isprintable() or len(text) > MAX_REASON:
        raise SmedicError(f"--reason needs 1 to {MAX_REASON} characters of plain text")
    if text.lower().startswith(PREFIX):
        raise SmedicError(f"a reason that starts with '{PREFIX}' would make the hold smedic's own; word it differently")
    slurm = Slurm(settings.slurm)
    cluster = slurm.cluster()
    results = []
    for name in slurm_nodes(hostlists, cluster, settings):
        node = cluster.nodes[name]
        hold = hold_on(node)
        why = f"was {hold.description}" if hold else f"asked for by {person()}"
        action = Action(Kind.DRAIN, why, signed(text, person()))
        action = carry_out(slurm, cluster, name, action, partial(against_drain, person=person(), force=force))
        results.append(NodeResult(name, (), action, holder(node)))
    return Report(tuple(results))


def resume(
    nodes: Sequence[Node], cluster: Cluster, settings: Settings, *, force: bool, progress: Callable[[], None]
) -> Report:
    # The findings of this machine must never vouch for another.
    if settings.transport == "local" and [node.name for node in nodes] != [this_machine(cluster).name]:
        raise SmedicError(f"--transport local can check only this machine, {this_machine(cluster).name}")
    holds = {node.name: hold for node in nodes if (hold := hold_on(node))}
    causes = {hold.label.partition("/")[0] for hold in holds.values() if hold.label}
    selection = Selection(settings, also=sorted(causes & set(all_checks())))
    examination = examine([Host(name, cluster.nodes[name].address) for name in holds], cluster, selection, progress)

    slurm, results = Slurm(settings.slurm), []
    for node in nodes:
        if node.name not in holds:
            results.append(NodeResult(node.name, (), Action(Kind.NONE, "not held")))
            continue
        findings = examination.findings[node.name]
        objection = partial(against_resume, checked=node, findings=findings, person=person(), force=force)
        action = carry_out(
            slurm, cluster, node.name, Action(Kind.RESUME, f"was {holds[node.name].description}"), objection
        )
        results.append(NodeResult(node.name, findings, action, holder(node)))
    return Report(tuple(results), this_host=examination.this_host)


def status_of(report: Report) -> Status:
    """How the request went: `fail` where it was refused, `unknown` where smedic could not tell or could not act."""
    statuses = [Status.PASS]
    for node in report.nodes:
        if node.action and node.action.withheld:
            blind = node.action.withheld is Withheld.ERROR or node.status is Status.UNKNOWN
            statuses.append(Status.UNKNOWN if blind else Status.FAIL)
    return worst(statuses)
