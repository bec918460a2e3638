"""What makes a long simulation two to three times as fast. One seed in twenty runs without any of it."""

import pickle
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from smedic.history import database, documents, gap_marker
from smedic.history.repairs import Ledger
from smedic.model.probes import Probe
from smedic.repair import runner, transaction

EXACT_EVERY = 20
SHORTEST_PAUSE, LONGEST_PAUSE = 10, 60
"""Seconds between a runner's looks at a command, in place of a quarter to 15."""


@contextmanager
def for_seed(seed: int) -> Iterator[None]:
    if seed % EXACT_EVERY == 0:
        yield
        return
    with caches(), patch.multiple(runner, SHORTEST_PAUSE=SHORTEST_PAUSE, LONGEST_PAUSE=LONGEST_PAUSE):
        yield


@contextmanager
def caches() -> Iterator[None]:
    """They change no trace. The same text is parsed once, databases stay open, and their public copy is not made."""
    with ExitStack() as stack:
        for owner, name, value in (
            (database, "publish", lambda folder: None),
            (database, "_connect", _keeping_open(stack)),
            (database, "_documents", _documents),
            (documents, "_ledger_in", _parsing_once(documents._ledger_in)),
            (transaction, "deepcopy", lambda value: pickle.loads(pickle.dumps(value))),
            (gap_marker, "_roots", lru_cache(gap_marker._roots)),
            (Probe, "read", lru_cache(1024)(Probe.read)),
        ):
            stack.enter_context(patch.object(owner, name, value))
        yield


class _OpenDatabase(sqlite3.Connection):
    def close(self) -> None:
        self.rollback()


def _keeping_open(stack: ExitStack) -> Callable[[Path], sqlite3.Connection]:
    by_inode: dict[int, sqlite3.Connection] = {}

    def connect(path: Path) -> sqlite3.Connection:
        inode = path.stat().st_ino
        if inode not in by_inode:
            by_inode[inode] = db = sqlite3.connect(path, factory=_OpenDatabase, check_same_thread=False)
            db.execute("PRAGMA journal_mode = MEMORY")
            stack.callback(sqlite3.Connection.close, db)
        return by_inode[inode]

    return connect


def _documents(db: sqlite3.Connection, kind: type, query: str, *values: object) -> list[Any]:
    return [_document(kind, text) for (text,) in db.execute(query, values)]


@lru_cache(1024)
def _document(kind: type, text: str) -> Any:
    """All kinds are frozen."""
    return database.adapter(kind).validate_json(text)


def _parsing_once(parse: Callable[[Path], Ledger]) -> Callable[[Path], Ledger]:
    last: dict[bytes | None, bytes] = {}

    def ledger_in(path: Path) -> Ledger:
        if (text := documents._bytes_of(path)) not in last:
            last.clear()
            last[text] = pickle.dumps(parse(path))
        ledger: Ledger = pickle.loads(last[text])
        return ledger

    return ledger_in
