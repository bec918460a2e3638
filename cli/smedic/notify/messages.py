"""What notifications say.

Alerts go out at once, for new failures and for drains that were withheld. One cause makes one alert. The daily digest
has new warnings, unknowns that last, and the nodes that sweeps have resumed.
"""

import shlex
import socket
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta

from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.history.gap_marker import GapMarker
from smedic.model.findings import Finding, Remedy, Status, most_severe
from smedic.model.records import EventKind, Message, Told
from smedic.model.results import NodeResult, Report, Withheld
from smedic.policy.controls import Controls
from smedic.policy.holds import SMEDIC
from smedic.report.terminal import alarms, losses, rows
from smedic.status.views import View, hung_jobs, view_of
from smedic.util.nodesets import fold, nodes_in_words
from smedic.util.words import count, inert, one_line

MOST_LINES = 20
REMIND_AFTER = 3600
LASTING = 3
"""An unknown is listed after this many sweeps in a row."""

Topics = dict[str, dict[str, str]]
"""For each heading, the message of each node."""


def message(now: float, title: str, lines: Sequence[str], *, urgent: bool, may_mention: bool = False) -> Message:
    """Build a message. `may_mention` is for a site's own text, which may mention people in a chat."""
    title = one_line(f"smedic on {socket.gethostname()}: {title}", 200)
    body = "\n".join(one_line(line, 500) for line in lines)
    return Message(now, title, body, urgent) if may_mention else Message(now, inert(title), inert(body), urgent)


def shortened(lines: list[str]) -> list[str]:
    return lines if len(lines) <= MOST_LINES else [*lines[:MOST_LINES], f"... and {len(lines) - MOST_LINES} more"]


def shared_switch(names: Collection[str], switches: Mapping[str, str]) -> list[str]:
    under = {switches.get(name) for name in names}
    if len(names) < 2 or len(under) > 1 or None in under or len(set(switches.values())) < 2:
        return []
    (switch,) = under
    return [f"These are {len(names)} of the {sum(its == switch for its in switches.values())} nodes under {switch}."]


def alerts(report: Report, transaction: Transaction, now: float) -> Iterator[Message]:
    paged = {entry for record in transaction.state.records.values() for entry in record.told.paged}
    # Nodes that join an incident are no new one.
    known = {incident.label for incident in report.incidents if f"{incident.label} {Withheld.INCIDENT}" in paged}
    groups: dict[str, list[tuple[NodeResult, View, Finding]]] = defaultdict(list)
    seen = [(node, view_of(node.name, transaction)) for node in report.nodes]
    # Nodes with the same failure are reminded of together.
    overdue = {failure.label for _, view in seen if (failure := _unattended(view)) and _is_due(view.record.told, now)}
    for node, view in seen:
        topics, told = _topics(node, view, transaction.controls), view.record.told
        # With no memory, only a drain is known to be new.
        cause = view.failure or (view.hold and view.hold.stated) if node.action and node.action.applied else None
        if transaction.is_reliable:
            new = most_severe(f for topic, f in topics.items() if topic not in told.paged and f.label not in known)
            unattended = _unattended(view)
            cause = new or cause or (unattended if unattended and unattended.label in overdue else None)
            paged_at = None
            if unattended:
                paged_at = now if cause else told.paged_at or now
            transaction.update(node.name, told=replace(told, paged=tuple(sorted(topics)), paged_at=paged_at))
        if cause:
            # A lost time source shows as `offset` on one node and as `skew` on the next.
            groups[cause.check if cause.remedy is Remedy.FIX else cause.label].append((node, view, cause))

    switches = transaction.slurm.topology().leaves if groups and transaction.cluster.nodes else {}
    for members in groups.values():
        nodes, views, causes = zip(*members, strict=True)
        names, labels = [node.name for node in nodes], sorted({cause.label for cause in causes})
        incidents = tuple(incident for incident in report.incidents if incident.label in labels)
        part = Report(nodes, incidents)
        lines = [*shortened(_lines(part, views)), *alarms(part), *shared_switch(names, switches)]
        lines += shortened([one.advice for one in hung_jobs(views, transaction.slurm)])
        lines += losses(part)
        if left := [view.name for view in views if _unattended(view)]:
            lines.append(f"This repeats every hour. To stop it: smedic note {shlex.quote(fold(left))} TEXT --ack")
        what = causes[0].message if len(members) == 1 else f"{', '.join(labels)} on {len(members)} nodes"
        yield message(now, f"{nodes_in_words(names)}: {what}", [*lines, f"Next: smedic node {names[0]}"], urgent=True)


