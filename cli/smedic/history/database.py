"""The SQLite files. They are for admins, since whoever can read one can also lock it. Others read a copy.

After `history.keep`, closed cases lose their cards, versions and jobs. They stay until `history.keep_cases`.
"""

import json
import math
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, fields, replace
from functools import cache
from hashlib import sha256
from operator import attrgetter
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

from pydantic import TypeAdapter

from smedic.history import format_1, format_2
from smedic.model.cases import Case
from smedic.model.records import (
    EVERY_NODE,
    Changes,
    Event,
    EventKind,
    Evidence,
    Intent,
    Message,
    NewState,
    NodeRecord,
    State,
    Timestamps,
)
from smedic.util.errors import SmedicError
from smedic.util.files import make_folder, open_private, share_with_owner
from smedic.util.grouping import grouped
from smedic.util.packed import Packed
from smedic.util.words import one_line

T = TypeVar("T")

HISTORY, EVIDENCE, PUBLIC = "history.db", "evidence.db", "public"
VERSIONS = {HISTORY: 3, EVIDENCE: 1}
BUSY_SECONDS = 10
LEAST_TO_FREE = 2**18
PUBLISHED_A_SECOND = 2_000_000
"""Bytes, on average, by a run that writes again and again."""

_SCHEMAS = {
    HISTORY: """
        CREATE TABLE nodes (name TEXT PRIMARY KEY, touched REAL, record TEXT);
        CREATE TABLE cases (id TEXT PRIMARY KEY, node TEXT, opened REAL, closed REAL, document TEXT);
        CREATE UNIQUE INDEX open_cases ON cases (node) WHERE closed IS NULL;
        CREATE TABLE marks (id INTEGER PRIMARY KEY, marks TEXT);
        CREATE TABLE intents (id TEXT PRIMARY KEY, intent TEXT);
        CREATE TABLE outbox (id TEXT PRIMARY KEY, message TEXT);
        CREATE TABLE events (
            at REAL, node TEXT, kind TEXT, text TEXT, who TEXT, "check" TEXT, code TEXT, gpu INTEGER, serial TEXT,
            "case" TEXT, private TEXT, state TEXT, reason TEXT, by_playbook INTEGER NOT NULL DEFAULT 0
        );
        CREATE INDEX events_by_time ON events (at)
    """,
    EVIDENCE: """
        CREATE TABLE evidence (node TEXT, probe TEXT, checks TEXT, exit_code INTEGER, packed BLOB, at REAL);
        CREATE INDEX evidence_by_node ON evidence (node, at)
    """,
}
_PUBLISHING = """
    INSERT INTO nodes SELECT name, touched, json_remove(record, '$.action.waits_for') FROM whole.nodes;
    INSERT INTO cases SELECT id, node, opened, closed, json_remove(document, '$.jobs') FROM whole.cases;
    INSERT INTO marks SELECT * FROM whole.marks;
    INSERT INTO events SELECT at, node, kind, text, who, "check", code, gpu, serial, "case", NULL,
        state, reason, by_playbook FROM whole.events ORDER BY rowid
"""
_SHORT_CASE = "json_remove(document, '$.cards', '$.traits', '$.jobs')"
"""What a report needs of a case. The rest is most of its size."""


class HistoryError(SmedicError):
    """The history cannot be read or written."""


def load(folder: Path) -> State:
    with _reading(folder, HISTORY) as db:
        return State(
            {record.name: record for record in _records(db, "SELECT record FROM nodes")},
            _documents(db, Intent, "SELECT intent FROM intents"),
            _documents(db, Message, "SELECT message FROM outbox ORDER BY rowid"),
            *_documents(db, Timestamps, "SELECT marks FROM marks"),
        )


def troubled(folder: Path, since: float) -> tuple[list[NodeRecord], float | None]:
    """The records that have a problem, an open case or an event since then, and when nodes were last checked.

    On a large cluster this is far quicker than `load`. A message may make it return some more.
    """
    query = """
        SELECT record FROM nodes WHERE touched IS NULL OR name IN (SELECT node FROM events WHERE at >= ?)
        OR instr(record, '"warn"') OR instr(record, '"unknown"') OR instr(record, '"fail"')
    """
    with _reading(folder, HISTORY) as db:
        swept = next((marks.swept for marks in _documents(db, Timestamps, "SELECT marks FROM marks")), None)
        return _records(db, query, since), swept or db.execute("SELECT max(touched) FROM nodes").fetchone()[0]


