"""What smedic's history has against each node."""

from dataclasses import dataclass, field

from smedic.findings import gravest
from smedic.forensics.episodes import episodes
from smedic.forensics.ranking import DAY, rank
from smedic.history import database
from smedic.history.journal import Journal
from smedic.history.store import Store
from smedic.settings.schema import Settings
from smedic.words import age, count

RECORD, RECENT, STALE = 30 * DAY, 7 * DAY, DAY


@dataclass(frozen=True)
class Health:
    """By node."""

    failing: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """A warning, or a bad record."""
    gpu_memory: dict[str, int] = field(default_factory=dict)
    """Of its smallest GPU, in MiB."""
    missing: list[str] = field(default_factory=list)
    is_known: bool = False


def read_health(settings: Settings, now: float) -> Health:
    journal = Journal(Store(), settings, writes=False)
    records, health = journal.memory.records, Health(is_known=bool(journal.last_sweep))
    with journal.tolerant():
        events = database.events(journal.store.folder, since=now - RECORD) if records else []
        drains = episodes(events, (), len(records))
        for record in rank(records, drains, events, {}) if events else ():
            last = max((drain.start for drain in record.drains), default=0)
            if record.node and record.is_lemon:
                health.doubts[record.node] = f"a lemon, with {count(record.occasions, 'fault')} in 30 days"
            elif record.node and last > now - RECENT and any(drain.needs_repair for drain in record.drains):
                health.doubts[record.node] = f"drained for {record.drains[-1].cause} {age(now - last)} ago"
    for name, node in records.items():
        if problems := journal.controls.audible(name, node.findings):
            worst = gravest(problems)
            (health.failing if worst else health.doubts)[name] = f"{(one := worst or problems[0]).label}: {one.message}"
        if sizes := [card.memory_mib for card in node.cards if card.memory_mib and not card.gone]:
            health.gpu_memory[name] = min(sizes)

    if not journal.last_sweep:
        why = journal.troubles[0] if journal.troubles else f"no sweep is on record in {journal.store.folder}"
        health.missing.append(f"the nodes' health is not known: {why}")
    elif journal.last_sweep < now - STALE:
        health.missing.append(f"the last sweep was {age(now - journal.last_sweep)} ago")
    return health
