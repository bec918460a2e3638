"""Format 2 said in words what format 3 has fields for. The file in `format-2/` never changes."""

import contextlib
import json
import sqlite3
from dataclasses import replace
from pathlib import Path

import pytest

from smedic.history import database
from smedic.history.store import Store
from smedic.reliability.summary import summarize


def connect(folder):
    return contextlib.closing(sqlite3.connect(folder / "history.db"))


@pytest.fixture
def stored(fake):
    with connect(fake.folder) as db:
        db.executescript((Path(__file__).parent / "format-2/history.sql").read_text())
    return fake.folder


@pytest.fixture(params=["as it is", "upgraded"])
def folder(request, stored):
    if request.param == "upgraded":
        Store().clerk.upgrade()
    return stored


def values(document, path=()):
    """Each value of a JSON document that says something, with the path to it."""
    if not isinstance(document, dict | list):
        return set() if document is None else {(path, document)}
    items = document.items() if isinstance(document, dict) else enumerate(document)
    return {found for key, value in items for found in values(value, (*path, key))}


def contents(folder):
    with connect(folder) as db:
        tables = {
            name: db.execute(f"SELECT * FROM {name}").fetchall() for name in ("nodes", "cases", "marks", "intents")
        }
        documents = {name: [[*row[:-1], json.loads(row[-1])] for row in rows] for name, rows in tables.items()}
        return values(documents | {"events": [list(row) for row in db.execute("SELECT * FROM events")]})


def test_the_upgrade_only_adds(stored):
    before = contents(stored)
    Store().clerk.upgrade()
    assert before < contents(stored)


@pytest.mark.parametrize(
    ("node", "changes"),
    [
        (
            "gpu01",
            [
                ("drain", "drain", "smedic: ecc/uncorrectable (reset): GPU 2 has 3 double-bit errors", False),
                ("playbook", "drain", None, False),
                ("resume", "resume", None, True),
            ],
        ),
        (
            "gpu02",
            [
                ("held", "drain", "PSU swap", False),
                ("playbook", "drain", None, False),
                ("playbook", "resume", None, True),
            ],
        ),
        ("gpu03", [("held", "down", "Not responding", False)]),
        ("gpu05", [("diag", "drain", None, False), ("diag", "resume", None, False)]),
        ("gpu06", [("held", "reboot", "kernel", False)]),
        (
            "gpu07",
            [
                ("drain", "drain", "smedic: clock/skew (fix): 412 s ahead of this host", False),
                ("resume", "resume", None, False),
            ],
        ),
    ],
)
def test_an_event_has_what_it_did_to_the_hold(stored, node, changes):
    events = database.events(stored, nodes=[node])
    assert [(one.kind, one.state, one.reason, one.by_playbook) for one in events if one.state] == changes


def test_everyone_reads_the_new_fields_of_events(stored):
    Store().clerk.upgrade()
    assert database.events(stored / "public") == [replace(one, private=None) for one in database.events(stored)]


def test_a_case_keeps_its_cause(folder, fake):
    assert [summarize(case, fake.now).cause for case in database.closed_cases(folder, 0)] == [
        ("smedic", "ecc/uncorrectable"),
        ("person", "PSU swap"),
        ("slurm", "Not responding"),
        ("planned", "playbook/swap-fans"),
        ("planned", "diag 3"),
        ("person", "kernel"),
        ("smedic", "clock/skew"),
    ]


def test_a_finding_has_its_gpu_apart_from_its_words(folder):
    lost = database.load(folder).records["gpu08"]
    assert lost.serial_of(lost.case.cause) == "S5"
    assert database.closed_cases(folder, 0)[0].cause.said_of("a GPU") == "a GPU has 3 double-bit errors"


def test_a_sweep_settles_the_drain_in_which_the_old_release_was_killed(stored, fake):
    reason = "smedic: gpu/lost (reboot): the GPU at 0000:15:00.0 does not answer"
    fake.now += 86400
    fake.slurm.hold("gpu08", reason, "root")
    fake.sweep()
    drains = database.events(stored, nodes=["gpu08"], kinds=["drain"])
    assert (fake.report.this_host, [(event.reason, event.serial) for event in drains]) == ((), [(reason, "S5")])


def test_a_damaged_old_case_does_not_keep_sweeps_from_being_recorded(stored, fake):
    with connect(stored) as db, db:
        db.execute("UPDATE cases SET document = '{' WHERE node = 'gpu01'")
    fake.now += 86400
    fake.sweep()
    assert database.load(stored).timestamps.swept == fake.now
    with pytest.raises(database.HistoryError, match="is damaged"):
        database.closed_cases(stored, 0)
