"""Gathers what `smedic report` shows, from the history's cases, Slurm's nodes and accounting.

It reads no events. A node that Slurm no longer has counts until its last case ended. `--until` alone gives the 7 days
before.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from smedic.control.transaction import Transaction
from smedic.forensics.archive import Archive
from smedic.history import database
from smedic.history.database import HistoryError
from smedic.model.cases import Case
from smedic.policy.cases import physical_gpus
from smedic.reliability import sums
from smedic.reliability.jobs import JobsHit, jobs_hit
from smedic.reliability.summary import CaseSummary, Span, summarize
from smedic.reliability.sums import Balance, Figures, Fleet
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold
from smedic.util.words import moment

FIRST_SWEEP = 600
"""The history begins when its first sweep ends. What that sweep found is up to this many seconds older."""


@dataclass(frozen=True)
class CaseHistory:
    cases: list[CaseSummary]
    fleet: Fleet
    covered: Span
    """From the oldest time for which no case is missing, to now."""


@dataclass(frozen=True)
class PeriodReport:
    asked: Span
    covered: Span
    """The part of it that the figures are about. It may have no seconds."""
    now: float
    chosen: str | None
    """The nodes as a host list. None for the whole cluster."""
    fleet: Fleet
    cases: list[CaseSummary]
    figures: Figures
    before: Figures | None
    """Those of the period before, if the history covers all of it."""
    over_time: list[Balance]
    jobs: JobsHit
    warnings: list[str]


def read_cases(transaction: Transaction, since: float, names: Collection[str] | None = None) -> CaseHistory:
    """The cases since then. Without `names` it takes all nodes, also those that Slurm no longer has."""
    if not transaction.has_state:
        raise HistoryError(transaction.troubles[-1])
    now, nodes = transaction.clock.now(), transaction.cluster.nodes
    chosen = None if names is None else set(names)
    gpus = {
        name: physical_gpus(node, transaction.record(name).shown.cards)
        for name, node in nodes.items()
        if not node.is_future and (chosen is None or name in chosen)
    }

    def summary(case: Case) -> CaseSummary:
        if case.physical_gpus is None and case.node in gpus and case.gpus == nodes[case.node].gpus:
            case = replace(case, physical_gpus=gpus[case.node])
        return summarize(case, now)

    stored = database.short_cases(transaction.store.folder, since)
    # A sweep may have closed a case since the open ones were read, so the stored ones come last.
    by_id = {
        case.id: summary(case)
        for cases in (transaction.state.open_cases, transaction.changes.closed, stored)
        for case in cases
        if chosen is None or case.node in chosen
    }
    cases = sums.without_overlaps(by_id.values())
    fleet = sums.fleet_of(gpus, cases, now, transaction.nodes_added())
    return CaseHistory(cases, fleet, Span(_covered_since(transaction, cases, now), now))


def _covered_since(transaction: Transaction, cases: list[CaseSummary], now: float) -> float:
    marks = transaction.state.timestamps
    if transaction.changes.timestamps or not marks.began:  # This very reading is the history's first.
        return now
    began = min([marks.began, *(case.opened - 1 for case in cases if case.opened >= marks.began - FIRST_SWEEP)])
    # An older version did not note what it pruned, and kept cases only as long as events.
    pruned = marks.cases_pruned or (marks.swept or 0) - transaction.settings.history.keep
    return min(max(began, pruned), now)


def period_report(transaction: Transaction, asked: Span, names: Collection[str] | None) -> PeriodReport:
    """An end of infinity stands for now."""
    length = min(asked.end, transaction.clock.now()) - asked.start
    history = read_cases(transaction, asked.start - max(length, 0), names)
    cases, fleet, now = history.cases, history.fleet, history.covered.end
    if names:
        known = {*transaction.cluster.nodes, *transaction.state.records, *(case.node for case in cases)}
        if unknown := [name for name in names if name not in known]:
            raise SmedicError(f"neither Slurm nor the history knows {fold(unknown)}")

    asked = Span(asked.start, now) if asked.end == math.inf else asked
    covered = asked.within(history.covered)
    before = Span(covered.start - covered.seconds, covered.start)
    has_before = covered.seconds > 0 and before.start >= history.covered.start
    shown = sums.open_in(cases, Span(asked.start, min(asked.end, now))) if asked.start <= now else []
    return PeriodReport(
        asked=asked,
        covered=covered,
        now=now,
        chosen=None if names is None else fold(names),
        fleet=fleet,
        cases=shown,
        figures=sums.figures(shown, fleet, covered),
        before=sums.figures(cases, fleet, before) if has_before else None,
        over_time=sums.balances(shown, fleet, sums.borders_of(covered), covered),
        jobs=jobs_hit(shown, covered, Archive(transaction), now),
        warnings=_warnings(transaction, asked, history.covered),
    )


def _warnings(transaction: Transaction, asked: Span, known: Span) -> list[str]:
    covered, swept = asked.within(known), transaction.last_sweep
    reasons = []
    if not known.seconds:
        reasons.append(f"nothing is on record in {transaction.store.folder}")
    elif asked.start < known.start:
        reasons.append(f"the history goes back only to {moment(known.start)}")
    if asked.end > known.end:
        reasons.append(f"the time after {moment(known.end)} is still to come")
    warnings = []
    if reasons:
        extent = "only part" if covered.seconds else "none"
        warnings.append(f"The figures cover {extent} of the period: {', and '.join(reasons)}.")
    if covered.seconds and transaction.is_overdue and covered.end > (swept or 0):
        since = f"since {moment(swept)}" if swept else "yet"
        warnings.append(f"No scheduled sweep has run {since}, so faults and holds may be missing.")
    return warnings + [f"The history is incomplete: {trouble}" for trouble in transaction.troubles]
