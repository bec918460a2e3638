"""All that has happened in a simulation, as plain data. It is the observer's only input."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from sim.timeline import START, Timeline


class Entry(NamedTuple):
    at: float
    kind: str
    node: str
    who: str
    """A run of smedic, such as `sweep#12`, or else `admin`, `slurm`, `crash` or nothing."""
    facts: dict[str, Any]

    def __str__(self) -> str:
        facts = " ".join(f"{key}={value!r}" for key, value in self.facts.items())
        return " ".join(filter(None, [f"{self.at - START:10.2f}", self.kind, self.node, self.who, facts]))


class Trace:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.entries = timeline, list[Entry]()

    def add(self, kind: str, node: str = "", who: str = "", /, **facts: Any) -> None:
        current = self.timeline.current
        self.entries.append(Entry(self.timeline.now, kind, node, who or (current.name if current else ""), facts))


def digest(entries: Sequence[Entry]) -> str:
    return hashlib.sha256("\n".join(map(str, entries)).encode()).hexdigest()[:16]
