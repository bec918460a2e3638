"""Every change of a hold, in the order in which the controller made it, and who asked for it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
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


def changes(records: Path) -> list[Change]:
    rows = (line.split(" ", 2) for line in (records / "calls.log").read_text().splitlines())
    calls = sorted((Call(float(at), int(run), words) for at, run, words in rows), key=lambda call: call.at)
    found, holds = [], Holds()
    for at, node, reason, is_smedics in _updates((records / "controller.log").read_text()):
        before = holds.get(node)
        if reason == "slurm" and before:
            continue
        holds = {name: hold for name, hold in holds.items() if name != node}
        if reason:
            holds[node] = Hold(reason, before.since if before else at)
        found.append(Change(at, node, before, holds, _write(calls, at, node, reason) if is_smedics else None))
    return found


def _updates(log: str) -> Iterator[tuple[float, str, str | None, bool]]:
    """When, which node, its new reason or None for a resume, and whether smedic asked for it."""
    reasons: dict[str, str] = {}
    for stamp, text in re.findall(r"^\[(\S+)\] (.*)", log, re.MULTILINE):
        at = datetime.fromisoformat(stamp).replace(tzinfo=UTC).timestamp()
        if (update := _UPDATE.match(text)) and update[2] == "reason":
            reasons[update[1]] = update[3]
        elif update:
            reason = reasons.pop(update[1], "")
            holds = update[3].startswith(("DRAIN", "FAIL", "DOWN"))
            yield at, update[1], reason if holds else None, not reason.startswith("admin")
        elif refused := re.match(r"Invalid node state transition requested for node (\S+)", text):
            reasons.pop(refused[1], None)
        elif own := _BY_SLURM.search(text):
            yield at, own[1] or own[2], "slurm", False


def _write(calls: Sequence[Call], at: float, node: str, reason: str | None) -> Write:
    earlier = calls[: bisect_right(calls, at + TICK, key=lambda call: call.at)][::-1]
    wish = reason or "state=resume"
    update = next(call for call in earlier if call.words.startswith(f"update nodename={node} ") and wish in call.words)

    def last(ending: str) -> float:
        own = (call for call in earlier if call.run == update.run and call.at < update.at)
        return next((call.at for call in own if call.words.endswith(ending)), 0)

    return Write(update.run, last(f"show node {node}"), last("show node"))
