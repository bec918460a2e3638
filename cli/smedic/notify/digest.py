"""The daily digest: the cases that are open, the warnings and unknowns that stand, and what has come and gone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta

from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.model.alerts import Alert
from smedic.model.findings import Finding, Status
from smedic.model.records import EventKind, Message
from smedic.notify.messages import folded, routine, shared_switch, shortened
from smedic.policy.holds import SMEDIC
from smedic.status.views import ticket_and_ack
from smedic.util.nodesets import nodes_in_words
from smedic.util.words import age, count

LASTING = 3
"""An unknown is listed after this many sweeps in a row."""

Topics = dict[str, dict[str, str]]
"""For each heading, the message of each node."""


def digest(transaction: Transaction, alerts: Mapping[str, Alert], now: float) -> Message | None:
    """The digest, if it is due and has something to say."""
    last = transaction.state.timestamps.digested
    today = datetime.combine(date.fromtimestamp(now), transaction.settings.notify.digest_at)
    due = (today if today.timestamp() <= now else today - timedelta(1)).timestamp()
    if last and due <= last <= now:
        return None
    transaction.mark(digested=now)
    if not last:
        return None
    passing = _passing(transaction, last)
    if not (topics := _standing(transaction) | passing) and not alerts:
        return None
    switches = transaction.switches()
    cases = folded(_open_cases(alerts, transaction, now))
    lines = [
        *(alert.summary for alert in alerts.values() if not alert.node),
        *shortened(cases),
        *shortened([_line(heading, nodes, switches) for heading, nodes in topics.items()]),
        "Next: smedic status",
    ]
    others = {name for names in topics.values() for name in names}
    title = f"daily digest, {count(sum(bool(alert.node) for alert in alerts.values()), 'open case')}"
    return routine(now, f"{title} and notes on {count(len(others), 'node')}" if others else title, lines)


def _open_cases(alerts: Mapping[str, Alert], transaction: Transaction, now: float) -> Iterator[tuple[str, str]]:
    """Each node with a line about its case. The most urgent come first, and of those the oldest."""
    for alert in sorted(alerts.values(), key=lambda alert: (-alert.urgency.rank, alert.since)):
        if alert.node:
            case = transaction.record(alert.node).case
            terms = ", ".join([f"open for {age(now - alert.since)}", *(ticket_and_ack(case) if case else ())])
            yield alert.node, f"{alert.summary} ({terms})"


def _standing(transaction: Transaction) -> Topics:
    """The warnings and the lasting unknowns. Those that no digest has listed yet come first."""
    new: Topics = defaultdict(dict)
    older: Topics = defaultdict(dict)
    for name, record in list(transaction.state.records.items()):
        lasting = (one.finding for one in record.standing if one.finding.status is Status.WARN or one.sweeps >= LASTING)
        # What a failure blinds is no news, and a node that does not answer has a case.
        wanted = (Status.WARN,) if record.case else (Status.WARN, Status.UNKNOWN)
        unsilenced = transaction.controls.unsilenced(name, tuple(lasting))
        current = {f"{f.status} {f.label}": f.message for f in unsilenced if f.status in wanted}
        for heading, text in current.items():
            if heading in record.told.digested:
                older[f"{heading}, as before"][name] = text
            else:
                new[heading][name] = text
        transaction.update(name, told=replace(record.told, digested=tuple(current)))
    return new | older


def _passing(transaction: Transaction, since: float) -> Topics:
    topics: Topics = defaultdict(dict)
    events = []
    with transaction.tolerant():
        events = database.events(transaction.store.folder, since=since)
    for event in events:
        warning = Finding(Status.WARN, event.code or "", event.text, check=event.check or "")
        if event.kind is EventKind.RESUME and event.who == SMEDIC:
            topics[f"resumed after {warning.label}"][event.node] = "clean again"
        elif event.kind is EventKind.WARN and not transaction.controls.silence_on(event.node, warning):
            standing = {finding.label for finding in transaction.record(event.node).findings}
            if warning.label not in standing:
                topics[f"warn {warning.label}, since gone"][event.node] = event.text
    return topics


def _line(heading: str, nodes: Mapping[str, str], switches: Mapping[str, str]) -> str:
    first, *others = dict.fromkeys(nodes.values())
    example = f"such as {first}" if others else first
    line = f"{nodes_in_words(nodes)}: {heading}: {example}."
    return " ".join([line, *shared_switch(nodes, switches)])
