"""Compares the open alerts with those that have been told, and posts the difference for each destination."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.model.alerts import Alert, AlertState, Destination, Urgency, most_urgent
from smedic.model.cases import Case
from smedic.model.records import Message
from smedic.notify import delivery, messages
from smedic.notify.destinations import Service, least_urgency, service_of, wakes_for_everything
from smedic.util.errors import SmedicError

REPEAT_AFTER = 3600


@dataclass
class Difference:
    news: list[tuple[Alert, Urgency]] = field(default_factory=list)
    """The alerts that are worth a message, each with the urgency by which destinations take it."""
    updates: list[tuple[Alert | None, Alert]] = field(default_factory=list)
    """Each alert as it was and as it is, if a receiver that keeps alerts should know."""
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
        self.destinations = list(self.state.destinations)
        if not transaction.is_reliable:  # What cannot be taken out of the outbox would be sent by every sweep.
            transaction.state.outbox = []

    def add_destinations(self, own: Sequence[Destination]) -> None:
        """For a run with settings of its own. It takes no news away from the site's destinations."""
        self.destinations = list({one.id: one for one in [*self.destinations, *own]}.values())

    def set_destinations(self, sites: Sequence[Destination], settings_file: str) -> None:
        """Make these the site's. One that is new gets what waits for one that is gone: a URL has been corrected."""
        transaction, before, ids = self.transaction, {one.id for one in self.destinations}, {one.id for one in sites}
        gone = {*before, *self.state.former} - ids
        orphans = [message for message in transaction.state.outbox if message.destination in gone]
        for destination in (one for one in sites if one.id not in before):
            inherited = [message for message in orphans if _suits(message, destination)]
            delivery.remove(inherited, transaction)
            delivery.post(inherited, destination, transaction)
            self._post_events(destination, Difference(updates=[(None, one) for one in self.state.alerts.values()]))
        former = sorted({message.destination for message in transaction.state.outbox} & gone)
        self.state = replace(self.state, destinations=list(sites), former=former, settings_file=settings_file)
        self.destinations = list(sites)

    def update(self, alerts: Mapping[str, Alert], *, muted: Collection[str] = ()) -> None:
        """Make these the open alerts, and post what has changed. People have heard of the `muted` ones otherwise."""
        difference, before, after = Difference(), self.state.alerts, {}
        overdue = {alert.kind for subject, alert in alerts.items() if self._is_overdue(before.get(subject), alert)}
        for subject, current in alerts.items():
            old = before.get(subject)
            if old and old.case and current.case and old.case != current.case:
                difference.ends.append(old)
                old = None
            is_repeated = current.urgency is Urgency.PAGE and current.kind in overdue
            after[subject] = self._compare(old, current, difference, is_repeated=is_repeated, is_muted=subject in muted)
        difference.ends += [old for subject, old in before.items() if subject not in alerts]
        self.state = replace(self.state, alerts=after)

        ends = self._with_cases(difference.ends)
        has_switches = self.transaction.cluster.nodes and any(alert.switch for alert, _ in difference.news)
        switches = self.transaction.slurm.topology().leaves if has_switches else {}
        for destination in self.destinations:
            self._post_events(destination, difference)
            if service_of(destination) is Service.APPRISE:
                delivery.post(self._messages(destination, difference, ends, switches), destination, self.transaction)

    def post(self, message: Message, *, is_routine: bool = False) -> None:
        """Post a message that is about no alert. A routine one goes to no service that would wake someone for it."""
        for destination in self.destinations:
            if _suits(message, destination) and not (is_routine and wakes_for_everything(destination)):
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

    def _is_overdue(self, old: Alert | None, alert: Alert) -> bool:
        if not old or alert.urgency is not Urgency.PAGE or 0 <= self.now - old.told < REPEAT_AFTER:
            return False
        # smedic's own troubles have no case that someone could acknowledge.
        is_all_paused = any(not pause.nodes for pause in self.transaction.controls.pauses)
        return not (is_all_paused and alert.key.startswith("smedic/"))

    def _compare(
        self, old: Alert | None, alert: Alert, difference: Difference, *, is_repeated: bool, is_muted: bool
    ) -> Alert:
        """Add to the difference what has changed. Returns the alert as it is to be stored."""
        if not old:
            alert, is_news, reach = replace(alert, highest=alert.urgency), True, alert.urgency
        else:
            has_risen = not old.urgency.reaches(alert.urgency) or (old.is_covered and not alert.is_covered)
            is_news, reach = is_repeated or has_risen or not alert.topics <= old.topics, old.urgency
            highest, case = most_urgent(old.highest, alert.urgency), old.case or alert.case
            alert = replace(alert, key=old.key, case=case, since=old.since, told=old.told, highest=highest)
        if is_news:
            alert = replace(alert, told=self.now)
            if not is_muted and not alert.is_covered:
                difference.news.append((alert, most_urgent(reach, alert.urgency)))
        if is_news or (old and old.urgency is not alert.urgency):
            difference.updates.append((old, alert))
        return alert

    def _with_cases(self, ends: Sequence[Alert]) -> list[tuple[Alert, Case | None]]:
        """The ends to tell people of. They include the cases that have opened and closed between two runs."""
        closed, since = {}, min(self.state.closed_until or self.now, self.now)
        if self.transaction.is_reliable:
            self.transaction.save()
            with self.transaction.tolerant():
                closed = {case.id: case for case in database.closed_cases(self.transaction.store.folder, since)}
            until = max([since, *(case.closed or 0 for case in closed.values())])
            self.state = replace(self.state, closed_until=min(until, self.now))
        told = [(alert, closed.pop(alert.case or "", None)) for alert in ends]
        untold = [(Alert(case.id, Urgency.INFO, "", "", node=case.node), case) for case in closed.values()]
        # With a new history a node gets a new case, although nothing has ended.
        return [(alert, case) for alert, case in [*told, *untold] if case or alert.node not in self.state.alerts]

    def _messages(
        self,
        destination: Destination,
        difference: Difference,
        ends: Sequence[tuple[Alert, Case | None]],
        switches: Mapping[str, str],
    ) -> list[Message]:
        least = least_urgency(destination)
        news = [alert for alert, reach in difference.news if reach.reaches(least)]
        ends = [(alert, case) for alert, case in ends if alert.highest.reaches(least)]
        if wakes_for_everything(destination):
            news, ends = [alert for alert in news if not alert.is_routine], []
        return [*messages.about_ends(ends, self.now), *messages.about_alerts(news, switches, self.now)]

    def _post_events(self, destination: Destination, difference: Difference) -> None:
        """For PagerDuty an alert is open while it has the least urgency that the destination takes."""
        if service_of(destination) is not Service.PAGERDUTY:
            return
        least = least_urgency(destination)
        events = [(alert, True) for alert in difference.ends if alert.urgency.reaches(least)]
        for old, alert in difference.updates:
            if alert.urgency.reaches(least) or (old and old.urgency.reaches(least)):
                events.append((alert, not alert.urgency.reaches(least)))
        outbox = [Message(self.now, "", "", urgent=False, alert=alert, is_over=is_over) for alert, is_over in events]
        delivery.post(outbox, destination, self.transaction)


def _suits(message: Message, destination: Destination) -> bool:
    service = service_of(destination)
    if message.alert:  # A new destination is sent the open alerts anyway.
        return service is Service.PAGERDUTY and message.is_over
    if message.owner:
        return service is Service.OWNERS
    return service is Service.APPRISE and message.urgency.reaches(least_urgency(destination))
