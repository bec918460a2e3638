"""The nodes' copies of the pauses and silences, for hooks that cannot read the history."""

import base64
from collections.abc import Collection, Mapping

from pydantic import TypeAdapter

from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.history.documents import COPIED_CONTROLS
from smedic.history.store import SYSTEM_FOLDER, Store
from smedic.model.records import Observation
from smedic.policy.controls import Controls
from smedic.remote.execute import execute
from smedic.remote.transport import Host
from smedic.slurm.client import NoSlurm, SlurmError
from smedic.slurm.hooks import hooks_in
from smedic.util.nodesets import fold

LATE_REGISTRATION = 900
"""Seconds after a boot within which Slurm is taken to know of it."""


def tell_hooks(controls: Controls, names: Collection[str] | None, context: Context) -> list[str]:
    """Copy them to these nodes, or to all. Returns what went wrong."""
    slurm = context.slurm
    try:
        if not (hooks_in(slurm.config()) if context.settings.hooks.in_use is None else context.settings.hooks.in_use):
            return []
        nodes = [node for node in slurm.cluster().nodes.values() if names is None or node.name in names]
    except NoSlurm:
        return []
    except SlurmError as error:
        return [f"if the nodes run smedic's hooks, those do not know of this yet: {error}"]
    data = base64.b64encode(TypeAdapter(Controls).dump_json(controls)).decode()
    command = (
        f"umask 022; mkdir -p {SYSTEM_FOLDER} && cd {SYSTEM_FOLDER} &&"
        f" echo {data} | base64 -d >.copy.$$ && sync .copy.$$ && mv .copy.$$ {COPIED_CONTROLS}"
    )
    hosts = [Host(node.name, node.address) for node in nodes if not node.is_off]
    remote = context.remote.through(None) if context.settings.transport == "local" else context.remote
    outcomes = execute(hosts, command, remote, 10, sudo=True, stream=None, done=lambda *_: None).outcomes
    missed = [node.name for node in nodes if node.name not in outcomes or outcomes[node.name].exit_code != 0]
    return [f"the hooks on {fold(missed)} could not be told; a sweep tells them once they answer"] if missed else []


def tell_returned_nodes(seen: Mapping[str, Observation], before: Transaction) -> None:
    """Copy them again to the nodes that have missed a change while they were away, or may have lost it in a boot."""

    def has_returned(name: str) -> bool:
        node, record = before.cluster.nodes.get(name), before.record(name)
        if not node or any(finding.is_unreachable for finding in seen[name].findings):
            return False
        has_booted = (node.booted or 0) > (record.seen or 0) - LATE_REGISTRATION
        return has_booted or any(finding.is_unreachable for finding in record.findings)

    if returned := set(filter(has_returned, seen)):
        with before.tolerant():  # Someone may have changed them during the sweep.
            tell_hooks(Store().controls(), returned, before.context)
