"""Rounds of cron, jobs and injected faults. A round is five minutes.

After every `QUIET_EVERY` rounds the trouble stops. First cron goes on alone, and then people repair all that is left.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from random import Random

from sim import faults, upgrade
from sim.cluster import SimCluster
from sim.controller import SlurmConf
from sim.head import SETTINGS, Head
from sim.machine import BOOT_SECONDS
from sim.trace import Entry

ROUND, QUIET_EVERY = 300, 50
LONGEST_JOB = 900
UPGRADE_EVERY, MORE_CHECKS_EVERY = 5, 7
"""Of the seeds."""
MORE_CHECKS = (*SETTINGS["default_checks"], "xid", "thermal", "dcgm")
MOST_QUIET_ROUNDS = 48
CHANGES = ("hold", "machine", "trigger", "resolve", "reservation")


@dataclass(frozen=True)
class Simulation:
    seed: int
    size: int = 8
    rounds: int = 50

    @property
    def conf(self) -> SlurmConf:
        """Six seeds in a row have each version with each `ReturnToService`."""
        return SlurmConf("24.11" if self.seed % 2 else "22.05", self.seed % 3)

    def run(self) -> list[Entry]:
        cluster, random = SimCluster(self.size, self.conf), Random(self.seed)
        settings = {} if self.seed % MORE_CHECKS_EVERY else {"default_checks": MORE_CHECKS}
        with Head.open(cluster, self.seed, **settings) as head:
            if self.seed % UPGRADE_EVERY:
                begin(head)
            else:
                begin_with_an_upgrade(head, random)
            for number in range(1, self.rounds + 1):
                _round(head, random)
                if number % QUIET_EVERY == 0 or number == self.rounds:
                    quiet_period(head)
        return cluster.trace.entries


def begin(head: Head) -> None:
    """One sweep of the healthy cluster."""
    announce(head)
    cron(head)


def announce(head: Head) -> int:
    """The trace's first entry. Returns how many nodes smedic may hold."""
    limit = head.settings.limits.holds_per_partition.of(len(head.cluster.names))
    head.trace.add("cluster", nodes=head.cluster.names, most_holds=limit)
    return limit


def begin_with_an_upgrade(head: Head, random: Random) -> None:
    """The first runs meet stored format 1, and most are killed as they upgrade it. People go on with their work."""
    names = random.sample(head.cluster.names, announce(head))
    troubles = {name: (random.choice([*upgrade.CAUSES]), random.choice(upgrade.STAGES)) for name in names}
    upgrade.inherit(head, random, troubles)
    for name in names:
        start_fabric_manager = head.cluster.machines[name].start_fabric_manager
        for deed in (partial(faults.admin_sets, head, name, "resume"), start_fabric_manager):
            if random.random() < 0.3:
                head.timeline.after(random.choice((0, random.uniform(0, 2 * ROUND))), deed)
    with upgrade.in_steps(head):
        for _ in range(2):
            faults.kill_smedic_as_it_upgrades(head, random)
            cron(head)


def cron(head: Head) -> None:
    """One round of the two lines that `smedic init` prints."""
    head.sweep()
    head.timeline.after(120, head.remediate)
    head.timeline.advance(ROUND)


def _round(head: Head, random: Random) -> None:
    cluster = head.cluster
    head.trace.add("round")
    for _ in range(len(cluster.names) // 4):
        job = random.sample(cluster.names, random.choice((1, 1, 2))), random.uniform(20, LONGEST_JOB)
        head.timeline.after(random.uniform(0, ROUND), partial(cluster.start_job, *job))
    for inject in random.choices([*faults.WEIGHTS], [*faults.WEIGHTS.values()], k=random.randint(1, 4)):
        head.timeline.after(random.choice(tuple(_moments(random))), partial(_inject, inject, head, random.random()))
    cron(head)


def _moments(random: Random) -> Iterator[float]:
    """During the sweep, at the start of the repairs, and at any time."""
    yield random.uniform(0, 2)
    yield random.uniform(120, 150)
    yield random.uniform(0, ROUND)


def _inject(inject: faults.Injector, head: Head, seed: float) -> None:
    head.trace.add("fault", name=inject.__name__)
    inject(head, Random(seed))


def quiet_period(head: Head) -> None:
    cluster = head.cluster
    head.wire.traps.clear()
    _until_still(head)
    head.trace.add("quiet")
    for machine in cluster.machines.values():
        if machine.faults or machine.power != "up":
            machine.replace_parts()
    head.timeline.advance(BOOT_SECONDS + 60)
    head.force_resume(cluster.names)
    head.timeline.advance(60)
    _until_still(head)
    head.trace.add("mended")


def _has_a_term_running(head: Head) -> bool:
    """Whether a reservation or a lease ends within the hour. smedic waits for that."""
    controller, now = head.cluster.controller, head.timeline.wall
    reasons = " ".join(node.standing.reason or "" for node in controller.nodes.values() if node.standing.is_held)
    leases = (datetime.fromisoformat(until).timestamp() for until in re.findall(r"until (\S+Z),", reasons))
    return any(0 < end - now < 3600 for end in (*leases, *(one.end for one in controller.reservations.values())))


def _until_still(head: Head) -> None:
    """Cron goes on until no hold, node or alert has changed for longer than a passing trouble lasts."""
    entries, changed = head.trace.entries, head.timeline.now
    for _ in range(MOST_QUIET_ROUNDS):
        seen = len(entries)
        cron(head)
        if head.timeline.processes or _has_a_term_running(head) or any(one.kind in CHANGES for one in entries[seen:]):
            changed = head.timeline.now
        if head.timeline.now > changed + faults.LONGEST + ROUND:
            return
