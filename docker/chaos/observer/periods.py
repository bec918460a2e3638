"""When smedic had a node reserved, and when Slurm had given one up as silent."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from chaos.observer.records import Call, Log, Outage
from chaos.observer.slurm import SILENT, updates

_CREATED = re.compile(r"Created reservation=smedic-(\S+)")
_ENDS = re.compile(r"(?:Created|Updated) reservation=smedic-(\S+) .* end=(\S+)")
_DELETED = re.compile(r"_slurm_rpc_delete_reservation complete for smedic-(\S+)")
_DELETE = re.compile(r"delete reservationname=smedic-(\S+)")
_HEARD = re.compile(r"[Nn]ode (\S+) (?:now responding|returned to service|unexpectedly rebooted|state set to IDLE)")


@dataclass(frozen=True)
class Period:
    node: str
    start: float
    end: float

    def touches(self, start: float, end: float) -> bool:
        return self.start <= end and start <= self.end


def reservations(log: Log, calls: list[Call], crashes: dict[int, Outage]) -> Iterator[Period]:
    """One that nobody deletes runs out at the last end that the log gives it."""
    since: dict[str, float] = {}
    ends: dict[str, float] = {}
    unlogged = [] if any(_DELETED.search(text) for _, text in log) else _deletions(log, calls)
    for line, (at, text) in enumerate([*log, (math.inf, "")]):
        while unlogged and unlogged[0][0] <= at:
            end, node = unlogged.pop(0)
            if node in since:
                yield Period(node, since.pop(node), end)
        for node in [node for node in since if ends.get(node, math.inf) < at]:
            yield Period(node, since.pop(node), ends[node])
        if found := _ENDS.search(text):
            ends[found[1]] = datetime.fromisoformat(found[2]).replace(tzinfo=UTC).timestamp()
        if crash := crashes.get(line):
            yield from (Period(node, since.pop(node), at) for node in since.keys() - crash.reserved)
            since = dict.fromkeys(crash.reserved, at) | since
        elif created := _CREATED.search(text):
            since.setdefault(created[1], at)
        elif (deleted := _DELETED.search(text)) and deleted[1] in since:
            yield Period(deleted[1], since.pop(deleted[1]), at)
    yield from (Period(node, start, math.inf) for node, start in since.items())


def _deletions(log: Log, calls: list[Call]) -> list[tuple[float, str]]:
    """Slurm 24.11 logs none, so the calls stand in. One that had to be repeated has failed."""
    events = [(at, created[1], False) for at, text in log if (created := _CREATED.search(text))]
    events += [(call.at, asked[1], True) for call in calls if (asked := _DELETE.match(call.words))]
    deletions, is_repeated = [], dict[str, bool]()
    for at, node, is_deletion in sorted(events, reverse=True):
        if is_deletion and not is_repeated.get(node):
            deletions.append((at, node))
        is_repeated[node] = is_deletion
    return deletions[::-1]


def silences(log: Log) -> Iterator[Period]:
    """From when Slurm has set a node DOWN for its silence until it has heard from it."""
    for update in updates(log):
        if update.reason == SILENT:
            ends = (at for at, text in log[update.line :] if _ends_silence(text, update.node))
            yield Period(update.node, update.at, next(ends, math.inf))


def _ends_silence(text: str, node: str) -> bool:
    heard = _HEARD.search(text)
    return text.startswith("slurmctld version") or bool(heard and heard[1] == node)
