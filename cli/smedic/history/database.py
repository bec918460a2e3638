"""The two SQLite files. Everyone may read the history; the evidence, which shows users' processes, is for admins."""

import json
import os
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from smedic.basics.errors import SmedicError
from smedic.basics.words import one_line
from smedic.core.records import (
    EVERY_NODE,
    Batch,
    Event,
    EventKind,
    Evidence,
    Intent,
    Marks,
    Memory,
    Message,
    NodeRecord,
    Outage,
)

T = TypeVar("T")

VERSION = 1
HISTORY, EVIDENCE = "history.db", "evidence.db"
BUSY_SECONDS = 5

_MODES = {HISTORY: 0o644, EVIDENCE: 0o600}
_SCHEMAS = {
    HISTORY: """
        CREATE TABLE nodes (name TEXT PRIMARY KEY, touched REAL, record TEXT);
        CREATE TABLE marks (id INTEGER PRIMARY KEY, marks TEXT);
        CREATE TABLE intents (id TEXT PRIMARY KEY, intent TEXT);
        CREATE TABLE outbox (id TEXT PRIMARY KEY, message TEXT);
        CREATE TABLE outages (node TEXT, began REAL, ended REAL, gpus INTEGER);
        CREATE TABLE events (
            at REAL, node TEXT, kind TEXT, text TEXT, who TEXT, "check" TEXT, code TEXT, gpu INTEGER, serial TEXT
        );
        CREATE INDEX events_by_time ON events (at)
    """,
    EVIDENCE: """
        CREATE TABLE evidence (node TEXT, probe TEXT, checks TEXT, exit_code INTEGER, packed BLOB, at REAL);
        CREATE INDEX evidence_by_node ON evidence (node, at)
    """,
}


class HistoryError(SmedicError):
    """The history cannot be read or written."""


def load(folder: Path) -> Memory:
    with _reading(folder, HISTORY) as db:
        records = _documents(db, NodeRecord, "SELECT record FROM nodes")
        return Memory(
            {record.name: record for record in records},
            _documents(db, Intent, "SELECT intent FROM intents"),
            _documents(db, Message, "SELECT message FROM outbox ORDER BY rowid"),
            *_documents(db, Marks, "SELECT marks FROM marks"),
        )


def troubled(folder: Path, since: float) -> tuple[list[NodeRecord], float | None]:
    """The records that have a problem or an event since then, and the time of the last sweep.

    On a large cluster this is far quicker than `load`. A message may make it return some more.
    """
    query = """
        SELECT record FROM nodes WHERE name IN (SELECT node FROM events WHERE at >= ?)
        OR instr(record, '"warn"') OR instr(record, '"unknown"') OR instr(record, '"fail"')
    """
    with _reading(folder, HISTORY) as db:
        swept = next((marks.swept for marks in _documents(db, Marks, "SELECT marks FROM marks")), None)
        return _documents(db, NodeRecord, query, since), swept or db.execute(
            "SELECT max(touched) FROM nodes"
        ).fetchone()[0]


def names(folder: Path) -> list[str]:
    with _reading(folder, HISTORY) as db:
        return [name for (name,) in db.execute("SELECT name FROM nodes")]


def events(
    folder: Path,
    *,
    since: float = 0,
    until: float = float("inf"),
    nodes: Collection[str] | None = None,
    checks: Collection[str] | None = None,
) -> list[Event]:
    """The oldest first."""
    query = """
        SELECT * FROM events WHERE at >= :since AND at < :until
        AND (:nodes IS NULL OR node IN (SELECT value FROM json_each(:nodes)))
        AND (:checks IS NULL OR "check" IN (SELECT value FROM json_each(:checks))
            OR "check" || '/' || code IN (SELECT value FROM json_each(:checks)))
        ORDER BY at, rowid
    """
    values = {
        "since": since,
        "until": until,
        "nodes": None if nodes is None else json.dumps([*nodes, EVERY_NODE]),
        "checks": None if checks is None else json.dumps([*checks]),
    }
    with _reading(folder, HISTORY) as db:
        return [Event(at, node, EventKind(kind), *rest) for at, node, kind, *rest in db.execute(query, values)]


def outages(folder: Path, since: float) -> list[Outage]:
    with _reading(folder, HISTORY) as db:
        return [Outage(*row) for row in db.execute("SELECT * FROM outages WHERE ended > ?", (since,))]


