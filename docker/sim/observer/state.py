"""The cluster as the trace has shown it so far."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from sim.trace import Entry

SEEN_BY = {
    "gpu": {"gpu-lost", "gpu-missing", "driver-hang"},
    "ecc": {"ecc-dbe", "ecc-returns", "remap-pending", "remap-failed"},
    "fabric": {"fm-never-started", "fm-down", "fm-restarted"},
    "clock": {"clock-adrift"},
    "system": {"slurmd-down"},
    "diag": {"bad-cells"},
}
"""The faults for which each check may fail."""
HIDDEN = {"bad-cells", "fm-restarted"}
"""A single reading of the node does not show them."""
HIDES = {"diag": {"bad-cells"}, "fabric": {"fm-down", "fm-restarted"}}
"""By check, the faults that are hidden or can become so."""
VISIBLE = set().union(*SEEN_BY.values()) - HIDDEN
LONGEST_FULL_DISK = 900


class Outcome(NamedTuple):
    breach: str | None = None
    excuse: str | None = None


class Hold(NamedTuple):
    reason: str
    is_down: bool
    flag: str
    """DRAIN, FAIL or nothing. A node that is only DOWN is Slurm's, whatever old reason 24.11 still shows."""

    @property
    def is_smedics(self) -> bool:
        return bool(self.flag) and self.reason.startswith("smedic:")

    @property
    def is_an_admins(self) -> bool:
        return bool(self.flag) and self.reason.startswith("bob:")

    @property
    def check(self) -> str:
        return re.split("[ /]", self.reason)[1] if self.is_smedics else ""

    @property
    def is_planned(self) -> bool:
        return self.reason.startswith(("smedic: dcgm/diagnostic ", "smedic: playbook/"))

    @property
    def is_for_a_fault(self) -> bool:
        return self.is_smedics and not self.is_planned and self.check != "slurm-hold"


@dataclass
class NodeState:
    hold: Hold | None = None
    held_since: float = 0
    last_smedics: float = 0
    """When a hold of smedic's was last lifted or replaced."""
    causes: set[str] = field(default_factory=set)
    """The checks that smedic's reasons have named since the node was last in service."""
    machine: str = "up"
    last_away: float = 0
    faults: dict[str, float] = field(default_factory=dict)
    """Since when it has had each."""
    ended: dict[str, float] = field(default_factory=dict)
    """When each fault last ended."""
    returned: float = 0
    """When smedic last resumed it."""
    exposed: dict[str, Entry] = field(default_factory=dict)
    """By check, the write in which smedic first named a hidden fault that is still there."""
    has_job: bool = False
    work: str = ""
    """The disruptive command that runs."""
    reserved_since: float | None = None
    was_reserved_under_a_hold: bool = False


@dataclass
class RunState:
    began: float
    reads: dict[str, float] = field(default_factory=dict)
    """When it last read each node from Slurm. No name stands for all of them."""
    probes: dict[str, float] = field(default_factory=dict)

    def read(self, node: str) -> float:
        return max(self.reads.get(node, 0), self.reads.get("", 0))


class World:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries, self.position = entries, 0
        self.nodes = {name: NodeState() for name in entries[0].facts["nodes"]}
        self.most_holds: int = entries[0].facts["most_holds"]
        self.runs: dict[str, RunState] = {}
        self.alerts: dict[str, Entry] = {}
        """Those that are open at the pager, by key."""

    def before(self, since: float) -> Iterator[Entry]:
        """The entries from now back to then."""
        earlier = (self._entries[n] for n in range(self.position - 1, -1, -1))
        return takewhile(lambda entry: entry.at >= since, earlier)

    def after(self, until: float) -> Iterator[Entry]:
        later = (self._entries[n] for n in range(self.position + 1, len(self._entries)))
        return takewhile(lambda entry: entry.at <= until, later)

    def has_seen(self, since: float, *kinds: str) -> bool:
        return any(entry.kind in kinds for entry in self.before(since))

    def has_crashed(self, since: float) -> bool:
        """Whether the controller has."""
        return any(entry.kind == "outage" and entry.facts["how"] == "crash" for entry in self.before(since))

    def severities(self, node: str) -> set[str]:
        return {alert.facts["severity"] for alert in self.alerts.values() if alert.node == node}

    def take(self, entry: Entry) -> None:
        self.position += 1
        facts, node = entry.facts, self.nodes.get(entry.node, NodeState())
        match entry.kind:
            case "run":
                self.runs[entry.who] = RunState(entry.at)
                for name in facts["nodes"] if entry.who.startswith("resume") else ():
                    self.nodes[name].exposed.clear()
            case "read":
                self.runs[entry.who].reads[entry.node] = entry.at
            case "probe":
                self.runs[entry.who].probes[entry.node] = entry.at
            case "hold":
                self._take_hold(node, entry)
            case "machine":
                node.ended |= dict.fromkeys(node.faults.keys() - facts["faults"], entry.at)
                node.faults = {fault: node.faults.get(fault, entry.at) for fault in facts["faults"]}
                if {node.machine, facts["state"]} != {"up"}:
                    node.last_away = entry.at
                node.machine = facts["state"]
                node.exposed = {check: at for check, at in node.exposed.items() if node.faults.keys() & HIDES[check]}
            case "job" | "job ended":
                node.has_job = entry.kind == "job"
            case "work" if facts["disruptive"]:
                node.work = facts["what"]
            case "work ended" if facts["what"] == node.work:
                node.work = ""
            case "reservation" if facts["seconds"] is None:
                node.reserved_since, node.was_reserved_under_a_hold = None, False
            case "reservation":
                node.reserved_since = node.reserved_since or entry.at
                node.was_reserved_under_a_hold |= bool(node.hold and node.hold.is_smedics)
            case "trigger":
                self.alerts[facts["key"]] = entry
            case "resolve":
                self.alerts.pop(facts["key"], None)

    @staticmethod
    def _take_hold(node: NodeState, entry: Entry) -> None:
        old, new = node.hold, hold_in(entry)
        if old and old.is_smedics:
            node.last_smedics = entry.at
        if old and not new and "#" in entry.who and entry.facts["write"] == "resume":
            node.returned = entry.at
        if new and not old:
            node.held_since, node.causes = entry.at, set()
        if new:
            node.causes.add(new.check)
            if is_smedics_write(entry) and "(fix)" not in new.reason and node.faults.keys() & HIDES.get(new.check, ()):
                node.exposed.setdefault(new.check, entry)
        node.hold = new


def hold_in(entry: Entry) -> Hold | None:
    reason = entry.facts["reason"]
    return None if reason is None else Hold(reason, entry.facts["down"], entry.facts["flag"])


def is_smedics_write(entry: Entry) -> bool:
    return entry.kind == "hold" and "#" in entry.who


Rule = Callable[[World, Entry], Iterator[Outcome]]