def names(folder: Path) -> list[str]:
    with _reading(folder, HISTORY) as db:
        return [name for (name,) in db.execute("SELECT name FROM nodes")]


class EventFilter(TypedDict, total=False):
    since: float
    until: float
    nodes: Collection[str] | None
    checks: Collection[str] | None
    kinds: Collection[EventKind] | None


def events(folder: Path, **wanted: Unpack[EventFilter]) -> list[Event]:
    return list(each_event(folder, **wanted))


def each_event(folder: Path, **wanted: Unpack[EventFilter]) -> Iterator[Event]:
    """The events that match, the oldest first. The file is read at once, so that a slow reader keeps no sweep waiting.

    A case can open with an earlier date, as at a node's second silence. The events since that date belong to it too.
    """
    query = """
        SELECT * FROM events WHERE at >= :since AND at < :until
        AND (:nodes IS NULL OR node IN (SELECT value FROM json_each(:nodes)))
        AND (:checks IS NULL OR "check" IN (SELECT value FROM json_each(:checks))
            OR "check" || '/' || code IN (SELECT value FROM json_each(:checks)))
        AND (:kinds IS NULL OR kind IN (SELECT value FROM json_each(:kinds)))
        ORDER BY at, rowid
    """
    nodes, checks, kinds = wanted.get("nodes"), wanted.get("checks"), wanted.get("kinds")
    values = {
        "since": wanted.get("since", 0),
        "until": wanted.get("until", math.inf),
        "nodes": None if nodes is None else json.dumps([*nodes, EVERY_NODE]),
        "checks": None if checks is None else json.dumps([*checks]),
        "kinds": None if kinds is None else json.dumps([*kinds]),
    }
    periods = """
        SELECT node, id, opened, coalesce(closed, :until) AS ended FROM cases WHERE opened < :until AND ended > :since
        AND (:nodes IS NULL OR node IN (SELECT value FROM json_each(:nodes)))
    """
    with _reading(folder, HISTORY) as db:
        cases = grouped((node, period) for node, *period in db.execute(periods, values))
        rows = Packed(db.execute(query, values))

    def unpack() -> Iterator[Event]:
        with _explained(folder / HISTORY):
            for at, node, kind, text, who, check, code, gpu, serial, case, private, state, reason, by_playbook in rows:
                case = case or next((id for id, opened, ended in cases.get(node, ()) if opened <= at < ended), None)
                rest = private, state and NewState(state), reason, bool(by_playbook)
                yield Event(at, node, EventKind(kind), text, who, check, code, gpu, serial, case, *rest)

    return unpack()


def actors(folder: Path) -> list[str]:
    """Everyone who has caused an event."""
    with _reading(folder, HISTORY) as db:
        return [who for (who,) in db.execute("SELECT DISTINCT who FROM events WHERE who != ''")]


def closed_cases(folder: Path, since: float) -> list[Case]:
    """Those that closed after then, the oldest first."""
    with _reading(folder, HISTORY) as db:
        return _documents(db, Case, "SELECT document FROM cases WHERE closed > ? ORDER BY opened", since)


def evidence(folder: Path, node: str) -> list[Evidence]:
    """The node's stored evidence, the oldest first."""
    with _reading(folder, EVIDENCE) as db:
        rows = db.execute("SELECT * FROM evidence WHERE node = ? ORDER BY at", (node,))
        return [Evidence(name, probe, tuple(json.loads(checks)), *rest) for name, probe, checks, *rest in rows]


def verify(folder: Path) -> None:
    """Reads every page, which a sweep does not."""
    with _reading(folder, HISTORY) as db:
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)


def short_cases(folder: Path, since: float) -> Iterator[Case]:
    """The cases that closed after then, without their cards, traits and jobs."""
    query = f"SELECT {_SHORT_CASE} FROM cases WHERE closed > ?"
    with _reading(folder, HISTORY) as db:
        rows = db.execute(query, (since,)).fetchall()
    with _explained(folder / HISTORY):  # The file is closed by now, so that a slow reader keeps no sweep waiting.
        yield from (adapter(Case).validate_json(text) for (text,) in rows)


