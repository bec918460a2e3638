"""Finds admins' logins, and takes them out of what goes to a vendor."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.policy.holds import SLURM, SMEDIC
from smedic.status.details import NodeDetails

STAND_IN = "someone"
_NO_PERSONS = {STAND_IN, SMEDIC, SLURM, "root", "nobody", "nvidia", "ubuntu"}
"""The last two are the default logins of node images, and words that the vendor needs."""
_IN_A_REASON = re.compile(r"\((\S+) via smedic\)|\[(\S+)@\d{4}-| by (\S+) until \d{4}-|adopted/hold .*?: by ([^\s;]+)")
_WORD_START = r"(?:(?<![^\W_])|(?<=[\d\[]m)|(?<=\\[nrt]))"
"""Also after a colour or an escape, which a quoted output may have."""
_BASE64 = r"(?:^[A-Za-z0-9+/]{76}\n){2,}(?:[A-Za-z0-9+/=]{1,76}$)?"
"""A dump, in which a short login can occur by chance."""


class Logins:
    def __init__(self, names: Iterable[str]) -> None:
        persons = {name for name in names if name not in _NO_PERSONS and not name.isdecimal()}
        either = "|".join(map(re.escape, sorted(persons, key=len, reverse=True))) or "(?!)"
        self._in_prose = re.compile(rf"{_WORD_START}(?:{either})(?![^\W_])", re.IGNORECASE)
        self._in_output = re.compile(rf"({_BASE64})|(?<!\w)(?:{either})(?!\w)", re.MULTILINE)

    def out_of_prose(self, text: str) -> str:
        return self._in_prose.sub(STAND_IN, text)

    def out_of_output(self, text: str) -> str:
        """Only the exact login goes from a tool's output, so that `max` spares `Max Clocks` and `max_link_gen`."""
        return self._in_output.sub(lambda found: found[1] or STAND_IN, text)

    def out_of_document(self, value: Any) -> Any:
        """The keys of a JSON document stay as they are."""
        if isinstance(value, dict):
            return {key: self.out_of_document(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.out_of_document(item) for item in value]
        return self.out_of_prose(value) if isinstance(value, str) else value


def admins(details: NodeDetails, slurm_record: str, transaction: Transaction) -> Logins:
    """All who have acted on any node, since a note may mention a colleague."""
    names = {transaction.context.user, *filter(None, _actors(details, transaction))}
    with transaction.tolerant():
        names.update(database.actors(transaction.store.folder))
    for text in (slurm_record, *(event.text for event in details.events)):
        names.update(name for found in _IN_A_REASON.findall(text) for name in found if name)
    return Logins(names)


def _actors(details: NodeDetails, transaction: Transaction) -> Iterator[str | None]:
    yield from (event.who for event in (*details.events, *transaction.changes.events))
    yield from (control.who for control in (*transaction.controls.pauses, *transaction.controls.silences))
    yield from (node.reason.user for node in transaction.cluster.nodes.values() if node.reason)
    record = details.view.record
    if record.release:
        yield record.release.who
    if case := record.case:
        yield case.acknowledged_by
        yield from (note.who for note in case.notes)
        yield from (attempt.who for attempt in case.attempts)
