"""All the records of one fault test, side by side on one clock."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from chaos.observer import hardware, jobs, periods, slurm
from chaos.observer.hardware import BOOT, OFF, Condition, Disruption
from chaos.observer.periods import Period
from chaos.observer.records import TICK, SmedicRun, read_calls, read_log, read_outages, restarts
from chaos.observer.slurm import SLURMS_REASONS, Change, Holds


class Evidence:
    def __init__(self, records: Path) -> None:
        self._events = [json.loads(line) for line in (records / "events.jsonl").read_text().splitlines()]
        self.limits = yaml.safe_load((records / "settings.yaml").read_text())["limits"]
        self.partitions: dict[str, list[str]] = self.events("cluster")[0]["partitions"]
        self.runs = {entry["id"]: SmedicRun(**entry) for entry in self.events("run")}
        log, self.calls, self.outages = read_log(records), read_calls(records), read_outages(records)
        crashes = restarts(log, self.outages)
        people = {0, *(run.id for run in self.runs.values() if run.is_a_persons)}
        self.changes = slurm.Replay(log, self.calls, crashes, people).changes
        self.given_up = [update for update in slurm.updates(log) if update.by_slurm and update.holds]
        """Each time that Slurm itself has taken a node out, held already or not."""
        self.reservations = list(periods.reservations(log, self.calls, crashes))
        self.jobs = list(jobs.read(records, log))
        self.nodes = [node for nodes in self.partitions.values() for node in nodes]
        self.conditions = [
            Condition(c["node"], OFF, (c["began"], c["at"]), (c["began"], c["at"])) for c in self.events("cut")
        ]
        self.disruptions: list[Disruption] = []
        for node in self.nodes:
            conditions, disruptions = hardware.read(records, node)
            self.conditions += conditions
            self.disruptions += disruptions
        self.boots = [condition for condition in self.conditions if condition.name == BOOT]
        # While its pings wait for other nodes, Slurm also sets nodes DOWN that answer. They do not get the flag.
        self.silences = [one for one in periods.silences(log) if self.was_away(one.node, one.start, one.start)]
        """In these, Slurm showed the node as NOT_RESPONDING."""
        self.power_commands = [command for node in self.nodes for command in hardware.read_power(records, node)]
        cuts = (one for one in self.power_commands if one.action != "on")
        self.disruptions += [Disruption(one.at, one.node, f"power {one.action}", one.at, one.at) for one in cuts]
        self.mismatches = list(self._differences_from_slurm())

    def events(self, kind: str) -> list[Any]:
        return [{k: v for k, v in entry.items() if k != "kind"} for entry in self._events if entry["kind"] == kind]

    def writes(self) -> Iterator[tuple[Change, SmedicRun]]:
        return ((change, self.runs[change.write.run]) for change in self.changes if change.write)

    def last_run(self, command: str, before: float) -> SmedicRun:
        return [
            run for run in self.runs.values() if run.command.startswith(command) and run.report and run.at < before
        ][-1]

    def holds_at(self, at: float) -> Holds:
        return next((change.holds for change in reversed(self.changes) if change.at <= at), {})

    def between(self, start: float, end: float, node: str | None = None) -> list[Change]:
        return [one for one in self.changes if start - TICK <= one.at <= end and node in (None, one.node)]

    def following(self, change: Change) -> list[Change]:
        """The later changes of the same node."""
        own = [one for one in self.changes if one.node == change.node]
        return own[next(index for index, one in enumerate(own) if one is change) + 1 :]

    def faults(self, node: str) -> list[Condition]:
        return [
            condition for condition in self.conditions if condition.node == node and condition.name not in (OFF, BOOT)
        ]

    def absences(self, node: str) -> list[Condition]:
        return [condition for condition in self.conditions if condition.node == node and condition.name == OFF]

    def was_away(self, node: str, start: float, end: float) -> bool:
        return any(one.touches(start, end) for one in self.absences(node))

    def work_on(self, node: str, start: float, end: float) -> list[Disruption]:
        return [one for one in self.disruptions if one.node == node and start <= one.at <= end]

    def reservation(self, node: str, start: float, end: float) -> Period | None:
        return next((one for one in self.reservations if one.node == node and one.touches(start, end)), None)

    def has_crashed(self, start: float, end: float) -> bool:
        return self._had_outage({"crash"}, start, end)

    def lacked_controller(self, start: float, end: float) -> bool:
        return self._had_outage({"stall", "restart", "crash"}, start, end)

    def lacked_history(self, start: float, end: float) -> bool:
        return self._had_outage({"fill", "delete"}, start, end)

    def _had_outage(self, kinds: set[str], start: float, end: float) -> bool:
        return any(one.kind in kinds and one.began <= end and start <= one.at for one in self.outages)

    def was_raced(self, change: Change) -> bool:
        """Whether someone else changed the node between smedic's last read of it and this write."""
        if not change.write or not change.write.read_node:
            return False
        if any(not other.write for other in self.between(change.write.read_node, change.at, change.node)):
            return True
        # A write that overtook the first look at a new controller has met a hold that nobody knows.
        lost = (other for other in self.between(0, change.at, change.node) if other.by == "crash")
        return any(other.before == other.after and self.following(other)[0] is change for other in lost)

    def _differences_from_slurm(self) -> Iterator[str]:
        """A log whose wording is not understood would show no change, and so no breach."""
        for quiet in self.events("quiet"):
            at, replayed = quiet["at"], self.holds_at(quiet["at"])
            for node in self.nodes:
                shown, hold = quiet["holds"].get(node), replayed.get(node)
                if shown and hold:
                    agree = shown.startswith(SLURMS_REASONS) or shown.startswith("smedic:") == hold.is_smedics
                    # Without accounting, Slurm 24.11 keeps a resumed node's reason, and sets it DOWN under that.
                    earlier = (one.before for one in self.between(0, at, node) if not one.after)
                    is_old = any(one and shown.startswith(one.reason) for one in earlier)
                    agree = agree or (is_old and hold.reason in SLURMS_REASONS)
                else:
                    agree = not shown and not hold
                if not agree:
                    yield f"at {at} sinfo showed {shown!r} for {node}, but the controller's log gives {hold}"
                if (f"smedic-{node}" in quiet["reservations"]) != bool(self.reservation(node, at, at)):
                    yield f"at {at} scontrol and the controller's log differ on the reservation of {node}"
