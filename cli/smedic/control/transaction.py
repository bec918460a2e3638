"""One run's view of the history: it catches up with Slurm, takes note of what happens, and writes that down.

Trouble with the history is collected and never raised, so that it cannot stop a drain.

Runs take turns under a lock to change Slurm. Overlapping sweeps count as one. After a crash, the next run records the
interrupted change as done or `unconfirmed`, and does not repeat it. After trouble with the history, clean sweeps are
counted anew.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Self

from smedic.context import Context
from smedic.control.act import Plan, WriteResult, as_drained, carry_out, shows
from smedic.history import database
from smedic.history.gap_marker import GapMarker
from smedic.history.store import Store
from smedic.model.cases import Case
from smedic.model.findings import Finding, Remedy, Status, warn
from smedic.model.records import (
    Anchor,
    Changes,
    Event,
    EventKind,
    Evidence,
    Intent,
    LastTest,
    NewState,
    NodeRecord,
    Observation,
    Release,
    State,
    Told,
)
from smedic.model.results import Action, Kind
from smedic.policy import cases, returns, tracking
from smedic.policy.clock import LEAP, Timekeeper, redated
from smedic.policy.controls import Controls
from smedic.policy.holds import SMEDIC, Hold, hold_on, unsigned
from smedic.policy.requests import Actor, Background, Request
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError

_WORK = (EventKind.DIAG, EventKind.PLAYBOOK)
"""A hold for these alone is no drain, and its end no repair."""


class Transaction:
    def __init__(self, context: Context, store: Store, *, writes: bool) -> None:
        self.context, self.store, self.writes = context, store, writes
        self.settings, self.slurm, self.clock = context.settings, context.slurm, context.clock
        self.troubles: list[str] = []
        self.state, self.changes, self.cluster, self.all_controls = State(), Changes(), Cluster(), Controls()
        self.has_state = self.has_lock = self.is_locked = self.has_written = False
        if writes:
            self._lock()
        with self.tolerant():
            self.all_controls = store.controls()
        with self.tolerant():
            self.state, self.has_state = store.clerk.load() if writes else database.load(store.folder), True
        # What could not be read must not be overwritten.
        self.writes &= self.has_state
        self.gap = GapMarker.read(store.folder)
        if self.gap and not writes and not store.is_ours:  # The public copy cannot show that it has fallen behind.
            self.troubles += [trouble for trouble in self.gap.troubles if trouble not in self.troubles]
        clock, stored = self.clock, self.state.timestamps.anchor
        self.timekeeper = Timekeeper(lambda: Anchor(clock.now(), clock.uptime(), clock.boot_id()), stored)
        self.controls = self.all_controls.at(self.timekeeper.now)

    @classmethod
    @contextmanager
    def open(cls, context: Context, *, catch_up: bool = False, is_one_of_many: bool = False) -> Iterator[Self]:
        """Take the lock, for a run that changes things.

        Read Slurm only inside, as `catch_up` does, since another run may be acting until then. If it `is_one_of_many`,
        the public copy of a large history may wait for a later one, or for the next sweep.
        """
        store = Store()
        try:
            transaction = cls(context, store, writes=True)
            transaction._bridge_gap()
            if catch_up:
                transaction.catch_up(context.slurm.cluster())
            yield transaction
            transaction.unlock()
        finally:
            with suppress(SmedicError):
                store.clerk.unlock()
        if transaction.has_written and (not is_one_of_many or database.is_worth_publishing(store.folder)):
            with transaction.tolerant():
                store.clerk.publish()

    @classmethod
    def read(cls, context: Context, cluster: Cluster | None = None) -> "Transaction":
        """Read the history without the lock, and Slurm unless `cluster` is given. Changes stay in memory."""
        cluster = cluster or context.slurm.cluster()
        transaction = cls(context, Store(), writes=False)
        transaction.catch_up(cluster)
        return transaction

    def unlock(self) -> None:
        """Save and release the lock, before anything slow.

        From here on only what is this run's alone may be changed.
        """
        self.save()
        if self.is_reliable:
            GapMarker.clear(self.store.folder)
        else:
            self._keep_gap()
        if self.is_locked:
            self.is_locked = False
            with self.tolerant():
                self.store.clerk.unlock()

    def _keep_gap(self) -> None:
        """Keep in /run what the history has missed."""
        records = [record for record in self.state.records.values() if record.hangs]
        counted = max((record.counted or 0 for record in records), default=None)
        hangs = {record.name: dict(record.hangs) for record in records}
        self.gap = GapMarker(list(self.troubles), hangs, counted)
        self.gap.write(self.store.folder)

    def _lock(self) -> None:
        with self.tolerant():
            trouble, self.is_locked = self.store.clerk.lock(), True
            if trouble:
                raise SmedicError(trouble)
            self.has_lock = True
            self.store.clerk.upgrade()

    def _bridge_gap(self) -> None:
        if not self.has_lock:
            self.state.intents.clear()  # Their run may well be alive.
        if not self.gap:
            return
        # A node may have failed in the gap.
        for case in self.state.open_cases:
            self.update_case(case.node, streak=None)
        for name in {*self.gap.hangs, *(name for name, record in self.state.records.items() if record.hangs)}:
            self.update(name, hangs=self.gap.hangs.get(name, {}), counted=self.gap.counted)

    def hear_clocks(self, leads: Sequence[float]) -> None:
        self.timekeeper.hear_nodes(leads)
        self.controls = self.all_controls.at(self.timekeeper.now)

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
        """When the last sweep on duty ran. A look does not count, so that it cannot hide that cron has stopped."""
        return self.state.timestamps.swept

    @property
    def last_checked(self) -> float | None:
        """When anyone last checked any node."""
        return max(filter(None, (record.shown.recorded for record in self.state.records.values())), default=None)

    @property
    def is_overdue(self) -> bool:
        """Whether the last sweep is too long ago.

        One in the future was made under a wrong clock, and counts as overdue.
        """
        since = self.clock.now() - (self.last_sweep or 0)
        return not -LEAP <= since <= self.settings.history.overdue_after

    @property
    def background(self) -> Background:
        return Background(self.controls, self.state.records, self.settings)

    def nodes_added(self) -> dict[str, float]:
        """`Timestamps.added`, with the nodes that Slurm has gained since the last scheduled sweep.

        A node that has left stays in it, so that it is not new if it comes back.
        """
        marks, now = self.state.timestamps, self.timekeeper.now
        present = (name for name, node in self.cluster.nodes.items() if not node.is_future)
        since = marks.swept if marks.added and marks.swept and marks.swept <= now else 0
        return dict.fromkeys(present, since) | dict(marks.added)

    def switches(self) -> Mapping[str, str]:
        """Ask Slurm for each node's switch, if it has told of any node."""
        return self.slurm.topology().leaves if self.cluster.nodes else {}

    def record(self, name: str) -> NodeRecord:
        return self.state.records.get(name) or NodeRecord(name)

    def update(self, name: str, **changes: Any) -> None:
        self._put(replace(self.record(name), **changes))

    def update_case(self, name: str, **changes: Any) -> None:
        """Change the node's open case, if it has one."""
        if case := self.record(name).case:
            self._put_case(name, replace(case, **changes))

    def mark(self, **changes: Any) -> None:
        self.state.timestamps = self.changes.timestamps = replace(self.state.timestamps, **changes)

    def note(self, *events: Event) -> None:
        for event in events:
            case = self.record(event.node).case
            if not case and event.kind in _WORK:  # The checks of a repair close the case before the repair reports.
                case = next((one for one in reversed(self.changes.closed) if one.node == event.node), None)
            self.changes.events.append(replace(event, case=event.case or (case.id if case else None)))

    def catch_up(self, cluster: Cluster) -> None:
        """Settle what an interrupted run has left, and note the holds that others have placed and lifted."""
        self.cluster = cluster
        if not self.state.timestamps.began:
            self.mark(began=self.timekeeper.now)
        for intent in self.state.intents:
            node = cluster.nodes.get(intent.event.node)
            if node and intent.action and shows(node, intent.action):
                self._done(intent, intent.action)
            else:
                self.give_up(intent, "smedic was interrupted, and Slurm does not show it")
        self.state.intents = []
        with_case = [case.node for case in self.state.open_cases if cluster.nodes]
        for name in dict.fromkeys([*cluster.nodes, *with_case]):
            self._follow(name)

    def _follow(self, name: str) -> None:
        before, node, now = self.record(name), self.cluster.nodes.get(name), self.clock.now()
        hold = hold_on(node)
        if not (hold or before.case or name in self.cluster.guarded):
            return
        if self.timekeeper.is_sound:
            self._put(before := redated(before, now, is_at_work=bool(hold and hold.lease)))
        is_new = bool(node and hold and _is_new(hold, node, before.case))
        if before.case and before.held_since is not None and not hold:
            text = f"was {before.case.hold}" if node else f"was {before.case.hold}, and Slurm no longer has it"
            self.note(Event(now, name, EventKind.RELEASED, text))
            self.update(name, returns=(), release=Release(now, None))
        self._put_case(name, cases.after_reading_slurm(self.record(name), self.cluster, now, is_new_hold=is_new))
        if hold and is_new and (after := self.record(name)).case:
            at = min(after.case.stamp or now, now)
            event = tracking.event_about(after, hold.cause, EventKind.HELD, hold.description, at, hold.holder)
            self.note(replace(event, state=hold.state, reason=hold.reason))
            if hold.ours:  # A hook's drain is news, even for a fault that was news before.
                self.update(name, told=Told(digested=after.told.digested))

    def observe(
        self, name: str, seen: Observation, started: float, hold: Hold | None = None, *, on_duty: bool = False
    ) -> tuple[Finding, ...]:
        """Record what checks saw.

        Returns the findings, with any hang that has now lasted and the faults that the case remembers. `hold` is given
        only if it was there all through the checks. Only a sweep `on_duty` counts hangs, since an admin who has a look
        may be impatient with `--timeout`.
        """
        if seen.findings and all(finding.is_reserved for finding in seen.findings):
            return seen.findings  # The record is kept by whoever has the node.
        before, node, now = self.record(name), self.cluster.nodes.get(name), self.clock.now()
        after, findings = tracking.after_checks(before, seen, started, now, on_duty=on_duty)
        is_stale = started < (before.mended or 0) <= now
        failures = [] if is_stale else [f for f in self.controls.unsilenced(name, findings) if f.status is Status.FAIL]
        after = replace(after, case=cases.after_checks(after, node, seen, failures, started))
        if after.case:
            counts = seen.complete and not tracking.overlaps(before, started, now)
            after = replace(after, case=replace(after.case, streak=returns.streak(after, hold, started, counts=counts)))
        self._put(after)
        events = list(tracking.changes(before, after, now))
        if after.samples != before.samples:
            self.note(*tracking.log_events(after, seen.logged, seen.read_at or now))
        self.note(*events)
        self._keep_evidence(seen, events, now)
        if node and after.case:
            self._put_case(name, cases.after_reading_slurm(after, self.cluster, now, is_new_hold=False))
        return tracking.with_remembered(findings, after)

    def observe_look(self, name: str, seen: Observation, started: float) -> None:
        """Refresh the findings that reports show, and nothing else."""
        before, now = self.record(name).shown, self.clock.now()
        if all(finding.is_reserved for finding in seen.findings) or started < (before.seen or 0) <= now:
            return
        self.update(name, look=tracking.look_at(before, seen, started))
        self._keep_evidence(seen, list(tracking.changes(before, self.record(name).shown, now)), started)

    def _keep_evidence(self, seen: Observation, events: Sequence[Event], at: float) -> None:
        failing = {event.check for event in events if event.kind is EventKind.FAIL}
        self.changes.evidence += [replace(item, at=at) for item in seen.evidence if failing.intersection(item.checks)]

    def keep_hold_evidence(self, name: str, evidence: Sequence[Evidence]) -> None:
        """The items get one time, by which `node` knows that they belong together."""
        if case := self.record(name).case:
            now = self.clock.now()
            self.changes.evidence += [replace(item, at=now) for item in evidence]
            self.update_case(name, evidence_for=case.hold)

    def repaired(self, name: str, at: float | None = None) -> None:
        """Start afresh: what the node's logs and counters have shown so far fails no check again."""
        self.update(name, repaired=self.record(name).recorded, mended=at or self.clock.now())

    def tested(self, name: str, *kinds: str, has_result: bool) -> None:
        """Record for `--due` that a load test is attempted on the node, or has passed or failed."""
        tests, now = dict(self.record(name).tests), self.clock.now()
        for kind in kinds:
            earlier = tests[kind].result if kind in tests else None
            tests[kind] = LastTest(now, now if has_result else earlier)
        self.update(name, tests=tests)

    def remedied(self, name: str, remedy: Remedy, ordered: float) -> None:
        if case := self.record(name).case:
            self._put_case(name, cases.after_remedy(case, remedy, ordered, hold_on(self.cluster.nodes.get(name))))

    def finished(self, name: str) -> None:
        if case := self.record(name).case:
            self._put_case(name, cases.after_finishing(case, self.clock.now()))

    def vouch(self, name: str, who: str) -> None:
        """End the node's open faults, because a person says that it is repaired."""
        before, now = self.record(name), self.clock.now()
        if not before.case or not before.case.open_faults:
            return
        after = tracking.without_failed_tests(replace(before, case=cases.on_a_persons_word(before.case, now)))
        self.note(*(replace(event, who=who) for event in tracking.changes(before, after, now)))
        self._put(replace(after, release=Release(now, who), mended=now))
        self._put_case(name, after.case)

    def act(
        self,
        plans: Mapping[str, Plan],
        kind: EventKind | None = None,
        *,
        quietly: bool = False,
        watched: Collection[str] = (),
    ) -> dict[str, Action]:
        """Write down what is about to be done, do it, and note what came of it. A renewal is done `quietly`."""
        intents = {} if quietly else {name: self._intent(name, *plan, kind) for name, plan in plans.items()}
        if intents:
            self.intend(list(intents.values()))
        in_trouble = WriteResult(Action(Kind.NONE, "not resumed while the history is in trouble"))
        outcomes = {
            name: in_trouble
            for name, (action, request) in plans.items()
            if request.who == SMEDIC and action.kind is Kind.RESUME and self.troubles
        }
        allowed = {name: plan for name, plan in plans.items() if name not in outcomes}
        outcomes |= carry_out(self.context, self.cluster, self.background, allowed, watched)
        for name, outcome in outcomes.items():
            if outcome.node:
                self.cluster = replace(self.cluster, nodes={**self.cluster.nodes, name: outcome.node})
            if intent := intents.get(name):
                self._settle(intent, outcome)
            elif outcome.action.applied:
                self._follow_own_write(name)
            self._follow(name)
        self.save()
        return {name: outcomes[name].action for name in (*plans, *outcomes)}

    def intend(self, intents: Sequence[Intent]) -> None:
        self.changes.intents += intents
        self.save()

    def confirm(self, intent: Intent) -> None:
        self.changes.settled.append(intent.id)
        self.note(intent.event)

    def give_up(self, intent: Intent, why: str, private: str | None = None) -> None:
        """Record that the intent was not carried out. If it is still called for, a sweep decides on it anew."""
        event = intent.event
        private = f"{event.kind} ({event.private}): {private or why}" if event.private else None
        event = event.not_made(EventKind.UNCONFIRMED, f"{event.kind} ({event.text}): {why}")
        self.confirm(replace(intent, event=replace(event, private=private)))

    def save(self) -> None:
        if self.is_locked and self.timekeeper.differs_from(self.state.timestamps.anchor):
            self.mark(anchor=self.timekeeper.anchor)
        batch, self.changes = self.changes, Changes()
        if self.writes and batch != Changes():
            # After one failure no more is tried, because a locked database would delay every step.
            self.writes = False
            with self.tolerant():
                trouble = self.store.clerk.commit(batch)
                self.writes = self.has_written = True
                if trouble:
                    raise SmedicError(trouble)

    def prune(self) -> None:
        """Forget what is older than `history.keep` and `history.keep_cases`, unless the clock is in doubt."""
        if not self.timekeeper.is_sound:
            return
        before = self.timekeeper.now - self.settings.history.keep
        for name, record in list(self.state.records.items()):
            if record.case and record.case.removed and record.case.removed < before:
                self._close(name, record.case)
        cases_before = min(before, self.timekeeper.now - self.settings.history.keep_cases)
        # An older version has kept cases only as long as events.
        self.mark(cases_pruned=max(self.state.timestamps.cases_pruned or before, cases_before))
        self.changes.forget_before, self.changes.forget_cases_before = before, cases_before
        # No report goes back further than the cases.
        added = self.state.timestamps.added.items()
        recent = {name: at for name, at in added if not 0 < at < cases_before}
        self.mark(added={name: 0.0 for name, _ in added if name in self.cluster.nodes} | recent)
        self.save()

    def _intent(self, name: str, action: Action, request: Request, kind: EventKind | None) -> Intent:
        record, node = self.record(name), self.cluster.nodes[name]
        hold = hold_on(as_drained(node, action) if action.kind is Kind.DRAIN else node)
        cause = next((f for f in record.findings if f.label == hold.label), hold.cause) if hold else None
        is_held = record.held_since is not None
        text = f"{action.reason}; {action.why}" if action.reason and is_held else action.reason or action.why
        if kind in _WORK:
            text = f"{'held' if action.kind is Kind.DRAIN else 'resumed'}: {action.why}"
        event = tracking.event_about(record, cause, kind or EventKind(action.kind), text, self.clock.now(), request.who)
        if action.kind is Kind.RESUME:
            event = replace(event, state=NewState.RESUME, by_playbook=request.actor is Actor.PLAYBOOK)
            return Intent(event, action, vouches=request.force and request.actor is Actor.PERSON)
        reason = None if kind in _WORK else unsigned(action.reason or "")
        return Intent(replace(event, state=NewState.DRAIN, reason=reason), action)

    def _settle(self, intent: Intent, outcome: WriteResult) -> None:
        action, event = outcome.action, intent.event
        if outcome.is_unconfirmed:
            return  # It stays an intent, for the next run to settle.
        if action.applied and outcome.node:
            self._done(replace(intent, event=replace(event, at=self.clock.now())), action)
        elif not action.applied:
            self.changes.settled.append(intent.id)
            if event.who != SMEDIC and action.withheld:
                self.note(event.not_made(EventKind.WITHHELD, f"no {event.kind}: {action.why}"))

    def _done(self, intent: Intent, action: Action) -> None:
        event = intent.event
        if action.kind is Kind.DRAIN:  # The event belongs to the case that it opens, or that it closes.
            self._follow_own_write(event.node)
        self.confirm(intent)
        if action.kind is Kind.DRAIN:
            return
        if event.who != SMEDIC and event.kind is not EventKind.DIAG:
            self.finished(event.node)
        self._follow_own_write(event.node, event.at)
        if event.kind in _WORK:
            return
        if event.who == SMEDIC:
            self.update(event.node, returns=(*self.record(event.node).returns, event.at)[-20:])
        else:
            self.update(event.node, returns=(), release=Release(event.at, event.who))
        if intent.vouches and event.who:
            self.vouch(event.node, event.who)

    def _follow_own_write(self, name: str, at: float | None = None) -> None:
        case = cases.after_reading_slurm(self.record(name), self.cluster, at or self.clock.now(), is_new_hold=False)
        self._put_case(name, case)

    def _put_case(self, name: str, case: Case | None) -> None:
        record = replace(self.record(name), case=case)
        self._put(replace(record, release=None) if record.held_since is not None else record)
        if case and cases.is_over(record, self.cluster.nodes.get(name)):
            self._close(name, case)

    def _close(self, name: str, case: Case) -> None:
        now = max(self.clock.now(), case.opened)
        case = cases.with_wait(case, now, is_waiting=False) if case.waits else case
        self.changes.closed.append(replace(case, closed=now))
        self.update(name, case=None)

    def _put(self, record: NodeRecord) -> None:
        if record != self.record(record.name):
            self.state.records[record.name] = self.changes.records[record.name] = record

    @contextmanager
    def tolerant(self) -> Iterator[None]:
        try:
            yield
        except SmedicError as error:
            if str(error) not in self.troubles:
                self.troubles.append(str(error))


def _is_new(hold: Hold, node: Node, case: Case | None) -> bool:
    """Whether the hold was placed since the last reading.

    A new stamp on our own reason means a new drain, unless Slurm has appended to it or a lease was renewed.
    """
    if case is None or case.held_since is None or case.hold != hold.description:
        return True
    if not node.reason or not hold.ours or hold.lease or " : " in node.reason.text:
        return False
    return case.stamp not in (None, node.reason.time)
