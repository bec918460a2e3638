"""Adds up cases over a period, for `smedic report` and the status page. No I/O. docs/report.md defines the figures.

A hold starts at Slurm's stamp, but one that someone lifts with `scontrol` ends at the next sweep. `GresUsed` tells how
many GPUs a draining node's jobs have. Where no sweep saw that, they are taken to have had all. A closed case of format
1 counts its whole hold as lost. Each MIG instance, known by a GRES type such as `3g.40gb`, is an equal share of its
node.

A case that began with someone else's hold has no time to drain. Waiting for a person is as scheduled sweeps recorded
it, and a person's own hold waits throughout. A stage's waiting share is of its summed time. As causes, Slurm's reasons
lose their job ids and figures.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from smedic.reliability.summary import CaseSummary, LossCause, Span
from smedic.util.grouping import grouped
from smedic.util.nodesets import natural
from smedic.util.words import DAY, HOUR


class Stay(NamedTuple):
    """Nodes that were in the cluster for the same time."""

    span: Span
    nodes: int
    gpus: int


@dataclass(frozen=True)
class Fleet:
    """The nodes that a report is about."""

    gpus: Mapping[str, int]
    """Of each node that Slurm has today."""
    stays: Sequence[Stay]
    """Of those nodes, and of the ones that Slurm no longer has."""

    def gpu_hours(self, period: Span) -> float:
        return sum(stay.gpus * period.overlap(stay.span) for stay in self.stays) / HOUR

    def node_days(self, period: Span) -> float:
        return sum(stay.nodes * period.overlap(stay.span) for stay in self.stays) / DAY


@dataclass(frozen=True)
class Balance:
    """The GPU-hours of a period: all that there were, and those that were lost."""

    period: Span
    total: float
    planned: float
    unplanned: float

    @property
    def lost(self) -> float:
        return self.planned + self.unplanned

    @property
    def availability(self) -> float | None:
        return max(1 - self.lost / self.total, 0) if self.total else None

    @property
    def availability_without_planned(self) -> float | None:
        return max(1 - self.unplanned / self.total, 0) if self.total else None


class CauseTotal(NamedTuple):
    cause: LossCause
    cases: int
    gpu_hours: float


class NodeTotal(NamedTuple):
    node: str
    failures: int
    gpu_hours: float
    """Unplanned."""
    causes: tuple[str, ...]


class Times(NamedTuple):
    """How long the cases took to get from their fault to one stage, in seconds."""

    cases: int = 0
    median: float | None = None
    worst: float | None = None
    worst_node: str | None = None
    waiting_share: float | None = None
    """How much of that time they waited for a person, among the cases for which it is recorded."""


@dataclass(frozen=True)
class Figures:
    balance: Balance
    node_days: float
    failures: int
    causes: list[CauseTotal]
    nodes: list[NodeTotal]
    """Both have the greatest loss first."""
    times: dict[str, Times]
    ended: int
    """The unplanned cases that closed, and of which it is known whether they needed a person."""
    ended_with_no_person: int

    @property
    def failure_rate(self) -> float | None:
        """Per 1,000 node-days."""
        return 1000 * self.failures / self.node_days if self.node_days else None

    @property
    def no_person_share(self) -> float | None:
        return self.ended_with_no_person / self.ended if self.ended else None


_STAGES: dict[str, Callable[[CaseSummary], float | None]] = {
    "drain": lambda case: case.drained if case.was_drained_later else None,
    "idle": lambda case: case.idle,
    "repair": lambda case: case.repaired,
    "service": lambda case: case.back,
}


def fleet_of(gpus: Mapping[str, int], cases: Iterable[CaseSummary], now: float, added: Mapping[str, float]) -> Fleet:
    """`cases` has the oldest first. A node counts from when it was `added`, unless a case shows it earlier."""
    starts, gone = dict(added), {}
    for case in cases:
        if case.opened < starts.get(case.node, 0):
            del starts[case.node]
        if case.node not in gpus:
            gone[case.node] = case.gpus, case.removed or case.closed or now
    nodes = {name: (number, math.inf) for name, number in gpus.items()} | gone
    by_span = grouped((Span(starts.get(name) or -math.inf, end), number) for name, (number, end) in nodes.items())
    return Fleet(gpus, [Stay(span, len(numbers), sum(numbers)) for span, numbers in by_span.items()])


def without_overlaps(cases: Iterable[CaseSummary]) -> list[CaseSummary]:
    """The cases, the oldest first. A hold counts from its stamp, which can be older than the end of the one before."""
    counted_until: dict[str, float] = defaultdict(lambda: -math.inf)
    result = []
    for case in sorted(cases, key=lambda case: (case.closed or math.inf, case.opened)):
        rest = Span(counted_until[case.node], math.inf)
        if case.losses and case.losses[0].span.start < rest.start:
            case = replace(case, losses=tuple(loss._replace(span=loss.span.within(rest)) for loss in case.losses))
        counted_until[case.node] = max([rest.start, *(loss.span.end for loss in case.losses)])
        result.append(case)
    return sorted(result, key=lambda case: case.opened)


def open_in(cases: Iterable[CaseSummary], period: Span) -> list[CaseSummary]:
    return [case for case in cases if case.opened <= period.end and (case.closed or math.inf) > period.start]


def figures(cases: Iterable[CaseSummary], fleet: Fleet, period: Span) -> Figures:
    """Hours are cut at the period's borders. A failure, a stage or an end counts in the period in which it came."""
    cases = open_in(cases, period) if period.seconds else []
    unplanned = [case for case in cases if not case.cause.is_planned]
    ended = [case.needed_a_person for case in unplanned if period.has(case.closed) and not case.removed]
    times = {stage: _times(unplanned, reached, period) for stage, reached in _STAGES.items()}
    return Figures(
        balance=balances(cases, fleet, [period.start, period.end], period)[0],
        node_days=fleet.node_days(period),
        failures=sum(case.is_failure and period.has(case.fault) for case in unplanned),
        causes=_by_cause(cases, period),
        nodes=_by_node(unplanned, period),
        times=times | {"waiting": _waiting(unplanned, period)},
        ended=len(ended) - ended.count(None),
        ended_with_no_person=ended.count(False),
    )


