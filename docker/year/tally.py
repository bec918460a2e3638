"""The outcome, counted from the cluster's true state and from what the pager got. It reads nothing of smedic's."""

from collections import Counter
from dataclasses import dataclass
from statistics import quantiles
from typing import Any

from sim.timeline import START
from sim.trace import Entry
from year.cluster import YearCluster, YearMachine
from year.people import is_working_time
from year.troubles import CORRUPTION, DAY, HOUR, MINUTE, Trouble


@dataclass
class Episode:
    """One failure, with its relapses, until it is cured and the node is back in service."""

    trouble: Trouble
    was_paged: bool = False
    was_repaired_by_a_person: bool = False
    showings: int = 1


class Tally:
    def __init__(self, cluster: YearCluster) -> None:
        self.nodes, self.timeline = cluster.nodes, cluster.timeline
        self.counts, self.pages, self.false_drains = Counter[str](), Counter[str](), Counter[str]()
        self.errors: list[str] = []
        self.ended: list[Episode] = []
        self.decisions: list[tuple[float, str, str]] = []
        """Each drain, resume and page, with its time and its node."""
        self._open: dict[str, Episode] = {}
        self._held: set[str] = set()
        self._last: dict[str, Trouble] = {}
        self._lost_since: dict[str, tuple[float, str]] = {}
        self._lost = dict[str, float]()
        self._exposed_since: dict[str, float] = {}
        self._exposures: list[tuple[float, Trouble]] = []
        cluster.trace.listeners.append(self._take)

    def _take(self, entry: Entry) -> None:
        self.counts[entry.kind] += 1
        machine = self.nodes.get(entry.node)
        if entry.kind == "exit" and entry.facts["how"] == "crashed":
            raise AssertionError(f"{entry.who} has crashed: {entry.facts['why']}")
        if entry.kind == "exit" and entry.facts["how"] == "error":
            self.errors.append(f"{entry.who}: {entry.facts['why']}")
        if entry.kind == "page":
            self._page(entry, machine)
        if not machine:
            return
        if entry.kind in ("failure", "passing"):
            self._last[machine.name] = entry.facts["trouble"]
        if entry.kind == "failure":
            self._open[machine.name] = Episode(entry.facts["trouble"])
        elif entry.kind == "repair" and machine.name in self._open:
            self._open[machine.name].was_repaired_by_a_person = True
        elif entry.kind == "hold":
            self._hold(entry, machine)
        if entry.kind in ("failure", "hold", "machine", "job", "job ended"):
            self._follow(machine)

    def _page(self, entry: Entry, machine: YearMachine | None) -> None:
        self.decisions.append((entry.at, entry.node, "page"))
        self.counts["page out of hours"] += not is_working_time(entry.at)
        if course := self._open.get(entry.node):
            course.was_paged = True
        trouble = self._last.get(entry.node)
        self.pages[trouble.kind.name if trouble else entry.facts["summary"]] += 1

    def _hold(self, entry: Entry, machine: YearMachine) -> None:
        name = machine.name
        if machine.standing.is_held == (name in self._held):
            return
        self._held ^= {name}
        self.decisions.append((entry.at, name, "drain" if name in self._held else "resume"))
        if name in self._held and entry.who not in ("slurm", "admin"):
            self.counts["drain"] += 1
            if name not in self._open:
                self.false_drains[self._last[name].kind.name if name in self._last else "nothing"] += 1

    def _follow(self, machine: YearMachine) -> None:
        name, now, is_held = machine.name, self.timeline.now, machine.standing.is_held
        course = self._open.get(name)
        self._count_loss(name)
        if machine.is_faulty or (is_held and not machine.has_job):
            self._lost_since[name] = now, course.trouble.kind.name if course else "healthy"
        if machine.is_faulty and not is_held:
            self._exposed_since.setdefault(name, now)
        elif name in self._exposed_since and course:
            self._exposures.append((now - self._exposed_since.pop(name), course.trouble))
        if course and machine.failure:
            course.showings = machine.failure.showings
        elif course and not is_held:
            del self._open[name]
            if name == course.trouble.nodes[0]:  # A switch is one failure.
                self.ended.append(course)

    def _count_loss(self, name: str) -> None:
        if name in self._lost_since:
            since, cause = self._lost_since.pop(name)
            self._lost[cause] = self._lost.get(cause, 0) + self.timeline.now - since

    def figures(self) -> dict[str, Any]:
        """So far. Failures that have not ended count only in the availability."""
        for name in [*self._lost_since]:
            self._follow(self.nodes[name])
        seconds, ended, counts = self.timeline.now - START, self.ended, self.counts
        weeks = seconds / (7 * DAY)
        unrepaired = [one for one in ended if not one.was_repaired_by_a_person]
        minutes = [length / MINUTE for length, trouble in self._exposures if trouble.kind is not CORRUPTION]
        percentiles = quantiles(minutes, n=100, method="inclusive") if minutes[1:] else [0] * 99
        return {
            "days": round(seconds / DAY, 1),
            "availability, %": round(100 - 100 * sum(self._lost.values()) / seconds / len(self.nodes), 3),
            "failures ended": len(ended),
            "failures open": len(self._open),
            "with no repair by a person, %": _percent(len(unrepaired), len(ended)),
            "nor a page, %": _percent(sum(not one.was_paged for one in unrepaired), len(ended)),
            "pages a week": round(counts["page"] / weeks, 1),
            "of them out of hours": round(counts["page out of hours"] / weeks, 1),
            "pages": counts["page"],
            "of them still open when answered": counts["page answered"],
            "repeats and updates of pages": counts["reminder"],
            "hung jobs that on-call ended": counts["job cancelled"],
            "repairs by people a week": round(counts["repair"] / weeks, 1),
            "parts": counts["part"],
            "drains": counts["drain"],
            "harmless events": counts["passing"],
            "false drains": self.false_drains.total(),
            "minutes faulty in service, median": round(percentiles[49], 1),
            "99th percentile": round(percentiles[98], 1),
            "most": round(max(minutes, default=0), 1),
            "node-hours lost by cause": {cause: round(lost / HOUR) for cause, lost in sorted(self._lost.items())},
            "pages by cause": dict(self.pages.most_common()),
            "false drains by cause": dict(self.false_drains.most_common()),
            "failures by their showings": dict(sorted(Counter(one.showings for one in ended).items())),
            "runs that failed": self.errors,
            "runs": counts["run"],
        }


def _percent(part: int, whole: int) -> float | None:
    return round(100 * part / whole, 1) if whole else None
