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
    "fabric": {"fm-never-started", "fm-down", "fm-restarted", "fm-crashes"},
    "clock": {"clock-adrift"},
    "system": {"slurmd-down"},
    "diag": {"bad-cells"},
    "nettest": {"slow-link", "gpu-lost", "gpu-missing", "driver-hang", "fm-never-started"},
}
"""The faults for which each check may fail."""
HIDDEN = {"bad-cells", "fm-restarted", "slow-link"}
"""A single reading of the node does not show them."""
HIDES = {"diag": {"bad-cells"}, "fabric": {"fm-down", "fm-restarted"}, "nettest": {"slow-link"}}
"""By check, the faults that are hidden or can become so."""
VISIBLE = set().union(*SEEN_BY.values()) - HIDDEN
LONGEST_FULL_DISK = 900
HOOKS = ("prolog", "epilog", "healthcheck")
TEST_RESERVATION = "smedic-nettest."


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
    def must_be_remembered(self) -> bool:
        """A clean reading ends a fault that only needs a fix, unless a test has found it."""
        return "(fix)" not in self.reason or self.check in ("diag", "nettest")

    @property
    def is_planned(self) -> bool:
        return self.reason.startswith(("smedic: dcgm/diagnostic ", "smedic: playbook/"))

    @property
    def is_for_a_fault(self) -> bool:
        return self.is_smedics and not self.is_planned and self.check != "slurm-hold"


@dataclass
class NodeState:
    hold: Hold | None = None
    lent: Hold | None = None
    """The hold that a network test has lifted. It counts as the node's until it is back."""
    written_by: str = ""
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
    is_under_test: bool = False
    reservations: set[str] = field(default_factory=set)
    was_reserved_under_a_hold: bool = False


@dataclass
class RunState:
    began: float
    reads: dict[str, float] = field(default_factory=dict)
    """When it last read each node from Slurm. No name stands for all of them."""
    probes: dict[str, float] = field(default_factory=dict)
    is_forced: bool = False
    awaited: set[str] = field(default_factory=set)
    """The nodes of its test job, until that starts."""
    tested: dict[str, set[str]] = field(default_factory=dict)
    """By node, those that it has had in a step together with it."""

    def read(self, node: str) -> float:
        return max(self.reads.get(node, 0), self.reads.get("", 0))


class World:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries, self.position = entries, 0
        self.nodes = {name: NodeState() for name in entries[0].facts["nodes"]}
        self.most_holds: int = entries[0].facts["most_holds"]
        self.runs: dict[str, RunState] = {}
        self._testers: dict[int, RunState] = {}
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

    def is_a_loan(self, entry: Entry) -> bool:
        """Whether a network test lifts a hold, so that its job can start."""
        if not is_smedics_write(entry) or hold_in(entry) or not self.nodes[entry.node].hold:
            return False
        return entry.node in self.runs[entry.who].awaited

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
            case "exit" if entry.who.startswith("sweep") and facts["how"] == "done":
                self._expose_what_hooks_found(entry)
            case "inherited" if facts["fault"] in HIDES.get(facts["check"], ()):
                node.exposed[facts["check"]] = entry
            case "test options":
                self.runs[entry.who].is_forced = facts["force"]
            case "test asked":
                self.runs[entry.who].awaited.add(entry.node)
                self._testers[facts["id"]] = self.runs[entry.who]
            case "test job" | "test job ended":
                node.is_under_test = entry.kind == "test job"
                self._testers[facts["id"]].awaited.discard(entry.node)
            case "step":
                self.runs[entry.who].tested.setdefault(entry.node, set()).update(facts["nodes"])
            case "verdict" if facts["status"] == "fail" and "slow-link" in node.faults:
                node.exposed.setdefault("nettest", entry)
            case "read":
                self.runs[entry.who].reads[entry.node] = entry.at
            case "probe":
                self.runs[entry.who].probes[entry.node] = entry.at
            case "hold" if self.is_a_loan(entry):
                node.lent = node.hold
            case "hold" if node.lent and not hold_in(entry):
                node.hold = node.lent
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
                node.reservations.discard(facts["title"])
                node.was_reserved_under_a_hold &= facts["title"].startswith(TEST_RESERVATION)
            case "reservation":
                node.reservations.add(facts["title"])
                is_a_guard = not facts["title"].startswith(TEST_RESERVATION)
                node.was_reserved_under_a_hold |= is_a_guard and bool(node.hold and node.hold.is_smedics)
            case "trigger":
                self.alerts[facts["key"]] = entry
            case "resolve":
                self.alerts.pop(facts["key"], None)

    def _expose_what_hooks_found(self, end: Entry) -> None:
        """A hook keeps no history, so smedic knows its finding once a whole sweep has met the hold."""
        began = self.runs[end.who].began
        for node in self.nodes.values():
            if node.written_by.startswith(HOOKS) and max(node.held_since, node.last_smedics) < began:
                _expose(node, node.hold, end)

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
            if is_smedics_write(entry) and not entry.who.startswith(HOOKS):
                _expose(node, new, entry)
            if new.flag:
                node.lent = None
        node.hold, node.written_by = new, entry.who


def _expose(node: NodeState, hold: Hold | None, entry: Entry) -> None:
    if not hold or not node.faults.keys() & HIDES.get(hold.check, ()):
        return
    if "(fix)" not in hold.reason or hold.check == "nettest":
        node.exposed.setdefault(hold.check, entry)


def hold_in(entry: Entry) -> Hold | None:
    reason = entry.facts["reason"]
    return None if reason is None else Hold(reason, entry.facts["down"], entry.facts["flag"])


def is_smedics_write(entry: Entry) -> bool:
    return entry.kind == "hold" and "#" in entry.who


Rule = Callable[[World, Entry], Iterator[Outcome]]
