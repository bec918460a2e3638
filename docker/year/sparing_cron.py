"""Cron without the runs and the nodes for which nothing can change. It goes by the cluster's true state."""

from collections.abc import Iterable

from sim.trace import Entry
from year.cluster import YearCluster, YearMachine
from year.cron import TICK, Cron
from year.pager import INFO, PAGE, TICKET, Pager
from year.people import People, has_a_playbook
from year.shortcuts import QuickHead
from year.troubles import HOUR

IN_SERVICE = 3
"""So many healthy nodes stay in sight, since `limits.keep_in_service` counts them."""


class SparingCron(Cron):
    head: QuickHead

    def __init__(self, head: QuickHead, cluster: YearCluster, pager: Pager, people: People) -> None:
        super().__init__(head)
        self.nodes, self.pager, self.people = cluster.nodes, pager, people
        self._stirred = set(cluster.names)
        """The nodes to consider at the next tick."""
        self._unhurried: set[str] = set()
        """Those that can wait until a sweep runs anyway."""
        self._due: set[str] = set()
        self._to_repair: set[str] = set()
        self._seen: dict[str, object] = {}
        self._changed: dict[str, float] = {}
        self._swept: dict[str, float] = {}
        cluster.trace.listeners.append(self._hear)

    def sweep(self) -> None:
        now, considered, self._stirred = self.timeline.now, self._stirred, set()
        names, self._due = self._due | {name for name in considered if self._needs_a_sweep(self.nodes[name])}, set()
        if not names:
            return
        # smedic forgets the alert of another's hold, if no sweep has seen the node for a day.
        held = (self.nodes[name] for name in self.head.sight.names if self.nodes[name].standing.is_held)
        others = (one.name for one in held if not one.standing.reason.startswith("smedic:"))
        self._unhurried.update(name for name in others if now - self._swept.get(name, 0) > 6 * HOUR)
        self._stirred |= names
        names, self._unhurried = names | self._unhurried, set()
        self._swept |= dict.fromkeys(names, now)
        self._to_repair |= names
        self._keep_in_sight(names)
        self.head.sweep_only(sorted(names))

    def remediate(self) -> None:
        if not self._to_repair:
            return
        running = {process.name.partition("#")[0] for process in self.timeline.processes}
        wanted = {name for name in self._to_repair if _may_get_a_playbook(self.nodes[name])}
        if any("remediate" not in running or not has_a_playbook(self.nodes[name]) for name in wanted) or any(
            self._changed.get(name, 0) > self.timeline.now - TICK for name in wanted
        ):
            self.head.remediate()
        if "sweep" not in running:
            self._to_repair = {name for name in wanted if self._may_yet_go_on(self.nodes[name])}

    def _hear(self, entry: Entry) -> None:
        machine = self.nodes.get(entry.node)
        if not machine or entry.kind not in ("machine", "hold", "job", "job ended", "page", "reminder"):
            return
        self._stirred.add(machine.name)
        if entry.kind == "job ended" and has_a_playbook(machine):
            self._to_repair.add(machine.name)
            self._changed[machine.name] = entry.at
            self.head.sight.changes += 1
        elif entry.kind in ("page", "reminder") or (entry.kind == "hold" and _awaits_a_fix(machine)):
            self.timeline.after(HOUR, lambda: self._after_an_hour(machine))

    def _after_an_hour(self, machine: YearMachine) -> None:
        """By then a page repeats, and a fault that needs a fix and has not healed becomes a ticket."""
        if _awaits_a_fix(machine) or machine.name in self.pager.nodes(PAGE):
            self._due.add(machine.name)

    def _needs_a_sweep(self, machine: YearMachine) -> bool:
        name, standing, now = machine.name, machine.standing, self.timeline.now
        slurms_hold = standing.is_held and standing.by == "slurm" and not standing.flag and standing.reason
        look = machine.answers, machine.sign, len(machine.log), machine.has_hung_job, slurms_hold
        if name in self.people.working_on or (has_a_playbook(machine) and not machine.has_job):
            self._seen[name] = "at work"
            return name in self.pager.nodes(PAGE)
        before, self._seen[name] = self._seen.get(name), look
        if before == "at work" and not (standing.is_held or machine.sign or name in self.pager.nodes(PAGE)):
            self._unhurried.add(name)
            return False
        if look != before or (standing.is_held and name not in self.head.sight.names):
            self._changed[name] = now
            return True
        # A silence, a hang and a clean node count for more once they have lasted.
        sweeps = (now - self._changed[name]) / TICK
        if not machine.answers or machine.has_hung_job:
            return sweeps < 7
        if machine.sign == "driver-hang":
            return sweeps < 3
        if machine.sign:
            return not standing.is_held
        return _awaits_a_fix(machine) and sweeps < 4

    def _may_yet_go_on(self, machine: YearMachine) -> bool:
        """A power cycle waits for some silence, and any repair for an hour without too many failed ones."""
        if has_a_playbook(machine):
            return not machine.has_job
        return self.timeline.now - self._changed.get(machine.name, 0) < 2 * HOUR

    def _keep_in_sight(self, swept: Iterable[str]) -> None:
        names = {*swept, *self.pager.nodes(INFO, TICKET, PAGE)} & self.nodes.keys()
        names.update(name for name in self.head.sight.names if self.nodes[name].standing.is_held)
        spare = (name for name, one in self.nodes.items() if name not in names and not one.standing.is_held)
        names.update([name for _, name in zip(range(IN_SERVICE), spare, strict=False)])
        self.head.sight.names = sorted(names)


def _awaits_a_fix(machine: YearMachine) -> bool:
    return machine.standing.is_held and "(fix)" in machine.standing.reason and not has_a_playbook(machine)


def _may_get_a_playbook(machine: YearMachine) -> bool:
    """No playbook answers the faults of this year that need only a fix."""
    reason = machine.standing.reason
    is_left = "needs a person" in reason or reason.startswith("bob") or _awaits_a_fix(machine)
    return machine.standing.is_held and not is_left
