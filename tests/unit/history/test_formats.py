"""What a release has stored opens, whole, in every later one. The files in the format folders never change."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from smedic.history import database
from smedic.history.store import Store


@pytest.fixture
def format_1(night):
    stored = Path(__file__).parent / "format-1"
    shutil.copy(stored / "controls.json", night.folder)
    for name in ("history", "evidence"):
        with contextlib.closing(sqlite3.connect(night.folder / f"{name}.db")) as db:
            db.executescript((stored / f"{name}.sql").read_text())
    return night.folder


def holds_all_of(new, old):
    """Keys may have been added."""
    if isinstance(old, dict):
        return all(key in new and holds_all_of(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds_all_of, new, old)) if isinstance(old, list) else new == old


def test_format_1_is_read_with_no_field_lost(format_1):
    memory = database.load(format_1)
    with contextlib.closing(sqlite3.connect(format_1 / "history.db")) as db:
        stored = {
            table: [row[-1] for row in db.execute(f"SELECT * FROM {table}")]
            for table in ("nodes", "intents", "outbox", "marks")
        }
    stored["controls"] = [(format_1 / "controls.json").read_text()]
    read = [memory.records.values(), memory.intents, memory.outbox, [memory.marks], [Store().controls()]]
    for values, texts in zip(read, stored.values(), strict=True):
        assert texts
        assert holds_all_of(
            [TypeAdapter(type(v)).dump_python(v, mode="json") for v in values], list(map(json.loads, texts))
        )


def test_format_1_has_its_events_outages_and_evidence(format_1, night):
    assert night.events("gpu02")[:4] == [
        "fail clock/skew",
        "drain clock/skew smedic",
        "cleared clock/skew",
        "resume clock/skew smedic",
    ]
    assert database.events(format_1, nodes=["gpu01"])[0].serial == "1650000000002"
    assert [(outage.node, outage.ended - outage.began) for outage in database.outages(format_1, 0)] == [
        ("gpu02", 600),
        ("gpu01", 1500),
    ]
    assert [item.text for item in database.evidence(format_1, "gpu01")] == [
        "<dram_uncorrectable>3</dram_uncorrectable>"
    ]


def test_a_sweep_goes_on_from_format_1(format_1, night):
    night.now += 3600
    assert (night.sweep()["gpu01"].status, night.report.this_host) == ("pass", ())
    assert night.events("gpu05")[-2:] == ["unconfirmed ecc/remap-failed smedic", "cleared ecc/remap-failed"]
