"""Safety rule 4: no job meets a repair.

A drain goes with anyone's resume, while a command on the node runs on. So from a disruptive command's order to its
end, a Slurm reservation keeps jobs off the node as well. The run that watches the command lifts it. If that run has
ended, the next one asks the node.

The reservation has the flags `maint` and `ignore_jobs`. If slurmctld has lost it, the next run restores it.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from smedic.control import act, power_cycles, power_saving
from smedic.control.transaction import Transaction
from smedic.model.cases import Work
from smedic.model.results import Action, Kind, Withheld
from smedic.policy.clock import LEAP
from smedic.policy.holds import hold_on
from smedic.policy.power import time_left
from smedic.policy.requests import Actor, Request
from smedic.remote.detached import STOPPING, CommandState, DetachedCommand, Reply
from smedic.remote.targets.select import this_machine
from smedic.remote.transport import Host
from smedic.settings.schema import Settings
from smedic.slurm.reservations import GUARD, Reservation
from smedic.util.processes import is_alive, login

MARGIN = STOPPING + 550
"""Seconds by which the reservation outlasts the command's deadline."""
IN_TRANSIT = 10
"""Seconds for which an order that the node has not confirmed may still arrive."""
SHUTTING_DOWN = 2
"""Seconds after which a reboot that a command has asked for in its last line shows."""


def time_to_cycle(settings: Settings, nodes: int = 1) -> float:
    """Seconds for which to reserve that many nodes for a power cycle."""
    batches = 1 + nodes // settings.fanout
    return batches * (2 * settings.bmc.power_timeout + settings.bmc.off_time) + MARGIN


def place(transaction: Transaction, name: str, work: Work) -> str | None:
    """Reserve the node for the work, or extend that. Returns what went wrong; the command must then not start."""
    cluster, old = transaction.cluster, transaction.record(name).work
    if old and (old.errand, old.driver) == (work.errand, work.driver):
        work = replace(old, until=max(old.until, min(work.until, transaction.clock.now() + MARGIN)))
    reservation = cluster.guarded.get(name)
    if not reservation or reservation.end < work.until - MARGIN / 2 or _is_postdated(reservation.start, transaction):
        if complaint := act.guard(transaction.context, cluster, name, work.until):
            return f"jobs could not be kept off with a reservation: {complaint}"
        reservation = Reservation(GUARD + name, transaction.clock.now(), work.until, (name,), is_active=True)
        transaction.cluster = replace(cluster, guarded={**cluster.guarded, name: reservation})
    transaction.update_case(name, work=work)
    trouble = power_saving.keep(transaction)
    if trouble and time_left(cluster.nodes[name], transaction.cluster) < work.until - transaction.clock.now():
        return f"power saving could not be kept off it: {trouble}"
    return None


def lift(transaction: Transaction, name: str) -> str | None:
    """Delete the node's reservation. Returns Slurm's complaint, if it has one."""
    cluster = transaction.cluster
    if name in cluster.guarded:
        if complaint := act.unguard(transaction.slurm, name):
            return complaint
        node = replace(cluster.nodes[name], flags=cluster.nodes[name].flags - {"MAINTENANCE"})
        others = {other: reservation for other, reservation in cluster.guarded.items() if other != name}
        transaction.cluster = replace(cluster, nodes={**cluster.nodes, name: node}, guarded=others)
    transaction.update_case(name, work=None)
    return None


def restore_holds(transaction: Transaction, names: Collection[str]) -> dict[str, str]:
    """Put back the holds that were lifted for a network test's job, and then lift the guards. Returns what went wrong.

    A guard that has gone before its time shows that the hold was put back, and someone may have ended it since.
    """
    works = {name: work for name in names if (work := transaction.record(name).work)}
    plans = {
        name: (Action(Kind.DRAIN, "as before the network test", work.restores), Request(Actor.DIAG, lends=True))
        for name, work in works.items()
        if name in transaction.cluster.guarded or transaction.timekeeper.has_run_out(work)
    }
    failed = {
        name: one.why for name, one in transaction.act(plans, quietly=True).items() if one.withheld is Withheld.ERROR
    }
    for name in sorted(works.keys() - failed.keys()):
        if complaint := lift(transaction, name):
            failed[name] = complaint
    transaction.save()
    return failed


def change(transaction: Transaction, name: str, **changes: object) -> None:
    if work := transaction.record(name).work:
        transaction.update_case(name, work=replace(work, **changes))  # type: ignore[arg-type]


