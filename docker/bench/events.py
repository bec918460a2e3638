"""Measures `history`, `lemons`, an upgrade and pruning on a million made-up events. It needs no test bed.

With a folder and a number of events as its arguments it leaves them there, and prints how to run smedic on them.
"""

import os
import random
import shutil
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from multiprocessing import Process
from pathlib import Path

from bench import busy_slurm, history
from bench.report import command_line
from bench.timing import measure
from smedic.history import database
from smedic.history.clerk import Clerk
from smedic.model.records import Changes, Event, EventKind, NewState
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.packed import batches

NODES, EVENTS, DAYS, DAY = 1000, 1_000_000, 89, 86400
_TO_FORMAT_1 = """
    DROP TABLE cases;
    CREATE TABLE outages (node TEXT, began REAL, ended REAL, gpus INTEGER);
    INSERT INTO outages SELECT node, at, at + 1, 8 FROM events WHERE kind = 'drain';
    ALTER TABLE events RENAME TO newer;
    CREATE TABLE events AS SELECT at, node, kind, text, who, "check", code, gpu, serial FROM newer;
    DROP TABLE newer;
    CREATE INDEX events_by_time ON events (at);
    PRAGMA user_version = 1
"""


def _events(number: int, now: float) -> Iterator[Event]:
    """Of ten events, three are Xids, five are findings, and two are a drain and its end. No two make one row."""
    dice, names = random.Random(1), busy_slurm.names(NODES)
    for n in range(number):
        if n % 10 == 0:
            node, gpu = dice.choice(names), dice.randrange(8)
        at, reason = now - DAYS * DAY * (1 - n / number), f"smedic: xid/79 (reboot): GPU {gpu} is off the bus, line {n}"
        event = Event(at, node, EventKind.LOG_FAULT, f"GPU {gpu} logged {n}", None, "xid", "79", gpu, f"{node}{gpu}")
        if n % 10 == 3:
            event = replace(event, kind=EventKind.DRAIN, text=reason, who="smedic", state=NewState.DRAIN, reason=reason)
        elif n % 10 == 4:
            event = replace(event, kind=EventKind.RESUME, who="alice", state=NewState.RESUME)
        elif n % 10 > 4:
            event = replace(event, kind=EventKind.WARN if n % 2 else EventKind.CLEARED, check="thermal", code="hot")
        yield event


def install(folder: Path, number: int) -> None:
    busy_slurm.install(folder, NODES)
    for name in ("queue", "running"):
        (folder / name).write_text("")
    state, now = folder / "state", time.time()
    os.environ["SMEDIC_STATE_DIR"] = str(state)
    history.sweep(Cluster({name: Node(name, gpus=8) for name in busy_slurm.names(NODES)}), now, 300)
    records = database.load(state).records
    for name, record in records.items():
        records[name] = replace(record, cards=tuple(replace(one, serial=f"{name}{one.index}") for one in record.cards))
    database.commit(state, Changes(records=records))
    for batch in batches(_events(number, now)):
        database.commit(state, Changes(events=batch))


def _row(name: str, command: str, did_its_work: Callable[[str], bool]) -> None:
    cost = measure(command, did_its_work)
    print(f"| {name} | {cost.cpu:.1f} s | {cost.megabytes:.0f} MB |", flush=True)


def _prune(state: Path, days: int) -> None:
    before, began = (state / database.HISTORY).stat().st_size, time.process_time()
    Clerk(state).commit(Changes(forget_before=time.time() - days * DAY))
    sizes = f"from {before / 1e6:.0f} MB to {(state / database.HISTORY).stat().st_size / 1e6:.0f} MB"
    print(f"Pruning to {days} days takes the file {sizes}, in {time.process_time() - began:.3f} s of CPU.")


def main(folder: Path) -> None:
    # A command's peak memory starts from that of the process which starts it, so this one stays small.
    builder = Process(target=install, args=(folder, EVENTS))
    builder.start()
    builder.join()
    smedic, state, old = command_line(folder), folder / "state", folder / "format-1"
    print(f"| {EVENTS:,} events | CPU time | Peak memory, at most 300 MB |\n|---|--:|--:|")
    _row("`history`, which shows 7 days", f"{smedic} history | wc -l", lambda text: int(text) > EVENTS / 13)
    _row("`history --since 90d`", f"{smedic} history --since 90d | wc -l", lambda text: int(text) == EVENTS)
    _row("`history --json`", f"{smedic} history --json | tr -cd '{{' | wc -c", lambda text: int(text) == EVENTS + 1)
    _row("`lemons --since 90d`", f"{smedic} lemons --since 90d --all", lambda text: text.count("score ") >= NODES)

    shutil.copytree(state, old)
    with closing(sqlite3.connect(old / database.HISTORY)) as db:
        db.executescript(_TO_FORMAT_1)
    upgrade = f"echo 'upgrade []' | {sys.executable} -m smedic.history.clerk {old}"
    _row("The upgrade from format 1", upgrade, lambda text: text == "[null]\n")
    print()
    for days in (30, 30):
        _prune(state, days)


if __name__ == "__main__":
    if sys.argv[1:]:
        install(Path(sys.argv[1]).absolute(), int(sys.argv[2]))
        print(command_line(Path(sys.argv[1]).absolute()))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