def commit(folder: Path, batch: Changes) -> None:
    with _writing(folder, HISTORY) as db:
        _insert(db, batch)
        if not batch.forget_before:
            return
        for condition in (
            "events WHERE at < ? AND node NOT IN (SELECT node FROM cases WHERE closed IS NULL)",
            "nodes WHERE touched < ?",
        ):
            db.execute(f"DELETE FROM {condition}", (batch.forget_before,))
        db.execute("DELETE FROM cases WHERE closed < ?", (batch.forget_cases_before,))
        query = f"UPDATE cases SET document = {_SHORT_CASE} WHERE closed < ? AND instr(document, '\"cards\":')"
        db.execute(query, (batch.forget_before,))


def commit_evidence(folder: Path, items: list[Evidence], forget_before: float) -> None:
    """Store new evidence and prune the old. Evidence against a node whose case is open outlives the retention."""
    with _reading(folder, HISTORY) as db:
        kept = [node for (node,) in db.execute("SELECT node FROM cases WHERE closed IS NULL")]
    with _writing(folder, EVIDENCE) as db:
        rows = (astuple(replace(item, checks=json.dumps(item.checks))) for item in items)  # type: ignore[arg-type]
        db.executemany("INSERT INTO evidence VALUES (?, ?, ?, ?, ?, ?)", rows)
        query = "DELETE FROM evidence WHERE at < ? AND node NOT IN (SELECT value FROM json_each(?))"
        db.execute(query, (forget_before, json.dumps(kept)))


def shrink(folder: Path) -> None:
    """Give back the room that pruning has freed, once that is a quarter of a file.

    VACUUM is one transaction, so a kill or a full disk leaves the file as it was. A later sweep then tries again.
    """
    for path in (folder / HISTORY, folder / EVIDENCE):
        with suppress(OSError, sqlite3.Error), closing(_connect(path)) as db:
            db.execute("PRAGMA busy_timeout = 100")  # It is not worth a wait for readers.
            pragmas = ("page_size", "page_count", "freelist_count")
            page, pages, free = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas)
            is_worth_it = free * page >= LEAST_TO_FREE and 4 * free >= pages
            # It takes a copy of what is kept, and as much again for the journal.
            if is_worth_it and shutil.disk_usage(folder).free > 2 * (pages - free) * page + LEAST_TO_FREE:
                db.execute("VACUUM")


def publish(folder: Path) -> None:
    """Replace the copy that everyone reads. It is built anew, so that no page of it has held anything private."""
    draft = folder / PUBLIC / ".draft"
    make_folder(draft.parent)
    share_with_owner(draft.parent)
    # The transaction changes nothing. It keeps writers and other publishers waiting.
    with _writing(folder, HISTORY), _explained(draft.with_name(HISTORY)):
        draft.unlink(missing_ok=True)
        try:
            os.close(open_private(draft))  # Whoever could open it could lock it.
            with closing(sqlite3.connect(draft, timeout=BUSY_SECONDS)) as db:
                db.execute("PRAGMA journal_mode = OFF")
                db.execute("ATTACH ? AS whole", (str(folder / HISTORY),))
                db.executescript(f"BEGIN; {_creation(HISTORY)}; {_PUBLISHING}; COMMIT")
            draft.chmod(0o644)
            draft.replace(draft.with_name(HISTORY))
        finally:
            draft.unlink(missing_ok=True)


def is_worth_publishing(folder: Path) -> bool:
    """Whether the copy is old enough for its size. Publishing keeps writers waiting, for seconds if it is large."""
    try:
        copy = (folder / PUBLIC / HISTORY).stat()
    except OSError:
        return True
    return not 0 <= time.time() - copy.st_mtime < copy.st_size / PUBLISHED_A_SECOND - 1


def upgrade(folder: Path) -> None:
    """Turn an older format into a new file, since a user may have the old one open or locked. It takes the lock."""
    path, draft = folder / HISTORY, folder / ".upgrade"
    with _explained(path):
        if not path.exists():
            return
        with closing(_connect(path)) as old:
            old.execute("BEGIN")
            if (version := _version(old, path)) in (0, VERSIONS[HISTORY]):
                return
            draft.unlink(missing_ok=True)
            try:
                os.close(open_private(draft))
                with closing(sqlite3.connect(draft)) as new, new:
                    _convert(old, new, version)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    publish(folder)


def _convert(old: sqlite3.Connection, new: sqlite3.Connection, version: int) -> None:
    new.executescript(_creation(HISTORY))
    if version == 1:
        for batch in format_1.read_history(old):
            _insert(new, batch)
    else:
        format_2.copy(old, new)
    format_2.fill_fields(new)


