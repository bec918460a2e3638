"""Every change of a hold, in the order in which the controller made it, and who asked for it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

_UPDATE = re.compile(r"update_node: node (\S+) (reason|state) set to:? (.*)")
_BY_SLURM = re.compile(r"Node (\S+) unexpectedly rebooted|drain_nodes: node (\S+) state set to DRAIN")
_CAUSE = re.compile(r"smedic: (\S+) \((\w+)\)")
TICK = 0.001
"""The log cuts its times off at this."""


@dataclass(frozen=True)
class Hold:
    reason: str
    since: float
    """When the node left service."""

    @property
    def is_smedics(self) -> bool:
        return self.reason.startswith("smedic:")

    @property
    def cause(self) -> str | None:
        return found[1] if (found := _CAUSE.match(self.reason)) else None

    @property
    def is_for_a_fix(self) -> bool:
        return bool((found := _CAUSE.match(self.reason)) and found[2] == "fix")


Holds = dict[str, Hold]
Log = list[tuple[float, str]]


@dataclass(frozen=True)
class Call:
    """One start of scontrol by smedic."""

    at: float
    run: int
    words: str


@dataclass(frozen=True)
class Write:
    run: int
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
    write: Write | None
    """None where an admin or Slurm itself has made the change."""

    @property
    def after(self) -> Hold | None:
        return self.holds.get(self.node)


def read_calls(records: Path) -> list[Call]:
    rows = (line.split(" ", 2) for line in (records / "calls.log").read_text().splitlines())
    return sorted((Call(float(at), int(run), words) for at, run, words in rows), key=lambda call: call.at)


def read_log(records: Path) -> Log:
    lines = re.findall(r"^\[(\S+)\] (.*)", (records / "controller.log").read_text(), re.MULTILINE)
    return [(datetime.fromisoformat(stamp).replace(tzinfo=UTC).timestamp(), text) for stamp, text in lines]


def last_call(calls: Sequence[Call], run: int, ending: str, before: float) -> float:
    """When it began, or zero."""
    return max((c.at for c in calls if c.run == run and c.at < before and c.words.endswith(ending)), default=0)


def changes(log: Log, calls: Sequence[Call]) -> list[Change]:
    found, holds = [], Holds()
    for at, node, reason, is_smedics in _updates(log):
        before = holds.get(node)
        if reason == "slurm" and before:
            continue
        holds = {name: hold for name, hold in holds.items() if name != node}
        if reason:
            holds[node] = Hold(reason, before.since if before else at)
        found.append(Change(at, node, before, holds, _write(calls, at, node, reason) if is_smedics else None))
    return found


def _updates(log: Log) -> Iterator[tuple[float, str, str | None, bool]]:
    """When, which node, its new reason or None for a resume, and whether smedic asked for it."""
    reasons: dict[str, str] = {}
    for (_, previous), (at, text) in pairwise(log):
        if (update := _UPDATE.match(text)) and update[2] == "reason":
            reasons[update[1]] = update[3]
        elif update:
            reason = reasons.pop(update[1], "")
            holds = update[3].startswith(("DRAIN", "FAIL", "DOWN"))
            yield at, update[1], reason if holds else None, not reason.startswith("admin")
        elif refused := re.match(r"_slurm_rpc_update_node for (\S+): Invalid node state", text):
            reason = reasons.pop(refused[1], "")
            # Just after a restart a node's state is UNKNOWN. Slurm lifts its drain, and then refuses that state.
            if previous == "Invalid node state specified 0":
                yield at, refused[1], None, not reason.startswith("admin")
        elif own := _BY_SLURM.search(text):
            yield at, own[1] or own[2], "slurm", False


def _write(calls: Sequence[Call], at: float, node: str, reason: str | None) -> Write:
    start, wish = f"update nodename={node} ", reason or "state=resume"
    for call in reversed(calls):
        if call.at <= at + TICK and call.words.startswith(start) and wish in call.words:
            reads = (last_call(calls, call.run, ending, call.at) for ending in (f"show node {node}", "show node"))
            return Write(call.run, *reads)
    raise ValueError(f"at {at} the controller logged `{wish}` for {node}, which nobody is known to have asked for")
