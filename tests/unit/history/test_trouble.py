"""Runs that are killed or overlap, and a history that cannot be used."""

import contextlib
import fcntl
import os
import resource
import shutil
import sqlite3

import pytest

from made_up import DOUBLE_BIT, SKEW, blind
from sim.timeline import Killed
from smedic.history import clerk, database
from smedic.history.clerk import Clerk
from smedic.model.findings import Remedy, fail


@contextlib.contextmanager
def damaged(path):
    path.write_bytes(b"\xff" * 8192)
    yield "damaged"


@contextlib.contextmanager
def cut_off(path):
    os.truncate(path, 5000)
    yield "damaged"


@contextlib.contextmanager
def garbled(path):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE nodes SET record = '{'")
    yield "damaged"


@contextlib.contextmanager
def newer(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    yield "from a newer smedic"


@contextlib.contextmanager
def locked(path, how="EXCLUSIVE"):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute(f"BEGIN {how}")
        yield "database is locked"


def locked_for_writing(path):
    return locked(path, "IMMEDIATE")


@contextlib.contextmanager
def full(path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield "cannot use"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextlib.contextmanager
def held_by_a_stuck_run(path):
    descriptor = os.open(path.with_name("lock"), os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    yield "another run has locked"
    os.close(descriptor)


@pytest.mark.parametrize(
    "trouble", [damaged, cut_off, garbled, newer, locked, locked_for_writing, full, held_by_a_stuck_run]
)
def test_trouble_is_reported_and_stops_resumes_but_no_drain(fake, monkeypatch, trouble):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    monkeypatch.setattr(clerk, "LOCK_TIMEOUT", 0.1)
    fake.set("gpu01", SKEW)
    fake.sweep()
    fake.set("gpu01")
    fake.sweep(2)
    fake.set("gpu02", DOUBLE_BIT)
    with trouble(fake.folder / "history.db") as words:
        fake.sweep(2)
    [finding] = fake.news.this_host
    assert (finding.label, words in finding.message) == ("history/unavailable", True)
    assert fake.slurm.writes == [("drain", "gpu01"), ("drain", "gpu02")]


@pytest.mark.parametrize("trouble", [damaged, garbled, newer])
def test_a_history_that_cannot_be_read_is_left_as_it_is(fake, trouble):
    fake.sweep()
    with trouble(path := fake.folder / "history.db"):
        before = path.read_bytes()
        fake.sweep()
    assert path.read_bytes() == before


def test_a_failure_that_could_not_be_recorded_still_ends_the_clean_sweeps(fake, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    fake.set("gpu01", SKEW)
    fake.sweep()
    fake.set("gpu01")
    fake.sweep(2)
    with locked(fake.folder / "history.db"):
        fake.set("gpu01", SKEW)
        fake.sweep()
    fake.set("gpu01")
    assert [fake.sweep()["gpu01"].action.kind for _ in range(3)] == ["none", "none", "resume"]


def test_a_state_folder_that_cannot_be_made_stops_no_drain(fake, monkeypatch):
    (fake.folder / "file").touch()
    monkeypatch.setenv("SMEDIC_STATE_DIR", str(fake.folder / "file/state"))
    fake.set("gpu01", DOUBLE_BIT)
    assert fake.sweep()["gpu01"].action.applied
    assert {finding.label for finding in fake.report.this_host} == {"history/unavailable"}


def die(name):
    raise Killed


def test_the_next_run_records_what_a_killed_one_did_and_does_what_it_did_not(fake):
    fake.set("gpu01 gpu02", DOUBLE_BIT)
    fake.slurm.after_write = die
    with pytest.raises(Killed):
        fake.sweep()
    fake.slurm.after_write = lambda name: None
    fake.sweep(2)
    assert fake.slurm.writes == [("drain", "gpu01"), ("drain", "gpu02")]
    fail, drain, unconfirmed = (f"{kind} ecc/uncorrectable" for kind in ("fail", "drain", "unconfirmed"))
    assert fake.events("gpu01") == [fail, f"{drain} smedic"]
    assert fake.events("gpu02") == [fail, f"{unconfirmed} smedic", f"{drain} smedic"]
    assert database.load(fake.folder).intents == []


def test_a_resume_by_a_killed_run_counts_as_smedics_own(fake):
    fake.set("gpu01", SKEW)
    fake.sweep()
    fake.set("gpu01")
    fake.slurm.after_write = die
    with pytest.raises(Killed):
        fake.sweep(3)
    fake.sweep()
    assert (fake.events()[-1], len(fake.transaction().record("gpu01").returns)) == ("resume clock/skew smedic", 1)


def test_runs_still_take_turns_when_the_folder_is_deleted_under_one(tmp_path, monkeypatch):
    monkeypatch.setattr(clerk, "LOCK_TIMEOUT", 0.1)
    folder = tmp_path / "state"
    first, second = Clerk(folder), Clerk(folder)
    assert first.lock() is None
    shutil.rmtree(folder)
    assert "another run has locked" in second.lock()
    first.unlock()
    assert second.lock() is None
    second.unlock()


def test_a_hung_driver_is_drained_in_the_third_sweep_without_a_history(fake):
    hung = fail("hung", "nvidia-smi has hung", Remedy.REBOOT).of("gpu")
    fake.sweep()
    fake.set("gpu01", blind("gpu"), gpu_tools={"nvidia-smi": hung})
    with damaged(fake.folder / "history.db"):
        assert [fake.sweep()["gpu01"].action.kind for _ in range(3)] == ["none", "none", "drain"]