def _insert(db: sqlite3.Connection, batch: Changes) -> None:
    records = batch.records.values()
    # A node with an open case has no such time, and is kept for as long as that lasts.
    rows = [(r.name, None if r.case else r.shown.recorded or 0, _json(replace(r, case=None))) for r in records]
    db.executemany("INSERT OR REPLACE INTO nodes VALUES (?, ?, ?)", rows)
    cases = [*batch.closed, *(record.case for record in records if record.case)]
    db.executemany(
        "INSERT OR REPLACE INTO cases VALUES (?, ?, ?, ?, ?)",
        [(c.id, c.node, c.opened, c.closed, _json(c)) for c in cases],
    )
    if batch.timestamps:
        db.execute("INSERT OR REPLACE INTO marks VALUES (1, ?)", (_json(batch.timestamps),))
    db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", map(_row_of, batch.events))
    for table, items in (("intents", batch.intents), ("outbox", batch.outbox)):
        db.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", [(item.id, _json(item)) for item in items])
        db.executemany(f"DELETE FROM {table} WHERE id = ?", [(id,) for id in batch.settled])


_row_of = attrgetter(*(field.name for field in fields(Event)))
adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
"""Building one takes far longer than using it."""


def _json(value: object) -> str:
    return adapter(type(value)).dump_json(value).decode()


def _documents(db: sqlite3.Connection, kind: type[T], query: str, *values: object) -> list[T]:
    return [adapter(kind).validate_json(text) for (text,) in db.execute(query, values)]


def _records(db: sqlite3.Connection, query: str, *values: object) -> list[NodeRecord]:
    cases = {case.node: case for case in _documents(db, Case, "SELECT document FROM cases WHERE closed IS NULL")}
    records = _node_records(text for (text,) in db.execute(query, values))
    return [replace(record, case=cases[record.name]) if record.name in cases else record for record in records]


_last_parsed: dict[bytes, NodeRecord] = {}
"""The records of the last read, by the digest of their text."""


def _node_records(texts: Iterable[str]) -> list[NodeRecord]:
    """A runner reads all records in each round. Few have changed, so only those are parsed again."""
    parsed = {}
    for text in texts:
        digest = sha256(str(text).encode()).digest()
        parsed[digest] = _last_parsed.get(digest) or adapter(NodeRecord).validate_json(text)
    _last_parsed.clear()
    _last_parsed.update(parsed)
    return list(parsed.values())


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[sqlite3.Connection]:
    path, copy = folder / name, folder / PUBLIC / name
    # SQLite keeps a database without a name in memory while it is small, and then in a file that only it can open.
    with _explained(path), closing(sqlite3.connect("")) as stand_in:
        if not path.exists():
            stand_in.executescript(_SCHEMAS[name])
            yield stand_in
            return
        # The copy is replaced and never changed, so its readers take no lock.
        is_public = not os.access(path, os.R_OK) and copy.exists()
        with closing(_connect(copy, "immutable=1") if is_public else _connect(path)) as db:
            db.execute("BEGIN")
            if (version := _version(db, path)) == VERSIONS[name]:
                yield db
                return
            if version:
                _convert(db, stand_in, version)
            else:
                stand_in.executescript(_SCHEMAS[name])
        yield stand_in


@contextmanager
def _writing(folder: Path, name: str) -> Iterator[sqlite3.Connection]:
    path = folder / name
    with _explained(path):
        if not path.exists():
            os.close(open_private(path))
        with closing(_connect(path)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            if not (version := _version(db, path)):
                path.chmod(0o600)
                for statement in _creation(name).split(";"):
                    db.execute(statement)
            elif version < VERSIONS[name]:
                raise HistoryError(f"{path} has not been upgraded from format {version} yet")
            yield db


def _connect(path: Path, options: str = "mode=rw") -> sqlite3.Connection:
    """Open the database. Where it may write, SQLite rolls back what a killed writer has left."""
    return sqlite3.connect(f"{path.as_uri()}?{options}", timeout=BUSY_SECONDS, uri=True)


def _creation(name: str) -> str:
    return f"{_SCHEMAS[name]}; PRAGMA user_version = {VERSIONS[name]}"


def _version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSIONS[path.name]:
        raise HistoryError(f"{path} is from a newer smedic (format {version}); upgrade this one")
    return version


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
