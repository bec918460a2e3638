"""Reads past jobs and events from Slurm's accounting and smedic's history."""

import heapq
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import TypeVar

from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.model.records import Event, EventKind
from smedic.slurm.accounting import NODE_FAILURES, Absence, JobRun
from smedic.slurm.fields import GPU
from smedic.slurm.jobs import leader_of
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold
from smedic.util.words import moment

T = TypeVar("T")
_STATES_BY_RELEVANCE = (*NODE_FAILURES, "OUT_OF_MEMORY", "FAILED", "TIMEOUT")


class Archive:
    """Reads the past. What cannot be read is noted in `missing`, and is not an error."""

    def __init__(self, transaction: Transaction) -> None:
        self.transaction, self.slurm, self.config = transaction, transaction.slurm, transaction.slurm.config()
        self.missing = list(transaction.troubles)
        self.has_accounting = self.config.has_accounting
        if not self.has_accounting:
            self.missing.append("Slurm has no accounting, so it knows only a job's last run, for a few minutes")
        hidden = [kind for kind in ("jobs", "events") if self.config.has("PrivateData", kind)]
        if hidden and os.geteuid() != 0:
            self.missing.append(f"PrivateData may hide {' and '.join(hidden)} from this user")

    def runs_of(self, job: str) -> list[JobRun]:
        stored = self._from_accounting(lambda: self.slurm.runs_of(job, self.config))
        runs = [run for run in self._with_recent(stored) if run.has_id(job)]
        if any(run.state == "COMPLETING" for run in runs):
            self.missing.append("while a job is completing, Slurm hides how it ended and some of its nodes; ask again")
        if not runs:
            raise SmedicError("; ".join([f"Slurm knows no job {job}", *self.missing]))
        return whole_runs(runs)

    def runs_between(self, start: float, end: float) -> list[JobRun]:
        stored = self._from_accounting(lambda: self.slurm.runs_between(start, end, self.config))
        runs = self._with_recent(stored)
        return [run for run in runs if run.start and run.start <= end and (run.end or end) >= start]

    def accounted_runs(self, nodes: Collection[str], start: float, end: float) -> list[JobRun]:
        """The runs on these nodes, from accounting alone."""
        on_nodes = f"--nodelist={fold(nodes)}"
        return self._with_gpus(
            self._from_accounting(lambda: self.slurm.runs_between(start, end, self.config, on_nodes))
        )

    def absences(self, start: float, end: float) -> list[Absence]:
        return self._from_accounting(lambda: self.slurm.absences(start, end))

    def events(
        self, needed_from: float, nodes: Collection[str] | None = None, kinds: Collection[EventKind] | None = None
    ) -> Iterator[Event]:
        """The events on record, the oldest first. Those before `needed_from` show in what state a node was."""
        transaction = self.transaction
        if not transaction.has_state:
            return iter(())
        pruned_before = transaction.cluster.at - transaction.settings.history.keep
        kept_from = max(transaction.state.timestamps.began or 0, pruned_before)
        if not any(record.recorded for record in transaction.state.records.values()):
            self.missing.append(f"no sweep is on record in {transaction.store.folder}")
        elif kept_from > needed_from + 60:
            self.missing.append(f"the history goes back only to {moment(kept_from)}")
        unrecorded = [
            event
            for event in transaction.changes.events
            if (nodes is None or event.node in nodes) and (kinds is None or event.kind in kinds)
        ]
        time = attrgetter("at")
        return heapq.merge(self._stored_events(nodes, kinds), sorted(unrecorded, key=time), key=time)

    def _stored_events(self, nodes: Collection[str] | None, kinds: Collection[EventKind] | None) -> Iterator[Event]:
        try:
            yield from database.each_event(self.transaction.store.folder, nodes=nodes, kinds=kinds)
        except SmedicError as error:
            self.missing.append(str(error))

    def _with_recent(self, stored: Iterable[JobRun]) -> list[JobRun]:
        recent = self.slurm.recent_runs()
        known = {run.number for run in recent}
        # For some seconds after its start, accounting still has a job as pending.
        runs = {(run.number, run.start): run for run in stored if run.start or run.number not in known}
        for run in recent:
            runs[run.number, run.start] = reconciled(run, runs.get((run.number, run.start)))
        return self._with_gpus(runs.values())

    def _with_gpus(self, runs: Iterable[JobRun]) -> list[JobRun]:
        return [replace(run, gpus=0) if run.gpus is None and self._counts_gpus(run) else run for run in runs]

    def _counts_gpus(self, run: JobRun) -> bool:
        """Whether Slurm would have reported any GPU that the run had."""
        if self.config.has("AccountingStorageTRES", "gres/gpu"):
            return True
        return bool(run.nodes) and self._counted_by_type.issuperset(run.nodes)

    @cached_property
    def _counted_by_type(self) -> set[str]:
        """The nodes on which the type of every GPU is tracked."""
        if "gres/gpu:" not in self.config.text("AccountingStorageTRES"):
            return set()
        tracked = partial(self.config.has, "AccountingStorageTRES")
        return {
            node.name
            for node in self._noting_errors(lambda: list(self.slurm.resources().values()))
            if all(tracked(f"gres/gpu:{gres.type}") for gres in node.total.gres if gres.name == GPU)
        }

    def _from_accounting(self, ask: Callable[[], list[T]]) -> list[T]:
        """Ask accounting, unless it has failed before: each try may last until the deadline."""
        before = len(self.missing)
        found = self._noting_errors(ask) if self.has_accounting else []
        self.has_accounting &= len(self.missing) == before
        return found

    def _noting_errors(self, ask: Callable[[], list[T]]) -> list[T]:
        try:
            return ask()
        except SmedicError as error:
            self.missing.append(str(error))
            return []


def reconciled(recent: JobRun, stored: JobRun | None) -> JobRun:
    """Merge the controller's record of a run with the one in accounting.

    Accounting is seconds behind the controller, and may at first have only the batch script's node. But while a job is
    completing, the controller lists only the nodes that are still busy, and no final state.
    """
    if not stored:
        return recent
    better = stored if recent.state == "COMPLETING" and stored.end else recent
    return replace(better, nodes=tuple(dict.fromkeys([*stored.nodes, *recent.nodes])), failed_node=stored.failed_node)


def whole_runs(records: Iterable[JobRun]) -> list[JobRun]:
    """Sort the runs by their start. The components of a heterogeneous job end together, so they become one run."""
    parts: dict[tuple[str, int], list[JobRun]] = defaultdict(list)
    attempts: dict[str, int] = defaultdict(int)
    for record in sorted(records, key=lambda record: (record.start is None, record.start or 0, record.number)):
        attempts[record.id] += 1
        parts[leader_of(record.id), attempts[record.id]].append(record)
    return [_joined(job, its_parts) if its_parts[1:] else its_parts[0] for (job, _), its_parts in parts.items()]


def _joined(job: str, parts: list[JobRun]) -> JobRun:
    relevant = next((part for state in _STATES_BY_RELEVANCE for part in parts if part.state == state), parts[0])
    ends, gpus = [part.end for part in parts], [part.gpus for part in parts]
    return replace(
        relevant,
        id=job,
        start=parts[0].start,
        end=None if None in ends else max(filter(None, ends)),
        nodes=tuple(dict.fromkeys(node for part in parts for node in part.nodes)),
        gpus=None if None in gpus else sum(filter(None, gpus)),
    )
