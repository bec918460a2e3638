"""Every change of a hold, in the order in which the controller made it, and who asked for it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ClusterShell.NodeSet import NodeSet

from chaos.observer.records import TICK, UNSAVED, Call, Log, Outage

SILENT = "Not responding"
SLURMS_REASONS = (SILENT, "Node unexpectedly rebooted", "Kill task failed", "Job step not running")
_UPDATE = re.compile(r"update_node: node (\S+) (reason|state) set to:? (.*)")
_BY_SLURM = {
    SILENT: re.compile(r"Nodes (\S+) not responding, setting DOWN"),
    "Node unexpectedly rebooted": re.compile(r"Node (\S+) unexpectedly rebooted"),
    "drained by Slurm": re.compile(r"drain_nodes: node (\S+) state set to DRAIN"),
    None: re.compile(r"[Nn]ode (\S+) returned to service"),
}
_CAUSE = re.compile(r"smedic: (\S+) \((\w+)\)")


@dataclass(frozen=True)
class Hold:
    reason: str
    since: float
    """When the node left service."""

    @property
    def is_smedics(self) -> bool:
        return self.reason.startswith("smedic:")

    @property
    def is_an_admins(self) -> bool:
        return self.reason.startswith("admin")

    @property
    def cause(self) -> str:
        return found[1] if (found := _CAUSE.match(self.reason)) else ""

    @property
    def was_slurms(self) -> bool:
        return self.cause.startswith("slurm-hold/")

    @property
    def is_for_a_fix(self) -> bool:
        return bool((found := _CAUSE.match(self.reason)) and found[2] == "fix")

    @property
    def is_planned(self) -> bool:
        return self.cause == "dcgm/diagnostic" or self.cause.startswith("playbook/")

    @property
    def is_for_a_failed_test(self) -> bool:
        return self.cause.startswith("diag/")

    @property
    def must_be_remembered(self) -> bool:
        return self.is_for_a_failed_test or (self.is_smedics and not self.is_for_a_fix)


Holds = dict[str, Hold]


@dataclass(frozen=True)
class Write:
    run: int
    state: str | None
    read_node: float
    """When the run last began to read this node. Zero if it never did."""
    read_cluster: float


@dataclass(frozen=True)
class Change:
    at: float
    node: str
    before: Hold | None
    holds: Holds
    """Of the whole cluster, afterwards."""
    by: Literal["smedic", "admin", "Slurm", "crash"]
    write: Write | None = None
    """Only for smedic's."""

    @property
    def after(self) -> Hold | None:
        return self.holds.get(self.node)


@dataclass(frozen=True)
class Update:
    line: int
    at: float
    node: str
    reason: str
    holds: bool
    by_slurm: bool = False


def last_call(calls: Sequence[Call], run: int, ending: str, before: float) -> float:
    """When it began, or zero."""
    return max((c.at for c in calls if c.run == run and c.at < before and c.words.endswith(ending)), default=0)


def updates(log: Log) -> Iterator[Update]:
    reasons: dict[str, str] = {}
    for line, (at, text) in enumerate(log):
        if (update := _UPDATE.match(text)) and update[2] == "reason":
            reasons[update[1]] = update[3]
        elif update:
            reason, holds = reasons.pop(update[1], ""), update[3].startswith(("DRAIN", "FAIL", "DOWN"))
            yield Update(line, at, update[1], reason, holds, by_slurm=reason.startswith(SLURMS_REASONS))
        elif refused := re.match(r"_slurm_rpc_update_node for (\S+): Invalid node state", text):
            reason = reasons.pop(refused[1], "")
            # Just after a restart a node's state is UNKNOWN. Slurm lifts its drain, and then refuses that state.
            if any(words == "Invalid node state specified 0" for _, words in log[line - 1 : line]):
                yield Update(line, at, refused[1], reason, holds=False)
        elif text.startswith("slurmctld version"):
            reasons.clear()
        for why, pattern in _BY_SLURM.items():
            if own := pattern.search(text):
                yield from (Update(line, at, node, why or "", bool(why), by_slurm=True) for node in NodeSet(own[1]))


