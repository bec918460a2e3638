"""The staff. One is on call for pages at all hours. Tickets are worked from 9 to 17 on weekdays, with no queue."""

import time
from collections.abc import Callable

from sim.trace import Entry
from year.cluster import YearCluster, YearMachine
from year.head import YearHead
from year.pager import PAGE, TICKET, Pager
from year.troubles import CABLE, CORRUPTION, DAY, HOUR, MINUTE, Course

ANSWER, PICK_UP = 14 * MINUTE, HOUR
"""Seconds until a page is answered, and working seconds until a ticket is."""
REMEDY, SWAP = 30 * MINUTE, 2 * HOUR
"""Each includes a boot and a test."""
WORKING_DAY = 8 * HOUR
IN_STOCK, FROM_STOCK, FROM_THE_VENDOR = 0.7, WORKING_DAY, 5 * WORKING_DAY
MOST_SHOWINGS = 3
"""People order a part when a node fails in the same way for the third time."""
USERS_NOTICE = 3 * DAY
"""For silent corruption, which no check shows."""


def is_working_time(at: float) -> bool:
    moment = time.gmtime(at)
    return moment.tm_wday < 5 and 9 <= moment.tm_hour < 17


def after_working(at: float, seconds: float) -> float:
    """The time at which so many working seconds have passed."""
    while True:
        left = HOUR - at % HOUR
        if is_working_time(at):
            if seconds < left:
                return at + seconds
            seconds -= left
        at += left


def has_a_playbook(machine: YearMachine) -> bool:
    return machine.standing.is_held and " by smedic until " in machine.standing.reason


class People:
    def __init__(self, cluster: YearCluster, head: YearHead, pager: Pager) -> None:
        self.cluster, self.head, self.pager, self.timeline = cluster, head, pager, cluster.timeline
        self.working_on: set[str] = set()
        self._tickets: set[str] = set()
        self._is_called = False
        cluster.trace.listeners.append(self._hear)

    def _hear(self, entry: Entry) -> None:
        machine = self.cluster.nodes.get(entry.node)
        if entry.kind in ("page", "reminder") and not self._is_called:
            self._is_called = True
            self.timeline.after(ANSWER, self._answer_pages)
        elif entry.kind == "ticket" and machine:
            self._open_ticket(machine)
        elif entry.kind == "failure" and machine and entry.facts["trouble"].kind is CORRUPTION:
            self._later(self.timeline.now + USERS_NOTICE, PICK_UP, lambda: self._drain(machine))

    def _answer_pages(self) -> None:
        """End the jobs that have hung, and acknowledge. The repair waits for the ticket that the page becomes."""
        self._is_called = False
        names = sorted(self.pager.nodes(PAGE) & self.cluster.nodes.keys())
        for machine in (self.cluster.nodes[name] for name in names):
            self.cluster.trace.add("page answered", machine.name)
            if machine.job and machine.has_hung_job:
                self.cluster.trace.add("job cancelled", machine.name)
                self.cluster.controller.end_job(machine.job, "CANCELLED")
        if names:
            self.head.acknowledge(names)

    def _drain(self, machine: YearMachine) -> None:
        self.cluster.controller.update(machine.name, "drain", "bob: wrong results", "admin")
        self._open_ticket(machine)

    def _open_ticket(self, machine: YearMachine) -> None:
        if machine.name not in self._tickets:
            self._tickets.add(machine.name)
            self._later(self.timeline.now, PICK_UP, lambda: self._look(machine))

    def _look(self, machine: YearMachine) -> None:
        failure, standing = machine.failure, machine.standing
        is_wanted = machine.name in self.pager.nodes(TICKET, PAGE) or standing.reason.startswith("bob")
        will_pass = failure and failure.trouble.course is Course.ENDS_BY_ITSELF
        if not (is_wanted and standing.is_held):
            self._tickets.remove(machine.name)
        elif machine.has_job or has_a_playbook(machine) or will_pass:
            self._later(self.timeline.now, PICK_UP, lambda: self._look(machine))
        else:
            self._repair(machine)

    def _repair(self, machine: YearMachine) -> None:
        failure, now = machine.failure, self.timeline.now
        self.cluster.trace.add("repair", machine.name)
        if failure and failure.trouble.kind is CABLE:
            self._work(machine, REMEDY, lambda: self.timeline.after(REMEDY, lambda: machine.end(failure.trouble)))
        elif failure and (failure.trouble.course is Course.NEEDS_A_PART or failure.showings >= MOST_SHOWINGS):
            self.cluster.trace.add("part", machine.name)
            wait = FROM_STOCK if failure.trouble.chance("part").random() < IN_STOCK else FROM_THE_VENDOR
            self._later(now, wait, lambda: self._work(machine, SWAP, machine.replace_parts))
        elif machine.is_faulty:
            self._work(machine, REMEDY, lambda: _cycle(machine))
        else:
            self._work(machine, REMEDY, lambda: None)

    def _work(self, machine: YearMachine, seconds: float, action: Callable[[], None]) -> None:
        def finish() -> None:
            self.working_on.remove(machine.name)
            self._tickets.remove(machine.name)
            self.head.force_resume([machine.name])

        if not machine.standing.is_held or machine.has_job:  # A sweep has resumed it while the part was on its way.
            self._tickets.remove(machine.name)
            return
        self.working_on.add(machine.name)
        action()
        self.timeline.after(seconds, finish)

    def _later(self, start: float, working_seconds: float, action: Callable[[], None]) -> None:
        self.timeline.after(after_working(start, working_seconds) - self.timeline.now, action)


def _cycle(machine: YearMachine) -> None:
    machine.switch(on=False)
    machine.switch(on=True)
