"""The faults that a round can inject, and how often. Whatever is no fault of a node ends by itself."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from random import Random

from sim.controller import Refused
from sim.head import Head
from sim.machine import SimMachine

Injector = Callable[[Head, Random], None]
WEIGHTS: dict[Injector, float] = {}
LONGEST = 900
"""Seconds within which every passing trouble has ended."""

FAULTS = {
    "fm-never-started": 4,
    "fm-down": 2,
    "clock-adrift": 3,
    "ecc-dbe": 3,
    "remap-pending": 1,
    "gpu-lost": 2,
    "remap-failed": 1,
    "ecc-returns": 1,
    "bad-cells": 2,
    "driver-hang": 1.5,
    "gpu-missing": 0.5,
    "slurmd-down": 2,
    "shutdown-hangs": 1,
    "dead-board": 0.5,
    "ecc-history": 2,
}


def weight(share: float) -> Callable[[Injector], Injector]:
    def register(inject: Injector) -> Injector:
        WEIGHTS[inject] = share
        return inject

    return register


def _any(head: Head, random: Random) -> SimMachine:
    return head.cluster.machines[random.choice(head.cluster.names)]


def _held(head: Head, is_wanted: Callable[[str], bool]) -> list[str]:
    nodes = head.cluster.controller.nodes.values()
    return [node.name for node in nodes if node.standing.is_held and is_wanted(node.standing.reason)]


def _for_a_while(head: Head, seconds: float, owner: object, switch: str) -> None:
    setattr(owner, switch, True)
    head.timeline.after(seconds, lambda: setattr(owner, switch, False))


def _at_a_write(head: Head, kinds: str, strike: Callable[[str], None], *, after: bool, skip: int = 0) -> None:
    seen = count()

    def trap(kind: str, node: str, is_done: bool) -> bool:
        if is_done is not after or kind not in kinds.split() or next(seen) < skip:
            return False
        strike(node)
        return True

    head.wire.traps.append(trap)


def admin_sets(head: Head, name: str, state: str) -> None:
    """With scontrol, behind smedic's back."""
    if name and head.cluster.controller.is_up:
        with suppress(Refused):
            head.cluster.controller.update(name, state, f"bob: ticket {len(head.trace.entries)}", "admin")


def _kill_current(head: Head) -> None:
    assert head.timeline.current
    head.timeline.current.is_killed = True


@weight(22)
def break_a_node(head: Head, random: Random) -> None:
    _any(head, random).add(random.choices([*FAULTS], [*FAULTS.values()])[0])