def history_alert(report: Report, transaction: Transaction, now: float) -> Iterator[Message]:
    """Report a broken history and the failing nodes that are in service, whenever either changes."""
    lines = [*transaction.troubles, *alarms(report)]
    gap, text = transaction.gap or GapMarker(), "\n".join(lines)
    transaction.gap = replace(gap, told=text)
    if gap.told != text and transaction.keep_gap():
        yield message(now, "the history is in trouble", [*lines, "Next: smedic doctor"], urgent=True)


def _unattended(view: View) -> Finding | None:
    """The failure of a node that a limit keeps in service, and that nobody has acknowledged."""
    is_limited = view.withheld in (Withheld.LIMIT, Withheld.INCIDENT)
    return view.failure if is_limited and not (view.record.case and view.record.case.acknowledged_by) else None


def _is_due(told: Told, now: float) -> bool:
    return told.paged_at is not None and not 0 <= now - told.paged_at < REMIND_AFTER


def _topics(node: NodeResult, view: View, controls: Controls) -> dict[str, Finding]:
    """All that is worth a message about this node, each with the failure behind it."""
    topics = {finding.label: finding for finding in reversed(view.problems) if finding.status is Status.FAIL}
    # A hook may have drained it for a fault that this sweep does not see.
    if view.hold and view.hold.check and (cause := view.hold.cause) and not controls.silence_on(view.name, cause):
        topics.setdefault(cause.label, cause)
    if failure := view.failure:
        if (action := view.record.action) and action.withheld:
            topics[f"{failure.label} {action.withheld}"] = failure
        if node.remark and not node.held_by:
            topics[f"{failure.label} resumed"] = failure
    return topics


def _lines(part: Report, views: Sequence[View]) -> list[str]:
    lines = [
        f"{row.nodes}: {row.checks}: {row.message}" + (f" ({row.outcome})" if row.outcome else "")
        for row in rows(part, verbose=False)
        if row.status is Status.FAIL
    ]
    unseen = (view for view in views if view.hold and not any(f.status is Status.FAIL for f in view.record.findings))
    return lines + [f"{v.name}: {v.hold.description}: {v.hold.message}; it does not fail now" for v in unseen if v.hold]


def digest(transaction: Transaction, now: float) -> Iterator[Message]:
    """The digest, if it is due and there is something new."""
    last = transaction.state.timestamps.digested
    today = datetime.combine(date.fromtimestamp(now), transaction.settings.notify.digest_at)
    due = (today if today.timestamp() <= now else today - timedelta(1)).timestamp()
    if last and due <= last <= now:
        return
    passing = _passing(transaction, last) if last else {}
    transaction.mark(digested=now)
    if not last:
        return
    standing, older = _standing(transaction)
    if topics := standing | passing:
        switches = transaction.slurm.topology().leaves if transaction.cluster.nodes else {}
        lines = shortened([_line(heading, nodes, switches) for heading, nodes in topics.items()])
        if older:
            lines.append(f"{count(older, 'older problem')} still there.")
        nodes = {name for names in topics.values() for name in names}
        yield message(now, f"daily digest, {count(len(nodes), 'node')}", [*lines, "Next: smedic status"], urgent=False)


def _standing(transaction: Transaction) -> tuple[Topics, int]:
    """The lasting problems that no digest has listed yet, and the number of those that one has."""
    topics: Topics = defaultdict(dict)
    older = 0
    for name, record in list(transaction.state.records.items()):
        lasting = (s.finding for s in record.standing if s.finding.status is Status.WARN or s.sweeps >= LASTING)
        unsilenced = transaction.controls.unsilenced(name, tuple(lasting))
        # What a failure blinds is no news.
        wanted = (Status.WARN,) if record.status is Status.FAIL else (Status.WARN, Status.UNKNOWN)
        current = {f"{f.status} {f.label}": f.message for f in unsilenced if f.status in wanted}
        for heading, text in current.items():
            if heading in record.told.digested:
                older += 1
            else:
                topics[heading][name] = text
        transaction.update(name, told=replace(record.told, digested=tuple(current)))
    return topics, older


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
