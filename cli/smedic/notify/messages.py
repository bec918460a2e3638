"""The messages that people read in a chat or a mail. Nodes that go together share one."""

import shlex
import socket
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from smedic.model.alerts import Alert, Urgency, most_urgent
from smedic.model.cases import Case, Owner
from smedic.model.records import Message
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold, natural, nodes_in_words
from smedic.util.words import age, count, inert, one_line

MOST_LINES = 20


def message(now: float, title: str, lines: Sequence[str], urgency: Urgency, *, may_mention: bool = False) -> Message:
    """Build a message. `may_mention` is for a site's own text, which may mention people in a chat.

    In other text, such as a node's output or reason, a space breaks mentions and links, as in `@ here`.
    """
    title = one_line(f"smedic on {socket.gethostname()} [{urgency}]: {title}", 200)
    body = "\n".join(one_line(line, 600) for line in lines)
    if not may_mention:
        title, body = inert(title), inert(body)
    return Message(now, title, body, urgent=urgency is Urgency.PAGE, is_ticket=urgency is Urgency.TICKET)


def routine(now: float, title: str, lines: Sequence[str]) -> Message:
    return replace(message(now, title, lines, Urgency.INFO), is_routine=True)


def shortened(lines: list[str]) -> list[str]:
    return lines if len(lines) <= MOST_LINES else [*lines[:MOST_LINES], f"... and {len(lines) - MOST_LINES} more"]


def shared_switch(names: Collection[str], switches: Mapping[str, str]) -> list[str]:
    under = {switches.get(name) for name in names}
    if len(names) < 2 or len(under) > 1 or None in under or len(set(switches.values())) < 2:
        return []
    (switch,) = under
    return [f"These are {len(names)} of the {sum(its == switch for its in switches.values())} nodes under {switch}."]


def folded(lines: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of a node and a line, each line once, behind its nodes."""
    return [f"{nodes_in_words(names)}: {line}" for line, names in grouped((line, n) for n, line in lines).items()]


def body_of(alerts: Sequence[Alert], switches: Mapping[str, str]) -> list[str]:
    """The text for one alert, or for those of several nodes."""
    first = alerts[0]
    if not first.node:
        return [*shortened(list(first.lines)), *first.advice]
    nodes = {alert.node: alert for alert in alerts if alert.node}
    lines = shortened(folded((name, line) for name, alert in nodes.items() for line in alert.lines))
    advice = grouped((line, name) for name, alert in nodes.items() for line in alert.advice)
    commands = (line.replace("NODES", shlex.quote(fold(names))) for line, names in advice.items())
    return [*lines, *shared_switch(nodes, switches), *commands, f"Next: smedic node {first.node}"]


def about_alerts(
    alerts: Sequence[Alert], reminders: Collection[str], switches: Mapping[str, str], now: float
) -> Iterator[Message]:
    """`reminders` are the keys of those that have nothing new."""
    ordered = sorted(alerts, key=lambda alert: (-alert.urgency.rank, natural(alert.node or "")))
    for group in _groups(ordered, switches):
        title = group[0].headline
        if len(group) > 1:
            summaries, kinds = {alert.summary for alert in group}, sorted({alert.kind for alert in group})
            what = summaries.pop() if len(summaries) == 1 else f"{count(len(group), 'node')}: {', '.join(kinds)}"
            title = f"{nodes_in_words([alert.node for alert in group if alert.node])}: {what}"
        one = message(now, title, body_of(group, switches), most_urgent(*(alert.urgency for alert in group)))
        is_routine, is_reminder = all(a.is_routine for a in group), all(a.key in reminders for a in group)
        yield replace(one, is_routine=is_routine, is_reminder=is_reminder)


def _groups(alerts: Sequence[Alert], switches: Mapping[str, str]) -> list[list[Alert]]:
    """Group the alerts by kind, and then join the kinds that have struck under one and the same switch."""
    has_several = len(set(switches.values())) > 1
    places = []
    for kind, group in grouped((alert.kind if alert.node else alert.key, alert) for alert in alerts).items():
        under = {None if alert.is_routine else alert.switch for alert in group}
        is_local = has_several and len(under) == 1 and None not in under
        places += [(("switch", *under) if is_local else ("kind", kind), alert) for alert in group]
    return list(grouped(places).values())


def about_ends(ends: Sequence[tuple[Alert, Case | None]], now: float) -> Iterator[Message]:
    """One message for all nodes whose trouble has ended, and one for each other alert."""
    nodes = {alert.node: (alert, case) for alert, case in ends if alert.node}
    if nodes:
        lines = folded((name, _how_it_ended(*nodes[name])) for name in sorted(nodes, key=natural))
        title = lines[0] if len(nodes) == 1 else f"{nodes_in_words(nodes)}: {count(len(nodes), 'case')} closed"
        yield routine(now, title, shortened(lines))
    for alert, _ in ends:
        if not alert.node:
            lines = [f"This has ended after {age(now - alert.since)}: {alert.summary}"]
            yield routine(now, f"ended: {alert.summary}", lines)


def _how_it_ended(alert: Alert, case: Case | None) -> str:
    if not case:
        return f"no longer swept, or no longer on record: {alert.summary}" if alert.case else f"ended: {alert.summary}"
    lasted = age((case.closed or case.opened) - case.opened)
    was = f"{case.cause.label}: {case.cause.message}" if case.cause else case.hold or alert.summary
    if case.removed:
        return f"closed after {lasted}, since Slurm no longer has it; was {was}"
    if not case.outages:
        return f"well again after {lasted}; was {was}"
    work = ", ".join(dict.fromkeys(attempt.work for attempt in case.attempts))
    means = f", through {work}" if work and (case.cause or case.owner is not Owner.PLANNED) else ""
    return f"back in service after {lasted}{means}; was {was}"