def tend(seen: Transaction, names: Collection[str] | None = None) -> bool:
    """Ask about the commands that no run follows, and lift or renew their reservations. Returns whether there were any.

    It finishes the power cycles among them, and restores the holds that a killed network test had lifted.
    It also brings the exclusions from power saving up to date, for all nodes.
    """
    power_saving.tend(seen)
    _delete_postdated_nettests(seen)
    here = this_machine(seen.cluster).name if seen.settings.transport == "local" else None
    asked_for = (name for name in seen.state.records if (names is None or name in names) and here in (None, name))
    works = {name: work for name in asked_for if name in seen.cluster.nodes and (work := seen.record(name).work)}
    unwatched = {name: work for name, work in works.items() if not is_alive(work.driver)}
    if not unwatched:
        return False
    cut = [name for name, work in unwatched.items() if work.powers_on]
    cycles = seen.context.bmcs.ask(cut, lambda name, bmc: power_cycles.turn_on_again(name, bmc, seen))
    commands = {name: work for name, work in unwatched.items() if name not in cycles and not work.restores}
    asked, replies = seen.clock.now(), _ask(seen, commands)
    in_service = [name for name in commands if not hold_on(seen.cluster.nodes[name])]
    if quiet := {name: unwatched[name] for name in in_service if replies[name].state is CommandState.BOOT}:
        seen.clock.sleep(SHUTTING_DOWN)
        replies |= _ask(seen, quiet)
    with Transaction.open(seen.context, catch_up=True) as transaction:
        for name, work in unwatched.items():
            if transaction.record(name).work != work:
                continue
            if name in commands:
                _settle(transaction, name, work, replies[name], asked)
            elif work.restores:
                restore_holds(transaction, [name])
            elif unsettled := power_cycles.settle(transaction, name, work, cycles[name]):
                transaction.update_case(name, work=unsettled)
            else:
                change(transaction, name, powers_on=False)
                lift(transaction, name)
        power_saving.keep(transaction)
    return True


def _is_postdated(start: float, transaction: Transaction) -> bool:
    """smedic reserves from now on. So if the start is in the future, the clock has been set back since."""
    return start > transaction.clock.now() + LEAP


def _delete_postdated_nettests(seen: Transaction) -> None:
    """That of a killed test would not run out."""
    for reservation, start in seen.cluster.nettest_starts.items():
        if _is_postdated(start, seen):
            act.delete_reservation(seen.slurm, reservation)


def _ask(seen: Transaction, works: Mapping[str, Work]) -> dict[str, Reply]:
    remote = seen.context.remote
    commands = {
        Host(name, seen.cluster.nodes[name].address): DetachedCommand("busy", work.errand)
        for name, work in works.items()
    }
    replies: dict[str, Reply] = {}
    for sudo in {work.sudo for work in works.values()}:
        alike = {host: command for host, command in commands.items() if works[host.name].sudo is sudo}
        replies |= remote.send(alike, sudo=sudo)
    # Each login has its own folder for the commands on the head node, and nobody else can tell how they go.
    replies |= {
        name: Reply(CommandState.SILENT) for name, work in works.items() if work.on_head_as not in (None, login())
    }
    on_head = {host: command for host, command in commands.items() if works[host.name].on_head_as == login()}
    heard = remote.through("local").send(on_head, sudo=False)
    return replies | {name: reply for name, reply in heard.items() if reply.state is not CommandState.BOOT}


def _settle(transaction: Transaction, name: str, work: Work, reply: Reply, asked: float) -> None:
    node = transaction.cluster.nodes[name]
    is_idle = reply.state is CommandState.BOOT and (work.arrived or not 0 <= asked - work.began < IN_TRANSIT)
    # After a reboot sshd answers before slurmd does, and Slurm would send a job all the same.
    awaits_slurmd = work.boot not in ("", reply.detail) and not hold_on(node) and (node.booted or 0) < work.began - 1
    # A node that is half updated stays reserved until a sweep has drained it again.
    awaits_drain = not hold_on(node) and bool((case := transaction.record(name).case) and case.unfinished)
    if reply.state is CommandState.RUNNING:
        place(transaction, name, replace(work, until=transaction.clock.now() + MARGIN))
    elif transaction.timekeeper.has_run_out(work) or (is_idle and not awaits_slurmd and not awaits_drain):
        lift(transaction, name)
    else:
        place(transaction, name, work)