def balances(cases: Iterable[CaseSummary], fleet: Fleet, borders: Sequence[float], covered: Span) -> list[Balance]:
    """One for each step between two borders. Time that is not covered is neither available nor lost."""
    steps = [Span(start, end) for start, end in pairwise(borders)]
    parts = [step.within(covered) for step in steps]
    planned, unplanned = [0.0] * len(steps), [0.0] * len(steps)
    for loss in (loss for case in cases for loss in case.losses):
        lost = planned if loss.cause.is_planned else unplanned
        first, last = (bisect_right(borders, at) for at in loss.span)
        for n in range(max(first - 1, 0), min(last, len(steps))):
            lost[n] += loss.gpu_hours(parts[n])
    return [Balance(*row) for row in zip(steps, map(fleet.gpu_hours, parts), planned, unplanned, strict=True)]


def borders_of(period: Span) -> list[float]:
    """Cut the period at local midnights, or at full hours if it is short."""
    if not period.seconds:
        return []
    first = date.fromtimestamp(period.start)
    if period.seconds > 8 * DAY:
        cuts = [midnight(first + timedelta(n)) for n in range(int(period.seconds // DAY) + 3)]
    else:
        cuts = [midnight(first) + n * HOUR for n in range(int(period.seconds // HOUR) + 27)]
    return [period.start, *(at for at in cuts if period.start < at < period.end), period.end]


def midnight(day: date) -> float:
    return datetime.combine(day, time()).timestamp()


def _by_cause(cases: Sequence[CaseSummary], period: Span) -> list[CauseTotal]:
    """Planned work that went wrong counts under both of its causes."""
    numbers: Counter[LossCause] = Counter()
    hours: dict[LossCause, float] = defaultdict(float)
    for case in cases:
        losses = [loss for loss in case.losses if loss.span.overlap(period)]
        is_cause_yet = case.fault is None or case.fault <= period.end
        numbers.update({loss.cause for loss in losses} | ({case.cause} if is_cause_yet else set()))
        for loss in losses:
            hours[loss.cause] += loss.gpu_hours(period)
    totals = (CauseTotal(cause, number, hours[cause]) for cause, number in numbers.items())
    return sorted(totals, key=lambda total: (-total.gpu_hours, -total.cases, total.cause))


def _by_node(cases: Sequence[CaseSummary], period: Span) -> list[NodeTotal]:
    totals = []
    for node, own in grouped((case.node, case) for case in cases).items():
        hours = {case.id: case.gpu_hours(period, planned=False) for case in own}
        causes = dict.fromkeys(case.cause.name for case in sorted(own, key=lambda case: -hours[case.id]))
        failures = sum(case.is_failure and period.has(case.fault) for case in own)
        if failures or any(hours.values()):
            totals.append(NodeTotal(node, failures, sum(hours.values()), tuple(causes)))
    return sorted(totals, key=lambda total: (-total.gpu_hours, -total.failures, natural(total.node)))


def _times(cases: Sequence[CaseSummary], reached: Callable[[CaseSummary], float | None], period: Span) -> Times:
    rows = []
    for case in cases:
        at = reached(case)
        # Planned work has drained its node before it goes wrong. The second allows for Slurm's whole stamps.
        if at is not None and case.fault is not None and period.has(at) and at >= case.fault - 1:
            rows.append((max(at - case.fault, 0), case.node, case.waited(at)))
    recorded = sum(seconds for seconds, _, waited in rows if waited is not None)
    share = sum(waited or 0 for *_, waited in rows) / recorded if recorded else None
    return _spread([(seconds, node) for seconds, node, _ in rows])._replace(waiting_share=share)


def _waiting(cases: Sequence[CaseSummary], period: Span) -> Times:
    waits = ((case.waited(case.closed), case.node) for case in cases if case.closed and period.has(case.closed))
    return _spread([(seconds, node) for seconds, node in waits if seconds is not None])


def _spread(seconds_and_nodes: Sequence[tuple[float, str]]) -> Times:
    if not seconds_and_nodes:
        return Times()
    worst, node = max(seconds_and_nodes)
    return Times(len(seconds_and_nodes), median(seconds for seconds, _ in seconds_and_nodes), worst, node)
