"""All the records of one fault test, side by side on one clock."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from ClusterShell.NodeSet import NodeSet

from chaos.observer import hardware, slurm
from chaos.observer.hardware import OFF, Disruption, Spell
from chaos.observer.slurm import TICK, Change, Holds, Log


@dataclass(frozen=True)
class Run:
    id: int
    command: str
    began: float
    at: float
    """When it ended."""
    code: int
    report: Any
    log: str


@dataclass(frozen=True)
class Job:
    id: str
    nodes: NodeSet
    allocated: float
    start: float
    end: float | None


class Evidence:
    def __init__(self, records: Path) -> None:
        self._diary = [json.loads(line) for line in (records / "diary.jsonl").read_text().splitlines()]
        self.limits = yaml.safe_load((records / "settings.yaml").read_text())["limits"]
        self.partitions: dict[str, list[str]] = self.noted("site")[0]["partitions"]
        self.runs = {entry["id"]: Run(**entry) for entry in self.noted("run")}
        log, self.calls = slurm.read_log(records), slurm.read_calls(records)
        self.changes = slurm.changes(log, self.calls)
        self.jobs = list(_jobs(records, log))
        self.nodes = [node for nodes in self.partitions.values() for node in nodes]
        self.spells = [Spell(c["node"], OFF, (c["began"], c["at"]), (c["began"], c["at"])) for c in self.noted("cut")]
        self.disruptions: list[Disruption] = []
        for node in self.nodes:
            spells, disruptions = hardware.read(records, node)
            self.spells += spells
            self.disruptions += disruptions
        self._check_against_sinfo()

    def noted(self, kind: str) -> list[Any]:
        return [{k: v for k, v in entry.items() if k != "kind"} for entry in self._diary if entry["kind"] == kind]

    def writes(self) -> Iterator[tuple[Change, Run]]:
        return ((change, self.runs[change.write.run]) for change in self.changes if change.write)

    def holds_at(self, at: float) -> Holds:
        return next((change.holds for change in reversed(self.changes) if change.at <= at), {})

    def between(self, start: float, end: float, node: str | None = None) -> list[Change]:
        return [one for one in self.changes if start - TICK <= one.at <= end and node in (None, one.node)]

    def faults(self, node: str) -> list[Spell]:
        return [spell for spell in self.spells if spell.node == node and spell.name != OFF]

    def was_away(self, node: str, start: float, end: float) -> bool:
        return any(one.node == node and one.name == OFF and one.touches(start, end) for one in self.spells)

    def was_raced(self, change: Change) -> bool:
        """Whether someone else changed the node between smedic's last read of it and this write."""
        if not change.write or not change.write.read_node:
            return False
        return any(not other.write for other in self.between(change.write.read_node, change.at, change.node))

    def _check_against_sinfo(self) -> None:
        """A log whose wording is not understood would show no change, and so no breach."""
        for calm in self.noted("calm"):
            shown = {node: reason.startswith("smedic:") for node, reason in calm["holds"].items()}
            replayed = {node: hold.is_smedics for node, hold in self.holds_at(calm["at"]).items()}
            if shown != replayed:
                raise ValueError(f"at {calm['at']} sinfo showed {shown}, but the controller's log gives {replayed}")


def _jobs(records: Path, log: Log) -> Iterator[Job]:
    """A job that was requeued starts twice, and its first run has no end."""
    rows = [line.split() for line in (records / "jobs.log").read_text().splitlines()]
    grants = [(at, found[1]) for at, text in log if (found := re.search(r"(?:Allocate|Started) JobId=(\d+)", text))]
    for index, (at, word, id, nodes) in enumerate(rows):
        if word == "start":
            later, what, *_ = next((row for row in rows[index + 1 :] if row[2] == id), (math.inf, None))
            allocated = max(when for when, granted in grants if granted == id and when <= float(at))
            yield Job(id, NodeSet(nodes), allocated, float(at), float(later) if what == "end" else None)