class Replay:
    """`people` are the runs whose writes count as an admin's."""

    def __init__(self, log: Log, calls: Sequence[Call], crashes: dict[int, Outage], people: Collection[int]) -> None:
        self.changes: list[Change] = []
        self._calls, self._people = calls, people
        self._writes = [call for call in calls if call.state]
        self._answered: set[Call] = set()
        self._holds = Holds()
        self._updates = list(updates(log))
        events: list[tuple[int, Update | Outage]] = [(update.line, update) for update in self._updates]
        for line, event in sorted([*events, *crashes.items()], key=lambda pair: pair[0]):
            if isinstance(event, Outage):
                self._recover(log[line][0], event)
            elif event.by_slurm:
                self._by_slurm(event)
            else:
                self._on_request(event)

    def _by_slurm(self, update: Update) -> None:
        """A hold stays whose it was, whatever Slurm adds to it."""
        before = self._holds.get(update.node)
        if update.holds and (not before or before.reason == SILENT):
            self._set(update.at, update.node, Hold(update.reason, before.since if before else update.at), "Slurm")
        elif not update.holds and before and before.reason == SILENT:
            self._set(update.at, update.node, None, "Slurm")

    def _on_request(self, update: Update) -> None:
        before, call = self._holds.get(update.node), self._call_for(update)
        hold = None
        if update.holds or call.state == "fail":  # Under a reservation, 24.11 logs that state as MAINT.
            # An undrain leaves a node that is also DOWN as it is.
            hold = Hold(update.reason, before.since if before else update.at) if update.reason else before
        if call.run in self._people:
            self._set(update.at, update.node, hold, "admin")
            return
        reads = (last_call(self._calls, call.run, end, call.at) for end in (f"show node {update.node}", "show node"))
        self._set(update.at, update.node, hold, "smedic")
        self.changes[-1] = replace(self.changes[-1], write=Write(call.run, call.state, *reads))

    def _call_for(self, update: Update) -> Call:
        """The latest that fits. Of two writers with the same words, each gets one of the two updates."""
        start = f"update nodename={update.node} "
        begun = (call for call in self._writes if call.at <= update.at + TICK and call.words.startswith(start))
        if not (fitting := [call for call in begun if call.reason == update.reason]):
            raise ValueError(f"the controller logged {update}, which nobody is known to have asked for")
        open_calls = [call for call in fitting if call not in self._answered and call.at > update.at - 60]
        self._answered.add(call := (open_calls or fitting)[-1])
        return call

    def _recover(self, at: float, crash: Outage) -> None:
        """Go by what the new controller has shown. Of a node that was changed before it did, that tells nothing."""
        overtaken = {update.node for update in self._updates if at <= update.at <= crash.at and not update.by_slurm}
        unsaved = {change.node for change in self.changes if change.at > crash.began - UNSAVED}
        for node in sorted({*self._holds, *crash.holds, *unsaved}):
            hold = self._holds.get(node)
            if node in overtaken:
                if node in unsaved:
                    self._set(at, node, hold, "crash")
            elif (shown := self._recovered(at, node, crash.holds.get(node))) != hold:
                self._set(at, node, shown, "crash")

    def _recovered(self, at: float, node: str, reason: str | None) -> Hold | None:
        if reason is None:
            return None
        hold = self._holds.get(node)
        if hold and hold.reason == SILENT and reason.endswith(f" : {SILENT}"):  # 24.11 appends to a resume's reason.
            return hold
        earlier = [change.after for change in self.changes if change.node == node and change.after]
        same = (one for one in reversed(earlier) if reason.split(f" : {SILENT}")[0] == one.reason)
        return next(same, Hold(reason, at))

    def _set(self, at: float, node: str, hold: Hold | None, by: Literal["smedic", "admin", "Slurm", "crash"]) -> None:
        before = self._holds.get(node)
        self._holds = {name: one for name, one in self._holds.items() if name != node}
        if hold:
            self._holds[node] = hold
        self.changes.append(Change(at, node, before, self._holds, by))
