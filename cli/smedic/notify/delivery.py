"""Sends what is in the outbox, after the lock is released. A message stays there until its destination has taken it."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue

from smedic.control.transaction import Transaction
from smedic.model.alerts import Alert, Destination
from smedic.model.records import Message
from smedic.notify.destinations import Service, send, service_of, synchronize, why_invalid
from smedic.policy.clock import LEAP
from smedic.util.errors import SmedicError
from smedic.util.grouping import grouped
from smedic.util.processes import is_alive, living_name
from smedic.util.threads import room_for
from smedic.util.words import count, moment

REPEAT_AFTER = 3600
GIVE_UP_AFTER = 7 * 86400
LATE = 60
REQUEST_TIMEOUT = 10

Delivery = tuple[Message | None, Callable[[], bool]]
"""A message, or None for Alertmanager's alerts, and the function that sends it."""
_Results = SimpleQueue[tuple[str, Message | None] | None]
"""What each destination has taken, and None when one is done."""


def post(messages: Sequence[Message], destination: Destination, transaction: Transaction) -> None:
    new = [replace(one, destination=destination.id, id=f"{one.id}.{destination.id}", sender=None) for one in messages]
    # Dated by a clock that has leapt back, they would be given up as old.
    if (true := transaction.timekeeper.anchor.wall) > transaction.clock.now() + LEAP:
        new = [replace(one, at=true) for one in new]
    transaction.state.outbox += new
    transaction.changes.outbox += new


def remove(messages: Sequence[Message], transaction: Transaction) -> None:
    ids = {message.id for message in messages}
    transaction.changes.settled += ids
    transaction.state.outbox = [message for message in transaction.state.outbox if message.id not in ids]


def deliver(
    destinations: Sequence[Destination], alerts: Sequence[Alert], transaction: Transaction, *, heartbeat: bool
) -> None:
    """Claim the waiting messages under the lock, release the lock, and send to all destinations at once."""
    known, now = {destination.id: destination for destination in destinations}, transaction.clock.now()
    with living_name() as sender:
        claimed = [replace(message, sender=sender) for message in _free(known, transaction)]
        transaction.changes.outbox += claimed
        transaction.unlock()

        work: dict[str, list[Delivery]] = grouped(
            (one.destination, (one, partial(send, known[one.destination], _dated(one, now), REQUEST_TIMEOUT)))
            for one in claimed
        )
        beat = transaction.settings.history.overdue_after if heartbeat else None
        for id, destination in known.items():
            if service_of(destination) is Service.ALERTMANAGER:
                work[id] = [(None, partial(synchronize, destination, alerts, now, beat, REQUEST_TIMEOUT))]
        # This also loads Apprise, which is then no part of the deadline.
        invalid = {id: why for id in work if (why := why_invalid(known[id]))}
        left = _send_all({id: one for id, one in work.items() if id not in invalid}, transaction)
    troubles = list(invalid.values())
    for id, number in left.items():
        what = "the alerts" if service_of(known[id]) is Service.ALERTMANAGER else count(number, "message")
        troubles.append(f"could not send {what} to {known[id].name}")
    if troubles:
        outlook = "the next sweep tries again" if transaction.writes else "without the history they are lost"
        raise SmedicError("; ".join([*troubles, outlook]))


def _free(known: Mapping[str, Destination], transaction: Transaction) -> list[Message]:
    """The messages to send now. Of the events about one alert only the last counts, and it never overtakes another."""
    outbox = transaction.state.outbox
    busy = {_thread(message) for message in outbox if is_alive(message.sender)}
    last = {_thread(message): message for message in outbox}
    now = transaction.timekeeper.now
    is_old = {one.id for one in outbox if now - one.at >= (REPEAT_AFTER if one.is_reminder else GIVE_UP_AFTER)}
    free = [one for one in outbox if _thread(one) not in busy]
    remove([one for one in free if one.id in is_old or one is not last[_thread(one)]], transaction)
    # Another admin's settings may name other destinations, whose messages are theirs to send.
    return [one for one in transaction.state.outbox if one.destination in known and _thread(one) not in busy]


def _thread(message: Message) -> tuple[str, str]:
    return message.destination, message.alert.key if message.alert else message.id


def _dated(message: Message, now: float) -> Message:
    if now - message.at <= LATE:
        return message
    return replace(message, body=f"{message.body}\n\nThis is from {moment(message.at)}, and could not be sent then.")


def _send_all(work: Mapping[str, list[Delivery]], transaction: Transaction) -> Counter[str]:
    """Returns how many deliveries each destination has not taken by the deadline."""
    deadline = time.monotonic() + transaction.settings.notify.deadline
    results: _Results = SimpleQueue()
    waiting = deque(work.items())
    for _ in range(room_for(len(work)) if work else 0):
        # A server that answers a byte at a time outlasts every timeout, so its thread may be left behind.
        threading.Thread(target=_send_in_turn, args=(waiting, deadline, results), daemon=True).start()
    left, running = Counter({id: len(deliveries) for id, deliveries in work.items()}), len(work)
    with suppress(Empty):
        while running:
            if not (result := results.get(timeout=max(deadline - time.monotonic(), 0))):
                running -= 1
                continue
            id, message = result
            left[id] -= 1
            if message:
                remove([message], transaction)
                transaction.save()
    return +left


def _send_in_turn(waiting: deque[tuple[str, list[Delivery]]], deadline: float, results: _Results) -> None:
    """A thread takes further destinations if this host has no room for a thread for each."""
    while True:
        try:
            id, deliveries = waiting.popleft()
        except IndexError:
            return
        _send_to_one(id, deliveries, deadline, results)


def _send_to_one(id: str, deliveries: Sequence[Delivery], deadline: float, results: _Results) -> None:
    """Send the oldest first. After a failure send the newest first, so that no refused message holds up the news."""
    waiting, end = list(deliveries), 0
    try:
        while waiting and time.monotonic() < deadline:
            message, attempt = waiting.pop(end)
            if attempt():
                results.put((id, message))
            else:
                end = -1
    finally:
        results.put(None)
