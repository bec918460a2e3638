"""One run's view of the history: it catches up with Slurm, takes note of what happens, and writes that down.

Trouble with the history is collected and never raised, so that it cannot stop a drain.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from smedic.act import Objection, carry_out, expected, shows
from smedic.basics.errors import SmedicError
from smedic.core.findings import Finding, warn
from smedic.core.records import (
    Batch,
    Event,
    EventKind,
    Held,
    Intent,
    Memory,
    NodeRecord,
    Observation,
    Outage,
    Release,
    Told,
)
from smedic.core.results import Action, Kind
from smedic.history import database, tracking
from smedic.history.clerk import Request
from smedic.history.lock import locked
from smedic.history.scratch import Scratch
from smedic.history.store import Store
from smedic.policy.controls import Controls
from smedic.policy.holds import SMEDIC, Hold, hold_on
from smedic.settings.schema import Settings
from smedic.slurm.client import Slurm
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node

Plan = tuple[Action, Objection]
_WORK = (EventKind.DIAG, EventKind.PLAYBOOK)
"""A hold for these alone is no drain, and its end no repair."""


class Journal:
    def __init__(self, store: Store, settings: Settings, *, writes: bool) -> None:
        self.store, self.settings, self.writes = store, settings, writes
        self.troubles: list[str] = []
        self.memory, self.batch, self.controls, self.cluster = Memory(), Batch(), Controls(), Cluster()
        self.has_memory, self.has_lock = False, False
        self.scratch = Scratch(store.folder)
        with self.tolerant():
            self.controls = store.controls().at(time.time())
        with self.tolerant():
            self.memory, self.has_memory = database.load(store.folder), True
        # What could not be read must not be overwritten.
        self.writes &= self.has_memory

    @classmethod
    @contextmanager
    def open(cls, settings: Settings) -> Iterator["Journal"]:
        """For a run that changes things. Read Slurm only inside, since another run may be acting until then."""
        store = Store()
        with locked(store.folder) as trouble:
            journal = cls(store, settings, writes=True)
            journal.has_lock = not trouble
            if trouble:
                journal.troubles.append(trouble)
                journal.memory.intents.clear()  # Their run may well be alive.
            elif journal.scratch.read() is not None:
                # The history has a gap, in which a node may have failed.
                for name in list(journal.memory.records):
                    journal.update(name, streak=None)
            yield journal
            journal.save()
            if journal.is_reliable:
                journal.scratch.clear()
            else:
                journal.scratch.write(journal.scratch.read() or "")

    @classmethod
    def read(cls, settings: Settings, cluster: Cluster) -> "Journal":
        journal = cls(Store(), settings, writes=False)
        journal.catch_up(cluster)
        return journal

    @property
    def is_reliable(self) -> bool:
        """Whether the next run will know what this one has done."""
        return self.writes and self.has_lock

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Its troubles, as findings about this host."""
        return tuple(warn("unavailable", trouble).of("history") for trouble in self.troubles)

    @property
    def last_sweep(self) -> float | None:
        """An admin's look must not hide that cron has stopped, so it counts only if there is no other."""
        seen = (record.recorded for record in self.memory.records.values())
        return self.memory.marks.swept or max(filter(None, seen), default=None)

    def record(self, name: str) -> NodeRecord:
        return self.memory.records.get(name) or NodeRecord(name)

    def update(self, name: str, **changes: Any) -> None:
        self._put(replace(self.record(name), **changes))

    def mark(self, **changes: float) -> None:
        self.memory.marks = replace(self.memory.marks, **changes)

    def note(self, *events: Event) -> None:
        self.batch.events += events

    def catch_up(self, cluster: Cluster) -> None:
        """Settle what an interrupted run has left, and note the holds that others have placed and lifted."""
        self.cluster, now = cluster, time.time()
        self.mark(began=self.memory.marks.began or now)
        for intent in self.memory.intents:
            node = cluster.nodes.get(intent.event.node)
            if node and intent.action and shows(node, intent.action):
                self._done(intent, intent.action)
            else:
                self.give_up(intent, "smedic was interrupted, and Slurm does not show it")
        for name, node in cluster.nodes.items():
            before = self.record(name)
            self._put(after := tracking.with_hold(before, node, now), now)
            if after.held and (hold := hold_on(node)) and _is_new(after.held, before.held, node, hold):
                at = min(after.held.stamp or now, now)
                self.note(tracking.event_about(after, hold.cause, EventKind.HELD, hold.description, at, hold.holder))
                if hold.ours:  # A hook's drain is news, even for a fault that was news before.
                    self.update(name, told=Told(digested=after.told.digested))
            elif before.held and not after.held:
                self.note(Event(now, name, EventKind.RELEASED, f"was {before.held.description}"))
                self.update(name, returns=(), release=Release(now, None))
                if before.held.for_repair:
                    self.repaired(name)

    def repaired(self, name: str) -> None:
        """What sweeps have seen in the node's logs and counters so far does not fail it again."""
        self.update(name, repaired=self.record(name).recorded)

    def observe(
        self, name: str, seen: Observation, started: float, hold: Hold | None = None, *, on_duty: bool = False
    ) -> tuple[Finding, ...]:
        """The findings, with any hang that has now lasted."""
        before, now = self.record(name), time.time()
        after, findings = tracking.after_sweep(before, seen, hold, started, now, on_duty=on_duty)
        self._put(after)
        events = list(tracking.changes(before, after, now))
        if after.samples != before.samples:
            self.note(*tracking.log_events(after, seen.logged, seen.read_at or now))
        self.note(*events)
        failing = {event.check for event in events if event.kind is EventKind.FAIL}
        self.batch.evidence += [replace(item, at=now) for item in seen.evidence if failing.intersection(item.checks)]
        return findings

    def act(
        self, slurm: Slurm, plans: Mapping[str, Plan], who: str, kind: EventKind | None = None
    ) -> dict[str, Action]:
        """Write down what is about to be done, do it, and note what came of it."""
        intents = [self._intent(name, action, who, kind) for name, (action, _) in plans.items()]
        self.intend(intents)
        outcomes = {}
        for intent, (name, (action, objection)) in zip(intents, plans.items(), strict=True):
            if who == SMEDIC and action.kind is Kind.RESUME and self.troubles:
                outcome = Action(Kind.NONE, "not resumed while the history is in trouble")
            else:
                outcome = carry_out(slurm, self.cluster, name, action, objection)
            if outcome.applied:
                self._done(replace(intent, event=replace(intent.event, at=time.time())), outcome)
                changed = expected(self.cluster.nodes[name], outcome)
                self.cluster = replace(self.cluster, nodes={**self.cluster.nodes, name: changed})
            else:
                self.batch.settled.append(intent.id)
                if who != SMEDIC and outcome.withheld:
                    text = f"no {intent.event.kind}: {outcome.why}"
                    self.note(replace(intent.event, kind=EventKind.WITHHELD, text=text))
            outcomes[name] = outcome
        self.save()
        return outcomes

    def intend(self, intents: Sequence[Intent]) -> None:
        self.batch.intents += intents
        self.save()

    def confirm(self, intent: Intent) -> None:
        self.batch.settled.append(intent.id)
        self.note(intent.event)

    def give_up(self, intent: Intent, why: str) -> None:
        """It is not repeated. If it is still called for, a sweep decides on it anew."""
        text = f"{intent.event.kind} ({intent.event.text}): {why}"
        self.confirm(replace(intent, event=replace(intent.event, kind=EventKind.UNCONFIRMED, text=text)))

    def save(self, *, forget_before: float = 0) -> None:
        batch, self.batch = self.batch, Batch()
        if self.writes and (batch != Batch() or forget_before):
            held = tuple(name for name, record in self.memory.records.items() if record.held)
            # After one failure no more is tried, because a locked database would delay every step.
            self.writes = False
            with self.tolerant():
                reply = self.store.write(
                    Request(replace(batch, marks=self.memory.marks, forget_before=forget_before), held)
                )
                self.writes = True
                if reply.complaint:
                    raise SmedicError(reply.complaint)

    def _intent(self, name: str, action: Action, who: str, kind: EventKind | None) -> Intent:
        record, node = self.record(name), self.cluster.nodes[name]
        hold = hold_on(expected(node, action) if action.kind is Kind.DRAIN else node)
        cause = next((f for f in record.findings if f.label == hold.label), hold.cause) if hold else None
        text = f"{action.reason}; {action.why}" if action.reason and record.held else action.reason or action.why
        if kind in _WORK:
            text = f"{'held' if action.kind is Kind.DRAIN else 'resumed'}: {action.why}"
        return Intent(
            tracking.event_about(record, cause, kind or EventKind(action.kind), text, time.time(), who), action
        )

    def _done(self, intent: Intent, action: Action) -> None:
        self.confirm(intent)
        event = intent.event
        record = self.record(event.node)
        self._put(tracking.with_hold(record, expected(self.cluster.nodes[event.node], action), event.at), event.at)
        if event.kind in _WORK:
            return
        if action.kind is Kind.RESUME and event.who == SMEDIC:
            self.update(event.node, returns=(*record.returns, event.at)[-20:])
        elif action.kind is Kind.RESUME:
            self.update(event.node, returns=(), release=Release(event.at, event.who))

    def _put(self, record: NodeRecord, at: float = 0) -> None:
        before = self.record(record.name)
        if before.held and not record.held:
            self.batch.outages.append(Outage(record.name, before.held.since, at, before.held.gpus))
        if record != before:
            self.memory.records[record.name] = self.batch.records[record.name] = record

    @contextmanager
    def tolerant(self) -> Iterator[None]:
        try:
            yield
        except SmedicError as error:
            if str(error) not in self.troubles:
                self.troubles.append(str(error))


def _is_new(held: Held, before: Held | None, node: Node, hold: Hold) -> bool:
    """A new stamp on our own reason means a new drain, unless Slurm has appended to it or a lease was renewed."""
    if before is None or before.description != held.description:
        return True
    appended = node.reason and " : " in node.reason.text
    return hold.ours and before.stamp not in (None, held.stamp) and not appended and not hold.lease