@weight(1)
def break_many_alike(head: Head, random: Random) -> None:
    names = head.cluster.names
    for name in random.sample(names, random.randint(len(names) // 3, len(names) - 1)):
        head.cluster.machines[name].add("fm-never-started")
        head.timeline.after(LONGEST / 2, head.cluster.machines[name].start_fabric_manager)


@weight(1)
def restart_fabric_manager_manually(head: Head, random: Random) -> None:
    """With no reset, so the node only looks healthy."""
    machine = _any(head, random)
    machine.add("fm-down")
    head.timeline.after(random.uniform(10, 600), machine.start_fabric_manager)


@weight(3)
def freeze_a_node(head: Head, random: Random) -> None:
    _any(head, random).freeze()


@weight(3)
def cut_a_node_off(head: Head, random: Random) -> None:
    machine = _any(head, random)
    machine.cut_off(True)
    head.timeline.after(random.uniform(5, LONGEST), lambda: machine.cut_off(False))


@weight(2)
def reboot_a_node_unannounced(head: Head, random: Random) -> None:
    _any(head, random).reboot()


@weight(1)
def swap_a_gpu_unannounced(head: Head, random: Random) -> None:
    _any(head, random).replace_parts()


@weight(2)
def let_slurm_drain_a_node(head: Head, random: Random) -> None:
    controller, machine = head.cluster.controller, _any(head, random)
    if not (controller.is_up and machine.registration() and machine.has_job):
        return
    if random.random() < 0.5:
        controller.drain_for(machine.name, random.choice(("Prolog error", "Epilog error")))
        return
    if random.random() < 0.5:
        machine.add("leftover")
    controller.update(machine.name, "drain", "Kill task failed", "slurm")


@weight(4)
def kill_smedic(head: Head, random: Random) -> None:
    if head.timeline.processes:
        random.choice(head.timeline.processes).is_killed = True


@weight(10)
def kill_smedic_at_a_write(head: Head, random: Random) -> None:
    """Just before or after it: to Slurm, the history, a node, a BMC or the pager."""
    kind = random.choice(("slurm", "slurm", "history", "history", "command", "power", "page"))
    skip = random.randrange({"history": 60, "power": 2}.get(kind, 4))
    _at_a_write(head, kind, lambda _: _kill_current(head), after=random.random() < 0.5, skip=skip)


@weight(4)
def take_the_controller_away(head: Head, random: Random) -> None:
    head.cluster.controller.go_away(random.choice(("restart", "crash", "stall")), random.uniform(1, 120))


@weight(2)
def kill_the_controller_after_a_write(head: Head, random: Random) -> None:
    def crash(_: str) -> None:
        head.timeline.after(random.uniform(0, 4), lambda: head.cluster.controller.go_away("crash", 5))

    _at_a_write(head, "slurm", crash, after=True, skip=random.randrange(4))


@weight(2)
def stall_the_controller_as_smedic_writes(head: Head, random: Random) -> None:
    stall = partial(head.cluster.controller.go_away, "stall", random.uniform(1, 40))
    _at_a_write(head, "slurm", lambda _: stall(), after=False, skip=random.randrange(4))


@weight(1)
def fill_the_disk(head: Head, random: Random) -> None:
    seconds = random.uniform(5, LONGEST)
    head.trace.add("disk full", seconds=seconds)
    _for_a_while(head, seconds, head, "is_disk_full")


@weight(1)
def delete_the_history(head: Head, random: Random) -> None:
    head.delete(random.choice(("*", "history.db*", "repairs.json")))


@weight(1)
def let_the_clock_leap(head: Head, random: Random) -> None:
    """The head node's, and back again."""

    def leap(seconds: float) -> None:
        head.timeline.leap = seconds
        head.trace.add("leap", seconds=seconds)

    leap(random.choice((-1, 1)) * random.choice((90, 3600, 40 * 86400)))
    head.timeline.after(random.uniform(5, LONGEST), lambda: leap(0))


@weight(3)
def upset_a_bmc(head: Head, random: Random) -> None:
    names = _held(head, lambda reason: "Not responding" in reason) or head.cluster.names
    board = head.cluster.boards[random.choice(names)]
    _for_a_while(head, LONGEST, board, random.choice(("is_silent", "stalls", "repeats", "has_just_started")))


@weight(2)
def refuse_notifications(head: Head, random: Random) -> None:
    _for_a_while(head, random.uniform(5, LONGEST), head.cluster, "pager_refuses")


@weight(3)
def run_a_diagnostic(head: Head, random: Random) -> None:
    head.diag(random.sample(head.cluster.names, random.randint(1, 3)))


@weight(3)
def sweep_once_more(head: Head, random: Random) -> None:
    head.sweep()


@weight(3)
def drain_manually(head: Head, random: Random) -> None:
    admin_sets(head, _any(head, random).name, random.choice(("drain", "drain", "fail")))


@weight(2)
def race_the_write(head: Head, random: Random) -> None:
    """An admin hits the window between smedic's last read and its write."""
    state = random.choice(("drain", "drain", "fail", "resume"))
    _at_a_write(head, "slurm", lambda node: admin_sets(head, node, state), after=False, skip=random.randrange(4))


@weight(7)
def resume_manually(head: Head, random: Random) -> None:
    """Mostly an admin's own hold, and without a look at the node."""
    own_only = random.random() < 0.75
    if held := _held(head, lambda reason: not own_only or reason.startswith("bob")):
        admin_sets(head, random.choice(held), "resume")


@weight(3)
def resume_in_mid_step(head: Head, random: Random) -> None:
    """A job asks for the node at once."""

    def resume(node: str) -> None:
        admin_sets(head, node, "resume")
        head.timeline.after(1.5, lambda: head.cluster.start_job([node], 60))

    _at_a_write(head, "command", resume, after=random.random() < 0.5)


@weight(2)
def repair_without_telling_smedic(head: Head, random: Random) -> None:
    if held := _held(head, lambda reason: reason.startswith("smedic:") and "(fix)" not in reason):
        name = random.choice(held)
        head.cluster.machines[name].replace_parts()
        head.timeline.after(180, lambda: admin_sets(head, name, "resume"))


@weight(9)
def repair_manually(head: Head, random: Random) -> None:
    if held := _held(head, lambda reason: "needs a person" in reason or "smedic:" not in reason):
        name = random.choice(held)
        head.cluster.machines[name].replace_parts()
        head.timeline.after(180, lambda: head.force_resume([name]))
