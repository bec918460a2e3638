"""What smedic left behind at commit c1c3851, in stored format 1: its holds in Slurm, its history and its repairs.

It is written with none of today's code. `playbooks-1` has that commit's playbooks, since a repair keeps their text.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, NamedTuple
from unittest.mock import patch

from sim.head import Head
from sim.machine import SimMachine
from smedic.history import clerk, database, documents, format_2

Document = dict[str, Any]

SCHEMA = """
    CREATE TABLE nodes (name TEXT PRIMARY KEY, touched REAL, record TEXT);
    CREATE TABLE marks (id INTEGER PRIMARY KEY, marks TEXT);
    CREATE TABLE intents (id TEXT PRIMARY KEY, intent TEXT);
    CREATE TABLE outbox (id TEXT PRIMARY KEY, message TEXT);
    CREATE TABLE outages (node TEXT, began REAL, ended REAL, gpus INTEGER);
    CREATE TABLE events (
        at REAL, node TEXT, kind TEXT, text TEXT, who TEXT, "check" TEXT, code TEXT, gpu INTEGER, serial TEXT
    );
    CREATE INDEX events_by_time ON events (at);
    PRAGMA user_version = 1
"""
CHECKS = ("gpu", "ecc", "fabric", "clock")


class Cause(NamedTuple):
    label: str
    remedy: str
    message: str
    playbook: str


CAUSES = {
    "ecc-dbe": Cause("ecc/uncorrectable", "reset", "GPU 1 has 1 double-bit error", "gpu-reset"),
    "remap-pending": Cause("ecc/remap-pending", "reset", "GPU 1 needs a reset to remap a bad memory row", "gpu-reset"),
    "remap-failed": Cause("ecc/remap-failed", "replace", "GPU 1 could not remap a bad memory row", "replace"),
    "gpu-lost": Cause("gpu/lost", "reboot", "GPU 1 at 0000:2A:00.0 does not answer (Unknown Error)", "reboot"),
    "fm-down": Cause("fabric/not-running", "fix", "Fabric Manager is not running", "fabric-manager"),
    "fm-never-started": Cause("fabric/not-running", "fix", "Fabric Manager is not running", "fabric-manager"),
    "clock-adrift": Cause("clock/offset", "fix", "40 s ahead of its time source", "clock"),
    "bad-cells": Cause("diag/faulty-memory", "replace", "level 2: GPU 1 failed memory: A memory mismatch", "replace"),
}
VALUES = {
    "gpu-reset": {"level": "2", "requeue": "false"},
    "reboot": {"level": "2", "requeue": "false", "boot_time": "1800"},
}
ESCALATIONS = {"gpu-reset": ("reboot", "replace"), "reboot": ("replace",)}
WAITS = {"gpu-reset": 2, "reboot": 2, "fabric-manager": 1, "clock": 1}
ACTS = {"gpu-reset": 5, "reboot": 4, "fabric-manager": 2, "clock": 2}
"""The numbers of the step that waits for jobs, and of the one that mends."""
STAGES = ("held", "held", "waits", "prepares", "acts", "for a person", "unrecorded", "withheld", "an admin's")


@dataclass
class OldFolder:
    head: Head
    random: Random
    rows: dict[str, list[tuple[object, ...]]] = field(default_factory=dict)
    ledger: Document = field(default_factory=lambda: {"runs": {}, "repairs": {}, "tries": [], "version": 1})

    def add_node(self, machine: SimMachine, fault: str = "", stage: str = "") -> None:
        """With the fault on the node, and the hold in Slurm."""
        name, now, gpus = machine.name, self.head.timeline.wall, machine.controller.conf.gpus
        findings = {check: _finding(Cause(f"{check}/ok", "", "nothing wrong", "")) for check in CHECKS}
        cards = [
            {"index": n, "bus_id": f"0000:{0x1A + 0x10 * n:02X}:00.0", "model": "NVIDIA H100 80GB HBM3"}
            | {"serial": f"{name}-{n}-0", "uuid": f"GPU-{name}-{n}-0", "gone": False}
            for n in range(gpus)
        ]
        record: Document = {"name": name, "seen": now - 1, "recorded": now, "counted": now, "cards": cards}
        record |= {"held": None, "action": _action("none", "nothing fails")}
        if fault:
            machine.add(fault)
            findings[CAUSES[fault].label.partition("/")[0]] = finding = _finding(CAUSES[fault])
            record |= self._trouble(machine, CAUSES[fault], finding, stage)
            if record["held"]:
                record["held"] |= {"since": now, "stamp": now, "gpus": gpus, "gravest": finding, "cards": cards}
            self.head.trace.add("inherited", name, fault=fault, check=finding["check"], stage=stage)
        record["standing"] = [{"finding": one, "since": now - 1, "sweeps": 1} for one in findings.values()]
        self._add("nodes", name, None if record["held"] else now, json.dumps(record))

    def _trouble(self, machine: SimMachine, cause: Cause, finding: Document, stage: str) -> Document:
        name, now, controller = machine.name, self.head.timeline.wall, machine.controller
        about = finding["check"], finding["code"], finding["gpu"], None
        reason = f"smedic: {cause.label} ({cause.remedy}): {cause.message}"
        drain = now, name, "drain", reason, "smedic", *about
        self._add("events", now, name, "fail", cause.message, None, *about)
        if stage == "withheld":
            return {"action": _action("none", "too many drains in the last hour") | {"withheld": "limit"}}
        if stage == "an admin's":
            controller.update(name, "drain", "bob: ticket 1", "admin")
            return {"held": {"description": 'drained by root, "bob: ticket 1"'}}
        action = _action("drain", f"{cause.label} fails") | {"reason": reason}
        if stage == "unrecorded":  # It was killed just after its write.
            controller.update(name, "drain", reason, "format 1")
            event = dict(
                zip(("at", "node", "kind", "text", "who", "check", "code", "gpu", "serial"), drain, strict=True)
            )
            self._add("intents", id := self._id(), json.dumps({"event": event, "action": action, "id": id}))
            return {}
        self._add("events", *drain)
        if stage == "for a person":
            self._repair(machine, cause, stage="needs-a-person", giving_up="it did not help", note="it did not help")
            reason += "; needs a person: it did not help"
        elif stage != "held" and cause.playbook in ACTS:
            reason = reason.replace("): ", f") {self._open_repair(machine, cause, stage)}: ", 1)
        controller.update(name, "drain", reason, "format 1")
        held = {"description": f"held by smedic for {cause.label}", "for_repair": cause.remedy != "fix"}
        return {"held": held, "action": action | {"applied": True}, "told": {"paged": [cause.label]}}

    def _open_repair(self, machine: SimMachine, cause: Cause, stage: str) -> str:
        """Returns its lease."""
        until = self.head.timeline.wall
        if stage == "waits":
            self.head.cluster.start_job([machine.name], self.random.uniform(20, 900))
            id = self._repair(machine, cause, stage="waiting", holds=True, step=WAITS[cause.playbook], phase="wait")
        else:
            order = {"phase": "act", "errand": self._id(), "boot": machine.boot_id, "counted": True, "touched": True}
            where = order if stage == "acts" else {"phase": "prepare"}
            id = self._repair(machine, cause, stage="running", holds=True, step=ACTS[cause.playbook], **where)
            until += 600
        return f"[{cause.playbook} by smedic until {time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(until))}Z, {id}]"

    def _repair(self, machine: SimMachine, cause: Cause, **progress: object) -> str:
        now, run, id = self.head.timeline.wall, self._id(), self._id()
        names = cause.playbook, *ESCALATIONS.get(cause.playbook, ())
        sources = {name: (Path(__file__).parent / f"playbooks-1/{name}.yaml").read_text() for name in names}
        values = {name: VALUES.get(name, {}) for name in names}
        terms = {"playbook": cause.playbook, "who": "smedic", "batch": 4, "id": run}
        self.ledger["runs"][run] = terms | {"sources": sources, "values": values}
        repair = {"node": machine.name, "run": run, "playbook": cause.playbook, "id": id, "driver": self._id() * 2}
        repair |= {"hold": f"held by smedic for {cause.label}", "note": ""}
        self.ledger["repairs"][machine.name] = repair | dict.fromkeys(["began", "changed", "since"], now) | progress
        return id

    def write(self) -> None:
        folder, now = self.head.folder, self.head.timeline.wall
        self._add("marks", 1, json.dumps({"began": now - 86400, "swept": now, "sweep_seconds": 1.0, "digested": now}))
        folder.mkdir()
        with closing(sqlite3.connect(folder / "history.db")) as db, db:
            db.executescript(SCHEMA)
            for table, rows in self.rows.items():
                db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        (folder / "repairs.json").write_text(json.dumps(self.ledger))
        for path in folder.iterdir():
            path.chmod(0o644)

    def _add(self, table: str, *row: object) -> None:
        self.rows.setdefault(table, []).append(row)

    def _id(self) -> str:
        return self.random.randbytes(4)[::-1].hex()  # smedic draws its own from the same seed.


def _finding(cause: Cause) -> Document:
    check, _, code = cause.label.partition("/")
    finding: Document = {"status": "fail" if cause.remedy else "pass", "code": code, "message": cause.message}
    finding |= {"gpu": 1 if "GPU 1 " in cause.message else None, "remedy": cause.remedy or None, "check": check}
    return finding | {"hangs_jobs": code in ("uncorrectable", "lost")}


def _action(kind: str, why: str) -> Document:
    return {"kind": kind, "why": why, "reason": None, "applied": False, "withheld": None, "waits_for": None}


def inherit(head: Head, random: Random, troubles: dict[str, tuple[str, str]]) -> None:
    """`troubles` has a fault of `CAUSES` and one of the `STAGES` for some nodes."""
    folder = OldFolder(head, random)
    for name, machine in head.cluster.machines.items():
        folder.add_node(machine, *troubles.get(name, ()))
    folder.write()
    head.timeline.advance(30)


@contextmanager
def in_steps(head: Head) -> Iterator[None]:
    """Make each step of the upgrade a write, of the kind `upgrade`. A kill then leaves the draft behind."""
    whole, draft = clerk.Clerk.upgrade, head.folder / ".upgrade"
    steps = (documents, "replace_file"), (database, "_insert"), (format_2, "fill_fields"), (database, "publish")

    def as_a_write(step: Callable[..., None]) -> Callable[..., None]:
        def write(*arguments: object) -> None:
            try:
                head.wire.write("upgrade", "", lambda: step(*arguments))
            finally:
                if (process := head.timeline.current) and process.is_killed and draft.exists():
                    left = draft.read_bytes()
                    process.at_exit.append(lambda: draft.write_bytes(left))

        return write

    def upgrade(own: clerk.Clerk) -> None:
        with ExitStack() as stack:
            for owner, name in steps:
                stack.enter_context(patch.object(owner, name, as_a_write(getattr(owner, name))))
            whole(own)

    with patch.object(clerk.Clerk, "upgrade", upgrade):
        yield
