"""Keeps Slurm's power saving off the nodes that smedic holds or works on, with entries in `SuspendExcNodes`.

The history says which entries are smedic's. Each run that acts compares them with what is needed, and so mends what a
kill of smedic has left and what a reconfigure or a restart of the controller has dropped.

An entry goes when the hold and any command have ended. A running playbook or `diag` restores a dropped one within 15 s.
Slurm 24.11 restarts its idle timers at a reconfigure; other versions may power the node down first.
"""

from dataclasses import replace

from smedic.control import act
from smedic.control.transaction import Transaction
from smedic.policy import power
from smedic.remote.targets.select import this_machine
from smedic.slurm.client import SlurmError


def tend(seen: Transaction) -> None:
    """Bring the entries up to date. It takes the lock only if there is something to change."""
    if _changes(seen):
        with Transaction.open(seen.context, catch_up=True) as transaction:
            keep(transaction)


def keep(transaction: Transaction) -> str | None:
    """The same, for a run that has the lock. Returns what went wrong, if anything did."""
    if not _changes(transaction):
        return None
    if trouble := _read_again(transaction):  # The list may have changed since this run began.
        return trouble
    changes = _changes(transaction)
    # An entry is on record before it is made, so that none is ever taken for the site's.
    for name in changes.add:
        transaction.update(name, kept_awake=transaction.cluster.power.epoch)
    transaction.save()
    if not transaction.is_reliable:
        return "SuspendExcNodes is left alone while the history is in trouble"
    complaint = act.change_exclusions(transaction.slurm, transaction.cluster.power, changes.add, changes.remove)
    if not complaint:
        for name in (*changes.remove, *changes.forget):
            transaction.update(name, kept_awake=None)
    return _read_again(transaction) or complaint


def _changes(transaction: Transaction) -> power.Exclusions:
    if not transaction.cluster.nodes:
        return power.Exclusions()
    only = this_machine(transaction.cluster).name if transaction.settings.transport == "local" else None
    return power.exclusions(transaction.cluster, transaction.state.records, only)


def _read_again(transaction: Transaction) -> str | None:
    try:
        transaction.cluster = replace(transaction.cluster, power=transaction.slurm.power_saving())
    except SlurmError as error:
        return str(error)
    return None
