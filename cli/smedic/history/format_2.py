"""Turns format 2 of history.db into format 3, which has fields for what format 2 said only in words."""

import json
import re
import sqlite3
from contextlib import suppress
from typing import Any

from smedic.model.cases import Owner
from smedic.model.records import EventKind, NewState
from smedic.policy.holds import PLANNED, address_in
from smedic.slurm.nodes import Reason, is_slurms_reason

_Document = dict[str, Any]

_QUOTED = re.compile(r'[^"]*?(?: by (?P<who>[^\s"]+))?, "(?P<reason>.*)"', re.DOTALL)
_SIGNATURE = re.compile(r" \(\S+ via smedic\).*", re.DOTALL)
_OUR_WORK = re.compile(r"held by smedic for (.+?)(?: by \S+)?")
_VERBS = {"set DOWN": NewState.DOWN, "set to FAIL": NewState.FAIL, "set to reboot": NewState.REBOOT}
_KINDS = ("held", "drain", "adopt", "resume", "playbook", "diag")
_FINDING_KEYS = {"status", "code", "message", "gpu", "remedy", "check"}


def copy(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    for table in ("nodes", "cases", "marks", "intents", "outbox", "events"):
        rows = old.execute(f"SELECT * FROM {table} ORDER BY rowid")
        columns = [f'"{name}"' for name, *_ in rows.description]
        new.executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' for _ in columns)})", rows)


def fill_fields(db: sqlite3.Connection) -> None:
    """Read the new fields from the words.

    A damaged document stays as it is, and whoever reads it says so.
    """
    query = f"SELECT rowid, kind, text FROM events WHERE kind IN {_KINDS}"
    rows = ({"id": id, **_event_fields(kind, text)} for id, kind, text in db.execute(query))
    query = "UPDATE events SET state = :state, reason = :reason, by_playbook = :by_playbook WHERE rowid = :id"
    db.executemany(query, rows)
    for table, column in (("nodes", "record"), ("cases", "document"), ("intents", "intent")):
        for id, text in db.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (_filled(table, text), id))


def _filled(table: str, text: str) -> str:
    document = json.loads(text, object_hook=_with_finding_fields)
    if table == "cases":
        document |= {"outside_hold": _outside_hold(document), "planned_work": _planned_work(document)}
    elif table == "intents":
        document["event"] |= _event_fields(document["event"]["kind"], document["event"]["text"])
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"))


def _event_fields(kind: str, text: str) -> _Document:
    state, reason, by_playbook = None, None, False
    if kind == EventKind.HELD:
        state = next((state for verb, state in _VERBS.items() if text.startswith(verb)), NewState.DRAIN)
        reason = quoted["reason"] if (quoted := _QUOTED.fullmatch(text)) else text
    elif kind in (EventKind.DRAIN, EventKind.ADOPT):
        state, reason = NewState.DRAIN, _SIGNATURE.sub("", text)
    elif kind == EventKind.RESUME:
        state, by_playbook = NewState.RESUME, text.startswith("after ")
    elif kind in (EventKind.PLAYBOOK, EventKind.DIAG):
        state = {"held": NewState.DRAIN, "resumed": NewState.RESUME}.get(text.partition(": ")[0])
        by_playbook = kind == EventKind.PLAYBOOK and state is NewState.RESUME
    return {"state": state, "reason": reason, "by_playbook": by_playbook}


def _with_finding_fields(found: _Document) -> _Document:
    if not found.keys() >= _FINDING_KEYS:
        return found
    named = re.fullmatch(rf"(?:level \d: )?GPU {found['gpu']} (.*)", found["message"])
    return found | {"detail": named[1] if named else "", "bus_id": address_in(found["message"])}


def _outside_hold(case: _Document) -> _Document | None:
    """Older cases have only `hold`: the description of the hold, or the text of the event that began it."""
    stored, owner = case.get("outside_hold"), case.get("owner")
    if not stored and not (owner in (Owner.SLURM, Owner.PERSON) and case.get("hold")):
        return None
    hold = stored or {"owner": owner, "description": case["hold"]}
    if not (quoted := _QUOTED.fullmatch(hold["description"])):
        return hold | {"reason": _SIGNATURE.sub("", hold["description"])}
    if not stored and is_slurms_reason(Reason(quoted["reason"], (quoted["who"] or "").lower())):
        hold["owner"] = Owner.SLURM  # Format 1 took every such hold for a person's.
    return hold | {"reason": quoted["reason"]}


def _planned_work(case: _Document) -> str | None:
    is_planned = case.get("owner") == Owner.PLANNED
    if (is_planned or case.get("planned_until")) and case.get("attempts"):
        work: str = case["attempts"][0]["work"]
        return work if work.startswith("diag ") else PLANNED + work
    named = _OUR_WORK.fullmatch(case.get("hold") or "")
    return named[1] if named and is_planned else None
