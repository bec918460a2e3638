"""A long history is read in parts, and its files shrink after pruning."""

import contextlib
import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from made_up import DAY, NOW
from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.history.clerk import Clerk
from smedic.model.records import Changes, Event, EventKind, Evidence
from smedic.report import events
from smedic.report.screen import print_parts
from smedic.util.packed import BATCH

OLD = [Event(NOW - 100 * DAY + n, "gpu01", EventKind.NOTE, f"{n} {'old ' * 100}") for n in range(3 * BATCH)]
NEW = [Event(NOW, "gpu02", EventKind.NOTE, f"{n} {'new ' * 100}") for n in range(BATCH + 1)]
KILLED_WHILE_IT_WRITES = """
import pathlib, resource, signal, sys
from smedic.history import database

signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
database.shrink(pathlib.Path(sys.argv[1]))
"""


def size(folder, name="history.db"):
    return (folder / name).stat().st_size


@pytest.fixture
def pruned(fake):
    """Most of the file is free, as a version that never shrank it would have left it."""
    database.commit(fake.folder, Changes(events=[*OLD, *NEW], forget_before=NOW - DAY))
    return fake.folder


def test_both_files_and_the_public_copy_shrink_after_pruning(fake):
    evidence = [Evidence("gpu01", "nvidia-smi", ("ecc",), 0, os.urandom(10**6), at) for at in (OLD[0].at, NOW)]
    Clerk(fake.folder).commit(Changes(events=[*OLD, *NEW], evidence=evidence))
    database.publish(fake.folder)
    names = ("history.db", "evidence.db", "public/history.db")
    before = {name: size(fake.folder, name) for name in names}
    fake.sweep()
    assert [name for name in names if size(fake.folder, name) > 0.6 * before[name]] == []
    assert (database.events(fake.folder), database.evidence(fake.folder, "gpu01")) == (NEW, evidence[1:])
    assert (fake.folder / "history.db").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("age", "is_one_of_many", "events"), [(0, True, 1), (0, False, 2), (10**6, True, 2)])
def test_only_a_runner_leaves_a_large_and_fresh_public_copy_alone(fake, monkeypatch, age, is_one_of_many, events):
    monkeypatch.setattr(database, "PUBLISHED_A_SECOND", 1)
    for event in NEW[:2]:
        with Transaction.open(fake.context, is_one_of_many=is_one_of_many) as transaction:
            transaction.note(event)
        os.utime(fake.folder / "public/history.db", (0, time.time() - age))
    assert len(database.events(fake.folder / "public")) == events


def test_a_file_with_little_free_room_is_not_rewritten(fake):
    database.commit(fake.folder, Changes(events=[*OLD, *NEW], forget_before=OLD[800].at))
    before = (fake.folder / "history.db").read_bytes()
    database.shrink(fake.folder)
    assert (fake.folder / "history.db").read_bytes() == before


@contextlib.contextmanager
def a_reader(folder, monkeypatch):
    with contextlib.closing(sqlite3.connect(folder / "history.db")) as db:
        db.execute("BEGIN")
        db.execute("SELECT count(*) FROM events").fetchone()
        yield


@contextlib.contextmanager
def a_disk_that_is_nearly_full(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=size(folder) // 4))
        yield


@contextlib.contextmanager
def a_disk_that_fills_up(folder, monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("trouble", [a_reader, a_disk_that_is_nearly_full, a_disk_that_fills_up])
def test_shrinking_is_left_to_a_later_sweep(fake, pruned, monkeypatch, trouble):
    before = size(pruned)
    with trouble(pruned, monkeypatch):
        database.shrink(pruned)
    assert size(pruned) == before
    fake.sweep()
    assert (size(pruned) < before / 2, database.events(pruned), fake.report.this_host) == (True, NEW, ())


def test_a_kill_while_the_file_shrinks_loses_nothing(fake, pruned):
    before = size(pruned)
    killed = subprocess.run([sys.executable, "-B", "-c", KILLED_WHILE_IT_WRITES, pruned], check=False)
    assert (killed.returncode, (pruned / "history.db-journal").exists()) == (-signal.SIGXFSZ, True)
    database.verify(pruned)
    fake.sweep()
    assert (size(pruned) < before / 2, database.events(pruned)) == (True, NEW)


def test_a_slow_reader_keeps_no_writer_waiting_and_sees_one_state(pruned, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    found = database.each_event(pruned)
    first = next(found)
    database.commit(pruned, Changes(forget_before=NOW + 1))
    assert [first, *found] == NEW


@pytest.mark.parametrize("number", [0, 1, BATCH, BATCH + 1])
def test_json_in_parts_is_the_same_as_in_one_piece(capsys, number):
    print_parts(events.json_parts(iter(NEW[:number])))
    whole = {"schema": 1, "events": [events.event_keys(event) for event in NEW[:number]]}
    assert capsys.readouterr().out == f"{json.dumps(whole)}\n"


def test_the_last_row_of_a_long_history_widens_the_columns_of_the_first(capsys):
    events.show(iter([*NEW, replace(NEW[0], node="a-longer-name", who="alice", text="0 last")]), [])
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines), lines[0].index("0 new")) == (len(NEW) + 1, lines[-1].index("0 last"))
