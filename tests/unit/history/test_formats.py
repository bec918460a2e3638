"""What a release has stored opens, whole, in every later one. The files in the format folders never change."""

import contextlib
import json
import shutil
import sqlite3
from dataclasses import astuple, replace
from pathlib import Path
from random import Random

import pytest
from pydantic import TypeAdapter

from smedic.history import database
from smedic.history.store import Store
from smedic.model.findings import Finding
from smedic.model.records import EventKind


@pytest.fixture
def format_1(fake):
    stored = Path(__file__).parent / "format-1"
    shutil.copy(stored / "controls.json", fake.folder)
    for name in ("history", "evidence"):
        with contextlib.closing(sqlite3.connect(fake.folder / f"{name}.db")) as db:
            db.executescript((stored / f"{name}.sql").read_text())
    return fake.folder


def holds_all_of(new, old):
    """Keys may have been added."""
    if isinstance(old, dict):
        return all(key in new and holds_all_of(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds_all_of, new, old)) if isinstance(old, list) else new == old


def as_stored(value):
    """With a record's case as the pieces that format 1 had in its place."""
    document = TypeAdapter(type(value)).dump_python(value, mode="json")
    if "standing" in document:
        case = document["case"] if value.held_since else None
        held = case and {"description": case["hold"], "since": value.held_since, "stamp": case["stamp"]}
        most_severe = case and value.held_for and TypeAdapter(Finding).dump_python(value.held_for, mode="json")
        document["held"] = held and held | {"gpus": case["gpus"], "gravest": most_severe}
        document["streak"] = case and case["streak"]
    return document


@pytest.mark.parametrize("upgraded", [False, True])
def test_format_1_is_read_with_no_field_lost(format_1, upgraded):
    with contextlib.closing(sqlite3.connect(format_1 / "history.db")) as db:
        stored = {
            table: [json.loads(row[-1]) for row in db.execute(f"SELECT * FROM {table}")]
            for table in ("nodes", "intents", "outbox", "marks")
        }
        events = db.execute("SELECT * FROM events ORDER BY at, rowid").fetchall()
    stored["controls"] = [json.loads((format_1 / "controls.json").read_text())]
    if upgraded:
        Store().clerk.upgrade()

    memory = database.load(format_1)
    read = [memory.records.values(), memory.intents, memory.outbox, [memory.timestamps], [Store().controls()]]
    for values, documents in zip(read, stored.values(), strict=True):
        assert documents
        assert holds_all_of([as_stored(value) for value in values], documents)
    assert [astuple(replace(e, text=e.private or e.text))[:9] for e in database.events(format_1)] == events


def test_the_upgrade_keeps_every_event_whatever_its_time_kind_and_words(format_1):
    random = Random(1)
    words = ["smedic: a/b (fix): x; needs a person: y", "after reboot; z", "reboot: y", "held: for a person", "", "é\n"]
    people = ["smedic", "alice"]
    times = [1_700_000_000 + fraction for fraction in (0, 0.5, 0.9999996, 1)]
    with contextlib.closing(sqlite3.connect(format_1 / "history.db")) as db, db:
        for _ in range(2000):
            row = (
                random.choice(times),
                random.choice([*EventKind]),
                random.choice(words),
                random.choice(people),
            )
            db.execute("INSERT INTO events (node, at, kind, text, who) VALUES ('gpu01', ?, ?, ?, ?)", row)
        events = db.execute("SELECT * FROM events ORDER BY at, rowid").fetchall()
    Store().clerk.upgrade()
    kept = (replace(e, text=e.text if e.private is None else e.private) for e in database.events(format_1))
    assert [astuple(event)[:9] for event in kept] == events


def test_a_user_who_has_format_1_open_and_locked_does_not_hold_up_the_upgrade(format_1, fake):
    with contextlib.closing(sqlite3.connect(format_1 / "history.db")) as db:
        db.execute("BEGIN")
        db.execute("SELECT * FROM nodes").fetchone()
        fake.now += 3600
        fake.sweep()
    assert (fake.report.this_host, (format_1 / "history.db").stat().st_mode & 0o777) == ((), 0o600)


@pytest.mark.parametrize(
    ("kind", "who", "text"),
    [
        ("playbook", "alice", "fetch: run curl: fetching TOKEN"),
        ("playbook", "alice", "fetch: failed: run curl failed: 403 for TOKEN"),
        ("playbook", "alice", "held: for a person: fetch: run curl failed: TOKEN"),
        ("playbook", "alice", "resumed: after fetch; TOKEN"),
        ("resume", "smedic", "after fetch; TOKEN"),
        ("drain", "smedic", "smedic: gpu/lost (reboot): it broke; needs a person: TOKEN; gpu/lost is graver"),
        ("unconfirmed", "smedic", "playbook (held: for a person: TOKEN): smedic was interrupted"),
        ("withheld", "alice", 'no playbook: Slurm accepted it, but the node is now IDLE, "needs a person: TOKEN"'),
        ("requeue", "alice", "job 812 of TOKEN"),
    ],
)
def test_what_format_1_let_everyone_read_is_for_admins(format_1, kind, who, text):
    with contextlib.closing(sqlite3.connect(format_1 / "history.db")) as db, db:
        db.execute("INSERT INTO events (at, node, kind, text, who) VALUES (1, 'gpu09', ?, ?, ?)", (kind, text, who))
    Store().clerk.upgrade()
    assert [event.private for event in database.events(format_1, nodes=["gpu09"])] == [text]
    assert b"TOKEN" not in (format_1 / "public/history.db").read_bytes()


def test_format_1_has_its_events_outages_and_evidence(format_1, fake):
    assert fake.events("gpu02")[:4] == [
        "fail clock/skew",
        "drain clock/skew smedic",
        "cleared clock/skew",
        "resume clock/skew smedic",
    ]
    assert database.events(format_1, nodes=["gpu01"])[0].serial == "1650000000002"
    assert [(case.node, case.back - case.drained, case.cause.label) for case in database.closed_cases(format_1, 0)] == [
        ("gpu02", 600, "clock/skew"),
        ("gpu01", 1500, "ecc/uncorrectable"),
    ]
    assert [item.text for item in database.evidence(format_1, "gpu01")] == [
        "<dram_uncorrectable>3</dram_uncorrectable>"
    ]


def test_a_sweep_goes_on_from_format_1(format_1, fake):
    fake.now += 3600
    assert (fake.sweep()["gpu01"].status, fake.report.this_host) == ("pass", ())
    assert fake.events("gpu05")[-2:] == ["unconfirmed ecc/remap-failed smedic", "drain ecc/remap-failed smedic"]


def test_a_diagnostics_level_is_read_from_the_message_of_format_1(format_1):
    failure = '"code":"uncorrectable","message":"GPU 2 has 3 double-bit errors","gpu":2,"remedy":"reset","check":"ecc"'
    crash = '"code":"crashed","message":"level 3: it broke","gpu":null,"remedy":"fix","check":"diag"'
    with contextlib.closing(sqlite3.connect(format_1 / "history.db")) as db, db:
        db.execute("UPDATE nodes SET record = replace(record, ?, ?)", (failure, crash))
    findings = database.load(format_1).records["gpu01"].findings
    assert [finding.level for finding in findings if finding.check == "diag"] == [3]
