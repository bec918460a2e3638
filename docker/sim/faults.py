"""The faults that a round can inject, and how often. Whatever is no fault of a node ends by itself."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from random import Random

from sim.controller import Refused
from sim.head import Head
from sim.hooks import Kind
from sim.machine import SimMachine
from sim.timeline import Process

Injector = Callable[[Head, Random], None]
WEIGHTS: dict[Injector, float] = {}
LONGEST = 900
"""Seconds within which every passing trouble has ended."""
HOOKS: tuple[Kind, ...] = ("prolog", "prolog", "epilog", "healthcheck")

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
    "fm-crashes": 0.5,
    "slow-link": 1,
}
LOOKALIKES = ("ecc-history", "power-cap", "xid-13", "hot", "clock-unsynchronised")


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


def _at_a_write(
    head: Head, kinds: str, strike: Callable[[str], object], *, after: bool, skip: int = 0, of: Process | None = None
) -> None:
    seen = count()

    def trap(kind: str, node: str, is_done: bool) -> bool:
        if of and of is not head.timeline.current:
            return of not in head.timeline.processes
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


@weight(4)
def inject_a_lookalike(head: Head, random: Random) -> None:
    """None is a reason to drain."""
    _any(head, random).add(random.choice(LOOKALIKES))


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


@weight(1)
def let_a_node_go_down(head: Head, random: Random) -> None:
    """Its slurmd is away for so long that Slurm gives the node up."""
    machine = _any(head, random)
    machine.add("slurmd-down")
    head.timeline.after(random.uniform(400, LONGEST), machine.start_slurmd)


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


@weight(1)
def kill_smedic_while_its_write_is_on_the_way(head: Head, random: Random) -> None:
    def delay(_: str) -> None:
        head.cluster.controller.go_away("stall", 2)
        _at_a_write(head, "slurm", lambda _: _kill_current(head), after=True, of=head.timeline.current)

    _at_a_write(head, "slurm", delay, after=False, skip=random.randrange(4))


@weight(1)
def terminate_smedic(head: Head, random: Random) -> None:
    """With SIGTERM, which repairs and tests catch."""
    if head.interrupts:
        random.choice([*head.interrupts.values()]).happened = True


def kill_smedic_as_it_upgrades(head: Head, random: Random) -> None:
    _at_a_write(head, "upgrade", lambda _: _kill_current(head), after=random.random() < 0.5, skip=random.randrange(7))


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
    files = random.choice(("*", "history.db*", "repairs.json"))
    if random.random() < 0.5:
        head.delete(files)
    else:
        _at_a_write(head, "read", lambda _: head.delete(files), after=False)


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


@weight(3)
def race_the_read(head: Head, random: Random) -> None:
    """An admin changes the very node on which smedic has just decided."""
    state = random.choice(("drain", "drain", "resume"))
    _at_a_write(head, "read", lambda node: admin_sets(head, node, state), after=False, skip=random.randrange(4))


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
        machine = head.cluster.machines[name]
        if random.random() < 0.5 and machine.power == "up":
            machine.apply("reset")
        else:
            machine.replace_parts()
        head.timeline.after(180, lambda: admin_sets(head, name, "resume"))


@weight(9)
def repair_manually(head: Head, random: Random) -> None:
    if held := _held(head, lambda reason: "needs a person" in reason or "smedic:" not in reason):
        name = random.choice(held)
        head.cluster.machines[name].replace_parts()
        head.timeline.after(180, lambda: head.force_resume([name]))


def _run_a_hook(head: Head, name: str, kind: Kind) -> None:
    """A prolog needs a job that can start, and an epilog one that runs."""
    node = head.cluster.controller.nodes[name]
    if kind == "prolog" and not node.job:
        head.cluster.start_job([name], 60)
    elif kind == "prolog":
        kind = "epilog"
    job = node.job if node.job and not node.job.reservation else None
    head.hooks.run(kind if job else "healthcheck", name, job)


@weight(6)
def run_a_hook(head: Head, random: Random) -> None:
    machine = _any(head, random)
    if random.random() < 0.5:
        machine.add(random.choice(("ecc-dbe", "fm-never-started", "fm-down", "gpu-lost", "gpu-lost")))
    _run_a_hook(head, machine.name, random.choice(HOOKS))


@weight(1)
def run_hooks_at_once(head: Head, random: Random) -> None:
    """All of them see the same room under the limits."""
    for name in random.sample(head.cluster.names, 3):
        head.cluster.machines[name].add("fm-never-started")
        _run_a_hook(head, name, random.choice(HOOKS))


def _test_the_network(head: Head, random: Random, names: list[str]) -> None:
    """Half of the runs meet trouble at one of their writes."""
    run = head.nettest(names, wait=random.random() < 0.1, force=random.random() < 0.3)
    controller, outage = head.cluster.controller, random.uniform(1, 40)

    def kill_with_its_cleaner() -> None:
        run.is_killed = run.takes_its_children = True
        head.trace.add("cleaner lost")

    troubles: list[Callable[[], object]] = [
        *(run.kill, run.kill, kill_with_its_cleaner, kill_with_its_cleaner),
        partial(controller.go_away, random.choice(("restart", "crash", "stall")), outage),
        partial(admin_sets, head, names[0], random.choice(("drain", "resume"))),
    ]
    if random.random() < 0.5:
        kinds, most = random.choice((("slurm salloc", 9), ("slurm salloc", 9), ("history", 14), ("srun", 12)))
        trouble, skip = random.choice(troubles), random.randrange(most)
        _at_a_write(head, kinds, lambda _: trouble(), after=random.random() < 0.5, skip=skip, of=run)
    for delay in (0.5, 2, 20):  # A job asks for the node meanwhile.
        head.timeline.after(delay * random.uniform(0.5, 2), partial(head.cluster.start_job, names[:1], 60))


@weight(3)
def test_the_network(head: Head, random: Random) -> None:
    names = random.sample(head.cluster.names, random.choice((1, 4, min(len(head.cluster.names), 8))))
    if random.random() < 0.3:
        head.cluster.machines[names[0]].add("slow-link")
    _test_the_network(head, random, names)


@weight(4)
def test_the_network_of_a_held_node(head: Head, random: Random) -> None:
    """Mostly one that has failed such a test, and half of those have a new cable by then."""
    failed = _held(head, lambda reason: reason.startswith("smedic: nettest/"))
    if held := failed or _held(head, lambda _: True):
        machine = head.cluster.machines[random.choice(held)]
        if failed and random.random() < 0.5:
            machine.apply("new cable")
        _test_the_network(head, random, [machine.name])
