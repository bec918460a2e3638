"""Notifications: each is written to the outbox first, and stays there until it has been delivered."""

import time
from collections.abc import Sequence
from dataclasses import replace

from smedic.basics.errors import SmedicError
from smedic.basics.words import count, moment
from smedic.core.records import Message
from smedic.core.results import Report
from smedic.history.journal import Journal
from smedic.notify.alerts import alerts, stopgap
from smedic.notify.destinations import Destination, destinations
from smedic.notify.digest import digest
from smedic.slurm.client import Slurm

GIVE_UP_AFTER = 7 * 86400
LATE = 60


def notify(report: Report, journal: Journal, slurm: Slurm) -> None:
    now = time.time()
    destinations(journal.settings.notify)  # Which raises before any news counts as told.
    journal.save()  # Which shows whether it can remember what it is about to send.
    more = digest(journal, slurm, now) if journal.is_reliable else stopgap(report, journal, now)
    deliver([*alerts(report, journal, slurm, now), *more], journal)


def deliver(news: Sequence[Message], journal: Journal) -> None:
    now, known = time.time(), destinations(journal.settings.notify)
    # What cannot be taken out of the outbox would be sent by every sweep.
    queue = journal.memory.outbox if journal.is_reliable else []
    new = [replace(message, destination=key, id=f"{message.id}.{key}") for message in news for key in known]
    journal.batch.outbox += new
    journal.save()

    waiting, failed = [], dict[str, Destination]()
    for message in [*queue, *new]:
        # Another admin's settings may name other destinations, whose messages are theirs to send.
        destination = None if message.destination in failed else known.get(message.destination)
        late = f"\n\nThis is from {moment(message.at)}, and could not be sent then." * (now - message.at > LATE)
        if now - message.at > GIVE_UP_AFTER or (destination and destination.send(message, late)):
            journal.batch.settled.append(message.id)
            journal.save()
        else:
            waiting.append(message)
            failed |= {message.destination: destination} if destination else {}
    journal.memory.outbox = waiting
    if failed:
        unsent = sum(message.destination in failed for message in waiting)
        names = ", ".join(destination.name for destination in failed.values())
        outlook = "the next sweep tries again" if journal.writes else "without the history they are lost"
        raise SmedicError(f"could not send {count(unsent, 'message')} to {names}; {outlook}")
