"""The nodes' copies of the pauses and silences, for hooks that cannot read the history."""

import base64
from collections.abc import Collection, Mapping

from pydantic import TypeAdapter

from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.history.documents import COPIED_CONTROLS, read_untold
from smedic.history.store import SYSTEM_FOLDER, Store
from smedic.model.records import Observation
from smedic.policy.controls import Controls
from smedic.remote.execute import execute
from smedic.remote.transport import Host
from smedic.slurm.client import NoSlurm, SlurmError
from smedic.slurm.hooks import hooks_in
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold

LATE_REGISTRATION = 900
"""Seconds after a boot within which Slurm is taken to know of it."""


def tell_hooks(controls: Controls, names: Collection[str] | None, transaction: Transaction) -> list[str]:
    """Copy them to these nodes, or to all. Keeps the names of those that were missed, and returns what went wrong."""
    tried = list(transaction.state.records if names is None else names)
    try:
        missed = _copy(controls, names, transaction.context)
        troubles = [f"the hooks on {fold(missed)} could not be told"] if missed else []
    except NoSlurm:
        return []
    except SlurmError as error:
        missed, troubles = tried, [f"if the nodes run smedic's hooks, those do not know of this yet: {error}"]
    try:
        transaction.store.clerk.update_untold(tried, missed)
        then = "each sweep with --apply tries again"
    except SmedicError:
        then = "repeat this command later"
    return [f"{trouble}; {then}" for trouble in troubles]


def _copy(controls: Controls, names: Collection[str] | None, context: Context) -> list[str]:
    """Returns the nodes that were missed."""
    slurm = context.slurm
    if not (hooks_in(slurm.config()) if context.settings.hooks.in_use is None else context.settings.hooks.in_use):
        return []
    nodes = [node for node in slurm.cluster().nodes.values() if names is None or node.name in names]
    data = base64.b64encode(TypeAdapter(Controls).dump_json(controls)).decode()
    command = (
        f"umask 022; mkdir -p {SYSTEM_FOLDER} && cd {SYSTEM_FOLDER} &&"
        f" echo {data} | base64 -d >.copy.$$ && sync .copy.$$ && mv .copy.$$ {COPIED_CONTROLS}"
    )
    hosts = [Host(node.name, node.address) for node in nodes if not node.is_off]
    remote = context.remote.through(None) if context.settings.transport == "local" else context.remote
    outcomes = execute(hosts, command, remote, 10, sudo=True, stream=None, done=lambda *_: None).outcomes
    return [node.name for node in nodes if node.name not in outcomes or outcomes[node.name].exit_code != 0]


def tell_returned_nodes(seen: Mapping[str, Observation], before: Transaction) -> None:
    """Copy them again to the nodes that answer, if those have missed a change or may have lost it in a boot."""

    def may_have_lost_it(name: str) -> bool:
        node, record = before.cluster.nodes[name], before.record(name)
        has_booted = (node.booted or 0) > (record.seen or 0) - LATE_REGISTRATION
        return has_booted or any(finding.is_unreachable for finding in record.findings)

    answering = {name for name, one in seen.items() if not any(finding.is_unreachable for finding in one.findings)}
    with before.tolerant():
        untold = set(read_untold(before.store.folder))
        if due := {
            name for name in answering & before.cluster.nodes.keys() if name in untold or may_have_lost_it(name)
        }:
            tell_hooks(Store().controls(), due, before)  # Someone may have changed them during the sweep.
