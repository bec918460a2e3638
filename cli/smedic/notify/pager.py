"""Compares the open alerts with those that have been told, and posts the difference for each destination."""

import socket
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.model.alerts import Alert, AlertState, Destination, Site, Urgency, most_urgent
from smedic.model.cases import Case
from smedic.model.records import Message
from smedic.notify import delivery, messages
from smedic.notify.alerts import HISTORY, OWN_TROUBLES
from smedic.notify.destinations import Service, least_urgency, service_of, wakes_for_everything
from smedic.status.concerns import is_watched
from smedic.util.errors import SmedicError


@dataclass(frozen=True)
class AlertNews:
    alert: Alert
    reach: Urgency
    """The higher of its last and its present urgency, so that whoever was paged hears that it has eased."""
    is_reminder: bool


@dataclass
class AlertChanges:
    news: list[AlertNews] = field(default_factory=list)
    """What is worth a message."""
    updates: list[Alert] = field(default_factory=list)
    """What a receiver that keeps alerts should know."""
    ends: list[Alert] = field(default_factory=list)


class Pager:
    """One run's messages. Make it under the lock, and end with `deliver`."""

    def __init__(self, transaction: Transaction) -> None:
        self.transaction, self.now = transaction, transaction.clock.now()
        self.state, self.troubles = AlertState(), list[str]()
        try:
            self.state = transaction.store.clerk.alerts()
        except SmedicError as error:
            self.troubles.append(str(error))
        self._stored = replace(self.state)
        self.destinations = _all_of(self.state.sites)
        if not transaction.is_reliable:  # What cannot be taken out of the outbox would be sent by every sweep.
            transaction.state.outbox = []

    def knows(self, settings_file: str) -> bool:
        """Whether cron uses these settings, or nothing shows that it uses others."""
        return settings_file in self.state.sites or all(site.until < self.now for site in self.state.sites.values())

    def add_destinations(self, own: Sequence[Destination]) -> None:
        """A run tells the site's destinations as well as its own, so that it takes no news away from them."""
        self.destinations = list({one.id: one for one in [*self.destinations, *own]}.values())

    def set_destinations(self, settings_file: str, own: Sequence[Destination]) -> None:
        """Keep them as the last good ones. One that is new gets what waits for one that is gone."""
        transaction, before = self.transaction, {one.id: one for one in self.destinations}
        sites = {file: site for file, site in self.state.sites.items() if self.now <= site.until}
        overdue_after, old = transaction.settings.history.overdue_after, sites.get(settings_file)
        # It is renewed only now and then, so that most sweeps need not write the file.
        is_fresh = old and old.destinations == own and overdue_after < old.until - self.now <= 2 * overdue_after
        if not is_fresh:
            sites[settings_file] = Site(list(own), self.now + 2 * overdue_after)
        self.destinations = _all_of(sites)
        gone = {*before, *self.state.former} - {one.id for one in self.destinations}
        orphans = [message for message in transaction.state.outbox if message.destination in gone]
        for destination in own:
            if destination.id not in before:
                inherited = [message for message in orphans if _suits(message, destination)]
                delivery.remove(inherited, transaction)
                delivery.post(inherited, destination, transaction)
            if destination.id not in before or destination.least != before[destination.id].least:
                self._post_events(destination, self.state.alerts.values(), [], was=before.get(destination.id))
        former = sorted({message.destination for message in transaction.state.outbox} & gone)
        self.state = replace(self.state, sites=sites, former=former)

    def update(self, alerts: Mapping[str, Alert], *, muted: Collection[str] = ()) -> None:
        """Make these the open alerts, and post what has changed. People have heard of the `muted` ones otherwise."""
        changes, before, after = AlertChanges(), self.state.alerts, {}
        overdue = {alert.kind for subject, alert in alerts.items() if self._is_overdue(before.get(subject), alert)}
        for subject, current in alerts.items():
            old = before.get(subject)
            if old and old.case and current.case and old.case != current.case:
                changes.ends.append(old)
                old = None
            is_repeated = current.urgency is Urgency.PAGE and current.kind in overdue
            after[subject] = self._compare(old, current, changes, is_repeated=is_repeated, is_muted=subject in muted)
        changes.ends += [old for subject, old in before.items() if subject not in alerts]
        keys = {alert.key for alert in after.values()}
        history = self.transaction.state.timestamps.began if self.transaction.is_reliable else None
        lost = [] if history and history == self.state.posted_in else self.state.unsent_ends
        ended = {alert.key: alert for alert in [*self._waiting_to_open(), *lost, *changes.ends]}
        resolved = [alert for key, alert in ended.items() if key not in keys]
        # Without an outbox nothing shows which events have arrived, and PagerDuty takes a repeated one for the same.
        was_lost = self.state.posted_in != history or any(old.kind == HISTORY for old in before.values())
        if was_lost or not self.transaction.is_reliable:
            changes.updates = [*after.values()]
        waiting = {one.alert.key for one in self.transaction.state.outbox if one.alert} - keys - ended.keys()
        unsent = [*(alert for alert in self.state.unsent_ends if alert.key in waiting), *resolved]
        self.state = replace(self.state, alerts=after, unsent_ends=unsent, posted_in=history)

        ends = self._with_cases(changes.ends)
        switches = self.transaction.switches() if any(news.alert.switch for news in changes.news) else {}
        for destination in self.destinations:
            self._post_events(destination, changes.updates, resolved)
            if service_of(destination) is Service.APPRISE:
                delivery.post(self._messages(destination, changes, ends, switches), destination, self.transaction)

    def post(self, message: Message) -> None:
        """Post a message that is about no alert."""
        for destination in self.destinations:
            if _suits(message, destination):
                delivery.post([message], destination, self.transaction)

    def save(self) -> None:
        """The outbox goes first, so that a run that is killed in between repeats a message and loses none."""
        self.transaction.save()
        if self.state != self._stored:
            self._stored = replace(self.state)
            try:
                self.troubles += filter(None, [self.transaction.store.clerk.save_alerts_somehow(self.state)])
            except SmedicError as error:
                self.troubles.append(str(error))

    def deliver(self, *, heartbeat: bool = False) -> None:
        """Save, release the lock and send. It raises if anything could not be sent or kept."""
        self.save()
        try:
            delivery.deliver(self.destinations, [*self.state.alerts.values()], self.transaction, heartbeat=heartbeat)
        except SmedicError as error:
            self.troubles.insert(0, str(error))
        if self.troubles:
            raise SmedicError("; ".join(dict.fromkeys(self.troubles)))

    def _waiting_to_open(self) -> list[Alert]:
        """The alerts in the outbox. Nothing else knows of those that a run has posted just before it was killed."""
        ids = {destination.id for destination in self.destinations}
        own = (message for message in self.transaction.state.outbox if message.destination in ids)
        return [message.alert for message in own if message.alert and not message.is_over]

    def _is_overdue(self, old: Alert | None, alert: Alert) -> bool:
        if not old or alert.urgency is not Urgency.PAGE or 0 <= self.now - old.told < delivery.REPEAT_AFTER:
            return False
        # smedic's own troubles have no case that someone could acknowledge.
        is_all_paused = any(not pause.nodes for pause in self.transaction.controls.pauses)
        return not (is_all_paused and alert.kind in OWN_TROUBLES)

    def _compare(
        self, old: Alert | None, alert: Alert, changes: AlertChanges, *, is_repeated: bool, is_muted: bool
    ) -> Alert:
        """Add to the changes what has changed. Returns the alert as it is to be stored."""
        if old:
            alert = replace(alert, key=old.key, case=old.case or alert.case, since=old.since, told=old.told)
            has_risen = not old.urgency.reaches(alert.urgency) or (old.is_covered and not alert.is_covered)
            is_new = has_risen or not alert.topics <= old.topics
        else:
            # Several clusters may share a receiver. A case's id is unique as it is.
            alert, is_new = replace(alert, key=alert.case or f"{socket.gethostname()}/{alert.key}"), True
        earlier = old or alert
        alert = replace(alert, highest=most_urgent(earlier.highest, alert.urgency))
        if is_new or is_repeated:
            alert = replace(alert, told=self.now)
            if not is_muted and not alert.is_covered:
                changes.news.append(AlertNews(alert, most_urgent(earlier.urgency, alert.urgency), not is_new))
        if is_new or is_repeated or earlier.urgency is not alert.urgency:
            changes.updates.append(alert)
        return alert

    def _with_cases(self, ends: Sequence[Alert]) -> list[tuple[Alert, Case | None]]:
        """The ends to tell people of. They include the cases that have opened and closed between two runs."""
        closed = self._take_closed_cases()
        told = [(alert, closed.pop(alert.case or "", None)) for alert in ends]
        untold = [(Alert(case.id, Urgency.INFO, "", "", node=case.node), case) for case in closed.values()]
        # With a new history a node gets a new case, although nothing has ended.
        return [(alert, case) for alert, case in [*told, *untold] if case or alert.node not in self.state.alerts]

    def _take_closed_cases(self) -> dict[str, Case]:
        """Those that have closed since the last call, by id. A clock that was ahead has dated some in the future."""
        transaction, since, closed = self.transaction, min(self.state.closed_until or self.now, self.now), []
        if not transaction.is_reliable:
            return {}
        transaction.save()
        with transaction.tolerant():
            closed = [one for one in database.closed_cases(transaction.store.folder, since) if _ended(one) <= self.now]
        self.state = replace(self.state, closed_until=max([since, *map(_ended, closed)]))
        return {case.id: case for case in closed if is_watched(case.node, transaction) or case.attempts or case.faults}

    def _messages(
        self,
        destination: Destination,
        changes: AlertChanges,
        ends: Sequence[tuple[Alert, Case | None]],
        switches: Mapping[str, str],
    ) -> list[Message]:
        least, wakes = least_urgency(destination), wakes_for_everything(destination)
        news = [one for one in changes.news if one.reach.reaches(least) and not (wakes and one.alert.is_routine)]
        ends = [(alert, case) for alert, case in ends if alert.highest.reaches(least) and not wakes]
        reminders = {one.alert.key for one in news if one.is_reminder}
        about_news = messages.about_alerts([one.alert for one in news], reminders, switches, self.now)
        return [*messages.about_ends(ends, self.now), *about_news]

    def _post_events(
        self, destination: Destination, updates: Iterable[Alert], ends: Sequence[Alert], was: Destination | None = None
    ) -> None:
        """For PagerDuty an alert is open while it has the least urgency that the destination takes, or `was` took."""
        if service_of(destination) is not Service.PAGERDUTY:
            return
        least = least_urgency(destination)
        events = [(alert, True) for alert in ends if alert.highest.reaches(least)]
        for alert in updates:
            if alert.highest.reaches(least) or (was and alert.urgency.reaches(least_urgency(was))):
                events.append((alert, not alert.urgency.reaches(least)))
        outbox = [Message(self.now, "", "", urgent=False, alert=alert, is_over=is_over) for alert, is_over in events]
        delivery.post(outbox, destination, self.transaction)


def _all_of(sites: Mapping[str, Site]) -> list[Destination]:
    return list({one.id: one for site in sites.values() for one in site.destinations}.values())


def _ended(case: Case) -> float:
    return case.closed or case.opened


def _suits(message: Message, destination: Destination) -> bool:
    service = service_of(destination)
    if message.alert:  # A new destination is sent the open alerts anyway.
        return service is Service.PAGERDUTY and message.is_over
    if message.owner:
        return service is Service.OWNERS
    if message.is_routine and wakes_for_everything(destination):
        return False
    return service is Service.APPRISE and message.urgency.reaches(least_urgency(destination))