def evidence(folder: Path, node: str) -> list[Evidence]:
    """The oldest first."""
    with _reading(folder, EVIDENCE) as db:
        rows = db.execute("SELECT * FROM evidence WHERE node = ? ORDER BY at", (node,))
        return [Evidence(name, probe, tuple(json.loads(checks)), *rest) for name, probe, checks, *rest in rows]


def verify(folder: Path) -> None:
    """Reads every page, which a sweep does not."""
    with _reading(folder, HISTORY) as db:
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)


def commit(folder: Path, batch: Batch) -> None:
    with _writing(folder, HISTORY) as db:
        # A held node has no such time, and keeps its events for as long as it is held.
        rows = [(r.name, None if r.held else r.recorded or 0, _json(r)) for r in batch.records.values()]
        db.executemany("INSERT OR REPLACE INTO nodes VALUES (?, ?, ?)", rows)
        db.execute("INSERT OR REPLACE INTO marks VALUES (1, ?)", (_json(batch.marks),))
        db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", map(astuple, batch.events))
        db.executemany("INSERT INTO outages VALUES (?, ?, ?, ?)", map(astuple, batch.outages))
        for table, items in (("intents", batch.intents), ("outbox", batch.outbox)):
            db.executemany(f"INSERT INTO {table} VALUES (?, ?)", [(item.id, _json(item)) for item in items])
            db.executemany(f"DELETE FROM {table} WHERE id = ?", [(id,) for id in batch.settled])
        for condition in (
            "events WHERE at < ? AND node NOT IN (SELECT name FROM nodes WHERE touched IS NULL)",
            "outages WHERE ended < ?",
            "nodes WHERE touched < ?",
        ):
            db.execute(f"DELETE FROM {condition}", (batch.forget_before,))


def commit_evidence(folder: Path, items: list[Evidence], forget_before: float, held: Collection[str]) -> None:
    """Evidence against a node that is still held outlives the retention."""
    with _writing(folder, EVIDENCE) as db:
        rows = (astuple(replace(item, checks=json.dumps(item.checks))) for item in items)  # type: ignore[arg-type]
        db.executemany("INSERT INTO evidence VALUES (?, ?, ?, ?, ?, ?)", rows)
        query = "DELETE FROM evidence WHERE at < ? AND node NOT IN (SELECT value FROM json_each(?))"
        db.execute(query, (forget_before, json.dumps([*held])))


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _json(value: object) -> str:
    return _adapter(type(value)).dump_json(value).decode()


def _documents(db: sqlite3.Connection, kind: type[T], query: str, *values: object) -> list[T]:
    return [_adapter(kind).validate_json(text) for (text,) in db.execute(query, values)]


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[sqlite3.Connection]:
    path = folder / name
    with _explained(path):
        if path.exists():
            # Where it may write, SQLite rolls back what a killed writer has left.
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=BUSY_SECONDS, uri=True)) as db:
                db.execute("BEGIN")
                if _has_schema(db, path):
                    yield db
                    return
        with closing(sqlite3.connect(":memory:")) as db:
            db.executescript(_SCHEMAS[name])
            yield db


@contextmanager
def _writing(folder: Path, name: str) -> Iterator[sqlite3.Connection]:
    """The journal stays in rollback mode, since a write-ahead log would shut out readers who may not write."""
    path = folder / name
    with _explained(path):
        if not path.exists():
            descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, _MODES[name])
            os.fchmod(descriptor, _MODES[name])
            os.close(descriptor)
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            if not _has_schema(db, path):
                for statement in [*_SCHEMAS[name].split(";"), f"PRAGMA user_version = {VERSION}"]:
                    db.execute(statement)
            yield db


def _has_schema(db: sqlite3.Connection, path: Path) -> bool:
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise HistoryError(f"{path} is from a newer smedic (format {version}); upgrade this one")
    return bool(version)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HistoryError(f"cannot use {path}: {error.strerror}") from None
    except sqlite3.OperationalError as error:
        raise HistoryError(f"cannot use {path}: {error}") from None
    except (sqlite3.Error, ValueError) as error:
        raise HistoryError(f"{path} is damaged ({one_line(str(error), 60)}); move it away to start afresh") from None
